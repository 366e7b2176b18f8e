"""The exchange of a stage: each task's tile receives a band of rows of a piece of the matrix's columns.

The loads are added up from parcels, each of which is what one box has for one task. A parcel may be many
transfers, and those are listed only when a schedule is asked for.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ...model.target import Target
from ...vertices.counting import Count, round_up
from ...vertices.dtypes import DType
from ..kernels.calls import new_buffer
from ..kernels.specs import lanes
from ..layout.boxes import Boxes
from ..steps.tables import Table
from ..support.intervals import cut_at, cut_every, overlaps
from ..support.limits import MAX_PARCELS
from ..support.tables import Ints, Mask, classes, highest, offsets, total
from .decisions import UnsuitedError
from .loads import ExchangeLoad, Traffic, chip_masks, touches, transfer_table
from .padding import Holes, holes_of
from .partials import PartialMatrix, Slots


@dataclass(frozen=True)
class Storage:
    """A task takes `factor` rows, and stores its columns in panels of `panel`, whose rows lie `pitch` apart.

    Panels start on multiples of `grain`. With `own_row`, a row that is on the task's tile already stays where
    it is.
    """

    factor: int
    panel: int
    pitch: int
    grain: int
    own_row: bool = False


@dataclass(frozen=True, eq=False)
class Gathered:
    """The exchange, and each task's box and piece. `own` has the row that stayed, for each task with one."""

    load: ExchangeLoad
    boxes: Boxes
    piece: Ints
    own: Boxes | None
    holes: Holes


