"""Builds and counts the candidates of one search for a composite, and keeps the best."""

from dataclasses import replace

from ..layout.problem import Problem
from ..lowering.unsuited import CANNOT_BUILD
from ..support.clock import check_clock
from ..support.errors import NoPlanError, OutOfTimeError
from .attempts import Attempts
from .candidates import Candidate
from .decisions import CompositeDecisions
from .lower import compose
from .placements import Placement
from .reducers import Allowance, Searches, SearchingReducer
from .rounds import is_sliced


class Trials:
    """Keeps the `best` candidate that meets the constraints, and the best since `best_of_run` was cleared.

    For each method that has none, `unsuited` says why it cannot be built, or `broken` what it breaks.
    """

    def __init__(self, problem: Problem, searches: Searches, attempts: Attempts | None) -> None:
        self.problem = problem
        self.best: Candidate | None = None
        self.best_of_run: Candidate | None = None
        self.unsuited: dict[str, str] = {}
        self.broken: dict[str, str] = {}
        self.limits_hit: set[str] = set()
        self._searches = searches
        self._attempts = attempts

    def attempt(
        self,
        placement: Placement,
        decisions: CompositeDecisions,
        allowance: Allowance,
        rival: Candidate | None = None,
    ) -> Candidate | None:
        """The candidate of these decisions, unless its cycles already show that it loses to the `rival`."""
        check_clock()
        key = decisions, repr(allowance)
        found = self._attempts.recall(key, placement.problem) if self._attempts else None
        found = found or self._composed(placement, decisions, allowance)
        if found is None:
            return None
        if self._attempts:
            self._attempts.keep(key, found)
        if rival and not rival.broken and found.program.cycles >= rival.program.cycles:
            return None
        if found.broken:
            self.broken[decisions.method] = ", and ".join(found.broken.values())
        else:
            self.best_of_run = better(self.best_of_run, found)
            self.best = better(self.best, found)
        return found

    def _composed(
        self, placement: Placement, decisions: CompositeDecisions, allowance: Allowance
    ) -> Candidate | None:
        """The candidate of these decisions. If there is none, the reason is noted."""
        reducer, name = SearchingReducer(self._searches, allowance), decisions.method
        try:
            composed = compose(placement, decisions, reducer)
        except CANNOT_BUILD as error:
            self.unsuited.setdefault(name, str(error))
            return None
        except NoPlanError as error:
            if isinstance(error, OutOfTimeError):
                raise
            self.broken.setdefault(name, "a reduction in it has no plan that meets the constraints")
            return None
        decisions = replace(decisions, reductions=tuple(reducer.decided), indices=tuple(reducer.indices))
        program = composed.program
        return Candidate(
            decisions,
            program,
            allowance,
            reducer.results,
            frozenset(reducer.written),
            composed.met,
            is_sliced=is_sliced(placement, decisions),
        )


def better(one: Candidate | None, other: Candidate) -> Candidate:
    """The one with the lower rank, and on a tie the first."""
    return one if one and one.rank <= other.rank else other
