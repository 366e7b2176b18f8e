"""Where the decisions of a recipe's reductions come from: the planner's search, or a saved plan."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ...vertices.dtypes import DType
from ...vertices.operations import Op
from ..builder.builder import Builder
from ..builder.program import Program
from ..builder.relocating import relocated, relocated_runs, with_only
from ..layout.problem import Problem
from ..lowering.decisions import Decisions
from ..lowering.lower import build
from ..lowering.unsuited import UnsuitedError
from ..problem.constraints import Constraints, Pin
from ..problem.effort import Effort
from ..search.best import search_best
from ..search.incumbent import SearchResult
from ..starts.cache import PrefixCache
from ..support.errors import NoPlanError, OutOfTimeError
from ..support.tables import Ints, unique
from .indices.lowering import IndexJob
from .indices.search import best_tree
from .indices.trees import IndexTree
from .reductions import Lowered, SeveralEndsError, as_lowered, side_by_side

Lowering = Callable[[Builder, Sequence[Problem], Decisions], Lowered]
COSTS_LIKE = {Op.SQUARE_ADD: Op.ADD, Op.MIN: Op.MAX}
"""Operations whose vertices take the same cycles as another's."""


class Reducer(ABC):
    """Decides the reductions of a recipe that span tiles, and keeps those decisions in `decided`."""

    def __init__(self, known: dict[Hashable, Lowered]) -> None:
        self.decided: list[Decisions] = []
        self.indices: list[IndexTree] = []
        self.byte_price = 0.0  # with which the kernels of the latest one are chosen
        self._known = known

    @abstractmethod
    def decide(
        self, problem: Problem, exchanges: Callable[[], int], lower: Callable[[Decisions], Lowered]
    ) -> Lowered:
        """Decides the recipe's next reduction, which follows so many exchanges, and has it lowered."""

    @abstractmethod
    def decide_index(self, builder: Builder, job: IndexJob) -> IndexTree:
        """Decides the recipe's next argmax or argmin, and keeps its tree in `indices`."""

    def lowered(
        self, how: Lowering, builder: Builder, problems: Sequence[Problem], decisions: Decisions
    ) -> Lowered:
        """What `how` gives. It is remembered, since attempts at one composite share most reductions.

        They number their buffers differently, so it is lowered on a builder that has only those it reads.
        """
        buffers = unique(*map(_buffers_of, problems))
        apart = with_only(builder, buffers)
        problems = [_renumbered(problem, buffers) for problem in problems]
        if (key := _lowering_key(how, apart.buffers, problems, decisions)) not in self._known:
            self._known[key] = how(apart, problems, decisions)
        apart, results = self._known[key]
        branch, numbers = relocated(builder, buffers, apart)
        return branch, [relocated_runs(result, numbers) for result in results]


class SavedReducer(Reducer):
    """Takes the decisions of a plan in turn. Any `build` first tries each alone, and may refuse it."""

    def __init__(
        self,
        reductions: Iterable[Decisions],
        indices: Iterable[IndexTree],
        build: Callable[[Problem, Decisions], Program] | None,
    ) -> None:
        super().__init__({})
        self._build = build
        self._left = iter(reductions)
        self._trees_left = iter(indices)

    def decide(
        self, problem: Problem, exchanges: Callable[[], int], lower: Callable[[Decisions], Lowered]
    ) -> Lowered:
        """Raises `UnsuitedError` if the plan has no more."""
        if (decisions := next(self._left, None)) is None:
            raise UnsuitedError("the plan has fewer reductions than its method needs here")
        self.decided.append(decisions)
        if self._build:
            self.byte_price = self._build(_by_itself(problem), decisions).problem.byte_price
        return lower(decisions)

    def decide_index(self, builder: Builder, job: IndexJob) -> IndexTree:
        """Raises `UnsuitedError` if the plan has no more."""
        if (tree := next(self._trees_left, None)) is None:
            raise UnsuitedError("the plan has fewer trees in `indices` than it has indices to find")
        self.indices.append(tree)
        return tree


class Searches:
    """The searches for one composite's reductions, by `search`. Reductions that cost alike share one."""

    def __init__(self, search: Callable[[PrefixCache], SearchResult] = search_best) -> None:
        self.known: dict[Hashable, Lowered] = {}
        self.trees: dict[Hashable, IndexTree] = {}
        self._search = search
        self._results: dict[Hashable, SearchResult | NoPlanError] = {}

    def for_another_ceiling(self) -> "Searches":
        """The searches of the same composite under another ceiling, which begin with the plans of these."""
        other = Searches(self._search)
        other._results = {key: one for key, one in self._results.items() if isinstance(one, SearchResult)}
        return other

    def result(self, problem: Problem, exactly: bool, message_price: int = 0) -> SearchResult:
        """The result for this problem or, unless `exactly`, for one like it. It may raise `NoPlanError`."""
        problem = _by_itself(problem)
        reduction, constraints = problem.reduction, problem.constraints
        arithmetic = reduction if exactly else COSTS_LIKE.get(reduction.op, reduction.op)
        limits = replace(constraints, rule=None), constraints.rule is None  # a rule need not be hashable
        key = _surroundings(problem), arithmetic, limits, message_price
        known = self._results.get(key)
        if known is None or (isinstance(known, SearchResult) and not known.is_best_under(problem.capacity)):
            try:
                self._results[key] = self._searched(problem, message_price)
            except NoPlanError as error:
                if isinstance(error, OutOfTimeError):
                    raise
                self._results[key] = error
        if isinstance(result := self._results[key], NoPlanError):
            raise result
        return result

    def _searched(self, problem: Problem, message_price: int) -> SearchResult:
        """With a price, a draft is chosen as if messages took so many cycles, and then counted as it is."""
        if message_price <= problem.target.message_cycles:
            return self._search(PrefixCache(problem))
        priced = replace(problem.target, message_cycles=message_price)
        found = self._search(PrefixCache(replace(problem, target=priced, effort=Effort.draft())))
        return replace(found, program=build(problem, found.decisions))


