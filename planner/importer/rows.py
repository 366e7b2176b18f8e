"""The rows of one node, or of one composite that was written out in pieces."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

from onnx import TensorProto

from ...vertices.dtypes import DType
from ..items.elementwise import ElementwiseStep
from ..items.workload import Item
from ..problem.reduction import Reduction
from .nodes import Node
from .operators import Operator, Part
from .patterns import Match

_TYPES = {
    "float16": DType.HALF,
    "bfloat16": DType.HALF,
    "float": DType.FLOAT,
    "int32": DType.INT,
    "uint32": DType.UNSIGNED,
    "bool": DType.BOOL,
}
_ON_BOOLS = {"max": "logical_or", "min": "logical_and"}
_WITH_EPSILON = ("layer_norm", "rms_norm")
_LARGEST_HALF = 65504


def rows_of(blank: Item, operator: Operator, node: Node, floats: DType | None, whole: bool) -> list[Item]:
    """A row for each part, or with `whole` one for all. `floats` replaces every floating-point type."""
    shape, axes = operator.view(node)
    code = node.attributes.get("softmax_precision") or node.scope.element_type(
        node.proto.input[operator.typed_as]
    )
    dtype = _element_type(code, floats)
    plain = Reduction(shape, axes, dtype="float")
    whole = whole and operator.whole is not None and dtype.floating and plain.elements > 0
    parts: tuple[Part, ...] = (operator.whole,) if whole and operator.whole else operator.parts
    applied = any(step.on == "both" for part in parts for step in part.steps)
    extra: dict[str, Any] = {"out_layout": "consumers"} if applied else {}
    if dtype.floating and (applied or not whole) and _keeps_float(operator, node, plain):
        extra["out_dtype"] = str(DType.FLOAT)
    if parts[0].op in _WITH_EPSILON:
        extra["epsilon"] = _as_typed(node.attributes.get("epsilon", operator.epsilon))
    return [
        replace(
            blank,
            settings=_settings(plain, part.op, dtype, extra),
            joint=operator.joint and not whole,
            elementwise=part.steps + (operator.affine_steps(node) if part is parts[-1] else ()),
        )
        for part in parts
    ]


def row_of_pieces(blank: Item, match: Match, floats: DType | None) -> Item:
    """The one row of a composite, in the type in which its first reduction is done."""
    codes = [node.scope.element_type(node.proto.input[0]) for node in match.reductions]
    dtype = _element_type(min(codes), floats)  # float has the lowest code
    plain = Reduction(match.shape, match.axes, dtype="float")
    extra = {"epsilon": _as_typed(match.epsilon)} if match.op in _WITH_EPSILON else {}
    on: Literal["input", "both"] = "input" if plain.axes == (len(plain.shape) - 1,) else "both"
    return replace(
        blank,
        settings=_settings(plain, match.op, dtype, extra),
        extras={"operator": f"{match.op} in pieces"},
        elementwise=tuple(ElementwiseStep(op, on) for op in match.affine),
    )


def _settings(plain: Reduction, op: str, dtype: DType, extra: Mapping[str, Any]) -> dict[str, Any]:
    op = _ON_BOOLS.get(op, op) if dtype is DType.BOOL else op
    described = Reduction(plain.shape, plain.axes, op, dtype).to_dict()
    return {name: described[name] for name in ("shape", "axes", "op", "dtype", "scale")} | dict(extra)


def _keeps_float(operator: Operator, node: Node, plain: Reduction) -> bool:
    """Whether the results are held in float even if the input is half, or is made half by `--dtype`."""
    if asked := node.attributes.get("stash_type") or node.attributes.get("softmax_precision"):
        return bool(asked != TensorProto.FLOAT16)
    sums_exponentials = any(step.op == "exp" for part in operator.parts for step in part.steps)
    return operator.statistics or (sums_exponentials and plain.depth > _LARGEST_HALF)


def _as_typed(value: float) -> float:
    """A number that was stored in 32 bits, without the digits that this added."""
    return float(f"{value:.6g}")


def _element_type(code: int, floats: DType | None) -> DType:
    name = TensorProto.DataType.Name(code).lower()
    is_float = "float" in name or name == "double"
    if is_float and floats is not None:
        return floats
    if name not in _TYPES:
        hint = "; --dtype half or float plans it in that type" if is_float else ""
        raise ValueError(f"type {name} is not supported{hint}")
    return _TYPES[name]
