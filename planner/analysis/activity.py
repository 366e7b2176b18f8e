"""When each stage runs and what each tile does in it, from a program's sums: no schedule is built."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..builder.exchanges import Traffic
from ..builder.program import Pass, Program
from ..support.tables import Ints, Mask, ints
from .stages import Stage, exchange_terms, numbered


@dataclass(frozen=True, eq=False)
class PassActivity:
    """One compute pass. Arrays are per tile."""

    cycles: Ints
    work: Ints
    """The cycles of all workers' vertices together. The rest is the launch, and idle workers' turns."""
    workers: Ints
    """How many workers run a vertex."""
    vertices: dict[str, Mask]
    """For each vertex of the pass, by name, the tiles that run one."""


@dataclass(frozen=True, eq=False)
class StageActivity:
    """A stage that begins at cycle `start`. Arrays are per tile, or per link of the target's network."""

    number: int
    stage: Stage
    start: int
    sent: Ints
    received: Ints
    messages: Ints
    """Those that a tile sends or those that it receives, whichever are more."""
    moving: Ints
    """The cycles that a tile's own bytes and messages take, after the sync and the latency."""
    link_bytes: Ints
    link_cycles: Ints
    hops: int
    """The links on the longest route."""
    terms: dict[str, int]
    """The cycles of the exchange's `ports`, `messages`, `links` and `latency`."""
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
    """What the tiles and links do in the program, whose `stages` these are."""
    target = program.problem.target
    fabric = target.fabric
    input_bytes = program.problem.input_bytes
    nothing = np.zeros_like(input_bytes)
    idle = Traffic(nothing, nothing, nothing, nothing, np.zeros_like(fabric.network.widths), 0)
    found = []
    start = 0
    for (number, stage), (load, passes) in zip(numbered(stages), program.stages, strict=True):
        traffic = load.traffic if load else idle
        messages = np.maximum(traffic.messages_sent, traffic.messages_received)
        moving = fabric.port_time(np.maximum(traffic.sent, traffic.received), messages)
        on_links = fabric.link_time(np.diag(traffic.links))
        found.append(
            StageActivity(
                number,
                stage,
                start,
                sent=traffic.sent,
                received=traffic.received,
                messages=messages,
                moving=ints(np.ceil(moving)),
                link_bytes=traffic.links,
                link_cycles=ints(np.ceil(on_links)),
                hops=traffic.hops,
                terms=exchange_terms(target, traffic),
                passes=tuple(map(_pass, passes)),
            )
        )
        start += stage.cycles
    return Activity(tuple(found), input_bytes, program.temporary_bytes.max(axis=0))


def _pass(step: Pass) -> PassActivity:
    calls, tiles = step.calls, len(step.work)
    names, rows = step.target.vertex_table.names, np.where(calls.spec > 0, calls.spec, calls.kind)
    vertices = {
        names[row]: np.bincount(calls.tile[rows == row], minlength=tiles) > 0
        for row in np.unique(rows).tolist()
    }
    cycles = ints(step.target.pass_cycles(step.work.max(axis=1)))
    return PassActivity(cycles, step.work.sum(axis=1), np.count_nonzero(step.work, axis=1), vertices)
