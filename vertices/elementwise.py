"""Unary and binary operations, element by element.

Here and in the other families, a function that takes `n` elements shares them between the workers and
counts tile cycles. Its `_2d` twin gives a list of regions to one worker and counts that worker's cycles.
"""

from collections.abc import Sequence
from functools import partial

from .counting import Estimate, ceil_div, whole, wholes
from .dtypes import DType
from .entries import LENGTH, REGIONS, Field, Vertex
from .op_costs import BINARY, UNARY, Loops, op_flops
from .tile import MK2, Tile
from .variants import BOTH, Variants
from .workers import SUPERVISOR_CYCLES, share, tile_cycles


def ops_and_types(loops: Loops) -> Variants:
    """What a table of loops has vertices for."""
    types: dict[str, tuple[DType, ...]] = {}
    for op, dtype in loops:
        types[op] = (*types.get(op, ()), dtype)
    return Variants(types.items(), op="op", type="dtype")


_UNARY = {in_place: ops_and_types(loops) for in_place, loops in UNARY.items()}
_BINARY = {in_place: ops_and_types(loops) for in_place, loops in BINARY.items()}


def rough_loop(n: int, width: int, cycles: int) -> int:
    """PopLibs' basic loop. It multiplies before it divides, so even no elements can cost cycles."""
    return cycles * (n + width - 1) // width


def _unary_loop(op: str, dtype: DType, n: int, in_place: bool, tile: Tile) -> int:
    loop = UNARY[in_place][op, dtype]
    width, cycles = loop.trip(dtype, 4, tile)
    return cycles * int(ceil_div(n, width)) if loop.unrolled else rough_loop(n, width, cycles)


def _binary_loop(op: str, dtype: DType, n: int, in_place: bool, tile: Tile) -> int:
    width, cycles = BINARY[in_place][op, dtype].trip(dtype, 2 - (in_place and tile.interleaved), tile)
    return cycles * int(ceil_div(n, width))


def unary(op: str, dtype: DType | str, n: int, *, in_place: bool = False, tile: Tile = MK2) -> Estimate:
    """`op` of each of `n` elements, on all workers.

    >>> unary("sqrt", "float", 1200)
    Estimate(cycles=6122, flops=1200)
    """
    op, t = _UNARY[in_place].match("unary in place" if in_place else "unary", op, dtype)
    n = whole("n", n)
    setup = 55 if in_place else 33 if op == "exponent" else 17
    worker = setup + _unary_loop(op, t, share(n, tile), in_place, tile)
    return Estimate(tile_cycles(worker, tile, SUPERVISOR_CYCLES + 9), op_flops(op, t, n))


def unary_2d(
    op: str, dtype: DType | str, regions: Sequence[int], *, in_place: bool = False, tile: Tile = MK2
) -> Estimate:
    """`op` of each element of `regions`, on one worker."""
    op, t = _UNARY[in_place].match("unary in place" if in_place else "unary", op, dtype)
    sizes = wholes("regions", regions)
    cycles = 20 + sum(_unary_loop(op, t, n, in_place, tile) for n in sizes)
    return Estimate(cycles, op_flops(op, t, sum(sizes)))


def binary(op: str, dtype: DType | str, n: int, *, in_place: bool = False, tile: Tile = MK2) -> Estimate:
    """`op` of each of `n` pairs of elements, on all workers."""
    op, t = _BINARY[in_place].match("binary in place" if in_place else "binary", op, dtype)
    n = whole("n", n)
    setup = 58 if in_place else 29 if t is DType.FLOAT else 26
    worker = setup + _binary_loop(op, t, share(n, tile), in_place, tile)
    return Estimate(tile_cycles(worker, tile), op_flops(op, t, n))


def binary_2d(
    op: str, dtype: DType | str, regions: Sequence[int], *, in_place: bool = False, tile: Tile = MK2
) -> Estimate:
    """`op` of each pair of elements of `regions`, on one worker."""
    op, t = _BINARY[in_place].match("binary in place" if in_place else "binary", op, dtype)
    sizes = wholes("regions", regions)
    cycles = (20 if in_place else 5) + sum(_binary_loop(op, t, n, in_place, tile) for n in sizes)
    return Estimate(cycles, op_flops(op, t, sum(sizes)))


VERTICES = (
    *(
        Vertex(
            stem + "InPlace" * in_place,
            summary + ", in place" * in_place,
            partial(cost, in_place=in_place),
            variants[in_place],
            {operand + "Out" * in_place: field},
            whole_tile=field is LENGTH,
        )
        for stem, summary, cost, variants, operand, field in (
            ("UnaryOp1D", "a function of each element", unary, _UNARY, "in", LENGTH),
            ("UnaryOp2D", "a function of each element", unary_2d, _UNARY, "in", REGIONS),
            ("BinaryOp1D", "a function of each pair of elements", binary, _BINARY, "in1", LENGTH),
            ("BinaryOp2D", "a function of each pair of elements", binary_2d, _BINARY, "in1", REGIONS),
        )
        for in_place in BOTH
    ),
    Vertex(
        "getBinaryOp1DInPlaceEstimate",
        "the cycles of BinaryOp1DInPlace",
        lambda **keywords: binary(**keywords, in_place=True).cycles,
        _BINARY[True],
        {"numElems": Field("n")},
        whole_tile=True,
        namespace="",
    ),
    Vertex(
        "basicOpLoopCycles",
        "a simple vectorised loop",
        lambda n, width, cycles, tile: rough_loop(n, whole("vectorSize", width, 1), cycles),
        fields={"numElems": Field("n"), "vectorSize": Field("width"), "cyclesPerVector": Field("cycles")},
        namespace="",
    ),
    Vertex(
        "basicOpSupervisorOverhead",
        "starting the workers",
        lambda scaled, tile: SUPERVISOR_CYCLES + 2 * scaled,
        Variants([(BOTH,)], isScaledPtr64Type="scaled"),
        whole_tile=True,
        namespace="",
        optional=("isScaledPtr64Type",),
    ),
)
