"""Offers the start of raw words to a search, with first stages that the stage graph cannot cost."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from ...vertices.counting import Count, ceil_div, round_up
from ...vertices.dtypes import DType
from ..graph.chips import Crossing
from ..graph.lower_bounds import after_first_stage, depth_bound, rest_bound
from ..graph.space import SearchSpace
from ..kernels.costing import Jobs, kernel_costs
from ..kernels.lower_bounds import copy_lower_bound, fill_lower_bound, kernel_lower_bound
from ..kernels.specs import per_double_word, per_word
from ..layout.ranges import Ranges
from ..lowering.first_stage import first_spec
from ..lowering.partials import PartialMatrix
from ..lowering.pieces import pieces_of
from ..lowering.stage_decision import StageDecision
from ..support.intervals import clusters, highest_over, overlaps
from ..support.tables import Ints, classes, ints
from .shortlist import Offer, Shortlist, best_few
from .words import Words, depths_of_runs

_FEW_RUNS = 50_000  # beyond which a close bound on their words takes too long; this hides no plan


def offers(shortlist: Shortlist) -> Iterator[Offer]:
    """Raw words with each of their most promising first stages, for input that cannot travel row by row."""
    if shortlist.raw_travels:
        return
    most = shortlist.space.problem.effort.regroupings
    found = shortlist.offers(_offers)
    if found and found[0].cut_off and found[0].bound <= shortlist.limit:
        found = shortlist.offers(_closely_bounded, found[0])
    for prefix in shortlist.built(found):
        yield from best_few(shortlist.offers(_first_stages, prefix.matrix), most, "regroupings")


def _offers(space: SearchSpace) -> Iterator[Offer]:
    problem, reduction = space.problem, space.problem.reduction
    assert problem.layout is not None
    word, boxes = per_word(first_spec(problem).src), problem.layout.boxes
    if space.rounds > 1 or word == 1 or reduction.depth <= 2 * word:
        return
    rows = reduction.depth // word
    factor = np.unique(np.minimum(2 << np.arange(reduction.depth.bit_length()), rows))
    width = np.maximum(ceil_div(reduction.elements, space.tiles) // factor, word)
    # Of a run, every word becomes a box. That pays only where the runs are too short for a vertex each.
    most_words = max(problem.effort.word_run * len(boxes), problem.effort.few_words)
    long_runs = boxes.b.max() == 1 and reduction.elements > most_words * word
    port_bytes, after_exchange = _bounds(space, factor, width, rows)
    bound = float((problem.target.fabric.cycles(port_bytes) + after_exchange).min())
    yield Offer(Words(), bound, cut_off="word_run" if long_runs else None)


def _closely_bounded(space: SearchSpace, offer: Offer) -> Iterator[Offer]:
    """The offer for long runs with the least bound of its first stages, found without listing every word."""
    problem, spec = space.problem, first_spec(space.problem)
    assert problem.layout is not None
    word, boxes = per_word(spec.src), problem.layout.boxes
    if (boxes.p * boxes.q * boxes.a).sum() > _FEW_RUNS or (depths := depths_of_runs(boxes, word)) is None:
        yield offer
        return

    narrowest = max(ceil_div(len(depths) * word, space.tiles), word)
    factors, widths = _sizes(space, depths, _widths(spec.src, word, narrowest))
    if not len(factors):
        return
    port_bytes, cycles = _bounds(space, factors, widths, int(depths.max()))
    cycles += problem.target.fabric.cycles(port_bytes)

    # The first task's own kernel may take longer than the bound on all kernels.
    rows = np.minimum(factors, np.maximum.accumulate(depths)[np.minimum(widths // word, len(depths)) - 1])
    pitch = round_up(widths, per_double_word(spec.src))
    jobs = Jobs.of(len(rows), r=rows, b=np.minimum(widths, len(depths) * word), sr=pitch)
    (kernels,) = kernel_costs(spec.unfinished, jobs)
    cycles += np.maximum(kernels.cycles - kernel_lower_bound(spec.unfinished, factors, widths), 0)

    steps = (np.flatnonzero(np.diff(depths)) + 1) * word
    cycles += np.where(np.gcd.reduce(steps) % widths > 0, fill_lower_bound(spec), 0)
    if per_word(spec.partial) > 1 and boxes.r.max() >= 2 * word:  # a whole word's lanes get a word each
        cycles += copy_lower_bound(spec.later, 1)
    yield replace(offer, bound=max(offer.bound, float(cycles.min())))


def _first_stages(space: SearchSpace, matrix: PartialMatrix) -> list[Offer]:
    """First stages for a matrix of words."""
    word, boxes = matrix.word, matrix.boxes
    narrowest = max(ceil_div(matrix.columns, space.tiles), word)
    transfers = max(space.problem.effort.word_transfers, len(boxes))
    narrowest_allowed = max(narrowest, int(boxes.b.sum()) // transfers)
    assert matrix.lanes is not None
    widths_from = partial(_widths, matrix.dtype, matrix.lanes.period)
    allowed = widths_from(narrowest_allowed)

    depths = highest_over(
        boxes.out // word, (boxes.out + boxes.b) // word, boxes.row + 1, matrix.columns // word
    )
    factors, widths = _sizes(space, depths, allowed | widths_from(narrowest))
    if not len(factors):
        return []
    port_bytes, other_cycles = _bounds(space, factors, widths, matrix.depth)
    other_cycles += _filling(matrix, widths)
    fabric = space.problem.target.fabric
    crossing = cache(partial(_crossing, space, matrix))

    def with_links(n: int) -> float:
        return float(fabric.cycles(port_bytes[n], 0, *crossing(int(widths[n]))) + other_cycles[n])

    bounds = (fabric.cycles(port_bytes) + other_cycles).tolist()
    return [
        Offer(
            Words(),
            bounds[n],
            stage=StageDecision(factor, width, width, padded=True),
            cut_off=None if width in allowed else "word_transfers",
            closer=partial(with_links, n),
        )
        for n, (factor, width) in enumerate(zip(factors.tolist(), widths.tolist(), strict=True))
    ]


def _filling(matrix: PartialMatrix, widths: Ints) -> Ints:
    """For each width, a bound on the pass that writes the identity, if a row covers only part of a piece."""
    boxes, length = matrix.boxes, round_up(matrix.columns, matrix.word)
    begin = boxes.row * (length + 1) + boxes.out
    _, lo, hi = clusters(begin, begin + boxes.b, touching=True)
    ends = np.append(lo, hi) % (length + 1)
    has_holes = np.gcd.reduce(ends[ends < length]) % widths > 0
    return np.where(has_holes, fill_lower_bound(matrix.spec), 0)


def _crossing(space: SearchSpace, matrix: PartialMatrix, width: int) -> Crossing:
    """The least use of the links by a first stage of this `width`."""
    target = space.problem.target
    if target.chips == 1:
        return Crossing()
    pieces = pieces_of(matrix, StageDecision(matrix.depth, width, width), Ranges.of(0), space.problem)
    boxes = matrix.boxes[matrix.boxes.b > matrix.word]  # a single word may be part of a multicast
    first, kind = classes(boxes.tile // target.tiles, boxes.out, boxes.b)
    lo, hi, slots = boxes.out[first], (boxes.out + boxes.b)[first], pieces.slots
    box, slot = overlaps(lo, hi, slots.lo, slots.hi)
    if not len(box):
        return Crossing()
    columns = np.minimum(hi[box], slots.hi[slot]) - np.maximum(lo[box], slots.lo[slot])
    size = columns * np.bincount(kind)[box] * matrix.dtype.size
    sender = boxes.tile[first[box]] // target.tiles
    return Crossing(*target.fabric.crossing(sender, 1 << pieces.chip[slots.piece[slot]], size))


def _sizes(space: SearchSpace, depths: Ints, widths: set[int]) -> tuple[Ints, Ints]:
    """The factor and the width of each first stage, where the words of columns have these `depths`."""
    word = per_word(first_spec(space.problem).src)
    sizes = [
        (factor, width)
        for width in sorted(widths, reverse=True)
        for factor in _factors(space, np.maximum.reduceat(depths, np.arange(0, len(depths), width // word)))
    ]
    factors, stage_widths = ints(sizes).reshape(-1, 2).T
    return factors, stage_widths


def _widths(dtype: DType, period: int, narrowest: int) -> set[int]:
    """Widths from `narrowest` on: the least, a whole period, and the powers of two between them."""
    word, aligned = per_word(dtype), per_double_word(dtype)
    powers = (aligned << n for n in range(period.bit_length()))
    ends = {round_up(narrowest, word), round_up(narrowest, aligned), round_up(max(narrowest, period), word)}
    return ends | {width for width in powers if narrowest < width < period}


def _factors(space: SearchSpace, depths: Ints) -> list[int]:
    """For pieces so deep: the least factor that makes no more tasks than there are tiles, and round ones."""
    deepest = int(depths.max())

    def tiles_suffice(factor: int) -> bool:
        return bool(ceil_div(depths, factor).sum() <= space.tiles)

    least = max(2, 1 + bisect_left(range(1, deepest), True, key=tiles_suffice))
    factors = {least, *(min(1 << n, deepest) for n in range(deepest.bit_length() + 1))}
    return [factor for factor in sorted(factors) if least <= factor <= space.fan_in]


def _bounds(space: SearchSpace, factor: Ints, width: Ints, depth: Count) -> tuple[Ints, NDArray[np.float64]]:
    """Bounds on the bytes through a port in the first exchange, and on the cycles after it.

    The first tasks take `factor` of `depth` rows of words, `width` columns wide.
    """
    problem, spec = space.problem, first_spec(space.problem)
    most_bytes = np.maximum(problem.input_bytes.max(), factor * width * spec.src.size)
    first = kernel_lower_bound(spec.unfinished, factor, width)
    deepest = ceil_div(depth * per_word(spec.src), factor)
    rows_spared = np.maximum(deepest - ceil_div(problem.reduction.depth, factor), 0)
    left = after_first_stage(space, deepest, width, rows_spared)
    rest = np.maximum(rest_bound(space, spec.later, left), depth_bound(space, spec.later, left, left.depth))
    return most_bytes, np.asarray(first + rest, np.float64)
