"""Partials that are ready to travel, seen as one matrix with a column per output that is still open.

Tiles hold boxes of partials for overlapping runs of outputs. Each box gets the lowest row in which it meets
no other, and the outputs that are finished drop out of the numbering:

    outputs  0 1 2 3 4 5 6 7 8          columns  0 1 2 3 4
    tile 0       a a a                  row 0    a a a c c
    tile 1       b b b     b b    ->    row 1    b b b b b
    tile 2                 c c
"""

from dataclasses import KW_ONLY, dataclass, replace
from heapq import heappop, heappush
from itertools import takewhile

import numpy as np

from ...vertices.counting import round_up
from ...vertices.specs import Kind
from ..builder.builder import Builder, InOrder
from ..builder.packing import packed
from ..builder.placed import Placed
from ..builder.program import Pass, stage_costs
from ..kernels.calls import Calls
from ..kernels.copies import copy_into_rows
from ..kernels.specs import KernelSpec, per_word
from ..layout.boxes import Boxes, dense
from ..layout.ranges import APART, Numberings, Ranges, Renumbering
from ..support.intervals import clusters
from ..support.tables import Column, Ints, Mask, Rows, classes, expand, highest, offsets, total
from .lanes import Lanes


class Slots(Rows):
    """The matrix's columns `lo` to `hi` are those of `piece` from its column `at` on."""

    piece = Column()
    lo = Column()
    hi = Column()
    at = Column()

    @property
    def end(self) -> Ints:
        """The column of its piece at which each slot ends."""
        return self.at + self.hi - self.lo

    def cut(self, parent: Ints, lo: Ints, hi: Ints) -> "Slots":
        """The parts `lo` to `hi` of the slots `parent`."""
        whole = self[parent]
        return whole.replace(lo=lo, hi=hi, at=whole.at + lo - whole.lo)


