"""The least times of the compute bursts of a whole schedule, as shortest paths over the weight that is left.

The least rate of shedding is charged once, for the whole way, by the first burst whose weight is known
exactly. Times that start from a cell carry only their excess over it.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ....vertices.counting import ceil_div
from ....vertices.specs import Kind
from ....vertices.table import VertexVariant
from ....vertices.tile import WORD_BYTES
from ...support.tables import matrix_product
from .forests import Forest, can_scale
from .holdings import Holdings
from .menus import Menu, Reals, whole_up
from .merging import Cells, Merging

_WEIGHT_CELLS = 110


@dataclass(frozen=True)
class FirstBurst:
    """The outcomes of a first burst on a given layout. After outcome `i`, all values weigh `weights[i]` or
    more, and each of `alike` tiles has at least `left[i]` of that."""

    weights: Reals
    left: Reals
    alike: int
    time: Reals
    scaling_time: Reals
    """The time if the burst applies the scale to every input."""
    scaling_pass: float
    """The shortest pass that can apply it later, or 0 if there is no scale."""

    def followed_by(self, later: Reals) -> Reals:
        """The whole compute time, if the later bursts take a row of times for each outcome."""
        unscaled = self.time[:, None] + np.maximum(later, self.scaling_pass)
        return np.minimum(self.scaling_time[:, None] + later, unscaled) if self.scaling_pass else unscaled


class ComputeBursts:
    """The compute times for one forest. After the last exchange, only `roots` tiles work."""

    def __init__(self, forest: Forest, held: Holdings | None, roots: int) -> None:
        self.forest = forest
        self.held = held
        self.roots = roots
        self.tiles = forest.target.total_tiles
        self.merging = Merging(forest, held)
        self.start = forest.outputs * forest.depth
        self.end = forest.outputs * forest.weight
        self.share = ceil_div(forest.outputs, self.tiles)
        """Some tile finishes so many outputs."""
        self._duties = [Menu(forest, need) for need in forest.needs]
        self.duty_rate = max((menu.writing_rate for menu in self._duties), default=0)
        """The least cycles of a worker for each output."""
        self._later: list[Reals] = []
        self._finishing: dict[int, Reals] = {}

    @cached_property
    def least(self) -> float:
        """The compute time of any schedule."""
        forest, merging = self.forest, self.merging
        times = [self.duties(self.share)]
        if forest.depth > 1:
            times.append(
                merging.any.shedding(whole_up((self.start - self.end) / self.tiles / merging.workers))
            )
        if forest.depth > 1 and forest.weight == 1 and forest.dtype.size < WORD_BYTES:
            if forest.dtype not in forest.partial_types:
                times.append(self._widening_chain())
            if self.held and self.held.misplaced:
                times.append(
                    merging.chain(self.held.misplaced, merging.any, Menu(forest, _moves_within_word))
                )
        return float(max(times))

    def _widening_chain(self) -> float:
        """Only the bottom of a chain reads the input's type alone, and only its top writes no partial."""
        forest, merging = self.forest, self.merging

        def goes_on(variant: VertexVariant) -> bool:
            return variant.src in forest.partial_types or (variant.update and writes_partial(variant))

        def writes_partial(variant: VertexVariant) -> bool:
            return variant.dst in forest.partial_types

        middle, top = Menu(forest, goes_on, writes_partial), Menu(forest, goes_on, forest.writes_result)
        several = merging.chain(forest.depth, middle, Menu(forest, writes_partial), top)
        return min(several, float(merging.last.deepening(forest.depth - 1)))

    def duties(self, outputs: int) -> float:
        """The time for a tile to do to so many outputs what every output needs."""
        each = whole_up(outputs / self.forest.target.workers)
        return max((float(menu.writing(each)) for menu in self._duties), default=0)

    def only(self, outputs: int, moved: bool) -> float:
        """The time of the only burst that works, if some tile finishes so many outputs in it."""
        return max(self.merging.alone(outputs, moved), self.duties(outputs))

    @cached_property
    def cells(self) -> Cells:
        """The weight of all values between two bursts."""
        return Cells.between(self.end, self.start, _WEIGHT_CELLS)

    def first(self, tiles: Any) -> Reals:
        """Per cell of weight left, the time of a first burst on inputs that may lie anywhere on `tiles`."""
        excess = self.merging.burst(Cells.at(self.start), self.cells, tiles, first=True)
        return excess + self.merging.rate * (self.start - self.end)

    @cached_property
    def first_after_moving(self) -> Reals:
        """The same on all tiles."""
        return self.first(self.tiles)

    @cached_property
    def first_in_place(self) -> FirstBurst:
        """A first burst on the given layout, judged by the tiles of a typical size."""
        forest, held = self.forest, self.held
        assert held
        sizes = np.sort(held.elements)[::-1]
        typical = sizes[(sizes * np.arange(1, len(sizes) + 1)).argmax()]
        left, time, scaling_time = self.merging.in_place(typical)
        # A smaller tile is left with less by as much, and no tile with less than a value for each pair.
        fewer = np.maximum(typical - held.elements, 0)
        least = held.per_tile(np.minimum(held.depths, forest.weight))
        # Few tiles differ in these two numbers. A complex number is the quickest way to sort such pairs.
        kinds, counts = np.unique(fewer + 1j * least, return_counts=True)
        weights = matrix_product(counts, np.maximum(left[:, None] - kinds.real, kinds.imag).T)
        scaling_pass = Menu(forest, can_scale).least if forest.scales else 0
        return FirstBurst(weights, left, int((sizes >= typical).sum()), time, scaling_time, scaling_pass)

    @cached_property
    def second(self) -> Reals:
        """From each outcome of `first_in_place` to each cell, the time of the next burst that works."""
        return self._from_outcomes(self.cells, self.tiles, last=False)

    def second_and_last(self, exchanges: int) -> Reals:
        """The same if no burst works after it."""
        tiles = self.roots if exchanges == 1 else self.tiles
        if tiles not in self._finishing:
            self._finishing[tiles] = self._from_outcomes(Cells.at(self.end), tiles, last=True)
        return self._finishing[tiles]

    def _from_outcomes(self, after: Cells, tiles: int, last: bool) -> Reals:
        weights = self.first_in_place.weights
        excess = self.merging.burst(Cells.at(weights), after, tiles, last=last)
        return excess + self.merging.rate * (weights[:, None] - self.end)

    def later(self, bursts: int) -> Reals:
        """Per cell, the excess time of the last so many bursts, of which at least one works."""
        while (known := len(self._later)) < bursts:
            if known == 0 or (known == 1 and self.roots < self.tiles):
                tiles = self.tiles if known else self.roots
                times = self.merging.burst(self.cells, Cells.at(self.end), tiles, last=True)[:, 0]
            else:
                times = self._later[-1]
            self._later.append(
                np.minimum(times, (self._step + self._later[-1]).min(axis=1)) if known else times
            )
        return self._later[bursts - 1]

    @cached_property
    def _step(self) -> Reals:
        return self.merging.burst(self.cells, self.cells, self.tiles)


def _moves_within_word(variant: VertexVariant) -> bool:
    """Whether what the vertex writes can have another place in its word than something that it reads."""
    in_step = variant.kind in (Kind.BINARY, Kind.STRIDED) and variant.src is variant.dst
    grains = variant.source_grain, variant.destination_grain
    return not (in_step and all(grain * variant.src.size % WORD_BYTES == 0 for grain in grains))
