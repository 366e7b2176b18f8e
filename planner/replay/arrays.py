"""Array idioms that stand in for loops over transfers and vertices."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Ints: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]
Array: TypeAlias = NDArray[Any]

_SHORT_BLOCK = 1024  # elements


def row_keys(*columns: Array) -> Ints:
    """One number for each row, equal for equal rows and ordered like them. No column is negative."""
    keys, bound = np.zeros(len(columns[0]), np.int64), 1
    for column in columns:
        radix = int(column.max(initial=0)) + 1
        if bound * radix >= 1 << 62:
            keys, column = _ranks(keys), _ranks(column)
            bound = radix = len(keys)
        keys, bound = keys * radix + column, bound * radix
    return keys


def _ranks(values: Array) -> Ints:
    return np.unique(values, return_inverse=True)[1]


def equal_rows(*columns: Array) -> Iterator[Ints]:
    """The indices of each set of equal rows, in the order of the rows' values."""
    keys = row_keys(*columns)
    if len(keys):
        order = np.argsort(keys, kind="stable")
        yield from np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)


def starts_of(counts: Ints) -> Ints:
    """Where each run starts when runs of these lengths are laid end to end."""
    return np.cumsum(counts) - counts


def ramps(starts: Ints, counts: Ints, step: int = 1) -> Ints:
    """For each start, that many values from it upwards, all laid end to end."""
    values = np.repeat(starts - starts_of(counts) * step, counts)
    values += np.arange(0, len(values) * step, step)
    return values


def sums(index: Ints, values: Array | int, length: int) -> Ints:
    """The exact sum of the values at each index."""
    total = np.zeros(length, np.int64)
    np.add.at(total, index, values)
    return total


def overlaps(starts: Ints, ends: Ints) -> tuple[Ints, Flags]:
    """The order of intervals by start, and in that order whether each overlaps an earlier one."""
    order = np.argsort(starts, kind="stable")
    joined = np.zeros(len(order), bool)
    joined[1:] = starts[order[1:]] < np.maximum.accumulate(ends[order[:-1]])
    return order, joined


def windows(memory: Array, *axes: tuple[int, int]) -> Array:
    """A view whose item `a` is the block at address `a`, with a (length, stride) for each of its axes."""
    reach = sum((length - 1) * stride for length, stride in axes)
    shape = (len(memory) - reach, *(length for length, _ in axes))
    strides = [memory.itemsize * stride for _, stride in [(0, 1), *axes]]
    return np.ndarray(shape, memory.dtype, memory, strides=strides)


def blocks(memory: Array, length: int) -> Array:
    """A view for copying, whose item `a` is so many elements from address `a`.

    A short block is one item of plain bytes, which NumPy moves much faster than a row of `windows`.
    """
    if length > _SHORT_BLOCK:
        return windows(memory, (length, 1))
    size = memory.itemsize
    return np.ndarray((len(memory) - length + 1,), f"V{length * size}", memory, strides=(size,))
