"""What the bound needs to know of the two layouts.

A *pair* is a tile and an output of which it holds some inputs; its depth is how many. Everything here is
found by sweeping over intervals of outputs, so the time follows the boxes and not the elements.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ....vertices.specs import COLUMN_BYTES, Kind
from ....vertices.tile import WORD_BYTES
from ...layout.boxes import Boxes
from ...layout.ranges import APART, Ranges
from ...support.intervals import overlaps
from ...support.tables import Ints, starts
from .forests import Forest
from .menus import Reals


def sweep(cuts: Ints, lo: Ints, hi: Ints, amounts: Any = None) -> Reals:
    """Per stretch between two `cuts`, the sum of the amounts (or the number) of the intervals over it."""
    rises, falls = (np.bincount(np.searchsorted(cuts, end), amounts, len(cuts)) for end in (lo, hi))
    return np.cumsum(rises - falls, dtype=float)[:-1]


def cuts_of(*ends: Ints) -> Ints:
    """The different values among `ends`, in order."""
    every: Ints = np.sort(np.concatenate(ends), kind="stable")  # quick on sorted runs
    return every[starts(every)]


def stacked(ranges: Ranges, amounts: Any) -> tuple[Ranges, Reals]:
    """Cuts ranges that overlap on a tile into pieces that do not, with the sum of the amounts over each."""
    lo, hi = ranges.keyed()
    cuts = cuts_of(lo, hi)
    sums = sweep(cuts, lo, hi, amounts)
    tile, lo = np.divmod(cuts[:-1][sums > 0], APART)
    return Ranges.of(len(lo), tile=tile, lo=lo, hi=lo + np.diff(cuts)[sums > 0]), sums[sums > 0]


class Holdings:
    """The pairs of an input layout. Those of `pieces[i]` all have the depth `depths[i]`."""

    def __init__(self, forest: Forest, boxes: Boxes) -> None:
        self.forest, self.boxes = forest, boxes
        self._outputs = boxes.outputs
        self.pieces, self.depths = stacked(self._outputs, boxes.depth)
        self.pairs, self.stack = int(self.pieces.size.sum()), int(self.depths.max())
        self.elements = self.per_tile(self.depths)
        self.tiles = int(np.count_nonzero(self.elements))

    def per_tile(self, amounts: Any) -> Reals:
        """For every tile, the sum over its pairs of an amount that is given for each piece."""
        return np.bincount(self.pieces.tile, self.pieces.size * amounts, self.forest.target.total_tiles) * 1.0

    def leaving_bytes(self, depths: Reals) -> Reals:
        """The least that pairs of these depths send when all that they hold leaves the tile."""
        forest = self.forest
        unfinished = np.minimum(depths * forest.value_bytes, forest.partial_bytes)
        return np.where(depths == forest.depth, np.minimum(unfinished, forest.result_bytes), unfinished)

    @cached_property
    def least_gathered(self) -> float:
        """The least bytes that a tile receives for an output, if every other pair sends straight to it."""
        pieces, leaving = self.pieces, self.leaving_bytes(self.depths)
        return float(
            sweep(cuts_of(pieces.lo, pieces.hi), pieces.lo, pieces.hi, leaving).min() - leaving.max()
        )

    def all_but_deepest(self, pairs: Reals) -> tuple[Reals, Reals]:
        """The inputs, and the leaving bytes, of the pairs that are not among so many of the deepest."""
        depths, counts = self._histogram
        before = np.append(0, np.cumsum(counts))
        inputs, sent = (
            np.interp(self.pairs - pairs, before, np.append(0, np.cumsum(counts * amounts)))
            for amounts in (depths, self.leaving_bytes(depths))
        )
        return inputs, sent

    @cached_property
    def _histogram(self) -> tuple[Reals, Reals]:
        depths, which = np.unique(self.depths, return_inverse=True)
        return depths, np.bincount(which, self.pieces.size) * 1.0

    @cached_property
    def rows_in_place(self) -> dict[Kind, int]:
        """The most inputs of one output that a vertex of each kind can find where they lie.

        A run must be of neighbours, and strided rows lie whole columns apart.
        """
        boxes, column = self.boxes, COLUMN_BYTES // self.forest.dtype.size
        in_step = boxes.q * -(-boxes.r * np.gcd(boxes.sr, column) // column)
        strided = int(stacked(self._outputs, in_step)[1].max())
        return {Kind.CONTINUOUS: self._run, Kind.SINGLE: self._run, Kind.STRIDED: strided}

    @cached_property
    def rows_after_exchange(self) -> dict[Kind, int]:
        """The same once whole words have moved. If no word is all one output's, a run has parts of two."""
        if self._run * self.forest.dtype.size >= WORD_BYTES:
            return {}
        return dict.fromkeys((Kind.CONTINUOUS, Kind.SINGLE), 2 * self._run)

    @cached_property
    def _run(self) -> int:
        """No more inputs of one output than this are neighbours in a tile's memory."""
        boxes = self.boxes
        order = np.argsort(boxes.tile * APART + boxes.at, kind="stable")
        lo, hi = (end[order] for end in self._outputs.keyed())
        if (lo[1:] == hi[:-1] - 1).any():  # a run goes on in the next box
            return self.stack
        return int(np.where(boxes.b == 1, np.where(boxes.a == 1, boxes.depth, boxes.r), 1).max())

    @cached_property
    def misplaced(self) -> int:
        """Inputs of the first output whose place in their word is not its own, wherever it ends up."""
        word = WORD_BYTES // self.forest.dtype.size
        boxes, rows = self.boxes[self.boxes.out == 0], np.arange(word)[:, None]
        counts = np.maximum(boxes.r - rows + word - 1, 0) // word
        by_place = np.bincount(((boxes.at + rows * boxes.sr) % word).ravel(), counts.ravel())
        return int(by_place.sum() - by_place.max())


