"""`tilereduce bench`: scores planners on a suite of problems."""

import argparse
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

from ..settings.table import SETTINGS
from ..support.errors import CheckError
from ..support.files import write_atomically
from ..support.plugins import names_function
from .flags import add_flag
from .guard import OutputFile
from .options import add_json_argument, add_report_argument, print_json, print_notes
from .running import add_running_arguments, running

_BASELINE = "popops"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the verb's arguments."""
    group = parser.add_argument_group("problems")
    group.add_argument(
        "--suite",
        default="standard",
        metavar="standard|quick|FILE",
        help="the package's problems (default), a part of them that takes seconds, or a list as for batch",
    )
    group.add_argument(
        "--family", action="append", default=[], metavar="NAME", help="only this family; may be repeated"
    )
    group.add_argument(
        "--export",
        metavar="DIR",
        help="write NAME.json for each problem; unless a rival or an output is named too, do nothing else",
    )
    group = parser.add_argument_group(f"rivals of best (default: {_BASELINE}); each may be repeated")
    group.add_argument(
        "--planner",
        action="append",
        default=[],
        metavar="SPEC",
        help="a strategy's name, all for every strategy, or a function from a problem to a plan or a "
        "schedule, as module:function or file.py:function",
    )
    add_flag(
        group,
        SETTINGS["strategy"],
        action="append",
        default=[],
        help="a strategy as for plan: its name, or a function that gives the stages' factors",
    )
    group.add_argument(
        "--schedules",
        action="append",
        default=[],
        metavar="DIR",
        help="a folder with a schedule NAME.json or NAME.json.gz for each exported problem",
    )
    add_flag(parser, SETTINGS["effort"], default="default")
    add_running_arguments(parser)
    group = parser.add_argument_group("output")
    add_json_argument(group, "print an object in place of the tables")
    group.add_argument(
        "--csv", metavar="FILE", type=OutputFile, help="a row for each planner on each problem"
    )
    add_report_argument(group, "a page with a performance profile")


def run(args: argparse.Namespace) -> int:
    """Runs the benchmark. A rival's failures are results; only those of `best` fail the command."""
    from ..benchmarking.suite import read_suite
    from ..benchmarking.trials import bench
    from ..reports.tables import cell
    from ..support.wording import counted

    suite = read_suite(args.suite)
    suite = suite.only(*args.family) if args.family else suite
    print_notes(suite.notes)
    has_rivals = any((args.planner, args.strategy, args.schedules))
    if args.export is not None and not any((has_rivals, args.json, args.csv, args.report)):
        suite.export(args.export)
        print(f"Wrote {counted(len(suite.problems), 'problem')} to {cell(args.export)}.")
        return 0
    planners = args.planner if has_rivals else [_BASELINE]
    isolated = any(map(names_function, [*planners, *args.strategy]))
    with running(args) as keywords:
        with _printing_to_standard_error():
            result = bench(
                suite,
                planners,
                args.schedules,
                strategies=args.strategy,
                effort=args.effort,
                export=args.export,
                isolated=isolated,
                **keywords,
            )
        if args.csv is not None:
            write_atomically(args.csv, result.to_csv())
        if args.report is not None:
            write_atomically(args.report, result.to_html())
        if args.json:
            print_json(result.to_dict())
        else:
            print(result)
    if failed := result.planners[0].failed:
        raise CheckError(f"best failed on {counted(failed, 'problem')}")
    return 0


@contextmanager
def _printing_to_standard_error() -> Iterator[None]:
    """Keeps what a rival prints, or a process that it starts, out of the command's own output."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)
