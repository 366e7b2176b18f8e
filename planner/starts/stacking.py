"""Brings together a tile's rows of partials that share outputs, so that one kernel can merge them.

Each cluster of overlapping rows becomes one box, and the identity fills what a row lacks of it:

    outputs   0 1 2 3 4          box   a a a . .
    row       a a a                    . b b b b
    row         b b b b
"""

from dataclasses import replace

import numpy as np

from ...vertices.counting import round_up
from ...vertices.specs import Kind
from ..builder.builder import Builder
from ..builder.program import Pass
from ..kernels.calls import Calls
from ..kernels.copies import copy_into_rows
from ..kernels.specs import KernelSpec, per_double_word, per_word
from ..layout.boxes import Boxes
from ..layout.ranges import APART, Ranges
from ..lowering.unsuited import UnsuitedError
from ..schedules.steps import OPS
from ..support.intervals import clusters, cut_at, overlaps
from ..support.tables import Ints, classes, least_of_each, offsets, unique

COMBINING = "merge across blocks", "a tile's separate pieces of an output become one partial"
"""The words of a start that stacks its partials and merges them."""

_MARGIN = 8  # elements: a vertex computes on up to a column of padding beside its row


def stack(
    builder: Builder, spec: KernelSpec, partials: Boxes, may_redirect: bool = False
) -> tuple[Builder, Boxes]:
    """Adds a pass that copies rows which share outputs into one box. Returns the boxes of all partials.

    If it `may_redirect`, the builder's last pass instead writes the rows straight there, where it can.
    """
    rows = partials.by_row()
    cluster, _, _ = clusters(*rows.outputs.keyed())
    shared = np.bincount(cluster)[cluster] > 1
    if not shared.any():
        return builder, rows
    runs = rows[shared].runs()
    cluster, lo, hi = clusters(*runs.keyed())
    top, depth, width = runs[least_of_each(cluster, runs.lo)], np.bincount(cluster), hi - lo
    builder, dst = builder.with_buffer(spec.src)

    def laid_out(margin: int) -> tuple[Boxes, Ints]:
        """The boxes, with a margin on either side of each row; and the address of each run's row."""
        pitch = round_up(width + margin, per_double_word(spec.src)) + margin
        at = offsets(top.tile, pitch * depth) + margin
        stacks = Boxes.of(len(at), tile=top.tile, buffer=dst, at=at, out=top.lo, r=depth, b=width, sr=pitch)
        return Boxes.concat([rows[~shared], stacks.tidied()]), at[cluster] + offsets(cluster, pitch[cluster])

    if may_redirect and shared.all() and (runs.size == width[cluster]).all():
        stacks, row = laid_out(_MARGIN)
        if redirected := _redirected(builder, spec, runs, dst, row):
            return redirected, stacks
    stacks, row = laid_out(0)
    copying = copy_into_rows(spec, runs, spec.src, dst, row, runs.lo - top.lo[cluster], width[cluster])
    return builder.with_passes([copying]), stacks


def in_pairs(partials: Boxes) -> Boxes:
    """The boxes of all partials, with each two rows of the same outputs as one box, and nothing copied.

    Raises `UnsuitedError` if a tile has more rows of an output, or two in different buffers.
    """
    runs = partials.by_row().runs()
    lo, hi = runs.keyed()
    run, begin, end = cut_at(lo, hi, unique(lo, hi))  # so that rows have the same outputs, or none in common
    to_output = (runs.lo - lo)[run]
    rows = runs.narrowed(run, begin + to_output, end + to_output)
    _, pair = classes(begin)
    first, second = rows[least_of_each(pair, rows.at)], rows[least_of_each(pair, -rows.at)]
    depth = np.bincount(pair)
    if depth.max() > 2 or (first.buffer != second.buffer).any():
        raise UnsuitedError("paired stacks need at most two rows of each output, in one buffer")
    pitch = np.maximum(second.at - first.at, first.size)
    return Boxes.of(
        len(first),
        tile=first.tile,
        buffer=first.buffer,
        at=first.at,
        out=first.lo,
        r=depth,
        b=first.size,
        sr=pitch,
    ).tidied()


def _redirected(builder: Builder, spec: KernelSpec, runs: Ranges, dst: int, row: Ints) -> Builder | None:
    """The builder whose last pass writes each run at its `row` of `dst`, or `None` if it cannot."""
    *earlier, last = builder.tasks
    if not isinstance(last, Pass):
        return None
    calls = last.calls
    if per_word(spec.src) > 1 or (calls.repeat > 1).any():  # workers could come to share a word
        return None

    # On one line of addresses for all tiles and buffers, find the calls that write each run.
    _, memory = classes(np.append(calls.tile, runs.tile), np.append(calls.dst, runs.buffer))
    written = memory[: len(calls)] * APART + calls.dst_at
    held = memory[len(calls) :] * APART + runs.at
    call, run = overlaps(written, written + calls.outputs, held, held + runs.size)
    before = held[run] - written[call]
    after = (written + calls.outputs)[call] - (held + runs.size)[run]
    inside = calls.outputs[call] - before.clip(0) - after.clip(0)
    writes_all = (np.bincount(run, inside, len(runs)) == runs.size).all()
    one_run_each = len(np.unique(call)) == len(call)
    if not (writes_all and one_run_each and max(before.max(), after.max()) <= _MARGIN):
        return None

    moved = calls[call].replace(dst=dst, dst_at=row[run] - before)
    if not _aligned(builder, spec, moved):
        return None
    others = calls[np.setdiff1d(np.arange(len(calls)), call)]
    return replace(builder, tasks=tuple(earlier)).with_passes([Calls.concat([others, moved])])


def _aligned(builder: Builder, spec: KernelSpec, calls: Calls) -> bool:
    """Whether every call's destination is aligned as its vertex needs."""
    for n in classes(calls.kind, calls.spec, calls.op, calls.src)[0].tolist():
        op = None if calls.kind[n] == Kind.CAST else OPS[calls.op[n]]
        vertex = spec.table.variant(
            int(calls.spec[n] or calls.kind[n]), op, builder.buffers[calls.src[n]], spec.src
        )
        alike = (calls.kind == calls.kind[n]) & (calls.spec == calls.spec[n])
        if vertex is None or (calls.dst_at[alike] % vertex.destination_grain).any():
            return False
    return True
