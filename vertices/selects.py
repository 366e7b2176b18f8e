"""The operations with three operands, select and clamp. Each runs on one worker."""

from collections.abc import Sequence
from functools import partial

from .counting import Estimate, wholes
from .dtypes import FLOATS, INTS, DType
from .elementwise import rough_loop
from .entries import REGIONS, Vertex
from .tile import MK2, Tile
from .variants import BOTH, of_types

_SELECTED = of_types(*FLOATS, *INTS, DType.BOOL)
_CLAMPED = of_types(*FLOATS, DType.INT)


def select(
    dtype: DType | str, regions: Sequence[int], *, in_place: bool = False, tile: Tile = MK2
) -> Estimate:
    """Picks each element from one of two tensors. In place, upstream takes the region count for a length."""
    _SELECTED.match("select", dtype)
    sizes = wholes("regions", regions)
    return Estimate(5 + sum(6 + 5 * (len(sizes) if in_place else n) for n in sizes))


def select_scalars(dtype: DType | str, regions: Sequence[int], *, tile: Tile = MK2) -> Estimate:
    """Picks each element from one of two scalars."""
    (t,) = _SELECTED.match("select_scalars", dtype)

    def region(n: int) -> int:
        return {1: 66 + 17 * (n // 4), 2: 30 - 7 * (n % 2) + 4 * n, 4: 8 + 4 * n}[t.size]

    return Estimate(10 + sum(map(region, wholes("regions", regions))))


def select_regions(dtype: DType | str, regions: Sequence[int], *, tile: Tile = MK2) -> Estimate:
    """Copies one of two tensors, as one flag says. It costs the same in place."""
    (t,) = _SELECTED.match("select_regions", dtype)
    copies = (divmod(n * t.size, 4) for n in wholes("regions", regions))
    return Estimate(12 + sum(35 + words + 5 * odd_bytes for words, odd_bytes in copies))


def clamp(dtype: DType | str, regions: Sequence[int], *, tile: Tile = MK2) -> Estimate:
    """Holds each element between two bounds. It costs the same in place, and with scalar bounds."""
    (t,), sizes = _CLAMPED.match("clamp", dtype), wholes("regions", regions)
    loops = sum(6 + rough_loop(n, tile.vector_width(t), 2 if t.floating else 7) for n in sizes)
    return Estimate(5 + loops, 2 * sum(sizes) * t.counts_flops)


VERTICES = (
    *(
        Vertex(
            stem + "InPlace" * in_place,
            summary + ", in place" * in_place,
            partial(select, in_place=in_place) if cost is select else cost,
            variants,
            {"in1" + "Out" * in_place: REGIONS},
        )
        for stem, summary, cost, variants in (
            ("Select", "each element from one of two tensors", select, _SELECTED),
            ("BroadcastSelectorSelect", "one of two tensors, by one flag", select_regions, _SELECTED),
            ("Clamp", "each element between its two bounds", clamp, _CLAMPED),
            ("BroadcastClamp", "each element between two scalars", clamp, _CLAMPED),
        )
        for in_place in BOTH
    ),
    Vertex(
        "BroadcastSelect", "each element from one of two scalars", select_scalars, _SELECTED, {"in3": REGIONS}
    ),
)
