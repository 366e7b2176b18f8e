"""The changes that an explanation tries: other stages for the same problem, and other problems.

Each is a name for people, and the arguments of `plan` that it replaces.
"""

from collections.abc import Callable, Iterator
from typing import Any

from ...model.target import Target
from ..analysis.naming import layout_argument, out_layout_argument
from ..layout.problem import Problem
from ..problem.constraints import Constraints, Pin
from .figures import PlanFigures

Change = tuple[str, dict[str, Any]]


def _halved(value: int) -> int:
    return value // 2


def _doubled(value: float) -> float:
    return value * 2


_BETTER_FIELDS: dict[str, Callable[[Any], Any]] = {
    "sync_cycles": _halved,
    "launch_cycles": _halved,
    "exchange_bytes_per_cycle": _doubled,
    "message_cycles": lambda cycles: cycles / 2,
    "data_path_bits": _doubled,
    "interleaved": lambda _: True,
    "workers": lambda workers: max(1, workers // 2),  # they share a pipeline, so fewer have shorter turns
}
_BETTER_LINKS: dict[str, Callable[[Any], Any]] = {
    "link_bytes_per_cycle": _doubled,
    "link_cycles": _halved,
    "hop_cycles": _halved,
    "topology": lambda _: "full",
}


def other_stages(plan: PlanFigures, problem: Problem) -> Iterator[Change]:
    """Constraints that force a stage fewer, a stage more, or another first stage."""
    constraints = problem.constraints
    exchanges = [stage for stage in plan.stages if stage.exchange]
    merging = [stage for stage in exchanges[: len(plan.fan_ins)] if stage.vertices]

    def pinned(name: str, pin: Pin) -> Change:
        others = [old for old in constraints.pins if old.stage != pin.stage]
        return f"{name} (pin {pin})", _constrained(constraints, pins=[*others, pin])

    if (fewer := len(exchanges) - 1) > 0:
        yield f"a stage fewer (max_stages {fewer})", _constrained(constraints, max_stages=fewer)
    if plan.method or problem.reduction.depth < 2 or not problem.reduction.elements:
        return
    if len(merging) != constraints.max_stages:
        width = merging[-1].outputs_per_tile if merging else None
        yield pinned("a stage more", Pin(len(merging) + 1, None if merging else 2, width))
    if not merging or any(pin.stage == 1 for pin in constraints.pins):
        return
    factor, width = merging[0].reduction_factor, merging[0].outputs_per_tile
    if len(merging) > 1:
        if factor >= 4:
            yield pinned("half the fan-in", Pin(1, factor=factor // 2))
        if 2 * factor <= (constraints.max_fan_in or problem.reduction.depth):
            yield pinned("twice the fan-in", Pin(1, factor=2 * factor))
    elif 2 * width <= problem.reduction.outputs:
        yield pinned("fewer tiles", Pin(1, width=2 * width))


def cheaper_targets(target: Target) -> Iterator[Change]:
    """Targets with one cost halved or one rate doubled. The same decisions can be counted on them."""
    for name, better in (_BETTER_FIELDS | (_BETTER_LINKS if target.chips > 1 else {})).items():
        yield from _with_field(target, name, better(getattr(target, name)))


def more_freedom(plan: PlanFigures, problem: Problem) -> Iterator[Change]:
    """Changes that only a new search can use, the most promising first."""
    target = problem.target
    for name in problem.constraints.given():
        yield f"dropping {name}", _constrained(problem.constraints, **{name: None})
    if layout_argument(problem) != "free" and problem.reduction.elements:
        yield "layout free", {"layout": "free"}
    if out_layout_argument(problem) != "free":
        yield "out_layout free", {"out_layout": "free"}
    if plan.rounds > 1 or 2 * plan.peak_bytes > target.bytes_per_tile:
        yield from _with_field(target, "bytes_per_tile", 2 * target.bytes_per_tile)
    yield from _with_field(target, "strict", False)
    if not isinstance(problem.constraints.max_temp_bytes, tuple):
        yield from _with_field(target, "tiles", 2 * target.tiles)


def kind_of(arguments: dict[str, Any]) -> str:
    """Whether a change is to the `target`, a `constraint` or a `layout`."""
    return "target" if "target" in arguments else "constraint" if "constraints" in arguments else "layout"


def _with_field(target: Target, name: str, value: Any) -> Iterator[Change]:
    """Nothing if the field has that value already, or may not have it."""
    try:
        changed = target.replace(**{name: value})
    except ValueError:
        return
    if changed != target:
        yield f"{name} {getattr(target, name)} -> {getattr(changed, name)}".lower(), {"target": changed}


def _constrained(constraints: Constraints, **changes: Any) -> dict[str, Any]:
    return {"constraints": Constraints(**constraints.given() | changes)}
