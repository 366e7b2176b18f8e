"""Tables with many columns, of which most are constant and a search reads only a few."""

from collections.abc import Callable, Iterable
from functools import cache, cached_property
from typing import Self

import numpy as np

from ...vertices.counting import Count
from .clock import check_clock
from .tables import Ints, Mask, Rows, ints

LONG = 2048
"""Rows from which it saves time to work on single columns."""
_DEEPEST = 16  # tables that are made from one another, after which one is written out


class WideRows(Rows):
    """A table like any other. But a long one only notes how it was made, and works out each column on demand.

    A column that is the same in all rows is passed on as one number.
    """

    _depth = 0
    _make: Callable[[str], Count] | None = None  # of a table that is not written out yet

    @classmethod
    def _lazy(cls, length: int, make: Callable[[str], Count], sources: Iterable["WideRows"] = ()) -> Self:
        check_clock()
        table = cls.__new__(cls)
        depth = 1 + max((source._depth for source in sources), default=0)
        vars(table).update(_length=length, _make=make, _depth=depth)
        return table if depth < _DEEPEST else cls(table.data)

    def _values(self, name: str) -> Count:
        """A column, or its only value. It is not kept, unlike one that is read as an attribute."""
        make = self._make
        return make(name) if make else ints(getattr(self, name))

    def read_column(self, name: str) -> Ints:
        """The column of that name."""
        make = self._make
        return np.broadcast_to(ints(make(name)), len(self)) if make else super().read_column(name)

    @cached_property
    def data(self) -> Ints:
        """The columns, as the rows of one array."""
        make = self._make
        if make is None:
            return super().data
        data = np.empty((len(self.fields), len(self)), np.int64)
        for index, name in enumerate(self.fields):
            data[index] = make(name)
        vars(self).update(data=data, _make=None, _depth=0)  # this frees the tables that it was made from
        return data

    @classmethod
    def of(cls, length: int, /, **values: Count) -> Self:
        """A table of `length` rows. Scalars are repeated, and missing columns take their defaults."""
        if length < LONG:
            return super().of(length, **values)
        return cls._lazy(length, cls._with(values, length, lambda name: cls.fields[name].default))

    @classmethod
    def deferred(cls, whole: Callable[[], Self], /, **columns: Ints) -> Self:
        """A table of which these columns are known. `whole` makes all of it, if any other is ever read."""
        length = len(next(iter(columns.values())))
        if length < LONG:
            return super().deferred(whole, **columns)
        made = cache(whole)
        return cls._lazy(length, lambda name: columns[name] if name in columns else made()._values(name))

    @classmethod
    def concat(cls, tables: Iterable[Self]) -> Self:
        """The rows of all `tables`, in order."""
        parts = [table for table in tables if len(table)]
        length = sum(len(part) for part in parts)
        if len(parts) < 2 or length < LONG * len(parts) // 4 or length < LONG:
            return super().concat(parts)

        def make(name: str) -> Count:
            columns = [part._values(name) for part in parts]
            if not any(np.ndim(column) for column in columns) and len(set(map(int, columns))) == 1:
                return columns[0]
            return np.concatenate(
                [np.broadcast_to(*pair) for pair in zip(columns, map(len, parts), strict=True)]
            )

        return cls._lazy(length, make, parts)

    def replace(self, **values: Count) -> Self:
        """A copy with these columns changed."""
        if len(self) < LONG:
            return super().replace(**values)
        return self._lazy(len(self), self._with(values, len(self), self._values), [self])

    def take(self, rows: Ints | Mask, /, **values: Count) -> Self:
        """These rows with these columns changed, in one copy."""
        if len(self) < LONG and len(rows) < LONG:
            return super().take(rows, **values)
        chosen = np.flatnonzero(rows) if rows.dtype.kind == "b" else rows.copy()

        def selected(name: str) -> Count:
            column = ints(self._values(name))
            if column.ndim and (len(column) >= len(chosen) or (column != column[0]).any()):
                return column[chosen]
            return int(column.flat[0])

        return self._lazy(len(chosen), self._with(values, len(chosen), selected), [self])

    def __getitem__(self, rows: Ints | Mask) -> Self:
        if len(self) < LONG and len(rows) < LONG:
            return super().__getitem__(rows)
        return self if rows.dtype.kind == "b" and rows.all() else self.take(rows)

    @classmethod
    def _with(
        cls, values: dict[str, Count], length: int, others: Callable[[str], Count]
    ) -> Callable[[str], Count]:
        """A maker of columns that has copies of the `values`, and asks `others` for the rest."""
        assert values.keys() <= cls.fields.keys()
        own = {name: np.array(value).astype(np.int64, copy=False) for name, value in values.items()}
        own = {name: np.broadcast_to(value, length) if value.ndim else value for name, value in own.items()}
        return lambda name: own[name] if name in own else others(name)
