"""When each stage runs and what each tile does in it, from a program's sums: no schedule is built."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..lowering.program import Pass, Program
from ..steps.tables import Kind
from ..support.tables import Ints, Mask, ints
from .stages import Stage, numbered


@dataclass(frozen=True, eq=False)
class PassActivity:
    """One compute pass. Arrays are per tile."""

    cycles: Ints
    workers: Ints
    """How many workers run a vertex."""
    vertices: dict[str, Mask]
    """For each kind of vertex in the pass, the tiles that run one."""


@dataclass(frozen=True, eq=False)
class StageActivity:
    """A stage that begins at cycle `start`. Arrays are per tile."""

    number: int
    stage: Stage
    start: int
    sent: Ints
    received: Ints
    moving: Ints
    """The cycles that a tile's own bytes take, after the sync."""
    passes: tuple[PassActivity, ...]

    @property
    def computing(self) -> Ints:
        """The cycles of all passes."""
        return ints(sum((one.cycles for one in self.passes), 0 * self.moving))

    @property
    def busy(self) -> Ints:
        """The cycles spent on moving and computing."""
        return self.moving + self.computing


@dataclass(frozen=True, eq=False)
class Activity:
    """The stages, and per tile the bytes of its input and the most bytes that are live beyond those."""

    stages: tuple[StageActivity, ...]
    input_bytes: Ints
    temporary_bytes: Ints


def activity_of(program: Program, stages: Sequence[Stage]) -> Activity:
    """What the tiles do in the program, whose `stages` these are."""
    target, input_bytes = program.problem.target, program.problem.input_bytes
    found, start, nothing = [], 0, 0 * input_bytes
    for (number, stage), (move, passes) in zip(numbered(stages), program.stages, strict=True):
        sent, received = (move.sent, move.received) if move else (nothing, nothing)
        moving = ints(np.ceil(target.fabric.port_time(np.maximum(sent, received))))
        found.append(StageActivity(number, stage, start, sent, received, moving, tuple(map(_pass, passes))))
        start += stage.cycles
    return Activity(tuple(found), input_bytes, program.temporary_bytes.max(axis=0))


def _pass(step: Pass) -> PassActivity:
    calls, tiles = step.calls, len(step.work)
    vertices = {
        Kind(kind).label: np.bincount(calls.tile[calls.kind == kind], minlength=tiles) > 0
        for kind in np.unique(calls.kind).tolist()
    }
    return PassActivity(
        step.target.pass_cycles(step.work.max(axis=1)), np.count_nonzero(step.work, axis=1), vertices
    )
