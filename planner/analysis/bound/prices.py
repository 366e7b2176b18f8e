"""The least that each vertex of the table costs, as a formula of four numbers.

A vertex writes its values in columns of `width`, and each column reads some rows:

    worker cycles ≥ base + max(1, values / width) × (per_column + per_row × (rows − 1))

For PopLibs' vertices the numbers are read off the estimators, which repeat with a period that is a power of
two. A user's linear cost gives them directly. Of a user's function nothing is known but that a vertex takes a
cycle, since it may be cheapest at any size.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ....vertices.counting import round_up
from ....vertices.specs import NO_LIMIT, ONE_OUTPUT, REDUCING, Kind, LinearCycles
from ....vertices.table import VertexVariant

IMPOSSIBLE = 1e18
"""The cycles of what no vertex can do. It is finite, so that it can be subtracted from."""

_LONG = 1 << 11  # a multiple of every vector width
_OUTPUTS = np.array(sorted({(1 << bit) - less for bit in range(1, 13) for less in (0, 1)}))[:, None]
_ROWS = np.array([*range(1, 9), _LONG, 2 * _LONG])
_PAIRWISE = (Kind.BINARY, Kind.BROADCAST, Kind.VECTOR)


@dataclass(frozen=True)
class Price:
    """The numbers of the formula for one vertex. Only a reduce vertex has rows to count."""

    base: float
    per_column: float
    per_row: float
    width: float


def operands(variant: VertexVariant) -> int:
    """The most values that the vertex reads for one that it writes, an updated value aside."""
    if variant.kind in (Kind.CONTINUOUS, *ONE_OUTPUT):
        return variant.max_partials
    if variant.kind in REDUCING:
        return NO_LIMIT
    return 2 if variant.kind in _PAIRWISE else 1


@lru_cache(maxsize=1024)
def price_of(variant: VertexVariant) -> Price:
    """Numbers with which the formula never exceeds the vertex's cycles."""
    rule = variant.spec.cycles
    if rule is None:
        price = _estimated(variant)
    elif isinstance(rule, LinearCycles):
        read = {Kind.BINARY: 2, Kind.FILL: 0}.get(variant.kind, 1)
        per_row = rule.per_element * variant.column if variant.kind in (*REDUCING, Kind.ARG) else 0
        per_column = (rule.per_output + rule.per_element * read) * variant.column
        price = Price(rule.base, per_column, per_row, variant.column)
    else:
        price = Price(1, 0, 0, 1)
    if variant.kind in ONE_OUTPUT:  # every value needs a vertex of its own
        return Price(0, price.base + price.per_column, price.per_row, 1)
    return price


def _estimated(variant: VertexVariant) -> Price:
    """Takes the slopes from long vertices, and then the highest base that no sample falls below."""
    if variant.kind is Kind.ARG:
        one, two = (variant.cycles(1, partials, indexed=True) for partials in (1, 2))
        return Price(0, one, two - one, 1)
    if variant.kind is Kind.VECTOR:  # at best, its rows are so many that starting each column is nothing
        per_value = (variant.cycles(_LONG, rows=3) - variant.cycles(_LONG, rows=2)) / _LONG
        return Price(variant.cycles(variant.column, rows=0), per_value, 0, 1)
    rows = _ROWS if variant.kind in REDUCING else _ROWS[:1]
    cycles = variant.setup + variant.cycles(round_up(_OUTPUTS, variant.column), rows, _LONG)
    if variant.kind is Kind.SINGLE:
        per_row = float(cycles[-1] - cycles[-2]) / _LONG
        return Price(0, float((cycles - per_row * (rows - 1)).min()), per_row, 1)
    narrow, wide = cycles[0], (cycles[-1] - cycles[-3]) / _LONG  # one value, and each of many
    per_row, per_element = (float(one[-1] - one[-2:][0]) / _LONG for one in (narrow, wide))
    per_output = float((wide - per_element * (rows - 1)).min())
    setup = float((cycles[-3] - wide * _LONG).min())
    per_column = max(per_output, float((narrow - per_row * (rows - 1)).min()) - setup)
    width = per_row / per_element if per_element else per_column / per_output
    per_column = min(per_column, width * per_output)
    columns = np.maximum(1, _OUTPUTS / width)
    return Price(
        float((cycles - columns * (per_column + per_row * (rows - 1))).min()), per_column, per_row, width
    )
