"""Plans whose stages a strategy names. Kernels, and whatever else it leaves open, are searched as usual."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from ...vertices.counting import ceil_div
from ..graph.chips import least_crossing
from ..graph.growth import explore
from ..graph.lower_bounds import prefix_bound, stage_bound
from ..graph.prefixes import Prefix
from ..graph.shapes import factors
from ..graph.space import SearchSpace
from ..solver.outlines import outlines
from ..starts.cache import PrefixCache
from ..starts.raw import Raw
from ..starts.selection import Selection
from ..strategies.base import FixedStages, Situation, Strategy
from .choosing import Chooser
from .incumbent import Incumbent

Route = tuple[Prefix, FixedStages]
"""A start, and the stages that are to follow it."""


def follow(incumbent: Incumbent, starts: PrefixCache, space: SearchSpace, routes: Sequence[Route]) -> bool:
    """Offers the best plan along any of the routes, on a layout that is settled.

    Returns whether the effort was enough to count every path that might be better.
    """
    routes = [route for route in routes if _lower_bound(space, *route, incumbent.limit) <= incumbent.limit]
    if not routes:
        return True
    prefixes, fixed = zip(*routes, strict=True)
    graph = explore(replace(space, fixed=fixed), prefixes, incumbent.limit, "narrow_beam")
    incumbent.cuts.merge(graph.cuts)
    counted = Chooser(incumbent, starts).choose(graph, space.problem.effort.counting / 5)
    if not counted:
        incumbent.cuts.note("counting", graph.shortest)
    return counted


def built_in_routes(
    strategies: Sequence[Strategy], starts: PrefixCache, space: SearchSpace, limit: int
) -> Iterator[Route]:
    """Each strategy's stages after each start that it may take, if that start is within `limit`."""
    every = Selection(starts, space, limit).prefixes(regroups=False)
    every = [one for one in every if prefix_bound(space, one) <= limit]
    situations: dict[Prefix, Situation] = {}
    for strategy in (strategy for strategy in strategies if not strategy.ring):
        prefixes = _reduced(starts, strategy.moves_all, every) if strategy.reduces_first else every
        if not all(prefix.matrix for prefix in starts.plain):  # nothing has to be gathered
            prefixes = [prefix for prefix in prefixes if not prefix.matrix]
        elif strategy.moves_all:
            prefixes = [prefix for prefix in prefixes if not prefix.settles]
        for prefix in prefixes:
            if prefix.matrix and prefix not in situations:
                situations[prefix] = situation(prefix)
            fixed = strategy.advise(situations[prefix]) if prefix.matrix else FixedStages(())
            if fixed:
                yield prefix, fixed


def _reduced(starts: PrefixCache, moves_all: bool, among: Sequence[Prefix]) -> list[Prefix]:
    """The starts `among` these in which tiles first reduce what they hold.

    Where that would merge nothing, it is the start in which raw input travels, if there is one.
    """
    layout, raw = starts.problem.layout, starts.get(Raw())
    assert layout is not None
    unmerged = layout.boxes.outputs.united().size.sum() == starts.problem.reduction.elements
    if raw and unmerged and all(prefix.matrix for prefix in starts.plain):
        return [raw] if raw in among else []
    plain = starts.plain_starts()
    if moves_all:
        plain |= starts.plain_starts(settling=False)
    return [prefix for prefix in among if prefix.decisions.start in plain]


def users_situation(starts: PrefixCache) -> Situation | None:
    """What a user's strategy is shown, or `None` if there is nothing to gather.

    It is the partials once the tiles have reduced what they hold, as far as any plain start does.
    """
    prefixes = _reduced(starts, False, starts.usual)
    if not prefixes or not all(prefix.matrix for prefix in prefixes):
        return None
    return situation(min(prefixes, key=lambda prefix: int(prefix.state.depth[0])))


def users_routes(fixed: FixedStages, starts: PrefixCache, space: SearchSpace, limit: int) -> Iterator[Route]:
    """The stages after each start whose partials they can finish. Stages that are left over are dropped."""
    for prefix in Selection(starts, space, limit).prefixes(regroups=False):
        start = "reduced" if prefix.decisions.start.reduces else "raw"
        if fixed.start not in (None, start):
            continue
        depth = prefix.matrix.depth if prefix.matrix else 1
        for count, (factor, _) in enumerate(fixed.stages, 1):
            depth = ceil_div(depth, factor)
            if depth == 1:
                yield prefix, replace(fixed, stages=fixed.stages[:count] if prefix.matrix else ())
                break


def outlined_routes(starts: PrefixCache) -> Iterator[Route]:
    """After each of the usual starts, the likeliest factors that the problem's rule allows."""
    problem = starts.problem
    for prefix in starts.usual:
        if prefix.matrix and prefix.matrix.depth > 1 and prefix is not starts.same_as_raw:
            found = outlines(problem, prefix.matrix.depth, prefix.matrix.columns)
            for outline in islice(found, problem.effort.outlines):
                yield prefix, FixedStages.of(outline)


def situation(prefix: Prefix) -> Situation:
    """The partials that the prefix leaves, for a strategy to look at."""
    matrix, problem = prefix.matrix, prefix.problem
    assert matrix is not None
    dtype = matrix.spec.src
    columns = matrix.boxes.outputs
    return Situation(
        problem.reduction,
        problem.target,
        depth=matrix.depth,
        outputs=matrix.columns,
        inputs_per_tile=min(matrix.columns, int(prefix.state.held[0]) // dtype.size),
        dtype=dtype,
        held=columns.replace(hi=columns.hi.clip(max=matrix.columns)),
        wanted=None if problem.wanted is None else matrix.as_columns(problem.wanted),
        computed=not matrix.raw,
    )


def in_graph(space: SearchSpace, prefix: Prefix, fixed: FixedStages) -> bool:
    """Whether the route is among the paths that the free search tries."""
    depth, columns = int(prefix.state.depth[0]), int(prefix.state.columns[0])
    for factor, width in fixed.stages[:-1]:
        if width or space.problem.target.chips > 1 or factor not in factors(depth, space.tiles):
            return False
        depth = ceil_div(depth, factor)
    return not fixed.stages or (fixed.stages[-1][1] or columns) >= columns


def _lower_bound(space: SearchSpace, prefix: Prefix, fixed: FixedStages, limit: int) -> float:
    """A quick bound on the route's plans, worked out only until it passes `limit`."""
    target = space.problem.target
    cycles = float(prefix.program.cycles)
    if prefix.form is None:
        return cycles
    _, latency = least_crossing(target.fabric, prefix.form.chip_map)
    cycles += latency
    spec = prefix.form.spec
    depth = int(prefix.state.depth[0])
    columns = int(prefix.state.columns[0])
    held = int(prefix.state.held[0])
    for done, (factor, named_width) in enumerate(fixed.stages):
        stages_left = len(fixed.stages) - done
        with_syncs = cycles + stages_left * target.sync_cycles
        if with_syncs > limit:
            return with_syncs
        last = stages_left == 1
        factor = depth if last else min(factor, depth)
        depth = ceil_div(depth, factor)
        width = ceil_div(columns, max(1, space.tiles // depth))
        may_be_direct = last and not space.problem.destination.free  # then the width that it names is void
        if named_width and not may_be_direct:
            width = min(named_width, columns)
        cycles += stage_bound(target, spec if last else spec.unfinished, held, factor, width)
        spec = spec.later
        held = 0  # what a later stage sends is not known here
    return cycles
