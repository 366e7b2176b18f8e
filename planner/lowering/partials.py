"""Partials that are ready to travel, seen as one matrix with a column per output that is still open.

Tiles hold boxes of partials for overlapping runs of outputs. Each box gets the lowest row in which it meets
no other, and the outputs that are finished drop out of the numbering:

    outputs  0 1 2 3 4 5 6 7 8          columns  0 1 2 3 4
    tile 0       a a a                  row 0    a a a c c
    tile 1       b b b     b b    ->    row 1    b b b b b
    tile 2                 c c
"""

from dataclasses import KW_ONLY, dataclass
from heapq import heappop, heappush

import numpy as np

from ...vertices.counting import round_up
from ...vertices.dtypes import DType
from ..builder.placed import Placed
from ..kernels.calls import Calls, new_buffer
from ..kernels.copies import copy_into_rows
from ..kernels.specs import KernelSpec, per_word
from ..layout.boxes import Boxes, dense
from ..layout.ranges import APART, Ranges, Renumbering
from ..support.intervals import clusters, cut_every, overlaps
from ..support.tables import Column, Ints, Mask, Rows, offsets, total


class Slots(Rows):
    """The matrix's columns `lo` to `hi` are those of `piece` from its column `at` on."""

    piece = Column()
    lo = Column()
    hi = Column()
    at = Column()

    def cut(self, parent: Ints, lo: Ints, hi: Ints) -> "Slots":
        """The parts `lo` to `hi` of the slots `parent`."""
        whole = self[parent]
        return whole.replace(lo=lo, hi=hi, at=whole.at + lo - whole.lo)


class Lanes(Rows):
    """`size` columns from `column` on. They go round the `outputs` from `first`, beginning `skip` in."""

    column = Column()
    size = Column()
    first = Column()
    outputs = Column()
    skip = Column()

    def by_output(self, partials: Boxes) -> Boxes:
        """Simple boxes of these columns as rows of outputs. Any other column drops out."""
        runs = partials.by_row().runs()
        run, n = overlaps(runs.lo, runs.hi, self.column, self.column + self.size)
        runs, shift = (
            runs.narrowed(run, self.column[n], (self.column + self.size)[n]),
            (self.skip - self.column)[n],
        )
        run, lo, hi = cut_every(runs.lo + shift, runs.hi + shift, self.outputs[n])
        runs, n = runs.narrowed(run, lo - shift[run], hi - shift[run]), n[run]
        out = self.first[n] + lo % self.outputs[n]
        return dense(
            len(runs), (1, 1, 1, 1, runs.size), tile=runs.tile, buffer=runs.buffer, at=runs.at, out=out
        )


