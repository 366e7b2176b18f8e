"""Variables for plans that have been counted exactly: to check one, or to let another model choose one."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..builder.program import Program
from ..graph.arcs import Arcs, StageSizes
from ..graph.prefixes import exact_sizes
from ..layout.problem import Problem
from .constraints import constrain, stages_named
from .variables import PathChoice, PlanVariables, new_variables, tie_to_paths

if TYPE_CHECKING:
    from ortools.sat.python.cp_model import CpModel


def counted(program: Program) -> tuple[Arcs, StageSizes]:
    """A whole plan as one arc from the root to the end."""
    temp_bytes = program.temporary_bytes.max()
    arc = Arcs.of(1, cycles=program.cycles, data_bytes=temp_bytes, exchanges=len(program.moves))
    return arc, exact_sizes(program.moves, 0)


def choose_one(
    model: "CpModel", problem: Problem, plans: Sequence[tuple[Arcs, StageSizes]]
) -> tuple[PlanVariables, PathChoice]:
    """Adds variables that take the values of one of the `counted` plans, under the problem's constraints."""
    arcs = Arcs.concat(arc for arc, _ in plans)
    sizes = StageSizes.concat(sizes.replace(arc=n) for n, (_, sizes) in enumerate(plans))
    choice = PathChoice(model, arcs, sizes)
    variables = new_variables(model, problem, max(stages_named(problem), int(np.max(arcs.exchanges))))
    tie_to_paths(model, variables, [choice])
    model.add(variables.cycles == choice.total(arcs.cycles))
    constrain(model, variables, problem)
    return variables, choice


def meets_constraints(program: Program) -> bool:
    """Whether the program's exact figures meet every constraint on the variables."""
    from ortools.sat.python import cp_model

    from ...model.solving import solve

    model = cp_model.CpModel()
    choose_one(model, program.problem, [counted(program)])
    return solve(model, stop_after_first_solution=True)[1] in (cp_model.OPTIMAL, cp_model.FEASIBLE)
