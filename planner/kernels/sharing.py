"""The ways in which the boxes of a tile may share its workers, each tried on a copy of the tile.

Three rules give each box a number of workers to plan for. A fourth way gives small boxes a single pass, and
for runs there is a fifth, in `even`.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from ...vertices.counting import ceil_div
from ...vertices.specs import Kind
from ..support.tables import Ints, Mask, classes, highest, ints, least_of_each, starts, total
from .calls import Calls, workers_for
from .even import Goal, fill_evenly
from .passes import Passes, Work
from .specs import NEVER, KernelSpec
from .strips import Strips, to_calls
from .toolkit import toolkit


def quickest_ways(
    passes: Passes, work: Work, goals: Sequence[Goal], crowded: bool, ragged: bool
) -> tuple[list[Calls], Work]:
    """The passes of each tile in its quickest way, and their results. Raises `NoVertexError`.

    Tiles are numbered without gaps. Those that are `crowded` with boxes balance themselves.
    """
    tiles, workers = int(work.tile[-1]) + 1, goals[0].kit.workers
    size = work.a * work.b * (work.r + work.extra)
    large = size * 4 * workers >= highest(work.tile, size, tiles)[work.tile]
    shares = _shares(work.tile, size, large, workers, crowded)
    # A way that gives a tile the same shares as an earlier one is left out there.
    new = np.ones((len(shares), tiles), bool)
    for earlier, later in combinations(range(len(shares)), 2):
        new[later] &= total(work.tile, shares[later] != shares[earlier], tiles) > 0
    # A small box's quickest kernel may have passes that its tile needs for nothing else. So one more way
    # gives it the kernel that leaves nothing between passes.
    small, lean_way = ~large & (work.r > 2), len(shares)
    if small.any() and not crowded and not goals[0].kit.as_released:
        shares, new = np.vstack([shares, shares[0]]), np.vstack([new, total(work.tile, small, tiles) > 0])
    way, row = np.nonzero(new[:, work.tile])
    lean = small[row] & (way == lean_way)
    bundle = workers * (1 + np.arange(len(row)))
    trials = work.take(row, tile=work.tile[row] + way * tiles, workers=shares[way, row], bundle=bundle)
    for n, (kit, keep) in enumerate(goals):
        if len(some := trials[lean & (trials.goal == n)]):
            passes.reduce(toolkit(replace(kit.spec, lean=True)), some, keep)
    trials = trials[~lean]
    if not crowded:
        trials = Work.concat(
            [trials, fill_evenly(passes, work.replace(tile=work.tile + len(shares) * tiles), goals, ragged)]
        )
    for n, (kit, keep) in enumerate(goals):
        passes.reduce(kit, trials[trials.goal == n], keep)

    calls, turn, worker, cycles = _costed(passes, goals[0].kit.spec, (len(shares) + 1) * tiles)
    results = Work.concat(passes.results)
    cycles[np.bincount(results.tile, minlength=len(cycles)) == 0] = NEVER
    for _, failed in passes.impossible:
        cycles[failed] = NEVER
    if ragged:  # even filling leaves the fewest partials, so it wins wherever it keeps up
        cycles[-tiles:] *= cycles[-tiles:] > cycles.reshape(-1, tiles).min(axis=0).max()
    best = np.zeros(len(cycles), bool)
    best[cycles.reshape(-1, tiles).argmin(axis=0) * tiles + np.arange(tiles)] = True
    for spec, failed in passes.impossible:
        if best[failed].any():
            raise spec.no_vertex()
    turn, results = np.where(best[calls.tile], turn, -1), results[best[results.tile]]
    chosen = ((turn == n).nonzero()[0] for n in range(turn.max(initial=-1) + 1))
    found = [calls.take(rows, tile=calls.tile[rows] % tiles, worker=worker[rows]) for rows in chosen]
    return found, results.replace(tile=results.tile % tiles)


def _shares(tile: Ints, size: Ints, large: Mask, workers: int, crowded: bool) -> Ints:
    """Rows of shares: workers of its own for each box, workers in proportion, and all for every large box."""
    if len(tile) == (tiles := int(tile[-1]) + 1):
        return np.full((1, tiles), workers)
    on_tile = total(tile, size, tiles)[tile]
    if crowded:
        return ints(ceil_div(workers * size, on_tile))[None]
    fair = np.clip((2 * workers * size + on_tile) // (2 * on_tile), 1, workers)
    own = np.ones(len(tile), np.int64)
    for _ in range(workers - 1):
        slowest = least_of_each(tile, -(size * 64 // own))
        own[slowest[total(tile, own, tiles)[tile[slowest]] < workers]] += 1
    return np.array([own, fair, np.where(large, workers, 1)])


def _costed(passes: Passes, spec: KernelSpec, trials: int) -> tuple[Calls, Ints, Ints, Ints]:
    """The calls of all trials, each call's turn and worker, and each trial's cycles."""
    if not passes.strips:
        return Calls.of(0), ints([]), ints([]), np.zeros(trials, np.int64)
    calls, turn, tool = to_calls(Strips.concat(passes.strips), passes.tools)
    turns, workers = int(turn.max()) + 1, spec.target.workers
    worker = workers_for(calls.tile * turns + turn, calls.worker, calls.cycles, workers)
    if any(one.kind is Kind.REGIONS for one in passes.tools):
        # A worker's regions become one vertex, whichever boxes they serve, so that it starts only once.
        _, vertex = classes(calls.tile, turn, worker, tool, ints(calls.outputs == 1))
        order, setups = vertex.argsort(kind="stable"), ints([one.setup for one in passes.tools])
        joins = ~starts(vertex[order]) & (calls.kind[order] == Kind.REGIONS)
        calls = calls.take(order, joins=joins, cycles=calls.cycles[order] - joins * setups[tool[order]])
        turn, worker = turn[order], worker[order]
    loads = total((worker * turns + turn) * trials + calls.tile, calls.cycles, workers * turns * trials)
    return (
        calls,
        turn,
        worker,
        spec.target.pass_cycles(loads.reshape(workers, turns, -1).max(axis=0)).sum(axis=0),
    )
