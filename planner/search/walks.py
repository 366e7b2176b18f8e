"""Counts the paths of a stage graph exactly, in the order of their costs, until none can beat the best."""

import heapq
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..graph.arcs import END, ROOT, Arcs
from ..graph.growth import StageGraph
from ..graph.prefixes import Source, Starts
from ..graph.space import UNLIMITED
from ..layout.problem import Setting
from ..lowering.builder import Draft
from ..lowering.decisions import Block, Decisions, Start, Step, UnsuitedError
from ..lowering.lower import build
from ..lowering.program import Program
from ..solver.stage_model import StageModel
from ..support.tables import ints

_SOLVER_ARCS = 1500
_REFUSAL = 10  # the work of finding that a stage has too many transfers


class OutOfTime(Exception):
    """Unwinds a search whose time limit has passed."""


@dataclass(frozen=True, eq=False)
class Found:
    """A plan's decisions and its program."""

    decisions: Decisions
    program: Program


class Incumbent:
    """The best plan so far that meets every constraint, and the clock."""

    def __init__(self, setting: Setting, deadline: float | None = None) -> None:
        self.setting, self.deadline = setting, deadline
        self.found: Found | None = None
        self.cramped = False  # whether memory has ruled out something that looked better

    @property
    def limit(self) -> int:
        """The most cycles that a better plan can have."""
        return self.found.program.cycles - 1 if self.found else UNLIMITED

    @property
    def seconds(self) -> float | None:
        """The time that is left."""
        return None if self.deadline is None else max(0, self.deadline - time.monotonic())

    def check(self) -> None:
        """Raises `OutOfTime` once the deadline has passed."""
        if self.seconds == 0:
            raise OutOfTime

    def offer(self, decisions: Decisions, program: Program) -> None:
        """Keeps the plan if it is legal and better."""
        if program.cycles <= self.limit:
            broken = violations(program)
            self.cramped |= "memory" in broken
            if not broken:
                self.found = Found(decisions, program)


def violations(program: Program) -> dict[str, str]:
    """What a program breaks, each with a clause that says how."""
    setting, moves, broken = program.setting, program.moves, {}
    constraints = setting.constraints
    if constraints.max_stages is not None and len(moves) > constraints.max_stages:
        broken["max_stages"] = f"it has {len(moves)} exchanges, over max_stages {constraints.max_stages}"
    if (fan_in := max((move.factor for move in moves), default=1)) > (constraints.max_fan_in or fan_in):
        broken["max_fan_in"] = f"its fan-in is {fan_in}, over max_fan_in {constraints.max_fan_in}"
    for pin in constraints.pins:
        move = moves[pin.stage - 1] if pin.stage <= len(moves) else None
        if not move or pin.factor not in (None, move.factor) or pin.width not in (None, move.width):
            broken["pins"] = f"it does not keep the pin {pin}"
    if not program.fits:
        tile = int(program.excess.argmax())
        needs = program.temporary_bytes[:, tile].max()
        broken["memory"] = (
            f"it needs {needs:,} temporary bytes on tile {tile}, which has {setting.room[tile]:,}"
        )
    return broken


def step_of(arcs: Arcs, arc: int) -> Step:
    """The decision that an arc stands for."""
    factor, width, panel, keep = (int(size[arc]) for size in (arcs.factor, arcs.width, arcs.panel, arcs.keep))
    return Step(factor, width, panel, keep, bool(arcs.padded[arc]), bool(arcs.direct[arc]))


def chain_of(path: Arcs) -> tuple[Step, ...]:
    """The decisions that a path stands for, after its start."""
    return tuple(step_of(path, arc) for arc in range(1, len(path)))


def source_of(graph: StageGraph, arc: int, starts: Starts) -> Source:
    """The start that an arc from the root stands for."""
    arcs = graph.arcs
    if arcs.source[arc] >= 0:
        return graph.sources[int(arcs.source[arc])]
    step = step_of(arcs, arc)
    start = Start(step.keep, "anywhere" if arcs.dst[arc] == END else "nowhere")
    source = starts.get(start, Block(step.factor, step.width, step.panel, bool(arcs.turned[arc])))
    assert source is not None
    return source


