"""The variables that describe a plan, and the Booleans that choose a path through a graph and so set them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..graph.arcs import END, ROOT, Arcs, StageSizes
from ..layout.problem import Problem
from ..support.tables import Ints, Mask, unique

if TYPE_CHECKING:
    from ortools.sat.python.cp_model import CpModel, CpSolver, IntVar

FEWEST_STAGES = 4
"""A plan's variables have at least this many stages, used or not."""
_MOST_CYCLES = 1 << 40


@dataclass(frozen=True, eq=False)
class StageVariables:
    """A stage with an exchange, on its fullest tile. One that is not `used` has factor 1, and 0 otherwise."""

    used: "IntVar"
    inputs_per_tile: "IntVar"
    reduction_factor: "IntVar"
    outputs_per_tile: "IntVar"
    tiles: "IntVar"


@dataclass(frozen=True, eq=False)
class PlanVariables:
    """The `stages` with an exchange, first to last, and how many `exchanges` there are in all rounds."""

    stages: tuple[StageVariables, ...]
    exchanges: "IntVar"
    cycles: "IntVar"
    temp_bytes: "IntVar"


def largest_values(problem: Problem) -> dict[str, int]:
    """Per variable of a stage, a value that no plan exceeds. Padding adds to the rows and the columns."""
    reduction = problem.reduction
    return {
        "used": 1,
        "inputs_per_tile": problem.capacity,
        "reduction_factor": 8 * reduction.depth + 8,
        "outputs_per_tile": 8 * reduction.outputs + 8,
        "tiles": problem.target.total_tiles,
    }


def new_variables(model: "CpModel", problem: Problem, stages: int) -> PlanVariables:
    """Variables for a plan with up to so many stages. Nothing ties them to a plan yet."""
    largest = largest_values(problem)

    def stage(number: int) -> StageVariables:
        variables = {}
        for name, most in largest.items():
            least = 1 if name == "reduction_factor" else 0
            variables[name] = model.new_int_var(least, most, f"stage {number}: {name}")
        return StageVariables(**variables)

    return PlanVariables(
        tuple(map(stage, range(1, max(stages, FEWEST_STAGES) + 1))),
        model.new_int_var(0, _MOST_CYCLES, "exchanges"),
        model.new_int_var(0, _MOST_CYCLES, "cycles"),
        model.new_int_var(0, problem.capacity, "temp_bytes"),
    )


class PathChoice:
    """A Boolean for each arc of a graph, of which those on one path from the root to the end are true."""

    def __init__(self, model: "CpModel", arcs: Arcs, sizes: StageSizes) -> None:
        self.arcs = arcs
        self.sizes = sizes
        self.taken = [model.new_bool_var("") for _ in range(len(arcs))]
        entering, leaving = defaultdict(list), defaultdict(list)
        for src, dst, taken in zip(arcs.src.tolist(), arcs.dst.tolist(), self.taken, strict=True):
            leaving[src].append(taken)
            entering[dst].append(taken)
        model.add_exactly_one(leaving[ROOT])
        for state in (entering.keys() | leaving.keys()) - {END}:
            model.add(sum(entering[state]) == sum(leaving[state]))

    def total(self, values: Ints, where: Mask | bool = True, arcs: Ints | None = None) -> Any:
        """The sum of `values` over the taken arcs in the mask `where`. `arcs` may say whose each value is."""
        from ortools.sat.python.cp_model import LinearExpr

        rows = np.flatnonzero((values != 0) & where)
        taken = [self.taken[arc] for arc in (rows if arcs is None else arcs[rows]).tolist()]
        return LinearExpr.weighted_sum(taken, values[rows].tolist())

    def stage(self, number: int) -> StageVariables:
        """What the variables of that stage equal on the path that is taken, as expressions."""
        sizes = self.sizes[self.sizes.number == number]

        def taken(values: Ints) -> Any:
            return self.total(values, arcs=sizes.arc) if len(sizes) else 0

        return StageVariables(
            used=taken(np.ones_like(sizes.arc)),
            inputs_per_tile=taken(sizes.inputs),
            reduction_factor=taken(sizes.factor - 1) + 1,  # a stage that is not used has the factor 1
            outputs_per_tile=taken(sizes.outputs),
            tiles=taken(sizes.tiles),
        )

    def path(self, solver: "CpSolver") -> Ints:
        """The arcs that a solution takes, in order."""
        arcs = np.flatnonzero([solver.boolean_value(taken) for taken in self.taken])
        return arcs[np.argsort(self.arcs.level[arcs])]


def spell_out_factors(model: "CpModel", variables: PlanVariables, path: PathChoice) -> None:
    """Gives each value of each stage's factor a Boolean, which is true with the arcs that have that value.

    It changes no solution. A rule that compares factors then rules out arcs by propagation, where the
    weighted sums alone would leave CP-SAT to try them pair by pair.
    """
    for number, stage in enumerate(variables.stages, 1):
        sizes = path.sizes[path.sizes.number == number]
        for factor in unique(sizes.factor[sizes.factor > 1]).tolist():
            has_it = model.new_bool_var("")
            model.add(has_it == path.total(np.ones_like(sizes.arc), sizes.factor == factor, sizes.arc))
            model.add(stage.reduction_factor == factor).only_enforce_if(has_it)
            model.add(stage.reduction_factor != factor).only_enforce_if(~has_it)


def tie_to_paths(model: "CpModel", variables: PlanVariables, paths: Sequence[PathChoice]) -> None:
    """Sets all variables but the cycles from the paths of a reduction's groups, which share their stages."""

    def largest(variable: "IntVar", values: Sequence[Any]) -> None:
        if len(values) == 1:
            model.add(variable == values[0])
        else:
            model.add_max_equality(variable, values)

    for number, stage in enumerate(variables.stages, 1):
        groups = [path.stage(number) for path in paths]
        largest(stage.used, [group.used for group in groups])
        largest(stage.inputs_per_tile, [group.inputs_per_tile for group in groups])
        largest(stage.reduction_factor, [group.reduction_factor for group in groups])
        largest(stage.outputs_per_tile, [group.outputs_per_tile for group in groups])
        model.add(stage.tiles == sum(group.tiles for group in groups))
    largest(variables.exchanges, [path.total(path.arcs.exchanges) for path in paths])
    needs = [
        path.total(path.arcs.data_bytes + path.arcs.code_bytes, path.arcs.level == level)
        for path in paths
        for level in unique(path.arcs.level)
    ]
    largest(variables.temp_bytes, needs)
