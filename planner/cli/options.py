"""Groups of flags that several verbs share, and what they stand for."""

import argparse
import json
import sys
from collections.abc import Iterable
from typing import Any

from ...model.target import TARGET_FIELDS
from ..layout.linear import Linear
from ..problem.constraints import Constraints
from ..problem.reduction import Reduction
from ..problem.targets import resolve_target
from ..settings.blame import SettingError
from ..settings.element_types import notes_on_types, type_cell
from ..settings.formulas import is_formula
from ..settings.requests import problem_of, require_no_names
from ..settings.table import SETTINGS, Group
from ..workloads.words import printable
from .flags import add_flag, flagged, given_values, spellings
from .guard import OutputFile

_SIZES = ("shape", "axes")  # a reduction needs both, and a shell may have split them into several words
_TYPES = ("dtype", "out_dtype", "partials_type")


def add_problem_arguments(parser: argparse.ArgumentParser) -> None:
    """Everything that `plan`, `compare` and `pareto` take."""
    group = parser.add_argument_group("the reduction", "It needs --shape and --axes.")
    for setting in flagged(Group.REDUCTION):
        if setting.name in _SIZES:
            add_flag(group, setting, nargs="+")
        else:
            add_flag(group, setting)
    add_formula_arguments(parser)
    group = parser.add_argument_group("the layouts")
    for setting in flagged(Group.LAYOUTS, Group.LINEAR):
        add_flag(group, setting)
    add_target_arguments(parser)
    add_constraint_arguments(parser)
    add_flag(parser, SETTINGS["time_limit"])
    add_flag(parser, SETTINGS["effort"], default="default")
    add_json_argument(parser)


def add_formula_arguments(parser: argparse.ArgumentParser) -> None:
    """`--formula` and `--input`."""
    group = parser.add_argument_group("or a formula", "It takes --dtype, --out-dtype and --fast-math too.")
    for setting in flagged(Group.FORMULA):
        add_flag(group, setting)


def add_target_arguments(
    parser: argparse.ArgumentParser, default: str | None = "mk2", otherwise: str = "the file's own"
) -> None:
    """`--target`, and a flag for each of its fields. With no `default`, the verb's input names the target."""
    group = parser.add_argument_group("the target", "Each flag after --target overrides one field.")
    target = SETTINGS["target"]
    add_flag(group, target, default=default, help=f"{target.help} (default: {default or otherwise})")
    for name in TARGET_FIELDS:
        add_flag(group, SETTINGS[name])


def add_constraint_arguments(parser: argparse.ArgumentParser) -> None:
    """A flag for each constraint."""
    group = parser.add_argument_group("constraints")
    for setting in flagged(Group.CONSTRAINTS):
        add_flag(group, setting)


def add_json_argument(
    parser: argparse._ActionsContainer, text: str = "print JSON instead of a table"
) -> None:
    """`--json`, with `text` as its help."""
    parser.add_argument("--json", action="store_true", help=text)


def add_report_argument(parser: argparse._ActionsContainer, text: str) -> None:
    """`--report`, with `text` as its help."""
    parser.add_argument("--report", metavar="FILE.html", type=OutputFile, help=text)


def target_overrides(args: argparse.Namespace) -> dict[str, Any]:
    """The fields of the target that flags were given for."""
    return given_values(args, [SETTINGS[name] for name in TARGET_FIELDS])


def constraints_from(args: argparse.Namespace) -> Constraints:
    """The constraints that the flags name."""
    return Constraints(**given_values(args, flagged(Group.CONSTRAINTS)))


def problem_from(args: argparse.Namespace) -> dict[str, Any]:
    """The arguments of `plan`, `compare` and `pareto_front` that the flags give."""
    values = given_values(args, flagged(Group.REDUCTION, Group.FORMULA, Group.LAYOUTS, Group.LINEAR))
    try:
        subject = _formula_from(values) if is_formula(values) else _reduction_from(args)
    except SettingError as error:
        raise ValueError(f"{spellings(SETTINGS[error.setting])[0]}: {error}") from None
    print_notes(notes_on_types([values]))
    return {
        **subject,
        "target": resolve_target(args.target, **target_overrides(args)),
        "constraints": constraints_from(args),
        "time_limit": args.time_limit,
        "effort": args.effort,
    }


def _formula_from(values: dict[str, Any]) -> dict[str, Any]:
    request = problem_of(values | {name: " ".join(values[name]) for name in _SIZES if name in values})
    return {"reduction": request.reduction, "layout": request.layout, "out_layout": request.out_layout}


def _reduction_from(args: argparse.Namespace) -> dict[str, Any]:
    values: dict[str, Any] = {"dtype": "float"} | given_values(args, flagged(Group.REDUCTION))
    layouts = given_values(args, flagged(Group.LAYOUTS))
    if missing := [f"--{name}" for name in _SIZES if name not in values]:
        raise ValueError(
            f"the following arguments are required: {', '.join(missing)}; or else give --formula and --input"
        )
    require_no_names(values | layouts)
    for name in _SIZES:
        values[name] = " ".join(values[name])
    for name in values.keys() & _TYPES:
        values[name] = type_cell(values[name])
    reduction = Reduction(**values)
    if linear := given_values(args, flagged(Group.LINEAR)):
        layout = layouts.get("layout", "linear")
        if str(layout).strip().lower() != "linear":
            raise ValueError(
                f"--grain-size and --min-elements-per-tile belong to the layout linear, not to {layout}"
            )
        layouts["layout"] = Linear(**linear)
    return {"reduction": reduction, **layouts}


def print_json(value: object) -> None:
    """Prints what `--json` asks for."""
    print(json.dumps(value, indent=2))


def print_notes(notes: Iterable[str]) -> None:
    """Prints what a reader of input wants the user to know."""
    for note in notes:
        print(f"tilereduce: note: {printable(note)}", file=sys.stderr)


def warn(messages: Iterable[str]) -> None:
    """Prints each different warning once."""
    for message in dict.fromkeys(messages):
        print(f"tilereduce: warning: {printable(message)}", file=sys.stderr)
