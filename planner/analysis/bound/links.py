"""The least that the links between chips add to the exchanges of a schedule.

Outputs whose inputs, and whose wanted copies, lie on the same sets of chips form a *pattern*. If only one
exchange crosses links, every chip of a pattern sends straight to the chip that finishes the output, which
fixes the loads. With more crossings only the total distance and the total traffic are known.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...layout.ranges import Ranges
from .holdings import Holdings, cuts_of, stacked, sweep
from .menus import Reals
from .prices import IMPOSSIBLE

_PATTERNS = 32  # the commonest stand for all


@dataclass(frozen=True)
class Crossing:
    """A way to cross: the exchanges that it needs, their latencies, and the least time of all exchanges."""

    exchanges: int
    latency: float
    time: float


NO_CROSSING = Crossing(0, 0, 0)


def crossings(held: Holdings, wanted: Ranges | None) -> list[Crossing]:
    """Every schedule pays at least as much as one of these."""
    if held.forest.target.chips == 1:
        return [NO_CROSSING]
    chips = _Chips(held, wanted)
    return [*chips.once(), *chips.repeatedly()] if chips.distance else [NO_CROSSING]


class _Chips:
    """The layouts as the links see them: each chip is like one tile, and a *share* is like a pair."""

    def __init__(self, held: Holdings, wanted: Ranges | None) -> None:
        self.held, self.forest, self.free = held, held.forest, wanted is None
        self.fabric = fabric = held.forest.target.fabric
        self.pieces = held.pieces.replace(tile=held.pieces.tile // fabric.tiles_per_chip)
        shares, depths = stacked(self.pieces, held.depths)
        wanting = Ranges.of(0)
        if wanted is not None:
            wanting = wanted.replace(tile=wanted.tile // fabric.tiles_per_chip).united()
        self.holds, self.wants, self.counts = _patterns(shares, wanting, fabric.chips)
        self.leaving = int(shares.size.sum()) - held.forest.outputs
        """The shares that have to cross."""
        self.share_bytes = float(held.leaving_bytes(depths).min())
        self.rates = fabric.link_bytes_per_cycle * fabric.network.widths
        self.farthest = (self.holds[:, :, None] * fabric.network.hops).max(axis=1)
        """Per pattern and finishing chip, the links of the longest route."""
        self.distance = int((self.farthest.min(axis=1) if self.free else self.farthest * self.wants).max())

    def once(self) -> Iterator[Crossing]:
        """The ways with one crossing: as the only exchange, and after others."""
        held, all_links = self.held, self.rates.sum()
        pair_bytes = held.leaving_bytes(held.depths)
        # A share is either merged before the crossing, through the ports, or its pairs each cross.
        on_finishing_chips = self.forest.outputs * stacked(self.pieces, None)[1].max()
        spare = max(held.pairs - on_finishing_chips - self.leaving, 0) * pair_bytes.min()
        merging, crossing = self.fabric.port_time(spare / held.tiles), spare / all_links
        traffic = self.leaving * pair_bytes.min() / all_links
        unmerged_bytes = stacked(self.pieces, pair_bytes)[1].min()
        for hops, time_per_byte in self._slowest_links():
            time, latency = time_per_byte * self.share_bytes, self.fabric.latency(hops)
            hidden = np.clip((time - traffic) / max(crossing, 1e-9), 0, 1)  # what idle links can take
            merged = min((1 - hidden) * merging + time, max(time, traffic + crossing))
            yield Crossing(1, latency, max(merged, time_per_byte * unmerged_bytes))
            yield Crossing(2, latency, merged)

    def _slowest_links(self) -> Iterator[tuple[int, float]]:
        """Per limit on a route's links, the slowest link's time if each share sends one byte."""
        network = self.fabric.network
        uses = network.served[:, None, :] >> np.arange(self.fabric.chips)[:, None] & 1  # from, to, link
        if not self.free:
            needed = np.einsum("pd,sdl->psl", self.wants, uses) > 0
            yield (
                self.distance,
                (np.einsum("p,ps,psl->l", self.counts, self.holds, needed) / self.rates).max(),
            )
            return
        loads = np.einsum("p,ps,sdl->pdl", self.counts, self.holds, uses)
        for hops in range(self.distance, network.hops.max() + 1):
            allowed = self.farthest <= hops
            carried = np.where(allowed, loads.sum(axis=2), IMPOSSIBLE).min(axis=1).sum()
            yield hops, carried / self.rates[loads[allowed].any(axis=0)].sum()

    def repeatedly(self) -> Iterator[Crossing]:
        """The ways with several crossings. More of them than links on the way gain nothing."""
        fabric, size = self.fabric, self.forest.result_bytes
        copies = self.counts @ np.maximum(self.wants.sum(axis=1) - 1, 0)
        arriving = self.counts @ (self.wants * (self.farthest > 0))
        inwards = np.bincount([chip for _, chip in fabric.network.links], self.rates)
        time = (self.leaving * self.share_bytes + copies * size) / self.rates.sum()
        for count in range(2, max(2, self.distance) + 1):
            latency = (count - 1) * fabric.latency(1) + fabric.latency(max(1, self.distance - count + 1))
            yield Crossing(count, latency, max(time, (arriving * size / inwards).max()))


def _patterns(holding: Ranges, wanting: Ranges, chips: int) -> tuple[Any, Any, Reals]:
    """Per pattern, whether each chip holds inputs, whether each wants a copy, and the number of outputs."""
    both = Ranges.concat([holding, wanting.replace(tile=wanting.tile + chips)])
    cuts = cuts_of(both.lo, both.hi)
    masks, which = np.unique(
        sweep(cuts, both.lo, both.hi, 2.0**both.tile).astype(np.int64), return_inverse=True
    )
    counts = np.bincount(which, np.diff(cuts)) * 1.0
    common = np.argsort(-counts, kind="stable")[:_PATTERNS]
    bits = masks[common, None] >> np.arange(2 * chips) & 1
    return bits[:, :chips], bits[:, chips:], counts[common]
