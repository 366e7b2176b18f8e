"""What operators compute, as the steps of a formula. A new one that reduces nothing is a row of a table here.

A cast between floating-point types is no step, since a formula's arithmetic is as good as float anyway. Nor
is a broadcast: its value keeps the smaller shape, and so may that of an element-wise node that reads it.
"""

import math
import operator
from collections.abc import Callable
from functools import reduce

import numpy as np

from ...formula.stand_ins import StandIn
from ...formulas import Array
from ..nodes import Node
from ..operators import operators_of
from ..rows import element_type
from .operands import Operands, shaped
from .reducing import reduced

ABSORBING = -1e30
"""In float, adding a number below this to a score gives that number."""
_FIRST_IS_GREATER = {"Greater": True, "GreaterOrEqual": True, "Less": False, "LessOrEqual": False}


def _binary(function: Callable[[Array, Array], Array]) -> Callable[[Operands], Array]:
    def meaning(given: Operands) -> Array:
        if "axis" in given.node.attributes:
            raise ValueError("it broadcasts as opsets before 7 did")
        return reduce(function, given.all())

    return meaning


def _unary(function: Callable[[Array], Array]) -> Callable[[Operands], Array]:
    return lambda given: function(given.tensor(0))


def _same(given: Operands) -> Array:
    return given.tensor(0)


def _dropout(given: Operands) -> Array:
    node = given.node
    trains = any(node.constant(2, "modes")) if node.has(2) else node.opset < 7
    if trains or any(node.proto.output[1:]):
        raise ValueError("it drops elements at random")
    return given.tensor(0)


def extreme_chosen(node: Node) -> np.ufunc | None:
    """The maximum or the minimum, if the node is a `Where` between the two values that it compares."""
    test = node.scope.producers.get(node.proto.input[0]) if node.kind == "Where" and node.has(0) else None
    if test is None or test.kind not in _FIRST_IS_GREATER:
        return None
    compared = list(test.proto.input)
    choices = list(node.proto.input[1:])
    if choices not in (compared, compared[::-1]):
        return None
    return np.maximum if (choices == compared) == _FIRST_IS_GREATER[test.kind] else np.minimum


def _where(given: Operands) -> Array:
    """A choice between a tensor and a number is a mask that is added, or multiplied by, or both.

    On an infinity that would give NaN. A tensor that may hold one is clamped instead, between two bounds that
    are infinite where it is kept, and both the number elsewhere.
    """
    if extreme := extreme_chosen(given.node):
        return extreme(given[1], given[2])
    kept, fill = (1, given.number(2)) if given.number(1) is None else (2, given.number(1))
    if fill is None or given.number(kept) is not None:
        raise ValueError("it does not choose between a tensor and a number")

    def mask(where_kept: float, elsewhere: float) -> Array:
        values = (where_kept, elsewhere) if kept == 1 else (elsewhere, where_kept)
        return given.mask(0, *values, typed_as=kept)

    x = given.tensor(kept)
    if given.may_be_infinite and fill != -math.inf:
        return np.minimum(np.maximum(x, mask(-math.inf, fill)), mask(math.inf, fill))
    if fill < ABSORBING:
        return x + mask(0.0, fill)
    return x * mask(1.0, 0.0) + (mask(0.0, fill) if fill else 0)


def _reshape(given: Operands) -> Array:
    return given.tensor(0).reshape(given.result_shape())


def _transpose(given: Operands) -> Array:
    shape = given.node.shape(0)
    order = [axis for axis in given.node.attributes.get("perm", range(len(shape))[::-1]) if shape[axis] > 1]
    if order != sorted(order):
        raise ValueError("it moves elements")
    return _reshape(given)


def _concat(given: Operands) -> Array:
    pieces = [given.tensor(index) for index in range(len(given.node.proto.input))]
    return given.trace.joined(pieces, given.result_shape())


ELEMENT_WISE: dict[str, Callable[[Operands], Array]] = {
    "Add": _binary(operator.add),
    "Sum": _binary(operator.add),
    "Sub": _binary(operator.sub),
    "Mul": _binary(operator.mul),
    "Div": _binary(operator.truediv),
    "Pow": _binary(np.power),
    "Max": _binary(np.maximum),
    "Min": _binary(np.minimum),
    "Mean": lambda given: reduce(operator.add, given.all()) / len(given.node.proto.input),
    "Abs": _unary(np.abs),
    "Exp": _unary(np.exp),
    "Log": _unary(np.log),
    "Neg": _unary(np.negative),
    "Reciprocal": _unary(np.reciprocal),
    "Sqrt": _unary(np.sqrt),
    "Relu": _unary(lambda x: np.maximum(x, 0)),
    "Clip": lambda given: given.tensor(0).clip(given.optional(1, "min"), given.optional(2, "max")),
    "Where": _where,
    "Dropout": _dropout,
    **dict.fromkeys(("Cast", "CastLike", "Expand", "Identity"), _same),
}
"""The operators that may read a broadcast value in its smaller shape."""
_RESHAPING: dict[str, Callable[[Operands], Array]] = {
    **dict.fromkeys(("Flatten", "Reshape", "Squeeze", "Unsqueeze"), _reshape),
    "Transpose": _transpose,
    "Concat": _concat,
}


def is_arithmetic(node: Node) -> bool:
    """Whether the tables here have a row for the node, which then reduces nothing."""
    return node.kind in ELEMENT_WISE or node.kind in _RESHAPING


def results_of(given: Operands) -> dict[str, StandIn]:
    """Records the node's steps, and returns its outputs by name. Raises `ValueError` if no formula can."""
    node = given.node
    if not is_arithmetic(node):
        return reduced(given, operators_of(node)[0])
    (name,) = filter(None, node.proto.output)
    value = (ELEMENT_WISE.get(node.kind) or _RESHAPING[node.kind])(given)
    if (
        not isinstance(value, StandIn)
        or not element_type(node.scope.element_type(name), given.floats).floating
    ):
        raise ValueError("its output is no tensor of half or float")
    shape = given.result_shape()
    if not math.prod(shape) or np.broadcast_shapes(value.tensor.shape, shape) != shape:
        raise ValueError("its output does not have the shape that its inputs give")
    return {name: shaped(value, np.broadcast_shapes(value.tensor.shape, (1,) * len(shape)))}
