"""Turning what people type into names that the library knows."""

import difflib
from collections.abc import Iterable, Mapping
from typing import TypeVar

T = TypeVar("T")


def unknown(what: str, name: object, known: Iterable[str]) -> ValueError:
    """The error for a name that does not exist: it gives the nearest one and lists them all."""
    choices = list(known)
    nearest = difflib.get_close_matches(str(name).lower(), choices, n=1, cutoff=0.7)
    hint = f" (did you mean {nearest[0]!r}?)" if nearest else ""
    return ValueError(f"unknown {what} {name!r}{hint}; choose from {', '.join(choices)}")


def spelling(name: object) -> str:
    """`name` in lower case, with underscores between its words."""
    return str(name).strip().lower().replace("-", "_").replace(" ", "_")


def look_up(what: str, name: object, known: Iterable[T], aliases: Mapping[str, T]) -> T:
    """The member of `known` that `name` spells, directly or through `aliases`."""
    members = {str(member): member for member in known}
    key = spelling(name)
    key = str(aliases.get(key, key))
    if key not in members:
        raise unknown(what, name, members)
    return members[key]
