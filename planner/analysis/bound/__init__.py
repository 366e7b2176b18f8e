"""Cycles that no legal schedule can beat. docs/search.md has the proof; the names here are its names.

For each number of exchanges, the syncs, the bytes moved and the merging are bounded apart, and added.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from ....model.target import Target
from ....vertices.casts import cast_cycles
from ....vertices.counting import Count
from ....vertices.dtypes import REDUCE_TYPES, DType
from ....vertices.fills import fill_cycles
from ....vertices.operations import TYPE_PAIRS, Op
from ....vertices.specs import Kind
from ....vertices.table import VertexTable
from ...layout.problem import Problem
from ...layout.ranges import Ranges
from ...problem.reduction import Reduction
from ...support.intervals import clusters
from ...support.tables import total
from .prices import operands, price_of

Reals = NDArray[np.float64]

_EXCHANGES = 8  # schedules with more share one weaker bound
_CELLS = 160


@dataclass(frozen=True)
class _Rates:
    """Writing m values and merging away e takes a worker `first + rate·e`, and `base + each·m + rate·e`."""

    first: float
    base: float
    each: float
    rate: float
    row: float  # and `first + row·e` if it merges e into one value


@dataclass(frozen=True)
class _Spread:
    """What the layouts say."""

    pairs: int  # (tile, output) pairs that hold input
    tiles: int  # tiles that hold input
    stack: int  # at least the most inputs of one output on one tile
    elements: int  # on the fullest tile
    outputs: int  # on that tile
    fetch: int = 0  # the most outputs that a tile wants and cannot make alone
    fetch_once: int = 0  # the most values that a tile must receive if there is only one exchange


def lower_bound_of(problem: Problem) -> int:
    """Cycles that no schedule with the problem's target and layouts can beat, whatever the constraints."""
    reduction, target = problem.reduction, problem.target
    if reduction.composite:
        return 0
    if not reduction.elements or (reduction.scale == 0 and reduction.op.accumulates):
        if reduction.update or not reduction.outputs:
            return 0
        quickest = min(fill_cycles(dtype, n, target.tile) for dtype in REDUCE_TYPES for n in range(1, 9))
        return int(target.launch_cycles + target.workers * quickest)
    types = _types(reduction)
    rates, spread = _rates(reduction.op, types, target.vertex_table), _spread(problem)
    per_value = min(dtype.size for dtype in types) / target.exchange_bytes_per_cycle
    moving = _moving(problem, spread) * per_value
    syncs = target.sync_cycles * np.arange(_EXCHANGES + 2.0)
    if spread:
        fetched = spread.fetch * min(per_value, reduction.out_dtype.size / target.exchange_bytes_per_cycle)
        moving = np.maximum(moving, fetched)
        moving[1] = max(moving[1], spread.fetch_once * fetched / max(spread.fetch, 1))
        moving[0] = np.inf if spread.fetch else moving[0]
    if reduction.depth == 1:
        return math.ceil(float((syncs + moving).min()) + _converting(reduction, target, rates) - 1e-6)

    once, often = _merging(problem, spread, rates)
    raw = np.zeros_like(moving)
    if spread:  # with one phase of merging, the input itself has to come together
        strays = reduction.outputs * (reduction.depth - spread.stack)
        raw[:] = strays / min(target.total_tiles, reduction.outputs, spread.tiles) * per_value
    cycles = syncs + np.minimum(once + np.maximum(moving, raw), often + moving)
    return math.ceil(float(cycles.min()) * (1 - 1e-12))


def _types(reduction: Reduction) -> tuple[DType, ...]:
    """The types in which a value can be before it is final."""
    types = {reduction.dtype, reduction.partials_type}
    return tuple(sorted(types | {DType.FLOAT} if DType.HALF in types else types))


