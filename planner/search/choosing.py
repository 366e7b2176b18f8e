"""Finds the best plan in a stage graph: the solver chooses a path, and lowering counts it.

An arc's cycles are an estimate, which ragged edges and padding can exceed. So the path that the solver chose
is counted exactly, the graph is corrected with what that found, and the solver is asked again. This ends when
no path that meets the constraints can beat the best count.
"""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from ..builder.program import Program
from ..graph.arcs import END, Arcs
from ..graph.prefixes import Prefix
from ..graph.stage_graph import StageGraph
from ..graph.starts import PrefixCache
from ..lowering.decisions import CANNOT_BUILD, Block, Start, UnsuitedError
from ..lowering.lower import build
from ..lowering.stage_decision import StageDecision
from ..solver.stage_model import StageModel
from ..support.clock import check_clock
from ..support.tables import Ints
from .incumbent import Incumbent

_FIRST_ARCS = 24  # the solver sees the arcs of the shortest paths first, and more only if those fail


class Chooser:
    """Offers the plans of graphs to an incumbent. `work` is in `Effort.counting`'s units."""

    def __init__(self, incumbent: Incumbent, starts: PrefixCache) -> None:
        self.incumbent, self.starts, self.work = incumbent, starts, 0.0
        self._offered = set[Hashable]()

    def choose(self, graph: StageGraph, work: float) -> bool:
        """Solves and counts until no path can be better, and returns whether `work` was enough for that.

        One path is counted whatever that takes.
        """
        incumbent, stop, count = self.incumbent, self.work + work, _FIRST_ARCS
        effort = incumbent.problem.effort
        while not incumbent.satisfied and len((graph := graph.pruned(incumbent.limit)).arcs):
            if self.work > stop:
                return False
            path = graph.shortest_path() if self._offered else None
            if path is not None and _key(graph, path) in self._offered:  # an earlier graph had it too
                graph = graph.corrected(path, self.count(graph, path))
                continue
            shown = graph.nearest(min(count, effort.solver_arcs))
            model = StageModel(
                [(self.starts.problem, [replace(graph, arcs=graph.arcs[shown])])], self.starts.rounds
            )
            solution = model.solve(effort.counting)
            if solution and solution[1] <= incumbent.limit:
                self.work += 1 + len(shown) / 50
                path = shown[solution[0][0]]
                graph = graph.corrected(path, self.count(graph, path))
            elif len(shown) == len(graph.arcs) and not model.gave_up:
                break
            elif count >= effort.solver_arcs or model.gave_up:
                unseen = graph.through if model.gave_up else np.delete(graph.through, shown)
                incumbent.cuts.note("solver_arcs", int(unseen.min()))
                break
            else:
                count *= 8
        return True

    def count(self, graph: StageGraph, path: Ints) -> list[Prefix | None]:
        """The path's prefixes, for as long as it may win. A last `None` means that the path is done."""
        counted: list[Prefix | None] = []
        arcs = graph.arcs[path]
        for n in range(len(path)):
            check_clock()
            last = bool(arcs.dst[n] == END)
            try:
                if n == 0:
                    prefix = root_prefix(graph, int(path[0]), self.starts)
                else:
                    prefix = self._then(prefix, arcs.decision(n), last)
                if self.incumbent.memory_pruned and not _may_fit(prefix):
                    self.incumbent.memory_pruned = True
                    return [*counted, None]
                if last:
                    self._offered.add(_key(graph, path))
                    self.incumbent.offer(prefix.decisions, self.finished(prefix))
                    return [*counted, None]
            except CANNOT_BUILD:
                self.work += 10
                return [*counted, None]
            counted.append(prefix)
            if prefix.program.cycles * prefix.repeats + arcs.cycles[n + 1 :].sum() > self.incumbent.limit:
                break
        return counted

    def finished(self, prefix: Prefix) -> Program:
        """The whole program of a prefix that leaves nothing to reduce."""
        decisions = prefix.decisions
        if decisions.rounds == 1:
            return prefix.progress.delivered().program
        self.work += (1 + len(decisions.chains[0])) * _work(prefix.program, 0) * decisions.rounds / 2
        return build(self.starts.problem, decisions)

    def _then(self, prefix: Prefix, stage: StageDecision, last: bool) -> Prefix:
        known, longer = prefix.has(stage, last), prefix.then(stage, last)
        self.work += 0 if known else _work(longer.program, len(prefix.program.steps))
        return longer


def _key(graph: StageGraph, path: Ints) -> Hashable:
    """What tells a path's plan from others, in any graph."""
    arcs = graph.arcs[path]
    root = graph.prefixes[arcs.prefix[0]] if arcs.prefix[0] >= 0 else (arcs.decision(0), arcs.turned[0])
    return root, chain_of(arcs)


def chain_of(path: Arcs) -> tuple[StageDecision, ...]:
    """The decisions that a path stands for, after its prefix."""
    return tuple(path.decision(arc) for arc in range(1, len(path)))


def root_prefix(graph: StageGraph, arc: int, starts: PrefixCache) -> Prefix:
    """The prefix that an arc from the root stands for. A free layout's is built now, or is unsuited."""
    arcs = graph.arcs
    if arcs.prefix[arc] >= 0:
        return graph.prefixes[int(arcs.prefix[arc])]
    stage = arcs.decision(arc)
    whole = stage.factor >= starts.problem.reduction.depth  # only then could outputs be finished in place
    start = Start(stage.keep, "nowhere" if arcs.dst[arc] != END and whole else "anywhere")
    prefix = starts.get(start, Block(stage.factor, stage.width, stage.panel, bool(arcs.turned[arc])))
    if prefix is None:
        raise UnsuitedError("the target's vertices cannot reduce this block")
    return prefix


def _may_fit(prefix: Prefix) -> bool:
    """Whether the first round's steps fit beside an even share of the other rounds' code and results."""
    program, problem, progress, rounds = (
        prefix.program,
        prefix.problem,
        prefix.progress,
        prefix.decisions.rounds,
    )
    if rounds == 1 or not program.fits:
        return program.fits
    results = (
        progress.home.runs.size.sum() + progress.away.runs.size.sum()
    ) * problem.reduction.out_dtype.size
    share = (rounds - 1) * (program.code_bytes.sum() + results) // len(problem.tiles)
    return bool(np.median(program.excess[problem.tiles]) + share <= 0)


def _work(program: Program, since: int) -> float:
    """The units of work that the program's later steps took to build."""
    later = replace(program, steps=program.steps[since:])
    moves = sum(min(int(move.messages.sum()), 4_000_000) for move in later.moves)
    return 2 + moves / 40_000 + sum(len(step.calls) for step in later.passes) / 3_000
