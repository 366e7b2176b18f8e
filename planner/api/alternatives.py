"""The other stages that an explanation tries for the same problem, to find its runners-up.

Each is a name for people, and the arguments of `plan` that it replaces.
"""

from collections.abc import Iterator
from typing import Any

from ..layout.problem import Problem
from ..problem.constraints import Pin
from .figures import PlanFigures
from .improvements import constrained

Change = tuple[str, dict[str, Any]]


def other_stages(plan: PlanFigures, problem: Problem) -> Iterator[Change]:
    """Constraints that force a stage fewer, a stage more, or another first stage."""
    constraints = problem.constraints
    exchanges = [stage for stage in plan.stages if stage.exchange]
    merging = [stage for stage in exchanges[: len(plan.fan_ins)] if stage.vertices]

    def pinned(name: str, pin: Pin) -> Change:
        others = [old for old in constraints.pins if old.stage != pin.stage]
        return f"{name} (pin {pin})", constrained(constraints, pins=[*others, pin])

    if (fewer := len(exchanges) - 1) > 0:
        yield f"a stage fewer (max_stages {fewer})", constrained(constraints, max_stages=fewer)
    if plan.method or problem.reduction.depth < 2 or not problem.reduction.elements:
        return
    if len(merging) != constraints.max_stages:
        width = merging[-1].outputs_per_tile if merging else None
        yield pinned("a stage more", Pin(len(merging) + 1, None if merging else 2, width))
    if not merging or any(pin.stage == 1 for pin in constraints.pins):
        return
    factor = merging[0].reduction_factor
    width = merging[0].outputs_per_tile
    if len(merging) > 1:
        if factor >= 4:
            yield pinned("half the fan-in", Pin(1, factor=factor // 2))
        if 2 * factor <= (constraints.max_fan_in or problem.reduction.depth):
            yield pinned("twice the fan-in", Pin(1, factor=2 * factor))
    elif 2 * width <= problem.reduction.outputs:
        yield pinned("fewer tiles", Pin(1, width=2 * width))
