"""Binary operations between a matrix and a vector that runs down its columns or along its rows."""

from collections.abc import Sequence
from functools import partial

from .broadcasts import HAND_WRITTEN, scalar_trip
from .counting import Count, Estimate, whole
from .dtypes import FLOATS, DType
from .elementwise import rough_loop
from .entries import Field, FieldKind, Vertex
from .op_costs import op_flops
from .tile import MK2, Tile
from .variants import BOTH, Variants
from .workers import share, tile_cycles

_H, _F = DType.HALF, DType.FLOAT
_OUTER = Variants([(HAND_WRITTEN, FLOATS, BOTH)], op="op", type="dtype", allowMisaligned="misaligned")
_INNER = Variants([((*HAND_WRITTEN, "divide"), FLOATS)], op="op", type="dtype")

# Before the loops of a 1D inner broadcast, as (out of place, in place): supervisor, and each worker.
_SUPERVISOR = {"add": (19, 13), "subtract": (19, 19), "multiply": (13, 19), "divide": (18, 16)}
_ENTRY = {"add": (3, 2), "subtract": (3, 3), "multiply": (2, 3), "divide": (0, 0)}
# Dividing the blocks between workers, as (float, half of even length, half of odd length).
_DIVISION = {"add": (17, 19, 26), "subtract": (17, 19, 26), "multiply": (34, 43, 50), "divide": (19, 24, 24)}
# A 2D inner broadcast: the vertex as (out of place, in place), and each region as (float, half).
_VERTEX_2D = {"add": (7, 6), "subtract": (8, 8), "multiply": (6, 7), "divide": (10, 9)}
_REGION_2D = {"add": (9, 15), "subtract": (9, 15), "multiply": (9, 13), "divide": (9, 15)}


def broadcast_outer(
    op: str,
    dtype: DType | str,
    *,
    rows: int,
    columns: int,
    by_row: bool = True,
    misaligned: bool = False,
    in_place: bool = False,
    tile: Tile = MK2,
) -> Estimate:
    """`op` of each row of a matrix and that row's scalar. The workers share the rows, or else the columns."""
    op, t, misaligned = _OUTER.match("broadcast_outer", op, dtype, misaligned)
    rows, columns = whole("rows", rows), whole("columns", columns)
    my_rows, my_columns = (share(rows, tile), columns) if by_row else (rows, share(columns, tile))
    row = (25 if misaligned else 7) + rough_loop(my_columns, *scalar_trip(op, t, in_place, tile))
    return Estimate(tile_cycles(15 + my_rows * row, tile), op_flops(op, t, rows * columns))


def _passes(length: Count, width: int, narrowest: int) -> Count:
    """Passes to cover `length`: as many as fit at full `width`, then by halves down to `narrowest`."""
    rest = length % width // narrowest
    return length // width + sum(rest >> bit & 1 for bit in range(width.bit_length()))


def _pipelined_add(length: Count, blocks: Count, width: int) -> Count:
    return 12 + _passes(length, 2 * width, 8) * (13 + 2 * blocks)


def _pipelined_multiply(length: Count, blocks: Count, width: int) -> Count:
    return 13 + _passes(length, width, 4) * (9 + blocks)


def pipelined_inner_2d(op: str, length: Count, blocks: Count, tile: Tile) -> Count:
    """`broadcast_inner_2d` of one region of halves whose counts suit the pipelined loop. It takes arrays."""
    loop = _pipelined_multiply if op == "multiply" else _pipelined_add
    out_of_place, _ = _VERTEX_2D[op]
    _, region_of_halves = _REGION_2D[op]
    return out_of_place + region_of_halves + loop(length, blocks, tile.path_width(_H))


def _add_halves(length: int, blocks: int, width: int) -> int:
    one_by_one = 6 + length * (5 + 9 * blocks)
    if blocks == 0:
        return 1
    if length > 2048:
        return 3 + one_by_one
    if length % 8 == 0:
        one_block = 11 + 7 * _passes(length, 2 * width, 8)
        return int(one_block if blocks == 1 else _pipelined_add(length, blocks, width))
    if blocks == 1:
        return 7 + one_by_one
    return 15 + int(_passes(length, width, 4)) * (11 + blocks) if length % 4 == 0 else 9 + one_by_one


def _multiply_halves(length: int, blocks: int, width: int, in_place: bool) -> int:
    if length % 4:
        return 8 + length * (5 + 9 * blocks)
    if not in_place and length <= 2044 and blocks > 1:
        return int(_pipelined_multiply(length, blocks, width))
    checks = 9 if in_place else 11 if length > 2044 else 13
    return checks + int(_passes(length, width, 4)) * (7 + 2 * blocks)


