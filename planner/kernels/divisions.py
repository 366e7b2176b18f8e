"""How workers divide an opening's vertices, and the cycles of the slowest.

A grid gives each worker one band, some planes and some columns. Where the planes do not divide evenly, the
columns of all planes are laid end to end and spread over the workers instead:

    grid    | plane 0  plane 1 | plane 2          |
    spread  | plane 0  pla|ne 1  plane 2          |
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from ...vertices.counting import Count, ceil_div, round_up
from ...vertices.specs import NO_LIMIT, Kind
from ..support.tables import Ints, Mask
from .jobs import Jobs
from .openings import Openings, Style
from .toolkit import Tool, Toolkit

_EVERY_COUNT = 6  # of bands or groups of planes, up to which even those that leave workers idle are tried


@cache
def _grids(workers: int, banded: bool, several_planes: bool) -> tuple[Ints, Ints]:
    """The numbers of bands, and with each the number of groups of planes, that are tried."""

    def counts(most: int) -> list[int]:
        return sorted({most // n for n in range(1, most + 1)} | set(range(1, min(most, _EVERY_COUNT) + 1)))

    grids = [
        (bands, groups)
        for bands in (counts(workers) if banded else [1])
        for groups in (counts(workers // bands) if several_planes else [1])
    ]
    table = np.array(grids, np.int64)
    return table[:, 0], table[:, 1]


def with_grids(kit: Toolkit, tool: Tool, jobs: Jobs, found: Openings, banded: bool) -> tuple[Jobs, Openings]:
    """Each opening with each number of bands and of groups of planes that fits, and the jobs row for row.

    A `banded` opening's `left` comes in as that of one band.
    """
    bands, groups = _grids(kit.workers, banded, bool(found.planes.max(initial=1) > 1))
    if len(bands) == 1 and not banded:
        return jobs[found.job], found.replace(band_rows=found.rows)
    fits = (bands * groups <= jobs.workers[found.job, None]) & (groups <= found.planes[:, None])
    left = found.left[:, None] + (bands - 1) * found.abreast[:, None]
    if banded:  # the pass must merge something, unless it is a strided one that widens the type
        widens = tool.kind is Kind.STRIDED and kit.spec.src is not kit.spec.partial
        rows = jobs.r[found.job, None]
        fits &= (left > 1) & (left <= rows if widens else left < rows)
    row, grid = np.nonzero(fits)
    found = found.take(
        row,
        bands=bands[grid],
        band_rows=ceil_div(found.rows[row], bands[grid]),
        plane_groups=groups[grid],
        left=left[row, grid],
    )
    return jobs[found.job], found


class _Shares(NamedTuple):
    """What one worker of each opening's grid takes."""

    planes: Ints
    columns: Ints
    across: Ints
    """The workers that may share the columns of one band and group of planes."""
    grain: Count
    """Columns may be cut at multiples of this, unless it is 0."""
    gap: Count
    """The elements skipped after each worker's results."""


def divide(
    kit: Toolkit, tool: Tool, jobs: Jobs, found: Openings, grain: Count, scatter: Count = False
) -> Openings:
    """The legal openings, with their shares and cycles. Columns may be cut at multiples of `grain`, unless 0.

    Two workers must not write one word. Results that may `scatter` avoid that by gaps between workers.
    """
    shares = _shares(tool, jobs, found, grain, scatter)
    last_band_rows = found.rows - (found.bands - 1) * found.band_rows
    last_columns = (found.width - 1) % shares.columns + 1
    # Any of three workers may be the slowest: the first, that of the last columns, or that of the last band.
    outputs = np.array([shares.columns, last_columns, shares.columns])
    rows = np.array([found.band_rows, found.band_rows, last_band_rows])
    cycles = tool.setup + shares.planes * tool.cycles(outputs, rows, found.stride)

    has_strays = found.has_strays
    strays_apart: Count = False
    if np.count_nonzero(has_strays):  # they get a worker of their own, or else join the last band
        strays = _stray_cycles(tool, jobs, found, shares.planes)
        workers_in_group = found.bands * ceil_div(found.width, shares.columns) + 1
        strays_apart = ceil_div(found.planes, shares.planes) * workers_in_group <= jobs.workers
        cycles[2] = np.where(strays_apart, np.maximum(cycles[2], strays), cycles[2] + strays)
    found = found.replace(
        tool=kit.tools.index(tool),
        planes_each=shares.planes,
        columns_each=shares.columns,
        gap=shares.gap,
        strays_apart=strays_apart,
        cycles=kit.pass_cycles(cycles.max(axis=0)),
    )

    legal = _within_limits(tool, found, shares.grain, last_band_rows > 0)
    if tool.kind is not Kind.REGIONS and found.planes.max(initial=1) > 1:
        found = _spread_where_quicker(kit, tool, found, shares, legal & ~has_strays)
    return found[legal]


