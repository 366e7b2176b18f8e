"""Settings that may have a value for each of a formula's inputs or results: `free x=grid:1,768`."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ...vertices.names import unknown

_NAME = r"[^\W\d]\w*"
_ENTRY = re.compile(rf"({_NAME})\s*=\s*(.*)", re.DOTALL)
_BEFORE_AN_ENTRY = re.compile(rf"(?<![\s,;])[\s,;]+(?={_NAME}\s*=)")


@dataclass(frozen=True)
class ByName:
    """Values for some names, and perhaps a `default` for the others. It prints as the cell that gives it."""

    named: Mapping[str, Any]
    default: Any = None

    def changed(self, change: Callable[[Any], Any]) -> "ByName":
        """The same names, with `change` applied to each value and to the default."""
        named = {name: change(value) for name, value in self.named.items()}
        return ByName(named, None if self.default is None else change(self.default))

    def spread_over(self, names: Collection[str], what: str) -> dict[str, Any]:
        """The value of each of the `names` that has one. `what` says what they are names of."""
        for name in self.named:
            if name not in names:
                raise unknown(what, name, names)
        values = {name: self.named.get(name, self.default) for name in names}
        return {name: value for name, value in values.items() if value is not None}

    def __str__(self) -> str:
        entries = [f"{name}={_text(value)}" for name, value in self.named.items()]
        return " ".join(entries if self.default is None else [_text(self.default), *entries])


def _text(value: object) -> str:
    return "(custom)" if isinstance(value, Iterable) and not isinstance(value, str) else str(value)


def by_name(value: Any) -> Any:
    """A `ByName` if the value is a dict by name or text with entries, and otherwise the value itself.

    An entry runs up to the next name, so a value may hold spaces. A dict by tile number is a mapping.

    >>> by_name("free x = grid:1, 768, gain=linear:grain_size=4")
    ByName(named={'x': 'grid:1, 768', 'gain': 'linear:grain_size=4'}, default='free')
    >>> by_name("linear:grain_size=4")
    'linear:grain_size=4'
    """
    if isinstance(value, Mapping) and value and all(re.fullmatch(_NAME, str(key)) for key in value):
        return ByName(dict(value))
    if isinstance(value, str) and "=" in value and not os.path.isfile(value):
        return from_texts([value])
    return value


def from_texts(texts: Iterable[str]) -> Any:
    """What a repeated flag gives: a `ByName` if any text has a name, and otherwise the last text."""
    named: dict[str, str] = {}
    default = None
    for text in texts:
        if os.path.isfile(text):
            default = text
            continue
        for part in _BEFORE_AN_ENTRY.split(text.strip()):
            if not (entry := _ENTRY.fullmatch(part)):
                default = part
            elif entry[1] in named:
                raise ValueError(f"{entry[1]} is given twice, as {named[entry[1]]!r} and as {entry[2]!r}")
            else:
                named[entry[1]] = entry[2]
    return ByName(named, default) if named else default


def for_each(value: Any, change: Callable[[Any], Any]) -> Any:
    """Applies `change` to a plain value, or to each of the values that are given by name."""
    value = by_name(value)
    return value.changed(change) if isinstance(value, ByName) else change(value)
