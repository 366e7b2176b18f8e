"""Where a program's input starts and its result ends, as the lists of ranges per tile that users pass on."""

import numpy as np

from ...vertices.counting import ceil_div
from ..builder.program import Program
from ..layout.mapping import to_lists
from ..layout.ranges import Ranges
from ..support.intervals import cut_at
from ..support.tables import classes, offsets

TileMapping = list[list[list[int]]]
"""For each tile, its `[lo, hi]` ranges of the flattened tensor."""

_GRAIN_BYTES = 128  # the least that the linear layout gives a tile


def input_mappings(program: Program) -> list[TileMapping]:
    """For each input, each tile's ranges in the order of its memory."""
    return [_lists(program, layout.ranges()) for layout in program.problem.layouts if layout]


def output_mappings(program: Program) -> list[TileMapping]:
    """For each result, each tile's ranges, copies included."""
    return [_lists(program, ranges) for ranges in _results(program)]


def output_mappings_without_copies(program: Program) -> list[TileMapping]:
    """The same with each element on one tile only: tiles that have the same range keep a share of it each."""
    problem = program.problem
    dtypes = (
        [one.dtype for one in problem.graph.results]
        if problem.is_composite
        else [problem.reduction.out_dtype]
    )
    return [
        _lists(program, _shared_out(ranges, _GRAIN_BYTES // dtype.size))
        for ranges, dtype in zip(_results(program), dtypes, strict=True)
    ]


def _shared_out(ranges: Ranges, grain: int) -> Ranges:
    if not len(ranges):
        return ranges
    parent, lo, hi = cut_at(ranges.lo, ranges.hi, np.union1d(ranges.lo, ranges.hi))
    piece, grains = classes(lo)[1], ceil_div(hi - lo, grain)
    turn, holders = offsets(piece, np.ones_like(piece)), np.bincount(piece)[piece]
    first, end = (np.minimum(lo + ceil_div(n * grains, holders) * grain, hi) for n in (turn, turn + 1))
    return ranges.narrowed(parent, first, end)[first < end].joined()


def _results(program: Program) -> list[Ranges]:
    """In the order that the output layout gave, if it named ranges, and else in the order of memory."""
    return [
        _in_memory_order(ranges) if destination.ranges is None else destination.ranges
        for ranges, destination in zip(program.flat_results(), program.problem.destinations, strict=True)
    ]


def _in_memory_order(ranges: Ranges) -> Ranges:
    ranges = ranges[np.lexsort((ranges.lo, ranges.at, ranges.buffer, ranges.tile))]
    return Ranges.of(len(ranges), tile=ranges.tile, lo=ranges.lo, hi=ranges.hi).joined()


def _lists(program: Program, ranges: Ranges) -> TileMapping:
    lists = to_lists(ranges[ranges.size > 0])
    return lists + [[] for _ in range(len(program.problem.input_bytes) - len(lists))]
