"""The start for half rows of odd width in which one long copy brings the rows that a task gets into line.

The rows travel in the words around them. Those that begin in the middle of a word are *late*. They arrive in
a second buffer, and are copied back by one element, all together. One vertex can then read every row.
With rows of 3 halves:

    input    |a0 a1|a2 b0|b1 b2|c0 c1|c2 d0|d1 d2|

    first    |.. ..|.. ..|     second   |.. b0|b1 b2|     first, after the copy   |b0 b1|b2 ..|
             |.. ..|.. ..|              |.. d0|d1 d2|                             |d0 d1|d2 ..|
             |a0 a1|a2 ..|                                                        |a0 a1|a2 ..|
             |c0 c1|c2 ..|                                                        |c0 c1|c2 ..|

The planes lie side by side in one matrix, so a task may have outputs of several. In that matrix, a plane
begins at the same place in a word as its first row does in the input.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...vertices.counting import ceil_div, round_up
from ...vertices.dtypes import DType
from ..builder.strided import Strided, fetch_strided
from ..graph.lower_bounds import DOMINANCE_SLACK, after_first_stage
from ..graph.space import SearchSpace
from ..kernels.copies import copy_into_rows
from ..kernels.lower_bounds import copy_lower_bound, kernel_lower_bound
from ..kernels.specs import per_double_word, per_word
from ..kernels.tiles import KernelOptions
from ..layout.boxes import Boxes
from ..layout.problem import Problem
from ..layout.ranges import Ranges
from ..lowering.first_stage import first_spec
from ..lowering.lanes import Lanes
from ..lowering.partials import hold
from ..lowering.progress import Progress
from ..lowering.reducing import reduce
from ..lowering.start import WHOLE, Positive, Round
from ..lowering.unsuited import UnsuitedError
from ..support.intervals import cut_every
from ..support.limits import MAX_PARCELS
from ..support.tables import Ints
from .bands import BandBounds
from .planes import (
    OnPlanes,
    Planes,
    finishes_outputs,
    flattened,
    may_use_planes,
    planes_of,
    require_whole_input,
)
from .shortlist import Offer, Shortlist, best_few

_WORD = per_word(DType.HALF)
_COLUMN = per_double_word(DType.HALF)


@dataclass(frozen=True)
class LinedUp(OnPlanes):
    """Each task gets `factor` raw rows of `width` columns. One that has all rows finishes its outputs."""

    kind = "lined_up"

    factor: Positive
    width: Positive

    def lowered(self, progress: Progress, this: Round = WHOLE) -> Progress:
        require_whole_input(progress, this)
        problem, spec = progress.problem, first_spec(progress.problem)
        if (shape := _odd_planes(problem)) is None:
            raise UnsuitedError("lined-up rows need halves in rows of odd width, laid out in whole words")
        factor, width = min(self.factor, shape.rows), int(round_up(self.width, _COLUMN))
        tasks = _tasks(self.task_tiles(problem), shape, factor, width)
        lanes = _lanes(shape)
        final = finishes_outputs(problem, shape, factor)

        places = _places(shape, lanes, tasks, factor, width)
        action = f"gather odd rows, line them up, {'finish' if final else 'reduce'}"
        outputs = min(width, problem.reduction.outputs)
        builder, first = fetch_strided(
            progress.builder, flattened(problem), places, _WORD * shape.columns, action, factor, outputs
        )

        second = first + int(places.buffer.max())
        if second > first:
            late_rows = _late_rows(tasks.row, tasks.r)
            copying = tasks[late_rows > 0]
            late_rows = late_rows[late_rows > 0]
            length = (late_rows - 1) * copying.sr + copying.b
            runs = Ranges.of(len(copying), tile=copying.tile, buffer=second, at=1, hi=length)
            builder = builder.with_passes([copy_into_rows(spec, runs, spec.src, first, runs.lo, 0, length)])

        under = this.cycles_left(progress, builder)
        boxes = tasks.replace(buffer=first, row=0).tidied()
        builder, partials, results = reduce(builder, spec, boxes, final, KernelOptions(under=under))
        if final:
            finished = lanes.by_output(results).runs()
            return replace(progress, builder=builder, matrices=()).with_results(finished)
        builder, matrix = hold(builder, spec.later, lanes.by_output(partials))
        return replace(progress, builder=builder, matrices=(matrix,))

    def techniques(self) -> Iterator[tuple[str, str]]:
        yield "line rows up", "rows of odd width travel as whole words, and one copy shifts every other row"


def _odd_planes(problem: Problem) -> Planes | None:
    """The tensor as planes, if it has halves in several rows of odd width, and lies in whole words."""
    if problem.reduction.dtype is not DType.HALF or (shape := planes_of(problem, _WORD)) is None:
        return None
    return shape if shape.rows > 1 and shape.columns > 1 and shape.columns % _WORD else None


def _plane_step(shape: Planes) -> int:
    """The columns of the matrix for each plane. A late row needs room for a neighbour on either side."""
    return int(round_up(shape.columns + _WORD, _COLUMN))


def _lanes(shape: Planes) -> Lanes:
    """The columns of the matrix that stand for the outputs of each plane."""
    plane = np.arange(shape.planes)
    column = plane * _plane_step(shape) + plane * shape.size % _WORD
    return Lanes.of(
        shape.planes, column=column, size=shape.columns, first=plane * shape.columns, outputs=shape.columns
    )


def _matrix_columns(shape: Planes) -> int:
    """The columns of the matrix, up to the last output of the last plane."""
    return int(_lanes(shape).column[-1]) + shape.columns


def _late_rows(first_row: Ints, rows: Ints) -> Ints:
    """How many of so many `rows` from `first_row` on are late: those with an odd number."""
    return (first_row + rows) // _WORD - first_row // _WORD


def _tasks(tiles: Ints, shape: Planes, factor: int, width: int) -> Boxes:
    """Each task's box, as it lies once its rows are in line. The tasks of a piece are neighbours."""
    columns = int(round_up(_matrix_columns(shape), _COLUMN))
    bands, pieces = ceil_div(shape.rows, factor), ceil_div(columns, width)
    if bands * pieces > len(tiles) or (pieces + shape.planes) * shape.rows > MAX_PARCELS:
        raise UnsuitedError(f"lined-up rows of {factor} by {width} need too many tiles or transfers")
    piece, band = np.indices((pieces, bands)).reshape(2, -1)
    return Boxes.of(
        len(piece),
        tile=tiles[: len(piece)],
        out=piece * width,
        row=band * factor,
        r=np.minimum(factor, shape.rows - band * factor),
        b=np.minimum(width, columns - piece * width),
        sr=width + _COLUMN,
    )


