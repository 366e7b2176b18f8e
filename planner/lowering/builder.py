"""Builds a program from decisions, one stage at a time, so that a search can share and abandon beginnings."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import zip_longest

import numpy as np

from ...vertices.dtypes import DType
from ..kernels.calls import Calls
from ..layout.boxes import Boxes
from ..layout.problem import Problem
from ..layout.ranges import Ranges
from ..support.tables import Ints, Mask, total
from .decisions import StageDecision, UnsuitedError
from .delivery import deliver
from .loads import ExchangeLoad
from .padding import fill_holes
from .partials import PartialMatrix, hold
from .pieces import Pieces, held_by_chips, pieces_of
from .placement import place_tasks
from .program import Pass, Program
from .rings import ring_routes, ring_step
from .stages import LoweredStage, lower_stage


@dataclass(frozen=True, eq=False)
class ProgramBuilder:
    """A program so far. Each method returns a new builder.

    `matrices` has what is still open of each group of outputs. Finished results are `home` if they are where
    they must end; `away` has all that a closing copy may have to send. If `pipelined`, every exchange also
    delivers the results that are waiting.
    """

    problem: Problem
    buffers: tuple[DType, ...]
    steps: tuple[ExchangeLoad | Pass, ...] = ()
    matrices: tuple[PartialMatrix | None, ...] = ()
    home: Ranges = field(default_factory=lambda: Ranges.of(0))
    away: Ranges = field(default_factory=lambda: Ranges.of(0))
    pipelined: bool = False

    @classmethod
    def blank(cls, problem: Problem, pipelined: bool = False) -> "ProgramBuilder":
        """Nothing but the input."""
        return cls(problem, (problem.reduction.dtype,), pipelined=pipelined)

    @cached_property
    def program(self) -> Program:
        """The steps so far, with the results that are known to stay."""
        return Program(self.problem, self.buffers, self.steps, self.home)

    @cached_property
    def missing(self) -> Ranges:
        """The outputs that tiles want and do not have yet."""
        wanted = self.problem.wanted
        return Ranges.of(0) if wanted is None else wanted.without(self.home)

    def with_passes(self, passes: Sequence[Calls], buffers: list[DType]) -> "ProgramBuilder":
        """The builder after these passes, of which empty ones are left out."""
        steps = (Pass(calls, self.problem.target) for calls in passes if len(calls))
        return replace(self, steps=(*self.steps, *steps), buffers=tuple(buffers))

    def with_results(self, results: Ranges, stay: bool = True, travel: bool = True) -> "ProgramBuilder":
        """The builder with more results. They may `stay` where they are wanted, and may `travel`."""
        if not len(results):
            return self
        if self.problem.destination.free:
            return replace(self, home=Ranges.concat([self.home, results]))
        home = Ranges.concat([self.home, results.within(self.missing)]) if stay else self.home
        return replace(self, home=home, away=Ranges.concat([self.away, results]) if travel else self.away)

    def advance(
        self, stages: Sequence[tuple[StageDecision, bool] | None], tiles: Ints | None = None
    ) -> "ProgramBuilder":
        """The builder after one more stage, given each group's decision and whether it is the group's last.

        Tasks go to `tiles` in turn, if those are given.
        """
        builder, buffers, target = self, list(self.buffers), self.problem.target
        lowered, matrices, taken = [], list(self.matrices), np.zeros(target.total_tiles, bool)
        for group, (matrix, planned) in enumerate(zip(self.matrices, stages, strict=True)):
            if matrix is None or planned is None:
                continue
            stage, last = self._suited(matrix, *planned), planned[1]
            pieces = pieces_of(matrix, stage, matrix.spans(self.missing) if last else Ranges.of(0), target)
            if stage.ring:
                return self._ring(pieces, stage)
            one = lower_stage(pieces, stage, last, partial(self._place, stage, tiles, taken), buffers, target)
            stay = stage.direct or stage.near or stage.own_row
            builder = builder.with_results(one.results, stay, travel=not stage.direct)
            matrices[group] = None if last else _held(matrix, one, one.partials, buffers)
            lowered.append((matrix, one))
        return replace(self._with_stage(lowered, buffers, builder), matrices=tuple(matrices))

    def delivered(self) -> "ProgramBuilder":
        """The builder after the closing copy, if any tile still lacks a result."""
        if not len(self.missing):
            return self
        buffers = list(self.buffers)
        load, arrived = deliver(
            self.away, self.missing, self.problem.reduction.out_dtype, buffers, self.problem.target
        )
        return replace(
            self, buffers=tuple(buffers), steps=(*self.steps, load), home=Ranges.concat([self.home, arrived])
        )

    def _suited(self, matrix: PartialMatrix, stage: StageDecision, last: bool) -> StageDecision:
        """The decision without what does not apply here. Old values are only where the result is wanted."""
        problem, target = self.problem, self.problem.target
        delivers = last and not problem.destination.free
        direct = delivers and (stage.direct or problem.reduction.update)
        if matrix.lanes:
            if last:
                raise UnsuitedError(
                    "raw words need a second stage, which brings each output's lanes together"
                )
            return StageDecision(
                stage.factor, stage.width, stage.width, stage.keep, stage.padded, spread=stage.spread
            )
        if matrix.fold:
            if delivers and problem.reduction.update:
                raise UnsuitedError("lanes that are still folded cannot update the result")
            return StageDecision(
                stage.factor, matrix.fold[0], matrix.fold[0], stage.keep, stage.padded, spread=stage.spread
            )
        on_chip = stage.on_chip and target.chips > 1
        if on_chip and last:
            held = held_by_chips(matrix, target)
            on_chip = bool(held.without_repeats().size.sum() == held.size.sum())
        if stage.ring and (matrix.raw or direct or not last or len(self.matrices) > 1):
            raise UnsuitedError("a ring is the last stage of a single group of partials, and does not update")
        return replace(
            stage,
            direct=direct,
            near=stage.near and delivers,
            own_row=stage.own_row and last and not stage.ring,
            on_chip=on_chip and not direct and not stage.ring,
            per_chip=stage.per_chip and delivers and not stage.ring,
        )

    def _place(self, stage: StageDecision, pool: Ints | None, taken: Mask, chip: Ints, size: Ints) -> Ints:
        """A tile for each task. It avoids the tiles that other groups have `taken`, and marks its own."""
        problem, tiles = self.problem, self.problem.target.total_tiles
        late = taken * 4 + self.pipelined * (problem.input_bytes > 0)
        if problem.wanted is not None and (stage.near or self.pipelined):
            wants = total(problem.wanted.tile, 1, tiles) > 0
            late = late + 2 * (wants != stage.near)  # a tile that receives results has no time to reduce
        fullness = self._fullness() if pool is None else None
        tile = place_tasks(problem, problem.tiles if pool is None else pool, late, fullness, chip, size)
        taken[tile] = True
        return tile

    def _fullness(self) -> Ints:
        """The bytes of code, partials and results on each tile."""
        tiles, size = self.problem.target.total_tiles, self.problem.reduction.out_dtype.size
        held = [matrix.held(tiles) for matrix in self.matrices if matrix and not matrix.raw]
        held += [total(results.tile, results.size * size, tiles) for results in (self.home, self.away)]
        return sum(held, self.program.code_bytes)

    def _with_stage(
        self,
        lowered: Sequence[tuple[PartialMatrix, LoweredStage]],
        buffers: list[DType],
        after: "ProgramBuilder",
    ) -> "ProgramBuilder":
        """`after`, which has the results, with the groups' exchanges as one and their passes side by side."""
        steps, loads, problem = list(self.steps), [], self.problem
        for matrix, one in lowered:
            load = one.load
            if len(one.holes.size):
                # A plan saved under the first rules must still fit, so it needs plenty of room for that.
                early = problem.target.rules_version > 1 or (2 * self.program.excess <= -problem.room).all()
                steps, load = fill_holes(
                    steps, load, one.holes, matrix.spec, problem.target, buffers, bool(early)
                )
            loads.append(load)
        if self.pipelined and len(waiting := self.missing.within_any(self.away)):
            load, arrived = deliver(
                self.away, waiting.united(), problem.reduction.out_dtype, buffers, problem.target
            )
            loads.append(replace(load, action="deliver the round before", width=0, held=0))
            after = replace(after, home=Ranges.concat([after.home, arrived]))
        passes = zip_longest(*(one.passes for _, one in lowered), fillvalue=Calls.of(0))
        after = replace(after, steps=(*steps, ExchangeLoad.together(loads)))
        return after.with_passes([Calls.concat(parts) for parts in passes], buffers)

    def _ring(self, pieces: Pieces, stage: StageDecision) -> "ProgramBuilder":
        """The builder after all the exchanges of a ring."""
        builder, matrix, target = self, pieces.matrix, self.problem.target
        routes = ring_routes(pieces, target)
        for step in range(1, routes.shape[1]):
            buffers, last = list(builder.buffers), step == routes.shape[1] - 1
            meeting, waiting = ring_step(matrix, pieces, routes, step, target)
            stage = replace(stage, factor=meeting.matrix.depth, keep=1)
            place = partial(builder._place, stage, None, np.zeros(target.total_tiles, bool))
            one = lower_stage(meeting, stage, last, place, buffers, target)
            after = None if last else _held(matrix, one, Boxes.concat([waiting, one.partials]), buffers)
            builder = builder._with_stage(
                [(matrix, one)], buffers, builder.with_results(one.results, stay=False)
            )
            builder, matrix = replace(builder, matrices=(after,)), after or matrix
        return builder


def _held(matrix: PartialMatrix, stage: LoweredStage, partials: Boxes, buffers: list[DType]) -> PartialMatrix:
    """The matrix of the partials that a stage leaves. A pass that they need is added to the stage's."""
    partials = matrix.lanes.by_output(partials) if matrix.lanes else partials
    after, realigning = hold(matrix.spec.later, partials, matrix.numberings, buffers)
    stage.passes.append(realigning)
    return after
