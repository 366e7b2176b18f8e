"""The starts that a search tries: what the tiles that hold the input do before the first exchange."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...vertices.dtypes import DType
from ..kernels.methods import Jobs, best, options
from ..layout.problem import Setting
from ..lowering.builder import Draft
from ..lowering.decisions import Block, Start
from ..lowering.first_stage import begin, first_recipe, must_widen, widening_cycles, with_block
from ..lowering.partials import Holding
from ..support.intervals import clusters
from ..support.tables import total
from .lower_bounds import least_pass, rest_floor
from .space import Rules, Wire
from .states import KEEPS, States

_BOXES = 150_000  # that the starts beyond the usual ones may have between them
_FEW_BOXES = 1000  # with more, outputs that lie whole on a tile travel only raw, unless a pin demands it
_FOLDED = 32  # rows that a fold may leave


@dataclass(frozen=True, eq=False)
class Source:
    """A start, built for the first round, and the group of outputs that the search is to finish."""

    start: Start
    draft: Draft
    block: Block | None = None
    group: int = 0

    @property
    def holding(self) -> Holding | None:
        """What is still open."""
        return self.draft.holdings[self.group] if self.draft.holdings else None

    @cached_property
    def wire(self) -> Wire | None:
        """The kind of data that is open."""
        return Wire.of(self.holding) if self.holding else None

    @property
    def settles(self) -> bool:
        """Whether it finishes some outputs before any exchange."""
        return len(self.draft.home) + len(self.draft.away) > 0

    @property
    def cycles(self) -> int:
        """What the start takes."""
        return self.draft.program.cycles

    @cached_property
    def state(self) -> States:
        """Its state in the stage graph, but for the number of its wire."""
        draft, holding, setting = self.draft, self.holding, self.draft.setting
        tiles, owed, want, span = setting.target.tiles, 0, 0, 0
        if setting.wanted is not None and len(draft.away):
            fetched = draft.missing.within_any(draft.away)
            owed = int(total(fetched.tile, fetched.size, tiles).max()) * setting.reduction.out_dtype.size
        if holding is None:
            return States.of(1, owed=owed)
        if setting.wanted is not None:
            wanted = holding.as_columns(draft.missing), holding.spans(draft.missing)
            want, span = (int(total(ranges.tile, ranges.size, tiles).max()) for ranges in wanted)
        held = holding.held(tiles).max()
        return States.of(
            1, depth=holding.depth, columns=holding.columns, held=held, want=want, span=span, owed=owed
        )


class Starts:
    """The starts of a setting, each built when it is first asked for."""

    def __init__(self, setting: Setting, rounds: int = 1) -> None:
        self.setting, self.rounds = setting, rounds
        self._built: dict[tuple[Start, Block | None], Source | None] = {}

    def get(self, start: Start, block: Block | None = None) -> Source | None:
        """That start, or `None` if the layout does not allow it."""
        if (start, block) not in self._built:
            setting = with_block(self.setting, block)
            draft = begin(Draft.blank(setting), start, (), self.rounds)
            self._built[start, block] = Source(start, draft, block) if draft else None
        return self._built[start, block]

    @cached_property
    def plain(self) -> list[Source]:
        """Starts that reduce every box to one row, in each way of cutting and settling."""
        setting, layout = self.setting, self.setting.layout
        if layout is None:
            panels = [] if setting.wanted is None else [1, setting.reduction.outputs]
            found = [self.get(Start(), Block(1, 0, panel)) for panel in dict.fromkeys(panels)]
            return [source for source in found if source]
        found = []
        for rotate in [False] if layout.rotated is layout.upright else [False, True]:
            found.append(source := self.get(Start(rotate=rotate)))
            if source and source.state.owed[0]:
                found.append(self.get(Start(rotate=rotate, settle="home")))
            if source and source.settles and (len(layout.upright) <= _FEW_BOXES or setting.constraints.pins):
                found.append(self.get(Start(rotate=rotate, settle="nowhere")))
        return [source for source in found if source]

    @cached_property
    def usual(self) -> list[Source]:
        """The plain starts, and raw input."""
        raw = self.setting.layout and self.get(Start(keep=0))
        return [*self.plain, raw] if raw else self.plain

    def within(self, rules: Rules, limit: int, cramped: bool) -> list[Source]:
        """The usual starts, and the others that may lead to a plan of at most `limit` cycles."""
        most = 1 + _BOXES // len(self.setting.layout.upright) if self.setting.layout else 0
        wanted = [start for start, floor in self._others(rules, cramped) if floor <= limit]
        others = [self.get(start) for start in wanted[:most]]
        return [*self.usual, *(source for source in others if source)]

    def _others(self, rules: Rules, cramped: bool) -> Iterator[tuple[Start, float]]:
        """More starts, each with a floor under its plans."""
        setting, target = self.setting, self.setting.target
        if setting.layout is None:
            return
        if setting.reduction.dtype is DType.HALF and not must_widen(setting):
            most = int(setting.input_bytes.max()) // DType.HALF.size - 3
            moving = (
                target.sync_cycles + most * DType.FLOAT.size / target.exchange_bytes_per_cycle / self.rounds
            )
            yield Start(keep=0, widen=True), (widening_cycles(setting, most, True) + moving) * self.rounds
        for source in self.plain:
            if cramped:
                yield replace(source.start, lean=True), source.cycles * self.rounds
            if source.holding is None or source.wire is None:
                continue
            member, _, _ = clusters(*source.holding.boxes.outputs.keyed())
            if (rows := int(np.bincount(member).max())) > 1:
                two_passes = 2 * least_pass(target)
                after = source.state.replace(depth=source.state.depth // rows, held=source.state.held // rows)
                rest = float(rest_floor(rules, source.wire.recipe, after)[0]) if after.depth[0] > 1 else 0
                yield replace(source.start, combine=True), (source.cycles + two_passes) * self.rounds + rest
            if self.rounds == 1:
                yield from self._unfinished(rules, source, source.wire)

    def _unfinished(self, rules: Rules, source: Source, wire: Wire) -> Iterator[tuple[Start, float]]:
        """Starts that save a pass by leaving several rows. Their floor is that of the largest open box."""
        setting, layout = self.setting, self.setting.layout
        assert layout is not None
        assert source.holding is not None
        boxes = layout.rotated if source.start.rotate else layout.upright
        boxes = boxes[boxes.depth < setting.reduction.depth] if source.start.settle == "anywhere" else boxes
        if not len(boxes):
            return
        box, recipe = (
            boxes[np.argmax(boxes.width * boxes.depth, keepdims=True)],
            first_recipe(setting).unfinished,
        )
        if box.q[0] > 1:
            rest = float(rest_floor(rules, wire.recipe, source.state)[0])
            for keep in sorted({int(box.q[0]), int(box.r[0])}):
                yield from [(replace(source.start, keep=keep), rest)] * (keep <= _FOLDED)
            return
        methods, seen = options(recipe, Jobs.from_boxes(box, recipe.src, setting.target.workers), 1), {1}
        for keep in (*KEEPS[1:], _FOLDED):
            method = best(methods, keep)
            left, cycles = int(method.left[0]), int(method.cycles[0])
            if left > keep:
                continue
            if left not in seen and cycles < source.cycles:
                held = np.maximum(source.state.held, left * box.width * recipe.partial.size)
                state = source.state.replace(depth=source.state.depth * (left + 1) // 2, held=held)
                yield (
                    replace(source.start, keep=keep),
                    cycles + float(rest_floor(rules, wire.recipe, state)[0]),
                )
            seen.add(left)
