"""The rows of a file of measurements: measured `cycles`, and a schedule, a problem or one exchange.

The file is a list like those of `batch`, and is read by the same reader.
"""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import Any

from ...model.target import TARGET_FIELDS, Target
from ...vertices.counting import whole
from ..items.workload import Item
from ..replay import measure
from ..schedules import load_schedule
from ..settings.cells import TWO_WAYS, decimal_sign, real_cell, whole_cell
from ..settings.requests import Request, problem_of
from ..support.digests import digest
from ..support.errors import CheckError, NoPlanError
from ..support.files import naming
from ..workloads.lists import from_rows, read_list
from ..workloads.sheets import ListKind
from .loads import Loads, loads_of

_MEASUREMENTS = ListKind("cycles", ("cycles", "schedule", "messages", "bytes"))
_SHAPE_OF_A_MACHINE = ("tiles", "chips", "topology", "strict", "calibrated")
_MOST = 1 << 50
_FEWEST_LIKELY = 100
_ASSUMED = "no number in the list shows its decimal sign, so the point is assumed"


@dataclass(frozen=True, eq=False)
class Observation:
    """One row. Its `subject` is loads that never change, or a problem whose plan depends on the target."""

    name: str
    cycles: float
    target: Target
    subject: Loads | Request


@dataclass(frozen=True, eq=False)
class LoadsTask:
    """Plans a problem, for a `Runner`. The outcome has the fields of the plan's `Loads`, or an `error`."""

    request: Request

    @property
    def key(self) -> str:
        """The same text for equal tasks."""
        return digest(self)

    def perform(self) -> dict[str, Any]:
        """Plans, and replays the plan."""
        from ..api.planning import plan  # a file of exchanges or schedules needs no solver

        try:
            return vars(loads_of(measure(plan(**vars(self.request)).schedule())))
        except (NoPlanError, ValueError) as error:
            return {"error": str(error), "bad_input": isinstance(error, ValueError)}

    def is_final(self, outcome: Mapping[str, Any]) -> bool:
        """Only a plan that no clock cut short is."""
        return "error" not in outcome and self.request.time_limit is None


def read_observations(
    source: Any, free: Collection[str], target: Target | None, settings: Mapping[str, Any]
) -> tuple[list[Observation], tuple[str, ...]]:
    """The rows of a file or of a list of mappings, and the reader's notes. A bad row raises `ValueError`.

    `settings` stand in for the columns that a row lacks. Without a `target`, a schedule keeps its own.
    """
    is_path = isinstance(source, str | os.PathLike)
    workload = read_list(source, _MEASUREMENTS) if is_path else from_rows(source, _MEASUREMENTS)
    folder = Path(source).parent if is_path else Path()
    sign, rows, notes = _decimal_sign(workload.items), [], list(workload.notes)
    with naming(source) if is_path else nullcontext():
        for item in workload.items:
            if item.error:
                raise ValueError(item.error)
            with _in_row(item):
                cycles = _cycles(item.extras.get("cycles", ""), sign, notes)
                rows.append(_observation(item, cycles, folder, free, {"target": target, **settings}))
    return rows, tuple(notes)


@contextmanager
def _in_row(item: Item) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ValueError(f"row {item.row}: {error.filename}: {error.strerror}") from None
    except (ValueError, CheckError) as error:
        raise ValueError(f"row {item.row}: {error}") from None


def _observation(
    item: Item, cycles: float, folder: Path, free: Collection[str], settings: Mapping[str, Any]
) -> Observation:
    own = item.extras
    for name in free:
        if name in item.settings:
            raise ValueError(f"it sets {name}, which is to be fitted; take that column out")
    is_problem = "shape" in item.settings or "formula" in item.settings
    kinds = "schedule" in own, is_problem, "messages" in own or "bytes" in own
    if sum(kinds) != 1:
        raise ValueError("give one of: a schedule; a problem (shape, axes and so on); messages and bytes")
    values = {**settings, **item.settings}
    subject: Loads | Request
    if is_problem:
        subject = problem_of(values)
        counted_on = subject.target
    elif "schedule" in own:
        schedule = load_schedule(folder / str(own["schedule"]))
        machine = {name: getattr(schedule.target, name) for name in _SHAPE_OF_A_MACHINE}
        counted_on = _target(values, schedule.target, machine)
        subject = loads_of(measure(schedule, counted_on))
    else:
        counted_on, subject = _target(values, Target(), {}), _exchange(own)
    return Observation(item.name, cycles, counted_on, subject)


def _decimal_sign(items: Sequence[Item]) -> str | None:
    """The list's decimal sign, if its numbers show one and agree."""
    signs = {
        decimal_sign(item.extras.get(name), is_whole=name != "cycles")
        for item in items
        for name in ("cycles", "messages", "bytes")
    } - {None}
    return signs.pop() if len(signs) == 1 else None


def _cycles(cell: object, sign: str | None, notes: list[str]) -> float:
    """The measured cycles. A mean of timings may have a fraction."""
    if isinstance(cell, str) and TWO_WAYS.fullmatch(cell):
        return _one_way(cell, sign, notes)
    try:
        cycles: Any = real_cell(cell) if cell != "" else None
    except ValueError as error:
        raise ValueError(f"column cycles: {error}") from None
    if not isinstance(cycles, Real) or isinstance(cycles, bool) or not 0 < float(cycles) <= _MOST:
        raise ValueError(f"cycles must be a positive number, not {cell!r}")
    return float(cycles)


def _one_way(cell: str, sign: str | None, notes: list[str]) -> float:
    """Cycles such as 1,731 or 268.125, by the list's decimal `sign`, which is the point if none shows.

    Hardly anything takes under 100 cycles, so such a reading is refused rather than assumed.
    """
    as_thousands = int(cell[:-4] + cell[-3:])
    as_fraction = as_thousands / 1000
    cycles = as_fraction if cell[-4] == (sign or ".") else as_thousands
    if cycles < _FEWEST_LIKELY:
        raise ValueError(f"cycles {cell!r} could be {as_thousands} or {as_fraction:.4f}; write one of them")
    if sign is None and as_fraction >= _FEWEST_LIKELY and not any(_ASSUMED in note for note in notes):
        notes.append(f"cycles such as {cell!r} are read as {cycles}: {_ASSUMED}")
    return float(cycles)


def _target(values: Mapping[str, Any], default: Target, kept: Mapping[str, Any]) -> Target:
    """The row's target or else `default`, with the fields `kept`, and then the row's own fields."""

    def resolved(fields: Mapping[str, Any]) -> Target:
        return problem_of({"shape": 1, "axes": 0, **fields}).target

    named = resolved({"target": values["target"] or default})
    return resolved(
        {"target": replace(named, **kept)} | {k: v for k, v in values.items() if k in TARGET_FIELDS}
    )


def _exchange(own: Mapping[str, Any]) -> Loads:
    counts = []
    for name in ("bytes", "messages"):
        if name not in own:
            raise ValueError(f"an exchange needs both messages and bytes, and {name} is missing")
        try:
            counts.append(whole(name, whole_cell(own[name])))
        except ValueError as error:
            raise ValueError(f"column {name}: {error}") from None
        if counts[-1] > _MOST:
            raise ValueError(f"{name} is over the limit of {_MOST:,}")
    return Loads([[*counts, 0, 0]])
