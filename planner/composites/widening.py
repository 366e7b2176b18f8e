"""Steps in float, for a target whose vertices cannot do them in half."""

from collections.abc import Sequence

from ...model.target import Target
from ...vertices.dtypes import DType
from ...vertices.specs import Kind
from ..builder.maps import usable_vertices
from ..nodes.graph import is_broadcast, rewritten
from ..nodes.kinds import Map, Node, Number, cast


def widened(results: Sequence[Node], target: Target, sets_are_rows: bool) -> tuple[Node, ...]:
    """The results, with casts around each element-wise step that the target has only in float."""

    def in_float(node: Node) -> Node | None:
        if not isinstance(node, Map) or node.dtype is not DType.HALF:
            return None
        kind = _vertex_kind(node, sets_are_rows)
        if usable_vertices(target, kind, node.op, DType.HALF, DType.HALF):
            return None
        if not usable_vertices(target, kind, node.op, DType.FLOAT, DType.FLOAT):
            return None
        args = tuple(arg if isinstance(arg, Number) else cast(arg, DType.FLOAT) for arg in node.args)
        return cast(Map(node.op, args), DType.HALF)

    return rewritten(results, in_float)


def _vertex_kind(node: Map, sets_are_rows: bool) -> Kind:
    """The kind of vertex that does the step. Statistics of columns are applied as a second operand."""
    if len(node.args) == 1:
        return Kind.UNARY
    if isinstance(node.args[-1], Number) or (is_broadcast(node) and sets_are_rows):
        return Kind.BROADCAST
    return Kind.BINARY
