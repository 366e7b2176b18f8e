"""Cycles that no legal schedule of a plain reduction can beat, nor one of a formula that has its steps.

docs/bound.md has the proof, in the words that are used here.

    prices      the least that each vertex of the table costs
    forests     the trees that combine the inputs, and the vertices that can be in them
    menus       the least time of a pass
    holdings    what the two layouts say
    merging     the least time of a compute burst
    bursts      the least time of all compute bursts
    moving      the least time of the ports
    inputs      the choice between sending an input and reading it where it lies
    links       what several chips add
    relaxation  all of these together, for a given number of exchanges
    readings    the recipes of a composite, one by one
    outlines    the steps that a composite cannot do without, read off its recipes
    meeting     what must travel so that the inputs of a formula meet
    courses     a recipe's longest rows of steps, with their types
    placements  the ways in which the elements may lie meanwhile
    lockstep    the least time of a course
    composite   the relaxation of a schedule that has those steps
    joint       that of reductions that run together
    constants   the bound of a result that does not depend on the input
    scopes      the sentence that says which schedules a bound ranges over

This module tries each number of exchanges, and takes the cheapest.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from ....model.target import Target
from ...builder.program import Cost
from ...layout.problem import Destination, Problem
from ...nodes.graph import Graph
from ...problem.composite_ops import accuracy_lost
from .composite import GraphRelaxation, Layouts
from .constants import any_pass, ignores_input, writing_identity
from .forests import forest_of
from .joint import JointRelaxation
from .lockstep import Time
from .menus import whole_up
from .outlines import outlines_of
from .prices import IMPOSSIBLE
from .relaxation import Relaxation
from .scopes import bound_scope, joint_bound_scope

__all__ = [
    "BoundParts",
    "bound_parts",
    "bound_scope",
    "graph_bound_parts",
    "joint_bound_scope",
    "joint_lower_bound",
    "lower_bound_of",
]

_EXCHANGES = 12  # schedules with more share one weaker bound


@dataclass(frozen=True)
class BoundParts(Cost):
    """How a lower bound divides. Only the sum is a bound: a schedule may spend less on one part.

    `exchange` is the time of ports and links, and the links' latency.
    """

    exchanges: int = 0


def lower_bound_of(problem: Problem) -> int:
    """Cycles that no schedule within `bound_scope` can beat. Of the constraints, only a method counts."""
    return bound_parts(problem).cycles


def bound_parts(problem: Problem) -> BoundParts:
    """The lower bound, with the number of exchanges and the times that give it."""
    reduction = problem.reduction
    if problem.is_composite:
        if reduction.composite and reduction.depth == 1:  # the result may be a constant, which a vertex makes
            return BoundParts(compute=any_pass(problem.target))
        every = zip(problem.graph.inputs, problem.layouts, problem.input_reductions, strict=True)
        layouts = {given: (layout, sets.shape, sets.axes) for given, layout, sets in every if layout}
        is_asked_for = accuracy_lost(problem.constraints.method) is not None
        return graph_bound_parts(problem.graph, problem.target, layouts, problem.destinations, is_asked_for)
    if ignores_input(reduction):
        return _possible(BoundParts(compute=writing_identity(reduction, problem.target)))
    return _possible(_cheapest(problem.target, _relaxation(problem).times))


def graph_bound_parts(
    graph: Graph,
    target: Target,
    layouts: Layouts,
    destinations: Sequence[Destination],
    any_accuracy: bool = False,
) -> BoundParts:
    """The lower bound of any graph: that of its cheapest outline. An input without a layout is free.

    Methods that are less accurate than float count with `any_accuracy`, or if the graph has fast math.
    """
    relaxation = GraphRelaxation(graph, target, layouts, destinations)
    outlines = outlines_of(graph, any_accuracy or graph.fast_math)
    best = BoundParts(compute=int(IMPOSSIBLE))
    for outline in sorted(outlines, key=relaxation.in_lockstep):
        in_lockstep = _parts_of(relaxation.in_lockstep(outline), target)
        if in_lockstep.cycles >= best.cycles:
            break
        by_trees = _cheapest(target, partial(relaxation.times, outline))
        best = min(best, max(by_trees, in_lockstep, key=_cycles), key=_cycles)
    return _possible(best)


def _cycles(parts: BoundParts) -> int:
    return parts.cycles


def _parts_of(time: Time, target: Target) -> BoundParts:
    exchanges = int(time.exchanges)
    ports = int(time.ports)
    sync = exchanges * target.sync_cycles
    return BoundParts(sync, ports, int(time.cycles) - sync - ports, exchanges=exchanges)


def joint_lower_bound(problems: Sequence[Problem]) -> int:
    """Cycles that no schedule within `joint_bound_scope` can beat. The problems share a target."""
    plain = [one for one in problems if not (one.is_composite or ignores_input(one.reduction))]
    others = max((lower_bound_of(one) for one in problems if one not in plain), default=0)
    if not plain:
        return others
    together = JointRelaxation([_relaxation(one) for one in plain])
    return max(others, _possible(_cheapest(plain[0].target, together.times)).cycles)


def _relaxation(problem: Problem) -> Relaxation:
    forest = forest_of(problem.reduction, problem.target)
    return Relaxation(forest, problem.layout.boxes if problem.layout else None, problem.wanted)


def _cheapest(target: Target, times: Callable[[int | None], tuple[float, float]]) -> BoundParts:
    """The least sum over all numbers of exchanges."""

    def least(exchanges: int, is_exact: bool = True) -> BoundParts:
        """The bound with just so many exchanges, or unless it `is_exact` with at least so many."""
        compute, exchange = times(exchanges if is_exact else None)
        total = int(whole_up(compute + exchange))
        moving = int(exchange)
        return BoundParts(exchanges * target.sync_cycles, moving, total - moving, exchanges=exchanges)

    best = least(0)
    without_syncs = least(0, is_exact=False).cycles
    for exchanges in range(1, _EXCHANGES + 2):
        if exchanges * target.sync_cycles + without_syncs >= best.cycles:
            break
        best = min(best, least(exchanges, is_exact=exchanges <= _EXCHANGES), key=_cycles)
    return best


def _possible(parts: BoundParts) -> BoundParts:
    """If the target's vertices allow no schedule at all, the bound is given as 0."""
    return parts if parts.cycles < IMPOSSIBLE / 2 else BoundParts()
