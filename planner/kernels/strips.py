"""Strips, which are vertices that are not yet cut between workers, and the calls that they become."""

import numpy as np

from ...vertices.specs import Kind
from ..steps.tables import OPS
from ..support.tables import Column, Ints, Rows, expand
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


def to_calls(strips: Strips, tools: list[Tool]) -> tuple[Calls, Ints, Ints]:
    """The calls with their cycles, and each one's turn and tool."""
    first, end = strips.offset // strips.share, strips.planes * strips.pitch
    which, nth = expand((strips.offset + end - 1) // strips.share - first + 1)
    nth, share, pitch = nth + first[which], strips.share[which], strips.pitch[which]
    lo = nth * share - strips.offset[which]
    start, planes, columns = spread_pieces(np.maximum(lo, 0), np.minimum(lo + share, end[which]), pitch)
    plane, column = divmod(start, pitch)
    outputs = np.minimum(columns - strips.trim[which], strips.length[which] - column)
    piece, part = np.nonzero(((planes > 0) & (outputs > 0)).T)
    plane, column, outputs, repeat = (one[part, piece] for one in (plane, column, outputs, planes))
    each, nth = strips[which[piece]], nth[piece]

    facts = np.array(
        [(t.kind, t.variant.index, OPS.index(t.variant.op or OPS[0]), t.finishes) for t in tools]
    )
    kind, spec, op, finishes = facts.T.take(each.tool, axis=1)
    cycles = np.empty(len(each), np.int64)
    for number, tool in enumerate(tools):
        these = np.flatnonzero(each.tool == number)
        cycles[these] = tool.setup + repeat[these] * tool.cycles(
            outputs[these], each.rows[these], each.stride[these]
        )
    same = {
        name: getattr(each, name)
        for name in ["tile", "stride", "src", "src_step", "other", "other_step", "dst", "dst_step"]
    }
    calls = Calls.of(
        len(each), **same, worker=each.worker + nth * each.worker_step, kind=kind, spec=spec, op=op,
        finishes=finishes,
        src_at=each.src_at + plane * each.src_step + column * np.where(kind == Kind.CONTINUOUS, each.rows, 1),
        other_at=each.other_at + plane * each.other_step + column,
        dst_at=each.dst_at + plane * each.dst_step + column + nth * each.gap, outputs=outputs,
        partials=each.rows, repeat=repeat, cycles=cycles,
    )  # fmt: skip
    return calls, each.turn, each.tool
