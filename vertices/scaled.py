"""Scaled arithmetic: A + bB, A − bB, aA + bB and aA − bB, each written back to A."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from .counting import Estimate, ceil_div, whole, wholes
from .dtypes import FLOATS, INTS, DType
from .entries import LENGTH, REGIONS, Field, FieldKind, Vertex, layout_pair
from .pointers import parse_layout, unpack_cycles
from .tile import MK2, Tile
from .variants import BOTH, Variants
from .workers import share, tile_cycles, vector_shares

_H, _F = DType.HALF, DType.FLOAT
_TWO_SCALES = ("axplusby", "axminusby")

# Types of A, B and the scale, and whether A and B are held in different memory elements.
_ALIKE = [(_F, _F, _F, BOTH), (_H, _H, FLOATS, BOTH), *((t, t, t, False) for t in INTS)]
_ADD = [*_ALIKE, (_F, _H, FLOATS, False), (_H, _F, FLOATS, False)]
_SUBTRACT = [*_ALIKE, (_H, _F, _H, BOTH)]
_AXBY = [(_H, _H, FLOATS, BOTH), (_F, _F, _F, False)]


def _by_op(subtract: Sequence[tuple[Any, ...]]) -> Variants:
    tables: Any = (("add", _ADD), ("subtract", subtract), (_TWO_SCALES, _AXBY))
    rows = [(op, *row) for op, table in tables for row in table]
    return Variants(rows, op="", dtype="", b_type="", scale_type="", constrained="")


_1D, _2D = _by_op(_SUBTRACT), _by_op(_ALIKE)


def _supervised(
    op: str, dtype: DType, b_type: DType, constrained: bool, n: int, a_layout: str, b_layout: str, tile: Tile
) -> int:
    """Tile cycles of the 1D vertices, but for two float scales on half data."""
    if dtype in INTS:
        return 73 + (op == "subtract") + 26 * (n // 3 + n % 3)
    width = tile.path_width(dtype)
    tail = n % width
    supervisor = 57 + 6 * (a_layout == "ScaledPtr64") + 6 * (tail > 0) + 7 * (op == "subtract")
    if op == "axplusby":
        supervisor += 12 + unpack_cycles(a_layout, b_layout)
    if (dtype, b_type) == (_H, _F):
        end = 1 + (tail > 0) * (4 + 5 * (tail >= 2) + 6 * (tail % 2))
        slowest = max(19 + (v > 0) * (4 + 5 * v) + last * end for v, last in vector_shares(n, width, tile))
        return tile_cycles(slowest, tile, supervisor + (op == "subtract"))
    vectors = share(n // width, tile, worker=tile.workers - 1)  # upstream prices the smallest share
    if dtype is _F and op in _TWO_SCALES:
        setup, loop, end = 18, 3, 5
    else:
        loop = (1 if vectors >= 16 else 2) if constrained else 3 if dtype is b_type else 4
        loop -= tile.interleaved and dtype is b_type
        setup, end = 19, 8 if dtype is _F else 5 + 7 * (tail >= 2) + 6 * (tail == 3)
    slowest = setup + (vectors > 0) * (6 + loop * (vectors - 1)) + (tail > 0) * end
    return tile_cycles(slowest, tile, supervisor)


def _mixed_loop(n: int) -> int:
    """Cycles for one worker to apply two float scales to `n` halves."""
    return (6, 20, 19, 28, 6)[n] if n <= 4 else 5 + 5 * (n // 2) + 9 * (n % 2)


def _mixed(n: int, constrained: bool, a_layout: str, tile: Tile) -> int:
    """Tile cycles with two float scales on half data. Upstream's shares do not add up to `n`."""
    each, rest = divmod(n, tile.workers)
    last = each % tile.workers + ceil_div(rest, 2)
    slowest = max(
        19 + (worker == last) + _mixed_loop(each // 2 * 2 + 2 * (worker <= last) + rest * (worker == last))
        for worker in range(tile.workers)
    )
    supervisor = 149 + 6 * constrained + 8 * (a_layout == "ScaledPtr64") + 5 * (rest == 0)
    return tile_cycles(slowest, tile, supervisor)


def scaled_add(
    dtype: DType | str,
    n: int,
    *,
    op: str = "add",
    b_type: DType | str | None = None,
    scale_type: DType | str | None = None,
    constrained: bool = False,
    a_layout: str = "OnePtr",
    b_layout: str = "OnePtr",
    tile: Tile = MK2,
) -> Estimate:
    """A += bB on `n` elements, on all workers; `op` may also be `subtract`, `axplusby` or `axminusby`.

    B and the scale have A's type unless told. `constrained` keeps A and B in different memory elements.

    >>> scaled_add("float", 1200)
    Estimate(cycles=1989, flops=2400)
    """
    op, a, b, scale, apart = _1D.match(
        "scaled_add", op, dtype, b_type or dtype, scale_type or dtype, constrained
    )
    n, a_layout, b_layout = whole("n", n), parse_layout("layout", a_layout), parse_layout("layout", b_layout)
    if op in _TWO_SCALES and a is not scale:
        return Estimate(_mixed(n, apart, a_layout, tile), 3 * n)
    return Estimate(_supervised(op, a, b, apart, n, a_layout, b_layout, tile), 2 * n * a.counts_flops)


def _row(dtype: DType, n: int, loop: int, tile: Tile) -> int:
    vectors, tail = divmod(n, tile.path_width(dtype))
    end = 7 if dtype is _F else 4 + 6 * (tail >= 2) + 7 * (tail % 2)
    return 15 + (vectors > 0) * (5 + loop * vectors) + (tail > 0) * end


def scaled_add_2d(
    dtype: DType | str,
    regions: Sequence[int],
    *,
    op: str = "add",
    b_type: DType | str | None = None,
    scale_type: DType | str | None = None,
    constrained: bool = False,
    a_layout: Sequence[str] = ("Span", "ShortSpan"),
    b_layout: Sequence[str] = ("OnePtr", "OnePtr"),
    tile: Tile = MK2,
) -> Estimate:
    """The same on one worker. A layout is a pair: that of the list of regions, and that of a region."""
    op, a, _, scale, apart = _2D.match(
        "scaled_add_2d", op, dtype, b_type or dtype, scale_type or dtype, constrained
    )
    sizes = wholes("regions", regions)
    a_outer, a_inner = layout_pair("a_layout", a_layout)
    b_outer, b_inner = layout_pair("b_layout", b_layout)
    if a in INTS:
        return Estimate(9 + (op == "subtract") + sum(7 + 5 * n for n in sizes))
    if op in _TWO_SCALES and a is not scale:
        per_row = 5 + 2 * (a_inner == "ShortSpan") + (b_inner == "ScaledPtr64")
        return Estimate(22 + apart + per_row * sum(map(_mixed_loop, sizes)), 3 * len(sizes))
    loop = 3 if a is _F and op in _TWO_SCALES else 3 - apart - tile.interleaved
    unpack = unpack_cycles(b_outer) if a_outer == "ShortSpan" else 0
    setup = {"subtract": 12, "axplusby": 16}.get(op, 10)
    return Estimate(setup + sum(unpack + _row(a, n, loop, tile) for n in sizes), 2 * sum(sizes))


def _three_types(rows: Sequence[tuple[Any, ...]]) -> Variants:
    return Variants(rows, aType="dtype", bType="b_type", scaleType="scale_type", memConstrained="constrained")


def _two_types(rows: Sequence[tuple[Any, ...]]) -> Variants:
    without_b = [(a, *rest) for a, _, *rest in rows]
    return Variants(without_b, dataType="dtype", scaleType="scale_type", memConstrained="constrained")


_HALF_ONLY = Variants([(_H, BOTH)], dataType="dtype", memConstrained="constrained")
_LAYOUTS = {f"{x}Layout": Field(f"{x}_layout", FieldKind.LAYOUT, optional=True) for x in "ab"}
_LAYOUTS_2D = {f"{x}Layout": Field(f"{x}_layout", FieldKind.LAYOUTS, optional=True) for x in "ab"}
_OPERATIONS = ("add", "subtract", *_TWO_SCALES)

VERTICES = (
    *(
        Vertex(stem + form, summary, partial(cost, op=op), variants, fields, whole_tile=form != "2D")
        for stem, summary, op, variants_1d, variants_2d in (
            ("ScaledAdd", "A + bB", "add", _three_types(_ADD), _three_types(_ADD)),
            ("ScaledSubtract", "A - bB", "subtract", _three_types(_SUBTRACT), _two_types(_ALIKE)),
            ("aXPlusbY", "aX + bY", "axplusby", _two_types(_AXBY), _two_types(_AXBY)),
            ("aXMinusbY", "aX - bY", "axminusby", _two_types(_AXBY), _two_types(_AXBY)),
            ("XMinusaXPlusbY", "X - aX + bY", "axplusby", _HALF_ONLY, _HALF_ONLY),
        )
        for form, cost, variants, fields in (
            ("Supervisor", scaled_add, variants_1d, {"A": LENGTH, **_LAYOUTS}),
            ("2D", scaled_add_2d, variants_2d, {"A": REGIONS, **_LAYOUTS_2D}),
        )
    ),
    Vertex(
        "getScaledArithmeticSupervisorCycleEstimate",
        "the cycles of 1D scaled arithmetic",
        partial(_supervised, a_layout="OnePtr", b_layout="OnePtr"),
        Variants(
            [((*FLOATS, *INTS), (*FLOATS, *INTS), BOTH, _OPERATIONS)],
            dataType="dtype",
            dataBType="b_type",
            memConstrained="constrained",
            operation="op",
        ),
        {"numElems": Field("n"), **_LAYOUTS},
        whole_tile=True,
        namespace="",
    ),
)
