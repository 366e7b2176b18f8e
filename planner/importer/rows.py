"""The rows of one node: one for each of its reductions."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from onnx import TensorProto

from ...vertices.dtypes import LARGEST_HALF, DType
from ..items.model_tensors import ModelTensor
from ..items.workload import Item
from ..problem.reduction import Reduction
from .nodes import Node
from .operators import Operator

_TYPES = {
    "float16": DType.HALF,
    "bfloat16": DType.HALF,
    "float": DType.FLOAT,
    "int32": DType.INT,
    "uint32": DType.UNSIGNED,
    "bool": DType.BOOL,
}
_ON_BOOLS = {"max": "logical_or", "min": "logical_and"}


def rows_of(blank: Item, operator: Operator, node: Node, floats: DType | None) -> list[Item]:
    """A row for each part. `floats` replaces every floating-point type."""
    plain = Reduction(*operator.view(node), dtype="float")
    dtype = reduced_type(operator, node, floats)
    extra: dict[str, Any] = {"out_layout": "consumers"} if operator.applies else {}
    if dtype.floating and _keeps_float(operator, node, plain):
        extra["out_dtype"] = str(DType.FLOAT)
    tensors = {}
    if operator.is_plain and operator.reads_input and operator.gives_output:
        tensors = {"x": ModelTensor(node.proto.input[0]), "out": ModelTensor(node.proto.output[0])}
    return [
        replace(
            blank,
            settings=_settings(plain, part.op, dtype, extra),
            joint=operator.joint,
            elementwise=part.steps + (operator.affine_steps(node) if part is operator.parts[-1] else ()),
            tensors=tensors,
        )
        for part in operator.parts
    ]


def reduced_type(operator: Operator, node: Node, floats: DType | None) -> DType:
    """The type of the tensor that the node reduces."""
    code = node.scope.element_type(node.proto.input[operator.typed_as])
    return element_type(node.attributes.get("softmax_precision") or code, floats)


def _settings(plain: Reduction, op: str, dtype: DType, extra: Mapping[str, Any]) -> dict[str, Any]:
    op = _ON_BOOLS.get(op, op) if dtype is DType.BOOL else op
    described = Reduction(plain.shape, plain.axes, op, dtype).to_dict()
    return {name: described[name] for name in ("shape", "axes", "op", "dtype", "scale")} | dict(extra)


def _keeps_float(operator: Operator, node: Node, plain: Reduction) -> bool:
    """Whether the results are held in float even if the input is half, or is made half by `--dtype`."""
    if asked := node.attributes.get("stash_type") or node.attributes.get("softmax_precision"):
        return bool(asked != TensorProto.FLOAT16)
    sums_exponentials = any(step.op == "exp" for part in operator.parts for step in part.steps)
    return operator.statistics or (sums_exponentials and plain.depth > LARGEST_HALF)


def element_type(code: int, floats: DType | None) -> DType:
    """The type in which a tensor is planned, by ONNX's code for its own."""
    name = TensorProto.DataType.Name(code).lower()
    is_float = "float" in name or name == "double"
    if is_float and floats is not None:
        return floats
    if name not in _TYPES:
        hint = "; --dtype half or float plans it in that type" if is_float else ""
        raise ValueError(f"type {name} is not supported{hint}")
    return _TYPES[name]
