"""Plans one problem with several strategies, or with each method of a composite."""

from collections.abc import Container, Iterable, Sequence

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
    skipped_methods: Container[str] = (),
) -> list[PlanFigures | NoPlan]:
    """The rows of `compare`, each of which has `time_limit` to itself."""
    if planning.composite and strategies is None:
        methods = [method for method in planning.composite.listed if method not in skipped_methods]
        rows = [_by_method(planning, method, time_limit) for method in methods]
        # Where a formula has several idioms, the methods of two may lead to one plan.
        different = {(row.method, row.cycles): row for row in rows}
        return sorted(different.values(), key=lambda row: (row.cycles is None, row.cycles))
    names = strategy_names(planning.problem.target) if strategies is None else _checked(strategies)
    return [_by_strategy(planning, name, time_limit) for name in names]


def _checked(strategies: Iterable[str | StrategyFunction]) -> Sequence[str | StrategyFunction]:
    """The strategies that were asked for. A slip in a name is bad input, and is refused before any search."""
    names = [strategies] if isinstance(strategies, str) else listed("the strategies", strategies)
    if not names:
        raise ValueError("there are no strategies to compare")
    for name in names:
        parse_strategy(name)
    return names


def _by_method(planning: Planning, method: str, time_limit: float | None) -> PlanFigures | NoPlan:
    """A method's row in the comparison of a composite."""
    try:
        with time_limited(time_limit):
            return planning.by_method(method)
    except NoPlanError as error:
        reason = str(error).removeprefix(f"method {method}: ")
        return NoPlan("best", reason, planning.bound(), method=method)


def _by_strategy(
    planning: Planning, name: str | StrategyFunction, time_limit: float | None
) -> PlanFigures | NoPlan:
    """A strategy's row. If a user's strategy fails, or cannot be loaded, its row says so."""
    strategy = None
    with time_limited(time_limit):
        try:
            strategy = parse_strategy(name)
            return planning.plan(strategy)
        except NoPlanError as error:
            reason = str(error)
        except Exception as error:
            is_built_in = name == "best" or (strategy is not None and strategy.function is None)
            if is_built_in:
                raise
            reason = f"it failed: {describe_error(error)}"
    return NoPlan(strategy.name if strategy else str(name), reason, planning.bound())
