"""The exchanges of a composite that are no part of a reduction."""

from collections.abc import Sequence

import numpy as np

from ...vertices.counting import round_up
from ...vertices.dtypes import DType
from ...vertices.tile import WORD_BYTES
from ..builder.builder import Builder
from ..builder.exchanges import ExchangeLoad, transfer_table
from ..builder.moves import deliver
from ..builder.placed import Placed
from ..layout.boxes import Boxes, dense
from ..layout.ranges import Ranges, Renumbering
from ..lowering.unsuited import UnsuitedError
from ..schedules.steps import Table
from ..support.intervals import cut_at, overlaps
from ..support.tables import Ints, classes, expand, offsets, starts
from .elementwise import Workspace
from .tasks import ElementStrips
from .values import Statistic, Tensor, packed


def delivered(
    space: Workspace, orders: Sequence[tuple[Statistic, Ranges]], action: str | None = None
) -> list[Ranges]:
    """One exchange that copies each value to the tiles that want it. Returns where each arrives.

    Without an `action`, it is the copy of the result that closes the program.
    """
    builder, places = Builder(space.target, tuple(space.buffers)), []
    for one, wanted in orders:
        builder, arrived = deliver(builder, Placed.of_runs(one.dtype, one.places), wanted, action)
        places.append(arrived)
    space.buffers[:] = builder.buffers
    space.timeline.exchange(ExchangeLoad.together([x for x in builder.steps if isinstance(x, ExchangeLoad)]))
    return places


