"""A row's strategy. A list may only name a registered one: code to run comes from the caller alone."""

from dataclasses import dataclass
from typing import Any

from ..strategies.registry import parse_strategy
from ..support.plugins import load_function, names_function
from .digests import source_digest


@dataclass(frozen=True)
class StrategyCode:
    """A strategy that the caller named as `module:function` or `file.py:function`."""

    spec: str
    source: str
    """A digest of the function's file, so that an edit changes the key of every task that uses it."""

    def __str__(self) -> str:
        return self.spec


def allow_code(value: object) -> object:
    """The caller's strategy, in the form that `strategy_cell` lets through."""
    if isinstance(value, str) and names_function(value):
        return StrategyCode(value, source_digest(load_function(value)))
    return strategy_cell(value)


def strategy_cell(value: Any) -> object:
    """A row's strategy, checked without running anything."""
    if isinstance(value, StrategyCode) or callable(value):
        return value
    if isinstance(value, str) and names_function(value):
        raise ValueError(f"a list cannot name code to run, such as {value!r}; give it with --strategy")
    return rule.name if (rule := parse_strategy(value)) else "best"


def as_argument(strategy: object) -> object:
    """What `plan` takes for it. A process loads the code anew."""
    return load_function(strategy.spec) if isinstance(strategy, StrategyCode) else strategy
