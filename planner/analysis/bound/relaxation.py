"""The least compute and exchange time of a schedule with a given number of exchanges.

Schedules are told apart by which bursts *work*, that is, run a vertex of some copy's tree:

    only the first burst      each tile finishes its own outputs, and exchanges only deliver
    only a later burst        the inputs themselves are brought together
    several bursts            what the first leaves must travel, and a shortest path gives the rest

Each case gives candidates of a compute time and a port time, one of which no schedule of that case undercuts
in either. Facts that hold for all cases then raise the candidates.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np

from ...layout.boxes import Boxes
from ...layout.ranges import Ranges
from .bursts import ComputeBursts
from .forests import Forest
from .holdings import Holdings, wants_of
from .inputs import TradeOff, merging_on_fullest_tile, reading_in_place
from .links import NO_CROSSING, Crossing, crossings
from .menus import Reals
from .merging import Cells
from .moving import Emptying, Moving
from .prices import IMPOSSIBLE

_TILE_COUNTS = 20


class _Times(NamedTuple):
    """Compute times and port times, as numbers or as arrays that broadcast."""

    compute: Any
    ports: Any = 0.0


class Relaxation:
    """The schedules of one forest, whose input is in `boxes` and whose result is `wanted`; `None` is free."""

    def __init__(self, forest: Forest, boxes: Boxes | None, wanted: Ranges | None) -> None:
        self.forest = forest
        self.held = held = None if boxes is None else Holdings(forest, boxes)
        self.wants = wants = None if wanted is None else wants_of(forest, wanted, held)
        self.bursts = ComputeBursts(forest, held, wants.roots if wants else forest.target.total_tiles)
        self.moving = Moving(forest, held, wants) if held else None
        self._crossings = crossings(held, wanted) if held else [NO_CROSSING]
        delivers = wants is not None and wants.missing + wants.copies > 0
        self._needs_exchange = delivers or (held is not None and held.pairs > forest.outputs)

    def times(self, exchanges: int | None) -> tuple[float, float]:
        """The compute time and the exchange time, without syncs, for so many exchanges (`None`: any)."""
        ways = self._ways(exchanges)
        cases = self._cases(exchanges) if ways and exchanges is not None else [_Times(0.0)]
        found = [self._raised(case, way) for case in cases for way in ways]
        compute, exchange = best = min(found, key=sum, default=(IMPOSSIBLE, IMPOSSIBLE))
        if self._one_chip is None:
            return best
        crossing = compute, exchange + self.forest.target.fabric.latency(1)
        return min(crossing, max(best, self._one_chip.times(exchanges), key=sum), key=sum)

    @cached_property
    def _one_chip(self) -> "Relaxation | None":
        """With a free layout on several chips: the outputs that some chip makes if nothing crosses."""
        forest, target = self.forest, self.forest.target
        if self.held or target.chips == 1:
            return None
        outputs = -(-forest.outputs // target.chips)
        return Relaxation(replace(forest, target=target.replace(chips=1), outputs=outputs), None, None)

    def least_exchange(self, exchanges: int | None) -> float:
        """The exchange time alone, however long the compute takes."""
        return min((way.latency + way.time for way in self._ways(exchanges)), default=IMPOSSIBLE)

    def _ways(self, exchanges: int | None) -> list[Crossing]:
        """The ways to cross between chips with so many exchanges, each with the least port time too."""
        if exchanges == 0:
            return [] if self._needs_exchange else [NO_CROSSING]
        target, copies = self.forest.target, self.wants.copies if self.wants else 0
        floor = target.fabric.port_time(copies * self.forest.result_bytes / target.total_tiles)
        if self.moving:
            floor = self.moving.floor(exchanges)
        ways = (way for way in self._crossings if exchanges is None or way.exchanges <= exchanges)
        return [replace(way, time=max(way.time, floor)) for way in ways]

    def _raised(self, case: _Times, way: Crossing) -> tuple[float, float]:
        """The candidate of a case with the least sum, once all meet the facts that hold for every case."""
        compute, ports = np.maximum(case.compute, self.bursts.least), np.maximum(case.ports, way.time)
        plain = compute + ports
        shortfalls = [(line.shortfall(compute, ports), line) for line in self._trade_offs]
        total = reduce(np.maximum, (plain + more for more, _ in shortfalls), plain)
        best = np.unravel_index(np.argmin(total), np.shape(total))
        least, moved = float(total[best]), float(np.broadcast_to(ports, np.shape(total))[best])
        if any(more[best] > 0 and line.sending < line.computing for more, line in shortfalls):
            moved += least - plain[best]  # sending is the cheaper way to make up the shortfall
        return least - moved, moved + way.latency

    @cached_property
    def _trade_offs(self) -> list[TradeOff]:
        if self.held is None or self.forest.depth == 1:
            return []
        return [
            reading_in_place(self.held, self.bursts.merging.any.rate),
            *merging_on_fullest_tile(self.held),
        ]

    def _cases(self, exchanges: int) -> Iterator[_Times]:
        forest, held, wants, bursts = self.forest, self.held, self.wants, self.bursts
        on_root = wants.outputs if wants else bursts.share
        in_place = bursts.share if exchanges else on_root
        if held:
            in_place = int(held.per_tile(1).max())
        if forest.depth == 1:
            yield _Times(bursts.duties(bursts.share if exchanges else in_place))
            return
        if held is None or held.pairs == forest.outputs:
            yield _Times(bursts.only(in_place, moved=False))
        if exchanges and self.moving:
            yield from self._moving_first(exchanges, self.moving, on_root)
            yield from self._working_first(exchanges, self.moving)
        elif exchanges:
            first, pairs, emptying = self._working_anywhere
            yield _Times(first + bursts.later(exchanges), emptying.times(exchanges)[pairs, None])

    def _moving_first(self, exchanges: int, moving: Moving, on_root: int) -> Iterator[_Times]:
        """The burst before the first exchange does not work."""
        bursts, size = self.bursts, self.forest.dtype.size
        gathering = moving.gathering(exchanges, np.array([bursts.start]), np.zeros(1), 0, size)
        # The tile that finishes most outputs receives all their inputs but those that it holds.
        moved = max(
            gathering[0, 0], moving.time(bursts.share * (self.forest.depth - moving.held.stack) * size)
        )
        missing = moving.time(self.wants.missing_inputs * size) if self.wants else 0
        yield _Times(bursts.only(on_root, moved=True), max(moved, missing))
        if exchanges > 1:
            yield _Times(bursts.only(bursts.share, moved=True), moved)
            compute = bursts.first_after_moving + bursts.later(exchanges - 1)
            yield _Times(compute, moving.by_weight(gathering, bursts.cells.hi))

    def _working_first(self, exchanges: int, moving: Moving) -> Iterator[_Times]:
        """It works, and so does a later burst: just one, or more."""
        forest, bursts, first = self.forest, self.bursts, self.bursts.first_in_place
        unit = min(forest.value_bytes, forest.partial_bytes / forest.weight)
        gathering = moving.gathering(exchanges, first.weights, first.left, first.alike, unit)
        yield _Times(first.followed_by(bursts.second_and_last(exchanges)), gathering[:, :1])
        if exchanges > 1:
            compute = first.followed_by(bursts.second + bursts.later(exchanges - 1))
            yield _Times(compute, moving.by_weight(gathering, bursts.cells.hi))

    @cached_property
    def _working_anywhere(self) -> tuple[Reals, Any, Emptying]:
        """For a free layout: the first burst's times by how many tiles work, each of which has a pair."""
        outputs, tiles = self.forest.outputs, self.forest.target.total_tiles
        working = Cells.between(min(outputs, tiles), tiles, _TILE_COUNTS)
        emptying = Emptying(self.forest, max(outputs, tiles), self.bursts.roots)
        return (
            self.bursts.first(working.hi[:, None]),
            np.searchsorted(emptying.cells.hi, working.lo),
            emptying,
        )
