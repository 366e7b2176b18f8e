"""What operators compute, as the steps of a formula. A new one that reduces nothing is a row of a table here.

A cast between floating-point types is no step, since a formula's arithmetic is as good as float anyway. Nor
is a broadcast: its value keeps the smaller shape, and so may that of an element-wise node that reads it.
"""

import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from onnx import TensorProto

from ....vertices.dtypes import DType
from ...formula.stand_ins import StandIn
from ...formulas import Array
from ...items.model_tensors import ModelTensor
from .. import axes
from ..nodes import Node, Shape
from ..operators import Operator, operators_of
from ..rows import element_type, reduced_type
from .trace import ModelTrace

INNER = ""
"""The name of a result that exists only inside its operator, such as the softmax in an attention."""
ABSORBING = -1e30
"""In float, adding a number below this to a score gives that number."""
_FIRST_IS_GREATER = {"Greater": True, "GreaterOrEqual": True, "Less": False, "LessOrEqual": False}


@dataclass(frozen=True)
class Operands:
    """The inputs of a node. One that is not among the `values` becomes an input of the trace."""

    node: Node
    trace: ModelTrace
    values: Mapping[str, StandIn]
    floats: DType | None
    may_be_infinite: bool = False
    """Whether the node is a `Where` whose tensor may hold infinities."""

    def tensor(self, index: int) -> Array:
        """The input as a tensor of half or float."""
        name = self.node.proto.input[index]
        if name in self.values:
            return self.values[name]
        dtype = element_type(self.node.scope.element_type(name), self.floats)
        return self.trace.input(ModelTensor(name), self.node.shape(index), dtype)

    def number(self, index: int) -> float | None:
        """The input if it is one constant number, without the digits that storing it in 32 bits added."""
        value = self.node.scope.values.get(self.node.proto.input[index])
        if value is None or value.size != 1 or value.dtype.kind in "OSUbc":
            return None
        return float(value.item()) if value.dtype != np.float32 else as_written(value.item())

    def __getitem__(self, index: int) -> Array:
        """The input as a number if it is one, and else as a tensor."""
        number = self.number(index)
        return self.tensor(index) if number is None else number

    def all(self) -> list[Array]:
        """Every input, as a number or a tensor."""
        return [self[index] for index in range(len(self.node.proto.input))]

    def optional(self, index: int, attribute: str) -> Array:
        """The input, or else the attribute that it was in earlier opsets, or else `None`."""
        return self[index] if self.node.has(index) else self.node.attributes.get(attribute)

    def mask(self, index: int, if_true: float, if_false: float, typed_as: int) -> Array:
        """An input of booleans as one of numbers, in the type of another input."""
        names = self.node.proto.input
        dtype = element_type(self.node.scope.element_type(names[typed_as]), self.floats)
        return self.trace.input(ModelTensor(names[index], (if_true, if_false)), self.node.shape(index), dtype)

    def result_shape(self, index: int = 0) -> Shape:
        """The sizes of an output."""
        shape = self.node.scope.shape(self.node.proto.output[index])
        if shape is None:
            raise ValueError("the shape of its output is unknown")
        return shape


def as_written(number: float) -> float:
    """The shortest decimal number that is the same in 32 bits."""
    return float(str(np.float32(number)))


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
        return _reducing(given, operators_of(node)[0])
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
    return {name: _shaped(value, np.broadcast_shapes(value.tensor.shape, (1,) * len(shape)))}


def _shaped(value: StandIn, shape: Shape) -> StandIn:
    """The value in that shape. Most have it already, and looking is much quicker than reshaping."""
    return value if value.tensor.shape == shape else value.reshape(shape)


