"""A program's stages, as users read them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ...model.target import Target
from ..builder.contents import Contents
from ..builder.exchanges import ExchangeLoad, Traffic
from ..builder.program import Cost, Pass, Program
from ..lowering.decisions import Decisions
from ..schedules.steps import Kind
from ..support.tables import ints
from .techniques import PAIRWISE, Technique, stage_techniques

PARTS = ("sync", "exchange", "compute")
"""What a stage's cycles go to."""


@dataclass(frozen=True)
class StagePass:
    """A compute pass.

    `computes` has a phrase for each thing that it does, such as `partials of mean`, `centred = x − mean`,
    `mean as half` or `padding`. `values` has just the names of the values in those. `vertices` counts each
    kind of vertex on all tiles together. `cycles` are those of the tile that is slowest in the whole stage.
    """

    computes: tuple[str, ...]
    values: tuple[str, ...]
    vertices: dict[str, int]
    cycles: int


@dataclass(frozen=True)
class Stage:
    """An exchange, if any, and the passes after it. Sizes are those of the fullest tile.

    `inputs_per_tile` counts the values that a tile holds before the stage. `reduction_factor` is the fan-in:
    the partials of one output that the exchange brings together, and 1 where there is no exchange.
    `vertices` names each pass's kinds of vertex, and how many there are on all tiles together.
    `exchange_set_by` is the longest of the exchange's terms: `ports`, `messages`, `links` or `latency`.
    `techniques` are the decisions that `action` and the sizes do not show. `carries` names what the
    exchange sends. The cycles of the `passes` add up to `compute`.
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
    exchange_set_by: str | None = None
    techniques: tuple[Technique, ...] = ()
    carries: tuple[str, ...] = ()
    passes: tuple[StagePass, ...] = ()

    @property
    def cycles(self) -> int:
        """Sync, exchange and compute together."""
        return self.sync + self.exchange + self.compute


def stages_of(program: Program, decisions: Decisions) -> tuple[Stage, ...]:
    """The stages of the program of these decisions. Their cycles add up to the program's."""
    contents = Contents(program)
    stages = []
    number = 0
    for (load, passes), cost in zip(program.stages, program.costs, strict=True):
        if load is not None:
            number += 1
        techniques = stage_techniques(decisions, number)
        if not program.problem.is_composite and Kind.BINARY in _kinds(passes):
            techniques.append(PAIRWISE)
        stages.append(_stage(program, contents, load, passes, cost, tuple(techniques)))
    return tuple(stages)


def numbered(stages: Sequence[Stage]) -> list[tuple[int, Stage]]:
    """The stages and their numbers. Those with an exchange count from 1, as pins do."""
    return list(enumerate(stages, 0 if stages and not stages[0].exchange else 1))


def cycles_by_part(stages: Sequence[Stage]) -> dict[str, int]:
    """The stages' sync, exchange and compute, each added up."""
    return {part: sum(getattr(stage, part) for stage in stages) for part in PARTS}


def bottleneck(parts: Mapping[str, int]) -> str:
    """Which of sync, exchange and compute has the most cycles. Of equal ones, it is the last."""
    return max(reversed(PARTS), key=parts.__getitem__)


def exchange_terms(target: Target, traffic: Traffic) -> dict[str, int]:
    """The cycles of each term of an exchange. It takes the `latency`, and the longest of the other three."""
    fabric, messages = target.fabric, max(traffic.messages_sent.max(), traffic.messages_received.max())
    times = {
        "ports": fabric.port_time(max(traffic.sent.max(), traffic.received.max())),
        "messages": fabric.port_time(0, messages),
        "links": fabric.link_time(traffic.links),
        "latency": fabric.latency(traffic.hops),
    }
    return {name: math.ceil(time) for name, time in times.items()}


def _stage(
    program: Program,
    contents: Contents,
    load: ExchangeLoad | None,
    passes: list[Pass],
    cost: Cost,
    techniques: tuple[Technique, ...],
) -> Stage:
    problem = program.problem
    if load:
        terms = exchange_terms(problem.target, load.traffic)
        action, set_by = load.action, max(terms, key=terms.__getitem__)
        sizes = load.tiles, load.held, load.factor, load.width
    else:
        action, set_by = _local_action(_kinds(passes), problem.is_composite), None
        sizes = _local_sizes(program, passes)
    named = _named_passes(passes, contents)
    vertices = tuple(one.vertices for one in named)
    carries = contents.carried(load) if load else ()
    cycles = cost.sync, cost.exchange, cost.compute
    return Stage(action, *sizes, vertices, *cycles, set_by, techniques, carries, named)


def _named_passes(passes: Sequence[Pass], contents: Contents) -> tuple[StagePass, ...]:
    cycles = [ints(one.target.pass_cycles(one.slowest)) for one in passes]
    slowest_tile = np.argmax(sum(cycles))
    named = []
    for one, by_tile in zip(passes, cycles, strict=True):
        work = contents.computed(one)
        phrases = tuple(part.phrase for part in work)
        values = tuple(dict.fromkeys(name for part in work for name in part.values))
        vertices = one.calls.vertex_counts(one.target.vertex_table)
        named.append(StagePass(phrases, values, vertices, int(by_tile[slowest_tile])))
    return tuple(named)


def _kinds(passes: Sequence[Pass]) -> set[int]:
    return {kind for one in passes for kind in np.unique(one.calls.kind).tolist()}


def _local_action(kinds: set[int], is_composite: bool) -> str:
    if kinds == {Kind.FILL}:
        return "fill with the identity"
    if kinds <= {Kind.CAST, Kind.FILL}:
        return "convert on each tile"
    return "compute on each tile" if is_composite else "reduce on each tile"


def _local_sizes(program: Program, passes: Sequence[Pass]) -> tuple[int, int, int, int]:
    """The tiles, inputs per tile, fan-in and outputs per tile of a stage without an exchange.

    A formula's outputs are the sets of its largest input.
    """
    problem = program.problem
    assert problem.layout is not None
    busy = sum(one.work.sum(axis=1) for one in passes)
    outputs = problem.layout.boxes.outputs.united() if problem.reduction.elements else program.results
    inputs = np.max(sum(layout.elements(problem.target.total_tiles) for layout in problem.layouts if layout))
    return int(np.count_nonzero(busy)), int(inputs), 1, int(np.bincount(outputs.tile, outputs.size).max())
