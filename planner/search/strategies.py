"""The search for one strategy's plan, and the reason if it has none."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ...vertices.counting import ceil_div
from ..graph.domains import UNLIMITED
from ..graph.space import SearchSpace
from ..layout.problem import Problem
from ..problem.constraints import Constraints
from ..solver.domains import domains_of
from ..starts.cache import PrefixCache
from ..strategies.base import FixedStages, Strategy
from ..support.clock import OutOfTime
from ..support.errors import NoPlanError, OutOfTimeError
from .best import result_in_time, search_best
from .chains import search_chain
from .fixed_stages import Route, built_in_routes, follow, users_routes, users_situation
from .incumbent import Incumbent, SearchResult, violations


def search_strategy(strategy: Strategy, starts: PrefixCache) -> SearchResult:
    """The strategy's plan on a settled layout. Raises `NoPlanError` with the reason if it has none."""
    problem = starts.problem
    if not problem.reduction.elements:
        return search_best(starts)
    try:
        situation = users_situation(starts) if strategy.function else None
        answer = (situation and strategy.advise(situation)) or FixedStages.of([])
        with suppress(_NoFit):
            return _search(strategy, answer, starts)
        broken = _limits_broken(strategy, answer, problem)
    except (OutOfTime, OutOfTimeError):
        raise OutOfTimeError(f"no plan for strategy {strategy.name} was found in time") from None
    if situation and not broken:
        depth = problem.reduction.depth if answer.start == "raw" else situation.depth
        if (left := ceil_div(depth, math.prod(factor for factor, _ in answer.stages))) > 1:
            raise ValueError(
                f"the factors of strategy {strategy.name} leave {left} of the {depth} partials of an output"
            )
    reason = "; ".join(broken.values()) or "its start is not possible, or it takes too many transfers"
    raise NoPlanError(f"strategy {strategy.name} does not fit: {reason}", tuple(broken))


class _NoFit(Exception):
    """The strategy has no plan, and the reason is still to be found."""


def _limits_broken(strategy: Strategy, answer: FixedStages, problem: Problem) -> dict[str, str]:
    """The constraints that the strategy's plan breaks, if it has one when it is planned without them."""
    loose = replace(
        problem, constraints=Constraints(use_tiles=problem.constraints.use_tiles), ceiling=UNLIMITED
    )
    try:
        found = _search(strategy, answer, PrefixCache(loose))
    except _NoFit:
        return {}
    return violations(replace(found.program, problem=problem))


def _search(strategy: Strategy, answer: FixedStages, starts: PrefixCache) -> SearchResult:
    """The strategy's plan. `answer` has the stages of a user's strategy. Raises `_NoFit` without one."""
    routes: list[Route] = []

    def search(incumbent: Incumbent) -> None:
        if (domains := domains_of(starts.problem)) is None:
            return
        space = SearchSpace(starts.problem, domains)
        if strategy.ring:
            search_chain(incumbent, starts, replace(space, only_ring=True))
        elif strategy.function is None:
            routes.extend(built_in_routes([strategy], starts, space, UNLIMITED))
        else:
            _offer_exact_match(incumbent, starts, answer)
            routes.extend(users_routes(answer, starts, space, incumbent.limit))
        follow(incumbent, starts, space, routes)

    try:
        found = result_in_time(Incumbent(starts.problem), search)
    except OutOfTimeError:
        raise
    except NoPlanError:
        raise _NoFit from None
    for prefix, fixed in routes:
        if prefix.decisions.start == found.decisions.start and fixed.estimate is not None:
            return replace(found, estimate=prefix.program.cycles + fixed.estimate)
    return found


def _offer_exact_match(incumbent: Incumbent, starts: PrefixCache, answer: FixedStages) -> None:
    """Offers the best of all plans that report just these fan-ins, so that a plan's own give that plan.

    Its kernels may leave several rows, and so its factors need not multiply to the depth.
    """
    problem = starts.problem
    stages = [stage for stage in answer.stages if stage != (1, None)]
    if answer.start is not None or answer.direct is not None or len(stages) > problem.effort.stages:
        return
    users_rule = problem.constraints.rule

    def rule(model: Any, plan: Any) -> object:
        for stage, (factor, width) in zip(plan.stages, stages, strict=False):
            model.add(stage.reduction_factor == factor)
            model.add(stage.used == 1 if width is None else stage.outputs_per_tile == width)
        for stage in plan.stages[len(stages) :]:
            model.add(stage.reduction_factor == 1)
        return users_rule and users_rule(model, plan)

    pinned = replace(problem, constraints=replace(problem.constraints, rule=rule))
    with suppress(NoPlanError):
        found = search_best(PrefixCache(pinned, block=starts.block))
        incumbent.offer(found.decisions, replace(found.program, problem=problem))
