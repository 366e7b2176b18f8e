"""Brings together a tile's rows of partials that share outputs, so that one kernel can merge them."""

import numpy as np

from ...vertices.counting import round_up
from ...vertices.dtypes import DType
from ...vertices.specs import Kind
from ..kernels.calls import Calls, new_buffer
from ..kernels.copies import copy_into_rows
from ..kernels.specs import KernelSpec, lanes, per_word
from ..layout.boxes import Boxes
from ..layout.ranges import APART, Ranges
from ..schedules.steps import OPS
from ..support.intervals import clusters, overlaps
from ..support.tables import Ints, classes, least_of_each, offsets


def stacked(
    spec: KernelSpec, passes: list[Calls], partials: Boxes, buffers: list[DType], may_redirect: bool = False
) -> tuple[list[Calls], Boxes]:
    """The passes that made `partials`, and then put rows which share outputs in one box; and the boxes.

    If it `may_redirect`, the last pass writes the rows straight into their box where it can. Otherwise a pass
    that copies them follows.
    """
    rows = partials.by_row()
    member, _, _ = clusters(*rows.outputs.keyed())
    shared = np.bincount(member)[member] > 1
    if not shared.any():
        return passes, rows
    runs = rows[shared].runs()
    member, lo, hi = clusters(*runs.keyed())
    top, depth, dst = runs[least_of_each(member, runs.lo)], np.bincount(member), new_buffer(buffers, spec.src)

    def boxes(margin: int) -> tuple[Boxes, Ints]:
        """The boxes, with a margin on either side of each row; and where each run's row is."""
        pitch = round_up(hi - lo + margin, lanes(spec.src)) + margin
        at = offsets(top.tile, pitch * depth) + margin
        stacks = Boxes.of(len(at), tile=top.tile, buffer=dst, at=at, out=top.lo, r=depth, b=hi - lo, sr=pitch)
        return Boxes.concat([rows[~shared], stacks.tidied()]), at[member] + offsets(member, pitch[member])

    stacks, row = boxes(_MARGIN)
    if (
        may_redirect
        and passes
        and shared.all()
        and (runs.size == (hi - lo)[member]).all()
        and (moved := _redirected(spec, passes[-1], runs, dst, row, buffers))
    ):
        return [*passes[:-1], moved], stacks
    stacks, row = boxes(0)
    return [
        *passes,
        copy_into_rows(spec, runs, spec.src, dst, row, runs.lo - top.lo[member], (hi - lo)[member]),
    ], stacks


_MARGIN = 8  # elements: a vertex computes on up to a column of padding beside its row


def _redirected(
    spec: KernelSpec, calls: Calls, runs: Ranges, dst: int, row: Ints, buffers: list[DType]
) -> Calls | None:
    """The pass with each run written at its `row` of `dst`, or `None` if the vertices cannot write there."""
    if per_word(spec.src) > 1 or (calls.repeat > 1).any():  # workers could come to share a word
        return None
    place = classes(np.append(calls.tile, runs.tile), np.append(calls.dst, runs.buffer))[1] * APART
    written, held = place[: len(calls)] + calls.dst_at, place[len(calls) :] + runs.at
    call, run = overlaps(written, written + calls.outputs, held, held + runs.size)
    before, after = held[run] - written[call], (written + calls.outputs)[call] - (held + runs.size)[run]
    whole = np.bincount(run, calls.outputs[call] - before.clip(0) - after.clip(0), len(runs)) == runs.size
    if not whole.all() or len(np.unique(call)) < len(call) or max(before.max(), after.max()) > _MARGIN:
        return None
    at, moved = row[run] - before, calls[call]
    for first in classes(moved.kind, moved.spec, moved.op, moved.src)[0].tolist():
        one = moved[np.array([first])]
        op = None if one.kind[0] == Kind.CAST else OPS[one.op[0]]
        vertex = spec.table.variant(int(one.spec[0] or one.kind[0]), op, buffers[one.src[0]], spec.src)
        if (
            vertex is None
            or (at[(moved.kind == one.kind) & (moved.spec == one.spec)] % vertex.destination_grain).any()
        ):
            return None
    others = calls[np.setdiff1d(np.arange(len(calls)), call)]
    return Calls.concat([others, moved.replace(dst=dst, dst_at=at)])
