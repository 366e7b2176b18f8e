"""The ways in which the boxes of a tile may share its workers, each tried on a copy of the tile.

Three rules give each box a number of workers to plan for. A further way gives small boxes a single pass, and
another takes the planes of a large misaligned box one by one. For runs there is a last one, in `even`.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...vertices.counting import ceil_div
from ...vertices.specs import Kind
from ..support.tables import Ints, Mask, classes, expand, highest, ints, least_of_each, starts, total, unique
from .calls import Calls, workers_for
from .even import Goal, fill_evenly
from .passes import Passes, Work
from .specs import NEVER, KernelSpec
from .strips import Parts, Strips, parts_of, to_calls
from .toolkit import Tool, toolkit

_FEW_PLANES = 16
_LARGE_PLANE = 1024  # elements, beside which a vertex more does not count


def quickest_ways(
    passes: Passes, work: Work, goals: Sequence[Goal], crowded: bool, ragged: bool
) -> tuple[list[Calls], Work]:
    """The passes of each tile in its quickest way, and their results. Raises `NoVertexError`.

    Tiles are numbered without gaps. Those that are `crowded` with boxes balance themselves.
    """
    tiles, workers, ways = int(work.tile[-1]) + 1, goals[0].kit.workers, _ways(work, goals, crowded)
    trials, copy = Work.concat(ways), np.arange(len(ways)).repeat([len(way) for way in ways])
    trials = trials.replace(tile=trials.tile + copy * tiles, bundle=workers * (1 + np.arange(len(trials))))
    if not crowded:
        uncut = fill_evenly(passes, work.replace(tile=work.tile + len(ways) * tiles), goals, ragged)
        trials = Work.concat([trials, uncut])
    for key in unique(2 * trials.goal + trials.lean).tolist():
        (kit, keep), lean = goals[key // 2], key % 2
        these = trials[2 * trials.goal + trials.lean == key]
        passes.reduce(toolkit(replace(kit.spec, lean=True)) if lean else kit, these, keep)

    results = Work.concat(passes.results)
    possible = np.bincount(results.tile, minlength=(len(ways) + 1) * tiles) > 0
    for _, failed in passes.impossible:
        possible[failed] = False
    stuck = np.flatnonzero(~possible.reshape(-1, tiles).any(axis=0))
    for spec, failed in passes.impossible if len(stuck) else ():
        if stuck[0] in failed % tiles:
            raise spec.no_vertex()

    strips = Strips.concat(passes.strips)
    parts, cycles = _costed(parts_of(strips, passes.tools), passes.tools, goals[0].kit.spec, len(possible))
    cycles = np.where(possible, cycles, NEVER).reshape(-1, tiles)
    if passes.impossible and cycles.min(axis=0).max() >= passes.under:  # a way that was cut off may be better
        raise passes.impossible[0][0].no_vertex()
    if ragged:  # even filling leaves the fewest partials, so it wins wherever it keeps up
        cycles[-1] *= cycles[-1] > cycles.min(axis=0).max()
    best = (np.arange(len(cycles))[:, None] == cycles.argmin(axis=0)).ravel()
    parts, results = parts[best[parts.tile]], results[best[results.tile]]
    parts, results = parts.replace(tile=parts.tile % tiles), results.replace(tile=results.tile % tiles)
    if not len(parts):
        return [], results
    calls = to_calls(parts, strips, passes.tools)
    return [calls[parts.turn == n] for n in range(parts.turn.max() + 1)], results


def _ways(work: Work, goals: Sequence[Goal], crowded: bool) -> list[Work]:
    """For each way, the work of the tiles on which it differs from the earlier ways."""
    tile, tiles, kit = work.tile, int(work.tile[-1]) + 1, goals[0].kit
    size, may_vary = work.a * work.b * (work.r + work.extra), not crowded

    def on_tiles_with(these: Mask) -> Mask:
        return np.greater(total(tile, these, tiles), 0)[tile]

    if len(work) == tiles:
        ways = [work.replace(workers=kit.workers)]
    else:
        large, ways = size * 4 * kit.workers >= highest(tile, size, tiles)[tile], []
        shares = _shares(tile, size, large, kit.workers, crowded)
        for n, share in enumerate(shares):
            new = np.logical_and.reduce([tile >= 0, *(on_tiles_with(share != other) for other in shares[:n])])
            ways.append(work.take(new, workers=share[new]))
        # A small box's quickest kernel may have passes that its tile needs for nothing else.
        if may_vary and (small := ~large & (work.r > 2)).any():
            ways.append(ways[0].replace(lean=small)[on_tiles_with(small)])
    # A method takes the planes of a box together only if they are all aligned alike.
    unlike = (size >= _LARGE_PLANE * work.a) & (work.sa % kit.period > 0) & (work.a <= _FEW_PLANES)
    if may_vary and unlike.any():
        unlike &= (work.extra == 0) & np.array([goal.may_scatter for goal in goals])[work.goal]
        box, plane = expand(np.where(unlike, work.a, 1) * on_tiles_with(unlike))
        at, out = work.at[box] + plane * work.sa[box], plane * work.b[box]
        ways.append(work.take(box, a=np.where(unlike, 1, work.a)[box], at=at, out=out, workers=kit.workers))
    return ways


def _shares(tile: Ints, size: Ints, large: Mask, workers: int, crowded: bool) -> Ints:
    """Rows of shares: workers of its own for each box, workers in proportion, and all for every large box."""
    tiles = int(tile[-1]) + 1
    on_tile = total(tile, size, tiles)[tile]
    if crowded:
        return ints(ceil_div(workers * size, on_tile))[None]
    fair = np.clip((2 * workers * size + on_tile) // (2 * on_tile), 1, workers)
    own = np.ones(len(tile), np.int64)
    for _ in range(workers - 1):
        slowest = least_of_each(tile, -(size * 64 // own))
        own[slowest[total(tile, own, tiles)[tile[slowest]] < workers]] += 1
    return np.array([own, fair, np.where(large, workers, 1)])


def _costed(parts: Parts, tools: list[Tool], spec: KernelSpec, trials: int) -> tuple[Parts, Ints]:
    """The parts of all trials on their workers, and each trial's cycles."""
    if not len(parts):
        return parts, np.zeros(trials, np.int64)
    turns, workers = int(parts.turn.max()) + 1, spec.workers
    parts = parts.replace(
        worker=workers_for(parts.tile * turns + parts.turn, parts.worker, parts.cycles, workers)
    )
    if any(regions := [tool.kind is Kind.REGIONS for tool in tools]):
        # A worker's regions become one vertex, whichever boxes they serve, so that it starts only once.
        _, vertex = classes(parts.tile, parts.turn, parts.worker, parts.tool, ints(parts.outputs == 1))
        order, setups = vertex.argsort(kind="stable"), ints([tool.setup for tool in tools])
        joins = ~starts(vertex[order]) & np.array(regions)[parts.tool[order]]
        parts = parts.take(order, joins=joins, cycles=parts.cycles[order] - joins * setups[parts.tool[order]])
    place = (parts.worker * turns + parts.turn) * trials + parts.tile
    loads = total(place, parts.cycles, workers * turns * trials).reshape(workers, turns, trials)
    return parts, spec.target.pass_cycles(loads.max(axis=0)).sum(axis=0)
