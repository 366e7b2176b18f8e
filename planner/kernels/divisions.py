"""How workers divide a method's vertices, and the cycles of the slowest.

A grid gives each worker one band, some planes and some columns. Where the planes do not divide evenly, the
columns of all planes are laid end to end and spread over the workers instead:

    grid    | plane 0  plane 1 | plane 2          |
    spread  | plane 0  pla|ne 1  plane 2          |
"""

from functools import cache

import numpy as np

from ...vertices.counting import Count, ceil_div, round_up
from ...vertices.specs import NO_LIMIT, Kind
from ..support.tables import Ints
from .jobs import Jobs, Methods, Style
from .toolkit import Tool, Toolkit


@cache
def _splits(workers: int, banded: bool, along_a: bool) -> tuple[Ints, Ints]:
    """The numbers of (bands, parts along a) to try."""

    def counts(most: int) -> list[int]:
        return sorted({most // n for n in range(1, most + 1)} | set(range(1, min(most, 6) + 1)))

    bands = counts(workers) if banded else [1]
    table = np.array([(k, n) for k in bands for n in (counts(workers // k) if along_a else [1])], np.int64)
    return table[:, 0], table[:, 1]


def split(kit: Toolkit, tool: Tool, jobs: Jobs, methods: Methods, banded: bool) -> tuple[Jobs, Methods]:
    """The methods with each number of bands and parts that their workers allow, and their jobs row for row.

    A banded method's `left` comes in as that of one band.
    """
    bands, parts = _splits(kit.workers, banded, bool(methods.planes.max(initial=1) > 1))
    if len(bands) > 1 or banded:
        fit = (bands * parts <= jobs.workers[methods.job, None]) & (parts <= methods.planes[:, None])
        if banded:  # a strided fold that merges nothing may still widen the type
            merges = tool.kind is not Kind.STRIDED or kit.spec.src is kit.spec.partial
            left = methods.left[:, None] + (bands - 1) * methods.fold[:, None]
            fit &= (left > 1) & (left <= jobs.r[methods.job, None] - merges)
        row, which = np.nonzero(fit)
        bands, rows = bands[which], methods.rows[row]
        left = methods.left[row] + (bands - 1) * methods.fold[row]
        methods = methods.take(row, bands=bands, parts=parts[which], left=left, band=ceil_div(rows, bands))
    else:
        methods = methods.replace(band=methods.rows)
    return jobs[methods.job], methods


def divide(
    kit: Toolkit, tool: Tool, jobs: Jobs, methods: Methods, grain: Count, scatter: Count = False
) -> Methods:
    """The legal methods with their shares and cycles. Columns may be cut at multiples of `grain`, unless 0.

    Two workers must not write one word, unless the results are final and may `scatter`.
    """
    planes, width, band, bands = methods.planes, methods.width, methods.band, methods.bands
    per_a, cuts = ceil_div(planes, methods.parts), jobs.workers // (bands * methods.parts)
    if tool.dst_grain > 1:
        tight = (methods.style != Style.LINES) & (planes > 1) & (methods.dst_a % tool.dst_grain > 0)
        bunch = np.where(tight & ~np.asarray(scatter), tool.word // np.gcd(tool.word, methods.dst_a), 1)
        per_a, cuts = np.minimum(round_up(per_a, bunch), planes), np.where(tight, 1, cuts)
        grain = np.where(scatter & (planes == 1), grain, round_up(grain, tool.dst_grain))
    cuts = np.where(grain, cuts, 1)
    per_b = np.minimum(round_up(ceil_div(width, cuts), grain + (grain == 0)), width)
    if tool.kind is Kind.REGIONS or (tool.loop > 1 and (methods.style == Style.BANDS).all()):
        per_b = _quickest_share(tool, methods, per_b)
    last = methods.rows - (bands - 1) * band
    outputs, rows = np.array([per_b, (width - 1) % per_b + 1, per_b]), np.array([band, band, last])
    cycles = tool.setup + per_a * tool.cycles(outputs, rows, methods.stride)
    columns: dict[str, Count] = {"per_a": per_a, "per_b": per_b}
    strays = methods.head + methods.tail > 0
    if np.count_nonzero(strays):
        more = _stray_cycles(tool, jobs, methods, per_a)
        columns["spare"] = ceil_div(planes, per_a) * (bands * ceil_div(width, per_b) + 1) <= jobs.workers
        cycles[2] = np.where(columns["spare"], np.maximum(cycles[2], more), cycles[2] + more)
    if tool.dst_grain > 1 and np.count_nonzero(scatter):
        share = per_a * per_b
        columns["gap"] = (
            -share % tool.dst_grain * (scatter & (share < planes * width) & (tight | (planes == 1)))
        )
    methods = methods.replace(
        **columns, cycles=kit.pass_cycles(cycles.max(axis=0)), tool=kit.tools.index(tool)
    )
    legal = last > 0
    if tool.variant.max_partials < NO_LIMIT or tool.variant.max_outputs < NO_LIMIT:
        may_cut = (grain > 0) & (tool.longest > 0)
        legal &= (band <= tool.variant.max_partials) & ((per_b <= tool.variant.max_outputs) | may_cut)
    if tool.kind is Kind.REGIONS and np.max(per_b * band, initial=0) > tool.variant.max_slice:
        legal &= (grain > 0) | (tool.variant.rows_per_slice(per_b, band) > 0)
    if tool.kind is not Kind.REGIONS and planes.max(initial=1) > 1:
        uneven = (planes > 1) & (cuts > 1) & (methods.parts == 1) & (width > grain) & (planes % cuts > 0)
        uneven &= legal & ~strays & (width <= tool.variant.max_outputs)
        if np.count_nonzero(uneven):
            methods = _spread(kit, tool, methods, np.flatnonzero(uneven), cuts, grain + 0 * cuts)
    return methods if legal.all() else methods[legal]


def _quickest_share(tool: Tool, methods: Methods, least: Ints) -> Ints:
    """A regions vertex takes a slice for each part of a row, and a loop for each bit of a short vector."""
    width = methods.width
    if (least >= width).all():
        return width
    tried = np.minimum(round_up(least, 1 << np.arange(tool.loop.bit_length())[:, None]), width)
    tried = np.concatenate([width[None], tried])
    cycles = tool.cycles(np.array([tried, (width - 1) % tried + 1]), methods.band, methods.stride)
    share: Ints = tried[cycles.max(axis=0).argmin(axis=0), np.arange(len(width))]
    return share


def stray_shapes(tool: Tool, at: Ints, methods: Methods) -> tuple[Ints, Ints, Ints, Ints]:
    """For the head: its vertices, the neighbours that each starts with, and its outputs; the tail's outputs.

    A head is one stretch, unless it comes from a run whose partials lie a word or more apart.
    """
    stray, apart = tool.stray or tool, (methods.fold == 1) & (methods.dst_r > 1)
    lead, count = at % stray.align, np.where(apart, methods.head, methods.head > 0)
    outputs = round_up(lead + np.where(apart, 1, methods.head), stray.column)
    return count, lead, outputs, round_up(methods.tail, stray.column)


def _stray_cycles(tool: Tool, jobs: Jobs, methods: Methods, per_a: Ints) -> Count:
    stray, (count, _, head, tail) = tool.stray or tool, stray_shapes(tool, jobs.at, methods)
    cycles = stray.setup + per_a * stray.cycles(np.array([head, tail]), 1, stray.line.vector)
    return count * cycles[0] + (tail > 0) * cycles[1]


def spread_pieces(lo: Ints, hi: Ints, b: Ints) -> tuple[Ints, Ints, Ints]:
    """Cuts columns `lo` to `hi` of planes of `b` into the end of a plane, whole planes, and the start of one.

    Returns the first column, the planes and the columns per plane, each with a new first axis of those three.
    """
    first = np.minimum(round_up(lo, b), hi)
    last = np.maximum(hi // b * b, first)
    planes = np.array([first > lo, (last - first) // b, hi > last])
    return np.array([lo, first, last]), planes, np.array([first - lo, b + 0 * lo, hi - last])


def _spread(kit: Toolkit, tool: Tool, methods: Methods, these: Ints, workers: Ints, grain: Ints) -> Methods:
    """The methods, of which `these` are spread over each band's workers if that is quicker."""
    some, grain = methods[these], grain[these]
    pitch = round_up(some.width, grain)
    share = round_up(ceil_div(some.planes * pitch, workers[these]), grain)
    ends = np.minimum(np.arange(kit.workers + 1)[:, None] * share, some.planes * pitch)
    start, planes, outputs = spread_pieces(ends[:-1], ends[1:], pitch)
    outputs = np.minimum(outputs, some.width - start % pitch)
    cycles = kit.pass_cycles((planes * tool.cycles(outputs, some.band, some.stride)).sum(axis=0).max(axis=0))
    data = methods.data.copy()
    quicker = cycles < some.cycles
    data[:, these[quicker]] = some.replace(spread=share, per_b=pitch, cycles=cycles)[quicker].data
    return Methods(data)
