"""What `plan` and `score` do with a plan: the files they can write, and what they print."""

import argparse
import json
from typing import TYPE_CHECKING

from ..emit import backend_for, emit
from ..support.files import write_atomically
from .guard import OutputFile
from .options import print_json, warn

if TYPE_CHECKING:
    from ..api.results import Plan


def add_output_arguments(parser: argparse.ArgumentParser) -> "argparse._ArgumentGroup":
    """A flag for each file."""
    group = parser.add_argument_group("files to write")
    group.add_argument(
        "--save", metavar="FILE", type=OutputFile, help="the plan's decisions, which `score` reads"
    )
    group.add_argument(
        "--schedule",
        metavar="FILE",
        type=OutputFile,
        help="every transfer and vertex, which `check` reads; may end in .gz",
    )
    group.add_argument("--trace", metavar="FILE", type=OutputFile, help="a timeline that opens in Perfetto")
    group.add_argument(
        "--save-layout",
        metavar="FILE",
        type=OutputFile,
        help="where the result ends, as a mapping for the next plan's --layout; several results by name",
    )
    group.add_argument(
        "--emit",
        metavar="FILE",
        type=OutputFile,
        help="the schedule as code: Poplar for .cpp, else pseudocode",
    )
    parser.add_argument(
        "--explain",
        action="store_true",
        help="say what each stage does, why the plan won, and what would help most",
    )
    return group


def _layout_to_save(plan: "Plan") -> object:
    """A formula's only result is saved without its name, so that the next plan may call it anything."""
    layout = plan.next_layout
    return next(iter(layout.values())) if isinstance(layout, dict) and len(layout) == 1 else layout


def show(plan: "Plan", args: argparse.Namespace) -> None:
    """Writes the files, and then prints the plan and its warnings."""
    schedule = plan.schedule() if args.schedule or args.emit else None
    if schedule and args.emit:  # first, since a back end may refuse
        write_atomically(args.emit, emit(schedule, backend_for(args.emit)))
    if args.save:
        plan.save(args.save)
    if schedule and args.schedule:
        schedule.save(args.schedule)
    if args.save_layout:
        write_atomically(args.save_layout, json.dumps(_layout_to_save(plan)) + "\n")
    if args.trace:
        from ..reports.trace import save_trace

        save_trace(plan, args.trace)
    if args.json:
        print_json(plan.to_dict(args.explain))
    else:
        print(plan, *([plan.explain()] if args.explain else []), sep="\n\n")
    warn(plan.warnings)
