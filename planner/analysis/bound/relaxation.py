"""The least compute and exchange time of a schedule with a given number of exchanges.

Schedules are told apart by which phases *work*, that is, run a vertex of the forest:

    only the first phase      each tile finishes its own outputs, and exchanges only deliver
    only a later phase        the inputs themselves are brought together
    several phases            what the first leaves must travel, and a shortest path gives the rest

Each case gives pairs of a compute time and a port time, one of which no schedule of that case undercuts in
either. Facts that hold for all cases then raise the pairs.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from ....vertices.specs import Kind
from ....vertices.table import VertexVariant
from ....vertices.tile import WORD_BYTES
from ...layout.boxes import Boxes
from ...layout.ranges import Ranges
from .holdings import Holdings, wants_of
from .links import Crossing, crossings
from .menus import IMPOSSIBLE, Forest, Reals, can_scale, whole_up
from .merging import Cells, Merging
from .moving import Moving, merging_price

_WEIGHT_CELLS = 110
Times = tuple[Any, Any]
"""Compute times and port times, as numbers or as arrays that broadcast."""


class Relaxation:
    """The schedules of one forest, whose input is in `boxes` and whose result is `wanted`; `None` is free."""

    def __init__(self, forest: Forest, boxes: Boxes | None, wanted: Ranges | None) -> None:
        self.forest, self.tiles = forest, forest.target.total_tiles
        self.held = held = None if boxes is None else Holdings(forest, boxes)
        self.wants = wants = None if wanted is None else wants_of(forest, wanted, held)
        self.merging = Merging(forest, held)
        self.moving = held and Moving(forest, held, wants)
        self.crossings = crossings(held, wanted) if held else [Crossing(0, 0, 0)]
        self.start, self.end = forest.outputs * forest.depth, forest.outputs * forest.weight
        self.roots = wants.roots if wants else self.tiles
        self.share = -(-forest.outputs // self.tiles)
        self._rest: list[Reals] = []

    @property
    def needs_exchange(self) -> bool:
        """Whether something has to leave its tile."""
        wants, held = self.wants, self.held
        return bool(
            (wants and (wants.missing or wants.copies)) or (held and held.pairs > self.forest.outputs)
        )

    def times(self, exchanges: int | None) -> tuple[Reals, Reals]:
        """Compute times, and exchange times without syncs, for so many exchanges (`None`: any number)."""
        if exchanges == 0 and self.needs_exchange:
            return np.array([IMPOSSIBLE]), np.array([IMPOSSIBLE])
        cases = [(0.0, 0.0)] if exchanges is None else self._cases(exchanges)
        compute, ports = np.hstack([np.reshape(np.broadcast_arrays(*case), (2, -1)) for case in cases])
        compute = np.maximum(compute, self.least_compute)
        ports = np.maximum(ports, self.moving.floor(exchanges) if self.moving and exchanges != 0 else 0)
        ways = [way for way in self.crossings if exchanges is None or way.exchanges <= exchanges]
        pairs = []
        for way in ways:
            busy, moved = self._sent_or_merged(compute, np.maximum(ports, way.time))
            pairs.append((busy, moved + way.latency))
        compute, exchange = np.hstack(pairs)
        return compute, exchange

    def _cases(self, exchanges: int) -> Iterator[Times]:
        forest, held, wants, alone = self.forest, self.held, self.wants, self.merging.alone
        on_root = wants.outputs if wants else self.share
        if held is None:
            in_place = self.share if exchanges else on_root
        else:
            in_place = int(held.per_tile(1).max())
        if forest.depth == 1:
            yield self._duties(self.share if exchanges else in_place), 0
            return
        if held is None or held.pairs == forest.outputs:
            yield max(alone(in_place, False), self._duties(in_place)), 0
        if not exchanges:
            return
        if held and self.moving:
            raw = np.array([self.start]), np.zeros(1), 0, forest.dtype.size
            gathering = self.moving.gathering(exchanges, *raw)
            missing = wants.missing_inputs * forest.dtype.size if wants else 0
            yield alone(on_root, True), max(gathering[0, 0], self.moving.time(missing))
            if exchanges > 1:
                yield alone(self.share, True), gathering[0, 0]
                yield self._onward(exchanges, self._moved_first, gathering)
        yield from self._first_phase_works(exchanges)

    def _first_phase_works(self, exchanges: int) -> Iterator[Times]:
        """The cases in which the phase before the first exchange works, and a later one too."""
        forest, (weights, left, alike, plain, scaled) = self.forest, self._first_phase
        gathering = np.zeros((1, 1))
        if self.moving:
            unit = min(forest.value_bytes, forest.partial_bytes / forest.weight)
            gathering = self.moving.gathering(exchanges, weights, left, alike, unit)
        before = Cells.at(weights)
        shed = self.merging.rate * (weights - self.end)
        ends = self.merging.phase(
            before, Cells.at(self.end), self.roots if exchanges == 1 else self.tiles, last=True
        )
        options = [(ends + shed[:, None], gathering[:, :1])]
        if exchanges > 1:
            options.append(self._onward(exchanges, self._second_phase + shed[:, None], gathering))
        for later, ports in options:
            compute = plain[:, None] + later
            if forest.scales:  # either the first phase scales every input, or a later vertex scales
                compute = np.minimum(
                    scaled[:, None] + later, plain[:, None] + np.maximum(later, self._scaling_pass)
                )
            yield compute, ports

    def _onward(self, exchanges: int, so_far: Reals, gathering: Reals) -> Times:
        """Adds the later phases to the times up to each cell of weight, and finds the port times for each."""
        while len(self._rest) < exchanges - 1:
            tiles = self.tiles if self._rest else self.roots
            rest = self.merging.phase(self._cells, Cells.at(self.end), tiles, last=True)[:, 0]
            self._rest.append(
                np.minimum(rest, (self._step + self._rest[-1]).min(axis=1)) if self._rest else rest
            )
        if self.moving:  # every pair has some weight
            pairs = self.moving.pairs.hi
            gathering = gathering[:, np.minimum(np.searchsorted(pairs, self._cells.hi), len(pairs) - 1)]
        return so_far + self._rest[exchanges - 2], gathering

    @cached_property
    def _first_phase(self) -> tuple[Reals, Reals, int, Reals, Reals]:
        """Per outcome of the first phase: all weight, that on each of so many tiles, and the two times."""
        held, cells = self.held, self._cells
        if held is None:
            excess = self.merging.phase(Cells.at(self.start), cells, self.tiles, first=True)[0]
            time = excess + self.merging.rate * (self.start - cells.hi)
            return cells.lo, 0 * time, 0, time, time
        sizes = np.sort(held.elements)[::-1]
        typical = sizes[(sizes * np.arange(1, len(sizes) + 1)).argmax()]
        left, plain, scaled = self.merging.in_place(typical)
        kinds, counts = np.unique(
            np.maximum(typical - held.elements, 0)
            + 1j * held.per_tile(np.minimum(held.depths, self.forest.weight)),
            return_counts=True,
        )
        weights = np.maximum(left[:, None] - kinds.real, kinds.imag) @ counts
        return weights, left, int(np.count_nonzero(sizes >= typical)), plain, scaled

    @cached_property
    def _cells(self) -> Cells:
        return Cells.between(self.end, self.start, _WEIGHT_CELLS)

    @cached_property
    def _step(self) -> Reals:
        return self.merging.phase(self._cells, self._cells, self.tiles)

    @cached_property
    def _second_phase(self) -> Reals:
        weights = self._first_phase[0]
        return self.merging.phase(Cells.at(weights), self._cells, self.tiles)

    @cached_property
    def _moved_first(self) -> Reals:
        """The time of a first working phase that follows an exchange, and the rate for the whole way."""
        excess = self.merging.phase(Cells.at(self.start), self._cells, self.tiles, first=True)
        return excess + self.merging.rate * (self.start - self.end)

    @cached_property
    def _scaling_pass(self) -> float:
        return self.forest.menu(can_scale).least

    @cached_property
    def least_compute(self) -> float:
        """The compute time of any schedule."""
        forest, merging = self.forest, self.merging
        least = self._duties(self.share)
        if forest.depth > 1:
            workers = self.tiles * forest.target.workers
            least = max(least, merging.any.shedding(whole_up((self.start - self.end) / workers)))
            if self.held and forest.dtype.size < WORD_BYTES and (leaves := self.held.out_of_lane):
                least = max(least, merging.chain(leaves, forest.menu(_changes_lane)))
        return float(least)

    def _duties(self, outputs: int) -> float:
        """The time for a tile to do to so many outputs what every output needs."""
        each = whole_up(outputs / self.forest.target.workers)
        return max((float(menu.writing(each)) for menu in self.forest.duties), default=0)

    @cached_property
    def fullest(self) -> tuple[float, float, float]:
        """The inputs of the fullest tile, and its least time for each that it sends and that it merges."""
        forest, held = self.forest, self.held
        if held is None or forest.depth == 1:
            return 0, 1, 1
        return (
            held.elements.max(),
            forest.target.fabric.port_time(forest.value_bytes),
            merging_price(forest, held.stack),
        )

    def _sent_or_merged(self, compute: Reals, ports: Reals) -> Times:
        """Raises the times until the fullest tile can send or merge each of its inputs."""
        elements, sending, merging = self.fullest
        launch = self.forest.target.launch_cycles
        if merging <= sending:
            unsent = elements - ports / sending
            return np.maximum(compute, np.where(unsent > 1e-6, launch + merging * unsent, 0)), ports
        return compute, np.maximum(ports, sending * (elements - (compute - launch) / merging))


def _changes_lane(variant: VertexVariant) -> bool:
    """Whether what the vertex writes can have another place in its word than something that it reads."""
    in_step = variant.kind in (Kind.BINARY, Kind.STRIDED) and variant.src is variant.dst
    grains = variant.source_grain, variant.destination_grain
    return not (in_step and all(grain * variant.src.size % WORD_BYTES == 0 for grain in grains))
