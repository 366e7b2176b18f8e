"""Counting the elements below each of a list of limits. There is one bin more than there are limits."""

from collections.abc import Sequence

from .counting import Estimate, whole, wholes
from .dtypes import FLOATS, DType
from .entries import LENGTH, REGIONS, Field, FieldKind, Vertex
from .pointers import unpack_cycles
from .tile import MK2, Tile
from .variants import BOTH, Variants
from .workers import share, tile_cycles

_1D = Variants([(FLOATS, BOTH, BOTH)], type="dtype", isAbsolute="absolute", splitByLimits="by_limits")
_2D = Variants([(FLOATS, BOTH)], type="dtype", isAbsolute="absolute")

# Cycles of set-up and per limit, apart from the scan of the data.
_BY_LIMITS = {DType.HALF: (30, 17), DType.FLOAT: (30, 11)}
_BY_DATA = {DType.HALF: (38, 19), DType.FLOAT: (37, 17)}
_BY_REGIONS = {DType.HALF: (22, 24), DType.FLOAT: (20, 17)}


def _ends(dtype: DType, n: int) -> int:
    """Steps after the whole vectors: one for an odd element, and with halves one for a pair."""
    return (n % (4 if dtype is DType.HALF else 2)).bit_count()


def _scan(dtype: DType, n: int, absolute: bool, tile: Tile) -> int:
    """Cycles for one worker to compare `n` elements with one limit."""
    end = 3 if dtype is DType.HALF else 2
    return (3 + absolute) * (n // tile.path_width(dtype)) + (end + absolute) * _ends(dtype, n)


def histogram(
    dtype: DType | str,
    n: int,
    *,
    bins: int,
    absolute: bool = False,
    by_limits: bool = False,
    histogram_layout: str = "OnePtr",
    limits_layout: str = "OnePtr",
    tile: Tile = MK2,
) -> Estimate:
    """The histogram of `n` elements, or of their magnitudes. The workers share the data, or the limits."""
    t, absolute, by_limits = _1D.match("histogram", dtype, absolute, by_limits)
    n, limits = whole("n", n), whole("bins", bins, 1) - 1
    setup, each = (_BY_LIMITS if by_limits else _BY_DATA)[t]
    if by_limits:
        loops = 2 * limits + share(limits, tile) * (each + _scan(t, n, absolute, tile))
    else:
        loops = limits * (each + (3 + absolute) * (share(n // tile.path_width(t), tile) + _ends(t, n)))
    worker = setup + unpack_cycles(histogram_layout, limits_layout) + loops
    return Estimate(tile_cycles(worker, tile, supervisor=0), n * (1 + absolute))


def histogram_2d(
    dtype: DType | str,
    regions: Sequence[int],
    *,
    bins: int,
    absolute: bool = False,
    histogram_layout: str = "OnePtr",
    limits_layout: str = "OnePtr",
    tile: Tile = MK2,
) -> Estimate:
    """The histogram of `regions`, on one worker."""
    t, absolute = _2D.match("histogram_2d", dtype, absolute)
    sizes, limits = wholes("regions", regions), whole("bins", bins, 1) - 1
    setup, each = _BY_REGIONS[t]
    loops = 3 * len(sizes) + limits * (each + sum(_scan(t, n, absolute, tile) for n in sizes))
    return Estimate(
        setup + unpack_cycles(histogram_layout, limits_layout) + loops, sum(sizes) * (1 + absolute)
    )


_BINS = {
    "histogramCount": Field("bins"),
    "histogramLayout": Field("histogram_layout", FieldKind.LAYOUT, optional=True),
    "limitsLayout": Field("limits_layout", FieldKind.LAYOUT, optional=True),
}

VERTICES = (
    Vertex(
        "Histogram1D", "counts elements into bins", histogram, _1D, {"data": LENGTH, **_BINS}, whole_tile=True
    ),
    Vertex("Histogram2D", "counts elements into bins", histogram_2d, _2D, {"data": REGIONS, **_BINS}),
)
