"""The parts in which a stage's exchange moves a matrix, with those that are alike counted together.

The bands cut each box into strips, and the pieces' slots cut each strip into parcels:

              slot 0   slot 1
             ┌───────┬────────┐
    band 0   │   a a │ b b    │      one box, two strips (a and b; c and d), four parcels
             ├───────┼────────┤
    band 1   │   c c │ d d    │
             └───────┴────────┘

There may be millions of parcels. But those for one task, from one chip and of one shape differ only in their
sender. So one stands for them all, and the parcels of a strip are a few *spans* of such examples.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..layout.boxes import Boxes
from ..support.intervals import clusters, cut_every, highest_over, overlaps
from ..support.tables import Column, Ints, Mask, Rows, classes, expand, ints
from .partials import Slots


@dataclass(frozen=True, eq=False)
class Strips:
    """The rows `top` to `bottom` of each of `boxes`, which lie in one `band` of `factor` rows."""

    boxes: Boxes
    band: Ints
    top: Ints
    bottom: Ints
    factor: int

    @classmethod
    def of(cls, boxes: Boxes, factor: int) -> "Strips":
        """The boxes, cut between the bands."""
        box, first_row, end_row = cut_every(boxes.row, boxes.row + boxes.depth, factor)
        if len(box) > len(boxes):  # or else none is cut, and a copy would only take memory
            boxes = boxes[box]
        return cls(boxes, first_row // factor, first_row - boxes.row, end_row - boxes.row, factor)

    @cached_property
    def rows(self) -> Ints:
        """The rows of each strip."""
        return self.bottom - self.top

    @cached_property
    def runs_of_rows(self) -> Ints:
        """How many runs of evenly spaced rows each strip has."""
        return (self.bottom - 1) // self.boxes.r - self.top // self.boxes.r + 1

    @cached_property
    def reach(self) -> Ints:
        """The row of its band at which each strip ends."""
        return self.boxes.row + self.bottom - self.band * self.factor


class Parcels(Rows):
    """A `strip` has its columns `left` to `right` for a `slot`. It stands for so many `times` as much."""

    strip = Column()
    slot = Column()
    left = Column()
    right = Column()
    times = Column(1)


def parcels_of(strips: Strips, slots: Slots, which: Ints) -> Parcels:
    """Every parcel of the strips that `which` lists."""
    out = strips.boxes.out[which]
    n, slot = overlaps(out, out + strips.boxes.width[which], slots.lo, slots.hi)
    return _parcels(strips.boxes, slots, which[n], slot, np.ones_like(n))


def _parcels(boxes: Boxes, slots: Slots, strip: Ints, slot: Ints, times: Ints) -> Parcels:
    out = boxes.out[strip]
    left = np.maximum(slots.lo[slot] - out, 0)
    right = np.minimum(slots.hi[slot] - out, boxes.width[strip])
    return Parcels.of(len(strip), strip=strip, slot=slot, left=left, right=right, times=times)


@dataclass(frozen=True, eq=False)
class Spans:
    """Each `strip` sends parcels like the `examples` from `first` up to `end`.

    Of the parcels that an example stands for, it is the one that reaches farthest down its band.
    """

    examples: Parcels
    strip: Ints
    first: Ints
    end: Ints

    @classmethod
    def one_by_one(cls, parcels: Parcels) -> "Spans":
        """The spans in which each parcel stands only for itself."""
        number = np.arange(len(parcels))
        return cls(parcels, parcels.strip, number, number + 1)

    @classmethod
    def shared(cls, strips: Strips, slots: Slots, chip: Ints, is_dense: Mask) -> "Spans":
        """The spans with few examples. Any two slots must have the same columns, or none in common.

        For each strip, `chip` is where it lies, and `is_dense` says whether its rows may travel together.
        """
        boxes, order = strips.boxes, slots.lo.argsort(kind="stable")
        strip, lo, hi, family = _families(strips, slots[order], chip, is_dense)

        # A family has an example for each slot that any of its spans has.
        line = family * len(slots)
        cluster, cluster_lo, cluster_hi = clusters(line + lo, line + hi)
        sizes = cluster_hi - cluster_lo
        first = (sizes.cumsum() - sizes - cluster_lo)[cluster] + line + lo
        last = first + hi - lo
        of_cluster, nth = expand(sizes)
        slot = order[(cluster_lo[of_cluster] + nth) % len(slots)]
        changes = np.bincount(first, minlength=len(slot) + 1) - np.bincount(last)
        farthest = highest_over(first, last, strips.reach[strip] * len(boxes) + strip, len(slot)) % len(boxes)
        return cls(_parcels(boxes, slots, farthest, slot, changes.cumsum()[:-1]), strip, first, last)

    def totals(self, values: Ints) -> Ints:
        """For each span, the sum of the `values` of its examples."""
        before = np.append(0, values.cumsum())
        return ints(before[self.end] - before[self.first])


def _families(strips: Strips, slots: Slots, chip: Ints, is_dense: Mask) -> tuple[Ints, Ints, Ints, Ints]:
    """Each span's strip, its first and its end among these sorted slots, and its family of like spans."""
    kind = _kinds(strips, chip, is_dense)
    out, end = strips.boxes.out, strips.boxes.out + strips.boxes.width
    part, strip, lo, hi = _spans(slots, out, end)
    begins_at = np.where(part == 0, out[strip], -1)
    ends_at = np.where(part == 1, -1, np.minimum(end[strip], slots.hi[lo]))
    _, family = classes(kind[strip], begins_at, ends_at)
    return strip, lo, hi, family


def _kinds(strips: Strips, chip: Ints, is_dense: Mask) -> Ints:
    """Which strips are alike. The place of one that is a single run does not matter to the slots it fills."""
    boxes = strips.boxes
    run = np.where((boxes.b < boxes.width) | is_dense, boxes.b, 0)
    place = boxes.out % np.maximum(run, 1)
    return classes(strips.band, chip, strips.rows, strips.runs_of_rows, ints(is_dense), run, place)[1]


def _spans(slots: Slots, out: Ints, end: Ints) -> tuple[Ints, Ints, Ints, Ints]:
    """A strip has up to three spans: the slots in which it begins, that it fills, and in which it ends.

    Returns which of the three each span is, its strip, its first slot, and the end of its slots.
    """
    filled = slots.lo.searchsorted(out)
    unfilled = np.maximum(slots.hi.searchsorted(end, "right"), filled)
    edges = np.array([slots.hi.searchsorted(out, "right"), filled, unfilled, slots.lo.searchsorted(end)])
    part, strip = np.nonzero(edges[1:] > edges[:-1])
    return part, strip, edges[part, strip], edges[part + 1, strip]
