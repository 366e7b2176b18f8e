"""Finished tasks in a file, a line each, so that an interrupted run can go on where it stopped."""

import json
from contextlib import suppress
from importlib.metadata import version

from ..support.files import FilePath
from .tasks import Outcome

_HEADER = b'{"format": "tilereduce-journal", "version": 1}\n'


class Journal:
    """Reads what earlier runs finished, and appends to it. A line that was cut short is ignored."""

    def __init__(self, path: FilePath) -> None:
        self.outcomes: dict[str, Outcome] = {}
        self._planner = version("tilereduce")  # another version may plan differently
        self._path = path
        with open(path, "a+b") as file:
            file.seek(0)
            line = file.readline(len(_HEADER))
            if not _HEADER.startswith(line):
                raise ValueError(f"{path} is not the journal of an earlier run; name another file")
            if line != _HEADER:
                file.write(_HEADER[len(line) :])
                return
            for line in file:
                with suppress(ValueError, TypeError, RecursionError):
                    planner, key, outcome = json.loads(line)
                    if planner == self._planner:
                        self.outcomes[key] = dict(outcome)
            if not line.endswith(b"\n"):
                file.write(b"\n")

    def add(self, key: str, outcome: Outcome) -> None:
        """Records one outcome at once."""
        with open(self._path, "a", encoding="ascii", newline="") as file:
            file.write(json.dumps([self._planner, key, outcome]) + "\n")
