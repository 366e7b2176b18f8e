"""What an operator that reduces computes, as the steps of a formula, by its row in `operators`."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto

from ...formula.stand_ins import StandIn
from ...formulas import Array
from .. import axes
from ..nodes import Node, Shape
from ..operators import Operator
from ..rows import reduced_type
from .operands import Operands, as_written, shaped

INNER = ""
"""The name of a result that exists only inside its operator, such as the softmax in an attention."""


def reduced(given: Operands, rule: Operator) -> dict[str, StandIn]:
    """Records the steps of a node that reduces by this rule, and returns its outputs by name."""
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
    x = shaped(total, shape)
    settings: dict[str, Any] = {"axis": over}
    if rule.epsilon is not None:
        settings["epsilon"] = as_written(node.attributes.get("epsilon", rule.epsilon))
    y = rule.whole(x, **settings)
    for step, index in zip((operator.mul, operator.add), rule.affine, strict=False):
        if node.has(index):
            y = step(y, _parameter(given, index, rule, shape))
    if not rule.gives_output or node.attributes.get("activation"):
        return {INNER: y}
    results = {node.proto.output[0]: shaped(y, given.result_shape())}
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
