"""Vertices on workers, in a form whose size does not grow with the tensor."""

from functools import cached_property

import numpy as np

from ...vertices.dtypes import DType
from ...vertices.specs import Kind
from ...vertices.table import VertexTable
from ..problem.reduction import Reduction
from ..schedules.steps import REGION, SLICE, Compute, blank_vertices
from ..support.intervals import cut_every
from ..support.tables import Column, Ints, Rows, classes, expand, ints, total


class Calls(Rows):
    """`repeat` equal vertices (or regions of one vertex), each a step further on in each of its buffers.

    Until workers are assigned, `worker` only tells which calls of a tile must run on the same one.
    """

    tile = Column()
    worker = Column()
    kind = Column()
    spec = Column()  # its row in the vertex table; 0 stands for PopLibs' vertex of its kind
    op = Column()
    src = Column()
    src_at = Column()
    other = Column(-1)  # a binary's second source, or a broadcast's scalars
    other_at = Column()
    dst = Column()
    dst_at = Column()
    outputs = Column()
    partials = Column(1)
    stride = Column(1)
    band = Column(1)  # the partials in each slice of a regions vertex
    rows = Column(1)  # of a broadcast
    repeat = Column(1)
    src_step = Column()
    other_step = Column()
    dst_step = Column()
    finishes = Column()  # whether it applies the reduction's scale and update
    updates = Column()  # whether it adds to its destination, without being the one that finishes
    constant = Column()  # the bits of a float64: a broadcast's constant, or a scale of its own; 0 for none
    joins = Column()  # whether its regions belong to the vertex of the call before it
    cycles = Column()

    def extents(self) -> list[tuple[Ints, Ints, Ints]]:
        """For each operand: the tiles, the buffers, and one past the highest element that each call uses."""
        last, written, kind = self.repeat - 1, self.outputs * self.rows, self.kind
        read = (self.partials - 1) * self.stride + written
        read = np.where(kind == Kind.CONTINUOUS, self.outputs * self.partials, read)
        found = [
            (self.tile, self.src, (self.src_at + last * self.src_step + read) * (kind != Kind.FILL)),
            (self.tile, self.dst, self.dst_at + last * self.dst_step + written),
        ]
        if (two := self.other >= 0).any():
            end = self.other_at + last * self.other_step + np.where(kind == Kind.BINARY, written, self.rows)
            found.append((self.tile[two], self.other[two], end[two]))
        return found

    @cached_property
    def reach(self) -> int:
        """One past the highest element that any call writes."""
        return int(
            (self.dst_at + (self.repeat - 1) * self.dst_step + self.outputs * self.rows).max(initial=0)
        )

    def vertex_counts(self, table: VertexTable) -> dict[str, int]:
        """How many vertices there are of each name in the target's `table`."""
        counts = total(np.where(self.spec > 0, self.spec, self.kind), self._vertices(), len(table.names))
        return {name: count for name, count in zip(table.names, counts.tolist(), strict=True) if count}

    def _vertices(self) -> Ints:
        return np.where(self.kind == Kind.REGIONS, 1 - self.joins, self.repeat)

    def to_compute(self, reduction: Reduction) -> Compute:
        """Every vertex, as a step of a schedule."""
        counts = self._vertices()
        call, nth = expand(counts)
        each, vertices = self[call], blank_vertices(len(call))
        for name in [
            "tile",
            "worker",
            "kind",
            "spec",
            "op",
            "src",
            "dst",
            "outputs",
            "partials",
            "stride",
            "rows",
        ]:
            vertices[name] = getattr(each, name)
        for name in ("src", "other", "dst"):
            vertices[f"{name}_at"] = getattr(each, f"{name}_at") + nth * getattr(each, f"{name}_step")
        number, broadcast = each.constant.view(np.float64), each.kind == Kind.BROADCAST
        scale = np.where(each.finishes, np.nan if reduction.scale is None else reduction.scale, np.nan)
        vertices["scale"] = np.where((each.constant != 0) & ~broadcast, number, scale)
        vertices["constant"] = np.where(broadcast & (each.other < 0), number, np.nan)
        vertices["other"] = np.maximum(each.other, 0)
        vertices["update"] = (each.finishes & reduction.update) | each.updates

        general = self.kind == Kind.REGIONS
        which, nth = expand(self.repeat[general])
        each, regions = self[general][which], np.empty(len(which), REGION)
        regions["vertex"], regions["outputs"] = (np.cumsum(counts) - 1)[general][which], each.outputs
        regions["dst"], regions["dst_at"] = each.dst, each.dst_at + nth * each.dst_step
        region, row, end = cut_every(np.zeros_like(each.partials), each.partials, each.band)
        slices = np.empty(len(region), SLICE)
        slices["region"], slices["src"] = region, each.src[region]
        slices["src_at"] = (each.src_at + nth * each.src_step)[region] + row * each.stride[region]
        slices["count"] = each.outputs[region] * (end - row)
        return Compute(vertices, regions, slices)


def new_buffer(buffers: list[DType], dtype: DType) -> int:
    """Adds a buffer of this type, and returns its number."""
    buffers.append(dtype)
    return len(buffers) - 1


def assign_workers(calls: Calls, workers: int) -> Calls:
    """The calls on the workers that `workers_for` gives them."""
    return calls.replace(worker=workers_for(calls.tile, calls.worker, calls.cycles, workers))


def workers_for(tile: Ints, bundle: Ints, cycles: Ints, workers: int) -> Ints:
    """Gives each tile's longest bundle of calls to its least busy worker, and so on down.

    Where there is a worker for every bundle, they keep their order, which makes for regular code.
    """
    first, bundle = classes(tile, bundle)
    tile, cycles = tile[first], total(bundle, cycles, len(first))
    count = np.bincount(tile)
    worker = np.arange(len(tile)) - (count.cumsum() - count)[tile]
    if len(busy := (count > workers).nonzero()[0]):
        order = (count[tile] > workers).nonzero()[0]
        order = order[np.lexsort((-cycles[order], tile[order]))]
        count, load = count[busy], np.zeros((len(busy), workers), np.int64)
        begin, left = count.cumsum() - count, np.arange(len(busy))
        for turn in range(int(count.max())):
            left = left[count[left] > turn]
            these = order[begin[left] + turn]
            worker[these] = idlest = load[left].argmin(axis=1) if turn >= workers else turn
            load[left, idlest] += cycles[these]
    return ints(worker[bundle])