def gather(
    matrix: PartialMatrix,
    slots: Slots,
    storage: Storage,
    place: Callable[[Ints, Ints], Ints],
    buffers: list[DType],
    target: Target,
) -> Gathered:
    """Sends every band of each piece to the tile that `place(pieces, bytes)` gives its task.

    Pieces may share columns, which are then multicast.
    """
    boxes, word, dtype, tiles = matrix.boxes, matrix.word, matrix.spec.src, target.total_tiles
    factor, panel, pitch, whole_slots = storage.factor, storage.panel, storage.pitch, slots
    widths = highest(slots.piece, slots.at + slots.hi - slots.lo, int(slots.piece.max()) + 1)
    slots, sends = _single_sends(slots, panel)

    # Cut the boxes into strips, a band each. Where a strip meets a slot there is a parcel.
    owner, top, bottom = cut_every(boxes.row, boxes.row + boxes.depth, factor)
    strips, band, bands = boxes[owner], top // factor, int(top.max()) // factor + 1
    strip, slot = _parcels(strips, slots)
    cell = slots.piece[slot] * bands + band[strip]
    rows = highest(cell, (bottom - band * factor)[strip], len(widths) * bands)
    cells, task = np.flatnonzero(rows), (np.cumsum(rows > 0) - 1)[cell]
    rows, piece = rows[cells], cells // bands
    width, every = widths[piece], np.arange(len(cells))
    left = np.maximum(slots.lo[slot] - strips.out[strip], 0)
    right = np.minimum(slots.hi[slot] - strips.out[strip], strips.width[strip])
    short = every[:0]
    if not matrix.raw:  # raw input has every cell of the matrix
        short = every[total(task, round_up(right - left, word), len(cells)) < rows * round_up(width, word)]
    panels = (width - 1) // panel + 1
    tile = place(piece, panels * rows * pitch * dtype.size)

    own, own_row, once = None, np.full(len(cells), factor), sends[slot]
    if storage.own_row:
        own, stays = _own_rows(strips[strip], task, tile, rows, whole_slots, piece, matrix)
        own_row[own.r > 0] = own.row[own.r > 0] % factor
        strip, slot, task, left, right = (column[~stays] for column in (strip, slot, task, left, right))
        once = total(classes(strip, slots.lo[slot])[0], 1, len(strip))
    stored = rows - (own_row < factor)
    step = round_up(stored * pitch, storage.grain)
    base, dst = offsets(tile, round_up(panels * step, lanes(dtype))), new_buffer(buffers, dtype)

    def address(task: Ints, row: Count, column: Ints) -> Ints:
        row = row - (row >= own_row[task])
        place: Ints = base[task] + column // panel * step[task] + row * pitch + column % panel
        return place

    top, bottom, b = top - strips.row, bottom - strips.row, strips.b[strip]
    high, wide = (bottom - top)[strip], right - left
    # Rows that follow one another on both tiles are one transfer.
    joined = ((strips.sr == strips.b) & (strips.b == pitch) & (pitch == panel))[strip]
    down = high
    if joined.any():
        joined &= (panel == 1) | ((wide == b) & (left % b == 0))
        down = np.where(joined, ((bottom - 1) // strips.r - top // strips.r + 1)[strip], high)
    count = down * (wide if panel == 1 else (right - 1) // b - left // b + 1)
    size = (wide * round_up(high, word) if matrix.down else high * round_up(wide, word)) * dtype.size

    def chips() -> Ints:
        message = classes(strip, slots.lo[slot])[1] if not sends.all() else np.arange(len(strip))
        return chip_masks(target, message, tile[task], len(message))[message]

    def transfers() -> Table:
        parcel, lo, hi = cut_every(left, right, 1 if panel == 1 else b)
        run = np.where(joined, strips.r[strip], 1)[parcel]
        part, first, end = cut_every(top[strip[parcel]], bottom[strip[parcel]], run)
        parcel, lo, hi = parcel[part], lo[part], hi[part]
        source, into = strips[strip[parcel]], task[parcel]
        column = source.out + lo + (slots.at - slots.lo)[slot[parcel]]
        return transfer_table(
            src_tile=source.tile, src=source.buffer, src_at=source.address(first, lo),
            dst_tile=tile[into], dst=dst, dst_at=address(into, (source.row + first) % factor, column),
            count=round_up((hi - lo) * (end - first), word),
        )  # fmt: skip

    traffic = Traffic.of(
        target, (strips.tile[strip], size * once, count * once), (tile[task], size, count), chips
    )
    touched = touches(boxes.tile, boxes.buffer, boxes.address(boxes.depth - 1, boxes.width - 1) + 1, tiles)
    touched += touches(tile, dst, address(every, rows - 1, width - 1) + 1, tiles)
    held = int((matrix.held(tiles) if storage.own_row else traffic.sent).max()) // dtype.size
    load = ExchangeLoad("", int(rows.max()), int(width.max()), held, traffic, touched, transfers)
    if bands > 1 and np.bincount(tile).max() > 1:
        load = replace(load, bands_per_tile=int(np.bincount(classes(tile, piece)[1]).max()))

    # Every task computes on the same width, padding included, so that they can share their kernel.
    narrow = min(panel, int(widths.max()), matrix.columns) if own is None else own.b
    result = Boxes.of(
        len(cells), tile=tile, buffer=dst, at=base, a=panels, r=stored, b=narrow, sa=step, sr=pitch
    )
    into, row, column, size = holes_of(matrix, slots, short, piece, cells % bands * factor, rows, panel)
    return Gathered(
        load, result.tidied(), piece, own, Holes(tile[into], dst, address(into, row, column), size)
    )


def _parcels(strips: Boxes, slots: Slots) -> tuple[Ints, Ints]:
    """Each pair of a strip and a slot that share a column."""
    reached = np.searchsorted(np.sort(slots.lo), strips.out + strips.width)
    parcels = int((reached - np.searchsorted(np.sort(slots.hi), strips.out, "right")).sum())
    if parcels > MAX_PARCELS:
        raise UnsuitedError(f"a stage needs over {parcels:,} transfers, and the limit is {MAX_PARCELS:,}")
    return overlaps(strips.out, strips.out + strips.width, slots.lo, slots.hi)


def _single_sends(slots: Slots, panel: int) -> tuple[Slots, Ints]:
    """Cuts slots until each is in one panel, and any two are equal or apart; marks one of each equal lot."""
    if panel > 1:
        parent, lo, hi = cut_every(slots.at, slots.at + slots.hi - slots.lo, panel)
        shift = (slots.lo - slots.at)[parent]
        slots = slots.cut(parent, lo + shift, hi + shift)
    if (slots.lo[1:] >= slots.hi[:-1]).all():
        return slots, np.ones(len(slots), np.int64)
    slots = slots.cut(*cut_at(slots.lo, slots.hi, np.union1d(slots.lo, slots.hi)))
    return slots, total(np.unique(slots.lo, return_index=True)[1], 1, len(slots))


def _own_rows(
    source: Boxes, task: Ints, tile: Ints, rows: Ints, slots: Slots, piece: Ints, matrix: PartialMatrix
) -> tuple[Boxes, Mask]:
    """Per task, the row of its piece that its tile holds (r = 0 for none); and the parcels of those rows.

    `source` has each parcel's strip.
    """
    if (source.depth > 1).any() or len(slots) > slots.piece.max() + 1:
        raise UnsuitedError("own_row needs partials that lie row by row, and pieces without gaps")
    lo, hi = slots.lo[piece], np.minimum(slots.hi[piece], matrix.columns)
    covers = (source.out <= lo[task]) & (source.out + source.b >= hi[task]) & (source.a == 1)
    local = np.flatnonzero(covers & (source.tile == tile[task]) & (rows[task] > 1))
    parcel = np.full(len(tile), -1)
    parcel[task[local]] = local
    own = source[parcel]
    own = own.replace(at=own.at + lo - own.out, r=parcel >= 0, b=hi - lo, sa=hi - lo, sr=hi - lo, tile=tile)
    return own, (own.r[task] > 0) & (source.row == own.row[task])