@dataclass(frozen=True)
class Wants:
    """What an output layout asks for. Each figure is that of the tile for which it is greatest."""

    roots: int
    """So many tiles have a copy of every output between them."""
    outputs: int
    copies: int
    """Over all tiles, the copies beyond the first of each output."""
    missing: int = 0
    """Outputs that the tile wants and does not hold whole."""
    missing_per_tile: Any = 0
    missing_inputs: float = 0
    missing_bytes: float = 0
    """The leaving bytes of the other tiles' pairs for those outputs."""
    holders: int = 1
    """Each output that is `missing` has inputs on at least so many other tiles."""
    senders: int = 1
    """The other tiles that hold input."""


def wants_of(forest: Forest, wanted: Ranges, held: Holdings | None) -> Wants:
    """Sums up the ranges that each tile must end with, which do not overlap on one tile."""
    tiles = forest.target.total_tiles
    sizes = np.bincount(wanted.tile, wanted.size, tiles)
    # Give each output to the range that reaches farthest among those that have begun.
    order = np.lexsort((-wanted.hi, wanted.lo))
    reach = np.maximum.accumulate(wanted.hi[order])
    roots = np.count_nonzero(np.bincount(wanted.tile[order][np.diff(reach, prepend=0) > 0]))
    known = int(roots), int(sizes.max()), int(sizes.sum()) - forest.outputs
    if held is None:
        return Wants(*known)

    pieces, leaving = held.pieces, held.leaving_bytes(held.depths)
    i, j = overlaps(*wanted.keyed(), *pieces.keyed())
    shared = np.minimum(wanted.hi[i], pieces.hi[j]) - np.maximum(wanted.lo[i], pieces.lo[j])

    def own(amounts: Any) -> Reals:
        return np.bincount(wanted.tile[i], shared * amounts[j], tiles) * 1.0

    cuts = cuts_of(pieces.lo, pieces.hi, wanted.lo, wanted.hi)
    first, last = np.searchsorted(cuts, wanted.lo), np.searchsorted(cuts, wanted.hi)
    running = np.append(0, np.cumsum(sweep(cuts, pieces.lo, pieces.hi, leaving) * np.diff(cuts)))
    arriving = np.bincount(wanted.tile, running[last] - running[first], tiles) - own(leaving)
    missing = sizes - own(held.depths == forest.depth)
    neediest = int(missing.argmax())
    mine, holds = wanted.tile == neediest, int(held.elements[neediest] > 0)
    holders = sweep(cuts, pieces.lo, pieces.hi)[sweep(cuts, wanted.lo[mine], wanted.hi[mine]) > 0]
    return Wants(
        *known,
        missing=int(missing[neediest]),
        missing_per_tile=missing,
        missing_inputs=float((sizes * forest.depth - own(held.depths)).max()),
        missing_bytes=float(arriving.max()),
        holders=max(1, int(holders.min()) - holds) if len(holders) else 1,
        senders=max(1, held.tiles - holds),
    )
