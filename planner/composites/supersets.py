"""Applies a statistic to rows that are widened to aligned places, which spares copies and starts of vertices.

A vertex starts at the aligned place before its row, and so also works on the end of the row before. The
results lie so far apart that those surplus numbers (~) fall into gaps, which no reduction reads:

    x        a a a a | a b b b | b b c c | c c c
    result   a a a a | a . . . | ~ b b b | b b . . | ~ ~ c c | c c c

Rows that are padded to aligned starts are widened to the end of their padding. They then follow one another
without a gap, so that one vertex takes many.
"""

import numpy as np

from ...model.target import Target
from ...vertices.counting import round_up
from ...vertices.specs import Kind, VertexOp
from ..builder.builder import Builder
from ..builder.maps import common_grain, quickest_vertex, sweep_of
from ..builder.placed import Placed
from ..builder.sweeps import ElementStrips
from ..layout.boxes import Boxes
from ..layout.ranges import APART
from ..support.intervals import overlaps
from ..support.tables import expand, offsets
from .slots import in_slots, slots_for
from .tensors import Tensor


def widening_choice(target: Target, x: Tensor) -> str | None:
    """The one of the `Choices` that would widen the rows of this tensor, if its sets are all rows."""
    grain, boxes = common_grain(target, x.dtype), x.boxes
    if (boxes.b > 1).any():
        return None
    several = boxes.a > 1
    if ((boxes.at % grain != 0) | (several & (boxes.sa % grain != 0))).any():
        return "aligned_supersets"
    return "over_padding" if (several & (boxes.sa > boxes.r)).any() else None


def applied_to_supersets(
    builder: Builder, op: VertexOp, x: Tensor, statistic: Placed, to_slots: bool
) -> tuple[Builder, Tensor]:
    """Adds `op` of each element and its row's number, which the element's tile must have.

    The result's rows lie evenly apart, or else go `to_slots`.
    """
    target = builder.target
    grain = common_grain(target, x.dtype)
    x = x.with_planes_apart(APART)  # no part is a multiple of that, so all boxes become simple
    builder, dst = builder.with_buffer(x.dtype)
    if to_slots:
        slots = slots_for(x.boxes, grain, dst)
        strips = _by_phase(_rows(x.boxes, slots, statistic), grain)
        strips = strips.replace(dst_at=strips.dst_at + strips.src_at % grain)
        result = in_slots(x, slots, grain)
    else:
        result = x.in_boxes(_spaced(x.boxes, grain).replace(buffer=dst), x.dtype)
        strips = _by_phase(_rows(x.boxes, result.boxes, statistic), grain)
    variant = quickest_vertex(target, Kind.BROADCAST, op, x.dtype, x.dtype, int(x.extents.size.max()))
    return builder.then(sweep_of(variant, _widened(strips, grain))), result


def _spaced(boxes: Boxes, grain: int) -> Boxes:
    """Places in which each row starts as far into a grain as now, and shares no grain with another."""
    lead = boxes.at % grain
    least = boxes.r + np.where(boxes.sa % grain == 0, lead, grain - 1)
    step = np.where(boxes.a > 1, least + (boxes.sa - least) % grain, boxes.r)
    sizes = round_up(lead + (boxes.a - 1) * step + boxes.r, grain)
    return boxes.replace(at=offsets(boxes.tile, sizes) + lead, sa=step)


def _rows(src: Boxes, dst: Boxes, statistic: Placed) -> ElementStrips:
    """A strip for the rows of each box whose numbers lie in one run."""
    box, run = overlaps(*src.outputs.keyed(), *statistic.runs.keyed())
    src, dst = src[box], dst[box]
    numbers = statistic.runs.narrowed(run, src.out, src.out + src.a)
    skipped = numbers.lo - src.out
    return ElementStrips.of(
        len(src),
        tile=src.tile,
        rows=numbers.size,
        length=src.r,
        src=src.buffer,
        src_at=src.at + skipped * src.sa,
        src_step=src.sa,
        other=numbers.buffer,
        other_at=numbers.at,
        other_step=1,
        dst=dst.buffer,
        dst_at=dst.at + skipped * dst.sa,
        dst_step=dst.sa,
    )


def _by_phase(strips: ElementStrips, grain: int) -> ElementStrips:
    """A strip for all rows that start equally far into a grain."""
    period = grain // np.gcd(strips.src_step, grain)
    strip, first = expand(np.minimum(period, strips.rows))
    strips, period = strips[strip], period[strip]
    strips = strips.rows_from(first, (strips.rows - first - 1) // period + 1)
    return strips.replace(
        src_step=period * strips.src_step, dst_step=period * strips.dst_step, other_step=period
    )


def _widened(strips: ElementStrips, grain: int) -> ElementStrips:
    """The strips, widened back to the start of their grain."""
    lead = strips.src_at % grain
    length = strips.length + lead
    padded = round_up(length, grain)
    dense = (strips.rows > 1) & (strips.src_step == padded) & (strips.dst_step == padded)
    return strips.columns_from(-lead, np.where(dense & (strips.other_step == 1), padded, length))
