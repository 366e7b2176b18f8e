"""The types, shapes and small values of one node's outputs, from those of its inputs.

ONNX's own inference is asked first. onnx-shape-inference also knows most of ONNX Runtime's operators.
"""

import math
from contextlib import suppress
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, TypeProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from .loading import SMALL, domain_of, graphs_in, subgraphs
from .nodes import Node
from .stand_ins import STAND_INS

_ARITHMETIC = frozenset(
    """Abs Add And Cast Ceil Clip Concat Constant ConstantOfShape Div Equal Expand Flatten Floor
    Gather Greater GreaterOrEqual Identity Less LessOrEqual Max Min Mod Mul Neg Not Or Pow Range Reciprocal
    ReduceMax ReduceMin ReduceProd ReduceSum Reshape Round Slice Split Sqrt Squeeze Sub Tile Transpose
    Unsqueeze Where""".split()  # noqa: SIM905
)


def infer(node: Node) -> tuple[NodeProto, dict[str, TypeProto]]:
    """The node with the inputs of its subgraphs typed, and the types of its outputs as far as is known."""
    if stand_in := STAND_INS.get(node.kind):
        with suppress(ValueError, LookupError):  # an input is missing, or its shape is
            _, types = _by_libraries(stand_in.node_for(node))
            return node.proto, {name: stand_in.result_for(node, kind) for name, kind in types.items()}
    return _by_libraries(node)


def _by_libraries(node: Node) -> tuple[NodeProto, dict[str, TypeProto]]:
    typed, types = node.proto, {}
    # Both libraries raise many kinds of error. The outputs then stay unknown.
    with suppress(Exception):
        graph = onnx.shape_inference.infer_shapes(_alone(node)).graph
        typed, types = graph.node[0], {info.name: info.type for info in graph.value_info}
    if not types and all(node.scope.shape(name) is not None for name in node.proto.input[:1]):
        with suppress(Exception):
            types = _by_second_library(node)
    return typed, types


def _by_second_library(node: Node) -> dict[str, TypeProto]:
    import onnx_ir
    from onnx_shape_inference import infer_symbolic_shapes, registry

    model = onnx_ir.from_proto(_alone(node))
    only = model.graph[0]
    if not (versions := registry.version_boundaries(only.domain, only.op_type)):
        return {}
    # ONNX Runtime saves operators such as LayerNormalization under opsets from before they were standard.
    model.opset_imports[only.domain] = max(node.opset, versions[0])
    infer_symbolic_shapes(model, warn_on_missing=False)
    return {info.name: info.type for info in onnx_ir.to_proto(model).graph.value_info}


def evaluate(node: Node) -> dict[str, NDArray[Any]]:
    """The values of the node's outputs, if they are small and follow from what is known."""
    scope, outputs = node.scope, list(node.proto.output)
    inputs = [name for name in node.proto.input if name]
    with suppress(Exception), np.errstate(all="ignore"):  # a node that cannot be run leaves them unknown
        if node.kind == "Shape":
            sizes = node.shape(0)[node.attributes.get("start") : node.attributes.get("end")]
            return {outputs[0]: np.array(sizes, np.int64)}
        if node.kind == "Size":
            return {outputs[0]: np.array(math.prod(node.shape(0)), np.int64)}
        if node.kind == "CastLike":  # of its second input, only the type counts
            dtype = helper.tensor_dtype_to_np_dtype(scope.element_type(inputs[1]))
            return {outputs[0]: scope.values[inputs[0]].astype(dtype)}
        shapes = [scope.shape(name) for name in outputs]
        small = all(shape is not None and math.prod(shape) <= SMALL for shape in shapes)
        if node.kind in _ARITHMETIC and small and all(name in scope.values for name in inputs):
            results = ReferenceEvaluator(_alone(node)).run(outputs, {})
            return dict(zip(outputs, map(np.asarray, results), strict=True))
    return {}


def _alone(node: Node) -> ModelProto:
    """A model of this one node, with what is known of the tensors that it and its subgraphs read."""
    scope, bodies = node.scope, subgraphs(node.proto).values()
    nodes = [node.proto, *(each for body in bodies for graph in graphs_in(body) for each in graph.node)]
    names = dict.fromkeys(name for each in nodes for name in each.input if name in scope.types)
    inputs = [helper.make_value_info(name, scope.types[name]) for name in names]
    constants = [numpy_helper.from_array(scope.values[name], name) for name in names if name in scope.values]
    graph = helper.make_graph([node.proto], "node", inputs, [], constants)
    graph.node[0].domain = domain_of(node.proto.domain)
    opsets = [helper.make_opsetid(*opset) for opset in node.opsets.items()]
    return helper.make_model(graph, opset_imports=opsets)
