"""The prefixes of a problem's starts, each built once, and the usual ones that every search tries."""

from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..graph.prefixes import Prefix
from ..kernels.specs import NEVER
from ..layout.problem import Problem
from ..lowering.decisions import Block, Decisions
from ..lowering.first_stage import with_block
from ..lowering.progress import Progress
from ..lowering.start import Round, Start
from ..lowering.unsuited import CANNOT_BUILD
from ..support.clock import check_clock
from .in_place import InPlace
from .raw import Raw
from .shortlist import Offer


class PrefixCache:
    """The starts of a problem, each built when it is first asked for.

    If the layout is one that the planner chose earlier, `block` says which, for the plans' decisions.
    """

    def __init__(
        self, problem: Problem, rounds: int = 1, block: Block | None = None, pipelined: bool = False
    ) -> None:
        self.problem = problem
        self.rounds = rounds
        self.block = block
        self.pipelined = pipelined
        self.known_offers: dict[Hashable, list[Offer[Start]]] = {}
        self._built: dict[tuple[Start, Block | None], Prefix | None] = {}
        self._not_under: dict[Start, int] = {}  # cycles that a start has failed to beat

    def get(self, start: Start, block: Block | None = None, under: int = NEVER) -> Prefix | None:
        """The start's prefix. `None` if it is unsuited, and perhaps if it is not `under` so many cycles."""
        if (start, block) not in self._built and under > self._not_under.get(start, -NEVER):
            prefix = self._build(start, block, under)
            if prefix or under == NEVER:
                self._built[start, block] = prefix
            else:
                self._not_under[start] = under
        return self._built.get((start, block))

    def _build(self, start: Start, block: Block | None, under: int) -> Prefix | None:
        check_clock()
        if self.problem.has_holes and not isinstance(start, InPlace):  # the others move whole rectangles
            return None
        try:
            blank = Progress.blank(with_block(self.problem, block), self.pipelined)
            progress = start.lowered(blank, Round(rounds=self.rounds, under=under))
        except CANNOT_BUILD:
            return None
        decisions = Decisions(start, ((),), (), self.rounds, block or self.block, self.pipelined)
        return Prefix(decisions, progress, repeats=self.repeats)

    def plain_starts(self, settling: bool = True) -> set[InPlace]:
        """The records of the `plain` starts, or without `settling` their like that finish no output."""
        starts = {InPlace.of(prefix) for prefix in self.plain}
        return starts if settling else {replace(start, settle="nowhere") for start in starts}

    def with_any_settling(self) -> list[Prefix]:
        """The plain starts, and those built so far that differ only in the outputs that they finish."""
        unsettled = self.plain_starts(settling=False)
        others = (prefix for (start, _), prefix in self._built.items() if prefix and start in unsettled)
        return [*self.plain, *others]

    def on_layout(self, problem: Problem, block: Block | None) -> "PrefixCache":
        """The starts of `problem`, whose layout is the `block` chosen for this one. Those built are kept."""
        settled = PrefixCache(problem, block=block)
        settled._built = {(start, None): one for (start, its), one in self._built.items() if its == block}
        return settled

    @cached_property
    def repeats(self) -> float:
        """How many times the first round's input goes into the whole."""
        if self.rounds == 1 or self.problem.layout is None:
            return 1
        blank = Progress.blank(self.problem, self.pipelined)
        first = Round(rounds=self.rounds).share(blank, self.problem.layout.boxes)
        return min(self.rounds, self.problem.reduction.elements / int((first.width * first.depth).sum()))

    @cached_property
    def plain(self) -> list[Prefix]:
        """The starts that reduce every box to one row, in each way of cutting the boxes."""
        problem, layout = self.problem, self.problem.layout
        found: list[Prefix | None] = []
        if layout is None:
            if problem.wanted is not None:  # each output's inputs can lie on a tile that wants it
                panels = sorted({1, problem.reduction.outputs})
                found = [self.get(InPlace(), Block(rows=1, width=0, panel=panel)) for panel in panels]
        else:
            for rotate in [False] if layout.rotated is layout.upright else [False, True]:
                prefix = self.get(InPlace(rotate=rotate))
                found.append(prefix)
                if prefix and prefix.state.bytes_to_deliver[0]:
                    found.append(self.get(InPlace(rotate=rotate, settle="home")))
        return [prefix for prefix in found if prefix]

    @cached_property
    def usual(self) -> list[Prefix]:
        """The plain starts, and raw input."""
        raw = self.problem.layout and self.get(Raw())
        return [*self.plain, raw] if raw else self.plain

    @cached_property
    def same_as_raw(self) -> Prefix | None:
        """The first plain start, if it does nothing and leaves what the raw one does, and so is redundant.

        On several chips it never is, since a ring takes no raw input.
        """
        if not self.plain or self.problem.target.chips > 1:
            return None
        plain, raw = self.plain[0], self.usual[-1].matrix
        if not (plain.matrix and raw and raw.raw) or raw.down or plain.program.steps:
            return None
        return plain if np.array_equal(plain.matrix.boxes.data, raw.boxes.data) else None
