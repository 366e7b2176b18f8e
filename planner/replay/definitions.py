"""What each composite means, in NumPy. Replay holds a schedule's result against this."""

from collections.abc import Callable

import numpy as np

from ..problem.composite_ops import Composite
from ..problem.reduction import Reduction
from .arrays import Array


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
    }
    assert problem.composite is not None
    return np.asarray(definitions[problem.composite]())
