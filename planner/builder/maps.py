"""Element-wise vertices on placed values. Each step is a sweep, which `packing` gives to workers."""

import math
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from ...model.target import Target
from ...vertices.counting import Count, round_up
from ...vertices.dtypes import DType
from ...vertices.specs import COLUMN_BYTES, ELEMENTWISE, Kind, VertexOp
from ...vertices.table import VertexVariant
from ..kernels.specs import NoVertexError
from ..layout.ranges import APART, Ranges
from ..support.intervals import clusters, cut_every
from ..support.tables import Ints, classes, expand, least_of_each, offsets
from .builder import Builder
from .placed import Placed
from .sweeps import NONE, ElementStrips, Sweep, grain_of, vertex_cycles

Value = TypeVar("Value", bound=Placed)

_GAP = 16  # elements between two extents that are quicker to compute on than to skip


def bits(number: float | Ints) -> Count:
    """A number as the `constant` column holds it."""
    return np.asarray(number, np.float64).view(np.int64)


def common_grain(target: Target, dtype: DType) -> int:
    """The elements on whose multiples every element-wise vertex may start."""
    specs = [spec for spec in target.vertex_table.rows if spec.kind in ELEMENTWISE]
    sizes = [size for spec in specs for size in (spec.alignment.source, spec.alignment.destination)]
    return math.lcm(COLUMN_BYTES, *sizes) // dtype.size


def usable_vertices(
    target: Target, kind: Kind, op: VertexOp | None, src: DType, dst: DType, update: bool = False
) -> list[VertexVariant]:
    """The target's vertices of this kind whose counts reach from one aligned place to the next."""
    variants = target.vertex_table.variants(kind, op, src, dst, kind is Kind.STRIDED, update)
    return [variant for variant in variants if variant.max_outputs >= grain_of(variant)]


def quickest_vertex(
    target: Target, kind: Kind, op: VertexOp | None, src: DType, dst: DType, length: int, update: bool = False
) -> VertexVariant:
    """The target's quickest vertex of this kind for a tile that has `length` elements."""
    variants = usable_vertices(target, kind, op, src, dst, update)
    if not variants:
        what = f"{op} of {src}" if op else f"{src} to {dst}"
        raise NoVertexError(f"the target has no {kind.label} vertex for {what}")
    share = round_up(length // target.workers + 1, COLUMN_BYTES)
    return min(variants, key=lambda variant: int(vertex_cycles(variant, share)))


def mapped(
    builder: Builder,
    kind: Kind,
    op: VertexOp | None,
    operands: Sequence[Value],
    dtype: DType,
    constant: float = 0,
) -> tuple[Builder, Value]:
    """Adds a vertex on each element of one value, or of two whose extents match and are aligned alike.

    Vertices run over aligned spans of memory, and so also over any padding between the extents.
    """
    value = operands[0]
    variant = quickest_vertex(builder.target, kind, op, value.dtype, dtype, int(value.extents.size.max()))
    strips, at = spans(builder.target, variant, value.extents, operands[-1].extents)
    builder, dst = builder.with_buffer(dtype)
    if kind is not Kind.BINARY:
        strips = strips.replace(other=NONE)
    strips = strips.replace(dst=dst, constant=bits(constant))
    return builder.then(sweep_of(variant, strips)), value.stored(dtype, dst, at)


def spans(
    target: Target, variant: VertexVariant, extents: Ranges, others: Ranges
) -> tuple[ElementStrips, Ints]:
    """Aligned strips that cover the extents, with their results end to end; and where each extent's is."""
    grain = math.lcm(grain_of(variant), common_grain(target, variant.src))
    shift = others.at - extents.at
    _, line = classes(extents.tile, extents.buffer, others.buffer, shift)
    lo = extents.at // grain * grain
    hi = extents.at + extents.size
    span, begin, end = clusters(line * APART + lo, line * APART + hi + _GAP)
    length = end - _GAP - begin
    begin = begin % APART
    leading = least_of_each(span, lo)
    tile = extents.tile[leading]
    at = offsets(tile, round_up(length, grain))
    strips = ElementStrips.of(
        len(leading),
        tile=tile,
        length=length,
        src=extents.buffer[leading],
        src_at=begin,
        other=others.buffer[leading],
        other_at=begin + shift[leading],
        dst_at=at,
    )
    return strips, extents.at + (at - begin)[span]


def sweep_of(variant: VertexVariant, strips: ElementStrips) -> Sweep:
    """The sweep of the strips, cut so that no vertex's counts can pass their limits."""
    grain = grain_of(variant)
    if strips.length.max(initial=0) > variant.max_outputs:
        strip, row = expand(np.where(strips.length > variant.max_outputs, strips.rows, 1))
        strips = strips[strip]
        strips = strips.rows_from(row, np.where(strips.length > variant.max_outputs, 1, strips.rows))
        strip, lo, hi = cut_every(0 * strips.length, strips.length, variant.max_outputs // grain * grain)
        strips = strips[strip].columns_from(lo, hi - lo, of_other=variant.kind is Kind.BINARY)
    if strips.rows.max(initial=0) > variant.max_partials:
        strip, lo, hi = cut_every(0 * strips.rows, strips.rows, variant.max_partials // grain * grain)
        strips = strips[strip].rows_from(lo, hi - lo)
    return Sweep(variant, strips)
