"""Several chips in the stage graph: where a state's partials are, where a stage may run, and its link loads.

A chain has stages on each chip, then one that crosses the links, then perhaps more on each chip. The crossing
sends every piece of the matrix to one chip, or the whole of it to each chip that wants the result:

    on each chip      chip 0 |a a a a|      across     chip 0 |a a    |     across,      chip 0 |a a a a|
                      chip 1 |b b b b|      spread 2          |b b    |     per chip            |b b b b|
                                                       chip 1 |    a a|                  chip 1 |a a a a|
                                                              |    b b|                         |b b b b|

The estimates follow the outputs whose partials are on the most chips, and leave out the others' traffic.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from ...exchange.fabric import Fabric
from ...model.target import Target
from ...vertices.counting import Count, ceil_div
from ..layout.ranges import Ranges
from ..lowering.partials import PartialMatrix
from ..lowering.pieces import held_by_chips, rows_on_chips
from ..lowering.placement import by_chip, central_chips, chips_holding, chips_of
from ..lowering.rings import ring_order
from ..support.tables import Ints, Mask, ints, total

Crossing = tuple[Count, Count]
"""The time of an exchange's slowest link, and the links on its longest route."""
NO_CROSSING: Crossing = 0, 0


@dataclass(frozen=True)
class ChipMap:
    """Where the partials of a state are. Sets of chips are bit masks.

    Each of the `holders` has partials of the same `shared` columns. If that is 0, no output has partials on
    two chips. `chips` hold anything at all. The result of those columns is `wanted` on some chips: on each
    of them in full if it is `multicast`.
    """

    holders: int = 1
    shared: int = 0
    chips: int = 1
    wanted: int = 0
    multicast: bool = False

    @property
    def span(self) -> int:
        """The most chips that have partials of one output."""
        return self.holders.bit_count() if self.shared else 1


@dataclass(frozen=True)
class Site:
    """Where a stage runs, in the words of `StageDecision`. It may use the tiles of so many `chips`."""

    on_chip: bool = False
    spread: int = 0
    per_chip: bool = False
    ring: bool = False
    chips: int = 1


def chip_map_of(matrix: PartialMatrix, wanted: Ranges, target: Target) -> tuple[ChipMap, int, int]:
    """The matrix's chip_map, and the greatest depth and columns on one chip. That depth is 0 if the chips
    cannot reduce their own. `wanted` has the columns that each tile must end with."""
    held, wanted = held_by_chips(matrix, target), by_chip(wanted, target.fabric)
    cuts = np.unique(np.concatenate([held.lo, held.hi, wanted.lo, wanted.hi]))
    holders, wanters = (chips_holding(ranges, cuts[:-1], cuts[1:]) for ranges in (held, wanted))
    widest = max(
        np.unique(holders).tolist(), key=lambda mask: (mask.bit_count(), least_hops(target.fabric, mask))
    )
    these = holders == widest if widest.bit_count() > 1 else holders > 0
    wanters = wanters[these] if widest.bit_count() > 1 or (wanters & ~holders)[these].any() else ints([0])
    union = int(np.bitwise_or.reduce(wanters))
    chip_map = ChipMap(
        holders=int(np.bitwise_or.reduce(holders[these])),
        shared=int(np.diff(cuts)[these].sum()) * (widest.bit_count() > 1),
        chips=len(np.unique(held.tile)),
        wanted=union,
        multicast=bool(union and (wanters[wanters > 0] == union).all()),
    )
    rows = rows_on_chips(matrix, held, target)
    depth = 0 if rows is None else int((rows + matrix.boxes.depth).max())
    return chip_map, depth, int(total(held.tile, held.size, target.chips).max())


def crossing_sites(chip_map: ChipMap, columns: int, only_ring: bool) -> Iterator[Site]:
    """The ways to cross the links, for a matrix of so many columns."""
    span, regular = chip_map.span, chip_map.shared >= columns
    if chip_map.shared and (span > 2 or only_ring):
        yield Site(ring=True, chips=chip_map.chips)
    if not (only_ring and chip_map.shared):
        yield Site(chips=chip_map.chips)
        yield from (Site(spread=n, chips=n) for n in (1, 2, 4, 8) if n < span and regular)
        yield from [Site(per_chip=True)] * (chip_map.multicast and regular)


def after_crossing(fabric: Fabric, chip_map: ChipMap, site: Site) -> ChipMap:
    """The chip_map of the partials that a crossing leaves."""
    holders = central_chips(fabric, chip_map.holders, site.spread)
    return replace(chip_map, holders=int((1 << holders).sum()), shared=0, chips=site.chips)


@lru_cache(maxsize=1024)
def least_hops(fabric: Fabric, holders: int) -> int:
    """The longest route when all the holders send to the most central of them."""
    return int(fabric.network.hops[chips_of(holders), central_chips(fabric, holders, 1)].max(initial=0))


@lru_cache(maxsize=1024)
def _multicasts(fabric: Fabric, sources: int, destinations: int) -> tuple[Ints, int]:
    """Per source, the links that carry what it sends to all the destinations; and the longest route."""
    chips = chips_of(sources)
    loads, hops = fabric.link_loads(chips, destinations, 1, np.arange(len(chips)), len(chips))
    return loads, int(hops.max())


