"""Grows the stage graph level by level, from prefixes and free layouts, and prunes it with a limit.

Costing a stage means choosing its kernel, which is the dear part of planning. So each level lists the shapes
worth trying, drops those whose lower bound is over the limit, and costs the rest in one batch.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...vertices.counting import Count
from ..lowering.first_stage import first_spec, must_widen, widening_cycles
from ..problem.effort import Cuts
from ..support.clock import check_clock
from ..support.tables import Ints, Mask, classes, ints, unique
from .arcs import ROOT, Arcs, PartialFormat, States
from .candidates import NO_LIMIT, Beam, Candidates, Origins, candidates, most_promising
from .costing import costed_stages
from .domains import UNLIMITED
from .free_layouts import free_sites, spread_over_chips, whole_input
from .lower_bounds import DOMINANCE_SLACK, states_bound
from .prefixes import Prefix
from .sites import sites
from .space import SearchSpace
from .stage_graph import StageGraph

_WORTH_COMPARING = 50  # with fewer states than this, a search for dominated ones takes longer than it saves
_STRETCH = 4  # times its width, which a beam may take rather than drop anything, as `Effort.beam` says
_NARROWER_FROM = 3  # the level from which the beam is a quarter as wide, as `Effort.beam` says


class _Reached(NamedTuple):
    """Arcs, the state that each leads to, and the cycles of the shortest path that ends with each."""

    arcs: Arcs
    after: States
    cycles: Ints

    @classmethod
    def concat(cls, parts: Sequence["_Reached"]) -> "_Reached":
        return cls(
            Arcs.concat(part.arcs for part in parts),
            States.concat(part.after for part in parts),
            np.concatenate([ints([]), *(part.cycles for part in parts)]),
        )


def explore(
    space: SearchSpace,
    prefixes: Sequence[Prefix],
    limit: int = UNLIMITED,
    beam: str | None = None,
    window: float = math.inf,
    trial: bool = False,
) -> StageGraph:
    """Every path of at most `limit` cycles, from `prefixes` and from the free layouts if there are any.

    `beam` names the field of `Effort` that limits the stages on a level. The first beam also leaves out those
    whose bound is over `window` times the least on their level. In a `trial`, a beam that has no room for all
    the stages is only as wide as the narrow one from then on.
    """
    if beam == "first_beam":
        space = replace(space, hasty=True)
    growth = _Growth(space, min(limit, NO_LIMIT), beam, window)
    if trial:
        growth.beam = growth.beam._replace(width=min(growth.beam.width, space.problem.effort.narrow_beam))
    growth.add_roots(prefixes)
    for level in range(1, space.most_levels + 1):
        check_clock()
        still_open = np.flatnonzero(growth.states.level >= level - 1)
        if not len(still_open):
            break
        if level > space.problem.effort.stages and not space.fixed:
            growth.cuts.note("stages", int(growth.cycles_to[still_open].min()))
            break
        growth.add_level(level)
    arcs = Arcs.concat(growth.arcs)
    return StageGraph(tuple(prefixes), growth.states, arcs, growth.cuts, growth.memory_pruned).pruned(limit)


class _Growth:
    """A graph while it grows. In haste, every plan that it finds lowers its `limit`."""

    def __init__(self, space: SearchSpace, limit: int, beam: str | None, window: float) -> None:
        self.space = space
        self.limit = limit
        self.window = window
        self.cuts = Cuts()
        self.memory_pruned = False
        width = getattr(space.problem.effort, beam) if beam else UNLIMITED
        stretches = beam == "beam" or bool(space.fixed)
        self.beam = Beam(beam or "", width, self.cuts, _STRETCH * width if stretches else 0)
        self.forms: list[PartialFormat] = []
        self.states = States.of(0)
        self.arcs: list[Arcs] = []
        # These two have an entry for each state, and a last one for `ROOT`, which is -1.
        self.cycles_to = ints([0])  # the cycles of the shortest path to it
        self.code_to = ints([0])  # the least exchange code that an average tile has by then

    def add_roots(self, prefixes: Sequence[Prefix]) -> None:
        """Adds the arcs from the root: the prefixes, and the free layouts."""
        problem, domains = self.space.problem, self.space.domains
        found = []
        for n, prefix in enumerate(prefixes):
            arc = prefix.arc.replace(prefix=n)
            if prefix.form:
                state = prefix.state.replace(
                    form=self._number(prefix.form), fixed=n if self.space.fixed else 0
                )
                found.append(_Reached(arc, state, arc.cycles))
            elif domains.fewest_stages <= arc.exchanges[0] <= domains.most_stages:
                found.append(_Reached(arc, prefix.state, arc.cycles))
        if problem.layout is None:
            form = PartialFormat(first_spec(problem))
            state = whole_input(problem)
            roots = [
                Origins(form, site, ints([ROOT]), state, state, ints([0])) for site in free_sites(problem)
            ]
            found += self._stages_from(roots, level=0)
        self._add(_Reached.concat(found))

    def add_level(self, level: int) -> None:
        """Adds the stages with exchange number `level`."""
        problem = self.space.problem
        # Few partials are left by then, unless dear messages keep the factors small.
        if level == _NARROWER_FROM and not (self.space.hasty or problem.target.message_cycles):
            width = self.beam.width
            self.beam = self.beam._replace(width=max(width // 4, min(width, problem.effort.first_beam)))
        frontier = np.flatnonzero(self.states.level == level - 1)
        origins = []
        for form_number in unique(self.states.form[frontier]):
            form = self.forms[form_number]
            alike = frontier[self.states.form[frontier] == form_number]
            for site, able, seen in sites(self.space, form, self.states[alike]):
                numbers = alike[able]
                origins.append(
                    Origins(form, site, numbers, self.states[numbers], seen, self.cycles_to[numbers])
                )
        self._add(_Reached.concat(self._stages_from(origins, level)))

    def _number(self, form: PartialFormat) -> int:
        """The number by which states refer to the form."""
        if form not in self.forms:
            self.forms.append(form)
        return self.forms.index(form)

    def _stages_from(self, origins: Sequence[Origins], level: int) -> list[_Reached]:
        """The most promising stages from those states, as arcs."""
        listed = [candidates(self.space, some, level, self.limit, self.beam) for some in origins]
        self.memory_pruned |= any(some.memory_pruned for some in listed)
        found = []
        for some, within in self._batches(listed):
            rows = most_promising(some, within, self.beam, self.limit)
            if len(rows):
                found.append(self._costed(some, rows, level))
        return found

    def _batches(self, listed: Sequence[Candidates]) -> Iterator[tuple[Candidates, Mask]]:
        """Candidates with a mask of those to cost next. Each mask uses the limit as it is by then.

        In haste the stages that finish come first, since they may lower the limit so far that no other is
        left, and only those in the window are taken.
        """
        if not self.space.hasty:
            yield from ((some, some.bound <= self.limit) for some in listed)
            return
        least = min((some.bound.min(initial=np.inf) + 1 for some in listed), default=1)
        ordered = sorted(listed, key=lambda some: some.bound[some.shapes.final == 1].min(initial=np.inf))
        for final in (1, 0):
            for some in ordered:
                ceiling = least * self.window
                if self.limit < NO_LIMIT:  # a stage whose bound is far under a known plan is worth a look too
                    ceiling = max(ceiling, self.limit / self.window)
                yield some, (some.shapes.final == final) & (some.bound <= min(ceiling, self.limit))

    def _costed(self, listed: Candidates, rows: Ints, level: int) -> _Reached:
        """The arcs of those `rows` that fit in memory."""
        space, origins = self.space, listed.origins
        cycles_left = (self.limit - listed.without_kernel[rows]) / (space.repeats if level else 1)
        shapes = listed.shapes.take(rows, budget=cycles_left + 1.001)  # the table rounds it down
        arcs, after = costed_stages(space, origins.form, origins.site, origins.seen, shapes, level)
        if level == 0 and must_widen(space.problem):
            cast = widening_cycles(space.problem, arcs.factor * arcs.width)
            arcs = arcs.replace(compute=arcs.compute + cast, cycles=arcs.cycles + cast)

        cycles = origins.cycles[arcs.src] + arcs.cycles
        earlier_code = self.code_to[origins.numbers[arcs.src]] if space.rounds > 1 else 0
        fits = arcs.spare_bytes >= earlier_code
        if not fits.all():
            self.memory_pruned |= bool((cycles[~fits] <= self.limit).any())
            arcs, after, cycles = arcs[fits], after[fits], cycles[fits]
        if space.hasty:
            self.limit = int(cycles[(after.depth == 0) & (arcs.too_fine == 0)].min(initial=self.limit))
        after = self._whole_states(origins, arcs, after, level)
        return _Reached(arcs.replace(src=origins.numbers[arcs.src]), after, cycles)

    def _whole_states(self, origins: Origins, arcs: Arcs, seen_after: States, level: int) -> States:
        """The states after these arcs with their forms, given what the arcs leave as seen from their site."""
        target = self.space.problem.target
        partials = PartialFormat(origins.form.spec.later)
        if target.chips == 1 or not len(arcs):
            return seen_after.replace(form=self._number(partials))
        if level == 0:
            return spread_over_chips(self.space, partials, arcs, seen_after, self._number)
        before = origins.whole[arcs.src]
        chip_map, after = origins.site.after(
            target.fabric, origins.form.chip_map, before, seen_after, arcs.width
        )
        return after.replace(form=self._number(replace(partials, chip_map=chip_map)))

    def _add(self, found: _Reached) -> None:
        """Adds the arcs that may still lie on a path within the limit, and the states that they lead to."""
        if not len(found.arcs):
            return
        bound = self._path_bounds(found)
        finishes = found.after.depth == 0
        plans = found.arcs[finishes & (bound <= self.limit)]
        self.arcs.append(plans)
        if self.space.hasty and len(plans):
            self.limit = min(self.limit, int(bound[finishes].min()))

        rows = self._worth_continuing(found, bound, np.flatnonzero(~finishes & (bound <= self.limit)))
        arcs = found.arcs[rows]
        states, dst = found.after[rows].distinct()
        self.arcs.append(arcs.replace(dst=len(self.states) + dst))
        self.states = States.concat([self.states, states])
        code = self.code_to[arcs.src] + arcs.mean_code_bytes
        self.cycles_to = _with_new_states(self.cycles_to, dst, found.cycles[rows], len(states))
        self.code_to = _with_new_states(self.code_to, dst, code, len(states))

    def _path_bounds(self, found: _Reached) -> Count:
        """A lower bound on the paths through each arc. It is infinite for one that is too fine."""
        arcs, after = found.arcs, found.after
        bound = found.cycles.astype(float)
        too_fine = arcs.too_fine == 1
        if self.limit < NO_LIMIT or len(arcs) > self.beam.width or too_fine.any():  # or else none is dropped
            goes_on = after.depth > 0
            for form_number in unique(after.form[goes_on]):
                alike = goes_on & (after.form == form_number)
                bound[alike] += states_bound(self.space, self.forms[form_number], after[alike])
        if too_fine.any():
            self.cuts.note("transfers" if arcs.level.any() else "layout_ranges", bound[too_fine].min())
            bound[too_fine] = np.inf
        return bound

    def _worth_continuing(self, found: _Reached, bound: Count, rows: Ints) -> Ints:
        """Those of the arcs `rows` that no other outdoes, and that the beam has room for."""
        if len(rows) <= min(self.beam.width, _WORTH_COMPARING):
            return rows
        if not (self.space.every_state or self.space.short_of_memory):
            # Where messages cost cycles, tiles that hold more may send fewer of them.
            any_held = not self.space.problem.target.message_cycles
            rows = rows[~_dominated(found.after[rows], found.cycles[rows], any_held)]
        rows = rows[np.argsort(bound[rows], kind="stable")]
        if self.beam.takes_all(len(rows), self.limit):
            return rows
        self.beam.drop(bound[rows[self.beam.width :]])
        return rows[: self.beam.width]


def _with_new_states(per_state: Ints, dst: Ints, values: Ints, count: int) -> Ints:
    """`per_state` with `count` more entries before the root's: the least of `values` for each `dst`."""
    least = np.full(count, UNLIMITED)
    np.minimum.at(least, dst, values)
    return np.concatenate([per_state[:-1], least, per_state[-1:]])


def _dominated(states: States, cycles: Ints, any_held: bool) -> Mask:
    """A mask of the states that are reached much later than one that is the same, or only shallower.

    With `any_held`, the other state's tiles may also hold less.
    """
    held = states.held if any_held else np.zeros(len(states), np.int64)
    _, kind = classes(*states.replace(depth=0, chip_depth=0, held=states.held - held).data)
    order = np.lexsort((cycles, held, states.depth, kind))
    held = held[order]
    # Each kind is shifted far below the one before, so that one running minimum serves them all.
    shifted = cycles[order] - kind[order] * (int(cycles.max()) + 2 * DOMINANCE_SLACK)
    dominated = np.empty(len(cycles), bool)
    for most_held in unique(held):
        earliest = np.minimum.accumulate(np.where(held <= most_held, shifted, UNLIMITED))
        these = held == most_held
        dominated[order[these]] = shifted[these] > earliest[these] + DOMINANCE_SLACK
    return dominated
