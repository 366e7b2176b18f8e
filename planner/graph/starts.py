"""The starts that a search tries: what happens to the input before the stages of the graph.

A start has to be built to be costed, since it depends on every box of the layout. So only the usual ones are
always built, and each of the others when its lower bound is within the search's limit.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from ...vertices.dtypes import DType
from ..kernels.costing import Jobs, kernel_costs
from ..kernels.lower_bounds import kernel_lower_bound, least_pass
from ..layout.problem import Problem
from ..lowering.builder import ProgramBuilder
from ..lowering.decisions import Block, Decisions, Start
from ..lowering.first_stage import begin, first_recipe, must_widen, widening_cycles, with_block
from ..problem.effort import Cuts
from ..support.clock import check_clock
from ..support.intervals import clusters
from ..support.tables import total
from .arcs import PartialFormat, States
from .lower_bounds import rest_bound
from .prefixes import Prefix
from .sizes import KEEPS
from .space import SearchSpace

_FOLDED = 32  # rows that a fold may leave

Offers = Iterator[tuple[Start, float]]
"""Starts, each with a lower bound on the cycles of its plans."""


class PrefixCache:
    """The starts of a problem, each built when it is first asked for.

    If the layout is one that the planner chose earlier, `block` says which, for the plans' decisions.
    """

    def __init__(self, problem: Problem, rounds: int = 1, block: Block | None = None) -> None:
        self.problem, self.rounds, self.block = problem, rounds, block
        self._built: dict[tuple[Start, Block | None], Prefix | None] = {}

    def get(self, start: Start, block: Block | None = None) -> Prefix | None:
        """That start, or `None` if the layout does not allow it."""
        if (start, block) not in self._built:
            check_clock()
            builder = begin(ProgramBuilder.blank(with_block(self.problem, block)), start, (), self.rounds)
            decisions = Decisions(start, ((),), (), self.rounds, block or self.block)
            self._built[start, block] = Prefix(decisions, builder) if builder else None
        return self._built[start, block]

    @cached_property
    def plain(self) -> list[Prefix]:
        """Starts that reduce every box to one row, in each way of cutting the boxes."""
        problem, layout = self.problem, self.problem.layout
        if layout is None:
            panels = [] if problem.wanted is None else [1, problem.reduction.outputs]
            return list(filter(None, (self.get(Start(), Block(1, 0, n)) for n in dict.fromkeys(panels))))
        found = []
        for rotate in [False] if layout.rotated is layout.upright else [False, True]:
            found.append(prefix := self.get(Start(rotate=rotate)))
            if prefix and prefix.state.bytes_to_deliver[0]:
                found.append(self.get(Start(rotate=rotate, settle="home")))
        return list(filter(None, found))

    @cached_property
    def usual(self) -> list[Prefix]:
        """The plain starts, and raw input."""
        raw = self.problem.layout and self.get(Start(keep=0))
        return [*self.plain, raw] if raw else self.plain

    def within(self, space: SearchSpace, limit: int, short_of_memory: bool, cuts: Cuts) -> list[Prefix]:
        """The usual starts, and the others that may lead to a plan of at most `limit` cycles."""
        layout, found = self.problem.layout, list(self.usual)
        if layout is None:
            return found
        most = len(found) + 1 + self.problem.effort.start_boxes // len(layout.upright)

        def built(offers: Offers) -> list[Prefix]:
            known = len(found)
            for start, bound in sorted(offers, key=lambda offer: offer[1]):
                if bound <= limit and len(found) >= most:
                    cuts.note("start_boxes", bound)
                elif bound <= limit and (prefix := self.get(start)) and prefix not in found:
                    found.append(prefix)
            return found[known:]

        plain = self.plain + built(offer for prefix in self.plain for offer in _unsettled(space, prefix))
        built(_widened(space))
        built(offer for prefix in plain for offer in _variations(space, prefix, short_of_memory))
        return found


def _unsettled(space: SearchSpace, prefix: Prefix) -> Offers:
    """The start in which outputs that lie whole on one tile travel like all others."""
    problem, start = space.problem, prefix.decisions.start
    if start.settle != "anywhere" or not prefix.settles:
        return
    assert problem.layout is not None
    spec, tiles, boxes = first_recipe(problem), problem.target.total_tiles, problem.layout.rotated
    width, elements = total(boxes.tile, boxes.width, tiles), problem.layout.elements(tiles)
    fullest, share = np.argmax(elements, axis=0, keepdims=True), 1 / space.rounds
    first = kernel_lower_bound(
        spec.unfinished, elements[fullest] // width[fullest], width[fullest] * share, _FOLDED
    )
    columns, held = problem.reduction.outputs * share, width.max() * spec.partial.size * share
    state = States.of(1, depth=max(1, prefix.state.depth[0]), columns=max(1, columns), held=held)
    yield (
        replace(start, settle="nowhere"),
        float(first[0] * space.rounds + rest_bound(space, spec.later, state)[0]),
    )


def _widened(space: SearchSpace) -> Offers:
    """The start that casts half input to float, whose elements are whole words, and sends it raw."""
    problem = space.problem
    if problem.reduction.dtype is DType.HALF and not must_widen(problem):
        most = int(problem.input_bytes.max()) // DType.HALF.size - 3
        moving = problem.target.fabric.cycles(most * DType.FLOAT.size // space.rounds)
        yield Start(keep=0, widen=True), (widening_cycles(problem, most, True) + moving) * space.rounds


def _variations(space: SearchSpace, prefix: Prefix, short_of_memory: bool) -> Offers:
    """Starts that are like a plain one, but use less memory, or reduce further, or less far."""
    start, cycles = prefix.decisions.start, prefix.program.cycles
    if short_of_memory:
        yield replace(start, lean=True), cycles * space.rounds
    if prefix.matrix is None or prefix.form is None:
        return
    member, _, _ = clusters(*prefix.matrix.boxes.outputs.keyed())
    if (rows := int(np.bincount(member).max())) > 1:
        after = prefix.state.replace(depth=prefix.state.depth // rows, held=prefix.state.held // rows)
        rest = float(rest_bound(space, prefix.form.spec, after)[0]) if after.depth[0] > 1 else 0
        two_passes = 2 * least_pass(prefix.form.spec)
        yield replace(start, combine=True), (cycles + two_passes) * space.rounds + rest
    if space.rounds == 1:
        yield from _unfinished(space, prefix, prefix.form)


def _unfinished(space: SearchSpace, prefix: Prefix, form: PartialFormat) -> Offers:
    """Starts that save a pass by leaving several rows. Their bound is that of the largest open box."""
    problem, layout, start = space.problem, space.problem.layout, prefix.decisions.start
    assert layout is not None
    boxes = layout.rotated if start.rotate else layout.upright
    boxes = boxes[boxes.depth < problem.reduction.depth] if start.settle == "anywhere" else boxes
    if not len(boxes):
        return
    box, spec = boxes[np.argmax(boxes.width * boxes.depth, keepdims=True)], first_recipe(problem).unfinished
    if box.q[0] > 1:
        rest = float(rest_bound(space, form.spec, prefix.state)[0])
        for keep in sorted({int(box.q[0]), int(box.r[0])}):
            yield from [(replace(start, keep=keep), rest)] * (keep <= _FOLDED)
        return
    keeps, seen = (*KEEPS[1:], _FOLDED), {1}
    for keep, method in zip(keeps, kernel_costs(spec, Jobs.from_boxes(box), keeps), strict=True):
        left, cycles = int(method.left[0]), int(method.cycles[0])
        if left > keep:
            continue
        if left not in seen and cycles < prefix.program.cycles:
            held = np.maximum(prefix.state.held, left * box.width * spec.partial.size)
            state = prefix.state.replace(depth=prefix.state.depth * (left + 1) // 2, held=held)
            yield replace(start, keep=keep), cycles + float(rest_bound(space, form.spec, state)[0])
        seen.add(left)
