"""The start for rows of odd width: a tile reads its input as wider rows, each of whole 8-byte columns.

Such a wide row is a *fold*. The first begins where the tile's memory is aligned, even in the middle of a row.
Each lane of the folds always has the same output, so they can be reduced at full speed. That leaves several
partials of each output, which the next exchange brings together. With rows of 3 floats:

    memory   b c a b c a     partials   b c a b c a
             b c a b c a
             b c

Partials smaller than a word cannot be parted by the exchange. They stay folded, in the fewest rows that are
whole words, until a tile has gathered them.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from ...vertices.counting import ceil_div, round_up
from ..graph.lower_bounds import rest_bound
from ..graph.prefixes import Prefix
from ..graph.shapes import KEEPS
from ..graph.space import SearchSpace
from ..kernels.lower_bounds import kernel_lower_bound
from ..kernels.specs import per_double_word, per_word
from ..kernels.tiles import KernelOptions
from ..layout.boxes import Boxes
from ..layout.problem import Problem
from ..layout.ranges import Ranges
from ..lowering.first_stage import first_spec
from ..lowering.lanes import Lanes
from ..lowering.partials import PartialMatrix, hold
from ..lowering.progress import Progress
from ..lowering.reducing import reduce
from ..lowering.stage_decision import StageDecision, keeping
from ..lowering.start import WHOLE, Positive, Round, Start
from ..lowering.unsuited import CANNOT_BUILD, UnsuitedError
from ..support.intervals import cut_every
from .planes import Planes, held_ranges, may_use_planes, planes_of, require_whole_input
from .shortlist import Offer, Shortlist


@dataclass(frozen=True)
class Fold(Start):
    """Each tile reduces its folds, and finishes no output."""

    kind = "fold"

    keep: Positive = 1
    """The most folds that are left of each stretch of the input."""

    def lowered(self, progress: Progress, this: Round = WHOLE) -> Progress:
        require_whole_input(progress, this)
        problem, spec = progress.problem, first_spec(progress.problem)
        if (shape := planes_of(problem)) is None:
            raise UnsuitedError(
                "a fold needs neighbouring reduced axes, and a layout that is a list of ranges"
            )
        folds = _folds(problem, shape)
        builder, partials, _ = reduce(
            progress.builder, spec.unfinished, folds, False, KernelOptions(self.keep)
        )
        word = per_word(spec.partial)
        period = math.lcm(shape.columns, word)
        builder, matrix = hold(
            builder, spec.later, _in_periods(partials, shape, period, word), flush=True, early=True
        )
        if period > shape.columns:
            matrix = _still_folded(matrix, shape, period)
        return replace(progress, builder=builder, matrices=(matrix,))

    def techniques(self) -> Iterator[tuple[str, str]]:
        yield from keeping(self.keep)
        yield (
            "fold rows",
            "rows of odd width are read as fewer aligned ones, which leaves several partials each",
        )


def _folds(problem: Problem, shape: Planes) -> Boxes:
    """The input as boxes whose rows are a fold apart. A box's `out` is its place in the flattened tensor.

    A stretch of one plane makes up to four boxes, of which only the head and the tail are misaligned:

                 head
        long  long  short
        long  long  short
        long  long  tail
    """
    aligned, held = per_double_word(problem.reduction.dtype), held_ranges(problem)
    held = held.narrowed(*cut_every(held.lo, held.hi, shape.size))
    fold = math.lcm(shape.columns, aligned)
    head = np.minimum(round_up(held.at, aligned) - held.at, held.size)
    whole_folds, rest = divmod(held.size - head, fold)
    tail = rest % aligned
    long = rest - tail
    parts = [  # the elements before each, its rows and its width
        (0, 1, head),
        (head, whole_folds + 1, long),
        (head + long, whole_folds, fold - long),
        (held.size - tail, 1, tail),
    ]
    every = Boxes.of(len(held), tile=held.tile, buffer=held.buffer, sr=fold)
    boxes = Boxes.concat(
        every.replace(at=held.at + before, out=held.lo + before, r=rows, b=width)
        for before, rows, width in parts
    )
    return boxes[boxes.r * boxes.b > 0].tidied()


def _in_periods(partials: Boxes, shape: Planes, period: int, word: int) -> Boxes:
    """The partials of folds in a matrix that has `period` columns for each plane.

    A period is the fewest rows that are whole words. Of its lanes that have a partial's output, the partial
    takes one that is at its own place in a word, and so it need not be copied.
    """
    partials = partials.by_row()
    plane, output = partials.out // shape.size, partials.out % shape.columns
    matches = [(output + row * shape.columns - partials.at) % word == 0 for row in range(word)]
    lane = output + shape.columns * np.argmax(matches, axis=0)
    box, lo, hi = cut_every(lane, lane + partials.width, period)
    first_column = plane[box] * period + lane[box] - lo // period * period
    return partials[box].replace(out=first_column).columns_of(lo - lane[box], hi - lane[box])


def _still_folded(matrix: PartialMatrix, shape: Planes, period: int) -> PartialMatrix:
    """The matrix with the outputs that its lanes stand for."""
    if matrix.as_columns(Ranges.of(1, hi=shape.planes * period)).size.sum() < shape.planes * period:
        raise UnsuitedError("a fold of partials smaller than a word needs more rows")
    plane = np.arange(shape.planes)
    periods = Lanes.of(
        shape.planes, column=plane * period, size=period, first=plane * shape.columns, outputs=shape.columns
    )
    return replace(matrix, lanes=periods, folded=True, numberings=())


def select(shortlist: Shortlist) -> Iterator[Prefix]:
    """The folds that may be within the limit. One that stays folded comes with the stage that unfolds it."""
    for prefix in shortlist.built(shortlist.offers(_offers, *shortlist.plain)):
        if not (prefix.matrix and prefix.matrix.folded):
            yield prefix
        elif shortlist.may_exchange:
            yield from _unfolded(shortlist.space, prefix)


def _offers(space: SearchSpace, *plain: Prefix) -> Iterator[Offer]:
    """Folds of rows that are no whole 8-byte columns, where a tile has at least two folds of a plane."""
    problem, spec = space.problem, first_spec(space.problem)
    if not may_use_planes(space) or (shape := planes_of(problem)) is None:
        return
    fold = math.lcm(shape.columns, per_double_word(spec.src))
    most_elements = int(problem.input_bytes.max()) // spec.src.size
    if shape.columns in (1, fold) or min(most_elements, shape.size) < 2 * fold:
        return
    like = next((prefix for prefix in plain if prefix.form and not prefix.settles), None)
    if like is None or like.form is None:
        return
    left = like.state.replace(depth=like.state.depth // 2 + 1, held=fold * spec.partial.size)
    reducing = kernel_lower_bound(spec.unfinished, most_elements // fold, fold, KEEPS[-1])
    bound = float(reducing + rest_bound(space, like.form.spec, left)[0])
    for keep in (1, 2):
        yield Offer(Fold(keep), bound, after=problem.target.sync_cycles)


def _unfolded(space: SearchSpace, prefix: Prefix) -> Iterator[Prefix]:
    """The prefix with each stage that may unfold it. The graph cannot cost those stages."""
    matrix = prefix.matrix
    assert matrix is not None and matrix.lanes is not None
    period, most_bands = matrix.lanes.period, max(1, space.tiles // len(matrix.lanes))
    tried = (1, math.isqrt(matrix.depth), ceil_div(matrix.depth, 4))
    for bands in sorted({min(bands, most_bands) for bands in tried}):
        stage = StageDecision(ceil_div(matrix.depth, bands), period, period, padded=True)
        with suppress(*CANNOT_BUILD):
            yield prefix.then(stage, last=bands == 1)
