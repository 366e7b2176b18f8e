"""`tilereduce plan`: the best plan for one reduction, or a strategy's."""

import argparse

from ..support.files import write_atomically
from .guard import OutputFile
from .options import add_problem_arguments, problem_from
from .outputs import add_output_arguments, show

STRATEGY_HELP = (
    "best, popops, conv, balanced, single-stage, two-stage, binary-tree, gather, another registered name, "
    "module:function or file.py:function"
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the verb's arguments."""
    add_problem_arguments(parser)
    parser.add_argument("--strategy", default="best", metavar="SPEC", help=f"{STRATEGY_HELP} (default: best)")
    add_output_arguments(parser).add_argument(
        "--report", metavar="FILE.html", type=OutputFile, help="a page that compares it with all strategies"
    )


def run(args: argparse.Namespace) -> None:
    """Plans, writes the files asked for, and prints the plan."""
    from ..api.planning import compare, plan

    problem = problem_from(args)
    found = plan(**problem, strategy=args.strategy)
    if args.report:
        from ..reports.html import report_page

        write_atomically(args.report, report_page(found, compare(**problem)))
    show(found, args)
