"""Boxes: the pieces of a tensor that the planner works with, found by interval arithmetic.

A reduction is seen as a matrix with a column per output and a row per input of that output. A box is a
rectangle of that matrix, lying on one tile.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from ...vertices.counting import Count, round_up
from ..problem.reduction import Reduction
from ..support.intervals import cut_every
from ..support.limits import MAX_RANGES, require_within
from ..support.tables import Column, Ints, Rows, expand, offsets, starts
from .ranges import Ranges

LEVELS = 5
"""A box has this many dimensions, kept and reduced in turn, the innermost kept."""


class Boxes(Rows):
    """Arrays of shape (p, q, a, r, b) whose dimensions q and r are reduced.

    A box holds q·r rows, from `row` on, of the p·a·b outputs from `out` on. Most boxes are *simple*:
    p = q = 1, and their a and r may have any strides, `sa` and `sr`. All others are dense.
    """

    tile = Column()
    buffer = Column()
    at = Column()
    out = Column()
    row = Column()
    p = Column(1)
    q = Column(1)
    a = Column(1)
    r = Column(1)
    b = Column(1)
    sa = Column()
    sr = Column()

    @cached_property
    def width(self) -> Ints:
        """Outputs of each box."""
        return self.p * self.a * self.b

    @cached_property
    def depth(self) -> Ints:
        """Partials that each box has of each of its outputs."""
        return self.q * self.r

    @property
    def outputs(self) -> Ranges:
        """The outputs of each box, at the place of its first row."""
        hi = self.out + self.width
        return Ranges.of(len(self), tile=self.tile, lo=self.out, hi=hi, buffer=self.buffer, at=self.at)

    def address(self, row: Count, column: Count) -> Ints:
        """Where an element of each box lies; `row` and `column` count from the box's corner."""
        (q, r), (pa, b) = divmod(row, self.r), divmod(column, self.b)
        p, a = divmod(pa, self.a)
        place: Ints = self.at + ((p * self.q + q) * self.a + a) * self.sa + r * self.sr + b
        return place

    def tidied(self) -> "Boxes":
        """The same boxes with every dimension of size 1 merged away."""
        p, q, a, r, b, sa, sr = self.p, self.q, self.a, self.r, self.b, self.sa, self.sr
        if (p * q).max(initial=1) > 1:
            no_r, no_a = (q > 1) & (r == 1), (q > 1) & (a == 1)
            simple = no_r | no_a | (q == 1)
            b, r = np.where(no_r, a * b, b), np.where(no_r | no_a, q * r, r)
            a = np.where(no_r | no_a, p, np.where(simple, p * a, a))
            sa, sr = np.where(q > 1, r * b, sa), np.where(q > 1, b, sr)
            p, q = np.where(simple, 1, p), np.where(simple, 1, q)
        one_run = (r == 1) & (sa == b)
        a, b = np.where(one_run, 1, a), np.where(one_run, a * b, b)
        sa, sr = np.where(a == 1, r * b, sa), np.where(r == 1, b, sr)
        return self.replace(p=p, q=q, a=a, r=r, b=b, sa=sa, sr=sr)

    def simplified(self) -> "Boxes":
        """The same elements as simple boxes: one per index of p and q."""
        require_within("boxes of the layout", int((self.p * self.q).sum()), MAX_RANGES)
        parent, nth = expand(self.p * self.q)
        whole = self[parent]
        row, column = nth % whole.q * whole.r, nth // whole.q * whole.a * whole.b
        return whole.replace(
            at=whole.address(row, column), out=whole.out + column, row=whole.row + row, p=1, q=1
        )

    def by_row(self) -> "Boxes":
        """A box for each row of these simple boxes."""
        if self.r.max(initial=1) == 1:
            return self.tidied()
        parent, row = expand(self.r)
        return self.replace(r=1).tidied().take(parent, at=self.at[parent] + row * self.sr[parent])

    def runs(self) -> Ranges:
        """The stretches of memory that these boxes of one row consist of."""
        parent, a = expand(self.a)
        b, at = self.b[parent], self.at[parent] + a * self.sa[parent]
        lo = self.out[parent] + a * b
        return Ranges.of(len(lo), tile=self.tile[parent], lo=lo, hi=lo + b, buffer=self.buffer[parent], at=at)

    def columns_of(self, lo: Ints, hi: Ints) -> "Boxes":
        """The columns `lo` to `hi` of each simple box, counted from its corner: up to three boxes each."""
        b = self.b
        head = np.minimum(round_up(lo, b), hi)
        tail = np.maximum(hi // b * b, head)
        parts = []
        for begin, end in ((lo, head), (head, tail), (tail, hi)):
            narrow = np.minimum(end - begin, b)
            a = (end - begin) // np.maximum(narrow, 1)
            if (some := a > 0).any():
                at, out = self.address(0, begin)[some], (self.out + begin)[some]
                parts.append(self.take(some, at=at, out=out, a=a[some], b=narrow[some]))
        return Boxes.concat(parts).tidied()


def levels(sizes: Sequence[Count], reduced: Sequence[bool]) -> list[Count]:
    """Merges neighbouring axes of one kind, and pads with 1s to at least `LEVELS` that end in a kept one."""
    merged: list[Count] = [1]
    for size, is_reduced in zip(sizes[::-1], reduced[::-1], strict=True):
        if np.all(size == 1):
            continue
        if is_reduced == (len(merged) % 2 == 0):
            merged[-1] = merged[-1] * size
        else:
            merged.append(size)
    return [1] * (LEVELS - len(merged)) + merged[::-1]


def corner(flat: Ints, dims: Sequence[Count]) -> tuple[Ints, Ints]:
    """The (row, output) of each flat index into `dims`, which come from `levels`."""
    place: list[Count] = [0, 0]
    span: list[Count] = [1, 1]
    for level, size in enumerate(dims[::-1]):
        flat, index = divmod(flat, size)
        place[level % 2] = place[level % 2] + index * span[level % 2]
        span[level % 2] = span[level % 2] * size
    return place[1], place[0]


def dense(length: int, shape: Sequence[Count], **columns: Count) -> Boxes:
    """Dense boxes whose (p, q, a, r, b) is `shape`."""
    p, q, a, r, b = shape
    return Boxes.of(length, p=p, q=q, a=a, r=r, b=b, sa=r * b, sr=b, **columns).tidied()


def cut(reduction: Reduction, ranges: Ranges, rotate: bool = False) -> Boxes:
    """Cuts the ranges of an input mapping into boxes.

    A range that starts or ends inside a row gives a box for each broken row. With `rotate`, it is cut
    lengthways at those two columns instead, so that each output is in one box only.
    """
    runs = ranges.replace(buffer=0, at=offsets(ranges.tile, ranges.size))
    return cut_runs(reduction, runs.joined(in_memory=True), rotate)


def cut_runs(reduction: Reduction, ranges: Ranges, rotate: bool = False) -> Boxes:
    """The same for ranges that have their places in memory already."""
    dims = levels(reduction.shape, [axis in reduction.axes for axis in range(len(reduction.shape))])
    shape = dims[-LEVELS:]
    block = math.prod(shape)
    require_within("boxes of the layout", reduction.elements // block, MAX_RANGES)
    ranges = ranges.narrowed(*cut_every(ranges.lo, ranges.hi, block))

    def boxes(source: Ranges, first: Ints, sizes: Sequence[Count]) -> Boxes:
        row, out = corner(first, dims)
        at = source.at + first - source.lo
        return dense(len(source), sizes, tile=source.tile, buffer=source.buffer, at=at, row=row, out=out)

    found = []
    if rotate:
        plane, b = shape[-2] * shape[-1], shape[-1]
        head = np.minimum(round_up(ranges.lo, plane), ranges.hi)
        tail = np.maximum(ranges.hi // plane * plane, head)
        every = np.arange(len(ranges))
        for lo, hi in ((ranges.lo, head), (tail, ranges.hi)):
            edges = [0 * lo, np.minimum(lo % b, hi % b), np.maximum(lo % b, hi % b), 0 * lo + b]
            for left, right in pairwise(edges):
                first = left + round_up(lo - left, b)
                rows = (hi - first + b - 1) // b
                some = (rows > 0) & (right > left)
                strips = boxes(ranges[some], first[some], (1, 1, 1, rows[some], (right - left)[some]))
                found.append(strips.replace(sr=b).tidied())
        ranges = ranges.narrowed(every, head, tail)
    lo, hi = ranges.lo, ranges.hi
    strides = [math.prod(shape[level + 1 :]) for level in range(LEVELS)]
    # Finish the broken row, then the broken plane and so on; then take the largest boxes that still fit.
    for level, rising in [
        *((n, True) for n in range(LEVELS - 1, 0, -1)),
        *((n, False) for n in range(LEVELS)),
    ]:
        stride = strides[level]
        if shape[level] == 1 and level > 0:
            continue
        end = round_up(lo, stride * shape[level]) if rising else hi // stride * stride
        some = (lo < end) & (end <= hi) & (lo % stride == 0)
        if some.any():
            count = ((end - lo) // stride)[some]
            found.append(boxes(ranges[some], lo[some], [1] * level + [count] + shape[level + 1 :]))
            lo = np.where(some, end, lo)
    whole = Boxes.concat(found)
    return whole[np.lexsort((whole.at, whole.buffer, whole.tile))]


def merged(boxes: Boxes) -> Boxes:
    """Fewer, larger boxes for work on the tiles: `row` no longer means anything.

    Rows of the same outputs that are evenly spaced in memory become one box, and so do equal boxes of
    consecutive outputs.
    """
    boxes = boxes[np.lexsort((boxes.at, boxes.b, boxes.out, boxes.tile))]
    flat = (boxes.q == 1) & (boxes.a == 1)
    step = np.diff(boxes.at, prepend=0)
    alike = ~starts(boxes.tile, boxes.out, boxes.b) & flat & np.roll(flat, 1)
    packed = boxes.sr == boxes.b
    stacked = alike & packed & np.roll(packed, 1) & (step == np.roll(boxes.r * boxes.b, 1))
    lone = (boxes.r == 1) & ~stacked & ~np.roll(stacked, -1)
    spaced = alike & lone & np.roll(lone, 1)
    spaced &= ~np.roll(spaced, 1) | (step == np.roll(step, 1))
    first = np.flatnonzero(~(stacked | spaced))
    stride = np.where(np.roll(spaced, -1), np.roll(step, -1), boxes.sr)
    boxes = boxes.replace(sr=stride)[first].replace(r=np.add.reduceat(boxes.r, first)).tidied()

    boxes = boxes[np.lexsort((boxes.at, boxes.tile))]
    whole = (boxes.q == 1) & (boxes.sr == boxes.b) & (boxes.sa == boxes.r * boxes.b)
    follows = (
        ~starts(boxes.tile, boxes.r, boxes.b, boxes.at - boxes.out * boxes.r) & whole & np.roll(whole, 1)
    )
    first = np.flatnonzero(~(follows & (boxes.out == np.roll(boxes.out + boxes.width, 1))))
    return boxes[first].replace(a=np.add.reduceat(boxes.a, first)).tidied()


def deal(boxes: Boxes, rounds: int, which: int, widest: int, grain: int = 8) -> Boxes:
    """The share of round number `which`, when runs of outputs are dealt out to `rounds` rounds in turn.

    The runs are so short that each round gets its share of a box that is `widest` wide, and are multiples of
    `grain` if they are that long.
    """
    if rounds == 1:
        return boxes
    if widest < 8 * rounds:  # narrow boxes stay whole where there are enough of them
        widest = max(widest, min(widest * rounds, int((boxes.out + boxes.width).max())))
    run = -(-widest // rounds)
    run = round_up(run, min(grain, 1 << (run.bit_length() - 1)))
    boxes = boxes.simplified()
    parent, lo, hi = cut_every(boxes.out, boxes.out + boxes.width, run)
    mine = lo // run % rounds == which
    whole = boxes[parent[mine]]
    return whole.columns_of(lo[mine] - whole.out, hi[mine] - whole.out)
