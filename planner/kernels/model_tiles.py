"""Reduces simple boxes on many tiles by working out only one tile of each kind, its *model*.

Tiles are of one kind if their boxes have the same shapes and alignments. A model knows only where its boxes
lie within an aligned unit of memory, and numbers its buffers in a way of its own. With up to n boxes a tile:

    0 .. n-1       the buffer of each box
    n .. 2n-1      the buffer of each box's extra row
    2n ..          new buffers

Its calls and results are then copied to every tile of its kind, with that tile's buffers and addresses.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from ...vertices.dtypes import DType
from ..layout.boxes import Boxes
from ..support.tables import Ints, classes, classes_of_lists, expand, starts, unique
from .calls import Calls
from .passes import Passes
from .specs import KernelSpec
from .toolkit import toolkit
from .ways import TileWork, quickest_ways
from .work import Aim, Work

_BATCH = 30_000  # boxes of models that are worked out at once, which takes about 100 MB
_SHAPE = ("a", "r", "b", "sa", "sr")


class Order(NamedTuple):
    """Simple boxes to reduce by `spec` to at most `keep` rows, perhaps each with an `extra` row."""

    spec: KernelSpec
    boxes: Boxes
    keep: int = 1
    extra: Boxes | None = None


@dataclass(frozen=True, eq=False)
class _Tiles:
    """The boxes of all orders, sorted by tile. Tiles are counted among those that have any."""

    boxes: Boxes
    extra: Boxes | None
    aim: Ints
    """The order of each box."""
    position: Ints
    """Where each box stood before sorting."""
    unit: int
    """Addresses that differ by a multiple of this are aligned alike."""

    @classmethod
    def of(cls, orders: Sequence[Order], unit: int) -> "_Tiles":
        boxes = Boxes.concat(order.boxes for order in orders)
        extra = Boxes.concat(order.extra for order in orders if order.extra is not None)
        aim = np.repeat(np.arange(len(orders)), [len(order.boxes) for order in orders])
        position = np.argsort(boxes.tile, kind="stable")
        if (np.diff(position) < 0).any():
            boxes = boxes[position]
        return cls(boxes, extra[position] if len(extra) else None, aim[position], position, unit)

    @cached_property
    def first(self) -> Ints:
        """The first box of each tile."""
        return np.flatnonzero(starts(self.boxes.tile))

    @cached_property
    def counts(self) -> Ints:
        """The number of boxes on each tile."""
        return np.diff(self.first, append=len(self.boxes))

    @cached_property
    def most(self) -> int:
        """The most boxes on a tile."""
        return int(self.counts.max())

    def models(self) -> tuple[Work, Ints]:
        """The work of the models, and the model of each tile."""
        columns = {name: getattr(self.boxes, name) for name in _SHAPE}
        columns["aim"] = self.aim
        columns["at"] = self.boxes.at % self.unit
        if (extra := self.extra) is not None:
            columns["extra"] = extra.r
            columns["extra_at"] = extra.at % self.unit
            columns["extra_sa"] = np.where(extra.r > 0, np.where(extra.a > 1, extra.sa, self.boxes.b), 0)
        _, shape = classes(*columns.values())
        examples, model_of = classes_of_lists(self.counts, shape)
        model, nth = expand(self.counts[examples])
        box = self.first[examples][model] + nth
        columns = {name: column[box] for name, column in columns.items()}
        work = Work.of(len(box), **columns, tile=model, box=nth, buffer=nth, extra_buffer=self.most + nth)
        return work, model_of


class _Copier:
    """Copies the calls and results of the models to the real tiles.

    The models' buffers `made` become the real buffers from `first_new` on. Passes that wait to be listed keep
    the copier alive, so it does not keep the tiles' boxes.
    """

    def __init__(self, tiles: _Tiles, model_of: Ints, made: Ints, first_new: int) -> None:
        self._first_box = tiles.first
        self._real_tile = tiles.boxes.tile[tiles.first]
        self._most_boxes = tiles.most
        self._all_boxes = len(tiles.boxes)
        self._model_of = model_of
        self._made = made
        self._first_new = first_new
        extra = tiles.boxes if tiles.extra is None else tiles.extra
        # For all boxes, then all extra rows, then what is made: the real buffer, and where its unit starts.
        self._buffers = np.concatenate([tiles.boxes.buffer, extra.buffer, first_new + np.arange(len(made))])
        self._bases = (
            np.concatenate([tiles.boxes.at, extra.at, np.zeros_like(made)]) // tiles.unit * tiles.unit
        )

    def calls(self, calls: Calls) -> Calls:
        """A pass of the models, on all tiles. Most are only asked for their cycles, so the rest waits."""
        tile, row = self._copies(calls.tile)
        real_tile = self._real_tile[tile]
        whole = partial(self._whole_calls, calls)
        copied = Calls.deferred(whole, tile=real_tile, worker=calls.worker[row], cycles=calls.cycles[row])
        copied.reach = calls.reach
        return copied

    def _whole_calls(self, calls: Calls) -> Calls:
        tile, row = self._copies(calls.tile)
        columns = {"tile": self._real_tile[tile]}
        columns["src"], columns["src_at"] = self._real(tile, calls.src[row], calls.src_at[row])
        columns["dst"] = (self._first_new + self._made.searchsorted(calls.dst))[row]
        if calls.other.max() >= 0:
            other = calls.other[row]
            buffer, columns["other_at"] = self._real(tile, np.maximum(other, 0), calls.other_at[row])
            columns["other"] = np.where(other < 0, -1, buffer)
        return calls.take(row, **columns)

    def results(self, tiles: _Tiles, left: Work, orders: int) -> list[Boxes]:
        """What the models leave, on all tiles: for each order, in the sequence of its boxes and outputs."""
        if len(some := left[left.extra > 0]):
            extra = some.replace(buffer=some.extra_buffer, at=some.extra_at, r=some.extra, sa=some.extra_sa)
            left = Work.concat([left, extra])
        tile, row = self._copies(left.tile)
        box = self._first_box[tile] + left.box[row]
        sequence = np.lexsort((left.out[row], tiles.position[box]))
        row = row[sequence]
        box = box[sequence]

        tidy = Boxes.of(len(left), **{name: getattr(left, name) for name in _SHAPE}).tidied()
        shape = {name: getattr(tidy, name)[row] for name in _SHAPE}
        buffer, at = self._real(tile[sequence], left.buffer[row], left.at[row])
        boxes = tiles.boxes
        results = boxes.take(box, **shape, buffer=buffer, at=at, out=boxes.out[box] + left.out[row])
        aim = left.aim[row]
        return [results[aim == number] for number in range(orders)]

    def _copies(self, model: Ints) -> tuple[Ints, Ints]:
        """Every pair of a tile and a row of its model, for a table whose rows belong to these models."""
        counts = np.bincount(model, minlength=self._model_of.max() + 1)
        first_row = np.cumsum(counts) - counts
        tile, nth = expand(counts[self._model_of])
        return tile, np.argsort(model, kind="stable")[first_row[self._model_of][tile] + nth]

    def _real(self, tile: Ints, buffer: Ints, at: Ints) -> tuple[Ints, Ints]:
        """The buffers and addresses of models as those of the tiles `tile`."""
        most = self._most_boxes
        boxes = self._all_boxes
        given = self._first_box[tile] + np.where(buffer < most, buffer, boxes + buffer - most)
        index = np.where(buffer < 2 * most, given, 2 * boxes + self._made.searchsorted(buffer))
        return self._buffers[index], self._bases[index] + at


def _in_batches(work: Work) -> Iterator[Work]:
    """The work of a few models at a time, since working it out takes far more memory than its outcome."""
    batch = work.tile.searchsorted(work.tile) // _BATCH
    for number in unique(batch).tolist():
        yield work[batch == number]


def _quickest(given: TileWork) -> tuple[list[Calls], Work]:
    """What `quickest_ways` gives, for models whose numbers need not start at 0."""
    work = given.work
    if not (first := int(work.tile[0])):
        return quickest_ways(given)
    calls, left = quickest_ways(replace(given, work=work.replace(tile=work.tile - first)))
    return [one.replace(tile=one.tile + first) for one in calls], left.replace(tile=left.tile + first)


def reduce_side_by_side(
    orders: Sequence[Order], buffers: list[DType], leave_cut_runs: bool, under: int
) -> tuple[list[Calls], list[Boxes]]:
    """The passes that do all orders at once, and the boxes that each leaves. New types join `buffers`.

    The first order is that of partials, and the second that of finished results.
    """
    if not any(len(order.boxes) for order in orders):
        return [], [Boxes.of(0)] * len(orders)
    aims = [Aim(toolkit(order.spec), order.keep) for order in orders]
    kit = aims[0].kit
    tiles = _Tiles.of(orders, unit=kit.alignment // kit.spec.src.size)
    work, model_of = tiles.models()
    crowded = len(tiles.boxes) > kit.workers * len(tiles.first)
    first_buffer = 2 * tiles.most
    new_buffers: list[DType] = []
    batches = []
    for some in _in_batches(work):
        passes = Passes(first_buffer + len(new_buffers), under)
        batches.append(_quickest(TileWork(passes, some, aims, crowded, leave_cut_runs)))
        new_buffers += passes.buffers
    each_pass = zip_longest(*(calls for calls, _ in batches), fillvalue=Calls.of(0))
    calls = [Calls.concat(parts) for parts in each_pass]
    left = Work.concat(left for _, left in batches)
    del work, batches  # which may be large, and so may the results that follow

    made = unique(Calls.concat(calls).dst)  # the ways that lost had buffers too
    copier = _Copier(tiles, model_of, made, first_new=len(buffers))
    buffers += [new_buffers[number - first_buffer] for number in made]
    return [copier.calls(one) for one in calls], copier.results(tiles, left, len(orders))
