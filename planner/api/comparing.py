"""Plans one problem with several strategies, or with each method of a composite."""

from collections.abc import Container, Iterable

from ...vertices.counting import listed
from ..analysis.summary import NoPlan
from ..strategies.base import StrategyFunction
from ..strategies.registry import parse_strategy, strategy_names
from ..support.clock import time_limited
from ..support.errors import NoPlanError
from ..support.plugins import describe_error
from .figures import PlanFigures
from .searches import Planning


def compared(
    planning: Planning,
    strategies: Iterable[str | StrategyFunction] | None,
    time_limit: float | None,
    but: Container[str] = (),
) -> list[PlanFigures | NoPlan]:
    """The rows of `compare`, `but` for some of a composite's methods. Each has `time_limit` to itself."""
    if planning.composite and strategies is None:
        methods = [method for method in planning.composite.listed if method not in but]
        rows = [_by_method(planning, method, time_limit) for method in methods]
        # Where a formula has several idioms, the methods of two may lead to one plan.
        different = {(row.method, row.cycles): row for row in rows}
        return sorted(different.values(), key=lambda row: (row.cycles is None, row.cycles))
    asked = strategy_names(planning.problem.target) if strategies is None else strategies
    names = [asked] if isinstance(asked, str) else listed("the strategies", asked)
    if not names:
        raise ValueError("there are no strategies to compare")
    for name in names if strategies is not None else ():  # a slip is bad input, and is refused at once
        parse_strategy(name)
    plans = []
    for name in names:
        with time_limited(time_limit):
            plans.append(_attempt(planning, name))
    return plans


def _by_method(planning: Planning, method: str, time_limit: float | None) -> PlanFigures | NoPlan:
    """A method's row in the comparison of a composite."""
    try:
        with time_limited(time_limit):
            return planning.by_method(method)
    except NoPlanError as error:
        reason = str(error).removeprefix(f"method {method}: ")
        return NoPlan("best", reason, planning.bound(), method=method)


def _attempt(planning: Planning, name: str | StrategyFunction) -> PlanFigures | NoPlan:
    """The strategy's row in a comparison."""
    strategy = None
    try:
        return planning.plan(strategy := parse_strategy(name))
    except NoPlanError as error:
        reason = str(error)
    except Exception as error:
        if name == "best" or (strategy and not strategy.function):
            raise
        reason = f"it failed: {describe_error(error)}"
    return NoPlan(strategy.name if strategy else str(name), reason, planning.bound())
