"""Lower bounds on the cycles of stages that are not costed yet. They decide what the search may skip.

They hold for the plans of the stage graph. The bound on all legal schedules is in `analysis`.
"""

import math
from dataclasses import replace
from functools import lru_cache

import numpy as np

from ...model.target import Target
from ...vertices.counting import Count, ceil_div
from ..kernels.lower_bounds import kernel_lower_bound, least_pass, merge_rate
from ..kernels.specs import KernelSpec
from ..support.tables import Ints, ints, unique
from .arcs import PartialFormat, States
from .chips import gather_crossing, least_crossing
from .prefixes import Prefix
from .shapes import KEEPS, Sizes, keeps_of
from .space import SearchSpace

DOMINANCE_SLACK = 18
"""Cycles that less work can cost more, as when fewer partials are no whole number of vectors."""
# A closer bound takes longer to work out, and pays only from so many candidates on.
_WORTH_A_TABLE = 16  # states, each of which has many stages
_WORTH_CLOSER = 300
_HOPELESS = 1.5  # times the least bound: a search in haste will not look at such a stage
WORTH_SIEVING = 5000


def stage_bound(
    target: Target,
    spec: KernelSpec,
    held: Count,
    factor: Count,
    width: Count,
    keep: Count = 1,
    messages: Count = 0,
) -> Count:
    """Cycles that no stage of these sizes beats, if a tile sends `held` bytes and receives `messages`."""
    moving = target.fabric.port_time(np.maximum(held, factor * width * spec.src.size), messages)
    return target.sync_cycles + moving + kernel_lower_bound(spec, factor, width, keep)


def _copy_bound(space: SearchSpace, most_bytes: Count) -> Count:
    """Cycles of a closing copy, if there is anything to copy."""
    return np.where(most_bytes > 0, space.problem.target.fabric.cycles(most_bytes), 0)


