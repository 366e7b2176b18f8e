"""The start for half and bool rows that are no whole number of words: they travel in the words around them.

A row's *phase* is the place in a word at which it begins. A tile stacks the rows that it gets by their phase,
and reduces each stack, neighbours and all. With rows of 3 halves, and so 2 phases:

    input    |a0 a1|a2 b0|b1 b2|c0 c1|c2 d0|d1 d2|

    stacks   |a0 a1|a2 ..|     |.. b0|b1 b2|
             |c0 c1|c2 ..|     |.. d0|d1 d2|
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...vertices.counting import ceil_div, round_up
from ..builder.strided import Strided, fetch_strided
from ..graph.lower_bounds import DOMINANCE_SLACK, after_first_stage
from ..graph.space import SearchSpace
from ..kernels.lower_bounds import copy_lower_bound, kernel_lower_bound
from ..kernels.specs import per_double_word, per_word
from ..kernels.tiles import KernelOptions
from ..layout.boxes import dense
from ..layout.problem import Problem
from ..layout.ranges import Ranges
from ..lowering.first_stage import first_spec
from ..lowering.lanes import Lanes
from ..lowering.partials import hold
from ..lowering.progress import Progress
from ..lowering.reducing import reduce
from ..lowering.start import WHOLE, Positive, Round
from ..lowering.unsuited import UnsuitedError
from ..support.intervals import cut_every, overlaps
from ..support.limits import MAX_PARCELS
from ..support.tables import Ints, classes, expand, offsets, total, unique
from .bands import BandBounds
from .planes import (
    OnPlanes,
    Planes,
    finishes_outputs,
    flattened,
    held_ranges,
    may_use_planes,
    planes_of,
    require_whole_input,
)
from .shortlist import Offer, Shortlist, best_few
from .stacking import COMBINING, in_pairs, stack

_STACK_STRIDE = 1 << 36
"""More columns than a stack can have. Its lanes are numbered from its own number times this."""


@dataclass(frozen=True)
class Phases(OnPlanes):
    """Each task gets `factor` raw rows of `width` outputs. One that has all rows finishes its outputs.

    Where there are more planes than tiles, a task is a whole plane, and neighbouring tasks share a tile.
    """

    kind = "phases"

    factor: Positive
    width: Positive
    combine: bool = False
    """A task that has only some rows merges its stacks too. Otherwise each stack leaves a row."""
    paired: bool = False
    """A task has two stacks, whose rows are merged from where they lie. Otherwise all rows are copied."""

    def lowered(self, progress: Progress, this: Round = WHOLE) -> Progress:
        require_whole_input(progress, this)
        problem, spec = progress.problem, first_spec(progress.problem)
        if (shape := planes_of(problem)) is None:
            raise UnsuitedError("phases need one run of reduced axes, laid out in ranges")
        factor, width = min(self.factor, shape.rows), min(self.width, shape.columns)
        parts, task, out, count = _parts_of_rows(problem, shape, factor, width)

        # A stack has those of a task's parts that hold the same outputs and have the same phase.
        phase = parts.at % per_word(spec.src)
        top, stack_of = classes(task, out, parts.size, phase)
        tile = self.task_tiles(problem)[task[top] // ceil_div(shape.planes, len(problem.tiles))]
        depth = total(stack_of, count, len(top))
        pitch = round_up(phase[top] + parts.size[top], per_double_word(spec.src))
        at = offsets(tile, depth * pitch)
        places = Strided.of(
            len(parts),
            tile=tile[stack_of],
            lo=parts.lo,
            size=parts.size,
            at=at[stack_of] + offsets(stack_of, pitch[stack_of] * count) + phase,
            pitch=pitch[stack_of],
            count=count,
            group=task,
        )
        final = finishes_outputs(problem, shape, factor)
        action = f"gather odd rows by phase, {'finish' if final else 'reduce'}"
        step = math.lcm(shape.columns, per_word(spec.src))
        builder, inbox = fetch_strided(
            progress.builder, flattened(problem), places, step, action, factor, width
        )

        # A stack is reduced in whole words. Only the lanes of its own parts stand for outputs.
        column = np.arange(len(top)) * _STACK_STRIDE
        stacks = dense(len(top), (1, 1, 1, depth, pitch), tile=tile, buffer=inbox, at=at, out=column)
        size = parts.size[top]
        own = Lanes.of(len(top), column=column + phase[top], size=size, first=out[top], outputs=size)
        under = this.cycles_left(progress, builder)
        builder, partials, _ = reduce(builder, spec.unfinished, stacks, False, KernelOptions(under=under))
        partials = own.by_output(partials)

        if final or self.combine:
            if self.paired:
                partials = in_pairs(partials)
            else:
                builder, partials = stack(builder, spec.later, partials, may_redirect=True)
            builder, partials, results = reduce(builder, spec.later, partials, final)
            progress = progress.with_results(results.runs())
        if not len(partials):
            return replace(progress, builder=builder, matrices=())
        builder, matrix = hold(builder, spec.later, partials)
        return replace(progress, builder=builder, matrices=(matrix,))

    def techniques(self) -> Iterator[tuple[str, str]]:
        if self.combine:
            yield COMBINING
        yield "phases", "rows of odd width travel as whole words, and those that start alike are stacked"


def _word_runs(problem: Problem) -> Ranges:
    """The stretches of the flattened tensor whose words can be laid end to end, whichever tiles hold them.

    Each one's `at` is its phase.
    """
    held, word = held_ranges(problem), per_word(problem.reduction.dtype)
    held = held[held.lo.argsort()]
    phase = held.at % word
    ends_in_a_word = (phase + held.size) % word > 0
    begins_run = np.append(True, (phase[1:] > 0) | ends_in_a_word[:-1])
    ends_run = np.append(begins_run[1:], True)
    return held.take(begins_run, hi=held.hi[ends_run], at=phase[begins_run])


def _parts_of_rows(
    problem: Problem, shape: Planes, factor: int, width: int
) -> tuple[Ranges, Ints, Ints, Ints]:
    """The rows cut into pieces, and again where a run of words ends.

    Returns the parts, and each one's task, first output and count. If all the input is one run, only a task's
    first part of each phase is listed, and its count says how many it stands for.
    """
    bands, pieces = ceil_div(shape.rows, factor), ceil_div(shape.columns, width)
    most_tasks = max(len(problem.tiles), shape.planes)
    if shape.planes * pieces * bands > most_tasks or shape.planes * pieces * shape.rows > MAX_PARCELS:
        raise UnsuitedError(f"phases of {factor} by {width} need too many tiles or transfers")
    runs = _word_runs(problem)
    top = np.arange(shape.planes * pieces * bands) % bands * factor
    rows = np.minimum(factor, shape.rows - top)
    word = per_word(problem.reduction.dtype)
    period = word // math.gcd(word, shape.columns) if len(runs) == 1 else factor  # rows
    task, nth = expand(np.minimum(rows, period))
    count = ceil_div(rows[task] - nth, period)
    plane, piece = divmod(task // bands, pieces)
    row_start = plane * shape.size + (top[task] + nth) * shape.columns
    lo = row_start + piece * width
    hi = row_start + np.minimum((piece + 1) * width, shape.columns)

    whole, run = overlaps(lo, hi, runs.lo, runs.hi)
    parts = runs.narrowed(run, lo[whole], hi[whole])
    return parts, task[whole], plane[whole] * shape.columns + parts.lo - row_start[whole], count[whole]


def offers(shortlist: Shortlist) -> Iterator[Offer]:
    """The most promising phases, for input that cannot travel row by row."""
    if shortlist.raw_travels:
        return
    most = shortlist.space.problem.effort.regroupings
    for combine in (True, False):
        yield from best_few(shortlist.offers(_offers, combine), most, "regroupings")


def _offers(space: SearchSpace, combine: bool) -> Iterator[Offer]:
    """As many of the best sizes as are built, and the next best on either side of `phase_pieces`."""
    problem, effort = space.problem, space.problem.effort
    if not may_use_planes(space) or (shape := planes_of(problem)) is None:
        return
    if shape.columns == 1:
        return
    factor, width = _sizes(space, shape, combine)
    if not len(factor):
        return
    runs = _word_runs(problem)
    parts = shape.planes * shape.rows * ceil_div(shape.columns, width) + len(runs)
    too_fine = (len(runs) > 1 or shape.planes > space.tiles) & (parts > effort.phase_pieces)
    word = per_word(problem.reduction.dtype)
    phases = word // math.gcd(word, shape.columns, *unique((runs.at - runs.lo) % word).tolist())
    bounds = _bounds(space, shape, phases, factor, width, combine)
    bound = bounds.without_links
    # Partials of whole words are written straight into their stack, so only smaller ones gain by pairing.
    two_stacks = (factor == 2) | (phases == 2 and len(runs) == 1)
    paired = two_stacks & (combine and per_word(first_spec(problem).partial) > 1)
    order = bound.argsort(kind="stable")
    for n in [*order[~too_fine[order]][: effort.regroupings + 1], *order[too_fine[order]][:1]]:
        start = Phases(int(factor[n]), int(width[n]), combine, bool(paired[n]))
        cut_off = "phase_pieces" if too_fine[n] else None
        closer = partial(bounds.with_links, n)
        yield Offer(start, float(bound[n]), cut_off=cut_off, closer=closer, factor=start.factor)


def _sizes(space: SearchSpace, shape: Planes, combine: bool) -> tuple[Ints, Ints]:
    """Factors and widths. Each width has all rows in one task, or as many bands as the tiles allow."""
    dtype, tiles = space.problem.reduction.dtype, max(space.tiles // shape.planes, 1)
    widths = np.unique(ceil_div(shape.columns, np.arange(1, min(tiles, shape.columns) + 1)))
    latest_phase = per_word(dtype) - 1
    filling_the_pitch = round_up(widths + latest_phase, per_double_word(dtype)) - latest_phase
    widths = np.union1d(widths, np.minimum(filling_the_pitch, shape.columns))
    banded = ceil_div(shape.rows, tiles // ceil_div(shape.columns, widths))
    # Where there are tiles for a task of each row, round widths are still tried with two rows.
    banded[(banded == 1) & (widths % per_double_word(dtype) == 0)] = 2
    factor, width = banded[banded < shape.rows], widths[banded < shape.rows]
    if combine:  # a task with all rows always merges its stacks
        factor = np.append(np.full(len(widths), shape.rows), factor)
        width = np.append(widths, width)
    usable = (factor > 1) & (factor <= space.fan_in)
    return factor[usable], width[usable]


def _bounds(
    space: SearchSpace, shape: Planes, phases: int, factor: Ints, width: Ints, combine: bool
) -> BandBounds:
    """Bounds on plans whose tasks take `factor` rows of `width` outputs, where rows have so many `phases`."""
    problem, spec = space.problem, first_spec(space.problem)
    word, stacks = per_word(spec.src), np.minimum(phases, factor)
    neighbours = np.where(stacks == phases, word - word // phases, 0)  # that travel with a piece of a row
    pieces = np.where(width >= word, ceil_div(shape.columns, width), 0)  # narrower ones share multicast words
    sent = problem.input_bytes.max() * (shape.columns + pieces * neighbours) // shape.columns
    tasks = int(ceil_div(shape.planes, space.tiles))  # on the busiest tile
    received = tasks * factor * (width + neighbours) * spec.src.size

    pitch = np.maximum(width + neighbours, round_up(width, per_double_word(spec.src)))
    cycles = kernel_lower_bound(spec.unfinished, factor // stacks, tasks * stacks * pitch)
    cycles -= DOMINANCE_SLACK  # stacks side by side can be a little quicker than one that is as wide
    if per_word(spec.partial) > 1:  # the stacks' rows are copied to one phase, which one may have already
        copied = np.where((stacks > 2) & combine, stacks, stacks - 1)
        cycles += np.where(stacks > 1, copy_lower_bound(spec.later, tasks * copied * width, tasks), 0)
    if combine:
        cycles += kernel_lower_bound(spec.later.unfinished, stacks, tasks * width)

    bands = ceil_div(shape.rows, factor)
    if combine:
        left = after_first_stage(space, bands, width)
    else:  # the last band may have a single stack
        left = after_first_stage(space, bands * stacks, width, rows_spared=stacks - 1)
    port_bytes = np.maximum(sent, received)
    return BandBounds(space, shape, factor, width, port_bytes, cycles, left, partial(_strips, shape), tasks)


def _strips(shape: Planes, width: int) -> tuple[Ints, Ints, Ints]:
    """Each piece's number, its first output, and the end of its outputs."""
    plane, lo, hi = cut_every(np.zeros(shape.planes, np.int64), np.full(shape.planes, shape.columns), width)
    return np.arange(len(plane)), plane * shape.columns + lo, plane * shape.columns + hi
