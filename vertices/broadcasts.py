"""Binary operations whose second operand is a scalar."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from .counting import Estimate, ceil_div, whole, wholes
from .dtypes import FLOATS, DType
from .elementwise import ops_and_types
from .entries import LENGTH, REGIONS, Field, Vertex
from .op_costs import BROADCAST, op_flops
from .tile import MK2, Tile
from .variants import BOTH, Variants
from .workers import share, tile_cycles

HAND_WRITTEN = ("add", "subtract", "multiply")
"""The operations with assembly loops, for half and float."""

_CONVERSIONS = {
    "variance_to_inv_std_dev": (DType.FLOAT, DType.HALF),
    "inv_std_dev_to_variance": (DType.HALF, DType.FLOAT),
}
_RELATIONS = ("equal", "not_equal", "greater_than", "greater_than_equal", "less_than", "less_than_equal")
_DUAL_OUTPUT = {DType.HALF: (56, 23), DType.FLOAT: (35, 8)}  # set-up, and cycles for half a vector

_ONE_TYPE = {in_place: ops_and_types(loops) for in_place, loops in BROADCAST.items()}
_TWO_TYPES = Variants(
    [(op, *types) for op, types in _CONVERSIONS.items()], op="op", type="dtype", outType="out_type"
)
_RELATIONAL = Variants([(_RELATIONS, DType.UNSIGNED, FLOATS)], op="op", type="", outType="out_type")


def scalar_trip(op: str, dtype: DType, in_place: bool, tile: Tile, uniform: bool = True) -> tuple[int, int]:
    """Elements and cycles of one trip round the loop."""
    overhead = 1 - (in_place and tile.interleaved) if uniform and op in HAND_WRITTEN else 4
    return BROADCAST[in_place][op, dtype].trip(dtype, overhead, tile)


def _priced_as(op: str, dtype: object, out_type: object, in_place: bool) -> tuple[str, DType]:
    """The table entry that applies: a vertex with two types works in float, whichever way it converts."""
    if out_type is None:
        return _ONE_TYPE[in_place].match("broadcast in place" if in_place else "broadcast", op, dtype)
    if in_place:
        raise ValueError("a broadcast in place has no out_type")
    return _TWO_TYPES.match("broadcast with an out_type", op, dtype, out_type)[0], DType.FLOAT


def broadcast_scalar(
    op: str,
    dtype: DType | str,
    n: int,
    *,
    out_type: DType | str | None = None,
    in_place: bool = False,
    tile: Tile = MK2,
) -> Estimate:
    """`op` of each of `n` elements and one scalar, on all workers.

    Only the two conversions between variance and inverse standard deviation take an `out_type`.
    """
    op, t = _priced_as(op, dtype, out_type, in_place)
    n = whole("n", n)
    width, cycles = scalar_trip(op, t, in_place, tile)
    return Estimate(tile_cycles(20 + cycles * ceil_div(share(n, tile), width), tile), op_flops(op, t, n))


def broadcast_scalar_2d(
    op: str,
    dtype: DType | str,
    regions: Sequence[int],
    *,
    out_type: DType | str | None = None,
    in_place: bool = False,
    uniform: bool = True,
    tile: Tile = MK2,
) -> Estimate:
    """`op` of each element and a scalar, on one worker. Unless `uniform`, each region has its own scalar."""
    if out_type is not None and not uniform:
        raise ValueError("a broadcast with two types needs one scalar for all regions")
    op, t = _priced_as(op, dtype, out_type, in_place)
    sizes = wholes("regions", regions)
    width, cycles = scalar_trip(op, t, in_place, tile, uniform)
    return Estimate(20 + sum(28 + cycles * ceil_div(n, width) for n in sizes), op_flops(op, t, sum(sizes)))


def compare_and_cast(op: str, out_type: DType | str, n: int, *, tile: Tile = MK2) -> Estimate:
    """Compares `n` unsigned ints with a scalar and writes each result and its negation, on all workers."""
    *_, t = _RELATIONAL.match("compare_and_cast", op, DType.UNSIGNED, out_type)
    setup, cycles = _DUAL_OUTPUT[t]
    trips = ceil_div(share(whole("n", n), tile), max(1, tile.path_width(t) // 2))
    return Estimate(tile_cycles(setup + cycles * trips, tile))


def _any_types(op: str, dtype: DType, out_type: DType, in_place: bool) -> dict[str, Any]:
    """The estimation functions take any output type, and heed it only in a conversion out of place."""
    if op in _CONVERSIONS and out_type is not dtype and not in_place:
        return {"op": op, "dtype": _CONVERSIONS[op][0], "out_type": _CONVERSIONS[op][1]}
    return {"op": op, "dtype": dtype, "in_place": in_place}


_ANY_TYPES = [(*row, tuple(DType), in_place) for in_place in BOTH for row in _ONE_TYPE[in_place].rows]
_COLUMNS = {"op": "op", "inType": "dtype", "outType": "out_type", "inPlace": "in_place"}

VERTICES = (
    *(
        Vertex(
            f"BroadcastScalar{form}" + "InPlace" * in_place,
            f"a function of each element and {scalar}" + ", in place" * in_place,
            partial(cost, in_place=in_place),
            _ONE_TYPE[in_place],
            {"data": field},
            whole_tile=field is LENGTH,
        )
        for form, scalar, cost, field in (
            ("1D", "a scalar", broadcast_scalar, LENGTH),
            ("2DData", "a scalar", broadcast_scalar_2d, REGIONS),
            ("2D", "its region's scalar", partial(broadcast_scalar_2d, uniform=False), REGIONS),
        )
        for in_place in BOTH
    ),
    *(
        Vertex(
            f"BroadcastScalar2Types{form}",
            "between variance and inverse standard deviation",
            cost,
            _TWO_TYPES,
            {"data": field},
            whole_tile=field is LENGTH,
        )
        for form, cost, field in (("1D", broadcast_scalar, LENGTH), ("2DData", broadcast_scalar_2d, REGIONS))
    ),
    Vertex(
        "BroadcastScalar1DRelationalOpDualOutput",
        "a comparison with a scalar, and its negation, as numbers",
        compare_and_cast,
        _RELATIONAL,
        {"data": LENGTH},
        whole_tile=True,
    ),
    Vertex(
        "broadcastArithmetic1DCycleEstimate",
        "any 1D scalar broadcast",
        lambda n, tile, **params: broadcast_scalar(**_any_types(**params), n=n, tile=tile),
        Variants(_ANY_TYPES, **_COLUMNS),
        {"dataSize": Field("n")},
        whole_tile=True,
        namespace="",
    ),
    Vertex(
        "broadcastArithmeticCycleEstimate",
        "any 2D scalar broadcast",
        lambda regions, uniform, tile, **params: broadcast_scalar_2d(
            **_any_types(**params), regions=regions, uniform=uniform, tile=tile
        ),
        Variants([(*row, BOTH) for row in _ANY_TYPES], **_COLUMNS, uniformScalar="uniform"),
        {"data": REGIONS},
        namespace="",
    ),
)
