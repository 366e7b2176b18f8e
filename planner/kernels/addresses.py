"""The strips of openings that take one pass: what each vertex reads and writes, and on which worker."""

from typing import NamedTuple

import numpy as np

from ...vertices.counting import Count, ceil_div, round_up
from ...vertices.specs import Kind
from ..support.tables import Column, Ints, Rows, expand
from .divisions import stray_shapes
from .openings import Openings, Style
from .passes import Passes
from .strips import Strips
from .toolkit import Tool, Toolkit
from .work import Work


class StrayTargets(Rows):
    """Where the strays of some work go, and who converts them."""

    buffer = Column()
    base = Column()  # the start of the opening's new memory
    worker = Column()  # for the first group of planes
    worker_step = Column(1)  # to the worker for the next group


class _Stretch(NamedTuple):
    """All columns of one band of every plane, or of one segment. `dst_at` counts from the new memory."""

    planes: Count
    length: Ints
    rows: Count
    src: Ints
    src_at: Ints
    dst_at: Ints


def add_one_pass(passes: Passes, kit: Toolkit, tool: Tool, work: Work, openings: Openings) -> Work:
    """Adds the strips of these openings, which are all of one style, and returns the work that they leave."""
    size = openings.size + openings.gap * work.workers
    buffer, base = passes.allocate(kit, tool, work.tile, work.pass_index, size)

    # A strip is shared in the order of its planes. So where a worker takes the same piece of the columns of
    # several planes, each such piece is a strip of its own.
    pieces = ceil_div(openings.width, openings.columns_each)
    is_spread = openings.spread > 0
    strip_per_piece = (openings.planes_each > 1) & ~is_spread
    strips_across = np.where(strip_per_piece, pieces, 1)
    pitch = np.where(strip_per_piece | is_spread, openings.columns_each, pieces * openings.columns_each)
    share = np.where(is_spread, openings.spread, openings.planes_each * openings.columns_each)

    in_segments = openings.style[0] == Style.SEGMENTS
    owner, number = expand(strips_across * (openings.planes if in_segments else openings.bands))
    nth, piece = divmod(number, strips_across[owner])
    one = work[owner]
    opening = openings[owner]
    stretch = _segment(tool, one, opening, nth) if in_segments else _band(one, opening, nth)
    column = piece * opening.columns_each
    strips = Strips.of(
        len(owner),
        tile=one.tile,
        pass_index=one.pass_index,
        planes=stretch.planes,
        length=stretch.length - column,
        rows=stretch.rows,
        stride=opening.stride,
        offset=nth * pitch[owner] if in_segments else 0,  # segments are shared as if they were planes
        pitch=pitch[owner],
        share=share[owner],
        worker=one.bundle + (piece if in_segments else number),
        worker_step=strips_across[owner] * opening.bands,
        gap=opening.gap,
        src=stretch.src,
        src_at=stretch.src_at + column,
        src_step=one.sa,
        dst=buffer[owner],
        dst_at=base[owner] + stretch.dst_at + column,
        dst_step=opening.dst_sa,
    )
    passes.add(tool, strips)

    if (has_strays := openings.has_strays).any():
        # Each group of planes has a further worker for them, or they go to the first of its last band.
        workers_in_group = openings.bands * pieces
        after_all_groups = ceil_div(work.a, openings.planes_each) * workers_in_group
        in_last_band = (openings.bands - 1) * strips_across
        targets = StrayTargets.of(
            len(work),
            buffer=buffer,
            base=base,
            worker=work.bundle + np.where(openings.strays_apart, after_all_groups, in_last_band),
            worker_step=np.where(openings.strays_apart, 1, workers_in_group),
        )
        add_strays(passes, tool, work[has_strays], openings[has_strays], targets[has_strays])

    return work.replace(
        pass_index=work.pass_index + 1,
        buffer=buffer,
        at=base + openings.dst_at,
        r=openings.left - openings.extra,
        sa=openings.dst_sa,
        sr=openings.dst_sr,
        extra=openings.extra,  # which is the first row, if a copy has left that where it was
        extra_buffer=work.buffer,
        extra_at=work.at,
        extra_sa=work.sa,
    )


def _band(work: Work, openings: Openings, nth: Ints) -> _Stretch:
    """The `nth` band of each piece of work."""
    first_row = nth * openings.band_rows
    return _Stretch(
        planes=openings.planes,
        length=openings.width,
        rows=np.minimum(openings.band_rows, openings.rows - first_row),
        src=work.buffer,
        src_at=work.at + openings.head + first_row * openings.stride,
        dst_at=openings.band_at + nth * openings.band_step,
    )


def _segment(tool: Tool, work: Work, openings: Openings, nth: Ints) -> _Stretch:
    """The `nth` segment of each piece of work, from the aligned element before it."""
    plane, segment = divmod(nth, openings.segments)
    row = segment + openings.extra
    is_extra = row >= work.r
    own_at = work.at + plane * work.sa + row * work.sr
    extra_at = work.extra_at + plane * work.extra_sa + (row - work.r) * work.sr
    at = np.where(is_extra, extra_at, own_at)
    # Rows that are brought into line with the first get as many neighbours in front as that one has.
    lead = np.where(openings.extra, openings.dst_at, at % tool.row_align)
    return _Stretch(
        planes=1,
        length=round_up(lead + openings.segment_length, tool.column),
        rows=1 if tool.kind is Kind.CAST else ceil_div(work.r - segment, openings.segments),
        src=np.where(is_extra, work.extra_buffer, work.buffer),
        src_at=at - lead,
        dst_at=openings.dst_at + plane * openings.dst_sa + segment * openings.dst_sr - lead,
    )


def add_strays(passes: Passes, tool: Tool, work: Work, openings: Openings, targets: StrayTargets) -> None:
    """Adds the strips of the heads and tails of these openings. Their partials lie in one of two orders:

    head | bands | tail        if the bands leave room in front
    bands | head | tail        otherwise
    """
    assert tool.stray is not None
    shapes = stray_shapes(tool, work.at, openings)
    in_front = openings.band_at > 0
    bands_end = openings.band_at + openings.bands * openings.band_step
    head_dst = np.where(in_front, openings.dst_at, bands_end) - shapes.lead
    tail_dst = np.where(in_front, bands_end, bands_end + openings.head)
    tail_src = openings.head + openings.rows * openings.stride

    owner, nth = expand(shapes.head_vertices + (shapes.tail_outputs > 0))
    is_head = nth < shapes.head_vertices[owner]
    one = work[owner]
    opening = openings[owner]
    target = targets[owner]
    length = np.where(is_head, shapes.head_outputs[owner], shapes.tail_outputs[owner])
    strips = Strips.of(
        len(owner),
        tile=one.tile,
        pass_index=one.pass_index,
        planes=one.a,
        length=length,
        stride=tool.stray.line.vector,
        pitch=length,
        share=length * opening.planes_each,
        worker=target.worker,
        worker_step=target.worker_step,
        src=one.buffer,
        src_at=one.at + np.where(is_head, nth - shapes.lead[owner], tail_src[owner]),
        src_step=one.sa,
        dst=target.buffer,
        dst_at=target.base + np.where(is_head, head_dst[owner] + nth * opening.dst_sr, tail_dst[owner]),
        dst_step=opening.dst_sa,
    )
    passes.add(tool.stray, strips)
