"""Tables of integers, and the array idioms that keep the planner from looping over their rows."""

import math
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from ...vertices.counting import Count
from .clock import check_clock

Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
_SHORT_LIST = 8  # items, up to which lists are quicker to compare as the rows of a table
_LONG_KEYS = 2000  # rows, from which it is quicker to work on one key at a time
_MOST_COMBINATIONS = 1 << 62
_LARGE = 1 << 19  # cells of a table, from which making it is slow enough to look at the clock


class Column:
    """Declares a column of a `Rows` table."""

    def __init__(self, default: int = 0) -> None:
        self.default = default
        self.index = 0
        self.name = ""

    def __get__(self, table: "Rows", owner: type) -> Ints:
        column = table.read_column(self.name)
        table.__dict__[self.name] = column  # later reads find it there, and do not come here
        return column


class Rows:
    """A table whose columns are the rows of one array, so that selecting and joining are single calls.

    Tables are never changed in place.
    """

    fields: ClassVar[dict[str, Column]]
    _defaults: ClassVar[Ints]
    _index: ClassVar[dict[str, int]]

    def __init_subclass__(cls) -> None:
        cls.fields = {name: value for name, value in vars(cls).items() if isinstance(value, Column)}
        assert not cls.fields.keys() & set(dir(Rows)), "a column hides an attribute of Rows"
        for index, (name, column) in enumerate(cls.fields.items()):
            column.index = index
            column.name = name
        cls._index = {name: column.index for name, column in cls.fields.items()}
        cls._defaults = np.array([[column.default] for column in cls.fields.values()], np.int64)

    def __init__(self, data: Ints) -> None:
        self.data = data
        self._length = int(data.shape[1])
        if data.size > _LARGE:  # all long work makes large tables, so this is where it meets the time limit
            check_clock()

    @classmethod
    def of(cls, length: int, /, **values: Count) -> Self:
        """A table of `length` rows. Scalars are repeated, and missing columns take their defaults."""
        data = cls._defaults.repeat(length, 1)
        for name, value in values.items():
            data[cls._index[name]] = value
        return cls(data)

    @classmethod
    def deferred(cls, whole: Callable[[], Self], /, **columns: Ints) -> Self:
        """A table of which these columns are known. `whole` makes all of it, if any other is ever read."""
        table = cls.later(len(next(iter(columns.values()))), whole)
        vars(table).update(columns)
        return table

    @classmethod
    def later(cls, length: int, whole: Callable[[], Self]) -> Self:
        """A table of which only the length is known. `whole` makes it, if it is ever read."""
        table = cls.__new__(cls)
        vars(table).update(_whole=whole, _length=length)
        return table

    @cached_property
    def data(self) -> Ints:
        """The columns, as the rows of one array."""
        data: Ints = vars(self)["_whole"]().data
        del vars(self)["_whole"]  # which lets go of all that it was made from
        return data

    def read_column(self, name: str) -> Ints:
        """The column of that name."""
        column: Ints = self.data[self._index[name]]
        return column

    @classmethod
    def concat(cls, tables: Iterable[Self]) -> Self:
        """The rows of all `tables`, in order."""
        parts = [table for table in tables if table._length]
        if len(parts) < 2:
            return parts[0] if parts else cls.of(0)
        return cls(np.concatenate([table.data for table in parts], axis=1))

    def replace(self, **values: Count) -> Self:
        """A copy with these columns changed."""
        data = self.data.copy()
        for name, value in values.items():
            data[self._index[name]] = value
        return type(self)(data)

    def take(self, rows: Ints | Mask, /, **values: Count) -> Self:
        """These rows with these columns changed, in one copy."""
        # Not `self[rows]`, which is this very table where a mask selects every row.
        data = self.data.compress(rows, 1) if rows.dtype.kind == "b" else self.data.take(rows, 1)
        for name, value in values.items():
            data[self._index[name]] = value
        return type(self)(data)

    def distinct(self) -> tuple[Self, Ints]:
        """The different rows, and for each row which of them it is."""
        first, inverse = classes(*self.data)
        return self[first], inverse

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, rows: Ints | Mask) -> Self:
        if rows.dtype.kind == "b":
            rows = rows.nonzero()[0]
            if len(rows) == self._length:
                return self
        return type(self)(self.data.take(rows, 1))


def ints(values: Any) -> Ints:
    """`values` as an array of 64-bit integers."""
    return np.asarray(values, np.int64)


def matrix_product(rows: Count, matrix: Count) -> NDArray[Any]:
    """`rows @ matrix` on this thread alone.

    For floats, `@` wakes the threads of BLAS, which then keep every other core busy for far longer than
    these small products take.
    """
    result: NDArray[Any] = np.einsum("...k,kn->...n", rows, matrix)
    return result


