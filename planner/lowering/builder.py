"""Builds a program from decisions, one stage at a time, so that a search can share and abandon beginnings."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import zip_longest

import numpy as np

from ...vertices.counting import round_up
from ...vertices.dtypes import DType
from ..kernels.calls import Calls, new_buffer
from ..kernels.copies import fills
from ..kernels.specs import lanes
from ..kernels.tiles import reduce_boxes
from ..layout.boxes import Boxes
from ..layout.problem import Problem
from ..layout.ranges import Ranges, Renumbering
from ..support.tables import Ints, offsets, total
from .decisions import StageDecision
from .delivery import deliver
from .gathers import Gathered, Slots, gather
from .loads import ExchangeLoad
from .partials import PartialMatrix, hold
from .program import Pass, Program


@dataclass(frozen=True, eq=False)
class ProgramBuilder:
    """A program so far.

    `matrices` has what is still open of each group of outputs. Finished results are `home` if they are where
    they must end; `away` has all that a closing copy may have to send.
    """

    problem: Problem
    buffers: tuple[DType, ...]
    steps: tuple[ExchangeLoad | Pass, ...] = ()
    matrices: tuple[PartialMatrix | None, ...] = ()
    home: Ranges = field(default_factory=lambda: Ranges.of(0))
    away: Ranges = field(default_factory=lambda: Ranges.of(0))

    @classmethod
    def blank(cls, problem: Problem) -> "ProgramBuilder":
        """Nothing but the input."""
        return cls(problem, (problem.reduction.dtype,))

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

    def preferred_tiles(self) -> Ints:
        """The tiles that may work, the emptiest first."""
        problem, tiles = self.problem, self.problem.target.total_tiles
        used = self.program.code_bytes + sum(
            matrix.held(tiles) for matrix in self.matrices if matrix and not matrix.raw
        )
        for results in (self.home, self.away):
            used = used + total(results.tile, results.size * problem.reduction.out_dtype.size, tiles)
        per_tile = isinstance(problem.constraints.max_temp_bytes, tuple)
        fullness = used + (-problem.room if per_tile else problem.input_bytes)
        return problem.tiles[np.argsort(fullness[problem.tiles], kind="stable")]

    def advance(
        self, steps: Sequence[tuple[StageDecision, bool] | None], tiles: Ints | None = None
    ) -> "ProgramBuilder":
        """The builder after one more stage, given each group's step and whether it is the group's last.

        Tasks go to `tiles` in turn, and round again if there are more of them.
        """
        pool = self.preferred_tiles() if tiles is None else tiles
        builder, buffers = self, list(self.buffers)
        moves: list[ExchangeLoad] = []
        work: list[list[Calls]] = []
        matrices: list[PartialMatrix | None] = []
        home, away = [self.home], [self.away]
        for matrix, planned in zip(self.matrices, steps, strict=True):
            if matrix is None or planned is None:
                matrices.append(matrix)
                continue
            step, last = planned
            direct = (
                last and not self.problem.destination.free and (step.direct or self.problem.reduction.update)
            )
            got, columns = self._gather(matrix, step, last, direct, pool, buffers)
            pool = np.roll(pool, -len(got.boxes) * (not direct))
            action, width = _action(matrix, step, last, direct), min(got.move.width, matrix.columns)
            move = replace(got.move, action=action, width=width)
            if got.padding:
                builder, source, buffer = builder._with_identity(matrix, got, buffers)
                move = replace(ExchangeLoad.together([move, got.pad(source, buffer)]), action=move.action)
            moves.append(move)

            boxes = got.boxes.replace(out=got.piece * _SPAN)
            passes, partials, results = reduce_boxes(
                matrix.spec, boxes, np.full(len(boxes), last), buffers, step.keep
            )
            if last:
                finished = matrix.as_outputs(columns.backward(results.runs()))
                if direct:
                    home.append(finished.within(self.missing))
                else:
                    (home if self.problem.destination.free else away).append(finished)
                matrices.append(None)
            else:
                after, realign = hold(
                    matrix.spec.later, _trimmed(partials, columns), matrix.numberings, buffers
                )
                passes.append(realign)
                matrices.append(after)
            work.append(passes)
        builder = replace(
            builder, steps=(*builder.steps, ExchangeLoad.together(moves)), matrices=tuple(matrices)
        )
        builder = replace(builder, home=Ranges.concat(home), away=Ranges.concat(away))
        return builder.with_passes(
            [Calls.concat(parts) for parts in zip_longest(*work, fillvalue=Calls.of(0))], buffers
        )

    def delivered(self) -> "ProgramBuilder":
        """The builder after the closing copy, if any tile still lacks a result."""
        if not len(self.missing):
            return self
        buffers, problem = list(self.buffers), self.problem
        move, arrived = deliver(self.away, self.missing, problem.reduction.out_dtype, buffers, problem.target)
        return replace(
            self, buffers=tuple(buffers), steps=(*self.steps, move), home=Ranges.concat([self.home, arrived])
        )

    def _gather(
        self,
        matrix: PartialMatrix,
        step: StageDecision,
        last: bool,
        direct: bool,
        pool: Ints,
        buffers: list[DType],
    ) -> tuple[Gathered, Renumbering]:
        """The stage's exchange, and the numbering from the matrix's columns to those of the pieces."""
        across = 1 if matrix.down else matrix.word
        factor = round_up(matrix.depth if last else step.factor, matrix.word // across)
        end = round_up(matrix.columns, across)
        if direct:
            wanted = matrix.spans(self.missing)
            owners, piece = np.unique(wanted.tile, return_inverse=True)
            slots = Slots.of(
                len(piece), piece=piece, lo=wanted.lo, hi=wanted.hi, at=offsets(piece, wanted.size)
            )
        else:
            lo = np.arange(0, end, round_up(step.width, across))
            slots = Slots.of(len(lo), piece=np.arange(len(lo)), lo=lo, hi=np.append(lo[1:], end))

        def place(piece: Ints, size: Ints) -> Ints:
            if direct:
                return owners[piece]
            tile = np.empty(len(piece), np.int64)
            tile[np.argsort(-size, kind="stable")] = np.resize(pool, len(piece))
            return tile

        widest = int((slots.at + slots.hi - slots.lo).max())
        panel = widest if step.panel >= step.width else min(round_up(step.panel, across), widest)
        panel = 1 if matrix.down else panel
        pitch = round_up(panel, lanes(matrix.spec.src) if step.padded and not matrix.down else 1)
        got = gather(matrix, slots, factor, panel, pitch, place, buffers, self.problem.target)
        return got, Renumbering(
            slots.lo, slots.piece * _SPAN + slots.at, np.minimum(slots.hi, matrix.columns) - slots.lo
        )

    def _with_identity(
        self, matrix: PartialMatrix, got: Gathered, buffers: list[DType]
    ) -> tuple["ProgramBuilder", int, int]:
        """Has the least busy tile write the identity in the last pass; returns that tile and the buffer."""
        problem, steps = self.problem, list(self.steps)
        target, buffer = problem.target, new_buffer(buffers, matrix.spec.src)
        before = steps.pop() if steps and isinstance(steps[-1], Pass) else Pass(Calls.of(0), target)
        assert isinstance(before, Pass)
        earlier = np.zeros(target.total_tiles, np.int64)
        for step in steps:
            earlier = earlier + step.work.max(axis=1) if isinstance(step, Pass) else 0 * earlier
        able = np.union1d(matrix.boxes.tile, got.boxes.tile)
        busy = (earlier + before.work.min(axis=1))[able]
        tile = able[np.lexsort((got.move.sent[able], busy))[:1]]
        worker = before.work[tile].argmin(axis=1)
        fill = fills(matrix.spec, matrix.spec.src, tile, buffer, 0, np.array([got.padding]), worker)
        return (
            replace(self, steps=(*steps, Pass(Calls.concat([before.calls, fill]), target))),
            int(tile[0]),
            buffer,
        )


_SPAN = 1 << 36  # more columns than a piece can have


def _trimmed(boxes: Boxes, columns: Renumbering) -> Boxes:
    """Boxes of partials in the matrix's columns, without the padding that their tasks computed on."""
    piece = boxes.out // _SPAN
    boxes, size = boxes.replace(out=columns.old[piece]), columns.size[piece]
    return boxes if (boxes.width == size).all() else boxes.columns_of(0 * size, size)


def _action(matrix: PartialMatrix, step: StageDecision, last: bool, direct: bool) -> str:
    verb = "transpose" if step.panel == 1 and step.width > 1 and not matrix.down else "gather"
    then = "finish in place" if direct else "finish" if last else "reduce"
    return f"{verb} {'raw input' if matrix.raw else 'partials'}, {then}"
