"""Openings: how a job can be begun. What an opening leaves is again a job, so a kernel is a chain of them.

Most openings are one pass, whose vertices form a grid. Each vertex reads some columns of one band of a plane:

                  columns_each
                 |<-------->|
    plane 0      +----------+----------+
         band 0  | worker 0 | worker 1 |  band_rows
                 +----------+----------+
         band 1  | worker 2 | worker 3 |
                 +----------+----------+
                 |<------ width ------>|
"""

from ..support.tables import Column, Mask, Rows
from .jobs import Jobs


class Style:
    """How an opening reads its job. These are plain numbers, since NumPy is slow to compare with an enum."""

    NONE = 0
    """No opening was found."""
    BANDS = 1
    """Bands of neighbouring rows, several of which may be read abreast."""
    CHAIN = 2
    """Whole runs, one after another."""
    SEGMENTS = 3
    """Stacks, rows or whole planes, each read from the aligned element before it."""
    PAIRS = 4
    """All the passes that merge rows in pairs."""
    COUNT = 5


class Openings(Rows):
    """Possible beginnings of jobs. Addresses and distances count elements."""

    job = Column()  # its row in the table of jobs
    tool = Column()  # its place in the toolkit's `tools`
    style = Column(Style.BANDS)
    passes = Column(1)  # more than one only for pairs

    # What it reads.
    planes = Column()  # as its vertices see them: each segment counts as one
    segments = Column(1)  # in each plane of the job
    segment_length = Column()  # the elements of a segment that matter
    width = Column()  # the outputs of each plane and band
    rows = Column(1)  # of all bands together
    stride = Column(1)  # the distance between those rows
    abreast = Column(1)  # the job's rows that are read as one wide row
    head = Column()  # the strays before the first aligned element of a plane
    tail = Column()  # the strays after its last wide row

    # How the workers divide it.
    bands = Column(1)
    band_rows = Column(1)  # the last band may have fewer
    plane_groups = Column(1)  # groups of workers that take different planes
    planes_each = Column()  # of one worker
    columns_each = Column()  # of one worker; if `spread`, the pitch at which planes are laid end to end
    spread = Column()  # if not 0, a worker takes so many columns, wherever in a plane they begin
    strays_apart = Column()  # whether the strays have workers of their own

    # What it writes, from the start of its new memory.
    size = Column()  # of that memory
    band_at = Column()  # the first band's results
    band_step = Column()  # the distance to the next band's
    gap = Column()  # the elements skipped between the finished results of two workers

    # The job that it leaves.
    left = Column(1)  # all rows
    extra = Column()  # those of them that lie in another buffer
    dst_at = Column()
    dst_sa = Column()
    dst_sr = Column()

    cycles = Column()  # of the tile, for the opening itself
    total = Column()  # with the best openings that then finish the job

    @property
    def has_strays(self) -> Mask:
        """Which openings have a head or a tail, which their tool's `stray` converts."""
        return self.head + self.tail > 0

    def leaves(self, jobs: Jobs) -> Jobs:
        """What the openings leave of their jobs, which are given row for row."""
        return jobs.replace(
            r=self.left - self.extra,
            sa=self.dst_sa,
            sr=self.dst_sr,
            at=self.dst_at,
            extra=self.extra,
            unlike=(self.extra > 0) & (self.style == Style.PAIRS),
        )