def with_whole_sets(space: Workspace, x: Tensor, depth: int) -> tuple[Tensor, Renumbering]:
    """Moves the pieces of each split set to one of the tiles that have some, where they become one row.

        tile 0: a a a a b b | tile 1: b b c c c c d | ...   ->   a a a a, b b b b | c c c c, d d d d | ...

    The moved elements get new numbers. Also returns the way from all numbers back to those of `x`.
    """
    split, count = x.boxes.depth < depth, int((x.boxes.width * x.boxes.depth).sum())
    if not split.any():
        return x, Renumbering(np.array([0]), np.array([0]), np.array([count]))
    boxes = x.boxes[split]
    if (boxes.b > 1).any():
        raise UnsuitedError("the sets are not rows of memory, so they cannot be moved whole")
    first, boxes = (x.first[split] - boxes.at).repeat(boxes.p * boxes.q), boxes.simplified()
    box, nth = expand(boxes.a)
    order = np.lexsort((boxes.row[box], boxes.out[box] + nth))
    box, nth = box[order], nth[order]
    pieces = boxes[box].replace(at=boxes.at[box] + nth * boxes.sa[box], out=boxes.out[box] + nth)

    # A lone set goes to the tile of its first piece. The sets of a block are dealt out among their tiles.
    leads = np.flatnonzero(starts(pieces.out))
    counts, which = np.diff(leads, append=len(pieces)), np.cumsum(starts(pieces.out)) - 1
    tile, sets = pieces.tile[leads + nth[leads] * counts // pieces.a[leads]], pieces.out[leads]
    new = starts(tile, sets - np.arange(len(sets)))
    heads, block = np.flatnonzero(new), np.cumsum(new) - 1
    rows = dense(len(heads), (1, 1, np.bincount(block), depth, 1), tile=tile[heads], out=sets[heads])
    rows = packed(rows, space.grain(x.dtype), False, space.new_buffer(x.dtype))
    at = rows.at[block] + (sets - rows.out[block]) * rows.sa[block]
    runs = Ranges.of(len(pieces), tile=pieces.tile, hi=pieces.r, buffer=pieces.buffer, at=pieces.at)
    _assemble(space, runs, tile[which], int(rows.buffer[0]), at[which] + pieces.row, which)

    moved = Tensor(
        x.dtype, Boxes.concat([x.boxes[~split], rows]), np.append(x.first[~split], count + heads * depth)
    )
    order = np.lexsort((moved.boxes.out, moved.boxes.tile))
    numbers = np.append(0, count + which * depth + pieces.row), np.append(0, first[box] + pieces.at)
    return Tensor(x.dtype, moved.boxes[order], moved.first[order]), Renumbering(
        *numbers, np.append(count, pieces.r)
    )


def _assemble(space: Workspace, runs: Ranges, tile: Ints, dst: int, at: Ints, sets: Ints) -> None:
    """Puts each run at its place in `dst`. If some cut through words, they arrive elsewhere first."""
    dtype = space.buffers[dst]
    word = WORD_BYTES // dtype.size
    direct = (runs.tile != tile).any() and not ((runs.at | runs.size | at) % word).any()
    travels = (runs.tile != tile) | direct
    if travels.any():
        sent, to = runs[travels], tile[travels]
        lead = sent.at % word
        count = round_up(lead + sent.size, word)
        inbox, place = (dst, at) if direct else (space.new_buffer(dtype), offsets(to, count))
        table = transfer_table(
            src_tile=sent.tile, src=sent.buffer, src_at=sent.at - lead, count=count,
            dst_tile=to, dst=inbox, dst_at=place,
        )  # fmt: skip
        fan_in = np.bincount(sets[classes(sets, runs.tile)[0]]).max()
        width = np.bincount(tile[starts(sets)]).max()
        _exchange(space, table, "bring each split set to one tile", int(fan_in), int(width))
        data = runs.data.copy()
        data[:, travels] = sent.replace(buffer=inbox, at=place + lead).data
        runs = Ranges(data)
    if not direct:
        places = {"src": runs.buffer, "src_at": runs.at, "dst": dst, "dst_at": at}
        space.copy(ElementStrips.of(len(runs), tile=tile, length=runs.size, **places), dtype)


class Gather:
    """An exchange that brings together the tiles' own numbers of each set: on all of them, or on the first.

    Sets are cut into runs that the same tiles hold, and a *share* is one tile's part in one run.
    """

    def __init__(self, held: Ranges, everywhere: bool) -> None:
        shares = held.narrowed(*cut_at(held.lo, held.hi, np.union1d(held.lo, held.hi)))
        self._shares = shares = shares[np.lexsort((shares.tile, shares.lo))]
        leads = np.flatnonzero(starts(shares.lo))
        counts = np.diff(leads, append=len(shares))
        self._lead, depth = leads.repeat(counts), counts.repeat(counts)
        self._copies = depth if everywhere else np.ones_like(depth)
        self._receives = np.arange(len(shares)) - self._lead < self._copies
        boxes = dense(len(shares), (1, 1, 1, depth, shares.size), tile=shares.tile, out=shares.lo)
        self.boxes = boxes[self._receives]

    @property
    def transfers(self) -> int:
        """About how many one statistic takes."""
        return int(self._copies.sum())

    @property
    def fan_in(self) -> int:
        """The most tiles that hold one set."""
        return int(self.boxes.r.max())

    def tensors(self, space: Workspace, statistics: Sequence[Statistic]) -> list[Tensor]:
        """Adds the exchange. Float statistics arrive as tensors whose sets have an element for each tile."""
        shares, boxes = self._shares, packed(self.boxes, space.grain(DType.FLOAT), False, 0)
        first_box, tables, tensors = (np.cumsum(self._receives) - 1)[self._lead], [], []
        for statistic in statistics:
            share, place = overlaps(*shares.keyed(), *statistic.places.keyed())
            parts = statistic.places.narrowed(place, shares.lo[share], shares.hi[share])
            at = (share - self._lead[share]) * shares.size[share] + parts.lo - shares.lo[share]
            part, nth = expand(self._copies[share])
            into, dst = first_box[share][part] + nth, space.new_buffer(DType.FLOAT)
            table = transfer_table(
                src_tile=parts.tile[part], src=parts.buffer[part], src_at=parts.at[part],
                count=parts.size[part], dst_tile=boxes.tile[into], dst=dst, dst_at=boxes.at[into] + at[part],
            )  # fmt: skip
            tables.append(table)
            tensors.append(Tensor(DType.FLOAT, boxes.replace(buffer=dst), 0 * boxes.at))
        sizes = self.fan_in, int(np.bincount(boxes.tile, boxes.b).max())
        _exchange(space, np.concatenate(tables), "gather each tile's own statistics", *sizes)
        return tensors


def _exchange(space: Workspace, table: Table, action: str, fan_in: int, width: int) -> None:
    space.timeline.exchange(ExchangeLoad.listed(table, space.target, space.buffers, action, fan_in, width))
