"""What NumPy gives for a composite or a formula, exactly or with rounding. Replay holds results to it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...vertices.dtypes import DType
from ..formula.formula import Formula, Step
from ..formula.steps import INDICES, value_of_step
from ..problem.composite_ops import Composite
from ..problem.reduction import Reduction
from .arrays import Array

_FLOAT_ERROR = 2.0**-23
_SHAKEN_RUNS = 4


def composite_of(problem: Reduction, x: Array) -> Array:
    """The problem's result for the tensor `x`. Reduced axes are kept, with size 1."""
    axes, epsilon = problem.axes, problem.epsilon or 0.0

    def total(values: Array) -> Array:
        return np.asarray(values.sum(axes, keepdims=True))

    def mean(values: Array) -> Array:
        return total(values) / problem.depth

    def log_softmax() -> Array:
        lowered = x - x.max(axes, keepdims=True)
        return np.asarray(lowered - np.log(total(np.exp(lowered))))

    def normalised(values: Array) -> Array:
        return np.asarray(values / np.sqrt(mean(values**2) + epsilon))

    definitions: dict[Composite, Callable[[], Array]] = {
        Composite.SOFTMAX: lambda: np.exp(log_softmax()),
        Composite.LOG_SOFTMAX: log_softmax,
        Composite.LAYER_NORM: lambda: normalised(x - mean(x)),
        Composite.RMS_NORM: lambda: normalised(x),
        Composite.VARIANCE: lambda: mean((x - mean(x)) ** 2),
        Composite.L2_NORM: lambda: np.sqrt(total(x**2)),
        Composite.ABS_ADD: lambda: total(np.abs(x)),
        Composite.ABS_MAX: lambda: np.abs(x).max(axes, keepdims=True),
        Composite.ARGMAX: lambda: x.argmax(axes[0], keepdims=True),
        Composite.ARGMIN: lambda: x.argmin(axes[0], keepdims=True),
    }
    assert problem.composite is not None
    return np.asarray(definitions[problem.composite]())


def results_of(problem: Reduction | Formula, inputs: Sequence[Array]) -> list[Array]:
    """Each result of a composite or a formula in float64, flattened."""
    if isinstance(problem, Reduction):
        return [composite_of(problem, inputs[0]).ravel()]
    return _flat_results(problem, values_of(problem, inputs))


def float_results(formula: Formula, inputs: Sequence[Array]) -> list[Array]:
    """The results when the steps are done in float, and rounded to half wherever the formula allows it."""

    def rounded(step: Step, value: Array) -> Array:
        allowed = step.op == "to_half" or formula.outputs.get(step.name) is DType.HALF
        return value.astype(np.float16).astype(np.float32) if allowed else value

    return _flat_results(formula, values_of(formula, inputs, np.float32, rounded))


def shaken_results(formula: Formula, inputs: Sequence[Array]) -> list[list[Array]]:
    """The results of several runs in which every step has a random error as large as float's rounding."""
    random = np.random.default_rng(0)

    def shaken(_: Step, value: Array) -> Array:
        return value * (1 + random.uniform(-_FLOAT_ERROR, _FLOAT_ERROR, value.shape))

    return [_flat_results(formula, values_of(formula, inputs, float, shaken)) for _ in range(_SHAKEN_RUNS)]


def values_of(
    formula: Formula,
    inputs: Sequence[Array],
    dtype: Any = float,
    stored: Callable[[Step, Array], Array] = lambda _, value: value,
) -> dict[str, Array]:
    """Every input and step by name, computed in `dtype`. Each value but an index passes through `stored`."""
    values = {name: np.asarray(x, dtype) for name, x in zip(formula.inputs, inputs, strict=True)}
    for step in formula.steps:
        args = [values[arg] if isinstance(arg, str) else np.asarray(arg, dtype) for arg in step.args]
        value = np.asarray(value_of_step(step, args))
        values[step.name] = value if step.op in INDICES else np.asarray(stored(step, value))
    return values


def _flat_results(formula: Formula, values: dict[str, Array]) -> list[Array]:
    return [values[name].ravel() for name in formula.outputs]


@dataclass(frozen=True)
class Search:
    """What a result of indices is chosen from."""

    shape: tuple[int, ...]
    axis: int
    input: int | None
    """The number of the input that is searched, or `None` if the values are computed."""


def search_behind(problem: Reduction | Formula, result: str | None) -> Search:
    """The search that gives an int result."""
    if isinstance(problem, Reduction):
        return Search(problem.shape, problem.axes[0], 0)
    step = next(step for step in problem.steps if step.name == result)
    assert step.axes is not None
    searched = str(step.args[0])
    number = list(problem.inputs).index(searched) if searched in problem.inputs else None
    return Search(problem.shapes[searched], step.axes[0], number)
