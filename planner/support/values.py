"""Checks and quotes the values that users pass."""

import reprlib
from collections.abc import Iterable, Mapping, Set
from itertools import islice
from typing import Any

_LONGEST = 60
_REPR = reprlib.Repr()
_REPR.maxstring = _REPR.maxother = _LONGEST


def shown(value: object) -> str:
    """`value` as a short piece of a one-line message.

    >>> shown(list(range(1000)))
    '[0, 1, 2, 3, 4, 5, ...]'
    """
    try:
        text = " ".join(_REPR.repr(value).split())
    except ValueError:  # Python refuses to print an int of thousands of digits
        return "a huge number"
    return text if len(text) <= _LONGEST else text[: _LONGEST - 3] + "..."


def checked_flag(what: str, value: object) -> bool:
    """`value` as a bool, if it is one or equals one."""
    if getattr(value, "ndim", 0) or value not in (True, False):
        raise ValueError(f"{what} must be true or false, not {shown(value)}")
    return bool(value)


def items_of(what: str, value: object, most: int, ordered: bool = True) -> list[Any] | None:
    """The items of a list, an array or an iterator of at most `most`, or `None` for any other value."""
    if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
        return None
    if getattr(value, "ndim", 1) == 0:
        return None
    if ordered and isinstance(value, Set):
        raise ValueError(f"{what} is a set, which has no order; give a tuple or a list")
    items = list(islice(value, most + 1))
    if len(items) > most:
        raise ValueError(f"{what} has more entries than the limit of {most:,}")
    return items
