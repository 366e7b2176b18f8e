"""`tilereduce score`: counts a saved plan again."""

import argparse

from .options import add_json_argument, add_target_arguments, target_overrides
from .outputs import add_output_arguments, show


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the verb's arguments."""
    parser.add_argument("plan", metavar="PLAN", help="a file from `plan --save`, perhaps edited")
    add_target_arguments(parser, default=None)
    add_json_argument(parser)
    add_output_arguments(parser)


def run(args: argparse.Namespace) -> None:
    """Loads the plan, and prints it as `plan` does."""
    from ..api.planning import load_plan

    show(load_plan(args.plan, args.target, **target_overrides(args)), args)
