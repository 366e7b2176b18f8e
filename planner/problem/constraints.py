"""What the program around a reduction demands of its plan."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from numbers import Integral
from typing import Any

from ...vertices.counting import whole
from ...vertices.names import unknown

_MOST_TILES = 1 << 16
_LARGEST = 1 << 50  # any larger limit means the same, and would overflow the search's arrays


def parse_tiles(what: str, value: object) -> tuple[int, ...]:
    """Tile numbers, in the order given, from an iterable or from text such as `0-63,128`."""
    tiles: list[int] = []
    if isinstance(value, str):
        for part in re.split(r"[,;]", value):
            match = re.fullmatch(r"\s*([0-9]{1,9})\s*(?:-\s*([0-9]{1,9})\s*)?", part)
            if not match or not int(match[1]) <= int(match[2] or match[1]) < _MOST_TILES:
                raise ValueError(
                    f"{what} must be tile numbers or rising ranges such as 0-63,128, not {part!r}"
                )
            tiles += range(int(match[1]), int(match[2] or match[1]) + 1)
        return tuple(tiles)
    if not isinstance(value, Iterable):
        raise ValueError(f"{what} must be a list of tile numbers, or text such as '0-63,128', not {value!r}")
    for tile in value:
        tiles.append(whole(f"each of {what}", tile))
        if tiles[-1] >= _MOST_TILES:
            raise ValueError(f"{what} has tile {tile}, which does not exist")
    return tuple(tiles)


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
        raise ValueError(f"{what} must be an object, not {str(values)[:40]!r}")
    names = [field.name for field in fields(kind)]
    for key in values:
        if key not in names:
            raise unknown(f"key of {what}", key, names)
    try:
        return kind(**values)
    except TypeError:
        raise ValueError(
            f"{what} lacks one of its keys, or has a value of the wrong kind: {', '.join(names)}"
        ) from None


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
        for name in ("factor", "width"):
            if getattr(self, name) is not None:
                object.__setattr__(
                    self, name, min(whole(f"a pin's {name}", getattr(self, name), 1), _LARGEST)
                )
        if self.factor is None and self.width is None:
            raise ValueError(f"the pin of stage {self.stage} needs a factor or a width")

    @classmethod
    def parse(cls, text: str) -> "Pin":
        """Reads `STAGE:factor=F,width=W`, where either setting may be missing."""
        setting = r"\s*(factor|width)\s*=\s*([0-9]{1,18})\s*"
        if not re.fullmatch(rf"\s*[0-9]{{1,9}}\s*:{setting}(,{setting})?", text):
            raise ValueError(f"a pin looks like 1:factor=8 or 2:factor=4,width=16, not {text!r}")
        return cls(int(text.split(":")[0]), **{name: int(value) for name, value in re.findall(setting, text)})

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
    """

    max_stages: int | None
    max_fan_in: int | None
    max_temp_bytes: int | tuple[int, ...] | None
    use_tiles: tuple[int, ...] | None
    pins: tuple[Pin, ...]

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
    ) -> None:
        self.__dict__.update(
            max_stages=_limit("max_stages", max_stages, 0),
            max_fan_in=_limit("max_fan_in", max_fan_in, 1),
            max_temp_bytes=_bytes(max_temp_bytes),
            use_tiles=None if use_tiles is None else tuple(sorted(set(parse_tiles("use_tiles", use_tiles)))),
            pins=_pins(pins),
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
        if self.use_tiles:
            values["use_tiles"] = format_tiles(self.use_tiles)
        if self.pins:
            values["pins"] = [asdict(pin) for pin in self.pins]
        return values


def _limit(name: str, value: object, least: int) -> int | None:
    return None if value is None else min(whole(name, value, least), _LARGEST)


def _bytes(value: Any) -> int | tuple[int, ...] | None:
    if isinstance(value, Iterable) and not isinstance(value, str | Integral):
        return tuple(min(whole("each of max_temp_bytes", item), _LARGEST) for item in value)
    return _limit("max_temp_bytes", value, 0)


def _pins(value: Any) -> tuple[Pin, ...]:
    if isinstance(value, Mapping) and "stage" not in value:
        value = [{"stage": stage, **pin} if isinstance(pin, Mapping) else pin for stage, pin in value.items()]
    elif isinstance(value, str | Mapping) or not isinstance(value, Iterable):
        value = [] if value is None else [value]
    merged: dict[int, Pin] = {}
    for item in value:
        pin = (
            item
            if isinstance(item, Pin)
            else Pin.parse(item)
            if isinstance(item, str)
            else from_fields(Pin, "a pin", item)
        )
        old = merged.get(pin.stage, pin)
        merged[pin.stage] = Pin(pin.stage, pin.factor or old.factor, pin.width or old.width)
        if old.factor not in (None, merged[pin.stage].factor) or old.width not in (
            None,
            merged[pin.stage].width,
        ):
            raise ValueError(f"stage {pin.stage} is pinned twice: {old} and {pin}")
    return tuple(merged[stage] for stage in sorted(merged))
