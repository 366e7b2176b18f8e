"""The result of an estimator, and the integer arithmetic that estimators share."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any, TypeAlias

Count: TypeAlias = Any
"""An int, or anything with an int's arithmetic: a NumPy array, in places a solver expression."""


@dataclass(frozen=True)
class Estimate:
    """Model cycles of a vertex, and the floating-point operations that PopLibs credits it with."""

    cycles: int
    flops: int = 0


def ceil_div(a: Count, b: Count) -> Count:
    """`a / b`, rounded up."""
    return -(a // -b)


def round_up(a: Count, multiple: Count) -> Count:
    """The least multiple of `multiple` that is at least `a`."""
    return a // -multiple * -multiple


def whole(name: str, value: object, least: int = 0) -> int:
    """`value` as an int, or a `ValueError` that names it."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def listed(name: str, values: object) -> list[Any]:
    """`values` as a list, or a `ValueError` that names it."""
    scalar = isinstance(values, str | bytes | Mapping) or getattr(values, "ndim", 1) == 0
    if scalar or not isinstance(values, Iterable):
        raise ValueError(f"{name} must be a list, not {values!r}")
    return list(values)


def wholes(name: str, values: object) -> list[int]:
    """`values` as a list of ints, none negative, or a `ValueError` that names it."""
    return [whole(f"each entry of {name}", value) for value in listed(name, values)]
