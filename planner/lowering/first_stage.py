"""The first stage of a program: the work on the tiles that hold the input."""

from dataclasses import replace

import numpy as np

from ...vertices.casts import cast_cycles
from ...vertices.counting import Count, ceil_div, round_up
from ...vertices.dtypes import DType
from ...vertices.operations import TYPE_PAIRS
from ..kernels.calls import Calls, assign_workers, new_buffer
from ..kernels.copies import copy_into_rows, fills, shared_out
from ..kernels.specs import KernelSpec, lanes
from ..kernels.tiles import reduce_boxes
from ..layout.boxes import Boxes, deal
from ..layout.layouts import from_blocks, regular_blocks
from ..layout.problem import Problem
from ..layout.ranges import Ranges
from ..support.intervals import clusters, overlaps
from ..support.tables import Ints, Mask, highest, least_of_each, offsets, total
from .builder import ProgramBuilder
from .decisions import Block, Start
from .partials import PartialMatrix, hold, hold_raw, stack_rows


def must_widen(problem: Problem) -> bool:
    """Whether no vertex makes partials of the input's type, so that it is first cast to float."""
    reduction = problem.reduction
    return (
        reduction.dtype is DType.HALF
        and (DType.HALF, reduction.partials_type) not in TYPE_PAIRS[reduction.op]
    )


