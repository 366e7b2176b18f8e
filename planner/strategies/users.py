"""Makes a strategy of a user's function, whose answers are checked."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from ...vertices.counting import whole
from ...vertices.names import look_up
from ..support.values import items_of, shown
from .base import FixedStages, Strategy, StrategyFunction

_MOST_STAGES = 64
_LARGEST = 1 << 44


def users_strategy(name: str, function: StrategyFunction) -> Strategy:
    """The strategy that asks `function`."""
    return Strategy(name, lambda at: _checked(name, function(at)), function=function)


def _checked(name: str, answer: Any) -> FixedStages:
    fixed = answer if isinstance(answer, FixedStages) else FixedStages(answer)
    if isinstance(fixed.stages, str) or not isinstance(fixed.stages, Iterable):
        raise ValueError(
            f"strategy {name} must return a list of factors or of (factor, width), not {shown(answer)}"
        )
    stages = []
    for _, stage in zip(range(_MOST_STAGES), fixed.stages, strict=False):
        pair = items_of(f"a stage of strategy {name}", stage, 2)
        factor, width = pair if pair and len(pair) == 2 else (stage, None)
        factor = min(whole(f"a factor of strategy {name}", factor, 1), _LARGEST)
        width = None if width is None else min(whole(f"a width of strategy {name}", width, 1), _LARGEST)
        if (factor, width) != (1, None):  # a plan lists its first stage and its closing copy with factor 1
            stages.append((factor, width))
    start = fixed.start and look_up(f"start of strategy {name}", fixed.start, ("raw", "reduced"), {})
    return replace(fixed, stages=tuple(stages) or ((1, None),), start=start)
