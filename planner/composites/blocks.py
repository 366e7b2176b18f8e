"""The layouts that are tried for a composite whose layout is free."""

import math
from dataclasses import replace

from ...vertices.counting import ceil_div, round_up
from ...vertices.specs import COLUMN_BYTES
from ..layout.problem import Problem
from ..lowering.decisions import Block
from ..lowering.first_stage import with_block
from ..problem.reduction import Reduction
from .reductions import ANYWHERE


def blocks_for(problem: Problem) -> list[Block | None]:
    """Whole sets on each tile, or each set on as many tiles as pays, or as there are."""
    if problem.layout:  # there is nothing to choose
        return [None]
    if not (tiles := len(problem.tiles)):
        return []
    reduction = problem.reduction
    depth, sets, lanes = (
        reduction.depth,
        math.prod(reduction.reduced_shape),
        COLUMN_BYTES // reduction.dtype.size,
    )
    width = ceil_div(sets, tiles)
    blocks: list[Block | None] = [Block(depth, width, 1)]
    if width >= lanes:  # short sets are quicker as columns
        blocks.append(Block(depth, round_up(width, lanes), round_up(width, lanes)))
    # A few sets do not share out evenly, so groups of them may also be cut across two or four tiles.
    for width in sorted({1, *(ceil_div(sets, max(tiles // bands, 1)) for bands in (2, 4))}):
        most = tiles // ceil_div(sets, width)
        # A tile's work falls with the number of bands, and the numbers that it gathers rise with it.
        for bands in sorted({most, min(most, math.isqrt(depth)), min(most, math.isqrt(depth) // 2)} - {0}):
            if (rows := round_up(ceil_div(depth, bands), lanes)) < depth:
                blocks.append(Block(rows, width, 1))
    return list(dict.fromkeys(blocks))


def settled(problem: Problem, block: Block | None) -> Problem:
    """The problem with the layout that the planner chose, if it had the choice."""
    if problem.layout:
        return problem
    whole, tiles = problem.reduction, replace(problem.constraints, use_tiles=tuple(problem.tiles.tolist()))
    plain = Reduction(whole.shape, whole.axes, dtype=whole.dtype)
    chosen = with_block(replace(problem, reduction=plain, destination=ANYWHERE, constraints=tiles), block)
    return replace(problem, layout=chosen.layout)
