"""Schedules as users get them: their data, with methods to save, load and emit it."""

from dataclasses import dataclass
from typing import Any, Self

from ..support.files import FilePath, collector_paused, naming, read_json
from ..support.limits import MAX_FILE_BYTES
from .data import JointData, ScheduleData
from .reading import read_document
from .writing import document, save_document


class _Saved:
    """The methods of both kinds of schedule."""

    def to_dict(self) -> dict[str, Any]:
        """The content of the schedule's file, as plain lists and dicts."""
        assert isinstance(self, ScheduleData | JointData)
        return document(self)

    def save(self, path: FilePath) -> None:
        """Writes the schedule as JSON, gzipped if the name ends in `.gz`."""
        save_document(self.to_dict(), path)

    def emit(self, backend: str = "pseudo", tile: int | None = None) -> str:
        """The schedule as pseudocode (`pseudo`) or as the source of a Poplar program (`poplar`).

        With a `tile`, the pseudocode is that tile's program alone, with plain numbers.
        """
        from ..emit import emit  # a later layer

        assert isinstance(self, ScheduleData | JointData)
        return emit(self, backend, tile)

    @classmethod
    def from_dict(cls, values: object) -> Self:
        """The inverse of `to_dict`."""
        return cls._expect(schedule_from_dict(values))

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """The inverse of `save`."""
        schedule = load_schedule(path)
        with naming(path):
            return cls._expect(schedule)

    @classmethod
    def _expect(cls, schedule: object) -> Self:
        if not isinstance(schedule, cls):
            raise ValueError(f"this is a {type(schedule).__name__}, not a {cls.__name__}")
        return schedule


@dataclass(frozen=True, eq=False)
class Schedule(ScheduleData, _Saved):
    """The program behind a plan: every transfer, and every vertex of every worker."""


@dataclass(frozen=True, eq=False)
class JointSchedule(JointData, _Saved):
    """Schedules that run together: one target, and the same kinds of step in the same order."""

    schedules: tuple[Schedule, ...]


def load_schedule(path: FilePath) -> Schedule | JointSchedule:
    """The single or joint schedule in a file."""
    with collector_paused():
        values = read_json(path, MAX_FILE_BYTES)
        try:
            with naming(path):
                return schedule_from_dict(values)
        finally:
            del values  # while the collector is still paused


def schedule_from_dict(values: object) -> Schedule | JointSchedule:
    """The single or joint schedule that a file's JSON value describes. Unknown keys are ignored."""
    data = read_document(values)
    if isinstance(data, JointData):
        return JointSchedule(data.cycles, tuple(Schedule(**vars(member)) for member in data.schedules))
    return Schedule(**vars(data))
