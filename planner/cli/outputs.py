"""What `plan` and `score` do with a plan: the files they can write, and what they print."""

import argparse
from typing import TYPE_CHECKING

from ..support.files import require_writable
from ..support.overwrites import claim_output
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
    return group


def require_outputs(args: argparse.Namespace) -> None:
    """Fails before the search, not after it, if a file that was asked for cannot be written."""
    for flag in ("save", "schedule", "trace", "report"):
        if (path := getattr(args, flag, None)) is not None:
            require_writable(path)
            claim_output(f"--{flag}", path)


def show(plan: "Plan", args: argparse.Namespace) -> None:
    """Writes the files, and then prints the plan and its warnings."""
    if args.save:
        plan.save(args.save)
    if args.schedule:
        plan.schedule().save(args.schedule)
    if args.trace:
        from ..reports.trace import save_trace

        save_trace(plan, args.trace)
    if args.json:
        print_json(plan.to_dict())
    else:
        print(plan)
    warn(plan.warnings)
