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

This module tries each number of exchanges, and takes the cheapest.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from ....model.target import Target
from ....vertices.operations import Op
from ....vertices.specs import ElementOp, Kind, VertexOp
from ....vertices.table import VertexVariant
from ...builder.program import Cost
from ...formula.formula import Formula
from ...layout.problem import Destination, Problem
from ...nodes.graph import Graph
from ...problem.composite_ops import accuracy_lost
from .composite import GraphRelaxation, Layouts
from .forests import can_scale, forest_of
from .joint import JointRelaxation
from .lockstep import Time
from .menus import shortest_pass, whole_up
from .outlines import outlines_of
from .prices import IMPOSSIBLE
from .relaxation import Relaxation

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
_IN_LOCKSTEP = (
    "in types no narrower than the planner may use at this accuracy, and its tiles go through "
    "those steps together. Its vertices and placement are free."
)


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
            return BoundParts(compute=_any_pass(problem))
        every = zip(problem.graph.inputs, problem.layouts, problem.input_reductions, strict=True)
        layouts = {given: (layout, sets.shape, sets.axes) for given, layout, sets in every if layout}
        is_asked_for = accuracy_lost(problem.constraints.method) is not None
        return graph_bound_parts(problem.graph, problem.target, layouts, problem.destinations, is_asked_for)
    if _ignores_input(problem):
        return BoundParts(compute=_writing_constants(problem))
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
    exchanges, ports = int(time.exchanges), int(time.ports)
    sync = exchanges * target.sync_cycles
    return BoundParts(sync, ports, int(time.cycles) - sync - ports, exchanges=exchanges)


def bound_scope(problem: Problem) -> str:
    """A sentence that says which schedules the bound ranges over."""
    if isinstance(problem.subject, Formula):
        return (
            "No schedule for this target and these layouts takes fewer cycles if it has the formula's "
            f"steps, as written or as one of the planner's methods rewrites them, {_IN_LOCKSTEP}"
        )
    if problem.is_composite:
        return (
            "No schedule for this target and these layouts takes fewer cycles if it follows a usual formula "
            f"for {problem.reduction.op}: it has the steps of one of the planner's methods, {_IN_LOCKSTEP}"
        )
    return "No legal schedule for this target and these layouts takes fewer cycles."


def joint_bound_scope(problems: Sequence[Problem]) -> str:
    """A sentence that says which joint schedules `joint_lower_bound` ranges over."""
    if any(isinstance(problem.subject, Formula) for problem in problems):
        return (
            "No joint schedule for this target and these layouts takes fewer cycles if each of its formulas "
            "and composites is within the scope of its own bound."
        )
    if any(problem.is_composite for problem in problems):
        return (
            "No joint schedule for this target and these layouts takes fewer cycles if each of its "
            "composites follows a usual formula, within the scope of its own bound."
        )
    return "No legal joint schedule for this target and these layouts takes fewer cycles."


def joint_lower_bound(problems: Sequence[Problem]) -> int:
    """Cycles that no schedule within `joint_bound_scope` can beat. The problems share a target."""
    plain = [one for one in problems if not (one.is_composite or _ignores_input(one))]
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

    def least(exchanges: int, given: int | None) -> BoundParts:
        compute, exchange = times(given)
        total, moving = int(whole_up(compute + exchange)), int(exchange)
        return BoundParts(exchanges * target.sync_cycles, moving, total - moving, exchanges=exchanges)

    best, beyond = least(0, 0), least(0, None)
    for exchanges in range(1, _EXCHANGES + 2):
        sync = exchanges * target.sync_cycles
        if sync + beyond.cycles >= best.cycles:
            break
        found = least(exchanges, exchanges if exchanges <= _EXCHANGES else None)
        best = found if found.cycles < best.cycles else best
    return best


def _possible(parts: BoundParts) -> BoundParts:
    """If the target's vertices allow no schedule at all, the bound is given as 0."""
    return parts if parts.cycles < IMPOSSIBLE / 2 else BoundParts()


def _ignores_input(problem: Problem) -> bool:
    reduction = problem.reduction
    return not reduction.elements or (reduction.scale == 0 and reduction.op.accumulates)


def _first_passes(target: Target, ops: Collection[VertexOp]) -> Iterator[tuple[VertexVariant, int]]:
    """Each vertex of the target that does one of `ops`, or casts, with the cycles of its shortest pass."""
    table = target.vertex_table
    for index, spec in enumerate(table.rows):
        for op, src, dst in spec.signatures:
            if (op is None or op in ops) and (variant := table.variant(index, op, src, dst)):
                yield variant, shortest_pass(target, variant)


def _any_pass(problem: Problem) -> int:
    return min((cycles for _, cycles in _first_passes(problem.target, {*Op, *ElementOp})), default=0)


def _writing_constants(problem: Problem) -> int:
    """The least time to make a result that does not depend on the input: the identity, in the result's type.

    A fill makes it, or a vertex that scales by 0; a conversion may follow. One word can be sent everywhere.
    """
    reduction, out = problem.reduction, problem.reduction.out_dtype
    if reduction.update or not reduction.outputs:
        return 0
    passes = list(_first_passes(problem.target, {reduction.op, reduction.op.later}))
    converting = min((cycles for one, cycles in passes if one.dst is out is not one.src), default=IMPOSSIBLE)
    ways = (
        cycles if one.dst is out else cycles + converting
        for one, cycles in passes
        if one.kind is Kind.FILL or (reduction.elements and can_scale(one))
    )
    return _possible(BoundParts(compute=int(min(ways, default=IMPOSSIBLE)))).cycles
