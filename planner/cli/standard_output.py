"""The command's standard output: it takes any character, and a failure to write to it says what failed."""

import codecs
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any, TextIO

_PLAIN = {"µ": "u", "–": "-", "−": "-", "×": "x", "²": "^2", "→": "->", "…": "..."}


@contextmanager
def checked_standard_output() -> Iterator[None]:
    """Flushes standard output when the block ends. A failed write is an `OSError` that names it."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        codecs.register_error("tilereduce", _plainly)
        sys.stdout.reconfigure(errors="tilereduce")
    output = _NamedOutput(sys.stdout)
    with redirect_stdout(output):
        try:
            yield
        finally:
            output.flush()


def _plainly(error: UnicodeError) -> tuple[str, int]:
    """Stands in for characters that the terminal's encoding lacks. Those of a user's name are spelt out."""
    assert isinstance(error, UnicodeEncodeError)
    lacking = error.object[error.start : error.end]
    return "".join(_PLAIN.get(char) or char.encode("unicode_escape").decode() for char in lacking), error.end


class _NamedOutput:
    """Standard output, with its name in its errors. That of a full disk, for one, has none of its own."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._failure: OSError | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._naming_failures():
            return self._stream.write(text)

    def flush(self) -> None:
        if self._failure:  # argparse ignores a failure to write its help
            raise self._failure
        with self._naming_failures():
            self._stream.flush()

    @contextmanager
    def _naming_failures(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            # Python flushes once more when it exits, and would report the same failure again.
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())
            self._failure = OSError(error.errno, error.strerror, "standard output")
            raise self._failure from None
