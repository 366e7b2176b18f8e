"""Integer arithmetic on solver expressions. Each result is fixed by its operands, whatever the objective."""

from collections.abc import Sequence
from fractions import Fraction
from typing import TypeAlias

from ortools.sat.python import cp_model
from ortools.sat.python.cp_model import CpModel, Domain, IntVar, LinearExpr

from ..vertices.counting import ceil_div, whole

Size: TypeAlias = int | LinearExpr
"""A plain int, a solver variable, or an integer linear expression."""

_MAX_PRODUCT = 1 << 61  # CP-SAT refuses a product that could come near 2^62


def label(prefix: str, name: str) -> str:
    """The name of one of a building block's variables."""
    return f"{prefix}.{name}" if prefix else name


def domain_of(size: Size) -> Domain:
    """The values that `size` can take, as far as the domains of its variables show."""
    if not isinstance(size, LinearExpr):
        return Domain(int(size), int(size))
    flat = cp_model.FlatIntExpr(size)
    low = high = flat.offset
    for variable, coefficient in zip(flat.vars, flat.coeffs, strict=True):
        edges = list(variable.proto.domain)
        if len(flat.vars) == 1 and coefficient == 1:
            return Domain.from_flat_intervals([edge + flat.offset for edge in edges])
        low += min(coefficient * edges[0], coefficient * edges[-1])
        high += max(coefficient * edges[0], coefficient * edges[-1])
    return Domain(max(low, cp_model.INT_MIN), min(high, cp_model.INT_MAX))


def bounds(size: Size) -> tuple[int, int]:
    """The least and the greatest value of `size`."""
    domain = domain_of(size)
    return domain.min(), domain.max()


def size_variable(m: CpModel, size: Size, what: str, least: int = 0, most: int = _MAX_PRODUCT) -> IntVar:
    """A variable equal to the argument `what`. Its values below `least` are ruled out of the model."""
    if isinstance(size, LinearExpr):
        if not size.is_integer():
            raise ValueError(f"{what} must have whole coefficients, not {size}")
        low, high = bounds(size)
    else:
        low = high = whole(what, size, least)
    if high < least:
        raise ValueError(f"{what} must be able to reach {least}, but is at most {high}")
    if high > most:
        raise ValueError(f"{what} can be {high}, over the limit of {most}")
    if isinstance(size, IntVar) and low >= least:
        return size
    return define(m, size, domain_of(size).intersection_with(Domain(least, most)))


def define(m: CpModel, value: Size, domain: Domain | None = None, name: str = "") -> IntVar:
    """A new variable equal to `value`."""
    variable = m.new_int_var_from_domain(domain_of(value) if domain is None else domain, name)
    m.add(variable == value)
    return variable


def exceeds(m: CpModel, size: Size, limit: int) -> IntVar:
    """A Boolean that holds exactly when `size > limit`."""
    above = m.new_bool_var("")
    m.add(size > limit).only_enforce_if(above)
    m.add(size <= limit).only_enforce_if(~above)
    return above


def pick(m: CpModel, index: Size, options: Sequence[Size], name: str = "") -> IntVar:
    """`options[index]`."""
    lows, highs = zip(*map(bounds, options), strict=True)
    picked = m.new_int_var(min(lows), max(highs), name)
    m.add_element(index, options, picked)
    return picked


def gated(m: CpModel, value: Size, condition: IntVar, name: str = "") -> IntVar:
    """`value` where the Boolean `condition` holds, and otherwise 0."""
    low, high = bounds(value)
    result = m.new_int_var(min(low, 0), max(high, 0), name)
    m.add(result == value).only_enforce_if(condition)
    m.add(result == 0).only_enforce_if(~condition)
    return result


def multiply(m: CpModel, a: Size, b: Size, at_most: int | None = None) -> IntVar:
    """`a × b` for sizes that are not negative, constrained to `at_most`."""
    (a_low, a_high), (b_low, b_high) = bounds(a), bounds(b)
    if a_high * b_high > _MAX_PRODUCT:
        raise ValueError(f"sizes up to {a_high} and {b_high} can multiply to more than the limit of 2^61")
    most = a_high * b_high if at_most is None else min(a_high * b_high, at_most)
    product = m.new_int_var(min(a_low * b_low, most), most, "")
    m.add_multiplication_equality(product, [a, b])
    return product


def divide_up(m: CpModel, a: Size, b: Size, name: str = "") -> tuple[IntVar, Size]:
    """`⌈a / b⌉`, and `a` rounded up to a multiple of `b`, for `a ≥ 0` and `b ≥ 1`."""
    (a_low, a_high), (b_low, b_high) = bounds(a), bounds(b)
    quotient = m.new_int_var(ceil_div(a_low, b_high), ceil_div(a_high, b_low), name)
    rounded = b_low * quotient if b_low == b_high else multiply(m, quotient, b, a_high + b_high - 1)
    m.add(rounded >= a)
    m.add(rounded < a + b)
    return quotient, rounded


def at_least_messages(m: CpModel, cycles: Size, messages: Size, each: Fraction, name: str = "") -> IntVar:
    """`cycles`, or the time of `messages` that take `each` if that is longer."""
    floor = divide_up(m, messages * each.numerator, each.denominator)[0]
    lows, highs = zip(bounds(cycles), bounds(floor), strict=True)
    longer = m.new_int_var(max(lows), max(highs), name)
    m.add_max_equality(longer, [cycles, floor])
    return longer


def transfer(m: CpModel, num_bytes: Size, rate: Fraction, name: str = "") -> IntVar:
    """Cycles to receive `num_bytes` at `rate` bytes per cycle."""
    return divide_up(m, num_bytes * rate.denominator, rate.numerator, name)[0]
