"""What a recipe computes with: tensors of the input's shape, and statistics.

A *set* is the elements that are reduced together, such as one row of a softmax. A statistic has one number
for each set. Both kinds of value know where their numbers lie, and sets are numbered as the input layout
numbers the outputs of a reduction.
"""

from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from ...vertices.counting import round_up
from ...vertices.dtypes import DType
from ..layout.boxes import Boxes
from ..layout.layouts import Layout
from ..layout.ranges import Ranges
from ..support.intervals import clusters
from ..support.tables import Ints, Mask, expand, offsets


@dataclass(frozen=True, eq=False)
class Statistic:
    """A number for each set, on each tile that `places` names for it."""

    dtype: DType
    places: Ranges

    @property
    def extents(self) -> Ranges:
        """The stretches of memory that hold it."""
        return self.places

    def stored(self, dtype: DType, buffer: int, at: Ints) -> "Statistic":
        """A value of the same form, with each of its `extents` in another place."""
        return Statistic(dtype, self.places.replace(buffer=buffer, at=at))


@dataclass(frozen=True, eq=False)
class Tensor:
    """Elements of sets, in `boxes`. Each plane of a box, its r rows of b sets, is one run of memory.

    `first` numbers the first element of each box; the others follow in the order of memory, without padding.
    `layout` is the input's, as long as the elements have the same addresses in a single buffer.
    """

    dtype: DType
    boxes: Boxes
    first: Ints
    layout: Layout | None = None

    @property
    def extents(self) -> Ranges:
        """The stretch of memory that each box spans."""
        boxes = self.boxes
        size = (boxes.p * boxes.q * boxes.a - 1) * boxes.sa + boxes.r * boxes.b
        return Ranges.of(len(boxes), tile=boxes.tile, hi=size, buffer=boxes.buffer, at=boxes.at)

    def stored(self, dtype: DType, buffer: int, at: Ints) -> "Tensor":
        """A value of the same form, with each of its `extents` in another place."""
        return self.in_boxes(self.boxes.replace(buffer=buffer, at=at), dtype)

    def in_boxes(self, boxes: Boxes, dtype: DType) -> "Tensor":
        """A tensor whose elements lie in other boxes of the same shapes."""
        same = (boxes.at == self.boxes.at).all() and (boxes.sa == self.boxes.sa).all()
        return Tensor(dtype, boxes, self.first, self.layout if same and in_one_buffer(boxes) else None)

    def runs(self) -> Ranges:
        """The runs of memory, with the numbers of their elements."""
        boxes, plane = self.boxes, self.boxes.r * self.boxes.b
        padded = boxes.sa != plane
        box, a = expand(np.where(padded, boxes.a, 1))
        lo = self.first[box] + a * plane[box]
        hi = lo + np.where(padded, plane, boxes.width * boxes.depth)[box]
        at = boxes.at[box] + a * boxes.sa[box]
        return Ranges.of(len(box), tile=boxes.tile[box], lo=lo, hi=hi, buffer=boxes.buffer[box], at=at)

    def with_planes_apart(self, grain: int) -> "Tensor":
        """The same tensor, with simple boxes for those whose inner parts do not start on a `grain`."""
        boxes = self.boxes
        part = boxes.r * np.where(boxes.b == 1, boxes.a, boxes.b)
        uneven = (boxes.q > 1) & (part % grain != 0)
        if not uneven.any():
            return self
        simple, parent = (
            boxes[uneven].simplified(),
            np.flatnonzero(uneven).repeat((boxes.p * boxes.q)[uneven]),
        )
        first = np.concatenate([self.first[~uneven], (self.first - boxes.at)[parent] + simple.at])
        order = np.argsort(first)
        return replace(self, boxes=Boxes.concat([boxes[~uneven], simple])[order], first=first[order])


Value = TypeVar("Value", Tensor, Statistic)


def in_one_buffer(boxes: Boxes) -> bool:
    """Whether all boxes lie in the same buffer."""
    return bool(boxes.buffer.min() == boxes.buffer.max())


def alone(boxes: Boxes) -> Mask:
    """Which boxes share no set with another."""
    member, _, _ = clusters(boxes.out, boxes.out + boxes.width)
    single: Mask = np.bincount(member)[member] == 1
    return single


def holders(boxes: Boxes) -> Ranges:
    """The sets of which each tile has some element."""
    return boxes.outputs.united()


def whole_on_tiles(boxes: Boxes) -> bool:
    """Whether no set is split between tiles."""
    held = holders(boxes)
    return len(clusters(held.lo, held.hi)[1]) == len(held)


def packed(boxes: Boxes, grain: int, pad_rows: bool, buffer: int) -> Boxes:
    """The boxes end to end in `buffer`, where each box and each plane starts on a `grain`.

    Sets that are rows of memory may stay close together instead, unless they are few or `pad_rows` is set. A
    vertex then takes whole groups of them, from one aligned start to the next.
    """
    plane, planes = boxes.r * boxes.b, boxes.p * boxes.q * boxes.a
    groups = boxes.a // (grain // np.gcd(plane, grain))
    close = (boxes.a == 1) | (boxes.q > 1) | ((boxes.b == 1) & (groups > 1) & (not pad_rows))
    step = np.where(close, plane, round_up(plane, grain))
    return boxes.replace(buffer=buffer, at=offsets(boxes.tile, round_up(planes * step, grain)), sa=step)
