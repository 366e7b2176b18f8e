"""Which halos and phases are worth building, each with a lower bound on the cycles of its plans."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...vertices.counting import ceil_div, round_up
from ..kernels.lower_bounds import kernel_lower_bound, least_pass
from ..kernels.specs import lanes, per_word
from ..layout.layouts import innermost_run
from ..lowering.decisions import Halo, Phases, Start
from ..lowering.first_stage import first_spec, must_widen
from ..lowering.regrouping import halo_chunks, halo_shares, planes_of
from ..lowering.shifts import LONGEST_RUN
from ..support.tables import total
from .arcs import States
from .lower_bounds import rest_bound
from .space import SearchSpace

_CLOSEST = 3  # of all the ways to cut phases, so many with the lowest bounds are offered

Offers = Iterator[tuple[Start, float]]
"""Starts, each with a lower bound on the cycles of its plans."""


def regroupings(space: SearchSpace, limit: int, raw_travels: bool) -> Offers:
    """Halos, and phases unless `raw_travels` as it is. Those that are plainly over `limit` are left out."""
    problem = space.problem
    if (
        space.rounds == 1
        and problem.reduction.depth > 1
        and not must_widen(problem)
        and (shape := planes_of(problem, per_word(problem.reduction.dtype), nested=True))
    ):
        yield from _halos(space, limit, raw_travels, *shape)
        if not raw_travels and shape[2] > 1 and planes_of(problem, 1):
            yield from _phases(space, *shape)


def _halos(space: SearchSpace, limit: int, raw_travels: bool, planes: int, rows: int, columns: int) -> Offers:
    """Tiles take the planes that they want, those that begin on them, or an even share."""
    problem, target, spec = space.problem, space.problem.target, first_spec(space.problem)
    even, word = ceil_div(planes, space.tiles), per_word(spec.src)
    if rows > space.fan_in or target.sync_cycles + kernel_lower_bound(spec, rows, even * columns) > limit:
        return
    grains = sorted({size // math.gcd(size, rows * columns) for size in (word, lanes(spec.src))})
    halos = [Halo(grain=grain, wanted=True) for grain in grains if problem.wanted is not None]
    if problem.wanted is None or not problem.reduction.update:
        halos += [Halo(grain=grain) for grain in grains]
        halos += [Halo(planes=n) for n in sorted({even, round_up(even, grains[0])}) if not raw_travels]
    run, _ = innermost_run(problem.reduction)
    for halo in halos:
        shares = halo_shares(problem, halo)
        most = int(np.bincount(shares.tile, shares.size).max())
        compute = float(kernel_lower_bound(spec, rows, most * columns))
        copy = 0 if halo.wanted or problem.wanted is None else target.sync_cycles
        if target.sync_cycles + compute + copy > limit:
            continue
        chunks = {0, round_up(ceil_div(most, target.workers), halo.grain) * (grains[-1] > 1)}
        for one in (replace(halo, chunk=chunk) for chunk in sorted(chunks)):
            _, fetched = halo_chunks(problem, one)
            if len(fetched):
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


def _phases(space: SearchSpace, planes: int, rows: int, columns: int) -> Offers:
    """For each number of pieces, all rows on one tile, or as many bands as the tiles allow."""
    problem, target, spec = space.problem, space.problem.target, first_spec(space.problem)
    word, share = per_word(spec.src), space.tiles // planes
    if not share:
        return
    period, widths = (
        word // math.gcd(word, columns),
        np.unique(ceil_div(columns, np.arange(1, min(share, columns) + 1))),
    )
    widths = np.union1d(widths, np.minimum(round_up(widths + word - 1, lanes(spec.src)) - word + 1, columns))
    width = np.tile(widths, 2)
    factor = np.append(np.full(len(widths), rows), ceil_div(rows, share // ceil_div(columns, widths)))
    bands, stacks = ceil_div(rows, factor), np.minimum(period, factor)
    sent = problem.input_bytes.max()
    moving = target.fabric.cycles(np.maximum(sent, factor * width * spec.src.size))
    first = kernel_lower_bound(spec.unfinished, ceil_div(factor, stacks), stacks * width)
    for combine in (False, True):
        left = States.of(
            len(width),
            level=1,
            depth=bands * (1 if combine else stacks),
            columns=planes * columns,
            held=width * spec.partial.size,
        )
        merging = least_pass(spec.later) * (stacks > 1) * (combine | (bands == 1))
        bound = moving + first + merging + np.where(bands > 1, rest_bound(space, spec.later, left), 0)
        bound = np.where((factor <= space.fan_in) & (factor > 1) & ((bands > 1) | combine), bound, np.inf)
        for n in np.argsort(bound, kind="stable")[:_CLOSEST].tolist():
            yield Start(combine=combine, phases=Phases(int(factor[n]), int(width[n]))), float(bound[n])
