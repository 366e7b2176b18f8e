"""The factors and widths that are worth trying for a stage from each state."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from ...vertices.counting import ceil_div, round_up
from ..support.tables import Column, Ints, Mask, Rows, ints
from .arcs import PartialFormat, States
from .domains import ANY, Domain
from .space import SearchSpace

KEEPS = (1, 2, 3, 6)
"""Rows that a stage's kernel may leave."""
_SMALL = 64  # every factor up to this is tried
_FACTOR_GRAINS = np.array([1, 2, 4, 8, 12, 24, 48])
_WIDTH_GRAINS = np.array([1, 2, 3, 4, 6, 8, 12, 24, 48])

Sieve = Callable[[Ints, Ints, Ints], Mask]
"""Which (state, factor, width) may lie on a short path. A greater width is never more likely to."""


class Sizes(Rows):
    """A stage from `state`: `factor` rows of `width` outputs on each tile.

    A `final` stage finishes the outputs, and a `direct` one does so on the tiles that want them.
    """

    state = Column()
    factor = Column()
    width = Column()
    final = Column()
    direct = Column()


@lru_cache(maxsize=1024)
def factors(depth: int, tiles: int, domain: Domain = ANY) -> Ints:
    """The factors of a stage that does not finish: small ones, the least for each number of bands, round
    numbers above those, and any that a constraint singles out.

    >>> factors(200, tiles=2).tolist()
    [100, 104, 108, 120, 144]
    """
    least = np.unique(ceil_div(depth, np.arange(2, min(depth, tiles) + 1)))
    found = np.union1d(np.arange(2, _SMALL + 1), round_up(least[:, None], _FACTOR_GRAINS))
    named = domain.members(_SMALL)
    found = np.union1d(found[(found > 1) & (found < depth)], named[(named > 0) & (named <= depth)])
    return found[(found * tiles >= depth) & domain.has(found)]


def sizes(
    space: SearchSpace, form: PartialFormat, states: States, may_go_on: Mask, level: int, sieve: Sieve
) -> Sizes:
    """The stages that may be number `level`, which is 0 for the blocks of a free layout."""
    if space.fixed:
        return _fixed_sizes(space, form, states, level)
    allowed, depth, goes_on = space.domains.stage(level), states.depth, np.flatnonzero(may_go_on)
    lists = [factors(partials, space.tiles, allowed.factor) for partials in depth[goes_on].tolist()]
    state, factor = np.repeat(goes_on, [len(one) for one in lists]), np.concatenate([goes_on[:0], *lists])
    narrowest = ceil_div(states.columns[state], np.maximum(space.tiles // ceil_div(depth[state], factor), 1))
    some = (factor % form.along == 0) & sieve(state, factor, narrowest)
    ends = np.flatnonzero(allowed.factor.has(depth) & (level >= space.fewest_levels or not level))
    finishing = Sizes.of(len(ends), state=ends, factor=depth[ends], final=1)
    found = Sizes.concat([Sizes.of(int(some.sum()), state=state[some], factor=factor[some]), finishing])

    across = form.across if level else 1
    found = _with_widths(space, found, states, across, allowed.width)
    found = found[sieve(found.state, found.factor, found.width)]
    if level:
        found = _with_endings(space, found, finishing, states, across, None)
    return found[allowed.width.has(np.minimum(found.width, states.columns[found.state]))]


def _with_widths(space: SearchSpace, found: Sizes, states: States, across: int, domain: Domain) -> Sizes:
    """Each row with the least width that the tiles allow, the next two, round numbers, and all columns.

    A tile gets several tasks only if the domain has no width that avoids it.
    """
    end = round_up(states.columns, across)[found.state, None]
    bands = ceil_div(states.depth[found.state], found.factor)[:, None]
    least = ceil_div(end, np.maximum(ints(space.tile_counts) // bands, 1))[:, :, None]
    rounded = round_up(least, _WIDTH_GRAINS[_WIDTH_GRAINS % across == 0])
    widths = np.concatenate([rounded, round_up(least, across) + across * np.arange(1, 3)], axis=2)
    widths = np.concatenate([widths.reshape(len(found), widths.shape[1] * widths.shape[2]), end], axis=1)
    if domain != ANY:
        named = np.tile(domain.members(_SMALL), (len(found), 1))
        widths = round_up(np.concatenate([domain.nearest(widths), named], axis=1).clip(1), across)
    widths = np.sort(np.minimum(widths, end), axis=1)
    fits = (bands * ceil_div(end, widths) <= space.tiles) | (widths == widths[:, -1:])
    row, which = np.nonzero(fits & (np.diff(widths, axis=1, prepend=0) > 0))
    return found[row].replace(width=widths[row, which])


def _with_endings(
    space: SearchSpace, found: Sizes, finishing: Sizes, states: States, across: int, direct: bool | None
) -> Sizes:
    """Adds the final stages that run where the result is wanted. An update has no other choice."""
    if space.problem.destination.free:
        return found
    direct = space.problem.reduction.update or direct
    in_place = finishing.replace(direct=1, width=round_up(states.span[finishing.state], across))
    return Sizes.concat([found[found.final == 0] if direct else found, *[in_place] * (direct is not False)])


def _fixed_sizes(space: SearchSpace, form: PartialFormat, states: States, level: int) -> Sizes:
    """The stages that strategies name. A tile may get several tasks."""
    plans = [space.fixed[n] for n in states.fixed.tolist()]
    final = ints([level == len(plan.stages) for plan in plans])
    factor, width = ints([(plan.stages[level - 1][0], plan.stages[level - 1][1] or 0) for plan in plans]).T
    factor = np.where(final, states.depth, round_up(np.minimum(factor, states.depth), form.along))
    width = round_up(np.minimum(width, states.columns), form.across)
    named = Sizes.of(len(states), state=np.arange(len(states)), factor=factor, width=width, final=final)
    found = []
    for direct in dict.fromkeys(plan.direct for plan in plans):
        mine = named[np.array([plan.direct is direct for plan in plans])]
        sized = _with_widths(space, mine[mine.width == 0], states, form.across, ANY)
        sized = Sizes.concat([mine[mine.width > 0], sized])
        found.append(_with_endings(space, sized, mine[mine.final == 1], states, form.across, direct))
    every = Sizes.concat(found)
    return every[np.minimum(every.factor, states.depth[every.state]) <= space.fan_in]