def rest_bound(
    space: SearchSpace, spec: KernelSpec, states: States, at_least: int = 1, apart: bool = False
) -> Count:
    """Cycles that no way to finish from these states beats, in `at_least` stages.

    One stage has its own bound. Several pay a sync and a pass each, share the merging between all tiles, and
    have factors whose product is the depth. If the rows lie `apart`, each is a message.
    """
    problem, target = space.problem, space.problem.target
    depth, columns, want = states.depth, states.columns, states.want
    opening, rate, value_bytes = least_pass(spec), merge_rate(spec), min(spec.src.size, spec.partial.size)
    overhead, per_value = target.sync_cycles + opening, target.fabric.port_time(value_bytes)
    share = columns / space.tiles
    first = np.maximum(target.fabric.port_time(states.held), depth * share * per_value)

    fan_in = min(space.fan_in, max(2, int(space.room[0]) // value_bytes))
    fewest = (
        np.ceil(np.log(depth) / math.log(fan_in) - 1e-9) if fan_in > 1 else np.where(depth > 1, np.inf, 1)
    )
    fewest = np.maximum(np.maximum(fewest, at_least), space.fewest_levels - states.level)
    left, count = space.most_levels - states.level, np.maximum(np.minimum(fewest, 99), 2)
    per_row, counts = max(per_value, target.message_cycles * apart), count + np.arange(3)[:, None]
    several = (counts * overhead + np.maximum(first, counts * depth ** (1 / counts) * per_row)).min(axis=0)
    several = np.minimum(several, (count + 3) * overhead + first)
    both_merge = depth > 1
    if space.fewest_levels > 1:  # the stages that a constraint demands may only move
        idle = np.maximum(space.fewest_levels - states.level - 1, 0)
        several, both_merge = several - opening * idle, both_merge & (idle == 0)
    several = np.where(depth > 1, several + rate * (depth - 1) * share, count * target.sync_cycles)
    several = np.where(count <= left, several, np.inf)
    once = np.where((fewest <= 1) & (left >= 1), 0, np.inf)
    widths = np.array([ceil_div(columns, space.tiles), want][: 2 - problem.destination.free])
    once = once + (stage_bound(target, spec, states.held, depth, widths) if at_least == 1 else 0 * widths)
    anywhere = np.minimum(several, once[0]) * space.repeats
    if problem.destination.free:
        return anywhere
    in_place = np.minimum(
        once[1],
        np.maximum(several, np.where(both_merge, 2 * overhead + first + 2 * want * per_value, 0)),
    )
    # A wider piece is more to keep, but that is free only while its tile waits for the senders.
    kept = (
        np.minimum(np.maximum(widths[0], states.held / (depth * value_bytes)), want - 1) * space.may_stay_near
    )
    copied = np.maximum(states.bytes_to_deliver, (want - kept) * problem.reduction.out_dtype.size)
    return np.minimum(
        anywhere + _copy_bound(space, copied),
        in_place * space.repeats + _copy_bound(space, states.bytes_to_deliver),
    )


def links_bound(space: SearchSpace, form: PartialFormat, states: States, bound: Count) -> Count:
    """The `bound` on finishing from these states, raised by the crossing of links that is still to come."""
    target = space.problem.target
    if target.chips == 1:
        return bound
    time, latency = least_crossing(target.fabric, form.chip_map)
    overhead, time = target.sync_cycles + least_pass(form.spec), time * form.spec.src.size
    at_once = time * states.depth / form.chip_map.span
    later = overhead + target.fabric.port_time(states.held) + time
    return np.maximum(bound, (overhead + np.minimum(at_once, later)) * (time > 0)) + latency


def states_bound(space: SearchSpace, form: PartialFormat, states: States, at_least: int = 1) -> Count:
    """The closest bound on finishing from these states, in `at_least` stages, that is worth its time."""
    bound = rest_bound(space, form.spec, states, at_least, form.run_rows == 1)
    if form.row_width and at_least == 1:  # of two rows, one may stay where it is
        bound = bound / 2
    elif (len(states) > _WORTH_A_TABLE or space.problem.target.message_cycles) and not form.raw:
        bound = np.maximum(bound, _depth_bound(space, form.spec, states.depth, states.columns, at_least))
    return links_bound(space, form, states, bound)


def prefix_bound(space: SearchSpace, prefix: Prefix) -> float:
    """A bound on the plans that begin with the prefix."""
    if space not in prefix.bounds:
        rest = states_bound(space, prefix.form, prefix.state)[0] if prefix.form else 0
        prefix.bounds[space] = float(prefix.arc.cycles[0] + rest)
    return prefix.bounds[space]


def rough_bound(
    space: SearchSpace,
    form: PartialFormat,
    states: States,
    state: Ints,
    factor: Ints,
    width: Ints,
    level: int,
) -> Count:
    """A bound on stages from the states `state` and all that follows them, cheap enough for very many."""
    if not level or len(state) < WORTH_SIEVING:
        return np.zeros(len(state))
    spec, fabric = form.spec, space.problem.target.fabric
    opening, rate = least_pass(spec), merge_rate(spec)
    most = np.maximum(factor * width * spec.src.size, states.held[state])
    moving = fabric.cycles(most, factor // form.run_rows)
    merging = opening + rate * np.maximum(factor - KEEPS[-1], 0) * width
    rest = _depth_bound(space, spec.later, ceil_div(states.depth[state], factor), states.columns)
    return np.where(factor >= states.depth[state], 0, (moving + merging) * space.repeats + rest)


def sizes_bound(
    space: SearchSpace, form: PartialFormat, states: States, found: Sizes, level: int, slack: Ints
) -> tuple[Count, Count]:
    """A bound on each of these stages and all that follows it, and the same without the stage's kernel.

    Those within their state's `slack` get a closer one.
    """
    problem, spec, state, fabric = space.problem, form.spec, states[found.state], space.problem.target.fabric
    factor, width, repeats = found.factor, found.width, space.repeats if level else 1
    if not level and problem.destination.name == "consumers":
        state = state.replace(want=width)
    moving: Count = np.zeros(len(found))
    if level:
        row, messages = width * spec.src.size, (factor - found.own_row) // form.run_rows
        if fabric.message_cycles:  # a tile sends each piece of its columns apart
            columns = np.minimum(np.minimum(state.held // spec.src.size, state.columns), form.run_width)
            messages = np.maximum(messages, ceil_div(columns, width) * (1 - found.direct))
        moving = fabric.port_time(np.maximum(state.held, factor * row), messages)
        moving = (fabric.sync_cycles + moving - fabric.port_time(found.own_row * row)) * repeats

    copies = (found.direct == 0) & (level > 0) & (not problem.destination.free)
    kept = np.minimum(width, state.want - 1) * (found.near | found.own_row)
    copied = copies * (state.want - kept) * problem.reduction.out_dtype.size
    rest = _copy_bound(space, np.maximum(state.bytes_to_deliver, copied)).astype(float)
    depth, goes_on = ceil_div(state.depth, factor), found.final == 0
    if goes_on.any():
        held = np.minimum(width, state.columns) * spec.partial.size
        after = state.replace(level=level, depth=depth, held=held)
        rest = np.where(goes_on, rest_bound(space, spec.later, after, apart=True), rest)
    kernel, keeps = np.empty(len(found)), keeps_of(spec, level)
    for these, its, keep in ((goes_on, spec.unfinished, keeps[-1]), (~goes_on, spec, 1)):
        if these.any():
            kernel[these] = kernel_lower_bound(its, factor[these], width[these], keep) * repeats
    bound, others = moving + kernel + rest, moving + rest

    if len(close := np.flatnonzero((bound <= slack[found.state]) & goes_on)) > _WORTH_CLOSER:
        then = moving[close] + _depth_bound(space, spec.later, depth[close], state.columns)
        others[close] = np.maximum(others[close], then)
        bound = np.maximum(bound, others + kernel)
        # A kernel that leaves more rows is quicker but leaves more to do, so try each number of rows.
        most = np.minimum(slack, _HOPELESS * bound.min()) if space.hasty else slack
        close, rows = close[bound[close] <= most[found.state[close]]], np.array(keeps)[:, None]
        then = moving[close] + _depth_bound(space, spec.later, (depth[close] - 1) * rows + 1, state.columns)
        kernels = kernel_lower_bound(spec.unfinished, factor[close], width[close], rows) * repeats
        bound[close] = np.maximum(bound[close], (kernels + then).min(axis=0))
    if problem.target.chips == 1 or not level:
        return bound, others
    site, chip_map = form.site, form.chip_map
    if site.on_chip:
        after = state.replace(
            depth=depth * chip_map.span, held=np.minimum(width, state.columns) * spec.partial.size
        )
        crossing = (links_bound(space, replace(form, spec=spec.later), after, 0) + moving) * goes_on
        latency = least_crossing(fabric, chip_map)[1]
        return np.maximum(bound + latency, crossing + kernel), np.maximum(others + latency, crossing)
    steps = max(chip_map.span - 1, 1) if site.ring else 1
    time, hops = gather_crossing(
        fabric, chip_map, site, state.depth * spec.src.size, width, state.columns, found.direct
    )
    crossing, latency = (fabric.sync_cycles + time) * steps + rest, fabric.latency(hops) * steps
    return np.maximum(bound, crossing) + latency, np.maximum(others, crossing) + latency


def _depth_bound(
    space: SearchSpace, spec: KernelSpec, depth: Ints, columns: Ints, at_least: int = 1
) -> Count:
    """A bound on finishing partials of these depths that is closer than `rest_bound`, and dearer."""
    depths, rest = _depth_table(space.problem.target, spec, int(columns.min()), space.tiles)
    return rest[at_least - 1][depths.searchsorted(depth, "right") - 1] * space.repeats


@lru_cache(maxsize=64)
def _depth_table(target: Target, spec: KernelSpec, columns: int, tiles: int) -> tuple[Ints, Count]:
    """Some depths, and for each a bound on finishing from it or a greater one: a dynamic program.

    The first row of bounds is for any number of stages, and the second for at least two.
    """
    depths = unique(np.arange(1, 33), ints((KEEPS[-1] * tiles) ** np.linspace(0, 1, 110) + 1e-9))
    bands = depths[depths <= tiles]
    most_bands = np.append(bands[1:] - 1, tiles)
    # Each first stage leads from a depth to some number of bands. One band is the end, or as good as.
    depth, band = np.nonzero((bands < depths[:, None]) | (bands == 1))
    factor, keeps = ceil_div(depths[depth], most_bands[band]), np.array(KEEPS)[:, None]
    cycles = stage_bound(
        target, spec.unfinished, 0, factor, ceil_div(columns, tiles // bands)[band], keeps, factor
    )
    then, first = depths.searchsorted((bands[band] - 1) * keeps + 1, "right") - 1, np.flatnonzero(band == 0)
    cycles[:, first] = stage_bound(target, spec, 0, depths, ceil_div(columns, tiles), 1, depths)
    rest, before, several = cycles[0, first], np.inf, np.zeros(len(depths))
    while (rest < before).any():
        several = np.minimum.reduceat((cycles + rest[then]).min(axis=0), first)
        before, rest = rest, np.minimum(rest, several)
    return depths, np.minimum.accumulate(np.array([rest, several])[:, ::-1], axis=1)[:, ::-1]
