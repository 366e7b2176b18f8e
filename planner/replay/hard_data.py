"""Data on which a careless method for a composite or a formula goes wrong in the real types.

A softmax without its maximum overflows on wide data. A variance from one pass cancels on data that is almost
flat, and so does a mean that is rounded to half. A maximum that misses an element goes wrong only if a spike
stands there.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations, islice

import numpy as np

from ..formula.formula import Formula
from ..problem.composite_ops import Composite
from ..problem.reduction import Reduction
from ..support.errors import CheckError
from .arrays import Array, Flags
from .definitions import values_of

Sample = tuple[str, Array]
"""Words that describe the data in an error, and the tensor."""
Samples = tuple[str, list[Array]]
"""The same with a tensor for each input."""

_SOFTMAXES = (Composite.SOFTMAX, Composite.LOG_SOFTMAX)
_SPIKE = 200
_WIDE = 300
_HINT = "; only fast_math allows that"

_FEW_INPUTS = 8
"""Each input of a formula gets the hard data if there are no more than this. Otherwise at most so many do."""
_LEAST_TURNS = 2
_ELEMENTS_IN_ALL_TURNS = 1 << 22


def hard_data(problem: Reduction, paths: Array, everywhere: bool) -> Iterator[Sample]:
    """Every sample on which a composite's result must be close.

    `paths` has the number of ways in which each input reaches the outputs. A spike stands where a set has the
    fewest, or with `everywhere` in each place in turn.
    """
    noise = np.random.default_rng(0).standard_normal(problem.shape)
    yield from _off_centre(noise)
    yield from _wide(noise)
    if problem.op in _SOFTMAXES:
        yield "all zeros", np.zeros(problem.shape)
    if problem.op in (Composite.ARGMAX, Composite.ARGMIN):
        yield from _ties_and_negatives(noise)
    least_used = _greatest(-paths, problem.axes, noise)
    heights = (_SPIKE, -_SPIKE) if problem.op in (Composite.ABS_MAX, Composite.ARGMIN) else (_SPIKE,)
    for spiked in _each_place(problem) if everywhere else [least_used]:
        yield from _spikes(noise, spiked, heights)
    if problem.fast_math:
        return
    if problem.op is Composite.ABS_MAX:
        yield from _single_spikes(noise, paths)
    yield from _almost_flat(problem.axes, noise, least_used)


def usual_data(formula: Formula, random: np.random.Generator) -> list[Array]:
    """Inputs on which every step is finite: ±1 to 2, or else 1 to 2, or else 0.5 to 1."""
    shapes = [given.shape for given in formula.inputs.values()]
    sizes = [np.asarray(random.uniform(1, 2, shape)) for shape in shapes]
    multiplies = any(step.op == "reduce_mul" for step in formula.steps)
    root = max(map(math.prod, shapes)) if multiplies else 1  # keeps a long product from vanishing
    changes: tuple[Callable[[Array], Array], ...] = (
        lambda x: x * random.choice((-1, 1), x.shape),
        lambda x: x,
        lambda x: x ** (-1 / root),
    )
    for change in changes:
        inputs = [np.asarray(change(x)) for x in sizes]
        if all(np.isfinite(value).all() for value in values_of(formula, inputs).values()):
            return inputs
    raise CheckError(
        "the formula cannot be checked: some step is not finite on ±1 to 2, on 1 to 2, and on 0.5 to 1"
    )


def formula_data(formula: Formula, paths: Sequence[Array]) -> Iterator[Samples]:
    """Every sample on which a formula's results must be close. `paths` has an array for each input."""
    random = np.random.default_rng(0)
    usual, names = usual_data(formula, random), list(formula.inputs)
    turns = _inputs_in_turn(formula)

    def with_changed(changed: dict[int, Array]) -> list[Array]:
        return [changed.get(number, x).reshape(x.shape) for number, x in enumerate(usual)]

    for number in turns:
        for shape, axes in _sets_of(formula, usual[number].shape):
            noise = random.standard_normal(shape)
            for words, x in _for_one_input(noise, paths[number].reshape(shape), axes, formula.fast_math):
                yield f"{words}, as input {names[number]!r}", with_changed({number: np.asarray(x)})
    if formula.fast_math or len(usual) == 1:
        return
    yield (
        f"wide data (σ {_WIDE}) in all inputs{_HINT}",
        [_WIDE * random.standard_normal(x.shape) for x in usual],
    )
    pairs = (
        pair for pair in combinations(range(len(usual)), 2) if usual[pair[0]].shape == usual[pair[1]].shape
    )
    for a, b in pairs if len(usual) <= _FEW_INPUTS else islice(pairs, len(turns)):
        large = np.asarray(_WIDE * usual[a])
        words = f"data in which {names[a]!r} and {names[b]!r} cancel{_HINT}"
        yield words, with_changed({a: large, b: np.asarray(usual[b] - large)})


