"""Each tile's own statistics: how many elements they stand for, and the exchange that gathers them.

A *team* is so many neighbouring tiles that have the same statistics: a single tile, or else a chip.
"""

import numpy as np

from ...model.target import Target
from ...vertices.counting import round_up
from ...vertices.dtypes import DType
from ...vertices.operations import Op
from ...vertices.specs import Kind
from ..builder.builder import Builder
from ..builder.maps import bits, common_grain, mapped, quickest_vertex, sweep_of
from ..builder.moves import fetch
from ..builder.placed import Placed
from ..builder.sweeps import ElementStrips
from ..layout.boxes import Boxes, dense
from ..layout.ranges import APART, Ranges
from ..support.intervals import clusters, cut_at, overlaps
from ..support.tables import expand, offsets, starts, total, unique
from .tensors import Tensor, View, aligned_boxes


def of_teams(ranges: Ranges, team: int) -> Ranges:
    """The ranges with the number of a team in the place of each tile's."""
    return ranges.replace(tile=ranges.tile // team)


def spans_chips(holders: Ranges, target: Target) -> bool:
    """Whether some set lies on several chips."""
    if target.chips == 1:
        return False
    chips = of_teams(holders, target.tiles).united()
    return len(clusters(chips.lo, chips.hi)[1]) < len(chips)


def counted(builder: Builder, x: Tensor, team: int = 1) -> tuple[Builder, Placed]:
    """Adds the steps that write, on each tile, how many elements its team has of each of its sets."""
    # On one line for all teams, the count changes only at the ends of boxes.
    lo, hi = of_teams(x.boxes.outputs, team).keyed()
    edges, depth = unique(lo, hi), x.boxes.depth
    change = total(edges.searchsorted(lo), depth, len(edges)) - total(
        edges.searchsorted(hi), depth, len(edges)
    )
    edges, elements = edges[change != 0], change[change != 0].cumsum()
    holder, stretch = overlaps(*of_teams(x.holders, team).keyed(), edges[:-1], edges[1:])
    to_sets = x.holders.tile[holder] // team * APART
    runs = x.holders.narrowed(holder, edges[stretch] - to_sets, edges[stretch + 1] - to_sets)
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
        constant=bits(elements[stretch]),
    )
    adding = quickest_vertex(builder.target, Kind.BROADCAST, Op.ADD, DType.FLOAT, DType.FLOAT, 1)
    counts = Placed.of_runs(DType.FLOAT, runs.replace(buffer=dst), x.numberings)
    return builder.then(sweep_of(adding, strips)), counts


def on_fullest_tile(holders: Ranges, team: int) -> Boxes:
    """The boxes of a `Gathering` on the tile that gets most. All tiles together may have millions."""
    edges = unique(holders.lo, holders.hi)
    teams = of_teams(holders, team).united()
    begun, ended = (np.sort(ends).searchsorted(edges[:-1], "right") for ends in (teams.lo, teams.hi))
    rows = begun - ended
    before = np.append(0, np.cumsum(rows * np.diff(edges)))
    numbers = before[edges.searchsorted(holders.hi)] - before[edges.searchsorted(holders.lo)]
    own = holders[holders.tile == np.bincount(holders.tile, numbers).argmax()]
    _, lo, hi = cut_at(own.lo, own.hi, edges)
    return dense(len(lo), (1, 1, 1, rows[edges.searchsorted(lo)], hi - lo), tile=own.tile[0], out=lo)


class Gathering:
    """An exchange that brings together the tiles' own numbers of each set: on all of them, or on the first.

    Sets are cut into runs that the same tiles hold. A *share* is one tile's part in one run. The first share
    of each team is sent, and becomes one row of that run's box.
    """

    def __init__(self, holders: Ranges, everywhere: bool, team: int = 1) -> None:
        shares = holders.narrowed(*cut_at(holders.lo, holders.hi, np.union1d(holders.lo, holders.hi)))
        shares = shares[np.lexsort((shares.tile, shares.lo))]
        is_lead = starts(shares.lo)
        run = np.cumsum(is_lead) - 1
        sends = starts(shares.lo, shares.tile // team)
        rows = np.bincount(run[sends])[run]
        receives = is_lead | everywhere
        receivers = np.bincount(run[receives])
        self._shares = shares[sends]
        self._row = offsets(run[sends], np.ones(len(self._shares), np.int64))
        self._copies = receivers[run[sends]]
        self._first_box = (np.cumsum(receivers) - receivers)[run[sends]]
        boxes = dense(len(shares), (1, 1, 1, rows, shares.size), tile=shares.tile, out=shares.lo)
        self.boxes = boxes[receives]

    @property
    def transfers(self) -> int:
        """About how many transfers one statistic takes."""
        return int(self._copies.sum())

    @property
    def fan_in(self) -> int:
        """The most teams that hold one set."""
        return int(self.boxes.r.max())

    def gathered(self, builder: Builder, statistic: Placed, view: View) -> tuple[Builder, Tensor]:
        """Adds the exchange. Each set of the tensor that arrives has a float for each of its teams."""
        shares = self._shares
        boxes = aligned_boxes(self.boxes, common_grain(builder.target, DType.FLOAT), False, 0)
        # Tiles have different values for one set, so each share gets columns of its own for the journey.
        base = np.cumsum(shares.size) - shares.size
        share, run = overlaps(*shares.keyed(), *statistic.runs.keyed())
        parts = statistic.runs.narrowed(run, shares.lo[share], shares.hi[share])
        shift = (base - shares.lo)[share]
        own = Placed.of_runs(DType.FLOAT, parts.replace(lo=parts.lo + shift, hi=parts.hi + shift))

        share, copy = expand(self._copies)
        box = self._first_box[share] + copy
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
