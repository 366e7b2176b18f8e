"""popfloat's casts to and from generic floats. No estimate depends on the tile, or counts flops."""

from functools import partial
from typing import Any

from .counting import Estimate, ceil_div, whole
from .dtypes import FLOATS, DType
from .entries import LENGTH, Vertex, constant
from .tile import MK2, Tile
from .variants import BOTH, Variants, choose

_H, _F = DType.HALF, DType.FLOAT

# Cycles of set-up, cycles of a step, and elements in a step.
_ROUNDING = {  # by (bits of the generic float, type read, type written)
    (16, _F, _F): (20, 38, 4),
    (16, _F, _H): (20, 38, 4),
    (16, _H, _H): (20, 44, 4),
    (32, _F, _F): (35, 27, 2),
    (32, _F, _H): (46, 29, 2),
}
_GF8 = {"one_five_two_gf8": (14, 5, 4), "max_norm_align_gf8": (14, 17, 4), "min_norm_align_gf8": (14, 23, 4)}
_GF16 = {"bfloat16": (25, 3, 2), "no_denorm_gf16": (25, 24, 2), "enable_denorm_gf16": (25, 25, 2)}
_UNPACKING = _GF8 | _GF16

_vertex = partial(Vertex, whole_tile=True, namespace="popfloat::experimental")
_CASTS = Variants(_ROUNDING, bits="", src="", dst="")
_SHAPED = ("normal", "logistic", "laplace", "logit_normal")
_MODES = {
    "roundMode": ("rz", "ra", "rn", "ru", "rd", "sr", "sx"),
    "srDensity": ("uniform", "bernoulli", *_SHAPED, *(f"truncated_{shape}" for shape in _SHAPED)),
}


def _loop(costs: tuple[int, int, int], n: int) -> Estimate:
    setup, step, width = costs
    return Estimate(setup + step * ceil_div(whole("n", n), width))


def gfloat_round(bits: int, src: DType | str, dst: DType | str, n: int, *, tile: Tile = MK2) -> Estimate:
    """Rounds `n` elements to a generic float that fits in 16 or 32 `bits`, in any rounding mode."""
    return _loop(_ROUNDING[_CASTS.match("gfloat_round", bits, src, dst)], n)


def gfloat_unpack(packing: str, n: int, *, tile: Tile = MK2) -> Estimate:
    """Widens `n` packed elements: an 8-bit format to half, a 16-bit one to float."""
    return _loop(_UNPACKING[choose("format", packing, tuple(_UNPACKING))], n)


def _rounding_vertex(bits: int, stochastic: bool, in_place: bool) -> Vertex:
    """Of the four forms, upstream prices only the plainest."""
    mode = "srDensity" if stochastic else "roundMode"
    types: list[tuple[Any, ...]] = [(src, dst) for size, src, dst in _ROUNDING if size == bits]
    columns = {"inType": "src", "outType": "dst"}
    if in_place:
        columns = {"inType": ""} if bits == 16 else {}
        types = [(FLOATS,) * len(columns)]
    variants = Variants([(*row, BOTH, _MODES[mode]) for row in types], **columns, nanoo="", **{mode: ""})
    name = f"CastToGfloat{bits}{'Sr' * stochastic}{'InPlace' * in_place}Supervisor"
    summary = f"rounds to a float of up to {bits} bits{', with noise' * stochastic}{', in place' * in_place}"
    if stochastic or in_place:
        return _vertex(name, summary, constant(1), variants)
    return _vertex(name, summary, partial(gfloat_round, bits), variants, {"in": LENGTH})


_FORMATS_8, _FORMATS_16 = (Variants([(tuple(formats),)], format="packing") for formats in (_GF8, _GF16))

VERTICES = (
    *(_rounding_vertex(bits, noise, in_place) for bits in (16, 32) for noise in BOTH for in_place in BOTH),
    _vertex("CastGf8ToHalfSupervisor", "unpacks 8 bits to half", gfloat_unpack, _FORMATS_8, {"in": LENGTH}),
    _vertex(
        "CastGf16ToFloatSupervisor", "unpacks 16 bits to float", gfloat_unpack, _FORMATS_16, {"in": LENGTH}
    ),
    _vertex("CastGf8ToFloatSupervisor", "unpacks 8 bits to float", constant(1)),
    _vertex("CastHalfToGf8Supervisor", "packs half into 8 bits", constant(1), _FORMATS_8),
    _vertex("CastFloatToGf16Supervisor", "packs float into 16 bits", constant(1), _FORMATS_16),
    _vertex("CastFloatToGf8Supervisor", "packs float into 8 bits", constant(1)),
    _vertex("CastToGfloat16Param", "prepares a cast to up to 16 bits", constant(102), whole_tile=False),
    _vertex("CastToGfloat32Param", "prepares a cast to up to 32 bits", constant(57), whole_tile=False),
    _vertex("PackedGfloatParams", "packs the description of a format", constant(1), whole_tile=False),
)
