"""Starts that vary a plain one, each with a lower bound that says whether it is worth building."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ...vertices.tile import WORD_BYTES
from ..builder.program import Pass
from ..kernels.costing import Jobs, kernel_costs
from ..kernels.lower_bounds import kernel_lower_bound, least_pass, one_pass_lower_bound
from ..kernels.specs import per_word
from ..kernels.tiles import KernelOptions, reduce_boxes
from ..layout.boxes import Boxes
from ..lowering.decisions import Start
from ..lowering.first_stage import (
    first_spec,
)
from ..support.intervals import clusters
from ..support.tables import total, unique
from .arcs import PartialFormat, States
from .lower_bounds import DOMINANCE_SLACK, prefix_bound, rest_bound
from .prefixes import Prefix
from .regroupings import Offers
from .shapes import KEEPS, MOST_KEPT, keeps_of
from .space import SearchSpace

_FREEST = "the slowest tile with every freedom"
_IN_DOUBT = 1.1  # times the limit


def may_leave_more(space: SearchSpace, plain: Prefix, limit: int) -> bool:
    """Whether a start like `plain` may be within `limit` if it finishes less, or leaves more rows.

    Where that is in doubt for a large layout, its slowest tile alone is built, with every freedom that those
    starts have.
    """
    target, spec = space.problem.target, first_spec(space.problem).unfinished
    onward, passes = target.sync_cycles + least_pass(spec.later) * bool(plain.matrix), plain.program.passes
    boxes = _boxes_of(space, plain.decisions.start)
    if (
        space.rounds > 1
        or not passes
        or _are_few(space, boxes)
        or plain.program.cycles + onward <= _IN_DOUBT * limit
    ):
        return True
    if _FREEST not in plain.bounds:
        tile = np.argmax(sum(one.slowest for one in passes))
        boxes, buffers = boxes[boxes.tile == tile].replace(tile=0, buffer=0), [spec.src]
        calls, *_ = reduce_boxes(
            spec, boxes, np.zeros(len(boxes), bool), buffers, KernelOptions(MOST_KEPT, even=True)
        )
        plain.bounds[_FREEST] = sum(target.pass_cycles(Pass(one, target).slowest[0]) for one in calls)
    return plain.bounds[_FREEST] - DOMINANCE_SLACK + onward <= limit


def unsettled(space: SearchSpace, prefix: Prefix) -> Offers:
    """The start in which outputs that lie whole on one tile travel like all others."""
    problem, start = space.problem, prefix.decisions.start
    if start.settle != "anywhere" or not prefix.settles:
        return
    assert problem.layout is not None
    spec, tiles, boxes = first_spec(problem), problem.target.total_tiles, problem.layout.rotated
    width, elements = total(boxes.tile, boxes.width, tiles), problem.layout.elements(tiles)
    fullest, share = np.argmax(elements, axis=0, keepdims=True), 1 / space.rounds
    first = kernel_lower_bound(
        spec.unfinished, elements[fullest] // width[fullest], width[fullest] * share, MOST_KEPT
    )
    columns, held = problem.reduction.outputs * share, width.max() * spec.partial.size * share
    state = States.of(1, depth=max(1, prefix.state.depth[0]), columns=max(1, columns), held=held)
    yield (
        replace(start, settle="nowhere"),
        float(first[0] * space.repeats + rest_bound(space, spec.later, state)[0]),
    )


def variations(space: SearchSpace, prefix: Prefix, short_of_memory: bool, more_rows: bool) -> Offers:
    """Starts that are like a plain one, but use less memory, or reduce further, or leave `more_rows`."""
    start, cycles = prefix.decisions.start, prefix.program.cycles
    spec, passes = first_spec(space.problem).unfinished, prefix.program.passes
    boxes = _boxes_of(space, start)
    # Boxes that share a tile may gain from a single pass each, since they all wait for any further one.
    if (short_of_memory and passes) or (
        len(passes) > 1 and _are_few(space, boxes) and len(unique(boxes.tile)) < len(boxes)
    ):
        first = one_pass_lower_bound(spec, int(boxes.r.max())) if boxes.r.max() > 2 else 0
        rest = prefix_bound(space, prefix) - cycles * space.repeats
        if short_of_memory or first < cycles:
            yield replace(start, lean=True), min(first, cycles) * space.repeats + rest
    if prefix.matrix is None or prefix.form is None:
        return
    member, lo, hi = clusters(*prefix.matrix.boxes.outputs.keyed())
    depth = np.bincount(member)
    if (rows := int(depth.max())) > 1:
        after = prefix.state.replace(depth=prefix.state.depth // rows, held=prefix.state.held // rows)
        rest = float(rest_bound(space, prefix.form.spec, after)[0]) if after.depth[0] > 1 else 0
        spec, largest = prefix.form.spec.unfinished, np.argmax((depth - 1) * (hi - lo))
        merging = float(kernel_lower_bound(spec, depth[largest], hi[largest] - lo[largest]))
        two_passes = least_pass(spec) + max(least_pass(spec), merging)
        if spec.src.size < WORD_BYTES:  # the last pass may only have put rows on words, for the exchange
            cycles = replace(prefix.program, steps=tuple(passes[:-1])).cycles
        yield replace(start, combine=True), (cycles + two_passes) * space.repeats + rest
    if space.rounds == 1 and more_rows:
        yield from _unfinished(space, prefix, prefix.form)


def outdone(space: SearchSpace, start: Start, plain: Prefix, built: Iterable[Prefix], limit: int) -> bool:
    """Whether a start that leaves more rows than `plain` is not worth building, to judge by those `built`.

    One that may leave more rows still is no slower. And workers that are filled evenly need no more rows than
    one each, nor in a large layout any fewer.
    """
    for other in built if start.keep > 1 and not start.even else ():
        its, cycles = other.decisions.start, other.program.cycles
        if its == start or its.keep < 2 or replace(its, keep=1, even=False) != plain.decisions.start:
            continue
        helps = cycles < plain.program.cycles
        if its.even and helps and (start.keep >= its.keep or not _are_few(space, _boxes_of(space, start))):
            return True
        rest = prefix_bound(space, plain) - plain.arc.cycles[0]
        if its.keep >= start.keep and (not helps or cycles - DOMINANCE_SLACK + rest > limit):
            return True
    return False


def _are_few(space: SearchSpace, boxes: Boxes) -> bool:
    return len(boxes) <= space.problem.effort.varied_boxes


def _boxes_of(space: SearchSpace, start: Start) -> Boxes:
    assert space.problem.layout is not None
    return space.problem.layout.rotated if start.rotate else space.problem.layout.upright


def _unfinished(space: SearchSpace, prefix: Prefix, form: PartialFormat) -> Offers:
    """Starts that save a pass by leaving several rows. Their bound is that of the largest open box."""
    problem, start = space.problem, prefix.decisions.start
    every = _boxes_of(space, start)
    boxes = every[every.depth < problem.reduction.depth] if start.settle == "anywhere" else every
    if not len(boxes):
        return
    box, spec = boxes[np.argmax(boxes.width * boxes.depth, keepdims=True)], first_spec(problem).unfinished
    if box.q[0] > 1:
        if box.b[0] % per_word(spec.partial):  # each run of each row would need a copy before it could travel
            return
        rest = float(rest_bound(space, form.spec, prefix.state)[0])
        for keep in sorted({int(box.q[0]), int(box.r[0])}):
            yield from [(replace(start, keep=keep), rest)] * (keep <= MOST_KEPT)
        return
    boxes = every if _are_few(space, every) else boxes  # those that are finished take workers too
    if box.b[0] == 1 and len(boxes) > len(unique(boxes.tile)):  # runs that share a tile's workers
        workers, elements = (
            problem.target.workers,
            int(total(boxes.tile, boxes.width * boxes.depth, problem.target.total_tiles).max()),
        )
        cycles = kernel_lower_bound(spec, elements, 1, 2 * workers)
        yield (
            replace(start, keep=workers, even=True),
            float(cycles + rest_bound(space, form.spec, prefix.state)[0]),
        )
    keeps, seen = ((*KEEPS, MOST_KEPT) if _are_few(space, boxes) else keeps_of(spec, 0))[1:], {1}
    for keep, method in zip(
        keeps, kernel_costs(spec, Jobs.from_boxes(box), keeps, prefix.program.cycles), strict=True
    ):
        left, cycles = int(method.left[0]), int(method.cycles[0])
        if left > keep:
            continue
        if left not in seen and cycles < prefix.program.cycles:
            held = np.maximum(prefix.state.held, left * box.width * spec.partial.size)
            state = prefix.state.replace(depth=prefix.state.depth * (left + 1) // 2, held=held)
            yield replace(start, keep=keep), cycles + float(rest_bound(space, form.spec, state)[0])
        seen.add(left)
