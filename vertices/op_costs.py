"""The inner loop of each element-wise operation, per type. The figures are PopLibs'.

A cell `6/2` is 6 cycles for 2 elements, all told. `1/v` is 1 cycle for a vector, and a bare `2` is
2 cycles for one element; to these two a vertex adds its own loads, stores and branch. `-` is a type
without a vertex. An in-place table lists only the cells that differ.
"""

from dataclasses import dataclass

from .dtypes import DType, parse_dtype
from .tile import Tile

_UNARY = """
    op                      f16     f32     i32     u32     i64     u64     i16     u16    bool
    absolute                  1       1       2       -      10       -       -       -       -
    asin                    102     102       -       -       -       -       -       -       -
    bitwise_not               -       -     1/v     1/v     3/v     3/v     2/4     2/4       -
    cbrt                   17/v    27/v       -       -       -       -       -       -       -
    ceil                    2/v     2/v       -       -       -       -       -       -       -
    cos                    25/1    2300       -       -       -       -       -       -       -
    count_leading_zeros       -       -       1       1       -       -       -       -       -
    erf                    13/1    41/1       -       -       -       -       -       -       -
    exponent                4/4     6/2       -       -       -       -       -       -       -
    exponent2               4/4     6/2       -       -       -       -       -       -       -
    exponent_minus_one      5/v       4       -       -       -       -       -       -       -
    floor                   2/v     2/v       -       -       -       -       -       -       -
    gelu_erf               16/1    22/1       -       -       -       -       -       -       -
    inverse                15/4     6/2       -       -       -       -       -       -       -
    is_finite               5/v     5/v       -       -       -       -       -       -       -
    is_inf                  5/v     3/v       -       -       -       -       -       -       -
    is_nan                  3/v     3/v       -       -       -       -       -       -       -
    logarithm               4/4    12/2       -       -       -       -       -       -       -
    logarithm_one_plus     18/v    18/v       -       -       -       -       -       -       -
    logical_not               -       -       -       -       -       -       -       -      17
    nearby_int              2/v     2/v       -       -       -       -       -       -       -
    negate                  2/4     2/2       2       -       5       -       -       -       -
    popcount                  -       -       1       1       -       -       -       -       -
    relu                    3/4     3/2       -       -       -       -       -       -       -
    round                   2/v     2/v       -       -       -       -       -       -       -
    rsqrt                  19/4     8/2       -       -       -       -       -       -       -
    sigmoid                 6/4    12/2       -       -       -       -       -       -       -
    signum                  5/v     5/v       5       -       -       -       -       -       -
    sin                    25/1    2300       -       -       -       -       -       -       -
    sqrt                   23/4    10/2     110       -       -       -       -       -       -
    square                  2/4     2/2     1/v     1/v       -       -       -       -       -
    tan                  5700/1  5100/1       -       -       -       -       -       -       -
    tanh                    4/4    12/2       -       -       -       -       -       -       -
    trunc                  11/4     3/2       -       -       -       -       -       -       -
"""

_UNARY_IN_PLACE = """
    op                     f16     f32    bool
    absolute               1/v     1/v       -
    logarithm              6/4    14/2       -
    logarithm_one_plus    17/v       -       -
    logical_not              -       -    17/v
    negate                 3/4     3/2       -
    relu                   2/4     2/2       -
    sigmoid                4/4    10/2       -
    tanh                   2/4    10/2       -
    trunc                    -     4/2       -
"""

_BINARY = """
    op                          f16     f32     i32     u32     i64     u64     i16     u16    bool
    add                         1/v     1/v     7/1     7/1    11/1    11/1       -       -       -
    atan2                     578/4   272/2       -       -       -       -       -       -       -
    bitwise_and                   -       -     7/1     7/1     9/1     9/1     3/4     3/4       -
    bitwise_or                    -       -     7/1     7/1     9/1     9/1     3/4     3/4       -
    bitwise_xnor                  -       -     7/1     7/1     9/1     9/1     6/2     6/2       -
    bitwise_xor                   -       -     7/1     7/1     9/1     9/1     5/2     5/2       -
    divide                     21/4    10/2   277/1   265/1   130/1   115/1       -       -       -
    equal                       9/4    14/4    22/4    22/4    48/4    48/4    22/4    22/4     6/4
    greater_than                9/4    14/4    22/4    22/4    56/4    56/4       -       -    31/4
    greater_than_equal          9/4    14/4    26/4    26/4    62/4    62/4       -       -    28/4
    less_than                   9/4    14/4    22/4    22/4    56/4    56/4       -       -    28/4
    less_than_equal             9/4    14/4    26/4    26/4    62/4    62/4       -       -    28/4
    logical_and                   -       -       -       -       -       -       -       -     5/4
    logical_or                    -       -       -       -       -       -       -       -     5/4
    maximum                     4/4     3/2     7/1     8/1    15/1    13/1       -       -       -
    minimum                     4/4     3/2     7/1     8/1    15/1    13/1       -       -       -
    multiply                    1/v     1/v     7/1     7/1    30/1    30/1       -       -       -
    not_equal                  11/4    20/4    22/4    22/4    48/4    48/4    22/4    22/4     5/4
    power                     325/1   312/1    32/1       -       -       -       -       -       -
    remainder                 300/4   133/2   292/1   282/1   166/1   149/1       -       -       -
    shift_left                    -       -     7/1     7/1    18/1    18/1       -       -       -
    shift_right                   -       -     7/1     7/1     6/1     6/1       -       -       -
    shift_right_sign_extend       -       -     7/1       -    19/1       -       -       -       -
    subtract                    1/v     1/v     7/1     7/1    11/1    11/1       -       -       -
"""

