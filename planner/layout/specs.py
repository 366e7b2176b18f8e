"""Reads what a user gives as a layout or an output layout: a name with its settings, or a mapping."""

import math
import os
from typing import Any

import numpy as np

from ...model.target import Target
from ...vertices.counting import round_up
from ...vertices.dtypes import DType
from ...vertices.names import unknown
from ..problem.constraints import parse_tiles
from ..problem.reduction import Reduction
from ..support.wording import counted
from .blocks import Blocks
from .grids import Grid, grid_layout, grid_ranges
from .layouts import Layout, from_ranges, split_partials
from .linear import ON_TILES, Linear, LinearOnTiles
from .mapping import read_mapping, to_lists
from .problem import BUFFER_BYTES, Destination
from .ranges import Ranges
from .shards import EACH_CHIP, as_shard, on_each_chip

_EITHER_END = ["grid:B0,B1,...", "shard:AXIS", EACH_CHIP]
_LAYOUTS = ["linear", "free", "partials", "split-k", "blocks:ROWS,WIDTH", *_EITHER_END]
_OUT_LAYOUTS = ["free", "linear", "tile:N", "consumers", "replicated", "input", *_EITHER_END]


def word_of(spec: object) -> str:
    """The text of a layout as it is compared with the names. It is empty for a layout that is no text."""
    return spec.strip().lower() if isinstance(spec, str) else ""


def is_named(spec: str, output: bool = False) -> bool:
    """Whether the text is a layout in itself, and so not a file's name."""
    word = word_of(spec)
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
    return f"a mapping of {counted(len(ranges), 'range')}", to_lists(ranges), ranges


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
    word = word_of(spec)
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
    elif word.startswith(ON_TILES):
        spec = LinearOnTiles(parse_tiles("the tiles of layout linear", word.removeprefix(ON_TILES)))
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
                + other_layout(reduction, target)
            )
        if word == "split-k":
            return split_partials(word, reduction, target.total_tiles)
        block = [1 if axis in reduction.axes else size for axis, size in enumerate(reduction.shape)]
        return grid_layout(word, reduction, Grid(block), target.total_tiles)
    name, saved, ranges = _mapping("input", spec, _LAYOUTS, elements, target.total_tiles, copies)
    return from_ranges(name, saved, reduction, ranges)


def destination_of(spec: Any, shape: tuple[int, ...], dtype: DType, target: Target) -> Destination:
    """The destination that `spec` names for a result of this shape and type."""
    word = word_of(spec)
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
        return Destination(word, word, Linear().ranges(outputs, dtype, target))
    if word.startswith("tile:"):
        number = word.removeprefix("tile:").strip()
        if not (
            number.isascii() and number.isdigit() and len(number) < 10 and int(number) < target.total_tiles
        ):
            raise ValueError(f"output layout {spec!r} needs a tile from 0 to {target.total_tiles - 1}")
        return Destination(word, word, Ranges.of(min(outputs, 1), tile=int(number), hi=outputs))
    return Destination(*_mapping("output", spec, _OUT_LAYOUTS, outputs, target.total_tiles, copies=True))


def other_layout(reduction: Reduction, target: Target) -> str:
    """What to advise where a layout does not fit."""
    most = int(np.diff(Linear().bounds(reduction.elements, reduction.dtype, target)).max())
    if (size := round_up(most * reduction.dtype.size, BUFFER_BYTES)) > target.bytes_per_tile:
        return "use more tiles"
    return f"layout linear would fit, with {size:,} bytes on a tile"
