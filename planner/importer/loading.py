"""Opens a model: a copy of our own, without its weights, and with its functions written out."""

import math
import os
from collections.abc import Iterator

import onnx
from onnx import GraphProto, ModelProto, NodeProto, TensorProto

from ..support.files import FilePath, naming
from ..support.limits import require_within
from ..support.overwrites import note_input

STANDARD_DOMAINS = ("", "ai.onnx")
SMALL = 1024
"""Elements. Any larger tensor is data, not a shape or a list of axes."""

_MAX_MODEL_BYTES = 1 << 31  # protobuf's own limit
_OPSET = "tilereduce.opset"  # marks a node from a function, whose opset need not be the model's
_DATA_FIELDS = ("raw", "float", "int32", "int64", "double", "uint64", "string", "external")


def load(source: FilePath | ModelProto) -> ModelProto:
    """The model in a file, or a copy of the one given. Raises `ValueError` if it is damaged."""
    model, name = ModelProto(), "the model"
    if isinstance(source, ModelProto):
        model.CopyFrom(source)
    else:
        note_input(name := os.fspath(source))
    with naming(name):
        try:
            if not isinstance(source, ModelProto):
                require_within("bytes", os.path.getsize(name), _MAX_MODEL_BYTES)
                model = onnx.load(name, load_external_data=False)
            if not model.HasField("graph"):
                raise ValueError("not an ONNX model: it has no graph")
            _drop_weights(model)
            # Parsing it anew gives back the memory that the weights took.
            return _inlined(model) if model.functions else ModelProto.FromString(model.SerializeToString())
        except (OSError, ValueError):
            raise
        except Exception as error:  # protobuf and each of ONNX's parsers have their own kinds
            raise ValueError(f"not an ONNX model, or a damaged one ({error})") from None


def domain_of(name: str) -> str:
    """The domain, with one spelling for the standard one."""
    return "" if name in STANDARD_DOMAINS else name


def opsets_of(node: NodeProto, model_opsets: dict[str, int]) -> dict[str, int]:
    """The version of each domain by which `node` is to be read."""
    own = {domain_of(node.domain): int(each.value) for each in node.metadata_props if each.key == _OPSET}
    return {"": 1, domain_of(node.domain): 1} | model_opsets | own


def subgraphs(node: NodeProto) -> dict[str, GraphProto]:
    """The branches or the body of a node, by attribute."""
    return {attribute.name: attribute.g for attribute in node.attribute if attribute.HasField("g")}


def graphs_in(graph: GraphProto) -> Iterator[GraphProto]:
    """The graph and all that are nested in it."""
    yield graph
    for node in graph.node:
        for subgraph in subgraphs(node).values():
            yield from graphs_in(subgraph)


def _drop_weights(model: ModelProto) -> None:
    """Empties large tensors, and cuts every link to an external file, so that nothing can follow one."""
    nodes = [node for function in model.functions for node in function.node]
    outermost = [model.graph, *(graph for node in nodes for graph in subgraphs(node).values())]
    graphs = [graph for each in outermost for graph in graphs_in(each)]
    nodes += [node for graph in graphs for node in graph.node]
    tensors = [tensor for graph in graphs for tensor in graph.initializer]
    tensors += [attribute.t for node in nodes for attribute in node.attribute if attribute.HasField("t")]
    for tensor in tensors:
        if tensor.data_location == TensorProto.EXTERNAL or math.prod(tensor.dims) > SMALL:
            for field in (*(f"{kind}_data" for kind in _DATA_FIELDS), "data_location"):
                tensor.ClearField(field)


def _inlined(proto: ModelProto) -> ModelProto:
    """onnx-ir inlines only within one opset, so each node of a function carries its own instead."""
    import onnx_ir
    from onnx_ir.passes.common import InlinePass

    model = onnx_ir.from_proto(proto)
    for function in model.functions.values():
        own = {domain_of(domain): version for domain, version in function.opset_imports.items()}
        function.opset_imports.clear()
        for node in function.all_nodes():
            if node.domain in own:
                node.metadata_props[_OPSET] = str(own[node.domain])
    InlinePass()(model)
    inlined: ModelProto = onnx_ir.to_proto(model)
    inlined.graph.sparse_initializer.extend(proto.graph.sparse_initializer)  # which onnx-ir does not keep
    return inlined
