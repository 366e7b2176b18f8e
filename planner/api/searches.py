"""The searches for one problem, and their results as plans."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

from ..analysis.bound import lower_bound_of
from ..analysis.conflicts import explain
from ..analysis.naming import Subject
from ..composites.decisions import CompositeDecisions
from ..layout.posing import make_problem
from ..layout.problem import Problem
from ..problem.constraints import Constraints
from ..problem.effort import DEFAULT_EFFORT, EffortSpec
from ..problem.targets import TargetSpec, resolve_target
from ..search.best import on_chosen_layout, search_best
from ..search.incumbent import SearchResult
from ..search.strategies import search_strategy
from ..starts.cache import PrefixCache
from ..strategies.base import Strategy
from ..support.clock import time_limited
from ..support.errors import NoPlanError, OutOfTimeError
from .composite_planning import CompositeSearches
from .figures import PlanFigures


class Planning:
    """The searches for one problem, which share their starts, their best plan and their bound.

    `best` is the result of the full search, if that is known already. A composite's search has a draft come
    first under a time limit; `drafts_first` turns that off where the limit is only a last resort.
    """

    def __init__(self, problem: Problem, best: SearchResult | None = None, drafts_first: bool = True) -> None:
        self.problem = problem
        self.starts = PrefixCache(problem)
        self.composite = CompositeSearches(problem, drafts_first) if problem.is_composite else None
        self.bound = lazy_bound(problem)
        self._best: SearchResult | NoPlanError | None = best

    def best(self) -> SearchResult:
        """The result of the full search. Raises `NoPlanError`, with the reason, if it has no plan."""
        if self._best is None and self.composite:
            self._best = self.composite.best()
        if self._best is None:
            try:
                self._best = search_best(self.starts)
            except NoPlanError as error:
                self._best = error if isinstance(error, OutOfTimeError) else explain(self.problem, error)
        if isinstance(self._best, NoPlanError):
            raise self._best
        return self._best

    def plan(self, strategy: Strategy | None = None) -> PlanFigures:
        """The strategy's plan, or the best."""
        if strategy is None:
            best = self.best()
            return replace(self.as_plan("best", best), _is_search_result=best.complete)
        if self.composite:
            return self.as_plan(strategy.name, self.composite.by_strategy(strategy))
        starts = on_chosen_layout(self.starts, None if self.problem.layout else self.best())
        return self.as_plan(strategy.name, search_strategy(strategy, starts))

    def by_method(self, method: str) -> PlanFigures:
        """The best plan of one of a composite's methods."""
        assert self.composite
        if isinstance(self._best, SearchResult) and _method_of(self._best) == method:
            return self.as_plan("best", self._best)
        return self.as_plan("best", self.composite.by_method(method))

    def as_plan(self, name: str, found: SearchResult) -> PlanFigures:
        """What a search found, with its figures and the bound."""
        status = "complete" if found.complete else "stopped"
        method = _method_of(found)
        return PlanFigures(
            name, status, self.bound, found.decisions, found.program, found.estimate, found.limits_hit, method
        )


def _method_of(found: SearchResult) -> str | None:
    return found.decisions.method if isinstance(found.decisions, CompositeDecisions) else None


def lazy_bound(problem: Problem) -> Callable[[], int]:
    """A function that works out the lower bound, once. Plans keep it, so it refers to no search."""
    return cache(partial(_bound_of, problem))


def _bound_of(problem: Problem) -> int:
    with time_limited(None):  # a plan that was found in time still needs its bound
        return lower_bound_of(problem)


def problem_of(
    reduction: Subject,
    target: TargetSpec,
    layout: Any,
    out_layout: Any,
    constraints: Constraints,
    effort: EffortSpec = DEFAULT_EFFORT,
) -> Problem:
    """The arguments of `plan`, checked and resolved."""
    return make_problem(reduction, resolve_target(target), layout, out_layout, constraints, effort)
