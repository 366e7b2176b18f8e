"""The bound of a result that may be a constant, and so has no trees. It is the time of a pass or two."""

from collections.abc import Collection, Iterator

from ....model.target import Target
from ....vertices.operations import Op
from ....vertices.specs import ElementOp, Kind, VertexOp
from ....vertices.table import VertexVariant
from ...problem.reduction import Reduction
from .forests import can_scale
from .menus import shortest_pass
from .prices import IMPOSSIBLE


def ignores_input(reduction: Reduction) -> bool:
    """Whether a plain reduction is empty, or is a sum with a scale of 0."""
    return not reduction.elements or (reduction.scale == 0 and reduction.op.accumulates)


def any_pass(target: Target) -> int:
    """The cycles of the shortest pass that the target has."""
    return min((cycles for _, cycles in _shortest_passes(target, {*Op, *ElementOp})), default=0)


def writing_identity(reduction: Reduction, target: Target) -> int:
    """The least time to make a result that does not depend on the input: the identity, in the result's type.

    A fill makes it, or a vertex that scales by 0; a conversion may follow. One word can be sent everywhere.
    """
    if reduction.update or not reduction.outputs:
        return 0
    out = reduction.out_dtype
    passes = list(_shortest_passes(target, {reduction.op, reduction.op.later}))
    conversions = (cycles for one, cycles in passes if one.dst is out and one.src is not out)
    converting = min(conversions, default=IMPOSSIBLE)
    ways = (
        cycles if one.dst is out else cycles + converting
        for one, cycles in passes
        if one.kind is Kind.FILL or (reduction.elements and can_scale(one))
    )
    return int(min(ways, default=IMPOSSIBLE))


def _shortest_passes(target: Target, ops: Collection[VertexOp]) -> Iterator[tuple[VertexVariant, int]]:
    """Each vertex of the target that does one of `ops`, or casts, with the cycles of its shortest pass."""
    table = target.vertex_table
    for index, spec in enumerate(table.rows):
        for op, src, dst in spec.signatures:
            if (op is None or op in ops) and (variant := table.variant(index, op, src, dst)):
                yield variant, shortest_pass(target, variant)
