"""The stage graph: grown level by level from the starts, and pruned to the paths under a limit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ...vertices.counting import Count, ceil_div
from ..kernels.lower_bounds import pass_floor
from ..lowering.first_stage import first_recipe, widening_cycles
from ..lowering.program import exchange_cycles
from ..support.tables import Ints, Mask, classes, ints, offsets
from .arcs import END, ROOT, Arcs
from .costing import stages
from .lower_bounds import close_floor, copy_floor, depth_floor, rest_floor, rough_floor, stage_floor
from .prefixes import Prefix
from .space import UNLIMITED, PartialFormat, SearchSpace
from .states import KEEPS, Sizes, States, sizes

if TYPE_CHECKING:
    import networkx as nx

FIRST_BEAM = 24
"""A beam this narrow only looks for a first plan, and follows nothing dearer once it has one."""
_MANY = 300  # stages: it pays to sift so many with a closer floor
_DEEP = 3  # the level from which the beam is a quarter as wide
_VERY_MANY = 5000  # and so many with a rough one first
DOMINANCE_SLACK = 18  # cycles that fewer partials can cost more, as when they are no whole number of vectors


@dataclass(frozen=True, eq=False)
class StageGraph:
    """`arcs` between `states`, sorted by level."""

    prefixes: Sequence[Prefix]
    states: States
    arcs: Arcs
    memory_pruned: bool

    @cached_property
    def to_go(self) -> Ints:
        """Per arc, the cycles of the shortest path that starts with it."""
        arcs = self.arcs
        from_state, to_go = np.append(np.full(len(self.states), UNLIMITED), 0), np.empty(len(arcs), np.int64)
        for level in range(int(arcs.level.max(initial=0)), -1, -1):
            here = arcs.level == level
            to_go[here] = np.minimum(arcs.cycles[here] + from_state[arcs.dst[here]], UNLIMITED)
            if level:
                np.minimum.at(from_state, arcs.src[here], to_go[here])
        return to_go

    @cached_property
    def through(self) -> Ints:
        """Per arc, the cycles of the shortest path through it."""
        arcs = self.arcs
        to_state, before = np.append(np.full(len(self.states), UNLIMITED), 0), np.empty(len(arcs), np.int64)
        for level in range(int(arcs.level.max(initial=0)) + 1):
            here = arcs.level == level
            before[here] = to_state[arcs.src[here]]
            on = here & (arcs.dst != END)
            np.minimum.at(to_state, arcs.dst[on], before[on] + arcs.cycles[on])
        return ints(np.minimum(before + self.to_go, UNLIMITED))

    @property
    def shortest(self) -> int:
        """The cycles of the shortest path, or `UNLIMITED` if there is none."""
        return int(self.through.min(initial=UNLIMITED))

    def pruned(self, limit: int) -> "StageGraph":
        """The graph of the arcs that lie on a path of at most `limit` cycles."""
        return StageGraph(
            self.prefixes,
            self.states,
            self.arcs[self.through <= min(limit, UNLIMITED - 1)],
            self.memory_pruned,
        )

    def best(self, count: int) -> "StageGraph":
        """The graph of about the `count` arcs that lie on the shortest paths."""
        if len(self.arcs) <= count:
            return self
        return self.pruned(max(self.shortest, int(np.partition(self.through, count)[count]) - 1))

    def path(self) -> Ints:
        """The arcs of one shortest path."""
        path, state = list[int](), ROOT
        while len(leaving := np.flatnonzero(self.arcs.src == state)) and (not path or state != END):
            path.append(int(leaving[self.to_go[leaving].argmin()]))
            state = int(self.arcs.dst[path[-1]])
        return ints(path)

    def to_networkx(self) -> "nx.MultiDiGraph[Any]":
        """Paths from "start" to "end" are plans. An edge's `cycles` are its stage's, and a closing copy's."""
        import networkx as nx

        graph: nx.MultiDiGraph[Any] = nx.MultiDiGraph()
        graph.add_nodes_from(["start", "end"])
        for row in self.arcs.data.T.tolist():
            arc = dict(zip(Arcs.fields, row, strict=True))
            src, dst = arc["src"], arc["dst"]
            if dst != END:
                state = {
                    name: int(getattr(self.states, name)[dst])
                    for name in ("level", "depth", "columns", "held")
                }
                graph.add_node(dst, **state)
            shown = {
                name: arc[name] for name in ("cycles", "factor", "width", "panel", "keep", "direct", "tasks")
            }
            graph.add_edge("start" if src == ROOT else src, "end" if dst == END else dst, **shown)
        return graph


