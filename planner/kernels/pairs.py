"""The method that merges rows in pairs, with an element-wise vertex, in as many passes as that takes.

The first half of the rows meets the second half, as one long vector that the workers share. An odd row
waits where it is until another turns up:

    7 rows  ->  3 + 1 waiting  ->  1 + 1 waiting  ->  1

Both halves must start at the same place in 8 bytes, so rows of odd width go in groups that fill whole
8 bytes. The rows after the last whole group join it in a last pass. That leaves one group, whose rows a copy
then lines up (see `realign`). Vertices begin at the aligned element before their rows, so boxes may lie
anywhere, and their results keep their place in 8 bytes.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...vertices.counting import ceil_div, round_up
from ..support.tables import Ints, Mask, ints
from .jobs import Jobs, Methods, Style
from .toolkit import Tool, Toolkit


class Halvings(NamedTuple):
    """The passes of many jobs: from `half` on, a row for each pass and a column for each job."""

    group: Ints
    """Rows that are paired as one."""
    tail: Ints
    """Rows after the last whole group."""
    half: Ints
    """Groups in each half."""
    odd: Mask
    """Whether one is left over."""
    lengths: Ints
    """Elements of the halves and, on a first axis, of one more pair: the odd group and the waiting one, or
    the last group and the tail. 0 for none."""
    widths: Ints
    """The columns that each of those takes when a plane's are laid end to end."""
    share: Ints
    """The columns of each worker."""
    trim: Ints
    """The padding at the end of a worker's last row, which it skips."""
    sizes: Ints
    """The memory for each pair's results."""
    slowest: Ints
    """The cycles of the slowest worker, or a little more."""


def halvings(tool: Tool, jobs: Jobs) -> Halvings:
    """How the rows of these jobs are paired, and how workers share the pairs."""
    align, sr, b = tool.align, jobs.sr, jobs.b
    group = np.where(jobs.r > 1, align // np.gcd(sr, align), 1)
    groups, tail = divmod(jobs.r, group)
    turn = np.arange(int(groups.max()).bit_length() + 1)[:, None]
    half, odd = groups >> (turn + 1), (groups >> turn) % 2 == 1
    waiting = (groups & ((1 << turn) - 1) > 0) | (jobs.extra > 0)
    merges = (half > 0) | (odd & waiting)
    rows = np.array([half * group, (odd & waiting) * group + (turn == merges.sum(axis=0)) * tail])
    used = rows > 0
    lengths = ((rows - 1) * sr + b) * used
    uniform: Mask = jobs.sa % align == 0
    grain = max(align, tool.dst_grain, tool.line.vector)
    lead = np.where(uniform, jobs.at % align, align - 1)
    widths = round_up(lengths + lead, grain) * used
    unit, pitch = max(align, tool.dst_grain, tool.then.period), np.maximum(widths[0] + widths[1], 1)
    sizes = round_up(lengths + lead + (tool.word - 1) * ~uniform, unit) * used
    trim = np.maximum(grain - lead - b, 0) * (uniform & ((sr == grain) | (jobs.r + jobs.extra == 2)))

    # A worker takes a vertex for each plane and pair that it reaches. A larger share may spare it one.
    share = round_up(ceil_div(jobs.a * pitch, jobs.workers), grain) + np.array([0, grain])[:, None, None]
    alone, both = (pitch % share == 0) | (jobs.a == 1), used[0] & used[1]
    planes = np.minimum(np.where(alone, 1, share // pitch + 2 * (share % pitch > 0)), jobs.a)
    vertices = planes * (1 + (both & ~(alone & (widths[0] % share == 0))))
    padding = np.maximum((pitch - round_up(lengths[0] + lengths[1] + lead, tool.line.vector)) * ~both, 0)
    columns = share - np.maximum(padding * (share // pitch), trim)
    slowest = tool.cycles(columns, 1, 1) + (vertices - 1) * tool.restart
    share, slowest = np.where(slowest[1] < slowest[0], share[1], share[0]), np.minimum(*slowest)
    return Halvings(
        group, tail, half, odd, lengths, widths, share, trim, sizes, slowest * (used[0] | used[1])
    )


def methods(kit: Toolkit, tool: Tool, jobs: Jobs, able: Mask, several: bool) -> Iterator[Methods]:
    """The one way, for the jobs that have something to pair."""
    group, rows = np.where(jobs.r > 1, tool.align // np.gcd(jobs.sr, tool.align), 1), jobs.r + jobs.extra
    able = (
        able & (rows > group) & ((jobs.extra == 0) | ((jobs.extra == 1) & (group == 1) & (jobs.unlike == 0)))
    )
    index = np.flatnonzero(
        able & (kit.exact or rows == 2) & (tool.dst_grain <= tool.align or tool.align == 1)
    )
    if not len(index):
        return
    jobs = jobs[index]
    group, tail, _, _, lengths, _, share, _, sizes, slowest = halvings(tool, jobs)
    step = sizes[0] + sizes[1] + jobs.sa % tool.align
    last = ints(lengths.any(axis=0).sum(axis=0) - 1), np.arange(len(index))
    yield Methods.of(
        len(index), job=index, tool=kit.tools.index(tool), style=Style.PAIRS,
        left=group, extra=tail, dst_a=step[last], dst_r=jobs.sr,
        dst_at=jobs.at % tool.align + tail * jobs.sr, size=jobs.a * step[0], lines=last[0] + 1,
        cycles=kit.pass_cycles(slowest).sum(axis=0),
    )[(share.max(axis=0) <= tool.variant.max_outputs) | (tool.longest > 0)]  # fmt: skip
