"""The search for one chain of stages that serves all outputs, in one round or in several."""

import math
from dataclasses import replace

from ..graph.domains import UNLIMITED
from ..graph.growth import explore
from ..graph.lower_bounds import prefix_bound
from ..graph.prefixes import Prefix
from ..graph.selection import Selection
from ..graph.space import SearchSpace
from ..graph.starts import PrefixCache
from ..kernels.lower_bounds import least_pass
from ..lowering.decisions import MOST_ROUNDS
from ..lowering.first_stage import first_spec
from .choosing import Chooser
from .incumbent import Incumbent

_NEAR = 1.15  # times the best; it only decides which plan gives the first limit, and so hides none
_MARGINS = (1, 1.25, 1.6, 2.2, 3.2)
_RAISES = (1.15, 1.3, 2, UNLIMITED)  # of the limit, in turn, while no plan within it meets the constraints
_FIXED_SHARE = 1.2  # a round's fixed cycles, as a multiple of a sync and the least pass
_ROUNDS = (2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256)


def search_chain(incumbent: Incumbent, starts: PrefixCache, space: SearchSpace) -> None:
    """Improves `incumbent` as far as the stage graph allows.

    The graph's estimates of memory are lower bounds. If counting spends its effort on paths that turn out not
    to fit, the search begins again with a margin on them.
    """
    chooser, work = (
        Chooser(incumbent, starts),
        space.problem.effort.counting / (1 if space.rounds == 1 else 4),
    )
    for margin in _MARGINS[:: 1 if space.rounds == 1 else 2]:
        before = incumbent.found
        finished = _search_graphs(chooser, space if margin == 1 else replace(space, margin=margin), work)
        work = min(work, space.problem.effort.counting / 5)
        if finished or incumbent.found is not before or not incumbent.memory_pruned or work < 1:
            break


def _search_graphs(chooser: Chooser, space: SearchSpace, work: float) -> bool:
    """Grows graphs under a limit that rises until a plan is within it. Returns whether `work` was enough."""
    incumbent, starts = chooser.incumbent, chooser.starts

    def offer_plan(prefix: Prefix) -> int:
        chooser.choose(explore(space, [prefix], incumbent.limit), 0)
        return incumbent.limit

    def sweep(prefixes: list[Prefix]) -> int:
        if wide and incumbent.found and (better := _more_promising(space, swept, prefixes, incumbent)):
            swept.extend(better)
            _first_sweep(chooser, space, better, work)
        return incumbent.limit

    wide, limit, swept = space.rounds == 1 and space.margin == 1, UNLIMITED, list(starts.usual)
    if wide:
        limit = _first_sweep(chooser, space, starts.usual, work)
    stop = chooser.work + work
    raises = iter(_RAISES if space.every_state else _RAISES[-2:])  # a rule may be met by a narrow miss
    while not incumbent.satisfied:
        limit, short = incumbent.limit if incumbent.found else limit, incumbent.memory_pruned
        prefixes = Selection(starts, space, limit, incumbent.cuts, offer_plan, sweep).prefixes(short)
        limit = min(limit, sweep(prefixes))
        grown = replace(space, short_of_memory=True) if short else space
        graph = explore(grown, _usable(chooser, prefixes), limit, "beam" if wide else "narrow_beam")
        incumbent.memory_pruned |= graph.memory_pruned
        incumbent.cuts.merge(graph.cuts)
        if not chooser.choose(graph, stop - chooser.work):
            incumbent.cuts.note("counting", graph.shortest)
            return False
        if incumbent.limit <= limit and incumbent.memory_pruned == short:
            break
        if incumbent.memory_pruned == short:
            limit = int(min((limit + 100) * next(raises, UNLIMITED), incumbent.limit))
    return True


def _first_sweep(chooser: Chooser, space: SearchSpace, prefixes: list[Prefix], work: float) -> int:
    """Looks for one good plan, whose cycles spare the wide sweep most of its work. Returns their estimate."""
    incumbent = chooser.incumbent
    graph = explore(space, _usable(chooser, prefixes), incumbent.limit, "first_beam", _NEAR)
    chooser.choose(graph, 0)
    if incumbent.found and incumbent.limit > _NEAR * graph.shortest:  # that estimate was far too low
        chooser.choose(graph, work / 20)
    return UNLIMITED if incumbent.any_plan else graph.shortest


