"""Hands the reductions of a recipe to the planner's search, and remembers what comes back."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace

import numpy as np

from ...vertices.operations import Op
from ..graph.starts import PrefixCache
from ..layout.problem import Problem
from ..lowering.decisions import Decisions
from ..lowering.lower import build
from ..lowering.program import Program
from ..problem.constraints import Constraints, Pin
from ..search.best import search_best
from ..search.incumbent import SearchResult
from ..support.errors import NoPlanError, OutOfTimeError

_COSTS_LIKE = {Op.SQUARE_ADD: Op.ADD, Op.MIN: Op.MAX}


class Searches:
    """The searches for one composite's reductions, by `search`. Reductions that cost alike share one."""

    def __init__(self, search: Callable[[PrefixCache], SearchResult] = search_best) -> None:
        self._search = search
        self._results: dict[Hashable, SearchResult | NoPlanError] = {}
        self._programs: dict[Hashable, Program] = {}

    def result(self, problem: Problem) -> SearchResult:
        """The search's result for this problem, or for one like it. Raises `NoPlanError` if there is none."""
        op, constraints = problem.reduction.op, replace(problem.constraints, rule=None)
        key = (
            _place(problem),
            _COSTS_LIKE.get(op, op),
            constraints,
            problem.ceiling,
            problem.constraints.rule is None,
        )
        if key not in self._results:
            try:
                self._results[key] = self._search(PrefixCache(problem))
            except NoPlanError as error:
                if isinstance(error, OutOfTimeError):
                    raise
                self._results[key] = error
        if isinstance(result := self._results[key], NoPlanError):
            raise result
        return result

    def program(self, problem: Problem, decisions: Decisions) -> Program:
        """The program of these decisions."""
        key = _place(problem), problem.reduction, decisions
        if key not in self._programs:
            self._programs[key] = build(problem, decisions)
        return self._programs[key]


def _place(problem: Problem) -> Hashable:
    """What tells the surroundings of one composite's reductions apart."""
    assert problem.layout is not None
    boxes = problem.layout.boxes.data.tobytes()
    return boxes, problem.reduction.dtype, problem.target.workers, problem.destination.name


@dataclass(frozen=True)
class Allowance:
    """The part of the constraints that reductions get, where they cannot each have the whole."""

    stages: dict[int, int] = field(default_factory=dict)
    """The most exchanges of some reductions, by their order."""
    temp_bytes: int | None = None

    def constraints(self, whole: Constraints, reduction: int, exchanges: int) -> Constraints:
        """The constraints of a reduction that follows so many exchanges. Pins count the whole's stages."""
        stages = self.stages.get(reduction, whole.max_stages)
        pins = [
            Pin(pin.stage - exchanges, pin.factor, pin.width) for pin in whole.pins if pin.stage > exchanges
        ]
        limit = whole.max_temp_bytes
        if self.temp_bytes is not None:
            limit = self.temp_bytes if limit is None else np.minimum(limit, self.temp_bytes).tolist()
        pins = [pin for pin in pins if pin.stage <= (stages or pin.stage)]
        return replace(whole, max_stages=stages, max_temp_bytes=limit, pins=tuple(pins), method=None)


@dataclass
class Searching:
    """Has each reduction searched within its allowance, and keeps the `results`."""

    searches: Searches
    allowance: Allowance
    limit: float
    results: list[SearchResult] = field(default_factory=list)

    def decide(self, problem: Problem, exchanges: int) -> Decisions:
        """The best decisions. A rule that this reduction cannot meet alone may still hold for the whole."""
        constraints = self.allowance.constraints(problem.constraints, len(self.results), exchanges)
        try:
            self.results.append(self.searches.result(replace(problem, constraints=constraints)))
        except NoPlanError:
            if constraints.rule is None:
                raise
            self.results.append(
                self.searches.result(replace(problem, constraints=replace(constraints, rule=None)))
            )
        return self.results[-1].decisions

    def build(self, problem: Problem, decisions: Decisions) -> Program:
        """The program of these decisions."""
        return self.searches.program(problem, decisions)


@dataclass
class Sketching:
    """Plans no reduction."""

    limit: float

    def decide(self, problem: Problem, exchanges: int) -> None:
        """Asks for a sketch."""

    def build(self, problem: Problem, decisions: Decisions) -> Program:
        """Is never needed, since nothing is decided."""
        raise AssertionError
