"""Grid layouts: one block of the tensor per tile."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ...vertices.counting import Count, ceil_div
from ...vertices.names import unknown
from ..problem.constraints import format_tiles, parse_tiles
from ..problem.reduction import Reduction
from ..problem.shape_text import parse_ints
from ..support.limits import MAX_RANGES, require_within
from ..support.tables import Ints, expand, ints, offsets
from .boxes import LEVELS, corner, dense, levels
from .layouts import Layout
from .ranges import Ranges, Renumbering


def parse_settings(layout: str, text: str, names: list[str]) -> dict[str, str]:
    """The `NAME=VALUE:NAME=VALUE` that may end a layout's text."""
    settings: dict[str, str] = {}
    for part in text.split(":") if text else []:
        name, _, value = (word.strip() for word in part.partition("="))
        if name not in names:
            raise unknown(f"{layout} setting", name, names)
        if name in settings:
            raise ValueError(f"the {layout} setting {name} is given twice")
        settings[name] = value
    return settings


@dataclass(frozen=True, init=False)
class Grid:
    """One block of shape `block` per tile; blocks at the edges are smaller.

    `order` lists the axes from the outermost in memory to the innermost, and `tiles` gives the tile of each
    block, the blocks counted in row-major order. Both default to 0, 1, 2 and so on.

    >>> str(Grid((1, 8, 4), order=(0, 2, 1), tiles=range(64, 128)))
    'grid:1,8,4:order=0,2,1:tiles=64-127'
    """

    block: tuple[int, ...]
    order: tuple[int, ...] | None
    tiles: tuple[int, ...] | None

    def __init__(
        self,
        block: str | Iterable[int],
        order: str | Iterable[int] | None = None,
        tiles: str | Iterable[int] | None = None,
    ) -> None:
        sizes = parse_ints("a grid's block", block)
        if any(size < 1 for size in sizes):
            raise ValueError(f"a grid's block needs sizes of at least 1, not {sizes}")
        axes = None if order is None else parse_ints("a grid's order", order)
        if axes is not None and sorted(axes) != list(range(len(sizes))):
            raise ValueError(
                f"a grid's order must list each of the axes 0 to {len(sizes) - 1} once, not {axes}"
            )
        numbers = (
            None
            if tiles is None
            else parse_tiles("a grid's tiles", () if isinstance(tiles, str) and not tiles else tiles)
        )
        self.__dict__.update(block=sizes, order=axes, tiles=numbers)

    @classmethod
    def parse(cls, text: str) -> "Grid":
        """Reads `grid:BLOCK[:order=AXES][:tiles=TILES]`."""
        block, _, settings = text.strip().lower().removeprefix("grid:").partition(":")
        return cls(block, **parse_settings("grid", settings, ["order", "tiles"]))

    def __str__(self) -> str:
        order = "" if self.order is None else f":order={','.join(map(str, self.order))}"
        tiles = "" if self.tiles is None else f":tiles={format_tiles(self.tiles)}"
        return f"grid:{','.join(map(str, self.block))}{order}{tiles}"


@dataclass(frozen=True)
class _Blocks:
    """The blocks of a grid along some axes, in row-major order: per axis, each one's start and size."""

    start: dict[int, Ints]
    size: dict[int, Ints]
    count: int

    @classmethod
    def over(cls, axes: Sequence[int], shape: Sequence[int], block: Sequence[int]) -> "_Blocks":
        count = math.prod(ceil_div(shape[axis], block[axis]) for axis in axes)
        rest, start = np.arange(count), {}
        for axis in reversed(axes):
            rest, index = divmod(rest, ceil_div(shape[axis], block[axis]))
            start[axis] = index * block[axis]
        return cls(start, {axis: np.minimum(block[axis], shape[axis] - start[axis]) for axis in axes}, count)

    def volume(self, axes: Iterable[int]) -> Ints:
        return math.prod((self.size[axis] for axis in axes), start=np.ones(self.count, np.int64))

    def ranges(self, shape: Sequence[int], order: Sequence[int]) -> Ranges:
        """The flat ranges of each block, whose number is their `tile`, with its axes stored in `order`."""
        axes = sorted(self.start)
        stride = {axis: math.prod(shape[later] for later in axes if later > axis) for axis in axes}
        outer, run = [axis for axis in order if axis in stride], np.ones(self.count, np.int64)
        while outer and (np.all(self.size[outer[-1]] == 1) or np.all(run == stride[outer[-1]])):
            run = run * self.size[outer.pop()]
        block, rest = expand(self.volume(outer))
        lo = sum((self.start[axis] * stride[axis] for axis in axes), start=0 * run)[block]
        for axis in reversed(outer):
            rest, index = divmod(rest, self.size[axis][block])
            lo += index * stride[axis]
        return Ranges.of(len(lo), tile=block, lo=lo, hi=lo + run[block]).joined()


