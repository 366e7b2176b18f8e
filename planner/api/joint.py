"""Plans independent reductions to run together."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ...vertices.counting import listed
from ..layout.problem import make_problem
from ..lowering.joint import JointProgram, in_turn, side_by_side
from ..problem.constraints import Constraints
from ..problem.reduction import Reduction
from ..problem.targets import TargetSpec, resolve_target
from ..search.joint import divided
from ..search.walks import Found, Incumbent, OutOfTime
from ..support.errors import DoesNotFitError, NoPlanError
from ..support.limits import MAX_JOINT, require_within
from .joint_results import JointPlan
from .planning import NO_CONSTRAINTS, Planning, deadline_of


def plan_jointly(
    reductions: Iterable[Reduction],
    target: TargetSpec = "mk2",
    layout: Any = "linear",
    out_layout: Any = "free",
    constraints: Constraints = NO_CONSTRAINTS,
    time_limit: float | None = None,
    *,
    layouts: Sequence[Any] | None = None,
    out_layouts: Sequence[Any] | None = None,
) -> JointPlan:
    """One plan for all `reductions`, never slower than running them in turn if that fits.

    `layouts` and `out_layouts` give each its own. The constraints hold for all together.
    """
    reductions = listed("the reductions", reductions)
    chip, deadline, count = resolve_target(target), deadline_of(time_limit), len(reductions)
    starts, ends = (
        [layout] * count if layouts is None else listed("layouts", layouts),
        [out_layout] * count if out_layouts is None else listed("out_layouts", out_layouts),
    )
    if not count or len(starts) != count or len(ends) != count:
        raise ValueError("a joint plan needs at least one reduction, and a layout for each")
    require_within("reductions in a joint plan", count, MAX_JOINT)
    problems = [
        make_problem(*one, constraints) for one in zip(reductions, [chip] * count, starts, ends, strict=True)
    ]
    alone = [Planning(problem, deadline) for problem in problems]
    bests = [planning.plan() for planning in alone]
    inputs = sum(_found(planning).program.problem.input_bytes for planning in alone)
    if (most := int(np.max(inputs))) > chip.bytes_per_tile:
        raise DoesNotFitError(
            f"together the inputs put {most:,} bytes on a tile, which has {chip.bytes_per_tile:,}",
            ("layout",),
        )

    best, complete = _search(alone, deadline)
    if best is None:  # give each an equal share of what the inputs leave
        limit = np.minimum(
            chip.bytes_per_tile - inputs, np.min([problem.room for problem in problems], axis=0)
        )
        shared = Constraints(**{**constraints.given(), "max_temp_bytes": (limit // count).tolist()})
        with suppress(NoPlanError):
            best, complete = _search(
                [Planning(replace(s, constraints=shared), deadline) for s in problems], deadline, constraints
            )
    if best is None:
        raise NoPlanError(
            "each reduction has a plan, but none was found in which they fit on the tiles together",
            ("memory",),
        )
    status = "complete" if complete and all(one.status == "complete" for one in bests) else "stopped"
    return JointPlan(status, max(one.lower_bound for one in bests), sum(one.cycles for one in bests), best)


def _found(planning: Planning) -> Found:
    found = planning.best().found
    assert found is not None
    return found


def _search(
    alone: Sequence[Planning], deadline: float | None, constraints: Constraints | None = None
) -> tuple[JointProgram | None, bool]:
    """The best of the candidates that fit, and whether there was time for them all."""
    programs, limits = (
        [_found(planning).program for planning in alone],
        constraints or alone[0].problem.constraints,
    )
    candidates, complete = [in_turn(programs), side_by_side(programs)], False
    with suppress(OutOfTime):
        candidates += (
            side_by_side(members)
            for members in divided(
                [(one.starts, _found(one)) for one in alone], Incumbent(alone[0].problem, deadline)
            )
        )
        complete = True
    return min(
        (one for one in candidates if one.meets(limits)), key=lambda one: one.cycles, default=None
    ), complete
