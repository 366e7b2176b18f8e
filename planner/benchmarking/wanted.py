"""Where a benchmark problem wants its results, given where its inputs lie."""

from collections.abc import Sequence

import numpy as np

from ..layout.formula_problem import FormulaProblem
from ..layout.layouts import Layout, from_ranges
from ..layout.problem import Problem
from ..layout.ranges import Ranges
from ..problem.reduction import Reduction


def wanted_ranges(problem: Problem, starts: Sequence[Ranges]) -> list[Ranges | None]:
    """For each result, the elements that each tile must end with, if the inputs lie on `starts`."""
    if not isinstance(problem, FormulaProblem):
        return [_wanted_of_reduction(problem, starts[0])]
    return [_wanted_of_formula(problem, number, starts) for number in range(len(problem.destinations))]


def _wanted_of_formula(problem: FormulaProblem, number: int, starts: Sequence[Ranges]) -> Ranges | None:
    result, destination = problem.graph.results[number], problem.destinations[number]
    if destination.ranges is not None:
        return destination.ranges.united()
    if destination.free:
        return None
    if destination.name == "replicated":
        tiles = np.unique(np.concatenate([start.tile for start in starts]))
        return Ranges.of(len(tiles), tile=tiles, hi=result.size)
    like, start = problem.graph.inputs[destination.like], starts[destination.like]
    if like.size == result.size:
        return start.united()
    sets = problem.graph.sets_behind(result, like)
    assert sets is not None
    return _consumed(from_ranges("free", "free", Reduction(*sets, dtype=like.dtype), start))


def _wanted_of_reduction(problem: Problem, start: Ranges) -> Ranges | None:
    reduction, destination = problem.reduction, problem.destination
    if destination.ranges is not None:
        return destination.ranges.united()
    if destination.free or not reduction.elements:
        return None
    if destination.name == "replicated":
        tiles = np.unique(start.tile)
        return Ranges.of(len(tiles), tile=tiles, hi=reduction.outputs)
    if reduction.keeps_shape:  # each result is consumed where its own input lay
        return start.united()
    return _consumed(problem.layout or from_ranges("free", "free", reduction, start))


def _consumed(layout: Layout) -> Ranges:
    """The outputs of which each tile holds some input."""
    consumed = layout.boxes.outputs.united()
    return layout.numbering().backward(consumed).united() if layout.numbering else consumed
