"""Strategies by name: the built-in ones, those that a program registers, and those of installed packages."""

import re
from typing import TYPE_CHECKING

from ...model.target import Target
from ...vertices.names import look_up, spelling
from ..support.plugins import describe_error, load_function, names_function
from ..support.values import shown
from . import trees
from .base import Strategy, StrategyFunction
from .conv import conv
from .popops import popops
from .users import users_strategy

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

ENTRY_POINT_GROUP = "tilereduce.strategies"

BUILT_IN = {
    strategy.name: strategy
    for strategy in (
        Strategy("popops", popops, reduces_first=True, moves_all=True),
        Strategy("conv", conv, reduces_first=True),
        Strategy("balanced", trees.balanced),
        Strategy("single-stage", trees.single_stage),
        Strategy("two-stage", trees.two_stage),
        Strategy("binary-tree", trees.binary_tree),
        Strategy("gather", trees.gather, moves_all=True),
        Strategy("chip-ring", trees.single_stage, ring=True),
    )
}
STRATEGIES = ("best", *(name for name, strategy in BUILT_IN.items() if not strategy.ring))
"""The built-in strategies for any target."""

_REGISTERED: dict[str, StrategyFunction] = {}


def register_strategy(name: str, function: StrategyFunction) -> None:
    """Lets `name` stand for `function` wherever a strategy is named, and adds it to `compare`.

    Registering a name again replaces its function. A built-in name is refused.
    """
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][\w-]*", name):
        raise ValueError(f"a strategy's name has letters, digits, - and _, unlike {shown(name)}")
    if spelling(name) in map(spelling, ("best", *BUILT_IN)):
        raise ValueError(f"the strategy {name} is built in; choose another name")
    if not callable(function):
        raise ValueError(f"strategy {name} must be a function, not {shown(function)}")
    _REGISTERED[name] = function


def strategy_names(target: Target | None = None) -> tuple[str, ...]:
    """Every strategy's name, or those that are worth comparing on `target`."""
    return tuple(dict.fromkeys(["best", *built_in(target), *_REGISTERED, *_installed()]))


def built_in(target: Target | None) -> dict[str, Strategy]:
    """The built-in strategies that suit the target."""
    linked = target is None or target.chips > 1
    return {name: strategy for name, strategy in BUILT_IN.items() if linked or not strategy.ring}


def parse_strategy(value: str | StrategyFunction) -> Strategy | None:
    """The strategy of a name, a function, `module:function` or `file.py:function`. `best` gives `None`."""
    if callable(value):
        return users_strategy(getattr(value, "__name__", type(value).__name__), value)
    if isinstance(value, str) and names_function(value):
        return users_strategy(value, load_function(value))
    if value == "best" or (isinstance(value, str) and value in BUILT_IN):  # without a look at the packages
        return BUILT_IN.get(value)
    names = strategy_names()
    name = look_up("strategy", value, names, {spelling(name): name for name in names})
    if name == "best" or name in BUILT_IN:
        return BUILT_IN.get(name)
    return users_strategy(name, _REGISTERED.get(name) or _loaded(_installed()[name]))


def _installed() -> dict[str, "EntryPoint"]:
    from importlib.metadata import entry_points  # it is slow to load

    return {
        entry.name: entry for entry in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda e: e.name)
    }


def _loaded(entry: "EntryPoint") -> StrategyFunction:
    try:
        function: StrategyFunction = entry.load()
    except Exception as error:
        raise ValueError(f"strategy {entry.name} cannot be loaded: {describe_error(error)}") from error
    return function