def expand(counts: Ints) -> tuple[Ints, Ints]:
    """For `counts[i]` children of each `i`: every child's parent, and its number among its siblings.

    >>> expand(ints([2, 0, 3]))
    (array([0, 0, 2, 2, 2]), array([0, 1, 0, 1, 2]))
    """
    parent = np.arange(len(counts)).repeat(counts)
    return parent, np.arange(len(parent)) - (counts.cumsum() - counts).repeat(counts)


def starts(*keys: Ints) -> Mask:
    """Which rows differ, in some key, from the row before."""
    new = np.empty(len(keys[0]), bool)
    new[:1] = True
    new[1:] = keys[0][1:] != keys[0][:-1]
    for key in keys[1:]:
        new[1:] |= key[1:] != key[:-1]
    return new


def classes(*keys: Ints) -> tuple[Ints, Ints]:
    """The first row of each different combination of keys, and each row's combination.

    Combinations are numbered in rising order.

    >>> classes(ints([7, 3, 7]), ints([1, 1, 1]))
    (array([1, 0]), array([1, 0, 1]))
    """
    inverse = np.zeros(len(keys[0]), np.int64)
    if len(inverse) < 2:
        return inverse.copy(), inverse
    keys = _merged_singly(keys) if len(inverse) > _LONG_KEYS else _merged_at_once(keys)
    order = np.lexsort(keys[::-1])
    new = starts(*(key[order] for key in keys))
    inverse[order] = new.cumsum() - 1
    return order[new], inverse


def _merged_at_once(keys: tuple[Ints, ...]) -> tuple[Ints, ...]:
    """One key that sorts as all of these do, if they fit into one number. That is far quicker to sort."""
    table = np.array(keys)
    least = table.min(axis=1)
    spans = (table.max(axis=1) - least + 1).tolist()
    if math.prod(spans) >= _MOST_COMBINATIONS:
        return keys
    digits = [math.prod(spans[n + 1 :]) for n in range(len(spans))]
    return (digits @ (table - least[:, None]),)


def _merged_singly(keys: tuple[Ints, ...]) -> tuple[Ints, ...]:
    """The fewest keys that sort as these do. It takes more calls than `_merged_at_once`, but less memory."""
    merged, combinations = [np.zeros(len(keys[0]), np.int64)], 1
    for key in keys:
        least = int(key.min())
        span = int(key.max()) - least + 1
        combinations *= span
        if combinations >= _MOST_COMBINATIONS:
            merged.append(ints(key) - least)
            combinations = span
        elif span > 1:
            merged[-1] *= span
            merged[-1] += key
            merged[-1] -= least
    return tuple(merged)


def classes_of_lists(lengths: Ints, items: Ints) -> tuple[Ints, Ints]:
    """The same as `classes`, for lists of these `lengths` whose `items` lie end to end. None is negative.

    >>> classes_of_lists(ints([2, 1, 2]), ints([4, 5, 4, 4, 5]))
    (array([1, 0]), array([1, 0, 1]))
    """
    if (longest := int(lengths.max())) <= _SHORT_LIST:
        table = np.zeros((max(longest, 1), len(lengths)), np.int64)
        which, nth = expand(lengths)
        table[nth, which] = items + 1
        return classes(*table)
    every = items.tobytes()
    edges = [0, *(items.itemsize * lengths.cumsum()).tolist()]
    numbers: dict[bytes, int] = {}
    return classes(ints([numbers.setdefault(every[lo:hi], len(numbers)) for lo, hi in pairwise(edges)]))


def unique(*arrays: Ints) -> Ints:
    """The different values in the arrays, in rising order. For whole numbers it is quicker than NumPy's."""
    every = np.concatenate(arrays, axis=None)
    every.sort()
    return every[starts(every)]


def offsets(group: Ints, sizes: Ints) -> Ints:
    """Where each item starts when the items of every group are laid end to end, in their order.

    >>> offsets(ints([0, 1, 0, 1]), ints([5, 2, 4, 3]))
    array([0, 0, 5, 2])
    """
    order = group.argsort(kind="stable")
    sizes = sizes[order]
    before = sizes.cumsum() - sizes
    before_group = np.maximum.accumulate(np.where(starts(group[order]), before, 0))
    placed = np.empty(len(group), np.int64)
    placed[order] = before - before_group
    return placed


def total(index: Ints, values: Count, length: int) -> Ints:
    """The sum of `values` at each index."""
    sums = np.zeros(length, np.int64)
    np.add.at(sums, index, ints(values))  # with any other type it is many times slower
    return sums


def highest(index: Ints, values: Count, length: int) -> Ints:
    """The largest of `values` at each index, or 0."""
    most = np.zeros(length, np.int64)
    np.maximum.at(most, index, ints(values))
    return most


def least_of_each(group: Ints, *keys: Ints) -> Ints:
    """Per group that occurs, in rising order, the row with the least keys. The first key counts most."""
    order = np.lexsort((*keys[::-1], group))
    return order[starts(group[order])]
