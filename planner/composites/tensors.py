"""Placed values whose boxes show the sets of a reduction, and the way from one such view to another.

A *set* is the elements that are reduced together, such as one row of a softmax. A value with one number for
each set, a *statistic*, is a `Placed` of a single row. Any tensor can be seen so too, as plain runs of its
elements. That is how values in different layouts meet.
"""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ...vertices.counting import round_up
from ...vertices.dtypes import DType
from ..builder.placed import Placed
from ..layout.boxes import Boxes, cut_runs, levels
from ..layout.layouts import Layout, flat_indices, from_ranges
from ..layout.ranges import DeferredRenumbering, Numberings, Ranges, Renumbering
from ..nodes.kinds import Axes, Shape
from ..problem.reduction import Reduction
from ..support.intervals import clusters
from ..support.tables import Ints, Mask, expand, ints, offsets


@dataclass(frozen=True)
class View:
    """Which elements of a tensor make a set: the sizes of its kept and reduced dimensions, in turn."""

    sizes: tuple[int, ...]

    @classmethod
    def of(cls, shape: Shape, axes: Axes) -> "View":
        """The view for a reduction over `axes`. Shapes that differ only in how they are cut up share one."""
        return cls(tuple(map(int, levels(shape, [axis in axes for axis in range(len(shape))]))))

    @property
    def axes(self) -> Axes:
        """The dimensions that are reduced. The last one is kept."""
        return tuple(range(len(self.sizes) % 2, len(self.sizes), 2))

    @property
    def depth(self) -> int:
        """The elements in a set."""
        return math.prod(self.sizes[axis] for axis in self.axes)

    def first_elements(self, boxes: Boxes) -> Ints:
        """The index of each box's corner in the flattened tensor."""
        kept = [axis for axis in range(len(self.sizes)) if axis not in self.axes]
        return flat_indices(boxes.row, self.sizes, self.axes) + flat_indices(boxes.out, self.sizes, kept)


@dataclass(frozen=True, eq=False)
class Slots:
    """Dense, aligned `boxes` in which each row is one of a tensor's rows with some padding."""

    boxes: Boxes
    of_box: Ints
    """For each box of the tensor, the one of these that it lies in."""


