"""Programs that may still break a constraint, and the changes that bring them nearer to meeting it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...vertices.counting import ceil_div
from ..builder.program import Program
from ..search.incumbent import SearchResult
from ..support.tables import ints, total
from .decisions import CompositeDecisions
from .reducers import Allowance

_STAGES = range(1, 4)  # that a reduction is held to, in the hope that the whole then keeps its pins or rule


@dataclass(frozen=True, eq=False)
class Candidate:
    """A program, and how it came about. `met` has the `Choices` that mattered, `broken` its violations."""

    decisions: CompositeDecisions
    program: Program
    allowance: Allowance
    reductions: Sequence[SearchResult]
    met: frozenset[str]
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

    def is_worth_trying(self, choice: str) -> bool:
        """Whether setting this one of the `Choices` may help."""
        if getattr(self.decisions.choices, choice):
            return False
        if choice == "lean":
            return choice in self.met and "memory" in self.broken
        if choice == "finish_twice":  # on one tile it would do the whole reduction again
            return choice in self.met and bool(self.reductions)
        if choice == "reduce_apart":  # across tiles it would take a search of its own
            return choice in self.met and not self.reductions
        return choice in self.met

    def remedies(self) -> Iterator[tuple[CompositeDecisions, Allowance]]:
        """Fewer exchanges or less memory for its reductions, or more rounds or pieces."""
        decisions, allowance = self.decisions, self.allowance
        for n, used in enumerate(len(one.program.moves) for one in self.reductions):
            limits = {used - 1} if "max_stages" in self.broken else set()
            limits |= set(_STAGES if self.broken.keys() & {"pins", "rule"} else ())
            for most in sorted(limits - {0, used}):
                yield decisions, replace(allowance, stages=allowance.stages | {n: most})
        if "memory" not in self.broken:
            return
        if len(self.program.outputs) > 1 and not decisions.choices.results_in_turn:
            yield replace(decisions, choices=replace(decisions.choices, results_in_turn=True)), allowance
        excess = int(self.program.excess.max())
        most = max((int(one.program.temporary_bytes.max()) for one in self.reductions), default=0)
        if excess < most:  # or else no reduction could save enough
            for limit in sorted({most - excess, most * 3 // 4}):
                yield decisions, replace(allowance, temp_bytes=limit)
        if (parts := self.parts_needed) <= self.program.problem.effort.recipe_rounds:
            if not self.reductions and decisions.pieces == 1:
                yield replace(decisions, rounds=parts), allowance
            yield replace(decisions, rounds=1, pieces=parts), allowance

    @cached_property
    def parts_needed(self) -> int:
        """The rounds or pieces in which it may fit. The results stay, and all else shrinks in proportion."""
        program, parts = self.program, self.decisions.rounds * self.decisions.pieces
        if "memory" not in self.broken:
            return parts
        problem, results = program.problem, program.results
        sizes = ints([dtype.size for dtype in program.buffers])[results.buffer]
        kept = total(results.tile, results.size * sizes, len(problem.room))
        beyond = program.temporary_bytes.max(axis=0) - kept
        room = np.maximum(problem.room - kept, 1)
        return max(parts + ceil_div(parts, 4), int(ceil_div(beyond * parts, room).max()))
