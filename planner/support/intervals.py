"""Arithmetic on many half-open intervals at once, each given as an array of starts and an array of ends."""

import numpy as np

from ...vertices.counting import Count
from .tables import Ints, expand


def overlaps(lo: Ints, hi: Ints, other_lo: Ints, other_hi: Ints) -> tuple[Ints, Ints]:
    """Every pair (i, j) of an interval and an other interval that share a point. None may be empty."""
    order = other_lo.argsort(kind="stable")
    sorted_lo = other_lo[order]
    sorted_hi = other_hi[order]
    end = sorted_lo.searchsorted(hi)
    if (sorted_hi[1:] >= sorted_hi[:-1]).all():  # none is nested, so each interval meets a run of them
        return _pairs_between(order, sorted_hi.searchsorted(lo, "right"), end)

    # Either the other interval starts within this one, or this one starts later and within the other.
    outer, inner_other = _pairs_between(order, sorted_lo.searchsorted(lo), end)
    own_order = lo.argsort(kind="stable")
    own_lo = lo[own_order]
    outer_other, inner = _pairs_between(
        own_order, own_lo.searchsorted(other_lo, "right"), own_lo.searchsorted(other_hi)
    )
    return np.concatenate([outer, inner]), np.concatenate([inner_other, outer_other])


def _pairs_between(items: Ints, first: Ints, end: Ints) -> tuple[Ints, Ints]:
    """Pairs each i with every one of `items[first[i]:end[i]]`."""
    i, nth = expand(np.maximum(end - first, 0))
    return i, items[first[i] + nth]


def cut_at(lo: Ints, hi: Ints, cuts: Ints) -> tuple[Ints, Ints, Ints]:
    """Cuts intervals at the sorted points `cuts`, which include their ends: (parent, lo, hi) per piece."""
    first = np.searchsorted(cuts, lo)
    parent, nth = expand(np.searchsorted(cuts, hi) - first)
    return parent, cuts[first[parent] + nth], cuts[first[parent] + nth + 1]


def cut_every(lo: Ints, hi: Ints, step: Count) -> tuple[Ints, Ints, Ints]:
    """Cuts intervals at the multiples of `step`: (parent, lo, hi) per piece."""
    first = lo // step
    parent, nth = expand((hi - 1) // step - first + 1)
    step = step[parent] if np.ndim(step) else step
    begin = (first[parent] + nth) * step
    return parent, np.maximum(begin, lo[parent]), np.minimum(begin + step, hi[parent])


def clusters(lo: Ints, hi: Ints, touching: bool = False) -> tuple[Ints, Ints, Ints]:
    """Joins intervals that overlap (or just touch): each interval's cluster, and each cluster's lo and hi."""
    order = lo.argsort(kind="stable")
    lo = lo[order]
    reach = np.maximum.accumulate(hi[order])
    is_edge = np.ones(len(lo) + 1, bool)  # whether a cluster ends before each interval, or after the last
    is_edge[1:-1] = lo[1:] > reach[:-1] if touching else lo[1:] >= reach[:-1]
    cluster = np.empty(len(lo), np.int64)
    cluster[order] = is_edge[:-1].cumsum() - 1
    return cluster, lo[is_edge[:-1]], reach[is_edge[1:]]


def subtract(lo: Ints, hi: Ints, other_lo: Ints, other_hi: Ints) -> tuple[Ints, Ints, Ints]:
    """What no other interval covers of each interval: (parent, lo, hi) per piece."""
    _, first, end = clusters(other_lo, other_hi, touching=True)
    gap_lo = np.append(-1, end)
    gap_hi = np.append(first, np.iinfo(np.int64).max)
    i, j = overlaps(lo, hi, gap_lo, gap_hi)
    return i, np.maximum(lo[i], gap_lo[j]), np.minimum(hi[i], gap_hi[j])


def highest_over(lo: Ints, hi: Ints, values: Ints, length: int) -> Ints:
    """For each point up to `length`, the largest of the `values` of the intervals that have it, or 0.

    Two spans of 2ⁿ points, one from each end, cover an interval that is under twice as long. So intervals
    enter as such spans, the longest first, and on each level all spans so far are halved.

    >>> highest_over(np.array([0, 2]), np.array([3, 4]), np.array([5, 7]), 5).tolist()
    [5, 5, 7, 7, 0]
    """
    size, most = hi - lo, np.zeros(length, np.int64)
    for level in reversed(range(int(size.max()).bit_length())):
        span = 1 << level
        most[span:] = np.maximum(most[span:], most[:-span])
        entering = np.flatnonzero(size >> level == 1)
        if len(entering):
            np.maximum.at(most, lo[entering], values[entering])
            np.maximum.at(most, hi[entering] - span, values[entering])
    return most