@dataclass(frozen=True, eq=False)
class PartialMatrix(Placed):
    """Partials in a matrix of `depth` rows and `columns` columns. A cell that no box has is the identity.

    Boxes are cut for the exchange in whole words, which lie along the rows of the matrix, or with `down`
    along its columns. With a `fold` (lanes, outputs), each run of so many columns has so many outputs, again
    and again; the next stage takes such a run as one piece. With `lanes`, the boxes are words of raw input,
    and an output may have several columns.
    """

    _: KW_ONLY
    spec: KernelSpec
    depth: int
    columns: int
    raw: bool = False
    down: bool = False
    fold: tuple[int, int] | None = None
    lanes: Lanes | None = None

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
        columns, word = self.as_columns(outputs), 1 if self.down else self.word
        return columns.replace(lo=columns.lo // word * word, hi=round_up(columns.hi, word)).united()


def hold_raw(spec: KernelSpec, boxes: Boxes, depth: int) -> PartialMatrix | None:
    """Raw input as a matrix, or `None` if its boxes cut through words."""
    word = per_word(spec.src)
    close, numbering, columns = packed(boxes, word)
    if _on_words(close, numbering, word).all():
        return PartialMatrix(spec.src, close, (numbering,), spec=spec, depth=depth, columns=columns, raw=True)
    ends = (boxes.r % word == 0) | ((boxes.q == 1) & (boxes.row + boxes.r == depth))
    planes = (boxes.p * boxes.q * boxes.a == 1) | (boxes.sa % word == 0)
    if (
        (boxes.b == 1) & (boxes.sr == 1) & (boxes.at % word == 0) & (boxes.row % word == 0) & ends & planes
    ).all():
        close, numbering, columns = packed(boxes, 1)
        return PartialMatrix(
            spec.src, close, (numbering,), spec=spec, depth=depth, columns=columns, raw=True, down=True
        )
    return None


def hold(
    spec: KernelSpec,
    boxes: Boxes,
    numberings: tuple[Renumbering, ...],
    buffers: list[DType],
    flush: bool = False,
) -> tuple[PartialMatrix, Calls]:
    """Simple boxes of partials as a matrix, and the pass, mostly empty, that moves some onto whole words.

    With `flush`, padding that is written anyway runs on to the next box, which leaves fewer holes to fill.
    """
    word = per_word(spec.src)
    boxes, numbering, columns = packed(boxes.by_row(), word)
    ready, calls = _on_words(boxes, numbering, word), Calls.of(0)
    if not ready.all():
        runs = boxes[~ready].runs()
        lead, dst = runs.lo % word, new_buffer(buffers, spec.src)
        length = round_up(lead + runs.size, word)
        if flush:
            room = _room(runs.lo - lead, length, boxes[ready], numbering)
            length = np.where(lead + runs.size < length, np.maximum(length, room), length)
        row = offsets(runs.tile, length)
        # What follows the last output of a run is padding. Plans under the first rules count on its fills.
        last = np.isin(runs.hi, numbering.new + numbering.size) & (spec.target.rules_version > 1)
        calls = copy_into_rows(spec, runs, spec.src, dst, row, lead, np.where(last, lead + runs.size, length))
        moved = dense(len(runs), (1, 1, 1, 1, length), tile=runs.tile, buffer=dst, at=row, out=runs.lo - lead)
        boxes = Boxes.concat([boxes[ready], moved])
    rows = stack_rows(boxes.out, boxes.out + boxes.width)
    return PartialMatrix(
        spec.src,
        boxes.replace(row=rows),
        (*numberings, numbering),
        spec=spec,
        depth=int(rows.max()) + 1,
        columns=columns,
    ), calls


def _room(lo: Ints, length: Ints, others: Boxes, numbering: Renumbering) -> Ints:
    """How long each interval may grow within its run of outputs, once stacked with the `others`."""
    begin = np.append(others.out, lo)
    row = stack_rows(begin, begin + np.append(others.width, length))
    places, mine = (
        np.sort(np.append(row * APART + begin, np.iinfo(np.int64).max)),
        row[len(others) :] * APART + lo,
    )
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
    ending, ended, used = by_end.tolist(), 0, 0
    rows: list[int] = []
    free: list[int] = []
    for over in hi[order][by_end].searchsorted(lo[order], "right").tolist():
        while ended < over:  # these intervals have ended before the next one begins
            heappush(free, rows[ending[ended]])
            ended += 1
        used += not free
        rows.append(heappop(free) if free else used - 1)
    placed = np.empty(len(lo), np.int64)
    placed[order] = rows
    return placed


def packed(boxes: Boxes, word: int) -> tuple[Boxes, Renumbering, int]:
    """Renumbers the outputs to close the gaps, and to start each run of overlapping boxes on a word."""
    member, lo, hi = clusters(boxes.out, boxes.out + boxes.width)
    padded = round_up(hi - lo, word)
    new = np.cumsum(padded) - padded
    return (
        boxes.replace(out=boxes.out + (new - lo)[member]),
        Renumbering(lo, new, hi - lo),
        int(new[-1] + hi[-1] - lo[-1]),
    )


def _on_words(boxes: Boxes, numbering: Renumbering, word: int) -> Mask:
    """Which boxes have every row on whole words, in memory and in the matrix. Padding may end a row."""
    if word == 1:
        return np.ones(len(boxes), bool)
    end = boxes.out + boxes.width
    one_run = boxes.p * boxes.a == 1
    rows = ((boxes.r == 1) | (boxes.sr % word == 0)) & ((one_run & (boxes.q == 1)) | (boxes.sa % word == 0))
    ends = (boxes.b % word == 0) | (one_run & np.isin(end, numbering.new + numbering.size))
    ready: Mask = (boxes.at % word == 0) & (boxes.out % word == 0) & rows & ends
    return ready
