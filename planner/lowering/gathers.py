"""The exchange of a stage: each task's tile receives a band of rows of a piece of the matrix's columns.

The loads are added up from `parcels`. A parcel may be many transfers, and those are listed only when a
schedule is asked for.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ...model.target import Target
from ...vertices.counting import Count, ceil_div, round_up
from ...vertices.dtypes import DType
from ...vertices.tile import WORD_BYTES
from ..builder.exchanges import ExchangeLoad, Traffic, chip_masks, touches, transfer_table
from ..kernels.calls import new_buffer
from ..kernels.specs import per_double_word
from ..layout.boxes import Boxes
from ..schedules.steps import Table
from ..support.intervals import cut_at, cut_every
from ..support.limits import MAX_PARCELS
from ..support.tables import Ints, Mask, classes, highest, ints, offsets, total, unique
from .padding import Holes, holes_of
from .parcels import Parcels, Spans, Strips, parcels_of
from .partials import PartialMatrix, Slots
from .unsuited import UnsuitedError

_PARCELS_AT_A_TIME = 30_000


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


@dataclass(frozen=True, eq=False)
class _Tasks:
    """Each task's `piece`, `band` and size. `numbers[piece, band]` is the task, where there is one."""

    piece: Ints
    band: Ints
    rows: Ints
    width: Ints
    numbers: Ints

    def of(self, parcels: Parcels, strips: Strips, slots: Slots) -> Ints:
        """The task that each parcel is for."""
        return ints(self.numbers[slots.piece[parcels.slot], strips.band[parcels.strip]])


@dataclass(frozen=True, eq=False)
class _Inboxes:
    """Where each task stores what it receives: on its `tile`, in `buffer`, from `base` on."""

    storage: Storage
    tile: Ints
    buffer: int
    base: Ints
    panel_stride: Ints
    skipped_row: Ints  # the row that it reads in place and does not store, or else the factor

    def address(self, task: Ints, row: Count, column: Ints) -> Ints:
        """The address of a cell of a task."""
        stored_row = np.where(row >= self.skipped_row[task], row - 1, row)
        panel, within = divmod(column, self.storage.panel)
        return ints(
            self.base[task] + panel * self.panel_stride[task] + stored_row * self.storage.pitch + within
        )


def gather(
    matrix: PartialMatrix,
    whole_slots: Slots,
    storage: Storage,
    place: Callable[[Ints, Ints], Ints],
    buffers: list[DType],
    target: Target,
) -> Gathered:
    """Sends every band of each piece to the tile that `place(pieces, bytes)` gives its task.

    Pieces may share columns, which are then multicast.
    """
    dtype = matrix.spec.src
    slots, is_first_copy = _single_sends(whole_slots, storage.panel)
    strips = Strips.of(matrix.boxes, storage.factor)
    _require_few_parcels(strips.boxes, slots)
    if storage.own_row:  # which parcels stay depends on their very tiles
        spans = Spans.one_by_one(parcels_of(strips, slots, np.arange(len(strips.boxes))))
    else:
        spans = Spans.shared(
            strips, slots, strips.boxes.tile // target.tiles, _is_dense(strips.boxes, storage)
        )
    parcels = spans.examples
    tasks = _tasks(strips, parcels, slots, whole_slots)
    with_holes = _tasks_with_holes(matrix, tasks, strips, parcels, slots)
    panels = ceil_div(tasks.width, storage.panel)
    tile = place(tasks.piece, panels * tasks.rows * storage.pitch * dtype.size)

    own = None
    skipped_row = np.full(len(tile), storage.factor)
    is_sent = is_first_copy[parcels.slot]
    if storage.own_row:
        task = tasks.of(parcels, strips, slots)
        own, stays = _own_rows(strips.boxes[parcels.strip], task, tasks, tile, whole_slots, matrix)
        skipped_row[own.r > 0] = own.row[own.r > 0] % storage.factor
        parcels = parcels[~stays]
        spans = Spans.one_by_one(parcels)
        first_copies, _ = classes(parcels.strip, slots.lo[parcels.slot])  # the former first may have stayed
        is_sent = _mask(first_copies, len(parcels))
    stored_rows = np.where(skipped_row < storage.factor, tasks.rows - 1, tasks.rows)
    panel_stride = round_up(stored_rows * storage.pitch, storage.grain)
    base = offsets(tile, round_up(panels * panel_stride, per_double_word(dtype)))
    inboxes = _Inboxes(storage, tile, new_buffer(buffers, dtype), base, panel_stride, skipped_row)

    exchange = _Exchange(matrix, slots, strips, spans, tasks, inboxes, target)
    load = exchange.load(is_sent, not is_first_copy.all(), buffers)

    # Every task computes on the same width, padding included, so that they can share their kernel.
    width = min(storage.panel, int(whole_slots.end.max()), matrix.columns) if own is None else own.b
    boxes = Boxes.of(
        len(tile),
        tile=tile,
        buffer=inboxes.buffer,
        at=base,
        a=panels,
        r=stored_rows,
        b=width,
        sa=panel_stride,
        sr=storage.pitch,
    )
    task, row, column, size = holes_of(
        matrix, slots, with_holes, tasks.piece, tasks.band * storage.factor, tasks.rows, storage.panel
    )
    holes = Holes(tile[task], inboxes.buffer, inboxes.address(task, row, column), size)
    return Gathered(load, boxes.tidied(), tasks.piece, own, holes)