def grid_layout(name: str, reduction: Reduction, grid: Grid, tiles: int) -> Layout:
    """The layout of a tensor that has elements. Outputs are numbered block by block, in memory order."""
    shape, rank = reduction.shape, len(reduction.shape)
    block = _block(name, grid, shape)
    order = grid.order or range(rank)
    tile = tiles_of_blocks(name, grid.tiles, math.prod(map(ceil_div, shape, block)), tiles)
    blocks = _Blocks.over(range(rank), shape, block)
    kept = [axis for axis in range(rank) if axis not in reduction.axes]

    def first(axes: Sequence[int]) -> Ints:
        """Per block, how many indices along `axes` the blocks before it have."""
        number: Count = np.zeros(blocks.count, np.int64)
        for axis in axes:
            number = number * ceil_div(shape[axis], block[axis]) + blocks.start[axis] // block[axis]
        volumes = _Blocks.over(axes, shape, block).volume(axes)
        return ints((np.cumsum(volumes) - volumes)[number])

    dims = levels([blocks.size[axis] for axis in order], [axis in reduction.axes for axis in order])
    counts = math.prod(dims[:-LEVELS], start=np.ones(blocks.count, np.int64))
    require_within("boxes of the layout", int(counts.sum()), MAX_RANGES)
    parent, nth = expand(counts)
    dims = [np.broadcast_to(size, blocks.count)[parent] for size in dims]
    at = nth * math.prod(dims[-LEVELS:])
    row, out = corner(at, dims)
    row, out = row + first(reduction.axes)[parent], out + first(kept)[parent]
    boxes = dense(len(parent), dims[-LEVELS:], tile=tile[parent], at=at, row=row, out=out)

    def numbering() -> Renumbering:
        runs = _Blocks.over(kept, shape, block).ranges(shape, order).replace(tile=0).joined()
        return Renumbering(runs.lo, offsets(runs.tile, runs.size), runs.size)

    return Layout(name, name, boxes, lambda: grid_ranges(grid, shape, tiles), numbering=numbering)


def grid_ranges(grid: Grid, shape: Sequence[int], tiles: int) -> Ranges:
    """The flat ranges that the grid gives each tile of a tensor of `shape`, in memory order."""
    block, axes = _block(str(grid), grid, shape), range(len(shape))
    if not math.prod(shape):
        return Ranges.of(0)
    tile = tiles_of_blocks(str(grid), grid.tiles, math.prod(map(ceil_div, shape, block)), tiles)
    found = _Blocks.over(axes, shape, block).ranges(shape, grid.order or axes)
    return found.replace(tile=tile[found.tile])[np.argsort(tile[found.tile], kind="stable")]


def _block(name: str, grid: Grid, shape: Sequence[int]) -> list[int]:
    if len(grid.block) != len(shape):
        raise ValueError(f"layout {name} has {len(grid.block)} sizes, but shape {shape} has {len(shape)}")
    return [min(size, length) for size, length in zip(grid.block, shape, strict=True)]


def tiles_of_blocks(name: str, given: Sequence[int] | None, blocks: int, tiles: int) -> Ints:
    """The tile of each of a layout's `blocks`: those `given`, checked, or else the first."""
    if blocks > tiles:
        raise ValueError(f"layout {name} needs {blocks:,} tiles, and the target has {tiles:,}")
    if given is None:
        return np.arange(blocks)
    kind = "grid" if name.startswith("grid") else "layout"
    if len(given) != blocks:
        raise ValueError(f"the {kind} has {blocks} blocks, so it needs {blocks} tiles, not {len(given)}")
    [(tile, times)] = Counter(given).most_common(1)
    if times > 1:
        raise ValueError(f"the {kind} puts {times} blocks on tile {tile}; each needs a tile of its own")
    if max(given) >= tiles:
        raise ValueError(f"the {kind} uses tile {max(given)}, but the last tile is {tiles - 1}")
    return ints(given)
