"""The search for plans that deal the outputs into rounds, to save memory or to overlap the delivery."""

import math
from dataclasses import replace

from ..graph.domains import UNLIMITED
from ..graph.lower_bounds import prefix_bound
from ..graph.space import SearchSpace
from ..kernels.lower_bounds import least_pass
from ..lowering.decisions import MOST_ROUNDS
from ..lowering.first_stage import first_spec
from ..starts.cache import Failure, PrefixCache
from .chains import search_chain
from .incumbent import Incumbent

_ROUNDS = (2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256)  # the family of plans that the manual states
_ROUND_OVERHEAD = 1.2  # times a sync and the least pass; it only says where the search for a pipeline begins


def search_rounds(incumbent: Incumbent, starts: PrefixCache, space: SearchSpace) -> None:
    """Tries plans of more and more rounds. They need less data in memory, but more exchange code."""
    problem, effort = space.problem, space.problem.effort
    if problem.layout is None or not starts.usual:
        return
    must_move = all(prefix.matrix for prefix in starts.plain)
    one_round = min(prefix_bound(space, prefix) for prefix in starts.usual)
    per_round = int(least_pass(first_spec(problem))) + (problem.target.sync_cycles if must_move else 0)
    least_excess = UNLIMITED
    setbacks = 0
    for rounds in _ROUNDS:
        bound = one_round + (rounds - 1) * per_round
        if bound > incumbent.limit or incumbent.satisfied or not _is_possible(space, rounds, must_move):
            return
        if rounds > effort.rounds or setbacks == effort.setbacks:
            incumbent.cuts.note("rounds" if rounds > effort.rounds else "setbacks", bound)
            return
        incumbent.excess = UNLIMITED
        improved = _search_in_rounds(incumbent, starts, space, rounds, pipelined=False)
        if not improved and (incumbent.found or incumbent.excess < UNLIMITED):
            if incumbent.excess >= least_excess:
                setbacks += 1
            least_excess = min(least_excess, incumbent.excess)


def _is_possible(space: SearchSpace, rounds: int, must_move: bool) -> bool:
    """Whether each round can have an output, and if data must move, an exchange with room for its code."""
    if rounds > space.problem.reduction.outputs:
        return False
    least_code = 2 * rounds * space.problem.target.message_bytes
    return not must_move or (rounds <= space.domains.most_stages and least_code <= int(space.room.sum()))


def search_pipelines(incumbent: Incumbent, starts: PrefixCache, space: SearchSpace) -> None:
    """Tries rounds whose results are delivered while the next round's partials are gathered.

    R rounds hide all but an R-th of the shorter of those two, and each pays a sync and a pass. So the search
    begins at the root of that ratio, and goes either way for as long as that helps.
    """
    problem = space.problem
    if problem.layout is None or problem.reduction.update or not 0 < space.wanting < space.tiles:
        return
    overhead = problem.target.sync_cycles + least_pass(first_spec(problem))
    hidden = _cycles_to_hide(starts)
    possible = min(MOST_ROUNDS, problem.reduction.outputs, space.domains.most_stages - 1)
    if hidden < 2 * overhead or possible < 2:
        return
    most = min(possible, problem.effort.rounds)
    ideal = max(2, space.domains.fewest_stages - 1, round(math.sqrt(hidden / overhead / _ROUND_OVERHEAD)))
    first = min(ideal, most)

    def all_improve(numbers: range) -> bool:
        """Tries these numbers of rounds in turn, until one gives no better plan."""
        return all(
            not incumbent.satisfied and _search_in_rounds(incumbent, starts, space, rounds, pipelined=True)
            for rounds in numbers
        )

    all_improve(range(first, 1, -1))
    best = incumbent.found
    if best and best.decisions.pipelined and best.decisions.rounds < first:
        return
    if all_improve(range(first + 1, most + 1)) and most < possible:
        incumbent.cuts.note("rounds", (most + 1) * overhead)


def _cycles_to_hide(starts: PrefixCache) -> float:
    """The cycles of the shorter of the first exchange and the delivery, or 0 if nothing is gathered."""
    problem = starts.problem
    states = [prefix.state for prefix in starts.usual if prefix.matrix]
    gathered = [int(state.held[0]) for state in states]
    delivered = [int(state.want[0]) * problem.reduction.out_dtype.size for state in states]
    return float(problem.target.fabric.port_time(min(gathered + delivered, default=0)))


def _search_in_rounds(
    incumbent: Incumbent, one_round: PrefixCache, space: SearchSpace, rounds: int, pipelined: bool
) -> bool:
    """Searches the plans of so many rounds, and returns whether one of them is the best so far."""
    before = incumbent.found
    starts = PrefixCache(space.problem, rounds, pipelined=pipelined, shared=one_round.shared)
    capacity, failure = space.problem.capacity, starts.built.failure
    if failure and capacity <= failure.ceiling:  # less memory will not help
        incumbent.excess = min(incumbent.excess, failure.excess + failure.ceiling - capacity)
        return False
    search_chain(
        incumbent, starts, replace(space, rounds=rounds, repeats=starts.repeats, pipelined=pipelined)
    )
    if incumbent.found is None:
        starts.built.failure = Failure(capacity, incumbent.excess)
    return incumbent.found is not before
