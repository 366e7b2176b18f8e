"""The one table of changes that may make plans quicker. A plan's explanation and a workload's both read it.

A change is left out if it would gain only because the model does not count what it costs.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from ...model.target import Target
from ..problem.constraints import Constraints


class Effect(Enum):
    """How a change can help, which decides how its cycles are best found."""

    CHEAPER = auto()
    """The same decisions cost less, so counting them again shows most of the gain."""
    FREER = auto()
    """The same decisions still hold, but only a new search can gain."""
    MOVED = auto()
    """The data lie elsewhere, so the decisions say little and a new search is needed."""


@dataclass(frozen=True)
class Improvement:
    """A change to one `setting`: the arguments of `plan` that it replaces, and its `name` for people.

    `kind` is `target`, `constraint` or `layout`.
    """

    kind: str
    setting: str
    name: str
    arguments: dict[str, Any]
    effect: Effect


@dataclass(frozen=True)
class Surroundings:
    """What decides which changes may help a plan. The layouts are as `plan` takes them."""

    target: Target
    constraints: Constraints
    layout: Any
    out_layout: Any
    peak_bytes: int
    rounds: int
    is_sharded: bool = False
    """Whether it is a row of a model that was cut for just this number of chips."""


def _no_links(around: Surroundings) -> str | None:
    return "there is one chip" if around.target.chips == 1 else None


def _enough_memory(around: Surroundings) -> str | None:
    is_short = around.rounds > 1 or 2 * around.peak_bytes > around.target.bytes_per_tile
    return None if is_short else "memory is not short"


def _limits_for_each_tile(around: Surroundings) -> str | None:
    return "max_temp_bytes lists the tiles" if isinstance(around.constraints.max_temp_bytes, tuple) else None


def _tied_to_the_chips(around: Surroundings) -> str | None:
    return "the model is sharded for them; sweep them" if around.is_sharded else _limits_for_each_tile(around)


@dataclass(frozen=True)
class FieldChange:
    """How a field of the target is made `better`, as a function and in `words`.

    `objection` gives the reason if that is pointless.
    """

    words: str
    better: Callable[[Any], Any]
    effect: Effect = Effect.CHEAPER
    objection: Callable[[Surroundings], str | None] = lambda _: None
    keeps_steps: bool = False
    """Whether the same decisions give the same steps, which then only have another price."""


def _halved(value: int) -> int:
    return value // 2


def _doubled(value: float) -> float:
    return value * 2


FIELD_CHANGES = {
    "sync_cycles": FieldChange("halved", _halved, keeps_steps=True),
    "launch_cycles": FieldChange("halved", _halved),
    "exchange_bytes_per_cycle": FieldChange("doubled", _doubled, keeps_steps=True),
    "message_cycles": FieldChange("halved", lambda cycles: cycles / 2, keeps_steps=True),
    "data_path_bits": FieldChange("doubled", _doubled),
    "interleaved": FieldChange("on", lambda _: True),
    "link_bytes_per_cycle": FieldChange("doubled", _doubled, objection=_no_links, keeps_steps=True),
    "link_cycles": FieldChange("halved", _halved, objection=_no_links, keeps_steps=True),
    "hop_cycles": FieldChange("halved", _halved, objection=_no_links, keeps_steps=True),
    "topology": FieldChange("full", lambda _: "full", objection=_no_links),
    "bytes_per_tile": FieldChange("doubled", _doubled, Effect.FREER, _enough_memory),
    "strict": FieldChange("off", lambda _: False, Effect.FREER),
    "tiles": FieldChange("doubled", _doubled, Effect.MOVED, _limits_for_each_tile),
    "message_bytes": FieldChange("halved", _halved, Effect.FREER, _enough_memory),
    "chips": FieldChange("doubled", _doubled, Effect.MOVED, _tied_to_the_chips),
}
"""Those that need a search come in the order of their promise."""

FIELDS_LEFT_ALONE = {
    "workers": "the model has no latency for them to hide, so it would always favour fewer",
    "clock_hz": "it changes no count of cycles",
    "calibrated": "it changes the estimates, and not the machine",
}
"""The other fields of the target, each with the reason why no change of it is advised."""

_ACROSS_CHIPS = ("shard:", "each-chip")  # how the layouts begin that say which chip has what


def improvements(around: Surroundings) -> Iterator[Improvement]:
    """Every change that may help: to the constraints, then to the layouts, then to the target."""
    for name in around.constraints.given():
        arguments = constrained(around.constraints, **{name: None})
        yield Improvement("constraint", name, f"dropping {name}", arguments, Effect.FREER)
    for setting, layout in (("layout", around.layout), ("out_layout", around.out_layout)):
        if _may_be_freed(layout):
            yield Improvement("layout", setting, f"{setting} free", {setting: "free"}, Effect.MOVED)
    target = around.target
    for field, change in FIELD_CHANGES.items():
        if objection_to(field, around) is None:
            better = target.replace(**{field: change.better(getattr(target, field))})
            name = f"{field} {getattr(target, field)} -> {getattr(better, field)}".lower()
            yield Improvement("target", field, name, {"target": better}, change.effect)


def objection_to(field: str, around: Surroundings) -> str | None:
    """Why no change of this field of the target is tried, or `None` if one is."""
    if field in FIELDS_LEFT_ALONE:
        return FIELDS_LEFT_ALONE[field]
    change = FIELD_CHANGES[field]
    target = around.target
    if objection := change.objection(around):
        return objection
    try:
        better = target.replace(**{field: change.better(getattr(target, field))})
    except ValueError:
        return "it is at its limit"
    return "it can be no better" if better == target else None


def constrained(constraints: Constraints, **changes: Any) -> dict[str, Any]:
    """The argument of `plan` for the constraints with these changes."""
    return {"constraints": Constraints(**constraints.given() | changes)}


def _may_be_freed(layout: Any) -> bool:
    """A layout that says which chip has what stays: freeing it would drop the traffic between the chips."""
    each = layout.values() if isinstance(layout, Mapping) else [layout]
    texts = [one if isinstance(one, str) else "a mapping" for one in each]
    return any(text != "free" for text in texts) and not any(text.startswith(_ACROSS_CHIPS) for text in texts)
