"""Applies a statistic to a tensor: each element with the number of its set, as in x − mean.

Where a set is a row of memory, a broadcast vertex reads one number for each row. Where sets are columns, as
the channels of NHWC are, a binary vertex pairs each row with the vector of numbers. That vector is repeated
until it fills whole aligned words, and further if the rows are many and short:

    x        a0 b0 c0 a1 b1 c1 a2 b2 c2 a3 b3 c3 | a4 b4 c4 ...
    numbers  a  b  c  a  b  c  a  b  c  a  b  c  | the same again

In half, the `vector` vertex can take many such rows at once. It is quicker for each element, but a worker
must take at least two whole rows.
"""

import math

import numpy as np

from ...model.target import Target
from ...vertices.counting import round_up
from ...vertices.specs import Kind, VertexOp
from ...vertices.table import VertexVariant
from ..builder.aligning import copy_strips, located
from ..builder.builder import Builder
from ..builder.maps import common_grain, quickest_vertex, sweep_of
from ..builder.placed import Placed
from ..builder.sweeps import ElementStrips, grain_of
from ..layout.boxes import Boxes
from ..layout.ranges import Ranges
from ..support.intervals import overlaps
from ..support.tables import Ints, Mask, expand, highest, ints, unique
from .tensors import Tensor, aligned_boxes

_MANY_ROWS = 64  # from so many rows on, copies of the vector save more starts of vertices than they cost
_COPIES_FOR_TWO_PASSES = 24  # short copies that take about as long as starting two passes
_NUMBERS_FOR_A_COPY = 16  # whose casts and longer journey take about as long as one short copy


def askew(target: Target, x: Tensor, pad_rows: bool) -> Mask:
    """Which boxes lie so that some vertex would start between two grains."""
    grain, boxes = common_grain(target, x.dtype), x.boxes
    misplaced: Mask = (boxes.at % grain != 0) | (boxes.sa != aligned_boxes(boxes, grain, pad_rows, 0).sa)
    return misplaced


def realigned(builder: Builder, x: Tensor, which: Mask, pad_rows: bool) -> tuple[Builder, Tensor]:
    """The tensor after `which` of its boxes are copied to aligned places."""
    if not which.any():
        return builder, x
    builder, dst = builder.with_buffer(x.dtype)
    old = x.boxes[which]
    new = aligned_boxes(old, common_grain(builder.target, x.dtype), pad_rows, dst)
    by_plane = new.sa != old.sa
    length = np.where(by_plane, old.r * old.b, x.extents.size[which])
    builder = copy_strips(builder, _strips(old, new, np.where(by_plane, old.a, 1), length), x.dtype)
    data = x.boxes.data.copy()
    data[:, which] = new.data
    return builder, x.in_boxes(Boxes(data), x.dtype)


def with_padded_rows(builder: Builder, x: Tensor) -> tuple[Builder, Tensor]:
    """The tensor with every row aligned. If its sets are split, all of it goes into one buffer."""
    x = x.with_planes_apart(common_grain(builder.target, x.dtype))
    which = askew(builder.target, x, pad_rows=True)
    if x.splits_sets and which.any():
        which = np.ones_like(which)
    return realigned(builder, x, which, pad_rows=True)


def scatters_in_half(statistic: Ranges, x: Tensor) -> bool:
    """Whether halves in these runs would reach some tile in so many pieces that floats are quicker.

    A run that ends inside a word leaves a gap where it arrives. Columns need their numbers as one vector, so
    each piece then takes a copy of its own. Floats leave no gap, but must be cast at both ends.
    """
    if (x.boxes.b == 1).all():
        return False
    holders = x.holders
    gaps = unique(statistic.hi[(statistic.at | statistic.size) % 2 == 1])
    pieces = gaps.searchsorted(holders.hi) - gaps.searchsorted(holders.lo, "right")
    spared = np.bincount(holders.tile, pieces - holders.size / _NUMBERS_FOR_A_COPY)
    return bool(spared.max() > _COPIES_FOR_TWO_PASSES)


def vector_variant(target: Target, op: VertexOp, x: Tensor) -> VertexVariant | None:
    """The target's vector vertex for this step, if it has one that can take some of the tensor."""
    variants = target.vertex_table.variants(Kind.VECTOR, op, x.dtype, x.dtype)
    return next((variant for variant in variants if _vector_rows(target, variant, x.boxes)[1].any()), None)


def applied(
    builder: Builder, op: VertexOp, x: Tensor, statistic: Placed, pad_rows: bool, by_vector: bool
) -> tuple[Builder, Tensor]:
    """Adds `op` of each element and its set's number, which the element's tile must have."""
    target = builder.target
    grain = common_grain(target, x.dtype)
    x = x.with_planes_apart(grain)
    in_rows = x.boxes.b == 1
    ways = [
        (quickest_vertex(target, kind, op, x.dtype, x.dtype, int(x.extents.size.max())), these, strips_of)
        for kind, these, strips_of in ((Kind.BROADCAST, in_rows, _rows), (Kind.BINARY, ~in_rows, _columns))
        if these.any()
    ]
    if any(variant.source_grain > 1 for variant, _, _ in ways):
        builder, x = realigned(builder, x, askew(target, x, pad_rows), pad_rows)
    builder, dst = builder.with_buffer(x.dtype)
    result = aligned_boxes(x.boxes, grain, pad_rows, dst)
    vector = vector_variant(target, op, x) if by_vector else None
    for variant, these, strips_of in ways:
        src, into = x.boxes[these].simplified(), result[these].simplified()
        if vector and variant.kind is Kind.BINARY:
            builder, src, into = _by_vector(builder, vector, src, into, statistic)
        if len(src):
            builder, strips = strips_of(builder, src, into, statistic)
            builder = builder.then(sweep_of(variant, strips))
    return builder, x.in_boxes(result, x.dtype)


