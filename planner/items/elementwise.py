"""What the element-wise work around a reduction costs. It is an estimate: no schedule backs it."""

import math
from collections.abc import Iterable
from itertools import groupby
from typing import Literal, NamedTuple

import numpy as np

from ...model.target import Target
from ...vertices import DType, Tile, binary, broadcast_inner, broadcast_outer, unary
from ...vertices.counting import ceil_div
from ..layout.linear import linear_bounds
from ..problem.reduction import Reduction

_UNARY = {"abs": "absolute", "exp": "exponent", "log": "logarithm", "sqrt": "sqrt", "square": "square"}


class ElementwiseStep(NamedTuple):
    """An operation on each element of the `input` or of the `result`, or on `both`: input and its result."""

    op: str
    on: Literal["input", "result", "both"]


def elementwise_cycles(steps: Iterable[ElementwiseStep], reduction: Reduction, target: Target) -> int | None:
    """Model cycles of `steps` on the fullest tile of a linear layout, or `None` if a vertex is missing.

    >>> pairs = Reduction((1200, 2), 1, dtype="float")
    >>> elementwise_cycles([ElementwiseStep("sqrt", "result")], pairs, Target(tiles=1))
    6122
    """
    if not reduction.elements:
        return 0
    steps, dtype, statistic, tile = list(steps), reduction.dtype, reduction.out_dtype, target.tile
    reduction = Reduction(reduction.shape, reduction.axes, dtype="float")  # a composite counts other outputs
    inputs = _most_on_a_tile(reduction.elements, dtype, target)
    kept, reduced = _innermost_runs(reduction)
    if any(step.on == "both" for step in steps):  # every tile finishes the results that it applies
        results = min(inputs, reduction.outputs, kept * ceil_div(inputs, kept * reduced))
    else:
        results = _most_on_a_tile(reduction.outputs, statistic, target)

    def cycles(op: str, on: str) -> int:
        if (op, on) == ("divide", "both"):  # as PopLibs does: invert the few, multiply the many
            return unary("inverse", statistic, results, tile=tile).cycles + cycles("multiply", on)
        if on == "both":
            return _broadcast(op, dtype, inputs, kept, reduced, tile)
        n, kind = (inputs, dtype) if on == "input" else (results, statistic)
        return (
            unary(_UNARY[op], kind, n, tile=tile) if op in _UNARY else binary(op, kind, n, tile=tile)
        ).cycles

    try:
        return sum(cycles(*step) for step in steps)
    except ValueError:
        return None


def _most_on_a_tile(n: int, dtype: DType, target: Target) -> int:
    return int(np.diff(linear_bounds(n, dtype, target.total_tiles, target.tile)).max())


def _innermost_runs(reduction: Reduction) -> tuple[int, int]:
    """Neighbours in memory that go to different outputs, and how many such rows then share their outputs."""
    axes = [axis for axis, size in enumerate(reduction.shape) if size > 1]
    runs = [
        math.prod(reduction.shape[axis] for axis in run)
        for _, run in groupby(reversed(axes), reduction.axes.__contains__)
    ]
    if axes and axes[-1] in reduction.axes:
        runs.insert(0, 1)  # no neighbours go to different outputs
    kept, reduced, *_ = [*runs, 1, 1]
    return kept, reduced


def _broadcast(op: str, dtype: DType, n: int, kept: int, reduced: int, tile: Tile) -> int:
    """The cheapest vertices that combine each of `n` elements with its own result."""
    length = min(n, kept if kept > 1 else reduced)
    rows = ceil_div(n, length)
    if kept > 1:
        together = broadcast_inner(op, dtype, length=length, blocks=rows, tile=tile).cycles
        return int(min(together, rows * binary(op, dtype, length, tile=tile).cycles))
    misaligned = length % tile.path_width(dtype) != 0
    return min(
        broadcast_outer(
            op, dtype, rows=rows, columns=length, by_row=by_row, misaligned=misaligned, tile=tile
        ).cycles
        for by_row in (True, False)
    )