def explore(
    space: SearchSpace,
    prefixes: Sequence[Prefix],
    limit: int = UNLIMITED,
    beam: int = UNLIMITED,
    check: Callable[[], None] = lambda: None,
) -> StageGraph:
    """Every path of at most `limit` cycles, from `prefixes` and from the free layouts if there are any.

    Only stages that no floor space out are costed, and on each level the `beam` most promising.
    `check` is called now and then, to stop the search by raising.
    """
    growth = _Growth(space, min(limit, UNLIMITED - 1), beam)
    growth.start(prefixes)
    for level in range(1, space.levels + 1):
        check()
        if not len(growth.frontier):
            break
        growth.expand(level)
    return StageGraph(prefixes, growth.states, Arcs.concat(growth.arcs), growth.memory_pruned).pruned(limit)


class _Growth:
    """A graph while it grows. `frontier` has the last level's states, and `cost` their shortest paths."""

    def __init__(self, space: SearchSpace, limit: int, beam: int) -> None:
        self.space, self.limit, self.beam = space, limit, beam
        self.forms: list[PartialFormat] = []
        self.states, self.arcs = States.of(0), list[Arcs]()
        self.frontier, self.cost = States.of(0), np.zeros(0, np.int64)
        self.code = ints([])  # per state, the least exchange code that an average tile has by then
        self.memory_pruned = False

    def form(self, form: PartialFormat) -> int:
        if form not in self.forms:
            self.forms.append(form)
        return self.forms.index(form)

    def start(self, prefixes: Sequence[Prefix]) -> None:
        space, problem, target = self.space, self.space.problem, self.space.problem.target
        found = []
        for n, prefix in enumerate(prefixes):
            state = prefix.state.replace(form=self.form(prefix.form)) if prefix.form else prefix.state
            copy = 0 if prefix.form else int(state.bytes_to_deliver[0])
            if prefix.form or ((copy > 0) <= space.max_stages and not space.fewest_levels):
                closing = target.sync_cycles + exchange_cycles(target, copy) if copy else 0
                arc = Arcs.of(
                    1,
                    prefix=n,
                    compute=prefix.cycles,
                    copy=copy,
                    cycles=prefix.cycles * space.rounds + closing,
                )
                found.append((arc, state, arc.cycles))
        if problem.layout is None:
            wanted, reduction = problem.wanted, problem.reduction
            want = reduction.outputs if wanted is None else np.bincount(wanted.tile, wanted.size).max()
            whole = States.of(1, depth=reduction.depth, columns=reduction.outputs, want=want, span=want)
            form = PartialFormat(first_recipe(problem))
            arcs, after, _ = self.costed(form, whole, ints([0]), ints([0]), 0)
            cast = widening_cycles(problem, arcs.factor * arcs.width)
            arcs = arcs.replace(src=ROOT, compute=arcs.compute + cast, cycles=arcs.cycles + cast)
            found.append((arcs, after, arcs.cycles))
        self.add(found)

    def expand(self, level: int) -> None:
        if level == _DEEP and FIRST_BEAM < self.beam < UNLIMITED:  # few partials are left by now
            self.beam = max(self.beam // 4, FIRST_BEAM + 1)
        found, first = [], len(self.states) - len(self.frontier)
        for n in np.unique(self.frontier.form):
            mine = np.flatnonzero(self.frontier.form == n)
            arcs, after, cost = self.costed(
                self.forms[n], self.frontier[mine], self.cost[mine], self.code[first + mine], level
            )
            found.append((arcs.replace(src=first + mine[arcs.src]), after, cost))
        self.add(found)

    def costed(
        self, form: PartialFormat, states: States, cost: Ints, code: Ints, level: int
    ) -> tuple[Arcs, States, Ints]:
        """The promising stages from `states`, where they lead, and the cycles up to their end."""
        space, spec, problem = self.space, form.spec, self.space.problem
        may_go_on = cost + rest_floor(space, spec, states, 2) <= self.limit if level else np.ones(1, bool)

        def hopeful(state: Ints, f: Ints, w: Ints) -> Mask:
            if not level or len(state) < _VERY_MANY:
                return np.ones(len(state), bool)
            within: Mask = cost[state] + rough_floor(space, spec, states, state, f, w) <= self.limit
            return within

        found = sizes(space, form, states, np.flatnonzero(may_go_on), level, hopeful)
        if not level and problem.reduction.update and problem.destination.name not in ("free", "consumers"):
            found = found.replace(final=0)
        state, f, w = states[found.state], found.factor, found.width
        keep = np.where(found.final, 1, KEEPS[-1])
        if level:
            floor = stage_floor(problem.target, spec, state.held, f, w, keep) * space.rounds
            fits = f * w * spec.src.size * space.margin <= space.room[0]
        else:
            floor, fits = pass_floor(spec, f, w, keep), f * w * spec.src.size <= problem.capacity
            state = state.replace(want=w) if problem.destination.name == "consumers" else state
        held = np.minimum(w, state.columns) * spec.partial.size
        after = state.replace(level=level, depth=ceil_div(state.depth, f), held=held)
        copied = (found.direct == 0) & (level > 0) & (not problem.destination.free)
        bytes_to_deliver = np.maximum(
            state.bytes_to_deliver, copied * state.want * problem.reduction.out_dtype.size
        )
        hope = (
            cost[found.state]
            + floor
            + np.where(found.final, copy_floor(space, bytes_to_deliver), rest_floor(space, spec.later, after))
        )
        open_ended = np.flatnonzero((hope <= self.limit) & (found.final == 0))
        if len(open_ended) > _MANY:
            closer = close_floor(space, spec, state[open_ended], found[open_ended], free=not level)
            hope[open_ended] = np.maximum(hope[open_ended], cost[found.state[open_ended]] + closer)
        self.memory_pruned |= bool((~fits & (hope <= self.limit)).any())
        found = self.most_promising(found, np.where(fits, hope, np.inf))
        if not len(found):
            return Arcs.of(0), States.of(0), cost[:0]
        arcs, after = stages(space, form, states, found, level)
        cost, fits = cost[arcs.src] + arcs.cycles, arcs.spare >= code[arcs.src] * (space.rounds > 1)
        self.memory_pruned |= bool((~fits & (cost <= self.limit)).any())
        return arcs[fits], after[fits].replace(form=self.form(PartialFormat(spec.later))), cost[fits]

    def most_promising(self, found: Sizes, hope: Count) -> Sizes:
        """Those within the limit. Of too many, the best of all and the best few from each state."""
        rows = []
        for final in (0, 1):
            these = np.flatnonzero((hope <= self.limit) & (found.final == final))
            these = these[np.argsort(hope[these], kind="stable")]
            if len(these) > self.beam:
                rank = offsets(found.state[these], np.ones(len(these), np.int64))
                these = np.union1d(these[: self.beam], these[np.argsort(rank, kind="stable")[: self.beam]])
            rows.append(these)
        return found[np.concatenate(rows)]

    def add(self, found: Sequence[tuple[Arcs, States, Ints]]) -> None:
        """Adds a level: the arcs that may still lie on a short path, and their different states."""
        arcs, after = Arcs.concat(one[0] for one in found), States.concat(one[1] for one in found)
        cost = np.concatenate([self.cost[:0], *(one[2] for one in found)])
        done, hope = after.depth == 0, cost.astype(float)
        for n in np.unique(after.form[~done]):
            mine = ~done & (after.form == n)
            hope[mine] += rest_floor(self.space, self.forms[n].spec, after[mine])
            if mine.sum() > _MANY and not self.forms[n].raw:
                closer = depth_floor(self.space, self.forms[n].spec, after.depth[mine], after.columns[mine])
                hope[mine] = np.maximum(hope[mine], cost[mine] + closer)
        self.arcs.append(arcs[done & (hope <= self.limit)])
        on = np.flatnonzero(~done & (hope <= self.limit))
        if len(on) > min(self.beam, _MANY):
            on = on[~_dominated(after[on], cost[on])]
            on = on[np.argsort(hope[on], kind="stable")[: self.beam]]
        self.frontier, which = after[on].distinct()
        self.cost = np.full(len(self.frontier), UNLIMITED)
        np.minimum.at(self.cost, which, cost[on])
        self.arcs.append(arcs[on].replace(dst=len(self.states) + which))
        self.states = States.concat([self.states, self.frontier])
        code = np.full(len(self.frontier), UNLIMITED)
        np.minimum.at(code, which, np.append(self.code, 0)[arcs.src[on]] + arcs.spread[on])
        self.code = np.append(self.code, code)
        if self.beam <= FIRST_BEAM and done.any():
            self.limit = min(self.limit, int(cost[done].min()))


def _dominated(states: States, cost: Ints) -> Mask:
    """Which states are reached much later than another that differs only in having no more partials."""
    _, kind = classes(
        states.form, states.columns, states.held, states.want, states.span, states.bytes_to_deliver
    )
    order = np.lexsort((cost, states.depth, kind))
    apart = cost[order] - kind[order] * (int(cost.max()) + 2 * DOMINANCE_SLACK)
    outdone = np.empty(len(cost), bool)
    outdone[order] = apart > np.minimum.accumulate(apart) + DOMINANCE_SLACK
    return outdone