@dataclass(frozen=True, eq=False)
class Tensor(Placed):
    """The elements of the sets of a `view`. Each plane of a box, its r rows of b sets, is one run of memory.

    `first` numbers the first element of each box; the others follow in the order of memory, without padding.
    `element_numberings` lead from the flattened tensor to those numbers. `layout` describes the same boxes in
    buffer 0, as long as the elements lie end to end in a single buffer. In a `gathered` tensor, each element
    stands for one tile's part of a set, and has no number. In one that `has_halo`, each tile has whole every
    set that it has at all, and reduces it by itself, even if another tile does so too.
    """

    _: KW_ONLY
    view: View
    first: Ints
    element_numberings: Numberings = ()
    layout: Layout | None = None
    gathered: bool = False
    has_halo: bool = False
    slots: Slots | None = None

    def in_boxes(self, boxes: Boxes, dtype: DType) -> Self:
        """A tensor whose elements lie in other boxes of the same shapes."""
        same = (boxes.at == self.boxes.at).all() and (boxes.sa == self.boxes.sa).all()
        layout = self.layout if same and in_one_buffer(boxes) else None
        return replace(self, dtype=dtype, boxes=boxes, layout=layout, slots=None)

    @cached_property
    def holders(self) -> Ranges:
        """The sets of which each tile has some element."""
        return self.boxes.outputs.united()

    @cached_property
    def splits_sets(self) -> bool:
        """Whether some set is divided between several tiles."""
        return not self.has_halo and len(clusters(self.holders.lo, self.holders.hi)[1]) < len(self.holders)

    @cached_property
    def most_holders(self) -> int:
        """The most tiles that have some of one set."""
        lo, hi = self.holders.lo, self.holders.hi
        begun, ended = (np.searchsorted(np.sort(edges), lo, "right") for edges in (lo, hi))
        return int((begun - ended).max())

    @property
    def most_elements(self) -> int:
        """The elements on the fullest tile."""
        return int(np.bincount(self.boxes.tile, self.boxes.width * self.boxes.depth).max())

    @property
    def lies_in_rows(self) -> bool:
        """Whether the sets of the largest box are rows of memory, and not columns."""
        return bool(self.boxes.b[(self.boxes.width * self.boxes.depth).argmax()] == 1)

    @property
    def has_copies(self) -> bool:
        """Whether a reduction would meet some element on several tiles."""
        elements = int((self.boxes.width * self.boxes.depth).sum())
        return elements > math.prod(self.view.sizes) and not self.gathered and not self.has_halo

    def is_like(self, other: Placed) -> bool:
        """Whether the other has the same elements in boxes of the same shapes, on the same tiles."""
        if not isinstance(other, Tensor) or len(self.boxes) != len(other.boxes):
            return False
        return (
            (self.view, self.element_numberings) == (other.view, other.element_numberings)
            and np.array_equal(self.first, other.first)
            and np.array_equal(
                self.boxes.replace(buffer=0, at=0).data, other.boxes.replace(buffer=0, at=0).data
            )
        )

    def with_planes_apart(self, grain: int) -> "Tensor":
        """The same tensor, with simple boxes for those whose inner parts do not start on a `grain`."""
        boxes = self.boxes
        part = boxes.r * np.where(boxes.b == 1, boxes.a, boxes.b)
        uneven = (boxes.q > 1) & (part % grain != 0)
        if not uneven.any():
            return self
        simple = boxes[uneven].simplified()
        parent = np.flatnonzero(uneven).repeat((boxes.p * boxes.q)[uneven])
        first = np.concatenate([self.first[~uneven], (self.first - boxes.at)[parent] + simple.at])
        boxes = Boxes.concat([boxes[~uneven], simple])
        order = np.lexsort((boxes.at, boxes.tile))
        return replace(self, boxes=boxes[order], first=first[order], slots=None)

    def with_heads_apart(self, grain: int) -> "Tensor":
        """The same tensor, in which boxes of many rows are cut before their first row that is aligned."""
        boxes = self.boxes
        aligned = (boxes.at[:, None] + np.arange(grain) * boxes.sa[:, None]) % grain == 0
        head = aligned.argmax(axis=1)
        cut = (head > 0) & (boxes.a >= head + grain) & (boxes.b * boxes.p * boxes.q == 1)
        cut &= boxes.sa == boxes.r
        if not cut.any():
            return self
        rest = boxes.replace(at=boxes.at + head * boxes.sa, out=boxes.out + head, a=boxes.a - head)
        first = np.append(self.first, (self.first + head * boxes.r)[cut])
        boxes = Boxes.concat([boxes.replace(a=np.where(cut, head, boxes.a)), rest[cut]])
        order = np.lexsort((boxes.at, boxes.buffer, boxes.tile))
        return replace(self, boxes=boxes[order], first=first[order], layout=None, slots=None)


def input_tensor(layout: Layout, view: View, dtype: DType, buffer: int = 0) -> Tensor:
    """An input as its layout gives it."""
    boxes = layout.boxes.take(np.lexsort((layout.boxes.at, layout.boxes.tile)), buffer=buffer)
    sets = (DeferredRenumbering(layout.numbering),) if layout.numbering else ()
    if layout.rotate:  # it was cut from ranges, so each box is one stretch of the flattened tensor
        return Tensor(dtype, boxes, sets, view=view, first=view.first_elements(boxes), layout=layout)

    def by_place() -> Renumbering:
        ranges = layout.ranges()
        ranges = ranges[np.argsort(ranges.tile, kind="stable")]
        return Renumbering(ranges.lo, np.cumsum(ranges.size) - ranges.size, ranges.size)

    sizes = boxes.width * boxes.depth
    elements = (DeferredRenumbering(by_place),)
    first = np.cumsum(sizes) - sizes
    return Tensor(dtype, boxes, sets, view=view, first=first, element_numberings=elements, layout=layout)


