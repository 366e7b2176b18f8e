"""Writes a schedule as text for an engineer: a package per back end, and a row for it in `BACKENDS`."""

import importlib
import os
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...vertices.counting import whole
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
    for_one_tile: bool = False


BACKENDS = {
    "pseudo": Backend("pseudocode, for any schedule", for_one_tile=True),
    "poplar": Backend("a Poplar program in C++, for a plain reduction", (".cpp", ".cc", ".cxx")),
}
"""Each is the module of that name in this package, with a function `write(schedule) -> str`.

That of a back end `for_one_tile` also takes a tile.
"""


def emit(schedule: "ScheduleData | JointData", backend: str = "pseudo", tile: int | None = None) -> str:
    """The text of a legal schedule, or of what one `tile` does in it.

    Raises `ValueError` for what the back end cannot express.
    """
    backend = look_up("back end", backend, BACKENDS, {})
    module = importlib.import_module(f".{backend}", __name__)
    if tile is None:
        return str(module.write(schedule))
    if not BACKENDS[backend].for_one_tile:
        raise ValueError(f"the {backend} back end writes the program of all tiles; one tile's is pseudocode")
    tile, tiles = whole("tile", tile, 0), schedule.target.total_tiles
    if tile >= tiles:
        raise ValueError(f"there is no tile {tile}: the schedule's target has the tiles 0 to {tiles - 1}")
    return str(module.write(schedule, tile))


def backend_for(path: FilePath) -> str:
    """The back end that a file's name asks for.

    >>> backend_for("mean.cpp"), backend_for("mean.txt")
    ('poplar', 'pseudo')
    """
    name = os.fspath(path).lower().removesuffix(".gz")
    return next((key for key, backend in BACKENDS.items() if name.endswith(backend.endings)), "pseudo")
