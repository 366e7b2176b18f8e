"""Tables of integers, and the array idioms that keep the planner from looping over their rows."""

from collections.abc import Iterable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from ...vertices.counting import Count
from .clock import check_clock

Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
_LARGE = 1 << 19


class Column:
    """Declares a column of a `Rows` table."""

    def __init__(self, default: int = 0) -> None:
        self.default = default
        self.index, self.name = 0, ""

    def __get__(self, table: "Rows", owner: type) -> Ints:
        column: Ints = table.data[self.index]
        table.__dict__[self.name] = column  # later reads find it there, and do not come here
        return column


class Rows:
    """A table whose columns are the rows of one array, so that selecting and joining are single calls.

    Tables are never changed in place.
    """

    fields: ClassVar[dict[str, Column]]
    _defaults: ClassVar[Ints]

    def __init_subclass__(cls) -> None:
        cls.fields = {name: value for name, value in vars(cls).items() if isinstance(value, Column)}
        assert not cls.fields.keys() & {"data", *dir(Rows)}, "a column hides an attribute of Rows"
        for index, (name, column) in enumerate(cls.fields.items()):
            column.index, column.name = index, name
        cls._defaults = np.array([[column.default] for column in cls.fields.values()], np.int64)

    def __init__(self, data: Ints) -> None:
        self.data = data
        if data.size > _LARGE:  # all long work makes large tables, so this is where it meets the time limit
            check_clock()

    @classmethod
    def of(cls, length: int, /, **values: Count) -> Self:
        """A table of `length` rows. Scalars are repeated, and missing columns take their defaults."""
        data = cls._defaults.repeat(length, 1)
        for name, value in values.items():
            data[cls.fields[name].index] = value
        return cls(data)

    @classmethod
    def concat(cls, tables: Iterable[Self]) -> Self:
        """The rows of all `tables`, in order."""
        parts = [table.data for table in tables]
        if not parts:
            return cls.of(0)
        return cls(parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1))

    def replace(self, **values: Count) -> Self:
        """A copy with these columns changed."""
        data = self.data.copy()
        for name, value in values.items():
            data[self.fields[name].index] = value
        return type(self)(data)

    def distinct(self) -> tuple[Self, Ints]:
        """The different rows, and for each row which of them it is."""
        first, inverse = classes(*self.data)
        return self[first], inverse

    def __len__(self) -> int:
        return int(self.data.shape[1])

    def __getitem__(self, rows: Ints | Mask) -> Self:
        return type(self)(self.data.compress(rows, 1) if rows.dtype == bool else self.data.take(rows, 1))


def ints(values: Any) -> Ints:
    """`values` as an array of 64-bit integers."""
    return np.asarray(values, np.int64)


def expand(counts: Ints) -> tuple[Ints, Ints]:
    """For `counts[i]` children of each `i`: every child's parent, and its number among its siblings."""
    parent = np.arange(len(counts)).repeat(counts)
    return parent, np.arange(len(parent)) - (counts.cumsum() - counts).repeat(counts)


def starts(*keys: Ints) -> Mask:
    """Which rows differ, in some key, from the row before."""
    new = np.zeros(len(keys[0]), bool)
    new[:1] = True
    for key in keys:
        new[1:] |= key[1:] != key[:-1]
    return new


def classes(*keys: Ints) -> tuple[Ints, Ints]:
    """The first row of each different combination of keys, and each row's combination."""
    table = np.array(keys)
    varying = table[(table != table[:, :1]).any(axis=1)]
    order = np.lexsort(varying[::-1]) if len(varying) else np.arange(table.shape[1])
    ordered, new = varying.take(order, 1), np.ones(len(order), bool)
    new[1:] = (ordered[:, 1:] != ordered[:, :-1]).any(axis=0)
    inverse = np.empty(len(order), np.int64)
    inverse[order] = np.cumsum(new) - 1
    return order[new], inverse


def offsets(group: Ints, sizes: Ints) -> Ints:
    """Where each item starts when the items of every group are laid end to end, in their order."""
    order = np.argsort(group, kind="stable")
    before = np.cumsum(sizes[order]) - sizes[order]
    placed = np.empty(len(group), np.int64)
    placed[order] = before - np.maximum.accumulate(np.where(starts(group[order]), before, 0))
    return placed


def total(index: Ints, values: Count, length: int) -> Ints:
    """The sum of `values` at each index."""
    sums = np.zeros(length, np.int64)
    np.add.at(sums, index, values)
    return sums


def highest(index: Ints, values: Count, length: int) -> Ints:
    """The largest of `values` at each index, or 0."""
    most = np.zeros(length, np.int64)
    np.maximum.at(most, index, values)
    return most


def least_of_each(group: Ints, *keys: Ints) -> Ints:
    """Per group that occurs, in rising order, the row with the least keys. The first key counts most."""
    order = np.lexsort((*keys[::-1], group))
    return order[starts(group[order])]
