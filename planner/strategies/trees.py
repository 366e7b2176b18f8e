"""Textbook trees, and the optimum of the balanced chain model."""

import math
from typing import Any

from ...model.chains import best_balanced_chain
from ...vertices.counting import ceil_div
from ..support.limits import MAX_TILES
from .base import FixedStages, Situation

_BALANCED_STAGES = 4


def single_stage(at: Situation) -> FixedStages:
    """All partials of an output meet at once."""
    return FixedStages.of([at.depth])


def two_stage(at: Situation) -> FixedStages:
    """Two stages, of the square root of the depth."""
    first = math.isqrt(at.depth - 1) + 1
    return FixedStages.of(factor for factor in (first, ceil_div(at.depth, first)) if factor > 1)


def binary_tree(at: Situation) -> FixedStages:
    """Pairs."""
    return FixedStages.of([2] * (at.depth - 1).bit_length())


def gather(at: Situation) -> FixedStages:
    """Everything goes to one tile."""
    return FixedStages(((at.depth, at.outputs),))


def balanced(at: Situation) -> FixedStages | None:
    """The best chain of stages in which each tile passes on an equal share of what it holds."""
    if at.depth > (at.target.total_tiles if not at.computed else MAX_TILES):  # it has a tile for each partial
        return None
    types: dict[str, Any] = {"input_type": at.dtype, "partials_type": at.dtype, "op": at.reduction.op.later}
    chip = at.target.replace(chips=1, vertices=())  # the rule knows only PopLibs' vertices, and no links
    factors, total = best_balanced_chain(chip, at.inputs_per_tile, at.depth, _BALANCED_STAGES, **types)
    stages = []
    width = at.inputs_per_tile
    for factor in factors or (1,):
        width = ceil_div(width, factor)
        stages.append((factor, width))
    return FixedStages(tuple(stages), estimate=total)
