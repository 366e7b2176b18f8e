"""Which halos and phases are worth building, each with a lower bound on the cycles of its plans."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...vertices.counting import Count, ceil_div, round_up
from ..kernels.lower_bounds import copy_lower_bound, kernel_lower_bound, least_pass
from ..kernels.specs import lanes, per_word
from ..layout.layouts import innermost_run
from ..lowering.decisions import Halo, Phases, Start
from ..lowering.first_stage import first_spec, must_widen
from ..lowering.regrouping import halo_chunks, halo_shares, planes_of, word_runs
from ..lowering.shifts import LONGEST_RUN
from ..support.tables import Ints, total, unique
from .arcs import States
from .lower_bounds import rest_bound
from .space import SearchSpace

Offers = Iterator[tuple[Start, float]]
"""Starts, each with a lower bound on the cycles of its plans."""


def _planes(space: SearchSpace, word: int, nested: bool) -> tuple[int, int, int] | None:
    """The tensor as (planes, rows, columns), if its raw input can be regrouped."""
    problem = space.problem
    if space.rounds > 1 or problem.reduction.depth == 1 or must_widen(problem):
        return None
    return planes_of(problem, word, nested)


def halos(space: SearchSpace, limit: int, raw_travels: bool) -> Offers:
    """Tiles take the planes that they want, those that begin on them, or an even share.

    Those that are plainly over `limit` are left out.
    """
    if not (shape := _planes(space, per_word(space.problem.reduction.dtype), nested=True)):
        return
    planes, rows, columns = shape
    problem, target, spec = space.problem, space.problem.target, first_spec(space.problem)
    even, word = ceil_div(planes, space.tiles), per_word(spec.src)
    if rows > space.fan_in or target.sync_cycles + kernel_lower_bound(spec, rows, even * columns) > limit:
        return
    grains = sorted({size // math.gcd(size, rows * columns) for size in (word, lanes(spec.src))})
    tried = [Halo(grain=grain, wanted=True) for grain in grains if problem.wanted is not None]
    if problem.wanted is None or not problem.reduction.update:
        tried += [Halo(grain=grain) for grain in grains]
        tried += [Halo(planes=n) for n in sorted({even, round_up(even, grains[0])}) if not raw_travels]
    run, _ = innermost_run(problem.reduction)
    seen = set[bytes]()
    for halo in tried:
        shares = halo_shares(problem, halo)
        most = int(np.bincount(shares.tile, shares.size).max())
        compute = float(kernel_lower_bound(spec, rows, most * columns))
        copy = 0 if halo.wanted or problem.wanted is None else target.sync_cycles
        if target.sync_cycles + compute + copy > limit:
            continue
        chunks = {0, round_up(ceil_div(most, target.workers), halo.grain) * (grains[-1] > 1)}
        for one in (replace(halo, chunk=chunk) for chunk in sorted(chunks)):
            local, fetched = halo_chunks(problem, one)
            if (
                len(fetched)
                and (key := bytes([one.wanted]) + local.data.tobytes() + fetched.data.tobytes()) not in seen
            ):
                seen.add(key)
                moving = target.fabric.cycles(
                    total(fetched.tile, fetched.size, target.total_tiles).max() * spec.src.size
                )
                yield Start(halo=one), moving + compute + copy
                if 1 < run <= LONGEST_RUN and not (copy or problem.reduction.update or one.chunk):
                    merging = kernel_lower_bound(spec.later, run, most * columns * run)
                    yield (
                        Start(halo=one, shift=True),
                        moving + max(compute, least_pass(spec) + float(merging)),
                    )


def phases(space: SearchSpace, combine: bool) -> Offers:
    """For each number of pieces, all rows on one tile, or as many bands as the tiles allow."""
    problem, spec = space.problem, first_spec(space.problem)
    planes, rows, columns = _planes(space, 1, nested=False) or (1, 1, 1)
    word, share = per_word(spec.src), space.tiles // planes
    if not share or columns == 1:
        return
    widths = np.unique(ceil_div(columns, np.arange(1, min(share, columns) + 1)))
    widths = np.union1d(widths, np.minimum(round_up(widths + word - 1, lanes(spec.src)) - word + 1, columns))
    banded = ceil_div(rows, share // ceil_div(columns, widths))
    width = np.append(widths, widths[banded < rows])
    factor = np.append(np.full(len(widths), rows), banded[banded < rows])
    runs = word_runs(problem)
    usable = (factor <= space.fan_in) & (factor > 1) & ((factor < rows) | combine)
    usable &= (len(runs) == 1) | (
        planes * rows * ceil_div(columns, width) + len(runs) <= problem.effort.phase_pieces
    )
    period = word // math.gcd(word, columns, *unique((runs.at - runs.lo) % word).tolist())
    factor, width = factor[usable], width[usable]
    if not usable.any():
        return
    bound = np.asarray(_phase_bounds(space, (planes, rows, columns), period, factor, width, combine))
    for n in bound.argsort(kind="stable")[: problem.effort.regroupings + 1].tolist():
        yield Start(combine=combine, phases=Phases(int(factor[n]), int(width[n]))), float(bound[n])


def _phase_bounds(
    space: SearchSpace, shape: tuple[int, int, int], period: int, factor: Ints, width: Ints, combine: bool
) -> Count:
    """For tasks of `factor` rows of `width` outputs, where rows start in `period` places of a word."""
    problem, spec, (planes, rows, columns) = space.problem, first_spec(space.problem), shape
    word, bands, stacks = per_word(spec.src), ceil_div(rows, factor), np.minimum(period, factor)
    around = (word - word // period) * (stacks == period)  # elements that travel beside a piece of a row
    pieces = ceil_div(columns, width) * (width >= word)  # narrower ones share words, which are multicast
    sent = problem.input_bytes.max() * (columns + pieces * around) // columns
    cycles = problem.target.fabric.cycles(np.maximum(sent, factor * (width + around) * spec.src.size))
    pitch = np.maximum(width + around, round_up(width, lanes(spec.src)))
    cycles = cycles + kernel_lower_bound(spec.unfinished, ceil_div(factor, stacks), stacks * pitch)
    if (
        per_word(spec.partial) > 1
    ):  # the stacks' rows are copied into the same lanes, where one may be already
        cycles += copy_lower_bound(spec.later, (stacks - (not combine)) * width) * (stacks > 1)
    if combine:
        cycles += kernel_lower_bound(spec.later, stacks, width)
    depth, held = bands * (1 if combine else stacks), width * spec.partial.size
    left = States.of(len(width), level=1, depth=depth, columns=planes * columns, held=held)
    return cycles + np.where(bands > 1, rest_bound(space, spec.later, left), 0)
