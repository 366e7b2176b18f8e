"""The first stage of a program: the work on the tiles that hold the input."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from ...vertices.counting import Count, ceil_div, round_up
from ...vertices.dtypes import DType
from ...vertices.operations import TYPE_PAIRS
from ...vertices.specs import Kind
from ..kernels.calls import Calls, assign_workers, new_buffer
from ..kernels.copies import copy_into_rows, fills, shared_out
from ..kernels.specs import NEVER, KernelSpec, lanes
from ..kernels.tiles import KernelOptions, reduce_boxes
from ..layout.boxes import Boxes, deal
from ..layout.layouts import from_blocks, regular_blocks
from ..layout.problem import Problem
from ..layout.ranges import Ranges
from ..support.intervals import clusters, overlaps
from ..support.tables import Ints, Mask, classes, highest, offsets, total
from .decisions import Block, Start, UnsuitedError
from .folds import folded
from .partials import PartialMatrix, hold, hold_raw, stack_rows
from .placement import tiles_for_blocks
from .progress import Progress
from .regrouping import with_halo, with_phases
from .stacking import stacked
from .words import hold_words


def must_widen(problem: Problem) -> bool:
    """Whether no vertex makes partials of the input's type, so that it is first cast to float."""
    reduction = problem.reduction
    return (
        reduction.partials_type is DType.FLOAT
        and (reduction.dtype, DType.FLOAT) not in TYPE_PAIRS[reduction.op]
    )


def widening_cycles(problem: Problem, elements: Count, widen: bool = False) -> Count:
    """About what that cast takes on a tile with so many elements, if there is one."""
    target = problem.target
    if not (widen or must_widen(problem)):
        return 0
    casts = target.vertex_table.variants(Kind.CAST, None, problem.reduction.dtype, DType.FLOAT)
    share = elements // target.workers // 2 * 2
    return target.pass_cycles(np.min([cast.cycles(share) for cast in casts], axis=0)) if casts else 0


@lru_cache(maxsize=4)
def first_spec(problem: Problem, widen: bool = False) -> KernelSpec:
    """The spec for raw input."""
    src = DType.FLOAT if widen or must_widen(problem) else problem.reduction.dtype
    scatter = problem.destination.free or problem.scattered_result
    return KernelSpec.first(problem.reduction, problem.target, src, scatter, problem.workers)


def with_block(problem: Problem, block: Block | None) -> Problem:
    """The problem with the layout that the planner chose, if it had the choice."""
    if problem.layout is not None:
        return problem
    if block is None:
        raise ValueError("a plan for the layout free needs a block")
    reduction, wanted = problem.reduction, problem.wanted
    if block.width:
        tiles = tiles_for_blocks(
            problem, ceil_div(reduction.depth, block.rows), ceil_div(reduction.outputs, block.width)
        )
        layout = regular_blocks(reduction, tiles, block.rows, block.width, block.panel, block.turned)
        return replace(problem, layout=layout)
    if wanted is None:
        raise ValueError("a block of width 0 needs an output layout that names tiles")
    own, name = wanted.without_repeats(), "free: each output's inputs are on a tile that wants it"
    rows = np.full(len(own), reduction.depth)
    return replace(
        problem, layout=from_blocks(name, reduction, own, 0 * rows, rows, block.panel, block.turned)
    )


def begin(
    progress: Progress,
    start: Start,
    splits: tuple[int, ...] = (),
    rounds: int = 1,
    which: int = 0,
    under: int = NEVER,
) -> Progress | None:
    """`progress` after the first stage of round `which`, or `None` if raw input cannot travel as it lies.

    A search may say that the stage is only of use `under` so many cycles, and may then get `NoVertexError`.
    """
    problem, layout = progress.problem, progress.problem.layout
    assert layout is not None
    regroups = start.halo or start.phases
    if (regroups or start.fold) and (rounds > 1 or splits or start.widen or must_widen(problem)):
        raise UnsuitedError("a halo, phases or a fold need one round, one group, and input that is not cast")
    if regroups:
        return (with_halo if start.halo else with_phases)(progress, first_spec(problem), start, under)
    boxes = layout.boxes if start.keep == 0 else layout.rotated if start.rotate else layout.upright
    boxes = share_of_round(progress, boxes, rounds, which)
    if not len(boxes):
        return replace(progress, matrices=())
    buffers, passes = list(progress.builder.buffers), list[Calls]()
    spec = first_spec(problem, start.widen and problem.reduction.dtype is DType.HALF)
    if spec.src is not problem.reduction.dtype:
        calls, boxes = _widened(replace(spec, src=problem.reduction.dtype), boxes, buffers)
        passes.append(calls)
    if start.keep == 0:
        raw = hold_words(spec, boxes) if start.words else hold_raw(spec, boxes, problem.reduction.depth)
        return replace(progress.with_passes(passes, buffers), matrices=(raw,)) if raw else None

    if start.fold:
        passes, folds = folded(problem, spec, start.keep, buffers)
        return replace(progress, matrices=(folds,)).with_passes(passes, buffers)
    final = _settled(problem, boxes, start)
    more, partials, results = reduce_boxes(
        spec, boxes, final, buffers, KernelOptions(start.keep, start.lean, start.even, under=under)
    )
    passes += more
    if start.combine and len(partials):
        passes, partials = stacked(spec.later, passes, partials, buffers)
        final = _settled(problem, partials, start)
        more, partials, finished = reduce_boxes(
            spec.later, partials, final, buffers, KernelOptions(lean=start.lean)
        )
        passes, results = passes + more, Boxes.concat([results, finished])

    matrices: list[PartialMatrix | None] = []
    for group in _groups(partials, splits):
        matrix, calls = hold(spec.later, group, (), buffers) if len(group) else (None, Calls.of(0))
        matrices.append(matrix)
        passes = [*passes, calls]
    return replace(progress.with_results(results.runs()), matrices=tuple(matrices)).with_passes(
        passes, buffers
    )