_BINARY_IN_PLACE = """
    op                          f32     i32     u32     i64     u64
    divide                        -       -   264/1       -   113/1
    maximum                     4/2       -       -       -       -
    minimum                     4/2       -       -       -       -
    multiply                      -       -       -    28/1    28/1
    power                         -    34/1       -       -       -
    remainder                     -       -       -   165/1   146/1
    shift_left                    -       -       -    16/1    16/1
    shift_right_sign_extend       -       -       -    17/1       -
"""

_BROADCAST = """
    op                          f16     f32     i32     u32     i64     u64     i16     u16    bool
    add                         1/v     1/v     6/1     6/1     9/1     9/1       -       -       -
    atan2                     578/4   272/2       -       -       -       -       -       -       -
    bitwise_and                   -       -     6/1     6/1     7/1     7/1     2/4     2/4       -
    bitwise_or                    -       -     6/1     6/1     7/1     7/1     2/4     2/4       -
    bitwise_xnor                  -       -     6/1     6/1     7/1     7/1     4/2     4/2       -
    bitwise_xor                   -       -     6/1     6/1     7/1     7/1     4/2     4/2       -
    divide                      8/2     6/2   277/1   260/1   103/1   148/1       -       -       -
    equal                       8/4    12/4    16/4    16/4    32/4    32/4    16/4    16/4    14/4
    greater_than                8/4    12/4    16/4    16/4    38/4    38/4       -       -    12/4
    greater_than_equal          8/4    12/4    20/4    20/4    50/4    50/4       -       -    12/4
    inv_std_dev_to_variance    10/2    11/2       -       -       -       -       -       -       -
    less_than                   8/4    12/4    16/4    16/4    38/4    38/4       -       -    16/4
    less_than_equal             8/4    12/4    20/4    20/4    50/4    50/4       -       -    16/4
    logical_and                   -       -       -       -       -       -       -       -     4/4
    logical_or                    -       -       -       -       -       -       -       -     4/4
    maximum                     3/4     3/2     6/1     7/1    14/1    11/1       -       -       -
    minimum                     3/4     3/2     6/1     8/1    14/1    13/1       -       -       -
    multiply                    1/v     1/v     6/1     6/1    26/1    26/1       -       -       -
    not_equal                  10/4    18/4    16/4    16/4    32/4    32/4    16/4    16/4     4/4
    power                     325/1   312/1    23/1       -       -       -       -       -       -
    remainder                 225/4    93/2   280/1   267/1   137/1   178/1       -       -       -
    shift_left                    -       -     6/1     6/1    16/1    16/1       -       -       -
    shift_right                   -       -     6/1     6/1     5/1     5/1       -       -       -
    shift_right_sign_extend       -       -     6/1       -    17/1       -       -       -       -
    subtract                    1/v     1/v     6/1     6/1     9/1     9/1       -       -       -
    variance_to_inv_std_dev    24/4    12/2       -       -       -       -       -       -       -
"""

_BROADCAST_IN_PLACE = """
    op                          f32     i32     i64     u64    bool
    equal                         -       -       -       -     5/4
    inv_std_dev_to_variance     7/v       -       -       -       -
    power                         -    25/1       -       -       -
    remainder                     -       -   135/1   179/1       -
"""

_PREDICATES = (
    *("equal", "not_equal", "greater_than", "greater_than_equal", "less_than", "less_than_equal"),
    *("is_finite", "is_inf", "is_nan"),
)
_FLOPS = {"remainder": 3, "variance_to_inv_std_dev": 2, "inv_std_dev_to_variance": 2}


@dataclass(frozen=True)
class Loop:
    """One cell of a table."""

    cycles: int
    unrolled: int = 0
    vector: bool = False

    def trip(self, dtype: DType, overhead: int, tile: Tile) -> tuple[int, int]:
        """Elements and cycles of one trip round the loop. An unrolled loop pays no `overhead`."""
        if self.unrolled:
            return self.unrolled, self.cycles
        return tile.path_width(dtype) if self.vector else 1, self.cycles + overhead


Loops = dict[tuple[str, DType], Loop]


def _read(table: str) -> Loops:
    header, *rows = (line.split() for line in table.strip().splitlines())
    types = [parse_dtype(name, DType) for name in header[1:]]
    loops = {}
    for op, *cells in rows:
        for dtype, cell in zip(types, cells, strict=True):
            cycles, _, per = cell.partition("/")
            if cell != "-":
                loops[op, dtype] = Loop(int(cycles), int(per) if per.isdigit() else 0, per == "v")
    return loops


def _both(table: str, differences: str) -> dict[bool, Loops]:
    """The loops, by whether they work in place. A predicate's bools can only overwrite bools."""
    loops = _read(table)
    kept = {(op, t): loop for (op, t), loop in loops.items() if op not in _PREDICATES or t is DType.BOOL}
    return {False: loops, True: kept | _read(differences)}


UNARY = _both(_UNARY, _UNARY_IN_PLACE)
BINARY = _both(_BINARY, _BINARY_IN_PLACE)
BROADCAST = _both(_BROADCAST, _BROADCAST_IN_PLACE)


def op_flops(op: str, dtype: DType, n: int) -> int:
    """Flops credited to `op` on `n` elements."""
    return n * _FLOPS.get(op, 1) * dtype.counts_flops
