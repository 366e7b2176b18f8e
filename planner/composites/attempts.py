"""The candidates of a composite's earlier searches, for searches of the same problem under other ceilings."""

from collections.abc import Hashable
from dataclasses import replace

from ..layout.problem import Problem
from .candidates import Candidate

_MOST_SIZE = 150_000  # steps times tiles, of all that are kept; each takes about a kilobyte


class Attempts:
    """The latest candidates. A search under a lower ceiling begins by making most of them again."""

    def __init__(self) -> None:
        self._kept: dict[Hashable, Candidate] = {}

    def recall(self, key: Hashable, problem: Problem) -> Candidate | None:
        """The candidate under the ceiling of `problem`, unless its reductions might be others there."""
        if (earlier := self._kept.get(key)) is None or earlier.decisions.indices:
            return None
        if not all(found.is_best_under(problem.capacity) for found in earlier.reductions):
            return None
        return replace(earlier, program=earlier.program.on(problem))

    def keep(self, key: Hashable, candidate: Candidate) -> None:
        """Keeps the candidate, and forgets the oldest if they take too much memory."""
        self._kept.pop(key, None)
        self._kept[key] = candidate
        tiles = candidate.program.problem.target.total_tiles
        while tiles * sum(len(one.program.steps) for one in self._kept.values()) > _MOST_SIZE:
            del self._kept[next(iter(self._kept))]
