"""Builds a program from decisions, one stage at a time, so that a search can share and abandon beginnings."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import zip_longest

import numpy as np

from ...vertices.counting import round_up
from ...vertices.dtypes import DType
from ..kernels.calls import Calls
from ..kernels.copies import fills
from ..kernels.passes import new_buffer
from ..kernels.specs import lanes
from ..kernels.tiles import reduce_boxes
from ..layout.boxes import Boxes
from ..layout.problem import Setting
from ..layout.ranges import Ranges, Renumbering
from ..support.tables import Ints, offsets, total
from .decisions import Step
from .delivery import deliver
from .gathers import Gathered, Slots, gather
from .partials import Holding, hold
from .program import Move, Pass, Program


@dataclass(frozen=True, eq=False)
class Draft:
    """A program so far.

    `holdings` has what is still open of each group of outputs. Finished results are `home` if they are where
    they must end; `away` has all that a closing copy may have to send.
    """

    setting: Setting
    buffers: tuple[DType, ...]
    steps: tuple[Move | Pass, ...] = ()
    holdings: tuple[Holding | None, ...] = ()
    home: Ranges = field(default_factory=lambda: Ranges.of(0))
    away: Ranges = field(default_factory=lambda: Ranges.of(0))

    @classmethod
    def blank(cls, setting: Setting) -> "Draft":
        """Nothing but the input."""
        return cls(setting, (setting.reduction.dtype,))

    @cached_property
    def program(self) -> Program:
        """The steps so far, with the results that are known to stay."""
        return Program(self.setting, self.buffers, self.steps, self.home)

    @cached_property
    def missing(self) -> Ranges:
        """The outputs that tiles want and do not have yet."""
        wanted = self.setting.wanted
        return Ranges.of(0) if wanted is None else wanted.without(self.home)

    def with_passes(self, passes: Sequence[Calls], buffers: list[DType]) -> "Draft":
        """The draft after these passes, of which empty ones are left out."""
        steps = (Pass(calls, self.setting.target) for calls in passes if len(calls))
        return replace(self, steps=(*self.steps, *steps), buffers=tuple(buffers))

    def preferred_tiles(self) -> Ints:
        """The tiles that may work, the emptiest first."""
        setting, tiles = self.setting, self.setting.target.tiles
        used = self.program.code_bytes + sum(
            holding.held(tiles) for holding in self.holdings if holding and not holding.raw
        )
        for results in (self.home, self.away):
            used = used + total(results.tile, results.size * setting.reduction.out_dtype.size, tiles)
        per_tile = isinstance(setting.constraints.max_temp_bytes, tuple)
        fullness = used + (-setting.room if per_tile else setting.input_bytes)
        return setting.tiles[np.argsort(fullness[setting.tiles], kind="stable")]

    def advance(self, steps: Sequence[tuple[Step, bool] | None], tiles: Ints | None = None) -> "Draft":
        """The draft after one more stage, given each group's step and whether it is the group's last.

        Tasks go to `tiles` in turn, and round again if there are more of them.
        """
        pool = self.preferred_tiles() if tiles is None else tiles
        draft, buffers = self, list(self.buffers)
        moves: list[Move] = []
        work: list[list[Calls]] = []
        holdings: list[Holding | None] = []
        home, away = [self.home], [self.away]
        for holding, planned in zip(self.holdings, steps, strict=True):
            if holding is None or planned is None:
                holdings.append(holding)
                continue
            step, last = planned
            direct = (
                last and not self.setting.destination.free and (step.direct or self.setting.reduction.update)
            )
            got, columns = self._gather(holding, step, last, direct, pool, buffers)
            pool = np.roll(pool, -len(got.boxes) * (not direct))
            action, width = _action(holding, step, last, direct), min(got.move.width, holding.columns)
            move = replace(got.move, action=action, width=width)
            if got.padding:
                draft, source, buffer = draft._with_identity(holding, got, buffers)
                move = replace(Move.together([move, got.pad(source, buffer)]), action=move.action)
            moves.append(move)

            boxes = got.boxes.replace(out=got.piece * _SPAN)
            passes, partials, results = reduce_boxes(
                holding.recipe, boxes, np.full(len(boxes), last), buffers, step.keep
            )
            if last:
                finished = holding.as_outputs(columns.backward(results.runs()))
                if direct:
                    home.append(finished.within(self.missing))
                else:
                    (home if self.setting.destination.free else away).append(finished)
                holdings.append(None)
            else:
                after, realign = hold(
                    holding.recipe.later, _trimmed(partials, columns), holding.numberings, buffers
                )
                passes.append(realign)
                holdings.append(after)
            work.append(passes)
        draft = replace(draft, steps=(*draft.steps, Move.together(moves)), holdings=tuple(holdings))
        draft = replace(draft, home=Ranges.concat(home), away=Ranges.concat(away))
        return draft.with_passes(
            [Calls.concat(parts) for parts in zip_longest(*work, fillvalue=Calls.of(0))], buffers
        )

    def delivered(self) -> "Draft":
        """The draft after the closing copy, if any tile still lacks a result."""
        if not len(self.missing):
            return self
        buffers, setting = list(self.buffers), self.setting
        move, arrived = deliver(
            self.away, self.missing, setting.reduction.out_dtype, buffers, setting.target.tiles
        )
        return replace(
            self, buffers=tuple(buffers), steps=(*self.steps, move), home=Ranges.concat([self.home, arrived])
        )

    def _gather(
        self, holding: Holding, step: Step, last: bool, direct: bool, pool: Ints, buffers: list[DType]
    ) -> tuple[Gathered, Renumbering]:
        """The stage's exchange, and the numbering from the holding's columns to those of the pieces."""
        across = 1 if holding.down else holding.word
        factor = round_up(holding.depth if last else step.factor, holding.word // across)
        end = round_up(holding.columns, across)
        if direct:
            wanted = holding.spans(self.missing)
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
        panel = 1 if holding.down else panel
        pitch = round_up(panel, lanes(holding.recipe.src) if step.padded and not holding.down else 1)
        got = gather(holding, slots, factor, panel, pitch, place, buffers, self.setting.target.tiles)
        return got, Renumbering(
            slots.lo, slots.piece * _SPAN + slots.at, np.minimum(slots.hi, holding.columns) - slots.lo
        )

    def _with_identity(
        self, holding: Holding, got: Gathered, buffers: list[DType]
    ) -> tuple["Draft", int, int]:
        """Has the least busy tile write the identity in the last pass; returns that tile and the buffer."""
        setting, steps = self.setting, list(self.steps)
        target, buffer = setting.target, new_buffer(buffers, holding.recipe.src)
        before = steps.pop() if steps and isinstance(steps[-1], Pass) else Pass(Calls.of(0), target)
        assert isinstance(before, Pass)
        earlier = np.zeros(target.tiles, np.int64)
        for step in steps:
            earlier = earlier + step.work.max(axis=1) if isinstance(step, Pass) else 0 * earlier
        able = np.union1d(holding.boxes.tile, got.boxes.tile)
        busy = (earlier + before.work.min(axis=1))[able]
        tile = able[np.lexsort((got.move.sent[able], busy))[:1]]
        worker = before.work[tile].argmin(axis=1)
        fill = fills(holding.recipe, holding.recipe.src, tile, buffer, 0, np.array([got.padding]), worker)
        return (
            replace(self, steps=(*steps, Pass(Calls.concat([before.calls, fill]), target))),
            int(tile[0]),
            buffer,
        )


_SPAN = 1 << 36  # more columns than a piece can have


def _trimmed(boxes: Boxes, columns: Renumbering) -> Boxes:
    """Boxes of partials in the holding's columns, without the padding that their tasks computed on."""
    piece = boxes.out // _SPAN
    boxes, size = boxes.replace(out=columns.old[piece]), columns.size[piece]
    return boxes if (boxes.width == size).all() else boxes.columns_of(0 * size, size)


def _action(holding: Holding, step: Step, last: bool, direct: bool) -> str:
    verb = "transpose" if step.panel == 1 and step.width > 1 and not holding.down else "gather"
    then = "finish in place" if direct else "finish" if last else "reduce"
    return f"{verb} {'raw input' if holding.raw else 'partials'}, {then}"
