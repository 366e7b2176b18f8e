"""Floors under the cycles of stages that are not costed yet. They decide what the search may skip."""

from functools import lru_cache

import numpy as np

from ...model.target import Target
from ...vertices.counting import Count, ceil_div
from ..kernels.lower_bounds import floors, pass_floor
from ..kernels.specs import KernelSpec
from ..support.tables import Ints
from .space import SearchSpace
from .states import KEEPS, Sizes, States


def least_pass(target: Target) -> int:
    """Cycles of a pass whose vertices only start: the strided vertex takes 16 for that."""
    return target.launch_cycles + 16 * target.workers


def stage_floor(
    target: Target, spec: KernelSpec, held: Count, factor: Count, width: Count, keep: Count = 1
) -> Count:
    """Cycles that no stage of these sizes beats."""
    moved = np.maximum(held, factor * width * spec.src.size) / target.exchange_bytes_per_cycle
    return target.sync_cycles + moved + pass_floor(spec, factor, width, keep)


def copy_floor(space: SearchSpace, most_bytes: Count) -> Count:
    """Cycles of a closing copy, if there is anything to copy."""
    target = space.problem.target
    return np.where(most_bytes > 0, target.sync_cycles + most_bytes / target.exchange_bytes_per_cycle, 0)


def rest_floor(space: SearchSpace, spec: KernelSpec, states: States, at_least: int = 1) -> Count:
    """Cycles that no way to finish from these states beats, in `at_least` stages that gather by `spec`."""
    target, problem = space.problem.target, space.problem
    depth, columns, want = states.depth, states.columns, states.want
    lines = [*floors(spec.costs), *floors(spec.unfinished.costs), *floors(spec.later.costs)]
    lines += floors(spec.later.unfinished.costs)
    overhead = target.sync_cycles + spec.launch + target.workers * min(line.first for line in lines)
    per_value = min(spec.src.size, spec.partial.size) / target.exchange_bytes_per_cycle
    share = columns / space.tiles
    merging = min(line.rate for line in lines) * (depth - 1) * share
    first = np.maximum(states.held / target.exchange_bytes_per_cycle, depth * share * per_value)

    fan_in = min(space.fan_in, max(2, int(space.room[0]) // min(spec.src.size, spec.partial.size)))
    fewest = np.ceil(np.log(depth) / np.log(fan_in) - 1e-9) if fan_in > 1 else np.where(depth > 1, np.inf, 1)
    fewest = np.maximum(np.maximum(fewest, at_least), space.fewest_levels - states.level)
    left = space.levels - states.level
    count = np.maximum(np.minimum(fewest, 99), 2)
    several = np.minimum(
        count * overhead + np.maximum(first, count * depth ** (1 / count) * per_value),
        (count + 1) * overhead + first,
    )
    several = np.where(
        count <= left, np.where(depth > 1, several + merging, count * target.sync_cycles), np.inf
    )
    once = np.where((fewest <= 1) & (left >= 1), 0, np.inf)
    anywhere = np.minimum(
        several, once + stage_floor(target, spec, states.held, depth, ceil_div(columns, space.tiles))
    )
    if problem.destination.free:
        return anywhere * space.rounds
    in_place = np.minimum(
        once + stage_floor(target, spec, states.held, depth, want),
        np.maximum(several, np.where(depth > 1, 2 * overhead + first + 2 * want * per_value, 0)),
    )
    copied = anywhere * space.rounds + copy_floor(
        space, np.maximum(states.bytes_to_deliver, want * problem.reduction.out_dtype.size)
    )
    return np.minimum(copied, in_place * space.rounds + copy_floor(space, states.bytes_to_deliver))


def rough_floor(space: SearchSpace, spec: KernelSpec, states: States, state: Ints, f: Ints, w: Ints) -> Count:
    """A floor under stages from the states `state` and all that follows, cheap enough for very many."""
    target, lines = space.problem.target, floors(spec.unfinished.costs) + floors(spec.costs)
    moving = target.sync_cycles + f * w * (spec.src.size / target.exchange_bytes_per_cycle)
    opening = spec.launch + target.workers * min(line.first for line in lines)
    merging = opening + min(line.rate for line in lines) * np.maximum(f - KEEPS[-1], 0) * w
    rest = depth_floor(space, spec.later, ceil_div(states.depth[state], f), states.columns)
    return np.where(f >= states.depth[state], 0, (moving + merging) * space.rounds + rest)


def close_floor(space: SearchSpace, spec: KernelSpec, states: States, found: Sizes, free: bool) -> Count:
    """A dearer, closer floor under stages that do not finish, and all that follows them.

    A kernel that leaves more rows is quicker but leaves more to do, so each number of rows is tried.
    """
    f, w, bands = found.factor, found.width, ceil_div(states.depth, found.factor)
    least = np.inf
    for keep in KEEPS:
        own = (
            pass_floor(spec, f, w, keep)
            if free
            else stage_floor(space.problem.target, spec, states.held, f, w, keep)
        )
        least = np.minimum(
            least,
            own * space.rounds + depth_floor(space, spec.later, (bands - 1) * keep + 1, states.columns),
        )
    return least


def depth_floor(space: SearchSpace, spec: KernelSpec, depth: Ints, columns: Ints) -> Count:
    """A floor under finishing partials of these depths that is closer than `rest_floor`, and dearer."""
    depths, rest = _depth_floors(space.problem.target, spec, int(columns.min()), space.tiles)
    return rest[np.searchsorted(depths, depth, "right") - 1] * space.rounds


@lru_cache(maxsize=64)
def _depth_floors(target: Target, spec: KernelSpec, columns: int, tiles: int) -> tuple[Ints, Count]:
    """Some depths, and for each a floor under finishing from it or a greater one: a dynamic program."""
    depths = np.union1d(np.arange(1, 33), np.geomspace(1, KEEPS[-1] * tiles, 110).astype(np.int64))
    bands = depths[(depths > 1) & (depths <= tiles)]
    most_bands = np.append(bands[1:] - 1, tiles)[: len(bands)]
    f, w = np.maximum(ceil_div(depths[:, None], most_bands), 2), ceil_div(columns, tiles // bands)
    stages = [
        (
            stage_floor(target, spec, 0, f, w, keep),
            np.searchsorted(depths, (bands - 1) * keep + 1, "right") - 1,
        )
        for keep in KEEPS
    ]
    rest = stage_floor(target, spec, 0, depths, ceil_div(columns, tiles))
    for _ in range(tiles.bit_length() + 3):
        for cycles, then in stages:
            rest = np.minimum(rest, (cycles + rest[then]).min(axis=1, initial=np.inf))
    return depths, np.minimum.accumulate(rest[::-1])[::-1]