def _divide_floats(length: int, blocks: int) -> int:
    return 9 + length * (5 + 4 * blocks) if length % 2 else 10 + length // 2 * (5 + 6 * blocks)


def _divide_halves(length: int, blocks: int) -> int:
    block_pairs, odd_block = divmod(blocks, 2)
    if length == 1:
        return 24 if blocks == 1 else 20 + 8 * (block_pairs + odd_block)
    pairs = length // 2
    if length % 2:
        return 10 + block_pairs * (17 + 19 * pairs) + odd_block * (11 + 9 * pairs)
    return 14 + pairs * (5 + 8 * blocks)


def _inner_loops(op: str, dtype: DType, length: int, blocks: int, in_place: bool, tile: Tile) -> int:
    """Cycles for one worker to apply a vector of `length` to `blocks` blocks."""
    if dtype is _H and op == "multiply":
        return _multiply_halves(length, blocks, tile.path_width(_H), in_place)
    if dtype is _H and op != "divide":
        return _add_halves(length, blocks, tile.path_width(_H))
    if blocks == 0:
        return 2
    if op == "divide":
        return (_divide_floats if dtype is _F else _divide_halves)(length, blocks)
    return 7 + length * (8 + 2 * blocks)


def broadcast_inner(
    op: str,
    dtype: DType | str,
    *,
    length: int,
    blocks: int,
    slices: int = 1,
    in_place: bool = False,
    tile: Tile = MK2,
) -> Estimate:
    """`op` of each of `blocks` rows and one vector of `length`, `slices` times over, on all workers."""
    op, t = _INNER.match("broadcast_inner", op, dtype)
    length, blocks, slices = whole("length", length), whole("blocks", blocks), whole("slices", slices, 1)
    each = 17 * (slices > 1) + _inner_loops(op, t, length, share(blocks, tile), in_place, tile)
    worker = _ENTRY[op][in_place] + _DIVISION[op][0 if t is _F else 1 + length % 2] + slices * each
    cycles = tile_cycles(worker, tile, _SUPERVISOR[op][in_place])
    return Estimate(cycles, op_flops(op, t, length * blocks * slices))


def broadcast_inner_2d(
    op: str,
    dtype: DType | str,
    regions: Sequence[tuple[int, int]],
    *,
    in_place: bool = False,
    tile: Tile = MK2,
) -> Estimate:
    """The same on one worker. Each region is the length of its vector and its number of blocks."""
    op, t = _INNER.match("broadcast_inner_2d", op, dtype)
    shapes = [(whole("a length", length), whole("a number of blocks", blocks)) for length, blocks in regions]
    loops = sum(_REGION_2D[op][t is _H] + _inner_loops(op, t, *shape, False, tile) for shape in shapes)
    elements = sum(length * blocks for length, blocks in shapes)
    return Estimate(_VERTEX_2D[op][in_place] + loops, op_flops(op, t, elements))


def _from_work_list(op: str, dtype: DType, words: list[int], in_place: bool, tile: Tile) -> Estimate:
    if not words or len(words) != 3 + 2 * words[0]:
        raise ValueError(f"workList must hold {_WORK_LIST.note}, not {words}")
    regions = list(zip(words[1::2], words[2::2], strict=True))
    return broadcast_inner_2d(op, dtype, regions, in_place=in_place, tile=tile)


_WORK_LIST = Field("words", FieldKind.NUMBERS, note="the regions less one, then each one's length and blocks")
_MATRIX = {"columns": Field("columns"), "rows": Field("rows")}
_SLICES = {"bSliceLen": Field("length"), "bSlicesM1": Field("more"), "bBroadcastFactor": Field("blocks")}

VERTICES = tuple(
    Vertex(
        f"BroadcastVector{form}" + "InPlace" * in_place,
        summary + ", in place" * in_place,
        partial(cost, in_place=in_place),
        variants,
        fields,
        whole_tile=form.endswith("1D"),
    )
    for form, summary, cost, variants, fields in (
        ("OuterByRow1D", "a scalar for each row; workers share rows", broadcast_outer, _OUTER, _MATRIX),
        (
            "OuterByColumn1D",
            "a scalar for each row; workers share columns",
            partial(broadcast_outer, by_row=False),
            _OUTER,
            _MATRIX,
        ),
        (
            "Inner1D",
            "one vector for all rows",
            lambda more, **keywords: broadcast_inner(**keywords, slices=more + 1),
            _INNER,
            _SLICES,
        ),
        ("Inner2D", "one vector for all rows of a region", _from_work_list, _INNER, {"workList": _WORK_LIST}),
    )
    for in_place in BOTH
)
