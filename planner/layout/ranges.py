"""Ranges of a flattened tensor on tiles, and renumberings of such ranges."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..support.intervals import clusters, overlaps, subtract
from ..support.tables import Column, Ints, Rows, starts

APART = 1 << 46
"""More than any index, so that `tile * APART + index` keeps the ranges of different tiles apart."""


class Ranges(Rows):
    """`tile` has the elements `lo` to `hi`. For results, they lie in `buffer` from `at` on."""

    tile = Column()
    lo = Column()
    hi = Column()
    buffer = Column()
    at = Column()

    @property
    def size(self) -> Ints:
        """Elements in each range."""
        return self.hi - self.lo

    def keyed(self) -> tuple[Ints, Ints]:
        """`lo` and `hi` on one line on which no two tiles meet."""
        return self.tile * APART + self.lo, self.tile * APART + self.hi

    def narrowed(self, rows: Ints, lo: Ints, hi: Ints) -> "Ranges":
        """The parts `lo` to `hi` of these rows."""
        lo = np.maximum(lo, self.lo[rows])
        return self.take(rows, lo=lo, hi=np.minimum(hi, self.hi[rows]), at=(self.at - self.lo)[rows] + lo)

    def within(self, other: "Ranges") -> "Ranges":
        """The parts that `other` also has on the same tile."""
        i, j = overlaps(*self.keyed(), *other.keyed())
        return self.narrowed(i, other.lo[j], other.hi[j])

    def within_any(self, other: "Ranges") -> "Ranges":
        """The parts that `other` has on any tile."""
        _, lo, hi = clusters(other.lo, other.hi, touching=True)
        i, j = overlaps(self.lo, self.hi, lo, hi)
        return self.narrowed(i, lo[j], hi[j])

    def without(self, other: "Ranges") -> "Ranges":
        """The parts that `other` does not have on the same tile."""
        if not len(other):
            return self
        i, lo, hi = subtract(*self.keyed(), *other.keyed())
        return self.narrowed(i, lo - self.tile[i] * APART, hi - self.tile[i] * APART)

    def without_repeats(self) -> "Ranges":
        """The ranges in rising order, each less what an earlier one has on any tile."""
        ordered = self[np.argsort(self.lo, kind="stable")]
        reached = np.append(0, np.maximum.accumulate(ordered.hi)[:-1])
        new = np.flatnonzero(ordered.hi > reached)
        return ordered.narrowed(new, reached[new], ordered.hi[new])

    def most_on_a_tile(self) -> int:
        """The greatest size that the ranges of one tile add up to, or 0 if there are no ranges."""
        return int(np.bincount(self.tile, self.size).max(initial=0))

    def united(self) -> "Ranges":
        """Each tile's elements as few sorted ranges. Places in memory are dropped."""
        _, lo, hi = clusters(*self.keyed(), touching=True)
        return Ranges.of(len(lo), tile=lo // APART, lo=lo % APART, hi=hi - lo // APART * APART)

    def joined(self, in_memory: bool = False) -> "Ranges":
        """Joins each range to the one before it where it carries on from it, if asked also `in_memory`."""
        new = starts(self.tile, self.buffer, (self.lo - self.at) * in_memory)
        new[1:] |= self.lo[1:] != self.hi[:-1]
        return self if new.all() else self.take(new, hi=self.hi[np.append(new[1:], True)])


@dataclass(frozen=True, eq=False)
class Renumbering:
    """`size[i]` indices from `old[i]` on are numbered from `new[i]` on. Others have no number."""

    old: Ints
    new: Ints
    size: Ints

    def forward(self, ranges: Ranges) -> Ranges:
        """`ranges` in the new numbers."""
        i, j = overlaps(ranges.lo, ranges.hi, self.old, self.old + self.size)
        parts, shift = ranges.narrowed(i, self.old[j], self.old[j] + self.size[j]), (self.new - self.old)[j]
        return parts.replace(lo=parts.lo + shift, hi=parts.hi + shift)

    def backward(self, ranges: Ranges) -> Ranges:
        """`ranges` in the old numbers."""
        return Renumbering(self.new, self.old, self.size).forward(ranges)


@dataclass(frozen=True, eq=False)
class DeferredRenumbering:
    """A renumbering that may be as long as its tensor, and so is made only if it is used."""

    make: Callable[[], Renumbering]

    @cached_property
    def _made(self) -> Renumbering:
        return self.make()

    def forward(self, ranges: Ranges) -> Ranges:
        """`ranges` in the new numbers."""
        return self._made.forward(ranges)

    def backward(self, ranges: Ranges) -> Ranges:
        """`ranges` in the old numbers."""
        return self._made.backward(ranges)


Numberings = tuple[Renumbering | DeferredRenumbering, ...]
"""Renumberings that are applied one after another."""
