"""States of the stage graph, and the sizes that a stage may take from each."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from ...vertices.counting import ceil_div, round_up
from ..support.tables import Column, Ints, Mask, Rows
from .space import PartialFormat, SearchSpace

KEEPS = (1, 2, 3, 6)
"""Rows that a stage's kernel may leave."""
_SMALL = 64  # every factor up to this is tried
_FACTOR_GRAINS = np.array([1, 2, 4, 8, 12, 24, 48])
_WIDTH_GRAINS = np.array([1, 2, 3, 4, 6, 8, 12, 24, 48])


class States(Rows):
    """After `level` exchanges, each of `columns` outputs has `depth` partials, and a tile holds `held` bytes.

    A tile wants up to `want` of those outputs in the end, which with padding `span` so many columns, and
    `bytes_to_deliver` bytes that were finished elsewhere.
    """

    level = Column()
    form = Column()
    depth = Column()
    columns = Column()
    held = Column()
    want = Column()
    span = Column()
    bytes_to_deliver = Column()


class Sizes(Rows):
    """A stage from `state`: `factor` rows of `width` outputs on each tile. A `final` stage finishes them."""

    state = Column()
    factor = Column()
    width = Column()
    final = Column()
    direct = Column()


@lru_cache(maxsize=1024)
def factors(depth: int, tiles: int) -> Ints:
    """The factors under `depth` to try: small ones, the least for each number of bands, and round numbers."""
    least = np.unique(ceil_div(depth, np.arange(2, min(depth, tiles) + 1)))
    found = np.union1d(np.arange(2, _SMALL + 1), round_up(least[:, None], _FACTOR_GRAINS))
    return found[(found > 1) & (found < depth) & (found * tiles >= depth)]


def sizes(
    space: SearchSpace,
    form: PartialFormat,
    states: States,
    goes_on: Ints,
    level: int,
    hopeful: Callable[[Ints, Ints, Ints], Mask],
) -> Sizes:
    """The stages that may be number `level` (0 for a free layout). Only those of `goes_on` may go on.

    `hopeful(state, factor, width)` tells which are worth a closer look; a greater width is never more so.
    """
    factor, width = space.fixed(level) if level else (None, None)
    depth, scripted = states.depth, space.script is not None
    if factor is None:
        lists = [factors(int(depth[n]), space.tiles) for n in goes_on]
        state = np.repeat(goes_on, [len(one) for one in lists])
        f = np.concatenate([goes_on[:0], *lists])
    else:
        state, f = goes_on, np.full(len(goes_on), factor)
        f = round_up(np.minimum(f, depth[state]), form.along) if scripted else f
    whole = ((f <= depth[state]) | scripted) & (f % form.along == 0)
    narrowest = ceil_div(states.columns[state], np.maximum(space.tiles // ceil_div(depth[state], f), 1))
    whole &= hopeful(state, f, narrowest)
    ends = np.arange(len(states) if level >= space.fewest_levels or not level else 0)
    if factor is not None and not scripted:
        ends = ends[depth[ends] == factor]
    final = np.append(np.zeros(whole.sum(), np.int64), np.ones(len(ends), np.int64))
    state, f = np.append(state[whole], ends), np.append(f[whole], depth[ends])

    across = form.across if level else 1
    end, bands = round_up(states.columns, across)[state], ceil_div(depth[state], f)
    if width is None:
        least = ceil_div(end[:, None], np.maximum(np.array(space.budgets) // bands[:, None], 1))[:, :, None]
        grains = _WIDTH_GRAINS[_WIDTH_GRAINS % across == 0]
        near = round_up(least, across) + across * np.arange(1, 3)
        widths = np.concatenate([round_up(least, grains), near], axis=2).reshape(len(f), -1 if len(f) else 0)
        widths = np.sort(np.minimum(np.column_stack([widths, end]), end[:, None]), axis=1)
        row, which = np.nonzero(np.diff(widths, axis=1, prepend=0))
        w = widths[row, which]
    else:
        w = np.minimum(round_up(width, across), end)
        row = np.flatnonzero((np.minimum(w, states.columns[state]) == width) | scripted)
        w = w[row]
    fits = (bands[row] * ceil_div(end[row], w) <= space.tiles) | scripted
    fits &= hopeful(state[row], f[row], w)
    row, w = row[fits], w[fits]
    found = Sizes.of(len(row), state=state[row], factor=f[row], width=w, final=final[row])
    if level and not space.problem.destination.free:
        direct = Sizes.of(len(ends), state=ends, factor=depth[ends], final=1, direct=1)
        direct = direct.replace(width=round_up(states.span[ends], across))
        if width is not None and not scripted:
            direct = direct[np.minimum(direct.width, states.columns[ends]) == width]
        must = True if space.problem.reduction.update else space.direct
        found = Sizes.concat([found[found.final == 0] if must else found] + [direct] * (must is not False))
    return found[found.factor <= space.fan_in] if level else found
