"""The starts of a problem: what happens to the input before the stages of the graph.

A start has to be built to be costed, since it depends on every box of the layout. So only the usual ones are
always built, and `selection` asks for the others.
"""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ..kernels.specs import NEVER
from ..layout.problem import Problem
from ..lowering.decisions import CANNOT_BUILD, Block, Decisions, Start
from ..lowering.first_stage import (
    begin,
    share_of_round,
    with_block,
)
from ..lowering.progress import Progress
from ..support.clock import check_clock
from .prefixes import Prefix


class PrefixCache:
    """The starts of a problem, each built when it is first asked for.

    If the layout is one that the planner chose earlier, `block` says which, for the plans' decisions.
    """

    def __init__(
        self, problem: Problem, rounds: int = 1, block: Block | None = None, pipelined: bool = False
    ) -> None:
        self.problem, self.rounds, self.block, self.pipelined = problem, rounds, block, pipelined
        self._built: dict[tuple[Start, Block | None], Prefix | None] = {}
        self._too_slow: dict[Start, int] = {}
        self.offers: dict[tuple[Any, ...], list[tuple[Start, float]]] = {}
        """Other starts with their lower bounds, by who offered them, since a search asks more than once."""

    def get(self, start: Start, block: Block | None = None, under: int = NEVER) -> Prefix | None:
        """That start. `None` if the layout does not allow it, and perhaps if not `under` so many cycles."""
        if (start, block) not in self._built and under > self._too_slow.get(start, -NEVER):
            check_clock()
            blank, prefix = Progress.blank(with_block(self.problem, block), self.pipelined), None
            decisions = Decisions(start, ((),), (), self.rounds, block or self.block, self.pipelined)
            with suppress(*CANNOT_BUILD):
                if progress := begin(blank, start, (), self.rounds, under=under):
                    prefix = Prefix(decisions, progress, 0, self.repeats)
            if prefix or under == NEVER:
                self._built[start, block] = prefix
            else:
                self._too_slow[start] = under
        return self._built.get((start, block))

    def with_any_settling(self) -> list[Prefix]:
        """The plain starts, and those built so far that differ only in the outputs that they finish."""
        plain = {replace(prefix.decisions.start, settle="nowhere") for prefix in self.plain}
        others = (prefix for (start, _), prefix in self._built.items() if prefix and start in plain)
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
        first = share_of_round(blank, self.problem.layout.boxes, self.rounds, 0)
        return min(self.rounds, self.problem.reduction.elements / int((first.width * first.depth).sum()))

    @cached_property
    def plain(self) -> list[Prefix]:
        """Starts that reduce every box to one row, in each way of cutting the boxes."""
        problem, layout = self.problem, self.problem.layout
        if layout is None:
            panels = [] if problem.wanted is None else [1, problem.reduction.outputs]
            return list(filter(None, (self.get(Start(), Block(1, 0, n)) for n in dict.fromkeys(panels))))
        found = []
        for rotate in [False] if layout.rotated is layout.upright else [False, True]:
            found.append(prefix := self.get(Start(rotate=rotate)))
            if prefix and prefix.state.bytes_to_deliver[0]:
                found.append(self.get(Start(rotate=rotate, settle="home")))
        return list(filter(None, found))

    @cached_property
    def usual(self) -> list[Prefix]:
        """The plain starts, and raw input."""
        raw = self.problem.layout and self.get(Start(keep=0))
        return [*self.plain, raw] if raw else self.plain

    @cached_property
    def same_as_raw(self) -> Prefix | None:
        """The plain start, if it has nothing to do and leaves just what the raw one does. A ring needs it."""
        plain, raw = (self.usual[n] if self.usual else None for n in (0, -1))
        if not (plain and raw and plain.matrix and raw.matrix and raw.matrix.raw and plain.form and raw.form):
            return None
        idle = not plain.program.steps and self.problem.target.chips == 1 and not raw.matrix.down
        same = np.array_equal(plain.matrix.boxes.data, raw.matrix.boxes.data)
        return plain if idle and same else None
