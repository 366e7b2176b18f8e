"""The stages that `popops::reduce` (PopLibs SDK 3.4) picks between tiles. It searches nothing."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...exchange.estimates import plain_exchange
from ...model.target import Target
from ...vertices.counting import ceil_div
from ...vertices.dtypes import DType
from ...vertices.operations import Op
from ..layout.linear import even_split
from ..support.tables import Ints
from .base import FixedStages, Situation

_SHALLOW = 64  # a mean depth up to this goes straight to the output
_LEAST_TASK = 64  # elements
_WIDENED = (Op.ADD, Op.SQUARE_ADD, Op.MUL, Op.LOG_ADD)


@dataclass(frozen=True)
class PopopsStage:
    """One exchange and the reduction after it."""

    dtype: DType
    """The type of the partials that it gathers."""
    fan_in: int
    """The most partials combined into one result."""
    width: int
    """The widest piece, or in the final stage the most outputs computed on one tile."""
    tiles: int
    """The tiles that compute."""
    tile_inputs: int
    """The most partials gathered on one tile."""
    direct: bool = False
    """Whether this is a final stage that runs on the caller's mapping, so that no copy follows."""


class _Holding(NamedTuple):
    """Tile `tile[i]` has an element for each of the outputs from `lo[i]` up to `hi[i]`."""

    tile: Ints
    lo: Ints
    hi: Ints

    def per_tile(self, amounts: Ints | None = None) -> Ints:
        """For each tile that has anything, its elements, or else the sum of its entries' `amounts`."""
        totals = np.zeros(int(self.tile.max()) + 1, np.int64)
        np.add.at(totals, self.tile, self.hi - self.lo if amounts is None else amounts)
        return totals[totals > 0]


class _Segments(NamedTuple):
    """The outputs from `cuts[i]` up to `cuts[i + 1]` have `depths[i]` partials each."""

    cuts: Ints
    depths: Ints

    def partials_before(self, outputs: Ints) -> Ints:
        """For each of `outputs`, how many partials all earlier outputs have."""
        running = np.concatenate(([0], np.cumsum(self.depths * np.diff(self.cuts))))
        segment = np.searchsorted(self.cuts[:-1], outputs, side="right") - 1
        before: Ints = running[segment] + (outputs - self.cuts[segment]) * self.depths[segment]
        return before


def accumulation_type(op: Op, out_dtype: DType) -> DType:
    """The type that popops writes in every stage but the last."""
    return DType.FLOAT if out_dtype is DType.HALF and op in _WIDENED else out_dtype


def popops_stages(
    tile: Ints,
    lo: Ints,
    hi: Ints,
    outputs: int,
    held: DType,
    computed: bool,
    op: Op,
    out_dtype: DType,
    target: Target,
    most_mapped: int | None = None,
    mapping: tuple[Ints, Ints, Ints] | None = None,
) -> list[PopopsStage]:
    """The intermediate stages and the final one, when `tile[i]` holds partials of `lo[i]` up to `hi[i]`.

    The partials have type `held`, and `computed` says that an on-tile stage made them. A mapped output is
    given as `mapping`, in the same (tile, lo, hi) form, or by `most_mapped` alone, which stands for runs
    of that many outputs on one tile after another.

    >>> tiles = np.arange(1472)
    >>> whole = np.zeros_like(tiles), np.full_like(tiles, 64)
    >>> stages = popops_stages(tiles, *whole, 64, DType.FLOAT, False, Op.ADD, DType.FLOAT, Target())
    >>> [stage.fan_in for stage in stages]
    [16, 19, 5]
    """
    matrix = _without_empty(tile, lo, hi)
    if not len(matrix.tile):
        return []
    mapped = None
    if mapping is not None:
        mapped = _without_empty(*mapping)
    elif most_mapped is not None:
        mapped = _one_run_a_tile(np.append(np.arange(0, outputs, most_mapped), outputs))
    accumulated = accumulation_type(op, out_dtype)
    stages = []
    while True:
        segments, loads = _segments(matrix, outputs), matrix.per_tile()
        can_cast = op.accumulates and held is DType.HALF
        cast = can_cast and loads.min() == 1
        if _is_last(segments, loads, target.total_tiles):
            break
        gathered, written = (DType.FLOAT, DType.FLOAT) if cast else (held, accumulated)
        stage, matrix = _intermediate(segments, int(loads.sum()), gathered, written, op, target)
        stages.append(stage)
        held, computed = written, True
    cast = cast or (can_cast and mapped is not None and mapped.per_tile().min() == 1)
    result = DType.FLOAT if cast else accumulated if computed else held
    if mapped is not None and _prefers_direct(segments, int(mapped.per_tile().max()), held, result, target):
        where, direct = mapped, True
    else:
        vector = target.tile.vector_width(result)
        where, direct = _one_run_a_tile(even_split(outputs, vector, target.total_tiles, 4 * vector)), False
    widths = where.per_tile()
    inputs = where.per_tile(segments.partials_before(where.hi) - segments.partials_before(where.lo))
    sizes = int(segments.depths.max()), int(widths.max()), len(widths), int(inputs.max())
    return [*stages, PopopsStage(DType.FLOAT if cast else held, *sizes, direct)]


