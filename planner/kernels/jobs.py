"""Jobs, which are boxes to reduce on one tile, and methods, which are ways to spend one pass on a job."""

import numpy as np

from ...vertices.counting import Count, round_up
from ...vertices.dtypes import DType
from ...vertices.reduce import ReduceCosts
from ..layout.boxes import Boxes
from ..steps.tables import Kind
from ..support.tables import Column, Ints, Rows, ints
from .specs import KernelSpec, lanes, per_word, reduce_costs

IDLE = -1
"""The kind of a method that has nothing to do."""


class Jobs(Rows):
    """Simple boxes, each with the workers it may use and its first element's place in a column."""

    a = Column(1)
    r = Column(1)
    b = Column(1)
    sa = Column()
    sr = Column()
    phase = Column()
    workers = Column()

    @classmethod
    def from_boxes(cls, boxes: Boxes, src: DType, workers: Count) -> "Jobs":
        """The jobs for simple boxes of `src` elements."""
        shape = {name: getattr(boxes, name) for name in ("a", "r", "b", "sa", "sr")}
        return cls.of(len(boxes), **shape, phase=boxes.at % lanes(src), workers=workers)


class Methods(Rows):
    """One pass over a job.

    After `head` rows, `rows` times `fold` rows are read as one row of `width`, `stride` apart; `tail` rows
    remain. A worker takes `per_a` indices of a, `per_b` columns, and one of `bands` bands of `band` rows.
    With `spread`, it takes that many of the a·`width` columns instead, wherever they begin. Its results lie
    `dst_a` apart along a, and `dst_band` apart along the bands. `width` may include the rows' padding.
    """

    job = Column()
    kind = Column()
    fold = Column(1)
    head = Column()
    tail = Column()
    rows = Column()
    width = Column()
    stride = Column()
    bands = Column(1)
    band = Column()
    per_a = Column()
    per_b = Column()
    spread = Column()
    dst_a = Column()
    dst_band = Column()
    spare = Column()  # whether the head and tail rows have workers of their own
    left = Column(1)  # rows that the pass leaves
    cycles = Column()  # of the tile, for this pass
    total = Column()  # for this pass and the best ones that then finish the job


def written(spec: KernelSpec, kind: int, whole: bool) -> ReduceCosts:
    """The estimators of a pass that leaves one row (`whole`) or several."""
    if kind == Kind.CAST:
        return reduce_costs(spec.op, spec.src, spec.goal if whole else spec.partial, False, spec.tile)
    return (spec if whole else spec.unfinished).costs


def stray_kinds(spec: KernelSpec, kind: Count) -> tuple[Count, Count]:
    """The vertices that make partials of the head rows and of the tail rows of folds by `kind`."""
    head = Kind.CAST if spec.unfinished.plain else Kind.REGIONS
    aligned = (kind == Kind.STRIDED) & (head == Kind.REGIONS and per_word(spec.partial) == 1)
    return head, np.where(aligned, Kind.STRIDED, head)


def covered(spec: KernelSpec, kind: Count, columns: Ints) -> Ints:
    """The outputs of a vertex that is to make `columns`: the strided one reads and writes whole columns."""
    return ints(round_up(columns, np.where(kind == Kind.STRIDED, lanes(spec.src), 1)))


def spread_pieces(lo: Ints, hi: Ints, b: Ints) -> tuple[Ints, Ints, Ints]:
    """Cuts columns `lo` to `hi` of planes of `b` into the end of a plane, whole planes, and the start of one.

    Returns the first column, the planes and the columns per plane, each with a new first axis of those three.
    """
    first = np.minimum(round_up(lo, b), hi)
    last = np.maximum(hi // b * b, first)
    planes = np.stack([first > lo, (last - first) // b, hi > last])
    return np.stack([lo, first, last]), planes, np.stack([first - lo, b + 0 * lo, hi - last])


def leaves(jobs: Jobs, methods: Methods) -> Jobs:
    """What the methods leave of their jobs, which are given row for row."""
    pitch = methods.width // methods.fold
    stacked = (methods.fold == 1) & (methods.dst_a == pitch)  # one band after another, all of a in each
    a, b = np.where(stacked, 1, jobs.a), np.where(stacked, jobs.a * jobs.b, jobs.b)
    sr = np.where(methods.left == 1, b, np.where(stacked, methods.dst_band, pitch))
    sa = np.where(a == 1, methods.left * b, methods.dst_a)
    return Jobs.of(len(jobs), a=a, r=methods.left, b=b, sa=sa, sr=sr, workers=jobs.workers)
