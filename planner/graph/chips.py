"""Several chips in the stage graph: which chips hold a state's partials, and the loads on their links.

A set of chips is a bit mask. The estimates follow the outputs whose partials are on the most chips, and leave
out the traffic of the others.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...exchange.fabric import Fabric
from ...model.target import Target
from ...vertices.counting import Count, ceil_div
from ..layout.ranges import Ranges
from ..lowering.partials import PartialMatrix
from ..lowering.pieces import held_by_chips, rows_on_chips
from ..lowering.placement import by_chip, central_chips, chips_holding, chips_of
from ..support.tables import Ints, Mask, ints, total


class Crossing(NamedTuple):
    """The time of an exchange's slowest link, and the number of links on its longest route."""

    time: Count = 0
    hops: Count = 0


NO_CROSSING = Crossing()


@dataclass(frozen=True)
class ChipMap:
    """The chips that hold the partials of a state, and the chips that want the result."""

    holders: int = 1
    """The chips that have partials of the `shared` columns, or of any column if none is shared."""
    shared: int = 0
    """How many columns have partials on all the holders. It is 0 if no output has partials on two chips."""
    chips: int = 1
    """How many chips hold anything at all."""
    wanted: int = 0
    """The chips that want results of the holders' columns, or 0 if no result has to cross a link."""
    multicast: bool = False
    """Whether each of those wants all of them."""

    @property
    def chips_per_output(self) -> int:
        """The most chips that have partials of one output."""
        return self.holders.bit_count() if self.shared else 1


def mask_of(chips: Ints) -> int:
    """The set of these chips."""
    return int(np.bitwise_or.reduce(1 << chips))


def chip_map_of(matrix: PartialMatrix, wanted: Ranges, target: Target) -> tuple[ChipMap, int, int]:
    """The matrix's chip map, and the greatest depth and the most columns on one chip.

    That depth is 0 if the chips cannot reduce their own partials. `wanted` has the columns that each tile
    must end with.
    """
    on_chips = held_by_chips(matrix, target)
    rows = rows_on_chips(matrix, on_chips, target)
    depth = 0 if rows is None else int((rows + matrix.boxes.depth).max())
    columns = int(total(on_chips.tile, on_chips.size, target.chips).max())
    return chip_map_from(on_chips, by_chip(wanted, target.fabric), target.fabric), depth, columns


def chip_map_from(on_chips: Ranges, wanted: Ranges, fabric: Fabric) -> ChipMap:
    """The chip map, from the columns that each chip holds and the columns that it wants."""
    # Between two neighbouring cuts, all columns have the same holders and are wanted by the same chips.
    cuts = np.unique(np.concatenate([on_chips.lo, on_chips.hi, wanted.lo, wanted.hi]))
    holders = chips_holding(on_chips, cuts[:-1], cuts[1:])
    wanters = chips_holding(wanted, cuts[:-1], cuts[1:])
    widest = max(np.unique(holders).tolist(), key=lambda mask: (mask.bit_count(), least_hops(fabric, mask)))
    is_shared = widest.bit_count() > 1
    followed = holders == widest if is_shared else holders > 0
    must_cross = is_shared or (wanters & ~holders)[followed].any()
    wanters = wanters[followed] if must_cross else ints([0])
    all_wanters = int(np.bitwise_or.reduce(wanters))
    return ChipMap(
        holders=int(np.bitwise_or.reduce(holders[followed])),
        shared=int(np.diff(cuts)[followed].sum()) if is_shared else 0,
        chips=len(np.unique(on_chips.tile)),
        wanted=all_wanters,
        multicast=bool(all_wanters and (wanters[wanters > 0] == all_wanters).all()),
    )


@lru_cache(maxsize=1024)
def least_hops(fabric: Fabric, holders: int) -> int:
    """The longest route when all the holders send to the most central of them."""
    return int(fabric.network.hops[chips_of(holders), central_chips(fabric, holders, 1)].max(initial=0))


@lru_cache(maxsize=1024)
def multicast_loads(fabric: Fabric, sources: int, destinations: int) -> tuple[Ints, int]:
    """Per source, the bytes on each link when it sends one to all the destinations; and the longest route."""
    chips = chips_of(sources)
    loads, hops = fabric.link_loads(chips, destinations, 1, np.arange(len(chips)), len(chips))
    return loads, int(hops.max())


def gather_loads(fabric: Fabric, sources: int, homes: Ints) -> tuple[Ints, int]:
    """Per home, the bytes on each link when every source sends it one; and the longest route."""
    each = [multicast_loads(fabric, sources, 1 << home) for home in homes.tolist()]
    return ints([loads.sum(axis=0) for loads, _ in each]), max(hops for _, hops in each)


def deal_to_homes(
    fabric: Fabric, holders: int, spread: int, width: Ints, columns: Ints
) -> Iterator[tuple[Mask, Ints, Ints]]:
    """Deals the pieces of some stages to the `spread` most central holders, as `home_chips` will.

    For each number of homes, it yields the stages with so many, the homes, and the columns that each gets.
    """
    pieces = ceil_div(columns, width)
    counts = np.minimum(pieces, spread or holders.bit_count())
    for count in np.unique(counts).tolist():
        stages = counts == count
        first_piece = ceil_div(np.arange(count + 1) * pieces[stages, None], count)
        first_column = np.minimum(first_piece * width[stages, None], columns[stages, None])
        yield stages, central_chips(fabric, holders, count), np.diff(first_column, axis=1)


@lru_cache(maxsize=1024)
def least_crossing(fabric: Fabric, chip_map: ChipMap) -> tuple[float, int]:
    """The least link time for a byte of each column from each holder, and the least latency to come."""
    if not chip_map.shared:
        results_cross = chip_map.multicast and (chip_map.holders | chip_map.wanted).bit_count() > 1
        return 0, int(fabric.latency(1 if results_cross else 0))
    # Every chip but a column's home sends it at least once, through one of the links that leave that chip.
    network, chips = fabric.network, chip_map.chips_per_output
    leaving = np.bincount([source for source, _ in network.links], network.widths).max()
    time = chip_map.shared * (chips - 1) / chips / (leaving * fabric.link_bytes_per_cycle)
    return float(time), int(fabric.latency(least_hops(fabric, chip_map.holders)))
