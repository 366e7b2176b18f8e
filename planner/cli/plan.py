"""`tilereduce plan`: the best plan for one reduction, or a strategy's."""

import argparse

from ..settings.table import SETTINGS
from ..support.files import write_atomically
from .flags import add_flag
from .options import add_problem_arguments, add_report_argument, problem_from
from .outputs import add_output_arguments, show


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the verb's arguments."""
    add_problem_arguments(parser)
    strategy = SETTINGS["strategy"]
    add_flag(parser, strategy, default="best", help=f"{strategy.help} (default: best)")
    add_report_argument(add_output_arguments(parser), "a page with its timeline, its runners-up and advice")


def run(args: argparse.Namespace) -> None:
    """Plans, writes the files asked for, and prints the plan."""
    from ..api.planning import plan

    found = plan(**problem_from(args), strategy=args.strategy)
    if args.report:
        from ..reports.html import report_page

        write_atomically(args.report, report_page(found))
    show(found, args)
