"""Looking for a NaN, and perhaps an infinity too. Both vertices count tile cycles."""

from collections.abc import Sequence

from .counting import Estimate, whole, wholes
from .dtypes import FLOATS, DType
from .entries import REGIONS, Field, Vertex
from .tile import MK2, Tile
from .variants import BOTH, Variants
from .workers import share, tile_cycles

_CHECKS = Variants([(FLOATS, BOTH)], type="dtype", hasNaNOrInf="or_inf")
_GRAIN_BYTES = 8

# By (type, infinities too): cycles of set-up, of a step, and of a tail of 0, 1, 2, ... elements; then those
# of the verdict. A step takes as many elements as there are tails.
_SCANS = {
    (DType.FLOAT, False): (10, 2, (0, 1, 2, 3), 7),
    (DType.FLOAT, True): (10, 3, (0, 1, 2, 3), 8),
    (DType.HALF, False): (12, 3, (0, 1, 2, 3), 11),
    (DType.HALF, True): (12, 2, (0, 2, 2, 4, 2, 4, 4, 6), 12),
}


def _scan(dtype: DType, sizes: Sequence[int], or_inf: bool) -> int:
    setup, step, tails, verdict = _SCANS[dtype, or_inf]
    return verdict + sum(setup + step * (n // len(tails)) + tails[n % len(tails)] for n in sizes)


def _divided(dtype: DType, or_inf: bool, grains: int, longer: int, extras: int, tile: Tile) -> Estimate:
    """Every worker has `grains`, and `longer` of them one more. Upstream gives the busiest the extras too."""
    n = (grains + (longer > 0)) * (_GRAIN_BYTES // dtype.size) + extras
    return Estimate(tile_cycles(17 + _scan(dtype, [n], or_inf), tile, supervisor=24), n)


def has_nan(dtype: DType | str, n: int, *, or_inf: bool = False, tile: Tile = MK2) -> Estimate:
    """Checks `n` elements, on all workers. The flops are one worker's."""
    t, or_inf = _CHECKS.match("has_nan", dtype, or_inf)
    grains, extras = divmod(whole("n", n), _GRAIN_BYTES // t.size)
    return _divided(t, or_inf, share(grains, tile), 0, extras, tile)


def has_nan_2d(
    dtype: DType | str, regions: Sequence[int], *, or_inf: bool = False, tile: Tile = MK2
) -> Estimate:
    """Checks `regions` on one worker, though upstream turns that worker's cycles into the tile's."""
    t, or_inf = _CHECKS.match("has_nan_2d", dtype, or_inf)
    sizes = wholes("regions", regions)
    return Estimate(tile_cycles(9 + _scan(t, sizes, or_inf), tile, supervisor=0) if sizes else 6, sum(sizes))


_DIVISION = {
    "sizeIn8BytesPerWorker": Field("grains"),
    "remWorkerId": Field("longer", note="how many workers take 8 bytes more"),
    "remWorkerExtras": Field("extras", note="elements after the last whole 8 bytes"),
}

VERTICES = (
    Vertex("HasNaNOrInf1D", "looks for a NaN or an infinity", _divided, _CHECKS, _DIVISION, whole_tile=True),
    Vertex(
        "HasNaNOrInf2D",
        "looks for a NaN or an infinity",
        has_nan_2d,
        _CHECKS,
        {"in": REGIONS},
        whole_tile=True,
    ),
)
