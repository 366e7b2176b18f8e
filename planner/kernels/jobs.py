"""Jobs, which are boxes to reduce on one tile, and methods, which are ways to begin a job.

Both are tables, so that a search costs many jobs and all their methods in a few array operations.
"""

import numpy as np

from ...vertices.counting import Count
from ..layout.boxes import Boxes
from ..support.tables import Column, Rows


class Jobs(Rows):
    """`a` planes, `sa` apart, of `r` rows, `sr` apart, of `b` outputs. The first element is at `at`."""

    a = Column(1)
    r = Column(1)
    b = Column(1)
    sa = Column()
    sr = Column()
    at = Column()
    extra = Column()  # further rows of the same outputs, in another buffer
    unlike = Column()  # whether those are aligned differently
    workers = Column()  # that it may use; 0 for all

    @classmethod
    def from_boxes(cls, boxes: Boxes, extra: Count = 0) -> "Jobs":
        """The jobs for simple boxes."""
        shape = {name: getattr(boxes, name) for name in ("a", "r", "b", "sa", "sr", "at")}
        return cls.of(len(boxes), **shape, extra=extra)

    def simplest(self, modulus: int) -> "Jobs":
        """The same jobs, so written that equal ones look equal. Addresses only count modulo that."""
        one_plane = (self.a == 1) | ((self.sa == self.b) & (self.extra == 0))
        b = np.where(one_plane, self.a * self.b, self.b)
        sr = np.where((self.r == 1) & (self.extra < 2), b, self.sr)
        return self.replace(
            a=np.where(one_plane, 1, self.a), b=b, sa=self.sa * ~one_plane, sr=sr, at=self.at % modulus
        )


class Style:
    """How a method reads its job. These are plain numbers, since NumPy is slow to compare with an enum."""

    IDLE = 0
    BANDS = 1
    """Bands of neighbouring rows, perhaps folded."""
    CHAIN = 2
    """Whole runs, one after another."""
    LINES = 3
    """Each plane's stacks or rows, from the aligned element before them."""
    PAIRS = 4
    """All the passes that merge rows in pairs."""
    COUNT = 5


class Methods(Rows):
    """A way to begin `job` with the toolkit's `tool`.

    It runs `planes` times `bands` vertices, each on `width` columns of `band` rows that lie `stride` apart.
    A worker takes `per_a` planes and `per_b` columns of one band, or else `spread` columns wherever they
    begin. The first `head` and the last `tail` elements of a plane are converted by the tool's `stray`.
    """

    job = Column()
    tool = Column()
    style = Column(Style.BANDS)
    planes = Column()
    lines = Column(1)  # of the `planes`, so many belong to each of the job's; for pairs, the passes
    span = Column()  # the elements of such a line
    width = Column()
    rows = Column(1)  # of all bands together
    stride = Column(1)
    fold = Column(1)
    head = Column()
    tail = Column()
    bands = Column(1)
    band = Column(1)
    parts = Column(1)  # groups of workers that share the planes
    per_a = Column()
    per_b = Column()
    spread = Column()
    spare = Column()  # whether the head and the tail have workers of their own
    gap = Column()  # elements skipped between the results of two workers
    main_at = Column()  # the first band's results
    dst_band = Column()  # and the distance to the next one's
    # What it leaves: `left` rows in all, of which `extra` lie apart, in `size` elements of new memory.
    left = Column(1)
    extra = Column()
    dst_at = Column()
    dst_a = Column()
    dst_r = Column()
    size = Column()
    cycles = Column()  # of the tile, for the method itself
    total = Column()  # with the best passes that then finish the job


def leaves(jobs: Jobs, methods: Methods) -> Jobs:
    """What the methods leave of their jobs, which are given row for row."""
    shape = {
        "r": methods.left - methods.extra,
        "sa": methods.dst_a,
        "sr": methods.dst_r,
        "at": methods.dst_at,
    }
    return jobs.replace(
        **shape, extra=methods.extra, unlike=(methods.extra > 0) & (methods.style == Style.PAIRS)
    )
