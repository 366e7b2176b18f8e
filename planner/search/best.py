"""The whole search for one reduction: chains, rounds, groups, and every built-in strategy as a candidate."""

from contextlib import suppress
from dataclasses import dataclass, replace

from ..graph.prefixes import PrefixCache
from ..graph.space import UNLIMITED
from ..layout.problem import Problem
from ..lowering.decisions import Block, Decisions
from ..lowering.first_stage import first_recipe
from ..lowering.lower import build
from ..problem.constraints import Constraints
from ..strategies.rules import BUILT_IN, Strategy
from ..support.errors import NoPlanError, OutOfTimeError
from ..support.tables import total
from .chains import search_chain, search_rounds
from .fixed_stages import follow
from .groups import search_groups
from .walks import Found, Incumbent, OutOfTime, violations


@dataclass(frozen=True, eq=False)
class Outcome:
    """What a search found, if anything, and whether it ran to its end."""

    found: Found | None
    complete: bool
    estimate: int | None = None


def search_best(starts: PrefixCache, deadline: float | None = None, first: bool = False) -> Outcome:
    """The plan with the fewest cycles; with `first`, any plan."""
    problem = starts.problem
    incumbent = Incumbent(problem, deadline)
    with suppress(OutOfTime):
        if not problem.reduction.elements:
            incumbent.offer(Decisions(), build(problem, Decisions()))
        elif len(problem.tiles) and _result_fits(problem):
            search_chain(incumbent, starts, first)
            if incumbent.memory_pruned:
                search_rounds(incumbent, starts, first)
            if not (first and incumbent.found):
                search_groups(incumbent, starts)
                _try_strategies(incumbent, starts)
        return Outcome(incumbent.found, complete=True)
    return Outcome(incumbent.found, complete=False)


def _result_fits(problem: Problem) -> bool:
    """Whether there is room for the result alone. With nothing to compute, the input may serve as it."""
    reduction, room, wanted = problem.reduction, problem.room, problem.wanted
    size = reduction.out_dtype.size
    if reduction.depth == 1 and first_recipe(problem).plain and reduction.out_dtype is reduction.dtype:
        room = room + (problem.input_bytes if problem.layout else problem.capacity)
    if wanted is not None and (total(wanted.tile, wanted.size * size, len(room)) > room).any():
        return False
    return bool(reduction.outputs * size <= room[problem.tiles].sum())


def _try_strategies(incumbent: Incumbent, starts: PrefixCache) -> None:
    if (starts.problem.layout or incumbent.found) and not starts.problem.constraints.pins:
        settled, block = settle(starts, incumbent.found)
        for strategy in BUILT_IN.values():
            follow(strategy, incumbent, settled, block)


def settle(starts: PrefixCache, best: Found | None) -> tuple[PrefixCache, Block | None]:
    """The starts on which strategies are judged: a free layout is the one that the best plan chose."""
    if starts.problem.layout or best is None:
        return starts, None
    return PrefixCache(best.program.problem), best.decisions.block


def search_strategy(
    strategy: Strategy, starts: PrefixCache, block: Block | None, deadline: float | None
) -> Outcome:
    """The strategy's plan on a settled layout. Raises `NoPlanError` with the reason if it has none."""
    problem = starts.problem
    if not problem.reduction.elements:
        return search_best(starts)
    incumbent = Incumbent(problem, deadline)
    try:
        estimate = follow(strategy, incumbent, starts, block)
        if incumbent.found is None:
            raise _refusal(strategy, problem, deadline)
    except OutOfTime:
        if incumbent.found is None:
            raise OutOfTimeError(f"no plan for strategy {strategy.name} was found in time") from None
        return Outcome(incumbent.found, complete=False)
    return Outcome(incumbent.found, True, estimate)


def _refusal(strategy: Strategy, problem: Problem, deadline: float | None) -> NoPlanError:
    """Plans without any limit, to tell which one the strategy breaks."""
    loose = replace(
        problem, constraints=Constraints(use_tiles=problem.constraints.use_tiles), ceiling=UNLIMITED
    )
    incumbent = Incumbent(loose, deadline)
    follow(strategy, incumbent, PrefixCache(loose), None)
    broken = violations(replace(incumbent.found.program, problem=problem)) if incumbent.found else {}
    reason = "; ".join(broken.values()) or "it takes too many transfers or too much memory"
    return NoPlanError(f"strategy {strategy.name} does not fit: {reason}", tuple(broken))
