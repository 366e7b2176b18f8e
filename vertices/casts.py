"""Cycles of the vertices that convert elements from one type to another."""

from collections.abc import Sequence

from .counting import Count, Estimate, whole, wholes
from .dtypes import CHARS, FLOATS, INTS, LONGS, DType
from .entries import REGIONS, Field, Vertex, constant
from .tile import MK2, Tile
from .variants import Variants
from .workers import share, tile_cycles

_H, _F, _Q = DType.HALF, DType.FLOAT, DType.QUARTER
_INTEGERS = (*INTS, DType.SHORT, DType.UNSIGNED_SHORT, *CHARS, DType.BOOL)
_PAIRS = Variants(
    [
        ((*FLOATS, *_INTEGERS), (*FLOATS, *_INTEGERS)),
        (_INTEGERS, LONGS),
        ((*FLOATS, *CHARS), _Q),
        (_Q, (*FLOATS, *CHARS, _Q)),
    ],
    fromType="src",
    toType="dst",
)
_SIGN_EXTENDED = (DType.INT, DType.CHAR, DType.SHORT)
_VECTORISED = {(_H, _H), (_H, _F), (_F, _H), (_F, _F), (_Q, _H), (_H, _Q)}

# Pipelined byte casts: set-up, the first step, each later step, and a tail of 0, 1, 2, ... elements.
# A step takes as many elements as there are tails.
_PIPELINED: dict[tuple[DType, DType], tuple[int, int, int, tuple[int, ...]]] = {
    (DType.UNSIGNED_CHAR, _H): (4, 14, 9, (2, 12, 14, 22)),
    (_Q, _Q): (4, 0, 13, (2, 5, 5, 5, 20, 25, 30, 35)),
    **{(_H, char): (8, 19, 16, (2, 14, 21, 29)) for char in CHARS},
    **{(_Q, char): (4, 0, 28, (2, 5, 5, 5, 20, 25, 30, 35)) for char in CHARS},
    **{(char, _Q): (4, 0, 37, (2, 7, 7, 7, 28, 35, 42, 49)) for char in CHARS},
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


def _shared_cycles(src: DType, dst: DType, n: int, tile: Tile) -> int:
    return tile_cycles(18 + _convert(src, dst, share(n, tile), tile), tile, supervisor=12)


def _regions_cycles(src: DType, dst: DType, regions: Sequence[int], tile: Tile) -> int:
    return 5 + sum(11 + int(_convert(src, dst, n, tile)) for n in regions)


def _flops(src: DType, dst: DType, n: int) -> int:
    return n * (src.counts_flops or dst.counts_flops)


def cast(src: DType | str, dst: DType | str, n: int, *, tile: Tile = MK2) -> Estimate:
    """Converts `n` elements, on all workers.

    >>> cast("half", "float", 1200)
    Estimate(cycles=840, flops=1200)
    """
    (a, b), n = _PAIRS.match("cast", src, dst), whole("n", n)
    return Estimate(_shared_cycles(a, b, n, tile), _flops(a, b, n))


def cast_single_worker(src: DType | str, dst: DType | str, n: int, *, tile: Tile = MK2) -> Estimate:
    """Converts `n` elements, on one worker."""
    (a, b), n = _PAIRS.match("cast", src, dst), whole("n", n)
    return Estimate(cast_cycles(a, b, n, tile), _flops(a, b, n))


def cast_2d(src: DType | str, dst: DType | str, regions: Sequence[int], *, tile: Tile = MK2) -> Estimate:
    """Converts `regions`, on one worker."""
    (a, b), sizes = _PAIRS.match("cast", src, dst), wholes("regions", regions)
    return Estimate(_regions_cycles(a, b, sizes, tile), _flops(a, b, sum(sizes)))


_COUNT = {"numElems": Field("n")}
_ANY_PAIR = Variants([(tuple(DType), tuple(DType))], **_PAIRS.columns)

VERTICES = (
    Vertex("Cast1D", "converts to another type", cast, _PAIRS, _COUNT, whole_tile=True),
    Vertex("Cast1DSingleWorker", "converts to another type", cast_single_worker, _PAIRS, _COUNT),
    Vertex("Cast2D", "converts to another type", cast_2d, _PAIRS, {"src": REGIONS}),
    Vertex(
        "CheckAccuracyWhenCast",
        "tests whether a float survives as a half",
        constant(30),
        Variants([(_F, _H)], fromType="", toType=""),
    ),
    *(
        Vertex(
            f"get{name}CycleEstimate",
            f"the cycles of {name}",
            cost,
            _ANY_PAIR,
            fields,
            whole_tile=name == "Cast1D",
            namespace="",
        )
        for name, cost, fields in (
            ("Cast1D", _shared_cycles, _COUNT),
            ("Cast1DSingleWorker", cast_cycles, _COUNT),
            ("Cast2D", _regions_cycles, {"elemCounts": REGIONS}),
        )
    ),
)
