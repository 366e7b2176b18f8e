"""The ways in which a tensor's elements may lie while a leg of a course works on them.

    given    │a a a│a b b│b b c│c c c│      as the layout has them
    halo     │a a a a│a a a a b b b b│…     each tile has all of every set that it was given a part of
    whole    │a a a a│b b b b│c c c c│      any placement that splits no set
    split    │a b c│a b c│a b c│a b c│      any other

The last two are told apart further by their *load*, the elements of the fullest tile, in ranges.
Split placements also differ in the mean depth of their pairs: deep ones take more moving and less merging.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ....model.target import Target
from ....vertices.counting import ceil_div
from .holdings import Holdings, cuts_of, sweep
from .menus import Reals

UNMOVED, GIVEN, HALO = range(3)
"""The first placements of an input with a layout. It is `UNMOVED` until the first exchange."""

_GROWTH = 1.4  # from one range of loads to the next
_RANGES = 8
_DEEPENINGS = (3, 12)  # the ends of the ranges of depth, as multiples of the deepest given pair


@dataclass(frozen=True)
class Placement:
    """The fullest tile has from `least` to `most` elements, and some set lies on `holders` tiles or more."""

    least: float
    most: float
    holders: float
    pairs: float | None = None
    """The sets of which the fullest tile has a part, if that is known."""
    fetched: float = 0
    """The elements that some tile receives on the way from the given layout."""


class Placements:
    """Every placement of `sets` sets of `depth` elements is one of these. `held` is the given layout."""

    def __init__(self, target: Target, sets: int, depth: int, held: Holdings | None) -> None:
        self.has_layout = held is not None
        every = [*(_of_layout(held, depth) if held else ()), *_moved(target, sets, depth, held)]
        self.least: Reals = np.array([one.least for one in every], float)
        self.holders: Reals = np.array([one.holders for one in every], float)
        self.is_split: NDArray[np.bool_] = self.holders > 1
        self.knows_pairs: NDArray[np.bool_] = np.array([one.pairs is not None for one in every])
        self.pairs: Reals = np.array([one.pairs or one.least / depth for one in every], float)
        most = np.array([one.most for one in every], float)
        growth = np.maximum(self.least - most[:, None], 0)
        self.moved: Reals = np.maximum(growth, growth.T)
        """From each placement to each, the elements that some tile sends or receives."""
        self.exchanges: Reals = 1 - np.eye(len(every))
        """From each placement to each, whether it takes an exchange."""
        if held:
            fetched = np.array([one.fetched for one in every], float)
            self.moved[:HALO] = np.maximum(self.moved[:HALO], fetched)
            self.moved[HALO:, GIVEN] = np.maximum(self.moved[HALO:, GIVEN], fetched[HALO:])
            self.moved[HALO, GIVEN] = 0
            self.exchanges[HALO, GIVEN] = 0
            # From a halo, a tile may drop elements as well as send them.
            self.moved[HALO] = np.minimum(self.moved[HALO], growth[HALO])
            self.moved[HALO + 1 :, HALO] = growth[HALO + 1 :, HALO]


def _of_layout(held: Holdings, depth: int) -> list[Placement]:
    pairs = held.per_tile(1)
    halo = float(pairs.max()) * depth
    fetched = float((pairs * depth - held.elements).max())
    given = _given(held, depth)
    return [given, given, Placement(halo, halo, 1, halo / depth, fetched)]


def _given(held: Holdings, depth: int) -> Placement:
    """The layout, judged by its fullest tile. If any tile has a split set, only such tiles count.

    A tile with whole sets alone could go on with its work while the others merge their partials.
    """
    pieces = held.pieces
    has_split_set = held.per_tile(held.depths < depth) > 0
    tile = int(np.where(has_split_set == has_split_set.any(), held.elements, 0).argmax())
    cuts, its = cuts_of(pieces.lo, pieces.hi), pieces[pieces.tile == tile]
    holders = sweep(cuts, pieces.lo, pieces.hi)[sweep(cuts, its.lo, its.hi) > 0].max()
    return Placement(held.elements[tile], held.elements.max(), holders, float(its.size.sum()))


def _moved(target: Target, sets: int, depth: int, held: Holdings | None) -> list[Placement]:
    even = ceil_div(sets * depth, target.total_tiles)
    share = ceil_div(sets, target.total_tiles)
    found = []
    for least, most in _ranges(share):
        fetched: float = least * (depth - held.stack) if held else 0
        found.append(Placement(least * depth, most * depth, 1, least, fetched))
    for shallowest, deepest in _mean_depths(depth, held):
        # Of each pair, no more elements have stayed where they were than the deepest given pair has.
        fetched = max(1 - held.stack / shallowest, 0) * sets * depth / target.total_tiles if held else 0
        for least, most in _ranges(even):
            found.append(Placement(least, most, max(2, depth / min(most, deepest)), fetched=fetched))
    return found


def _mean_depths(depth: int, held: Holdings | None) -> list[tuple[float, float]]:
    """Ranges that cover the mean depth of the pairs of any split placement."""
    ends = [held.stack * times for times in _DEEPENINGS if 2 * held.stack * times < depth] if held else []
    return list(zip([1, *ends], [*ends, depth], strict=True)) if depth > 1 else []


def _ranges(least: int) -> list[tuple[int, float]]:
    """Ranges that cover all whole numbers from `least` on."""
    starts = sorted({math.ceil(least * _GROWTH**step) for step in range(_RANGES)})
    return list(zip(starts, [*(start - 1 for start in starts[1:]), math.inf], strict=True))
