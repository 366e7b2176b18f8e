"""The factors and widths that are worth trying for a stage from each state."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from ...vertices.counting import ceil_div, round_up
from ..kernels.specs import KernelSpec
from ..support.tables import Column, Ints, Mask, Rows, ints, unique
from .arcs import PartialFormat, States
from .domains import ANY, Domain
from .space import SearchSpace

KEEPS = (1, 2, 3, 6)
"""Rows that a stage's kernel may leave."""
MOST_KEPT = 32
"""Rows that a start may leave, which are the lanes of a fold."""
_SMALL = 64  # every factor up to this is tried
_FACTOR_GRAINS = np.array([1, 2, 4, 8, 12, 24, 48])
_WIDTH_GRAINS = np.array([1, 2, 3, 4, 6, 8, 12, 24, 48])

Sieve = Callable[[Ints, Ints, Ints], Mask]
"""Which (state, factor, width) may lie on a short path. A greater width is never more likely to."""


class Sizes(Rows):
    """A stage from `state`: `factor` rows of `width` outputs on each tile.

    A `final` stage finishes the outputs, and a `direct` one does so on the tiles that want them. `near` and
    `own_row` are as in `StageDecision`.
    """

    state = Column()
    factor = Column()
    width = Column()
    final = Column()
    direct = Column()
    near = Column()
    own_row = Column()
    budget = Column()  # cycles from which on its kernel puts it over the search's limit


def keeps_of(spec: KernelSpec, level: int) -> tuple[int, ...]:
    """The rows that a kernel may leave. Bools take so long to unfold that a free layout's may leave all."""
    return KEEPS if level or spec.partial.size > 1 else (*KEEPS, MOST_KEPT)


