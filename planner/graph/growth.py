"""Grows the stage graph level by level, from prefixes and free layouts, and prunes it with a limit.

Costing a stage means choosing its kernel, which is the dear part of planning. So each level lists the sizes
worth trying, drops those whose lower bound is over the limit, and costs the rest in one batch.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from ..lowering.first_stage import first_spec, must_widen, widening_cycles
from ..problem.effort import Cuts
from ..support.clock import check_clock
from ..support.tables import Ints, Mask, classes, ints, unique
from .arcs import ROOT, Arcs, PartialFormat, States
from .candidates import NO_LIMIT, Beam, Candidates, Origins, candidates, most_promising
from .costing import costed_stages
from .domains import UNLIMITED
from .lower_bounds import DOMINANCE_SLACK, states_bound
from .prefixes import Prefix
from .sites import after_stage, free_sites, sites
from .space import SearchSpace
from .stage_graph import StageGraph

_WORTH_COMPARING = 300  # with fewer states than this, a search for dominated ones takes longer than it saves

Reached = tuple[Arcs, States, Ints]
"""Arcs, the state that each leads to, and the cycles of the shortest path that ends with each."""


def explore(
    space: SearchSpace,
    prefixes: Sequence[Prefix],
    limit: int = UNLIMITED,
    beam: str | None = None,
    window: float = math.inf,
) -> StageGraph:
    """Every path of at most `limit` cycles, from `prefixes` and from the free layouts if there are any.

    `beam` names the field of `Effort` that limits the stages on a level. The first beam also leaves out those
    whose bound is over `window` times the least on their level.
    """
    space = replace(space, hasty=True) if beam == "first_beam" else space
    growth = _Growth(space, min(limit, NO_LIMIT), beam, window)
    growth.start(prefixes)
    for level in range(1, space.most_levels + 1):
        check_clock()
        if not (growth.states.level >= level - 1).any():
            break
        if level > space.problem.effort.stages and not space.fixed:
            growth.cuts.note("stages", int(growth.cost[:-1][growth.states.level >= level - 1].min()))
            break
        growth.expand(level)
    arcs = Arcs.concat(growth.arcs)
    return StageGraph(tuple(prefixes), growth.states, arcs, growth.cuts, growth.memory_pruned).pruned(limit)


class _Growth:
    """A graph while it grows."""

    def __init__(self, space: SearchSpace, limit: int, beam: str | None, window: float) -> None:
        self.space, self.limit, self.window = space, limit, window
        self.cuts, self.memory_pruned = Cuts(), False
        self.beam = Beam(beam or "", getattr(space.problem.effort, beam) if beam else UNLIMITED, self.cuts)
        self.forms: list[PartialFormat] = []
        self.states, self.arcs = States.of(0), list[Arcs]()
        self.cost = ints([0])  # per state, and last for the root, the cycles of the shortest path to it
        self.code = ints([0])  # and the least exchange code that an average tile has by then

    def number(self, form: PartialFormat) -> int:
        """The format's number in the states."""
        if form not in self.forms:
            self.forms.append(form)
        return self.forms.index(form)

    def start(self, prefixes: Sequence[Prefix]) -> None:
        """Adds the arcs from the root."""
        problem, domains, found = self.space.problem, self.space.domains, []
        for n, prefix in enumerate(prefixes):
            arc, state = prefix.arc.replace(prefix=n), prefix.state
            if prefix.form:
                state = state.replace(form=self.number(prefix.form), fixed=n * bool(self.space.fixed))
            if prefix.form or domains.fewest_stages <= arc.exchanges[0] <= domains.most_stages:
                found.append((arc, state, arc.cycles))
        if problem.layout is None:
            wanted, reduction = problem.wanted, problem.reduction
            want = reduction.outputs if wanted is None else np.bincount(wanted.tile, wanted.size).max()
            whole = States.of(
                1, depth=reduction.depth, columns=reduction.outputs, want=want, want_columns=want
            )
            forms = free_sites(self.space, PartialFormat(first_spec(problem)))
            found += self.costed([Origins(form, ints([ROOT]), whole, whole, ints([0])) for form in forms], 0)
        self.add(found)

    def expand(self, level: int) -> None:
        """Adds the stages with exchange number `level`."""
        # Few partials are left by the third exchange, unless dear messages keep the factors small.
        if level == 3 and not (self.space.hasty or self.space.problem.target.message_cycles):
            width, least = self.beam.width, self.space.problem.effort.first_beam
            self.beam = self.beam._replace(width=max(width // 4, min(width, least)))
        found, frontier = [], np.flatnonzero(self.states.level == level - 1)
        for n in unique(self.states.form[frontier]):
            theirs = frontier[self.states.form[frontier] == n]
            for form, able, seen in sites(self.space, self.forms[n], self.states[theirs]):
                src = theirs[able]
                found.append(Origins(form, src, self.states[src], seen, self.cost[src]))
        self.add(self.costed(found, level))

    def costed(self, origins: Sequence[Origins], level: int) -> list[Reached]:
        """The most promising stages from those states, as arcs."""
        listed = [candidates(self.space, some, level, self.limit, self.beam) for some in origins]
        self.memory_pruned |= any(one.memory_pruned for one in listed)
        batches = (
            self.in_haste(listed) if self.space.hasty else ((one, one.bound <= self.limit) for one in listed)
        )
        chosen = ((one, most_promising(one, within, self.beam)) for one, within in batches)
        return [self.stages(one, rows, level) for one, rows in chosen if len(rows)]

    def in_haste(self, listed: Sequence[Candidates]) -> Iterator[tuple[Candidates, Mask]]:
        """Batches of the stages in the window. Those that finish come first, and may lower the limit so far
        that no other is left to cost."""
        least = min((one.bound.min(initial=np.inf) + 1 for one in listed), default=1)
        ordered = sorted(listed, key=lambda one: one.bound[one.sizes.final == 1].min(initial=np.inf))
        for final, one in product((1, 0), ordered):
            # Once there is a plan, a stage whose bound is far under it is worth a look too.
            ceiling = max(least * self.window, self.limit / self.window * (self.limit < NO_LIMIT))
            yield one, (one.sizes.final == final) & (one.bound <= min(ceiling, self.limit))

    def stages(self, listed: Candidates, rows: Ints, level: int) -> Reached:
        """The arcs of those `rows` that fit. In haste, one that finishes lowers the limit."""
        space, (form, src, whole, seen, _), found = self.space, listed.origins, listed.sizes
        budget = (self.limit - listed.others[rows]) / (space.repeats if level else 1) + 1.001  # rounded down
        arcs, after = costed_stages(space, form, seen, found.take(rows, budget=budget), level)
        if not level and must_widen(space.problem):
            cast = widening_cycles(space.problem, arcs.factor * arcs.width)
            arcs = arcs.replace(compute=arcs.compute + cast, cycles=arcs.cycles + cast)
        total = self.cost[src[arcs.src]] + arcs.cycles
        fits = arcs.spare >= self.code[src[arcs.src]] * (space.rounds > 1)
        if not fits.all():
            self.memory_pruned |= bool((total[~fits] <= self.limit).any())
            arcs, after, total = arcs[fits], after[fits], total[fits]
        if space.hasty:
            self.limit = int(total[(after.depth == 0) & (arcs.flood == 0)].min(initial=self.limit))
        after = after_stage(space, form, whole[arcs.src], arcs, after, self.number)
        return arcs.replace(src=src[arcs.src]), after, total

    def add(self, found: Sequence[Reached]) -> None:
        """Adds the arcs that may still lie on a path within the limit, and their different states."""
        arcs, after, cost = _joined(found)
        if not len(arcs):
            return
        done, bound = after.depth == 0, cost.astype(float)
        may_prune = self.limit < NO_LIMIT or len(arcs) > self.beam.width or arcs.flood.any()
        for n in unique(after.form[~done]) if may_prune else ():
            mine = ~done & (after.form == n)
            bound[mine] += states_bound(self.space, self.forms[n], after[mine])
        if (flood := arcs.flood == 1).any():
            self.cuts.note("transfers" if arcs.level.any() else "layout_ranges", bound[flood].min())
            bound[flood] = np.inf
        self.arcs.append(arcs[done & (bound <= self.limit)])
        if self.space.hasty and len(self.arcs[-1]):
            self.limit = min(self.limit, int(bound[done].min()))
        on = np.flatnonzero(~done & (bound <= self.limit))
        if len(on) > min(self.beam.width, _WORTH_COMPARING):
            if not (self.space.every_state or self.space.short_of_memory):
                on = on[~dominated(after[on], cost[on])]
            on = on[np.argsort(bound[on], kind="stable")]
            self.beam.drop(bound[on[self.beam.width :]])
            on = on[: self.beam.width]
        states, which = after[on].distinct()
        self.arcs.append(arcs[on].replace(dst=len(self.states) + which))
        self.states = States.concat([self.states, states])
        code = self.code[arcs.src[on]] + arcs.mean_code[on]
        self.cost = np.concatenate([self.cost[:-1], _least(which, cost[on], len(states)), [0]])
        self.code = np.concatenate([self.code[:-1], _least(which, code, len(states)), [0]])


def _joined(parts: Sequence[Reached]) -> Reached:
    cost = np.concatenate([ints([]), *(part[2] for part in parts)])
    return Arcs.concat(part[0] for part in parts), States.concat(part[1] for part in parts), cost


def _least(index: Ints, values: Ints, length: int) -> Ints:
    least = np.full(length, UNLIMITED)
    np.minimum.at(least, index, values)
    return least


def dominated(states: States, cost: Ints) -> Mask:
    """Which states are reached much later than another that differs only in having no more partials."""
    _, kind = classes(*states.replace(depth=0, chip_depth=0).data)
    order = np.lexsort((cost, states.depth, kind))
    apart = cost[order] - kind[order] * (int(cost.max()) + 2 * DOMINANCE_SLACK)
    beaten = np.empty(len(cost), bool)
    beaten[order] = apart > np.minimum.accumulate(apart) + DOMINANCE_SLACK
    return beaten
