"""Everything that a plan is made for, resolved and checked: the reduction and its surroundings."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...model.target import Target
from ...vertices.counting import ceil_div, round_up, whole
from ...vertices.dtypes import DType
from ...vertices.names import unknown
from ..formula.formula import Formula
from ..nodes.composites import graph_of
from ..nodes.graph import Graph
from ..problem.constraints import Constraints, format_tiles, parse_tiles
from ..problem.effort import DEFAULT_EFFORT, Effort
from ..problem.reduction import Reduction
from ..support.errors import DoesNotFitError
from ..support.limits import MAX_ELEMENTS
from ..support.tables import Ints, ints, unique
from ..support.wording import counted
from .blocks import Blocks
from .grids import Grid, grid_layout, grid_ranges, parse_settings, tiles_of_blocks
from .layouts import Layout, from_ranges, split_partials
from .linear import even_split, linear_bounds
from .mapping import read_mapping, to_lists
from .ranges import Ranges
from .shards import EACH_CHIP, as_shard, on_each_chip

BUFFER_BYTES = 8
"""Buffers take memory in multiples of this."""
_EITHER_END = ["grid:B0,B1,...", "shard:AXIS", EACH_CHIP]
_ON_TILES = "linear:tiles="
_LAYOUTS = ["linear", "free", "partials", "split-k", "blocks:ROWS,WIDTH", *_EITHER_END]
_OUT_LAYOUTS = ["free", "linear", "tile:N", "consumers", "replicated", "input", *_EITHER_END]


@dataclass(frozen=True)
class Linear:
    """PopLibs' linear mapping with a grain or a least number of elements per tile of the caller's own."""

    grain_size: int | None = None
    min_elements_per_tile: int | None = None

    def __post_init__(self) -> None:
        for name, least in (("grain_size", 1), ("min_elements_per_tile", 0)):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, min(whole(name, getattr(self, name), least), MAX_ELEMENTS))

    @classmethod
    def parse(cls, text: str) -> "Linear":
        """Reads `linear[:grain_size=N][:min_elements_per_tile=N]`."""
        names = [field.name for field in fields(cls)]
        problems: dict[str, Any] = parse_settings("linear", text.partition(":")[2], names)
        return cls(**{name: int(word) if word.isdecimal() else word for name, word in problems.items()})

    def __str__(self) -> str:
        return "linear" + "".join(f":{name}={n}" for name, n in vars(self).items() if n is not None)

    def bounds(self, elements: int, dtype: DType, target: Target) -> Ints:
        """Tile `j` gets the elements from boundary `j` up to boundary `j + 1`."""
        if self == Linear():
            return linear_bounds(elements, dtype, target.total_tiles, target.tile)
        grain = self.grain_size or target.tile.vector_width(dtype)
        least = 128 // dtype.size if self.min_elements_per_tile is None else self.min_elements_per_tile
        return even_split(elements, grain, target.total_tiles, max(1, least))

    def ranges(self, elements: int, dtype: DType, target: Target) -> Ranges:
        """The elements of each tile."""
        return _from_bounds(self.bounds(elements, dtype, target))


@dataclass(frozen=True)
class LinearOnTiles:
    """The usual linear mapping on just these `tiles`, in their order: `linear:tiles=TILES`."""

    tiles: tuple[int, ...]

    def __str__(self) -> str:
        return f"{_ON_TILES}{format_tiles(self.tiles)}"

    def ranges(self, elements: int, dtype: DType, target: Target) -> Ranges:
        """The elements of each tile."""
        tiles = tiles_of_blocks(str(self), self.tiles, len(self.tiles), target.total_tiles)
        ranges = evenly(elements, dtype, target, tiles)
        return ranges[np.argsort(ranges.tile)]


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


def reduction_problem(
    reduction: Reduction,
    target: Target,
    layout: Any,
    out_layout: Any,
    constraints: Constraints,
    effort: Effort,
) -> Problem:
    """Resolves the two layouts of a plain reduction or a composite."""
    require_chip_holds(reduction, target)
    destination = _destination(out_layout, reduction, target)
    resolved = layout_of(layout, reduction, target, wanted=destination.ranges)
    problem = Problem(reduction, target, resolved, destination, constraints, effort=effort)
    if resolved and (most := int(problem.input_bytes.max())) > target.bytes_per_tile:
        raise DoesNotFitError(
            f"layout {resolved.name} puts {most:,} bytes on tile {problem.input_bytes.argmax()}, which has "
            f"{target.bytes_per_tile:,}; {_other_layout(reduction, target)}",
            ("layout",),
        )
    return problem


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


def _other_layout(reduction: Reduction, target: Target) -> str:
    most = int(np.diff(Linear().bounds(reduction.elements, reduction.dtype, target)).max())
    if (size := round_up(most * reduction.dtype.size, BUFFER_BYTES)) > target.bytes_per_tile:
        return "use more tiles"
    return f"layout linear would fit, with {size:,} bytes on a tile"


def _from_bounds(bounds: Ints) -> Ranges:
    return Ranges.of(len(bounds) - 1, tile=np.arange(len(bounds) - 1), lo=bounds[:-1], hi=bounds[1:])


def evenly(elements: int, dtype: DType, target: Target, tiles: Ints) -> Ranges:
    """The ranges of the linear layout on just these tiles."""
    bounds = linear_bounds(elements, dtype, len(tiles), target.tile)
    return _from_bounds(bounds).replace(tile=tiles[: len(bounds) - 1])


def is_named(spec: str, output: bool = False) -> bool:
    """Whether the text is a layout in itself, and so not a file's name."""
    word = spec.strip().lower()
    kind, colon, _ = word.partition(":")
    if colon:
        return kind in (("grid", "shard", "tile") if output else ("grid", "shard", "linear", "blocks"))
    return word in (_OUT_LAYOUTS if output else _LAYOUTS)


