"""Cycles that no kernel beats, from the straight lines under its passes. Searches prune with them.

A kernel merges in pairs only, or has a first pass with a reduce vertex, or begins by widening its input.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from ...vertices.counting import Count, ceil_div
from ...vertices.specs import Kind
from .first_pass_bound import first_pass_bound
from .pass_lines import PassLine, pass_line, rates_of
from .specs import NEVER, KernelSpec, per_word
from .toolkit import Tool, Toolkit, toolkit

_ROUNDING = 1e-6  # cycles, so that no error in a float lifts a bound over a kernel that meets it
_LONGEST_CHAIN = 256  # values; more are bounded as if they were so many
_DEPTHS = np.arange(2, 33)  # the rows that one vertex of such a chain may merge
_FILL_DOUBLINGS = 20  # a fill of more words than that is never the quickest


def _merging_kits(spec: KernelSpec) -> list[Toolkit]:
    """The toolkits that merge the spec's elements or its partials."""
    kit = toolkit(spec)
    return [kit, kit.later, *(tool.then for tool in kit.widening)]


@lru_cache(maxsize=512)
def _merging_lines(spec: KernelSpec) -> list[PassLine]:
    """The lines of all passes that merge the spec's elements or its partials."""
    return [line for kit in _merging_kits(spec) for line in rates_of(kit).reducing + rates_of(kit).pairing]


@lru_cache(maxsize=512)
def least_pass(spec: KernelSpec) -> float:
    """Tile cycles that no merging pass of the spec beats, nor any such pass on its partials."""
    return min((line.least for line in _merging_lines(spec)), default=NEVER)


@lru_cache(maxsize=512)
def merge_rate(spec: KernelSpec) -> float:
    """The least tile cycles that such passes take for each value that they merge away."""
    return min((line.per_merge for line in _merging_lines(spec)), default=0)


def kernel_lower_bound(spec: KernelSpec, rows: Count, width: Count, keep: Count = 1) -> Count:
    """Tile cycles that no kernel beats on `rows` rows of `width` outputs, if it may leave `keep` rows.

    It holds however the rows lie in memory. The arguments may be arrays.
    """
    kit = toolkit(spec)
    rates = rates_of(kit)
    keep = np.maximum(np.minimum(keep, rows - 1), 1)
    least = first_pass_bound(kit, rows, width, keep)
    for line in rates.pairing:
        in_pairs = _in_pairs(line, np.maximum(rows, 1), width, keep) + rates.closing
        least = np.minimum(least, in_pairs if kit.exact else np.where(rows == 2, in_pairs, NEVER))
    for tool in kit.widening:
        line = pass_line(kit, tool)
        cast = line.start + line.per_output * rows * width
        least = np.minimum(least, cast + quick_lower_bound(tool.then, rows, width, keep))
    fan_in = np.minimum(ceil_div(rows, keep), _LONGEST_CHAIN)
    return _if_merging(rows, np.maximum(least, _chain_cycles(spec)[fan_in]))


@lru_cache(maxsize=512)
def _chain_cycles(spec: KernelSpec) -> NDArray[np.float64]:
    """For each number of values, tile cycles that no passes beat which merge them into one.

    A pass lasts at least as long as its deepest vertex, and the depths of the passes multiply to that number.
    This is the closest bound for narrow boxes, where merging is slow and most workers are idle.
    """
    kits = _merging_kits(spec)
    values = np.arange(_LONGEST_CHAIN + 1)
    left = ceil_div(values[:, None], _DEPTHS)
    left[:, -1] = 1  # the last depth stands for all greater ones too

    # Only a first pass reads a type in which partials are not kept.
    later_pass = _deepest_vertex([kit for kit in kits if kit.exact])
    later = np.where(values > 1, float(NEVER), 0)
    while ((shorter := (later_pass + later[left]).min(axis=1)) < later).any():
        later = np.minimum(later, shorter)
    return np.where(values > 1, (_deepest_vertex(kits) + later[left]).min(axis=1), 0)


def _deepest_vertex(kits: list[Toolkit]) -> NDArray[np.float64]:
    """For each of `_DEPTHS`, the least tile cycles of a pass in which some vertex merges so many rows."""
    cycles = np.full(len(_DEPTHS), float(NEVER))
    for kit in kits:
        for line in rates_of(kit).reducing:
            one_vector = kit.workers * line.vector * (line.per_output + line.per_merge * (_DEPTHS - 1))
            cycles = np.minimum(cycles, line.start + one_vector)
        for line in rates_of(kit).pairing:
            cycles[0] = min(cycles[0], line.least)
    return cycles


