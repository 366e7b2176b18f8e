"""The flags of the verbs that run many tasks: jobs, progress and resuming."""

import argparse
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..support.errors import NoPlanError
from ..support.overwrites import claim_output
from .guard import OutputFile, output_files


def add_running_arguments(parser: argparse.ArgumentParser) -> "argparse._ArgumentGroup":
    """`--jobs`, `--resume` and `--progress`."""
    group = parser.add_argument_group("running")
    group.add_argument(
        "--jobs", type=int, metavar="N", help="processes (default: up to one a core, for long runs)"
    )
    group.add_argument(
        "--resume",
        metavar="JOURNAL",
        type=OutputFile,
        help="keep finished plans in this file, and plan only what it lacks; without this flag, "
        "an interrupted run that writes a file resumes when it is repeated",
    )
    group.add_argument(
        "--progress", action=argparse.BooleanOptionalAction, help="a bar (default: on a terminal)"
    )
    return group


@contextmanager
def running(args: argparse.Namespace, folder: str | None = None) -> Iterator[dict[str, Any]]:
    """The keywords `jobs`, `journal` and `progress` of a `Runner`.

    Without `--resume`, the journal lies beside the first output file, or else beside the output `folder`,
    and lasts until the block ends well.
    """
    journal = args.resume or _unnamed_journal(args, folder)
    progress = sys.stderr.isatty() if args.progress is None else args.progress
    resumed = journal is not None and os.path.exists(journal)
    try:
        yield {"jobs": args.jobs, "journal": journal, "progress": progress}
    except KeyboardInterrupt:
        if journal and os.path.exists(journal):
            print(
                f"tilereduce: finished plans are in {journal}; repeat the command to go on", file=sys.stderr
            )
        raise
    except (ValueError, NoPlanError):
        if journal and not (args.resume or resumed):
            Path(journal).unlink(missing_ok=True)
        raise
    if journal and not args.resume:
        Path(journal).unlink(missing_ok=True)


def _unnamed_journal(args: argparse.Namespace, folder: str | None) -> str | None:
    places = [
        path
        for path in output_files(args).values()
        if not os.path.islink(path) and (os.path.isfile(path) or not os.path.exists(path))
    ]
    places += [os.path.abspath(folder)] if folder else []
    if not places:
        return None
    claim_output("the journal", journal := f"{places[0]}.journal")
    return journal
