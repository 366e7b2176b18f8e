"""Programs that may still break a constraint, and the changes that bring them nearer to meeting it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...vertices.counting import ceil_div
from ..builder.program import Program
from ..search.incumbent import SearchResult
from ..support.tables import total
from .decisions import CompositeDecisions
from .reducers import Allowance

_MOST_ROUNDS = 24  # by then the temporaries are a few percent of the result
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
            if (excess := int(self.program.excess.max())) < most:  # or else no reduction could save enough
                for limit in sorted({most - excess, most * 3 // 4}):
                    yield decisions, replace(allowance, temp_bytes=limit)
        elif (rounds := self._rounds_needed()) <= _MOST_ROUNDS:
            yield replace(decisions, rounds=rounds), allowance

    def _rounds_needed(self) -> int:
        """The result stays, and what is live beyond it shrinks in proportion to the rounds."""
        program, rounds = self.program, self.decisions.rounds
        problem, results = program.problem, program.results
        kept = total(results.tile, results.size * problem.reduction.out_dtype.size, len(problem.room))
        beyond, room = program.temporary_bytes.max(axis=0) - kept, np.maximum(problem.room - kept, 1)
        return max(rounds + ceil_div(rounds, 4), int(ceil_div(beyond * rounds, room).max()))
