"""Stages that are listed and bounded but not costed yet, and the beam that picks the most promising."""

from typing import NamedTuple

import numpy as np

from ...vertices.counting import Count
from ..problem.effort import Cuts
from ..support.tables import Ints, Mask, ints, offsets
from .arcs import PartialFormat, Shapes, States
from .domains import UNLIMITED
from .endings import over_keeping_tiles
from .lower_bounds import states_bound
from .shape_bounds import WORTH_SIEVING, rough_bound, shape_bounds
from .shapes import ShapeLister, Sieve
from .sites import SiteModel
from .space import SearchSpace

NO_LIMIT = UNLIMITED - 1
"""The highest limit on cycles. A path that does not exist is still over it."""
_SIEVED = 5  # times the beam: so many stages get a close bound, and the others count as dropped by the beam
_BLOCK = 20_000  # stages that are bounded in one go, which keeps the temporary arrays small


class Beam(NamedTuple):
    """The `width` that the field `name` of `Effort` allows. `cuts` gets the bounds of what it drops."""

    name: str
    width: int
    cuts: Cuts
    stretched: int = 0
    """The stages that it takes rather than drop the first that is within the limit."""

    def takes_all(self, count: int, limit: int, each: int = 1) -> bool:
        """Whether so many stages are all kept, if each place in the beam is for `each` of them."""
        has_dropped = self.cuts.get(self.name, np.inf) <= limit
        return count <= each * (self.width if has_dropped else max(self.width, self.stretched))

    def drop(self, bounds: Count) -> None:
        """Notes that stages with these bounds are left out."""
        self.cuts.note(self.name, bounds.min(initial=np.inf))


class Origins(NamedTuple):
    """States of one form, from which stages at one site may start."""

    form: PartialFormat
    site: SiteModel
    numbers: Ints
    """Their numbers in the graph."""
    whole: States
    seen: States
    """The same states as a stage sees them from the site."""
    cycles: Ints
    """The cycles of the shortest path to each."""


class Candidates(NamedTuple):
    """The `shapes` of stages from some `origins`."""

    origins: Origins
    shapes: Shapes
    bound: Count
    """A lower bound on the paths through each. It is infinite for a stage that is ruled out."""
    without_kernel: Count
    """The same bound without the stage's own kernel."""
    memory_pruned: bool
    """Whether a stage that cannot fit might have been within the limit."""


def candidates(space: SearchSpace, origins: Origins, level: int, limit: int, beam: Beam) -> Candidates:
    """The stages on `level` that may lie on a path of at most `limit` cycles."""
    form, site = origins.form, origins.site
    slack = limit - origins.cycles
    may_go_on = np.ones(len(slack), bool)
    if level and limit < NO_LIMIT:
        may_go_on = states_bound(space, form, origins.whole, at_least=2) <= slack
    sieve = _sieve(space, origins, level, limit, beam)
    shapes = ShapeLister(space, form, site, origins.seen, level).shapes(may_go_on, sieve)
    if level == 0:
        shapes = _unfinished_away_from_old_values(space, shapes)

    blocks = (Shapes(shapes.data[:, n : n + _BLOCK]) for n in range(0, len(shapes) or 1, _BLOCK))
    bounds = [shape_bounds(space, form, site, origins.seen, block, level, slack) for block in blocks]
    bound, without_kernel = origins.cycles[shapes.state] + np.concatenate(bounds, axis=1)

    task_bytes = shapes.factor * shapes.width * form.spec.src.size
    fits = task_bytes * space.margin <= space.room[0] if level else task_bytes <= space.problem.capacity
    beyond_effort = over_keeping_tiles(space, shapes)
    if (beyond_effort & fits).any():
        beam.cuts.note("keeping_tiles", bound[beyond_effort & fits].min())
    memory_pruned = bool((bound[~fits & ~beyond_effort] <= limit).any())
    bound = np.where(fits & ~beyond_effort, bound, np.inf)
    return Candidates(origins, shapes, bound, without_kernel, memory_pruned)


def _sieve(space: SearchSpace, origins: Origins, level: int, limit: int, beam: Beam) -> Sieve:
    """A quick test that thins out very many shapes before they get their close bounds."""
    room = max(_SIEVED * beam.width, WORTH_SIEVING)

    def sieve(state: Ints, factor: Ints, width: Ints) -> Mask:
        bound: Count = origins.cycles[state]
        if level == 0 or len(state) < WORTH_SIEVING:
            return np.asarray(bound <= limit)
        bound = bound + rough_bound(space, origins.form, origins.seen, state, factor, width)
        ceiling = limit
        within = int(np.count_nonzero(bound <= limit))
        if within > room and not beam.takes_all(within, limit, each=_SIEVED):
            ceiling = min(limit, np.partition(bound, room)[room])
            beam.drop(bound[bound > ceiling])
        return np.asarray(bound <= ceiling)

    return sieve


def _unfinished_away_from_old_values(space: SearchSpace, layouts: Shapes) -> Shapes:
    """The shapes of free layouts, of which an update can finish only those that lie where the result is."""
    problem = space.problem
    if not problem.reduction.update or problem.destination.name in ("free", "consumers"):
        return layouts
    on_one_tile = layouts.width >= problem.reduction.outputs
    beside_old_values = on_one_tile & (problem.destination.name == "replicated")
    return layouts.replace(final=np.where(beside_old_values, layouts.final, 0))


def most_promising(found: Candidates, within: Mask, beam: Beam, limit: int) -> Ints:
    """The rows of `within` that the beam keeps. Stages that finish have a beam of their own."""
    if beam.takes_all(int(np.count_nonzero(within)), limit):
        return np.flatnonzero(within)
    kept = within.copy()
    for final in (0, 1):
        dropped = _outside_the_beam(found, np.flatnonzero(within & (found.shapes.final == final)), beam.width)
        if len(dropped):
            beam.drop(found.bound[dropped])
            kept[dropped] = False
    return np.flatnonzero(kept)


def _outside_the_beam(found: Candidates, rows: Ints, width: int) -> Ints:
    """The `rows` that are neither among the best `width` of all, nor among the best few from their state."""
    if len(rows) <= width:
        return rows[:0]
    rows = rows[found.bound[rows].argsort(kind="stable")]
    rank_in_state = offsets(found.shapes.state[rows], np.ones(len(rows), np.int64))
    dropped = np.arange(len(rows)) >= width
    dropped[rank_in_state.argsort(kind="stable")[:width]] = False
    return ints(rows[dropped])
