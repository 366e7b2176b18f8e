"""`tilereduce emit`: writes a schedule file as code."""

import argparse
import sys

from ..emit import BACKENDS, backend_for, emit
from ..support.files import naming, write_atomically
from .guard import OutputFile


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the verb's arguments."""
    parser.add_argument("schedule", metavar="SCHEDULE", help="a single or joint schedule file")
    choices = "; ".join(f"{name}: {backend.summary}" for name, backend in BACKENDS.items())
    parser.add_argument(
        "--to",
        choices=BACKENDS,
        help=f"{choices} (default: poplar for an output that ends in .cpp, else pseudo)",
    )
    parser.add_argument(
        "--tile", type=int, metavar="N", help="only this tile's program, as pseudocode with plain numbers"
    )
    parser.add_argument(
        "--output", "-o", type=OutputFile, metavar="FILE", help="write here instead of printing"
    )


def run(args: argparse.Namespace) -> None:
    """Checks the schedule, and then writes it."""
    from ..replay import check  # NumPy is not needed for --help
    from ..schedules import load_schedule

    schedule = load_schedule(args.schedule)
    with naming(args.schedule):
        check(schedule)
        text = emit(schedule, args.to or backend_for(args.output or ""), args.tile)
    if args.output:
        write_atomically(args.output, text)
    else:
        sys.stdout.write(text)
