"""The opening that merges rows in pairs, with an element-wise vertex, in as many passes as that takes.

The first half of the rows meets the second half, as one long vector that the workers share. An odd row
waits where it is until another turns up, and those two are a side pair in the same pass:

    7 rows  ->  3 + 1 waiting  ->  1 + 1 waiting  ->  1

Both halves must start at the same place in 8 bytes, so rows of odd width go in groups that fill whole
8 bytes. The rows after the last whole group join it as the side pair of a last pass. That leaves one group,
whose rows a copy then lines up (see `realign`). Vertices begin at the aligned element before their rows, so
boxes may lie anywhere, and their results keep their place in 8 bytes.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...vertices.counting import ceil_div, round_up
from ..support.tables import Ints, Mask, ints
from .jobs import Jobs
from .openings import Openings, Style
from .toolkit import Tool, Toolkit

HALVES, SIDE = range(2)
"""The two pairs that a pass may have."""


class Halvings(NamedTuple):
    """Which rows of many jobs meet in which pass. The last axis of each array is the job."""

    group: Ints
    """The rows that are paired as one."""
    leftover: Ints
    """The rows after the last whole group."""
    half: Ints
    """By pass: the groups in each half."""
    odd: Mask
    """By pass: whether a group is in neither half."""
    joins_leftover: Mask
    """By pass: whether the side pair is the last group and the leftover rows."""
    lengths: Ints
    """By pair and pass: the elements of each operand in one plane, or 0 if there is no such pair."""
    widths: Ints
    """By pair and pass: the columns that it takes when all pairs and planes are laid end to end."""
    sizes: Ints
    """By pair and pass: the memory for one plane's results."""
    plane_step: Ints
    """By pass: the distance between the results of two planes."""
    share: Ints
    """By pass: the columns of each worker."""
    trim: Ints
    """The padding at the end of a worker's last row, which it skips."""
    slowest: Ints
    """By pass: the cycles of the slowest worker, or a little more."""

    @property
    def passes(self) -> Ints:
        """The passes of each job."""
        count: Ints = self.lengths.any(axis=0).sum(axis=0)
        return count


def openings(kit: Toolkit, tool: Tool, jobs: Jobs, able: Mask, splits: bool) -> Iterator[Openings]:
    """The one such opening, for the jobs that are `able` and have something to pair."""
    if 1 < tool.align < tool.dst_grain:  # results could not keep their place in 8 bytes
        return
    group = _group(tool, jobs)
    extra_can_wait = (jobs.extra == 1) & (group == 1) & (jobs.unlike == 0)
    able = able & (jobs.depth > group) & ((jobs.extra == 0) | extra_can_wait)
    if not kit.exact:
        able &= jobs.depth == 2
    if not len(index := np.flatnonzero(able)):
        return
    jobs = jobs[index]
    plan = halvings(tool, jobs)
    passes = plan.passes
    found = Openings.of(
        len(index),
        job=index,
        tool=kit.tools.index(tool),
        style=Style.PAIRS,
        passes=passes,
        size=jobs.a * plan.plane_step[0],
        left=plan.group,
        extra=plan.leftover,
        dst_at=jobs.at % tool.align + plan.leftover * jobs.sr,
        dst_sa=plan.plane_step[passes - 1, np.arange(len(index))],
        dst_sr=jobs.sr,
        cycles=kit.pass_cycles(plan.slowest).sum(axis=0),
    )
    yield found if tool.longest > 0 else found[plan.share.max(axis=0) <= tool.variant.max_outputs]


