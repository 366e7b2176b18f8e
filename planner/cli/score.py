"""`tilereduce score`: counts a saved plan again."""

import argparse

from .outputs import add_output_arguments, require_outputs, show


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the verb's arguments."""
    parser.add_argument("plan", metavar="PLAN", help="a file from `plan --save`, perhaps edited")
    parser.add_argument(
        "--target", help="count on this target instead: mk1, mk2, bow, or a TOML or JSON file"
    )
    parser.add_argument(
        "--tiles", "--tiles-per-ipu", type=int, metavar="N", help="count on a target with this many tiles"
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    add_output_arguments(parser)


def run(args: argparse.Namespace) -> None:
    """Loads the plan, and prints it as `plan` does."""
    from ..api.planning import load_plan
    from ..problem.targets import resolve_target

    require_outputs(args)
    target = None if args.target is None else resolve_target(args.target)
    show(load_plan(args.plan, target, tiles=args.tiles), args)
