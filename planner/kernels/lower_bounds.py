"""Cycles that no kernel beats, from the straight lines under its vertices. Searches prune with them.

A kernel either merges in pairs only, or has a first pass with a reduce vertex. That pass starts its
workers, writes every output, and at best shares the merging evenly. Its longest vertex also reads its part
of the rows alone; the way round that is more bands, which take further passes to merge.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...vertices.counting import Count
from ...vertices.specs import Kind
from ..support.tables import matrix_product
from .specs import NEVER, KernelSpec
from .toolkit import Tool, Toolkit, toolkit

_ROUNDING = 1e-6


class _PassLine(NamedTuple):
    """A vertex's line in a tile's cycles, if all workers share its work."""

    start: float
    per_output: float
    """With its first row."""
    per_merge: float
    least: float
    """A pass that makes one vector from one row."""
    vector: int


class _Rates(NamedTuple):
    """The lines of a toolkit's reduce vertices and element-wise ones, and what holds for later passes too."""

    reducing: list[_PassLine]
    pairing: list[_PassLine]
    merge: float
    """The least cycles for each value that is merged away."""
    closing: float
    """The least that a single row still takes."""


@lru_cache(maxsize=1024)
def _line(kit: Toolkit, tool: Tool) -> _PassLine:
    line = tool.line
    slots = kit.spec.target.workers  # tile cycles for each cycle of the slowest worker
    start = kit.spec.launch + slots * (tool.setup + line.start)
    first_row = line.per_output + line.per_element
    per_merge = first_row if tool.kind is Kind.BINARY else line.per_element
    least = max(start + slots * line.vector * first_row, kit.spec.launch + 1)
    slowdown = slots / kit.workers  # the slots of workers that may not be used are lost
    return _PassLine(start, slowdown * first_row, slowdown * per_merge, least, line.vector)


def _lines(kit: Toolkit, tools: list[Tool]) -> list[_PassLine]:
    """The tools' lines, without those that lie above another, for one vector as for many."""
    found = {
        line: (*line[:4], line.per_merge * line.vector, -line.vector)
        for line in (_line(kit, t) for t in tools)
    }
    return [
        line
        for line, own in found.items()
        if not any(
            other != own and all(x <= y for x, y in zip(other, own, strict=True)) for other in found.values()
        )
    ]


@lru_cache(maxsize=512)
def _rates(kit: Toolkit) -> _Rates:
    reducing, pairing, later = _lines(kit, kit.merging + kit.ending), _lines(kit, kit.pairing), kit.later
    merging = reducing + pairing * kit.exact + _lines(later, later.merging + later.ending + later.pairing)
    closing = min((_line(kit, tool).least for tool in kit.closing + kit.widening), default=NEVER)
    merge = min((line.per_merge for line in merging), default=0)
    return _Rates(reducing, pairing, merge, 0 if kit.settled else closing)


@lru_cache(maxsize=512)
def _all_lines(spec: KernelSpec) -> list[_PassLine]:
    kit = toolkit(spec)
    kits = [kit, kit.later, *(tool.then for tool in kit.widening)]
    return [line for one in kits for line in _rates(one).reducing + _rates(one).pairing]


@lru_cache(maxsize=512)
def least_pass(spec: KernelSpec) -> float:
    """Tile cycles that no merging pass of the spec beats, nor any such pass on its partials."""
    return min((line.least for line in _all_lines(spec)), default=NEVER)


@lru_cache(maxsize=512)
def merge_rate(spec: KernelSpec) -> float:
    """The least tile cycles that such passes take for each value that they merge away."""
    return min((line.per_merge for line in _all_lines(spec)), default=0)


def kernel_lower_bound(spec: KernelSpec, rows: Count, width: Count, keep: Count = 1) -> Count:
    """Tile cycles that no kernel beats on `rows` rows of `width` outputs, if it may leave `keep` rows.

    It holds however the rows lie in memory. The arguments may be arrays.
    """
    kit, keep = toolkit(spec), np.maximum(np.minimum(keep, rows - 1), 1)
    rates, (alone, shared, columns) = _rates(kit), _coefficients(kit)
    least: Count = NEVER
    if rates.reducing:
        # The factors that `_coefficients` are for. A single pass to one row cuts no vector between workers.
        shape = np.broadcast(rows, keep, width).shape
        factors = np.empty((5 + 2 * len(rates.reducing), *shape))
        factors[0], factors[1], factors[2], factors[3] = 1, rows / keep, width, width * (rows - 1)
        factors[4], flat = width * (keep - 1), factors.reshape(len(factors), math.prod(shape))
        np.ceil(flat[2] / columns, out=flat[5::2])
        np.copyto(flat[5::2], 1, where=flat[4] > 0)
        np.multiply(flat[5::2], flat[1] - 1, out=flat[6::2])
        per_vertex = np.maximum(matrix_product(alone, flat), matrix_product(shared, flat[:5]))
        least = per_vertex.min(axis=0).reshape(shape)
    for line in rates.pairing:
        tree = _tree(line, np.maximum(rows, 1), width, keep) + rates.closing
        least = np.minimum(least, tree if kit.exact else np.where(rows == 2, tree, NEVER))
    for tool in kit.widening:
        line = _line(kit, tool)
        cast = line.start + line.per_output * rows * width
        least = np.minimum(least, cast + quick_lower_bound(tool.then, rows, width, keep))
    return (least - _ROUNDING) * (rows > 1)


