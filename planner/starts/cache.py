"""The prefixes of a problem's starts, each built once, and the usual ones that every search tries."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..builder.program import Program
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


class Failure(NamedTuple):
    """A `ceiling` without a plan, and the fewest bytes by which one was in `excess` of it."""

    ceiling: int
    excess: int


@dataclass(eq=False)
class Built:
    """What searches have built for one number of rounds. Each prefix remembers the stages built on it."""

    prefixes: dict[tuple[Start, Block | None], Prefix | None] = field(default_factory=dict)
    not_under: dict[Start, int] = field(default_factory=dict)
    """The cycles that each start has failed to beat."""
    needs: dict[Start, int] = field(default_factory=dict)
    """The least ceiling under which each start may fit, for those that were dropped as too large."""
    stages: set[Prefix] = field(default_factory=set)
    """The prefixes that end with a stage."""
    chosen: dict[Hashable, float] = field(default_factory=dict)
    """The paths that the solver has chosen, each with the work that it took."""
    failure: Failure | None = None
    """The highest ceiling under which these rounds had no plan of any cycles."""


Shared = dict[tuple[int, bool], Built]
"""What the searches of one problem under several ceilings have built, by rounds and pipelining."""


_MOST_SHARED = 300_000  # prefixes times tiles; each takes about a kilobyte


def _built_before(shared: Shared, key: tuple[int, bool], tiles: int) -> Built:
    """That entry of `shared`. While they take too much memory, one after another forgets its prefixes.

    The entry for one round is the last to do so, since every search begins with it.
    """
    for name in sorted(shared, reverse=True):
        # A prefix that ends a plan keeps the program of all its rounds.
        size = sum(len(one.prefixes) + rounds * len(one.stages) for (rounds, _), one in shared.items())
        if tiles * size <= _MOST_SHARED:
            break
        shared[name] = replace(shared[name], prefixes={}, stages=set(), chosen={})
    return shared.setdefault(key, Built())


class PrefixCache:
    """The starts of a problem, each built when it is first asked for.

    If the layout is one that the planner chose earlier, `block` says which, for the plans' decisions.
    Caches with the same `shared` have the same prefixes. Those are built as if memory were short, which suits
    every ceiling, and so their programs must be `judged` before their bytes are compared with the room.
    """

    def __init__(
        self,
        problem: Problem,
        rounds: int = 1,
        block: Block | None = None,
        pipelined: bool = False,
        shared: Shared | None = None,
    ) -> None:
        self.problem = problem
        self.rounds = rounds
        self.block = block
        self.pipelined = pipelined
        self.known_offers: dict[Hashable, list[Offer]] = {}
        self.counted: set[Prefix] = set()  # those whose last stage has been charged to this search's effort
        self.memory_pruned = False  # whether a start has been withheld as too large
        self.shared = shared
        tiles = problem.target.total_tiles
        self.built = Built() if shared is None else _built_before(shared, (rounds, pipelined), tiles)
        self._built_on = problem if shared is None else replace(problem, ceiling=0)

    def judged(self, program: Program) -> Program:
        """The program of one of the prefixes, under this problem's ceiling."""
        if self.shared is None:
            return program
        if self.problem.layout is None:
            return program.on(replace(program.problem, ceiling=self.problem.ceiling))
        return program.on(self.problem)

    def get(self, start: Start, block: Block | None = None, under: int = NEVER) -> Prefix | None:
        """The start's prefix. `None` if it is unsuited, and perhaps if it is not `under` so many cycles."""
        prefixes, not_under = self.built.prefixes, self.built.not_under
        if (start, block) not in prefixes and under > not_under.get(start, -NEVER):
            prefix = self._build(start, block, under)
            if prefix or under == NEVER:
                prefixes[start, block] = prefix
            else:
                not_under[start] = under
        return prefixes.get((start, block))

    def get_unless_too_large(self, start: Start, under: int) -> Prefix | None:
        """What `get` gives. But searches that share their starts keep none that is over their ceiling.

        Starts in place are kept all the same, since their variations may be smaller.
        """
        if self.shared is None or isinstance(start, InPlace | Raw):
            return self.get(start, under=under)
        if self.problem.capacity >= self.built.needs.get(start, 0):
            prefix = self.get(start, under=under)
            if prefix is None or (program := self.judged(prefix.program)).fits:
                return prefix
            self.built.needs[start] = self.problem.capacity + int(program.excess.max())
            del self.built.prefixes[start, None]
        self.memory_pruned = True
        return None

    def _build(self, start: Start, block: Block | None, under: int) -> Prefix | None:
        check_clock()
        try:
            blank = Progress.blank(with_block(self._built_on, block), self.pipelined)
            progress = start.begin(blank, Round(rounds=self.rounds, under=under))
            if self.rounds > 1 and not start.reduces:  # a later round's share may cut through words
                start.begin(blank, Round(number=1, rounds=self.rounds))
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
        built = self.built.prefixes
        others = (prefix for (start, _), prefix in built.items() if prefix and start in unsettled)
        return [*self.plain, *others]

    def on_layout(self, problem: Problem, block: Block | None) -> "PrefixCache":
        """The starts of `problem`, whose layout is the `block` chosen for this one. Those built are kept."""
        settled = PrefixCache(problem, block=block, shared=None if self.shared is None else {})
        settled.counted = self.counted
        built = self.built.prefixes
        settled.built.prefixes = {(start, None): one for (start, its), one in built.items() if its == block}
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
