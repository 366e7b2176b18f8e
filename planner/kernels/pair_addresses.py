"""The strips of the opening that merges rows in pairs: where each pass finds its operands.

A *place* is an array whose first axis is (buffer, address, distance between planes), and whose last is the
job. From pass to pass, each job has a place for the rows that are still to be halved, and one for the group
that waits.
"""

import numpy as np

from ...vertices.counting import Count
from ..support.tables import Ints, expand
from .jobs import Jobs
from .pairs import HALVES, SIDE, Halvings, halvings
from .passes import Passes
from .strips import Strips
from .toolkit import Tool, Toolkit
from .work import Work

_BUFFER, _ADDRESS, _PLANE_STEP = range(3)
_OPERANDS = ("src", "other", "dst")


def add_pairs(passes: Passes, kit: Toolkit, tool: Tool, work: Work, jobs: Jobs) -> Work:
    """Adds all the passes that pair the rows of this work, and returns the work that they leave."""
    plan = halvings(tool, jobs)
    count = plan.passes
    new = _new_memory(passes, kit, tool, work, plan)
    rows = np.array([work.buffer, work.at, work.sa])
    waiting = np.array([work.extra_buffer, work.extra_at, work.extra_sa])
    leftover = _further(rows, (work.r - plan.leftover) * work.sr)
    merged = rows  # the one group into which all have gone in the end

    operands = np.zeros((len(_OPERANDS), len(rows), *plan.lengths.shape), np.int64)
    for n in range(int(count.max())):
        half_length = plan.half[n] * plan.group * work.sr
        odd_group = _further(rows, 2 * half_length)
        side_result = _further(new[:, n], plan.sizes[HALVES, n])
        joins_leftover = plan.joins_leftover[n]
        operands[:, :, HALVES, n] = [rows, _further(rows, half_length), new[:, n]]
        operands[:, :, SIDE, n] = [
            np.where(joins_leftover, merged, odd_group),
            np.where(joins_leftover, leftover, waiting),
            side_result,
        ]

        has_halves = plan.half[n] > 0
        has_side = plan.lengths[SIDE, n] > 0
        waiting = np.where(has_side, side_result, np.where(plan.odd[n] & has_halves, odd_group, waiting))
        rows = np.where(has_halves, new[:, n], rows)
        merged = np.where(has_halves, rows, np.where(has_side & ~joins_leftover, side_result, merged))
    passes.add(tool, _strips(tool, work, plan, operands))

    # The first rows of the last group have met the leftover ones, and lie with the last side pair's result.
    return work.replace(
        pass_index=work.pass_index + count,
        buffer=merged[_BUFFER],
        at=merged[_ADDRESS] + plan.leftover * work.sr,
        sa=merged[_PLANE_STEP],
        r=plan.group - plan.leftover,
        extra=plan.leftover,
        extra_buffer=waiting[_BUFFER],
        extra_at=waiting[_ADDRESS],
        extra_sa=waiting[_PLANE_STEP],
    )


def _further(place: Ints, elements: Ints) -> Ints:
    """The place so many elements further on."""
    moved = place.copy()
    moved[_ADDRESS] += elements
    return moved


def _new_memory(passes: Passes, kit: Toolkit, tool: Tool, work: Work, plan: Halvings) -> Ints:
    """By pass, the place of its results. They keep the place in 8 bytes that the work has."""
    number, job = np.nonzero(plan.lengths.any(axis=0))
    size = work.a[job] * plan.plane_step[number, job] + tool.align
    buffer, base = passes.allocate(kit, tool, work.tile[job], work.pass_index[job] + number, size)
    place = np.zeros((3, *plan.plane_step.shape), np.int64)
    place[_BUFFER, number, job] = buffer
    place[_ADDRESS, number, job] = base + work.at[job] % tool.align
    place[_PLANE_STEP] = plan.plane_step
    return place


def _strips(tool: Tool, work: Work, plan: Halvings, operands: Ints) -> Strips:
    """A strip for each pair of each pass, or one for each plane if those start at different places."""
    planes_alike = work.sa % tool.align == 0
    pairs = np.array(np.nonzero(plan.lengths))
    which, plane = expand(np.where(planes_alike, 1, work.a)[pairs[-1]])
    pair, number, job = pairs[:, which]
    one = work[job]
    lead = (one.at + plane * one.sa) % tool.align
    pitch = plan.widths.sum(axis=0)[number, job]
    places: dict[str, Count] = {}
    for name, place in zip(_OPERANDS, operands[:, :, pair, number, job], strict=True):
        places[name] = place[_BUFFER]
        places[f"{name}_at"] = place[_ADDRESS] + plane * place[_PLANE_STEP] - lead
        places[f"{name}_step"] = place[_PLANE_STEP]
    return Strips.of(
        len(job),
        **places,
        tile=one.tile,
        pass_index=one.pass_index + number,
        planes=np.where(planes_alike[job], one.a, 1),
        length=lead + plan.lengths[pair, number, job],
        offset=plane * pitch + np.where(pair == SIDE, plan.widths[HALVES, number, job], 0),
        pitch=pitch,
        share=plan.share[number, job],
        trim=plan.trim[job],
        worker=one.bundle,
    )
