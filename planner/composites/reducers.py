"""Where the decisions of a recipe's reductions come from: the planner's search, or a saved plan."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from ...vertices.operations import Op
from ..builder.program import Program
from ..layout.problem import Problem
from ..lowering.decisions import Decisions
from ..lowering.lower import build
from ..lowering.unsuited import UnsuitedError
from ..problem.constraints import Constraints, Pin
from ..search.best import search_best
from ..search.incumbent import SearchResult
from ..starts.cache import PrefixCache
from ..support.errors import NoPlanError, OutOfTimeError
from .reductions import Programs, scaled_on_reading

Lowering = Callable[[Problem, Decisions], Program]
_COSTS_LIKE = {Op.SQUARE_ADD: Op.ADD, Op.MIN: Op.MAX}


class Reducer(ABC):
    """Decides and lowers the reductions of a recipe that span tiles."""

    def __init__(self, known: Programs, lower: Lowering = build) -> None:
        self.known, self._lower = known, lower

    @abstractmethod
    def decide(self, problem: Problem, exchanges: int) -> Decisions:
        """The decisions for the recipe's next reduction, which follows so many exchanges."""

    def build(self, problem: Problem, decisions: Decisions) -> Program:
        """The program of those decisions. If it can, it scales as it reads its input, so that the quick
        vertices that cannot scale may finish it."""
        if (scale := problem.reduction.scale) is not None:
            unscaled = replace(problem, reduction=replace(problem.reduction, scale=None))
            if program := scaled_on_reading(self._built(unscaled, decisions), scale):
                return program
        return self._built(problem, decisions)

    def _built(self, problem: Problem, decisions: Decisions) -> Program:
        if (key := (_surroundings(problem), problem.reduction, decisions)) not in self.known:
            self.known[key] = self._lower(problem, decisions)
        return self.known[key]


class SavedReducer(Reducer):
    """Takes the decisions of a plan in turn."""

    def __init__(self, reductions: Iterable[Decisions], lower: Lowering = build) -> None:
        super().__init__({}, lower)
        self._left = iter(reductions)

    def decide(self, problem: Problem, exchanges: int) -> Decisions:
        """Raises `UnsuitedError` if the plan has no more."""
        if (decisions := next(self._left, None)) is None:
            raise UnsuitedError("the plan has fewer reductions than its method needs here")
        return decisions


class Searches:
    """The searches for one composite's reductions, by `search`. Reductions that cost alike share one."""

    def __init__(self, search: Callable[[PrefixCache], SearchResult] = search_best) -> None:
        self.known: Programs = {}
        self._search = search
        self._results: dict[Hashable, SearchResult | NoPlanError] = {}

    def result(self, problem: Problem, exactly: bool) -> SearchResult:
        """The result for this problem or, unless `exactly`, for one like it. It may raise `NoPlanError`."""
        reduction, constraints = problem.reduction, problem.constraints
        arithmetic = reduction if exactly else _COSTS_LIKE.get(reduction.op, reduction.op)
        limits = replace(constraints, rule=None), constraints.rule is None  # a rule need not be hashable
        if (key := (_surroundings(problem), arithmetic, limits)) not in self._results:
            try:
                self._results[key] = found = self._search(PrefixCache(problem))
                if not constraints.given():  # then `build` would make the same again
                    self.known[_surroundings(problem), reduction, found.decisions] = found.program
            except NoPlanError as error:
                if isinstance(error, OutOfTimeError):
                    raise
                self._results[key] = error
        if isinstance(result := self._results[key], NoPlanError):
            raise result
        return result


def _surroundings(problem: Problem) -> Hashable:
    """What tells apart the problems of one composite's reductions, besides their arithmetic."""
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
        stages, limit = self.stages.get(reduction, whole.max_stages), whole.max_temp_bytes
        ours = [pin for pin in whole.pins if 0 < pin.stage - exchanges <= (stages or pin.stage)]
        pins = tuple(Pin(pin.stage - exchanges, pin.factor, pin.width) for pin in ours)
        if self.temp_bytes is not None:
            limit = self.temp_bytes if limit is None else np.minimum(limit, self.temp_bytes).tolist()
        return replace(whole, max_stages=stages, max_temp_bytes=limit, pins=pins, method=None)


class SearchingReducer(Reducer):
    """Has each reduction searched within its allowance, and keeps the `results`."""

    def __init__(self, searches: Searches, allowance: Allowance) -> None:
        super().__init__(searches.known)
        self.results: list[SearchResult] = []
        self._searches, self._allowance = searches, allowance

    def decide(self, problem: Problem, exchanges: int) -> Decisions:
        """The best decisions. A rule that this reduction cannot meet alone may still hold for the whole."""
        constraints = self._allowance.constraints(problem.constraints, len(self.results), exchanges)
        try:
            found = self._found(problem, constraints)
        except NoPlanError:
            if constraints.rule is None:
                raise
            found = self._found(problem, replace(constraints, rule=None))
        self.results.append(found)
        return found.decisions

    def _found(self, problem: Problem, constraints: Constraints) -> SearchResult:
        found = self._searches.result(replace(problem, constraints=constraints), exactly=False)
        try:
            self.build(problem, found.decisions)
        except UnsuitedError:
            return self._searches.result(replace(problem, constraints=constraints), exactly=True)
        return found
