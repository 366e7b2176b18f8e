"""PopLibs' estimates of the cycles that one tile takes to receive bytes. Neither includes the sync."""

import math
from fractions import Fraction
from numbers import Integral, Real
from typing import Any

_RATE_STEPS = 16  # PopLibs holds a rate in sixteenths of a byte per cycle


def plain_rate(bytes_per_cycle: float = 4) -> Fraction:
    """The bytes per cycle that the estimates use: the nearest sixteenth, and never zero.

    >>> plain_rate(2.7)
    Fraction(43, 16)
    """
    is_number = isinstance(bytes_per_cycle, Real) and not isinstance(bytes_per_cycle, bool)
    if not is_number or not 0 < bytes_per_cycle < math.inf:
        raise ValueError(f"bytes_per_cycle must be a positive number, not {bytes_per_cycle!r}")
    return Fraction(max(1, math.floor(_RATE_STEPS * bytes_per_cycle + 0.5)), _RATE_STEPS)


def transfer_cycles(num_bytes: Any, rate: Fraction) -> Any:
    """Cycles to receive `num_bytes`, an int or a NumPy array, at `rate` bytes per cycle."""
    return -(-num_bytes * rate.denominator // rate.numerator)


def plain_exchange(num_bytes: int, bytes_per_cycle: float = 4) -> int:
    """Cycles for a tile to receive `num_bytes` of its own.

    >>> plain_exchange(1001)
    251
    """
    return int(transfer_cycles(_count("num_bytes", num_bytes, 0), plain_rate(bytes_per_cycle)))


def broadcast_exchange(
    num_bytes: int,
    bytes_per_cycle: float = 4,
    *,
    consecutive_tiles: int,
    receiving_tiles: int,
    bus_sharing: bool = True,
) -> int:
    """Cycles for `receiving_tiles` to get `num_bytes` each, where runs of `consecutive_tiles` get the same.

    With `bus_sharing`, two neighbours that receive the same data pool their buses and double the rate.
    That needs runs of even length, or a single run. As in PopLibs, a lone receiver counts as a single run.

    >>> broadcast_exchange(1001, consecutive_tiles=2, receiving_tiles=8)
    126
    """
    run = _count("consecutive_tiles", consecutive_tiles, 1)
    receivers = _count("receiving_tiles", receiving_tiles, 1)
    if run > receivers:
        raise ValueError(f"consecutive_tiles is {run}, more than the {receivers} receiving_tiles")
    buses = 2 if bus_sharing and (run % 2 == 0 or run == receivers) else 1
    return int(transfer_cycles(_count("num_bytes", num_bytes, 0), buses * plain_rate(bytes_per_cycle)))


def _count(name: str, value: object, least: int) -> int:
    if isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least:
        return int(value)
    raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
