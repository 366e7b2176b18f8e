"""Openings that only copy a job's rows, so that quicker vertices can read them.

A cast within one type needs no alignment. It moves a whole box, each of its planes, or each of its rows onto
8 bytes; or it brings the other rows into line with the first, which stays where it is. A cast to the
partials type serves vertices that cannot read the input's.
"""

from collections.abc import Iterator

import numpy as np

from ...vertices.counting import Count, round_up
from ..support.tables import Mask
from .divisions import divide, with_grids
from .jobs import Jobs
from .openings import Openings, Style
from .toolkit import Tool, Toolkit

_FEW = 4  # rows, up to which it matters that one of them need not be copied
_SPARSEST = 2  # a copy that keeps the gaps between rows moves less than so many times what is needed


def openings(kit: Toolkit, tool: Tool, jobs: Jobs, able: Mask, splits: bool) -> Iterator[Openings]:
    """The copies that bring something into line, or that widen the type, for the jobs that are `able`."""
    if tool.variant.dst is not kit.spec.src:
        found = list(_widened(kit, tool, jobs, able))
    elif tool.align == 1:
        found = [*_with_gaps(kit, tool, jobs, able), *_row_by_row(kit, tool, jobs, able)]
    else:
        return
    if found:
        grain = max(tool.align, tool.line.vector)
        jobs, copies = with_grids(kit, tool, jobs, Openings.concat(found).replace(stride=grain), banded=False)
        yield divide(kit, tool, jobs, copies, grain)


def _copies(jobs: Jobs, these: Mask, length: Count, lead: Count = 0, **columns: Count) -> Openings:
    """For `these` jobs, copies of segments of some `length`, each with `lead` neighbours in front."""
    return Openings.of(
        len(jobs),
        job=np.arange(len(jobs)),
        style=Style.SEGMENTS,
        segment_length=length,
        width=lead + length,
        dst_at=lead,
        left=jobs.depth,
        **columns,
    )[these]


def _plane_length(jobs: Jobs) -> Count:
    """The elements from the first of a plane to its last."""
    return (jobs.r - 1) * jobs.sr + jobs.b


def _box_length(jobs: Jobs) -> Count:
    """The elements from the first of a job to its last."""
    return (jobs.a - 1) * jobs.sa + _plane_length(jobs)


def _row_grain(tool: Tool) -> int:
    """What the copy lines things up on."""
    return max(tool.then.period, tool.dst_grain)


def _widened(kit: Toolkit, tool: Tool, jobs: Jobs, able: Mask) -> Iterator[Openings]:
    """The cast of a whole box to the partials type, if any arithmetic is to follow."""
    these = able & (jobs.extra == 0) & ((jobs.r > 1) | (not kit.spec.plain))
    if these.any():
        lead = jobs.at % tool.align
        length = _box_length(jobs)
        yield _copies(jobs, these, length, lead, planes=1, dst_sa=jobs.sa, dst_sr=jobs.sr, size=lead + length)


def _with_gaps(kit: Toolkit, tool: Tool, jobs: Jobs, able: Mask) -> Iterator[Openings]:
    """Copies of a whole box or of each plane, in which the rows keep their distance."""
    able = able & (jobs.extra == 0)
    if kit.has_strided:  # which reads odd rows wherever they start, so it only gains if all are in line
        able &= (jobs.r == 1) | (jobs.sr % kit.period == 0) | (jobs.sr == 1)

    length = _box_length(jobs)
    these = able & (jobs.at % kit.period > 0) & (length < _SPARSEST * jobs.r * jobs.outputs)
    if these.any():
        yield _copies(jobs, these, length, planes=1, dst_sa=jobs.sa, dst_sr=jobs.sr, size=length)

    length = _plane_length(jobs)
    these = able & (jobs.a > 1) & ~jobs.aligned_to(kit.period) & (length < _SPARSEST * jobs.r * jobs.b)
    if these.any():
        step = round_up(length, _row_grain(tool))
        yield _copies(jobs, these, length, planes=jobs.a, dst_sa=step, dst_sr=jobs.sr, size=jobs.a * step)


def _row_by_row(kit: Toolkit, tool: Tool, jobs: Jobs, able: Mask) -> Iterator[Openings]:
    """Copies of every row, or of all but the first, which then counts as the extra one."""

    def copies(these: Mask, rows: Count, lead: Count, extra: int) -> Openings:
        pitch = round_up(lead + jobs.b, _row_grain(tool))
        places = {"dst_sa": rows * pitch, "dst_sr": pitch, "size": jobs.a * rows * pitch}
        return _copies(jobs, these, jobs.b, lead, planes=jobs.a * rows, segments=rows, extra=extra, **places)

    odd_rows = (jobs.r > 1) & (jobs.sr % kit.period > 0)
    has_extra = jobs.extra > 0
    few = jobs.r <= _FEW
    these = able & (odd_rows | has_extra | ~jobs.aligned_to(kit.period))
    if kit.has_strided:  # which does better on a long run than a copy of each element
        these &= (jobs.sr > 1) | has_extra | few
    if these.any():
        yield copies(these, jobs.depth, lead=0, extra=0)

    these = able & odd_rows & few & ~has_extra & (jobs.sa % kit.period == 0)
    if kit.pairing and these.any():
        yield copies(these, jobs.r - 1, lead=jobs.at % kit.period, extra=1)
