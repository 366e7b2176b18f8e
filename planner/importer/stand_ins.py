"""For an operator whose shapes neither library infers rightly, a standard node that gives the same ones."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from onnx import NodeProto, TensorProto, TypeProto, helper

from .nodes import Node, Shape, sizes_of

_MENDED_POOLS = 22
"""The opset from which `ceil_mode` drops a window that starts in the padding, as runtimes do in any opset."""


def _as_stored(node: Node) -> dict[int, Shape]:
    return {}


def _weights_as_matrix(node: Node) -> dict[int, Shape]:
    return {1: (node.attributes["K"], node.attributes["N"])}


def _table_unpacked(node: Node) -> dict[int, Shape]:
    """A table of bytes has several numbers in each."""
    if node.scope.element_type(node.proto.input[0]) != TensorProto.UINT8:
        return {}
    *others, last = node.shape(0)
    return {0: (*others, last * 8 // node.attributes.get("bits", 4))}


@dataclass(frozen=True)
class StandIn:
    """A standard operator, and how the original differs from it."""

    operator: str
    inputs: Sequence[int] | None = None
    """The inputs of the original that it takes, if not all."""
    element: int | None = None
    """The type of the results, if it is not the one that the standard operator gives."""
    typed_as: int | None = None
    """The input that has the type of the results, if it is not the first."""
    channels_last: bool = False
    unpacked: Callable[[Node], dict[int, Shape]] = _as_stored
    """The shapes that packed inputs stand for, by their place."""
    renamed: Mapping[str, str] = field(default_factory=dict)
    """The standard names of attributes that the original calls otherwise."""

    def node_for(self, original: Node) -> Node:
        """The standard node, in a scope that has its inputs as the standard operator takes them."""
        proto = NodeProto()
        proto.CopyFrom(original.proto)
        proto.domain = ""
        proto.op_type = self.operator
        for attribute in proto.attribute:
            attribute.name = self.renamed.get(attribute.name, attribute.name)
        shapes = self.unpacked(original)
        if self._has_channels_last(original):
            batch, *spatial, channels = original.shape(0)
            shapes[0] = (batch, channels, *spatial)
        scope = replace(original.scope, types=original.scope.types.new_child())
        for index, shape in shapes.items():
            element = scope.element_type(proto.input[index])
            proto.input[index] += " in standard form"
            scope.types[proto.input[index]] = helper.make_tensor_type_proto(element, shape)
        if self.inputs is not None:
            proto.input[:] = [proto.input[index] for index in self.inputs]
        return Node(proto, scope, original.opsets | {"": max(original.opsets[""], _MENDED_POOLS)})

    def result_for(self, original: Node, inferred: TypeProto) -> TypeProto:
        """The type of an output of the original, from that of the standard node's."""
        if (sizes := sizes_of(inferred)) is None:
            return inferred
        if self._has_channels_last(original):
            sizes = (sizes[0], *sizes[2:], sizes[1])
        element = self.element or inferred.tensor_type.elem_type
        if self.typed_as is not None:
            element = original.scope.element_type(original.proto.input[self.typed_as])
        return helper.make_tensor_type_proto(element, sizes)

    def _has_channels_last(self, original: Node) -> bool:
        return self.channels_last or bool(original.attributes.get("channels_last"))


_FIRST = (0,)
_FIRST_TWO = (0, 1)
_OF_ONNX_RUNTIME = {
    "AttnLSTM": StandIn("LSTM", (0, 1, 2)),
    "BiasDropout": StandIn("Dropout", _FIRST),
    "BiasSoftmax": StandIn("Identity", _FIRST),
    "DequantizeLinear": StandIn("DequantizeLinear"),
    "DynamicQuantizeLSTM": StandIn("LSTM", (0, 1, 2)),
    "DynamicQuantizeMatMul": StandIn("MatMul", _FIRST_TWO, TensorProto.FLOAT),
    "ExpandDims": StandIn("Unsqueeze"),
    "FusedConv": StandIn("Conv", _FIRST_TWO),
    "FusedGemm": StandIn("Gemm"),
    "GatherBlockQuantized": StandIn(
        "Gather", _FIRST_TWO, typed_as=2, unpacked=_table_unpacked, renamed={"gather_axis": "axis"}
    ),
    "GatherND": StandIn("GatherND"),
    "GridSample": StandIn("GridSample"),
    "Inverse": StandIn("Identity"),
    "MatMulBnb4": StandIn("MatMul", _FIRST_TWO, unpacked=_weights_as_matrix),
    "MatMulInteger16": StandIn("MatMul", element=TensorProto.INT32),
    "MatMulIntegerToFloat": StandIn("MatMul", _FIRST_TWO, typed_as=2),
    "MaxpoolWithMask": StandIn("MaxPool", _FIRST),
    "NhwcMaxPool": StandIn("MaxPool", channels_last=True),
    "Pad": StandIn("Pad", _FIRST_TWO),
    "QLinearAveragePool": StandIn("AveragePool", _FIRST),
    "QuantizeLinear": StandIn("QuantizeLinear"),
    "Range": StandIn("Range"),
    "Trilu": StandIn("Identity", _FIRST),
}
STAND_INS = {
    **{pool: StandIn(pool) for pool in ("AveragePool", "LpPool", "MaxPool")},
    "MeanVarianceNormalization": StandIn("Identity"),
    **{f"com.microsoft.{name}": stand_in for name, stand_in in _OF_ONNX_RUNTIME.items()},
}
"""By `Node.kind`."""