@cache
def _rates(op: Op, types: tuple[DType, ...], table: VertexTable) -> _Rates:
    lines = [_Rates(1e9, 1e9, 1e9, 1e9, 1e9)]
    for one in {op, op.later}:
        for src, dst in (pair for pair in TYPE_PAIRS[one] if pair[0] in types):
            for update in (False, True):
                for variant in table.variants(None, one, src, dst, update=update):
                    price = price_of(variant)
                    column = price.per_column - update * price.per_row
                    if variant.kind is Kind.BINARY:
                        lines.append(_Rates(price.base, price.base, 0, column / price.lanes, column))
                    elif operands(variant) > 1 or update:
                        rate = price.per_row / price.lanes
                        lines.append(
                            _Rates(price.base + column, price.base, column / price.lanes, rate, price.per_row)
                        )
    each = max(0, min(line.each for line in lines))
    base = min(line.base + line.each - each for line in lines)
    first, rate, row = (min(getattr(line, name) for line in lines) for name in ("first", "rate", "row"))
    return _Rates(first, base, each, rate, row)


def _spread(problem: Problem) -> _Spread | None:
    if problem.layout is None:
        return None
    boxes, tiles, wanted = problem.layout.rotated, problem.target.total_tiles, problem.wanted
    held = boxes.outputs.united()
    member, lo, _ = clusters(*boxes.outputs.keyed())
    stack = min(problem.reduction.depth, int(total(member, boxes.depth, len(lo)).max()))
    elements, outputs = problem.layout.elements(tiles), total(held.tile, held.size, tiles)
    fullest = elements.argmax()
    facts = (
        int(outputs.sum()),
        int(np.count_nonzero(elements)),
        stack,
        int(elements[fullest]),
        int(outputs[fullest]),
    )
    if wanted is None:
        return _Spread(*facts)
    # `holders` counts, per stretch of outputs between two `cuts`, the tiles that hold some of their inputs.
    cuts = np.union1d(held.lo, held.hi)
    ends = [total(np.searchsorted(cuts, end), 1, len(cuts)) for end in (held.lo, held.hi)]
    holders = np.cumsum(ends[0] - ends[1])[:-1]

    def summed(ranges: Ranges, values: Count) -> Count:
        """Per tile, the sum over its ranges' outputs of a value per stretch."""
        running = np.append(0, np.cumsum(values * np.diff(cuts)))
        sums = np.interp(ranges.hi, cuts, running) - np.interp(ranges.lo, cuts, running)
        return np.bincount(ranges.tile, sums, tiles)

    own = wanted.within(held)
    fetch = summed(wanted, 1) - summed(own, holders == 1)
    return _Spread(*facts, round(fetch.max()), round((summed(wanted, holders) - summed(own, 1)).max()))


def _cells(least: int, most: int) -> tuple[Reals, Reals]:
    """The lowest and highest number of cells that cover `least` to `most`, those two in cells alone."""
    tops = np.unique(np.clip(np.floor(np.geomspace(least, most, _CELLS)), least, most))
    tops = np.union1d(tops, [least, max(least, most - 1), most])
    return np.append(least, tops[:-1] + 1), tops


def _moving(problem: Problem, spread: _Spread | None) -> Reals:
    """Per number of exchanges, the least sum over them of the values that the busiest tile handles."""
    moving, outputs = np.zeros(_EXCHANGES + 2), problem.reduction.outputs
    if spread is None or spread.pairs == outputs:
        return moving
    lo, hi = _cells(outputs, spread.pairs)
    step = np.maximum(lo[:, None] - hi, 0) / np.minimum(problem.target.total_tiles, hi)
    reach = np.where(hi == spread.pairs, 0, np.inf)
    for count in range(_EXCHANGES + 1):
        moving[count] = reach[0]
        reach = (reach[:, None] + step).min(axis=0)
    return np.maximum(moving, (spread.pairs - outputs) / spread.tiles)


def _phase(target: Target, rates: _Rates, merges: Count, left: Count, tiles: int) -> Count:
    """The time between two exchanges in which `tiles` tiles merge away so many values and leave `left`."""
    workers, opening = target.workers, target.launch_cycles + target.workers * rates.first
    active, least = np.minimum(tiles, left), np.inf
    # `twice` tiles run several passes; on the others, each busy worker leaves a value of its own.
    for twice in (0 * active, active, np.clip((workers * active - left) / max(workers - 1, 1), 0, active)):
        once = np.minimum(left - twice, workers * (active - twice)) / workers
        time = (rates.rate * merges + opening * (2 * twice + once)) / (twice + once)
        least = np.minimum(least, np.maximum(time, np.where(twice > 0, 2 * opening, 0)))
    return least


