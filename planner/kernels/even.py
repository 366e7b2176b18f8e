"""Even filling: a tile's runs are laid end to end, and cut wherever a worker is full.

    runs     |-- end of a row --|------- a whole row -------|- start -|
    workers  |     0     |     1     |     2     |     3     |   4   |

A run that stays whole is reduced like any other box. The partials of one that is cut take a further pass,
unless they may be left for the exchange.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ...vertices.counting import ceil_div
from ..support.tables import Ints, Mask, expand, ints, offsets, total
from .addresses import StrayTargets, add_strays
from .chains import finish
from .choice import choose
from .jobs import Jobs
from .lower_bounds import kernel_lower_bound
from .openings import Openings
from .passes import Passes
from .run_line import RunLine, RunPieces
from .runs import pairs_well, partials_layout, takes_head
from .specs import NEVER, KernelSpec, per_double_word
from .strips import Strips
from .toolkit import RUN_KINDS, Tool, Toolkit, toolkit
from .work import Aim, Work, by_aim

_MOST_RUNS = 3  # for each worker; with more, whole runs fill the workers evenly enough
_TYPICAL_RUN = 64  # elements, at which vertices are compared
_TYPICAL_PIECES = 3  # of a run that is cut
_LEAST_RATE = 1e-3  # cycles for an element, so that a user's free vertex can still be shared
_PARTIALS, _RESULTS = range(2)  # the first two aims


@lru_cache(maxsize=512)
def _tool(kit: Toolkit) -> Tool | None:
    """The quickest vertex for pieces of runs, if they may be cut at all."""
    if kit.spec.lean:
        return None
    tools = [tool for tool in kit.merging if tool.kind in RUN_KINDS and (tool.align == 1 or takes_head(tool))]
    return min(tools, key=lambda tool: tool.cycles(1, _TYPICAL_RUN, 1), default=None)


def _grain(kit: Toolkit, tool: Tool) -> int:
    """Runs are cut at multiples of this: 16 bytes, which are whole steps of a vertex."""
    return max(tool.align, 2 * per_double_word(kit.spec.src))


def even_estimate(spec: KernelSpec, jobs: Jobs) -> Ints:
    """About the cycles of even filling for each job on a tile of its own, or `NEVER` where it gains nothing.

    It gains on runs that are misaligned, or that do not go evenly into the workers.
    """
    kit = toolkit(spec.unfinished)
    tool = _tool(kit)
    if tool is None or not Aim(toolkit(spec), 1).may_scatter:
        return np.full(len(jobs), NEVER)
    runs = jobs.a
    misaligned = jobs.sa % tool.align > 0
    uneven = (kit.workers % runs > 0) & (runs % kit.workers > 0)
    may_cut = jobs.are_runs & (jobs.r > 2 * per_double_word(spec.src))
    gains = may_cut & (runs > 1) & (runs <= _MOST_RUNS * kit.workers) & (misaligned | uneven)

    pieces = ceil_div(runs, kit.workers) + 1
    vertices = np.where(misaligned, 2 * pieces, pieces)  # each head takes one too
    line = tool.line
    slowest = vertices * (line.start + line.per_output) + line.per_element * runs * jobs.r / kit.workers
    second_pass = kernel_lower_bound(spec.later, _TYPICAL_PIECES, 1)
    return np.where(gains, ints(kit.pass_cycles(slowest) + second_pass), NEVER)


def fill_evenly(passes: Passes, work: Work, aims: Sequence[Aim], leave_cut_runs: bool) -> Work | None:
    """Adds the passes of the runs that are cut, and returns the other work on the tiles that are filled.

    With `leave_cut_runs`, a run that was to be finished leaves partials too, if it is cut into no more pieces
    than the aim of partials allows.
    """
    kit = aims[_PARTIALS].kit
    tool = _tool(kit)
    if tool is None or not work.are_runs.any():
        return None
    tiles = int(work.tile[-1]) + 1
    may_cut = _may_cut(tool, work, aims, leave_cut_runs)
    runs_on_tile = total(work.tile, np.where(may_cut, work.a, 0), tiles)[work.tile]
    fewest = 1 if leave_cut_runs else 2  # bands already cut a single run evenly
    filled = (runs_on_tile >= fewest) & (runs_on_tile <= _MOST_RUNS * kit.workers)
    if not filled.any():
        return None

    others = work[filled & ~may_cut]
    others = others.replace(workers=1, bundle=kit.workers * (1 + np.arange(len(others))))
    # A run that stays whole has the place of one vertex. What is quicker on a worker of its own may take
    # further passes or leave more rows, which the whole tile or the next stage would pay for.
    if leave_cut_runs:
        others = others.replace(lean=others.are_runs & (others.r <= _grain(kit, tool)))
    box, plane = expand(np.where(filled & may_cut, work.a, 0))
    runs = work.take(box, a=1, sa=0, out=plane, at=work.at[box] + plane * work.sa[box], workers=1)
    reserved = _first_pass_cycles(others, aims, tiles)
    pieces = _line(kit, tool, runs).pieces(reserved, same_budget=leave_cut_runs)
    runs = runs.replace(bundle=pieces.worker[pieces.lo == 0], lean=leave_cut_runs)

    is_cut = (np.bincount(pieces.run) > 1) | (runs.at % tool.align > 0)
    if is_cut.any():
        among_cut = np.cumsum(is_cut) - 1
        pieces = pieces.replace(run=among_cut[pieces.run])[is_cut[pieces.run]]
        _reduce_pieces(passes, tool, runs[is_cut], pieces, aims, leave_cut_runs)
    return Work.concat([others, runs[~is_cut]])


def _may_cut(tool: Tool, work: Work, aims: Sequence[Aim], leave_cut_runs: bool) -> Mask:
    """Which boxes are runs of a length that can be cut, whose results may lie apart from one another."""
    kit = aims[_PARTIALS].kit
    may_lie_apart = np.array([aim.may_scatter or (leave_cut_runs and not aim.kit.spec.dense) for aim in aims])
    right_length = (work.r > _grain(kit, tool)) & (work.r <= tool.variant.max_partials * kit.workers)
    these: Mask = work.are_runs & right_length & (may_lie_apart[work.aim] | (work.a == 1))
    return these


def _first_pass_cycles(work: Work, aims: Sequence[Aim], tiles: int) -> Ints:
    """For each tile, about the worker cycles that this work takes in the first pass."""
    tile_cycles = np.zeros(tiles, np.int64)
    for (kit, _), some in by_aim(work, aims):
        _, jobs = some.simplest(kit)
        chosen = choose(kit, jobs)
        has_pass = (chosen.total < NEVER) & ((some.r > 1) | (not kit.settled))
        tile_cycles += total(some.tile, np.where(has_pass, chosen.cycles, 0), tiles)
    return tile_cycles // aims[_PARTIALS].kit.spec.target.workers


def _line(kit: Toolkit, tool: Tool, runs: Work) -> RunLine:
    """The runs, with the cycles that `tool` and its vertex for heads take on them."""
    head = -runs.at % tool.align
    stray = tool.stray or tool
    head_vertices = head if tool.word > 1 else np.minimum(head, 1)
    start, rate = tool.line.start + tool.line.per_output, max(tool.line.per_element, _LEAST_RATE)
    grain = _grain(kit, tool)
    tail = (runs.r - head) % grain
    ragged = tool.cycles(1, grain + tail, 1) - tool.cycles(1, grain, 1) - rate * tail
    return RunLine(
        tile=runs.tile,
        head_cycles=ints(head_vertices * stray.cycles(stray.align, 1, stray.line.vector)),
        body=runs.r - head,
        tail_cycles=np.maximum(ragged, 0.0),
        start=start,
        rate=rate,
        grain=grain,
        workers=kit.workers,
    )


def _reduce_pieces(
    passes: Passes, tool: Tool, runs: Work, pieces: RunPieces, aims: Sequence[Aim], leave_cut_runs: bool
) -> None:
    """Adds the pass over the heads and pieces of these runs, and the passes that finish their partials."""
    kit, keep = aims[_PARTIALS]
    head = -runs.at % tool.align
    left = head + np.bincount(pieces.run)
    stops = (left <= keep) & ((runs.aim == _PARTIALS) | (leave_cut_runs & (runs.aim == _RESULTS)))
    at, pitch = partials_layout(tool, head, in_rows=pairs_well(tool, head, left) & ~stops)
    buffer, base = passes.allocate(kit, tool, runs.tile, runs.pass_index, at + left * pitch)

    run = pieces.run
    nth_partial = head[run] + offsets(run, np.ones_like(run))
    strips = Strips.of(
        len(pieces),
        tile=runs.tile[run],
        length=1,
        rows=pieces.hi - pieces.lo,
        worker=pieces.worker,
        src=runs.buffer[run],
        src_at=(runs.at + head)[run] + pieces.lo,
        dst=buffer[run],
        dst_at=(base + at)[run] + nth_partial * pitch[run],
    )
    passes.add(tool, strips)
    if (too_long := strips.rows > tool.variant.max_partials).any():
        passes.impossible.append((kit.spec, strips.tile[too_long]))
    if head.any():
        heads = Openings.of(
            len(runs), head=head, planes_each=1, band_at=at + head * pitch, dst_at=at, dst_sr=pitch
        )
        targets = StrayTargets.of(len(runs), buffer=buffer, base=base, worker=runs.bundle)
        add_strays(passes, tool, runs, heads, targets)

    partials = runs.replace(
        pass_index=1,
        workers=np.maximum(kit.workers // np.bincount(runs.tile)[runs.tile], 1),
        bundle=-kit.workers * (1 + np.arange(len(runs))),  # unlike those of all other work
        buffer=buffer,
        at=base + at,
        r=left,
        sr=pitch,
    )
    passes.results.append(partials.take(stops, aim=_PARTIALS))
    for number, aim in enumerate(aims):
        finish(passes, aim.kit.later, partials[~stops & (partials.aim == number)])