def _group(tool: Tool, jobs: Jobs) -> Ints:
    """The fewest rows of each job after which the next starts at the same place in 8 bytes."""
    return np.where(jobs.r > 1, tool.align // np.gcd(jobs.sr, tool.align), 1)


def halvings(tool: Tool, jobs: Jobs) -> Halvings:
    """How the rows of these jobs are paired, and how workers share the pairs."""
    group = _group(tool, jobs)
    groups, leftover = divmod(jobs.r, group)

    # Bit n of `groups` says whether pass n has an odd group, and the lower bits whether one is waiting.
    number = np.arange(int(groups.max()).bit_length() + 1)[:, None]
    half = groups >> (number + 1)
    odd = (groups >> number) % 2 == 1
    one_waits = (groups % (1 << number) > 0) | (jobs.extra > 0)
    pairs_odd = odd & one_waits
    passes_on_groups = ((half > 0) | pairs_odd).sum(axis=0)
    joins_leftover = (number == passes_on_groups) & (leftover > 0)
    side_rows = np.where(pairs_odd, group, np.where(joins_leftover, leftover, 0))
    rows = np.array([half * group, side_rows])
    exists = rows > 0
    lengths = np.where(exists, (rows - 1) * jobs.sr + jobs.b, 0)

    # Where planes start at different places in 8 bytes, each is given room for the worst.
    planes_alike = jobs.sa % tool.align == 0
    lead = np.where(planes_alike, jobs.at % tool.align, tool.align - 1)
    grain = _share_grain(tool)
    widths = np.where(exists, round_up(lengths + lead, grain), 0)
    room = lead + np.where(planes_alike, 0, tool.word - 1)
    sizes = np.where(exists, round_up(lengths + room, max(tool.align, tool.dst_grain, tool.then.period)), 0)
    shares_end_with_rows = planes_alike & ((jobs.sr == grain) | (jobs.depth == 2))
    trim = np.where(shares_end_with_rows, np.maximum(grain - lead - jobs.b, 0), 0)

    share, slowest = _shares(tool, jobs, widths, lead + lengths[HALVES] + lengths[SIDE], trim)
    if (both_pairs := exists[HALVES] & exists[SIDE] & (jobs.a == 1) & (jobs.workers > 1)).any():
        own_share = _share_of_own_workers(tool, jobs, widths)
        own_cycles = tool.cycles(own_share - trim, 1, 1)
        # The one worker that serves both pairs may be the last, which has less than a share.
        shared = np.minimum(share, widths[HALVES] % share + widths[SIDE])
        together = tool.cycles(np.maximum(shared - trim, 1), 1, 1) + tool.restart
        apart = both_pairs & (own_cycles < np.minimum(together, slowest))
        share = np.where(apart, own_share, share)
        slowest = np.where(apart, own_cycles, slowest)
        widths[HALVES] = np.where(apart, round_up(widths[HALVES], share), widths[HALVES])
    return Halvings(
        group=group,
        leftover=leftover,
        half=half,
        odd=odd,
        joins_leftover=joins_leftover,
        lengths=lengths,
        widths=widths,
        sizes=sizes,
        plane_step=sizes[HALVES] + sizes[SIDE] + jobs.sa % tool.align,
        share=share,
        trim=trim,
        slowest=np.where(exists[HALVES] | exists[SIDE], slowest, 0),
    )


def _share_grain(tool: Tool) -> int:
    """Workers' shares are multiples of this."""
    return max(tool.align, tool.dst_grain, tool.line.vector)


def _shares(tool: Tool, jobs: Jobs, widths: Ints, needed: Ints, trim: Ints) -> tuple[Ints, Ints]:
    """By pass, the columns of each worker and the cycles of the slowest. A plane has `needed` real columns.

    A worker takes a vertex for each plane and pair that it reaches. A larger share may spare it one, so the
    even share and the next larger one are both costed, along a new first axis.
    """
    grain = _share_grain(tool)
    pitch = np.maximum(widths[HALVES] + widths[SIDE], 1)
    even_share = round_up(ceil_div(jobs.a * pitch, jobs.workers), grain)
    share = np.array([even_share, even_share + grain])
    whole_planes, rest = divmod(share, pitch)

    within_plane = (pitch % share == 0) | (jobs.a == 1)
    planes = np.where(within_plane, 1, np.minimum(np.where(rest > 0, whole_planes + 2, whole_planes), jobs.a))
    both_pairs = (widths[HALVES] > 0) & (widths[SIDE] > 0)
    within_pair = within_plane & (widths[HALVES] % share == 0)
    vertices = np.where(both_pairs & ~within_pair, 2 * planes, planes)

    padding = np.where(both_pairs, 0, np.maximum(pitch - round_up(needed, tool.line.vector), 0))
    columns = share - np.maximum(padding * whole_planes, trim)
    cycles = tool.cycles(columns, 1, 1) + (vertices - 1) * tool.restart
    return np.where(cycles[1] < cycles[0], share[1], share[0]), np.minimum(cycles[0], cycles[1])


def _share_of_own_workers(tool: Tool, jobs: Jobs, widths: Ints) -> Ints:
    """By pass, the least share with which no worker serves both pairs of a single plane."""
    all_columns = np.maximum(widths[HALVES] + widths[SIDE], 1)
    in_proportion = jobs.workers * widths[HALVES] // all_columns
    for_halves = np.maximum(np.minimum([in_proportion, in_proportion + 1], jobs.workers - 1), 1)
    for_side = np.maximum(jobs.workers - for_halves, 1)
    share = np.maximum(ceil_div(widths[HALVES], for_halves), ceil_div(widths[SIDE], for_side))
    return ints(round_up(np.maximum(share.min(axis=0), 1), _share_grain(tool)))
