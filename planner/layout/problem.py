"""Everything that a plan is made for, resolved and checked: the reduction and its surroundings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...model.target import Target
from ...vertices.counting import ceil_div, round_up
from ...vertices.dtypes import DType
from ..formula.formula import Formula
from ..nodes.composites import graph_of
from ..nodes.graph import Graph
from ..problem.constraints import Constraints
from ..problem.effort import DEFAULT_EFFORT, Effort
from ..problem.reduction import Reduction
from ..support.errors import DoesNotFitError
from ..support.tables import Ints, ints, unique
from ..support.wording import counted
from .layouts import Layout
from .ranges import Ranges

BUFFER_BYTES = 8
"""Buffers take memory in multiples of this."""


@dataclass(frozen=True, eq=False)
class Destination:
    """Where the result must end: `free`, `consumers`, `replicated`, or on `ranges`."""

    name: str
    spec: object
    ranges: Ranges | None = None
    like: int = 0  # the input whose tiles `input` and `consumers` mean

    @property
    def free(self) -> bool:
        """Whether the result may stay wherever it is computed."""
        return self.name == "free"

    def wanted(self, layout: Layout, outputs: int) -> Ranges | None:
        """The outputs that each tile must end with, as `layout` numbers them."""
        if self.free:
            return None
        if self.name == "consumers":
            return layout.boxes.outputs.united()
        if self.ranges is None:
            tiles = np.unique(layout.boxes.tile)
            return Ranges.of(len(tiles), tile=tiles, hi=outputs)
        return (layout.numbering().forward(self.ranges) if layout.numbering else self.ranges).united()


@dataclass(frozen=True, eq=False)
class Problem:
    """A reduction in its surroundings. `layout` is `None` while the planner is still free to choose it."""

    reduction: Reduction
    target: Target
    layout: Layout | None
    destination: Destination
    constraints: Constraints
    ceiling: int | None = None  # on peak bytes, under the target's memory
    effort: Effort = DEFAULT_EFFORT
    scattered_result: bool = False  # whether a tile's results may lie in many pieces, wherever they must end
    workers: int | None = None  # of each tile that its kernels may use, if not all
    byte_price: float = 0  # in cycles; with a price, lowering gives up some speed to save memory

    @property
    def subject(self) -> Reduction | Formula:
        """What is computed, as the user gave it."""
        return self.reduction

    @property
    def is_composite(self) -> bool:
        """Whether it is planned from its `graph`, as composites and formulas are."""
        return self.reduction.composite is not None

    @property
    def layouts(self) -> tuple[Layout | None, ...]:
        """Where each input starts."""
        return (self.layout,)

    @property
    def input_reductions(self) -> tuple[Reduction, ...]:
        """For each input, the reduction into whose sets its layout is cut."""
        return (self.reduction,)

    def with_layouts(self, layouts: Sequence[Layout | None]) -> "Problem":
        """The same problem with these `layouts`."""
        return replace(self, layout=layouts[0])

    @cached_property
    def graph(self) -> Graph:
        """What a composite computes."""
        return graph_of(self.reduction)

    @property
    def destinations(self) -> tuple[Destination, ...]:
        """Where each result must end."""
        return (self.destination,)

    @property
    def capacity(self) -> int:
        """The most bytes that may be live on a tile."""
        return self.target.bytes_per_tile if self.ceiling is None else self.ceiling

    @cached_property
    def wanted(self) -> Ranges | None:
        """The outputs that each tile must end with, if the layouts settle that."""
        if self.layout is None or not self.reduction.elements:
            return None if self.destination.ranges is None else self.destination.ranges.united()
        return self.destination.wanted(self.layout, self.reduction.outputs)

    @property
    def updates_at_destination(self) -> bool:
        """Whether outputs must be finished where they end, since an update's old values lie there."""
        return self.reduction.update and not self.destination.free

    @cached_property
    def has_holes(self) -> bool:
        """Whether some outputs have fewer inputs than others, as parts of a composite's sets may."""
        if self.layout is None:
            return False
        boxes = self.layout.boxes
        return int((boxes.width * boxes.depth).sum()) < self.reduction.elements

    @cached_property
    def input_buffers(self) -> tuple[DType, ...]:
        """The types of the first buffers, which hold the input."""
        count = 1 if self.layout is None else int(self.layout.boxes.buffer.max(initial=0)) + 1
        return (self.reduction.dtype,) * count

    @cached_property
    def input_bytes(self) -> Ints:
        """The size of each tile's input buffer."""
        if self.layout is None:
            return np.zeros(self.target.total_tiles, np.int64)
        return ints(
            round_up(self.layout.elements(self.target.total_tiles) * self.reduction.dtype.size, BUFFER_BYTES)
        )

    @cached_property
    def room(self) -> Ints:
        """Bytes that each tile has for anything but its input."""
        left, limit = self.capacity - self.input_bytes, self.constraints.max_temp_bytes
        return left if limit is None else np.minimum(left, limit)

    @cached_property
    def tiles(self) -> Ints:
        """The tiles that may work."""
        if self.constraints.use_tiles is None:
            return np.arange(self.target.total_tiles)
        outputs = (one.ranges.tile for one in self.destinations if one.ranges is not None)
        return unique(ints(self.constraints.use_tiles), np.flatnonzero(self.input_bytes), *outputs)


def require_chip_holds(reduction: Reduction, target: Target) -> None:
    """Raises `DoesNotFitError` if the input or the result alone is more than all tiles hold."""
    for what, needed in (
        ("input", reduction.elements * reduction.dtype.size),
        ("result", reduction.outputs * reduction.out_dtype.size),
    ):
        if needed > (there := target.total_tiles * target.bytes_per_tile):
            tiles = ceil_div(needed, target.bytes_per_tile)
            raise DoesNotFitError(
                f"the {what} needs {needed:,} bytes, and the target has {there:,} on its "
                f"{counted(target.total_tiles, 'tile')}; it takes at least {tiles:,} tiles",
                ("tiles",),
                {"tiles": tiles},
            )
