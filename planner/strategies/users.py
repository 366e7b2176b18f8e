"""Makes a strategy of a user's function, whose answers are checked."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from typing import Any

from ...vertices.counting import whole
from ...vertices.names import look_up
from ..support.errors import NoPlanError, StrategyError
from ..support.limits import MAX_ELEMENTS
from ..support.plugins import describe_error
from ..support.values import items_of, shown
from .base import FixedStages, Situation, Strategy, StrategyFunction

_MOST_STAGES = 64  # that are read of an answer, which may be endless; so many pairs reduce any depth


def users_strategy(name: str, function: StrategyFunction) -> Strategy:
    """The strategy that asks `function`."""
    return Strategy(name, lambda at: _checked(name, _asked(name, function, at)), function=function)


def _asked(name: str, function: StrategyFunction, situation: Situation) -> Any:
    """The function's answer. Whatever goes wrong in it is bad input, and the error says where."""
    try:
        return function(situation)
    except (NoPlanError, MemoryError):
        raise
    except Exception as error:
        cause = describe_error(error)
        if isinstance(error, AttributeError) and error.obj is situation:
            cause += (
                "; a strategy is given a Situation, and a function of a BenchProblem is for bench --planner"
            )
        raise StrategyError(name, cause) from error


def _checked(name: str, answer: Any) -> FixedStages:
    fixed = answer if isinstance(answer, FixedStages) else FixedStages(answer)
    if isinstance(fixed.stages, str) or not isinstance(fixed.stages, Iterable):
        raise ValueError(
            f"strategy {name} must return a list of factors or of (factor, width), not {shown(answer)}"
        )
    stages = []
    for stage in islice(fixed.stages, _MOST_STAGES):
        pair = items_of(f"a stage of strategy {name}", stage, 2)
        factor, width = pair if pair and len(pair) == 2 else (stage, None)
        factor = min(whole(f"a factor of strategy {name}", factor, 1), MAX_ELEMENTS)
        width = None if width is None else min(whole(f"a width of strategy {name}", width, 1), MAX_ELEMENTS)
        if (factor, width) != (1, None):  # a plan lists its first stage and its closing copy with factor 1
            stages.append((factor, width))
    start = fixed.start and look_up(f"start of strategy {name}", fixed.start, ("raw", "reduced"), {})
    return replace(fixed, stages=tuple(stages) or ((1, None),), start=start)
