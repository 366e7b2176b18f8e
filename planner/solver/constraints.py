"""What a plan's variables must meet. To add a constraint, add a function to `CONSTRAINTS`.

The same functions constrain the solver's choice, narrow the graph before it grows, and check a plan once it
has been counted.
"""

from typing import TYPE_CHECKING

from ..layout.problem import Problem
from .variables import PlanVariables

if TYPE_CHECKING:
    from ortools.sat.python.cp_model import CpModel


def limit_stages(model: "CpModel", plan: PlanVariables, problem: Problem) -> None:
    """There are at most `max_stages` exchanges."""
    if problem.constraints.max_stages is not None:
        model.add(plan.exchanges <= problem.constraints.max_stages)


def limit_fan_in(model: "CpModel", plan: PlanVariables, problem: Problem) -> None:
    """No stage has a factor over `max_fan_in`."""
    if not problem.constraints.max_fan_in:
        return
    for stage in plan.stages:
        model.add(stage.reduction_factor <= problem.constraints.max_fan_in)


def keep_pins(model: "CpModel", plan: PlanVariables, problem: Problem) -> None:
    """A pinned stage exists, and has that factor and width."""
    for pin in problem.constraints.pins:
        stage = plan.stages[pin.stage - 1]
        model.add(stage.used == 1)
        for variable, value in ((stage.reduction_factor, pin.factor), (stage.outputs_per_tile, pin.width)):
            if value is not None:
                model.add(variable == value)


def limit_memory(model: "CpModel", plan: PlanVariables, problem: Problem) -> None:
    """The fullest tile's temporaries fit on some tile. The exact count then looks at each tile."""
    model.add(plan.temp_bytes <= int(problem.room.max()))


def apply_rule(model: "CpModel", plan: PlanVariables, problem: Problem) -> None:
    """The plan meets whatever the user's rule adds to the model."""
    from ortools.sat.python.cp_model import BoundedLinearExpression

    rule = problem.constraints.rule
    if rule is not None and isinstance(rule(model, plan), BoundedLinearExpression):
        raise ValueError("the rule returned a comparison, which constrains nothing; pass it to model.add")


CONSTRAINTS = (limit_stages, limit_fan_in, keep_pins, limit_memory, apply_rule)


def constrain(model: "CpModel", plan: PlanVariables, problem: Problem) -> None:
    """Adds every constraint of the problem."""
    for constraint in CONSTRAINTS:
        constraint(model, plan, problem)


def stages_named(problem: Problem) -> int:
    """How many stages the constraints may speak of. A rule sees one more than a round can have."""
    constraints = problem.constraints
    by_rule = problem.effort.stages + 1 if constraints.rule else 0
    return max([by_rule, *(pin.stage for pin in constraints.pins)])