def _shares(tool: Tool, jobs: Jobs, found: Openings, grain: Count, scatter: Count) -> _Shares:
    planes = ceil_div(found.planes, found.plane_groups)
    across = jobs.workers // (found.bands * found.plane_groups)
    if tool.dst_grain == 1:
        across = np.where(grain, across, 1)
        return _Shares(planes, _columns_each(tool, found, across, grain), across, grain, 0)

    # Where planes' results meet inside a word, a worker takes whole planes, and enough to fill whole words.
    one_plane = found.planes == 1
    share_words = (found.style != Style.SEGMENTS) & ~one_plane & (found.dst_sa % tool.dst_grain > 0)
    filling_words = tool.word // np.gcd(tool.word, found.dst_sa)
    planes = np.where(share_words & np.logical_not(scatter), round_up(planes, filling_words), planes)
    planes = np.minimum(planes, found.planes)
    grain = np.where(scatter & one_plane, grain, round_up(grain, tool.dst_grain))
    across = np.where(share_words | (grain == 0), 1, across)
    columns = _columns_each(tool, found, across, grain)
    gap: Count = 0
    if np.count_nonzero(scatter):
        written = planes * columns
        several_workers = written < found.planes * found.width
        gap = np.where(scatter & several_workers & (share_words | one_plane), -written % tool.dst_grain, 0)
    return _Shares(planes, columns, across, grain, gap)


def _columns_each(tool: Tool, found: Openings, across: Ints, grain: Count) -> Ints:
    """The columns of a worker, when `across` of them share a row."""
    least: Ints = np.minimum(round_up(ceil_div(found.width, across), np.maximum(grain, 1)), found.width)
    if tool.kind is Kind.REGIONS or (tool.loop > 1 and (found.style == Style.BANDS).all()):
        return _quickest_columns(tool, found, least)
    return least


def _quickest_columns(tool: Tool, found: Openings, least: Ints) -> Ints:
    """The best number of columns from `least` on, for a tool on which more columns can take less time.

    A regions vertex takes a slice for each part of a row, and a loop for each bit of a short vector.
    """
    width = found.width
    if (least >= width).all():
        return width
    powers_of_two = 1 << np.arange(tool.loop.bit_length())[:, None]
    tried = np.concatenate([width[None], np.minimum(round_up(least, powers_of_two), width)])
    last_columns = (width - 1) % tried + 1
    cycles = tool.cycles(np.array([tried, last_columns]), found.band_rows, found.stride)
    best: Ints = tried[cycles.max(axis=0).argmin(axis=0), np.arange(len(width))]
    return best


def _within_limits(tool: Tool, found: Openings, grain: Count, these: Mask) -> Mask:
    """Which of `these` openings keep to the counts that their vertex allows, or can be cut to do so."""
    variant = tool.variant
    if variant.max_partials < NO_LIMIT or variant.max_outputs < NO_LIMIT:
        may_cut = (grain > 0) & (tool.longest > 0)
        these = these & (found.band_rows <= variant.max_partials)
        these &= (found.columns_each <= variant.max_outputs) | may_cut
    if tool.kind is Kind.REGIONS:
        longest_slice = np.max(found.columns_each * found.band_rows, initial=0)
        if longest_slice > variant.max_slice:
            these = these & ((grain > 0) | (variant.rows_per_slice(found.columns_each, found.band_rows) > 0))
    return these


