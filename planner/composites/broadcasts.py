"""Applies a statistic to a tensor: each element with the number of its set, as in x − mean.

Where a set is a row of memory, a broadcast vertex reads one number for each row. Where sets are columns, as
the channels of NHWC are, a binary vertex pairs each row with the vector of numbers. That vector is repeated
until it fills whole aligned words, and further if the rows are many and short:

    x        a0 b0 c0 a1 b1 c1 a2 b2 c2 a3 b3 c3 | a4 b4 c4 ...
    numbers  a  b  c  a  b  c  a  b  c  a  b  c  | the same again
"""

import numpy as np

from ...model.target import Target
from ...vertices.counting import round_up
from ...vertices.specs import Kind, VertexOp
from ..builder.aligning import copy_strips, located
from ..builder.builder import Builder
from ..builder.maps import common_grain, quickest_vertex, sweep_of
from ..builder.placed import Placed
from ..builder.sweeps import ElementStrips
from ..layout.boxes import Boxes
from ..support.intervals import overlaps
from ..support.tables import Ints, Mask, expand, highest, ints
from .tensors import Tensor, aligned_boxes

_MANY_ROWS = 64  # from so many rows on, copies of the vector save more starts of vertices than they cost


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
    return realigned(builder, x, which | which.any() if x.splits_sets else which, pad_rows=True)


def applied(
    builder: Builder, op: VertexOp, x: Tensor, statistic: Placed, pad_rows: bool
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
    for variant, these, strips_of in ways:
        builder, strips = strips_of(
            builder, x.boxes[these].simplified(), result[these].simplified(), statistic
        )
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
    times = np.where((src.r < _MANY_ROWS) | (src.b > src.r) | across, 1, ints(np.sqrt(src.r / 5)))
    times = np.minimum(round_up(times, grain // np.gcd(src.b, grain)), src.r)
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
