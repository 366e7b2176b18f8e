"""Chooses the tree of an argmax or an argmin.

Each way to start is counted exactly. CP-SAT then gives the paths through the graph of stages, from the lowest
estimate up, and each is built and counted until no estimate promises a better one.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from ....vertices.dtypes import DType
from ...builder.builder import Builder
from ...builder.exchanges import ExchangeLoad
from ...builder.moves import deliver
from ...builder.packing import packed
from ...builder.placed import Placed
from ...builder.program import Program, stage_costs
from ...layout.ranges import Ranges
from ...lowering.unsuited import CANNOT_BUILD, UnsuitedError
from ...search.incumbent import violations
from ...support.clock import check_clock
from .lowering import IndexJob, Standing, after_exchange, after_scan, started
from .stage_graph import Arc, StageGraph, State, state_of
from .trees import IndexStage, IndexTree, Scan

if TYPE_CHECKING:
    from ortools.sat.python.cp_model import IntVar

_FAULT = 1 << 36
"""The cycles that a broken constraint counts for. Such a path is tried only if no other has a plan."""
_SLACK = 1.05  # an estimate that is over the best count by this factor ends the search
_MOST_TREES = 8  # that are counted, once one meets the constraints
_MOST_TRIES = 32  # while none does


@dataclass(frozen=True, eq=False)
class _Grown:
    """The first decisions of a tree, and where they lead."""

    tree: IndexTree
    standing: Standing


@dataclass(frozen=True, order=True)
class _Rank:
    """How good the plan up to the end of a tree is. Less is better."""

    violations: int
    excess_bytes: int
    cycles: int


def best_tree(builder: Builder, job: IndexJob) -> IndexTree:
    """The quickest tree that meets the constraints, or else the one that comes nearest to them."""
    search = _Search(builder, job)
    graph = StageGraph(job, _exchanges_before(builder, job))
    starts: dict[State, _Grown] = {}
    for grown in sorted(search.starts(), key=lambda one: _cycles(one.standing.builder)):
        if len(grown.standing.open):
            starts.setdefault(state_of(job, grown.standing.open), grown)
        else:
            search.offer(grown)
    costs = {state: search.start_cycles(grown) for state, grown in starts.items()}
    for tries, (estimate, path) in enumerate(_paths(costs, graph.arcs_from(list(starts)))):
        if search.is_settled(estimate, tries):
            break
        search.follow(starts[path[0].source], [arc.stage for arc in path])
    if search.best is None:
        raise UnsuitedError(search.reason)
    return search.best[1]


def _exchanges_before(builder: Builder, job: IndexJob) -> int:
    """The exchanges that the job's values wait for. The tree's own may share those of other tasks."""
    steps, buffers = packed(builder).steps, set(job.x.boxes.buffer.tolist())
    ready = max((number for number, step in enumerate(steps, 1) if step.writes & buffers), default=0)
    return sum(isinstance(step, ExchangeLoad) for step in steps[:ready])


class _Search:
    """Builds trees on a branch of the builder, and keeps the `best`, or else the `reason` for having none."""

    def __init__(self, builder: Builder, job: IndexJob) -> None:
        self.best: tuple[_Rank, IndexTree] | None = None
        self.reason = "no tree finds the index"
        self._builder = builder
        self._job = job
        self._best_cycles = 0  # of the best tree by itself
        self._grown: dict[tuple[IndexTree, IndexStage], _Grown] = {}

    def starts(self) -> Iterator[_Grown]:
        """The elements as they lie, and after each scan of them."""
        raw = started(self._builder.branch(), self._job, None)
        yield _Grown(IndexTree(None), raw)
        copies = not raw.open.are_runs
        for cuts, merges in ((False, True), (True, True), (True, False)):
            scan = Scan(copies, cuts, merges)
            try:
                yield _Grown(IndexTree(scan), after_scan(raw, self._job, scan))
            except CANNOT_BUILD as error:
                self.reason = str(error)

    def start_cycles(self, start: _Grown) -> int:
        """The cycles of a start, which count as a fault if it does not fit by itself."""
        builder = start.standing.builder
        fits = Program(self._job.problem, builder.buffers, builder.steps, Ranges.of(0)).fits
        return _cycles(builder) + (0 if fits else _FAULT)

    def is_settled(self, estimate: int, tries: int) -> bool:
        """Whether a path with this estimate, and all after it, may be left."""
        if self.best is None or self.best[0].violations:
            return tries >= _MOST_TRIES
        return tries >= _MOST_TREES or estimate > _SLACK * self._best_cycles

    def follow(self, grown: _Grown, stages: Sequence[IndexStage]) -> None:
        """Builds and offers a tree. Uneven sets may take fewer stages than were estimated, or one more."""
        try:
            for stage in stages:
                if len(grown.standing.open):
                    grown = self._after(grown, stage)
            if len(grown.standing.open):
                grown = self._after(grown, replace(stages[-1], factor=self._job.x.view.depth))
        except CANNOT_BUILD as error:
            self.reason = str(error)
            return
        if not len(grown.standing.open):
            self.offer(grown)

    def _after(self, grown: _Grown, stage: IndexStage) -> _Grown:
        """The tree with one more stage, whose runs are cut between workers if that is quicker."""
        if (key := (grown.tree, stage)) not in self._grown:
            check_clock()
            arrived = after_exchange(grown.standing, self._job, stage)
            scans = [replace(stage.scan, cuts=cuts) for cuts in (False, True)]
            ends = {scan: after_scan(arrived, self._job, scan) for scan in scans}
            scan = min(scans, key=lambda one: _cycles(ends[one].builder))
            stages = (*grown.tree.stages, replace(stage, scan=scan))
            self._grown[key] = _Grown(replace(grown.tree, stages=stages), ends[scan])
        return self._grown[key]

    def offer(self, grown: _Grown) -> None:
        """Counts a whole tree with its closing copy, after all that the builder had, and keeps the best."""
        branch, found, wanted = grown.standing.builder, grown.standing.found, self._job.wanted
        if wanted is not None and len(missing := wanted.without(found)):
            branch, arrived = deliver(branch, Placed.of_runs(DType.INT, found), missing)
            found = Ranges.concat([found, arrived])
        whole = packed(self._builder.then(*branch.tasks, buffers=branch.buffers))
        kept = found if wanted is None else found.within(wanted)
        program = Program(self._job.problem, whole.buffers, whole.steps, kept)
        broken = violations(program)
        excess = int(program.excess.max()) if "memory" in broken else 0
        rank = _Rank(len(broken), excess, program.cycles)
        if self.best is None or rank < self.best[0]:
            self.best = rank, grown.tree
            self._best_cycles = _cycles(branch)


def _cycles(branch: Builder) -> int:
    return sum(cost.cycles for cost in stage_costs(branch.target, ([step] for step in packed(branch).steps)))


def _promising(arcs: Sequence[Arc], cost: Callable[[Arc], int]) -> list[Arc]:
    """The arcs but for those that can be on none of the `_MOST_TRIES` cheapest paths."""
    before: dict[State | None, int] = {}
    for arc in arcs:
        cycles = before.get(arc.source, 0) + cost(arc)
        before[arc.result] = min(before.get(arc.result, cycles), cycles)
    after: dict[State | None, int] = {None: 0}
    for arc in reversed(arcs):
        cycles = cost(arc) + after[arc.result]
        after[arc.source] = min(after.get(arc.source, cycles), cycles)
    through = [before.get(arc.source, 0) + cost(arc) + after[arc.result] for arc in arcs]
    limit = max(sorted(set(through))[:_MOST_TRIES], default=0)
    return [arc for arc, cycles in zip(arcs, through, strict=True) if cycles <= limit]


def _paths(starts: Mapping[State, int], arcs: Sequence[Arc]) -> Iterator[tuple[int, list[Arc]]]:
    """Each path from one of the `starts`, which have their own cycles, to the end; the cheapest first."""
    from ortools.sat.python import cp_model

    from ....model.solving import solve

    def cost(arc: Arc) -> int:
        return starts.get(arc.source, 0) + min(arc.cycles, _FAULT) + arc.faults * _FAULT

    arcs = _promising(arcs, cost)
    model = cp_model.CpModel()
    taken = [model.new_bool_var("") for _ in arcs]
    leaving: dict[State, list[IntVar]] = defaultdict(list)
    entering: dict[State | None, list[IntVar]] = defaultdict(list)
    for arc, variable in zip(arcs, taken, strict=True):
        leaving[arc.source].append(variable)
        entering[arc.result].append(variable)
    model.add_exactly_one(variable for state in starts for variable in leaving[state])
    for state, variables in leaving.items():
        if state not in starts:
            model.add(sum(variables) == sum(entering[state]))
    costs = [cost(arc) for arc in arcs]
    model.minimize(cp_model.LinearExpr.weighted_sum(taken, costs))
    while True:
        check_clock()
        solver, status = solve(model, brief=True, cp_model_presolve=False, linearization_level=2)
        if status != cp_model.OPTIMAL:
            return
        path = [number for number, variable in enumerate(taken) if solver.value(variable)]
        yield sum(costs[number] for number in path), [arcs[number] for number in path]
        model.add_bool_or([~taken[number] for number in path])