class StrayShapes(NamedTuple):
    """The vertices that convert the strays of one plane."""

    head_vertices: Ints
    """One for the whole head, or one for each element if it is a run's whose partials lie apart."""
    lead: Ints
    """The neighbours in front of the head with which such a vertex starts, so that it is aligned."""
    head_outputs: Ints
    tail_outputs: Ints


def stray_shapes(tool: Tool, at: Ints, found: Openings) -> StrayShapes:
    """The vertices for the strays of these openings, whose jobs start `at` these addresses."""
    stray = tool.stray or tool
    one_by_one = (found.abreast == 1) & (found.dst_sr > 1)
    lead = at % stray.align
    return StrayShapes(
        head_vertices=np.where(one_by_one, found.head, np.minimum(found.head, 1)),
        lead=lead,
        head_outputs=round_up(lead + np.where(one_by_one, 1, found.head), stray.column),
        tail_outputs=round_up(found.tail, stray.column),
    )


def _stray_cycles(tool: Tool, jobs: Jobs, found: Openings, planes: Ints) -> Count:
    """The worker cycles for the strays of so many planes."""
    stray = tool.stray or tool
    shapes = stray_shapes(tool, jobs.at, found)
    outputs = np.array([shapes.head_outputs, shapes.tail_outputs])
    head, tail = stray.setup + planes * stray.cycles(outputs, 1, stray.line.vector)
    return shapes.head_vertices * head + np.where(found.tail > 0, tail, 0)


def spread_pieces(lo: Ints, hi: Ints, pitch: Ints) -> tuple[Ints, Ints, Ints]:
    """Cuts columns `lo` to `hi`, of planes laid end to end, into three pieces that each suit one call.

        planes   |-------|-------|-------|-------|
        pieces      |end |  whole planes |start|

    Returns the first column, the planes and the columns per plane, each with a new first axis of those three.
    """
    whole_lo = np.minimum(round_up(lo, pitch), hi)
    whole_hi = np.maximum(hi // pitch * pitch, whole_lo)
    first = np.array([lo, whole_lo, whole_hi])
    planes = np.array([whole_lo > lo, (whole_hi - whole_lo) // pitch, hi > whole_hi])
    columns = np.empty_like(first)
    columns[0] = whole_lo - lo
    columns[1] = pitch
    columns[2] = hi - whole_hi
    return first, planes, columns


def _spread_where_quicker(kit: Toolkit, tool: Tool, found: Openings, shares: _Shares, able: Mask) -> Openings:
    """The openings, of which those that are `able` are spread over each band's workers if that is quicker."""
    uneven = (found.planes > 1) & (found.plane_groups == 1) & (found.planes % shares.across > 0)
    may_cut = (found.width > shares.grain) & (found.width <= tool.variant.max_outputs)
    if not len(index := np.flatnonzero(able & uneven & may_cut)):
        return found
    some = found[index]
    grain = shares.grain[index] if np.ndim(shares.grain) else shares.grain
    pitch = round_up(some.width, grain)
    length = some.planes * pitch
    spread = round_up(ceil_div(length, shares.across[index]), grain)
    edges = np.minimum(np.arange(kit.workers + 1)[:, None] * spread, length)
    first, planes, columns = spread_pieces(edges[:-1], edges[1:], pitch)
    outputs = np.minimum(columns, some.width - first % pitch)
    by_worker = (planes * tool.cycles(outputs, some.band_rows, some.stride)).sum(axis=0)
    cycles = kit.pass_cycles(by_worker.max(axis=0))
    quicker = cycles < some.cycles
    data = found.data.copy()
    data[:, index[quicker]] = some.replace(spread=spread, columns_each=pitch, cycles=cycles)[quicker].data
    return Openings(data)
