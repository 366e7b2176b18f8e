"""Applies a statistic to a tensor: each element with the number of its set, as in x − mean.

Where a set is a row of memory, a broadcast vertex reads one number for each row. Where sets are columns, as
the channels of NHWC are, a binary vertex pairs each row with the vector of numbers. That vector is repeated
until it fills whole aligned words, and further if the rows are many and short:

    x        a0 b0 c0 a1 b1 c1 a2 b2 c2 a3 b3 c3 | a4 b4 c4 ...
    numbers  a  b  c  a  b  c  a  b  c  a  b  c  | the same again
"""

import numpy as np

from ...vertices.counting import round_up
from ...vertices.specs import Kind, VertexOp
from ..layout.boxes import Boxes
from ..layout.ranges import Ranges
from ..support.intervals import overlaps
from ..support.tables import Ints, Mask, expand, highest, ints
from .elementwise import Workspace
from .tasks import ElementStrips
from .values import Statistic, Tensor, packed

_MANY_ROWS = 64  # from so many rows on, copies of the vector save more starts of vertices than they cost


def askew(space: Workspace, x: Tensor, pad_rows: bool) -> Mask:
    """Which boxes lie so that some vertex would start between two grains."""
    grain, boxes = space.grain(x.dtype), x.boxes
    misplaced: Mask = (boxes.at % grain != 0) | (boxes.sa != packed(boxes, grain, pad_rows, 0).sa)
    return misplaced


def repacked(space: Workspace, x: Tensor, which: Mask, pad_rows: bool) -> Tensor:
    """The tensor after `which` of its boxes are copied to aligned places."""
    if not which.any():
        return x
    old = x.boxes[which]
    new = packed(old, space.grain(x.dtype), pad_rows, space.new_buffer(x.dtype))
    apart = new.sa != old.sa
    length = np.where(apart, old.r * old.b, x.extents.size[which])
    space.copy(_strips(old, new, np.where(apart, old.a, 1), length), x.dtype)
    data = x.boxes.data.copy()
    data[:, which] = new.data
    return x.in_boxes(Boxes(data), x.dtype)


def applied(space: Workspace, op: VertexOp, x: Tensor, statistic: Statistic, pad_rows: bool) -> Tensor:
    """`op` of each element and its set's number, which the element's tile must have."""
    x = x.with_planes_apart(space.grain(x.dtype))
    length, by_row = int(x.extents.size.max()), x.boxes.b == 1
    variants = {
        kind: space.vertex(kind, op, x.dtype, x.dtype, length)
        for kind, used in ((Kind.BROADCAST, by_row), (Kind.BINARY, ~by_row))
        if used.any()
    }
    if any(variant.source_grain > 1 for variant in variants.values()):
        x = repacked(space, x, askew(space, x, pad_rows), pad_rows)
    result = packed(x.boxes, space.grain(x.dtype), pad_rows, space.new_buffer(x.dtype))
    for kind, variant in variants.items():
        these, strips = (by_row, _rows) if kind is Kind.BROADCAST else (~by_row, _columns)
        space.sweep(
            variant, strips(space, x.boxes[these].simplified(), result[these].simplified(), statistic)
        )
    return x.in_boxes(result, x.dtype)


def _strips(src: Boxes, dst: Boxes, rows: Ints, length: Ints) -> ElementStrips:
    """Strips that step from plane to plane of each box."""
    return ElementStrips.of(
        len(src), tile=src.tile, rows=rows, length=length,
        src=src.buffer, src_at=src.at, src_step=src.sa, dst=dst.buffer, dst_at=dst.at, dst_step=dst.sa,
    )  # fmt: skip


def _planes(boxes: Boxes, first: Ints, count: Ints | int) -> Boxes:
    return boxes.replace(at=boxes.at + first * boxes.sa, out=boxes.out + first * boxes.b, a=count)


def _rows(space: Workspace, src: Boxes, dst: Boxes, statistic: Statistic) -> ElementStrips:
    """A box is cut where its numbers go on in another place, unless a row would then start askew."""
    grain, places = space.grain(statistic.dtype), statistic.places
    box, place = overlaps(*src.outputs.keyed(), *places.keyed())
    first = np.maximum(places.lo[place] - src.out[box], 0)
    end = np.minimum(places.hi[place] - src.out[box], src.a[box])
    uncut = highest(box, first * dst.sa[box] % grain, len(src))[box] > 0
    kept = ~uncut | (first == 0)
    box, first, end = box[kept], first[kept], np.where(uncut, src.a[box], end)[kept]
    src, dst = _planes(src[box], first, end - first), _planes(dst[box], first, end - first)
    numbers = space.located(statistic, src.outputs, np.ones(len(box), np.int64), 1)
    return _strips(src, dst, src.a, src.r).replace(other=numbers.buffer, other_at=numbers.at, other_step=1)


def _columns(space: Workspace, src: Boxes, dst: Boxes, statistic: Statistic) -> ElementStrips:
    """A strip runs down the rows of one plane. Where aligned planes outnumber rows, it runs across them."""
    grain = space.grain(statistic.dtype)
    across = (src.a > src.r) & (src.b % grain == 0)
    box, nth = expand(np.where(across, src.r, src.a))
    across, src, dst = across[box], src[box], dst[box]
    src, dst = (
        _planes(boxes, nth * ~across, np.where(across, boxes.a, 1)).replace(
            at=boxes.at + nth * np.where(across, boxes.b, boxes.sa)
        )
        for boxes in (src, dst)
    )
    r, b = src.r, src.b
    times = np.where((r < _MANY_ROWS) | (b > r) | across, 1, ints(np.sqrt(r / 5)))
    times = np.minimum(round_up(times, grain // np.gcd(b, grain)), r)
    numbers: Ranges = space.located(statistic, src.outputs, times, grain)
    length, rest = times * b, np.where(across, 0, r % times * b)
    rows = np.where(across, src.a, r // times)
    strips = _strips(src, dst, rows, length).replace(
        src_step=np.where(across, src.sa, length),
        dst_step=np.where(across, dst.sa, length),
        other=numbers.buffer,
        other_at=numbers.at,
        other_step=b * across,
    )
    ends = strips.replace(rows=1, length=rest, src_at=src.at + rows * length, dst_at=dst.at + rows * length)
    return ElementStrips.concat([strips, ends[rest > 0]])
