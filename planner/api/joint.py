"""Plans independent reductions and formulas to run together."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ...model.target import Target
from ...vertices.counting import listed
from ..analysis.naming import Subject
from ..layout.posing import make_problem
from ..layout.problem import Problem
from ..problem.constraints import Constraints
from ..problem.effort import DEFAULT_EFFORT, EffortSpec
from ..problem.targets import TargetSpec, resolve_target
from ..search.incumbent import SearchResult
from ..search.joint import search_jointly
from ..support.clock import time_limited
from ..support.digests import digest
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
    effort: EffortSpec = DEFAULT_EFFORT,
) -> JointPlan:
    """One plan for all `reductions`, never slower than running them in turn if that fits.

    `layouts` and `out_layouts` give each its own. The constraints hold for all together, except that
    pins and a rule hold for each.
    """
    reductions = listed("the reductions", reductions)
    chip = resolve_target(target)
    count = len(reductions)
    layouts = [layout] * count if layouts is None else listed("layouts", layouts)
    out_layouts = [out_layout] * count if out_layouts is None else listed("out_layouts", out_layouts)
    if not count or len(layouts) != count or len(out_layouts) != count:
        raise ValueError("a joint plan needs at least one reduction, and a layout for each")
    require_within("reductions in a joint plan", count, MAX_JOINT)
    problems = member_problems(zip(reductions, layouts, out_layouts, strict=True), chip, constraints, effort)
    with time_limited(time_limit):
        return plan_together(problems, known={})


def member_problems(
    members: Iterable[tuple[Subject, Any, Any]], target: Target, constraints: Constraints, effort: EffortSpec
) -> list[Problem]:
    """The problem of each reduction with its `layout` and `out_layout`. Equal members share one."""
    posed: dict[str, Problem] = {}
    problems = []
    for reduction, layout, out_layout in members:
        key = digest(reduction, layout, out_layout)
        if key not in posed:
            posed[key] = make_problem(reduction, target, layout, out_layout, constraints, effort)
        problems.append(posed[key])
    return problems


def plan_together(problems: Sequence[Problem], known: Mapping[Problem, SearchResult]) -> JointPlan:
    """The joint plan of these problems. Those whose best plan alone is `known` are not searched for it."""
    constraints = problems[0].constraints
    alone = _for_each(problems, lambda problem: Planning(problem, known.get(problem)))
    memory = problems[0].target.bytes_per_tile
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
            smaller = _for_each(problems, lambda problem: Planning(replace(problem, constraints=shared)))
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
    return JointPlan(status, tuple(problems), in_turn, best, limits_hit)


def _for_each(problems: Sequence[Problem], searches: Callable[[Problem], Planning]) -> list[Planning]:
    """The searches of each problem. A problem that recurs is searched once."""
    of_problem = {problem: searches(problem) for problem in set(problems)}
    return [of_problem[problem] for problem in problems]
