"""`tilereduce sweep`: plans over ranges of shapes and target fields."""

import argparse
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, chain, islice, repeat, takewhile
from operator import mul
from pathlib import Path

from ..settings.requests import only_settings
from ..settings.table import SETTINGS, Group
from ..support.files import write_atomically
from .flags import add_flag, flagged, given_values, spellings
from .guard import OutputFile
from .options import add_formula_arguments
from .workload_options import add_workload_arguments, planning, show, sizes_from, workload_from

_HAVE_COMMAS = {"input_shape", "tensor_shape", *(name for name in SETTINGS if SETTINGS[name].has_commas)}
_RANGE = re.compile(r"([0-9]{1,99}):([0-9]{1,99})(?::([x*]?)([0-9]{1,99}))?")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the verb's arguments."""
    parser.add_argument(
        "files", nargs="*", metavar="FILE", help="models or lists, in place of --shape and --axes"
    )
    group = parser.add_argument_group(
        "what varies",
        "VALUES are a list (64,256,1472), a range (0:400:50) or a range of multiples (16:1024:x2). "
        "--dim takes them too, --shard takes a list, "
        "and --input-shape and --tensor-shape vary if they are repeated.",
    )
    add_flag(
        group, SETTINGS["shape"], action="append", default=[], help="a shape, such as 4,3136,8; repeat it"
    )
    for setting in flagged(Group.TARGET):
        group.add_argument(
            *spellings(setting), action="append", default=[], metavar="VALUES", help=setting.help
        )
    group.add_argument(
        "--vary",
        action="append",
        default=[],
        metavar="NAME=VALUES",
        help="any other column of a list, such as launch_cycles=11,290 or dtype=half,float; repeat it. "
        "Put ; between sets of inputs, as in 'inputs=x=64x8 y=8; x=64x16 y=16', and give one formula a flag",
    )
    add_formula_arguments(parser)
    add_workload_arguments(parser)
    parser.add_argument("--plot", metavar="FILE", type=OutputFile, help="draw the cycles as PNG, SVG or PDF")


def _values(name: str, text: str) -> Iterable[object]:
    if name in SETTINGS and SETTINGS[name].has_semicolons and text.strip():
        return [text.strip()]
    parts = [part.strip() for part in re.split(";" if name in _HAVE_COMMAS else "[,;]", text) if part.strip()]
    if not parts:
        raise ValueError(f"there are no values of {name} to sweep")
    return chain.from_iterable(_range(name, part) for part in parts)


def _range(name: str, text: str) -> Iterable[object]:
    if not (match := _RANGE.fullmatch(text)):
        return [text]
    first, last, step = int(match[1]), int(match[2]), int(match[4] or 1)
    if first > last or (first * step if match[3] else first + step) <= first:
        raise ValueError(f"the range {text} of {name} does not rise")
    if match[3]:
        return takewhile(last.__ge__, accumulate(repeat(step), mul, initial=first))
    return range(first, last + 1, step)


def _varied(args: argparse.Namespace) -> dict[str, Iterable[object]]:
    names = ["shape", *(setting.name for setting in flagged(Group.TARGET))]
    given = [(name, text) for name in names for text in getattr(args, name)]
    if "," in (args.shard or ""):
        given.append(("shard", args.shard))
    for assignment in args.vary:
        word, equals, text = assignment.partition("=")
        if not equals:
            raise ValueError(f"--vary takes a name and values, such as tiles=64,256, not {assignment!r}")
        given += [(word, text)] if word == "shard" else only_settings({word: text}).items()
    vary: dict[str, Iterable[object]] = {}
    for name, text in given:
        vary[name] = chain(vary.get(name, ()), _values(name, text))
    return vary


def _workloads(args: argparse.Namespace, sizes: Mapping[tuple[str, str], Sequence[object]]) -> object:
    """What `plan_sweep` takes for the files. Beside a model, the flags for models pass over a list."""
    from ..workloads.reading import is_model, read_workload
    from ..workloads.several import by_name_if_several

    if len(args.files) < 2:
        return workload_from(args.files[0], args, sizes) if args.files else None
    has_model = any(map(is_model, args.files))
    return {
        name: read_workload(file) if has_model and not is_model(file) else workload_from(file, args, {})
        for name, file in (by_name_if_several(args.files) or {}).items()
    }


def run(args: argparse.Namespace) -> int:
    """Plans every point. It fails only if no point has a plan."""
    from ..workloads.pages import sweep_page
    from ..workloads.plots import plot, plot_format
    from ..workloads.sweep_text import sweep_text
    from ..workloads.sweeps import plan_sweep
    from ..workloads.tasks import BAD_INPUT
    from ..workloads.words import some_names

    vary, sizes = _varied(args), {}
    for (kind, name), texts in sizes_from(args).items():
        values = chain.from_iterable(_values(kind, text) for text in texts)
        sizes[kind, name] = list(islice(values, 2))
        if len(sizes[kind, name]) > 1 or len(args.files) > 1:  # the sweep finds the models that have it
            vary[f"{kind}:{name}"] = chain(sizes[kind, name], values)
    if not args.files and (sizes or args.training or args.whole):
        raise ValueError("sizes by name, --training and --whole are for ONNX models, and no file is named")
    if not args.files and (args.backward or args.clip_norm is not None):
        raise ValueError("--backward and --clip-norm are for PyTorch models, and no file is named")
    formula = given_values(args, flagged(Group.FORMULA))
    if args.files and formula:
        raise ValueError("--formula and --input take the place of a file; give one or the other")
    file_format = None if args.plot is None else plot_format(args.plot)
    workload = _workloads(args, sizes)
    with planning(args) as keywords:
        sweep = plan_sweep(vary, workload, **formula, **keywords)
        if file_format is not None:
            write_atomically(args.plot, plot(sweep, file_format))
        names = some_names([Path(file).name for file in args.files], most=3)
        show(
            args,
            sweep.notes,
            records=sweep.to_records,
            page=lambda: sweep_page(sweep, f"Sweep of {names}" if names else "Sweep"),
            data=sweep.to_list,
            text=lambda: sweep_text(sweep),
        )
    if any(point.cycles is not None for point in sweep.points):
        return 0
    first = sweep.points[0].to_record()
    print(
        f"tilereduce: no point has a plan: {first['error'] or 'there are no reductions'}",
        file=sys.stderr,
    )
    return 2 if first["status"] == BAD_INPUT else 1
