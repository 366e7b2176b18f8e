"""Plans whose stages a strategy names. Kernels, and whatever else it leaves open, are searched as usual."""

from collections.abc import Iterator
from dataclasses import replace

from ...vertices.counting import ceil_div
from ..graph.growth import explore
from ..graph.lower_bounds import stage_floor
from ..graph.prefixes import Prefix, PrefixCache
from ..graph.space import SearchSpace
from ..lowering.decisions import Block, Start
from ..strategies.rules import FixedStages, Situation, Strategy
from .walks import Incumbent, Walk

_BEAM = 100
_EFFORT = 12


def follow(strategy: Strategy, incumbent: Incumbent, starts: PrefixCache, block: Block | None) -> int | None:
    """Offers the strategy's plan, on a layout that is settled. Returns its own estimate, if it has one."""
    walk, estimate = Walk(incumbent, starts, block), None
    for prefix in _sources(strategy, starts):
        advice = strategy.advise(_situation(prefix)) if prefix.matrix else FixedStages(())
        space, before = (
            SearchSpace(starts.problem, script=advice.stages, direct=advice.direct),
            incumbent.found,
        )
        if _floor(space, prefix) <= incumbent.limit:
            walk.rest(explore(space, [prefix], incumbent.limit, _BEAM, incumbent.check), _EFFORT, dive=True)
        if incumbent.found is not before and advice.estimate is not None:
            estimate = prefix.cycles + advice.estimate
    return estimate


def _sources(strategy: Strategy, starts: PrefixCache) -> Iterator[Prefix]:
    """Tiles first reduce what they hold. Where that would merge nothing, raw input travels if it can."""
    layout, plain = starts.problem.layout, [one for one in starts.plain if one.start.settle != "nowhere"]
    assert layout is not None
    if strategy.moves_all and all(prefix.matrix for prefix in plain):
        moved = (starts.get(replace(s.start, settle="nowhere")) if s.settles else s for s in plain)
        plain = [prefix for prefix in dict.fromkeys(moved) if prefix]
    raw = starts.get(Start(keep=0))
    unmerged = layout.boxes.outputs.united().size.sum() == starts.problem.reduction.elements
    yield from [raw] if raw and unmerged and all(prefix.matrix for prefix in plain) else plain


def _situation(prefix: Prefix) -> Situation:
    matrix, problem = prefix.matrix, prefix.builder.problem
    assert matrix is not None
    held, dtype = matrix.boxes.outputs, matrix.spec.src
    held = held.replace(hi=held.hi.clip(max=matrix.columns))
    wanted = None if problem.wanted is None else matrix.as_columns(problem.wanted)
    per_tile = min(matrix.columns, int(prefix.state.held[0]) // dtype.size)
    return Situation(
        problem.reduction,
        problem.target,
        matrix.depth,
        matrix.columns,
        per_tile,
        dtype,
        held,
        wanted,
        not matrix.raw,
    )


def _floor(space: SearchSpace, prefix: Prefix) -> float:
    """A quick floor under the script's plans, to spare the search those that cannot win."""
    cycles, script = float(prefix.cycles), space.script or ()
    if prefix.form is None:
        return cycles
    spec, state = prefix.form.spec, prefix.state
    depth, columns, held = int(state.depth[0]), int(state.columns[0]), int(state.held[0])
    for level, (factor, width) in enumerate(script, 1):
        factor = depth if level == len(script) else min(factor, depth)
        depth = ceil_div(depth, factor)
        least = ceil_div(columns, max(1, space.tiles // depth))
        anywhere = level < len(script) or space.problem.destination.free
        cycles += stage_floor(
            space.problem.target, spec, held, factor, min(width or least, columns) if anywhere else least
        )
        spec, held = spec.later, 0
    return cycles
