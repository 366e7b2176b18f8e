"""Flags that several verbs share, and what they stand for."""

import argparse
import json
import os
import sys
from collections.abc import Iterable
from configparser import ConfigParser
from contextlib import suppress
from typing import Any

from ...model.target import TARGET_FIELDS, Target
from ..problem.composite_ops import DEFAULT_EPSILON, Composite
from ..problem.constraints import Constraints
from ..problem.reduction import Reduction
from ..problem.targets import resolve_target
from ..support.files import naming, read_json
from .guard import flag


def add_problem_arguments(parser: argparse.ArgumentParser) -> None:
    """Everything that `plan`, `compare` and `pareto` take. The second spellings are PopLibs' reduce_op's."""
    add = parser.add_argument_group("the reduction").add_argument
    add("--shape", required=True, nargs="+", help='such as 4,3136,8 or 4x3136x8 or "(4, 3136, 8)"')
    add(
        "--axes",
        "--dims",
        required=True,
        nargs="+",
        help="the axes to reduce, such as 1 or 0,-1; all; or '' for none",
    )
    plain = "add (default), mean, square_add, log_add, mul, max, min, logical_and, logical_or"
    operations = f"{plain}; or a composite: {', '.join(Composite)}"
    add("--op", "--operation", default="add", help=operations)
    add(
        "--dtype",
        "--type",
        default="float",
        metavar="TYPE",
        help="half, float (default), int, unsigned or bool",
    )
    add("--out-dtype", metavar="TYPE", help="of the result (default: that of the input)")
    add(
        "--partials-type", metavar="TYPE", help="of intermediate results (default: float for half arithmetic)"
    )
    add("--scale", type=float, metavar="X", help="multiplies the result; for log_add, is added to it")
    add("--epsilon", type=float, metavar="X", help=f"of layer_norm and rms_norm (default: {DEFAULT_EPSILON})")
    add("--update", default=False, help="combine the result with the old output", **VALUES[bool])
    add("--fast-math", default=False, help=FAST_MATH_HELP, **VALUES[bool])
    add = parser.add_argument_group("the layouts").add_argument
    layouts = "linear (default), free, partials, split-k, grid:B0,B1,... or a JSON file"
    add("--layout", default="linear", help=layouts)
    add(
        "--out-layout",
        metavar="LAYOUT",
        help="free (default), linear, tile:N, consumers, replicated, grid:B0,B1,... or a JSON file; "
        "or input, the default where the result has the input's shape",
    )
    add("--grain-size", type=int, metavar="N", help="of the linear layout")
    add("--min-elements-per-tile", type=int, metavar="N", help="of the linear layout")
    add_target_arguments(parser)
    add_constraint_arguments(parser)
    parser.add_argument("--time-limit", type=float, metavar="SECONDS", help="then give the best plan so far")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")


def _truth(text: str) -> bool:
    try:
        return ConfigParser.BOOLEAN_STATES[text.strip().lower()]
    except KeyError:
        raise argparse.ArgumentTypeError(f"must be true or false, not {text!r}") from None


def _whole(text: str) -> int:
    """A whole number, which may be written 1e6."""
    with suppress(ValueError):
        return int(text)
    with suppress(ValueError):
        if float(text).is_integer():
            return int(float(text))
    raise argparse.ArgumentTypeError(f"must be a whole number, not {text!r}")


VALUES: dict[type, dict[str, Any]] = {
    int: {"type": _whole, "metavar": "N"},
    float: {"type": float, "metavar": "X"},
    bool: {"type": _truth, "metavar": "true|false", "nargs": "?", "const": True},
    str: {"metavar": "NAME"},
}
FAST_MATH_HELP = "allow a composite quicker methods that are less accurate than float on some data"
_OTHER_FLAGS = {"tiles": ["--tiles-per-ipu"], "chips": ["--ipus"]}


