"""The stages in which PopLibs' convolution library adds up its partials."""

from bisect import bisect_right

import numpy as np

from ...vertices.counting import ceil_div
from .base import FixedStages, Situation

_ONE_MORE_STAGE_FROM = (16, 125)


def conv_depths(depth: int) -> tuple[int, ...]:
    """The partials per output left after each stage but the last, starting from `depth` of them.

    >>> conv_depths(15), conv_depths(1472)
    ((), (129, 11))
    """
    return _cheapest(depth, 1 + bisect_right(_ONE_MORE_STAGE_FROM, depth))[1]


def _cheapest(depth: int, stages: int) -> tuple[np.float32, tuple[int, ...]]:
    """The sum of the fan-ins, and the depths that give it. Single precision decides ties, as upstream."""
    if stages == 1:
        return np.float32(depth), ()
    below = int(depth ** ((stages - 1) / stages))
    choices = []
    for left in (below + 1, below):
        cost, depths = _cheapest(left, stages - 1)
        choices.append((cost + np.float32(depth) / np.float32(left), (left, *depths)))
    return min(choices, key=lambda choice: float(choice[0]))


def conv(at: Situation) -> FixedStages:
    """The strategy that has those stages."""
    depths = [at.depth, *conv_depths(at.depth), 1]
    return FixedStages.of(map(ceil_div, depths, depths[1:]))
