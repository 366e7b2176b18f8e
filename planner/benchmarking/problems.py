"""A benchmark problem as a planner sees it, and the test of whether a schedule solves it.

Replay shows that a schedule computes its own `problem` from its own `input`. A planner writes those too, so
`BenchProblem.verify` first holds them against what was asked.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from ...model.target import Target
from ..layout.layouts import from_ranges
from ..layout.mapping import to_lists
from ..layout.posing import make_problem
from ..layout.problem import Problem
from ..layout.ranges import Ranges
from ..problem.constraints import Constraints
from ..problem.reduction import Reduction
from ..replay import Checked, check
from ..schedules.schedule import Schedule
from ..schedules.steps import Table
from ..support.errors import CheckError, DoesNotFitError
from ..support.values import shown

TileMapping: TypeAlias = list[list[list[int]]]
"""For each tile, a list of `[lo, hi]`."""

EXPORT_FORMAT = "tilereduce-problem"
_LINK_FIELDS = ("topology", "link_bytes_per_cycle", "link_cycles", "hop_cycles")
_EVEN_LAYOUT = "linear:grain_size=1:min_elements_per_tile=0"


@dataclass(frozen=True)
class BenchProblem:
    """What a planner is asked. `reduction`, `target`, `layout` and `out_layout` are arguments of `plan`.

    With the layout `free` a schedule may start from any mapping, and `input_mapping` is only a suggestion.
    An `out_layout` that follows the input, such as `consumers`, then follows the mapping that was chosen.
    """

    name: str
    """Unique in its suite, and safe as a file's name."""
    family: str
    reduction: Reduction
    target: Target
    layout: Any = "linear"
    out_layout: Any = "free"

    @cached_property
    def input_mapping(self) -> TileMapping:
        """For each tile, the ranges of the flattened input that lie end to end in its buffer `in`."""
        layout = self._suggested().layout
        assert layout is not None
        return self._listed(layout.ranges())

    @cached_property
    def wanted(self) -> TileMapping | None:
        """For each tile, the ranges of the flattened result that it must end with. `None` if any will do."""
        problem = self._suggested()
        assert problem.layout is not None
        ranges = _wanted(problem, problem.layout.ranges())
        return None if ranges is None else self._listed(ranges)

    def description(self) -> dict[str, Any]:
        """The problem as JSON data, without its mappings."""
        layouts = {"layout": self.layout, "out_layout": self.out_layout}
        return {
            "name": self.name,
            "family": self.family,
            "target": self.target.to_dict(saving=False),
            "problem": self.reduction.to_dict(),
            **{key: value if isinstance(value, str) else "mapping" for key, value in layouts.items()},
        }

    def to_dict(self) -> dict[str, Any]:
        """The content of the problem's exported file."""
        fresh = replace(self)  # the mappings can be long, so a suite does not keep them
        mappings = {"input": fresh.input_mapping, "wanted": fresh.wanted}
        saved = self.description() | {"target": self.target.to_dict()}
        return {"format": EXPORT_FORMAT, "version": 2} | saved | mappings

    def verify(self, schedule: Schedule) -> Checked:
        """Replays a schedule, and returns its cost. Raises `CheckError` unless it solves this problem."""
        _require_same("target", schedule.target, self.target, _LINK_FIELDS * (self.target.chips == 1))
        changes_nothing = () if self.reduction.composite else ("fast_math",)
        _require_same("problem", schedule.problem, self.reduction, changes_nothing)
        problem, start = self._resolved(self.layout), _ranges(schedule.inputs[0].mapping)
        if problem.layout is not None:
            _require_same_input(start, problem.layout.ranges())
        checked = check(schedule)
        if (wanted := _wanted(problem, start)) is not None:
            _require_delivered(_ranges(schedule.results[0].mapping), wanted)
        return checked

    def _resolved(self, layout: Any) -> Problem:
        return make_problem(self.reduction, self.target, layout, self.out_layout, Constraints())

    def _suggested(self) -> Problem:
        """The problem with a layout, even if that is left to the planner."""
        if (problem := self._resolved(self.layout)).layout is not None:
            return problem
        try:
            return self._resolved("linear")
        except DoesNotFitError:
            return self._resolved(_EVEN_LAYOUT)

    def _listed(self, ranges: Ranges) -> TileMapping:
        lists = to_lists(ranges)
        return lists + [[] for _ in range(self.target.total_tiles - len(lists))]


def _ranges(table: Table) -> Ranges:
    ranges = Ranges.of(len(table), tile=table["tile"], lo=table["lo"], hi=table["hi"])
    return ranges[ranges.size != 0]


def _wanted(problem: Problem, start: Ranges) -> Ranges | None:
    """The results that each tile must end with, if the input lies on `start`."""
    reduction, destination = problem.reduction, problem.destination
    if destination.ranges is not None:
        return destination.ranges.united()
    if destination.free or not reduction.elements:
        return None
    if destination.name == "replicated":
        tiles = np.unique(start.tile)
        return Ranges.of(len(tiles), tile=tiles, hi=reduction.outputs)
    if reduction.keeps_shape:  # each result is consumed where its own input lay
        return start.united()
    layout = problem.layout or from_ranges("free", "free", reduction, start)
    consumed = layout.boxes.outputs.united()
    return layout.numbering().backward(consumed).united() if layout.numbering else consumed


def _require_same(what: str, given: Any, asked: Any, ignored: tuple[str, ...] = ()) -> None:
    for name in (field.name for field in fields(asked) if field.name not in ignored):
        if (found := getattr(given, name)) != (right := getattr(asked, name)):
            found, right = (
                str(value) if isinstance(value, str) else shown(value) for value in (found, right)
            )
            raise CheckError(f"the schedule's {what} has {name} {found}, not {right}")


def _require_same_input(given: Ranges, asked: Ranges) -> None:
    """Each tile must have the same elements in the same order, however they are cut into ranges."""
    first, second = (
        np.stack([ranges.tile, ranges.lo, ranges.hi], axis=1)
        for ranges in (side[np.argsort(side.tile, kind="stable")].joined() for side in (given, asked))
    )
    if not np.array_equal(first, second):
        shared = min(len(first), len(second))
        at = int(np.append((first[:shared] != second[:shared]).any(axis=1), True).argmax())
        tile = min(rows[at, 0] for rows in (first, second) if at < len(rows))
        found, right = (shown(rows[at:][rows[at:, 0] == tile, 1:][:3].tolist()) for rows in (first, second))
        raise CheckError(f"the schedule's input mapping is another: tile {tile} has {found}, not {right}")


def _require_delivered(found: Ranges, wanted: Ranges) -> None:
    """Further copies are allowed: they never make a schedule cheaper."""
    if len(missing := wanted.without(found.united())):
        tile, lo, hi = missing.tile[0], missing.lo[0], missing.hi[0]
        raise CheckError(f"the schedule's output is elsewhere: tile {tile} lacks the results [{lo}, {hi}]")
