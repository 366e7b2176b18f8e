"""The searches of one problem under falling ceilings on peak bytes, for a Pareto front."""

from dataclasses import replace

from ..composites.attempts import Attempts
from ..composites.reducers import Searches
from ..composites.search import search_composite
from ..layout.problem import Problem
from ..search.best import search_best
from ..search.incumbent import SearchResult
from ..starts.cache import PrefixCache, Shared
from ..support.errors import NoPlanError, OutOfTimeError
from .figures import PlanFigures


class Ceilings:
    """The searches share what they build: most plans that one counts, the one before has counted too."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._shared: Shared = {}
        self._searches = Searches()
        self._attempts = Attempts()
        self._too_low = -1  # the highest ceiling that has had no plan

    def smaller_than(self, plan: PlanFigures) -> SearchResult | None:
        """The quickest plan whose peak is lower by a tenth of the temporaries, or else by anything at all."""
        for step in (max(1, plan.temp_bytes // 10), 1):
            ceiling = plan.peak_bytes - step
            if ceiling <= self._too_low:
                continue
            try:
                return self._best_under(ceiling)
            except OutOfTimeError:
                raise
            except NoPlanError:
                self._too_low = ceiling
        return None

    def _best_under(self, ceiling: int) -> SearchResult:
        tight = replace(self._problem, ceiling=ceiling)
        if tight.is_composite:
            self._searches = self._searches.for_another_ceiling()
            return search_composite(tight, self._searches, attempts=self._attempts)
        return search_best(PrefixCache(tight, shared=self._shared))
