"""The CP-SAT model that chooses stages: one path through each of several stage graphs that share the chip."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..graph.arcs import END, ROOT
from ..graph.growth import StageGraph
from ..layout.problem import Problem
from ..lowering.program import exchange_cycles
from ..support.tables import Ints, Mask

# The model is a flow, whose relaxation is nearly exact: solve that at once, and skip what would delay it.
_PARAMETERS = {
    "cp_model_presolve": False,
    "cp_model_probing_level": 0,
    "symmetry_level": 0,
    "linearization_level": 2,
    "add_lp_constraints_lazily": False,
    "root_lp_iterations": 100_000,
}
_TIES = 1 << 12  # a cycle outweighs all the tie-breakers of a path


class StageModel:
    """A Boolean per arc, tied to integers for each stage's inputs per tile and reduction factor.

    The graphs run side by side: their stages share syncs, and the tiles of a level are divided among them.
    With `shared_start`, they are groups of one reduction, whose start is paid once.
    """

    def __init__(self, problem: Problem, graphs: Sequence[StageGraph], shared_start: bool = False) -> None:
        from ortools.sat.python import cp_model

        self._sum = cp_model.LinearExpr.weighted_sum
        self.problem, self.graphs, self.model = problem, graphs, cp_model.CpModel()
        self.taken = [[self.model.new_bool_var("") for _ in range(len(graph.arcs))] for graph in graphs]
        self.levels = max(int(graph.arcs.level.max()) for graph in graphs)
        self.inputs_per_tile: list[list[Any]] = []
        self.reduction_factor: list[list[Any]] = []
        for n in range(len(graphs)):
            self._follow_a_path(n)
            self._name_the_sizes(n)
        self._share_memory()
        if len(graphs) == 1:
            self.cycles = self._total(0, graphs[0].arcs.cycles)
        else:
            self._share_tiles()
            self.cycles = self._side_by_side(shared_start)
        ties = sum(self._total(n, _tie_breaker(graph)) for n, graph in enumerate(graphs))
        self.model.minimize(self.cycles * _TIES * len(graphs) + ties)

    def solve(self, seconds: float | None = None, effort: float = 1) -> tuple[list[Ints], int] | None:
        """Each graph's path as its arcs in order, and the model's cycles; `None` if there is no solution."""
        from ortools.sat.python import cp_model

        from ...model.solving import solve

        solver, status = solve(self.model, seconds, max_deterministic_time=effort, **_PARAMETERS)
        if status not in (cp_model.OPTIMAL, cp_model.FEASIBLE):
            return None
        paths = [np.flatnonzero([solver.boolean_value(arc) for arc in taken]) for taken in self.taken]
        return paths, int(solver.value(self.cycles))

    def forbid(self, paths: Sequence[Ints]) -> None:
        """These paths are not all taken again."""
        self.model.add_bool_or(
            [~taken[arc] for taken, path in zip(self.taken, paths, strict=True) for arc in path]
        )

    def _total(self, n: int, values: Ints, where: Mask | None = None) -> Any:
        """The sum of `values` over the arcs taken in graph `n`."""
        arcs = np.flatnonzero(values if where is None else values * where)
        return self._sum([self.taken[n][arc] for arc in arcs], values[arcs].tolist())

    def _follow_a_path(self, n: int) -> None:
        """One arc leaves the start, and a state that is entered is left."""
        arcs, entering, leaving = self.graphs[n].arcs, defaultdict(list), defaultdict(list)
        for src, dst, taken in zip(arcs.src.tolist(), arcs.dst.tolist(), self.taken[n], strict=True):
            leaving[src].append(taken)
            entering[dst].append(taken)
        self.model.add_exactly_one(leaving[ROOT])
        for state in (entering.keys() | leaving.keys()) - {END}:
            self.model.add(sum(entering[state]) == sum(leaving[state]))

    def _name_the_sizes(self, n: int) -> None:
        """A stage's inputs per tile and reduction factor are its arc's, or 0 if there is no such stage."""
        arcs = self.graphs[n].arcs
        for variables, values, name in (
            (self.inputs_per_tile, arcs.inputs, "n"),
            (self.reduction_factor, arcs.factor, "f"),
        ):
            variables.append([])
            for level in range(1, self.levels + 1):
                variables[n].append(self.model.new_int_var(0, int(values.max()), f"{name}{n}.{level}"))
                self.model.add(variables[n][-1] == self._total(n, values, arcs.level == level))

    def _share_memory(self) -> None:
        """The exchange code of all stages, at both ends, and the data of any one stage fit on the chip."""
        room, code, data = int(self.problem.room.sum()), 0, [0] * (self.levels + 1)
        full = [(graph.arcs.tasks + 1) // 2 for graph in self.graphs]  # at least so many tasks are not ragged
        if (
            sum(
                int((n * (g.arcs.space + 2 * self.levels * g.arcs.code)).max())
                for n, g in zip(full, self.graphs, strict=True)
            )
            <= room
        ):
            return
        for n, graph in enumerate(self.graphs):
            code += self._total(n, full[n] * graph.arcs.code * (2 - graph.arcs.direct))
            for level in range(self.levels + 1):
                data[level] += self._total(n, full[n] * graph.arcs.space, graph.arcs.level == level)
        for level in range(self.levels + 1):
            self.model.add(code + data[level] <= room)

    def _share_tiles(self) -> None:
        """No tile has two tasks on a level. Stages that run where the result must end have no choice."""
        for level in range(1, self.levels + 1):
            tasks = [
                self._total(n, g.arcs.tasks, (g.arcs.level == level) & (g.arcs.direct == 0))
                for n, g in enumerate(self.graphs)
            ]
            self.model.add(sum(tasks) <= len(self.problem.tiles))

    def _side_by_side(self, shared_start: bool) -> Any:
        """A step takes as long as its slowest part; parts that are on the same tiles add up."""
        target, every = self.problem.target, list(enumerate(graph.arcs for graph in self.graphs))
        most = sum(int(arcs.cycles.max()) for _, arcs in every) + target.sync_cycles

        def slowest(*parts: Any) -> Any:
            step = self.model.new_int_var(0, most, "")
            for part in parts:
                self.model.add(step >= part)
            return step

        def sync(where: Sequence[Mask]) -> Any:
            return slowest(
                *(
                    self._total(n, np.full(len(mask), target.sync_cycles), mask)
                    for n, mask in enumerate(where)
                )
            )

        def placed(values: Sequence[Ints], level: int) -> list[Any]:
            at = [arcs.level == level for _, arcs in every]
            in_place = sum(self._total(n, values[n], at[n] & (arcs.direct == 1)) for n, arcs in every)
            return [in_place + self._total(n, values[n], at[n] & (arcs.direct == 0)) for n, arcs in every]

        starts = [self._total(n, arcs.compute, arcs.level == 0) for n, arcs in every]
        steps = [starts[0] if shared_start else sum(starts)]
        for level in range(1, self.levels + 1):
            sends = [
                self._total(n, exchange_cycles(target, arcs.send), arcs.level == level) for n, arcs in every
            ]
            sends = [sum(sends)] if level == 1 and not shared_start else sends
            steps.append(sync([arcs.level == level for _, arcs in every]))
            steps.append(
                slowest(*sends, *placed([exchange_cycles(target, arcs.receive) for _, arcs in every], level))
            )
            steps.append(slowest(*placed([arcs.compute for _, arcs in every], level)))
        copies = [self._total(n, exchange_cycles(target, arcs.copy)) for n, arcs in every]
        return (
            sum(steps)
            + sync([arcs.copy > 0 for _, arcs in every])
            + (slowest(*copies) if shared_start else sum(copies))
        )


def _tie_breaker(graph: StageGraph) -> Ints:
    """Among paths of equal cycles, prefer few stages, then few transfers and few tiles."""
    arcs = graph.arcs
    scale: Ints = np.log2(1 + arcs.tasks * (arcs.code + 1)).astype(np.int64)
    return 64 * (arcs.level > 0) + scale
