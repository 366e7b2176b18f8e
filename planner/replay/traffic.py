"""Adds up what the transfers of each exchange put on every port and link, and how long that takes.

The planner has the same rule in `exchange/`. It is written out again here, sharing only the routes, so that
a plan's count is held against arithmetic that the search never used.
"""

import numpy as np

from ...exchange.topologies import TOPOLOGIES
from ...model.target import Target
from ..schedules.steps import Table
from .arrays import Flags, Ints, row_keys, sums
from .program import PreparedSchedule


class Traffic:
    """The loads of all steps. `bytes` and `messages` are indexed by direction (out, in), step and tile."""

    def __init__(self, target: Target, steps: int) -> None:
        self.target, chips, topology = target, range(target.chips), TOPOLOGIES[target.topology]
        self._routes = [[topology.route(a, b, len(chips)) for b in chips] for a in chips]
        self.links = tuple(sorted({link for routes in self._routes for route in routes for link in route}))
        self._rates = np.array([target.link_bytes_per_cycle * topology.width(*link) for link in self.links])
        self.bytes, self.messages = np.zeros((2, 2, steps, target.total_tiles), np.int64)
        self.link_bytes = np.zeros((steps, len(self.links)), np.int64)
        self.hops = np.zeros(steps, np.int64)
        self._uses_links = np.zeros((steps, target.total_tiles), bool)

    def add(self, step: int, transfers: Table, program: PreparedSchedule) -> None:
        """Adds the transfers of one schedule. Those with the very same source are one message."""
        src, dst, tiles = transfers["src_tile"], transfers["dst_tile"], self.target.total_tiles
        size = transfers["count"] * program.sizes[transfers["src"]]
        sources = program.memory.address(src, transfers["src"], transfers["src_at"])
        keys = row_keys(sources, transfers["count"])
        first = np.unique(keys, return_index=True)[1]
        for direction, (tile, amount) in enumerate([(src[first], size[first]), (dst, size)]):
            self.bytes[direction, step] += sums(tile, amount, tiles)
            self.messages[direction, step] += np.bincount(tile, minlength=tiles)

        src_chip, dst_chip = src // self.target.tiles, dst // self.target.tiles
        crosses = src_chip != dst_chip
        self._uses_links[step, src[crosses]] = self._uses_links[step, dst[crosses]] = True
        for chip in np.unique(src_chip[crosses]):
            leaving = crosses & (src_chip == chip)
            self._add_to_links(step, int(chip), keys[leaving], dst_chip[leaving], size[leaving])

    def _add_to_links(self, step: int, chip: int, keys: Ints, dst_chip: Ints, size: Ints) -> None:
        """A link carries a message once, however many of its receivers lie beyond."""
        _, first, message = np.unique(keys, return_index=True, return_inverse=True)
        reaches = np.zeros((self.target.chips, len(first)), bool)
        reaches[dst_chip, message] = True
        routes = self._routes[chip]
        for link in {link for route in routes for link in route}:
            carried = reaches[[link in route for route in routes]].any(axis=0)
            self.link_bytes[step, self.links.index(link)] += size[first][carried].sum()
        self.hops[step] = max(self.hops[step], *(len(routes[other]) for other in np.unique(dst_chip)))

    def tile_cycles(self, steps: Flags) -> Ints:
        """How long each tile is busy in each of these steps."""
        target, hops = self.target, self.hops[steps]
        port = np.maximum(
            self.bytes[:, steps].max(axis=0) / target.exchange_bytes_per_cycle,
            self.messages[:, steps].max(axis=0) * target.message_cycles,
        )
        link = (self.link_bytes[steps] / self._rates).max(axis=1, initial=0, keepdims=True)
        moving = np.ceil(np.maximum(port, link * self._uses_links[steps])).astype(np.int64)
        latency = np.where(hops > 0, target.link_cycles + target.hop_cycles * (hops - 1), 0)
        return np.asarray(target.sync_cycles + latency[:, None] + moving)
