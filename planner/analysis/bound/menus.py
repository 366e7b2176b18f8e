"""The least time of a pass that may use only some of a forest's vertices.

A worker may run any list of vertices. Each vertex costs at least the higher of two straight lines, and a list
costs no less than its vertex with the flattest lines would take for the whole job. So the least over the
vertices bounds every list.
"""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ....model.target import Target
from ....vertices.specs import Kind
from ....vertices.table import VertexVariant
from .forests import Forest, Test
from .prices import IMPOSSIBLE, price_of

Reals: TypeAlias = NDArray[np.floating[Any]]
Lines: TypeAlias = tuple[float, float, float, float]
"""The intercept and slope of one line, and of another."""


_WALL = 2.0**60  # the slope of a line that ends what a vertex can do


def whole_up(amount: Any) -> Any:
    """Rounds up, but not a float that is over a whole number only by its own rounding."""
    return np.ceil(amount * (1 - 1e-12))


def shortest_pass(target: Target, variant: VertexVariant) -> int:
    """The least tile cycles of a pass that has this vertex."""
    price = price_of(variant)
    return int(target.pass_cycles(max(1, whole_up(price.base + price.per_column))))


class Menu:
    """The vertices of a forest that pass all `tests`.

    No value has more than `stack` inputs, and a vertex finds no more rows than `rows` says for its kind.
    """

    def __init__(
        self, forest: Forest, *tests: Test, stack: int | None = None, rows: Mapping[Kind, int] | None = None
    ) -> None:
        self.target, weight, stack = forest.target, forest.weight, stack or forest.depth
        writing: list[Lines] = []
        shedding: list[Lines] = []
        deepening: list[Lines] = []
        variants = list(forest.variants)
        for test in tests:
            variants = list(filter(test, variants))
        updates = any(variant.update for variant in variants)
        for variant in variants:
            price, old = price_of(variant), variant.update
            writing.append((price.base + price.per_column, 0, price.base, price.per_column / price.width))
            read = weight if variant.src in forest.partial_types else 1
            found = min(forest.fan_in(variant) - old, rows.get(variant.kind, stack) if rows else stack)
            most = min(stack, read * found + weight * old) - weight  # that one value can shed
            if most <= 0:
                continue
            # A column whose values each shed s takes `column + slope × s`.
            slope = price.per_row / read
            column = price.per_column + slope * (weight * (1 - old) - read)
            full = column + slope * most
            steady = price.base, full / most / price.width
            shedding.append((price.base + column, slope / price.width, *steady) if slope else steady * 2)
            if most == stack - weight:
                deepening.append((price.base + column, slope, 0, 0))
            elif updates:  # further vertices can go on with the same value
                deepening.append((price.base + column, slope, 0, (price.base + full) / most))
            else:
                deepening.append((price.base + column, slope, -_WALL * most, _WALL))
        self._writing, self._shedding, self._deepening = map(_undominated, (writing, shedding, deepening))
        self._least = max(1.0, _lowest(self._writing, 1))
        self.least: float = self._pass(self._least)
        """The cycles of the shortest pass."""
        self.rate = min((lines[1] for lines in shedding), default=0.0)
        """No worker sheds a unit of weight in fewer of its cycles."""
        self.least_start = min((lines[0] for lines in shedding), default=0.0)
        """A worker that sheds anything takes so many cycles more than that."""
        self.steady_rate = min((lines[3] for lines in shedding), default=0.0)
        """The same with what each value costs to write."""
        self.writing_rate = min((lines[3] for lines in writing), default=0.0)
        """No worker writes a value in fewer of its cycles."""

    def writing(self, values: Any) -> Any:
        """Tile cycles if one worker writes so many values."""
        return self._pass(_lowest(self._writing, values))

    def shedding(self, weight: Any) -> Any:
        """Tile cycles if one worker sheds so much weight."""
        return self._pass(self.worker_cycles(weight))

    def worker_cycles(self, weight: Any) -> Any:
        """That worker's own cycles, not rounded. Less `rate` for each unit, they never fall."""
        return _lowest(self._shedding, weight) * (weight > 0)

    def deepening(self, weight: Any) -> Any:
        """Tile cycles if so much weight is shed into a single value."""
        return self._pass(_lowest(self._deepening, weight) * (weight > 0))

    def _pass(self, cycles: Any) -> Any:
        return self.target.pass_cycles(whole_up(np.maximum(cycles, self._least)))


def _undominated(every: list[Lines]) -> list[Lines]:
    kept: list[Lines] = []
    for a, b, c, d in sorted(set(every)):
        if not any(b >= f and c >= g and d >= h for _, f, g, h in kept):
            kept.append((a, b, c, d))
    return kept


def _lowest(every: list[Lines], x: Any) -> Any:
    """The least, over the pairs of lines, of the higher line at `x`."""
    if not isinstance(x, np.ndarray):
        return min((max(a + b * x, c + d * x) for a, b, c, d in every), default=IMPOSSIBLE)
    least = np.full(x.shape, IMPOSSIBLE)
    for a, b, c, d in every:
        np.minimum(least, np.maximum(a + b * x, c + d * x) if d else a + b * x, out=least)
    return least
