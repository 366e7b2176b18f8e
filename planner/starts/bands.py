"""Bounds for the starts whose tasks each fetch a band of rows of a piece of the outputs, and reduce it.

Such a start takes long to build, since each row of each piece is a transfer. So all its sizes are first
bounded as if the links between chips were free. The links are added for the sizes that are still in question.
They take little time to add, since the bands of a piece that go to one chip are one rectangle of the input:

    chip 0 holds   a a a a a a      The rectangle of the b's goes to chip 1,
                   a a b b a a      so two of its six elements cross a link.
    chip 1 holds   a a b b a a
                   a a b b a a
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ...vertices.counting import Count, ceil_div
from ..graph.arcs import States
from ..graph.chips import Crossing, chip_map_from
from ..graph.lower_bounds import links_bound, rest_bound
from ..graph.space import SearchSpace
from ..layout.ranges import Ranges
from ..lowering.first_stage import first_spec
from ..lowering.placement import by_chip
from ..support.intervals import cut_at, overlaps
from ..support.tables import Ints, ints, starts, unique
from .planes import Planes


@dataclass(frozen=True, eq=False)
class BandBounds:
    """Bounds on the plans whose first tasks take `factor` rows of `width` columns, for many such sizes.

    Some port carries `port_bytes`, and some tile then takes `compute` cycles. Where there are several bands,
    that leaves the partials `left`. The bands of a piece are neighbouring tasks, and tasks take the tiles in
    turn, `tasks_per_tile` each.
    """

    space: SearchSpace
    shape: Planes
    factor: Ints
    width: Ints
    port_bytes: Ints
    compute: NDArray[np.float64]
    left: States
    strips: Callable[[int], tuple[Ints, Ints, Ints]]
    """For a width: the piece, the first output and the end of each run of outputs within one plane."""
    tasks_per_tile: int = 1

    @cached_property
    def without_links(self) -> NDArray[np.float64]:
        """The bound for each size, if the links between chips cost nothing."""
        return np.asarray(
            self.space.problem.target.fabric.cycles(self.port_bytes) + self.compute + self._rest
        )

    def with_links(self, n: int) -> float:
        """The bound for the `n`th size, with what must cross the links in its exchange and afterwards."""
        problem, fabric = self.space.problem, self.space.problem.target.fabric
        if problem.target.chips == 1:
            return float(self.without_links[n])
        outputs, top, bottom = self._rectangles(int(self.factor[n]), int(self.width[n]))
        crossing = self._crossing(outputs, top, bottom)
        moving = fabric.cycles(self.port_bytes[n], 0, crossing.time, crossing.hops)
        chip_map = chip_map_from(by_chip(outputs, fabric), Ranges.of(0), fabric)
        rest = links_bound(self.space, first_spec(problem).later, chip_map, self.left, self._rest)
        return float(moving + self.compute[n] + rest[n])

    @cached_property
    def _rest(self) -> NDArray[np.float64]:
        rest = rest_bound(self.space, first_spec(self.space.problem).later, self.left)
        return np.where(self.factor < self.shape.rows, rest, 0.0)

    @cached_property
    def _chip_changes(self) -> Ints:
        """The tasks that are on another chip than the one before them."""
        problem = self.space.problem
        return np.flatnonzero(starts(problem.tiles // problem.target.tiles)) * self.tasks_per_tile

    @cached_property
    def _held(self) -> Ranges:
        """The ranges of the flattened tensor that each chip holds."""
        problem = self.space.problem
        assert problem.layout is not None
        return by_chip(problem.layout.ranges(), problem.target.fabric)

    def _rectangles(self, factor: int, width: int) -> tuple[Ranges, Ints, Ints]:
        """What a chip gets of a strip: the outputs with one of the chip's tiles, and the range of rows."""
        bands = ceil_div(self.shape.rows, factor)
        piece, lo, hi = self.strips(width)
        first, end = piece * bands, (piece + 1) * bands
        strip, first_task, end_task = cut_at(first, end, unique(first, end, self._chip_changes))
        tile = self.space.problem.tiles.take(first_task // self.tasks_per_tile, mode="clip")
        top = (first_task - first[strip]) * factor
        bottom = np.minimum((end_task - first[strip]) * factor, self.shape.rows)
        return Ranges.of(len(strip), tile=tile, lo=lo[strip], hi=hi[strip]), top, bottom

    def _crossing(self, outputs: Ranges, top: Ints, bottom: Ints) -> Crossing:
        """The least use of the links when the rows `top` to `bottom` of the `outputs` go to their chips."""
        problem, columns, held = self.space.problem, self.shape.columns, self._held
        plane, column = divmod(outputs.lo, columns)
        corner = plane * self.shape.size + top * columns + column
        rows, width = bottom - top, outputs.size
        which, source = overlaps(corner, corner + (rows - 1) * columns + width, held.lo, held.hi)

        def elements_before(index: Ints) -> Count:
            whole_rows, more = divmod(np.clip(index - corner[which], 0, rows[which] * columns), columns)
            return whole_rows * width[which] + np.minimum(more, width[which])

        elements = ints(elements_before(held.hi[source]) - elements_before(held.lo[source]))
        sender, receiver = held.tile[source], outputs.tile[which] // problem.target.tiles
        crosses = (elements > 0) & (sender != receiver)
        if not crosses.any():
            return Crossing()
        size = elements[crosses] * problem.reduction.dtype.size
        return Crossing(*problem.target.fabric.crossing(sender[crosses], 1 << receiver[crosses], size))
