"""Each tile's own statistics: how many elements they stand for, and the exchange that gathers them."""

import numpy as np

from ...vertices.counting import round_up
from ...vertices.dtypes import DType
from ...vertices.operations import Op
from ...vertices.specs import Kind
from ..builder.builder import Builder
from ..builder.maps import bits, common_grain, mapped, quickest_vertex, sweep_of
from ..builder.moves import fetch
from ..builder.placed import Placed
from ..builder.sweeps import ElementStrips
from ..layout.boxes import dense
from ..layout.ranges import APART, Ranges
from ..support.intervals import cut_at, overlaps
from ..support.tables import expand, offsets, starts, total
from .tensors import Tensor, View, aligned_boxes


def counted(builder: Builder, x: Tensor) -> tuple[Builder, Placed]:
    """Adds the steps that write how many elements each tile has of each set."""
    lo, hi = x.boxes.outputs.keyed()
    box, lo, hi = cut_at(lo, hi, np.union1d(lo, hi))
    lo, first, run = np.unique(lo, return_index=True, return_inverse=True)
    runs = Ranges.of(len(lo), tile=lo // APART, lo=lo % APART, hi=hi[first] % APART)
    runs = runs.replace(at=offsets(runs.tile, round_up(runs.size, common_grain(builder.target, DType.FLOAT))))
    builder, zeros = mapped(builder, Kind.FILL, Op.ADD, [Placed.of_runs(DType.FLOAT, runs)], DType.FLOAT)
    builder, dst = builder.with_buffer(DType.FLOAT)
    strips = ElementStrips.of(
        len(runs),
        tile=runs.tile,
        length=runs.size,
        src=zeros.boxes.buffer,
        src_at=zeros.boxes.at,
        dst=dst,
        dst_at=runs.at,
        constant=bits(total(run, x.boxes.depth[box], len(runs))),
    )
    adding = quickest_vertex(builder.target, Kind.BROADCAST, Op.ADD, DType.FLOAT, DType.FLOAT, 1)
    counts = Placed.of_runs(DType.FLOAT, runs.replace(buffer=dst), x.numberings)
    return builder.then(sweep_of(adding, strips)), counts


class Gathering:
    """An exchange that brings together the tiles' own numbers of each set: on all of them, or on the first.

    Sets are cut into runs that the same tiles hold. A *share* is one tile's part in one run, and becomes one
    row of that run's box.
    """

    def __init__(self, holders: Ranges, everywhere: bool) -> None:
        shares = holders.narrowed(*cut_at(holders.lo, holders.hi, np.union1d(holders.lo, holders.hi)))
        self._shares = shares = shares[np.lexsort((shares.tile, shares.lo))]
        leads = np.flatnonzero(starts(shares.lo))
        counts = np.diff(leads, append=len(shares))
        self._lead = leads.repeat(counts)
        rows = counts.repeat(counts)
        self._copies = rows if everywhere else np.ones_like(rows)
        self._row = np.arange(len(shares)) - self._lead
        self._receives = self._row < self._copies
        boxes = dense(len(shares), (1, 1, 1, rows, shares.size), tile=shares.tile, out=shares.lo)
        self.boxes = boxes[self._receives]

    @property
    def transfers(self) -> int:
        """About how many transfers one statistic takes."""
        return int(self._copies.sum())

    @property
    def fan_in(self) -> int:
        """The most tiles that hold one set."""
        return int(self.boxes.r.max())

    def gathered(self, builder: Builder, statistic: Placed, view: View) -> tuple[Builder, Tensor]:
        """Adds the exchange. Each set of the tensor that arrives has a float for each of its tiles."""
        shares = self._shares
        boxes = aligned_boxes(self.boxes, common_grain(builder.target, DType.FLOAT), False, 0)
        # Tiles have different values for one set, so each share gets columns of its own for the journey.
        base = np.cumsum(shares.size) - shares.size
        share, run = overlaps(*shares.keyed(), *statistic.runs.keyed())
        parts = statistic.runs.narrowed(run, shares.lo[share], shares.hi[share])
        shift = (base - shares.lo)[share]
        own = Placed.of_runs(DType.FLOAT, parts.replace(lo=parts.lo + shift, hi=parts.hi + shift))

        share, copy = expand(self._copies)
        box = (np.cumsum(self._receives) - 1)[self._lead[share]] + copy
        at = boxes.at[box] + (self._row * shares.size)[share]
        places = Ranges.of(
            len(box), tile=boxes.tile[box], lo=base[share], hi=(base + shares.size)[share], at=at
        )
        width = int(np.bincount(boxes.tile, boxes.b).max())
        builder, places = fetch(builder, own, places, "gather each tile's own statistics", self.fan_in, width)
        boxes = boxes.replace(buffer=places.buffer[0])
        first = np.zeros(len(boxes), np.int64)
        return builder, Tensor(
            DType.FLOAT, boxes, statistic.numberings, view=view, first=first, gathered=True
        )
