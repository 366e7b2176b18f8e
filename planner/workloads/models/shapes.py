"""The shapes and small constants of an ONNX graph, found node by node.

Exporters compute the shapes that `Reshape` and `Expand` take with nodes of their own. ONNX's inference
follows that arithmetic only in part, and only from opset 14, so here it is carried out.
"""

import math
from collections import ChainMap
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, TypeProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

STANDARD_DOMAINS = ("", "ai.onnx")
_SMALL = 1024  # elements; anything larger is data, not a shape
_ARITHMETIC = frozenset(
    """Abs Add And Cast CastLike Ceil Clip Concat Constant ConstantOfShape Div Equal Expand Flatten Floor
    Gather Greater GreaterOrEqual Identity Less LessOrEqual Max Min Mod Mul Neg Not Or Pow Range Reciprocal
    ReduceMax ReduceMin ReduceProd ReduceSum Reshape Round Slice Split Sqrt Squeeze Sub Tile Transpose
    Unsqueeze Where""".split()  # noqa: SIM905
)
_DATA_FIELDS = (
    "raw_data",
    "float_data",
    "int32_data",
    "int64_data",
    "double_data",
    "uint64_data",
    "string_data",
)


@dataclass(frozen=True)
class Scope:
    """What is known of the tensors that a node can see."""

    types: ChainMap[str, TypeProto]
    values: ChainMap[str, NDArray[Any]]
    inside: str | None = None
    """The control-flow operator whose graph this is."""
    runs: bool = True
    """False in a branch whose condition is constant and says otherwise."""

    def shape(self, name: str) -> tuple[int, ...] | None:
        """The tensor's sizes, if all are known."""
        return _sizes(self.types.get(name, TypeProto()))


def attributes(node: NodeProto) -> dict[str, Any]:
    """The node's attributes, by name."""
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


def _subgraphs(node: NodeProto) -> dict[str, GraphProto]:
    return {attribute.name: attribute.g for attribute in node.attribute if attribute.HasField("g")}


def graphs_in(graph: GraphProto) -> Iterator[GraphProto]:
    """The graph and all that are nested in it."""
    yield graph
    for node in graph.node:
        for subgraph in _subgraphs(node).values():
            yield from graphs_in(subgraph)


def drop_weights(model: ModelProto) -> None:
    """Empties large tensors, and cuts every link to an external file, so that nothing can follow one."""
    graphs = list(graphs_in(model.graph))
    nodes = [node for holder in (*graphs, *model.functions) for node in holder.node]
    tensors = [tensor for graph in graphs for tensor in graph.initializer]
    tensors += [attribute.t for node in nodes for attribute in node.attribute if attribute.HasField("t")]
    for tensor in tensors:
        if tensor.data_location == TensorProto.EXTERNAL or math.prod(tensor.dims) > _SMALL:
            for field in (*_DATA_FIELDS, "external_data", "data_location"):
                tensor.ClearField(field)


def walk(model: ModelProto) -> Iterator[tuple[NodeProto, Scope]]:
    """Every node in order, nested ones too, with what is known when it is reached."""
    opsets = {
        "" if each.domain in STANDARD_DOMAINS else each.domain: each.version for each in model.opset_import
    }
    yield from _walk(model.graph, Scope(ChainMap(), ChainMap()), opsets)


def _sizes(kind: TypeProto) -> tuple[int, ...] | None:
    dims = kind.tensor_type.shape.dim
    if kind.tensor_type.HasField("shape") and all(d.HasField("dim_value") and d.dim_value >= 0 for d in dims):
        return tuple(dim.dim_value for dim in dims)
    return None


