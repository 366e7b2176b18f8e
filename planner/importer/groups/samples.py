"""The values of a trace's steps on a little random data, by which two spellings are seen to be one function.

However large the tensor, a sample has a row for each of a few sets, and a few elements in each. A sum counts
each element as often as it takes to fill a true set. Whatever could hide on ordinary data is made plain to
see: a number such as an epsilon becomes a random one near 1, and a clamp changes every value. So two samples
are equal only if their steps agree for any such number, and wherever the clamp may bite.
"""

import math
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ...formula.steps import BINARY, UNARY, Shape, Step
from .trace import ModelTrace

_SETS, _ELEMENTS = 32, 5
_LEAST_NORMAL_HALF = 2.0**-14
_ROUNDING = 1e-11
_Runs: TypeAlias = tuple[tuple[bool, int], ...]


@dataclass(frozen=True)
class Sets:
    """A value of a trace, seen in a shape of which some axes are reduced."""

    data: str
    shape: Shape
    axes: tuple[int, ...]

    @property
    def statistic_shape(self) -> Shape:
        """The shape of a number for each set."""
        return tuple(1 if axis in self.axes else size for axis, size in enumerate(self.shape))

    @property
    def runs(self) -> _Runs:
        """What stays the same in any shape that has these sets."""
        return _runs(self.shape, self.statistic_shape)

    def in_shape(self, shape: Shape) -> "Sets":
        """The same sets by the axes of another shape, if it has such axes."""
        ends = {}
        elements = 1
        for is_reduced, size in self.runs:
            elements *= size
            ends[elements] = is_reduced
        axes = tuple(
            axis
            for axis, size in enumerate(shape)
            if size > 1 and next(ends[end] for end in ends if end >= math.prod(shape[: axis + 1]))
        )
        other = Sets(self.data, shape, axes)
        return other if axes and shape != self.shape and other.runs == self.runs else self


def _runs(shape: Shape, smaller: Shape) -> _Runs:
    """Each run of neighbouring axes along which the smaller shape is broadcast, or is not, with its size."""
    padded = (1,) * (len(shape) - len(smaller)) + smaller
    axes = [(own == 1, size) for size, own in zip(shape, padded, strict=True) if size > 1]
    return tuple(
        (is_broadcast, math.prod(size for _, size in run))
        for is_broadcast, run in groupby(axes, lambda axis: axis[0])
    )


def _is_rounded(number: float, exact: float) -> bool:
    """Whether a file would store the one for the other, in float or, if it is a fraction, in half."""
    forms = [exact, np.float16(exact).item()] if _LEAST_NORMAL_HALF <= exact < 1 else [exact]
    return any(math.isclose(number, form, rel_tol=1e-6) for form in forms)


@dataclass(frozen=True)
class Parameter:
    """A value that does not depend on the data, and a shape of the data to which it is broadcast."""

    key: str
    shape: Shape


@dataclass(frozen=True, eq=False)
class Sample:
    """The values of a step. A statistic has one column."""

    values: NDArray[Any]
    parameters: frozenset[Parameter] = frozenset()

    @property
    def is_statistic(self) -> bool:
        """Whether it has one number for each set."""
        return bool(self.values.shape[1] == 1)

    def equals(self, values: NDArray[Any]) -> bool:
        """Whether it has these values, but for rounding."""
        if self.values.shape != values.shape:
            return False
        return bool(np.abs(self.values - values).max() < _ROUNDING * np.abs(values).max())


