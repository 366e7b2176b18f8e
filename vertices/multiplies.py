"""The multiplications that have vertices of their own: halves by a float scalar, and the Hadamard product."""

from collections.abc import Sequence
from functools import partial
from itertools import islice

from .counting import Estimate, ceil_div, whole, wholes
from .dtypes import FLOATS, DType
from .entries import LENGTH, REGIONS, Vertex
from .tile import MK2, Tile
from .variants import Variants, of_types
from .workers import tile_cycles, vector_shares

_WIDTH = 4  # whatever the data path
_TAILS = (1, 14, 13, 19)
_PRICED_WORKERS = 6  # upstream looks for the slowest among the first six, however many there are
_HALF_BY_FLOAT = Variants([(DType.HALF, DType.FLOAT)], in1Type="", in2Type="")
_HADAMARD = of_types(*FLOATS)


def _loop(vectors: int, tail: int) -> int:
    return 1 + (vectors > 0) * (2 + 5 * vectors) + _TAILS[tail]


def scalar_multiply(n: int, *, tile: Tile = MK2) -> Estimate:
    """Multiplies `n` halves by a float, on all workers. It costs the same in place."""
    n = whole("n", n)
    shares = islice(vector_shares(n, _WIDTH, tile), _PRICED_WORKERS)
    slowest = max(_loop(vectors, last * (n % _WIDTH)) for vectors, last in shares)
    return Estimate(tile_cycles(51 + slowest, tile, supervisor=0), n)


def scalar_multiply_2d(regions: Sequence[int], *, in_place: bool = False, tile: Tile = MK2) -> Estimate:
    """Multiplies `regions` of halves by a float, on one worker."""
    sizes = wholes("regions", regions)
    return Estimate(37 - in_place + sum(17 + _loop(*divmod(n, _WIDTH)) for n in sizes), sum(sizes))


def hadamard_product(dtype: DType | str, regions: Sequence[int], *, tile: Tile = MK2) -> Estimate:
    """A *= B over `regions`, on one worker."""
    (t,), sizes = _HADAMARD.match("hadamard_product", dtype), wholes("regions", regions)
    return Estimate(5 + sum(6 + 2 * ceil_div(n, tile.path_width(t)) for n in sizes), sum(sizes))


VERTICES = (
    *(
        Vertex(
            f"ScalarMultiply{form}",
            "halves times a float" + ", in place" * form.endswith("Inplace"),
            cost,
            _HALF_BY_FLOAT,
            fields,
            whole_tile=cost is scalar_multiply,
        )
        for form, cost, fields in (
            ("1D", scalar_multiply, {"in1": LENGTH}),
            ("1DInplace", scalar_multiply, {"in1Out": LENGTH}),
            ("2D", scalar_multiply_2d, {"in1": REGIONS}),
            ("2DInplace", partial(scalar_multiply_2d, in_place=True), {"in1Out": REGIONS}),
        )
    ),
    Vertex("HadamardProd", "A times B, in place", hadamard_product, _HADAMARD, {"A": REGIONS}),
)
