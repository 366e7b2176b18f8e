"""A planned sweep: its points, and how each compares with its baseline."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ..items.workload import SIZE_KINDS
from ..settings.formulas import FORMULA_SETTINGS
from .results import Batch
from .rows import as_cell

WORKLOAD = "workload"
"""The name under which the workloads of a sweep vary, if it has several."""
_WHAT_IS_COMPUTED = (WORKLOAD, "shape", "axes", "op", *FORMULA_SETTINGS)


def is_size(name: object) -> bool:
    """Whether a name that varies is one of a model's sizes, such as `dim:batch`."""
    return str(name).startswith(tuple(f"{kind}:" for kind in SIZE_KINDS))


@dataclass(frozen=True)
class Point:
    """The workload, planned with one value of each setting that varies."""

    values: Mapping[str, Any]
    batch: Batch

    @property
    def cycles(self) -> int | None:
        """Model cycles of the rows that have a plan, or `None` if none has."""
        return self.batch.cycles if len(self.batch.unplanned) < len(self.batch.rows) else None

    def is_comparable_to(self, other: "Point") -> bool:
        """Whether both have a total, and leave out the same rows. Fewer rows would look quicker."""
        left_out = [[row.name for row in point.batch.unplanned] for point in (self, other)]
        return self.cycles is not None and other.cycles is not None and left_out[0] == left_out[1]

    def to_record(self) -> dict[str, Any]:
        """The values and the totals. `fan_ins` are the dearest row's, and `error` the first failed row's."""
        batch, failed = self.batch, self.batch.unplanned
        dearest = max(batch.rows, key=lambda row: -1 if row.cycles is None else row.share or 0, default=None)
        totals = {
            "cycles": batch.cycles,
            "microseconds": round(batch.microseconds, 6),
            "lower_bound": batch.lower_bound,
            "popops_cycles": batch.popops_cycles,
            "gain": batch.gain,
            "peak_bytes": max((row.peak_bytes or 0 for row in batch.rows), default=0),
            "limited_by": batch.limited_by,
            "fan_ins": as_cell(dearest and dearest.fan_ins),
            "limits_hit": sorted({name for row in batch.rows for name in row.limits_hit or ()}),
        }
        stopped = any(row.status == "stopped" for row in batch.rows)
        return {
            **{name: as_cell(value) for name, value in self.values.items()},
            **(dict.fromkeys(totals) if self.cycles is None else totals),
            "unplanned": len(failed),
            "status": failed[0].status if failed else "stopped" if stopped else "complete",
            "error": failed[0].error if failed else None,
        }


@dataclass(frozen=True)
class Sweep:
    """A point for each combination; the last setting varies fastest."""

    points: tuple[Point, ...]

    @property
    def varied(self) -> tuple[str, ...]:
        """The names of the settings."""
        return tuple(self.points[0].values)

    @property
    def notes(self) -> tuple[str, ...]:
        """The notes of all points, each once."""
        return tuple(dict.fromkeys(note for point in self.points for note in point.batch.notes))

    @cached_property
    def changing(self) -> tuple[str, ...]:
        """Those of the settings that have more than one value."""
        return differing_settings(self.points)

    @cached_property
    def comparisons(self) -> tuple[tuple[Point, ...], ...]:
        """The points that are compared with one another: those that compute the same.

        If nothing changes but what is computed, all the points of a workload are compared.
        """
        shared = [name for name in self.changing if name in _WHAT_IS_COMPUTED or is_size(name)]
        if len(shared) == len(self.changing):
            shared = [name for name in shared if name == WORKLOAD]
        groups = defaultdict(list)
        for point in self.points:
            groups[repr([point.values[name] for name in shared])].append(point)
        return tuple(map(tuple, groups.values()))

    @cached_property
    def baselines(self) -> tuple[Point, ...]:
        """For each point, the baseline of its comparison."""
        found: dict[int, Point] = {}
        for points in self.comparisons:
            found |= dict.fromkeys(map(id, points), baseline_of(points))
        return tuple(found[id(point)] for point in self.points)

    def to_records(self) -> list[dict[str, Any]]:
        """The rows of the CSV file. A change against the baseline is a fraction: -0.25 is a quarter less."""
        records = []
        for point, baseline in zip(self.points, self.baselines, strict=True):
            own, other = point.batch, baseline.batch
            changes = {
                "cycles_vs_baseline": _change(own.cycles, other.cycles),
                "time_vs_baseline": _change(own.microseconds, other.microseconds),
            }
            if not point.is_comparable_to(baseline):
                changes = dict.fromkeys(changes)
            is_baseline = point is baseline and point.cycles is not None
            records.append(point.to_record() | {"is_baseline": is_baseline} | changes)
        return records

    def to_list(self) -> list[dict[str, Any]]:
        """What `tilereduce sweep --json` prints: the records, each with the `rows` of its batch."""
        pairs = zip(self.to_records(), self.points, strict=True)
        return [record | {"rows": point.batch.to_list()} for record, point in pairs]


def differing_settings(points: Sequence[Point]) -> tuple[str, ...]:
    """The settings that have more than one value among the points."""
    return tuple(name for name in points[0].values if len({repr(point.values[name]) for point in points}) > 1)


def baseline_of(points: Sequence[Point]) -> Point:
    """The first of the points that leave the fewest rows without a plan."""
    return min(points, key=lambda point: len(point.batch.unplanned))


def _change(value: float, baseline: float) -> float | None:
    return round(value / baseline - 1, 4) if baseline else None
