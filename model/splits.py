"""Sizes that follow from other sizes: splits, quotients and products."""

from math import isqrt

from ortools.sat.python.cp_model import CpModel, Domain, IntVar

from ..vertices.counting import ceil_div, whole
from .arithmetic import Size, bounds, define, divide_up, label, multiply, size_variable
from .balanced import limited

_MAX_SPLIT = 1 << 32


def model_split(m: CpModel, size: int, max_parts: int, name: str = "") -> tuple[IntVar, IntVar]:
    """Cuts `size` into at most `max_parts`. Returns the number of parts, and the size of the largest.

    Of the counts that give the same largest part only the smallest is offered, as with popsolver's
    `ceildivConstrainDivisor`. That leaves at most 2√size values, which keeps a later `call` small.

    >>> parts, largest = model_split(CpModel(), 10, max_parts=8)
    >>> print(repr(parts), repr(largest))
    parts(1..5) largest(2..5, 10)
    """
    size, max_parts = limited("size", size, 1, _MAX_SPLIT), whole("max_parts", max_parts, 1)
    few = range(1, isqrt(size) + 2)  # a split has few parts, or else small ones
    counts = {ceil_div(size, largest) for k in few for largest in (k, ceil_div(size, k))}
    rows = [(count, ceil_div(size, count)) for count in sorted(counts) if count <= max_parts]
    parts = m.new_int_var_from_domain(Domain.from_values([row[0] for row in rows]), label(name, "parts"))
    largest = m.new_int_var_from_domain(Domain.from_values([row[1] for row in rows]), label(name, "largest"))
    m.add_allowed_assignments([parts, largest], rows)
    return parts, largest


def model_ceil_div(m: CpModel, dividend: Size, divisor: Size, name: str = "") -> IntVar:
    """`dividend / divisor`, rounded up. A negative dividend and a divisor below 1 are ruled out."""
    return divide_up(
        m, size_variable(m, dividend, "dividend"), size_variable(m, divisor, "divisor", 1), name
    )[0]


def model_product(m: CpModel, *factors: Size, at_most: int | None = None, name: str = "") -> IntVar:
    """The product of `factors`, whose negative values are ruled out.

    `at_most` constrains it, and unlike a later `m.add` also narrows its domain, which a `call` goes through.
    """
    sizes = [size_variable(m, factor, "a factor") for factor in factors or (1,)]
    limit = None if at_most is None else whole("at_most", at_most)
    product: Size = 1
    for index, size in enumerate(sizes):
        only_grows = all(bounds(later)[0] > 0 for later in sizes[index + 1 :])
        product = multiply(m, product, size, limit if only_grows else None)
    return define(m, product, name=name)
