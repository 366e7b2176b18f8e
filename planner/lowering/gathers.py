"""The exchange of a stage: each task's tile receives a band of rows of a piece of the matrix's columns.

The loads are added up from parcels, each of which is what one box has for one task. A parcel may be many
transfers, and those are listed only when a schedule is asked for. Where many tiles hold rows of the same
columns, the parcels of one row in each band stand for all.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ...model.target import Target
from ...vertices.counting import Count, round_up
from ...vertices.dtypes import DType
from ..builder.exchanges import ExchangeLoad, Traffic, chip_masks, touches, transfer_table
from ..kernels.calls import new_buffer
from ..kernels.specs import lanes
from ..layout.boxes import Boxes
from ..schedules.steps import Table
from ..support.intervals import cut_at, cut_every, overlaps
from ..support.limits import MAX_PARCELS
from ..support.tables import Column, Ints, Mask, Rows, classes, highest, offsets, total, unique
from .decisions import UnsuitedError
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


class _Parcels(Rows):
    """A `strip` has its columns `left` to `right` for a `slot`."""

    strip = Column()
    slot = Column()
    left = Column()
    right = Column()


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
    reach, top, bottom = bottom - band * factor, top - strips.row, bottom - strips.row
    model = kind = np.arange(len(strips))  # a strip of each kind, and each strip's kind
    if not storage.own_row:
        shapes = strips.out, strips.width, strips.r, strips.b, strips.sr, top, bottom
        model, kind = classes(band, strips.tile // target.tiles, *shapes)
    _require_few_parcels(strips, slots)
    parcels, alike = _parcels(strips, slots, model), np.bincount(kind)
    cell, times = slots.piece[parcels.slot] * bands + band[parcels.strip], alike[kind[parcels.strip]]
    rows = highest(cell, highest(kind, reach, len(model))[kind[parcels.strip]], len(widths) * bands)
    cells, task_of = np.flatnonzero(rows), np.cumsum(rows > 0) - 1
    rows, piece, task = rows[cells], cells // bands, task_of[cell]
    width, every = widths[piece], np.arange(len(cells))
    short = every[:0]
    if not matrix.raw:  # raw input has every cell of the matrix
        filled = total(task, round_up(parcels.right - parcels.left, word) * times, len(cells))
        short = every[filled < rows * round_up(width, word)]
    panels = (width - 1) // panel + 1
    tile = place(piece, panels * rows * pitch * dtype.size)

    own, own_row, once = None, np.full(len(cells), factor), sends[parcels.slot]
    if storage.own_row:
        own, stays = _own_rows(strips[parcels.strip], task, tile, rows, whole_slots, piece, matrix)
        own_row[own.r > 0] = own.row[own.r > 0] % factor
        parcels, task, times = parcels[~stays], task[~stays], times[~stays]
        once = total(classes(parcels.strip, slots.lo[parcels.slot])[0], 1, len(parcels))
    stored = rows - (own_row < factor)
    step = round_up(stored * pitch, storage.grain)
    base, dst = offsets(tile, round_up(panels * step, lanes(dtype))), new_buffer(buffers, dtype)

    def address(task: Ints, row: Count, column: Ints) -> Ints:
        row = row - (row >= own_row[task])
        place: Ints = base[task] + column // panel * step[task] + row * pitch + column % panel
        return place

    def joined(parcels: _Parcels) -> Mask:
        """Rows that follow one another on both tiles are one transfer."""
        b, dense = strips.b[parcels.strip], (strips.sr == strips.b) & (strips.b == pitch) & (pitch == panel)
        whole = (parcels.right - parcels.left == b) & (parcels.left % b == 0)
        return np.asarray(dense[parcels.strip] & ((panel == 1) | whole))

    strip, left, right = parcels.strip, parcels.left, parcels.right
    b, high, wide = strips.b[strip], (bottom - top)[strip], right - left
    down = np.where(joined(parcels), ((bottom - 1) // strips.r - top // strips.r + 1)[strip], high)
    count = down * (wide if panel == 1 else (right - 1) // b - left // b + 1)
    size = (wide * round_up(high, word) if matrix.down else high * round_up(wide, word)) * dtype.size

    def crossing() -> tuple[Ints, Ints, Ints]:
        message = classes(strip, slots.lo[parcels.slot])[1] if not sends.all() else np.arange(len(strip))
        chips = chip_masks(target, message, tile[task], len(message))[message]
        return strips.tile[strip], chips, size * once * times

    def transfers() -> Table:
        listed = parcels if storage.own_row else _parcels(strips, slots, np.arange(len(strips)))
        strip, slot = listed.strip, listed.slot
        parcel, lo, hi = cut_every(listed.left, listed.right, 1 if panel == 1 else strips.b[strip])
        run = np.where(joined(listed), strips.r[strip], 1)[parcel]
        part, first, end = cut_every(top[strip[parcel]], bottom[strip[parcel]], run)
        parcel, lo, hi = parcel[part], lo[part], hi[part]
        source, into = strips[strip[parcel]], task_of[slots.piece[slot] * bands + band[strip]][parcel]
        column = source.out + lo + (slots.at - slots.lo)[slot[parcel]]
        return transfer_table(
            src_tile=source.tile, src=source.buffer, src_at=source.address(first, lo),
            dst_tile=tile[into], dst=dst, dst_at=address(into, (source.row + first) % factor, column),
            count=round_up((hi - lo) * (end - first), word),
        )  # fmt: skip

    sent, messages = (total(kind[strip], load * once, len(model))[kind] for load in (size, count))
    traffic = Traffic.of(
        target, (strips.tile, sent, messages), (tile[task], size * times, count * times), crossing
    )
    sources = touches(boxes.tile, boxes.buffer, boxes.address(boxes.depth - 1, boxes.width - 1) + 1, tiles)
    destinations = touches(tile, dst, address(every, rows - 1, width - 1) + 1, tiles)
    held = int((matrix.held(tiles) if storage.own_row else traffic.sent).max()) // dtype.size
    load = ExchangeLoad(
        "", int(rows.max()), int(width.max()), held, traffic, sources, destinations, transfers
    )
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


def _parcels(strips: Boxes, slots: Slots, these: Ints) -> _Parcels:
    """The parcels of `these` strips."""
    out, width = strips.out[these], strips.width[these]
    n, slot = overlaps(out, out + width, slots.lo, slots.hi)
    left, right = np.maximum(slots.lo[slot] - out[n], 0), np.minimum(slots.hi[slot] - out[n], width[n])
    return _Parcels.of(len(n), strip=these[n], slot=slot, left=left, right=right)


def _require_few_parcels(strips: Boxes, slots: Slots) -> None:
    reached = np.searchsorted(np.sort(slots.lo), strips.out + strips.width)
    parcels = int((reached - np.searchsorted(np.sort(slots.hi), strips.out, "right")).sum())
    if parcels > MAX_PARCELS:
        raise UnsuitedError(f"a stage needs over {parcels:,} transfers, and the limit is {MAX_PARCELS:,}")


def _single_sends(slots: Slots, panel: int) -> tuple[Slots, Ints]:
    """Cuts slots until each is in one panel, and any two are equal or apart; marks one of each equal lot."""
    if panel > 1:
        parent, lo, hi = cut_every(slots.at, slots.at + slots.hi - slots.lo, panel)
        shift = (slots.lo - slots.at)[parent]
        slots = slots.cut(parent, lo + shift, hi + shift)
    if (slots.lo[1:] >= slots.hi[:-1]).all():
        return slots, np.ones(len(slots), np.int64)
    slots = slots.cut(*cut_at(slots.lo, slots.hi, unique(slots.lo, slots.hi)))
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
