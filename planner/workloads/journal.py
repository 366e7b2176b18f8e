"""Finished tasks in a file, a line each, so that an interrupted run can go on where it stopped.

After a header, each line is `[seal, key, outcome]` in JSON. The seal is a digest of the key, the outcome and
the planner's own code. A line whose seal does not fit was cut short, edited, or written by another planner,
and is passed over: its task is done again.
"""

import json
import os
import re
from contextlib import suppress
from typing import Any, TypeAlias

from ..support.digests import digest, planner_digest
from ..support.files import FilePath, naming_failures

Outcome: TypeAlias = dict[str, Any]
"""What a task found, as plain JSON data."""

_HEADER = '{"format": "tilereduce-journal", "version": 1}'
_ENTRY = re.compile(r'\["[^"]*", "[0-9a-f]{32}", \{')


class Journal:
    """Reads what earlier runs finished, and appends to it. Several runs may share the file."""

    def __init__(self, path: FilePath) -> None:
        self.outcomes: dict[str, Outcome] = {}
        self._path = path
        with (
            suppress(FileNotFoundError),
            naming_failures(path),
            open(path, encoding="utf-8-sig", errors="replace") as file,
        ):
            first = file.readline(200)
            if not (_HEADER.startswith(first.strip() or first) or _ENTRY.match(first)):
                raise ValueError(f"{path} is not the journal of an earlier run; name another file")
            file.seek(0)
            for line in file:
                with suppress(ValueError, TypeError, RecursionError):
                    seal, key, outcome = json.loads(line)
                    if seal == _seal(key, outcome):
                        self.outcomes[key] = outcome
        self.restore()

    def add(self, key: str, outcome: Outcome) -> None:
        """Records one outcome at once."""
        self._append([_line(key, outcome)])
        self.outcomes[key] = outcome

    def restore(self) -> None:
        """Writes the file anew if it is gone, as when another run that used it has ended."""
        self._append([])

    def _append(self, lines: list[str]) -> None:
        with naming_failures(self._path), open(self._path, "a+b") as file:
            if file.seek(0, os.SEEK_END) == 0:
                lines = [_HEADER, *(_line(*entry) for entry in self.outcomes.items()), *lines]
            else:
                file.seek(-1, os.SEEK_END)
                if file.read(1) != b"\n":
                    lines = ["", *lines]  # ends a line that was cut short
            file.write("".join(line + "\n" for line in lines).encode())


def _seal(key: str, outcome: Outcome) -> str:
    return digest(planner_digest(), key, outcome)


def _line(key: str, outcome: Outcome) -> str:
    return json.dumps([_seal(key, outcome), key, outcome])
