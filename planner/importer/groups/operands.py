"""The inputs of a node, as the tensors and numbers that a formula computes on."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ....vertices.dtypes import DType
from ...formula.stand_ins import StandIn
from ...formulas import Array
from ...items.model_tensors import ModelTensor
from ..nodes import Node, Shape
from ..rows import element_type
from .trace import ModelTrace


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


def shaped(value: StandIn, shape: Shape) -> StandIn:
    """The value in that shape. Most have it already, and looking is much quicker than reshaping."""
    return value if value.tensor.shape == shape else value.reshape(shape)
