"""The start in which tiles fetch what they lack of whole planes, and then finish every output.

No partial has to travel, so one exchange is enough. Here the planes are rows of 5, and tile 0 fetches the end
of row c, which it finishes in the same pass as a and b:

    tile 0   a a a a a  b b b b b  c c  <-+
    tile 1   c c c  d d d d d             |
             +----------------------------+
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ...vertices.counting import ceil_div, round_up
from ..builder.moves import fetch
from ..graph.space import SearchSpace
from ..kernels.lower_bounds import kernel_lower_bound, least_pass
from ..kernels.specs import per_double_word, per_word
from ..kernels.tiles import KernelOptions
from ..layout.boxes import Boxes, dense
from ..layout.layouts import innermost_run
from ..layout.problem import Problem
from ..layout.ranges import Ranges
from ..lowering.first_stage import first_spec
from ..lowering.progress import Progress
from ..lowering.reducing import reduce
from ..lowering.start import WHOLE, Positive, Round, ZeroOrMore
from ..lowering.unsuited import UnsuitedError
from ..support.intervals import cut_every, overlaps
from ..support.tables import offsets, total
from .planes import (
    OnPlanes,
    Planes,
    dimensions,
    flattened,
    held_ranges,
    may_use_planes,
    planes_of,
    require_whole_input,
)
from .shifts import LONGEST_RUN, finish_by_shifts
from .shortlist import Offer, Shortlist

_FEW_SHARED = 256
"""Cuts through planes, up to which each `owner` is tried. With more, some tile nearly always has the worst
case, whichever it is."""


@dataclass(frozen=True)
class Halo(OnPlanes):
    """Each tile finishes a share of the planes: by default, those that begin on it."""

    kind = "halo"

    planes: ZeroOrMore = 0
    """If it is not 0, the tiles take so many planes each, in turn."""
    chunk: ZeroOrMore = 0
    """A share is cut into chunks of so many planes, and each that is not in place and aligned is fetched
    whole. With 0, a tile fetches only the two ends of its share."""
    grain: Positive = 1
    """Shares that follow the input or the result begin on a multiple of so many planes."""
    wanted: bool = False
    """Each tile takes the planes whose results it wants."""
    shift: bool = False
    """Finish short runs by merging with shifted copies. The results are left a run apart."""
    owner: Literal["first", "middle", "last"] = "first"
    """Where shares follow the input, a plane goes to the tile with its first, middle or last element."""

    @property
    def has_tasks(self) -> bool:
        return self.planes > 0

    def lowered(self, progress: Progress, this: Round = WHOLE) -> Progress:
        require_whole_input(progress, this)
        problem = progress.problem
        shape = _planes(problem)
        if shape is None:
            raise UnsuitedError("a halo needs at most two runs of reduced axes, in ranges of whole words")
        local, missing = self.chunks(problem, shape)
        if not len(missing):
            raise UnsuitedError("a halo has nothing to fetch, since all planes lie whole; start in place")

        stays = self.wanted or problem.destination.free
        spec = replace(first_spec(problem), scatter=stays)
        lead = missing.lo % per_word(spec.src)
        places = missing.replace(
            at=offsets(missing.tile, round_up(lead + missing.size, per_double_word(spec.src))) + lead
        )
        action = "fetch the ends of rows, finish" if len(local) else "gather whole rows, finish"
        every = Ranges.concat([local, missing])
        most_outputs = int(np.bincount(every.tile, every.size // shape.rows).max())
        builder, fetched = fetch(
            progress.builder, flattened(problem), places, action, shape.rows, most_outputs
        )

        boxes = _boxes(problem, shape, Ranges.concat([local, fetched]))
        if self.shift:
            builder, results = finish_by_shifts(builder, spec, boxes)
        else:
            under = this.cycles_left(progress, builder)
            builder, _, finished = reduce(builder, spec, boxes, True, KernelOptions(under=under))
            results = finished.runs()
        return replace(progress, builder=builder, matrices=()).with_results(results, travel=not stays)

    def techniques(self) -> Iterator[tuple[str, str]]:
        yield "halo", "the raw pieces of a split row go to one tile, so that no partial has to travel"
        if self.shift:
            yield (
                "shifted copies",
                "a row is merged with itself, moved along, which leaves results a run apart",
            )

    def shares(self, problem: Problem, shape: Planes) -> Ranges:
        """The planes that each tile finishes."""
        wanted = problem.wanted
        if wanted is not None and self.wanted:
            first = wanted.lo // shape.columns // self.grain * self.grain
            return wanted.replace(lo=first, hi=ceil_div(wanted.hi, shape.columns)).united()
        if problem.updates_at_destination:
            raise UnsuitedError("a halo that updates must be on the tiles that want the result")
        if self.planes:
            lo = np.arange(0, shape.planes, self.planes)
            hi = np.append(lo[1:], shape.planes)
            return Ranges.of(len(lo), tile=np.resize(self.task_tiles(problem), len(lo)), lo=lo, hi=hi)
        held = held_ranges(problem)
        element = {"first": 0, "middle": shape.size // 2, "last": shape.size - 1}[self.owner]
        lo = np.minimum(round_up(ceil_div(held.lo - element, shape.size), self.grain), shape.planes)
        hi = np.minimum(round_up(ceil_div(held.hi - element, shape.size), self.grain), shape.planes)
        return held.replace(lo=lo, hi=hi)[hi > lo].united()

    def chunks(self, problem: Problem, shape: Planes) -> tuple[Ranges, Ranges]:
        """The stretches of the input that are read where they lie, and those that each tile must fetch."""
        aligned, held = per_double_word(problem.reduction.dtype), held_ranges(problem)
        shares = self.shares(problem, shape)
        shares = shares.replace(lo=shares.lo * shape.size, hi=shares.hi * shape.size)
        if self.chunk:
            share, lo, hi = cut_every(np.zeros_like(shares.lo), shares.size, self.chunk * shape.size)
            chunks = shares.narrowed(share, shares.lo[share] + lo, shares.lo[share] + hi)
            own, chunk = overlaps(*held.keyed(), *chunks.keyed())
            local = held.narrowed(own, chunks.lo[chunk], chunks.hi[chunk])
            in_place = (local.size == chunks.size[chunk]) & (local.at % aligned == 0)
            return local[in_place], chunks[total(chunk, in_place, len(chunks)) == 0]

        # A tile reads its whole planes in place, from the first that is aligned in its memory, if any is.
        local = held.within(shares)
        first = round_up(local.lo, shape.size)
        address = local.at + first - local.lo
        skipped = np.argmax([(address + n * shape.size) % aligned == 0 for n in range(aligned)], axis=0)
        end = local.hi // shape.size * shape.size
        local = local.narrowed(np.arange(len(local)), first + skipped * shape.size, end)
        local = local[local.size > 0]
        return local, shares.without(local)


def _planes(problem: Problem) -> Planes | None:
    return planes_of(problem, per_word(problem.reduction.dtype), nested=True)


def _boxes(problem: Problem, shape: Planes, chunks: Ranges) -> Boxes:
    """A box for each stretch of whole planes."""
    chunks = chunks[np.lexsort((chunks.lo, chunks.tile))]
    planes = chunks.size // shape.size
    q, a, r, b = dimensions(problem)[-4:]
    sizes = (planes, q, a, r, b) if q > 1 else (1, 1, planes, r, b)
    out = chunks.lo // shape.rows
    return dense(len(chunks), sizes, tile=chunks.tile, buffer=chunks.buffer, at=chunks.at, out=out)


def offers(shortlist: Shortlist) -> list[Offer]:
    """The halos that may be within the limit."""
    return shortlist.offers(_offers, shortlist.limit, shortlist.raw_travels)


def _offers(space: SearchSpace, limit: int, raw_travels: bool) -> Iterator[Offer]:
    """Halos that differ in what they fetch. Those that are plainly over `limit` are left out early."""
    problem, target = space.problem, space.problem.target
    if not may_use_planes(space) or (shape := _planes(problem)) is None or shape.rows > space.fan_in:
        return
    spec, fewest_planes = first_spec(problem), ceil_div(shape.planes, space.tiles)
    if target.sync_cycles + kernel_lower_bound(spec, shape.rows, fewest_planes * shape.columns) > limit:
        return
    run, _ = innermost_run(problem.reduction)
    seen = set[tuple[bool, bytes, bytes]]()
    for sharing in _sharings(space, shape):
        closing_copy = 0 if sharing.wanted or problem.wanted is None else target.sync_cycles
        may_shift = 1 < run <= LONGEST_RUN and not (closing_copy or problem.reduction.update)
        # An ordinary stage can give the tiles even shares of raw rows too, but it cannot shift them.
        only_shifted = sharing.has_tasks and raw_travels
        if only_shifted and not may_shift:
            continue
        most_planes = sharing.shares(problem, shape).most_on_a_tile()
        compute = float(kernel_lower_bound(spec, shape.rows, most_planes * shape.columns))
        if target.sync_cycles + compute + closing_copy > limit:
            continue
        halos = [sharing]
        if shape.size % per_double_word(spec.src):  # some planes are misaligned: try a chunk for each worker
            halos.append(
                replace(sharing, chunk=round_up(ceil_div(most_planes, target.workers), sharing.grain))
            )
        for halo in halos:
            local, missing = halo.chunks(problem, shape)
            effect = halo.wanted, local.data.tobytes(), missing.data.tobytes()
            if not len(missing) or effect in seen:
                continue
            seen.add(effect)
            moving = target.fabric.cycles(missing.most_on_a_tile() * spec.src.size)
            if not only_shifted:
                yield Offer(halo, moving + compute + closing_copy)
            if may_shift and not halo.chunk:
                merging = float(kernel_lower_bound(spec.later, run, most_planes * shape.columns * run))
                yield Offer(replace(halo, shift=True), moving + max(compute, least_pass(spec) + merging))


def _sharings(space: SearchSpace, shape: Planes) -> Iterator[Halo]:
    """Tiles take the planes that they want, those that they hold a part of, or an even share."""
    problem, dtype = space.problem, space.problem.reduction.dtype
    # The fewest planes that are whole words, and the fewest that are whole 8-byte columns.
    grains = sorted(
        {size // math.gcd(size, shape.size) for size in (per_word(dtype), per_double_word(dtype))}
    )
    if problem.wanted is not None:
        yield from (Halo(grain=grain, wanted=True) for grain in grains)
    if problem.updates_at_destination:
        return
    yield from (Halo(grain=grain) for grain in grains)
    if 0 < np.count_nonzero(held_ranges(problem).lo % shape.size) <= _FEW_SHARED:
        yield from (Halo(grain=grains[0], owner=owner) for owner in ("middle", "last"))
    even = ceil_div(shape.planes, space.tiles)
    yield from (Halo(planes=planes) for planes in sorted({even, round_up(even, grains[0])}))
