"""The shapes and small constants of an ONNX graph, found node by node.

Exporters compute the shapes that `Reshape` and `Expand` take with nodes of their own. Inference over a whole
model follows that arithmetic only in part, and gives up at the first fault, so here it is carried out between
one node and the next. A shape comes from the user, or else from inference, or else from the file.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

from onnx import GraphProto, ModelProto, NodeProto, TensorProto, TypeProto, helper, numpy_helper

from .bodies import body_of
from .given_shapes import Sizes
from .inference import evaluate, infer
from .loading import domain_of, opsets_of, subgraphs
from .nodes import FLOAT_TYPES, Node, Scope, Shape, sizes_of


def walk(model: ModelProto, sizes: Sizes) -> tuple[list[Node], list[str]]:
    """Every node in order, nested ones too, and notes on the shapes that had to be taken on trust."""
    walker = _Walker({domain_of(each.domain): each.version for each in model.opset_import}, sizes)
    return list(walker.nodes(model.graph, Scope())), list(walker.notes.values())


def _text(shape: Shape) -> str:
    return "x".join(map(str, shape)) or "a scalar"


@dataclass(frozen=True)
class _Walker:
    opsets: dict[str, int]
    sizes: Sizes
    notes: dict[str, str] = field(default_factory=dict)
    """The first note on each subject."""

    def nodes(self, graph: GraphProto, scope: Scope) -> Iterator[Node]:
        self._enter(graph, scope)
        declared = {info.name: info.type for info in (*graph.value_info, *graph.output)}
        for proto in graph.node:
            yield from self._opened(Node(proto, scope, opsets_of(proto, self.opsets)), declared)

    def _opened(self, node: Node, declared: Mapping[str, TypeProto]) -> Iterator[Node]:
        """The node and those nested in it, or else the nodes of its operator's body."""
        scope = node.scope
        body, opsets = body_of(node)
        for proto in body:
            yield from self._opened(Node(proto, scope, node.opsets | opsets, caller=node), declared)
        if body:
            return
        yield node
        typed, types = infer(self._for_new_batch(node))
        yield from self._nested(node, typed, types)
        for name in filter(None, node.proto.output):
            scope.producers[name] = node
            scope.types[name] = self._output(node, name, types.get(name), declared.get(name))
        scope.values.update(evaluate(node))

    def _enter(self, graph: GraphProto, scope: Scope) -> None:
        scope.outputs.update(info.name for info in graph.output)
        for info in graph.input:
            scope.types[info.name] = info.type
            if scope.element_type(info.name) in FLOAT_TYPES:
                scope.inputs.add(info.name)
            if (shape := self.sizes.tensors.get(info.name)) is not None:
                scope.types[info.name] = helper.make_tensor_type_proto(scope.element_type(info.name), shape)
            if scope.shape(info.name) is None:
                flag = "--tensor-shape" if scope.inside else "--input-shape"
                scope.remedies[info.name] = (
                    f"bind {', '.join(self.sizes.unbound)} with --dim NAME=SIZE"
                    if self.sizes.unbound and info.type.tensor_type.HasField("shape")
                    else f"give {flag} {info.name}=SHAPE"
                )
        for sparse in graph.sparse_initializer:
            values = sparse.values
            scope.types[values.name] = helper.make_tensor_type_proto(values.data_type, sparse.dims)
        for tensor in graph.initializer:
            scope.inputs.discard(tensor.name)
            scope.types[tensor.name] = helper.make_tensor_type_proto(tensor.data_type, tensor.dims)
            with suppress(ValueError, TypeError, KeyError):  # it was emptied, or is damaged
                scope.values[tensor.name] = numpy_helper.to_array(tensor)

    def _nested(self, node: Node, typed: NodeProto, types: dict[str, TypeProto]) -> Iterator[Node]:
        """The nodes of the branches or the body. A branch that is sure to run gives `types` its results."""
        scope, inputs = node.scope, node.proto.input
        condition = scope.values.get(inputs[0]) if node.kind == "If" and inputs else None
        for role, subgraph in subgraphs(typed).items():
            taken = condition is None or bool(condition.all()) == (role == "then_branch")
            inner = scope.nested(node.kind, taken)
            yield from self.nodes(subgraph, inner)
            if condition is not None and taken:
                for name, result in zip(node.proto.output, subgraph.output, strict=False):
                    types[name] = inner.types.get(result.name, result.type)
                    if result.name in inner.values:
                        scope.values[name] = inner.values[result.name]

    def _for_new_batch(self, node: Node) -> Node:
        """A model of a fixed batch size has that size in its `Reshape`s too, and it must change there."""
        scope, inputs = node.scope, node.proto.input
        if node.kind != "Reshape" or not self.sizes.batches or len(inputs) < 2:
            return node
        before, after = scope.shape(inputs[0]), scope.values.get(inputs[1])
        if (
            not before
            or after is None
            or not after.size
            or self.sizes.batches.get(after.flat[0]) != before[0]
        ):
            return node
        self.notes.setdefault(
            "batch",
            f"where a Reshape such as {node.name} has the fixed first size {after.flat[0]}, "
            f"that is taken for the batch, and becomes {before[0]}",
        )
        changed = after.copy()
        changed.flat[0] = before[0]
        return replace(node, scope=replace(scope, values=scope.values.new_child({inputs[1]: changed})))

    def _output(
        self, node: Node, name: str, inferred: TypeProto | None, declared: TypeProto | None
    ) -> TypeProto:
        scope, inputs = node.scope, [each for each in node.proto.input if each]
        inferred, declared = inferred or TypeProto(), declared or TypeProto()
        element = inferred.tensor_type.elem_type or declared.tensor_type.elem_type
        if name in self.sizes.tensors:
            if not element and inputs:
                self.notes[f"type of {name}"] = f"{name} is taken to have the type of {inputs[0]}"
                element = scope.element_type(inputs[0])
            return helper.make_tensor_type_proto(element, self.sizes.tensors[name])
        remedy = f"give --tensor-shape {name}=SHAPE for the output of {node.kind}"
        lost = next((scope.remedies[each] for each in inputs if each in scope.remedies), None)
        if lost and element == TensorProto.INT64:  # it may hold sizes, which are then unknown for that reason
            scope.remedies[name] = lost
        if (shape := sizes_of(inferred)) is not None:
            before = scope.shape(inputs[0]) if node.kind == "Reshape" and inputs else None
            if before is None or math.prod(before) == math.prod(shape):
                return inferred
            scope.remedies[name] = f"{_text(before)} cannot become {_text(shape)}, so {remedy}"
            return helper.make_tensor_type_proto(element, None)
        if (shape := sizes_of(declared)) is not None:
            if name in self.sizes.doubtful:
                self.notes.setdefault(
                    f"declared by {node.kind}",
                    f"{name} is {_text(shape)} only because the file says so, whatever sizes are bound; "
                    f"if that is stale, {remedy}",
                )
            return declared
        scope.remedies[name] = lost or remedy
        return inferred if inferred.WhichOneof("value") else declared