def _mapping(
    what: str, spec: Any, names: list[str], elements: int, tiles: int, copies: bool
) -> tuple[str, object, Ranges]:
    """The name, the form in a plan file, and the ranges of a mapping that is in a file or in lists."""
    if isinstance(spec, str) and not os.path.isfile(spec) and not {".", os.sep} & set(spec):
        raise unknown(f"{what} layout", spec, [*names, "a JSON file"])
    ranges = read_mapping(spec, elements, tiles, what, copies)
    return f"a mapping of {len(ranges):,} range{'s' * (len(ranges) != 1)}", to_lists(ranges), ranges


def layout_of(
    spec: Any,
    reduction: Reduction,
    target: Target,
    input_shape: tuple[int, ...] | None = None,
    wanted: Ranges | None = None,
) -> Layout | None:
    """The layout that `spec` names, or `None` for a free one.

    Only the input of a formula has an `input_shape` beside the reduction's, and only it may have copies.
    """
    copies = input_shape is not None
    word = spec.strip().lower() if isinstance(spec, str) else ""
    elements, dtype = reduction.elements, reduction.dtype
    if shard := as_shard(spec):
        ranges = shard.ranges(reduction.shape if input_shape is None else input_shape, dtype, target)
        return from_ranges(str(shard), str(shard), reduction, ranges)
    if word == EACH_CHIP:
        if target.chips > 1 and not copies:
            raise ValueError(
                f"only the input of a formula can be on {EACH_CHIP}; "
                "if each chip reduces a copy of its own, plan that on one chip"
            )
        return from_ranges(word, word, reduction, on_each_chip(elements, dtype, target))
    if word.startswith("grid:"):
        spec = Grid.parse(word)
    elif word.startswith(_ON_TILES):
        spec = LinearOnTiles(parse_tiles("the tiles of layout linear", word.removeprefix(_ON_TILES)))
    elif word.partition(":")[0] == "linear":
        spec = Linear.parse(word)
    elif word.startswith("blocks:"):
        spec = Blocks.parse(word)
    if not elements and (
        word in ("free", "partials", "split-k") or isinstance(spec, Grid | Linear | LinearOnTiles | Blocks)
    ):
        return from_ranges(word or str(spec), word or str(spec), reduction, Ranges.of(0))
    if word == "free":
        return None
    if isinstance(spec, Linear | LinearOnTiles):
        return from_ranges(str(spec), str(spec), reduction, spec.ranges(elements, dtype, target))
    if isinstance(spec, Blocks):
        return spec.as_given(reduction, target.total_tiles, wanted)
    if isinstance(spec, Grid):
        return grid_layout(str(spec), reduction, spec, target.total_tiles)
    if word in ("partials", "split-k"):
        if reduction.depth > target.total_tiles:
            raise ValueError(
                f"layout {word} needs {reduction.depth:,} tiles, and the target has {target.total_tiles:,}; "
                + _other_layout(reduction, target)
            )
        if word == "split-k":
            return split_partials(word, reduction, target.total_tiles)
        block = [1 if axis in reduction.axes else size for axis, size in enumerate(reduction.shape)]
        return grid_layout(word, reduction, Grid(block), target.total_tiles)
    name, saved, ranges = _mapping("input", spec, _LAYOUTS, elements, target.total_tiles, copies)
    return from_ranges(name, saved, reduction, ranges)


def _destination(spec: Any, reduction: Reduction, target: Target) -> Destination:
    if spec is None:
        spec = "input" if reduction.keeps_shape else "free"
    word = spec.strip().lower() if isinstance(spec, str) else ""
    if word == "input" and not reduction.keeps_shape:
        raise ValueError(
            f"output layout input needs a result of the input's shape, which {reduction.op} does not have; "
            "consumers puts each output on the tiles that held its inputs"
        )
    return destination_of(spec, reduction.out_shape, reduction.out_dtype, target)


def destination_of(spec: Any, shape: tuple[int, ...], dtype: DType, target: Target) -> Destination:
    """The destination that `spec` names for a result of this shape and type."""
    word = spec.strip().lower() if isinstance(spec, str) else ""
    outputs = math.prod(shape)
    if word in ("free", "consumers", "replicated", "input"):
        return Destination(word, word)
    if word.startswith("grid:") or isinstance(spec, Grid):
        grid = spec if isinstance(spec, Grid) else Grid.parse(word)
        return Destination(str(grid), str(grid), grid_ranges(grid, shape, target.total_tiles))
    if shard := as_shard(spec):
        return Destination(str(shard), str(shard), shard.ranges(shape, dtype, target))
    if word == EACH_CHIP:
        return Destination(word, word, on_each_chip(outputs, dtype, target))
    if word == "linear":
        return Destination(word, word, _from_bounds(Linear().bounds(outputs, dtype, target)))
    if word.startswith("tile:"):
        number = word.removeprefix("tile:").strip()
        if not (
            number.isascii() and number.isdigit() and len(number) < 10 and int(number) < target.total_tiles
        ):
            raise ValueError(f"output layout {spec!r} needs a tile from 0 to {target.total_tiles - 1}")
        return Destination(word, word, Ranges.of(min(outputs, 1), tile=int(number), hi=outputs))
    return Destination(*_mapping("output", spec, _OUT_LAYOUTS, outputs, target.total_tiles, copies=True))
