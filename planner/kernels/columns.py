"""Openings that reduce down columns, with a strided or a regions vertex, or that convert a single row.

Workers share the columns. Where those are too few, or badly aligned, a pass splits the job, and leaves
several rows:

    bands    rows 0-4 | rows 5-9        each band gives one row
    abreast  ab ab | ab ab | ab ab      n narrow rows are read as one wide row, which gives n rows
    stacks   rows 0, 2, 4 | 1, 3, 5     rows that start at the same place in 8 bytes go together

Wide rows start at an aligned element. The strays before the first and after the last are converted alone and
put next to the results, which makes whole rows again. A stack starts at the aligned element before its rows,
so it also computes on some of their neighbours.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...vertices.counting import Count, ceil_div, round_up
from ...vertices.specs import Kind
from ..support.tables import Ints, Mask
from .divisions import divide, with_grids
from .jobs import Jobs
from .openings import Openings, Style
from .specs import per_double_word
from .toolkit import Tool, Toolkit

_DEEP = 16  # wide rows, from which doubling their width once more can repay the rows that it leaves
_NARROW = 4  # aligned steps for each worker, under which a job is worth more stacks than alignment needs


class _Padding(NamedTuple):
    """The few unused elements after each row of a job, which a vertex may read as more columns."""

    size: Ints
    readable: Mask
    """Whether those after the last row end within the same 8 bytes, and so within the buffer."""


def openings(kit: Toolkit, tool: Tool, jobs: Jobs, able: Mask, splits: bool) -> Iterator[Openings]:
    """The openings that leave one row, or if `splits` several, for the jobs that are `able`."""
    rows_in_line = (jobs.r == 1) | (jobs.sr % tool.row_align == 0)
    if tool.kind is Kind.REGIONS and not splits:  # rows that follow one another are one slice
        rows_in_line |= jobs.sr == jobs.b
    in_line = able & rows_in_line & jobs.aligned_to(tool.row_align)
    padding = _padding(kit, jobs)

    widths = [np.where(in_line, round_up(jobs.b, tool.column), 0)]
    if tool.kind is Kind.REGIONS:  # with their padding, the rows follow one another too
        padded = able & (padding.size > 0) & padding.readable & (jobs.at % tool.row_align == 0)
        if splits:
            padded &= jobs.sr % tool.row_align == 0
        widths.append(np.where(padded, jobs.sr, 0))
    which, index = np.nonzero(widths)
    if len(index):
        yield _bands(kit, tool, jobs, index, np.array(widths)[which, index], splits)

    if splits and tool.stray:
        dense = able & (jobs.sa % tool.row_align == 0) & (jobs.sr == jobs.b + padding.size)
        counts = np.array(_counts_abreast(tool, jobs))
        which, index = np.nonzero(dense & (counts > 1) & (counts <= jobs.r))
        if len(index):
            unreadable = np.where(padding.readable, 0, padding.size)
            yield _abreast(kit, tool, jobs, index, counts[which, index], unreadable[index])

    misaligned = able & ~in_line
    if tool.kind is not Kind.STRIDED:  # only a strided vertex skips from row to row of a stack for free
        misaligned &= jobs.r == 1
    if misaligned.any():
        yield from _stacks(kit, tool, jobs, misaligned, splits)


def _padding(kit: Toolkit, jobs: Jobs) -> _Padding:
    eight_bytes = per_double_word(kit.spec.src)
    unused = jobs.sr - jobs.b
    size = np.where((jobs.a == 1) & (unused > 0) & (unused < eight_bytes), unused, 0)
    end = jobs.at + jobs.r * jobs.sr - size
    return _Padding(size, size <= -end % eight_bytes)


def _column_grain(tool: Tool, found: Openings) -> Count:
    """Columns are cut on whole vectors, and so that every slice of a regions vertex is aligned; or 0."""
    if tool.kind in (Kind.REGIONS, Kind.CAST):
        return np.where((found.stride % tool.align == 0) | (found.rows == 1), tool.align, 0)
    return np.maximum(tool.row_align, np.gcd(found.stride, tool.line.vector))


def _bands(kit: Toolkit, tool: Tool, jobs: Jobs, index: Ints, width: Ints, splits: bool) -> Openings:
    """Openings that read the rows of the jobs `index` as they lie, `width` columns of each.

    The results lie band by band, with all planes in one row, which the next pass reads best.
    """
    rows = jobs.r[index]
    stride = np.where(rows == 1, tool.line.vector, jobs.sr[index])
    found = Openings.of(len(index), job=index, planes=jobs.a[index], width=width, rows=rows, stride=stride)
    jobs, found = with_grids(kit, tool, jobs, found, splits)

    width = found.width
    unpadded = _may_adjoin(tool, width)
    row_grain = max(tool.dst_grain, tool.then.row_grain)
    plane_step = np.where(unpadded, width, round_up(width, tool.dst_grain))
    pitch = round_up(jobs.a * plane_step, row_grain)
    found = found.replace(dst_sa=plane_step, band_step=pitch, dst_sr=pitch, size=found.bands * pitch)
    if splits and tool.kind is Kind.REGIONS:  # plane by plane, the results are one slice or one run
        pitch = np.where(unpadded & (width % tool.word == 0), width, round_up(width, row_grain))
        plane_step = found.bands * pitch
        by_plane = found.replace(dst_sa=plane_step, band_step=pitch, dst_sr=pitch, size=jobs.a * plane_step)
        differs = (jobs.a > 1) | (pitch != found.dst_sr)
        jobs = Jobs.concat([jobs, jobs[differs]])
        found = Openings.concat([found, by_plane[differs]])
    scatter = not splits and tool.scatters and found.dst_sa == found.width
    return divide(kit, tool, jobs, found, _column_grain(tool, found), scatter)


def _may_adjoin(tool: Tool, width: Ints) -> Mask:
    """Whether a vertex can write its results right after `width` others."""
    grain: Count = tool.variant.destination_grain
    if tool.kind is Kind.REGIONS:
        grain = np.where(width == 1, tool.variant.scalar_destination_grain, grain)
    adjoins: Mask = width % grain == 0
    return adjoins


def _counts_abreast(tool: Tool, jobs: Jobs) -> list[Ints]:
    """The numbers of rows worth reading abreast, or 0: from the fewest that align to a full vector's."""
    aligned_width = max(tool.row_align, tool.dst_grain)
    vector = max(aligned_width, tool.line.vector, tool.loop)
    fewest = aligned_width // np.gcd(jobs.sr, aligned_width)
    full = vector // np.gcd(jobs.sr, vector)
    counts = [fewest]
    if vector > aligned_width:
        doublings = (vector // aligned_width).bit_length() - (0 if aligned_width > 1 else 1)
        counts += [np.where(fewest << n <= full, fewest << n, 0) for n in range(1, doublings + 1)]
    if tool.kind is Kind.STRIDED:  # one more doubling may even out the workers
        vectors = jobs.sr * full // vector
        uneven = ((vectors > 2) | (jobs.a > 1)) & (jobs.a * vectors % jobs.workers > 0)
        counts.append(np.where(uneven & (jobs.r >= _DEEP * full), 2 * full, 0))
    return counts


def _head(tool: Tool, stray: Tool, jobs: Jobs) -> tuple[Ints, Mask]:
    """The strays before the first wide row, and whether they go in front of the results or after them.

    A head of whole rows goes after them, if the stray tool can put it anywhere.
    """
    head = -jobs.at % tool.row_align
    in_front = head > 0
    if not (stray.needs_no_alignment and in_front.any()):
        return head, in_front
    row_is_aligned = (jobs.at + np.arange(tool.row_align)[:, None] * jobs.sr) % tool.row_align == 0
    whole_rows = row_is_aligned.any(axis=0)
    return np.where(whole_rows, row_is_aligned.argmax(axis=0) * jobs.sr, head), in_front & ~whole_rows


def _abreast(kit: Toolkit, tool: Tool, jobs: Jobs, index: Ints, count: Ints, unreadable: Ints) -> Openings:
    """Openings that read `count` rows abreast, in bands. The last `unreadable` elements must be left out."""
    stray = tool.stray
    assert stray is not None
    some = jobs[index]
    width = some.sr * count
    head, in_front = _head(tool, stray, some)
    rows, tail = divmod(np.maximum(some.r * some.sr - unreadable - head, 0), width)

    # A head in front gets one aligned step of room. If nothing needs the bands aligned, it follows that.
    room: Count = max(tool.row_align, tool.dst_grain, tool.then.period)
    if tool.dst_grain == 1 and stray.dst_grain == 1:
        room = room + head
    found = Openings.of(
        len(index),
        job=index,
        planes=some.a,
        width=width,
        rows=rows,
        stride=width,
        abreast=count,
        head=head,
        tail=tail,
        left=some.r - (rows - 1) * count,
        band_at=np.where(in_front, room, 0),
        band_step=width,
        dst_at=np.where(in_front, room - head, 0),
        dst_sr=some.sr,
    )
    jobs, found = with_grids(kit, tool, jobs, found[rows > 0], banded=True)

    end = found.dst_at + found.head + found.bands * found.width + round_up(found.tail, stray.column)
    plane_step = round_up(end, max(tool.dst_grain, stray.dst_grain, tool.then.row_grain, tool.then.run_grain))
    tail_fits = (found.tail == 0) | (found.width % stray.variant.destination_grain == 0)
    found = found.replace(dst_sa=plane_step, size=jobs.a * plane_step)[tail_fits]
    return divide(kit, tool, jobs[tail_fits], found, _column_grain(tool, found))


def _counts_of_stacks(kit: Toolkit, tool: Tool, jobs: Jobs, splits: bool) -> tuple[Ints, Mask]:
    """Numbers of stacks, with a column for each job, and which of them are worth trying.

    There must be a stack for each place in 8 bytes at which rows start. More give idle workers something.
    """
    places = np.minimum(tool.row_align // np.gcd(jobs.sr, tool.row_align), jobs.r)
    if not splits:
        return places[None], places[None] == 1
    counts = np.array(sorted({1, 2, 3, kit.workers}))[:, None] * places
    most = jobs.r - 1 if kit.spec.src is kit.spec.partial else jobs.r  # it must merge, or else widen
    narrow = jobs.outputs < _NARROW * tool.row_align * jobs.workers
    useful = (counts == places) | ((counts <= jobs.workers) & narrow)
    return counts, useful & (counts > 1) & (counts <= most)


def _stacks(kit: Toolkit, tool: Tool, jobs: Jobs, able: Mask, splits: bool) -> Iterator[Openings]:
    """Openings that reduce every nth row together. Results are shifted into line as far as the vertex can."""
    align = tool.row_align
    grain = tool.dst_grain
    counts, worth_trying = _counts_of_stacks(kit, tool, jobs, splits)
    which, index = np.nonzero(worth_trying & able)
    if not len(index) or grain > align:
        return
    some = jobs[index]
    count = counts[which, index]

    # Stacks start at the places in 8 bytes that differ from the first one's by a multiple of `apart`.
    stack_step = np.where(count > 1, some.sr, 0)
    apart = np.gcd(np.gcd(some.sa, stack_step), align)
    longest_lead = align - apart + some.at % apart
    width = round_up(longest_lead + some.b, tool.column)

    # Each stack's results need room to shift, and keep what the vertex cannot mend of their misalignment.
    unit = max(grain, tool.column, tool.then.period)
    room_to_shift = np.where(apart < align, align - apart + grain - 1, 0)
    pitch = round_up(width + room_to_shift, unit) + stack_step % grain
    plane_step = round_up(count * pitch, unit) + some.sa % grain
    dst_at = round_up(longest_lead, unit) + some.at % grain
    found = Openings.of(
        len(index),
        job=index,
        style=Style.SEGMENTS,
        planes=some.a * count,
        segments=count,
        segment_length=some.b,
        width=width,
        rows=ceil_div(some.r, count),
        stride=np.where(some.r > count, count * some.sr, tool.line.vector),
        left=count,
        dst_at=dst_at,
        dst_sa=plane_step,
        dst_sr=pitch,
        size=dst_at + some.a * plane_step,
    )
    jobs, found = with_grids(kit, tool, jobs, found, banded=False)
    yield divide(kit, tool, jobs, found, _column_grain(tool, found))
