"""Plans independent reductions and formulas to run together."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ...vertices.counting import listed
from ..analysis.bound import joint_lower_bound
from ..analysis.naming import Subject
from ..layout.posing import make_problem
from ..layout.problem import Problem
from ..problem.constraints import Constraints
from ..problem.effort import DEFAULT_EFFORT, Effort
from ..problem.targets import TargetSpec, resolve_target
from ..search.joint import search_jointly
from ..support.clock import time_limited
from ..support.errors import DoesNotFitError, NoPlanError
from ..support.limits import MAX_JOINT, require_within
from .joint_results import JointPlan
from .planning import NO_CONSTRAINTS
from .searches import Planning


def plan_jointly(
    reductions: Iterable[Subject],
    target: TargetSpec = "mk2",
    layout: Any = "linear",
    out_layout: Any = None,
    constraints: Constraints = NO_CONSTRAINTS,
    time_limit: float | None = None,
    *,
    layouts: Sequence[Any] | None = None,
    out_layouts: Sequence[Any] | None = None,
    effort: Effort = DEFAULT_EFFORT,
) -> JointPlan:
    """One plan for all `reductions`, never slower than running them in turn if that fits.

    `layouts` and `out_layouts` give each its own. The constraints hold for all together, except that
    pins and a rule hold for each.
    """
    reductions = listed("the reductions", reductions)
    chip, count = resolve_target(target), len(reductions)
    starts, ends = (
        [layout] * count if layouts is None else listed("layouts", layouts),
        [out_layout] * count if out_layouts is None else listed("out_layouts", out_layouts),
    )
    if not count or len(starts) != count or len(ends) != count:
        raise ValueError("a joint plan needs at least one reduction, and a layout for each")
    require_within("reductions in a joint plan", count, MAX_JOINT)
    problems = [
        make_problem(*one, constraints, effort)
        for one in zip(reductions, [chip] * count, starts, ends, strict=True)
    ]
    with time_limited(time_limit):
        return _plan_together(problems, constraints)


def _plan_together(problems: Sequence[Problem], constraints: Constraints) -> JointPlan:
    alone, memory = [Planning(problem) for problem in problems], problems[0].target.bytes_per_tile
    bests = [planning.best() for planning in alone]
    inputs = sum(found.program.problem.input_bytes for found in bests)
    if (most := int(np.max(inputs))) > memory:
        raise DoesNotFitError(
            f"together the inputs put {most:,} bytes on a tile, which has {memory:,}", ("layout",)
        )

    best, complete, limits_hit = search_jointly([(one.starts, one.best()) for one in alone], constraints)
    if best is None:  # give each an equal share of what the inputs leave
        room = np.minimum(memory - inputs, np.min([problem.room for problem in problems], axis=0))
        shared = replace(constraints, max_temp_bytes=(room // len(problems)).tolist())
        with suppress(NoPlanError):
            smaller = [Planning(replace(problem, constraints=shared)) for problem in problems]
            best, complete, limits_hit = search_jointly(
                [(one.starts, one.best()) for one in smaller], constraints
            )
    if best is None:
        raise NoPlanError(
            "each reduction has a plan, but none was found in which they fit on the tiles together",
            ("memory",),
        )
    status = "complete" if complete and all(found.complete for found in bests) else "stopped"
    limits_hit = tuple(sorted(set(limits_hit).union(*(found.limits_hit for found in bests))))
    in_turn = sum(found.program.cycles for found in bests)
    with time_limited(None):
        return JointPlan(status, joint_lower_bound(problems), in_turn, best, limits_hit)