def _more_promising(
    space: SearchSpace, swept: list[Prefix], prefixes: list[Prefix], incumbent: Incumbent
) -> list[Prefix]:
    """The prefixes whose bound is under all the `swept` ones', and far under the best plan so far."""
    others = [prefix for prefix in prefixes if prefix.matrix and prefix not in swept]
    if not (swept and others):
        return []
    least = min(incumbent.limit / _NEAR, *(prefix_bound(space, prefix) for prefix in swept))
    return [prefix for prefix in others if prefix_bound(space, prefix) < least]


def _usable(chooser: Chooser, prefixes: list[Prefix]) -> list[Prefix]:
    """Those that are worth a place in a graph. Their bytes are counted only once memory has proved short."""
    short, twin = chooser.incumbent.memory_pruned, chooser.starts.same_as_raw
    return [prefix for prefix in prefixes if prefix is not twin and (not short or prefix.program.fits)]


def search_rounds(incumbent: Incumbent, starts: PrefixCache, space: SearchSpace) -> None:
    """Tries plans of more and more rounds. They need less data in memory, but more exchange code."""
    problem, effort = space.problem, space.problem.effort
    if problem.layout is None or not starts.usual:
        return
    must_move = all(prefix.matrix for prefix in starts.plain)
    lower_bound = min(prefix_bound(space, prefix) for prefix in starts.usual)
    each = int(least_pass(first_spec(problem))) + problem.target.sync_cycles * must_move
    nearest, setbacks = UNLIMITED, 0
    for rounds in _ROUNDS:
        bound, before = lower_bound + (rounds - 1) * each, incumbent.found
        too_many = rounds > min(problem.reduction.outputs, space.domains.most_stages if must_move else rounds)
        too_many |= must_move and 2 * rounds * problem.target.message_bytes > int(space.room.sum())
        if bound > incumbent.limit or too_many or incumbent.satisfied:
            return
        if rounds > effort.rounds or setbacks == effort.setbacks:
            incumbent.cuts.note("rounds" if rounds > effort.rounds else "setbacks", bound)
            return
        incumbent.excess = UNLIMITED
        _search_in_rounds(incumbent, space, rounds, pipelined=False)
        if incumbent.found is before and (incumbent.excess < UNLIMITED or before):
            setbacks, nearest = setbacks + (incumbent.excess >= nearest), min(nearest, incumbent.excess)


def search_pipelines(incumbent: Incumbent, starts: PrefixCache, space: SearchSpace) -> None:
    """Tries rounds whose results are delivered while the next round's partials are gathered.

    R rounds hide all but an R-th of the shorter of those two, and each pays a sync and a pass. So the search
    begins at the root of that ratio, and goes either way for as long as that helps.
    """
    problem, target = space.problem, space.problem.target
    states = [prefix.state for prefix in starts.usual if prefix.matrix]
    if (
        problem.layout is None
        or problem.reduction.update
        or not states
        or not 0 < space.wanting < space.tiles
    ):
        return
    size, overhead = problem.reduction.out_dtype.size, target.sync_cycles + least_pass(first_spec(problem))
    hidden = target.fabric.port_time(
        min(min(int(state.held[0]), int(state.want[0]) * size) for state in states)
    )
    most = min(problem.effort.rounds, MOST_ROUNDS, problem.reduction.outputs, space.domains.most_stages - 1)
    if hidden < 2 * overhead or most < 2:
        return
    first = min(
        max(2, space.domains.fewest_stages - 1, round(math.sqrt(hidden / overhead / _FIXED_SHARE))), most
    )
    for step, rounds in ((-1, first), (1, first + 1)):
        while 2 <= rounds <= most and not incumbent.satisfied:
            before = incumbent.found
            _search_in_rounds(incumbent, space, rounds, pipelined=True)
            if incumbent.found is before:
                break
            rounds += step
        if (
            incumbent.found
            and incumbent.found.decisions.pipelined
            and incumbent.found.decisions.rounds < first
        ):
            return


def _search_in_rounds(incumbent: Incumbent, space: SearchSpace, rounds: int, pipelined: bool) -> None:
    starts = PrefixCache(space.problem, rounds, pipelined=pipelined)
    search_chain(
        incumbent, starts, replace(space, rounds=rounds, repeats=starts.repeats, pipelined=pipelined)
    )