def _reducing(given: Operands, rule: Operator) -> dict[str, StandIn]:
    node = given.node
    if node.attributes.get("select_last_index"):
        raise ValueError("it finds the last of equal elements")
    shape, over = rule.view(node)
    over = tuple(over)
    if rule.reads_input:
        total = given.tensor(0)
    else:
        total = given.trace.input(None, shape, reduced_type(rule, node, given.floats))
    for index in filter(node.has, rule.added):
        total = total + _addend(given, index, total.shape, rule)
    x = _shaped(total, shape)
    settings: dict[str, Any] = {"axis": over}
    if rule.epsilon is not None:
        settings["epsilon"] = as_written(node.attributes.get("epsilon", rule.epsilon))
    y = rule.whole(x, **settings)
    for step, index in zip((operator.mul, operator.add), rule.affine, strict=False):
        if node.has(index):
            y = step(y, _parameter(given, index, rule, shape))
    if not rule.gives_output or node.attributes.get("activation"):
        return {INNER: y}
    results = {node.proto.output[0]: _shaped(y, given.result_shape())}
    for name, meaning in zip(node.proto.output[1:], rule.other_outputs, strict=False):
        if name and meaning:
            value = total if meaning == "total" else _STATISTICS[meaning](given, x, **settings)
            results[name] = value.reshape(node.scope.shape(name) or value.shape)
    return results


def _addend(given: Operands, index: int, shape: Shape, rule: Operator) -> Array:
    """A residual, a bias or a mask. A mask that covers keys outside an attention's window is left out."""
    sizes = given.node.shape(index)
    if not rule.reads_input and sizes[-1:] != shape[-1:]:
        return 0
    if given.node.scope.element_type(given.node.proto.input[index]) == TensorProto.BOOL:
        return given.mask(index, 0.0, -math.inf, typed_as=rule.typed_as)
    if rule.view is axes.groups and len(sizes) == 2:  # a number for each sample and channel
        return given.tensor(index).reshape(sizes[0], 1, 1, sizes[1])
    return given.tensor(index)


def _parameter(given: Operands, index: int, rule: Operator, shape: Shape) -> Array:
    """A gain or a bias, in a shape that broadcasts to that of the operator's view."""
    node = given.node
    if (filler := _filler(node, index)) is not None:
        return filler
    parameter = given.tensor(index)
    if rule.view in (axes.from_axis, axes.embeddings) or parameter.ndim > 1:
        return parameter
    if rule.view is not axes.groups:
        return parameter.reshape(-1, *[1] * (len(shape) - 2))
    (place,) = set(range(1, len(shape))) - set(rule.view(node)[1])
    return parameter.reshape(shape[place], -1, *[1] * (len(shape) - place - 2))


def _filler(node: Node, index: int) -> float | None:
    """The one number of a gain or a bias that an exporter made up, because the model has none.

    Weights that only happen to be all alike, as before training, stay tensors.
    """
    name = node.proto.input[index]
    maker = node.scope.producers.get(name)
    value = node.scope.values.get(name)
    if maker is None or value is None or np.unique(value).size != 1:
        return None
    spells_group_norm = (maker.kind, node.kind) == ("Constant", "InstanceNormalization")
    return (
        as_written(value.flat[0])
        if spells_group_norm or maker.kind in ("ConstantOfShape", "Expand")
        else None
    )


def _running(given: Operands, index: int, statistic: Array) -> Array:
    momentum = as_written(given.node.attributes.get("momentum", 0.9))
    earlier = given.tensor(index)
    return earlier * momentum + statistic.reshape(earlier.shape) * (1 - momentum)


_STATISTICS: dict[str, Callable[..., Array]] = {
    "mean": lambda given, x, axis, epsilon: x.mean(axis, keepdims=True),
    "inverse deviation": lambda given, x, axis, epsilon: 1 / np.sqrt(x.var(axis, keepdims=True) + epsilon),
    "inverse root": lambda given, x, axis, epsilon: 1 / np.sqrt((x * x).mean(axis, keepdims=True) + epsilon),
    "running mean": lambda given, x, axis, epsilon: _running(given, 3, x.mean(axis)),
    "running variance": lambda given, x, axis, epsilon: _running(given, 4, x.var(axis)),
}
"""The further outputs of the normalisations."""
