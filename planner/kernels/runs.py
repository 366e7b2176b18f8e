"""Methods for jobs in which each output's inputs are neighbours, with a continuous or a single vertex.

A vertex takes whole runs, or a band of one. Bands start on aligned elements; the few elements before a
run's first band become partials of their own:

    run       x x x | x x x x x x x x | x x x x x x
    partials  x x x   sum               sum
"""

from collections.abc import Iterator

import numpy as np

from ...vertices.counting import Count, round_up
from ...vertices.specs import Kind
from ..support.tables import Ints, Mask
from .divisions import divide, split
from .jobs import Jobs, Methods, Style
from .toolkit import Tool, Toolkit

_PAIRED = 4  # partials of a run, up to which merging them in pairs can beat one more run
_VECTOR = 8  # the most elements that a vertex sums in one step


def methods(kit: Toolkit, tool: Tool, jobs: Jobs, able: Mask, several: bool) -> Iterator[Methods]:
    """The ways to leave one partial of each run, or `several`, for the jobs that are `able`."""
    head, in_line = -jobs.at % tool.align, jobs.sa % tool.align == 0
    if several:
        able = able & in_line & (jobs.r > head + 2) & (True if takes_head(tool) else head == 0)
        if able.any():
            yield _bands(kit, tool, jobs, np.flatnonzero(able), head[able])
        return
    # One vertex takes many runs that follow one another, of which only the first need be aligned.
    chained = (jobs.sa == jobs.r) & (tool.kind is Kind.CONTINUOUS)
    index = np.flatnonzero(able & (jobs.b == 1) & (head == 0) & (chained | in_line))
    if len(index):
        a, r, chained = jobs.a[index], jobs.r[index], chained[index]
        step = np.where(chained, 1, 1 if tool.variant.destination_grain == 1 else tool.dst_grain)
        found = Methods.of(
            len(a), job=index, style=np.where(chained, Style.CHAIN, Style.BANDS),
            planes=np.where(chained, 1, a), width=np.where(chained, a, 1), rows=r, dst_a=step, dst_r=1,
            size=a * step,
        )  # fmt: skip
        jobs, found = split(kit, tool, jobs, found, False)
        scatter = tool.scatters and found.dst_a == 1
        yield divide(kit, tool, jobs, found, tool.align // np.gcd(jobs.r, tool.align), scatter)


def takes_head(tool: Tool) -> bool:
    """Whether the elements before an aligned band can be put in front of the bands' partials."""
    stray = tool.stray
    return stray is not None and (
        stray.dst_grain == 1 if tool.dst_grain == 1 else stray.align * stray.variant.destination_grain == 1
    )


def layout(tool: Tool, head: Ints, in_rows: Count) -> tuple[Ints, Ints]:
    """Where a run's partials start, and their pitch. They are a run again, unless they share no word or are
    wanted `in_rows`. A head's vertex needs room in front."""
    unit = max(tool.then.period, tool.dst_grain, tool.align * bool(head.any()))
    pitch = np.where(in_rows | (tool.dst_grain > 1), unit, 1) + 0 * head
    return unit * ((head > 0) & (pitch == 1)), pitch


def pairs_well(tool: Tool, head: Ints, left: Ints) -> Mask:
    """Where partials in rows may be finished sooner than partials in a run."""
    well: Mask = (head == 0) & (left <= _PAIRED) & bool(tool.then.pairing)
    return well


def _bands(kit: Toolkit, tool: Tool, jobs: Jobs, index: Ints, head: Ints) -> Methods:
    found = Methods.of(
        len(index),
        job=index,
        planes=jobs.a[index],
        width=1,
        rows=jobs.r[index] - head,
        head=head,
        left=head + 1,
    )
    jobs, found = split(kit, tool, jobs, found, True)
    band = round_up(found.band, tool.align)
    if tool.kind is Kind.SINGLE and len(band):  # it pays for every element beyond a whole number of steps
        sizes = band + np.arange(0, _VECTOR, tool.align)[:, None]
        last = found.rows - (found.bands - 1) * sizes
        cycles = tool.cycles(1, np.array([sizes, last]), 1).max(axis=0)
        band = band + tool.align * np.where(last > 0, cycles, cycles.max() + 1).argmin(axis=0)
    found, in_rows = found.replace(band=np.minimum(band, found.rows)), np.zeros(len(band), bool)
    if tool.dst_grain == 1 and (both := pairs_well(tool, found.head, found.left)).any():
        jobs, found = Jobs.concat([jobs, jobs[both]]), Methods.concat([found, found[both]])
        in_rows = np.arange(len(found)) >= len(band)
    at, pitch = layout(tool, found.head, in_rows)
    stacked = (pitch > 1) & (found.head == 0) & (tool.variant.destination_grain == 1)  # all planes in a row
    # Runs that get a vertex each must each be aligned.
    grain = np.where(
        found.head > 0, np.maximum(at, 1), np.where(jobs.a <= jobs.workers, tool.then.run_grain, 1)
    )
    plane, pitch = round_up(at + found.left * pitch, grain), np.where(stacked, round_up(jobs.a, pitch), pitch)
    found = found.replace(
        dst_at=at, main_at=at + found.head * pitch, dst_band=pitch, dst_r=pitch,
        dst_a=np.where(stacked, 1, plane), size=np.where(stacked, found.left * pitch, jobs.a * plane),
    )  # fmt: skip
    return divide(kit, tool, jobs, found, 0)