class Walk:
    """Builds paths stage by stage. A beginning is built once, and one that does not fit is dropped."""

    def __init__(self, incumbent: Incumbent, starts: Starts, block: Block | None = None) -> None:
        self.incumbent, self.starts, self.block = incumbent, starts, block
        self.effort = 0.0  # in units near a millisecond, but the same in every run
        self.miss = UNLIMITED  # the fewest bytes by which a plan of several rounds did not fit
        self._drafts: dict[tuple[object, ...], Draft | None] = {}

    def solve(self, graph: StageGraph) -> None:
        """Counts the path that CP-SAT chooses."""
        graph = graph.best(_SOLVER_ARCS)
        if len(graph.arcs) and (
            solution := StageModel(self.starts.setting, [graph]).solve(self.incumbent.seconds)
        ):
            self._follow(graph, solution[0][0].tolist())

    def rest(self, graph: StageGraph, effort: float, dive: bool = False) -> bool:
        """Counts every other path that may be better. Returns whether `effort` was enough for that.

        With `dive`, the shortest path is counted first, whatever that takes.
        """
        if dive:
            self._follow(graph, graph.path().tolist())
        arcs, to_go, leaving = graph.arcs, graph.to_go.tolist(), defaultdict(list)
        for arc, src in enumerate(arcs.src.tolist()):
            leaving[src].append(arc)
        heap = [(to_go[arc], 0, [arc]) for arc in leaving[ROOT]]
        heapq.heapify(heap)
        stop = self.effort + effort
        while heap and heap[0][0] <= self.incumbent.limit:
            if self.effort > stop:
                return False
            _, depth, path = heapq.heappop(heap)
            draft, state = self._draft(graph, path), int(arcs.dst[path[-1]])
            if draft and state != END:
                for arc in leaving[state]:
                    heapq.heappush(
                        heap,
                        (draft.program.cycles * self.starts.rounds + to_go[arc], depth - 1, [*path, arc]),
                    )
        return True

    def _follow(self, graph: StageGraph, path: Sequence[int]) -> None:
        for length in range(1, len(path) + 1):
            if not self._draft(graph, path[:length]):
                return

    def _draft(self, graph: StageGraph, path: Sequence[int]) -> Draft | None:
        """The draft of a path whose beginning is built, or `None` if it does not fit. Plans are offered."""
        self.incumbent.check()
        source, last = source_of(graph, path[0], self.starts), graph.arcs.dst[path[-1]] == END
        steps = chain_of(graph.arcs[ints(path)])
        key = source.start, source.block, steps, last
        if key not in self._drafts:
            before = self._drafts[source.start, source.block, steps[:-1], False] if steps else None
            try:
                draft = before.advance([(steps[-1], bool(last))]) if before else source.draft
            except UnsuitedError:
                self.effort += _REFUSAL
                return self._drafts.setdefault(key, None)
            self.effort += _work(draft, len(before.steps) if before else 0)
            fits = _may_fit(draft, self.starts.rounds)
            self.incumbent.cramped |= not fits
            self._drafts[key] = draft if fits else None
            if fits and last:
                self._offer(
                    Decisions(source.start, (steps,), (), self.starts.rounds, source.block or self.block),
                    draft,
                )
        return self._drafts[key]

    def _offer(self, decisions: Decisions, draft: Draft) -> None:
        if decisions.rounds == 1:
            self.incumbent.offer(decisions, draft.delivered().program)
        else:
            self.effort += (1 + len(decisions.chains[0])) * _work(draft, 0) * decisions.rounds / 2
            try:
                program = build(self.starts.setting, decisions, self.incumbent.check)
            except UnsuitedError:  # a later round is unlike the first
                return
            self.incumbent.offer(decisions, program)
            if not program.fits:
                self.miss = min(self.miss, int(program.excess.max()))


def _may_fit(draft: Draft, rounds: int) -> bool:
    """Whether the first round's steps fit beside an even share of the other rounds' code and results."""
    program, setting = draft.program, draft.setting
    if rounds == 1 or not program.fits:
        return program.fits
    results = (draft.home.size.sum() + draft.away.size.sum()) * setting.reduction.out_dtype.size
    share = (rounds - 1) * (program.code_bytes.sum() + results) // len(setting.tiles)
    return bool(np.median(program.excess[setting.tiles]) + share <= 0)


def _work(draft: Draft, since: int) -> float:
    """The units of work that the draft's later steps took to build."""
    program = Program(draft.setting, draft.buffers, draft.steps[since:], draft.home)
    moves = sum(min(int(move.messages.sum()), 4_000_000) for move in program.moves)
    return 2 + moves / 40_000 + sum(len(step.calls) for step in program.passes) / 3_000
