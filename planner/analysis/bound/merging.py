"""The least time in which passes, and the bursts that they make up, turn much weight into little.

One argument serves at both levels. If weight falls from `before` to `after`, then some worker sheds its even
share of the difference, and some value is made of `before / after` times its own weight. Each fact takes a
time, and a shortest path over the weight adds up the steps.

The paths run over *cells*, which are ranges of weight, and charge each step from the bottom of one cell to
the top of the next. That would let every step shed a cell's width for nothing. So the least rate of shedding
is charged once for the whole way, and the steps carry only their *excess* over that rate.
"""

from collections.abc import Callable
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from .forests import Forest, can_scale
from .holdings import Holdings
from .menus import Menu, Reals, shortest_pass, whole_up
from .prices import IMPOSSIBLE

_TILE_CELLS = 112
_CHAIN_CELLS = 90


class Cells(NamedTuple):
    """Cell `i` has the whole numbers from `lo[i]` to `hi[i]`."""

    lo: Reals
    hi: Reals

    @classmethod
    def between(cls, least: float, most: float, count: int) -> "Cells":
        """About `count` cells, which are narrowest at both ends and have `least` and `most` alone."""
        octaves = np.log2(most / least)
        # With a whole number of cells in an octave, halving leads from cell to cell and gains no slack.
        step = 1 / max(1, int(count * 0.8 / max(octaves, 0.5)))
        rising = np.floor(least * 2 ** np.arange(0, octaves, step))
        falling = most - np.floor((most - least) * 0.6 ** np.arange(1, count * 0.2))
        hi = np.unique(np.concatenate([rising, falling, [max(least, most - 1), most]]))
        return cls(np.append(least, hi[:-1] + 1), hi)

    @classmethod
    def at(cls, weights: Any) -> "Cells":
        """A cell for each of these weights alone."""
        exact = np.atleast_1d(np.asarray(weights, float))
        return cls(exact, exact)


def shortest(excess: Reals, known: Reals) -> Reals:
    """Lowers `known[i]` to `excess[i, j] + known[j]` until nothing changes."""
    while ((shorter := (excess + known).min(axis=1)) < known - 1e-9).any():
        known = np.minimum(known, shorter)
    return known


