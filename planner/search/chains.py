"""The search for one chain of stages that serves all outputs, in one round or in several."""

from ..analysis.bound import lower_bound_of
from ..graph.growth import FIRST_BEAM, explore
from ..graph.lower_bounds import least_pass
from ..graph.prefixes import Prefix, PrefixCache
from ..graph.space import UNLIMITED, SearchSpace
from .walks import Incumbent, Walk

BEAM = 2000
"""Stages that are costed on one level, of those that finish and of those that do not."""
EFFORT = 200
"""The work, in `Walk`'s units, that counting the paths of one graph may take."""
_MARGINS = (1, 1.25, 1.6, 2.2, 3.2)
_ROUNDS = (2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128)


def search_chain(incumbent: Incumbent, starts: PrefixCache, first: bool = False) -> int:
    """Improves `incumbent` as far as the stage graph allows; with `first`, only until it has a plan.

    The graph's estimates of memory are floors. If counting runs out of effort on paths that turn out not to
    fit, the search begins again with a margin on them. Returns the fewest bytes by which a plan missed.
    """
    walk, effort = Walk(incumbent, starts), EFFORT / (1 if starts.rounds == 1 else 4)
    for margin in _MARGINS:
        before = incumbent.found
        finished = _attempt(walk, SearchSpace(starts.problem, starts.rounds, margin), effort, first)
        if finished or incumbent.found is not before or not incumbent.memory_pruned:
            break
        effort = min(effort, EFFORT / 5)
    return walk.miss


def search_rounds(incumbent: Incumbent, starts: PrefixCache, first: bool = False) -> None:
    """Tries plans of more and more rounds. They need less data in memory, but more exchange code."""
    problem, target = starts.problem, starts.problem.target
    if problem.layout is None:
        return
    floor, each = lower_bound_of(problem), least_pass(target)
    each += target.sync_cycles * all(prefix.matrix for prefix in starts.plain)
    nearest, setbacks = UNLIMITED, 0
    for rounds in _ROUNDS:
        too_slow = floor + (rounds - 1) * each > incumbent.limit
        if too_slow or rounds > problem.reduction.outputs or setbacks == 2 or (first and incumbent.found):
            return
        before = incumbent.found
        miss = search_chain(incumbent, PrefixCache(problem, rounds), first)
        if incumbent.found is before and (miss < UNLIMITED or before):
            setbacks, nearest = setbacks + (miss >= nearest), min(nearest, miss)


def _attempt(walk: Walk, space: SearchSpace, effort: float, first: bool) -> bool:
    """Prunes with a limit that rises until a counted plan is within it. Returns whether effort sufficed."""
    incumbent, starts = walk.incumbent, walk.starts

    def fitting(prefixes: list[Prefix]) -> list[Prefix]:
        found = [prefix for prefix in prefixes if prefix.builder.program.fits]
        incumbent.memory_pruned |= len(found) < len(prefixes)
        return found

    beam = BEAM if starts.rounds == 1 and space.margin == 1 else BEAM // 20
    quick = explore(space, fitting(starts.usual), incumbent.limit, FIRST_BEAM, incumbent.check)
    if (first or incumbent.deadline is not None) and starts.rounds == 1:  # have a plan early
        walk.rest(quick, 0, dive=True)
    limit, finished, stop = min(quick.shortest, incumbent.limit), True, walk.effort + effort
    while not (first and incumbent.found):
        memory_pruned = incumbent.memory_pruned
        graph = explore(
            space, fitting(starts.within(space, limit, memory_pruned)), limit, beam, incumbent.check
        )
        incumbent.memory_pruned |= graph.memory_pruned
        walk.solve(graph)
        finished = walk.rest(graph, stop - walk.effort)
        if not finished or (incumbent.limit <= limit and incumbent.memory_pruned == memory_pruned):
            break
        limit = (
            incumbent.limit if incumbent.found or limit > quick.shortest else min(2 * limit + 200, UNLIMITED)
        )
    if not incumbent.found and starts.rounds == 1:
        walk.rest(quick, 0, dive=True)
    return finished
