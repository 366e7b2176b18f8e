"""Grows the stage graph level by level, from prefixes and free layouts, and prunes it with a limit.

Costing a stage means choosing its kernel, which is the dear part of planning. So each level lists the sizes
worth trying, drops those whose lower bound is over the limit, and costs the rest in one batch.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from ...vertices.counting import Count
from ..lowering.first_stage import first_spec, must_widen, widening_cycles
from ..problem.effort import Cuts
from ..support.clock import check_clock
from ..support.tables import Ints, Mask, classes, ints, offsets, unique
from .arcs import ROOT, Arcs, PartialFormat, States
from .costing import costed_stages
from .domains import UNLIMITED
from .lower_bounds import DOMINANCE_SLACK, WORTH_SIEVING, rough_bound, sizes_bound, states_bound
from .prefixes import Prefix
from .sites import after_stage, free_sites, sites
from .sizes import Sizes, sizes
from .space import SearchSpace
from .stage_graph import StageGraph

_NO_LIMIT = UNLIMITED - 1  # which a path that does not exist is still over
_WORTH_COMPARING = 300  # with fewer states than this, a search for dominated ones takes longer than it saves
_SIEVED = 5  # times the beam: so many stages at most get a close bound
_BLOCK = 20_000  # stages that are bounded in one go, which keeps the temporary arrays small

Reached = tuple[Arcs, States, Ints]
"""Arcs, the state that each leads to, and the cycles of the shortest path that ends with each."""


class _Candidates(NamedTuple):
    """Stages that are not costed yet, from the states `src`, which they see from their site as `seen`."""

    form: PartialFormat
    src: Ints
    whole: States
    seen: States
    sizes: Sizes
    bound: Count
    """On the cycles of each one's paths."""
    others: Count
    """The same without its kernel."""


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
    growth = _Growth(space, min(limit, _NO_LIMIT), beam, window)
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
        self.space, self.limit, self.beam_name, self.window = space, limit, beam or "", window
        self.beam: int = getattr(space.problem.effort, beam) if beam else UNLIMITED
        self.forms: list[PartialFormat] = []
        self.states, self.arcs = States.of(0), list[Arcs]()
        self.cost = ints([0])  # per state, and last for the root, the cycles of the shortest path to it
        self.code = ints([0])  # and the least exchange code that an average tile has by then
        self.cuts, self.memory_pruned = Cuts(), False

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
            whole = States.of(1, depth=reduction.depth, columns=reduction.outputs, want=want, span=want)
            forms = free_sites(self.space, PartialFormat(first_spec(problem)))
            found += self.costed([self.candidates(form, ints([ROOT]), whole, whole, 0) for form in forms], 0)
        self.add(found)

    def expand(self, level: int) -> None:
        """Adds the stages with exchange number `level`."""
        # Few partials are left by the third exchange, unless dear messages keep the factors small.
        if level == 3 and not (self.space.hasty or self.space.problem.target.message_cycles):
            self.beam = max(self.beam // 4, min(self.beam, self.space.problem.effort.first_beam))
        found, frontier = [], np.flatnonzero(self.states.level == level - 1)
        for n in unique(self.states.form[frontier]):
            theirs = frontier[self.states.form[frontier] == n]
            for form, able, seen in sites(self.space, self.forms[n], self.states[theirs]):
                found.append(self.candidates(form, theirs[able], self.states[theirs[able]], seen, level))
        self.add(self.costed(found, level))

    def candidates(
        self, form: PartialFormat, src: Ints, whole: States, seen: States, level: int
    ) -> _Candidates:
        """The stages from the states `src` that may fit, with their bounds."""
        space, spec, problem, cost = self.space, form.spec, self.space.problem, self.cost[src]
        slack = self.limit - cost
        may_go_on = (
            states_bound(space, form, whole, 2) <= slack if level and self.limit < _NO_LIMIT else slack >= 0
        )

        def sieve(state: Ints, factor: Ints, width: Ints) -> Mask:
            bound, most = (
                cost[state] + rough_bound(space, form, seen, state, factor, width, level),
                self.limit,
            )
            if len(bound) > (room := max(_SIEVED * self.beam, WORTH_SIEVING)) and level:
                most = min(most, np.partition(bound, room)[room])  # the beam would drop the others anyway
                self.cuts.note(self.beam_name, bound[bound > most].min(initial=np.inf))
            return np.asarray(bound <= most)

        found = sizes(space, form, seen, may_go_on, level, sieve)
        if not level and problem.reduction.update and problem.destination.name not in ("free", "consumers"):
            alone = (found.width >= seen.columns[0]) & (problem.destination.name == "replicated")
            found = found.replace(final=found.final * alone)  # or else some old values are elsewhere
        blocks = (Sizes(found.data[:, n : n + _BLOCK]) for n in range(0, len(found) or 1, _BLOCK))
        bounds = [sizes_bound(space, form, seen, block, level, slack) for block in blocks]
        bound, others = cost[found.state] + np.concatenate(bounds, axis=1)
        data = found.factor * found.width * spec.src.size
        fits = data * space.margin <= space.room[0] if level else data <= problem.capacity
        self.memory_pruned |= bool((~fits & (bound <= self.limit)).any())
        return _Candidates(form, src, whole, seen, found, np.where(fits, bound, np.inf), others)

    def costed(self, candidates: Sequence[_Candidates], level: int) -> list[Reached]:
        """The most promising of them as arcs."""
        if not self.space.hasty:
            chosen = ((one, self.most_promising(one.sizes, one.bound)) for one in candidates)
            return [self.stages(one, rows, level) for one, rows in chosen if len(rows)]
        # In haste, the stages that finish come first: their plans may spare the costing of all others.
        least, reached = min((one.bound.min(initial=np.inf) + 1 for one in candidates), default=1), []
        ordered = sorted(candidates, key=lambda one: one.bound[one.sizes.final == 1].min(initial=np.inf))
        for final, one in product((1, 0), ordered):
            # Once there is a plan, a stage whose bound is far under it is worth a look too.
            ceiling = max(least * self.window, self.limit / self.window * (self.limit < _NO_LIMIT))
            bound = np.where((one.sizes.final == final) & (one.bound <= ceiling), one.bound, np.inf)
            if len(rows := self.most_promising(one.sizes, bound)):
                reached.append(self.stages(one, rows, level))
        return reached

    def stages(self, candidates: _Candidates, rows: Ints, level: int) -> Reached:
        """The arcs of those `rows` that fit. In haste, one that finishes lowers the limit."""
        space, (form, src, whole, seen, found, _, others) = self.space, candidates
        budget = (self.limit - others[rows]) / (space.repeats if level else 1) + 1.001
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

    def most_promising(self, found: Sizes, bound: Count) -> Ints:
        """Those within the limit. Of more than the beam, the best of all and the best few from each state."""
        within = bound <= self.limit
        if np.count_nonzero(within) <= self.beam:
            return np.flatnonzero(within)
        for final in (0, 1):
            if len(these := (within & (found.final == final)).nonzero()[0]) > self.beam:
                these = these[bound[these].argsort(kind="stable")]
                rank = offsets(found.state[these], np.ones(len(these), np.int64))
                dropped = np.arange(len(these)) >= self.beam
                dropped[rank.argsort(kind="stable")[: self.beam]] = False
                self.cuts.note(self.beam_name, bound[these[dropped]].min(initial=np.inf))
                within[these[dropped]] = False
        return np.flatnonzero(within)

    def add(self, found: Sequence[Reached]) -> None:
        """Adds the arcs that may still lie on a path within the limit, and their different states."""
        arcs, after, cost = _joined(found)
        if not len(arcs):
            return
        done, bound = after.depth == 0, cost.astype(float)
        for n in (
            unique(after.form[~done])
            if self.limit < _NO_LIMIT or len(arcs) > self.beam or arcs.flood.any()
            else ()
        ):
            mine = ~done & (after.form == n)
            bound[mine] += states_bound(self.space, self.forms[n], after[mine])
        if (flood := arcs.flood == 1).any():
            self.cuts.note("transfers" if arcs.level.any() else "layout_ranges", bound[flood].min())
            bound[flood] = np.inf
        self.arcs.append(arcs[done & (bound <= self.limit)])
        if self.space.hasty and len(self.arcs[-1]):
            self.limit = min(self.limit, int(bound[done].min()))
        on = np.flatnonzero(~done & (bound <= self.limit))
        if len(on) > min(self.beam, _WORTH_COMPARING):
            if not (self.space.every_state or self.space.short_of_memory):
                on = on[~dominated(after[on], cost[on])]
            on = on[np.argsort(bound[on], kind="stable")]
            self.cuts.note(self.beam_name, bound[on[self.beam :]].min(initial=np.inf))
            on = on[: self.beam]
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