class Merging:
    """The times of the compute bursts for one forest. The input is where `held` says, or anywhere."""

    def __init__(self, forest: Forest, held: Holdings | None) -> None:
        self.forest, self.held, self.workers = forest, held, forest.target.workers
        self.any, self.last = Menu(forest), Menu(forest, forest.writes_result)
        self._opening = cache(self._opening_menus)
        self._descent = cache(self._descend)

    def alone(self, outputs: int, moved: bool) -> float:
        """The time for one tile to make `outputs` outputs from their inputs, `moved` there or in place."""
        cells, excess = self._descent(outputs, True, True, moved)
        shed = cells.hi[-1] - cells.hi[0]
        return float(max(excess[-1] + self.any.rate * shed, self.any.shedding(whole_up(shed / self.workers))))

    def burst(
        self, before: Cells, after: Cells, tiles: Any, first: bool = False, last: bool = False
    ) -> Reals:
        """The excess time of a burst on `tiles` tiles, over the rate of all the target's tiles.

        In the `first` burst that works, tiles begin with inputs only; the `last` ends with results only.
        """
        cells, excess = self._descent(1, first, last, True)
        times = excess + self.any.rate * (cells.lo - cells.lo[0])
        times = np.maximum(times, self._doubling * np.log2(cells.lo / cells.lo[0]))

        def deepening(shed: Reals) -> Reals:
            cell = np.minimum(np.searchsorted(cells.hi, shed + cells.lo[0]), len(times) - 1)
            time: Reals = times[cell] + self.any.rate * np.maximum(shed + cells.lo[0] - cells.lo[cell], 0)
            return time

        return self._excess(before, after, self.any, tiles, deepening, self.rate)

    @cached_property
    def rate(self) -> float:
        """The least cycles in which all tiles together shed a unit of weight."""
        return self.any.rate / self.forest.target.total_tiles

    @cached_property
    def _doubling(self) -> float:
        return self._doubling_with(self.any)

    def _doubling_with(self, menu: Menu) -> float:
        """The least time that a chain of passes takes each time that it doubles the weight under a value."""
        weight = self.forest.weight
        lo, hi = Cells.between(1, max(1, self.forest.depth - weight), 200)
        return float((menu.deepening(lo) / np.log2(1 + hi / weight)).min())

    def in_place(self, elements: float) -> tuple[Reals, Reals, Reals]:
        """Weights that a tile with so many inputs may be left with before any exchange, and the times.

        The second time holds if the tile also scales every input.
        """
        forest, held = self.forest, self.held
        assert held is not None
        cells, start = Cells.between(1, elements, _TILE_CELLS), Cells.at(elements)
        later = Menu(forest, stack=held.stack)
        shed = self.any.rate * (elements - cells.hi)

        def one_pass(*tests: Any) -> Reals:
            menu = Menu(forest, forest.reads_input, *tests, stack=held.stack, rows=held.rows_in_place)
            return self._pass(start, cells, menu).ravel()

        one, onward = one_pass(), self._pass(cells, cells, later).T
        several = (onward + shortest(np.maximum(onward, 0), one)).min(axis=1)
        scaling = np.minimum(one_pass(can_scale), several) if forest.scales else several
        return cells.lo, np.minimum(one, several) + shed, scaling + shed

    def chain(self, leaves: int, others: Menu, *each_once: Menu) -> float:
        """The time of passes whose fan-ins multiply to `leaves`: one from each of `each_once`, and `others`.

        Values must weigh 1.
        """
        cells = Cells.between(1, leaves, _CHAIN_CELLS)
        shed = whole_up(cells.lo[:, None] / cells.hi) - 1
        times = shortest(others.deepening(shed), np.where(cells.hi == 1, 0, IMPOSSIBLE))
        times = np.maximum(times, self._doubling_with(others) * np.log2(cells.lo))
        # A worker may run one of those vertices, and an update of the same value, in a single pass.
        can_update = any(each.update for each in self.forest.variants)
        saved = self.forest.target.launch_cycles if can_update else 0
        for menu in each_once:
            times = (menu.deepening(shed) + np.maximum(times - saved, 0)).min(axis=1)
        return float(times[-1])

    def _opening_menus(self, moved: bool) -> tuple[Menu, Menu]:
        """The vertices of a first pass, and those of a first pass that is also the last."""
        forest, held = self.forest, self.held
        rows = {} if held is None else held.rows_after_exchange if moved else held.rows_in_place
        opening = Menu(forest, forest.reads_input, rows=rows)
        finishing = [forest.writes_result, can_scale] if forest.scales else [forest.writes_result]
        return opening, Menu(forest, forest.reads_input, *finishing, rows=rows)

    def _descend(self, values: int, first: bool, last: bool, moved: bool) -> tuple[Cells, Reals]:
        """Cells of weight on one tile, and for each the excess time to merge it into so many values."""
        if not first:
            cells, passes = self._passes(values)
            end = self._pass(cells, Cells.at(cells.lo[0]), self.last)[:, 0] if last else passes[:, 0]
            return cells, shortest(np.maximum(passes, 0), end)
        cells, later = self._descent(values, False, last, True)
        opening, only = self._opening(moved)
        one = self._pass(cells, Cells.at(cells.lo[0]), only if last else opening)[:, 0]
        if last:  # one worker makes each value, so some worker makes its share of whole outputs
            each = (self.forest.depth - self.forest.weight) * -(-values // self.workers)
            whole = only.shedding(each) - self.any.rate * (cells.hi[-1] - cells.hi[0])
            one[-1] = max(one[-1], whole)
        times = np.minimum(one, (self._pass(cells, cells, opening) + later).min(axis=1))
        if moved and self.held and self.held.rows_after_exchange:
            # Fills can first overwrite the other outputs' halves of the words, and so make long runs.
            fills = (shortest_pass(self.forest.target, fill) for fill in self.forest.fills)
            times = np.minimum(times, later + min(fills, default=IMPOSSIBLE))
        return cells, times

    def _passes(self, values: int) -> tuple[Cells, Reals]:
        cells = Cells.between(values * self.forest.weight, values * self.forest.depth, _TILE_CELLS)
        return cells, self._pass(cells, cells, self.any)

    def _pass(self, before: Cells, after: Cells, menu: Menu) -> Reals:
        """The excess time of one pass on one tile."""
        return self._excess(before, after, menu, 1, menu.deepening, self.any.rate)

    def _excess(
        self,
        before: Cells,
        after: Cells,
        menu: Menu,
        tiles: Any,
        deepening: Callable[[Reals], Reals],
        rate: float,
    ) -> Reals:
        """From each cell to each, the least by which a step takes longer than `rate` for each unit shed."""
        target, weight, workers = self.forest.target, self.forest.weight, tiles * self.workers
        lo, hi = before.lo[:, None], before.hi[:, None]
        share = np.maximum(whole_up((lo - after.hi) / workers), 0)
        worker = menu.worker_cycles(share)
        deepest = np.maximum(whole_up(lo * weight / after.hi) - weight, 0)
        time = np.maximum(target.pass_cycles(whole_up(worker)), deepening(deepest))
        excess = np.maximum(
            time - rate * np.maximum(hi - after.lo, 0),
            target.pass_cycles(worker) - rate * workers * share,
        )
        return np.where(after.lo > hi, IMPOSSIBLE, excess)
