"""The input of a program: its layout, the spec of the kernels that read it, and any cast before those."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from ...vertices.counting import Count, ceil_div, round_up
from ...vertices.dtypes import DType
from ...vertices.operations import TYPE_PAIRS
from ...vertices.specs import Kind
from ..builder.builder import Builder
from ..kernels.copies import copy_into_rows
from ..kernels.specs import KernelSpec, per_double_word
from ..layout.blocks import Blocks
from ..layout.boxes import Boxes
from ..layout.problem import Problem
from ..layout.ranges import Ranges
from ..support.tables import classes, highest, offsets
from .decisions import Block
from .placement import tiles_for_blocks
from .progress import Progress
from .unsuited import UnsuitedError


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
    """The spec of the kernels that read the input, after any cast to float."""
    src = DType.FLOAT if widen or must_widen(problem) else problem.reduction.dtype
    scatter = problem.destination.free or problem.scattered_result
    spec = KernelSpec.first(problem.reduction, problem.target, src, scatter, problem.workers)
    return replace(spec, byte_price=problem.byte_price) if problem.byte_price else spec


def with_block(problem: Problem, block: Block | None) -> Problem:
    """The problem with the layout that the planner chose, if it had the choice."""
    if problem.layout is not None:
        return problem
    if block is None:
        raise ValueError("a plan for the layout free needs a block")
    reduction = problem.reduction
    blocks = Blocks(block.rows, block.width, block.panel, block.turned)
    if block.width:
        bands, pieces = ceil_div(reduction.depth, block.rows), ceil_div(reduction.outputs, block.width)
        tiles = tiles_for_blocks(problem, bands, pieces)
        if bands * pieces > len(tiles):
            needed = f"need {bands * pieces} tiles, and there are {len(tiles)}"
            raise UnsuitedError(f"blocks of {block.rows} by {block.width} {needed}")
        blocks = replace(blocks, tiles=tuple(tiles[: bands * pieces].tolist()))
    return replace(problem, layout=blocks.as_chosen(reduction, problem.wanted))


def readable(progress: Progress, boxes: Boxes, widen: bool = False) -> tuple[Builder, KernelSpec, Boxes]:
    """Adds the pass that casts boxes of the input to float, if they must be, or are half and are to `widen`.

    Returns the spec of the kernels that read them, and the boxes that those read.
    """
    problem, dtype = progress.problem, progress.problem.reduction.dtype
    spec = first_spec(problem, widen and dtype is DType.HALF)
    if spec.src is dtype:
        return progress.builder, spec, boxes
    # Each tile casts each of its buffers as a whole, as far as the boxes reach.
    builder, dst = progress.builder.with_buffer(DType.FLOAT)
    first, source = classes(boxes.tile, boxes.buffer)
    ends = highest(source, boxes.address(boxes.depth - 1, boxes.width - 1) + 1, len(first))
    runs = Ranges.of(len(first), tile=boxes.tile[first], buffer=boxes.buffer[first], hi=ends)
    at = offsets(runs.tile, round_up(ends, per_double_word(dtype)))
    casts = copy_into_rows(replace(spec, src=dtype), runs, DType.FLOAT, dst, at, 0, runs.size)
    return builder.with_passes([casts]), spec, boxes.replace(buffer=dst, at=boxes.at + at[source])
