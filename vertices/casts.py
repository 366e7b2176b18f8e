"""Cycles of the vertices that convert elements from one type to another."""

from .counting import Count
from .dtypes import DType
from .tile import MK2, Tile

_H, _F, _Q = DType.HALF, DType.FLOAT, DType.QUARTER
_CHARS = (DType.CHAR, DType.SIGNED_CHAR, DType.UNSIGNED_CHAR)
_SIGN_EXTENDED = (DType.INT, DType.CHAR, DType.SHORT)
_VECTORISED = {(_H, _H), (_H, _F), (_F, _H), (_F, _F), (_Q, _H), (_H, _Q)}

# Pipelined byte casts: set-up, the first step, each later step, and a tail of 0, 1, 2, ... elements.
# A step takes as many elements as there are tails.
_PIPELINED: dict[tuple[DType, DType], tuple[int, int, int, tuple[int, ...]]] = {
    (DType.UNSIGNED_CHAR, _H): (4, 14, 9, (2, 12, 14, 22)),
    (_Q, _Q): (4, 0, 13, (2, 5, 5, 5, 20, 25, 30, 35)),
    **{(_H, char): (8, 19, 16, (2, 14, 21, 29)) for char in _CHARS},
    **{(_Q, char): (4, 0, 28, (2, 5, 5, 5, 20, 25, 30, 35)) for char in _CHARS},
    **{(char, _Q): (4, 0, 37, (2, 7, 7, 7, 28, 35, 42, 49)) for char in _CHARS},
}


def _convert(src: DType, dst: DType, n: Count, tile: Tile) -> Count:
    """Worker cycles of the loop that all the cast vertices share."""
    if dst.size == 8:
        return 3 + n * (4 + (src in _SIGN_EXTENDED))
    if (src, dst) in _PIPELINED:
        setup, first, later, tails = _PIPELINED[src, dst]
        steps, rest = divmod(n, len(tails))
        tail = sum(cycles * (rest == length) for length, cycles in enumerate(tails))
        return setup + (steps > 0) * (first - later) + steps * later + tail
    if (src, dst) not in _VECTORISED:
        return 19 + 2 * n
    width = min(2 * tile.path_width(src), tile.path_width(dst))  # two read ports, one write port
    tail = sum(1 + 2 * (n >> bit & 1) for bit in range(width.bit_length() - 1))
    return 19 + max(1, width // tile.load_width(src)) * (n // width) + tail


def cast_cycles(src: DType, dst: DType, n: Count, tile: Tile = MK2) -> Count:
    """Cycles for one worker to cast `n` elements. Nothing is checked, and `n` may be an array."""
    return 5 + _convert(src, dst, n, tile)
