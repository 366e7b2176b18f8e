"""A schedule as arrays: which bytes move between which tiles, and which vertex each worker runs.

Buffers are numbered by their place in `Schedule.buffers`; number 0 is the input, `in`.
"""

from dataclasses import dataclass
from typing import Any, Self

from ...model.target import Target
from ...vertices.dtypes import DType
from ..emit import emit
from ..problem.reduction import Reduction
from ..steps.tables import Compute, Exchange, Table
from ..support.files import FilePath, naming

FORMAT = "tilereduce-schedule"
JOINT_FORMAT = "tilereduce-joint"
VERSION = 3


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

    def emit(self, backend: str = "pseudo") -> str:
        """The schedule as pseudocode (`pseudo`) or as the source of a Poplar program (`poplar`)."""
        assert isinstance(self, Schedule | JointSchedule)
        return emit(self, backend)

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
    any_scale: bool = False
    """Whether the vertices of a plain reduction may have other scales than the problem's."""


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
