"""A benchmark problem as a planner sees it, and the test of whether a schedule solves it.

Replay shows that a schedule computes its own `problem` from its own `input`. A planner writes those too, so
`BenchProblem.verify` first holds them against what was asked.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import zip_longest
from typing import Any, TypeAlias

import numpy as np

from ...model.target import Target
from ...vertices.names import spelling
from ..formula.formula import Formula
from ..layout.formula_problem import FormulaProblem
from ..layout.layouts import Layout, from_ranges
from ..layout.mapping import to_lists
from ..layout.posing import make_problem
from ..layout.problem import Problem
from ..layout.ranges import Ranges
from ..problem.constraints import Constraints
from ..problem.reduction import Reduction
from ..replay import Checked, check
from ..schedules.data import MappedTensor
from ..schedules.schedule import Schedule
from ..schedules.steps import Table
from ..settings.by_name import ByName, by_name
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
    reduction: Reduction | Formula
    target: Target
    layout: Any = "linear"
    out_layout: Any = "free"

    @cached_property
    def input_mapping(self) -> TileMapping | dict[str, TileMapping]:
        """For each tile, the ranges of the flattened input that lie end to end in its buffer `in`.

        A formula has such a mapping for each input, by name.
        """
        mappings = [self._listed(ranges) for ranges in _starts(self._suggested())]
        if isinstance(self.reduction, Formula):
            return dict(zip(self.reduction.inputs, mappings, strict=True))
        return mappings[0]

    @cached_property
    def wanted(self) -> TileMapping | dict[str, TileMapping | None] | None:
        """For each tile, the ranges of the flattened result that it must end with. `None` if any will do.

        A formula has the same for each result, by name.
        """
        problem = self._suggested()
        mappings = [None if one is None else self._listed(one) for one in _wanted(problem, _starts(problem))]
        if isinstance(self.reduction, Formula):
            return dict(zip(self.reduction.outputs, mappings, strict=True))
        return mappings[0]

    def description(self) -> dict[str, Any]:
        """The problem as JSON data, without its mappings."""
        layouts = {"layout": self.layout, "out_layout": self.out_layout}
        return {
            "name": self.name,
            "family": self.family,
            "target": self.target.to_dict(saving=False),
            "problem": self.reduction.to_dict(),
            **{key: self._layout_name(value) for key, value in layouts.items()},
        }

    def to_dict(self) -> dict[str, Any]:
        """The content of the problem's exported file. Only a formula needs version 3."""
        fresh = replace(self)  # the mappings can be long, so a suite does not keep them
        mappings = {"input": fresh.input_mapping, "wanted": fresh.wanted}
        saved = self.description() | {"target": self.target.to_dict()}
        version = 3 if isinstance(self.reduction, Formula) else 2
        return {"format": EXPORT_FORMAT, "version": version} | saved | mappings

    def verify(self, schedule: Schedule) -> Checked:
        """Replays a schedule, and returns its cost. Raises `CheckError` unless it solves this problem."""
        _require_same("target", schedule.target, self.target, _LINK_FIELDS * (self.target.chips == 1))
        _require_same_subject(schedule.problem, self.reduction)
        problem = self._resolved(self.layout)
        inputs, results = list(schedule.inputs), list(schedule.results)
        if isinstance(self.reduction, Formula):
            inputs = _in_order(inputs, self.reduction.inputs)
            results = _in_order(results, self.reduction.outputs)
        starts = [_ranges(given.mapping) for given in inputs]
        for given, start, layout in zip(inputs, starts, problem.layouts, strict=True):
            if layout is not None:
                with _about(given.name):
                    _require_same_input(start, layout.ranges())
        checked = check(schedule)
        for result, wanted in zip(results, _wanted(problem, starts), strict=True):
            if wanted is not None:
                with _about(result.name):
                    _require_delivered(_ranges(result.mapping), wanted)
        return checked

    def _resolved(self, layout: Any) -> Problem:
        return make_problem(self.reduction, self.target, layout, self.out_layout, Constraints())

    def _suggested(self) -> Problem:
        """The problem with a layout for each input, even if that is left to the planner."""
        if all((problem := self._resolved(self.layout)).layouts):
            return problem
        try:
            return self._resolved(self._in_place_of_free("linear"))
        except DoesNotFitError:
            return self._resolved(self._in_place_of_free(_EVEN_LAYOUT))

    def _in_place_of_free(self, layout: str) -> Any:
        if not self._is_by_name(self.layout):
            return layout
        return {name: layout if spelling(own) == "free" else own for name, own in self.layout.items()}

    def _is_by_name(self, layout: Any) -> bool:
        return isinstance(self.reduction, Formula) and isinstance(by_name(layout), ByName)

    def _layout_name(self, layout: Any) -> Any:
        if self._is_by_name(layout):
            return {name: self._layout_name(own) for name, own in layout.items()}
        return layout if isinstance(layout, str | None) else "mapping"

    def _listed(self, ranges: Ranges) -> TileMapping:
        lists = to_lists(ranges)
        return lists + [[] for _ in range(self.target.total_tiles - len(lists))]