def add_target_arguments(
    parser: argparse.ArgumentParser, default: str | None = "mk2", otherwise: str = "the file's own"
) -> None:
    """`--target`, and a flag for each of its fields. With no `default`, the verb's input names the target."""
    add = parser.add_argument_group(
        "the target", "Each flag after --target overrides one field."
    ).add_argument
    names = "mk1, mk2, bow, or a TOML or JSON file"
    add("--target", default=default, help=f"{names} (default: {default or otherwise})")
    for name, field in TARGET_FIELDS.items():
        flags = flag(name), *_OTHER_FLAGS.get(name, ())
        add(*flags, help=field.meaning, **VALUES[field.type])


def add_constraint_arguments(parser: argparse.ArgumentParser) -> None:
    """A flag for each constraint."""
    add = parser.add_argument_group("constraints").add_argument
    add("--max-stages", type=int, metavar="N", help="stages with an exchange")
    add("--max-fan-in", type=int, metavar="N", help="partials of one output gathered in one exchange")
    add(
        "--max-temp-bytes",
        metavar="N",
        help="beyond the input, on any tile; or one per tile, with commas or in a JSON file",
    )
    add(
        "--use-tiles",
        metavar="TILES",
        help="such as 0-63,128: the only tiles that may work, besides input's and output's",
    )
    add(
        "--pin",
        action="append",
        default=[],
        metavar="PIN",
        help="such as 1:factor=8 or 2:width=4; may be repeated",
    )
    add(
        "--method",
        metavar="NAME",
        help="the only method for a composite, such as two-pass; compare lists them",
    )


def target_overrides(args: argparse.Namespace) -> dict[str, Any]:
    """The fields of the target that flags were given for."""
    return {name: value for name in TARGET_FIELDS if (value := getattr(args, name)) is not None}


def target_from(args: argparse.Namespace) -> Target:
    """The target that the flags name."""
    return resolve_target(args.target, **target_overrides(args))


def constraints_from(args: argparse.Namespace) -> Constraints:
    """The constraints that the flags name."""
    limits = args.max_stages, args.max_fan_in, _temp_bytes(args.max_temp_bytes)
    return Constraints(*limits, args.use_tiles, args.pin, method=args.method)


def _temp_bytes(text: str | None) -> Any:
    if text is None:
        return None
    try:
        numbers = [int(word) for word in text.split(",")]
    except ValueError:
        if not os.path.exists(text):
            raise ValueError(
                f"--max-temp-bytes must be a number, one per tile, or a JSON file, not {text!r}"
            ) from None
        values = read_json(text)
        with naming(text):
            return Constraints(max_temp_bytes=values).max_temp_bytes
    return numbers[0] if len(numbers) == 1 else numbers


def problem_from(args: argparse.Namespace) -> dict[str, Any]:
    """The arguments of `plan`, `compare` and `pareto_front` that the flags give."""
    from ..layout.problem import Linear

    types = args.dtype, args.out_dtype, args.partials_type
    finish = args.scale, args.update, args.epsilon, args.fast_math
    reduction = Reduction(" ".join(args.shape), " ".join(args.axes), args.op, *types, *finish)
    layout = args.layout
    if args.grain_size is not None or args.min_elements_per_tile is not None:
        if layout.strip().lower() != "linear":
            raise ValueError(
                f"--grain-size and --min-elements-per-tile belong to the layout linear, not to {layout}"
            )
        layout = Linear(args.grain_size, args.min_elements_per_tile)
    return {
        "reduction": reduction,
        "target": target_from(args),
        "layout": layout,
        "out_layout": args.out_layout,
        "constraints": constraints_from(args),
        "time_limit": args.time_limit,
    }


def print_json(value: object) -> None:
    """Prints what `--json` asks for."""
    print(json.dumps(value, indent=2))


def warn(messages: Iterable[str]) -> None:
    """Prints each different warning once."""
    for message in dict.fromkeys(messages):
        print(f"tilereduce: warning: {message}", file=sys.stderr)