def widening_cycles(problem: Problem, elements: Count, widen: bool = False) -> Count:
    """About what that cast takes on a tile with so many elements, if there is one."""
    target = problem.target
    if not (widen or must_widen(problem)):
        return 0
    share = cast_cycles(DType.HALF, DType.FLOAT, elements // target.workers // 2 * 2, target.tile)
    return target.launch_cycles + target.workers * share


def first_recipe(problem: Problem, widen: bool = False) -> KernelSpec:
    """The spec for raw input."""
    src = DType.FLOAT if widen or must_widen(problem) else problem.reduction.dtype
    return KernelSpec.first(
        problem.reduction, problem.target, src, scatter=problem.destination.free or problem.scattered_result
    )


def with_block(problem: Problem, block: Block | None) -> Problem:
    """The problem with the layout that the planner chose, if it had the choice."""
    if problem.layout is not None:
        return problem
    if block is None:
        raise ValueError("a plan for the layout free needs a block")
    reduction, wanted = problem.reduction, problem.wanted
    if block.width:
        per_tile = isinstance(problem.constraints.max_temp_bytes, tuple)
        tiles = problem.tiles[np.argsort(-problem.room[problem.tiles] * per_tile, kind="stable")]
        return replace(
            problem,
            layout=regular_blocks(reduction, tiles, block.rows, block.width, block.panel, block.turned),
        )
    if wanted is None:
        raise ValueError("a block of width 0 needs an output layout that names tiles")
    wanted = wanted[np.argsort(wanted.lo, kind="stable")]
    own = wanted.replace(lo=np.maximum(wanted.lo, np.append(0, np.maximum.accumulate(wanted.hi)[:-1])))
    own, name = own[own.size > 0], "free: each output's inputs are on a tile that wants it"
    rows = np.full(len(own), reduction.depth)
    return replace(
        problem, layout=from_blocks(name, reduction, own, 0 * rows, rows, block.panel, block.turned)
    )


def begin(
    builder: ProgramBuilder, start: Start, splits: tuple[int, ...] = (), rounds: int = 1, which: int = 0
) -> ProgramBuilder | None:
    """`builder` after the first stage of round `which`, or `None` if raw input cannot travel as it lies."""
    problem, layout = builder.problem, builder.problem.layout
    assert layout is not None
    boxes = layout.boxes if start.keep == 0 else layout.rotated if start.rotate else layout.upright
    boxes = deal(boxes, rounds, which, widest=int(layout.boxes.width.max()))
    if not len(boxes):
        return replace(builder, matrices=())
    buffers, passes = list(builder.buffers), list[Calls]()
    spec = first_recipe(problem, start.widen and problem.reduction.dtype is DType.HALF)
    if spec.src is not problem.reduction.dtype:
        calls, boxes = _widened(replace(spec, src=problem.reduction.dtype), boxes, buffers)
        passes.append(calls)
    if start.keep == 0:
        raw = hold_raw(spec, boxes, problem.reduction.depth)
        return replace(builder.with_passes(passes, buffers), matrices=(raw,)) if raw else None

    final = _settled(problem, boxes, start)
    more, partials, results = reduce_boxes(spec, boxes, final, buffers, start.keep, start.lean)
    passes += more
    if start.combine and len(partials):
        calls, partials = _stacked(spec.later, partials, buffers)
        final = _settled(problem, partials, start)
        more, partials, finished = reduce_boxes(spec.later, partials, final, buffers, 1, start.lean)
        passes, results = [*passes, calls, *more], Boxes.concat([results, finished])

    matrices: list[PartialMatrix | None] = []
    for group in _groups(partials, splits):
        matrix, calls = hold(spec.later, group, (), buffers) if len(group) else (None, Calls.of(0))
        matrices.append(matrix)
        passes.append(calls)
    runs = results.runs()
    home = runs if problem.wanted is None else runs.within(problem.wanted)
    away = [builder.away] if problem.wanted is None else [builder.away, runs]
    builder = replace(
        builder, matrices=tuple(matrices), home=Ranges.concat([builder.home, home]), away=Ranges.concat(away)
    )
    return builder.with_passes(passes, buffers)


def without_input(problem: Problem) -> ProgramBuilder:
    """The program of a reduction that has no elements: the identity, or with `update` the old values."""
    reduction, buffers, wanted = problem.reduction, [problem.reduction.dtype], problem.wanted
    if not reduction.outputs:
        return ProgramBuilder(problem, tuple(buffers))
    if wanted is None:
        tiles = problem.tiles[np.argsort(-problem.room[problem.tiles], kind="stable")]
        share = round_up(ceil_div(reduction.outputs, len(tiles)), lanes(reduction.out_dtype))
        lo = np.arange(0, reduction.outputs, share)
        wanted = Ranges.of(len(lo), tile=tiles[: len(lo)], lo=lo, hi=np.append(lo[1:], reduction.outputs))
    dst = new_buffer(buffers, reduction.out_dtype)
    builder = ProgramBuilder(
        problem, tuple(buffers), home=wanted.replace(buffer=dst, at=offsets(wanted.tile, wanted.size))
    )
    if reduction.update:
        return builder
    sizes = total(wanted.tile, wanted.size, problem.target.total_tiles)
    tile = np.flatnonzero(sizes)
    owner, lo, hi = shared_out(tile, 0 * tile, sizes[tile], problem.target.workers)
    calls = fills(
        first_recipe(problem), reduction.out_dtype, tile[owner], dst, lo, hi - lo, np.arange(len(lo))
    )
    return builder.with_passes([assign_workers(calls, problem.target.workers)], buffers)


def group_depths(partials: Boxes) -> tuple[Ints, Ints]:
    """For boxes of one row: each one's run of overlapping boxes, and each run's greatest depth."""
    lo, hi = partials.out, partials.out + partials.width
    member, first, _ = clusters(lo, hi)
    return member, highest(member, stack_rows(lo, hi) + 1, len(first))


def _groups(partials: Boxes, splits: tuple[int, ...]) -> list[Boxes]:
    if not splits or not len(partials):
        return [partials] * (len(splits) + 1)
    rows = partials.by_row()
    member, depth = group_depths(rows)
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
    ends = highest(boxes.tile, boxes.address(boxes.depth - 1, boxes.width - 1) + 1, int(boxes.tile.max()) + 1)
    tile, dst = np.flatnonzero(ends), new_buffer(buffers, DType.FLOAT)
    runs = Ranges.of(len(tile), tile=tile, hi=ends[tile])
    return copy_into_rows(spec, runs, DType.FLOAT, dst, 0 * tile, 0, runs.size), boxes.replace(buffer=dst)


def _stacked(spec: KernelSpec, partials: Boxes, buffers: list[DType]) -> tuple[Calls, Boxes]:
    """A pass that copies a tile's rows that share outputs into one box, and all the boxes after it."""
    rows = partials.by_row()
    member, _, _ = clusters(*rows.outputs.keyed())
    shared = np.bincount(member)[member] > 1
    if not shared.any():
        return Calls.of(0), rows
    runs = rows[shared].runs()
    member, lo, hi = clusters(*runs.keyed())
    top = runs[least_of_each(member, runs.lo)]
    pitch, depth, dst = (
        round_up(hi - lo, lanes(spec.src)),
        np.bincount(member),
        new_buffer(buffers, spec.src),
    )
    at = offsets(top.tile, pitch * depth)
    row = at[member] + offsets(member, pitch[member])
    calls = copy_into_rows(spec, runs, spec.src, dst, row, runs.lo - top.lo[member], (hi - lo)[member])
    stacks = Boxes.of(len(at), tile=top.tile, buffer=dst, at=at, out=top.lo, r=depth, b=hi - lo, sr=pitch)
    return calls, Boxes.concat([rows[~shared], stacks.tidied()])
