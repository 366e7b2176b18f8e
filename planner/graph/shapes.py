"""Lists the shapes that are worth trying for a stage from each state: its factors, widths and endings.

The constants here define the family of plans that the manual states. They drop nothing from it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ...vertices.counting import ceil_div, round_up
from ..kernels.specs import KernelSpec, per_word
from ..support.tables import Ints, Mask, ints, unique
from .arcs import PartialFormat, Shapes, States
from .domains import ANY, Domain
from .endings import with_direct_endings, with_local_endings
from .sites import SiteModel
from .space import WIDTH_GRAINS, SearchSpace

KEEPS = (1, 2, 3, 6)
"""Rows that a stage's kernel may leave."""
MOST_KEPT = 32
"""Rows that a start may leave."""
_SMALL_FACTOR = 64  # every factor up to this is tried
_FEW_NAMED = 64  # where a constraint leaves no more values than this, each of them is tried
_FACTOR_GRAINS = np.array([1, 2, 4, 8, 12, 24, 48])

Sieve = Callable[[Ints, Ints, Ints], Mask]
"""Which (state, factor, width) may lie on a short path. A greater width is never more likely to."""


def keeps_of(spec: KernelSpec, level: int) -> tuple[int, ...]:
    """The rows that a kernel may leave. Merging the last few rows of bools is so slow that level 0 may leave
    far more of them."""
    return KEEPS if level or spec.partial.size > 1 else (*KEEPS, MOST_KEPT)