def quick_lower_bound(kit: Toolkit, rows: Count, width: Count, keep: Count = 1) -> Count:
    """A looser bound than `kernel_lower_bound`, in fewer array operations."""
    if kit.widening:
        return 0
    rates = rates_of(kit)
    merging = width * (rows - keep) * rates.merge
    least: Count = NEVER
    for line in rates.reducing:
        least = np.minimum(least, np.maximum(line.least, line.start + line.per_output * width + merging))
    for line in rates.pairing:
        least = np.minimum(least, _in_pairs(line, np.maximum(rows, 1), width, keep))
    return _if_merging(rows, least)


def _if_merging(rows: Count, least: Count) -> Count:
    """The bound `least` where there are rows to merge, and else 0. Numbers give a number, not an array."""
    return np.where(rows > 1, least - _ROUNDING, 0.0)[()]


def _in_pairs(line: PassLine, rows: Count, width: Count, keep: Count) -> Count:
    """The bound on merging in pairs, which at best halves the rows in each pass."""
    passes = np.ceil(np.log2(rows / keep) - 1e-9)
    return np.maximum(passes * line.least, passes * line.start + line.per_merge * (rows - keep) * width)


def one_pass_lower_bound(spec: KernelSpec, rows: int) -> float:
    """Tile cycles that no kernel beats in which one vertex reads all of an output's `rows`."""
    kit = toolkit(spec)
    lines = rates_of(kit).reducing
    return min((line.start + kit.workers * line.vector * line.per_merge * rows for line in lines), default=0)


def copy_lower_bound(spec: KernelSpec, elements: Count, runs: int = 1) -> Count:
    """Tile cycles that no pass beats which copies so many elements to other places in their words.

    Each of the `runs` that they lie in takes a vertex.
    """
    casts = spec.table.variants(Kind.CAST, None, spec.src, spec.src)
    shifting = [cast for cast in casts if cast.source_grain == 1 or cast.destination_grain == 1]
    if not shifting:
        return 0
    share = np.maximum(elements // spec.workers, 1)
    by_elements = np.min([cast.cycles(share) for cast in shifting], axis=0)
    by_runs = ceil_div(runs, spec.workers) * min(int(cast.cycles(1)) for cast in shifting)
    return spec.target.pass_cycles(np.maximum(by_elements, by_runs))


@lru_cache(maxsize=512)
def fill_lower_bound(spec: KernelSpec) -> int:
    """Tile cycles that no pass beats which fills a power of two of words with the identity."""
    counts = per_word(spec.src) << np.arange(_FILL_DOUBLINGS)
    cycles = [
        int(np.min(fill.cycles(counts[counts <= fill.max_outputs])))
        for fill in spec.table.variants(Kind.FILL, spec.op, spec.src, spec.src)
        if counts[0] <= fill.max_outputs
    ]
    return int(spec.target.pass_cycles(min(cycles, default=0)))


def finishing_lower_bound(kit: Toolkit, rows: Count, width: Count) -> Count:
    """Tile cycles that no kernel beats on rows that a pass has left, if they are not yet the result."""
    tools = kit.closing + kit.widening + kit.copying
    one_row = min((pass_line(kit, tool).least for tool in tools), default=NEVER) - _ROUNDING
    if rows.max() <= 1:
        return one_row
    return np.where(rows > 1, kernel_lower_bound(kit.spec, rows, width), one_row)


def tool_lower_bound(
    kit: Toolkit, tool: Tool, rows: Count, width: Count, splits: bool, finishing: bool
) -> Count:
    """Tile cycles that no kernel beats which opens with this tool, and if `splits` leaves several rows.

    Unless it is `finishing`, the kernel may stop after that opening.
    """
    line = pass_line(kit, tool)
    if tool.kind is Kind.BINARY:  # which may stop at a group of rows that fills its alignment
        keep = 1 if finishing else np.minimum(tool.align, rows)
        return _in_pairs(line, rows, width, keep) - _ROUNDING
    if tool.kind is Kind.CAST and tool not in kit.closing:  # a copy, which may leave one row where it is
        copying = line.start + line.per_output * np.maximum(rows - 1, 1) * width
        return np.maximum(copying, line.least) + quick_lower_bound(tool.then, rows, width)
    reducing = line.start + width * (line.per_output + line.per_merge * (rows - 1))
    least = np.maximum(line.least, reducing) - _ROUNDING
    if splits and finishing:
        return least + quick_lower_bound(tool.then, 2, width)
    return least