def _merging(problem: Problem, spread: _Spread | None, rates: _Rates) -> tuple[Reals, Reals]:
    """Per number of exchanges, the least compute if values are merged in one phase, and if in several."""
    reduction, target = problem.reduction, problem.target
    elements, outputs = reduction.elements, reduction.outputs
    lo, hi = _cells(outputs, elements)
    step = _phase(target, rates, np.maximum(lo[:, None] - hi, 1), hi, target.total_tiles)
    step[lo[:, None] < lo] = np.inf
    first = step[-1]
    if spread:
        left = np.maximum(hi, spread.pairs)
        first = _phase(target, rates, np.maximum(elements - left, 1), left, spread.tiles)
        first[(hi < spread.pairs) | (spread.pairs == elements)] = np.inf

    writing = target.launch_cycles + target.workers * rates.base
    throughput = (rates.each * outputs + rates.rate * (elements - outputs)) / target.total_tiles
    once, often = (
        np.full(_EXCHANGES + 2, max(step[-1, 0], writing + throughput)),
        np.full(_EXCHANGES + 2, np.inf),
    )
    once[0] = max(once[0], first[0], _alone(problem, spread, rates))
    one, several = first, np.full(len(hi), np.inf)
    for count in range(1, _EXCHANGES + 1):
        several = np.minimum(several, (np.minimum(one, several)[:, None] + step).min(axis=0))
        one = np.minimum(one, step[-1])
        often[count] = several[0]
    often[-1] = 0
    chains = _chains(target, rates, reduction.depth)
    return np.maximum(once, chains.min()), np.maximum(often, max(2 * writing + throughput, chains.min()))


def _chains(target: Target, rates: _Rates, depth: int) -> Reals:
    """Per number of passes that an output's heaviest input goes through, their least time."""
    passes = np.arange(1.0, depth.bit_length() + 1)
    worker = rates.first + rates.row * (depth ** (1 / passes) - 1)
    times: Reals = passes * (target.launch_cycles + target.workers * worker)
    return times


def _alone(problem: Problem, spread: _Spread | None, rates: _Rates) -> float:
    """The time of the fullest tile when nothing is exchanged, so that it finishes whole outputs."""
    reduction, target = problem.reduction, problem.target
    outputs = spread.outputs if spread else -(-reduction.outputs // target.total_tiles)
    merges, opening = outputs * (reduction.depth - 1), target.launch_cycles + target.workers * rates.first
    busiest = -(-outputs // target.workers)
    one_pass = max(rates.first, rates.base + rates.each * busiest) + rates.rate * busiest * (
        reduction.depth - 1
    )
    writing = 2 * (target.launch_cycles + target.workers * rates.base) + rates.each * outputs
    return min(
        target.launch_cycles + target.workers * one_pass, max(2 * opening, writing) + rates.rate * merges
    )


def _converting(reduction: Reduction, target: Target, rates: _Rates) -> float:
    """The compute of a reduction that merges nothing, but may have to square, scale, update or cast."""
    changes = reduction.op is Op.SQUARE_ADD or reduction.update
    changes |= reduction.scale not in (None, 0 if reduction.op is Op.LOG_ADD else 1)
    base, each = rates.base, rates.each
    if not changes:
        if reduction.dtype is reduction.out_dtype:
            return 0
        casts = [
            cast_cycles(src, reduction.out_dtype, np.array([0, 1024]), target.tile)
            for src in _types(reduction)
        ]
        base, each = min(base, *(c[0] - 1 for c in casts)), min(each, *((c[1] - c[0]) / 1024 for c in casts))
    return target.launch_cycles + target.workers * base + each * reduction.outputs / target.total_tiles
