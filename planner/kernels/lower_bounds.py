"""Straight lines under the vertex estimators: what no kernel can beat. They are read off the estimators."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from ...vertices.counting import Count, ceil_div
from ...vertices.reduce import ReduceCosts
from .specs import QUICK_OPS, KernelSpec

_PERIOD = 1 << 10  # rows: a multiple of every vector width


@dataclass(frozen=True)
class Floor:
    """A vertex with m outputs that merges away e values takes at least `first + rate·e` worker cycles, and at
    least `base + each·m + rate·e`. On n rows it takes at least `first + step·(n − 1)`."""

    first: float
    base: float
    each: float
    rate: float
    width: int  # the outputs for which `first` and `rate` hold
    step: float


@cache
def floors(costs: ReduceCosts) -> tuple[Floor, ...]:
    """A floor for each kind of vertex that the machine allows for these types and this operation."""
    return tuple(_floors(costs))


def _floors(costs: ReduceCosts) -> Iterator[Floor]:
    def line(cycles: Callable[[Count], Count], width: int, base: float) -> Floor:
        """From the cycles of `width` outputs by their rows, of which `base` are paid once for all outputs."""
        rows = np.arange(1, _PERIOD + 2)
        values = cycles(rows)
        slope = (values[-1] - values[0]) / _PERIOD
        first = float((values - slope * (rows - 1)).min())
        return Floor(first, base, (first - base) / width, slope / width, width, slope)

    if costs.op in QUICK_OPS:
        yield line(lambda rows: costs.continuous(1, rows), 1, float(costs.continuous(0, 2)))
        if costs.src.floating:
            width = costs.pass_width
            yield line(lambda rows: costs.strided(width, rows, width), width, costs.strided_passes(0, 0, 0))
    if costs.op.accumulates:
        yield line(costs.single, 1, 0)
    empty = costs.regions_setup + costs.region(0, 1, 1)
    widths = [1 << bit for bit in range(costs.width.bit_length() if costs.vector_regions else 1)]
    lines = [line(lambda rows, n=n: costs.regions_setup + costs.region(n, 1, rows), n, empty) for n in widths]  # type: ignore[misc]
    first, each, rate = (min(getattr(one, name) for one in lines) for name in ("first", "each", "rate"))
    yield Floor(first, empty, each, rate, widths[-1], min(one.step for one in lines))


def pass_floor(spec: KernelSpec, rows: Count, width: Count, keep: Count = 1) -> Count:
    """Tile cycles that no kernel beats on `rows` rows of `width` outputs, if it may leave `keep` rows.

    Workers at best share the merging evenly. In one pass, some vertex also reads a `keep`th of the rows; the
    way round that is a second pass.
    """
    workers, least = spec.tile.workers, np.inf
    lines, one_more_pass = _lines(spec)
    merged, spared = (rows - 1) * width, (np.minimum(keep, rows) - 1) * width
    longest = ceil_div(rows, keep) - 1
    for floor in lines:
        # Up to two in three of the extra rows are the cheap copies at the ends of a fold.
        saving = max(0, floor.rate - floor.each / 3)
        shared = floor.rate * merged + np.maximum(
            workers * floor.first - floor.rate * spared,
            workers * floor.base + floor.each * width - saving * spared,
        )
        alone = workers * floor.first + workers * floor.step * longest
        least = np.minimum(least, np.minimum(np.maximum(alone, shared), shared + one_more_pass))
    return np.where(rows > 1, spec.launch + least, 0)


def two_pass_floor(spec: KernelSpec, rows: Count, width: Count) -> Count:
    """Tile cycles that no kernel of several passes beats."""
    lines, one_pass = _lines(spec)
    return 2 * one_pass + min(line.rate for line in lines) * (rows - 1) * width


@lru_cache(maxsize=256)
def _lines(spec: KernelSpec) -> tuple[frozenset[Floor], float]:
    """The floors of a kernel's first pass, and the least tile cycles of any of its passes."""
    lines = frozenset(floors(spec.unfinished.costs) + floors(spec.costs))
    later = floors(spec.later.unfinished.costs) + floors(spec.later.costs)
    return lines, spec.launch + spec.tile.workers * min(line.first for line in (*lines, *later))