def _walk(graph: GraphProto, scope: Scope, opsets: Mapping[str, int]) -> Iterator[tuple[NodeProto, Scope]]:
    declared = {info.name: info.type for info in (*graph.value_info, *graph.output)}
    for info in graph.input:
        scope.types[info.name] = info.type
    for sparse in graph.sparse_initializer:
        scope.types[sparse.values.name] = helper.make_tensor_type_proto(sparse.values.data_type, sparse.dims)
    for tensor in graph.initializer:
        scope.types[tensor.name] = helper.make_tensor_type_proto(tensor.data_type, tensor.dims)
        with suppress(ValueError, TypeError, KeyError):  # it was emptied, or is damaged
            scope.values[tensor.name] = numpy_helper.to_array(tensor)
    for node in graph.node:
        yield node, scope
        typed, types = _infer(node, scope, opsets)
        for role, subgraph in _subgraphs(typed).items():
            condition = scope.values.get(node.input[0]) if node.op_type == "If" and node.input else None
            taken = condition is None or bool(condition.all()) == (role == "then_branch")
            inner = Scope(
                scope.types.new_child(), scope.values.new_child(), node.op_type, scope.runs and taken
            )
            yield from _walk(subgraph, inner, opsets)
            if condition is not None and taken:
                for name, result in zip(node.output, subgraph.output, strict=False):
                    types[name] = inner.types.get(result.name, result.type)
                    if result.name in inner.values:
                        scope.values[name] = inner.values[result.name]
        for name in filter(None, node.output):
            options = [kind for kind in (types.get(name), declared.get(name)) if kind is not None]
            scope.types[name] = next(
                (k for k in options if _sizes(k) is not None), [*options, TypeProto()][0]
            )
        if node.domain in STANDARD_DOMAINS:
            scope.values.update(_evaluate(node, scope, opsets))


def _alone(node: NodeProto, scope: Scope, opsets: Mapping[str, int]) -> ModelProto:
    """A model of this one node, with what is known of the tensors that it and its subgraphs read."""
    nested = [
        each for subgraph in _subgraphs(node).values() for graph in graphs_in(subgraph) for each in graph.node
    ]
    names = dict.fromkeys(name for each in (node, *nested) for name in each.input if name in scope.types)
    inputs = [helper.make_value_info(name, scope.types[name]) for name in names]
    constants = [numpy_helper.from_array(scope.values[name], name) for name in names if name in scope.values]
    graph = helper.make_graph([node], "node", inputs, [], constants)
    if node.domain in STANDARD_DOMAINS:
        graph.node[0].domain = ""
    return helper.make_model(graph, opset_imports=[helper.make_opsetid(*opset) for opset in opsets.items()])


def _infer(
    node: NodeProto, scope: Scope, opsets: Mapping[str, int]
) -> tuple[NodeProto, dict[str, TypeProto]]:
    """The node with the inputs of its subgraphs typed, and the types of its outputs."""
    try:
        graph = onnx.shape_inference.infer_shapes(_alone(node, scope, opsets)).graph
    except Exception:  # ONNX raises many kinds; the outputs then keep the types that the file declares
        return node, {}
    return graph.node[0], {info.name: info.type for info in graph.value_info}


def _evaluate(node: NodeProto, scope: Scope, opsets: Mapping[str, int]) -> dict[str, NDArray[Any]]:
    """The values of the node's outputs, if they are small and follow from what is known."""
    inputs = [name for name in node.input if name]
    with suppress(Exception), np.errstate(all="ignore"):  # a node that cannot be run leaves them unknown
        if node.op_type in ("Shape", "Size") and (shape := scope.shape(inputs[0])) is not None:
            given = attributes(node)
            value = (
                shape[given.get("start") : given.get("end")] if node.op_type == "Shape" else math.prod(shape)
            )
            return {node.output[0]: np.array(value, np.int64)}
        shapes = [scope.shape(name) for name in node.output]
        small = all(shape is not None and math.prod(shape) <= _SMALL for shape in shapes)
        if node.op_type in _ARITHMETIC and small and all(name in scope.values for name in inputs):
            results = ReferenceEvaluator(_alone(node, scope, opsets)).run(list(node.output), {})
            return dict(zip(node.output, map(np.asarray, results), strict=True))
    return {}
