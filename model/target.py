"""The chip that a plan is made for."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from numbers import Real
from typing import Any

from ..vertices.counting import whole
from ..vertices.names import look_up, unknown
from ..vertices.tile import Tile

# The least and the most that each whole-number field may be.
_RANGES = {
    "tiles": (1, 1 << 16),
    "workers": (1, 64),
    "bytes_per_tile": (1, 1 << 40),
    "sync_cycles": (0, 1 << 30),
    "launch_cycles": (0, 1 << 30),
    "message_bytes": (0, 1 << 20),
    "data_path_bits": (32, 4096),
}
_RATES = {"exchange_bytes_per_cycle": (1 / 16, 1 << 20), "clock_hz": (1, 1e15)}

PRESETS: dict[str, dict[str, Any]] = {
    "mk1": {"tiles": 1216, "bytes_per_tile": 262_144, "clock_hz": 1.6e9},
    "mk2": {},
    "bow": {"clock_hz": 1.85e9},
}


@dataclass(frozen=True)
class Target:
    """A chip of equal tiles. The defaults are the `mk2` preset.

    `sync_cycles`, `launch_cycles` and `message_bytes` are assumptions, not published figures.

    >>> Target.preset("mk1", tiles=64).bytes_per_tile
    262144
    """

    tiles: int = 1472
    workers: int = 6
    bytes_per_tile: int = 638_976
    exchange_bytes_per_cycle: float = 4
    sync_cycles: int = 190
    launch_cycles: int = 11
    message_bytes: int = 8
    data_path_bits: int = 64
    interleaved: bool = False
    clock_hz: float = 1.33e9

    def __post_init__(self) -> None:
        for name, (least, most) in _RANGES.items():
            value = whole(name, getattr(self, name), least)
            if value > most:
                raise ValueError(f"{name} is {value}, over the limit of {most}")
            object.__setattr__(self, name, value)
        for name, (slowest, fastest) in _RATES.items():
            rate = getattr(self, name)
            if isinstance(rate, bool) or not isinstance(rate, Real) or not slowest <= float(rate) <= fastest:
                raise ValueError(f"{name} must be a number from {slowest:g} to {fastest:g}, not {rate!r}")
            object.__setattr__(self, name, math.floor(rate) if rate == math.floor(rate) else float(rate))
        if self.interleaved not in (True, False):
            raise ValueError(f"interleaved must be true or false, not {self.interleaved!r}")
        object.__setattr__(self, "interleaved", bool(self.interleaved))
        _ = self.tile  # the tile checks its own fields

    @classmethod
    def preset(cls, name: str = "mk2", **overrides: Any) -> "Target":
        """The preset `mk1`, `mk2` or `bow`, with any field overridden."""
        return cls(**PRESETS[look_up("target", name, PRESETS, {})]).replace(**overrides)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "Target":
        """The target with these fields; the rest come from the key `preset`, or from `mk2`."""
        overrides = {key: value for key, value in values.items() if key != "preset"}
        _require_fields(overrides)
        return cls.preset(values.get("preset", "mk2"), **overrides)

    def replace(self, **overrides: Any) -> "Target":
        """A copy with these fields changed."""
        _require_fields(overrides)
        return replace(self, **overrides)

    def to_dict(self) -> dict[str, Any]:
        """Every field, by name."""
        return asdict(self)

    @cached_property
    def tile(self) -> Tile:
        """The fields that vertex costs depend on."""
        return Tile(self.workers, self.data_path_bits, self.interleaved)

    def microseconds(self, cycles: int) -> float:
        """How long `cycles` take at this clock."""
        return cycles / self.clock_hz * 1e6


def _require_fields(values: Mapping[str, Any]) -> None:
    names = [field.name for field in fields(Target)]
    for key in values:
        if key not in names:
            raise unknown("target field", key, names)