def _lowering_key(
    how: Lowering, buffers: Sequence[DType], problems: Sequence[Problem], decisions: Decisions
) -> Hashable:
    return how, buffers, decisions, *((_surroundings(one), one.reduction) for one in problems)


def _by_itself(problem: Problem) -> Problem:
    """The problem with its input in the first buffers, as a search expects it."""
    return _renumbered(problem, unique(_buffers_of(problem)))


def _buffers_of(problem: Problem) -> Ints:
    assert problem.layout is not None
    return problem.layout.boxes.buffer


def _renumbered(problem: Problem, buffers: Ints) -> Problem:
    """The problem in which each buffer of the input has its place among `buffers` as its number."""
    assert problem.layout is not None
    return replace(problem, layout=problem.layout.in_buffer(buffers.searchsorted(_buffers_of(problem))))


def _surroundings(problem: Problem) -> Hashable:
    """What tells apart the problems of one composite's reductions, besides their arithmetic."""
    assert problem.layout is not None
    ranges = problem.destination.ranges
    destination = problem.destination.name, None if ranges is None else ranges.data.tobytes()
    reduction = problem.reduction
    return problem.layout.boxes.data.tobytes(), reduction.shape, reduction.dtype, problem.workers, destination


@dataclass(frozen=True)
class Allowance:
    """The part of the constraints that reductions get, where they cannot each have the whole."""

    stages: dict[int, int] = field(default_factory=dict)
    """The most exchanges of some reductions, by their order."""
    temp_bytes: int | None = None
    message_price: int = 0
    """Cycles that the search charges for each message, so that a plan needs less exchange code."""

    def constraints(self, whole: Constraints, reduction: int, exchanges: int) -> Constraints:
        """The constraints of a reduction that follows so many exchanges. Pins count the whole's stages."""
        stages = self.stages.get(reduction, whole.max_stages)
        ours = [pin for pin in whole.pins if 0 < pin.stage - exchanges <= (stages or pin.stage)]
        pins = tuple(Pin(pin.stage - exchanges, pin.factor, pin.width) for pin in ours)
        limit = whole.max_temp_bytes
        if self.temp_bytes is not None:
            limit = self.temp_bytes if limit is None else np.minimum(limit, self.temp_bytes).tolist()
        return replace(whole, max_stages=stages, max_temp_bytes=limit, pins=pins, method=None)


class SearchingReducer(Reducer):
    """Has each reduction searched within its allowance, and keeps the `results`."""

    def __init__(self, searches: Searches, allowance: Allowance) -> None:
        super().__init__(searches.known)
        self.results: list[SearchResult] = []
        self.written: set[int] = set()  # the buffers that those reductions write
        self._searches = searches
        self._allowance = allowance

    def decide(
        self, problem: Problem, exchanges: Callable[[], int], lower: Callable[[Decisions], Lowered]
    ) -> Lowered:
        """The best decisions. A rule that this reduction cannot meet alone may still hold for the whole."""
        before = exchanges() if problem.constraints.pins else 0
        constraints = self._allowance.constraints(problem.constraints, len(self.results), before)
        try:
            return self._best(replace(problem, constraints=constraints), lower)
        except NoPlanError:
            if constraints.rule is None:
                raise
            return self._best(replace(problem, constraints=replace(constraints, rule=None)), lower)

    def decide_index(self, builder: Builder, job: IndexJob) -> IndexTree:
        """The best tree. Attempts that come to a like job with the same buffers share one search."""
        wanted = None if job.wanted is None else job.wanted.data.tobytes()
        key = job.x.boxes.data.tobytes(), wanted, builder.buffers
        if key not in self._searches.trees:
            self._searches.trees[key] = best_tree(builder, job)
        self.indices.append(self._searches.trees[key])
        return self.indices[-1]

    def _keep_program(self, found: SearchResult) -> None:
        """Spares lowering what the search has built, unless a scale or less memory would change that."""
        problem = found.program.problem
        if problem.reduction.scale is None and self._allowance.temp_bytes is None:
            key = _lowering_key(side_by_side, problem.input_buffers, [problem], found.decisions)
            if key not in self._known:
                self._known[key] = as_lowered(found.program)

    def _best(self, problem: Problem, lower: Callable[[Decisions], Lowered]) -> Lowered:
        price = self._allowance.message_price
        found = self._searches.result(problem, exactly=False, message_price=price)
        self._keep_program(found)
        try:
            lowered = lower(found.decisions)
        except SeveralEndsError:  # that comes of the layout, so a search for this very arithmetic is no help
            raise
        except UnsuitedError:
            found = self._searches.result(problem, exactly=True, message_price=price)
            lowered = lower(found.decisions)
        self.written.update(*(step.writes for step in lowered[0].steps))
        self.results.append(found)
        self.decided.append(found.decisions)
        return lowered
