"""Finds what the constraints leave for each stage, by letting CP-SAT's presolve narrow the variables."""

from itertools import pairwise
from typing import Any

from ..graph.domains import ANY, UNLIMITED, Domain, PlanDomains, StageDomains
from ..layout.problem import Problem
from .constraints import constrain, stages_named
from .variables import largest_values, new_variables

_NARROW_ONLY: dict[str, Any] = {
    "stop_after_presolve": True,
    "fill_tightened_domains_in_response": True,
    "keep_all_feasible_solutions_in_presolve": True,
    "symmetry_level": 0,
}


def domains_of(problem: Problem) -> PlanDomains | None:
    """The values that are left, or `None` if the constraints contradict each other.

    Every plan that meets the constraints lies within them, so a graph may leave out all else.
    """
    if not problem.constraints.given().keys() - {"use_tiles", "max_temp_bytes"}:  # these are in the problem
        return PlanDomains()
    from ortools.sat.python import cp_model

    from ...model.solving import solve

    model = cp_model.CpModel()
    plan = new_variables(model, problem, max(stages_named(problem), problem.effort.stages + 1))
    for number, stage in enumerate(plan.stages, 1):
        model.add(plan.exchanges >= number).only_enforce_if(stage.used)
        model.add(plan.exchanges < number).only_enforce_if(~stage.used)
        for size, unused in ((stage.reduction_factor, 1), (stage.outputs_per_tile, 0), (stage.tiles, 0)):
            model.add(size == unused).only_enforce_if(~stage.used)
    for stage, following in pairwise(plan.stages):
        model.add_implication(following.used, stage.used)
    constrain(model, plan, problem)
    model.minimize(0)  # a rule's own objective would narrow too much
    solver, status = solve(model, **_NARROW_ONLY)
    if status == cp_model.INFEASIBLE:
        return None
    response, largest = solver.response_proto, largest_values(problem)
    narrowed = [tuple(variable.domain) for variable in response.tightened_variables]
    if not narrowed:
        return PlanDomains()

    def domain(variable: Any, most: int) -> Domain:
        ends = narrowed[variable.index]
        return ANY if ends in ((0, most), (1, most)) else Domain(ends)

    stages = tuple(
        StageDomains(
            domain(stage.reduction_factor, largest["reduction_factor"]),
            domain(stage.outputs_per_tile, largest["outputs_per_tile"]),
            narrowed[stage.tiles.index][-1],
        )
        for stage in plan.stages
    )
    exchanges, temp_bytes = narrowed[plan.exchanges.index], narrowed[plan.temp_bytes.index]
    return PlanDomains(exchanges[0], min(exchanges[-1], UNLIMITED), temp_bytes[-1], stages)
