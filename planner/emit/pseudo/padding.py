"""Finds the padding that a schedule sends and computes on.

Padding is memory that was never written, or that was computed from such memory. A transfer takes it along to
fill a word, and a vertex to fill a column or a row. No result depends on it.
"""

import numpy as np

from ....vertices.specs import ELEMENTWISE
from ...schedules.data import ScheduleData
from ...schedules.steps import Compute, Exchange, Kind, Table
from ...support.intervals import clusters, subtract
from ...support.tables import Ints, ints, total
from ..source import elements_written, input_offsets, output_entries, writes

Spans = tuple[Ints, Ints]
"""The starts and the ends of ranges of addresses."""


def padding_by_step(schedule: ScheduleData, sizes: Ints) -> list[Ints]:
    """For each step, how many of the elements that each transfer or vertex writes are padding.

    `sizes` has the elements of each buffer on each tile.
    """
    memory = _Memory(sizes)
    for number, given in enumerate(schedule.inputs):
        ranges = given.mapping
        start = memory.address(number, ranges["tile"], input_offsets(ranges))
        memory.add_data(number, (start, start + ranges["hi"] - ranges["lo"]))
    if schedule.updates:
        old = output_entries(schedule)
        start = memory.address(old["buffer"], old["tile"], old["at"])
        memory.add_data(old["buffer"], (start, start + old["hi"] - old["lo"]))
    return [
        _exchange(step.transfers, memory) if isinstance(step, Exchange) else _pass(step, memory)
        for step in schedule.steps
    ]


class _Memory:
    """All buffers of all tiles, laid end to end, and the ranges that hold data."""

    def __init__(self, sizes: Ints) -> None:
        self._sizes = sizes
        self._starts = (np.cumsum(self._sizes) - self._sizes.ravel()).reshape(self._sizes.shape)
        self._data: dict[int, Spans] = {}

    def address(self, buffer: Ints | int, tile: Ints, at: Ints) -> Ints:
        return ints(self._starts[buffer, tile] + at)

    def add_data(self, buffers: Ints | int, spans: Spans) -> None:
        """Notes that these ranges, which lie in those buffers, now hold data."""
        for buffer in np.flatnonzero(np.bincount(np.atleast_1d(buffers))).tolist():
            first = self._starts[buffer, 0]
            end = self._starts[buffer, -1] + self._sizes[buffer, -1]
            inside = (first <= spans[0]) & (spans[0] < end)
            lo, hi = self._data.get(buffer, (ints([]), ints([])))
            _, lo, hi = clusters(
                np.append(lo, spans[0][inside]), np.append(hi, spans[1][inside]), touching=True
            )
            self._data[buffer] = lo, hi

    def gaps(self, buffers: Ints, spans: Spans) -> tuple[Ints, Ints, Ints]:
        """The parts of these ranges that hold no data: each one's range, start and end."""
        held = [self._data[one] for one in np.flatnonzero(np.bincount(buffers)).tolist() if one in self._data]
        lo, hi = (np.concatenate([ints([]), *(one[end] for one in held)]) for end in (0, 1))
        covered_to = np.append(-1, hi)[np.searchsorted(lo, spans[0], "right")]
        doubtful = np.flatnonzero(covered_to < spans[1])
        which, gap_lo, gap_hi = subtract(spans[0][doubtful], spans[1][doubtful], lo, hi)
        return doubtful[which], gap_lo, gap_hi


def _exchange(transfers: Table, memory: _Memory) -> Ints:
    source = memory.address(transfers["src"], transfers["src_tile"], transfers["src_at"])
    destination = memory.address(transfers["dst"], transfers["dst_tile"], transfers["dst_at"])
    row, lo, hi = memory.gaps(transfers["src"], (source, source + transfers["count"]))
    shift = destination[row] - source[row]
    written = destination, destination + transfers["count"]
    memory.add_data(transfers["dst"], _without(written, (lo + shift, hi + shift)))
    return total(row, hi - lo, len(transfers))


def _pass(step: Compute, memory: _Memory) -> Ints:
    """A vertex passes padding on if each output comes from the element, or the column, at the same place."""
    vertices = step.vertices
    rows = np.flatnonzero(np.isin(vertices["kind"], [*ELEMENTWISE, Kind.CAST, Kind.STRIDED]))
    tile = vertices["tile"][rows]
    buffer = vertices["src"][rows]
    source = memory.address(buffer, tile, vertices["src_at"][rows])
    destination = memory.address(vertices["dst"][rows], tile, vertices["dst_at"][rows])
    row, lo, hi = memory.gaps(buffer, (source, source + elements_written(vertices)[rows]))
    shift = destination[row] - source[row]

    vertex, buffers, at, end = writes(step)
    start = memory.address(buffers, vertices["tile"][vertex], at)
    memory.add_data(buffers, _without((start, start + end - at), (lo + shift, hi + shift)))
    return total(rows[row], hi - lo, len(vertices))


def _without(spans: Spans, gaps: Spans) -> Spans:
    if not len(gaps[0]):
        return spans
    _, lo, hi = subtract(*spans, *gaps)
    return lo, hi
