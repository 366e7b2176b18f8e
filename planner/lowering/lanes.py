"""Columns that stand for outputs, where an output may have several columns.

Rows of odd width can only be reduced at full speed, or sent, as parts of wider rows. A *lane* is a column of
those wider rows. Here eight lanes go round three outputs, and the first stands for none:

    columns   0 1 2 3 4 5 6 7 8
    outputs   . b c a b c a b c        column 1, size 8, first a, outputs 3, skip 1
"""

import numpy as np

from ..layout.boxes import Boxes, dense
from ..layout.ranges import Renumbering
from ..support.intervals import cut_every, overlaps
from ..support.tables import Column, Rows


class Lanes(Rows):
    """`size` columns from `column` on. They go round the `outputs` from `first`, beginning `skip` in."""

    column = Column()
    size = Column()
    first = Column()
    outputs = Column()
    skip = Column()

    @property
    def period(self) -> int:
        """The most lanes in one run."""
        return int(self.size.max())

    @property
    def laps(self) -> int:
        """How often a run goes round its outputs, if all runs are alike and go round in whole laps."""
        return int(self.size[0] // self.outputs[0])

    def renumbered(self, columns: Renumbering) -> "Lanes":
        """The lanes with their columns renumbered. Those that have no new number drop out."""
        run, kept = overlaps(self.column, self.column + self.size, columns.old, columns.old + columns.size)
        runs, old = self[run], columns.old[kept]
        lo = np.maximum(runs.column, old)
        hi = np.minimum(runs.column + runs.size, old + columns.size[kept])
        return runs.replace(
            column=lo - old + columns.new[kept], size=hi - lo, skip=runs.skip + lo - runs.column
        )

    def by_output(self, partials: Boxes) -> Boxes:
        """Simple boxes of these columns as rows of outputs, one for each lap. Any other column drops out."""
        rows = partials.by_row().runs()
        row, run = overlaps(rows.lo, rows.hi, self.column, self.column + self.size)
        runs = self[run]
        rows = rows.narrowed(row, runs.column, runs.column + runs.size)
        shift = runs.skip - runs.column  # from a column to the outputs that were gone round before it
        row, lo, hi = cut_every(rows.lo + shift, rows.hi + shift, runs.outputs)
        laps = rows.narrowed(row, lo - shift[row], hi - shift[row])
        out = runs.first[row] + lo % runs.outputs[row]
        return dense(
            len(laps), (1, 1, 1, 1, laps.size), tile=laps.tile, buffer=laps.buffer, at=laps.at, out=out
        )

    def laps_as_rows(self, boxes: Boxes) -> Boxes:
        """Dense boxes, each a whole run wide, seen with a row for each of the `laps`."""
        outputs = self.period // self.laps
        return boxes.replace(r=boxes.r * self.laps, b=outputs, sr=outputs).tidied()
