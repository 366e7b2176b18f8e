"""Vertices on workers, in a form whose size does not grow with the tensor."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...vertices.dtypes import DType
from ...vertices.specs import Kind
from ...vertices.table import VertexTable
from ..problem.reduction import Reduction
from ..schedules.steps import REGION, SLICE, Compute, blank_vertices
from ..support.intervals import cut_every
from ..support.tables import Column, Ints, classes, expand, ints, total
from ..support.wide_tables import WideRows

_AS_THEY_ARE = ("tile", "worker", "kind", "spec", "op", "src", "dst", "outputs", "partials", "stride", "rows")
"""The columns that a call's vertices take over unchanged."""


class Calls(WideRows):
    """`repeat` equal vertices (or regions of one vertex), each a step further on in each of its buffers.

    Until workers are assigned, `worker` only tells which calls of a tile must run on the same one.
    """

    tile = Column()
    worker = Column()
    kind = Column()  # a `Kind`
    spec = Column()  # its row in the vertex table; 0 stands for PopLibs' vertex of its kind
    op = Column()  # its place in `OPS`

    # Each operand's buffer, and its address in the first vertex.
    src = Column()
    src_at = Column()
    other = Column(-1)  # a binary's second source, a broadcast's scalars, the vector, or an arg's indices
    other_at = Column()
    dst = Column()
    dst_at = Column()
    index = Column(-1)  # where an arg writes its index
    index_at = Column()

    # The counts of one vertex. An arg has one output.
    outputs = Column()
    partials = Column(1)  # for each output
    stride = Column(1)  # the distance between an output's partials
    slice_rows = Column(1)  # the partials in each slice of a regions vertex
    rows = Column(1)  # of a broadcast or a vector
    first = Column()  # the index of an arg's first element, if it has no `other`

    # The number of vertices, and the distance in each operand from one to the next.
    repeat = Column(1)
    src_step = Column()
    other_step = Column()
    dst_step = Column()
    index_step = Column()
    first_step = Column()

    finishes = Column()  # whether it applies the reduction's scale and update
    updates = Column()  # whether it adds to its destination, without being the one that finishes
    constant = Column()  # the bits of a float64: a broadcast's constant, or a scale of its own; 0 for none
    joins = Column()  # whether its regions belong to the vertex of the call before it
    cycles = Column()  # of its worker, for all its vertices

    def extents(self) -> list[tuple[Ints, Ints, Ints]]:
        """For each operand: the tiles, the buffers, and one past the highest element that each call uses."""
        last = self.repeat - 1
        written = self.outputs * self.rows
        down_columns = (self.partials - 1) * self.stride + written
        along_runs = (self.kind == Kind.CONTINUOUS) | (self.kind == Kind.ARG)
        read = np.where(along_runs, self.outputs * self.partials, down_columns)
        src_end = np.where(self.kind == Kind.FILL, 0, self.src_at + last * self.src_step + read)
        found = [(self.tile, self.src, src_end), (self.tile, self.dst, self._dst_end())]
        if (has_other := self.other >= 0).any():
            other_read = np.where(self.kind == Kind.BROADCAST, self.rows, self.outputs * self.partials)
            other_end = self.other_at + last * self.other_step + other_read
            found.append((self.tile[has_other], self.other[has_other], other_end[has_other]))
        if (has_index := self.index >= 0).any():
            found.append((self.tile[has_index], self.index[has_index], self._index_end()[has_index]))
        return found

    @cached_property
    def reach(self) -> int:
        """One past the highest element that any call writes."""
        indices = self._index_end().max(initial=0, where=self.index >= 0)
        return int(self._dst_end().max(initial=indices))

    def _index_end(self) -> Ints:
        end: Ints = self.index_at + (self.repeat - 1) * self.index_step + 1
        return end

    def _dst_end(self) -> Ints:
        end: Ints = self.dst_at + (self.repeat - 1) * self.dst_step + self.outputs * self.rows
        return end

    def vertex_counts(self, table: VertexTable) -> dict[str, int]:
        """How many vertices there are of each name in the target's `table`."""
        counts = total(np.where(self.spec > 0, self.spec, self.kind), self._vertices(), len(table.names))
        return {name: count for name, count in zip(table.names, counts.tolist(), strict=True) if count}

    def _vertices(self) -> Ints:
        """The vertices that each call starts."""
        return np.where(self.kind == Kind.REGIONS, 1 - self.joins, self.repeat)

    def to_compute(self, reduction: Reduction) -> Compute:
        """Every vertex, as a step of a schedule."""
        counts = self._vertices()
        call, nth = expand(counts)
        has_regions = self.kind == Kind.REGIONS
        last_vertex = np.cumsum(counts) - 1
        regions, slices = _regions_and_slices(self[has_regions], last_vertex[has_regions])
        return Compute(_vertices_of(self[call], nth, reduction), regions, slices)


