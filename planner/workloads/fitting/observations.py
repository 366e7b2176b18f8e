"""The rows of a file of measurements: measured `cycles`, and a schedule, a problem or one exchange.

The file is a list like those of `batch`, and is read by the same reader.
"""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ....model.target import TARGET_FIELDS, Target
from ....vertices.counting import whole
from ....vertices.names import spelling
from ...replay import measure
from ...schedules import load_schedule
from ...support.errors import CheckError, NoPlanError
from ...support.files import naming
from ..cells import real_cell, whole_cell
from ..digests import digest
from ..items import Item
from ..lists import from_rows, read_list
from ..settings import Request, problem_of
from .loads import Loads, loads_of

_OWN_COLUMNS = ("cycles", "schedule", "messages", "bytes")
_SHAPE_OF_A_MACHINE = ("tiles", "chips", "topology", "strict", "calibrated")
_TOTALS = ("total", "totals", "grand_total")
_MOST = 1 << 50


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
        from ...api.planning import plan  # a file of exchanges or schedules needs no solver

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
    workload = read_list(source, header="cycles") if is_path else from_rows(source)
    folder, rows, notes = Path(source).parent if is_path else Path(), [], list(workload.notes)
    with naming(source) if is_path else nullcontext():
        for item in workload.items:
            if item is workload.items[-1] and spelling(item.name).rstrip(":") in _TOTALS:
                notes.append(f"row {item.row}, named {item.name!r}, is left out as the total of the others")
            else:
                rows.append(_observation(item, folder, free, target, settings))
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
    item: Item, folder: Path, free: Collection[str], target: Target | None, settings: Mapping[str, Any]
) -> Observation:
    if item.error:
        raise ValueError(item.error)
    with _in_row(item):
        own = _own_cells(item)
        cycles = _cycles(own.get("cycles", ""))
        for name in free:
            if name in item.settings:
                raise ValueError(f"it sets {name}, which is to be fitted; take that column out")
        kinds = "schedule" in own, "shape" in item.settings, "messages" in own or "bytes" in own
        if sum(kinds) != 1:
            raise ValueError("give one of: a schedule; a problem (shape, axes and so on); messages and bytes")
        values = {"target": target, **settings, **item.settings}
        subject: Loads | Request
        if "shape" in item.settings:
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


def _cycles(cell: object) -> float:
    """A mean of timings may have a fraction. But the point in 1.731 may well mark thousands."""
    if isinstance(cell, str) and re.fullmatch(r"[1-9][0-9]?\.[0-9]{3}", cell):
        raise ValueError(f"cycles {cell!r} could be {cell.replace('.', '')} or {cell}0; write one of them")
    try:
        cycles: Any = real_cell(cell) if cell != "" else None
    except ValueError as error:
        raise ValueError(f"column cycles: {error}") from None
    if type(cycles) not in (int, float) or not 0 < cycles <= _MOST:
        raise ValueError(f"cycles must be a positive number, not {cell!r}")
    return float(cycles)


def _own_cells(item: Item) -> dict[str, Any]:
    own: dict[str, Any] = {}
    for column, cell in item.extras.items():
        if spelling(column) in _OWN_COLUMNS and cell not in (None, "", "-"):
            if spelling(column) in own:
                raise ValueError(f"{spelling(column)} is given twice")
            own[spelling(column)] = cell
    return own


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
