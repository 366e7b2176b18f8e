"""The linear layouts. They follow how PopLibs spreads a tensor over tiles when nobody says otherwise."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from ...model.target import Target
from ...vertices.counting import ceil_div, whole
from ...vertices.dtypes import DType
from ...vertices.tile import MK2, Tile
from ..problem.constraints import format_tiles
from ..support.limits import MAX_ELEMENTS
from ..support.tables import Ints
from .grids import parse_settings, tiles_of_blocks
from .ranges import Ranges

ON_TILES = "linear:tiles="
_LEAST_BYTES_PER_TILE = 128


def even_split(n: int, grain: int, parts: int, least: int) -> Ints:
    """The boundaries that cut `n` elements into at most `parts` parts, on multiples of `grain`.

    Parts aim at `least` elements or more, and are the fewest that keep the largest as small as it can be.

    >>> even_split(22, 4, 4, 1).tolist()
    [0, 8, 16, 22]
    """
    if n == 0:
        return np.zeros(1, np.int64)
    grains = ceil_div(n, grain)
    allowed = min(parts, max(1, grains // ceil_div(least, grain)))
    used = ceil_div(grains, ceil_div(grains, allowed))
    bounds: Ints = np.arange(used + 1, dtype=np.int64) * grains // used * grain
    bounds[-1] = n
    return bounds


def linear_bounds(n: int, dtype: DType, tiles: int, tile: Tile = MK2) -> Ints:
    """PopLibs' `mapTensorLinearly`: tile `j` gets the elements from boundary `j` up to boundary `j + 1`.

    >>> linear_bounds(100, DType.FLOAT, 1472).tolist()
    [0, 32, 66, 100]
    """
    return even_split(n, tile.vector_width(dtype), tiles, _LEAST_BYTES_PER_TILE // dtype.size)


def _from_bounds(bounds: Ints) -> Ranges:
    return Ranges.of(len(bounds) - 1, tile=np.arange(len(bounds) - 1), lo=bounds[:-1], hi=bounds[1:])


def evenly(elements: int, dtype: DType, target: Target, tiles: Ints) -> Ranges:
    """The ranges of the linear layout on just these tiles."""
    bounds = linear_bounds(elements, dtype, len(tiles), target.tile)
    return _from_bounds(bounds).replace(tile=tiles[: len(bounds) - 1])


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
        settings: dict[str, Any] = parse_settings("linear", text.partition(":")[2], names)
        return cls(**{name: int(word) if word.isdecimal() else word for name, word in settings.items()})

    def __str__(self) -> str:
        return "linear" + "".join(f":{name}={n}" for name, n in vars(self).items() if n is not None)

    def bounds(self, elements: int, dtype: DType, target: Target) -> Ints:
        """Tile `j` gets the elements from boundary `j` up to boundary `j + 1`."""
        grain = self.grain_size or target.tile.vector_width(dtype)
        least = self.min_elements_per_tile
        if least is None:
            least = _LEAST_BYTES_PER_TILE // dtype.size
        return even_split(elements, grain, target.total_tiles, max(1, least))

    def ranges(self, elements: int, dtype: DType, target: Target) -> Ranges:
        """The elements of each tile."""
        return _from_bounds(self.bounds(elements, dtype, target))


@dataclass(frozen=True)
class LinearOnTiles:
    """The usual linear mapping on just these `tiles`, in their order: `linear:tiles=TILES`."""

    tiles: tuple[int, ...]

    def __str__(self) -> str:
        return f"{ON_TILES}{format_tiles(self.tiles)}"

    def ranges(self, elements: int, dtype: DType, target: Target) -> Ranges:
        """The elements of each tile."""
        tiles = tiles_of_blocks(str(self), self.tiles, len(self.tiles), target.total_tiles)
        ranges = evenly(elements, dtype, target, tiles)
        return ranges[np.argsort(ranges.tile)]
