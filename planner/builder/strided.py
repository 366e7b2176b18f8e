"""The exchange that fetches a whole value to places that recur at even steps, as the rows of a matrix do.

There may be millions of such places, so their traffic is added up by arithmetic. Only the irregular ones are
listed: those that may lie on two tiles, and those within one word, which may share a multicast.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...model.target import Target
from ...vertices.counting import ceil_div, round_up
from ..kernels.specs import per_word
from ..layout.ranges import Ranges
from ..schedules.steps import Table
from ..support.intervals import cut_at, cut_every, overlaps
from ..support.tables import Column, Ints, Rows, expand, ints, unique
from .builder import Builder
from .exchanges import ExchangeLoad, Traffic, touches
from .moves import transfers_to
from .placed import Placed


class Strided(Rows):
    """A series of `count` places for `size` columns each, on `tile` in `buffer`.

    The first takes the columns from `lo` on, at the address `at`. Each further one lies `pitch` later, which
    is whole words. A schedule lists the places of one `group` together.
    """

    tile = Column()
    buffer = Column()
    lo = Column()
    size = Column()
    at = Column()
    pitch = Column()
    count = Column(1)
    group = Column()

    def places(self, series: Ints, nth: Ints, step: int) -> Ranges:
        """The `nth` place of each of these `series`, where their columns begin `step` apart."""
        lo, at = self.lo[series] + nth * step, self.at[series] + nth * self.pitch[series]
        hi = lo + self.size[series]
        return Ranges.of(len(lo), tile=self.tile[series], lo=lo, hi=hi, buffer=self.buffer[series], at=at)


def fetch_strided(
    builder: Builder, x: Placed, series: Strided, step: int, action: str, factor: int, width: int
) -> tuple[Builder, int]:
    """Adds the exchange that `fetch` would for all places of the `series`. Returns the first new buffer.

    The columns of the places in a series begin `step` apart. Every column of `x` must have exactly one place.
    The `buffer` of a series is the number of its own among the new ones.
    """

    def exchange(builder: Builder) -> tuple[Builder, int]:
        first = len(builder.buffers)
        for _ in range(series.buffer.max() + 1):
            builder, _ = builder.with_buffer(x.dtype)
        target, runs, word = builder.target, x.runs, per_word(x.dtype)
        into = series.replace(buffer=first + series.buffer)

        def transfers() -> Table:
            which, nth = expand(into.count)
            order = np.lexsort((into.lo[which] + nth * step, into.group[which]))
            return transfers_to(x, into.places(which[order], nth[order], step))

        is_regular = (into.count > 1) & (into.at % word + into.size > word)
        irregular = into[~is_regular]
        listed = irregular.places(*expand(irregular.count), step)
        summed = []
        if is_regular.any():
            within_runs, cut = _Lattice(into[is_regular], step).traffic(x, target)
            summed.append(within_runs)
            listed = Ranges.concat([listed, cut])
        traffic = sum(summed, Traffic.listed(transfers_to(x, listed), target, builder.buffers))

        end = round_up(into.at + (into.count - 1) * into.pitch + into.size, word)
        sources = touches(runs.tile, runs.buffer, round_up(runs.at + runs.size, word), target.total_tiles)
        destinations = touches(into.tile, into.buffer, end, target.total_tiles)
        held = int(traffic.sent.max()) // x.dtype.size
        load = ExchangeLoad(action, factor, width, held, traffic, sources, destinations, transfers)
        return builder.then(load), first

    return builder.once(lambda: ("strided", x.runs.data.tobytes(), series.data.tobytes(), step), exchange)


@dataclass(frozen=True, eq=False)
class _Lattice:
    """The columns at which places begin, written in *lines* of `step`, so that a series runs straight down.

    The lines are cut into *slabs* wherever a series begins or ends, so all lines of a slab are alike:

        slab 0    a . b . .      A *post* is the part of a series in one slab.
                  a . b . .      Here a has two posts, and b and c have one each.
        slab 1    a . . c .
    """

    series: Strided
    step: int

    @cached_property
    def _edges(self) -> Ints:
        """The first line of each slab. The last slab is empty and has no end."""
        first = self.series.lo // self.step
        return unique(ints([0]), first, first + self.series.count)

    @cached_property
    def _posts(self) -> tuple[Ints, Ints]:
        """Each post's key, in rising order, and its series. A key is slab × `step` + the place in a line."""
        first, offset = divmod(self.series.lo, self.step)
        series, line, _ = cut_at(first, first + self.series.count, self._edges)
        key = self._edges.searchsorted(line) * self.step + offset[series]
        order = key.argsort(kind="stable")
        return key[order], series[order]

    def _slab(self, line: Ints) -> Ints:
        return self._edges.searchsorted(line, "right") - 1

    def total_before(self, weight: Ints, column: Ints) -> Ints:
        """Per `column`, the sum over all places that begin before it of the `weight` of their series."""
        keys, series = self._posts
        before_post = np.append(0, weight[series].cumsum())
        before_first_post = before_post[keys.searchsorted(np.arange(len(self._edges) + 1) * self.step)]
        per_line = np.diff(before_first_post)
        before_slab = np.append(0, (per_line[:-1] * np.diff(self._edges)).cumsum())
        line, offset = divmod(column, self.step)
        slab = self._slab(line)
        in_line = before_post[keys.searchsorted(slab * self.step + offset)] - before_first_post[slab]
        return ints(before_slab[slab] + (line - self._edges[slab]) * per_line[slab] + in_line)

    def beginning_in(self, lo: Ints, hi: Ints) -> Ranges:
        """The places that begin in these intervals of columns, which must not overlap."""
        keys, series = self._posts
        _, lo, hi = cut_every(lo, hi, self.step)
        line, offset = divmod(lo, self.step)
        key = self._slab(line) * self.step + offset
        first = keys.searchsorted(key)
        interval, nth = expand(keys.searchsorted(key + hi - lo) - first)
        found = series[first[interval] + nth]
        return self.series.places(found, line[interval] - self.series.lo[found] // self.step, self.step)

    def traffic(self, x: Placed, target: Target) -> tuple[Traffic, Ranges]:
        """The traffic of the places that lie within one run of `x`, and the places that do not."""
        series, runs, word = self.series, x.runs[x.runs.lo.argsort()], per_word(x.dtype)

        def bytes_of(places: Strided | Ranges) -> Ints:
            return ints(round_up(places.at % word + places.size, word) * x.dtype.size)

        # Every place is first counted as one transfer, from the run in which it begins.
        size, ends = bytes_of(series), np.append(runs.lo, runs.hi[-1])
        sent = np.diff(self.total_before(size, ends))
        messages = np.diff(self.total_before(np.ones_like(size), ends))

        def crossing() -> tuple[Ints, Ints, Ints]:
            chips = runs.replace(tile=runs.tile // target.tiles, buffer=0).joined()
            which, chip = overlaps(
                series.lo, series.lo + (series.count - 1) * self.step + 1, chips.lo, chips.hi
            )
            first = np.maximum(ceil_div(chips.lo[chip] - series.lo[which], self.step), 0)
            end = np.minimum(ceil_div(chips.hi[chip] - series.lo[which], self.step), series.count[which])
            receivers = np.where(end > first, 1 << series.tile[which] // target.tiles, 0)
            return chips.tile[chip] * target.tiles, receivers, (end - first) * size[which]

        receives = series.tile, size * series.count, series.count
        every = Traffic.of(target, (runs.tile, sent, messages), receives, crossing)

        # Those that reach beyond that run are taken out again.
        near_end = self.beginning_in(np.maximum(runs.hi - series.size.max(), runs.lo), runs.hi)
        run = runs.lo.searchsorted(near_end.lo, "right") - 1
        is_cut = near_end.hi > runs.hi[run]
        cut, sender = near_end[is_cut], runs.tile[run[is_cut]]
        return every - Traffic.of_single(target, sender, cut.tile, bytes_of(cut)), cut
