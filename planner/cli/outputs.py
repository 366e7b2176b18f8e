"""What `plan` and `score` do with a plan: the files they can write, and what they print."""

import argparse
import os
from typing import TYPE_CHECKING

from ..support.files import require_writable
from .options import print_json, warn

if TYPE_CHECKING:
    from ..api.results import Plan


def add_output_arguments(parser: argparse.ArgumentParser) -> "argparse._ArgumentGroup":
    """A flag for each file."""
    group = parser.add_argument_group("files to write")
    group.add_argument("--save", metavar="FILE", help="the plan's decisions, which `score` reads")
    group.add_argument(
        "--schedule", metavar="FILE", help="every transfer and vertex, which `check` reads; may end in .gz"
    )
    group.add_argument("--trace", metavar="FILE", help="a timeline that opens in Perfetto")
    return group


def require_outputs(args: argparse.Namespace) -> None:
    """Fails before the search, not after it, if a file that was asked for cannot be written."""
    flags: dict[str, str] = {}
    for flag in ("save", "schedule", "trace", "report"):
        if (path := getattr(args, flag, None)) is not None:
            require_writable(path)
            first = flags.setdefault(os.path.realpath(path), flag)
            if first != flag and (os.path.isfile(path) or not os.path.exists(path)):
                raise ValueError(f"--{first} and --{flag} both name the file {path}")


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
