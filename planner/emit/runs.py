"""Ways to cut a table's rows into runs, each of which one inner loop can produce.

Sorted by sender, say, six transfers may differ only by a constant step in each column. They are one run,
and a loop of six trips stands for them. `candidate_runs` tries many sort orders and proposes the best cuts.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, permutations

import numpy as np
from numpy.typing import NDArray

from ..support.tables import Ints, classes, offsets, starts

Columns = dict[str, Ints]

_LEAST_TRIPS = 1.75  # on average; shorter runs are mostly chance
_MOST_TILES = 1 << 17  # a column with a wider range holds addresses
_LARGE = 200_000  # rows from which sorting is so slow that a good cut in the given order is taken at once


@dataclass(frozen=True, eq=False)
class Runs:
    """Sorted rows, as a matrix with one line per column, and the row at which each run starts."""

    values: Ints
    starts: Ints

    @cached_property
    def lengths(self) -> Ints:
        """The rows in each run."""
        return np.diff(self.starts, append=self.values.shape[1])

    @cached_property
    def position(self) -> Ints:
        """Each row's place in its run."""
        place: Ints = np.arange(self.values.shape[1]) - self.spread(self.starts)
        return place

    def spread(self, per_run: Ints) -> Ints:
        """For each row, its run's value."""
        return np.repeat(per_run, self.lengths)

    def steps(self, column: Ints, short: int = 1) -> Ints:
        """The change from each run's first row to its second; for runs of up to `short` rows, the median."""
        long = self.lengths > short
        steps: Ints = np.take(column, self.starts + 1, mode="clip") - column[self.starts]
        steps[~long] = np.sort(steps[long])[long.sum() // 2] if long.any() else 0
        return steps


def candidate_runs(columns: Columns, places: list[str], most: int) -> Iterator[Runs]:
    """Up to `most` different cuts, the most promising first. `places` name the columns that are addresses."""
    rows = len(next(iter(columns.values())))
    found: dict[tuple[int, int], tuple[Ints, Ints]] = {}  # orders and starts, which are smaller than `Runs`
    tried: set[int] = set()
    for keys in _sort_keys(columns, places) if rows > 1 else ():
        order = _order(keys) if keys else np.arange(rows)
        if (digest := hash(order.tobytes())) in tried:  # a clash only spoils the choice
            continue
        tried.add(digest)
        for numbers, cut in _useful_cuts(_in_order(columns, order)):
            found.setdefault((numbers, len(cut)), (order, cut))
        found = dict(sorted(found.items(), key=lambda item: item[0])[:most])
        if rows > _LARGE and found and min(found)[0] < rows // 4:
            break
    for (numbers, _), (order, cut) in found.items():
        if numbers <= 4 * min(found)[0] + 100:
            yield Runs(_in_order(columns, order), cut)


def runs_of_equal(columns: Columns, keys: list[str]) -> Runs:
    """The rows sorted by `keys`, with a run for each value of the first key."""
    order = _order([columns[key] for key in keys])
    return Runs(_in_order(columns, order), np.flatnonzero(starts(columns[keys[0]][order])))


def _in_order(columns: Columns, order: Ints) -> Ints:
    """The rows in this order, as a matrix with one line per column."""
    values = np.empty((len(columns), len(order)), np.int64)
    for line, column in zip(values, columns.values(), strict=True):
        line[:] = column[order]
    return values


def ranked(tiles: Ints) -> tuple[Ints, Ints]:
    """The different tiles in rising order, and each row's place among them."""
    is_used = np.bincount(tiles) > 0
    return np.flatnonzero(is_used), (np.cumsum(is_used) - 1)[tiles]


def _order(keys: Sequence[NDArray[np.integer]]) -> Ints:
    """The rows in the order of their keys. Keys that fit into one number are far quicker to sort."""
    packed, room = np.zeros(len(keys[0]), np.int64), 1
    for key in keys:
        least, most = int(key.min()), int(key.max())
        room *= most - least + 1
        if room >= 1 << 62:
            return np.lexsort(keys[::-1])
        if most > least:
            packed *= most - least + 1
            packed += key - least
    return np.argsort(packed, kind="stable")


def period(values: Ints) -> int:
    """The least shift, of half the length at most, under which `values` repeat; else their length."""
    values = (values - values.min()).astype(np.min_scalar_type(np.ptp(values))) if len(values) else values
    data, size = values.tobytes(), values.itemsize
    # If there is such a shift, it is the first place at which the first half of the values shows again.
    half = data[: (len(values) + 1) // 2 * size]
    at = data.find(half, size)
    while at > 0 and at % size:
        at = data.find(half, at + 1)
    return at // size if at > 0 and data[at:] == data[:-at] else len(values)


def alike(*keys: Ints) -> list[Ints]:
    """The rows of each different combination of the keys, in the order in which those first appear."""
    if not len(keys[0]):
        return []
    if not any(np.ptp(key) for key in keys):
        return [np.arange(len(keys[0]))]
    first, number = classes(*keys)
    parts = np.split(np.argsort(number, kind="stable"), np.cumsum(np.bincount(number))[:-1])
    return [parts[n] for n in np.argsort(first)]


def ordinals(owner: Ints) -> Ints:
    """For each row, how many earlier ones have its owner."""
    return offsets(owner, np.ones(len(owner), np.int64))


def _sort_keys(columns: Columns, places: list[str]) -> Iterator[list[NDArray[np.integer]]]:
    """The given order; then by sizes or not, and by any two places first; then by a tile's phase."""
    small = {
        name: (column - column.min()).astype(np.min_scalar_type(np.ptp(column)))
        for name, column in columns.items()
    }
    sizes = [column for name, column in small.items() if name not in places]
    yield []
    for first in permutations(places, min(2, len(places))):
        keys = [small[name] for name in (*first, *(name for name in places if name not in first))]
        yield [*keys, *sizes]
        if sizes:
            yield [*sizes, *keys]
    if len(places) > 1 and np.ptp(columns[places[0]]) < _MOST_TILES:
        # Tiles that hold the same part of different images, say, lie a period apart and do the same.
        tile, at = columns[places[0]], columns[places[1]]
        phase = period(np.bincount(tile - tile.min(), at - at.min() + 1).astype(np.int64))
        if 1 < phase <= np.ptp(tile):
            rest = [small[name] for name in places[2:]]
            yield [*sizes, tile % phase, small[places[1]], small[places[0]], *rest]


def _useful_cuts(values: Ints) -> list[tuple[int, Ints]]:
    """For each cut whose runs are long enough, the numbers that it leaves and the starts of its runs."""
    useful = (runs for runs in _cuts(values) if len(runs.starts) * _LEAST_TRIPS <= values.shape[1])
    return [(_numbers_left(runs), runs.starts) for runs in useful]


def _cuts(values: Ints) -> Iterator[Runs]:
    """Runs that all have the commonest step; and runs that each have their own."""
    # The columns may be long, so the steps of only one are held at a time.
    opens = np.zeros(values.shape[1] - 1, bool)
    opens[0] = True
    for steps in map(np.diff, values):
        opens[1:] |= steps[1:] != steps[:-1]
    first = np.flatnonzero(opens)
    repeats = np.diff(first, append=len(opens))
    weights = np.cumprod(np.full(len(values), 1_000_003))
    mixed = np.diff(weights @ values)[first]  # a clash only spoils the choice
    kind = np.searchsorted(np.sort(mixed), mixed)
    commonest = first[np.bincount(kind, repeats)[kind].argmax()]
    usual = np.ones(len(opens), bool)
    for steps in map(np.diff, values):
        usual &= steps == steps[commonest]
    yield Runs(values, np.flatnonzero(np.append(True, ~usual)))
    joined = usual | np.repeat(repeats > 1, repeats)
    joined[1:] &= ~(opens[1:] & joined[:-1])  # a row ends one run or starts the next, not both
    if (joined != usual).any():
        yield Runs(values, np.flatnonzero(np.append(True, ~joined)))


def _numbers_left(runs: Runs) -> int:
    """How many numbers it would take to list the runs."""
    long = runs.starts[runs.lengths > 1]
    firsts = (line[runs.starts] for line in runs.values)
    steps = (line[long + 1] - line[long] for line in runs.values)
    varying = sum(bool((outer != outer[:1]).any()) for outer in chain([runs.lengths], firsts, steps))
    return len(runs.starts) * varying
