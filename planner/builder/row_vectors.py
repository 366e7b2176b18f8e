"""Does a broadcast over long rows with the `vector` vertex, which is about twice as quick for each element.

A row's number is first repeated until it fills the narrowest vector. The row is then read as many short ones:

    x        a0 a1 a2 a3 a4 a5 a6 a7 | a8 a9 ...    | the few that are left
    number   a  a  a  a  a  a  a  a  | the same again | by the broadcast vertex
"""

import math
from dataclasses import dataclass

import numpy as np

from ...model.target import Target
from ...vertices.operations import Op
from ...vertices.specs import Kind
from ...vertices.table import VertexVariant
from ..support.tables import Ints, expand, highest, offsets, unique
from .builder import Builder
from .maps import common_grain, quickest_vertex, sweep_of
from .sweeps import ElementStrips, Sweep, grain_of, vertex_cycles


@dataclass(frozen=True, eq=False)
class RowVectors:
    """How the `vector` vertex can take over from a sweep of the broadcast vertex."""

    broadcast: Sweep
    vector: VertexVariant
    width: int
    """The elements of a vector."""
    taken: Ints
    """The elements that it takes at the start of every row of each strip, or 0 where it is no quicker."""

    def added(self, builder: Builder) -> Builder:
        """Adds the steps that do the work of the broadcast."""
        strips, taken = self.broadcast.strips, self.taken
        long = strips[taken > 0]
        builder, vectors = self._repeated(builder, long)
        strip, row = expand(long.rows)
        rows = long[strip].rows_from(row, 1)
        short_rows = rows.replace(
            rows=taken[taken > 0][strip] // self.width,
            length=self.width,
            src_step=self.width,
            dst_step=self.width,
            other=vectors.dst[strip],
            other_at=vectors.dst_at[strip] + row * self.width,
            other_step=0,
            constant=0,
        )
        builder = builder.then(sweep_of(self.vector, short_rows))
        left = strips.columns_from(taken, strips.length - taken)[taken < strips.length]
        return builder.then(sweep_of(self.broadcast.variant, left)) if len(left) else builder

    def _repeated(self, builder: Builder, strips: ElementStrips) -> tuple[Builder, ElementStrips]:
        """Adds the steps that add each row's number to a vector of zeros. The strips say where those end."""
        target, dtype, width = builder.target, self.vector.src, self.width
        builder, zeros = builder.with_buffer(dtype)
        builder, vectors = builder.with_buffer(dtype)
        sizes = strips.rows * width
        tiles, most = unique(strips.tile), highest(strips.tile, sizes, target.total_tiles)
        filling = ElementStrips.of(len(tiles), tile=tiles, length=most[tiles], src=zeros, dst=zeros)
        adding = strips.replace(length=width, src=zeros, src_at=0, src_step=width)
        adding = adding.replace(dst=vectors, dst_at=offsets(strips.tile, sizes), dst_step=width)
        for kind, these in ((Kind.FILL, filling), (Kind.BROADCAST, adding)):
            builder = builder.then(
                sweep_of(quickest_vertex(target, kind, Op.ADD, dtype, dtype, width), these)
            )
        return builder, adding


def row_vectors(target: Target, sweep: Sweep) -> RowVectors | None:
    """The way to do a sweep with the `vector` vertex, if it is a broadcast and some of its rows gain."""
    broadcast, strips = sweep.variant, sweep.strips
    if broadcast.kind is not Kind.BROADCAST:
        return None
    for vector in target.vertex_table.variants(Kind.VECTOR, broadcast.op, broadcast.src, broadcast.dst):
        grain = math.lcm(grain_of(vector), common_grain(target, vector.src))
        width = math.lcm(grain, vector.column)
        left = strips.length % (width * vector.min_rows)
        taken = strips.length - left
        steps = np.where(strips.rows > 1, np.gcd(strips.src_step, strips.dst_step), 0)
        aligned = np.gcd(steps, np.gcd(strips.src_at, strips.dst_at)) % grain == 0
        cycles = vertex_cycles(vector, width, np.maximum(taken // width, vector.min_rows))
        cycles = cycles + vertex_cycles(broadcast, width) + np.where(left, vertex_cycles(broadcast, width), 0)
        gains = aligned & (taken > 0) & (cycles < vertex_cycles(broadcast, strips.length))
        if width <= vector.max_outputs and gains.any():
            return RowVectors(sweep, vector, width, np.where(gains, taken, 0))
    return None
