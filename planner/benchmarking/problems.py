"""A benchmark problem as a planner sees it, and the test of whether a schedule solves it.

Replay shows that a schedule computes its own `problem` from its own `input`. A planner writes those too, so
`BenchProblem.verify` first holds them against what was asked.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

from ...model.target import Target
from ...vertices.names import spelling
from ..formula.formula import Formula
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
from .matching import require_delivered, require_same_input, require_same_subject, require_same_target
from .wanted import wanted_ranges

TileMapping: TypeAlias = list[list[list[int]]]
"""For each tile, a list of `[lo, hi]`."""

EXPORT_FORMAT = "tilereduce-problem"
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
        mappings = [
            None if one is None else self._listed(one) for one in wanted_ranges(problem, _starts(problem))
        ]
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
        require_same_target(schedule.target, self.target)
        require_same_subject(schedule.problem, self.reduction)
        problem = self._resolved(self.layout)
        inputs, results = list(schedule.inputs), list(schedule.results)
        if isinstance(self.reduction, Formula):
            inputs = _in_order(inputs, self.reduction.inputs)
            results = _in_order(results, self.reduction.outputs)
        starts = [_ranges(given.mapping) for given in inputs]
        for given, start, layout in zip(inputs, starts, problem.layouts, strict=True):
            if layout is not None:
                with _about(given.name):
                    require_same_input(start, layout.ranges())
        checked = check(schedule)
        for result, wanted in zip(results, wanted_ranges(problem, starts), strict=True):
            if wanted is not None:
                with _about(result.name):
                    require_delivered(_ranges(result.mapping), wanted)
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