def _vertices_of(calls: Calls, nth: Ints, reduction: Reduction) -> NDArray[Any]:
    """The `nth` vertex of each call, as a schedule holds it."""
    vertices = blank_vertices(len(calls))
    for name in _AS_THEY_ARE:
        vertices[name] = getattr(calls, name)
    vertices["other"] = np.maximum(calls.other, 0)
    vertices["src_at"] = calls.src_at + nth * calls.src_step
    vertices["other_at"] = calls.other_at + nth * calls.other_step
    vertices["dst_at"] = calls.dst_at + nth * calls.dst_step
    vertices["index"] = np.maximum(calls.index, 0)
    vertices["index_at"] = calls.index_at + nth * calls.index_step
    vertices["first"] = calls.first + nth * calls.first_step
    vertices["counts_up"] = (calls.kind == Kind.ARG) & (calls.other < 0)

    constant = calls.constant.view(np.float64)
    is_broadcast = calls.kind == Kind.BROADCAST
    has_own_scale = (calls.constant != 0) & ~is_broadcast
    final_scale = np.nan if reduction.scale is None else reduction.scale
    vertices["scale"] = np.where(has_own_scale, constant, np.where(calls.finishes, final_scale, np.nan))
    vertices["constant"] = np.where(is_broadcast & (calls.other < 0), constant, np.nan)
    vertices["update"] = (calls.finishes & reduction.update) | calls.updates
    return vertices


def _regions_and_slices(calls: Calls, vertex: Ints) -> tuple[NDArray[Any], NDArray[Any]]:
    """The regions and slices of calls that each belong to a regions `vertex`, as a schedule holds them."""
    call, nth = expand(calls.repeat)
    each = calls[call]
    regions = np.empty(len(call), REGION)
    regions["vertex"] = vertex[call]
    regions["outputs"] = each.outputs
    regions["dst"] = each.dst
    regions["dst_at"] = each.dst_at + nth * each.dst_step

    region, first_row, end_row = cut_every(np.zeros_like(each.partials), each.partials, each.slice_rows)
    slices = np.empty(len(region), SLICE)
    slices["region"] = region
    slices["src"] = each.src[region]
    slices["src_at"] = (each.src_at + nth * each.src_step)[region] + first_row * each.stride[region]
    slices["count"] = each.outputs[region] * (end_row - first_row)
    return regions, slices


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
    first_call, bundle = classes(tile, bundle)
    tile = tile[first_call]
    counts = np.bincount(tile)
    worker = np.arange(len(tile)) - (counts.cumsum() - counts)[tile]
    if len(crowded := (counts[tile] > workers).nonzero()[0]):
        cycles = total(bundle, cycles, len(tile))
        longest_first = crowded[np.lexsort((-cycles[crowded], tile[crowded]))]
        worker[longest_first] = _least_busy(counts[counts > workers], cycles[longest_first], workers)
    return ints(worker[bundle])


def _least_busy(counts: Ints, cycles: Ints, workers: int) -> Ints:
    """The least busy worker for each bundle as it comes. Tile after tile has `counts` of them."""
    worker = np.empty(len(cycles), np.int64)
    loads = np.zeros((len(counts), workers), np.int64)
    first = counts.cumsum() - counts
    tiles = np.arange(len(counts))
    for rank in range(int(counts.max())):
        tiles = tiles[counts[tiles] > rank]
        bundles = first[tiles] + rank
        idlest = rank if rank < workers else loads[tiles].argmin(axis=1)
        worker[bundles] = idlest
        loads[tiles, idlest] += cycles[bundles]
    return worker
