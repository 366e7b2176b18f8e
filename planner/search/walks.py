"""Counts the paths of a stage graph exactly, in the order of their costs, until none can beat the best."""

import heapq
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..graph.arcs import END, ROOT, Arcs
from ..graph.growth import StageGraph
from ..graph.prefixes import Prefix, PrefixCache
from ..graph.space import UNLIMITED
from ..layout.problem import Problem
from ..lowering.builder import ProgramBuilder
from ..lowering.decisions import Block, Decisions, StageDecision, Start, UnsuitedError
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

    def __init__(self, problem: Problem, deadline: float | None = None) -> None:
        self.problem, self.deadline = problem, deadline
        self.found: Found | None = None
        self.memory_pruned = False  # whether memory has ruled out something that looked better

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
            self.memory_pruned |= "memory" in broken
            if not broken:
                self.found = Found(decisions, program)


def violations(program: Program) -> dict[str, str]:
    """What a program breaks, each with a clause that says how."""
    problem, moves, broken = program.problem, program.moves, {}
    constraints = problem.constraints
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
            f"it needs {needs:,} temporary bytes on tile {tile}, which has {problem.room[tile]:,}"
        )
    return broken


def step_of(arcs: Arcs, arc: int) -> StageDecision:
    """The decision that an arc stands for."""
    factor, width, panel, keep = (int(size[arc]) for size in (arcs.factor, arcs.width, arcs.panel, arcs.keep))
    return StageDecision(factor, width, panel, keep, bool(arcs.padded[arc]), bool(arcs.direct[arc]))


def chain_of(path: Arcs) -> tuple[StageDecision, ...]:
    """The decisions that a path stands for, after its start."""
    return tuple(step_of(path, arc) for arc in range(1, len(path)))


def source_of(graph: StageGraph, arc: int, starts: PrefixCache) -> Prefix:
    """The start that an arc from the root stands for."""
    arcs = graph.arcs
    if arcs.prefix[arc] >= 0:
        return graph.prefixes[int(arcs.prefix[arc])]
    step = step_of(arcs, arc)
    start = Start(step.keep, "anywhere" if arcs.dst[arc] == END else "nowhere")
    prefix = starts.get(start, Block(step.factor, step.width, step.panel, bool(arcs.turned[arc])))
    assert prefix is not None
    return prefix


class Walk:
    """Builds paths stage by stage. A beginning is built once, and one that does not fit is dropped."""

    def __init__(self, incumbent: Incumbent, starts: PrefixCache, block: Block | None = None) -> None:
        self.incumbent, self.starts, self.block = incumbent, starts, block
        self.effort = 0.0  # in units near a millisecond, but the same in every run
        self.miss = UNLIMITED  # the fewest bytes by which a plan of several rounds did not fit
        self._drafts: dict[tuple[object, ...], ProgramBuilder | None] = {}

    def solve(self, graph: StageGraph) -> None:
        """Counts the path that CP-SAT chooses."""
        graph = graph.best(_SOLVER_ARCS)
        if len(graph.arcs) and (
            solution := StageModel(self.starts.problem, [graph]).solve(self.incumbent.seconds)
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
            builder, state = self._draft(graph, path), int(arcs.dst[path[-1]])
            if builder and state != END:
                for arc in leaving[state]:
                    heapq.heappush(
                        heap,
                        (builder.program.cycles * self.starts.rounds + to_go[arc], depth - 1, [*path, arc]),
                    )
        return True

    def _follow(self, graph: StageGraph, path: Sequence[int]) -> None:
        for length in range(1, len(path) + 1):
            if not self._draft(graph, path[:length]):
                return

    def _draft(self, graph: StageGraph, path: Sequence[int]) -> ProgramBuilder | None:
        """The builder of a path whose beginning is built, or `None` if it does not fit. Plans are offered."""
        self.incumbent.check()
        prefix, last = source_of(graph, path[0], self.starts), graph.arcs.dst[path[-1]] == END
        steps = chain_of(graph.arcs[ints(path)])
        key = prefix.start, prefix.block, steps, last
        if key not in self._drafts:
            before = self._drafts[prefix.start, prefix.block, steps[:-1], False] if steps else None
            try:
                builder = before.advance([(steps[-1], bool(last))]) if before else prefix.builder
            except UnsuitedError:
                self.effort += _REFUSAL
                return self._drafts.setdefault(key, None)
            self.effort += _work(builder, len(before.steps) if before else 0)
            fits = _may_fit(builder, self.starts.rounds)
            self.incumbent.memory_pruned |= not fits
            self._drafts[key] = builder if fits else None
            if fits and last:
                self._offer(
                    Decisions(prefix.start, (steps,), (), self.starts.rounds, prefix.block or self.block),
                    builder,
                )
        return self._drafts[key]

    def _offer(self, decisions: Decisions, builder: ProgramBuilder) -> None:
        if decisions.rounds == 1:
            self.incumbent.offer(decisions, builder.delivered().program)
        else:
            self.effort += (1 + len(decisions.chains[0])) * _work(builder, 0) * decisions.rounds / 2
            try:
                program = build(self.starts.problem, decisions, self.incumbent.check)
            except UnsuitedError:  # a later round is unlike the first
                return
            self.incumbent.offer(decisions, program)
            if not program.fits:
                self.miss = min(self.miss, int(program.excess.max()))


def _may_fit(builder: ProgramBuilder, rounds: int) -> bool:
    """Whether the first round's steps fit beside an even share of the other rounds' code and results."""
    program, problem = builder.program, builder.problem
    if rounds == 1 or not program.fits:
        return program.fits
    results = (builder.home.size.sum() + builder.away.size.sum()) * problem.reduction.out_dtype.size
    share = (rounds - 1) * (program.code_bytes.sum() + results) // len(problem.tiles)
    return bool(np.median(program.excess[problem.tiles]) + share <= 0)


def _work(builder: ProgramBuilder, since: int) -> float:
    """The units of work that the builder's later steps took to build."""
    program = Program(builder.problem, builder.buffers, builder.steps[since:], builder.home)
    moves = sum(min(int(move.messages.sum()), 4_000_000) for move in program.moves)
    return 2 + moves / 40_000 + sum(len(step.calls) for step in program.passes) / 3_000