def _places(shape: Planes, lanes: Lanes, tasks: Boxes, factor: int, width: int) -> Strided:
    """Where each task's early and late rows of each plane arrive. The late ones go to the second buffer."""
    plane, lo, hi = cut_every(lanes.column, lanes.column + lanes.size, width)
    bands = ceil_div(shape.rows, factor)
    strip, band, nth = np.indices((len(plane), bands, _WORD)).reshape(3, -1)
    plane, lo, hi = plane[strip], lo[strip], hi[strip]
    task = tasks[lo // width * bands + band]
    row = task.row + nth
    is_late = row % _WORD
    rows_before = np.where(is_late, 0, _late_rows(task.row, task.r))
    places = Strided.of(
        len(row),
        tile=task.tile,
        buffer=is_late,
        lo=plane * shape.size + row * shape.columns + lo - lanes.column[plane],
        size=hi - lo,
        at=rows_before * task.sr + lo - task.out + is_late,
        pitch=task.sr,
        count=ceil_div(task.r - nth, _WORD),
        group=strip,
    )
    return places[places.count > 0]


def offers(shortlist: Shortlist) -> Iterable[Offer]:
    """The most promising sizes, for input that cannot travel row by row."""
    if shortlist.raw_travels:
        return []
    most = shortlist.space.problem.effort.regroupings
    return best_few(shortlist.offers(_offers), most, "regroupings")


def _offers(space: SearchSpace) -> Iterator[Offer]:
    """For each number of bands, the least width that the tiles allow."""
    problem, spec = space.problem, first_spec(space.problem)
    if not may_use_planes(space) or (shape := _odd_planes(problem)) is None:
        return
    factor = np.unique(ceil_div(shape.rows, np.arange(1, min(space.tiles, shape.rows // 2) + 1)))
    factor = factor[factor <= space.fan_in]
    bands = ceil_div(shape.rows, factor)
    columns = _matrix_columns(shape)
    width = round_up(ceil_div(columns, space.tiles // bands), _COLUMN)
    if not len(factor):
        return

    outputs = np.maximum(width * shape.columns // _plane_step(shape) - _COLUMN, 1)
    moving = np.maximum(problem.input_bytes.max(), factor * outputs * spec.src.size)
    copying = copy_lower_bound(spec, (factor // _WORD - 1) * (width + _COLUMN) + width)
    compute = copying + kernel_lower_bound(spec.unfinished, factor, width) - DOMINANCE_SLACK
    left = after_first_stage(space, bands, outputs)
    bounds = BandBounds(space, shape, factor, width, moving, compute, left, partial(_strips, shape))
    too_fine = (ceil_div(columns, width) + shape.planes - 1) * shape.rows > problem.effort.word_transfers
    for n in range(len(factor)):
        start = LinedUp(int(factor[n]), int(width[n]))
        cut_off = "word_transfers" if too_fine[n] else None
        closer = partial(bounds.with_links, n)
        yield Offer(
            start, float(bounds.without_links[n]), cut_off=cut_off, closer=closer, factor=start.factor
        )


def _strips(shape: Planes, width: int) -> tuple[Ints, Ints, Ints]:
    """What each piece has of each plane: the piece, the first output, and the end of the outputs."""
    lanes = _lanes(shape)
    plane, lo, hi = cut_every(lanes.column, lanes.column + lanes.size, width)
    to_output = (lanes.first - lanes.column)[plane]
    return lo // width, lo + to_output, hi + to_output
