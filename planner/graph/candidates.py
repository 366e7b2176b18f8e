"""Stages that are listed and bounded but not costed yet, and the beam that picks the most promising."""

from typing import NamedTuple

import numpy as np

from ...vertices.counting import Count
from ..problem.effort import Cuts
from ..support.tables import Ints, Mask, offsets
from .arcs import PartialFormat, States
from .domains import UNLIMITED
from .lower_bounds import WORTH_SIEVING, rough_bound, sizes_bound, states_bound
from .shapes import Sizes, sizes
from .space import SearchSpace

NO_LIMIT = UNLIMITED - 1
"""The highest limit on cycles. A path that does not exist is still over it."""
_SIEVED = 5  # times the beam: so many stages at most get a close bound
_BLOCK = 20_000  # stages that are bounded in one go, which keeps the temporary arrays small


class Beam(NamedTuple):
    """The `width` that the field `name` of `Effort` allows. `cuts` gets the bounds of what it drops."""

    name: str
    width: int
    cuts: Cuts

    def drop(self, bounds: Count) -> None:
        """Notes that stages with these bounds are left out."""
        self.cuts.note(self.name, bounds.min(initial=np.inf))


class Origins(NamedTuple):
    """The states `src`, as they are and as a stage sees them from its site, and the cycles up to each."""

    form: PartialFormat
    src: Ints
    whole: States
    seen: States
    cost: Ints


class Candidates(NamedTuple):
    """The `sizes` of stages from some `origins`."""

    origins: Origins
    sizes: Sizes
    bound: Count
    """On the cycles of each one's paths. It is infinite if the stage's data cannot fit."""
    others: Count
    """The same without its kernel."""
    memory_pruned: bool
    """Whether one that cannot fit might have been within the limit."""


def candidates(space: SearchSpace, origins: Origins, level: int, limit: int, beam: Beam) -> Candidates:
    """The stages that may be number `level` on a path of at most `limit` cycles."""
    problem, (form, _, whole, seen, cost) = space.problem, origins
    slack, may_go_on = limit - cost, np.ones(len(cost), bool)
    if level and limit < NO_LIMIT:
        may_go_on = states_bound(space, form, whole, 2) <= slack

    def sieve(state: Ints, factor: Ints, width: Ints) -> Mask:
        bound = cost[state] + rough_bound(space, form, seen, state, factor, width, level)
        most, room = limit, max(_SIEVED * beam.width, WORTH_SIEVING)
        if level and len(bound) > room:  # the beam would drop the others anyway
            most = min(limit, np.partition(bound, room)[room])
            beam.drop(bound[bound > most])
        return np.asarray(bound <= most)

    found = sizes(space, form, seen, may_go_on, level, sieve)
    if not level and problem.reduction.update and problem.destination.name not in ("free", "consumers"):
        alone = (found.width >= seen.columns[0]) & (problem.destination.name == "replicated")
        found = found.replace(final=found.final * alone)  # or else some old values are elsewhere
    blocks = (Sizes(found.data[:, n : n + _BLOCK]) for n in range(0, len(found) or 1, _BLOCK))
    bounds = [sizes_bound(space, form, seen, block, level, slack) for block in blocks]
    bound, others = cost[found.state] + np.concatenate(bounds, axis=1)
    data = found.factor * found.width * form.spec.src.size
    fits = data * space.margin <= space.room[0] if level else data <= problem.capacity
    return Candidates(
        origins, found, np.where(fits, bound, np.inf), others, bool((bound[~fits] <= limit).any())
    )


def most_promising(found: Candidates, within: Mask, beam: Beam) -> Ints:
    """The rows that are `within`. Of more than the beam, the best of all and the best few from each state."""
    bound, kept = found.bound, within.copy()
    for final in (0, 1) if np.count_nonzero(within) > beam.width else ():
        if len(these := np.flatnonzero(within & (found.sizes.final == final))) > beam.width:
            these = these[bound[these].argsort(kind="stable")]
            rank = offsets(found.sizes.state[these], np.ones(len(these), np.int64))
            dropped = np.arange(len(these)) >= beam.width
            dropped[rank.argsort(kind="stable")[: beam.width]] = False
            beam.drop(bound[these[dropped]])
            kept[these[dropped]] = False
    return np.flatnonzero(kept)
