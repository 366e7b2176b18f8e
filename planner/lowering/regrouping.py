"""Starts in which raw input moves although its rows are no whole number of words, or lie mostly in place.

A plane is all the input of some neighbouring outputs, where that is one stretch of the flattened tensor. Both
starts here fetch stretches of the tensor in the whole words around them, and reduce what has arrived.

    halo     tile 0 |aaaaa bbbbb cc|        phases   |a0 a1|a2 b0|b1 b2|c0 c1|c2 ..|   rows of 3, in words of
    2 tile 1 |ccc ddddd eeee|                  a0 a1 a2 ..     .. b0 b1 b2 c is fetched, and finished
    c0 c1 c2 .. in the same pass as a and b.             one stack       another
"""

import math
from dataclasses import replace

import numpy as np

from ...vertices.counting import ceil_div, round_up
from ..builder.moves import fetch
from ..builder.placed import Placed
from ..kernels.specs import KernelSpec, lanes, per_word
from ..kernels.tiles import KernelOptions, reduce_boxes
from ..layout.boxes import dense, levels
from ..layout.problem import Problem
from ..layout.ranges import Ranges
from ..support.intervals import cut_every, overlaps
from ..support.limits import MAX_PARCELS
from ..support.tables import classes, offsets, total
from .decisions import Halo, Start, UnsuitedError
from .partials import hold
from .progress import Progress
from .shifts import finished_by_shifts
from .stacking import stacked


def planes_of(problem: Problem, word: int, nested: bool = False) -> tuple[int, int, int] | None:
    """The tensor as (planes, rows, columns), if it is that simple and lies in ranges of whole `word`s.

    If they may be `nested`, a plane's rows and columns may each be two dimensions, as in a pooling window.
    """
    *outer, p, q, a, r, b = _levels(problem)
    if math.prod(outer) > 1 or (q > 1 and not nested):
        return None
    if problem.layout is None or not problem.layout.in_whole_words(word):
        return None
    return (p, q * r, a * b) if q > 1 else (a, r, b)


def _levels(problem: Problem) -> list[int]:
    shape, axes = problem.reduction.shape, problem.reduction.axes
    return [int(size) for size in levels(shape, [n in axes for n in range(len(shape))])]


def _shape(problem: Problem) -> tuple[int, int, int]:
    if (shape := planes_of(problem, per_word(problem.reduction.dtype), nested=True)) is None:
        raise UnsuitedError(
            "a halo needs at most two runs of reduced axes, laid out in ranges of whole words"
        )
    return shape


def held_ranges(problem: Problem) -> Ranges:
    """The input's ranges, with their places in memory."""
    assert problem.layout is not None
    ranges = problem.layout.ranges()
    buffer = problem.layout.boxes.buffer[0]
    return ranges.replace(buffer=buffer, at=offsets(ranges.tile, ranges.size)).joined(in_memory=True)


def word_runs(problem: Problem) -> Ranges:
    """The stretches of the flattened tensor whose words can be laid end to end, whichever tiles hold them.

    Each one's `at` is the lane of its first element.
    """
    held, word = held_ranges(problem), per_word(problem.reduction.dtype)
    held = held[held.lo.argsort()]
    lane = held.at % word
    new = np.append(True, (lane[1:] > 0) | ((lane + held.size)[:-1] % word > 0))
    return held.take(new, hi=held.hi[np.append(new[1:], True)], at=lane[new])


def _input_of(problem: Problem) -> Placed:
    """The input as a single row, with a column for each element of the flattened tensor."""
    return Placed.of_runs(problem.reduction.dtype, held_ranges(problem))


def halo_shares(problem: Problem, halo: Halo) -> Ranges:
    """The planes that each tile finishes."""
    (planes, rows, columns), group = _shape(problem), halo.grain
    if halo.wanted and problem.wanted is not None:
        wanted = problem.wanted
        return wanted.replace(
            lo=wanted.lo // columns // group * group, hi=ceil_div(wanted.hi, columns)
        ).united()
    if problem.reduction.update and problem.wanted is not None:
        raise UnsuitedError("a halo that updates must be on the tiles that want the result")
    if halo.planes:
        lo = np.arange(0, planes, halo.planes)
        return Ranges.of(len(lo), tile=np.resize(problem.tiles, len(lo)), lo=lo, hi=np.append(lo[1:], planes))
    held, size = held_ranges(problem), group * rows * columns
    lo, hi = (np.minimum(ceil_div(end, size) * group, planes) for end in (held.lo, held.hi))
    return held.replace(lo=lo, hi=hi)[hi > lo].united()


