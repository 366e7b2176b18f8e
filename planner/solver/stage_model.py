"""The CP-SAT model that chooses the stages of every plan: one path through each of some stage graphs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ..graph.stage_graph import StageGraph
from ..layout.problem import Problem
from ..support.clock import check_clock, seconds_left
from ..support.tables import Ints
from .constraints import constrain, stages_named
from .objective import TIES, share_memory, share_tiles, side_by_side, tie_breaker
from .variables import PathChoice, PlanVariables, new_variables, spell_out_factors, tie_to_paths

_FEW_ARCS = 200  # a path through so many is found in milliseconds
_MANY_PATHS = 8  # side by side; with more, presolve saves far more time than it takes
# The model is a flow, whose relaxation is nearly exact: solve that at once, and skip what would delay it.
_PARAMETERS = {
    "cp_model_probing_level": 0,
    "symmetry_level": 0,
    "linearization_level": 2,
    "add_lp_constraints_lazily": False,
    "root_lp_iterations": 100_000,
}


class Solution(NamedTuple):
    """Each graph's path as its arcs in order, and the model's cycles."""

    paths: list[Ints]
    cycles: int


class StageModel:
    """A model of `reductions`, each given as its problem and a graph for each of its groups of outputs.

    One graph is a chain of stages. Several run side by side: their stages share syncs, and divide the tiles.
    The variables of a plan of several `rounds` describe its first, so a rule has to wait for the exact count.
    """

    def __init__(self, reductions: Sequence[tuple[Problem, Sequence[StageGraph]]], rounds: int = 1) -> None:
        from ortools.sat.python import cp_model

        model = self.model = cp_model.CpModel()
        self.paths: list[PathChoice] = []
        self.variables: list[PlanVariables] = []
        self.gave_up = False
        """Whether the latest `solve` ran out of work without any solution."""
        self.cut_short = False
        """Whether it ran out of work before it had proved its answer."""
        for problem, graphs in reductions:
            self._add_reduction(problem, graphs, rounds)

        problem, _ = reductions[0]
        paths = self.paths
        self.brief = len(paths) == 1 and len(paths[0].arcs) <= _FEW_ARCS and not problem.constraints.rule
        share_memory(model, problem, paths)
        if len(paths) == 1:
            self.cycles = paths[0].total(paths[0].arcs.cycles)
        else:
            share_tiles(model, problem, paths)
            self.cycles = side_by_side(model, problem, paths, one_input=len(reductions) == 1)
        for variables in self.variables:
            model.add(variables.cycles == self.cycles)
        ties = sum(path.total(tie_breaker(path.arcs)) for path in paths)
        model.minimize(self.cycles * TIES * len(paths) + ties)

    def _add_reduction(self, problem: Problem, graphs: Sequence[StageGraph], rounds: int) -> None:
        """Adds a path through each of the reduction's graphs, its variables, and its constraints."""
        model = self.model
        if rounds > 1:
            problem = replace(problem, constraints=replace(problem.constraints, rule=None))
        paths = [PathChoice(model, graph.arcs, graph.stage_sizes(one_round=rounds == 1)) for graph in graphs]
        stages = max(stages_named(problem), *(int(path.sizes.number.max(initial=0)) for path in paths))
        variables = new_variables(model, problem, stages)
        tie_to_paths(model, variables, paths)
        if problem.constraints.rule is not None and len(paths) == 1:
            spell_out_factors(model, variables, paths[0])
        constrain(model, variables, problem)
        self.paths += paths
        self.variables.append(variables)

    def solve(self, work: float) -> Solution | None:
        """The best solution that `work` finds, in the units of `Effort.counting`, or `None`."""
        from ortools.sat.python import cp_model

        from ...model.solving import solve

        solver, status = solve(
            self.model,
            seconds_left(),
            brief=self.brief,
            max_deterministic_time=work / 100,
            cp_model_presolve=len(self.paths) > _MANY_PATHS,
            **_PARAMETERS,
        )
        self.gave_up = status == cp_model.UNKNOWN
        self.cut_short = status in (cp_model.UNKNOWN, cp_model.FEASIBLE)
        if status not in (cp_model.OPTIMAL, cp_model.FEASIBLE):
            check_clock()
            return None
        return Solution([path.path(solver) for path in self.paths], int(solver.value(self.cycles)))

    def forbid(self, chosen: Sequence[Ints]) -> None:
        """Rules out the solutions that take all of these paths."""
        pairs = zip(self.paths, chosen, strict=True)
        self.model.add_bool_or([~path.taken[arc] for path, arcs in pairs for arc in arcs])
