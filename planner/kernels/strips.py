"""Strips, which are vertices that are not yet cut between workers, and the calls that they become.

A strip's planes are laid end to end, and every `share` columns go to another worker:

    | offset |<- pitch ->|<- pitch ->|<- pitch ->|
             | plane 0 . | plane 1 . | plane 2 . |       a plane has `length` columns, and then padding
    |<--- share --->|<--- share --->|<--- share --->|
"""

import numpy as np

from ...vertices.specs import Kind
from ..schedules.steps import OPS
from ..support.intervals import cut_every
from ..support.tables import Column, Rows, expand, ints
from .calls import Calls
from .divisions import spread_pieces
from .toolkit import Tool


class Strips(Rows):
    """Rows of equal vertices, one for each plane."""

    tile = Column()
    pass_index = Column()
    tool = Column()  # its place in `Passes.tools`
    planes = Column(1)
    length = Column()  # the outputs of each plane
    rows = Column(1)  # that each output reduces
    stride = Column(1)  # the distance between those rows

    # How it is shared.
    offset = Column()
    pitch = Column(1)
    share = Column(1)
    worker = Column()  # of the first share
    worker_step = Column(1)  # to the worker of the next
    gap = Column()  # the elements skipped between the results of two workers
    trim = Column()  # the columns of padding that end each share

    # Each operand's buffer, its address in the first plane, and the distance to the next.
    src = Column()
    src_at = Column()
    src_step = Column()
    other = Column(-1)  # a binary vertex's second source
    other_at = Column()
    other_step = Column()
    dst = Column()
    dst_at = Column()
    dst_step = Column()


class Parts(Rows):
    """The pieces of strips that each become one call on one worker.

    Parts are enough to cost a tile, so only those of its quickest way have to become calls.
    """

    strip = Column()
    nth = Column()  # the share of the strip that it belongs to
    plane = Column()  # the first
    column = Column()  # the first in each plane
    outputs = Column()  # in each plane
    repeat = Column()  # planes
    tile = Column()
    pass_index = Column()
    tool = Column()
    worker = Column()
    joins = Column()  # as in `Calls`
    cycles = Column()


def parts_of(strips: Strips, tools: list[Tool]) -> Parts:
    """The strips, cut between their workers, with the cycles of each part."""
    parts = _cut(strips)
    if any(tool.must_cut(parts.outputs) for tool in tools):
        parts = _within_limits(parts, tools)
    rows = strips.rows[parts.strip]
    stride = strips.stride[parts.strip]
    cycles = np.empty(len(parts), np.int64)
    for number, tool in enumerate(tools):
        these = (parts.tool == number).nonzero()[0]
        each = tool.cycles(parts.outputs[these], rows[these], stride[these])
        cycles[these] = tool.setup + parts.repeat[these] * each
    return parts.replace(cycles=cycles)


def _cut(strips: Strips) -> Parts:
    """Up to three parts for each share of each strip: the end of a plane, whole planes, and a start."""
    end = strips.planes * strips.pitch
    first_share = strips.offset // strips.share
    last_share = (strips.offset + end - 1) // strips.share
    owner, nth = expand(last_share - first_share + 1)
    nth += first_share[owner]
    pitch = strips.pitch[owner]
    lo = nth * strips.share[owner] - strips.offset[owner]
    hi = np.minimum(lo + strips.share[owner], end[owner])

    first, planes, columns = spread_pieces(np.maximum(lo, 0), hi, pitch)
    plane, column = divmod(first, pitch)
    outputs = np.minimum(columns - strips.trim[owner], strips.length[owner] - column)
    share, piece = np.nonzero(((planes > 0) & (outputs > 0)).T)
    strip = owner[share]
    return Parts.of(
        len(strip),
        strip=strip,
        nth=nth[share],
        plane=plane[piece, share],
        column=column[piece, share],
        outputs=outputs[piece, share],
        repeat=planes[piece, share],
        tile=strips.tile[strip],
        pass_index=strips.pass_index[strip],
        tool=strips.tool[strip],
        worker=strips.worker[strip] + nth[share] * strips.worker_step[strip],
    )


def _within_limits(parts: Parts, tools: list[Tool]) -> Parts:
    """The parts, with those cut again that have too many outputs for their vertex."""
    most = ints([tool.variant.max_outputs for tool in tools])[parts.tool]
    longest = ints([tool.longest for tool in tools])[parts.tool]
    step = np.where((parts.outputs > most) & (longest > 0), longest, parts.outputs)
    owner, lo, hi = cut_every(np.zeros_like(step), parts.outputs, step)
    return parts.take(owner, column=parts.column[owner] + lo, outputs=hi - lo)


def to_calls(parts: Parts, strips: Strips, tools: list[Tool]) -> Calls:
    """The calls of those parts of the strips."""
    strip = strips[parts.strip]
    vertices = [(t.kind, t.variant.index, OPS.index(t.variant.op or OPS[0]), t.finishes) for t in tools]
    kind, spec, op, finishes = np.array(vertices).T.take(parts.tool, axis=1)
    slice_rows = np.ones(len(parts), np.int64)
    for number, tool in enumerate(tools):
        if tool.kind is Kind.REGIONS:
            these = parts.tool == number
            slice_rows[these] = tool.slice_rows(parts.outputs[these], strip.rows[these], strip.stride[these])
    # Each column of a continuous vertex is a whole run.
    skipped = np.where(kind == Kind.CONTINUOUS, parts.column * strip.rows, parts.column)
    return Calls.of(
        len(parts),
        tile=parts.tile,
        worker=parts.worker,
        kind=kind,
        spec=spec,
        op=op,
        finishes=finishes,
        outputs=parts.outputs,
        partials=strip.rows,
        stride=strip.stride,
        slice_rows=slice_rows,
        repeat=parts.repeat,
        src=strip.src,
        src_at=strip.src_at + parts.plane * strip.src_step + skipped,
        src_step=strip.src_step,
        other=strip.other,
        other_at=strip.other_at + parts.plane * strip.other_step + parts.column,
        other_step=strip.other_step,
        dst=strip.dst,
        dst_at=strip.dst_at + parts.plane * strip.dst_step + parts.column + parts.nth * strip.gap,
        dst_step=strip.dst_step,
        joins=parts.joins,
        cycles=parts.cycles,
    )
