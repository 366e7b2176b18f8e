"""The `tilereduce` command. Each verb is a module with `add_arguments(parser)` and `run(args)`."""

from .entry import main

__all__ = ["main"]