def as_runs(value: Placed) -> Placed:
    """The value as a single row, with a column for each of its elements."""
    if not isinstance(value, Tensor):
        return value
    boxes = value.boxes
    plane = boxes.r * boxes.b
    padded = boxes.sa != plane
    box, nth = expand(np.where(padded, boxes.a, 1))
    lo = value.first[box] + nth * plane[box]
    hi = lo + np.where(padded, plane, boxes.width * boxes.depth)[box]
    at = boxes.at[box] + nth * boxes.sa[box]
    runs = Ranges.of(len(box), tile=boxes.tile[box], lo=lo, hi=hi, buffer=boxes.buffer[box], at=at)
    return Placed.of_runs(value.dtype, runs, value.element_numberings)


def viewed(value: Placed, view: View, once: bool = False) -> Tensor:
    """The value where it lies, in the boxes of a view. With `once`, copies of an element are left out."""
    if isinstance(value, Tensor) and value.view == view and not (once and value.has_copies):
        return value
    value = as_runs(value) if view.depth == 1 else as_runs(value).renumbered(())
    runs = value.runs.without_repeats() if once else value.runs
    runs = runs[np.lexsort((runs.at, runs.buffer, runs.tile))].joined(in_memory=True)
    if view.depth == 1:  # each element is a set, so the sets take over the elements' numbers
        boxes, numberings = Placed.of_runs(value.dtype, runs).boxes, value.numberings
        return Tensor(value.dtype, boxes, numberings, view=view, first=runs.lo, element_numberings=numberings)
    reduction = Reduction(view.sizes, view.axes, dtype=value.dtype)
    if in_one_buffer(runs) and np.array_equal(runs.at, offsets(runs.tile, runs.size)):
        layout = from_ranges("as it lies", None, reduction, runs.replace(buffer=0))
        return input_tensor(layout, view, value.dtype, int(runs.buffer[0]))
    boxes = cut_runs(reduction, runs)
    return Tensor(value.dtype, boxes, view=view, first=view.first_elements(boxes))


def end_to_end(values: Sequence[Placed]) -> Tensor:
    """All the elements of several values, as one set."""
    runs = Ranges.concat(as_runs(value).runs.without_repeats() for value in values)
    first = np.cumsum(runs.size) - runs.size
    order = np.lexsort((runs.at, runs.buffer, runs.tile))
    runs, first = runs[order], ints(first[order])
    places = {"tile": runs.tile, "buffer": runs.buffer, "at": runs.at}
    boxes = Boxes.of(len(runs), **places, row=first, r=runs.size, sa=runs.size, sr=1)
    view = View.of((int(runs.size.sum()),), (0,))
    return Tensor(values[0].dtype, boxes, view=view, first=first)


def in_one_buffer(places: Boxes | Ranges) -> bool:
    """Whether all of them lie in the same buffer."""
    return bool(places.buffer.min() == places.buffer.max())


def alone(boxes: Boxes) -> Mask:
    """Which boxes share no set with another."""
    member, _, _ = clusters(boxes.out, boxes.out + boxes.width)
    single: Mask = np.bincount(member)[member] == 1
    return single


def aligned_boxes(boxes: Boxes, grain: int, pad_rows: bool, buffer: int) -> Boxes:
    """The boxes end to end in `buffer`, where each box and each plane starts on a `grain`.

    Sets that are rows of memory may stay close together instead, unless they are few or `pad_rows` is set. A
    vertex then takes whole groups of them, from one aligned start to the next.
    """
    plane = boxes.r * boxes.b
    planes = boxes.p * boxes.q * boxes.a
    groups = boxes.a // (grain // np.gcd(plane, grain))
    close = (boxes.a == 1) | (boxes.q > 1) | ((boxes.b == 1) & (groups > 1) & (not pad_rows))
    step = np.where(close, plane, round_up(plane, grain))
    return boxes.replace(buffer=buffer, at=offsets(boxes.tile, round_up(planes * step, grain)), sa=step)
