"""The machine that a plan is made for."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from numbers import Real
from typing import Any

from ..exchange.fabric import Fabric
from ..exchange.topologies import MAX_CHIPS, TOPOLOGIES
from ..vertices.changes import VertexChange, parse_changes
from ..vertices.counting import Count, whole
from ..vertices.names import look_up, unknown
from ..vertices.table import VertexTable, vertex_table
from ..vertices.tile import Tile
from .migration import migrated_target

_MAX_TILES = 1 << 16


@dataclass(frozen=True)
class TargetField:
    """What a field of `Target` holds. Checks, flags, the columns of lists and fitting all read this."""

    type: type
    meaning: str
    least: float = 0
    most: float = 0


TARGET_FIELDS = {
    "tiles": TargetField(int, "tiles on one chip", 1, _MAX_TILES),
    "workers": TargetField(int, "threads that take turns on a tile's pipeline", 1, 64),
    "bytes_per_tile": TargetField(int, "memory of a tile", 1, 1 << 40),
    "exchange_bytes_per_cycle": TargetField(float, "through a tile's port, each way", 1 / 16, 1 << 20),
    "sync_cycles": TargetField(int, "to sync and start an exchange", 0, 1 << 30),
    "launch_cycles": TargetField(int, "to start a compute pass on a tile", 0, 1 << 30),
    "message_bytes": TargetField(int, "exchange code for a message, at each end", 0, 1 << 20),
    "data_path_bits": TargetField(int, "width of a tile's loads and arithmetic", 32, 4096),
    "interleaved": TargetField(bool, "whether memory serves two loads at once"),
    "clock_hz": TargetField(float, "cycles in a second", 1, 1e15),
    "strict": TargetField(bool, "whether vertices need the alignment that PopLibs declares"),
    "calibrated": TargetField(
        bool, "whether vertices cost what PopLibs' code takes, where it estimates less"
    ),
    "chips": TargetField(int, "linked chips", 1, MAX_CHIPS),
    "topology": TargetField(str, f"how the chips are linked: {', '.join(TOPOLOGIES)}"),
    "link_bytes_per_cycle": TargetField(float, "over a link between chips, each way", 1 / 1024, 1 << 20),
    "link_cycles": TargetField(int, "latency of an exchange that crosses a link", 0, 1 << 30),
    "hop_cycles": TargetField(int, "more latency for each further link on a route", 0, 1 << 30),
    "message_cycles": TargetField(float, "the least time that a message occupies a port", 0, 1 << 20),
}
"""The fields that hold one number, truth value or name: all but `vertices`."""

PRESETS: dict[str, dict[str, Any]] = {
    "mk1": {"tiles": 1216, "bytes_per_tile": 262_144, "clock_hz": 1.6e9}
    | {"link_bytes_per_cycle": 18.25, "link_cycles": 720, "hop_cycles": 256},
    "mk2": {},
    "bow": {"clock_hz": 1.85e9, "link_bytes_per_cycle": 15.75, "link_cycles": 830, "hop_cycles": 296},
}


@dataclass(frozen=True)
class Target:
    """One or more chips of equal tiles. The defaults are the `mk2` preset; `TARGET_FIELDS` explains each.

    `sync_cycles`, `launch_cycles`, `message_bytes`, `message_cycles` and the three fields of the links are
    assumptions, not published figures. `vertices` maps the name of each vertex that is changed, removed or
    added to its keys, as a target file does.

    >>> Target.preset("mk1", tiles=64, chips=2).total_tiles
    128
    """

    tiles: int = 1472
    workers: int = 6
    bytes_per_tile: int = 638_976
    exchange_bytes_per_cycle: float = 4
    sync_cycles: int = 190
    launch_cycles: int = 93
    message_bytes: int = 8
    data_path_bits: int = 64
    interleaved: bool = False
    clock_hz: float = 1.33e9
    strict: bool = True
    chips: int = 1
    topology: str = "ladder"
    link_bytes_per_cycle: float = 22
    link_cycles: int = 600
    hop_cycles: int = 213
    message_cycles: float = 0
    vertices: tuple[VertexChange, ...] | Mapping[str, Mapping[str, Any]] = ()
    calibrated: bool = True

    def __post_init__(self) -> None:
        for name, field in TARGET_FIELDS.items():
            object.__setattr__(self, name, _checked(name, field, getattr(self, name)))
        object.__setattr__(self, "vertices", parse_changes(self.vertices))
        if self.chips > 1 and self.chips % (multiple := TOPOLOGIES[self.topology].chips_multiple):
            raise ValueError(
                f"the topology {self.topology} needs one chip or a multiple of {multiple}, not {self.chips}; "
                "a ring takes any number"
            )
        if self.total_tiles > _MAX_TILES:
            raise ValueError(f"tiles × chips is {self.total_tiles}, over the limit of {_MAX_TILES}")
        _ = self.tile  # the tile checks its own fields

    @classmethod
    def preset(cls, name: str = "mk2", **overrides: Any) -> "Target":
        """The preset `mk1`, `mk2` or `bow`, with any field overridden."""
        return cls(**PRESETS[look_up("target", name, PRESETS, {})]).replace(**overrides)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "Target":
        """The target with these fields; the rest come from the key `preset`, or from `mk2`."""
        overrides = {key: value for key, value in migrated_target(values).items() if key != "preset"}
        _require_fields(overrides)
        return cls.preset(values.get("preset", "mk2"), **overrides)

    def replace(self, **overrides: Any) -> "Target":
        """A copy with these fields changed."""
        _require_fields(overrides)
        return replace(self, **overrides)

    def to_dict(self, saving: bool = True) -> dict[str, Any]:
        """The fields by name, as JSON values. `vertices` appears only if it is set.

        A Python function for a vertex's cycles cannot be saved, and raises `ValueError`. For display, pass
        `saving=False`, and a few words stand in for it.
        """
        values: dict[str, Any] = {name: getattr(self, name) for name in TARGET_FIELDS}
        for change in self._changes:
            keys = values.setdefault("vertices", {})[change.name] = change.to_dict()
            if callable(change.cycles):
                if saving:
                    raise ValueError(
                        f"the target cannot be saved: the cycles of its vertex {change.name!r} are a Python "
                        "function; give them as the numbers base, per_output and per_element"
                    )
                keys["cycles"] = "a Python function"
        return values

    @property
    def total_tiles(self) -> int:
        """The tiles of all chips. Tile `t` is on chip `t // tiles`."""
        return self.tiles * self.chips

    @cached_property
    def tile(self) -> Tile:
        """The fields that vertex costs depend on."""
        return Tile(self.workers, self.data_path_bits, self.interleaved)

    @cached_property
    def vertex_table(self) -> VertexTable:
        """The vertices that a schedule may use, with `strict`, `calibrated` and `vertices` applied."""
        return vertex_table(self.tile, self.strict, self.calibrated, self._changes)

    @cached_property
    def fabric(self) -> Fabric:
        """The fields that exchange costs depend on, and the formula."""
        port = self.sync_cycles, self.exchange_bytes_per_cycle, self.message_cycles
        link = self.link_bytes_per_cycle, self.link_cycles, self.hop_cycles
        return Fabric(self.tiles, self.chips, self.topology, *port, *link)

    def pass_cycles(self, slowest: Count) -> Count:
        """Cycles of a compute pass on a tile whose busiest worker has `slowest` cycles of vertices.

        The workers take turns, so the tile pays for that one as often as it has workers. With no vertex it
        pays nothing. `slowest` may be an array.
        """
        return (slowest > 0) * self.launch_cycles + self.workers * slowest

    def microseconds(self, cycles: int) -> float:
        """How long `cycles` take at this clock."""
        return cycles / self.clock_hz * 1e6

    @property
    def _changes(self) -> tuple[VertexChange, ...]:
        assert isinstance(self.vertices, tuple)
        return self.vertices

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}  # nothing that is cached


def _checked(name: str, field: TargetField, value: Any) -> Any:
    """`value` in the one form that equal targets share."""
    if field.type is str:
        return look_up(name, value, TOPOLOGIES, {})
    if field.type is bool:
        if value not in (True, False):
            raise ValueError(f"{name} must be true or false, not {value!r}")
        return bool(value)
    if field.type is int:
        if whole(name, value, int(field.least)) > field.most:
            raise ValueError(f"{name} is {value}, over the limit of {field.most}")
        return int(value)
    number: Any = value
    if isinstance(value, bool) or not isinstance(value, Real) or not field.least <= number <= field.most:
        raise ValueError(f"{name} must be a number from {field.least:g} to {field.most:g}, not {value!r}")
    return math.floor(value) if value == math.floor(value) else float(value)


def _require_fields(values: Mapping[str, Any]) -> None:
    for key in values:
        if key not in (*TARGET_FIELDS, "vertices"):
            raise unknown("target field", key, [*TARGET_FIELDS, "vertices"])