def _strips(src: Boxes, dst: Boxes, rows: Ints, length: Ints) -> ElementStrips:
    """Strips that step from plane to plane of each box."""
    return ElementStrips.of(
        len(src),
        tile=src.tile,
        rows=rows,
        length=length,
        src=src.buffer,
        src_at=src.at,
        src_step=src.sa,
        dst=dst.buffer,
        dst_at=dst.at,
        dst_step=dst.sa,
    )


def _planes(boxes: Boxes, first: Ints, count: Ints | int) -> Boxes:
    return boxes.replace(at=boxes.at + first * boxes.sa, out=boxes.out + first * boxes.b, a=count)


def _rows(builder: Builder, src: Boxes, dst: Boxes, statistic: Placed) -> tuple[Builder, ElementStrips]:
    """A box is cut where its numbers go on in another place, unless a row would then start askew."""
    grain, runs = common_grain(builder.target, statistic.dtype), statistic.runs
    box, run = overlaps(*src.outputs.keyed(), *runs.keyed())
    first = np.maximum(runs.lo[run] - src.out[box], 0)
    end = np.minimum(runs.hi[run] - src.out[box], src.a[box])
    uncut = highest(box, first * dst.sa[box] % grain, len(src))[box] > 0
    kept = ~uncut | (first == 0)
    count = (np.where(uncut, src.a[box], end) - first)[kept]
    src = _planes(src[box[kept]], first[kept], count)
    dst = _planes(dst[box[kept]], first[kept], count)
    builder, numbers = located(builder, statistic, src.outputs, np.ones(len(src), np.int64), 1)
    strips = _strips(src, dst, src.a, src.r)
    return builder, strips.replace(other=numbers.buffer, other_at=numbers.at, other_step=1)


def rows_in_a_vertex(boxes: Boxes, grain: int) -> Ints:
    """How many rows of columns one binary vertex takes, and so how often their numbers are repeated."""
    times = np.where((boxes.r < _MANY_ROWS) | (boxes.b > boxes.r), 1, ints(np.sqrt(boxes.r / 5)))
    return ints(np.minimum(round_up(times, grain // np.gcd(boxes.b, grain)), boxes.r))


def _columns(builder: Builder, src: Boxes, dst: Boxes, statistic: Placed) -> tuple[Builder, ElementStrips]:
    """A strip runs down the rows of one plane. Where aligned planes outnumber rows, it runs across them."""
    grain = common_grain(builder.target, statistic.dtype)
    across = (src.a > src.r) & (src.b % grain == 0)
    box, nth = expand(np.where(across, src.r, src.a))
    across = across[box]

    def line_of(boxes: Boxes) -> Boxes:
        """Row `nth` of all planes for a strip that runs across, and else plane `nth`."""
        planes = _planes(boxes, np.where(across, 0, nth), np.where(across, boxes.a, 1))
        return planes.replace(at=boxes.at + nth * np.where(across, boxes.b, boxes.sa))

    src, dst = line_of(src[box]), line_of(dst[box])
    times = np.where(across, 1, rows_in_a_vertex(src, grain))
    builder, numbers = located(builder, statistic, src.outputs, times, grain)
    length = times * src.b
    rows = np.where(across, src.a, src.r // times)
    strips = _strips(src, dst, rows, length).replace(
        src_step=np.where(across, src.sa, length),
        dst_step=np.where(across, dst.sa, length),
        other=numbers.buffer,
        other_at=numbers.at,
        other_step=np.where(across, src.b, 0),
    )
    rest = np.where(across, 0, src.r % times * src.b)
    ends = strips.replace(rows=1, length=rest, src_at=src.at + rows * length, dst_at=dst.at + rows * length)
    return builder, ElementStrips.concat([strips, ends[rest > 0]])


def _vector_rows(target: Target, variant: VertexVariant, boxes: Boxes) -> tuple[Ints, Ints]:
    """How many of a plane's rows make one row of the vector vertex, and how many of those it can take."""
    grain = math.lcm(grain_of(variant), variant.column, common_grain(target, variant.src))
    times = grain // np.gcd(boxes.b, grain)
    rows = boxes.r // (times * variant.min_rows) * variant.min_rows
    fits = (boxes.b > 1) & (times * boxes.b <= variant.max_outputs)
    return times, np.where(fits, rows, 0)


def _by_vector(
    builder: Builder, variant: VertexVariant, src: Boxes, dst: Boxes, statistic: Placed
) -> tuple[Builder, Boxes, Boxes]:
    """Adds the vector vertex for the rows that it can take, and returns the boxes of the other rows."""
    times, rows = _vector_rows(builder.target, variant, src)
    box, plane = expand(np.where(rows > 0, src.a, 0))
    planes, into = _planes(src[box], plane, 1), _planes(dst[box], plane, 1)
    builder, numbers = located(builder, statistic, planes.outputs, times[box], grain_of(variant))
    length = times[box] * planes.b
    strips = _strips(planes, into, rows[box], length)
    strips = strips.replace(src_step=length, dst_step=length, other=numbers.buffer, other_at=numbers.at)
    taken = times * rows
    src, dst = (
        boxes.replace(at=boxes.at + taken * boxes.b, r=boxes.r - taken)[taken < boxes.r]
        for boxes in (src, dst)
    )
    return builder.then(sweep_of(variant, strips)), src, dst
