"""Finds the best plan in a stage graph: the solver chooses a path, and lowering counts it.

An arc's cycles are an estimate, which ragged edges and padding can exceed. So the path that the solver chose
is counted exactly, the graph is corrected with what that found, and the solver is asked again. This ends when
no path that meets the constraints can beat the best count.
"""

from collections.abc import Hashable
from dataclasses import replace
from itertools import islice

import numpy as np

from ..builder.program import Program
from ..graph.arcs import END, Arcs
from ..graph.prefixes import Prefix
from ..graph.stage_graph import StageGraph
from ..lowering.decisions import Block
from ..lowering.stage_decision import StageDecision
from ..lowering.unsuited import CANNOT_BUILD, UnsuitedError
from ..solver.stage_model import StageModel
from ..starts.cache import PrefixCache
from ..starts.in_place import InPlace
from ..support.clock import check_clock
from ..support.tables import Ints
from .incumbent import Incumbent

_FIRST_ARCS = 24  # the solver sees the arcs of the shortest paths first, and more only if those fail
_MORE_ARCS = 8  # times as many
_TIES = 8  # shortest paths that are looked up among those chosen before
# What one unit of `Effort.counting` pays for.
_ARCS_PER_UNIT = 50
_MESSAGES_PER_UNIT = 40_000
_CALLS_PER_UNIT = 3_000
_MOST_MESSAGES = 4_000_000  # of one exchange: more take no longer to count, since they are added up in bulk
_FAILED_BUILD_UNITS = 10


class Chooser:
    """Offers the plans of graphs to an incumbent. `work` is in `Effort.counting`'s units."""

    def __init__(self, incumbent: Incumbent, starts: PrefixCache) -> None:
        self.incumbent = incumbent
        self.starts = starts
        self.work = 0.0
        self._offered: set[Hashable] = set()

    def choose(self, graph: StageGraph, work: float) -> bool:
        """Solves and counts until no path can be better, and returns whether `work` was enough for that.

        One path is counted whatever that takes.
        """
        incumbent = self.incumbent
        stop = self.work + work
        arcs_shown = _FIRST_ARCS
        while not incumbent.satisfied:
            graph = graph.pruned(incumbent.limit)
            if not len(graph.arcs):
                break
            if self.work > stop:
                return False
            path = self._path_chosen_before(graph)
            if path is None:
                path, arcs_shown = self._solve(graph, arcs_shown)
            if path is None:
                break
            graph = graph.corrected(path, self.count(graph, path))
        return True

    def _path_chosen_before(self, graph: StageGraph) -> Ints | None:
        """A shortest path that the solver chose in an earlier graph, and so need not choose again.

        If that was under another ceiling, it is charged the work that it took then.
        """
        chosen = self.starts.built.chosen
        if not (self._offered or chosen):
            return None
        for path in islice(graph.shortest_paths(), _TIES if chosen else 1):
            key = _key(graph, path)
            if key in self._offered:
                return path
            if key in chosen:
                self.work += chosen[key]
                return path
        return None

    def _solve(self, graph: StageGraph, arcs_shown: int) -> tuple[Ints | None, int]:
        """The solver's path, if one may beat the incumbent, and how many arcs it had to be shown."""
        incumbent, effort = self.incumbent, self.incumbent.problem.effort
        while True:
            shown = graph.nearest(min(arcs_shown, effort.solver_arcs))
            part = replace(graph, arcs=graph.arcs[shown])
            model = StageModel([(self.starts.problem, [part])], self.starts.rounds)
            solution = model.solve(effort.counting)
            if solution and solution.cycles <= incumbent.limit:
                path, work = shown[solution.paths[0]], 1 + len(shown) / _ARCS_PER_UNIT
                self.work += work
                if self.starts.shared is not None:
                    self.starts.built.chosen[_key(graph, path)] = work
                return path, arcs_shown
            saw_all = len(shown) == len(graph.arcs)
            if saw_all or arcs_shown >= effort.solver_arcs or model.gave_up:
                break
            arcs_shown *= _MORE_ARCS
        if model.cut_short:
            incumbent.cuts.note("counting", graph.shortest)
        if not saw_all and arcs_shown >= effort.solver_arcs:
            incumbent.cuts.note("solver_arcs", int(np.delete(graph.through, shown).min()))
        return None, arcs_shown

    def count(self, graph: StageGraph, path: Ints) -> list[Prefix | None]:
        """Builds the path stage by stage for as long as it may win, and offers it if it gets to the end.

        Returns the prefixes that it built. A last `None` means that nothing more is to come of the path.
        """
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
                if self.incumbent.memory_pruned and not _may_fit(prefix, self.starts.judged(prefix.program)):
                    return [*counted, None]
                if last:
                    self._offered.add(_key(graph, path))
                    self.incumbent.offer(prefix.decisions, self._finished(prefix))
                    return [*counted, None]
            except CANNOT_BUILD:
                self.work += _FAILED_BUILD_UNITS
                return [*counted, None]
            counted.append(prefix)
            if prefix.program.cycles * prefix.repeats + arcs.cycles[n + 1 :].sum() > self.incumbent.limit:
                break
        return counted

    def _finished(self, prefix: Prefix) -> Program:
        """The whole program of a prefix that leaves nothing to reduce."""
        decisions = prefix.decisions
        if decisions.rounds > 1:
            self.work += (1 + len(decisions.chains[0])) * _work(prefix.program, 0) * decisions.rounds / 2
        return self.starts.judged(prefix.whole)

    def _then(self, prefix: Prefix, stage: StageDecision, last: bool) -> Prefix:
        """The prefix with one more stage. Building it costs work, unless this search has built it before."""
        longer = prefix.then(stage, last)
        if longer not in self.starts.counted:
            self.starts.counted.add(longer)
            self.starts.built.stages.add(longer)
            self.work += _work(longer.program, len(prefix.program.steps))
        return longer


def _key(graph: StageGraph, path: Ints) -> Hashable:
    """A value that tells the path's plan from all others, in any graph."""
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
    start = InPlace(stage.keep, "nowhere" if arcs.dst[arc] != END and whole else "anywhere")
    prefix = starts.get(start, Block(stage.factor, stage.width, stage.panel, bool(arcs.turned[arc])))
    if prefix is None:
        raise UnsuitedError("the target's vertices cannot reduce this block")
    return prefix


def _may_fit(prefix: Prefix, program: Program) -> bool:
    """Whether the first round's steps fit beside an even share of the other rounds' code and results."""
    problem, progress = prefix.problem, prefix.progress
    other_rounds = prefix.decisions.rounds - 1
    if not other_rounds or not program.fits:
        return program.fits
    results = progress.home.runs.size.sum() + progress.away.runs.size.sum()
    left_by_a_round = program.code_bytes.sum() + results * problem.reduction.out_dtype.size
    share = other_rounds * left_by_a_round // len(problem.tiles)
    return bool(np.median(program.excess[problem.tiles]) + share <= 0)


def _work(program: Program, since: int) -> float:
    """The units of work that it took to build the program's steps from number `since` on."""
    later = replace(program, steps=program.steps[since:])
    messages = sum(min(int(move.messages.sum()), _MOST_MESSAGES) for move in later.moves)
    calls = sum(len(step.calls) for step in later.passes)
    return 2 + messages / _MESSAGES_PER_UNIT + calls / _CALLS_PER_UNIT