class Sampler:
    """Samples the steps that are computed from the data of some sets."""

    def __init__(self, trace: ModelTrace, sets: Sets) -> None:
        self._trace = trace
        self._sets = sets
        self._count = math.prod(sets.shape[axis] for axis in sets.axes)
        self._random = np.random.default_rng(0)
        self._drawn: dict[object, Any] = {}
        self._data = self._random.normal(self._random.normal(0, 1.5, (_SETS, 1)), 1, (_SETS, _ELEMENTS))
        self._samples: dict[str, Sample | None] = {sets.data: Sample(self._data)}
        """Has each value that depends on the data, with `None` if it does not keep to the sets."""
        self._seen = 0

    def __getitem__(self, key: str) -> Sample | None:
        """The sample of a value, if it is a function of each set of the data and of parameters."""
        steps = self._trace.steps
        with np.errstate(all="ignore"):
            for step in islice(steps.values(), self._seen, None):
                if any(arg in self._samples for arg in step.args):
                    self._samples[step.name] = self._sample(step)
        self._seen = len(steps)
        return self._samples.get(key)

    def values_of(self, parameter: Parameter) -> NDArray[Any]:
        """The random values that stand for a parameter: one for each set, or for each element."""
        if parameter not in self._drawn:
            padded = np.broadcast_shapes(self._trace.shapes[parameter.key], (1,) * len(parameter.shape))
            sets = self._sets.in_shape(parameter.shape)
            is_per_set = sets.shape == parameter.shape and all(padded[axis] == 1 for axis in sets.axes)
            self._drawn[parameter] = self._random.uniform(0.5, 2, (_SETS, 1 if is_per_set else _ELEMENTS))
        return np.asarray(self._drawn[parameter])

    def _sample(self, step: Step) -> Sample | None:
        known = {
            arg: self._samples[arg] for arg in step.args if isinstance(arg, str) and arg in self._samples
        }
        samples = {arg: sample for arg, sample in known.items() if sample is not None}
        if len(samples) < len(known) or self._trace.is_joined(step.name):
            return None
        if step.op in BINARY:
            return self._combined(step, samples)
        (sample,) = samples.values()
        if step.op == "reshape":
            return None if self._is_partial(step.args[0]) else sample
        if step.op == "abs":
            return Sample(self._absolute(sample.values), sample.parameters)
        values = UNARY[step.op](sample.values) if step.axes is None else self._reduced(step, sample)
        return None if values is None else Sample(values, sample.parameters)

    def _reduced(self, step: Step, sample: Sample) -> NDArray[Any] | None:
        shapes = self._trace.shapes
        if sample.is_statistic or _runs(shapes[str(step.args[0])], shapes[step.name]) != self._sets.runs:
            return None
        weight = self._count / _ELEMENTS
        values = sample.values
        reductions = {
            "reduce_add": lambda: values.sum(1) * weight,
            "reduce_log_add": lambda: np.log(np.exp(values).sum(1) * weight),
            "reduce_max": lambda: values.max(1),
            "reduce_min": lambda: values.min(1),
        }
        return np.reshape(reductions[step.op](), (-1, 1)) if step.op in reductions else None

    def _combined(self, step: Step, samples: dict[str, Sample]) -> Sample | None:
        trace = self._trace
        is_statistic = all(
            sample.is_statistic and trace.size(arg) == trace.size(step.name)
            for arg, sample in samples.items()
        )
        partial = [key for key in samples if self._is_partial(key)]
        if not is_statistic and trace.size(step.name) != trace.size(self._sets.data):
            partial.append(step.name)
        if partial and not all(map(self._is_along_axes, (step.name, *samples))):
            return None
        shape = self._sets.shape if is_statistic or partial else trace.shapes[step.name]
        parameters = frozenset[Parameter]().union(*(sample.parameters for sample in samples.values()))
        operands: list[Any] = []
        for arg in step.args:
            if not isinstance(arg, str):
                operands.append(self._number(step.op, arg))
            elif arg in samples:
                if samples[arg].is_statistic and not is_statistic and not self._lines_up(arg, shape):
                    return None
                operands.append(samples[arg].values)
            elif is_statistic and trace.size(arg) > 1 and not self._is_along_axes(step.name):
                operands.append(self._random.uniform(0.5, 2, (_SETS, 1)))  # it is no gain, but it may cancel
            else:
                parameter = Parameter(arg, shape)
                parameters |= {parameter}
                operands.append(self.values_of(parameter))
        values = self._extreme(step, *operands) if step.op in ("max", "min") else BINARY[step.op](*operands)
        return Sample(
            np.broadcast_to(values, (_SETS, values.shape[1] if is_statistic else _ELEMENTS)), parameters
        )

    def _is_partial(self, key: str | float) -> bool:
        """Whether the value is between a statistic and the data in size, as one times a gain may be."""
        sample = self._samples[str(key)]
        is_smaller = self._trace.size(key) < self._trace.size(self._sets.data)
        return sample is not None and not sample.is_statistic and is_smaller

    def _is_along_axes(self, key: str) -> bool:
        """Whether the value has the axes of the sets' own shape, with all those that tell the sets apart."""
        shape = self._trace.shapes[key]
        sizes = zip(shape, self._sets.statistic_shape, self._sets.shape, strict=False)
        return len(shape) == len(self._sets.shape) and all(size in allowed for size, *allowed in sizes)

    def _lines_up(self, statistic: str, shape: Shape) -> bool:
        return _runs(shape, self._trace.shapes[statistic]) == self._sets.runs

    def _extreme(self, step: Step, one: Any, other: Any) -> Any:
        """Only the clamp that keeps a variance from rounding below 0 is known to change nothing."""
        if step.op == "min":
            return np.logaddexp(0.8 * one, 1.2 * other)
        if step.args[1] == 0 and self._is_variance(one):
            return one
        return np.logaddexp(0.9 * one, 1.1 * other)

    def _absolute(self, values: NDArray[Any]) -> NDArray[Any]:
        """Values of one sign would not show what the other sign does, so then every one is changed."""
        if values.min() < 0 < values.max() or self._is_variance(values):
            return np.asarray(np.abs(values))
        return np.asarray(np.hypot(values, 1))

    def _is_variance(self, values: NDArray[Any]) -> bool:
        return Sample(values).equals(self._data.var(1, keepdims=True))

    def _number(self, op: str, number: float) -> float:
        """A factor that a set's size explains stands for itself, and any other number for a random one."""
        if op in ("mul", "divide"):
            for exact in (1, self._count, 1 / self._count, self._count**0.5, self._count**-0.5, 2, 0.5):
                if _is_rounded(abs(number), exact):
                    return math.copysign(exact, number)
        if abs(number) not in self._drawn:
            self._drawn[abs(number)] = self._random.uniform(0.5, 2)
        return math.copysign(self._drawn[abs(number)], number)