@lru_cache(maxsize=1024)
def factors(depth: int, tiles: int, domain: Domain = ANY, idle: bool = False) -> Ints:
    """The factors of a stage that does not finish.

    They are the small ones, the least for each number of bands, round numbers above those, and any that a
    constraint singles out. With `idle` they include 1 and the depth, which leave work to another stage.

    >>> factors(200, tiles=2).tolist()
    [100, 104, 108, 120, 144]
    """
    found = np.arange(1, min(depth, _SMALL_FACTOR) + 1)
    if depth > _SMALL_FACTOR:
        bands = np.arange(2, min(depth // _FACTOR_GRAINS[-1] + 1, tiles) + 1)
        rounded = round_up(ceil_div(depth, bands)[:, None], _FACTOR_GRAINS)
        found = unique(found, rounded, domain.members(_FEW_NAMED), ints([depth]))
    least = max(1 if idle else min(2, domain.most), ceil_div(depth, tiles))
    most = depth if idle else depth - 1
    return found[(found >= least) & (found <= most) & domain.has(found)]


@dataclass(frozen=True, eq=False)
class ShapeLister:
    """Lists the stages on `level` that start from `states` of one `form`, and run at one `site`."""

    space: SearchSpace
    form: PartialFormat
    site: SiteModel
    states: States
    level: int

    def shapes(self, may_go_on: Mask, sieve: Sieve) -> Shapes:
        """The shapes of the stages. From a state outside `may_go_on`, they all finish."""
        space, form, states = self.space, self.form, self.states
        if space.fixed:
            return self._fixed()
        widths = space.domains.stage(self.level).width
        finishing = self._finishing()
        with_factors = Shapes.concat([self._going_on(may_go_on, sieve), finishing])
        usual = self._with_widths(with_factors, form.width_grain if self.level else 1, widths)
        found = Shapes.concat([usual, self._narrower_than_a_word(with_factors)])
        found = found[sieve(found.state, found.factor, found.width)]
        if self.level:
            found = with_direct_endings(space, form, self.site, states, found, finishing)
            found = with_local_endings(space, form, self.site, states, found)
        return found[widths.has(np.minimum(found.width, states.columns[found.state]))]

    def _going_on(self, may_go_on: Mask, sieve: Sieve) -> Shapes:
        """The stages that leave partials, each with a factor but no width yet."""
        space, site, states = self.space, self.site, self.states
        origins = np.flatnonzero(may_go_on & (not site.kind.last_only))
        tiles = space.chip_tiles if self.level else space.chip_tiles * site.chips
        domain = space.domains.stage(self.level).factor
        idle = self._may_idle()
        lists = [factors(depth, tiles, domain, idle) for depth in states.depth[origins].tolist()]
        state = np.repeat(origins, [len(one) for one in lists])
        factor = np.concatenate([ints([]), *lists])
        pieces = space.most_pieces(ceil_div(states.depth[state], factor), site.chips, space.chip_tiles)
        narrowest = ceil_div(states.columns[state], np.maximum(pieces, 1))
        usable = (factor % self.form.factor_grain == 0) & sieve(state, factor, narrowest)
        return Shapes.of(int(usable.sum()), state=state[usable], factor=factor[usable])

    def _may_idle(self) -> bool:
        """Whether a stage may have to take all rows without finishing them, or to take only one.

        That happens on one chip of several, where more stages are demanded, and away from an update's old
        values.
        """
        if not self.site.may_finish(self.form.chip_map):
            return True
        more_are_demanded = self.level < self.space.domains.fewest_stages
        return self.level > 0 and (more_are_demanded or self.space.problem.updates_at_destination)

    def _finishing(self) -> Shapes:
        """The last stage from each state that can have one, with its factor but no width yet."""
        too_early = 0 < self.level < self.space.fewest_levels
        if too_early or not self.site.may_finish(self.form.chip_map):
            return Shapes.of(0)
        factor = self.site.last_factor(self.states.depth)
        state = np.flatnonzero(self.space.domains.stage(self.level).factor.has(factor))
        return Shapes.of(len(state), state=state, factor=factor[state], final=1)

    def _with_widths(self, shapes: Shapes, grain: int, domain: Domain) -> Shapes:
        """Each of `shapes` with each of its widths, which are multiples of `grain`.

        A tile gets several tasks only if the domain has no width that avoids it.
        """
        space, site = self.space, self.site
        columns = round_up(self.states.columns, grain)[shapes.state, None]
        bands = self._bands(shapes)[:, None]
        most_pieces = np.maximum(space.most_pieces(bands, site.chips, ints(space.tile_counts)), 1)
        widths = _usual_widths(columns, most_pieces, grain)
        if domain != ANY:
            named = np.tile(domain.members(_FEW_NAMED), (len(shapes), 1))
            widths = round_up(np.concatenate([domain.nearest(widths), named], axis=1).clip(1), grain)
        widths = np.sort(np.minimum(widths, columns), axis=1)
        pieces = ceil_div(columns, widths)
        one_task_each = pieces <= space.most_pieces(bands, site.chips, space.chip_tiles)
        usable = one_task_each | (widths == widths[:, -1:])
        usable &= pieces >= site.spread  # with fewer pieces, a smaller spread is the same
        usable[:, 1:] &= widths[:, 1:] > widths[:, :-1]
        row, column = np.nonzero(usable)
        return shapes.take(row, width=widths[row, column])

    def _narrower_than_a_word(self, shapes: Shapes) -> Shapes:
        """Those of `shapes` for which it may pay to give a tile several tasks of one output each.

        Outputs that share a word have to share a worker. A task's outputs have a word to themselves, so such
        tasks can keep busy the workers that one wider task would leave idle.
        """
        spec = self.form.spec
        word = per_word(spec.partial)
        if not self.form.down or word == 1:
            return Shapes.of(0)
        tasks = self._bands(shapes) * self.states.columns[shapes.state]
        on_a_tile = ceil_div(tasks, self.site.chips * self.space.chip_tiles)
        return shapes.take(ceil_div(on_a_tile, spec.workers) < np.minimum(on_a_tile, word), width=1)

    def _bands(self, shapes: Shapes) -> Ints:
        """The number of bands that each of the stages has."""
        return np.where(shapes.final, 1, ceil_div(self.states.depth[shapes.state], shapes.factor))

    def _fixed(self) -> Shapes:
        """The stages that strategies name, with the usual widths where they name none."""
        space, form, site, states = self.space, self.form, self.site, self.states
        if not site.takes_fixed_stages:
            return Shapes.of(0)
        plans = [space.fixed[n] for n in states.fixed.tolist()]
        stages = [plan.stages[self.level - 1] for plan in plans]
        final = ints([self.level == len(plan.stages) for plan in plans])
        factor = np.minimum(ints([factor for factor, _ in stages]), states.depth)
        width = np.minimum(ints([width or 0 for _, width in stages]), states.columns)
        named = Shapes.of(
            len(states),
            state=np.arange(len(states)),
            factor=np.where(final, states.depth, round_up(factor, form.factor_grain)),
            width=round_up(width, form.width_grain),
            final=final,
        )
        possible = np.where(final, site.may_finish(form.chip_map), not site.kind.last_only)
        parts = []
        for direct in dict.fromkeys(plan.direct for plan in plans):
            alike = named[possible & np.array([plan.direct is direct for plan in plans])]
            open_widths = self._with_widths(alike[alike.width == 0], form.width_grain, ANY)
            shapes = Shapes.concat([alike[alike.width > 0], open_widths])
            parts.append(
                with_direct_endings(space, form, site, states, shapes, alike[alike.final == 1], direct)
            )
        found = Shapes.concat(parts)
        return found[np.minimum(found.factor, states.depth[found.state]) <= space.fan_in]


def _usual_widths(columns: Ints, most_pieces: Ints, grain: int) -> Ints:
    """Per row: the least width for each of its `most_pieces`, the next two, round numbers and all columns."""
    least = ceil_div(columns, most_pieces)[:, :, None]
    rounded = round_up(least, WIDTH_GRAINS[WIDTH_GRAINS % grain == 0])
    next_two = round_up(least, grain) + grain * np.arange(1, 3)
    widths = np.concatenate([rounded, next_two], axis=2)
    rows, tile_counts, each = widths.shape
    return np.concatenate([widths.reshape(rows, tile_counts * each), columns], axis=1)