def _inputs_in_turn(formula: Formula) -> list[int]:
    """The numbers of the inputs that get the hard data: all of a few, or some spread evenly among many."""
    count = len(formula.inputs)
    if count <= _FEW_INPUTS:
        return list(range(count))
    elements = sum(math.prod(given.shape) for given in formula.inputs.values())
    turns = min(_FEW_INPUTS, max(_LEAST_TURNS, _ELEMENTS_IN_ALL_TURNS // elements))
    return [turn * (count - 1) // (turns - 1) for turn in range(turns)]


def _sets_of(formula: Formula, shape: tuple[int, ...]) -> list[tuple[tuple[int, ...], tuple[int, ...]]]:
    """The shape and axes of each reduction over as many elements as `shape` has; or else all of its axes."""
    shapes = formula.shapes
    reduced = {(shapes[str(step.args[0])], step.axes) for step in formula.steps if step.axes is not None}
    alike = sorted(pair for pair in reduced if math.prod(pair[0]) == math.prod(shape))
    return alike or [(shape, tuple(range(len(shape))))]


def _for_one_input(noise: Array, paths: Array, axes: tuple[int, ...], fast_math: bool) -> Iterator[Sample]:
    least_used = _greatest(-paths, axes, noise)
    yield from _off_centre(noise)
    yield from _ties_and_negatives(noise)
    yield from _spikes(noise, least_used, (_SPIKE, -_SPIKE))
    yield from _single_spikes(noise, paths)
    if not fast_math:
        yield from _wide(noise)
        yield "tiny data (σ 0.0001)", noise / 10_000
        yield from _almost_flat(axes, noise, least_used)


def _off_centre(noise: Array) -> Iterator[Sample]:
    yield "data that is off centre (mean 20, σ 0.5)", 20 + 0.5 * noise


def _wide(noise: Array) -> Iterator[Sample]:
    yield f"wide data (σ {_WIDE})", _WIDE * noise


def _ties_and_negatives(noise: Array) -> Iterator[Sample]:
    yield "data with many ties", np.rint(noise).clip(-1, 1)
    yield "data that is centred on -20 (is a maximum padded with 0?)", 0.5 * noise - 20


def _spikes(noise: Array, spiked: Flags, heights: Sequence[int]) -> Iterator[Sample]:
    for height in heights:
        words = f"data with a spike of {height} (does a maximum miss an element?)"
        yield words, np.where(spiked, noise + height, noise)


def _single_spikes(noise: Array, paths: Array) -> Iterator[Sample]:
    most_used = _greatest(paths, tuple(range(paths.ndim)), noise)
    for height in (_SPIKE, -_SPIKE):
        words = f"data with a single spike of {height} (does an element stray into another set?)"
        yield words, np.where(most_used, noise + height, noise)


def _almost_flat(axes: tuple[int, ...], noise: Array, odd_one: Flags) -> Iterator[Sample]:
    """Sets whose values are large beside their spread. Half holds each of these values exactly."""
    # Every set of several elements gets both values. Even float would miss a variance of exactly 0.
    two_values = np.where(noise > noise.mean(axes, keepdims=True), 200.125, 200.0)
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
