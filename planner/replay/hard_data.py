"""Data on which a careless method for a composite goes wrong in the real types.

A softmax without its maximum overflows on wide data. A variance from one pass cancels on data that is almost
flat, and so does a mean that is rounded to half. A maximum that misses an element goes wrong only if a spike
stands there.
"""

from collections.abc import Iterator

import numpy as np

from ..problem.composite_ops import Composite
from ..problem.reduction import Reduction
from .arrays import Array, Flags

Sample = tuple[str, Array]
"""Words that describe the data in an error, and the tensor."""

_SOFTMAXES = (Composite.SOFTMAX, Composite.LOG_SOFTMAX)
_SPIKE = 200
_HINT = "; only fast_math allows that"


def hard_data(problem: Reduction, paths: Array, everywhere: bool) -> Iterator[Sample]:
    """Every sample on which the problem's result must be close.

    `paths` has the number of ways in which each input reaches the outputs. A spike stands where a set has the
    fewest, or with `everywhere` in each place in turn.
    """
    noise = np.random.default_rng(0).standard_normal(problem.shape)
    yield "data that is off centre (mean 20, σ 0.5)", 20 + 0.5 * noise
    yield "wide data (σ 300)", 300 * noise
    if problem.op in _SOFTMAXES:
        yield "all zeros", np.zeros(problem.shape)
    least_used = _greatest(-paths, problem.axes, noise)
    heights = (_SPIKE, -_SPIKE) if problem.op is Composite.ABS_MAX else (_SPIKE,)
    for spiked in _each_place(problem) if everywhere else [least_used]:
        for height in heights:
            words = f"data with a spike of {height} (does a maximum miss an element?)"
            yield words, np.where(spiked, noise + height, noise)
    if problem.fast_math:
        return
    if problem.op is Composite.ABS_MAX:
        most_used = _greatest(paths, tuple(range(paths.ndim)), noise)
        for height in heights:
            words = f"data with a single spike of {height} (does an element stray into another set?)"
            yield words, np.where(most_used, noise + height, noise)
    yield from _almost_flat(problem, noise, least_used)


def _almost_flat(problem: Reduction, noise: Array, odd_one: Flags) -> Iterator[Sample]:
    """Sets whose values are large beside their spread. Half holds each of these values exactly."""
    # Every set of several elements gets both values. Even float would miss a variance of exactly 0.
    two_values = np.where(noise > noise.mean(problem.axes, keepdims=True), 200.125, 200.0)
    yield f"almost flat data (200 and 200.125){_HINT}", two_values
    yield f"almost flat data (-200 and -200.125){_HINT}", -two_values
    for usual, odd in ((255, 254), (255, 254.875), (40_000, -40_000)):
        yield f"almost flat data ({usual:,} with one {odd:,}){_HINT}", np.where(odd_one, odd, usual)


def _greatest(scores: Array, axes: tuple[int, ...], noise: Array) -> Flags:
    """The one element with the greatest score along `axes`. The noise settles ties."""
    draw = np.where(scores == scores.max(axes, keepdims=True), noise, -np.inf)
    return np.asarray(draw == draw.max(axes, keepdims=True))


def _each_place(problem: Reduction) -> Iterator[Flags]:
    """For each place in a set, the elements that have it."""
    reduced = [size if axis in problem.axes else 1 for axis, size in enumerate(problem.shape)]
    places = np.arange(problem.depth).reshape(reduced)
    return (places == place for place in range(problem.depth))
