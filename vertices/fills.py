"""Cycles of the vertices that write one value over and over."""

from collections.abc import Sequence

from .counting import Count, Estimate, whole, wholes
from .dtypes import CHARS, FLOATS, INTS, LONGS, DType
from .entries import LENGTH, REGIONS, Field, Vertex
from .tile import MK2, Tile
from .variants import of_types

_TYPES = of_types(*FLOATS, DType.QUARTER, *INTS, *CHARS, DType.BOOL, *LONGS)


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


def _regions_cycles(dtype: DType, regions: Sequence[int], tile: Tile) -> int:
    extra_load = dtype is not DType.HALF and dtype not in LONGS  # paid once here, but by every 1D fill
    return 5 + extra_load + sum(int(fill_cycles(dtype, n, tile)) - 2 - extra_load for n in regions)


def fill(dtype: DType | str, n: int, *, tile: Tile = MK2) -> Estimate:
    """Fills `n` elements, on one worker."""
    (t,) = _TYPES.match("fill", dtype)
    return Estimate(fill_cycles(t, whole("n", n), tile))


def fill_2d(dtype: DType | str, regions: Sequence[int], *, tile: Tile = MK2) -> Estimate:
    """Fills `regions`, on one worker."""
    (t,) = _TYPES.match("fill", dtype)
    return Estimate(_regions_cycles(t, wholes("regions", regions), tile))


VERTICES = (
    Vertex("Fill", "writes one value everywhere", fill, _TYPES, {"out": LENGTH}),
    Vertex("Fill2d", "writes one value everywhere", fill_2d, _TYPES, {"out": REGIONS}),
    *(
        Vertex(name, summary, cost, of_types(*DType), {"numElems": field}, namespace="")
        for name, summary, cost, field in (
            ("getFill1DCycleEstimate", "the cycles of Fill", fill_cycles, Field("n")),
            ("getFill2DCycleEstimate", "the cycles of Fill2d", _regions_cycles, REGIONS),
        )
    ),
)
