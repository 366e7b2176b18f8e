"""What the program around a reduction demands of its plan."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from inspect import signature
from typing import Any

from ...vertices.counting import whole
from ...vertices.names import unknown
from ..support.limits import MAX_EXCHANGES, MAX_TILES, require_within
from ..support.values import items_of, shown

_LARGEST = 1 << 50  # any larger limit means the same, and would overflow the search's arrays


def parse_tiles(what: str, value: object, ordered: bool = True) -> tuple[int, ...]:
    """Tile numbers, in the order given, from an iterable or from text such as `0-63,128`."""
    tiles: list[int] = []
    if isinstance(value, str):
        for part in re.split(r"[,;]", value):
            match = re.fullmatch(r"\s*([0-9]{1,9})\s*(?:-\s*([0-9]{1,9})\s*)?", part)
            if not match or int(match[1]) > int(match[2] or match[1]):
                raise ValueError(
                    f"{what} must be tile numbers or rising ranges such as 0-63,128, not {shown(part)}"
                )
            tiles += range(int(match[1]), _tile(what, int(match[2] or match[1])) + 1)
            require_within(f"entries in {what}", len(tiles), MAX_TILES)
        return tuple(tiles)
    if (items := items_of(what, value, MAX_TILES, ordered)) is None:
        raise ValueError(
            f"{what} must be a list of tile numbers, or text such as '0-63,128', not {shown(value)}"
        )
    return tuple(_tile(what, item) for item in items)


def _tile(what: str, value: object) -> int:
    if (tile := whole(f"each of {what}", value)) >= MAX_TILES:
        raise ValueError(f"{what} has tile {shown(tile)}, which does not exist")
    return tile


def format_tiles(tiles: Sequence[int]) -> str:
    """The text that `parse_tiles` reads."""
    runs: list[list[int]] = []
    for tile in tiles:
        if runs and runs[-1][1] == tile - 1:
            runs[-1][1] = tile
        else:
            runs.append([tile, tile])
    return ",".join(str(lo) if lo == hi else f"{lo}-{hi}" for lo, hi in runs)


def from_fields(kind: Any, what: str, values: object) -> Any:
    """The dataclass `kind` from a mapping of its fields, as a file has it."""
    if not isinstance(values, Mapping):
        raise ValueError(f"{what} must be an object, not {shown(values)}")
    parameters = signature(kind).parameters
    for key in values:
        if key not in parameters:
            raise unknown(f"key of {what}", key, parameters)
    for name, parameter in parameters.items():
        if name not in values and parameter.default is parameter.empty:
            raise ValueError(f"{what} lacks the key {name!r}")
    return kind(**values)


@dataclass(frozen=True)
class Pin:
    """Fixes the reduction factor or the width (outputs per tile) of one stage, or both.

    `stage` counts the stages that have an exchange, from 1.
    """

    stage: int
    factor: int | None = None
    width: int | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "stage", whole("a pin's stage", self.stage, 1))
        if self.stage > MAX_EXCHANGES:
            raise ValueError(f"a pin's stage is {shown(self.stage)}, over the limit of {MAX_EXCHANGES:,}")
        for name in ("factor", "width"):
            if getattr(self, name) is not None:
                object.__setattr__(
                    self, name, min(whole(f"a pin's {name}", getattr(self, name), 1), _LARGEST)
                )
        if self.factor is None and self.width is None:
            raise ValueError(f"the pin of stage {self.stage} needs a factor or a width")

    @classmethod
    def parse(cls, text: object) -> "Pin":
        """Reads `STAGE:factor=F,width=W`, where either setting may be missing."""
        setting = r"\s*(factor|width)\s*=\s*([0-9]{1,18})\s*"
        form = rf"\s*([0-9]{{1,9}})\s*:{setting}(?:,{setting})?"
        match = re.fullmatch(form, text.lower()) if isinstance(text, str) else None
        if not match or match[2] == match[4]:
            raise ValueError(f"a pin looks like 1:factor=8 or 2:factor=4,width=16, not {shown(text)}")
        return cls(int(match[1]), **{match[n]: int(match[n + 1]) for n in (2, 4) if match[n]})

    def __str__(self) -> str:
        settings = [f"{name}={getattr(self, name)}" for name in ("factor", "width") if getattr(self, name)]
        return f"{self.stage}:{','.join(settings)}"


@dataclass(frozen=True, init=False)
class Constraints:
    """Limits on a plan. The target's memory is always one more.

    - `max_stages`: stages that have an exchange.
    - `max_fan_in`: partials of one output that a tile gathers in one exchange.
    - `max_temp_bytes`: bytes on a tile beyond its input; one number, or one per tile.
    - `use_tiles`: the only tiles that may work, besides those of the input and the output.
    - `pins`: `Pin`s, their text (`"1:factor=8"`), or a mapping such as `{1: {"factor": 8}}`.
    - `rule`: a function of a CP-SAT model and the plan's variables, which adds any constraints on them. It
      may be called more than once. Plan files do not keep it.
    - `method`: the only method for a composite, such as `one-pass`.
    """

    max_stages: int | None
    max_fan_in: int | None
    max_temp_bytes: int | tuple[int, ...] | None
    use_tiles: tuple[int, ...] | None
    pins: tuple[Pin, ...]
    rule: Callable[[Any, Any], object] | None
    method: str | None

    def __init__(
        self,
        max_stages: int | None = None,
        max_fan_in: int | None = None,
        max_temp_bytes: int | Iterable[int] | None = None,
        use_tiles: str | Iterable[int] | None = None,
        pins: Pin
        | str
        | Iterable[Pin | str | Mapping[str, int]]
        | Mapping[int, Mapping[str, int]]
        | None = (),
        rule: Callable[[Any, Any], object] | None = None,
        method: str | None = None,
    ) -> None:
        if rule is not None and not callable(rule):
            raise ValueError(f"rule must be a function of a model and its variables, not {shown(rule)}")
        self.__dict__.update(
            max_stages=_limit("max_stages", max_stages, 0),
            max_fan_in=_limit("max_fan_in", max_fan_in, 1),
            max_temp_bytes=_bytes(max_temp_bytes),
            use_tiles=_tile_set(use_tiles),
            pins=_pins(pins),
            rule=rule,
            method=_method(method),
        )

    def given(self) -> dict[str, Any]:
        """The constraints that are set, by name."""
        return {
            name: value
            for name, value in vars(self).items()
            if value is not None and (value or name != "pins")
        }

    def to_dict(self) -> dict[str, Any]:
        """The form in a plan file; `Constraints(**it)` reads it back."""
        values = self.given()
        values.pop("rule", None)
        if self.use_tiles:
            values["use_tiles"] = format_tiles(self.use_tiles)
        if self.pins:
            values["pins"] = [asdict(pin) for pin in self.pins]
        return values


def _limit(name: str, value: object, least: int) -> int | None:
    return None if value is None else min(whole(name, value, least), _LARGEST)


def _method(value: object) -> str | None:
    if value is not None and not (isinstance(value, str) and value.strip()):
        raise ValueError(f"method must be a name such as one-pass, not {shown(value)}")
    return value and re.sub(r"[\s_]+", "-", value.strip().lower())


def _tile_set(value: object) -> tuple[int, ...] | None:
    return None if value is None else tuple(sorted(set(parse_tiles("use_tiles", value, ordered=False))))


def _bytes(value: object) -> int | tuple[int, ...] | None:
    if (items := items_of("max_temp_bytes", value, MAX_TILES)) is None:
        return _limit("max_temp_bytes", value, 0)
    return tuple(min(whole("each of max_temp_bytes", item), _LARGEST) for item in items)


def _pin(value: object) -> Pin:
    if isinstance(value, Pin):
        return value
    pin: Pin = from_fields(Pin, "a pin", value) if isinstance(value, Mapping) else Pin.parse(value)
    return pin


def _pins(value: Any) -> tuple[Pin, ...]:
    if isinstance(value, Mapping) and "stage" not in value:
        value = [{"stage": stage, **pin} if isinstance(pin, Mapping) else pin for stage, pin in value.items()]
    items = [] if value is None else items_of("pins", value, 2 * MAX_EXCHANGES, ordered=False)
    merged: dict[int, Pin] = {}
    for pin in map(_pin, [value] if items is None else items):
        old = merged.get(pin.stage, pin)
        merged[pin.stage] = Pin(pin.stage, pin.factor or old.factor, pin.width or old.width)
        if old.factor not in (None, merged[pin.stage].factor) or old.width not in (
            None,
            merged[pin.stage].width,
        ):
            raise ValueError(f"stage {pin.stage} is pinned twice: {old} and {pin}")
    return tuple(merged[stage] for stage in sorted(merged))
