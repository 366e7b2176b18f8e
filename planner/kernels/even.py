"""Fills a tile's workers evenly with runs: all are laid end to end, and cut wherever a worker is full.

    runs     |-- end of a row --|------- a whole row -------|- start -|
    workers  |     0     |     1     |     2     |     3     |   4   |

A run that stays whole is reduced like any other box. The partials of one that is cut take a further pass,
unless they may be left for the exchange.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...vertices.counting import Count, ceil_div
from ...vertices.tile import WORD_BYTES
from ..support.tables import Ints, expand, ints, offsets, total
from .choice import choose
from .jobs import Jobs, Methods
from .lower_bounds import kernel_lower_bound
from .passes import Passes, Work
from .runs import layout, pairs_well, takes_head
from .specs import NEVER, KernelSpec, lanes
from .strips import Strips
from .toolkit import RUN_KINDS, Tool, Toolkit, toolkit
from .work_blocks import WorkBlocks, fill, least_budgets

_MOST_RUNS = 3  # for each worker; with more, whole runs fill the workers evenly enough


class Goal(NamedTuple):
    """A toolkit, and the rows that it may leave."""

    kit: Toolkit
    keep: int

    @property
    def may_scatter(self) -> bool:
        """Whether the outputs of a box may be left in pieces, each of which ends in a word of its own."""
        spec = self.kit.spec
        return not spec.dense and (spec.scatter or spec.goal.size >= WORD_BYTES)


class _Pieces(NamedTuple):
    """Each `worker` takes the elements `lo` to `hi` after the head of a `run`."""

    run: Ints
    worker: Ints
    lo: Ints
    hi: Ints


@lru_cache(maxsize=512)
def _tool(kit: Toolkit) -> Tool | None:
    """The quickest vertex for pieces of runs, if they may be cut at all."""
    tools = [tool for tool in kit.merging if tool.kind in RUN_KINDS and (tool.align == 1 or takes_head(tool))]
    return min(tools * (not kit.spec.lean), key=lambda t: t.cycles(1, 64, 1), default=None)


def even_estimate(spec: KernelSpec, jobs: Jobs) -> Ints:
    """About the cycles of each job on a tile of its own, or `NEVER` where other methods do as well.

    Those are at their worst on runs that are misaligned, or that do not go evenly into the workers.
    """
    kit, own = toolkit(spec.unfinished), toolkit(spec)
    if (tool := _tool(kit)) is None or not Goal(own, 1).may_scatter:
        return np.full(len(jobs), NEVER)
    a, odd, line = jobs.a, jobs.sa % tool.align > 0, tool.line
    able = (jobs.b == 1) & (jobs.sr == 1) & (jobs.extra == 0) & (jobs.r > 2 * lanes(spec.src))
    able &= (
        (a > 1) & (a <= _MOST_RUNS * kit.workers) & (odd | ((kit.workers % a > 0) & (a % kit.workers > 0)))
    )
    vertices = (ceil_div(a, kit.workers) + 1) * (1 + odd)
    first = vertices * (line.start + line.per_output) + line.per_element * a * jobs.r / kit.workers
    return np.where(able, ints(kit.pass_cycles(first) + kernel_lower_bound(spec.later, 3, 1)), NEVER)


def fill_evenly(passes: Passes, work: Work, goals: Sequence[Goal], ragged: bool) -> Work:
    """Adds the passes of the runs that are cut, and returns the other work on the tiles that have such runs.

    The first goal is that of partials. With `ragged`, every run that is cut into no more pieces than that
    goal allows joins it, even one that was to be finished.
    """
    kit, tiles = goals[0].kit, int(work.tile[-1]) + 1
    runs = (work.b == 1) & (work.sr == 1) & (work.extra == 0)
    if (tool := _tool(kit)) is None or not runs.any():
        return Work.of(0)
    grain = max(tool.align, 2 * lanes(kit.spec.src))
    apart = np.array([goal.may_scatter or (ragged and not goal.kit.spec.dense) for goal in goals])
    runs &= (
        (work.r > grain)
        & (work.r <= tool.variant.max_partials * kit.workers)
        & (apart[work.goal] | (work.a == 1))
    )
    count = total(work.tile, work.a * runs, tiles)[work.tile]
    suits = (count > 1 - ragged) & (count <= _MOST_RUNS * kit.workers)
    if not suits.any():
        return Work.of(0)

    rest, reserved = work[suits & ~runs].replace(workers=1), np.zeros(tiles)
    for n, goal in enumerate(goals):
        if len(some := rest[rest.goal == n]):
            first = choose(goal.kit, some.simplest(goal.kit)[1])
            cycles = first.cycles * (first.total < NEVER) * ((some.r > 1) | (not goal.kit.settled))
            reserved += total(some.tile, cycles, tiles) / kit.spec.target.workers
    box, plane = expand(work.a * (suits & runs))
    run = work[box]
    run = run.replace(a=1, sa=0, out=plane, at=run.at + plane * run.sa, workers=1)
    head = -run.at % tool.align
    pieces, head_worker = _cuts(kit, tool, run, grain, reserved, ragged)
    count = np.bincount(pieces.run)
    run, cut = run.replace(bundle=head_worker), (count > 1) | (head > 0)
    if cut.any():
        mine = _Pieces((np.cumsum(cut) - 1)[pieces.run], *pieces[1:])
        _reduce_pieces(
            passes, tool, run[cut], _Pieces(*(one[cut[pieces.run]] for one in mine)), goals, ragged
        )
    return Work.concat([rest.replace(bundle=kit.workers * (1 + np.arange(len(rest)))), run[~cut]])


def _cuts(
    kit: Toolkit, tool: Tool, run: Work, grain: int, reserved: Count, alike: bool
) -> tuple[_Pieces, Ints]:
    """Cuts runs between workers at multiples of `grain`. With `alike`, all tiles get the slowest's budget.

    The cycles that are `reserved` on each tile for other work come last on its line. Returns the pieces,
    and the worker on which each run begins.
    """
    head = -run.at % tool.align
    body = run.r - head
    units = ceil_div(body, grain)
    stray = tool.stray or tool
    head_vertices = head if tool.word > 1 else np.minimum(head, 1)
    head_cycles = head_vertices * stray.cycles(stray.align, 1, stray.line.vector)
    # Each run is three blocks: its head, its body, and after a tile's last run the reserved cycles.
    ends_tile = np.append(run.tile[1:] != run.tile[:-1], True)
    columns = np.stack([np.minimum(head, 1), units, np.where(ends_tile, ints(reserved[run.tile]), 0)], axis=1)
    per_unit = np.stack([head_cycles, max(tool.line.per_element, 1e-3) * body / units, np.ones(len(run))], 1)
    owner, part = np.nonzero(columns)
    setup = np.where(part == 1, tool.line.start + tool.line.per_output, 0.0)
    blocks = WorkBlocks(
        run.tile[owner], np.ones_like(owner), columns[owner, part], setup, 0 * setup, per_unit[owner, part]
    )
    idle = np.zeros((len(reserved), kit.workers), np.int64)
    budgets = least_budgets(blocks, idle)
    if alike:  # which makes fewer partials, and leaves some workers free
        budgets = np.full_like(budgets, budgets.max())
    pieces = fill(blocks, idle, budgets)
    block, worker, lo, hi = (column[part[pieces.block] == 1] for column in pieces)
    head_worker = np.zeros(len(run), np.int64)
    head_worker[owner[pieces.block[::-1]]] = pieces.worker[::-1]
    return _Pieces(owner[block], worker, lo * grain, np.minimum(hi * grain, body[owner[block]])), head_worker


def _reduce_pieces(
    passes: Passes, tool: Tool, run: Work, pieces: _Pieces, goals: Sequence[Goal], ragged: bool
) -> None:
    """Adds the pass over the pieces of these runs, and the passes that finish their partials."""
    (kit, keep), head, which = goals[0], -run.at % tool.align, pieces.run
    left = head + np.bincount(which)
    stops = (left <= keep) & ((run.goal == 0) | (ragged & (run.goal == 1)))
    at, pitch = layout(tool, head, pairs_well(tool, head, left) & ~stops)
    dst, base = passes.allocate(kit, tool, run.tile, run.turn, at + left * pitch)
    slot = head[which] + offsets(which, np.ones_like(which))
    strips = Strips.of(
        len(which), tile=run.tile[which], length=1, rows=pieces.hi - pieces.lo, worker=pieces.worker,
        src=run.buffer[which], src_at=(run.at + head)[which] + pieces.lo, dst=dst[which],
        dst_at=(base + at)[which] + slot * pitch[which],
    )  # fmt: skip
    passes.add(tool, strips)
    if (long := strips.rows > tool.variant.max_partials).any():
        passes.impossible.append((kit.spec, strips.tile[long]))
    if head.any():
        heads = Methods.of(len(run), head=head, per_a=1, dst_at=at, main_at=at + head * pitch, dst_r=pitch)
        passes.strays(tool, run.replace(other=dst, other_at=base), heads)
    share = np.maximum(kit.workers // np.bincount(run.tile)[run.tile], 1)
    bundle = -kit.workers * (1 + np.arange(len(run)))  # unlike those of all other work
    run = run.replace(turn=1, workers=share, bundle=bundle, buffer=dst, at=base + at, r=left, sr=pitch)
    passes.results.append(run[stops].replace(goal=0))
    for n, goal in enumerate(goals):
        passes.reduce(goal.kit.later, run[~stops & (run.goal == n)], fresh=False)
