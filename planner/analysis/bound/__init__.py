"""Cycles that no legal schedule can beat. docs/bound.md has the proof, in the words that are used here.

    prices      the least that each vertex of the table costs
    menus       which vertices can take part in a problem, and the least time of a pass
    holdings    what the two layouts say
    merging     the least time of the compute phases
    moving      the least time of the ports
    links       what several chips add
    relaxation  all of these, for a given number of exchanges

This module tries each number of exchanges, and takes the cheapest.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ....model.target import Target
from ....vertices.dtypes import REDUCE_TYPES
from ....vertices.specs import Kind
from ...layout.problem import Problem
from .menus import IMPOSSIBLE, Reals, can_scale, forest_of, whole_up
from .prices import price_of
from .relaxation import Relaxation

_EXCHANGES = 12  # schedules with more share one weaker bound


@dataclass(frozen=True)
class BoundParts:
    """How a lower bound divides. Only the sum is a bound: a schedule may spend less on one part.

    `exchange` is the time of ports and links, and the links' latency.
    """

    exchanges: int = 0
    sync: int = 0
    exchange: int = 0
    compute: int = 0

    @property
    def cycles(self) -> int:
        """The bound."""
        return self.sync + self.exchange + self.compute


def lower_bound_of(problem: Problem) -> int:
    """Cycles that no schedule with the problem's target and layouts can beat, whatever the constraints."""
    return bound_parts(problem).cycles


def bound_parts(problem: Problem) -> BoundParts:
    """The lower bound, with the number of exchanges and the times that give it."""
    reduction = problem.reduction
    if reduction.composite:
        return BoundParts()
    if _ignores_input(problem):
        return BoundParts(compute=_writing_constants(problem))
    return _cheapest(problem.target, _relaxation(problem).times)


def bound_scope(problem: Problem) -> str:
    """A sentence that says which schedules the bound ranges over."""
    return "No legal schedule for this target and these layouts takes fewer cycles."


def joint_lower_bound(problems: Sequence[Problem]) -> int:
    """Cycles that no joint schedule of these problems, which share a target, can beat."""
    return max(map(lower_bound_of, problems), default=0)


def _relaxation(problem: Problem) -> Relaxation:
    forest = forest_of(problem.reduction, problem.target)
    return Relaxation(forest, problem.layout and problem.layout.boxes, problem.wanted)


def _cheapest(target: Target, times: Callable[[int | None], tuple[Reals, Reals]]) -> BoundParts:
    """The least sum over all numbers of exchanges. If no schedule exists at all, it is given as 0."""

    def least(exchanges: int, given: int | None) -> BoundParts:
        compute, exchange = times(given)
        best = np.argmin(compute + exchange)
        total, moving = int(whole_up(compute[best] + exchange[best])), int(exchange[best])
        return BoundParts(exchanges, exchanges * target.sync_cycles, moving, total - moving)

    best, beyond = least(0, 0), least(0, None)
    for exchanges in range(1, _EXCHANGES + 2):
        sync = exchanges * target.sync_cycles
        if sync + beyond.cycles >= best.cycles:
            break
        found = least(exchanges, exchanges if exchanges <= _EXCHANGES else None)
        best = found if found.cycles < best.cycles else best
    return best if best.cycles < IMPOSSIBLE / 2 else BoundParts()


def _ignores_input(problem: Problem) -> bool:
    reduction = problem.reduction
    return not reduction.elements or (reduction.scale == 0 and reduction.op.accumulates)


def _writing_constants(problem: Problem) -> int:
    """The least time to make a result that does not depend on the input: the identity, in the result's type.

    A fill makes it, or a vertex that scales by 0; a cast may follow. One word can then be sent everywhere.
    """
    reduction, target = problem.reduction, problem.target
    if reduction.update or not reduction.outputs:
        return 0
    op, out = reduction.op, reduction.out_dtype
    makers, converters = [], []
    for src in REDUCE_TYPES:
        for dst in REDUCE_TYPES:
            for variant in (
                v for each in {op, op.later} for v in target.vertex_table.variants(None, each, src, dst)
            ):
                price = price_of(variant)
                cycles = int(target.pass_cycles(max(1, whole_up(price.base + price.per_column))))
                if variant.kind is Kind.FILL or (reduction.elements and can_scale(variant)):
                    makers.append((cycles, dst))
                if dst is out is not src and variant.kind is not Kind.FILL:
                    converters.append(cycles)
    converting = min(converters, default=IMPOSSIBLE)
    least = min((cycles + (dst is not out) * converting for cycles, dst in makers), default=IMPOSSIBLE)
    return int(least) if least < IMPOSSIBLE else 0
