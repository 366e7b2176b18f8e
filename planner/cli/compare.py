"""`tilereduce compare`: one reduction under every strategy."""

import argparse

from ..settings.table import SETTINGS
from ..support.errors import NoPlanError
from ..support.files import write_atomically
from .flags import add_flag
from .options import (
    add_problem_arguments,
    add_report_argument,
    print_json,
    problem_from,
    warn,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the verb's arguments."""
    add_problem_arguments(parser)
    strategy = SETTINGS["strategy"]
    add_flag(
        parser,
        strategy,
        action="append",
        help=f"{strategy.help}; may be repeated (default: all, or a composite's methods)",
    )
    add_report_argument(parser, "write a page with the strategies side by side")


def run(args: argparse.Namespace) -> None:
    """Prints a row for each strategy. It fails only if none has a plan."""
    from ..api.planning import compare
    from ..api.results import Plan

    plans = compare(**problem_from(args), strategies=args.strategy)
    found = [plan for plan in plans if isinstance(plan, Plan)]
    if args.report and found:
        from ..reports.html import report_page

        write_atomically(args.report, report_page(found[0], plans))
    if args.json:
        print_json([plan.to_dict() for plan in plans])
    else:
        print(plans)
    warn(message for plan in found for message in plan.warnings)
    if not found:
        raise NoPlanError(str(plans[0].error))
