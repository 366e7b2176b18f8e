"""Strips, which are vertices that are not yet cut between workers, and the calls that they become."""

import numpy as np

from ...vertices.specs import Kind
from ..schedules.steps import OPS
from ..support.intervals import cut_every
from ..support.tables import Column, Ints, Rows, expand, ints
from .calls import Calls
from .divisions import spread_pieces
from .toolkit import Tool


class Strips(Rows):
    """`planes` equal vertices with `length` outputs of `rows` rows, in pass number `turn` of a tile.

    For sharing, the planes are laid end to end from `offset` on, `pitch` columns each. Every `share` columns
    go to another worker: first `worker`, then each `worker_step` further on.
    """

    tile = Column()
    turn = Column()
    tool = Column()
    planes = Column(1)
    length = Column()
    rows = Column(1)
    stride = Column(1)
    offset = Column()
    pitch = Column(1)
    share = Column(1)
    worker = Column()
    worker_step = Column(1)
    gap = Column()  # elements skipped between the results of two workers
    trim = Column()  # columns of padding that end each share
    src = Column()
    src_at = Column()
    src_step = Column()
    other = Column(-1)
    other_at = Column()
    other_step = Column()
    dst = Column()
    dst_at = Column()
    dst_step = Column()


class Parts(Rows):
    """The `nth` worker's part of a `strip`: `repeat` vertices of `outputs`, from `plane` and `column` on.

    That is enough to cost a tile, so only the parts of its quickest way have to become calls.
    """

    strip = Column()
    nth = Column()
    plane = Column()
    column = Column()
    outputs = Column()
    repeat = Column()
    tile = Column()
    turn = Column()
    tool = Column()
    worker = Column()
    joins = Column()  # as in `Calls`
    cycles = Column()


def parts_of(strips: Strips, tools: list[Tool]) -> Parts:
    """The strips, cut between their workers."""
    first, end = strips.offset // strips.share, strips.planes * strips.pitch
    which, nth = expand((strips.offset + end - 1) // strips.share - first + 1)
    nth, share, pitch = nth + first[which], strips.share[which], strips.pitch[which]
    lo = nth * share - strips.offset[which]
    start, planes, columns = spread_pieces(np.maximum(lo, 0), np.minimum(lo + share, end[which]), pitch)
    plane, column = divmod(start, pitch)
    outputs = np.minimum(columns - strips.trim[which], strips.length[which] - column)
    piece, part = np.nonzero(((planes > 0) & (outputs > 0)).T)
    plane, column, outputs, repeat = (one[part, piece] for one in (plane, column, outputs, planes))
    strip, nth = which[piece], nth[piece]
    if any(one.must_cut(outputs) for one in tools):
        part, skipped, outputs = _within_limits(outputs, strips.tool[strip], tools)
        strip, nth, plane, repeat = strip[part], nth[part], plane[part], repeat[part]
        column = column[part] + skipped
    tool, cycles = strips.tool[strip], np.empty(len(strip), np.int64)
    for number, one in enumerate(tools):
        these = (tool == number).nonzero()[0]
        shape = outputs[these], strips.rows[strip[these]], strips.stride[strip[these]]
        cycles[these] = one.setup + repeat[these] * one.cycles(*shape)
    return Parts.of(
        len(strip), strip=strip, nth=nth, plane=plane, column=column, outputs=outputs, repeat=repeat,
        tile=strips.tile[strip], turn=strips.turn[strip], tool=tool, cycles=cycles,
        worker=strips.worker[strip] + nth * strips.worker_step[strip],
    )  # fmt: skip


def _within_limits(outputs: Ints, tool: Ints, tools: list[Tool]) -> tuple[Ints, Ints, Ints]:
    """Cuts the parts that have too many outputs for their vertex: (part, first output, outputs) per piece."""
    most = ints([one.variant.max_outputs for one in tools])[tool]
    longest = ints([one.longest for one in tools])[tool]
    step = np.where((outputs > most) & (longest > 0), longest, outputs)
    part, lo, hi = cut_every(np.zeros_like(outputs), outputs, step)
    return part, lo, hi - lo


def to_calls(parts: Parts, strips: Strips, tools: list[Tool]) -> Calls:
    """The calls of those parts of the strips."""
    each, plane, column = strips[parts.strip], parts.plane, parts.column
    facts = np.array(
        [(t.kind, t.variant.index, OPS.index(t.variant.op or OPS[0]), t.finishes) for t in tools]
    )
    kind, spec, op, finishes = facts.T.take(each.tool, axis=1)
    same = {name: getattr(parts, name) for name in ("tile", "worker", "outputs", "repeat", "joins", "cycles")}
    for name in ("stride", "src", "src_step", "other", "other_step", "dst", "dst_step"):
        same[name] = getattr(each, name)
    same["band"] = np.ones(len(parts), np.int64)
    for number, tool in enumerate(tools):
        if tool.kind is Kind.REGIONS:
            these = each.tool == number
            same["band"][these] = tool.band(parts.outputs[these], each.rows[these], each.stride[these])
    return Calls.of(
        len(each), **same, kind=kind, spec=spec, op=op, finishes=finishes, partials=each.rows,
        src_at=each.src_at + plane * each.src_step + column * np.where(kind == Kind.CONTINUOUS, each.rows, 1),
        other_at=each.other_at + plane * each.other_step + column,
        dst_at=each.dst_at + plane * each.dst_step + column + parts.nth * each.gap,
    )  # fmt: skip
