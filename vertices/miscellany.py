"""Vertices without a family: labels, counters, images and splines."""

from collections.abc import Sequence
from math import prod
from typing import Any

from .counting import Estimate, ceil_div, whole, wholes
from .dtypes import FLOATS, INTS, DType
from .entries import LENGTH, REGIONS, Field, FieldKind, Vertex, constant
from .tile import MK2, Tile
from .variants import Variants, of_types
from .workers import SUPERVISOR_CYCLES, tile_cycles

_H, _F = DType.HALF, DType.FLOAT
_FLOATS, _INTS = of_types(*FLOATS), of_types(*INTS)
_ONE_HOT = Variants([(INTS, (*FLOATS, *INTS))], indexType="index_type", outType="out_type")
_IMAGES = Variants([((DType.UNSIGNED_CHAR, _H), _H), (_F, _F)], inType="dtype", outType="")
_PIXEL_LOOPS = {DType.UNSIGNED_CHAR: (29, 8), _H: (52, 11), _F: (52, 17)}  # set-up, and each pixel


def encode_one_hot(
    index_type: DType | str, out_type: DType | str, n: int, *, custom_values: bool = False, tile: Tile = MK2
) -> Estimate:
    """Sets the hot element for each of `n` indices."""
    types, n = _ONE_HOT.match("encode_one_hot", index_type, out_type), whole("n", n)
    hand_written = types == (DType.UNSIGNED, _H) and not custom_values
    return Estimate(SUPERVISOR_CYCLES + 74 * n if hand_written else 100 * n)


def pick_scalars(dtype: DType | str, n: int, *, tile: Tile = MK2) -> Estimate:
    """Reads, or decrements, the labelled element of each of `n` rows, on one worker."""
    (t,) = _FLOATS.match("pick_scalars", dtype)
    return Estimate(27 + (12 if t is _H else 8) * whole("n", n))


def _from_sums(dtype: DType, n: int, tile: Tile, **extents: list[int]) -> Estimate:
    """Upstream multiplies the number of regions by sums that already span them all."""
    return pick_scalars(dtype, n * prod(map(sum, extents.values())), tile=tile)


def iota(dtype: DType | str, regions: Sequence[int], *, tile: Tile = MK2) -> Estimate:
    """Writes consecutive numbers to `regions`, on one worker."""
    (t,) = _INTS.match("iota", dtype)
    return Estimate(10 + sum(4 + 3 * ceil_div(n, tile.path_width(t)) for n in wholes("regions", regions)))


def _normalise(dtype: DType, each: int, rest: int, tile: Tile) -> Estimate:
    setup, pixel = _PIXEL_LOOPS[dtype]
    slowest = setup + pixel * (each + (rest > 1))
    return Estimate(tile_cycles(slowest, tile, supervisor=0), 9 * (tile.workers * each + rest))


def normalise_image(dtype: DType | str, pixels: int, *, tile: Tile = MK2) -> Estimate:
    """Offsets and scales the three channels of `pixels`, on all workers. One pixel left over is free."""
    (t,) = _PIXELS.match("normalise_image", dtype)
    return _normalise(t, *divmod(whole("pixels", pixels), tile.workers), tile)


def spline_basis(dtype: DType | str, regions: Sequence[int], *, tile: Tile = MK2) -> Estimate:
    """Computes `regions` of B-spline basis values, of any degree, on one worker."""
    (t,) = _FLOATS.match("spline_basis", dtype)
    return Estimate((30 if t is _H else 60) * sum(wholes("regions", regions)))


def spline_weighting(
    dtype: DType | str, regions: Sequence[int], *, channels: int, splines: int, tile: Tile = MK2
) -> Estimate:
    """Computes `regions` of output from `channels` inputs and `splines` basis values each, on one worker."""
    (t,) = _FLOATS.match("spline_weighting", dtype)
    terms = whole("channels", channels) * whole("splines", splines) * sum(wholes("regions", regions))
    return Estimate((15 if t is _H else 30) * terms)


def _from_rows(inputs: list[int], basis: list[int], **keywords: Any) -> Estimate:
    if min(len(inputs), len(basis)) < 2:
        raise ValueError("SplineWeighting reads the second row of input and of basis, so each needs two")
    return spline_weighting(channels=inputs[1], splines=basis[1], **keywords)


_PIXELS = of_types(*_PIXEL_LOOPS)
_INTERVAL = {"rowCount": Field("n")}
_INTERVALS = {"params": Field("n", note="how many regions"), "rowCounts": Field("rows", FieldKind.NUMBERS)}
_COLUMNS = {
    "params": _INTERVALS["params"],
    "regionWidths": Field("widths", FieldKind.NUMBERS),
    "regionHeights": Field("heights", FieldKind.NUMBERS),
}

VERTICES = (
    Vertex("SelectFromInterval", "reads each row's labelled element", pick_scalars, _FLOATS, _INTERVAL),
    Vertex("SelectFromIntervals", "reads each row's labelled element", _from_sums, _FLOATS, _INTERVALS),
    Vertex("SelectFromRowsInColumns", "reads each row's labelled element", _from_sums, _FLOATS, _COLUMNS),
    Vertex("UpdateIntervalDEC", "decrements each row's labelled element", pick_scalars, _FLOATS, _INTERVAL),
    Vertex("UpdateIntervalsDEC", "decrements each row's labelled element", _from_sums, _FLOATS, _INTERVALS),
    Vertex("UpdateColumnsDEC", "decrements each row's labelled element", _from_sums, _FLOATS, _COLUMNS),
    Vertex("EncodeOneHot", "one-hot rows", encode_one_hot, _ONE_HOT, {"indices": LENGTH}, whole_tile=True),
    Vertex(
        "EncodeOneHotCustomValues",
        "one-hot rows, with given values for on and off",
        lambda **keywords: encode_one_hot(**keywords, custom_values=True),
        _ONE_HOT,
        {"indices": LENGTH},
        whole_tile=True,
    ),
    Vertex("Iota", "consecutive numbers", iota, _INTS, {"out": REGIONS}),
    Vertex("CircBufIncrIndex", "advances a circular buffer", constant(8)),
    Vertex("CircOffset", "finds an entry of a circular buffer", constant(10)),
    Vertex("ForLoopCounter", "steps and tests a loop's counter", constant(43), _INTS),
    Vertex(
        "NormaliseImage",
        "offsets and scales pixels",
        lambda dtype, packed, tile: _normalise(dtype, packed >> 3, packed & 7, tile),
        _IMAGES,
        {"packedNPixels": Field("packed", note="8 times each worker's pixels, plus those left over")},
        whole_tile=True,
    ),
    Vertex(
        "SplineBasis",
        "B-spline basis values",
        spline_basis,
        Variants([(FLOATS, (1, 2, 3))], type="dtype", degree=""),
        {"basis": REGIONS},
    ),
    Vertex(
        "SplineWeighting",
        "features weighted by B-splines",
        _from_rows,
        _FLOATS,
        {
            "input": Field("inputs", FieldKind.LENGTHS),
            "basis": Field("basis", FieldKind.LENGTHS),
            "output": REGIONS,
        },
    ),
)
