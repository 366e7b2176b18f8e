"""Lower bounds on the cycles from a state to the end. They decide what the search may skip.

They hold for the plans of the stage graph. The bound on all legal schedules is in `analysis`.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...model.target import Target
from ...vertices.counting import Count, ceil_div
from ..kernels.lower_bounds import kernel_lower_bound, least_pass, merge_rate
from ..kernels.specs import KernelSpec
from ..lowering.first_stage import first_spec
from ..support.tables import Ints, ints, unique
from .arcs import PartialFormat, States
from .chips import ChipMap, least_crossing
from .prefixes import Prefix
from .shapes import KEEPS
from .space import SearchSpace

DOMINANCE_SLACK = 18
"""Cycles that less work can cost more, as when fewer partials are no whole number of vectors."""
_WORTH_A_TABLE = 16  # states, beyond which `depth_bound` saves more time than it takes; it hides no plan
_MANY_STAGES = 99  # stands in for an infinite number of stages in the arithmetic
_ROUNDING = 1e-9  # keeps a float that should be a whole number from being rounded to the next


def stage_bound(
    target: Target,
    spec: KernelSpec,
    held: Count,
    factor: Count,
    width: Count,
    keep: Count = 1,
    messages: Count = 0,
) -> Count:
    """A bound on one stage of this shape, in which a tile sends `held` bytes and receives `messages`."""
    moving = target.fabric.port_time(np.maximum(held, factor * width * spec.src.size), messages)
    return target.sync_cycles + moving + kernel_lower_bound(spec, factor, width, keep)


def copy_bound(space: SearchSpace, most_bytes: Count) -> Count:
    """A bound on a closing copy that brings some tile `most_bytes`. It is 0 if there is nothing to copy."""
    return np.where(most_bytes > 0, space.problem.target.fabric.cycles(most_bytes), 0)


class _Prices(NamedTuple):
    """The least that any stage pays."""

    opening: float  # cycles to start a pass
    overhead: float  # that and a sync
    value_bytes: int
    per_value: float  # cycles to move one value through a port
    per_merge: float  # cycles to merge two values

    @classmethod
    def of(cls, target: Target, spec: KernelSpec) -> "_Prices":
        opening = least_pass(spec)
        value_bytes = min(spec.src.size, spec.partial.size)
        per_value = target.fabric.port_time(value_bytes)
        return cls(opening, target.sync_cycles + opening, value_bytes, per_value, merge_rate(spec))


def after_first_stage(space: SearchSpace, depth: Ints, width: Ints, rows_spared: Count = 0) -> States:
    """The states after first stages that leave `depth` partials of each output, in rows of `width`."""
    return States.of(
        len(depth),
        level=1,
        depth=depth,
        columns=space.problem.reduction.outputs,
        held=width * first_spec(space.problem).partial.size,
        want=space.most_wanted,
        rows_spared=rows_spared,
    )


def rest_bound(
    space: SearchSpace, spec: KernelSpec, states: States, at_least: int = 1, apart: bool = False
) -> Count:
    """A bound on finishing from each state in `at_least` stages. If rows lie `apart`, each is a message.

    It is the least over the ways to finish: in one stage or in several, and direct or with a closing copy.
    """
    prices = _Prices.of(space.problem.target, spec)
    fewest = np.maximum(_fewest_stages(space, states, prices), at_least)
    first_exchange = _first_exchange(space, states, prices)
    several = _several_stages(space, states, prices, fewest, first_exchange, apart)
    once, once_direct = _one_stage(space, spec, states, fewest) if at_least == 1 else (np.inf, np.inf)
    anywhere = np.minimum(several, once) * space.repeats
    if space.problem.destination.free:
        return anywhere
    several_direct = np.maximum(several, _two_merges_in_place(space, states, prices, first_exchange))
    direct = np.minimum(once_direct, several_direct) * space.repeats
    return np.minimum(
        anywhere + copy_bound(space, _least_copied(space, states, prices)),
        direct + copy_bound(space, states.bytes_to_deliver),
    )


def _fewest_stages(space: SearchSpace, states: States, prices: _Prices) -> Count:
    """The stages that are still needed, given the fan-in that memory and the constraints allow."""
    fan_in = min(space.fan_in, max(2, int(space.room[0]) // prices.value_bytes))
    if fan_in > 1:
        needed = np.ceil(np.log(states.depth) / math.log(fan_in) - _ROUNDING)
    else:
        needed = np.where(states.depth > 1, np.inf, 1)
    return np.maximum(needed, space.fewest_levels - states.level)


def _first_exchange(space: SearchSpace, states: States, prices: _Prices) -> Count:
    """In the next exchange the fullest tile sends all that it holds, and some tile receives a mean share."""
    sending = space.problem.target.fabric.port_time(states.held)
    receiving = states.depth * (states.columns / space.tiles) * prices.per_value
    return np.maximum(sending, receiving)


def _one_stage(space: SearchSpace, spec: KernelSpec, states: States, fewest: Count) -> tuple[Count, Count]:
    """Bounds on finishing in one stage: on all the tiles, and on those that want the result."""
    widths = [ceil_div(states.columns, space.tiles)]
    depths = [states.depth]
    if not space.problem.destination.free:
        widths.append(states.want)
        depths.append(np.maximum(states.depth - states.rows_spared, 1))
    possible = (fewest <= 1) & (states.level < space.most_levels)
    cycles = stage_bound(space.problem.target, spec, states.held, np.array(depths), np.array(widths))
    cycles = np.where(possible, cycles, np.inf)
    return cycles[0], cycles[-1]


def _several_stages(
    space: SearchSpace, states: States, prices: _Prices, fewest: Count, first_exchange: Count, apart: bool
) -> Count:
    """A bound on finishing in two stages or more.

    Each pays a sync and a pass. The factors of n stages multiply to the depth, so they add up to at least
    n times its n-th root. The merging is at best shared evenly between all tiles.
    """
    target, depth = space.problem.target, states.depth
    least = np.maximum(np.minimum(fewest, _MANY_STAGES), 2)
    per_row = max(prices.per_value, target.message_cycles) if apart else prices.per_value
    counts = least + np.arange(3)[:, None]
    moving = np.maximum(first_exchange, counts * depth ** (1 / counts) * per_row)
    with_those_counts = (counts * prices.overhead + moving).min(axis=0)
    with_more = (least + 3) * prices.overhead + first_exchange
    cycles = np.minimum(with_those_counts, with_more) - prices.opening * _idle_stages(space, states)
    merging = prices.per_merge * (depth - 1) * (states.columns / space.tiles)
    cycles = np.where(depth > 1, cycles + merging, least * target.sync_cycles)
    return np.where(least <= space.most_levels - states.level, cycles, np.inf)


def _idle_stages(space: SearchSpace, states: States) -> Count:
    """The stages that a constraint still demands beyond one. They may only move data, and need no pass."""
    if space.fewest_levels <= 1:
        return 0
    return np.maximum(space.fewest_levels - states.level - 1, 0)


def _two_merges_in_place(space: SearchSpace, states: States, prices: _Prices, first_exchange: Count) -> Count:
    """A bound on several stages that end direct: the last brings a tile two rows of all that it wants."""
    both_merge = (states.depth > 1) & (_idle_stages(space, states) == 0)
    cycles = 2 * prices.overhead + first_exchange + 2 * states.want * prices.per_value
    return np.where(both_merge, cycles, 0)


def _least_copied(space: SearchSpace, states: States, prices: _Prices) -> Count:
    """The fewest bytes that a closing copy brings to the tile that wants the most."""
    fetched = states.want
    if space.may_end_near:
        # A wider piece is more to keep, but that is free only while its tile waits for the senders.
        free_width = states.held / (states.depth * prices.value_bytes)
        width = np.maximum(ceil_div(states.columns, space.tiles), free_width)
        fetched = states.want - np.minimum(width, states.want - 1)
    return np.maximum(states.bytes_to_deliver, fetched * space.problem.reduction.out_dtype.size)


def links_bound(
    space: SearchSpace, spec: KernelSpec, chip_map: ChipMap, states: States, bound: Count
) -> Count:
    """The `bound` on finishing from these states, raised by the crossing of links that is still to come."""
    target = space.problem.target
    if target.chips == 1:
        return bound
    time_per_byte, latency = least_crossing(target.fabric, chip_map)
    if not time_per_byte:
        return np.maximum(bound, np.zeros(len(states))) + latency
    overhead = target.sync_cycles + least_pass(spec)
    one_row = time_per_byte * spec.src.size
    all_rows_now = one_row * states.depth / chip_map.chips_per_output
    after_a_stage_on_chip = overhead + target.fabric.port_time(states.held) + one_row
    return np.maximum(bound, overhead + np.minimum(all_rows_now, after_a_stage_on_chip)) + latency


def states_bound(space: SearchSpace, form: PartialFormat, states: States, at_least: int = 1) -> Count:
    """The closest bound on finishing from these states, in `at_least` stages, that is worth its time."""
    bound = rest_bound(space, form.spec, states, at_least, apart=form.run_rows == 1)
    if form.row_width and at_least == 1:  # of two rows, one may stay where it is
        bound = bound / 2
    elif (len(states) > _WORTH_A_TABLE or space.problem.target.message_cycles) and not form.raw:
        bound = np.maximum(bound, depth_bound(space, form.spec, states, states.depth, at_least))
    return links_bound(space, form.spec, form.chip_map, states, bound)


def prefix_bound(space: SearchSpace, prefix: Prefix) -> float:
    """A bound on the plans that begin with the prefix."""
    if space not in prefix.bounds:
        rest = states_bound(space, prefix.form, prefix.state)[0] if prefix.form else 0
        prefix.bounds[space] = float(prefix.arc.cycles[0] + rest)
    return prefix.bounds[space]


def depth_bound(
    space: SearchSpace, spec: KernelSpec, states: States, depth: Ints, at_least: int = 1
) -> Count:
    """A bound on finishing partials like those of `states`, but of these depths.

    It is closer than `rest_bound`, and takes longer.
    """
    columns = int(states.columns.min())
    depths, bounds = _depth_table(space.problem.target, spec, columns, space.tiles, _delivery(space, states))
    return bounds[at_least - 1][depths.searchsorted(depth, "right") - 1] * space.repeats


class _Delivery(NamedTuple):
    """The least that it takes to get results where they are wanted. By default that is nothing."""

    width: int = 0  # of a direct last stage
    copy: int = 0  # cycles of the closing copy after any other


def _delivery(space: SearchSpace, states: States) -> _Delivery:
    """What holds for all these states. Rounds share one copy, and a ragged direct stage may have few rows."""
    want = int(states.want.min())
    if space.problem.destination.free or space.rounds > 1 or want == 0 or states.rows_spared.any():
        return _Delivery()
    fetched = 1 if space.may_end_near else want
    return _Delivery(want, int(copy_bound(space, fetched * space.problem.reduction.out_dtype.size)))


@lru_cache(maxsize=64)
def _depth_table(
    target: Target, spec: KernelSpec, columns: int, tiles: int, delivery: _Delivery
) -> tuple[Ints, Count]:
    """Some depths, and for each a bound on finishing from that depth or a greater one.

    The first row of bounds is for any number of stages, and the second for at least two. They are shortest
    paths in a small graph whose nodes are the depths, with an edge for each number of bands and of kept rows.
    """
    geometric = ints((KEEPS[-1] * tiles) ** np.linspace(0, 1, 110) + _ROUNDING)
    depths = unique(np.arange(1, 33), geometric)
    # An edge stands for a range of numbers of bands, and takes the best case of each figure in that range.
    fewest_bands = depths[depths <= tiles]
    most_bands = np.append(fewest_bands[1:] - 1, tiles)
    source, bands = np.nonzero((fewest_bands < depths[:, None]) | (fewest_bands == 1))
    factor = ceil_div(depths[source], most_bands[bands])
    width = ceil_div(columns, tiles // fewest_bands)[bands]
    keeps = np.array(KEEPS)[:, None]
    cycles = stage_bound(target, spec.unfinished, 0, factor, width, keeps, messages=factor)
    leads_to = depths.searchsorted((fewest_bands[bands] - 1) * keeps + 1, "right") - 1
    # The first edge of each depth has a single band, and so is a last stage.
    first_edge = np.flatnonzero(bands == 0)
    in_one = stage_bound(target, spec, 0, depths, ceil_div(columns, tiles), messages=depths)
    if delivery.width:
        direct = stage_bound(target, spec, 0, depths, delivery.width, messages=depths)
        in_one = np.minimum(in_one + delivery.copy, direct)
    cycles[:, first_edge] = in_one

    in_any = cycles[0, first_edge]
    while True:
        in_several = np.minimum.reduceat((cycles + in_any[leads_to]).min(axis=0), first_edge)
        if not (in_several < in_any).any():
            break
        in_any = np.minimum(in_any, in_several)
    deepest_first = np.array([in_any, in_several])[:, ::-1]
    return depths, np.minimum.accumulate(deepest_first, axis=1)[:, ::-1]
