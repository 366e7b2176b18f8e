"""Cycles of the vertices that write one value over and over."""

from .counting import Count
from .dtypes import DType
from .tile import MK2, Tile


def fill_cycles(dtype: DType, n: Count, tile: Tile = MK2) -> Count:
    """Cycles for one worker to fill `n` elements. Nothing is checked, and `n` may be an array."""
    if dtype.size == 8:
        return 5 + n
    if dtype.size == 1 and dtype is not DType.QUARTER:
        return (n < 64) * (28 + n // 4) + (n >= 64) * (39 + n // 8)
    if dtype is DType.HALF:
        looped = (n != 1) * (n != 2) * (26 + n // tile.path_width(dtype))
        return 15 * (n == 1) + 21 * (n == 2) + looped
    words = tile.path_width(DType.FLOAT)  # every other type is priced as a word
    return 23 + n // words + (n % words == 1)
