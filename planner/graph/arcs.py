"""The tables that a stage graph is made of, and the words that the search uses.

The search sees a reduction as a matrix with a column for each output and a row for each partial of it. A
stage cuts that matrix into tasks, and each task goes to a tile, which reduces its rows:

                      width
                   ┌────────┬────────┐
           factor  │ task 0 │ task 2 │  band 0        ┌────────┬────────┐
    depth          ├────────┼────────┤           ->   ├────────┼────────┤   a row for each band
                   │ task 1 │ task 3 │  band 1        └────────┴────────┘
                   └────────┴────────┘
                    piece 0  piece 1

    state         such a matrix, described by a few numbers
    form          the kind of data in a state: a `PartialFormat`
    shape         a stage's factor, width and ending, before its storage and kernel are known
    arc           a stage with all its decisions and costs, which leads from one state to the next
    level         the number of a stage's exchange, from 1. Level 0 is the work before any exchange.
    site          the chips that a stage runs on
    closing copy  an exchange after the last stage, which takes the results to the tiles that want them
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ..kernels.specs import KernelSpec, per_word
from ..lowering.partials import PartialMatrix
from ..lowering.stage_decision import Ending, Site, StageDecision
from ..support.tables import Column, Ints, Mask, Rows, ints
from .chips import ChipMap
from .domains import UNLIMITED

ROOT = END = -1
"""The state before anything has happened, and the one in which the result is where it must be."""

SITES = tuple(Site)
ENDINGS = tuple(Ending)
"""The tables hold a site or an ending as its index in these."""
_DIRECT = np.array([ending.direct for ending in ENDINGS])
_RESULTS_STAY = np.array([ending.results_stay for ending in ENDINGS])
_LOCAL_ROWS = ints([ending.local_rows for ending in ENDINGS])


@dataclass(frozen=True)
class PartialFormat:
    """The kind of data that a stage gathers, and how its kernel must treat it."""

    spec: KernelSpec
    down: bool = False
    """Whether words run down the matrix's columns, as only those of raw input can."""
    run_rows: int = 1
    run_width: int = UNLIMITED
    """Raw input lies in memory in runs of at most `run_rows` by `run_width`. Partials lie row by row."""
    row_width: int = 0
    """If no tile holds more than one row, the width of those rows, and otherwise 0."""
    chip_map: ChipMap = field(default_factory=ChipMap)

    @classmethod
    def of(cls, matrix: PartialMatrix, chip_map: ChipMap) -> "PartialFormat":
        """The form of a matrix's data."""
        boxes = matrix.boxes
        width = int(boxes.b.max())
        single_rows = (boxes.depth * boxes.a == 1).all() and (boxes.out % width == 0).all()
        one_each = single_rows and not matrix.down and matrix.depth > 1 and np.bincount(boxes.tile).max() == 1
        row_width = width if one_each else 0
        if matrix.raw:
            return cls(matrix.spec, matrix.down, int(boxes.r.max()), width, row_width, chip_map)
        return cls(matrix.spec, row_width=row_width, chip_map=chip_map)

    @property
    def raw(self) -> bool:
        """Whether the data is the input itself."""
        return self.run_width < UNLIMITED

    @property
    def width_grain(self) -> int:
        """Widths are multiples of this, since only whole words travel."""
        return 1 if self.down else per_word(self.spec.src)

    @property
    def factor_grain(self) -> int:
        """Factors are multiples of this, for the same reason."""
        return per_word(self.spec.src) if self.down else 1


class States(Rows):
    """After `level` exchanges, each of `columns` outputs has `depth` partials. A depth of 0 is the end."""

    level = Column()
    form = Column()  # the number of its `PartialFormat`
    fixed = Column()  # the number of the `FixedStages` that it follows, if there are any
    depth = Column()
    columns = Column()
    held = Column()  # bytes that the fullest tile holds
    want = Column()  # the most of these outputs that one tile must end with
    want_columns = Column()  # the columns that those take up, with padding
    rows_spared = Column()  # by how many rows those columns are less deep than the deepest
    ragged = Column()  # whether a start has left some columns less deep than others
    bytes_to_deliver = Column()  # the most that a tile must receive of results that the start has finished
    chip_depth = Column()  # the depth and columns of the fullest chip's own partials, on several chips
    chip_columns = Column()


