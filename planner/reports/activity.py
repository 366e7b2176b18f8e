"""When each stage runs and what each tile does in it, from a plan's sums: no schedule is built."""

from dataclasses import dataclass

import numpy as np

from ..analysis.stages import Stage
from ..api.results import Plan
from ..lowering.program import Pass, exchange_cycles, pass_cycles
from ..support.tables import Ints, ints
from .text import numbered


@dataclass(frozen=True, eq=False)
class Activity:
    """A stage that begins at cycle `start`. Arrays are per tile."""

    number: int
    stage: Stage
    start: int
    sent: Ints
    received: Ints
    moving: Ints
    """The cycles that a tile's own bytes take, after the sync."""
    passes: tuple[tuple[Pass, Ints], ...]
    """Each pass with its cycles."""

    @property
    def computing(self) -> Ints:
        """The cycles of all passes."""
        return ints(sum((cycles for _, cycles in self.passes), 0 * self.moving))

    @property
    def busy(self) -> Ints:
        """The cycles spent on moving and computing."""
        return self.moving + self.computing


def activities(plan: Plan) -> list[Activity]:
    """One for each stage."""
    found, start, nothing = [], 0, np.zeros(plan.target.tiles, np.int64)
    for (number, stage), (move, passes) in zip(numbered(plan), plan._program.stages, strict=True):
        sent, received = (move.sent, move.received) if move else (nothing, nothing)
        moving = ints(exchange_cycles(plan.target, np.maximum(sent, received)))
        timed = tuple((one, pass_cycles(plan.target, one.work)) for one in passes)
        found.append(Activity(number, stage, start, sent, received, moving, timed))
        start += stage.cycles
    return found


def memory(plan: Plan) -> tuple[Ints, Ints]:
    """The bytes of each tile's input, and the most that is live there beyond it."""
    return plan._program.problem.input_bytes, plan._program.temporary_bytes.max(axis=0)
