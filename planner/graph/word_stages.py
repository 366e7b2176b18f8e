"""When raw words are worth sending, and the stages that may gather them. The graph cannot cost those."""

from bisect import bisect_left
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from ...vertices.counting import Count, ceil_div, round_up
from ..kernels.lower_bounds import kernel_lower_bound
from ..kernels.specs import lanes, per_word
from ..layout.boxes import Boxes
from ..lowering.decisions import Start
from ..lowering.first_stage import first_spec
from ..lowering.partials import PartialMatrix
from ..lowering.stage_decision import StageDecision
from ..support.tables import Ints, highest, ints
from .arcs import States
from .lower_bounds import rest_bound
from .regroupings import Offers
from .space import SearchSpace

_WIDEST = 4096  # columns of a task, unless the tiles need more
_SHORT_RUN = 6  # words, on average
_FEW_TRANSFERS = 200_000  # so many are always allowed, and otherwise as many again as the matrix has boxes


def raw_words(space: SearchSpace) -> Offers:
    """The start that sends words as they lie, for input that cannot travel row by row."""
    problem, spec = space.problem, first_spec(space.problem)
    assert problem.layout is not None
    word, reduction = per_word(spec.src), problem.reduction
    if space.rounds > 1 or word == 1 or reduction.depth <= 2 * word:
        return
    # Of a run, every word becomes a box. That pays only where the runs are too short for a vertex each.
    boxes = problem.layout.boxes
    if boxes.b.max() == 1 and reduction.elements > _SHORT_RUN * word * len(boxes):
        return
    share = ceil_div(reduction.elements, space.tiles)
    factor = np.unique(np.minimum(2 << np.arange(reduction.depth.bit_length()), reduction.depth // word))
    width = np.maximum(share // factor, 1)
    yield Start(keep=0, words=True), float(_bounds(space, factor, width, reduction.depth // word).min())


def word_stages(space: SearchSpace, matrix: PartialMatrix) -> Iterator[tuple[StageDecision, float]]:
    """First stages for a matrix of words, the most promising first, each with a lower bound on its plans."""
    assert matrix.lanes is not None
    word, grain, boxes = matrix.word, lanes(matrix.spec.src), matrix.boxes
    tops, period = _tops(boxes, word, matrix.columns), int(matrix.lanes.size.max())
    least = max(
        ceil_div(matrix.columns, space.tiles), int(boxes.b.sum()) // max(len(boxes), _FEW_TRANSFERS), word
    )
    widths = {round_up(least, word), round_up(least, grain), round_up(max(least, period), word)}
    widths |= {grain << n for n in range(_WIDEST.bit_length()) if least < grain << n < min(period, _WIDEST)}
    sizes = []
    for width in sorted(widths, reverse=True):
        depths = np.maximum.reduceat(tops, np.arange(0, len(tops), width // word))
        lowest = max(2, _least_factor(depths, space.tiles))
        factors = {lowest, *(min(1 << n, matrix.depth) for n in range(matrix.depth.bit_length() + 1))}
        sizes += [(factor, width) for factor in sorted(factors) if lowest <= factor <= space.fan_in]
    if sizes:
        factor, columns = ints(sizes).T
        bounds = _bounds(space, factor, columns, matrix.depth)
        for n in np.argsort(bounds, kind="stable").tolist():
            rows, width = sizes[n]
            yield StageDecision(rows, width, width, padded=True), float(bounds[n])


def _bounds(space: SearchSpace, factor: Ints, width: Ints, depth: Count) -> NDArray[np.float64]:
    """For plans whose first tasks take `factor` of `depth` rows of words, `width` columns wide."""
    problem, spec = space.problem, first_spec(space.problem)
    moving = problem.target.fabric.cycles(
        np.maximum(problem.input_bytes.max(), factor * width * spec.src.size)
    )
    left = States.of(
        len(factor),
        level=1,
        depth=ceil_div(depth * per_word(spec.src), factor),
        columns=problem.reduction.outputs,
        held=width * spec.partial.size,
    )
    first = moving + kernel_lower_bound(spec.unfinished, factor, width)
    return np.asarray(first + rest_bound(space, spec.later, left), np.float64)


def _least_factor(depths: Ints, tiles: int) -> int:
    """The fewest rows in a band with which pieces so deep make no more tasks than there are tiles."""
    factors = range(1, int(depths.max()))
    return 1 + bisect_left(factors, True, key=lambda factor: bool(ceil_div(depths, factor).sum() <= tiles))


def _tops(boxes: Boxes, word: int, columns: int) -> Ints:
    """For each word of columns, one more than the highest row that a box has in it."""
    lo, size, tops = boxes.out // word, boxes.b // word, np.zeros(columns // word, np.int64)
    for level in reversed(range(int(size.max()).bit_length())):
        # Two spans of this length cover a box that is under twice as long. Longer spans are halved.
        span, these = 1 << level, size >> level == 1
        tops[span:] = np.maximum(tops[span:], tops[:-span])
        at = np.append(lo[these], (lo + size - span)[these])
        tops = np.maximum(tops, highest(at, np.tile(boxes.row[these] + 1, 2), len(tops)))
    return tops
