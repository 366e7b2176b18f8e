"""Shares element-wise work among a tile's workers, so that the slowest has as little as it can.

The work is a line of blocks, each `rows` by `columns` units. Workers are filled in turn up to a budget, and a
block may be cut after any unit. A cut costs the start of another vertex, so the least budget is searched for.

    block 0: 2 rows of 4      block 1
    0 0 0 1 | 1 1 2 2         3 3 4 4 5 5      <- the worker of each unit
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ..support.intervals import overlaps
from ..support.tables import Ints, classes, ints, offsets, starts

Floats = NDArray[np.float64]
_BUDGETS = 12  # tried at once; each sweep narrows the range by this factor


@dataclass(frozen=True, eq=False)
class WorkBlocks:
    """Blocks, sorted by tile. A vertex takes `setup + rows × (per_row + columns × per_unit)` cycles."""

    tile: Ints
    rows: Ints
    columns: Ints
    setup: Floats
    per_row: Floats
    per_unit: Floats

    @cached_property
    def row_cycles(self) -> Floats:
        """The cycles of one whole row of each block."""
        return self.per_row + self.columns * self.per_unit

    @cached_property
    def cycles(self) -> Floats:
        """The cycles of each block if it is not cut."""
        return self.setup + self.rows * self.row_cycles

    @cached_property
    def first_unit(self) -> Ints:
        """The units before each block, and at the end all of them."""
        return np.append(0, np.cumsum(self.rows * self.columns))

    @cached_property
    def first_cycle(self) -> Floats:
        """The cycles before each block if none is cut."""
        return np.cumsum(self.cycles) - self.cycles

    def reach(self, unit: Ints, budget: Floats) -> Ints:
        """The unit at which a worker stops that starts at `unit` and has `budget` cycles."""
        block = np.minimum(np.searchsorted(self.first_unit, unit, "right"), len(self.tile)) - 1
        row, column = divmod(unit - self.first_unit[block], self.columns[block])
        # The rest of a row that another worker began is a vertex of its own.
        rest, per_unit = (self.columns[block] - column) * (column > 0), self.per_unit[block]
        budget = budget - (self.setup + self.per_row)[block] * (rest > 0)
        taken = np.minimum(_times(per_unit, budget), rest)
        row = row + (rest > 0)
        spent = row * self.row_cycles[block] + self.setup[block] * (row == self.rows[block])
        end = self.first_cycle[block] + spent + budget - taken * per_unit

        last = np.maximum(np.searchsorted(self.first_cycle, end, "right") - 1, block)
        left = end - self.first_cycle[last] - self.setup[last]
        rows = _times(self.row_cycles[last], left)
        # So is the start of a row that this worker does not finish.
        left -= rows * self.row_cycles[last] + self.per_row[last]
        left -= self.setup[last] * (rows > row * (last == block))
        stop = self.first_unit[last] + rows * self.columns[last] + _times(self.per_unit[last], left)
        return ints(np.where(taken < rest, unit + taken, np.maximum(stop, unit + taken)))


def _times(cost: Floats, budget: Floats) -> Ints:
    return ints(np.maximum(budget / cost + 1e-6, 0))


def share(work: WorkBlocks, busy: Ints) -> tuple[Ints, Ints, Ints, Ints]:
    """(block, worker, first unit, end) of each piece, given the cycles for which workers are `busy`."""
    first = np.flatnonzero(starts(work.tile))
    begin, end = work.first_unit[first], work.first_unit[np.append(first[1:], len(work.tile))]
    busy, workers = busy[work.tile[first]], busy.shape[1]

    def stops(tiles: Ints, budget: Floats) -> list[Ints]:
        """Where each worker of these tiles starts, and where the last one stops."""
        found = [begin[tiles]]
        for worker in range(workers):
            found.append(np.minimum(work.reach(found[-1], budget - busy[tiles, worker]), end[tiles]))
        return found

    # Tiles that agree in these sums almost surely have the same work, and share one search.
    cycles = np.add.reduceat(work.cycles, first)
    order = np.add.reduceat(work.cycles * offsets(work.tile, np.ones_like(work.tile)), first)
    model, kind = classes(end - begin, ints(cycles), ints(order), *busy.T)
    low = np.maximum((cycles + busy.sum(axis=1)) // workers, busy.max(axis=1))[model] - 1
    step = 4 * np.maximum.reduceat(2 * work.setup + work.per_row + work.per_unit, first)[model] + 2
    while step.max() > 1:
        step = np.ceil(step / _BUDGETS)
        budgets = low[:, None] + step[:, None] * np.arange(1, _BUDGETS + 1)
        tiles = model.repeat(_BUDGETS)
        enough = (stops(tiles, budgets.ravel())[-1] == end[tiles]).reshape(-1, _BUDGETS)
        enough[:, -1] = True
        low = low + step * enough.argmax(axis=1)

    cuts = np.stack([*stops(np.arange(len(first)), (low + 1)[kind])[:-1], end], axis=1)
    lo, hi = cuts[:, :-1].ravel(), cuts[:, 1:].ravel()
    used = np.flatnonzero(hi > lo)
    piece, block = overlaps(lo[used], hi[used], work.first_unit[:-1], work.first_unit[1:])
    piece, base = used[piece], work.first_unit[block]
    stop = np.minimum(hi[piece], work.first_unit[block + 1])
    return block, piece % workers, np.maximum(lo[piece] - base, 0), stop - base
