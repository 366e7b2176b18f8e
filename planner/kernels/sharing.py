"""The ways in which the boxes of a tile may share its workers.

Three rules give each box a number of workers. For runs there is a fourth way, which fills the workers evenly:
all runs are laid end to end, and cut wherever a worker is full.

    runs     |-- end of a row --|------- a whole row -------|- start -|
    workers  |     0     |     1     |     2     |     3     |   4   |
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from ...vertices.counting import Count, ceil_div
from ..support.tables import Ints, Mask, expand, highest, ints, least_of_each, offsets, total
from .choice import choose
from .jobs import Methods
from .passes import Passes, Work
from .runs import layout, pairs_well, takes_head
from .specs import lanes
from .strips import Strips
from .toolkit import RUN_KINDS, Tool, Toolkit

_MOST_RUNS = 3  # for each worker; with more, whole runs fill the workers evenly enough
_BUDGETS = 8  # that are tried for each tile

Use = tuple[Toolkit, int]
"""A toolkit, and the rows that it may leave."""


def reduce_in_every_way(
    passes: Passes, work: Work, owner: Ints, uses: Sequence[Use], crowded: bool, even: bool
) -> int:
    """Adds the passes of a copy of the tiles for each way, and returns the number of ways.

    `owner` tells which of `uses` is each row's. Tiles that are `crowded` with boxes balance themselves.
    """
    tiles, workers = int(work.tile[-1]) + 1, uses[0][0].workers
    shares = _shares(work.tile, work.a * work.b * (work.r + work.extra), tiles, workers, crowded)
    # A way that gives a tile the same shares as an earlier one is left out there.
    new = [np.ones(tiles, bool) for _ in shares]
    for earlier, later in combinations(range(len(shares)), 2):
        new[later] &= total(work.tile, shares[later] != shares[earlier], tiles) > 0
    way, row = np.nonzero(np.array(new)[:, work.tile])
    trials = work[row].replace(tile=work.tile[row] + way * tiles, workers=shares[way, row])
    trials, owners = trials.replace(bundle=workers * (1 + np.arange(len(row)))), owner[row]
    if not crowded:
        rest, whose = _fill_evenly(
            passes, work.replace(tile=work.tile + len(shares) * tiles), owner, uses, even
        )
        trials, owners = Work.concat([trials, rest]), np.append(owners, whose)
    for n, (kit, keep) in enumerate(uses):
        passes.reduce(kit, trials[owners == n], keep)
    return len(shares) + 1


def _shares(tile: Ints, size: Ints, tiles: int, workers: int, crowded: bool) -> Ints:
    """Rows of shares: workers of its own for each box, workers in proportion, and all for every large box."""
    if len(tile) == tiles:
        return np.full((1, tiles), workers)
    on_tile = total(tile, size, tiles)[tile]
    if crowded:
        return ints(ceil_div(workers * size, on_tile))[None]
    fair = np.clip((2 * workers * size + on_tile) // (2 * on_tile), 1, workers)
    own = np.ones(len(tile), np.int64)
    for _ in range(workers - 1):
        slowest = least_of_each(tile, -(size * 64 // own))
        own[slowest[total(tile, own, tiles)[tile[slowest]] < workers]] += 1
    large = size * 4 * workers >= highest(tile, size, tiles)[tile]
    return np.array([own, fair, np.where(large, workers, 1)])


def _band_tool(kit: Toolkit) -> Tool | None:
    """The quickest tool for a band of a run."""
    tools = [tool for tool in kit.merging if tool.kind in RUN_KINDS and (tool.align == 1 or takes_head(tool))]
    return (
        None
        if kit.as_released or kit.spec.lean
        else min(tools, key=lambda one: one.cycles(1, 64, 1), default=None)
    )


def _fill_evenly(
    passes: Passes, work: Work, owner: Ints, uses: Sequence[Use], even: bool
) -> tuple[Work, Ints]:
    """Adds the passes of the runs that are cut. Returns the work that remains on those tiles, and its owners.

    A run that is cut leaves its result in a word of its own, which not every spec allows.
    """
    tool, workers, tiles = _band_tool(uses[0][0]), uses[0][0].workers, int(work.tile[-1]) + 1
    runs = (work.b == 1) & (work.sr == 1) & (work.extra == 0)
    if tool is None or not runs.any():
        return Work.of(0), owner[:0]
    grain = max(tool.align, 2 * lanes(tool.variant.src))
    apart = np.array(
        [not kit.spec.dense and (even or kit.spec.scatter or kit.spec.goal.size >= 4) for kit, _ in uses]
    )
    runs &= (work.r > grain) & (work.r <= tool.variant.max_partials) & (apart[owner] | (work.a == 1))
    count = total(work.tile, work.a * runs, tiles)[work.tile]
    suits = (count > 1 - even) & (count <= _MOST_RUNS * workers)
    if not suits.any():
        return Work.of(0), owner[:0]
    rest, rest_owner, reserved = work[suits & ~runs].replace(workers=1), owner[suits & ~runs], np.zeros(tiles)
    for n, (kit, _) in enumerate(uses):
        if len(some := rest[rest_owner == n]):
            cycles = choose(kit, some.simplest(kit)[1]).cycles * ((some.r > 1) | (not kit.settled))
            reserved += total(some.tile, cycles, tiles) / workers

    box, plane = expand(work.a * (suits & runs))
    run, owner = work[box], owner[box]
    run = run.replace(a=1, sa=0, out=plane, at=run.at + plane * run.sa, workers=1)
    head = -run.at % tool.align
    which, worker, lo, hi = _cuts(tool, run, head, grain, reserved, workers)
    pieces = np.bincount(which)
    first = np.cumsum(pieces) - pieces
    run, cut = run.replace(bundle=worker[first]), (pieces > 1) | (head > 0)
    rest = rest.replace(bundle=workers * (1 + np.arange(len(rest))))
    if cut.any():
        _reduce_bands(passes, tool, run, cut, (which, worker, lo, hi), owner, uses)
    return Work.concat([rest, run[~cut]]), np.append(rest_owner, owner[~cut])


def _cuts(
    tool: Tool, run: Work, head: Ints, grain: int, reserved: Count, workers: int
) -> tuple[Ints, Ints, Ints, Ints]:
    """The pieces (run, worker, start, end) that fill workers in turn, up to the best of a few budgets.

    Runs lie on a line of cycles, each after its head and a vertex's start. `reserved` cycles end each tile.
    """
    body, rate = run.r - head, max(tool.line.per_element, 1e-3)
    start, stray = tool.line.start + tool.line.per_output, tool.stray or tool
    before = start + np.where(tool.word > 1, head, head > 0) * stray.cycles(stray.align, 1, stray.line.vector)
    ends = np.cumsum(before + rate * body)
    begins, first = np.append(0, ends), np.flatnonzero(np.diff(run.tile, prepend=-1))
    stop, spare = np.append(first[1:], len(run)), reserved[run.tile[first]]
    least = (begins[stop] - begins[first] + spare) / workers
    budget = least + np.linspace(0, 1, _BUDGETS)[:, None] * (before.max() + start + rate * grain)
    before, body = np.append(before, 0), np.append(body, 1)
    index, done = [first + np.zeros_like(budget, np.int64)], [np.zeros_like(budget, np.int64)]

    def position(run: Ints, done: Ints) -> Count:
        """A worker that goes on in the middle of a run starts a vertex of its own."""
        return begins[run] + (done > 0) * (before[run] + rate * done - start)

    for _ in range(workers - 1):
        end = position(index[-1], done[-1]) + budget
        at = np.clip(np.searchsorted(ends, end + 1e-6, "right"), index[-1], stop)
        fits = np.minimum((end - begins[at] - before[at]) / rate + 1e-6, body[at] - 1) // grain * grain
        done.append(np.maximum(ints(fits), done[-1] * (at == index[-1])) * (at < stop))
        index.append(at)
    way = np.maximum(budget, begins[stop] - position(index[-1], done[-1]) + spare).argmin(axis=0)
    elements = np.cumsum(body) - body
    cuts = (elements[np.array(index)] + np.array(done))[:, way, np.arange(len(first))].T.ravel()
    edges = np.union1d(cuts, elements)
    which = np.searchsorted(elements, edges[:-1], "right") - 1
    worker = (np.searchsorted(cuts, edges[:-1], "right") - 1) % workers
    return which, worker, edges[:-1] - elements[which], edges[1:] - elements[which]


def _reduce_bands(
    passes: Passes, tool: Tool, run: Work, cut: Mask, pieces: Sequence[Ints], owner: Ints, uses: Sequence[Use]
) -> None:
    """Adds the pass over the pieces of the runs that are `cut`, and the passes that finish their partials."""
    which, worker, lo, hi = (column[cut[pieces[0]]] for column in pieces)
    run, owner, which = run[cut], owner[cut], (np.cumsum(cut) - 1)[which]
    kit, head = uses[0][0], -run.at % tool.align
    left = head + np.bincount(which)
    stops = left <= ints([keep for _, keep in uses])[owner]
    stops &= np.array([one.spec.out is None for one, _ in uses])[owner]
    at, pitch = layout(tool, head, pairs_well(tool, head, left) & ~stops)
    dst, base = passes.allocate(kit, tool, run.tile, run.turn, at + left * pitch)
    slot = head[which] + offsets(which, np.ones_like(which))
    strips = Strips.of(
        len(which), tile=run.tile[which], length=1, rows=hi - lo, worker=worker, src=run.buffer[which],
        src_at=(run.at + head)[which] + lo, dst=dst[which], dst_at=(base + at)[which] + slot * pitch[which],
    )  # fmt: skip
    passes.add(tool, strips)
    if head.any():
        heads = Methods.of(len(run), head=head, per_a=1, dst_at=at, main_at=at + head * pitch, dst_r=pitch)
        passes.strays(tool, run.replace(other=dst, other_at=base), heads)
    share = np.maximum(kit.workers // np.bincount(run.tile)[run.tile], 1)
    bundle = kit.workers * (len(run) + np.arange(len(run)) + (1 << 20))
    run = run.replace(turn=1, workers=share, bundle=bundle, buffer=dst, at=base + at, r=left, sr=pitch)
    passes.results.append(run[stops])
    for n, (one, _) in enumerate(uses):
        passes.reduce(one.later, run[~stops & (owner == n)], fresh=False)
