"""Where a program's input starts and its result ends, as the lists of ranges per tile that users pass on."""

from dataclasses import replace

import numpy as np

from ...vertices.counting import ceil_div
from ..builder.program import Program
from ..layout.mapping import to_lists
from ..layout.ranges import Ranges
from ..lowering.lower import to_schedule
from ..support.intervals import cut_at
from ..support.tables import classes, offsets

TileMapping = list[list[list[int]]]
"""For each tile, its `[lo, hi]` ranges of the flattened tensor."""

_GRAIN_BYTES = 128  # the least that the linear layout gives a tile


def input_mapping(program: Program) -> TileMapping:
    """Each tile's ranges of the input, in the order of its memory."""
    layout = program.problem.layout
    assert layout is not None
    return _lists(program, layout.ranges())


def output_mapping(program: Program) -> TileMapping:
    """Each tile's ranges of the result, copies included."""
    return _lists(program, _results(program))


def output_mapping_without_copies(program: Program) -> TileMapping:
    """The same with each element on one tile only: tiles that have the same range keep a share of it each."""
    ranges, grain = _results(program), _GRAIN_BYTES // program.problem.reduction.out_dtype.size
    if not len(ranges):
        return _lists(program, ranges)
    parent, lo, hi = cut_at(ranges.lo, ranges.hi, np.union1d(ranges.lo, ranges.hi))
    piece, grains = classes(lo)[1], ceil_div(hi - lo, grain)
    turn, holders = offsets(piece, np.ones_like(piece)), np.bincount(piece)[piece]
    first, end = (np.minimum(lo + ceil_div(n * grains, holders) * grain, hi) for n in (turn, turn + 1))
    return _lists(program, ranges.narrowed(parent, first, end)[first < end].joined())


def _results(program: Program) -> Ranges:
    """In the order that the output layout gave, if it named ranges, and else in the order of memory."""
    if (asked := program.problem.destination.ranges) is not None:
        return asked
    rows = np.sort(to_schedule(replace(program, steps=())).output, order=["tile", "buffer", "at"])
    return Ranges.of(len(rows), tile=rows["tile"], lo=rows["lo"], hi=rows["hi"]).joined()


def _lists(program: Program, ranges: Ranges) -> TileMapping:
    lists = to_lists(ranges[ranges.size > 0])
    return lists + [[] for _ in range(len(program.problem.input_bytes) - len(lists))]
