"""The tables that a stage graph is made of.

The search sees a reduction as a matrix with a column for each output and a row for each partial of it. A
stage cuts that matrix into tasks, and each task goes to a tile, which reduces its rows:

                      width
                   ┌────────┬────────┐
           factor  │ task 0 │ task 2 │  band 0        ┌────────┬────────┐
    depth          ├────────┼────────┤           ->   ├────────┼────────┤   a row for each band
                   │ task 1 │ task 3 │  band 1        └────────┴────────┘
                   └────────┴────────┘
                    piece 0  piece 1

A state is such a matrix, and an arc is a stage that leads from one to the next.
"""

from dataclasses import dataclass, field

import numpy as np

from ..kernels.specs import KernelSpec, per_word
from ..lowering.partials import PartialMatrix
from ..support.tables import Column, Rows
from .chips import ChipMap, Site
from .domains import UNLIMITED

ROOT = END = -1
"""The state before anything has happened, and the one in which the result is where it must be."""


@dataclass(frozen=True)
class PartialFormat:
    """The kind of data that a stage gathers, and how its kernel must treat it.

    Partials lie in memory row by row. Raw input lies in runs of at most `run_rows` by `run_width`, and with
    `down` its words run down the matrix's columns. If every tile that holds anything has one row of the same
    `row_width`, a stage may leave those rows where they are. On several chips, the data has a `chip_map`,
    and the stage that is being costed has a `site`.
    """

    spec: KernelSpec
    down: bool = False
    run_rows: int = 1
    run_width: int = UNLIMITED
    row_width: int = 0
    chip_map: ChipMap = field(default_factory=ChipMap)
    site: Site = field(default_factory=Site)

    @classmethod
    def of(cls, matrix: PartialMatrix, chip_map: ChipMap) -> "PartialFormat":
        """The format of a matrix's data."""
        boxes = matrix.boxes
        runs = (matrix.down, int(boxes.r.max()), int(boxes.b.max())) if matrix.raw else (False, 1, UNLIMITED)
        width = int(boxes.b.max())
        in_rows = (boxes.depth * boxes.a == 1).all() and (boxes.out % width == 0).all() and not matrix.down
        alone = in_rows and matrix.depth > 1 and np.bincount(boxes.tile).max() == 1
        return cls(matrix.spec, *runs, width if alone else 0, chip_map)

    @property
    def raw(self) -> bool:
        """Whether it is the input itself."""
        return self.run_width < UNLIMITED

    @property
    def across(self) -> int:
        """Widths are multiples of this, since only whole words travel."""
        return 1 if self.down else per_word(self.spec.src)

    @property
    def along(self) -> int:
        """Factors are multiples of this."""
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
    bytes_to_deliver = Column()  # the most that a tile must receive of results that are finished elsewhere
    chip_depth = Column()  # the depth and columns of the fullest chip's own partials, on several chips
    chip_columns = Column()


class Arcs(Rows):
    """Stages from state `src` to state `dst`. The columns from `factor` to `ring` are a `StageDecision`.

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
    direct = Column()
    near = Column()
    own_row = Column()
    on_chip = Column()
    spread = Column()
    per_chip = Column()
    ring = Column()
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
    space = Column()  # bytes of data on a tile
    code = Column()  # bytes of exchange code on a receiver
    spare = Column()  # what those two leave of a tile's memory
    mean_code = Column()  # code at both ends, in all rounds, averaged over the tiles
    flood = Column()  # whether it has more transfers, or ranges, than the effort allows


class StageSizes(Rows):
    """On a path through `arc`, the stage with exchange `number` has these sizes on its fullest tile."""

    arc = Column()
    number = Column()
    inputs = Column()
    factor = Column(1)
    outputs = Column()
    tiles = Column()