def _to_each(fabric: Fabric, sources: int, homes: Ints) -> tuple[Ints, int]:
    """Per home, each link's bytes when every source sends it one; and the longest route."""
    each = [_multicasts(fabric, sources, 1 << home) for home in homes.tolist()]
    return ints([loads.sum(axis=0) for loads, _ in each]), max(hops for _, hops in each)


def _homes(
    fabric: Fabric, holders: int, site: Site, width: Ints, columns: Ints
) -> Iterator[tuple[Mask, Ints, Ints]]:
    """The stages that deal their pieces to the same chips, those chips, and the columns that each gets."""
    pieces = ceil_div(columns, width)
    counts = np.minimum(pieces, site.spread or holders.bit_count())
    for count in np.unique(counts).tolist():
        these = counts == count
        first = ceil_div(np.arange(count + 1) * pieces[these, None], count)
        held = np.diff(np.minimum(first * width[these, None], columns[these, None]), axis=1)
        yield these, central_chips(fabric, holders, count), held


def gather_crossing(
    fabric: Fabric,
    chip_map: ChipMap,
    site: Site,
    column_bytes: Count,
    width: Ints,
    columns: Ints,
    direct: Ints,
) -> Crossing:
    """The crossing of stages that gather `column_bytes` of each column. Some may be `direct`."""
    holders, wanted, shared = chip_map.holders, chip_map.wanted, chip_map.shared
    each, to_wanted = column_bytes / chip_map.span, NO_CROSSING
    if chip_map.multicast:
        loads, hops = _multicasts(fabric, holders, wanted)
        sent = shared or (columns if site.on_chip else columns // chip_map.chips)
        to_wanted = fabric.link_time(loads.sum(axis=0)) * each * sent, hops
    elif wanted and shared:
        loads, hops = _to_each(fabric, holders, chips_of(wanted))
        to_wanted = fabric.link_time(loads.mean(axis=0)) * each * shared, hops
    if site.per_chip:
        return to_wanted
    own: Crossing = NO_CROSSING
    if site.ring:
        order = ring_order(fabric, holders)
        loads, longest = fabric.link_loads(order, 1 << np.roll(order, -1), 1)
        own = fabric.link_time(loads[0]) * each * shared / chip_map.span, int(longest[0])
    elif shared and not site.on_chip:
        time, longest = np.zeros(len(width)), np.zeros(len(width), np.int64)
        for these, homes, held in _homes(fabric, holders, site, width, np.minimum(columns, shared)):
            loads, longest[these] = _to_each(fabric, holders, homes)
            time[these] = fabric.link_time(held @ loads)
        own = time * each, longest
    return np.where(direct, to_wanted[0], own[0]), np.where(direct, to_wanted[1], own[1])


def copy_crossing(
    fabric: Fabric, chip_map: ChipMap, site: Site, size: int, width: Ints, columns: Ints
) -> Crossing:
    """The crossing of the closing copy after these stages, whose results have `size` bytes each."""
    if site.per_chip or not chip_map.multicast:
        return NO_CROSSING
    if site.on_chip:
        loads, hops = _multicasts(fabric, chip_map.holders, chip_map.wanted)
        each = columns - (width - 1) / chip_map.chips  # the fullest chip's columns include padding
        return fabric.link_time(loads.sum(axis=0)) * size * each, hops
    time, longest = np.zeros(len(width)), np.zeros(len(width), np.int64)
    columns = np.minimum(columns, chip_map.shared or columns)
    for these, homes, held in _homes(fabric, chip_map.holders, site, width, columns):
        loads, longest[these] = _multicasts(fabric, int((1 << homes).sum()), chip_map.wanted)
        time[these] = fabric.link_time(held @ loads) * size
    return time, longest


@lru_cache(maxsize=1024)
def least_crossing(fabric: Fabric, chip_map: ChipMap) -> tuple[float, int]:
    """The least link time for a byte of each column from each holder, and the least latency to come."""
    if not chip_map.shared:
        crosses = chip_map.multicast and (chip_map.holders | chip_map.wanted).bit_count() > 1
        return 0, int(fabric.latency(int(crosses)))
    # Every chip but a column's home sends it at least once, through one of the links that leave that chip.
    network, span = fabric.network, chip_map.span
    leaving = np.bincount([source for source, _ in network.links], network.widths).max()
    time = chip_map.shared * (span - 1) / span / (leaving * fabric.link_bytes_per_cycle)
    return float(time), int(fabric.latency(least_hops(fabric, chip_map.holders)))


def free_chip_map(span: int, chips: int, columns: int, wanted: ChipMap, follows: bool) -> ChipMap:
    """The chip_map of a free layout on so many chips, whose pieces each `span` some of them.

    `wanted` says where the result is wanted, unless that `follows` the input.
    """
    holders, shared = (1 << (span if span > 1 else chips)) - 1, columns * span // chips * (span > 1)
    if follows:
        wanted = replace(wanted, wanted=(1 << chips) - 1 if wanted.multicast else holders * (span > 1))
    return ChipMap(
        holders, shared, chips, wanted.wanted, bool(wanted.wanted) and (wanted.multicast or follows)
    )
