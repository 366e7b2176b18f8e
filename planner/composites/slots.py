"""Rows that each lie in an aligned *slot* of their own, so that one vertex can run over many whole slots.

    x           a a a a | a b b b | b b c c | c c c
    in slots    a a a a | a . . . | . b b b | b b . . | . . c c | c c c .

A broadcast moves the rows there at no cost, and so can the exchange of a halo. Element-wise steps then
work on the padding (.) too. So does a reduction, once the padding has been filled with its identity.
"""

import math
from dataclasses import replace

import numpy as np

from ...vertices.counting import round_up
from ...vertices.operations import Op
from ...vertices.specs import ElementOp, Kind, VertexOp
from ..builder.builder import Builder
from ..builder.maps import quickest_vertex
from ..builder.placed import Placed
from ..builder.sweeps import ElementStrips, Sweep, calls_of
from ..kernels.calls import assign_workers
from ..layout.boxes import Boxes
from ..layout.ranges import Ranges
from ..support.tables import Ints, expand, offsets, starts
from .tensors import Slots, Tensor, View

PADDING_AFTER: dict[tuple[VertexOp, Op | None], Op] = {
    (ElementOp.SUBTRACT, Op.MAX): Op.MAX,
    (ElementOp.EXP, Op.MAX): Op.ADD,
}
"""The identity that a step makes of another in the padding: −inf less a maximum is −inf, whose exp is 0."""


def can_reduce_slots(x: Tensor) -> bool:
    """Whether each row is a whole set, and keeps the gaps on its two sides out of each other's words."""
    return bool((x.boxes.r == x.view.depth).all() and x.view.depth > 1 and x.boxes.a.max() > 1)


def slots_for(boxes: Boxes, grain: int, buffer: int) -> Boxes:
    """Slots that have room for each row of these boxes, if it starts as far into a grain as it does now."""
    step = np.where(boxes.a > 1, np.gcd(boxes.sa, grain), grain)
    width = round_up(boxes.at % step + grain - step + boxes.r, grain)
    return boxes.replace(buffer=buffer, at=offsets(boxes.tile, boxes.a * width), r=width, sa=width)


def in_slots(x: Tensor, slots: Boxes, grain: int) -> Tensor:
    """The tensor in the slots for its boxes. Each row is a box, since their places in the slots differ."""
    box, nth = expand(x.boxes.a)
    old = x.boxes[box]
    at = slots.at[box] + nth * slots.sa[box] + (old.at + nth * old.sa) % grain
    rows = old.replace(buffer=slots.buffer[box], at=at, out=old.out + nth, a=1, sa=old.r)
    return replace(x, boxes=rows, first=x.first[box] + nth * old.r, layout=None, slots=_joined(slots, box))


def with_slots_around(x: Tensor, grain: int) -> Tensor:
    """The tensor with the slots that its boxes lie in. Each must be a row in grains of its own."""
    lead = x.boxes.at % grain
    width = round_up(lead + x.boxes.r, grain)
    slots = x.boxes.replace(at=x.boxes.at - lead, r=width, sa=width)
    return replace(x, slots=_joined(slots, np.arange(len(slots))))


def _joined(slots: Boxes, of_box: Ints) -> Slots:
    """The slots, which lie end to end, in as few boxes as they can be."""
    is_first = starts(slots.tile, slots.r, slots.out - (np.cumsum(slots.a) - slots.a))
    first = np.flatnonzero(is_first)
    return Slots(slots[first].replace(a=np.add.reduceat(slots.a, first)), (np.cumsum(is_first) - 1)[of_box])


def whole_slots(x: Tensor) -> Tensor:
    """The tensor in which the padding of the slots counts as elements. Their numbers mean nothing."""
    assert x.slots is not None
    boxes = x.slots.boxes
    view = View.of((math.prod(x.view.sizes) // x.view.depth, int(boxes.r.max())), (1,))
    return Tensor(x.dtype, boxes, x.numberings, view=view, first=boxes.at, has_halo=x.has_halo)


def without_padding(x: Tensor, result: Placed) -> Tensor:
    """The elements of a `result` that was made of the whole slots of `x`."""
    slots = x.slots
    assert slots is not None
    shift = (result.boxes.at - slots.boxes.at)[slots.of_box]
    boxes = x.boxes.replace(buffer=result.boxes.buffer[0], at=x.boxes.at + shift)
    return replace(x.in_boxes(boxes, x.dtype), slots=Slots(result.boxes, slots.of_box))


def with_padding_filled(builder: Builder, x: Tensor, op: Op) -> Builder:
    """Adds a step that writes the identity of `op` between the rows of `x`."""
    gaps = _addresses(whole_slots(x)).united().without(_addresses(x))
    if not len(gaps):
        return builder
    buffer = int(x.boxes.buffer[0])
    variant = quickest_vertex(builder.target, Kind.FILL, op, x.dtype, x.dtype, int(gaps.size.max()))
    strips = ElementStrips.of(len(gaps), tile=gaps.tile, length=gaps.size, dst=buffer, dst_at=gaps.lo)
    # A gap may start inside a word, so it must not be cut between workers.
    calls = assign_workers(calls_of(variant, strips, np.arange(len(gaps))), builder.target.workers)
    return builder.then(Sweep(variant, ElementStrips.of(0), calls, overwrites=True))


def _addresses(x: Tensor) -> Ranges:
    extents = x.extents
    return Ranges.of(len(extents), tile=extents.tile, lo=extents.at, hi=extents.at + extents.size)
