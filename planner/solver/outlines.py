"""Finds factors that a user's rule allows, without any stage graph.

A beam keeps the stages that promise the fewest cycles, and knows nothing of a rule that relates stages to
each other. So a graph may have thousands of paths, and none that meets the rule. This model has only the
plan's variables, the depth that each stage leaves, and a rough cost. Its solutions say where to look.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ...vertices.counting import ceil_div
from ..layout.problem import Problem
from ..support.clock import check_clock, seconds_left
from .constraints import constrain, stages_named
from .domains import tie_stages_to_exchanges
from .variables import PlanVariables, new_variables

if TYPE_CHECKING:
    from ortools.sat.python.cp_model import CpModel

_STAGE_OVERHEAD = 200  # about the cycles of a short pass, which every stage has besides its sync
_ROW_CYCLES = 2  # about what it takes to receive and add one more row of a few outputs
_MOST_WORK = 0.1  # for one outline, in CP-SAT's deterministic seconds


def outlines(problem: Problem, depth: int, columns: int) -> Iterator[tuple[int, ...]]:
    """Factors that reduce `depth` rows of so many `columns` and meet the constraints, the likeliest first."""
    from ortools.sat.python import cp_model

    from ...model.solving import solve

    model = cp_model.CpModel()
    plan = new_variables(model, problem, stages_named(problem))
    tie_stages_to_exchanges(model, plan)
    constrain(model, plan, problem)
    model.minimize(_rough_cycles(model, plan, problem, depth, columns))
    variables = [stage.reduction_factor for stage in plan.stages]
    while True:
        check_clock()
        solver, status = solve(model, seconds_left(), max_deterministic_time=_MOST_WORK)
        if status not in (cp_model.OPTIMAL, cp_model.FEASIBLE):
            return
        factors = [solver.value(variable) for variable in variables]
        merging = max(number for number, factor in enumerate(factors, 1) if factor > 1)
        yield tuple(factors[:merging])
        model.add_forbidden_assignments(variables[:merging], [factors[:merging]])


def _rough_cycles(model: "CpModel", plan: PlanVariables, problem: Problem, depth: int, columns: int) -> Any:
    """Has the stages reduce `depth` rows to one, and returns a guess at their cycles.

    A tile gathers its factor's rows of a few outputs, or its share of all that is left if that is more.
    """
    tiles = len(problem.tiles)
    most_stages = depth.bit_length() + 1  # as many as pairs take, and one that merges nothing
    cycles: Any = (problem.target.sync_cycles + _STAGE_OVERHEAD) * plan.exchanges
    left: Any = depth
    for stage in plan.stages[:most_stages]:
        factor = stage.reduction_factor
        model.add(factor <= left)
        gathering = model.new_int_var(0, depth * max(_ROW_CYCLES, int(ceil_div(columns, tiles))), "")
        model.add(gathering >= _ROW_CYCLES * factor)
        model.add(gathering * tiles >= columns * left)
        cycles += gathering
        bands_but_one = model.new_int_var(0, depth - 1, "")
        model.add_division_equality(bands_but_one, left - 1, factor)
        left = bands_but_one + 1
    model.add(left == 1)
    for stage in plan.stages[most_stages:]:
        model.add(stage.reduction_factor == 1)
    return cycles
