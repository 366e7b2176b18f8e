"""A node of a model, with what is known of the tensors around it."""

from collections import ChainMap
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, TypeProto, helper

from .loading import domain_of

Shape: TypeAlias = tuple[int, ...]
PHASE = "tilereduce.phase"
"""The key in a node's metadata that tells the backward pass from the forward one."""
FLOAT_TYPES = (TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE)
"""ONNX's codes for the types that have infinities."""
NODE_FAULTS = (TypeError, LookupError, AttributeError, ZeroDivisionError)
"""What a rule raises on a node whose inputs or attributes are not those of its operator."""


def sizes_of(kind: TypeProto) -> Shape | None:
    """A tensor's sizes, if all are known."""
    dims = kind.tensor_type.shape.dim
    if kind.tensor_type.HasField("shape") and all(d.HasField("dim_value") and d.dim_value >= 0 for d in dims):
        return tuple(dim.dim_value for dim in dims)
    return None


@dataclass(frozen=True)
class Scope:
    """The tensors that the nodes of one graph can see, by name."""

    types: ChainMap[str, TypeProto] = field(default_factory=ChainMap)
    values: ChainMap[str, NDArray[Any]] = field(default_factory=ChainMap)
    """Of the small tensors that do not depend on the data."""
    producers: ChainMap[str, "Node"] = field(default_factory=ChainMap)
    remedies: ChainMap[str, str] = field(default_factory=ChainMap)
    """For a tensor whose shape is unknown, or the sizes that it holds, what the user can do about it."""
    inside: str | None = None
    """The control-flow operator whose graph this is."""
    runs: bool = True
    """False in a branch whose condition is constant and says otherwise."""
    inputs: set[str] = field(default_factory=set)
    """The floating-point inputs of the graph, and of those around it. Stored weights are not among them."""
    outputs: set[str] = field(default_factory=set)
    """The results of the graph itself."""

    def nested(self, inside: str, runs: bool) -> "Scope":
        """The scope of a branch or a body."""
        return Scope(
            self.types.new_child(),
            self.values.new_child(),
            self.producers.new_child(),
            self.remedies.new_child(),
            inside,
            self.runs and runs,
            set(self.inputs),
        )

    def shape(self, name: str) -> Shape | None:
        """The tensor's sizes, if all are known."""
        return sizes_of(self.types.get(name, TypeProto()))

    def element_type(self, name: str) -> int:
        """ONNX's code for the tensor's type; 0 if it is unknown."""
        return self.types.get(name, TypeProto()).tensor_type.elem_type


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """What an operator's rule may ask. The methods raise `ValueError` with the reason if it is unknown."""

    proto: NodeProto
    scope: Scope
    opsets: dict[str, int]
    caller: "Node | None" = None
    """The node in whose operator's function body it is."""

    @property
    def outermost(self) -> "Node":
        """The node as the file has it: this one, or the one that it is a part of."""
        return self.caller.outermost if self.caller else self

    @cached_property
    def kind(self) -> str:
        """The operator's name, after its domain unless that is the standard one."""
        return ".".join(filter(None, [domain_of(str(self.proto.domain)), str(self.proto.op_type)]))

    @property
    def name(self) -> str:
        """The node's name, or else its first output's."""
        return str(self.proto.name or next(iter(self.proto.output), "") or self.kind)

    @cached_property
    def phase(self) -> str:
        """The part of a training step that the node is marked as. No group spans two of them."""
        return next((each.value for each in self.outermost.proto.metadata_props if each.key == PHASE), "")

    @property
    def opset(self) -> int:
        """The version of the operator's domain."""
        return self.opsets[domain_of(self.proto.domain)]

    @cached_property
    def attributes(self) -> dict[str, Any]:
        """The attributes by name, with text decoded."""
        values = {each.name: helper.get_attribute_value(each) for each in self.proto.attribute}
        return {name: value.decode() if isinstance(value, bytes) else value for name, value in values.items()}

    def has(self, index: int) -> bool:
        """Whether the optional input is given."""
        return any(self.proto.input[index : index + 1])

    def shape(self, index: int) -> Shape:
        """The sizes of an input."""
        name = self.proto.input[index]
        if (sizes := self.scope.shape(name)) is None:
            remedy = self.scope.remedies.get(name, f"nothing makes the tensor {name}")
            raise ValueError(f"the shape of its input is unknown; {remedy}")
        return sizes

    def constant(self, index: int, what: str) -> list[int]:
        """The values of an input, which are its `what`."""
        name = self.proto.input[index]
        if self.scope.shape(name) == (0,):
            return []
        if name not in self.scope.values:
            raise ValueError(f"its {what} are known only at run time, or lie in an external file")
        return list(self.scope.values[name].ravel().tolist())