def halo_chunks(problem: Problem, halo: Halo) -> tuple[Ranges, Ranges]:
    """The chunks of the input that are read where they lie, with their places, and those that are fetched."""
    _, rows, columns = _shape(problem)
    size, grain = rows * columns, lanes(problem.reduction.dtype)
    shares, held = halo_shares(problem, halo), held_ranges(problem)
    shares = shares.replace(lo=shares.lo * size, hi=shares.hi * size)
    if halo.chunk:
        share, lo, hi = cut_every(0 * shares.lo, shares.size, halo.chunk * size)
        shares = shares.narrowed(share, shares.lo[share] + lo, shares.lo[share] + hi)
        own, share = overlaps(*held.keyed(), *shares.keyed())
        local = held.narrowed(own, shares.lo[share], shares.hi[share])
        stays = (local.size == shares.size[share]) & (local.at % grain == 0)
        return local[stays], shares[total(share, stays, len(shares)) == 0]
    local = held.within(shares)
    first = round_up(local.lo, size)
    first += size * np.argmax(
        [(local.at + first - local.lo + n * size) % grain == 0 for n in range(grain)], axis=0
    )
    local = local.narrowed(np.arange(len(local)), first, local.hi // size * size)
    return local[local.size > 0], shares.without(local[local.size > 0])


def with_halo(progress: Progress, spec: KernelSpec, start: Start, under: int) -> Progress | None:
    """The progress after the halo's exchange and passes, or `None` if nothing has to move."""
    problem = progress.problem
    assert start.halo is not None
    (_, rows, columns), (local, fetched) = _shape(problem), halo_chunks(problem, start.halo)
    if not len(fetched):
        return None
    lead, stays = fetched.lo % per_word(spec.src), start.halo.wanted or problem.destination.free
    at = offsets(fetched.tile, round_up(lead + fetched.size, lanes(spec.src))) + lead
    action = "fetch the ends of rows, finish" if len(local) else "gather whole rows, finish"
    every = Ranges.concat([local, fetched])
    width = int(np.bincount(every.tile, every.size // rows).max())
    builder, fetched = fetch(
        progress.builder, _input_of(problem), fetched.replace(at=at), action, rows, width
    )
    progress, buffers = replace(progress, builder=builder, matrices=()), list(builder.buffers)
    chunks = Ranges.concat([local, fetched])
    chunks = chunks[np.lexsort((chunks.lo, chunks.tile))]
    planes, (q, a, r, b) = chunks.size // (rows * columns), _levels(problem)[-4:]
    shape = (planes, q, a, r, b) if q > 1 else (1, 1, planes, r, b)
    boxes = dense(
        len(chunks), shape, tile=chunks.tile, buffer=chunks.buffer, at=chunks.at, out=chunks.lo // rows
    )
    spec = replace(spec, scatter=stays)
    if start.shift:
        passes, results = finished_by_shifts(spec, boxes, buffers)
    else:
        passes, _, finished = reduce_boxes(
            spec,
            boxes,
            np.ones(len(boxes), bool),
            buffers,
            KernelOptions(under=under - progress.program.cycles),
        )
        results = finished.runs()
    return progress.with_results(results, travel=not stays).with_passes(passes, buffers)


def with_phases(progress: Progress, spec: KernelSpec, start: Start, under: int) -> Progress:
    """The progress after the exchange of odd rows and the passes on them.

    A task merges its stacks if it has all rows, or with `start.combine`. Otherwise each leaves a row.
    """
    problem, word = progress.problem, per_word(spec.src)
    assert start.phases is not None
    if (shape := planes_of(problem, 1)) is None:
        raise UnsuitedError("phases need one run of reduced axes, laid out in ranges")
    planes, rows, columns = shape
    factor, width = min(start.phases.factor, rows), min(start.phases.width, columns)
    bands, pieces = ceil_div(rows, factor), ceil_div(columns, width)
    if planes * pieces * bands > len(problem.tiles) or planes * pieces * rows > MAX_PARCELS:
        raise UnsuitedError(f"phases of {factor} by {width} need too many tiles or transfers")

    plane, piece, row = np.indices((planes, pieces, rows)).reshape(3, -1)
    origin, runs = (plane * rows + row) * columns, word_runs(problem)
    lo, hi = origin + piece * width, origin + np.minimum((piece + 1) * width, columns)
    whole, run = overlaps(lo, hi, runs.lo, runs.hi)
    parts, task = (
        runs.narrowed(run, lo[whole], hi[whole]),
        ((plane * pieces + piece) * bands + row // factor)[whole],
    )
    out = (plane * columns - origin)[whole] + parts.lo

    # A stack has a task's rows that hold the same outputs in the same lanes.
    top, stack = classes(task, out, parts.size, parts.at % word)
    tile, lead, size, depth = (
        problem.tiles[task[top]],
        parts.at[top] % word,
        parts.size[top],
        np.bincount(stack),
    )
    pitch = round_up(lead + size, lanes(spec.src))
    at = offsets(tile, depth * pitch)
    stretches = parts.replace(tile=tile[stack], at=(at + lead)[stack] + offsets(stack, pitch[stack]))
    final = bands == 1 and not (problem.reduction.update and problem.wanted is not None)
    action = f"gather odd rows by phase, {'finish' if final else 'reduce'}"
    builder, stretches = fetch(progress.builder, _input_of(problem), stretches, action, factor, width)
    progress, buffers = replace(progress, builder=builder, matrices=()), list(builder.buffers)
    dst = stretches.buffer[0]

    # Each stack is reduced with the rest of its words, which `stacked` then leaves out.
    number = np.arange(len(top))
    stacks = dense(len(top), (1, 1, 1, depth, pitch), tile=tile, buffer=dst, at=at, out=number * _APART)
    passes, partials, _ = reduce_boxes(
        spec.unfinished,
        stacks,
        np.zeros(len(top), bool),
        buffers,
        KernelOptions(under=under - progress.program.cycles),
    )
    stack, skipped = divmod(partials.out, _APART)
    begin, end = (np.clip(edge[stack] - skipped, 0, partials.width) for edge in (lead, lead + size))
    partials = partials.replace(out=(out[top] - lead)[stack] + skipped).columns_of(begin, end)
    if final or start.combine:
        passes, partials = stacked(spec.later, passes, partials, buffers, may_redirect=True)
        more, partials, results = reduce_boxes(spec.later, partials, np.full(len(partials), final), buffers)
        progress, passes = progress.with_results(results.runs()), passes + more
    if len(partials):
        matrix, realigning = hold(spec.later, partials, (), buffers)
        progress, passes = replace(progress, matrices=(matrix,)), [*passes, realigning]
    return progress.with_passes(passes, buffers)


_APART = 1 << 36  # more than any stack's width
