"""Jobs: the shapes of boxes that are to be reduced on one tile, without their places.

Jobs are a table, so that a search costs many of them in a few array operations.

              at
              v
    plane 0   b b b . b b b . b b b . . .      r = 3 rows of b = 3 outputs, sr = 4 apart
    plane 1   b b b . b b b . b b b . . .      a = 2 planes, sa = 14 apart
"""

from functools import cached_property

import numpy as np

from ...vertices.counting import Count
from ..layout.boxes import Boxes
from ..support.tables import Column, Ints, Mask, Rows


class Jobs(Rows):
    """Shapes to reduce over their rows. Addresses and distances count elements."""

    a = Column(1)  # planes, each with outputs of its own
    r = Column(1)  # rows in each plane
    b = Column(1)  # outputs in each row
    sa = Column()  # the distance between planes
    sr = Column()  # the distance between rows
    at = Column()  # the address of the first element
    extra = Column()  # further rows of the same outputs, in another buffer
    unlike = Column()  # whether the extra rows are aligned differently from the others
    workers = Column()  # that its kernel may use

    @classmethod
    def from_boxes(cls, boxes: Boxes, extra: Count = 0) -> "Jobs":
        """The jobs for simple boxes."""
        shape = {name: getattr(boxes, name) for name in ("a", "r", "b", "sa", "sr", "at")}
        return cls.of(len(boxes), **shape, extra=extra)

    @cached_property
    def depth(self) -> Ints:
        """All the rows of each job, with the extra ones."""
        return self.r + self.extra

    @cached_property
    def outputs(self) -> Ints:
        """The outputs of all planes of each job."""
        return self.a * self.b

    @cached_property
    def are_runs(self) -> Mask:
        """Which jobs have each output's inputs next to one another, all in one buffer."""
        runs: Mask = (self.b == 1) & (self.sr == 1) & (self.extra == 0)
        return runs

    def aligned_to(self, grain: int) -> Mask:
        """Which jobs have every plane start at a multiple of `grain`, a power of two."""
        aligned: Mask = (self.at | self.sa) % grain == 0
        return aligned

    def simplest(self, modulus: int) -> "Jobs":
        """The same jobs, so written that equal ones look equal. Addresses only count modulo `modulus`."""
        one_plane = (self.a == 1) | ((self.sa == self.b) & (self.extra == 0))
        b = np.where(one_plane, self.outputs, self.b)
        return self.replace(
            a=np.where(one_plane, 1, self.a),
            b=b,
            sa=np.where(one_plane, 0, self.sa),
            sr=np.where((self.r == 1) & (self.extra < 2), b, self.sr),
            at=self.at % modulus,
        )
