"""A schedule as arrays: which bytes move between which tiles, and which vertex each worker runs.

Buffers are numbered by their place in `Schedule.buffers`; number 0 is the input, `in`.
"""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ...model.target import Target
from ...vertices.dtypes import DType
from ...vertices.operations import Op
from ..problem.files import FilePath, naming
from ..problem.reduction import Reduction

Table = NDArray[np.void]


class Kind(IntEnum):
    """The vertices that a schedule may use. In a file each has its name in lower case."""

    STRIDED = 0
    CONTINUOUS = 1
    SINGLE = 2
    REGIONS = 3
    CAST = 4
    FILL = 5

    @property
    def label(self) -> str:
        """The name in a file."""
        return self.name.lower()


FORMAT, JOINT_FORMAT, VERSION = "tilereduce-schedule", "tilereduce-joint", 1

OPS = tuple(Op)
"""A vertex's `op` is a place in this tuple."""


def _columns(names: str) -> list[tuple[str, type]]:
    return [(name, np.int64) for name in names.split()]


RANGE = np.dtype(_columns("tile lo hi"))
TRANSFER = np.dtype(_columns("src_tile src src_at dst_tile dst dst_at count"))
OUTPUT = np.dtype(_columns("tile buffer at lo hi"))
VERTEX = np.dtype(
    [
        *_columns(
            "tile worker kind op src src_at dst dst_at outputs partials stride outer outer_stride update"
        ),
        ("scale", np.float64),  # NaN for no scale
    ]
)
REGION = np.dtype(_columns("vertex dst dst_at outputs"))
SLICE = np.dtype(_columns("region src src_at count"))


@dataclass(frozen=True, eq=False)
class Exchange:
    """Transfers that all read memory as it was before the step."""

    transfers: Table


@dataclass(frozen=True, eq=False)
class Compute:
    """One pass: each worker runs its vertices in the order of the table.

    Columns that a kind of vertex does not have mean nothing. A regions vertex has its places and sizes in
    `regions`, whose `vertex` is a row of `vertices`, and in `slices`, whose `region` is a row of `regions`.
    Both are sorted by that column.
    """

    vertices: Table
    regions: Table = field(default_factory=lambda: np.empty(0, REGION))
    slices: Table = field(default_factory=lambda: np.empty(0, SLICE))


class _Saved:
    """The file methods of both kinds of schedule. The reader and the writer import this module."""

    def to_dict(self) -> dict[str, Any]:
        """The content of the schedule's file, as plain lists and dicts."""
        from .writing import document

        assert isinstance(self, Schedule | JointSchedule)
        return document(self)

    def save(self, path: FilePath) -> None:
        """Writes the schedule as JSON, gzipped if the name ends in `.gz`."""
        from .writing import save_document

        save_document(self.to_dict(), path)

    @classmethod
    def from_dict(cls, values: object) -> Self:
        """The inverse of `to_dict`."""
        from .reading import schedule_from_dict

        return cls._expect(schedule_from_dict(values))

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """The inverse of `save`."""
        from .reading import load_schedule

        schedule = load_schedule(path)
        with naming(path):
            return cls._expect(schedule)

    @classmethod
    def _expect(cls, schedule: object) -> Self:
        if not isinstance(schedule, cls):
            raise ValueError(f"this is a {type(schedule).__name__}, not a {cls.__name__}")
        return schedule


@dataclass(frozen=True, eq=False)
class Schedule(_Saved):
    """The program behind a plan. `input` is sorted by tile, each tile's ranges in the order of its `in`."""

    target: Target
    problem: Reduction
    cycles: int
    buffers: dict[str, DType]
    input: Table
    steps: tuple[Exchange | Compute, ...]
    output: Table


@dataclass(frozen=True, eq=False)
class JointSchedule(_Saved):
    """Schedules that run together: one target, and the same kinds of step in the same order."""

    cycles: int
    schedules: tuple[Schedule, ...]

    def __post_init__(self) -> None:
        if not self.schedules:
            raise ValueError("a joint schedule needs at least one member in schedules")

    @property
    def target(self) -> Target:
        """The target of the members."""
        return self.schedules[0].target
