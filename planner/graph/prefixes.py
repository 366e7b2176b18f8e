"""Beginnings of plans that have been lowered, so that their cycles, bytes and sizes are exact."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ..builder.exchanges import ExchangeLoad
from ..builder.program import Program
from ..layout.problem import Problem
from ..layout.ranges import Ranges
from ..lowering.decisions import Decisions
from ..lowering.lower import build
from ..lowering.partials import PartialMatrix
from ..lowering.progress import Progress
from ..lowering.stage_decision import StageDecision
from ..support.intervals import clusters, overlaps
from ..support.tables import highest, ints
from .arcs import Arcs, PartialFormat, StageSizes, States
from .chips import ChipMap, chip_map_of


@dataclass(frozen=True, eq=False)
class Prefix:
    """The `decisions` so far, built for the first round, and the `group` of outputs that is to go on."""

    decisions: Decisions
    progress: Progress
    group: int = 0
    repeats: float = 1  # the rounds, less the part by which the later ones are smaller than the first
    bounds: dict[object, float] = field(default_factory=dict, init=False)  # lower bounds that are worked out
    _longer: dict[tuple[StageDecision, bool], "Prefix"] = field(default_factory=dict, init=False)

    @property
    def problem(self) -> Problem:
        """The problem, with its layout settled."""
        return self.progress.problem

    @property
    def program(self) -> Program:
        """The steps so far."""
        return self.progress.program

    @property
    def matrix(self) -> PartialMatrix | None:
        """The partials that are still to be reduced."""
        return self.progress.matrices[self.group] if self.progress.matrices else None

    @cached_property
    def form(self) -> PartialFormat | None:
        """The kind of data that those are."""
        return PartialFormat.of(self.matrix, self._on_chips[0]) if self.matrix else None

    @cached_property
    def _on_chips(self) -> tuple[ChipMap, int, int]:
        if self.matrix is None or self.problem.target.chips == 1:
            return ChipMap(), 0, 0
        return chip_map_of(self.matrix, self.matrix.spans(self.progress.missing), self.problem.target)

    @property
    def settles(self) -> bool:
        """Whether it has finished some outputs."""
        return len(self.progress.home.runs) + len(self.progress.away.runs) > 0

    @cached_property
    def whole(self) -> Program:
        """The program of all rounds and the closing copy, for a prefix that leaves nothing to reduce."""
        if self.decisions.rounds == 1:
            return self.progress.delivered().program
        return build(self.problem, self.decisions)

    def then(self, stage: StageDecision, last: bool) -> "Prefix":
        """The prefix that is one stage longer. Raises `UnsuitedError` if the stage cannot be built."""
        if (stage, last) not in self._longer:
            (chain,) = self.decisions.chains
            decisions = replace(self.decisions, chains=((*chain, stage),))
            self._longer[stage, last] = Prefix(
                decisions, self.progress.advance([(stage, last)]), 0, self.repeats
            )
        return self._longer[stage, last]

    @cached_property
    def state(self) -> States:
        """Its state in the stage graph, but for the number of its format."""
        progress, matrix, problem = self.progress, self.matrix, self.problem
        to_deliver = 0
        if problem.wanted is not None and len(progress.away.runs):
            fetched = progress.missing.within_any(progress.away.runs)
            to_deliver = fetched.most_on_a_tile() * problem.reduction.out_dtype.size
        state = States.of(1, level=len(self.program.moves), bytes_to_deliver=to_deliver)
        if matrix is None:
            return state
        want = want_columns = 0
        if problem.wanted is not None:
            spans = matrix.spans(progress.missing)
            want = matrix.as_columns(progress.missing).most_on_a_tile()
            want_columns = spans.most_on_a_tile()
            if not matrix.raw:
                state = _with_uneven_depth(state, matrix, spans)
        _, chip_depth, chip_columns = self._on_chips
        return state.replace(
            depth=matrix.depth,
            columns=matrix.columns,
            held=matrix.held(problem.target.total_tiles).max(),
            want=want,
            want_columns=want_columns,
            chip_depth=chip_depth,
            chip_columns=chip_columns,
        )

    @cached_property
    def arc(self) -> Arcs:
        """The arc from the root that stands for it, with the closing copy if nothing is left to reduce."""
        program, rounds, problem = self.program, self.decisions.rounds, self.problem
        copy = 0 if self.matrix else int(self.state.bytes_to_deliver[0])
        closing = problem.target.fabric.cycles(copy) if copy else 0
        return Arcs.of(
            1,
            exchanges=len(program.moves) * rounds + (copy > 0),
            copying=max(0, closing - problem.target.sync_cycles),
            copied=copy // problem.reduction.out_dtype.size,
            compute=program.cycles,
            cycles=int(program.cycles * self.repeats) + closing,
        )


def _with_uneven_depth(state: States, matrix: PartialMatrix, spans: Ranges) -> States:
    """The state with what a direct stage must know of the depths, where tiles receive the columns `spans`."""
    boxes = matrix.boxes
    cluster, lo, hi = clusters(boxes.out, boxes.out + boxes.width)
    depths = highest(cluster, boxes.row + boxes.depth, len(lo))
    if depths.min() == matrix.depth or not len(spans):
        return state
    width = np.bincount(spans.tile, spans.size)
    widest = spans[width[spans.tile] == width.max()]
    _, met = overlaps(widest.lo, widest.hi, lo, hi)
    return state.replace(ragged=1, rows_spared=matrix.depth - depths[met].max(initial=1))


def exact_sizes(loads: Sequence[ExchangeLoad], arc: int) -> StageSizes:
    """The sizes of these exchanges, as a plan reports them."""
    inputs, factor, outputs, tiles = (
        ints([(x.held, x.factor, x.width, x.tiles) for x in loads]).reshape(-1, 4).T
    )
    number = np.arange(1, len(loads) + 1)
    return StageSizes.of(
        len(loads), arc=arc, number=number, inputs=inputs, factor=factor, outputs=outputs, tiles=tiles
    )
