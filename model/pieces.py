"""Describing a table of integers as a few straight lines.

Cycle counts repeat: past some special cases, one more vector for every worker adds the same cycles again.
Taken every `period` entries, such a table is a straight line however long it is.
"""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

_MAX_PERIOD = 2048
_WINDOW = 16384  # entries in which to look for the period


@dataclass(frozen=True)
class Piece:
    """The entry at `start + period × k` is `value + slope × k`, for k from 0 to `steps`."""

    start: int
    steps: int
    value: int
    slope: int


def find_period(table: NDArray[np.int64]) -> int:
    """The period that needs about the fewest pieces. Any period describes the table exactly."""
    window = table[-_WINDOW:]
    best, fewest = 1, float(len(table))
    for period in range(1, min(_MAX_PERIOD, len(window) // 3) + 1):
        if period >= fewest:
            break
        steps = window[period:] - window[:-period]
        bends = steps[period:] != steps[:-period]
        pieces = period + np.count_nonzero(bends) * len(table) / len(bends) / 2  # a jump bends twice
        if pieces < fewest:
            best, fewest = period, pieces
    return best


def straight_pieces(table: NDArray[np.int64], period: int) -> Iterator[Piece]:
    """Pieces that cover every entry once, each as long as it can be."""
    for residue in range(min(period, len(table))):
        values = table[residue::period]
        ends = [*(np.flatnonzero(np.diff(values, 2)) + 1).tolist(), len(values) - 1]
        first = 0
        while first < len(values):
            last = ends[min(bisect_left(ends, first + 1), len(ends) - 1)]
            slope = int(values[first + 1] - values[first]) if last > first else 0
            yield Piece(residue + period * first, last - first, int(values[first]), slope)
            first = last + 1
