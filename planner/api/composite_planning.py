"""The plans of one composite: the best, a strategy's, each method's, and the baseline."""

from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

from ..analysis.conflicts import explain
from ..composites.arrangements import ARRANGEMENTS, arrangement_of
from ..composites.placements import Placement, blocks_for, settled
from ..composites.recipes import method_names, methods_named
from ..composites.reducers import Searches
from ..composites.search import search_composite
from ..formula.formula import Formula
from ..layout.problem import Problem
from ..problem.composite_ops import accuracy_lost
from ..problem.effort import Effort
from ..search.incumbent import SearchResult
from ..search.strategies import search_strategy
from ..strategies.base import Strategy
from ..support.clock import seconds_left
from ..support.errors import NoPlanError, OutOfTimeError


class CompositeSearches:
    """The searches for one composite, which share those of its reductions."""

    def __init__(self, problem: Problem, drafts_first: bool) -> None:
        self.drafts_first = drafts_first
        self.problem = problem
        self.searches = Searches()
        self.allowed = methods_named(problem, problem.constraints.method)

    @property
    def listed(self) -> list[str]:
        """The methods that a comparison has a row for. An arrangement must have something to move."""
        if self.problem.constraints.method:
            return self.allowed
        leads = [placement.given[placement.lead] for placement in self._placements]
        idle = [one for one in ARRANGEMENTS.values() if not any(map(one.changes, leads))]
        return [name for name in method_names(self.problem.graph) if arrangement_of(name) not in idle]

    @property
    def hopeless(self) -> list[str]:
        """Those of the `listed` methods whose arrangement moves too much to win, so that `best` skips it."""
        if self.problem.constraints.method:
            return []
        return [
            name
            for name in self.listed
            if not any(placement.arranged(arrangement_of(name)).may_win for placement in self._placements)
        ]

    @cached_property
    def _placements(self) -> list[Placement]:
        return [Placement(settled(self.problem, block), block) for block in blocks_for(self.problem)]

    def rule_out(self, methods: Container[str]) -> None:
        """Leaves these methods, which are known to lose, out of the searches to come."""
        self.allowed = [method for method in self.allowed if method not in methods] or self.allowed

    def best(self) -> SearchResult:
        """The best plan of all methods. Raises `NoPlanError`, with the reason, if there is none."""
        try:
            return self._in_time(self.allowed)
        except NoPlanError as error:
            if error.conflict or isinstance(error, OutOfTimeError):
                raise
            raise explain(self.problem, error, partial(search_composite, any_plan=True)) from None

    def by_method(self, method: str) -> SearchResult:
        """The best plan of one method."""
        if method not in self.allowed:
            raise NoPlanError(f"it needs fast_math, since {accuracy_lost(method)}")
        return self._in_time([method])

    def best_in_blocks(self) -> SearchResult | None:
        """For a free layout, the best plan but for that of the even spread. `None` if there is none."""
        try:
            return search_composite(self.problem, self.searches, self.allowed, even_spread=False)
        except OutOfTimeError:
            raise
        except NoPlanError:
            return None

    def _in_time(self, methods: Sequence[str]) -> SearchResult:
        """The best plan of these methods. Under a time limit, a draft comes first.

        The full search has no plan until each reduction of its first recipe has been searched to the end. The
        draft is returned only if time runs out before that search has a better plan.
        """
        draft = self._draft(methods) if self.drafts_first and seconds_left() is not None else None
        try:
            found = search_composite(self.problem, self.searches, methods)
        except OutOfTimeError:
            if draft is None:
                raise
            return draft
        if draft and not found.complete and draft.program.cycles < found.program.cycles:
            return draft
        return found

    def _draft(self, methods: Sequence[str]) -> SearchResult | None:
        """The first plan that a draft finds, as the result of a search that was stopped."""
        effort = replace(self.problem.effort, **Effort.draft().to_dict())
        if effort != self.problem.effort:
            with suppress(NoPlanError):
                found = search_composite(replace(self.problem, effort=effort), methods=methods, any_plan=True)
                problem = replace(found.program.problem, effort=self.problem.effort)
                return SearchResult(found.decisions, replace(found.program, problem=problem), complete=False)
        return None

    def by_strategy(self, strategy: Strategy) -> SearchResult:
        """The textbook method, unless one is asked for, with each reduction planned by the strategy."""
        return search_composite(self.problem, Searches(partial(search_strategy, strategy)), self.allowed[:1])

    def separately(self) -> SearchResult:
        """The textbook method with no choice tried: the best plan of each reduction, one after another.

        A formula's nodes also share no sync and no pass, which is how PopLibs runs them.
        """
        one_by_one = isinstance(self.problem.subject, Formula)
        return search_composite(
            self.problem, self.searches, self.allowed[:1], tuned=False, one_by_one=one_by_one
        )
