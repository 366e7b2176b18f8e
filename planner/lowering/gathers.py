"""The exchange of a stage: each task's tile receives a band of rows of a piece of the matrix's columns."""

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
from ..support.intervals import cut_at, cut_every, overlaps, subtract
from ..support.tables import Column, Ints, Rows, classes, expand, highest, offsets, total
from .decisions import UnsuitedError
from .loads import ExchangeLoad, Traffic, chip_masks, touches, transfer_table
from .partials import PartialMatrix

_MOST_PARCELS = 6_000_000


class Slots(Rows):
    """The matrix's columns `lo` to `hi` are those of `piece` from its column `at` on."""

    piece = Column()
    lo = Column()
    hi = Column()
    at = Column()

    def cut(self, parent: Ints, lo: Ints, hi: Ints) -> "Slots":
        """The parts `lo` to `hi` of the slots `parent`."""
        whole = self[parent]
        return whole.replace(lo=lo, hi=hi, at=whole.at + lo - whole.lo)


@dataclass(frozen=True, eq=False)
class Gathered:
    """The move, and each task's box and piece. Where partials are missing, `pad` adds the identity.

    `pad` takes the tile and buffer in which `padding` elements of the identity are waiting.
    """

    move: ExchangeLoad
    boxes: Boxes
    piece: Ints
    padding: int
    pad: Callable[[int, int], ExchangeLoad]


