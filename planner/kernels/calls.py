"""Vertices on workers, in a form whose size does not grow with the tensor."""

import numpy as np

from ...vertices.casts import cast_cycles
from ...vertices.counting import Count
from ...vertices.fills import fill_cycles
from ...vertices.reduce import ReduceCosts
from ..steps.tables import Kind
from ..support.tables import Column, Ints, Rows, classes, offsets, total


class Calls(Rows):
    """`repeat` equal vertices (or regions of one vertex), each `src_step` and `dst_step` after the last.

    Until workers are assigned, `worker` only tells which calls of a tile must run on the same one.
    """

    tile = Column()
    worker = Column()
    kind = Column()
    op = Column()
    src = Column()
    src_at = Column()
    dst = Column()
    dst_at = Column()
    outputs = Column()
    partials = Column(1)
    stride = Column(1)
    repeat = Column(1)
    src_step = Column()
    dst_step = Column()
    finishes = Column()  # whether it applies the reduction's scale and update
    cycles = Column()

    @property
    def src_end(self) -> Ints:
        """One past the highest element read."""
        rows = (self.partials - 1) * self.stride + self.outputs
        span = np.where(self.kind == Kind.CONTINUOUS, self.outputs * self.partials, rows)
        return np.where(self.kind == Kind.FILL, 0, self.src_at + (self.repeat - 1) * self.src_step + span)

    @property
    def dst_end(self) -> Ints:
        """One past the highest element written."""
        return self.dst_at + (self.repeat - 1) * self.dst_step + self.outputs


def call_cycles(
    kind: Kind, costs: ReduceCosts, outputs: Count, partials: Count = 1, stride: Count = 1, repeat: Count = 1
) -> Count:
    """Worker cycles of calls of one kind."""
    match kind:
        case Kind.STRIDED:
            each = costs.strided(outputs, partials, stride)
        case Kind.CONTINUOUS:
            each = costs.continuous(outputs, partials)
        case Kind.SINGLE:
            each = costs.single(partials)
        case Kind.CAST:
            each = cast_cycles(costs.src, costs.dst, outputs, costs.tile)
        case Kind.FILL:
            each = fill_cycles(costs.dst, outputs, costs.tile)
        case Kind.REGIONS:
            slices = np.where(stride == outputs, 1, partials)
            return costs.regions_setup + repeat * costs.region(outputs, slices, partials)
    return repeat * each


def assign_workers(calls: Calls, workers: int) -> Calls:
    """Gives each tile's longest bundle of calls to its least busy worker, and so on down."""
    first, bundle = classes(calls.tile, calls.worker)
    tile, cycles = calls.tile[first], total(bundle, calls.cycles, len(first))
    order = np.lexsort((-cycles, tile))
    rank = np.empty(len(first), np.int64)
    rank[order] = offsets(tile[order], np.ones(len(first), np.int64))
    worker = rank.copy()
    if rank.max() >= workers:
        load = np.zeros((tile.max() + 1, workers), np.int64)
        by_rank = np.split(np.argsort(rank, kind="stable"), np.cumsum(np.bincount(rank))[:-1])
        for turn, these in enumerate(by_rank):
            if turn >= workers:
                worker[these] = load[tile[these]].argmin(axis=1)
            load[tile[these], worker[these]] += cycles[these]
    return calls.replace(worker=worker[bundle])
