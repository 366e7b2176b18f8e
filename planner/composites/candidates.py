"""Programs that may still break a constraint, and the changes that bring them nearer to meeting it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ...vertices.counting import ceil_div
from ..lowering.program import Program
from ..search.incumbent import SearchResult
from .decisions import CompositeDecisions
from .reducers import Allowance

_MOST_ROUNDS = 32  # by then the temporaries are a few percent of the result
_STAGES = range(1, 4)  # that a reduction is held to, in the hope that the whole then keeps its pins or rule


@dataclass(frozen=True, eq=False)
class Candidate:
    """A program, and how it came about. `met` has the `Choices` that mattered, `broken` its violations."""

    decisions: CompositeDecisions
    program: Program
    allowance: Allowance
    reductions: Sequence[SearchResult]
    met: set[str]
    broken: dict[str, str]

    @property
    def distance(self) -> tuple[int, int, int]:
        """How far it is from meeting the constraints."""
        stages = len(self.program.moves) if "max_stages" in self.broken else 0
        return len(self.broken), stages, max(int(self.program.excess.max()), 0)

    @property
    def rank(self) -> tuple[int, ...]:
        """Less is better."""
        return *self.distance, self.program.cycles

    def remedies(self) -> Iterator[tuple[CompositeDecisions, Allowance]]:
        """Fewer exchanges or less memory for its reductions, or more rounds."""
        decisions, allowance = self.decisions, self.allowance
        for n, used in enumerate(len(one.program.moves) for one in self.reductions):
            limits = {used - 1} if "max_stages" in self.broken else set()
            limits |= set(_STAGES if self.broken.keys() & {"pins", "rule"} else ())
            for most in sorted(limits - {0, used}):
                yield decisions, replace(allowance, stages=allowance.stages | {n: most})
        if "memory" not in self.broken:
            return
        if self.reductions:
            most = max(int(one.program.temporary_bytes.max()) for one in self.reductions)
            for limit in sorted({most - int(self.program.excess.max()), most * 3 // 4}):
                if limit > 0:
                    yield decisions, replace(allowance, temp_bytes=limit)
        elif decisions.rounds < _MOST_ROUNDS:
            for rounds in (decisions.rounds + ceil_div(decisions.rounds, 2), 3 * decisions.rounds):
                yield replace(decisions, rounds=rounds), allowance