def _is_dense(boxes: Boxes, storage: Storage) -> Mask:
    """Which boxes have rows that follow one another in memory, and will do so when they are stored."""
    return np.asarray((boxes.sr == boxes.b) & (boxes.b == storage.pitch) & (storage.pitch == storage.panel))


def _tasks(strips: Strips, parcels: Parcels, slots: Slots, whole_slots: Slots) -> _Tasks:
    """A task for each piece and band that any parcel is for, with as many rows as its parcels reach."""
    pieces = int(slots.piece.max()) + 1
    bands = int(strips.band.max()) + 1
    cell = slots.piece[parcels.slot] * bands + strips.band[parcels.strip]
    rows = highest(cell, strips.reach[parcels.strip], pieces * bands)
    cells = np.flatnonzero(rows)
    piece, band = divmod(cells, bands)
    widths = highest(whole_slots.piece, whole_slots.end, pieces)
    numbers = (np.cumsum(rows > 0) - 1).reshape(pieces, bands)
    return _Tasks(piece, band, rows[cells], widths[piece], numbers)


def _tasks_with_holes(
    matrix: PartialMatrix, tasks: _Tasks, strips: Strips, parcels: Parcels, slots: Slots
) -> Ints:
    """The tasks that their parcels do not fill. Raw input has every cell of the matrix."""
    if matrix.raw:
        return ints([])
    cells = round_up(parcels.right - parcels.left, matrix.word) * parcels.times
    filled = total(tasks.of(parcels, strips, slots), cells, len(tasks.piece))
    return np.flatnonzero(filled < tasks.rows * round_up(tasks.width, matrix.word))


