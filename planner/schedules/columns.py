"""Checking many JSON values at once, and saying where the first bad one stands."""

import reprlib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from operator import itemgetter
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ...vertices.names import unknown

Ints: TypeAlias = NDArray[np.int64]

_LARGEST = 1 << 53
_REQUIRED = object()


@dataclass(frozen=True)
class JsonValues:
    """JSON values of one role. `where(i)` names the place of the i-th, and is called only for an error."""

    values: Sequence[Any]
    where: Callable[[int], str]

    def refuse(self, bad: Callable[[Any], bool], wanted: str) -> NoReturn:
        """Raises `ValueError` for the first value that is `bad`."""
        i = next(i for i, value in enumerate(self.values) if bad(value))
        raise ValueError(f"{self.where(i)} must be {wanted}, not {reprlib.repr(self.values[i])}")

    def typed(self, types: Collection[type], wanted: str) -> Sequence[Any]:
        """The values, each of exactly one of these types."""
        if not set(map(type, self.values)).issubset(types):
            self.refuse(lambda value: type(value) not in types, wanted)
        return self.values

    def ints(self) -> Ints:
        """The values as whole numbers."""
        values = self.typed([int], "a whole number")
        if values and max(max(values), -min(values)) > _LARGEST:
            self.refuse(lambda value: abs(value) > _LARGEST, "a whole number within ±2^53")
        return np.array(values, np.int64)

    def places(self, what: str, known: Mapping[str, int]) -> Ints:
        """The numbers of values that are names."""
        values = self.typed([str], "a name")
        try:
            return np.fromiter(map(known.__getitem__, values), np.int64, len(values))
        except KeyError as error:
            name = error.args[0]
            raise ValueError(f"{self.where(values.index(name))}: {unknown(what, name, known)}") from None

    def key(self, name: str, default: object = _REQUIRED) -> "JsonValues":
        """One key of values that are objects."""
        values = [value.get(name, default) for value in self.typed([dict], "an object")]
        if default is _REQUIRED and _REQUIRED in values:
            raise ValueError(f"{self.where(values.index(_REQUIRED))} has no key {name!r}")
        return JsonValues(values, lambda i: f"{self.where(i)}, {name}")

    def item(self, index: int, names: Sequence[str]) -> "JsonValues":
        """One item of values that `require_items` has passed."""
        return JsonValues(
            list(map(itemgetter(index), self.values)), lambda i: f"{self.where(i)}, {names[index]}"
        )

    def require_items(self, names: Sequence[str]) -> None:
        """Each value is a list with one item for each of `names`."""
        wanted = f"[{', '.join(names)}]"
        if set(map(len, self.typed([list, tuple], wanted))) - {len(names)}:
            self.refuse(lambda value: len(value) != len(names), wanted)

    def flatten(self, noun: str) -> tuple["JsonValues", Ints]:
        """The items of values that are lists, and for each item the list that it came from."""
        lists = self.typed([list, tuple], "a list")
        owner = np.repeat(np.arange(len(lists)), np.fromiter(map(len, lists), np.int64, len(lists)))

        def where(i: int) -> str:
            return f"{self.where(owner[i])}, {noun} {i - np.searchsorted(owner, owner[i])}"

        return JsonValues(list(chain.from_iterable(lists)), where), owner

    def take(self, rows: Sequence[int]) -> "JsonValues":
        """Some of the values."""
        return JsonValues([self.values[row] for row in rows], lambda i: self.where(rows[i]))

    def named(self, where: Callable[[int], str]) -> "JsonValues":
        """The same values, with other words for their places."""
        return JsonValues(self.values, where)