class Shapes(Rows):
    """Stages from `state`, in which each task has `factor` rows of `width` outputs."""

    state = Column()
    factor = Column()
    width = Column()
    final = Column()  # whether it finishes the outputs
    ending = Column()  # an index into `ENDINGS`
    budget = Column()  # a kernel of so many cycles or more puts it over the search's limit

    @cached_property
    def direct(self) -> Mask:
        """`Ending.direct` of each stage."""
        return _DIRECT[self.ending]

    def rows(self, states: States) -> Ints:
        """The rows of the widest task, which in a direct stage may be few. `states` has a row for each."""
        return self.factor - np.where(self.direct, states.rows_spared, 0)

    @cached_property
    def results_stay(self) -> Mask:
        """`Ending.results_stay` of each stage."""
        return _RESULTS_STAY[self.ending]

    @cached_property
    def local_rows(self) -> Ints:
        """`Ending.local_rows` of each stage."""
        return _LOCAL_ROWS[self.ending]


class Tasks(Rows):
    """A `shape` with the way its tiles store their data, and later also with their kernel."""

    shape = Column()  # a row of `Shapes`
    panel = Column()
    pitch = Column()  # elements from one row of a panel to the next
    padded = Column()
    turned = Column()  # as in a `Block`
    keep = Column()  # rows that the kernel leaves
    compute = Column()  # its cycles
    short_keep = Column()  # rows that it leaves in the last band
    between = Column()  # bytes between its first pass and its second


class Arcs(Rows):
    """Stages from state `src` to state `dst`. The columns from `factor` to `ending` are a `StageDecision`.

    An arc from `ROOT` stands for a whole `prefix`, which has been counted exactly, or for a layout that the
    planner may choose. The figures of all others are estimates, meant to be no higher than the exact ones.
    """

    src = Column(ROOT)
    dst = Column(END)
    level = Column()
    prefix = Column(-1)
    factor = Column(1)
    width = Column(1)
    panel = Column(1)
    keep = Column(1)
    padded = Column()
    site = Column()  # an index into `SITES`
    spread = Column()
    ending = Column()  # an index into `ENDINGS`
    turned = Column()  # as in a `Block`
    tasks = Column()
    inputs = Column()  # elements that a tile holds before the stage
    outputs = Column()  # the width without padding
    exchanges = Column()  # in all rounds, the closing copy included
    sending = Column()  # cycles beyond the sync, like the next two
    receiving = Column()
    copying = Column()  # of the closing copy that follows
    copied = Column()  # the outputs that a tile gets from that copy
    compute = Column()
    cycles = Column()  # of all rounds, the closing copy included
    data_bytes = Column()  # on a tile
    code_bytes = Column()  # of exchange code on a receiver
    spare_bytes = Column()  # what those two leave of a tile's memory
    mean_code_bytes = Column()  # at both ends, in all rounds, averaged over the tiles
    too_fine = Column()  # whether it has more transfers, or ranges, than the effort allows

    @cached_property
    def direct(self) -> Mask:
        """`Ending.direct` of each stage."""
        return _DIRECT[self.ending]

    def decision(self, arc: int) -> StageDecision:
        """The decision that one arc stands for."""
        ending = ENDINGS[self.ending[arc]]
        # A direct stage is estimated from the site of its partials, but runs wherever the result is wanted.
        site = Site.ACROSS if ending.direct else SITES[self.site[arc]]
        return StageDecision(
            factor=int(self.factor[arc]),
            width=int(self.width[arc]),
            panel=int(self.panel[arc]),
            keep=int(self.keep[arc]),
            padded=bool(self.padded[arc]),
            site=site,
            spread=int(self.spread[arc]),
            ending=ending,
        )


class StageSizes(Rows):
    """What constraints see of a stage: on a path through `arc`, the sizes of exchange `number`."""

    arc = Column()
    number = Column()
    inputs = Column()  # on its fullest tile, like the next two
    factor = Column(1)
    outputs = Column()
    tiles = Column()
