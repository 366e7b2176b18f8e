"""Remembers what a function has returned, where its arguments may be arrays and tables."""

from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .tables import Rows

Result = TypeVar("Result")


class _Frozen(NamedTuple):
    """The contents of an array or of a `table`, in a form that can be hashed."""

    contents: bytes
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    table: type[Rows] | None


def remembered(function: Callable[..., Result], most: int) -> Callable[..., Result]:
    """The function with a memory of its `most` latest results. Arrays and tables count by their contents.

    The function gets read-only copies of those.

    >>> doubled = remembered(lambda numbers: 2 * numbers, most=8)
    >>> doubled(np.arange(3)) is doubled(np.arange(3))
    True
    """

    @lru_cache(maxsize=most)
    def of_frozen(*arguments: Hashable) -> Result:
        return function(*map(_thawed, arguments))

    return lambda *arguments: of_frozen(*map(_frozen, arguments))


def _frozen(value: Any) -> Any:
    if isinstance(value, Rows):
        return _Frozen(value.data.tobytes(), value.data.dtype, value.data.shape, type(value))
    if isinstance(value, np.ndarray):
        return _Frozen(value.tobytes(), value.dtype, value.shape, None)
    return value


def _thawed(value: Any) -> Any:
    if not isinstance(value, _Frozen):
        return value
    array = np.frombuffer(value.contents, value.dtype).reshape(value.shape)
    return value.table(array) if value.table else array