@dataclass(frozen=True, eq=False)
class _Exchange:
    """The `spans` of parcels that travel, and the `inboxes` that they go to."""

    matrix: PartialMatrix
    slots: Slots
    strips: Strips
    spans: Spans
    tasks: _Tasks
    inboxes: _Inboxes
    target: Target

    def load(self, is_sent: Mask, has_multicasts: bool, buffers: list[DType]) -> ExchangeLoad:
        """The exchange with its traffic. Of the parcels of one multicast, only one `is_sent`."""
        matrix, tasks, tile, tiles = self.matrix, self.tasks, self.inboxes.tile, self.target.total_tiles
        traffic = self._traffic(is_sent, has_multicasts)
        held_bytes = matrix.held(tiles) if self.inboxes.storage.own_row else traffic.sent
        if matrix.lanes and not matrix.folded:
            traffic = self._with_shared_words(traffic, buffers)
        boxes = matrix.boxes
        last_read = boxes.address(boxes.depth - 1, boxes.width - 1)
        last_written = self.inboxes.address(np.arange(len(tile)), tasks.rows - 1, tasks.width - 1)
        load = ExchangeLoad(
            "",
            int(tasks.rows.max()),
            int(tasks.width.max()),
            int(held_bytes.max()) // matrix.spec.src.size,
            traffic,
            touches(boxes.tile, boxes.buffer, last_read + 1, tiles),
            touches(tile, self.inboxes.buffer, last_written + 1, tiles),
            self.transfers,
        )
        if tasks.band.any() and np.bincount(tile).max() > 1:  # a tile may have several bands of one piece
            _, pair = classes(tile, tasks.piece)
            return replace(load, bands_per_tile=int(np.bincount(pair).max()))
        return load

    def _traffic(self, is_sent: Mask, has_multicasts: bool) -> Traffic:
        """The bytes and messages through every port and link."""
        strips, spans, parcels = self.strips, self.spans, self.spans.examples
        size = self._bytes()
        messages = self._messages()
        times = parcels.times
        receiver = self.inboxes.tile[self.tasks.of(parcels, strips, self.slots)]

        def crossing() -> tuple[Ints, Ints, Ints]:
            chips = 1 << receiver // self.target.tiles
            if has_multicasts:
                _, message = classes(parcels.strip, self.slots.lo[parcels.slot])
                chips = chip_masks(self.target, message, receiver, len(message))[message]
            return strips.boxes.tile[parcels.strip], chips, np.where(is_sent, size * times, 0)

        sending = (
            strips.boxes.tile[spans.strip],
            spans.totals(size * is_sent),
            spans.totals(messages * is_sent),
        )
        return Traffic.of(self.target, sending, (receiver, size * times, messages * times), crossing)

    def _with_shared_words(self, traffic: Traffic, buffers: list[DType]) -> Traffic:
        """The `traffic` of raw words, in which a word that goes to several columns is one multicast."""
        boxes, target = self.strips.boxes, self.target
        single = np.flatnonzero(boxes.b == self.matrix.word)
        _, source = classes(boxes.tile[single], boxes.buffer[single], boxes.at[single])
        shared = single[np.bincount(source)[source] > 1]
        if not len(shared):
            return traffic
        table = self._transfers_of(parcels_of(self.strips, self.slots, shared))
        one_by_one = Traffic.of_single(target, table["src_tile"], table["dst_tile"], WORD_BYTES)
        return traffic - one_by_one + Traffic.listed(table, target, buffers)

    def _bytes(self) -> Ints:
        """The bytes of each parcel, in whole words."""
        matrix, parcels = self.matrix, self.spans.examples
        rows = self.strips.rows[parcels.strip]
        columns = parcels.right - parcels.left
        if matrix.down:
            rows = round_up(rows, matrix.word)
        else:
            columns = round_up(columns, matrix.word)
        return ints(rows * columns * matrix.spec.src.size)

    def _messages(self) -> Ints:
        """The transfers of each parcel: one for each run that is unbroken on both tiles."""
        strips, parcels, boxes = self.strips, self.spans.examples, self.strips.boxes
        down = np.where(
            self._rows_join(parcels), strips.runs_of_rows[parcels.strip], strips.rows[parcels.strip]
        )
        if self.inboxes.storage.panel == 1:
            return ints(down * (parcels.right - parcels.left))
        run_width = boxes.b[parcels.strip]
        return ints(down * ((parcels.right - 1) // run_width - parcels.left // run_width + 1))

    def _rows_join(self, parcels: Parcels) -> Mask:
        """A mask of the parcels whose rows follow one another on both tiles, and so travel together."""
        boxes, storage = self.strips.boxes, self.inboxes.storage
        run_width = boxes.b[parcels.strip]
        one_run = (parcels.right - parcels.left == run_width) & (parcels.left % run_width == 0)
        return np.asarray(_is_dense(boxes, storage)[parcels.strip] & (one_run | (storage.panel == 1)))

    def transfers(self) -> Table:
        """Every transfer, for a schedule."""
        if self.inboxes.storage.own_row:  # then the examples are all the parcels that travel
            return self._transfers_of(self.spans.examples)
        # Listing takes ten times the memory of the list, so it is done for some of the strips at a time.
        batches = ceil_div(int(self.spans.examples.times.sum()), _PARCELS_AT_A_TIME)
        strips = np.array_split(np.arange(len(self.strips.boxes)), max(1, batches))
        return np.concatenate(
            [self._transfers_of(parcels_of(self.strips, self.slots, some)) for some in strips]
        )

    def _transfers_of(self, parcels: Parcels) -> Table:
        strips, slots, inboxes, storage = self.strips, self.slots, self.inboxes, self.inboxes.storage
        # Cut each parcel into runs of columns, and each of those into runs of rows.
        run_width = 1 if storage.panel == 1 else strips.boxes.b[parcels.strip]
        parcel, lo, hi = cut_every(parcels.left, parcels.right, run_width)
        run_rows = np.where(self._rows_join(parcels), strips.boxes.r[parcels.strip], 1)
        strip = parcels.strip[parcel]
        part, top, bottom = cut_every(strips.top[strip], strips.bottom[strip], run_rows[parcel])
        parcel, lo, hi = parcel[part], lo[part], hi[part]

        source = strips.boxes[parcels.strip[parcel]]
        task = self.tasks.of(parcels, strips, slots)[parcel]
        column = source.out + lo + (slots.at - slots.lo)[parcels.slot[parcel]]
        return transfer_table(
            src_tile=source.tile,
            src=source.buffer,
            src_at=source.address(top, lo),
            dst_tile=inboxes.tile[task],
            dst=inboxes.buffer,
            dst_at=inboxes.address(task, (source.row + top) % storage.factor, column),
            count=round_up((hi - lo) * (bottom - top), self.matrix.word),
        )


def _require_few_parcels(strips: Boxes, slots: Slots) -> None:
    """Raises `UnsuitedError` if listing the parcels would take too much memory."""
    begun = np.searchsorted(np.sort(slots.lo), strips.out + strips.width)
    ended_before = np.searchsorted(np.sort(slots.hi), strips.out, "right")
    parcels = int((begun - ended_before).sum())
    if parcels > MAX_PARCELS:
        raise UnsuitedError(f"a stage needs over {parcels:,} transfers, and the limit is {MAX_PARCELS:,}")


def _single_sends(slots: Slots, panel: int) -> tuple[Slots, Mask]:
    """The slots cut until each is in one panel, and any two have the same columns or none in common.

    Slots with the same columns are one multicast. The mask has the first of each.
    """
    if panel > 1:
        parent, lo, hi = cut_every(slots.at, slots.end, panel)
        shift = (slots.lo - slots.at)[parent]
        slots = slots.cut(parent, lo + shift, hi + shift)
    if (slots.lo[1:] >= slots.hi[:-1]).all():
        return slots, np.ones(len(slots), bool)
    slots = slots.cut(*cut_at(slots.lo, slots.hi, unique(slots.lo, slots.hi)))
    _, first = np.unique(slots.lo, return_index=True)
    return slots, _mask(first, len(slots))


def _mask(rows: Ints, length: int) -> Mask:
    mask = np.zeros(length, bool)
    mask[rows] = True
    return mask


def _own_rows(
    source: Boxes, task: Ints, tasks: _Tasks, tile: Ints, slots: Slots, matrix: PartialMatrix
) -> tuple[Boxes, Mask]:
    """Per task, the row of its piece that its `tile` holds (r = 0 for none); and a mask of their parcels.

    `source` has each parcel's strip, and `task` its task.
    """
    if (source.depth > 1).any() or len(slots) > slots.piece.max() + 1:
        raise UnsuitedError("own_row needs partials that lie row by row, and pieces without gaps")
    lo = slots.lo[tasks.piece]
    hi = np.minimum(slots.hi[tasks.piece], matrix.columns)
    covers_piece = (source.out <= lo[task]) & (source.out + source.b >= hi[task]) & (source.a == 1)
    local = np.flatnonzero(covers_piece & (source.tile == tile[task]) & (tasks.rows[task] > 1))
    parcel = np.full(len(tile), -1)
    parcel[task[local]] = local
    own = source[parcel]
    own = own.replace(at=own.at + lo - own.out, r=parcel >= 0, b=hi - lo, sa=hi - lo, sr=hi - lo, tile=tile)
    return own, (own.r[task] > 0) & (source.row == own.row[task])
