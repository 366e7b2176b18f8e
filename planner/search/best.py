"""The whole search for one reduction: chains, rounds, groups, and every built-in strategy as a candidate."""

from collections.abc import Callable
from dataclasses import replace

from ..graph.domains import UNLIMITED
from ..graph.space import SearchSpace
from ..layout.problem import Problem
from ..lowering.decisions import Decisions
from ..lowering.first_stage import first_spec
from ..lowering.lower import build
from ..solver.domains import domains_of
from ..starts.cache import PrefixCache
from ..starts.in_place import InPlace
from ..strategies.base import Strategy
from ..strategies.registry import built_in
from ..support.clock import OutOfTime, check_clock
from ..support.errors import NoPlanError, OutOfTimeError
from ..support.tables import total
from .chains import search_chain
from .fixed_stages import built_in_routes, follow, in_graph
from .groups import search_groups
from .incumbent import Incumbent, SearchResult
from .rounds import search_pipelines, search_rounds

_WORTH_MANY_RANGES = 0.9  # of the cycles, as `Effort.layout_ranges` says


def search_best(starts: PrefixCache, any_plan: bool = False) -> SearchResult:
    """The plan with the fewest cycles, or with `any_plan` the first that is found.

    Raises `NoPlanError`, which does not say why, or `OutOfTimeError`.
    """
    return result_in_time(Incumbent(starts.problem, any_plan), lambda incumbent: _search(incumbent, starts))


def result_in_time(incumbent: Incumbent, search: Callable[[Incumbent], None]) -> SearchResult:
    """The best plan that `search` offers to the incumbent before the time is up."""
    try:
        check_clock()
        search(incumbent)
        complete = True
    except OutOfTime:
        complete = False
    if result := incumbent.result(complete):
        return result
    if complete:
        raise NoPlanError("no plan was found", limits_hit=incumbent.limits_hit)
    raise OutOfTimeError("no plan was found in time; raise the time limit")


def _search(incumbent: Incumbent, starts: PrefixCache) -> None:
    problem = starts.problem
    if not problem.reduction.elements:
        incumbent.offer(Decisions(InPlace()), build(problem, Decisions(InPlace())))
        return
    if not (len(problem.tiles) and _result_fits(problem) and (domains := domains_of(problem))):
        return
    space = SearchSpace(problem, domains, every_state=problem.constraints.rule is not None)
    search_chain(incumbent, starts, space)
    if incumbent.cuts.get("layout_ranges", UNLIMITED) < _WORTH_MANY_RANGES * incumbent.limit:
        _search_any_layout(incumbent, space)
    search_pipelines(incumbent, starts, space)
    # A round has fewer outputs, so it needs less memory, and may meet a limit on widths more cheaply.
    if incumbent.memory_pruned or domains.narrowest < problem.reduction.outputs:
        search_rounds(incumbent, starts, space)
    # Strategies never use the ending that `keeping_tiles` limits, so it cannot have hidden their plans.
    graph_was_whole = not (set(incumbent.limits_hit) - {"keeping_tiles"})
    if not incumbent.satisfied:
        search_groups(incumbent, starts, space)
    if incumbent.satisfied or "sweeps" in incumbent.cuts:
        return
    if problem.layout or incumbent.found:
        _try_strategies(incumbent, on_chosen_layout(starts, incumbent.found), space, graph_was_whole)


def _try_strategies(
    incumbent: Incumbent, starts: PrefixCache, space: SearchSpace, graph_was_whole: bool
) -> None:
    """Offers the built-in strategies' plans, but for those that the search's own graph has held already.

    They share one graph. If that is too much for the effort, each gets the effort that it would have alone.
    """
    same_layout = starts.problem is space.problem
    unconstrained = not (incumbent.memory_pruned or space.problem.constraints.given())
    may_skip = graph_was_whole and same_layout and unconstrained
    if not same_layout:
        space = replace(space, problem=starts.problem)

    def followed(*strategies: Strategy) -> bool:
        routes = built_in_routes(strategies, starts, space, incumbent.limit)
        unseen = [route for route in routes if not (may_skip and in_graph(space, *route))]
        return follow(incumbent, starts, space, unseen)

    every = built_in(space.problem.target).values()
    if not followed(*every):
        for strategy in every:
            followed(strategy)


def _search_any_layout(incumbent: Incumbent, space: SearchSpace) -> None:
    """Looks for a free layout of very many ranges that saves enough to be worth them."""
    problem = replace(space.problem, effort=replace(space.problem.effort, layout_ranges=UNLIMITED))
    found, limit = incumbent.found, incumbent.limit
    incumbent.limit = int(_WORTH_MANY_RANGES * limit)
    search_chain(incumbent, PrefixCache(problem), replace(space, problem=problem))
    if incumbent.found is found:
        incumbent.limit = limit
    else:
        del incumbent.cuts["layout_ranges"]


def _result_fits(problem: Problem) -> bool:
    """Whether there is room for the result alone. With nothing to compute, the input may serve as it."""
    reduction, room, wanted = problem.reduction, problem.room, problem.wanted
    size = reduction.out_dtype.size
    if reduction.depth == 1 and first_spec(problem).plain and reduction.out_dtype is reduction.dtype:
        room = room + (problem.input_bytes if problem.layout else problem.capacity)
    if wanted is not None and (total(wanted.tile, wanted.size * size, len(room)) > room).any():
        return False
    return bool(reduction.outputs * size <= room[problem.tiles].sum())


def on_chosen_layout(starts: PrefixCache, best: SearchResult | None) -> PrefixCache:
    """The starts on which strategies are judged: a free layout is the one that the best plan chose."""
    if starts.problem.layout or best is None:
        return starts
    return starts.on_layout(best.program.problem, best.decisions.block)
