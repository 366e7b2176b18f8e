"""`tilereduce sweep`: plans over ranges of shapes and target fields."""

import argparse
import re
import sys
from collections.abc import Iterable
from itertools import accumulate, chain, repeat, takewhile
from operator import mul
from pathlib import Path

from ..support.files import write_atomically
from .guard import OutputFile, flag
from .workload_options import add_workload_arguments, planning, show, workload_from

_FIELDS = {
    "target": "mk1, mk2, bow, or TOML or JSON files (default: mk2)",
    "tiles": "numbers of tiles",
    "exchange_bytes_per_cycle": "exchange rates",
    "sync_cycles": "costs of a sync",
    "data_path_bits": "widths of the data path",
}
_HAVE_COMMAS = ("shape", "axes", "layout", "use_tiles", "pins")
_RANGE = re.compile(r"([0-9]{1,18}):([0-9]{1,18})(?::([x*]?)([0-9]{1,18}))?")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the verb's arguments."""
    parser.add_argument(
        "file", nargs="?", metavar="FILE", help="a model or a list, in place of --shape and --axes"
    )
    group = parser.add_argument_group(
        "what varies",
        "VALUES are a list (64,256,1472), a range (0:400:50) or a range of multiples (16:1024:x2).",
    )
    group.add_argument("--shape", action="append", default=[], help="a shape, such as 4,3136,8; repeat it")
    for name, text in _FIELDS.items():
        group.add_argument(flag(name), action="append", default=[], metavar="VALUES", help=text)
    group.add_argument(
        "--vary",
        action="append",
        default=[],
        metavar="NAME=VALUES",
        help="any other column of a list, such as launch_cycles=11,290 or dtype=half,float; repeat it",
    )
    add_workload_arguments(parser)
    parser.add_argument("--plot", metavar="FILE", type=OutputFile, help="draw the cycles as PNG, SVG or PDF")


def _values(name: str, text: str) -> Iterable[object]:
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
    from ..workloads.settings import only_settings

    given = [(name, text) for name in ("shape", *_FIELDS) for text in getattr(args, name)]
    for assignment in args.vary:
        word, equals, text = assignment.partition("=")
        if not equals:
            raise ValueError(f"--vary takes a name and values, such as tiles=64,256, not {assignment!r}")
        given += only_settings({word: text}).items()
    vary: dict[str, Iterable[object]] = {}
    for name, text in given:
        vary[name] = chain(vary.get(name, ()), _values(name, text))
    return vary


def run(args: argparse.Namespace) -> int:
    """Plans every point. It fails only if no point has a plan."""
    from ..workloads.plots import plot, plot_format
    from ..workloads.sweeps import plan_sweep
    from ..workloads.tasks import BAD_INPUT

    vary = _varied(args)
    if args.file is None and (args.dim or args.training):
        raise ValueError("--dim and --training are for ONNX models, and no file is named")
    file_format = None if args.plot is None else plot_format(args.plot)
    workload = None if args.file is None else workload_from(args)
    with planning(args) as keywords:
        sweep = plan_sweep(vary, workload, **keywords)
        if file_format is not None:
            write_atomically(args.plot, plot(sweep, file_format))
        records = sweep.to_list()
        show(args, sweep, records, "Sweep" + (f" of {Path(args.file).name}" if args.file else ""))
    if any(point.cycles is not None for point in sweep.points):
        return 0
    print(
        f"tilereduce: no point has a plan: {records[0]['error'] or 'there are no reductions'}",
        file=sys.stderr,
    )
    return 2 if records[0]["status"] == BAD_INPUT else 1