@lru_cache(maxsize=512)
def _coefficients(kit: Toolkit) -> tuple[NDArray[np.float64], ...]:
    """The bounds for a vertex alone and for shared work: a row for each reduce vertex and number of bands.
    And for each vertex, the columns that the workers make in one step.

    With no further pass, the vertex leaves at most `keep` bands. One pass in pairs allows twice as many, and
    two allow four times. Three, or one with a reduce vertex, allow any number.
    """
    rates, later, alone, shared = _rates(kit), _rates(kit.later), [], []
    copy = min((_line(kit, tool).per_output for tool in kit.converting), default=0)
    (pair_start, pair), (reduce_start, reduce) = (
        (
            min((line.start for line in lines), default=NEVER),
            min((line.least for line in lines), default=NEVER),
        )
        for lines in (rates.pairing * kit.exact + later.pairing, rates.reducing + later.reducing)
    )
    further = [(2.0**n, n * pair_start, n * pair) for n in range(3) if n * pair < reduce]
    further.append((math.inf, min(len(further) * pair_start, reduce_start), min(3 * pair, reduce)))
    for n, line in enumerate(rates.reducing):
        first, row = (kit.workers * line.vector * each for each in (line.per_output, line.per_merge))
        for bands, more_start, more in further:
            alone.append(np.zeros(5 + 2 * len(rates.reducing)))
            if bands == 1:
                alone[-1][[0, 5 + 2 * n, 6 + 2 * n]] = line.start, first, row
            else:
                alone[-1][:2] = line.start + more + first - row * (bands < math.inf), row / bands
            # Each further row that is left saves a merge, but has to be written.
            rate = line.per_merge if bands == 1 else min(line.per_merge, rates.merge)
            shared.append(
                [
                    line.start + more_start,
                    0,
                    line.per_output,
                    rate,
                    min(0, copy - rate, line.per_output - rate),
                ]
            )
    columns = [[float(line.vector * kit.workers)] for line in rates.reducing]
    return np.array(alone), np.array(shared, float), np.array(columns)


def _tree(line: _PassLine, rows: Count, width: Count, keep: Count) -> Count:
    """Merging in pairs at best halves the rows in each pass."""
    passes = np.ceil(np.log2(rows / keep) - 1e-9)
    return np.maximum(passes * line.least, passes * line.start + line.per_merge * (rows - keep) * width)


def quick_lower_bound(kit: Toolkit, rows: Count, width: Count, keep: Count = 1) -> Count:
    """A looser bound than `kernel_lower_bound`, in fewer array operations."""
    if kit.widening:
        return 0
    rates, least = _rates(kit), NEVER
    merging = width * (rows - keep) * rates.merge
    for line in rates.reducing:
        least = np.minimum(least, np.maximum(line.least, line.start + line.per_output * width + merging))
    for line in rates.pairing:
        least = np.minimum(least, _tree(line, np.maximum(rows, 1), width, keep))
    return (least - _ROUNDING) * (rows > 1)


def one_pass_lower_bound(spec: KernelSpec, rows: int) -> float:
    """Tile cycles that no kernel beats in which one vertex reads all of an output's `rows`."""
    kit = toolkit(spec)
    return min(
        (line.start + kit.workers * line.vector * line.per_merge * rows for line in _rates(kit).reducing),
        default=0,
    )


def copy_lower_bound(spec: KernelSpec, elements: Count) -> Count:
    """Tile cycles that no pass beats which copies so many elements to other places in their words."""
    target, casts = spec.target, spec.table.variants(Kind.CAST, None, spec.src, spec.src)
    share = np.maximum(elements // spec.workers, 1)
    cycles = [cast.cycles(share) for cast in casts if cast.source_grain == 1 or cast.destination_grain == 1]
    return target.pass_cycles(np.min(cycles, axis=0)) if cycles else 0


def finishing_lower_bound(kit: Toolkit, rows: Count, width: Count) -> Count:
    """Tile cycles that no kernel beats on rows that a pass has left, if they are not yet the result."""
    tools = kit.closing + kit.widening + kit.copying
    closing = min((_line(kit, tool).least for tool in tools), default=NEVER) - _ROUNDING
    return (
        np.where(rows > 1, kernel_lower_bound(kit.spec, rows, width), closing) if rows.max() > 1 else closing
    )


def tool_lower_bound(
    kit: Toolkit, tool: Tool, rows: Count, width: Count, several: bool, finishing: bool
) -> Count:
    """Tile cycles that no kernel beats which begins with this tool, and leaves `several` rows or one.

    Unless it is `finishing`, the kernel may stop after that method.
    """
    line = _line(kit, tool)
    if tool.kind is Kind.BINARY:  # which may stop at a group of rows that fills its alignment
        return _tree(line, rows, width, 1 if finishing else np.minimum(tool.align, rows)) - _ROUNDING
    if tool.kind is Kind.CAST and tool not in kit.closing:
        copied = line.start + line.per_output * np.maximum(rows - 1, 1) * width
        return np.maximum(copied, line.least) + quick_lower_bound(tool.then, rows, width)
    own = (
        np.maximum(line.least, line.start + width * (line.per_output + line.per_merge * (rows - 1)))
        - _ROUNDING
    )
    return own + quick_lower_bound(tool.then, 2, width) if several and finishing else own
