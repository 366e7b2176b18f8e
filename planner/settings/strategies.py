"""A row's strategy. A list may only name a registered one: code to run comes from the caller alone."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ..strategies.base import StrategyFunction
from ..strategies.registry import parse_strategy, register_strategy
from ..support.digests import source_digest
from ..support.plugins import load_function, names_function


@dataclass(frozen=True)
class UsersStrategy:
    """A strategy that is not built in, in a form that another process can use."""

    name: str
    """As it was registered, or `module:function`, or `file.py:function`."""
    source: str
    """A digest of its code, so that an edit changes the key of every task that uses it."""
    registered: StrategyFunction | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return self.name


def allow_code(value: object) -> object:
    """The caller's strategy, in a form that `strategy_cell` lets through."""
    if isinstance(value, str) and names_function(value):
        return UsersStrategy(value, source_digest(load_function(value)))
    return strategy_cell(value)


def strategy_cell(value: Any) -> object:
    """A row's strategy, checked."""
    if isinstance(value, UsersStrategy) or callable(value):
        return value
    if isinstance(value, str) and names_function(value):
        raise ValueError(f"a list cannot name code to run, such as {value!r}; give it with --strategy")
    if (rule := parse_strategy(value)) is None:
        return "best"
    return (
        UsersStrategy(rule.name, source_digest(rule.function), rule.function) if rule.function else rule.name
    )


def as_argument(strategy: object) -> object:
    """What `plan` takes for it, in this process, which may not have seen it registered."""
    if not isinstance(strategy, UsersStrategy):
        return strategy
    if strategy.registered:
        with suppress(ValueError):
            if (known := parse_strategy(strategy.name)) and known.function is strategy.registered:
                return strategy.name
        register_strategy(strategy.name, strategy.registered)
    return strategy.name
