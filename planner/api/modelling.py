"""Puts the whole planner inside a CP-SAT model of the user's own."""

from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Real
from typing import TYPE_CHECKING, Any, cast

from ..analysis.naming import Subject, kind_of_subject
from ..lowering.lower import build
from ..problem.constraints import Constraints
from ..problem.effort import DEFAULT_EFFORT, EffortSpec
from ..problem.targets import TargetSpec
from ..search.incumbent import SearchResult
from ..search.menu import menu_of
from ..solver.counted import choose_one, counted
from ..solver.variables import PlanVariables
from ..support.values import shown
from .planning import NO_CONSTRAINTS
from .results import Plan
from .searches import Planning, problem_of

if TYPE_CHECKING:
    from ortools.sat.python.cp_model import CpModel, CpSolver

_MOST_WITHIN = 1e6  # it keeps the limit on cycles finite where `within` is infinity


@dataclass(frozen=True, eq=False)
class ModelledPlan(PlanVariables):
    """The variables of a plan in the user's model. In a solution they have that plan's exact figures.

    `limits_hit` names the effort limits that left plans out of the model.
    """

    limits_hit: tuple[str, ...]
    _chosen: Callable[["CpSolver"], Plan] = field(repr=False)

    def plan(self, solver: "CpSolver") -> Plan:
        """The plan in the solver's solution."""
        return self._chosen(solver)


def model_plan(
    model: "CpModel",
    reduction: Subject,
    target: TargetSpec = "mk2",
    layout: Any = "linear",
    out_layout: Any = None,
    constraints: Constraints = NO_CONSTRAINTS,
    within: float = 1.5,
    effort: EffortSpec = DEFAULT_EFFORT,
) -> ModelledPlan:
    """Adds to `model` a choice among the plans that take at most `within` times the best one's cycles.

    It sets no objective. Raises `NoPlanError` if there is no plan at all.

    >>> from ortools.sat.python import cp_model
    >>> from tilereduce.planner import Reduction
    >>> model, solver = cp_model.CpModel(), cp_model.CpSolver()
    >>> variables = model_plan(model, Reduction((8, 4), 0, dtype="float"), layout="partials", within=2)
    >>> _ = model.add(variables.stages[0].reduction_factor == 4)
    >>> _ = solver.solve(model)
    >>> variables.plan(solver).stages[0].reduction_factor
    4
    """
    from ortools.sat.python import cp_model

    if not isinstance(model, cp_model.CpModel):
        raise ValueError(f"the model must be a CpModel, not {shown(model)}")
    if isinstance(within, bool) or not isinstance(within, Real) or not cast(float, within) >= 1:
        raise ValueError(f"within must be a number of at least 1, not {shown(within)}")
    problem = problem_of(reduction, target, layout, out_layout, constraints, effort)
    if problem.is_composite:
        raise ValueError(f"model_plan takes plain reductions, and {kind_of_subject(problem)}")
    planning = Planning(problem)
    best = planning.best()
    limit = int(min(within, _MOST_WITHIN) * best.program.cycles)
    decisions = []
    figures = []
    for found in menu_of(planning.starts, best, limit):  # their programs are too large to keep
        decisions.append(found.decisions)
        figures.append(counted(found.program))
    limits_hit = found.limits_hit  # the last plan has those of the whole menu
    variables, choice = choose_one(model, problem, figures)

    def chosen(solver: "CpSolver") -> Plan:
        try:
            solved = solver.response_proto.status in (cp_model.OPTIMAL, cp_model.FEASIBLE)
        except RuntimeError:
            solved = False
        if not solved:
            raise ValueError("the solver has no solution; solve the model, and check its status, first")
        taken = decisions[int(choice.path(solver)[0])]
        result = SearchResult(taken, build(problem, taken), limits_hit=limits_hit)
        return Plan.of(planning.as_plan("model", result))

    return ModelledPlan(**vars(variables), limits_hit=limits_hit, _chosen=chosen)
