"""Offers the variations of the plain starts to a search: all the other starts of the kind `InPlace`.

A variation finishes fewer outputs, uses less memory, reduces further, or leaves more rows. It is built only
if its lower bound is within the limit.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from ...vertices.tile import WORD_BYTES
from ..builder.builder import Builder
from ..builder.program import stage_costs
from ..graph.arcs import States
from ..graph.domains import UNLIMITED
from ..graph.lower_bounds import DOMINANCE_SLACK, prefix_bound, rest_bound
from ..graph.prefixes import Prefix
from ..graph.shapes import KEEPS, MOST_KEPT, keeps_of
from ..graph.space import SearchSpace
from ..kernels.costing import Jobs, kernel_costs
from ..kernels.lower_bounds import kernel_lower_bound, least_pass, one_pass_lower_bound
from ..kernels.specs import per_word
from ..kernels.tiles import KernelOptions
from ..layout.boxes import Boxes
from ..lowering.first_stage import first_spec
from ..lowering.reducing import reduce
from ..lowering.start import Start
from ..support.intervals import clusters
from ..support.tables import total, unique
from .in_place import InPlace
from .shortlist import Offer, Shortlist

_IN_DOUBT = 1.1
"""Up to so many times the limit, the variations of a plain start are bounded one by one. Over it, one bound
is tried on them all first. This saves time, and hides no plan."""
_FEW_BOXES = 256
"""In a layout of more boxes, it saves time to try a variation on one tile before it is built for all."""


def select(shortlist: Shortlist) -> Iterator[Prefix]:
    """The plain starts again with no output finished, and the variations of both."""
    hopeful = [plain for plain in shortlist.plain if _may_leave_more(shortlist.space, plain, shortlist.limit)]
    unsettled = [one for plain in hopeful for one in shortlist.built(shortlist.offers(_unsettled, plain))]
    yield from unsettled
    originals = shortlist.plain + unsettled
    for original in originals:
        alike = [one for one in originals if InPlace.of(one).settle == InPlace.of(original).settle]
        quickest = original.program.cycles == min(one.program.cycles for one in alike)
        yield from _varied(shortlist, original, more_rows=quickest and original in hopeful + unsettled)


def _varied(shortlist: Shortlist, original: Prefix, more_rows: bool) -> list[Prefix]:
    """The variations of one start. Each that is built tells which of the later ones need not be."""
    space = shortlist.space
    offers = shortlist.offers(_variations, original, shortlist.short_of_memory, more_rows)
    found: list[Prefix] = []
    for offer in sorted(offers, key=lambda offer: not _fills_evenly(offer.start)):
        start = offer.start
        assert isinstance(start, InPlace)
        if start.keep > 1 and not start.even:
            rivals = [prefix for prefix in found if InPlace.of(prefix).keep > 1]
            offer = _judged(space, offer, start, original, rivals)
        is_large = len(start.boxes(space.problem)) > _FEW_BOXES
        worth_a_closer_bound = offer.cut_off or (is_large and not (start.combine or start.even))
        if worth_a_closer_bound and offer.bound <= shortlist.limit and space.rounds == 1:
            least = _slowest_tile_bound(space, original, start) + _rest(space, original)
            offer = replace(offer, bound=max(offer.bound, least))
        found += shortlist.built([offer])
    return found


def _fills_evenly(start: Start) -> bool:
    return isinstance(start, InPlace) and start.even


def _judged(
    space: SearchSpace, offer: Offer, start: InPlace, original: Prefix, rivals: Iterable[Prefix]
) -> Offer:
    """The offer of a start that leaves more rows than the `original`, judged by others that do so too."""
    for rival in rivals:
        other, cycles = InPlace.of(rival), rival.program.cycles
        helps = cycles < original.program.cycles
        if other.keep >= start.keep:  # a start that may leave more rows is no slower
            least = cycles - DOMINANCE_SLACK + _rest(space, original) if helps else math.inf
            offer = replace(offer, bound=max(offer.bound, least))
        if other.even and helps:
            if start.keep >= other.keep:  # workers that are full need no more rows
                offer = replace(offer, bound=math.inf)
            elif not _may_vary(space, start.boxes(space.problem)):
                offer = replace(offer, cut_off="varied_boxes")
    return offer


def _rest(space: SearchSpace, prefix: Prefix) -> float:
    """A bound on the cycles that follow the prefix."""
    return min(float(prefix_bound(space, prefix) - prefix.arc.cycles[0]), UNLIMITED)


def _may_vary(space: SearchSpace, boxes: Boxes) -> bool:
    return len(boxes) <= space.problem.effort.varied_boxes


def _share_tiles(boxes: Boxes) -> bool:
    return len(unique(boxes.tile)) < len(boxes)


def _may_leave_more(space: SearchSpace, plain: Prefix, limit: int) -> bool:
    """Whether a start like `plain` may be within `limit` if it finishes less, or leaves more rows.

    Where that is in doubt for a large layout, its slowest tile alone is built, with every freedom that those
    starts have.
    """
    target, spec = space.problem.target, first_spec(space.problem).unfinished
    boxes, passes = InPlace.of(plain).boxes(space.problem), plain.program.passes
    onward = target.sync_cycles + (least_pass(spec.later) if plain.matrix else 0)
    if space.rounds > 1 or not passes or len(boxes) <= _FEW_BOXES:
        return True
    if plain.program.cycles + onward <= _IN_DOUBT * limit:
        return True
    freest = replace(InPlace.of(plain), keep=MOST_KEPT, even=True)
    return _slowest_tile_bound(space, plain, freest) + onward <= limit


def _slowest_tile_bound(space: SearchSpace, original: Prefix, start: InPlace) -> float:
    """A bound on the cycles of a variation: those that it takes on the tile where the original is slowest."""
    if start not in original.bounds:
        target, spec = space.problem.target, first_spec(space.problem).unfinished
        boxes = start.boxes(space.problem)
        slowest = np.argmax(sum(one.slowest for one in original.program.passes))
        boxes = boxes[boxes.tile == slowest].replace(tile=0, buffer=0)
        options = KernelOptions(start.keep, start.lean, start.even)
        builder, _, _ = reduce(Builder(target, (spec.src,)), spec, boxes, False, options)
        costs = stage_costs(target, ([step] for step in builder.steps))
        original.bounds[start] = sum(cost.cycles for cost in costs) - DOMINANCE_SLACK
    return original.bounds[start]


def _unsettled(space: SearchSpace, plain: Prefix) -> Iterator[Offer]:
    """The start in which outputs that lie whole on one tile travel like all others."""
    problem, start = space.problem, InPlace.of(plain)
    if start.settle != "anywhere" or not plain.settles:
        return
    assert problem.layout is not None
    spec, tiles, boxes = first_spec(problem), problem.target.total_tiles, problem.layout.rotated
    share = 1 / space.rounds
    width, elements = total(boxes.tile, boxes.width, tiles), problem.layout.elements(tiles)
    fullest = np.argmax(elements, axis=0, keepdims=True)
    rows = elements[fullest] // width[fullest]
    reducing = kernel_lower_bound(spec.unfinished, rows, width[fullest] * share, MOST_KEPT)[0]
    left = States.of(
        1,
        depth=max(1, plain.state.depth[0]),
        columns=max(1, problem.reduction.outputs * share),
        held=width.max() * spec.partial.size * share,
    )
    bound = float(reducing * space.repeats + rest_bound(space, spec.later, left)[0])
    # It is built however slow it is, since its variations may be far quicker.
    yield Offer(replace(start, settle="nowhere"), bound, after=None)


def _variations(
    space: SearchSpace, original: Prefix, short_of_memory: bool, more_rows: bool
) -> Iterator[Offer]:
    """Starts that are like the `original`, but use less memory, or reduce further, or leave `more_rows`."""
    exchange = space.problem.target.sync_cycles if InPlace.of(original).settle == "nowhere" else 0
    for offer in (*_lean(space, original, short_of_memory), *_combining(space, original)):
        yield replace(offer, after=exchange)
    if more_rows and space.rounds == 1:
        for offer in _leaving_rows(space, original):
            leaves_rows = isinstance(offer.start, InPlace) and offer.start.keep > 1
            yield replace(offer, after=int(_rest(space, original)) if leaves_rows else exchange)


def _lean(space: SearchSpace, original: Prefix, short_of_memory: bool) -> Iterator[Offer]:
    """One pass for each box. It saves memory, and time where boxes all wait for the further passes of one."""
    start, cycles, passes = InPlace.of(original), original.program.cycles, original.program.passes
    boxes = start.boxes(space.problem)
    saves_memory = short_of_memory and len(passes) > 0
    if not (saves_memory or (len(passes) > 1 and _share_tiles(boxes))):
        return
    deepest = int(boxes.r.max())
    one_pass = one_pass_lower_bound(first_spec(space.problem).unfinished, deepest) if deepest > 2 else 0
    if not saves_memory and one_pass >= cycles:
        return
    rest = prefix_bound(space, original) - cycles * space.repeats
    yield Offer(
        replace(start, lean=True),
        min(one_pass, cycles) * space.repeats + rest,
        cut_off=None if saves_memory or _may_vary(space, boxes) else "varied_boxes",
    )


def _combining(space: SearchSpace, original: Prefix) -> Iterator[Offer]:
    """A copy and a merge more, where a tile has several partials of one output."""
    if original.matrix is None or original.form is None:
        return
    cluster, lo, hi = clusters(*original.matrix.boxes.outputs.keyed())
    depth = np.bincount(cluster)
    if (most := int(depth.max())) == 1:
        return
    left = original.state.replace(depth=original.state.depth // most, held=original.state.held // most)
    rest = float(rest_bound(space, original.form.spec, left)[0]) if left.depth[0] > 1 else 0
    spec, largest = original.form.spec.unfinished, np.argmax((depth - 1) * (hi - lo))
    merging = float(kernel_lower_bound(spec, depth[largest], hi[largest] - lo[largest]))
    copy_and_merge = least_pass(spec) + max(least_pass(spec), merging)
    before = original.program
    if spec.src.size < WORD_BYTES:  # the last pass may only have put rows on words, for the exchange
        before = replace(before, steps=tuple(before.passes[:-1]))
    bound = (before.cycles + copy_and_merge) * space.repeats + rest
    yield Offer(replace(InPlace.of(original), combine=True), bound)


def _leaving_rows(space: SearchSpace, original: Prefix) -> Iterator[Offer]:
    """Starts that save a pass by leaving several rows. Their bound is that of the largest open box."""
    problem, start, form = space.problem, InPlace.of(original), original.form
    every = start.boxes(problem)
    still_open = every[every.depth < problem.reduction.depth] if start.settle == "anywhere" else every
    if form is None or not len(still_open):
        return
    box = still_open[np.argmax(still_open.width * still_open.depth, keepdims=True)]
    spec = first_spec(problem).unfinished

    def rest(left: States) -> float:
        return float(rest_bound(space, form.spec, left)[0])

    if box.q[0] > 1:  # one of its two reduced dimensions may be left
        if box.b[0] % per_word(spec.partial) == 0:  # or else each run would need a copy before it travels
            for keep in sorted({int(box.q[0]), int(box.r[0])}):
                if keep <= MOST_KEPT:
                    yield Offer(replace(start, keep=keep), rest(original.state))
        return

    # Finished boxes take workers too, but in a large layout only the open ones are looked at.
    seen = every if _may_vary(space, every) else still_open
    if box.b[0] == 1 and _share_tiles(every):  # runs that share a tile's workers
        workers, boxes = problem.target.workers, seen if _share_tiles(seen) else every
        elements = int(total(boxes.tile, boxes.width * boxes.depth, problem.target.total_tiles).max())
        yield Offer(
            replace(start, keep=workers, even=True),
            float(kernel_lower_bound(spec, elements, 1, 2 * workers)) + rest(original.state),
            cut_off=None if _share_tiles(seen) else "varied_boxes",
        )

    keeps = (*KEEPS[1:], MOST_KEPT)
    allowed = keeps if _may_vary(space, seen) else keeps_of(spec, 0)
    kernels = kernel_costs(spec, Jobs.from_boxes(box), keeps, original.program.cycles)
    offered = {1}
    for keep, kernel in zip(keeps, kernels, strict=True):
        rows, cycles = int(kernel.left[0]), int(kernel.cycles[0])
        if rows > keep or rows in offered:
            continue
        offered.add(rows)
        if cycles < original.program.cycles:
            held = np.maximum(original.state.held, rows * box.width * spec.partial.size)
            left = original.state.replace(depth=original.state.depth * (rows + 1) // 2, held=held)
            cut_off = None if keep in allowed else "varied_boxes"
            yield Offer(replace(start, keep=keep), cycles + rest(left), cut_off=cut_off)
