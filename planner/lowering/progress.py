"""A reduction in progress: its steps so far, its open partials, and the results that it has finished."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ...vertices.dtypes import DType
from ..builder.builder import Builder
from ..builder.exchanges import ExchangeLoad
from ..builder.moves import deliver
from ..builder.packing import packed
from ..builder.placed import Placed
from ..builder.program import Program
from ..layout.boxes import Boxes
from ..layout.problem import Problem
from ..layout.ranges import Ranges
from ..support.tables import Ints, Mask, total
from .gathers import Gathered
from .padding import fill_holes
from .partials import PartialMatrix
from .pieces import Pieces, pieces_of, shares_outputs
from .placement import place_tasks
from .rings import require_suitable, ring_routes, ring_step
from .stage_decision import Ending, Site, StageDecision
from .stages import Arrival, gathered, held, reduced
from .unsuited import UnsuitedError

PlannedStage = tuple[StageDecision, bool]
"""A stage's decision, and whether it is the last of its group."""


@dataclass(frozen=True, eq=False)
class Progress:
    """A reduction so far. Each method returns a new one, so that a search can share and abandon beginnings.

    `matrices` has what is still open of each group of outputs. Finished results are `home` if they are where
    they must end; `away` has all that a closing copy may have to send. If `pipelined`, every exchange also
    delivers the results that are waiting.
    """

    problem: Problem
    builder: Builder
    home: Placed
    away: Placed
    matrices: tuple[PartialMatrix | None, ...] = ()
    pipelined: bool = False

    @classmethod
    def blank(cls, problem: Problem, pipelined: bool = False, builder: Builder | None = None) -> "Progress":
        """Nothing but the input, which is buffer 0 unless it lies in the buffers of some `builder`."""
        nothing = Placed.of_runs(problem.reduction.out_dtype, Ranges.of(0))
        builder = builder or Builder(problem.target, problem.input_buffers)
        return cls(problem, builder, nothing, nothing, pipelined=pipelined)

    @cached_property
    def program(self) -> Program:
        """The steps so far, with the results that are known to stay."""
        return Program(self.problem, self.builder.buffers, self.builder.steps, self.home.runs)

    @cached_property
    def missing(self) -> Ranges:
        """The outputs that tiles want and do not have yet."""
        wanted = self.problem.wanted
        return Ranges.of(0) if wanted is None else wanted.without(self.home.runs)

    def with_out_dtype(self, dtype: DType) -> "Progress":
        """The same reduction with a result of another type. Nothing of it may be finished yet."""
        problem = replace(self.problem, reduction=replace(self.problem.reduction, out_dtype=dtype))
        matrices = tuple(one and replace(one, spec=replace(one.spec, out=dtype)) for one in self.matrices)
        return replace(Progress.blank(problem, self.pipelined, self.builder), matrices=matrices)

    def with_results(self, results: Ranges, stay: bool = True, travel: bool = True) -> "Progress":
        """The reduction with more results. They may `stay` where they are wanted, and may `travel`."""
        if not len(results):
            return self
        if self.problem.destination.free:
            return replace(self, home=self.home.with_runs(results))
        home = self.home.with_runs(results.within(self.missing)) if stay else self.home
        return replace(self, home=home, away=self.away.with_runs(results) if travel else self.away)

    def advance(self, stages: Sequence[PlannedStage | None], tiles: Ints | None = None) -> "Progress":
        """The reduction after one more stage of each group. Tasks go to `tiles` in turn, if given."""
        work = {}
        for group, (matrix, planned) in enumerate(zip(self.matrices, stages, strict=True)):
            if matrix and planned:
                decision, last = planned
                stage = self._suited(matrix, decision, last)
                wanted = matrix.spans(self.missing) if last else Ranges.of(0)
                pieces = pieces_of(matrix, stage, wanted, self.problem)
                if stage.site is Site.RING:
                    require_suitable(matrix, self.problem, groups=len(self.matrices))
                    return self._ring(pieces, stage)
                work[group] = pieces, stage, last
        progress, arrivals = self._exchanged(list(work.values()), tiles)

        # The groups' passes are written one after another, and then packed side by side.
        together = progress.builder.branch()
        matrices = list(self.matrices)
        for group, arrival in zip(work, arrivals, strict=True):
            branch, partials, results = reduced(together.branch(), arrival)
            stage, matrix = arrival.stage, matrices[group]
            assert matrix is not None
            progress = progress.with_results(
                results, stage.ending.results_stay, travel=not stage.ending.direct
            )
            if arrival.last:
                matrices[group] = None
            else:
                branch, matrices[group] = held(branch, matrix, partials)
            together = together.joined(branch) if len(work) > 1 else branch
        passes = packed(together).steps if len(work) > 1 else together.steps
        builder = progress.builder.then(*passes, buffers=together.buffers)
        return replace(progress, builder=builder, matrices=tuple(matrices))

    def delivered(self) -> "Progress":
        """The reduction after the closing copy, if any tile still lacks a result."""
        if not len(self.missing):
            return self
        builder, arrived = deliver(self.builder, self.away, self.missing)
        return replace(self, builder=builder, home=self.home.with_runs(arrived))

    def _suited(self, matrix: PartialMatrix, stage: StageDecision, last: bool) -> StageDecision:
        """The decision as it applies to this matrix, target and destination."""
        problem = self.problem
        if matrix.lanes and not matrix.folded:
            if last:
                raise UnsuitedError(
                    "raw words need a second stage, which brings each output's lanes together"
                )
            return StageDecision(
                stage.factor, stage.width, stage.width, stage.keep, stage.padded, spread=stage.spread
            )
        if matrix.lanes:
            if last and problem.updates_at_destination:
                raise UnsuitedError("lanes that are still folded cannot update the result")
            period = matrix.lanes.period
            return StageDecision(stage.factor, period, period, stage.keep, stage.padded, spread=stage.spread)
        if not last or stage.site is Site.RING:
            return stage
        if problem.updates_at_destination:
            return replace(stage, site=Site.ACROSS, spread=0, ending=stage.ending.made_direct())
        if stage.site is Site.ON_CHIP and shares_outputs(matrix, problem.target):
            stage = replace(stage, site=Site.ACROSS)  # no chip can finish those by itself
        if not problem.destination.free:
            return stage
        site = Site.ACROSS if stage.site is Site.PER_CHIP else stage.site
        return replace(stage, site=site, ending=stage.ending.without_destination())

    def _place(self, stage: StageDecision, pool: Ints | None, taken: Mask, chip: Ints, size: Ints) -> Ints:
        """A tile for each task. It avoids the tiles that other groups have `taken`, and marks its own."""
        problem = self.problem
        # Tiles are taken in rising order of this. Each reason to avoid one outweighs all that follow it.
        reluctance = np.where(taken, 4, 0)
        near = stage.ending is Ending.NEAR
        if problem.wanted is not None and (near or self.pipelined):
            wants = total(problem.wanted.tile, 1, problem.target.total_tiles) > 0
            # In a pipeline, a tile that receives results has no time to reduce.
            reluctance += np.where(~wants if near else wants, 2, 0)
        if self.pipelined:  # nor has one that sends input much time to send results
            reluctance += np.where(problem.input_bytes > 0, 1, 0)
        fullness = self._fullness() if pool is None else None
        tile = place_tasks(problem, problem.tiles if pool is None else pool, reluctance, fullness, chip, size)
        taken[tile] = True
        return tile

    def _fullness(self) -> Ints:
        """The bytes of code, partials and results on each tile."""
        tiles, size = self.problem.target.total_tiles, self.problem.reduction.out_dtype.size
        parts = [matrix.held(tiles) for matrix in self.matrices if matrix and not matrix.raw]
        parts += [total(one.runs.tile, one.runs.size * size, tiles) for one in (self.home, self.away)]
        return sum(parts, self.program.code_bytes)

    def _exchanged(
        self, work: Sequence[tuple[Pieces, StageDecision, bool]], tiles: Ints | None
    ) -> tuple["Progress", list[Arrival]]:
        """The reduction after one exchange for the stages of all groups, and what it brings to each."""
        problem = self.problem
        taken = np.zeros(problem.target.total_tiles, bool)
        pool = problem.tiles if tiles is None else tiles

        def exchange(builder: Builder) -> tuple[Builder, list[Gathered]]:
            buffers = list(builder.buffers)
            found = [
                gathered(
                    pieces, stage, last, partial(self._place, stage, tiles, taken), buffers, problem.target
                )
                for pieces, stage, last in work
            ]
            builder = builder.then(buffers=buffers)
            loads = []
            for (pieces, _, _), one in zip(work, found, strict=True):
                load = one.load
                if len(one.holes.size):
                    builder, load = fill_holes(builder, load, one.holes, pieces.matrix.spec, pool)
                loads.append(load)
            return builder.then(ExchangeLoad.together(loads)), found

        def key() -> Hashable:
            tables = (table for pieces, _, _ in work for table in (pieces.matrix.boxes, pieces.slots))
            contents = tuple(table.data.tobytes() for table in (*tables, self.missing))
            return "gather", contents, tuple((stage, last) for _, stage, last in work)

        builder, found = exchange(self.builder) if self.pipelined else self.builder.once(key, exchange)
        arrivals = [Arrival(*one, got) for one, got in zip(work, found, strict=True)]
        progress = replace(self, builder=builder)
        if self.pipelined:
            progress = progress._with_waiting_results()
        return progress, arrivals

    def _with_waiting_results(self) -> "Progress":
        """The reduction whose latest exchange also delivers what the rounds before it have finished."""
        if not len(waiting := self.missing.within_any(self.away.runs)):
            return self
        builder, arrived = deliver(self.builder, self.away, waiting.united(), "deliver the round before")
        *earlier, gathering, delivery = builder.steps
        assert isinstance(gathering, ExchangeLoad) and isinstance(delivery, ExchangeLoad)
        both = ExchangeLoad.together([gathering, replace(delivery, width=0, held=0)])
        return replace(
            self, builder=replace(builder, tasks=(*earlier, both)), home=self.home.with_runs(arrived)
        )

    def _ring(self, pieces: Pieces, stage: StageDecision) -> "Progress":
        """The reduction after all the exchanges of a ring."""
        progress, matrix, target = self, pieces.matrix, self.problem.target
        routes = ring_routes(pieces, target)
        for step in range(1, routes.shape[1]):
            last = step == routes.shape[1] - 1
            meeting, waiting = ring_step(matrix, pieces, routes, step, target)
            stage = replace(stage, factor=meeting.matrix.depth, keep=1)
            progress, (arrival,) = progress._exchanged([(meeting, stage, last)], None)
            builder, partials, results = reduced(progress.builder, arrival)
            if not last:
                builder, matrix = held(builder, matrix, Boxes.concat([waiting, partials]))
            progress = replace(progress, builder=builder, matrices=(None if last else matrix,))
            progress = progress.with_results(results, stay=False)
        return progress
