"""Writes a schedule as text for an engineer: a package per back end, and a row for it in `BACKENDS`."""

import importlib
import os
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...vertices.names import look_up
from ..support.files import FilePath

if TYPE_CHECKING:
    from ..schedules.data import JointData, ScheduleData

__all__ = ["BACKENDS", "backend_for", "emit"]


@dataclass(frozen=True)
class Backend:
    """What a back end writes, and the endings of the files that are meant for it."""

    summary: str
    endings: tuple[str, ...] = ()


BACKENDS = {
    "pseudo": Backend("pseudocode, for any schedule"),
    "poplar": Backend("a Poplar program in C++, for a plain reduction", (".cpp", ".cc", ".cxx")),
}
"""Each is the module of that name in this package, with a function `write(schedule) -> str`."""


def emit(schedule: "ScheduleData | JointData", backend: str = "pseudo") -> str:
    """The text of a legal schedule. Raises `ValueError` for what the back end cannot express."""
    module = importlib.import_module(f".{look_up('back end', backend, BACKENDS, {})}", __name__)
    return str(module.write(schedule))


def backend_for(path: FilePath) -> str:
    """The back end that a file's name asks for.

    >>> backend_for("mean.cpp"), backend_for("mean.txt")
    ('poplar', 'pseudo')
    """
    name = os.fspath(path).lower().removesuffix(".gz")
    return next((key for key, backend in BACKENDS.items() if name.endswith(backend.endings)), "pseudo")