def _without_empty(tile: Ints, lo: Ints, hi: Ints) -> _Holding:
    kept = hi > lo
    return _Holding(tile[kept], lo[kept], hi[kept])


def _one_run_a_tile(bounds: Ints) -> _Holding:
    return _Holding(np.arange(len(bounds) - 1), bounds[:-1], bounds[1:])


def _segments(matrix: _Holding, outputs: int) -> _Segments:
    """Cuts the outputs where some tile's run begins or ends; entries that meet on a tile are one run."""
    tile_bits = int(matrix.tile.max()).bit_length()
    keys = np.concatenate((matrix.lo, matrix.hi)) << tile_bits | np.tile(matrix.tile, 2)
    order = np.argsort(keys)
    keys, steps = keys[order], np.where(order < len(matrix.tile), 1, -1)
    firsts = np.flatnonzero(np.diff(keys, prepend=-1))
    net = np.add.reduceat(steps, firsts)
    places, depths = keys[firsts[net != 0]] >> tile_bits, np.cumsum(net[net != 0])
    places, depths = np.concatenate(([0], places)), np.concatenate(([0], depths))
    lasts = np.diff(places, append=outputs) > 0
    return _Segments(np.append(places[lasts], outputs), depths[lasts])


def _is_last(segments: _Segments, loads: Ints, tiles: int) -> bool:
    well_filled = int(segments.depths.max()) ** 2 < 4 * tiles and len(loads) > 3 * tiles // 4
    return well_filled or int(loads.sum()) <= _SHALLOW * int(segments.cuts[-1])


def _pieces(segments: _Segments, partials: int, grain: int, written: DType, target: Target) -> _Segments:
    """Joins equally deep segments where their cut is awkward, then cuts them for about a square task."""
    cuts, depths = segments
    outputs, inner = int(cuts[-1]), cuts[1:-1]
    aligned = inner * written.size % target.exchange_bytes_per_cycle == 0
    joined = (depths[:-1] == depths[1:]) & (inner % grain != 0) & aligned
    kept = np.concatenate(([0], inner[~joined], [outputs]))
    least = grain * max(1, int(np.diff(kept).min()) // grain // math.isqrt(partials // outputs))
    bounds = np.union1d(kept, even_split(outputs, grain, target.total_tiles, least))
    return _Segments(bounds, depths[np.searchsorted(cuts, bounds[:-1], side="right") - 1])


def _intermediate(
    segments: _Segments, partials: int, gathered: DType, written: DType, op: Op, target: Target
) -> tuple[PopopsStage, _Holding]:
    """Divides each piece's partials between tasks, and deals the tasks round the tiles."""
    grain = target.tile.vector_width(gathered) * (2 if op.accumulates else 1)
    bounds, depths = _pieces(segments, partials, grain, written, target)
    widths = np.diff(bounds)
    least_task = max(_LEAST_TASK, partials // target.total_tiles)
    wanted = np.maximum(1, np.minimum(depths * widths // least_task, depths // 2))
    fan_ins = np.maximum(2, ceil_div(depths, wanted))
    tasks = ceil_div(depths, fan_ins)
    piece = np.repeat(np.arange(len(widths)), tasks)
    task = np.arange(len(piece))
    taken_before = (task - (np.cumsum(tasks) - tasks)[piece]) * fan_ins[piece]
    taken = np.minimum(fan_ins[piece], depths[piece] - taken_before)
    left = _Holding(task % target.total_tiles, bounds[piece], bounds[piece + 1])
    inputs = left.per_tile(taken * widths[piece])
    return PopopsStage(gathered, int(taken.max()), int(widths.max()), len(inputs), int(inputs.max())), left


def _prefers_direct(segments: _Segments, most: int, held: DType, result: DType, target: Target) -> bool:
    """Upstream's rough comparison. It charges a direct stage for moving one partial of each output."""
    depth, vector = int(segments.depths[-1]), target.tile.vector_width(held)
    share = 8 * ceil_div(ceil_div(int(segments.cuts[-1]), 8), target.total_tiles)

    def move(elements: int, dtype: DType) -> int:
        return plain_exchange(elements * dtype.size, target.exchange_bytes_per_cycle) + target.sync_cycles

    direct = move(most, held) + depth * ceil_div(most, vector)
    return bool(direct < move(share * depth, held) + depth * ceil_div(share, vector) + move(most, result))


def popops(at: Situation) -> FixedStages:
    """The strategy that has those stages. Every task of a stage gets the fan-in and width of the largest."""
    held, wanted, reduction = at.held, at.wanted, at.reduction
    op = reduction.op.later if at.computed else reduction.op
    partials = held.tile, held.lo, held.hi, at.outputs, at.dtype, at.computed
    mapping = (wanted.tile, wanted.lo, wanted.hi) if wanted else None
    stages = popops_stages(*partials, op, reduction.out_dtype, at.target, mapping=mapping)
    return FixedStages(tuple((stage.fan_in, stage.width) for stage in stages), direct=stages[-1].direct)
