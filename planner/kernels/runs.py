"""Openings for jobs in which each output's inputs are neighbours, with a continuous or a single vertex.

A vertex takes whole runs, or a band of one. Bands start on aligned elements. The strays before a run's first
band, its head, become partials of their own:

    run       x x x | x x x x x x x x | x x x x x x
    partials  x x x   sum               sum
"""

from collections.abc import Iterator

import numpy as np

from ...vertices.counting import round_up
from ...vertices.specs import Kind
from ..support.tables import Ints, Mask
from .divisions import divide, with_grids
from .jobs import Jobs
from .openings import Openings, Style
from .toolkit import Tool, Toolkit

_PAIRED = 4  # partials of a run, up to which merging them in pairs can beat one more run
_VECTOR = 8  # the most elements that a vertex sums in one step


def openings(kit: Toolkit, tool: Tool, jobs: Jobs, able: Mask, splits: bool) -> Iterator[Openings]:
    """The openings that leave one partial of each run, or if `splits` several, for the `able` jobs."""
    head = -jobs.at % tool.align
    equal_heads = jobs.sa % tool.align == 0
    if splits:
        able = able & equal_heads & (jobs.r > head + 2)
        if not takes_head(tool):
            able &= head == 0
        if able.any():
            yield _bands(kit, tool, jobs, np.flatnonzero(able), head[able])
        return
    # A continuous vertex takes many runs that follow one another, of which only the first need be aligned.
    chained = (jobs.sa == jobs.r) & (tool.kind is Kind.CONTINUOUS)
    index = np.flatnonzero(able & (jobs.b == 1) & (head == 0) & (chained | equal_heads))
    if len(index):
        yield _whole(kit, tool, jobs, index, chained[index])


def takes_head(tool: Tool) -> bool:
    """Whether the elements before an aligned band can be put in front of the bands' partials."""
    if tool.stray is None:
        return False
    return tool.stray.dst_grain == 1 if tool.dst_grain == 1 else tool.stray.needs_no_alignment


def partials_layout(tool: Tool, head: Ints, in_rows: Mask) -> tuple[Ints, Ints]:
    """Where each run's partials start, and their pitch.

    They are a run again, unless they are wanted `in_rows` or two of them must not share a word. In a run, the
    vertex for a head needs room in front.
    """
    unit = max(tool.then.period, tool.dst_grain, tool.align if head.any() else 1)
    pitch = np.where(in_rows | (tool.dst_grain > 1), unit, 1)
    return np.where((head > 0) & (pitch == 1), unit, 0), pitch


def pairs_well(tool: Tool, head: Ints, left: Ints) -> Mask:
    """Where `left` partials in rows may be finished sooner than the same in a run."""
    well: Mask = (head == 0) & (left <= _PAIRED) & bool(tool.then.pairing)
    return well


def _whole(kit: Toolkit, tool: Tool, jobs: Jobs, index: Ints, chained: Mask) -> Openings:
    """Openings that sum whole runs. `chained` runs are the columns of one plane, and others are planes."""
    count = jobs.a[index]
    result_step = np.where(chained | (tool.variant.destination_grain == 1), 1, tool.dst_grain)
    found = Openings.of(
        len(index),
        job=index,
        style=np.where(chained, Style.CHAIN, Style.BANDS),
        planes=np.where(chained, 1, count),
        width=np.where(chained, count, 1),
        rows=jobs.r[index],
        dst_sa=result_step,
        dst_sr=1,
        size=count * result_step,
    )
    jobs, found = with_grids(kit, tool, jobs, found, banded=False)
    until_aligned_again = tool.align // np.gcd(jobs.r, tool.align)
    scatter = tool.scatters and found.dst_sa == 1
    return divide(kit, tool, jobs, found, until_aligned_again, scatter)


def _bands(kit: Toolkit, tool: Tool, jobs: Jobs, index: Ints, head: Ints) -> Openings:
    """Openings that cut each run into a head and bands. Few partials are tried both as a run and in rows."""
    rows = jobs.r[index] - head
    found = Openings.of(len(index), job=index, planes=jobs.a[index], width=1, rows=rows, head=head)
    jobs, found = with_grids(kit, tool, jobs, found.replace(left=head + 1), banded=True)
    found = found.replace(band_rows=_band_length(tool, found))
    as_runs = len(found)
    if tool.dst_grain == 1 and (again := pairs_well(tool, found.head, found.left)).any():
        jobs = Jobs.concat([jobs, jobs[again]])
        found = Openings.concat([found, found[again]])
    found = _with_partials(tool, jobs, found, in_rows=np.arange(len(found)) >= as_runs)
    return divide(kit, tool, jobs, found, grain=0)


def _band_length(tool: Tool, found: Openings) -> Ints:
    """The elements in each band but the last, such that every band starts aligned."""
    length = round_up(found.band_rows, tool.align)
    if tool.kind is Kind.SINGLE and len(found):  # it pays for every element beyond a whole number of steps
        tried = length + np.arange(0, _VECTOR, tool.align)[:, None]
        last = found.rows - (found.bands - 1) * tried
        cycles = tool.cycles(1, np.array([tried, last]), 1).max(axis=0)
        length = length + tool.align * np.where(last > 0, cycles, cycles.max() + 1).argmin(axis=0)
    within_run: Ints = np.minimum(length, found.rows)
    return within_run


def _with_partials(tool: Tool, jobs: Jobs, found: Openings, in_rows: Mask) -> Openings:
    """The openings with the places of their partials: run after run, or the nth of all runs in row n."""
    at, pitch = partials_layout(tool, found.head, in_rows)
    shared_rows = (pitch > 1) & (found.head == 0) & (tool.variant.destination_grain == 1)
    # Runs of partials must each be aligned if they have a head, or are so few that each gets its own vertex.
    grain = np.where(jobs.a <= jobs.workers, tool.then.run_grain, 1)
    grain = np.where(found.head > 0, np.maximum(at, 1), grain)
    run_step = round_up(at + found.left * pitch, grain)
    pitch = np.where(shared_rows, round_up(jobs.a, pitch), pitch)
    return found.replace(
        band_at=at + found.head * pitch,
        band_step=pitch,
        dst_at=at,
        dst_sa=np.where(shared_rows, 1, run_step),
        dst_sr=pitch,
        size=np.where(shared_rows, found.left * pitch, jobs.a * run_step),
    )