def gather(
    matrix: PartialMatrix,
    slots: Slots,
    factor: int,
    panel: int,
    pitch: int,
    place: Callable[[Ints, Ints], Ints],
    buffers: list[DType],
    target: Target,
) -> Gathered:
    """Sends every band of `factor` rows of each piece to the tile that `place(pieces, sizes)` gives its task.

    Pieces may share columns, which are then multicast. A task stores its columns in panels of `panel`,
    whose rows lie `pitch` apart.
    """
    boxes, word, dtype, tiles = matrix.boxes, matrix.word, matrix.spec.src, target.total_tiles
    pieces = int(slots.piece.max()) + 1
    widths = highest(slots.piece, slots.at + slots.hi - slots.lo, pieces)
    slots, sends = _single_sends(slots, panel)

    # A parcel is what one box has for one slot in one band.
    owner, top, bottom = cut_every(boxes.row, boxes.row + boxes.depth, factor)
    strips, band = boxes[owner], top // factor
    reached = np.searchsorted(np.sort(slots.lo), strips.out + strips.width)
    parcels = int((reached - np.searchsorted(np.sort(slots.hi), strips.out, "right")).sum())
    if parcels > _MOST_PARCELS:
        raise UnsuitedError(f"a stage needs over {parcels:,} transfers, and the limit is {_MOST_PARCELS:,}")
    strip, slot = overlaps(strips.out, strips.out + strips.width, slots.lo, slots.hi)
    cell = band[strip] * pieces + slots.piece[slot]
    rows = highest(cell, (bottom - band * factor)[strip], (int(band.max()) + 1) * pieces)
    cells = np.flatnonzero(rows)
    task = (np.cumsum(rows > 0) - 1)[cell]
    rows, piece = rows[cells], cells % pieces
    width = widths[piece]
    step = round_up(rows * pitch, word)
    panels = (width - 1) // panel + 1
    tile = place(piece, panels * step)
    base, dst = offsets(tile, round_up(panels * step, lanes(dtype))), new_buffer(buffers, dtype)

    def address(task: Ints, row: Count, column: Ints) -> Ints:
        place: Ints = base[task] + column // panel * step[task] + row * pitch + column % panel
        return place

    out, b = strips.out[strip], strips.b[strip]
    left = np.maximum(slots.lo[slot] - out, 0)
    right = np.minimum(slots.hi[slot] - out, strips.width[strip])
    top, bottom = top - strips.row, bottom - strips.row
    packed = (
        (strips.sr == strips.b) & (strips.b == pitch) & (pitch == panel)
    )  # rows that follow one another on both tiles
    down: Count = (bottom - top)[strip]
    if packed.any():
        joined = packed[strip] & ((panel == 1) | ((right - left == b) & (left % b == 0)))
        down = np.where(joined, ((bottom - 1) // strips.r - top // strips.r + 1)[strip], down)
    else:
        joined = np.zeros(1, bool)
    count = down * (right - left if panel == 1 else (right - 1) // b - left // b + 1)
    high, wide = (bottom - top)[strip], right - left
    size = (wide * round_up(high, word) if matrix.down else high * round_up(wide, word)) * dtype.size

    def chips() -> Ints:
        _, message = classes(strip, slots.lo[slot])
        return chip_masks(target, message, tile[task], len(message))[message]

    once = sends[slot]
    traffic = Traffic.of(
        target, (strips.tile[strip], size * once, count * once), (tile[task], size, count), chips
    )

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

    area = width * round_up(rows, word) if matrix.down else rows * round_up(width, word)
    every = np.arange(len(cells))
    ends = boxes.address(boxes.depth - 1, boxes.width - 1) + 1
    touched = touches(boxes.tile, boxes.buffer, ends, tiles)
    touched += touches(tile, dst, address(every, rows - 1, width - 1) + 1, tiles)
    held = int(traffic.sent.max()) // dtype.size
    move = ExchangeLoad("", int(rows.max()), int(width.max()), held, traffic, touched, transfers)
    narrow = min(panel, int(widths.max()), matrix.columns)
    result = Boxes.of(
        len(cells), tile=tile, buffer=dst, at=base, a=panels, r=rows, b=narrow, sa=step, sr=pitch
    )

    short = (
        np.zeros(len(cells), bool)
        if matrix.raw
        else total(task, round_up(right - left, word), len(cells)) < area
    )
    into, row, column, size = _holes(
        matrix, slots, np.flatnonzero(short), piece, cells // pieces * factor, rows, panel
    )

    def pad(source: int, buffer: int) -> ExchangeLoad:
        table = transfer_table(
            src_tile=source,
            src=buffer,
            src_at=0,
            dst_tile=tile[into],
            dst=dst,
            dst_at=address(into, row, column),
            count=size,
        )
        return replace(ExchangeLoad.listed(table, target, buffers, ""), held=0)

    return Gathered(move, result.tidied(), piece, int(size.max(initial=0)), pad)


def _single_sends(slots: Slots, panel: int) -> tuple[Slots, Ints]:
    """Cuts slots until each is in one panel, and any two are equal or apart; marks one of each equal lot."""
    if panel > 1:
        parent, lo, hi = cut_every(slots.at, slots.at + slots.hi - slots.lo, panel)
        shift = (slots.lo - slots.at)[parent]
        slots = slots.cut(parent, lo + shift, hi + shift)
    slots = slots.cut(*cut_at(slots.lo, slots.hi, np.union1d(slots.lo, slots.hi)))
    sends = np.zeros(len(slots), np.int64)
    sends[np.unique(slots.lo, return_index=True)[1]] = 1
    return slots, sends


def _holes(
    matrix: PartialMatrix, slots: Slots, tasks: Ints, piece: Ints, first_row: Ints, rows: Ints, panel: int
) -> tuple[Ints, Ints, Ints, Ints]:
    """The cells of `tasks` that no box has, as (task, row, column, size), each size a power of two."""
    if not len(tasks):
        return tasks, tasks, tasks, tasks
    boxes, word = matrix.boxes, matrix.word
    line = round_up(matrix.columns, word) + word
    which, slot = overlaps(piece[tasks], piece[tasks] + 1, slots.piece, slots.piece + 1)
    pair, row = expand(rows[tasks[which]])
    task, slot = tasks[which[pair]], slot[pair]
    origin, begin = (first_row[task] + row) * line, boxes.row * line + boxes.out
    wanted = origin + slots.lo[slot], origin + round_up(slots.hi[slot], word)
    hole, lo, hi = subtract(*wanted, begin, begin + round_up(boxes.width, word))
    if panel == 1:
        part, nth = expand(hi - lo)
        lo, size = lo[part] + nth, np.ones(len(part), np.int64)
    else:
        part, bit = np.nonzero((hi - lo)[:, None] >> np.arange(int((hi - lo).max()).bit_length()) & 1)
        lo, size = lo[part] + (hi - lo)[part] % (1 << bit), 1 << bit
    hole = hole[part]
    return task[hole], row[hole], lo - origin[hole] + (slots.at - slots.lo)[slot[hole]], size
