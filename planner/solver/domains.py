"""Finds what the constraints leave for each stage, by letting CP-SAT's presolve narrow the variables."""

from itertools import pairwise
from typing import TYPE_CHECKING, Any

from ..graph.domains import ANY, UNLIMITED, Domain, PlanDomains, StageDomains
from ..layout.problem import Problem
from .constraints import constrain, stages_named
from .variables import PlanVariables, largest_values, new_variables

if TYPE_CHECKING:
    from ortools.sat.python.cp_model import CpModel, IntVar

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
    tie_stages_to_exchanges(model, plan)
    constrain(model, plan, problem)
    model.minimize(0)  # a rule's own objective would narrow too much
    solver, status = solve(model, **_NARROW_ONLY)
    if status == cp_model.INFEASIBLE:
        return None
    narrowed = [tuple(variable.domain) for variable in solver.response_proto.tightened_variables]
    return _as_domains(problem, plan, narrowed) if narrowed else PlanDomains()


def tie_stages_to_exchanges(model: "CpModel", plan: PlanVariables) -> None:
    """Adds what holds for any path: the stages in use are the first ones, and the others have no sizes."""
    for number, stage in enumerate(plan.stages, 1):
        model.add(plan.exchanges >= number).only_enforce_if(stage.used)
        model.add(plan.exchanges < number).only_enforce_if(~stage.used)
        for size, unused in ((stage.reduction_factor, 1), (stage.outputs_per_tile, 0), (stage.tiles, 0)):
            model.add(size == unused).only_enforce_if(~stage.used)
    for stage, following in pairwise(plan.stages):
        model.add_implication(following.used, stage.used)


def _as_domains(problem: Problem, plan: PlanVariables, narrowed: list[tuple[int, ...]]) -> PlanDomains:
    """The domains of the plan's variables. `narrowed` has the ends of each variable's runs, by its index."""
    largest = largest_values(problem)

    def domain(variable: "IntVar", most: int) -> Domain:
        ends = narrowed[variable.index]
        return ANY if ends in ((0, most), (1, most)) else Domain(ends)

    stages = tuple(
        StageDomains(
            factor=domain(stage.reduction_factor, largest["reduction_factor"]),
            width=domain(stage.outputs_per_tile, largest["outputs_per_tile"]),
            most_tiles=narrowed[stage.tiles.index][-1],
        )
        for stage in plan.stages
    )
    exchanges = narrowed[plan.exchanges.index]
    return PlanDomains(
        fewest_stages=exchanges[0],
        most_stages=min(exchanges[-1], UNLIMITED),
        most_temp_bytes=narrowed[plan.temp_bytes.index][-1],
        stages=stages,
    )
