"""The program of a reduction whose input has no elements."""

from dataclasses import replace

import numpy as np

from ...vertices.counting import ceil_div, round_up
from ..kernels.calls import assign_workers
from ..kernels.copies import fills, shared_out
from ..kernels.specs import per_double_word
from ..layout.problem import Problem
from ..layout.ranges import Ranges
from ..support.tables import offsets, total
from .first_stage import first_spec
from .progress import Progress


def without_input(blank: Progress) -> Progress:
    """A whole reduction that has no elements. It gives the identity, or with `update` the old values."""
    problem, reduction = blank.problem, blank.problem.reduction
    if not reduction.outputs:
        return blank
    wanted = _even_shares(problem) if problem.wanted is None else problem.wanted
    builder, dst = blank.builder.with_buffer(reduction.out_dtype)
    if not reduction.update:
        sizes = total(wanted.tile, wanted.size, problem.target.total_tiles)
        tiles, spec = np.flatnonzero(sizes), first_spec(problem)
        owner, lo, hi = shared_out(tiles, np.zeros_like(tiles), sizes[tiles], spec.workers)
        calls = fills(spec, reduction.out_dtype, tiles[owner], dst, lo, hi - lo, np.arange(len(lo)))
        builder = builder.with_passes([assign_workers(calls, spec.workers)])
    results = wanted.replace(buffer=dst, at=offsets(wanted.tile, wanted.size))
    return replace(blank, builder=builder, home=blank.home.with_runs(results))


def _even_shares(problem: Problem) -> Ranges:
    """The outputs spread over the tiles, those with the most room first."""
    outputs = problem.reduction.outputs
    tiles = problem.tiles[np.argsort(-problem.room[problem.tiles], kind="stable")]
    share = round_up(ceil_div(outputs, len(tiles)), per_double_word(problem.reduction.out_dtype))
    lo = np.arange(0, outputs, share)
    return Ranges.of(len(lo), tile=tiles[: len(lo)], lo=lo, hi=np.append(lo[1:], outputs))