@lru_cache(maxsize=1024)
def factors(depth: int, tiles: int, domain: Domain = ANY, idle: bool = False) -> Ints:
    """The factors of a stage that does not finish: small ones, the least for each number of bands, round
    numbers above those, and any that a constraint singles out. With `idle`, also 1 and the depth,
    which leave the work to another stage.

    >>> factors(200, tiles=2).tolist()
    [100, 104, 108, 120, 144]
    """
    found = np.arange(1, min(depth, _SMALL) + 1)
    if depth > _SMALL:
        least = ceil_div(depth, np.arange(2, min(depth // _FACTOR_GRAINS[-1] + 1, tiles) + 1))
        found = unique(found, round_up(least[:, None], _FACTOR_GRAINS), domain.members(_SMALL), ints([depth]))
    first = max(1 if idle else min(2, domain.most), ceil_div(depth, tiles))
    found = found[slice(*found.searchsorted([first, depth + idle]))]
    return found if domain is ANY else found[domain.has(found)]


def sizes(
    space: SearchSpace, form: PartialFormat, states: States, may_go_on: Mask, level: int, sieve: Sieve
) -> Sizes:
    """The stages that may be number `level`, which is 0 for the blocks of a free layout."""
    if space.fixed:
        return _fixed_sizes(space, form, states, level)
    allowed, depth, goes_on = (
        space.domains.stage(level),
        states.depth,
        np.flatnonzero(may_go_on & _may_go_on(form)),
    )
    site, tiles = form.site, space.chip_tiles * (1 if level else form.site.chips)
    # Taking all rows does not finish them on one chip of several, nor where more stages are demanded, nor
    # away from the old values of an update.
    elsewhere = space.problem.reduction.update and not space.problem.destination.free
    idle = not _may_finish(form) or (level > 0 and (level < space.domains.fewest_stages or elsewhere))
    lists = [factors(partials, tiles, allowed.factor, idle) for partials in depth[goes_on].tolist()]
    state, factor = np.repeat(goes_on, [len(one) for one in lists]), np.concatenate([goes_on[:0], *lists])
    narrowest = ceil_div(
        states.columns[state],
        np.maximum(space.most_pieces(ceil_div(depth[state], factor), site.chips, space.chip_tiles), 1),
    )
    some = (factor % form.along == 0) & sieve(state, factor, narrowest)
    ends = np.flatnonzero(
        allowed.factor.has(_last_factor(form, depth))
        & (level >= space.fewest_levels or not level)
        & _may_finish(form)
    )
    finishing = Sizes.of(len(ends), state=ends, factor=_last_factor(form, depth[ends]), final=1)
    found = Sizes.concat([Sizes.of(int(some.sum()), state=state[some], factor=factor[some]), finishing])

    across = form.across if level else 1
    found = _with_widths(space, form, found, states, across, allowed.width)
    found = found[sieve(found.state, found.factor, found.width)]
    if level:
        found = _with_shortcuts(
            space, form, _with_endings(space, form, found, finishing, states, None), states
        )
    if allowed.width is ANY:
        return found
    return found[allowed.width.has(np.minimum(found.width, states.columns[found.state]))]


def _may_go_on(form: PartialFormat) -> bool:
    return not (form.site.ring or form.site.per_chip)


def _may_finish(form: PartialFormat) -> bool:
    return not (form.site.on_chip and form.chip_map.shared)


def _last_factor(form: PartialFormat, depth: Ints) -> Ints:
    """A last stage takes all rows, but each exchange of a ring brings two together."""
    return np.minimum(depth, 2) if form.site.ring else depth


def _with_widths(
    space: SearchSpace, form: PartialFormat, found: Sizes, states: States, across: int, domain: Domain
) -> Sizes:
    """Each row with the least width that the tiles allow, the next two, round numbers, and all columns.

    A tile gets several tasks only if the domain has no width that avoids it.
    """
    end = round_up(states.columns, across)[found.state, None]
    bands, chips = (
        np.where(found.final, 1, ceil_div(states.depth[found.state], found.factor))[:, None],
        form.site.chips,
    )
    least = ceil_div(end, np.maximum(space.most_pieces(bands, chips, ints(space.tile_counts)), 1))[:, :, None]
    rounded = round_up(least, _WIDTH_GRAINS[_WIDTH_GRAINS % across == 0])
    widths = np.concatenate([rounded, round_up(least, across) + across * np.arange(1, 3)], axis=2)
    widths = np.concatenate([widths.reshape(len(found), widths.shape[1] * widths.shape[2]), end], axis=1)
    if domain != ANY:
        named = np.tile(domain.members(_SMALL), (len(found), 1))
        widths = round_up(np.concatenate([domain.nearest(widths), named], axis=1).clip(1), across)
    widths = np.sort(np.minimum(widths, end), axis=1)
    fits = (ceil_div(end, widths) <= space.most_pieces(bands, chips, space.chip_tiles)) | (
        widths == widths[:, -1:]
    )
    fits &= ceil_div(end, widths) >= form.site.spread  # with fewer pieces, a smaller spread is the same
    fits[:, 1:] &= widths[:, 1:] > widths[:, :-1]
    row, which = np.nonzero(fits)
    return found.take(row, width=widths[row, which])


def _with_endings(
    space: SearchSpace,
    form: PartialFormat,
    found: Sizes,
    finishing: Sizes,
    states: States,
    direct: bool | None,
) -> Sizes:
    """Adds the final stages that run where the result is wanted. An update has no other choice."""
    if space.problem.destination.free:
        return found
    direct, site = space.problem.reduction.update or direct, form.site
    offered = direct is not False and not (space.pipelined or site.spread or site.per_chip or site.ring)
    in_place = finishing.replace(direct=1, width=round_up(states.want_columns[finishing.state], form.across))
    return Sizes.concat([found[found.final == 0] if direct else found, *[in_place] * offered])


def _with_shortcuts(space: SearchSpace, form: PartialFormat, found: Sizes, states: States) -> Sizes:
    """Adds the final stages that save a tile from sending to itself: results, or a row of partials."""
    last, more, site = found[found.final == 1], [], form.site
    if space.may_stay_near and len(last) and not (site.per_chip or site.ring):
        anywhere = last[last.direct == 0]
        # A wider piece is more to keep: up to an equal share for each of those tiles, or a few columns more.
        each = _for_each_grain(anywhere)
        columns, more_columns = states.columns[each.state], np.arange(len(each)) % len(_WIDTH_GRAINS)
        shared = round_up(ceil_div(columns, space.wanting), each.width * form.across)
        wider = round_up(ceil_div(columns, space.tiles) + more_columns, form.across)
        anywhere = Sizes.concat([anywhere, *(each.replace(width=w) for w in (shared, wider))]).distinct()[0]
        pieces = ceil_div(
            states.columns[anywhere.state], anywhere.width
        )  # with one, a direct stage is the same
        more.append(anywhere.take((pieces >= max(space.wanting, 2)) & (pieces <= space.tiles), near=1))
    if form.row_width and len(last) and not (site.spread or site.per_chip or site.ring or space.pipelined):
        more.append(last[(last.direct == 1) & (last.width <= form.row_width)].replace(own_row=1))
        each = _for_each_grain(last[last.direct == 0])
        width = round_up(ceil_div(form.row_width, each.factor), each.width * form.across)
        fits = (form.row_width % width == 0) | (form.row_width >= states.columns[each.state]) & (
            width < form.row_width
        )
        fits &= ceil_div(states.columns[each.state], width) <= space.tiles
        more.append(each.replace(width=width, own_row=1)[fits].distinct()[0])
    return Sizes.concat([found, *more])


def _for_each_grain(found: Sizes) -> Sizes:
    """One of the stages from each state, with each round number as its width."""
    first = np.unique(found.state, return_index=True)[1]
    return found.take(first.repeat(len(_WIDTH_GRAINS)), width=np.tile(_WIDTH_GRAINS, len(first)))


def _fixed_sizes(space: SearchSpace, form: PartialFormat, states: States, level: int) -> Sizes:
    """The stages that strategies name. A tile may get several tasks."""
    plans = [space.fixed[n] for n in states.fixed.tolist()]
    final = ints([level == len(plan.stages) for plan in plans])
    factor, width = ints([(plan.stages[level - 1][0], plan.stages[level - 1][1] or 0) for plan in plans]).T
    factor = np.where(final, states.depth, round_up(np.minimum(factor, states.depth), form.along))
    width = round_up(np.minimum(width, states.columns), form.across)
    named = Sizes.of(len(states), state=np.arange(len(states)), factor=factor, width=width, final=final)
    able = np.where(final, _may_finish(form) and not form.site.ring, _may_go_on(form))
    found = []
    for direct in dict.fromkeys(plan.direct for plan in plans):
        mine = named[able & np.array([plan.direct is direct for plan in plans])]
        sized = _with_widths(space, form, mine[mine.width == 0], states, form.across, ANY)
        sized = Sizes.concat([mine[mine.width > 0], sized])
        found.append(_with_endings(space, form, sized, mine[mine.final == 1], states, direct))
    every = Sizes.concat(found)
    return every[np.minimum(every.factor, states.depth[every.state]) <= space.fan_in]
