"""The least time that the exchanges of a schedule keep the busiest ports busy, all added up."""

from typing import Any

import numpy as np

from ....vertices.tile import WORD_BYTES
from .holdings import Holdings, Wants
from .menus import IMPOSSIBLE, Forest, Reals, can_merge
from .merging import Cells
from .prices import operands, price_of

_PAIR_CELLS = 80


class Moving:
    """The port times for one forest. The input is where `held` says, and the result goes as `wants` says."""

    def __init__(self, forest: Forest, held: Holdings, wants: Wants | None) -> None:
        self.forest, self.held, self.wants = forest, held, wants
        self.time, self.tiles = forest.target.fabric.port_time, forest.target.total_tiles
        self.roots = wants.roots if wants else self.tiles
        self.pairs = Cells.between(forest.outputs, held.pairs, _PAIR_CELLS)
        self._inputs, self._bytes = held.all_but_deepest(self.pairs.hi)
        self._later = [np.where(self.pairs.hi == forest.outputs, 0, IMPOSSIBLE)]
        self._steps: dict[int, Reals] = {}

    def gathering(self, exchanges: int, weights: Reals, left: Reals, alike: int, unit: float) -> Reals:
        """Per state before the first exchange, the time if at most `pairs.hi[j]` pairs are left after it.

        In state `i` the values weigh `weights[i]`, each of `alike` tiles has at least `left[i]` of that, and a
        unit of weight takes `unit` bytes.
        """
        forest, held, after = self.forest, self.held, self.pairs.hi
        kept = forest.outputs * forest.depth - self._inputs
        emptied = np.maximum(alike - after, 0)
        moved = np.maximum(weights[:, None] - kept, left[:, None] * emptied) * unit
        ports = np.minimum(after, min(held.tiles, self.roots if exchanges == 1 else self.tiles))
        busiest = np.maximum(np.maximum(moved, self._bytes) / ports, left[:, None] * unit * (emptied > 0))
        first = np.maximum(self.time(busiest), self._senders(held.pairs, after))
        return np.minimum.accumulate(first + self.later(exchanges - 1), axis=1)

    def later(self, exchanges: int) -> Reals:
        """Per cell of pairs, the time in which so many exchanges leave one pair of each output."""
        while len(self._later) <= exchanges:
            step = self._step(self.roots if len(self._later) == 1 else self.tiles)
            self._later.append((step + self._later[-1]).min(axis=1))
        return self._later[exchanges]

    def _step(self, receivers: int) -> Reals:
        """From each cell of pairs to each, the time of one exchange."""
        if receivers not in self._steps:
            before, after = self.pairs.lo[:, None], self.pairs.hi
            values = np.maximum(before - after, 0) / np.minimum(after, receivers)
            time = self.time(np.ceil(values) * self.forest.value_bytes)
            self._steps[receivers] = np.maximum(time, self._senders(before, after))
        return self._steps[receivers]

    def _senders(self, before: Any, after: Reals) -> Reals:
        """Some pair hears from its share of those that empty, and each message is at least a word."""
        messages = np.maximum(np.ceil(before / after) - 1, 0)
        time: Reals = self.time(messages * WORD_BYTES, messages)
        return time

    @property
    def sent_bytes(self) -> float:
        """The least that the tiles with input send between them."""
        return float(self._bytes[0])

    @property
    def received_bytes(self) -> float:
        """The least that all tiles receive: a value for each pair but one, and for each copy but one."""
        copies = self.wants.copies if self.wants else 0
        return self.sent_bytes + copies * min(self.forest.value_bytes, self.forest.out_dtype.size)

    def floor(self, exchanges: int | None) -> float:
        """The time that so many exchanges (`None`: any number) take, whatever is computed between them."""
        least = max(self.sent_bytes / self.held.tiles, self.received_bytes / self.tiles)
        wants = self.wants
        if wants and wants.missing:
            delivered = wants.missing * min(self.forest.value_bytes, self.forest.out_dtype.size)
            least = max(
                least, delivered * _pipelined(wants, exchanges), wants.missing_bytes * (exchanges == 1)
            )
        return float(self.time(max(least, WORD_BYTES), 1)) if least else 0


def _pipelined(wants: Wants, exchanges: int | None) -> float:
    """The port time over that of delivery alone: the first exchange delivers little, and the last gathers little."""
    if exchanges is None or wants.holders < 2:
        return 1
    growth = (wants.senders - 1) / (wants.holders - 1)
    most = wants.holders / (wants.holders - 1) * sum(growth**k for k in range(exchanges))
    return most / (most - 1)


def merging_price(forest: Forest, stack: int) -> float:
    """The least tile cycles for each input that a tile merges with something, if it has `stack` of an output."""
    least = IMPOSSIBLE
    for variant in filter(can_merge, forest.variants):
        price = price_of(variant)
        two = (price.per_column + price.per_row * (not variant.update)) / price.lanes
        rows = min(stack, operands(variant) + variant.update)
        least = min(least, two / min(rows, 2), (two + price.per_row / price.lanes * max(rows - 2, 0)) / rows)
    return least
