"""The starts that a search tries: what the tiles that hold the input do before the first exchange."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...vertices.dtypes import DType
from ..kernels.methods import Jobs, best, options
from ..layout.problem import Problem
from ..lowering.builder import ProgramBuilder
from ..lowering.decisions import Block, Start
from ..lowering.first_stage import begin, first_recipe, must_widen, widening_cycles, with_block
from ..lowering.partials import PartialMatrix
from ..support.intervals import clusters
from ..support.tables import total
from .lower_bounds import least_pass, rest_floor
from .space import PartialFormat, SearchSpace
from .states import KEEPS, States

_BOXES = 150_000  # that the starts beyond the usual ones may have between them
_FEW_BOXES = 1000  # with more, outputs that lie whole on a tile travel only raw, unless a pin demands it
_FOLDED = 32  # rows that a fold may leave


@dataclass(frozen=True, eq=False)
class Prefix:
    """A start, built for the first round, and the group of outputs that the search is to finish."""

    start: Start
    builder: ProgramBuilder
    block: Block | None = None
    group: int = 0

    @property
    def matrix(self) -> PartialMatrix | None:
        """What is still open."""
        return self.builder.matrices[self.group] if self.builder.matrices else None

    @cached_property
    def form(self) -> PartialFormat | None:
        """The kind of data that is open."""
        return PartialFormat.of(self.matrix) if self.matrix else None

    @property
    def settles(self) -> bool:
        """Whether it finishes some outputs before any exchange."""
        return len(self.builder.home) + len(self.builder.away) > 0

    @property
    def cycles(self) -> int:
        """What the start takes."""
        return self.builder.program.cycles

    @cached_property
    def state(self) -> States:
        """Its state in the stage graph, but for the number of its form."""
        builder, matrix, problem = self.builder, self.matrix, self.builder.problem
        tiles, bytes_to_deliver, want, span = problem.target.tiles, 0, 0, 0
        if problem.wanted is not None and len(builder.away):
            fetched = builder.missing.within_any(builder.away)
            bytes_to_deliver = (
                int(total(fetched.tile, fetched.size, tiles).max()) * problem.reduction.out_dtype.size
            )
        if matrix is None:
            return States.of(1, bytes_to_deliver=bytes_to_deliver)
        if problem.wanted is not None:
            wanted = matrix.as_columns(builder.missing), matrix.spans(builder.missing)
            want, span = (int(total(ranges.tile, ranges.size, tiles).max()) for ranges in wanted)
        held = matrix.held(tiles).max()
        return States.of(
            1,
            depth=matrix.depth,
            columns=matrix.columns,
            held=held,
            want=want,
            span=span,
            bytes_to_deliver=bytes_to_deliver,
        )


class PrefixCache:
    """The starts of a problem, each built when it is first asked for."""

    def __init__(self, problem: Problem, rounds: int = 1) -> None:
        self.problem, self.rounds = problem, rounds
        self._built: dict[tuple[Start, Block | None], Prefix | None] = {}

    def get(self, start: Start, block: Block | None = None) -> Prefix | None:
        """That start, or `None` if the layout does not allow it."""
        if (start, block) not in self._built:
            problem = with_block(self.problem, block)
            builder = begin(ProgramBuilder.blank(problem), start, (), self.rounds)
            self._built[start, block] = Prefix(start, builder, block) if builder else None
        return self._built[start, block]

    @cached_property
    def plain(self) -> list[Prefix]:
        """PrefixCache that reduce every box to one row, in each way of cutting and settling."""
        problem, layout = self.problem, self.problem.layout
        if layout is None:
            panels = [] if problem.wanted is None else [1, problem.reduction.outputs]
            found = [self.get(Start(), Block(1, 0, panel)) for panel in dict.fromkeys(panels)]
            return [prefix for prefix in found if prefix]
        found = []
        for rotate in [False] if layout.rotated is layout.upright else [False, True]:
            found.append(prefix := self.get(Start(rotate=rotate)))
            if prefix and prefix.state.bytes_to_deliver[0]:
                found.append(self.get(Start(rotate=rotate, settle="home")))
            if prefix and prefix.settles and (len(layout.upright) <= _FEW_BOXES or problem.constraints.pins):
                found.append(self.get(Start(rotate=rotate, settle="nowhere")))
        return [prefix for prefix in found if prefix]

    @cached_property
    def usual(self) -> list[Prefix]:
        """The plain starts, and raw input."""
        raw = self.problem.layout and self.get(Start(keep=0))
        return [*self.plain, raw] if raw else self.plain

    def within(self, space: SearchSpace, limit: int, memory_pruned: bool) -> list[Prefix]:
        """The usual starts, and the others that may lead to a plan of at most `limit` cycles."""
        most = 1 + _BOXES // len(self.problem.layout.upright) if self.problem.layout else 0
        wanted = [start for start, floor in self._others(space, memory_pruned) if floor <= limit]
        others = [self.get(start) for start in wanted[:most]]
        return [*self.usual, *(prefix for prefix in others if prefix)]

    def _others(self, space: SearchSpace, memory_pruned: bool) -> Iterator[tuple[Start, float]]:
        """More starts, each with a floor under its plans."""
        problem, target = self.problem, self.problem.target
        if problem.layout is None:
            return
        if problem.reduction.dtype is DType.HALF and not must_widen(problem):
            most = int(problem.input_bytes.max()) // DType.HALF.size - 3
            moving = (
                target.sync_cycles + most * DType.FLOAT.size / target.exchange_bytes_per_cycle / self.rounds
            )
            yield Start(keep=0, widen=True), (widening_cycles(problem, most, True) + moving) * self.rounds
        for prefix in self.plain:
            if memory_pruned:
                yield replace(prefix.start, lean=True), prefix.cycles * self.rounds
            if prefix.matrix is None or prefix.form is None:
                continue
            member, _, _ = clusters(*prefix.matrix.boxes.outputs.keyed())
            if (rows := int(np.bincount(member).max())) > 1:
                two_passes = 2 * least_pass(target)
                after = prefix.state.replace(depth=prefix.state.depth // rows, held=prefix.state.held // rows)
                rest = float(rest_floor(space, prefix.form.spec, after)[0]) if after.depth[0] > 1 else 0
                yield replace(prefix.start, combine=True), (prefix.cycles + two_passes) * self.rounds + rest
            if self.rounds == 1:
                yield from self._unfinished(space, prefix, prefix.form)

    def _unfinished(
        self, space: SearchSpace, prefix: Prefix, form: PartialFormat
    ) -> Iterator[tuple[Start, float]]:
        """Starts that save a pass by leaving several rows. Their floor is that of the largest open box."""
        problem, layout = self.problem, self.problem.layout
        assert layout is not None
        assert prefix.matrix is not None
        boxes = layout.rotated if prefix.start.rotate else layout.upright
        boxes = boxes[boxes.depth < problem.reduction.depth] if prefix.start.settle == "anywhere" else boxes
        if not len(boxes):
            return
        box, spec = (
            boxes[np.argmax(boxes.width * boxes.depth, keepdims=True)],
            first_recipe(problem).unfinished,
        )
        if box.q[0] > 1:
            rest = float(rest_floor(space, form.spec, prefix.state)[0])
            for keep in sorted({int(box.q[0]), int(box.r[0])}):
                yield from [(replace(prefix.start, keep=keep), rest)] * (keep <= _FOLDED)
            return
        methods, seen = options(spec, Jobs.from_boxes(box, spec.src, problem.target.workers), 1), {1}
        for keep in (*KEEPS[1:], _FOLDED):
            method = best(methods, keep)
            left, cycles = int(method.left[0]), int(method.cycles[0])
            if left > keep:
                continue
            if left not in seen and cycles < prefix.cycles:
                held = np.maximum(prefix.state.held, left * box.width * spec.partial.size)
                state = prefix.state.replace(depth=prefix.state.depth * (left + 1) // 2, held=held)
                yield (
                    replace(prefix.start, keep=keep),
                    cycles + float(rest_floor(space, form.spec, state)[0]),
                )
            seen.add(left)
