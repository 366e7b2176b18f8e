"""Cuts a line of work between a tile's workers, so that the slowest has as little as it can.

The work is a line of blocks, each `rows` by `columns` units. Workers are filled one after another up to a
budget of cycles, and a block may be cut after any unit. A cut costs the start of another vertex, so the least
budget is searched for. Element-wise passes share their work in this way.

    block 0: 2 rows of 4      block 1
    0 0 0 1 | 1 1 2 2         3 3 4 4 5 5      <- the worker of each unit
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..support.intervals import overlaps
from ..support.tables import Ints, classes, ints, offsets, starts

Floats = NDArray[np.float64]
_TRIALS = 1024  # budgets of all tiles in one sweep, up to which longer arrays cost hardly more time
_LEAST_TRIALS = 3  # budgets of one tile in one sweep


class Pieces(NamedTuple):
    """Each `worker` takes the units `lo` to `hi` of a `block`. Pieces are in the order of the line."""

    block: Ints
    worker: Ints
    lo: Ints
    hi: Ints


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

    @cached_property
    def first_block(self) -> Ints:
        """The first block of each tile that has any."""
        return np.flatnonzero(starts(self.tile))

    @cached_property
    def tile_edges(self) -> Ints:
        """The first unit of each tile that has any, and at the end the number of all units."""
        edges: Ints = self.first_unit[np.append(self.first_block, len(self.tile))]
        return edges

    def reach(self, unit: Ints, budget: Floats) -> Ints:
        """The unit at which a worker stops that starts at `unit` and has `budget` cycles."""
        block = np.minimum(self.first_unit.searchsorted(unit, "right"), len(self.tile)) - 1
        row, column = divmod(unit - self.first_unit[block], self.columns[block])

        # The rest of a row that another worker began is a vertex of its own.
        mid_row = column > 0
        rest = np.where(mid_row, self.columns[block] - column, 0)
        budget = np.where(mid_row, budget - (self.setup + self.per_row)[block], budget)
        taken = np.minimum(_affordable(self.per_unit[block], budget), rest)
        budget = budget - taken * self.per_unit[block]

        next_row = np.where(mid_row, row + 1, row)
        stop = self._reach_from_row(block, next_row, budget)
        return np.where(taken < rest, unit + taken, np.maximum(stop, unit + taken))

    def _reach_from_row(self, block: Ints, row: Ints, budget: Floats) -> Ints:
        """The same as `reach`, for a worker that starts with a `row` of a `block`, or just after its last."""
        skipped = np.where(row == self.rows[block], self.cycles[block], row * self.row_cycles[block])
        end = self.first_cycle[block] + skipped + budget
        last = np.maximum(self.first_cycle.searchsorted(end, "right") - 1, block)
        left = end - self.first_cycle[last] - self.setup[last]
        rows = _affordable(self.row_cycles[last], left)
        left -= rows * self.row_cycles[last] + self.per_row[last]

        # After whole rows, the start of a row that the worker does not finish is a vertex of its own too.
        has_whole_rows = rows > np.where(last == block, row, 0)
        left -= np.where(has_whole_rows, self.setup[last], 0)
        return self.first_unit[last] + rows * self.columns[last] + _affordable(self.per_unit[last], left)


def _affordable(cost: Floats, budget: Floats) -> Ints:
    """How many things of this cost the budget pays for."""
    return ints(np.maximum(budget / cost + 1e-6, 0))


def share(work: WorkBlocks, busy: Ints) -> Pieces:
    """The pieces of the quickest pass. `busy[tile, worker]` has the cycles that are already taken."""
    return _fill(work, busy, _least_budgets(work, busy))


def _least_budgets(work: WorkBlocks, busy: Ints) -> Floats:
    """For each tile with work, the fewest cycles for each worker with which all of it gets done."""
    first = work.first_block
    busy = busy[work.tile[first]]
    cycles = np.add.reduceat(work.cycles, first)

    # Tiles that agree in these sums almost surely have the same work, and share one search.
    by_position = np.add.reduceat(work.cycles * offsets(work.tile, np.ones_like(work.tile)), first)
    model, kind = classes(np.diff(work.tile_edges), ints(cycles), ints(by_position), *busy.T)

    # The budget lies in (too_few, too_few + span]. Each sweep tries evenly spaced ones, and narrows that.
    even_share = (cycles + busy.sum(axis=1)) // busy.shape[1]
    too_few = np.maximum(even_share, busy.max(axis=1))[model] - 1
    dearest_cut = np.maximum.reduceat(2 * work.setup + work.per_row + work.per_unit, first)
    span = 4 * dearest_cut[model] + 2
    while span.max() > 1:
        trials = min(max(_TRIALS // len(model), _LEAST_TRIALS), int(np.ceil(span.max())))
        span = np.ceil(span / trials)
        budgets = too_few[:, None] + span[:, None] * np.arange(1, trials + 1)
        tiles = model.repeat(trials)
        stop = _edges(work, tiles, budgets.reshape(-1, 1) - busy[tiles])[-1]
        enough = (stop == work.tile_edges[tiles + 1]).reshape(-1, trials)
        enough[:, -1] = True
        too_few = too_few + span * enough.argmax(axis=1)
    least: Floats = too_few[kind] + 1
    return least


def _fill(work: WorkBlocks, busy: Ints, budgets: Floats) -> Pieces:
    """Fills the workers of each tile with work up to its budget. The last worker takes whatever is left."""
    workers = busy.shape[1]
    free = budgets[:, None] - busy[work.tile[work.first_block], :-1]
    edges = np.stack([*_edges(work, np.arange(len(budgets)), free), work.tile_edges[1:]], axis=1)
    lo = edges[:, :-1].ravel()
    hi = edges[:, 1:].ravel()
    used = np.flatnonzero(hi > lo)
    which, block = overlaps(lo[used], hi[used], work.first_unit[:-1], work.first_unit[1:])
    slot = used[which]
    base = work.first_unit[block]
    stop = np.minimum(hi[slot], work.first_unit[block + 1])
    return Pieces(block, slot % workers, np.maximum(lo[slot] - base, 0), stop - base)


def _edges(work: WorkBlocks, tiles: Ints, free: Floats) -> list[Ints]:
    """The unit at which each worker of the `tiles` starts, and at which the last stops.

    `free` has a row of cycles for each of the tiles, which count only those with work.
    """
    edges = [work.tile_edges[tiles]]
    end = work.tile_edges[tiles + 1]
    for budget in free.T:
        edges.append(np.minimum(work.reach(edges[-1], budget), end))
    return edges