def _ranges(table: Table) -> Ranges:
    ranges = Ranges.of(len(table), tile=table["tile"], lo=table["lo"], hi=table["hi"])
    return ranges[ranges.size != 0]


def _in_order(tensors: Sequence[MappedTensor], names: Iterable[str]) -> list[MappedTensor]:
    """A formula's inputs or results, in the order of `names`."""
    named = {tensor.name: tensor for tensor in tensors}
    return [named[name] for name in names]


@contextmanager
def _about(name: str | None) -> Iterator[None]:
    """Adds the name of a formula's input or result to a failed check."""
    try:
        yield
    except CheckError as error:
        raise CheckError(f"{name}: {error}" if name else str(error)) from None


def _starts(problem: Problem) -> list[Ranges]:
    return [layout.ranges() for layout in problem.layouts if layout]


def _wanted(problem: Problem, starts: Sequence[Ranges]) -> list[Ranges | None]:
    """For each result, the elements that each tile must end with, if the inputs lie on `starts`."""
    if not isinstance(problem, FormulaProblem):
        return [_wanted_of_reduction(problem, starts[0])]
    return [_wanted_of_formula(problem, number, starts) for number in range(len(problem.destinations))]


def _wanted_of_formula(problem: FormulaProblem, number: int, starts: Sequence[Ranges]) -> Ranges | None:
    result, destination = problem.graph.results[number], problem.destinations[number]
    if destination.ranges is not None:
        return destination.ranges.united()
    if destination.free:
        return None
    if destination.name == "replicated":
        tiles = np.unique(np.concatenate([start.tile for start in starts]))
        return Ranges.of(len(tiles), tile=tiles, hi=result.size)
    like, start = problem.graph.inputs[destination.like], starts[destination.like]
    if like.size == result.size:
        return start.united()
    sets = problem.graph.sets_behind(result, like)
    assert sets is not None
    return _consumed(from_ranges("free", "free", Reduction(*sets, dtype=like.dtype), start))


def _wanted_of_reduction(problem: Problem, start: Ranges) -> Ranges | None:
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
    return _consumed(problem.layout or from_ranges("free", "free", reduction, start))


def _consumed(layout: Layout) -> Ranges:
    """The outputs of which each tile holds some input."""
    consumed = layout.boxes.outputs.united()
    return layout.numbering().backward(consumed).united() if layout.numbering else consumed


def _require_same_subject(given: Reduction | Formula, asked: Reduction | Formula) -> None:
    """A formula's nodes must be the same, but its inputs and its results may be listed in any order."""
    if isinstance(given, Reduction) and isinstance(asked, Reduction):
        _require_same("problem", given, asked, () if asked.composite else ("fast_math",))
        return
    found, right = given.to_dict(), asked.to_dict()
    for key in ("op", "inputs", "nodes", "outputs", "fast_math"):
        if found.get(key) != right.get(key):
            first, second = _first_difference(found.get(key), right.get(key))
            raise CheckError(f"the schedule's problem has {key} {first}, not {second}")


def _first_difference(found: Any, right: Any) -> tuple[str, str]:
    """The first entries in which two lists or two dicts differ, or else the values themselves."""
    if isinstance(found, dict):
        found, right = sorted(found.items()), sorted(right.items())
    if isinstance(found, list):
        found, right = next(pair for pair in zip_longest(found, right) if pair[0] != pair[1])
    return str(found), str(right)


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
