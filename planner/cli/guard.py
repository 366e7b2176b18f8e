"""Checks the files that a command is to write, before it does any work.

A verb declares each such flag with `type=OutputFile`, and needs nothing more.
"""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager

from ..support.files import require_writable
from ..support.overwrites import claim_output, protecting_inputs


class OutputFile(str):
    """The name of a file that the command writes."""


def flag(name: str) -> str:
    """The flag for an argument or a setting."""
    return "--" + name.replace("_", "-")


def output_files(args: argparse.Namespace) -> dict[str, str]:
    """The files that were asked for, by flag."""
    return {flag(name): str(path) for name, path in vars(args).items() if isinstance(path, OutputFile)}


@contextmanager
def guarded(args: argparse.Namespace) -> Iterator[None]:
    """Refuses an output that cannot be written, that is another output, or that the block reads."""
    with protecting_inputs():
        for name, path in output_files(args).items():
            require_writable(path)
            claim_output(name, path)
        yield
