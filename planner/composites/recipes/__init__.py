"""The methods of each composite, a file for each. The first method of a file is the textbook's."""

from ....vertices.names import unknown
from ...problem.composite_ops import Composite, accuracy_lost
from ...problem.reduction import Reduction
from ..methods import Method
from . import abs_add, abs_max, l2_norm, layer_norm, log_softmax, rms_norm, softmax, variance

METHODS: dict[Composite, tuple[Method, ...]] = {
    Composite.SOFTMAX: softmax.METHODS,
    Composite.LOG_SOFTMAX: log_softmax.METHODS,
    Composite.LAYER_NORM: layer_norm.METHODS,
    Composite.RMS_NORM: rms_norm.METHODS,
    Composite.VARIANCE: variance.METHODS,
    Composite.L2_NORM: l2_norm.METHODS,
    Composite.ABS_ADD: abs_add.METHODS,
    Composite.ABS_MAX: abs_max.METHODS,
}


def methods_of(reduction: Reduction, name: str | None = None) -> list[Method]:
    """The methods that `name` stands for, or without one all that may be used unasked.

    `move-ends` stands for every method that starts so.
    """
    assert reduction.composite
    methods = METHODS[reduction.composite]
    if exact := [method for method in methods if method.name == name]:
        return exact
    if not (found := [method for method in methods if name in (None, method.name.partition("+")[0])]):
        raise unknown(f"{reduction.op} method", name, [method.name for method in methods])
    return [method for method in found if reduction.fast_math or not accuracy_lost(method.name)]


def method_named(reduction: Reduction, name: str) -> Method:
    """The method of exactly this name."""
    return methods_of(reduction, name)[0]
