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
from .specs import NEVER, KernelSpec
from .toolkit import Tool, Toolkit, toolkit


class _PassLine(NamedTuple):
    """A vertex's line in a tile's cycles, if all workers share its work."""

    start: float
    per_output: float
    per_element: float
    vector: int
    least: float
    """A pass that makes one vector from one row."""


def _lines(kit: Toolkit, tools: list[Tool]) -> list[_PassLine]:
    """The tools' lines, without those that lie above another."""
    found = set()
    for tool in tools:
        line, launch = tool.line, kit.spec.launch
        start = launch + kit.workers * (tool.setup + line.start)
        least = max(start + kit.workers * line.vector * (line.per_output + line.per_element), launch + 1)
        found.add(_PassLine(start, line.per_output, line.per_element, line.vector, least))

    def above(one: _PassLine, other: _PassLine) -> bool:
        each = other.per_output * other.vector, other.per_element * other.vector
        return (
            one != other
            and all(
                x >= y
                for x, y in zip(
                    (*one[:3], one[1] * one[3], one[2] * one[3]), (*other[:3], *each), strict=True
                )
            )
            and one.vector <= other.vector
        )

    return sorted(one for one in found if not any(above(one, other) for other in found))


class _Rates(NamedTuple):
    """The lines of a toolkit's first passes, and what holds for all its passes, later ones included."""

    reducing: list[_PassLine]
    pairing: list[_PassLine]
    later_reducing: list[_PassLine]
    later_pairing: list[_PassLine]
    merge: float
    """The least cycles per value merged away."""
    closing: float
    """The least that a single row still takes."""


@lru_cache(maxsize=512)
def _rates(kit: Toolkit) -> _Rates:
    later = toolkit(kit.spec.later)
    own, both = _lines(kit, kit.merging + kit.ending), _lines(kit, later.merging + later.ending)
    pairs = _lines(kit, (kit.pairing if kit.exact else []) + later.pairing)
    rates = [line.per_element for line in own + both] + [line.per_output + line.per_element for line in pairs]
    closing = min((line.least for line in _lines(kit, kit.closing + kit.widening)), default=NEVER)
    return _Rates(
        own, _lines(kit, kit.pairing), both, pairs, min(rates, default=0), 0 if kit.settled else closing
    )


def least_pass(spec: KernelSpec) -> float:
    """Tile cycles that no merging pass of the spec beats, nor any such pass on its partials."""
    kits = [toolkit(spec), *(tool.then for tool in toolkit(spec).widening)]
    return min((line.least for kit in kits for lines in _rates(kit)[:4] for line in lines), default=NEVER)


def merge_rate(spec: KernelSpec) -> float:
    """The least tile cycles that such passes take for each value that they merge away."""
    kits = [toolkit(spec), *(tool.then for tool in toolkit(spec).widening)]
    pairs = [line.per_output + line.per_element for line in _rates(kits[0]).pairing]
    return min(pairs + [_rates(kit).merge for kit in kits])


def tool_lower_bound(
    kit: Toolkit, tool: Tool, rows: Count, width: Count, more: int, finishing: bool
) -> Count:
    """Tile cycles that no kernel beats which begins with this tool, and has `more` further passes."""
    (start, per_output, per_element, _, least), rates = _lines(kit, [tool])[0], _rates(kit)
    if tool in kit.pairing:  # which is tried only if it can finish sooner than the others
        passes = np.ceil(np.log2(rows) - 1e-9) if finishing or tool.align == 1 else 1
        return np.maximum(passes * least, start + (per_output + per_element) * (rows // 2) * width)
    if tool in kit.copying + kit.widening:
        copied = start + (per_output + per_element) * np.maximum(rows - 1, 1) * width
        return np.maximum(copied, least) + lower_bound(tool.then, rows, width, 1) * (rows > 1)
    further = more * min((line.least for line in rates.later_pairing + rates.later_reducing), default=0)
    return further + np.maximum(least, start + width * (per_output + per_element * (rows - 1))) - 1e-6


def kernel_lower_bound(spec: KernelSpec, rows: Count, width: Count, keep: Count = 1) -> Count:
    """Tile cycles that no kernel beats on `rows` rows of `width` outputs, if it may leave `keep` rows.

    It holds however the rows lie in memory. The arguments may be arrays.
    """
    kit = toolkit(spec)
    shape = np.broadcast(rows, width, keep).shape
    keep = np.clip(rows - 1, 1, keep)
    least = lower_bound(kit, *(np.broadcast_to(one, shape).ravel() for one in (rows, width, keep)))
    return np.where(rows > 1, least.reshape(shape) - 1e-6, 0)


def lower_bound(kit: Toolkit, rows: Count, width: Count, keep: Count) -> Count:
    """The same for a toolkit, and for arrays of one axis with at least two rows."""
    rates, terms, least = _rates(kit), _terms(kit), np.full(len(rows), float(NEVER))
    if len(terms):
        bands, vector, first, per_vector, per_row, start, per_output, rate, saving = terms.T[:, :, None]
        # A single pass that leaves one row cannot cut a vector's rows between workers.
        turns = np.where((bands == 1) & (keep == 1), np.ceil(width / (vector * kit.workers)), 1)
        alone = first + turns * (per_vector + per_row * np.maximum(rows / (keep * bands), 1))
        shared = start + width * (per_output + rate * (rows - 1) - saving * (keep - 1))
        least = np.maximum(alone, shared).min(axis=0)
    if rates.pairing:
        passes = np.ceil(np.log2(np.maximum(rows / keep, 1)) - 1e-9)
        start, per_output, per_element, _, first = map(min, zip(*rates.pairing, strict=True))
        tree = np.maximum(passes * first, passes * start + (per_output + per_element) * (rows - keep) * width)
        least = np.minimum(least, np.where(kit.exact or rows == 2, tree + rates.closing, least))
    for tool in kit.widening:
        (line,) = _lines(kit, [tool])
        cast = line.start + (line.per_output + line.per_element) * rows * width
        if (cast < least).any():
            least = np.minimum(least, cast + lower_bound(tool.then, rows, width, keep))
    return least


@lru_cache(maxsize=512)
def _terms(kit: Toolkit) -> NDArray[np.float64]:
    """A row of coefficients for each reduce vertex and each amount of further passes.

    With none, the vertex leaves at most `keep` bands. One pass in pairs allows twice as many, and two allow
    four times. Three, or one with a reduce vertex, allow any number.
    """
    rates, terms = _rates(kit), []
    copy = min((line.per_output + line.per_element for line in _lines(kit, kit.converting)), default=0)
    pair, reduce = (
        [min((line[field] for line in lines), default=NEVER) for field in (0, -1)]
        for lines in (rates.later_pairing, rates.later_reducing + rates.reducing)
    )
    further = [(2.0**n, n * pair[0], n * pair[1]) for n in range(3) if n * pair[1] < reduce[1]]
    further.append(
        (math.inf, min(len(further) * pair[0], reduce[0], pair[0] * 3), min(3 * pair[1], reduce[1]))
    )
    for start, per_output, per_element, vector, _ in rates.reducing:
        alone = [kit.workers * vector * per_output, kit.workers * vector * per_element]
        for bands, more_start, more_least in further:
            rate = per_element if bands == 1 else min(per_element, rates.merge)
            saving = max(0, rate - min(copy, per_output + per_element))
            shared = [start + more_start, per_output + per_element, rate, saving]
            terms.append([bands, vector, start + more_least, *alone, *shared])
    return np.array(terms, float)