@dataclass(frozen=True, eq=False)
class PartialMatrix(Placed):
    """Partials in a matrix of `depth` rows and `columns` columns. A cell that no box has is the identity.

    Boxes are cut for the exchange in whole words, which lie along the rows of the matrix, or with `down`
    along its columns. With `lanes`, an output may have several columns. If those are `folded`, the next stage
    takes each run of them as one piece, and merges its laps. Otherwise they are words of raw input, and that
    stage's partials are sorted by output.
    """

    _: KW_ONLY
    spec: KernelSpec
    depth: int
    columns: int
    raw: bool = False
    down: bool = False
    lanes: Lanes | None = None
    folded: bool = False

    @property
    def word(self) -> int:
        """Elements in a word."""
        return per_word(self.spec.src)

    def held(self, tiles: int) -> Ints:
        """Bytes that each tile sends when the whole matrix travels."""
        width, depth = self.boxes.width, self.boxes.depth
        size = width * round_up(depth, self.word) if self.down else depth * round_up(width, self.word)
        return total(self.boxes.tile, size * self.spec.src.size, tiles)

    def spans(self, outputs: Ranges) -> Ranges:
        """The columns that each tile must receive to compute its `outputs`: whole words of them."""
        word = 1 if self.down else self.word
        # Many tiles may want the same outputs, so each different range is looked up only once.
        first, kind = classes(outputs.lo, outputs.hi)
        columns = self.as_columns(outputs.take(first, tile=np.arange(len(first))))
        columns = columns.replace(lo=columns.lo // word * word, hi=round_up(columns.hi, word)).united()
        counts = np.bincount(columns.tile, minlength=len(first))
        wanted, nth = expand(counts[kind])
        return columns.take(
            (counts.cumsum() - counts)[kind[wanted]] + nth, tile=outputs.tile[wanted]
        ).united()


def hold(
    builder: Builder,
    spec: KernelSpec,
    boxes: Boxes,
    numberings: Numberings = (),
    flush: bool = False,
    early: bool = False,
) -> tuple[Builder, PartialMatrix]:
    """Simple boxes of partials as a matrix. A pass is added if some must be copied onto whole words.

    With `flush`, padding that is written anyway runs on to the next box, which leaves fewer holes to fill.
    If it may be `early`, that work may go to idle workers of the passes before, which takes more memory.
    """
    word = per_word(spec.src)
    boxes, numbering, columns = close_gaps(boxes.by_row(), word)
    ready = rows_on_words(boxes, numbering, word)
    if not ready.all():
        builder, dst = builder.with_buffer(spec.src)
        runs = boxes[~ready].runs()
        lead = runs.lo % word
        length = round_up(lead + runs.size, word)
        if flush:
            room = _room(runs.lo - lead, length, boxes[ready], numbering)
            length = np.where(lead + runs.size < length, np.maximum(length, room), length)
        at = offsets(runs.tile, length)
        # What follows the last of a run of outputs belongs to no output, and so needs no identity.
        is_last = np.isin(runs.hi, numbering.new + numbering.size)
        written = np.where(is_last, lead + runs.size, length)
        copying = copy_into_rows(spec, runs, spec.src, dst, at, lead, written)
        if early and not spec.byte_price:
            builder = _with_early_copy(builder, copying)
        else:
            builder = builder.with_passes([copying])
        moved = dense(len(runs), (1, 1, 1, 1, length), tile=runs.tile, buffer=dst, at=at, out=runs.lo - lead)
        boxes = Boxes.concat([boxes[ready], moved])
    boxes = boxes.replace(row=stack_rows(boxes.out, boxes.out + boxes.width))
    depth = int(boxes.row.max()) + 1
    return builder, PartialMatrix(
        spec.src, boxes, (*numberings, numbering), spec=spec, depth=depth, columns=columns
    )


def _with_early_copy(builder: Builder, copying: Calls) -> Builder:
    """The builder after a pass of fills and casts, or after the same work packed into the passes before it.

    The fills need nothing, and casts of what those passes do not write need only the fills.
    """
    last = builder.with_passes([copying])
    passes = tuple(takewhile(lambda task: isinstance(task, Pass), reversed(builder.steps)))[::-1]
    if not passes:
        return last
    earlier = builder.tasks[: -len(passes)]
    fills = copying.kind == Kind.FILL
    of_input = ~fills & ~np.isin(copying.src, [buffer for one in passes for buffer in one.writes])

    def with_early(casts: Mask) -> Builder:
        beside = builder.branch().with_passes([copying[fills], copying[casts]]).steps
        together = packed(builder.branch().then(InOrder(passes), InOrder(beside)))
        return replace(builder, tasks=(*earlier, *together.steps)).with_passes([copying[~fills & ~casts]])

    def cycles(option: Builder) -> int:
        return stage_costs(builder.target, ([step] for step in option.steps[len(earlier) :]))[0].cycles

    options = [last]
    if fills.any():
        options.append(with_early(np.zeros_like(fills)))
    if of_input.any():
        options.append(with_early(of_input))
    return min(options, key=cycles)


def group_depths(partials: Boxes, row: Ints) -> tuple[Ints, Ints]:
    """For boxes of one `row` each: each one's cluster of overlapping boxes, and each cluster's depth."""
    cluster, first, _ = clusters(partials.out, partials.out + partials.width)
    return cluster, highest(cluster, row + 1, len(first))


def groups_by_depth(partials: Boxes, splits: tuple[int, ...]) -> list[Boxes]:
    """The partials of each group of outputs. Group n has the clusters that are up to `splits[n]` deep."""
    if not splits or not len(partials):
        return [partials] * (len(splits) + 1)
    rows = partials.by_row()
    cluster, depth = group_depths(rows, stack_rows(rows.out, rows.out + rows.width))
    group = np.searchsorted(splits, depth)[cluster]
    return [rows[group == number] for number in range(len(splits) + 1)]


def _room(lo: Ints, length: Ints, others: Boxes, numbering: Renumbering) -> Ints:
    """How long each interval may grow within its run of outputs, once stacked with the `others`."""
    begin = np.append(others.out, lo)
    row = stack_rows(begin, begin + np.append(others.width, length))
    # On one line for all rows, an interval may grow up to the next one that begins.
    place = row * APART + begin
    mine = place[len(others) :]
    places = np.sort(np.append(place, np.iinfo(np.int64).max))
    end = (numbering.new + numbering.size)[np.searchsorted(numbering.new, lo, "right") - 1]
    room: Ints = np.minimum(places[np.searchsorted(places, mine, "right")] - mine, end - lo)
    return room


def stack_rows(lo: Ints, hi: Ints) -> Ints:
    """Gives each interval the lowest row in which it meets no other, and so uses the fewest rows."""
    member, first, end = clusters(lo, hi)
    if (lo == first[member]).all() and (hi == end[member]).all():
        return offsets(member, np.ones(len(lo), np.int64))
    order = lo.argsort(kind="stable")
    by_end = hi[order].argsort(kind="stable")
    ending = by_end.tolist()
    ended = 0
    used = 0
    rows: list[int] = []
    free: list[int] = []
    for over in hi[order][by_end].searchsorted(lo[order], "right").tolist():
        while ended < over:  # these intervals have ended before the next one begins
            heappush(free, rows[ending[ended]])
            ended += 1
        if free:
            rows.append(heappop(free))
        else:
            rows.append(used)
            used += 1
    placed = np.empty(len(lo), np.int64)
    placed[order] = rows
    return placed


def close_gaps(boxes: Boxes, word: int) -> tuple[Boxes, Renumbering, int]:
    """Renumbers the outputs to close the gaps, and to start each cluster of overlapping boxes on a word.

    Returns the boxes, the renumbering, and the number of columns.
    """
    member, lo, hi = clusters(boxes.out, boxes.out + boxes.width)
    padded = round_up(hi - lo, word)
    new = np.cumsum(padded) - padded
    if (new != lo).any():
        boxes = boxes.replace(out=boxes.out + (new - lo)[member])
    return boxes, Renumbering(lo, new, hi - lo), int(new[-1] + hi[-1] - lo[-1])


def rows_on_words(boxes: Boxes, numbering: Renumbering, word: int) -> Mask:
    """Which boxes have every row on whole words, in memory and in the matrix. Padding may end a row."""
    if word == 1:
        return np.ones(len(boxes), bool)
    end = boxes.out + boxes.width
    one_run = boxes.p * boxes.a == 1
    rows = ((boxes.r == 1) | (boxes.sr % word == 0)) & ((one_run & (boxes.q == 1)) | (boxes.sa % word == 0))
    ends = (boxes.b % word == 0) | (one_run & np.isin(end, numbering.new + numbering.size))
    ready: Mask = (boxes.at % word == 0) & (boxes.out % word == 0) & rows & ends
    return ready
