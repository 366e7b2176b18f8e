"""The graph of each composite."""

from collections.abc import Callable

from ...vertices.dtypes import DType
from ...vertices.operations import Op
from ...vertices.specs import ElementOp
from ..problem.composite_ops import Composite
from ..problem.reduction import Reduction
from . import idioms
from .graph import Graph
from .kinds import Arg, Axes, Input, Node, cast, reduce, unary

_DEFINITIONS: dict[Composite, Callable[[Node, Axes, float], Node]] = {
    Composite.SOFTMAX: lambda x, axes, _: idioms.softmax(x, axes),
    Composite.LOG_SOFTMAX: lambda x, axes, _: idioms.log_softmax(x, axes),
    Composite.LAYER_NORM: lambda x, axes, epsilon: idioms.normalised(idioms.centred(x, axes), axes, epsilon),
    Composite.RMS_NORM: idioms.normalised,
    Composite.VARIANCE: lambda x, axes, _: idioms.mean_square(idioms.centred(x, axes), axes),
    Composite.L2_NORM: lambda x, axes, _: unary(ElementOp.SQRT, reduce(Op.SQUARE_ADD, x, axes)),
    Composite.ABS_ADD: lambda x, axes, _: reduce(Op.ADD, unary(ElementOp.ABS, x), axes),
    Composite.ABS_MAX: lambda x, axes, _: reduce(Op.MAX, unary(ElementOp.ABS, x), axes),
    Composite.ARGMAX: lambda x, axes, _: Arg(Op.MAX, (x,), axes),
    Composite.ARGMIN: lambda x, axes, _: Arg(Op.MIN, (x,), axes),
}


def graph_of(reduction: Reduction) -> Graph:
    """What a composite computes."""
    assert reduction.composite
    x = Input("x", reduction.shape, reduction.dtype)
    result = _DEFINITIONS[reduction.composite](cast(x, DType.FLOAT), reduction.axes, reduction.epsilon or 0)
    return Graph((x,), (cast(result, reduction.out_dtype),), reduction.fast_math)