def share_of_round(progress: Progress, boxes: Boxes, rounds: int, which: int) -> Boxes:
    """The parts of the boxes that round number `which` reduces. Pipelined rounds are as equal as may be."""
    problem = progress.problem
    assert problem.layout is not None
    grain = lanes(problem.reduction.dtype) if progress.pipelined else 8
    return deal(boxes, rounds, which, int(problem.layout.boxes.width.max()), grain)


def without_input(blank: Progress) -> Progress:
    """The program of a reduction that has no elements: the identity, or with `update` the old values."""
    problem = blank.problem
    reduction, buffers, wanted = problem.reduction, list(blank.builder.buffers), problem.wanted
    if not reduction.outputs:
        return blank
    if wanted is None:
        tiles = problem.tiles[np.argsort(-problem.room[problem.tiles], kind="stable")]
        share = round_up(ceil_div(reduction.outputs, len(tiles)), lanes(reduction.out_dtype))
        lo = np.arange(0, reduction.outputs, share)
        wanted = Ranges.of(len(lo), tile=tiles[: len(lo)], lo=lo, hi=np.append(lo[1:], reduction.outputs))
    dst = new_buffer(buffers, reduction.out_dtype)
    progress = blank.with_passes([], buffers)
    results = wanted.replace(buffer=dst, at=offsets(wanted.tile, wanted.size))
    progress = replace(progress, home=progress.home.with_runs(results))
    if reduction.update:
        return progress
    sizes = total(wanted.tile, wanted.size, problem.target.total_tiles)
    tile = np.flatnonzero(sizes)
    owner, lo, hi = shared_out(tile, 0 * tile, sizes[tile], problem.target.workers)
    calls = fills(first_spec(problem), reduction.out_dtype, tile[owner], dst, lo, hi - lo, np.arange(len(lo)))
    return progress.with_passes([assign_workers(calls, problem.target.workers)], buffers)


def group_depths(partials: Boxes, row: Ints) -> tuple[Ints, Ints]:
    """For boxes of one `row` each: each one's run of overlapping boxes, and each run's greatest depth."""
    member, first, _ = clusters(partials.out, partials.out + partials.width)
    return member, highest(member, row + 1, len(first))


def _groups(partials: Boxes, splits: tuple[int, ...]) -> list[Boxes]:
    if not splits or not len(partials):
        return [partials] * (len(splits) + 1)
    rows = partials.by_row()
    member, depth = group_depths(rows, stack_rows(rows.out, rows.out + rows.width))
    group = np.searchsorted(splits, depth)[member]
    return [rows[group == n] for n in range(len(splits) + 1)]


def _settled(problem: Problem, boxes: Boxes, start: Start) -> Mask:
    """Which boxes are finished where they lie. Old values are only where the result is wanted."""
    outputs, wanted = boxes.outputs, problem.wanted
    member, _, _ = clusters(outputs.lo, outputs.hi)
    alone: Mask = (np.bincount(member)[member] == 1) & (start.settle != "nowhere")
    if wanted is None or not alone.any() or (start.settle == "anywhere" and not problem.reduction.update):
        return alone
    index = np.flatnonzero(alone)
    box, want = overlaps(outputs.lo[index], outputs.hi[index], wanted.lo, wanted.hi)
    alone[index[box[wanted.tile[want] != boxes.tile[index[box]]]]] = False
    return alone


def _widened(spec: KernelSpec, boxes: Boxes, buffers: list[DType]) -> tuple[Calls, Boxes]:
    """A pass that casts each tile's input to float, and the same boxes in that copy."""
    first, source = classes(boxes.tile, boxes.buffer)
    ends = highest(source, boxes.address(boxes.depth - 1, boxes.width - 1) + 1, len(first))
    runs = Ranges.of(len(first), tile=boxes.tile[first], buffer=boxes.buffer[first], hi=ends)
    at = offsets(runs.tile, round_up(ends, lanes(spec.src)))
    dst = new_buffer(buffers, DType.FLOAT)
    casts = copy_into_rows(spec, runs, DType.FLOAT, dst, at, 0, runs.size)
    return casts, boxes.replace(buffer=dst, at=boxes.at + at[source])
