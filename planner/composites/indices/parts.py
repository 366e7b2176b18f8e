"""The values that may still be a set's extreme, and the order in which they lie on a tile."""

import numpy as np

from ...builder.sweeps import NONE
from ...layout.boxes import Boxes
from ...layout.ranges import APART, Ranges
from ...support.intervals import clusters, cut_at
from ...support.limits import MAX_RANGES, require_within
from ...support.tables import Column, Ints, Rows, classes, expand, offsets, starts, total, unique


class Parts(Rows):
    """`count` values for each of `sets` sets from `out` on, which stand for the indices `row` to `end`.

    The values are elements as they came, or else *winners* of earlier vertices. A winner's index lies at the
    same address in the buffer `indices`.
    """

    tile = Column()
    out = Column()
    sets = Column(1)
    row = Column()
    end = Column()
    count = Column(1)
    buffer = Column()
    indices = Column(NONE)
    at = Column()
    set_step = Column()
    value_step = Column(1)
    turn = Column()  # rises along a set; parts with the same one are gathered together

    @property
    def are_elements(self) -> bool:
        """Whether no vertex has chosen among the values yet."""
        return bool((self.indices == NONE).all())

    @property
    def are_runs(self) -> bool:
        """Whether the values of each set are neighbours, as a vertex needs them."""
        return bool(((self.count == 1) | (self.value_step == 1)).all())

    @property
    def outputs(self) -> Ranges:
        """The sets of each part, at the place of its indices."""
        hi = self.out + self.sets
        return Ranges.of(len(self), tile=self.tile, lo=self.out, hi=hi, buffer=self.indices, at=self.at)

    @property
    def last(self) -> Ints:
        """The address of each part's last value."""
        address: Ints = self.at + (self.sets - 1) * self.set_step + (self.count - 1) * self.value_step
        return address

    def of_sets(self, which: Ints, lo: Ints, hi: Ints) -> "Parts":
        """The sets `lo` to `hi` of these parts."""
        at = self.at[which] + (lo - self.out[which]) * self.set_step[which]
        return self.take(which, out=lo, sets=hi - lo, at=at)

    def of_values(self, which: Ints, lo: Ints, hi: Ints) -> "Parts":
        """The values `lo` to `hi` of each set of these parts.

        Where winners are cut, each but the last is said to stand for one index. That keeps their order.
        """
        row = self.row[which]
        end = np.where(hi == self.count[which], self.end[which], row + hi)
        at = self.at[which] + lo * self.value_step[which]
        return self.take(which, row=row + lo, end=end, count=hi - lo, at=at)


def parts_of(boxes: Boxes) -> Parts:
    """The elements in boxes whose rows are their indices. A box of columns gives a part for each plane."""
    boxes = boxes.simplified().tidied()
    planes = np.where(boxes.b > 1, boxes.a, 1)
    require_within("boxes of the layout", int(planes.sum()), MAX_RANGES)
    box, plane = expand(planes)
    boxes = boxes[box]
    in_columns = boxes.b > 1
    return Parts.of(
        len(boxes),
        tile=boxes.tile,
        out=boxes.out + plane * boxes.b,
        sets=np.where(in_columns, boxes.b, boxes.a),
        row=boxes.row,
        end=boxes.row + boxes.r,
        count=boxes.r,
        buffer=boxes.buffer,
        at=boxes.at + plane * boxes.sa,
        set_step=np.where(in_columns, 1, boxes.sa),
        value_step=boxes.sr,
        turn=_first_turns(boxes),
    )


def _first_turns(boxes: Boxes) -> Ints:
    """Boxes take turns by their first row, but whole rows share the turn of a broken row just before them."""
    starts_here = boxes.tile * APART + boxes.row
    follows_broken_row = (boxes.r > 1) & np.isin(starts_here - 1, starts_here[boxes.r == 1])
    return np.where(follows_broken_row, boxes.row - 1, boxes.row)


def lined_up(parts: Parts, tile: Ints) -> tuple[Ints, Parts]:
    """New places on each part's `tile`, at which all values of a set are neighbours in the order of indices.

    Parts are cut where another on that tile begins or ends. Returns the part that each piece comes from, and
    the pieces. Here A has one value of the sets 0 to 2, and B has two later ones of set 2:

        A0 A1 | A2 B2 B2
    """
    lo = tile * APART + parts.out
    hi = lo + parts.sets
    source, lo, hi = cut_at(lo, hi, unique(lo, hi))
    order = np.lexsort((parts.row[source], lo))
    source, lo, hi = source[order], lo[order], hi[order]
    is_first = starts(lo)
    group = is_first.cumsum() - 1
    count = parts.count[source]
    values = total(group, count, int(group[-1]) + 1)
    base = offsets(tile[source][is_first], values * (hi - lo)[is_first])
    return source, parts.take(
        source,
        tile=tile[source],
        out=lo % APART,
        sets=hi - lo,
        at=base[group] + offsets(group, count),
        set_step=values[group],
        value_step=1,
    )


def joined(pieces: Parts) -> Parts:
    """Pieces that are `lined_up`, with each joined to the one before if its indices carry on from there."""
    is_first = starts(pieces.tile, pieces.out)
    is_first[1:] |= pieces.row[1:] != pieces.end[:-1]
    first = np.flatnonzero(is_first)
    end = np.maximum.reduceat(pieces.end, first)
    return pieces.take(first, end=end, count=np.add.reduceat(pieces.count, first))


def ranks(parts: Parts, side: Ints) -> tuple[Ints, Ints]:
    """A group for each part, of those on one `side` that share sets; and its turn's number in that group."""
    lo = side * APART + parts.out
    group, _, _ = clusters(lo, lo + parts.sets)
    first, turn = classes(group, parts.turn)
    return group, offsets(group[first], np.ones_like(first))[turn]
