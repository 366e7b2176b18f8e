"""How PopLibs spreads a tensor over tiles when nobody says otherwise."""

import numpy as np
from numpy.typing import NDArray

from ...vertices.counting import ceil_div
from ...vertices.dtypes import DType
from ...vertices.tile import MK2, Tile

_LEAST_BYTES_PER_TILE = 128


def even_split(n: int, grain: int, parts: int, least: int) -> NDArray[np.int64]:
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
    bounds: NDArray[np.int64] = np.arange(used + 1, dtype=np.int64) * grains // used * grain
    bounds[-1] = n
    return bounds


def linear_bounds(n: int, dtype: DType, tiles: int, tile: Tile = MK2) -> NDArray[np.int64]:
    """PopLibs' `mapTensorLinearly`: tile `j` gets the elements from boundary `j` up to boundary `j + 1`.

    >>> linear_bounds(100, DType.FLOAT, 1472).tolist()
    [0, 32, 66, 100]
    """
    return even_split(n, tile.vector_width(dtype), tiles, _LEAST_BYTES_PER_TILE // dtype.size)
