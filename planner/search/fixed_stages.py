"""Plans whose stages a strategy names. Kernels, and whatever else it leaves open, are searched as usual."""

from collections.abc import Iterator
from dataclasses import replace

from ...vertices.counting import ceil_div
from ..graph.growth import explore
from ..graph.lower_bounds import stage_floor
from ..graph.prefixes import Source, Starts
from ..graph.space import Rules
from ..lowering.decisions import Block, Start
from ..strategies.rules import Advice, Situation, Strategy
from .walks import Incumbent, Walk

_BEAM = 100
_EFFORT = 12


def follow(strategy: Strategy, incumbent: Incumbent, starts: Starts, block: Block | None) -> int | None:
    """Offers the strategy's plan, on a layout that is settled. Returns its own estimate, if it has one."""
    walk, estimate = Walk(incumbent, starts, block), None
    for source in _sources(strategy, starts):
        advice = strategy.advise(_situation(source)) if source.holding else Advice(())
        rules, before = Rules(starts.setting, script=advice.stages, direct=advice.direct), incumbent.found
        if _floor(rules, source) <= incumbent.limit:
            walk.rest(explore(rules, [source], incumbent.limit, _BEAM, incumbent.check), _EFFORT, dive=True)
        if incumbent.found is not before and advice.estimate is not None:
            estimate = source.cycles + advice.estimate
    return estimate


def _sources(strategy: Strategy, starts: Starts) -> Iterator[Source]:
    """Tiles first reduce what they hold. Where that would merge nothing, raw input travels if it can."""
    layout, plain = starts.setting.layout, [one for one in starts.plain if one.start.settle != "nowhere"]
    assert layout is not None
    if strategy.moves_all and all(source.holding for source in plain):
        moved = (starts.get(replace(s.start, settle="nowhere")) if s.settles else s for s in plain)
        plain = [source for source in dict.fromkeys(moved) if source]
    raw = starts.get(Start(keep=0))
    unmerged = layout.boxes.outputs.united().size.sum() == starts.setting.reduction.elements
    yield from [raw] if raw and unmerged and all(source.holding for source in plain) else plain


def _situation(source: Source) -> Situation:
    holding, setting = source.holding, source.draft.setting
    assert holding is not None
    held, dtype = holding.boxes.outputs, holding.recipe.src
    held = held.replace(hi=held.hi.clip(max=holding.columns))
    wanted = None if setting.wanted is None else holding.as_columns(setting.wanted)
    per_tile = min(holding.columns, int(source.state.held[0]) // dtype.size)
    return Situation(
        setting.reduction,
        setting.target,
        holding.depth,
        holding.columns,
        per_tile,
        dtype,
        held,
        wanted,
        not holding.raw,
    )


def _floor(rules: Rules, source: Source) -> float:
    """A quick floor under the script's plans, to spare the search those that cannot win."""
    cycles, script = float(source.cycles), rules.script or ()
    if source.wire is None:
        return cycles
    recipe, state = source.wire.recipe, source.state
    depth, columns, held = int(state.depth[0]), int(state.columns[0]), int(state.held[0])
    for level, (factor, width) in enumerate(script, 1):
        factor = depth if level == len(script) else min(factor, depth)
        depth = ceil_div(depth, factor)
        least = ceil_div(columns, max(1, rules.tiles // depth))
        anywhere = level < len(script) or rules.setting.destination.free
        cycles += stage_floor(
            rules.setting.target, recipe, held, factor, min(width or least, columns) if anywhere else least
        )
        recipe, held = recipe.later, 0
    return cycles
