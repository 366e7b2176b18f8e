"""The nodes that an operator stands for, if it may reduce and no table says how.

Operators that have a row in `operators` are not opened. Old opsets have no bodies, and that of
`LayerNormalization` takes the variance as E[x²] − E[x]², which cancels.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import onnx
from onnx import AttributeProto, FunctionProto, NodeProto, TypeProto, helper

from .loading import domain_of, subgraphs
from .nodes import Node
from .operators import has_rule
from .other_operators import is_known


def body_of(node: Node) -> tuple[list[NodeProto], dict[str, int]]:
    """The nodes of the operator's function body, and the opsets of those. There are none without a body."""
    if node.kind == "SoftmaxCrossEntropyLoss" and node.has(1) and any(node.proto.output[:1]):
        return _cross_entropy(node), node.opsets
    if not has_rule(node) and not is_known(node):
        with suppress(Exception):  # onnx raises many kinds of error, and the node then stays unknown
            function, defaults = _function(node)
            if not any(subgraphs(inner) for inner in function.node):
                opsets = {domain_of(each.domain): each.version for each in function.opset_import}
                return _called(function, node, defaults), opsets
    return [], {}


def _cross_entropy(node: Node) -> list[NodeProto]:
    """ONNX's own body transposes the logits, and so would hide how they lie in memory."""
    logits, *others = node.proto.input
    loss, *optional = node.proto.output
    logarithms = optional[0] if any(optional) else f"{loss}/log_prob"
    picking = helper.make_node("NegativeLogLikelihoodLoss", [logarithms, *filter(None, others)], [loss])
    picking.attribute.extend(node.proto.attribute)
    return [helper.make_node("LogSoftmax", [logits], [logarithms], axis=1), picking]


def _function(node: Node) -> tuple[FunctionProto, list[AttributeProto]]:
    """The operator's body for this node, and the defaults of its attributes."""
    schema: Any = onnx.defs.get_schema(node.proto.op_type, node.opset, domain_of(node.proto.domain))
    defaults = [each.default_value for each in schema.attributes.values() if each.default_value.name]
    if not schema.has_context_dependent_function:
        return schema.function_body, defaults
    if len(node.proto.input) < schema.min_input or not all(node.proto.input[: schema.min_input]):
        raise ValueError("an input is missing")
    types = [node.scope.types[name] if name else TypeProto() for name in node.proto.input]
    text = schema.get_context_dependent_function(
        node.proto.SerializeToString(), [each.SerializeToString() for each in types]
    )
    return FunctionProto.FromString(text), defaults


def _called(function: FunctionProto, node: Node, defaults: Sequence[AttributeProto]) -> list[NodeProto]:
    """The function's nodes, with the node's tensors and attributes in place of its parameters."""
    outputs = {
        inner: outer for inner, outer in zip(function.output, node.proto.output, strict=False) if outer
    }
    names = dict.fromkeys(("", *function.input), "") | outputs
    names |= dict(zip(function.input, node.proto.input, strict=False))
    given = {each.name: each for each in (*defaults, *node.proto.attribute)}

    def renamed(tensors: Sequence[str]) -> list[str]:
        return [names.get(name, f"{node.proto.output[0]}/{name}") for name in tensors]

    body = []
    for inner in function.node:
        proto = helper.make_node(
            inner.op_type, renamed(inner.input), renamed(inner.output), domain=inner.domain
        )
        for attribute in inner.attribute:
            if value := given.get(attribute.ref_attr_name) if attribute.ref_attr_name else attribute:
                proto.attribute.append(value)
                proto.attribute[-1].name = attribute.name
        body.append(proto)
    return body
