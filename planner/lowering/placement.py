"""Which tile each task goes to, and on several chips which chip each piece of the matrix goes to."""

from functools import lru_cache

import numpy as np

from ...exchange.fabric import Fabric
from ...vertices.counting import ceil_div
from ..layout.problem import Problem
from ..layout.ranges import Ranges
from ..support.intervals import overlaps
from ..support.tables import Ints, offsets, total, unique

_AMPLE = 16  # times a task's bytes: with so much room on every tile, it does not matter which tile gets it


def by_chip(ranges: Ranges, fabric: Fabric) -> Ranges:
    """What each chip has of the ranges, with the chip's number in place of a tile's."""
    return ranges.replace(tile=ranges.tile // fabric.tiles_per_chip).united()


def chips_holding(columns: Ranges, lo: Ints, hi: Ints) -> Ints:
    """Per interval, a bit for each chip that has some of it. `columns` comes from `by_chip`."""
    interval, row = overlaps(lo, hi, columns.lo, columns.hi)
    masks = np.zeros(len(lo), np.int64)
    np.bitwise_or.at(masks, interval, 1 << columns.tile[row])
    return masks


def chips_of(mask: int) -> Ints:
    """The chips whose bits are set."""
    return np.flatnonzero(mask >> np.arange(mask.bit_length()) & 1)


@lru_cache(maxsize=1024)
def central_chips(fabric: Fabric, holders: int, count: int) -> Ints:
    """The `count` of the holders that the others reach in the fewest hops, in rising order. 0 means all."""
    chips = chips_of(holders)
    hops = fabric.network.hops[np.ix_(chips, chips)]
    return np.sort(chips[np.lexsort((hops.sum(axis=0), hops.max(axis=0)))[: count or None]])


def home_chips(fabric: Fabric, holders: Ints, spread: int) -> Ints:
    """A chip for each piece. Pieces with the same holders are dealt in equal runs to `spread` of them."""
    homes = np.empty(len(holders), np.int64)
    for mask in unique(holders).tolist():
        pieces = np.flatnonzero(holders == mask)
        chips = central_chips(fabric, mask, min(spread or len(pieces), len(pieces)))
        homes[pieces] = chips[np.arange(len(pieces)) * len(chips) // len(pieces)]
    return homes


def place_tasks(
    problem: Problem, pool: Ints, reluctance: Ints, fullness: Ints | None, chip: Ints, size: Ints
) -> Ints:
    """A tile from `pool` for each task, on its `chip`, and round again if there are more tasks than tiles.

    Tiles are taken in rising order of `reluctance`. `size` is each task's bytes, and `fullness` each tile's,
    if the pool's order is not to be kept. Where memory is ample, neighbouring tasks get neighbouring tiles.
    Otherwise the largest go to the emptiest.
    """
    ample = fullness is None or fullness[pool].max() + _AMPLE * size.max() <= problem.room[pool].min()
    if fullness is not None:
        per_tile = isinstance(problem.constraints.max_temp_bytes, tuple)
        # A limit on temporaries does not count the input. But a tile with input needs code to send it, so
        # it comes last among equally roomy tiles, and where bytes have a price it is avoided outright.
        by_room = per_tile or not (ample or problem.byte_price)
        taken = fullness + (-problem.room if by_room else problem.input_bytes)
        if ample:
            pool = pool[np.argsort(taken[pool] > 0, kind="stable")]
        else:
            pool = pool[np.lexsort((problem.input_bytes[pool] > 0, taken[pool]))]
    pool = pool[np.argsort(reluctance[pool], kind="stable")]
    tile = np.empty(len(chip), np.int64)
    for one in unique(chip).tolist():
        tasks = np.flatnonzero(chip == one)
        own = pool[pool // problem.target.tiles == one]
        own = own if len(own) else pool
        if ample and len(tasks) <= len(own):
            own = own[: len(tasks)]
            tile[tasks] = own[np.lexsort((own, reluctance[own]))]
        else:
            tile[tasks[np.argsort(-size[tasks], kind="stable")]] = np.resize(own, len(tasks))
    return tile


def tiles_for_blocks(problem: Problem, bands: int, pieces: int) -> Ints:
    """Tiles for the blocks of a free layout, piece by piece. A piece is on as few chips as it can be."""
    per_tile = isinstance(problem.constraints.max_temp_bytes, tuple)
    target, wants = problem.target, np.zeros(problem.target.total_tiles, bool)
    if problem.wanted is not None:
        wants[problem.wanted.tile] = True
    # The roomiest come first if each tile has a limit of its own, and then those that want the result.
    room = problem.room[problem.tiles] if per_tile else np.zeros_like(problem.tiles)
    tiles = problem.tiles[np.lexsort((~wants[problem.tiles], -room))]
    if target.chips == 1:
        return tiles
    tiles = tiles[np.argsort(tiles // target.tiles, kind="stable")]
    group = tiles // (target.tiles * ceil_div(bands, target.tiles))  # of chips that can hold a piece
    in_whole_pieces = total(group, 1, int(group.max()) + 1) // bands * bands
    aligned = tiles[offsets(group, np.ones_like(group)) < in_whole_pieces[group]]
    return aligned if len(aligned) >= bands * pieces else tiles
