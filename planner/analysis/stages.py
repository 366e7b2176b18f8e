"""A program's stages, as users read them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..kernels.calls import Calls
from ..lowering.loads import ExchangeLoad
from ..lowering.program import Cost, Pass, Program
from ..steps.tables import Kind

PARTS = ("sync", "exchange", "compute")
"""What a stage's cycles go to."""


@dataclass(frozen=True)
class Stage:
    """An exchange, if any, and the passes after it. Sizes are those of the fullest tile.

    `inputs_per_tile` counts the values that a tile holds before the stage. `reduction_factor` is the fan-in:
    the partials of one output that the exchange brings together, and 1 where there is no exchange.
    `vertices` names each pass's kinds of vertex, and how many there are on all tiles together.
    """

    action: str
    tiles: int
    inputs_per_tile: int
    reduction_factor: int
    outputs_per_tile: int
    vertices: tuple[dict[str, int], ...]
    sync: int
    exchange: int
    compute: int

    @property
    def cycles(self) -> int:
        """Sync, exchange and compute together."""
        return self.sync + self.exchange + self.compute


def stages_of(program: Program) -> tuple[Stage, ...]:
    """The stages. Their cycles add up to the program's."""
    return tuple(
        _stage(program, move, passes, cost)
        for (move, passes), cost in zip(program.stages, program.costs, strict=True)
    )


def numbered(stages: Sequence[Stage]) -> list[tuple[int, Stage]]:
    """The stages and their numbers. Those with an exchange count from 1, as pins do."""
    return list(enumerate(stages, 0 if stages and not stages[0].exchange else 1))


def cycles_by_part(stages: Sequence[Stage]) -> dict[str, int]:
    """The stages' sync, exchange and compute, each added up."""
    return {part: sum(getattr(stage, part) for stage in stages) for part in PARTS}


def _stage(program: Program, move: ExchangeLoad | None, passes: list[Pass], cost: Cost) -> Stage:
    problem, vertices = program.problem, tuple(_vertices(one.calls) for one in passes)
    cycles = cost.sync, cost.exchange, cost.compute
    if move:
        return Stage(
            move.action,
            int(np.count_nonzero(move.received)),
            move.held,
            move.factor,
            move.width,
            vertices,
            *cycles,
        )
    assert problem.layout is not None
    kinds, busy = (
        {kind for counts in vertices for kind in counts},
        sum(one.work.sum(axis=1) for one in passes),
    )
    action = (
        "fill with the identity"
        if kinds == {"fill"}
        else "convert on each tile"
        if kinds <= {"cast", "fill"}
        else "reduce on each tile"
    )
    outputs = problem.layout.boxes.outputs.united() if problem.reduction.elements else program.results
    inputs, width = (
        problem.layout.elements(problem.target.total_tiles).max(),
        np.bincount(outputs.tile, outputs.size).max(),
    )
    return Stage(action, int(np.count_nonzero(busy)), int(inputs), 1, int(width), vertices, *cycles)


def _vertices(calls: Calls) -> dict[str, int]:
    counts = np.bincount(calls.kind, np.where(calls.kind == Kind.REGIONS, 1, calls.repeat))
    return {Kind(kind).name.lower(): int(counts[kind]) for kind in np.flatnonzero(counts).tolist()}
