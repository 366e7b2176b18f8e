"""The least time that the exchanges of a schedule keep the busiest ports busy, all added up."""

from typing import Any

import numpy as np

from ....vertices.tile import WORD_BYTES
from .forests import Forest
from .holdings import Holdings, Wants
from .menus import Reals
from .merging import Cells
from .prices import IMPOSSIBLE

_PAIR_CELLS = 80


class Emptying:
    """The time in which exchanges cut the pairs from up to `most` down to one for each output.

    The last exchange sends to `roots` tiles only.
    """

    def __init__(self, forest: Forest, most: int, roots: int) -> None:
        self.forest, self.roots = forest, roots
        self.cells = Cells.between(forest.outputs, most, _PAIR_CELLS)
        self._times: list[Reals] = [np.where(self.cells.hi == forest.outputs, 0, IMPOSSIBLE)]
        self._step: Reals | None = None

    def times(self, exchanges: int) -> Reals:
        """Per cell of pairs, the time with so many exchanges."""
        before = self.cells.lo[:, None]
        while len(self._times) <= exchanges:
            if len(self._times) == 1:
                self._times.append(self._exchange(before, self.cells.hi[:1], self.roots)[:, 0])
                continue
            if self._step is None:
                self._step = self._exchange(before, self.cells.hi, self.forest.target.total_tiles)
            self._times.append((self._step + self._times[-1]).min(axis=1))
        return self._times[exchanges]

    def _messages(self, before: Any, after: Reals) -> Reals:
        """Some pair hears from its share of those that empty, and each message is at least a word."""
        messages = np.maximum(np.ceil(before / after) - 1, 0)
        time: Reals = self.forest.target.fabric.port_time(messages * WORD_BYTES, messages)
        return time

    def _exchange(self, before: Reals, after: Reals, receivers: int) -> Reals:
        values = np.ceil(np.maximum(before - after, 0) / np.minimum(after, receivers))
        time: Reals = self.forest.target.fabric.port_time(values * self.forest.value_bytes)
        return np.maximum(time, self._messages(before, after))


class Moving:
    """The port times for one forest. The input is where `held` says, and the result goes as `wants` says."""

    def __init__(self, forest: Forest, held: Holdings, wants: Wants | None) -> None:
        self.forest, self.held, self.wants = forest, held, wants
        self.time, self.tiles = forest.target.fabric.port_time, forest.target.total_tiles
        self.emptying = Emptying(forest, held.pairs, wants.roots if wants else self.tiles)
        self._inputs, self._bytes = held.all_but_deepest(self.emptying.cells.hi)
        self.sent_bytes = float(self._bytes[0])
        """The least that the tiles with input send between them."""
        self.received_bytes = self.sent_bytes + (wants.copies if wants else 0) * forest.result_bytes
        """The least that all tiles receive: a value for each pair but one, and for each copy but one."""

    def gathering(self, exchanges: int, weights: Reals, left: Reals, alike: int, unit: float) -> Reals:
        """The time of all exchanges, per state before the first and per cell of the most pairs after it.

        In state `i` the values weigh `weights[i]`, and each of `alike` tiles has at least `left[i]` of that.
        A unit of weight takes `unit` bytes.
        """
        forest, held, emptying = self.forest, self.held, self.emptying
        cells = slice(1 if exchanges == 1 else None)
        after, kept = emptying.cells.hi[cells], forest.outputs * forest.depth - self._inputs[cells]
        emptied = np.maximum(alike - after, 0)  # tiles that keep no pair
        moved = np.maximum(weights[:, None] - kept, left[:, None] * emptied) * unit
        ports = np.minimum(after, min(held.tiles, emptying.roots if exchanges == 1 else self.tiles))
        busiest = np.maximum(
            np.maximum(moved, self._bytes[cells]) / ports, left[:, None] * unit * (emptied > 0)
        )
        first = self.time(busiest)
        times: Reals = np.minimum.accumulate(first + emptying.times(exchanges - 1)[cells], axis=1)
        return times

    def by_weight(self, gathering: Reals, weights: Reals) -> Reals:
        """The same per most weight that the next burst leaves. Every pair has some weight."""
        pairs = self.emptying.cells.hi
        return gathering[:, np.minimum(np.searchsorted(pairs, weights), len(pairs) - 1)]

    def floor(self, exchanges: int | None) -> float:
        """The time that so many exchanges (`None`: any number) take, whatever is computed between them."""
        least, wants = max(self.sent_bytes / self.held.tiles, self.received_bytes / self.tiles), self.wants
        if exchanges == 1:  # some tile finishes its share of the outputs
            least = max(least, -(-self.forest.outputs // self.tiles) * self.held.least_gathered)
        if wants and wants.missing:
            delivered = wants.missing * self.forest.result_bytes * _pipelined(wants, exchanges)
            least = max(least, delivered, wants.missing_bytes if exchanges == 1 else 0)
        emptying = self.emptying.times(exchanges)[-1] if exchanges else 0
        return float(max(emptying, self.time(max(least, WORD_BYTES), 1) if least else 0))


def _pipelined(wants: Wants, exchanges: int | None) -> float:
    """The port time over that of delivery alone. Nothing can be delivered before it has been gathered."""
    if not exchanges or wants.holders < 2:
        return 1
    growth = (wants.senders - 1) / (wants.holders - 1)
    most = wants.holders / (wants.holders - 1) * sum(growth**k for k in range(exchanges))
    return most / (most - 1)
