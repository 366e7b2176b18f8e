"""The trees by which a schedule combines its inputs, and the vertices that they can be built from.

Follow one copy of each output back, and every input of it turns up once: a tree. Work on the trees is
measured in *weight*. A value weighs as much as it has inputs, up to `Forest.weight`, and a vertex *sheds* the
difference between the weight that it reads and the weight that it writes.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

from ....model.target import Target
from ....vertices.dtypes import DType
from ....vertices.operations import Op
from ....vertices.specs import COMPOSITES_ONLY, Kind, VertexOp
from ....vertices.table import VertexVariant
from ...problem.reduction import Reduction
from .prices import operands

Test: TypeAlias = Callable[[VertexVariant], bool]

_SHALLOW = 8  # up to this depth, the bound is higher if every value weighs the same


@dataclass(frozen=True, eq=False)
class Forest:
    """`outputs` trees of `depth` leaves each, whose inner nodes are vertices among `variants`."""

    target: Target
    outputs: int
    depth: int
    dtype: DType
    partial_types: tuple[DType, ...]
    """The types of a value that has several inputs and is not finished."""
    result_types: tuple[DType, ...]
    variants: tuple[VertexVariant, ...]
    ops: Collection[VertexOp]
    """The operations that merge. With any other, a vertex only passes a value on."""
    first_op: VertexOp | None = None
    """If set, the only operation that may read an input."""
    weight: int = 1
    """The weight of a partial. It is 1 if inputs have a partial type; else any up to the depth is true."""
    scales: bool = False
    needs: tuple[Test, ...] = ()
    """For each of these tests, every tree has a vertex that passes it."""
    kind: Kind | None = None
    """If set, the only kind of vertex that merges. Only `arg` keeps an index with its value."""

    @cached_property
    def partial_bytes(self) -> int:
        """The least size of a partial."""
        return min(each.size for each in self.partial_types)

    @cached_property
    def value_bytes(self) -> int:
        """The least size of an input or a partial."""
        return min(self.dtype.size, self.partial_bytes)

    @cached_property
    def result_bytes(self) -> int:
        """The least size of any value, finished or not."""
        return min(self.value_bytes, *(each.size for each in self.result_types))

    @cached_property
    def fills(self) -> list[VertexVariant]:
        """The vertices that can overwrite a value of the input's type with an identity."""
        table, dtype = self.target.vertex_table, self.dtype
        return [fill for op in self.ops for fill in table.variants(Kind.FILL, op, dtype, dtype)]

    def merges(self, variant: VertexVariant) -> bool:
        """Whether the vertex does the trees' own operation."""
        return variant.op in self.ops and self.kind in (None, variant.kind)

    def fan_in(self, variant: VertexVariant) -> int:
        """The most values that the vertex merges into one."""
        return operands(variant) + variant.update if self.merges(variant) else 1

    def reads_input(self, variant: VertexVariant) -> bool:
        """Whether the vertex can be the first to touch an input."""
        return variant.src is self.dtype and (self.first_op is None or variant.op in (self.first_op, None))

    def writes_result(self, variant: VertexVariant) -> bool:
        """Whether the vertex can be the last of a tree."""
        return variant.dst in self.result_types


def can_scale(variant: VertexVariant) -> bool:
    """Whether the vertex can apply a scale."""
    return variant.op in variant.spec.scaling_ops


def variants_among(
    target: Target, sources: Collection[DType], destinations: Collection[DType], ops: Collection[VertexOp]
) -> list[VertexVariant]:
    """The target's vertices with these types and operations, and its casts; with and without an update."""
    table = target.vertex_table
    found = (
        table.variant(index, op, src, dst, update=update)
        for index, spec in enumerate(table.rows)
        if spec.kind is not Kind.FILL
        for op, src, dst in spec.signatures
        if (op is None or op in ops) and src in sources and dst in destinations
        for update in (False, True)
    )
    return [variant for variant in found if variant]


def forest_of(reduction: Reduction, target: Target) -> Forest:
    """The trees of a plain reduction."""
    op, dtype, partials, out = reduction.op, reduction.dtype, reduction.partials_type, reduction.out_dtype
    wide = (DType.HALF, DType.FLOAT) if partials is DType.HALF else (partials,)
    ops = {op, op.later}

    def useful(variant: VertexVariant) -> bool:
        if variant.kind is Kind.CAST:
            return True
        if variant.kind in COMPOSITES_ONLY:
            return False
        # What is not written as a partial is final, so it must have all its inputs.
        inputs = reduction.depth if variant.src in wide else operands(variant) + variant.update
        writes = variant.dst in wide or (variant.dst is out and inputs >= reduction.depth)
        return writes and (variant.src in wide or variant.op is op)

    needs: dict[Test, bool] = {
        can_scale: reduction.scale is not None,
        (lambda variant: operands(variant) + variant.update > 1): reduction.update,
        (lambda variant: variant.op is op): op is Op.SQUARE_ADD,
        (lambda variant: variant.dst is out): out is not dtype,
    }
    # A sum of halves reads two inputs in the time of one float partial.
    heavier = op.accumulates and dtype not in wide and reduction.depth > _SHALLOW
    return Forest(
        target,
        reduction.outputs,
        reduction.depth,
        dtype,
        partial_types=wide,
        result_types=(out,),
        variants=tuple(filter(useful, variants_among(target, {dtype, *wide}, {dtype, *wide, out}, ops))),
        ops=ops,
        first_op=op,
        weight=2 if heavier else 1,
        scales=needs[can_scale],
        needs=tuple(need for need, applies in needs.items() if applies),
    )
