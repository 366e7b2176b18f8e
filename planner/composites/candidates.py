"""Programs that may still break a constraint, and the changes that bring them nearer to meeting it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...vertices.counting import ceil_div
from ...vertices.dtypes import DType
from ..builder.program import Program
from ..layout.ranges import Ranges
from ..search.incumbent import SearchResult, violations
from ..support.tables import Ints, ints, total
from .decisions import CompositeDecisions
from .reducers import Allowance
from .tunings import REWRITES

_STAGES = range(1, 4)  # that a reduction is held to, in the hope that the whole then keeps its pins or rule
_KEEP_EXCHANGES = (*REWRITES, "row_vectors", "vector_vertex")  # choices that only change the vertices
_NEAR_MISS = 0.1  # of the memory beside inputs and results


@dataclass(frozen=True, eq=False)
class Candidate:
    """A program, and how it came about. `met` has the `Choices` that mattered."""

    decisions: CompositeDecisions
    program: Program
    allowance: Allowance
    reductions: Sequence[SearchResult]
    reduction_buffers: frozenset[int]
    met: frozenset[str]
    is_sliced: bool
    """Whether it runs in rounds that each have exchanges of their own."""

    @cached_property
    def broken(self) -> dict[str, str]:
        """The constraints that it breaks."""
        return violations(self.program)

    @property
    def excess(self) -> int:
        """The most bytes that a tile lacks."""
        return int(self.program.excess.max()) if "memory" in self.broken else 0

    @property
    def distance(self) -> tuple[int, int, int]:
        """How far it is from meeting the constraints."""
        stages = len(self.program.moves) if "max_stages" in self.broken else 0
        return len(self.broken), stages, self.excess

    @property
    def rank(self) -> tuple[int, ...]:
        """Less is better."""
        return *self.distance, self.program.cycles

    def is_worth_trying(self, choice: str) -> bool:
        """Whether setting this one of the `Choices` may help."""
        if getattr(self.decisions.choices, choice):
            return False
        if (choice in REWRITES or (choice == "lean" and self.is_sliced)) and self.is_far_too_large:
            return False
        if choice in _KEEP_EXCHANGES and "max_stages" in self.broken:
            return False
        if choice == "lean":
            return choice in self.met and "memory" in self.broken and not self.has_too_much_code
        if choice == "finish_twice":  # on one tile it would do the whole reduction again
            return choice in self.met and bool(self.reductions)
        if choice == "reduce_apart":
            # Across tiles it takes a search of its own. That pays where rows come in aligned groups, which
            # divide badly among few workers.
            return choice in self.met and (not self.reductions or self.decisions.choices.heads_apart)
        return choice in self.met

    @property
    def is_far_too_large(self) -> bool:
        """Whether it lacks more memory than other arithmetic on its statistics could free."""
        if "memory" not in self.broken:
            return False
        return bool((self.program.excess > self._spare_bytes * _NEAR_MISS).any())

    @property
    def code_share(self) -> float:
        """The most that exchange code takes of a tile's memory beside the inputs and the results."""
        return float((self.program.code_bytes / self._spare_bytes).max())

    @property
    def has_too_much_code(self) -> bool:
        """Whether its exchange code alone does not fit, and no search of a reduction could make it less.

        Rounds and pieces then cannot help, since they never save code.
        """
        return "memory" in self.broken and not self.reductions and self.code_share > 1

    def remedies(self) -> Iterator[tuple[CompositeDecisions, Allowance]]:
        """Fewer exchanges or less memory for its reductions, or more rounds or pieces."""
        decisions, allowance = self.decisions, self.allowance
        for n, used in enumerate(len(one.program.moves) for one in self.reductions):
            limits = {used - 1} if "max_stages" in self.broken else set()
            limits |= set(_STAGES if self.broken.keys() & {"pins", "rule"} else ())
            for most in sorted(limits - {0, used}):
                yield decisions, replace(allowance, stages=allowance.stages | {n: most})
        if "memory" not in self.broken or self.has_too_much_code:
            return
        if len(self.program.outputs) > 1 and not decisions.choices.results_in_turn:
            yield replace(decisions, choices=replace(decisions.choices, results_in_turn=True)), allowance
        excess = self.excess
        most = max((int(one.program.temporary_bytes.max()) for one in self.reductions), default=0)
        # In slices, the reductions of each round would have to be searched again.
        if excess < most and not self.is_sliced and self._peaks_in_a_reduction:
            for limit in sorted({most - excess, most * 3 // 4}):
                yield decisions, replace(allowance, temp_bytes=limit)
        most_parts = self.program.problem.effort.recipe_rounds
        if (parts := self.parts_needed) <= most_parts:
            is_dealt = not (self.reductions or self.is_sliced) and decisions.pieces == 1
            if is_dealt or (self.is_sliced and self._more_slices_may_fit):
                yield replace(decisions, rounds=parts), allowance
            if not self.is_sliced:
                yield replace(decisions, rounds=1, pieces=parts), allowance

    @property
    def _peaks_in_a_reduction(self) -> bool:
        """Whether the step that lacks most memory belongs to a reduction, which could do with less."""
        program = self.program
        peak = int((program.temporary_bytes - program.problem.room).max(axis=1).argmax())
        step = program.steps[peak - 1]
        return step is not None and bool((step.reads | step.writes) & self.reduction_buffers)

    @property
    def _more_slices_may_fit(self) -> bool:
        """With n times the slices, there is n times the exchange code, and an nth of the temporaries."""
        code = self.program.code_bytes
        temporaries = self.program.temporary_bytes.max(axis=0) - self._result_bytes - code
        at_best = 2 * np.sqrt(code * np.maximum(temporaries, code))
        return bool((np.minimum(at_best, code + temporaries) <= self._spare_bytes * (1 + _NEAR_MISS)).all())

    def has_room_for(self, runs: Ranges, dtype: DType) -> bool:
        """Whether numbers of this type fit in these runs, beside the inputs and any large results."""
        problem = self.program.problem
        has_large = any(result.size == problem.graph.lead.size for result in problem.graph.results)
        spare = self._spare_bytes if has_large else problem.room
        return bool((total(runs.tile, runs.size * dtype.size, len(spare)) <= spare).all())

    @cached_property
    def parts_needed(self) -> int:
        """The rounds or pieces in which it may fit. The results stay, and all else shrinks in proportion."""
        parts = self.decisions.rounds * self.decisions.pieces
        if "memory" not in self.broken:
            return parts
        beyond = self.program.temporary_bytes.max(axis=0) - self._result_bytes
        return max(parts + ceil_div(parts, 4), int(ceil_div(beyond * parts, self._spare_bytes).max()))

    @property
    def in_slices(self) -> CompositeDecisions:
        """Its decisions with so many rounds that two slices of the input fit beside the results."""
        problem = self.program.problem
        rounds = max(int(ceil_div(2 * problem.input_bytes, self._spare_bytes).max()), 2)
        return replace(self.decisions, rounds=min(rounds, problem.effort.recipe_rounds), pieces=1)

    @cached_property
    def _result_bytes(self) -> Ints:
        results = self.program.results
        sizes = ints([dtype.size for dtype in self.program.buffers])[results.buffer]
        return total(results.tile, results.size * sizes, len(self.program.problem.room))

    @property
    def _spare_bytes(self) -> Ints:
        spare: Ints = np.maximum(self.program.problem.room - self._result_bytes, 1)
        return spare
