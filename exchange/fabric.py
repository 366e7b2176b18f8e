"""The cost of an exchange, from its loads on the tiles' ports and on the links between chips.

    port     = max(bytes / port_bytes_per_cycle, messages × message_cycles), for a tile and a direction
    link     = bytes / (link_bytes_per_cycle × the link's width), for a link and a direction
    latency  = link_cycles + hop_cycles × (hops − 1), or 0 if no transfer leaves its chip
    cycles   = sync_cycles + latency + ceil(the slowest port or link)

The planner costs every exchange here. Every load may be a NumPy array, with an entry for each exchange.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .topologies import TOPOLOGIES

Ints = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Network:
    """The links and routes of a number of chips, as arrays. A link carries one direction."""

    links: tuple[tuple[int, int], ...]
    """Each link's two chips."""
    widths: Ints
    """Per link, how many times `link_bytes_per_cycle` it carries."""
    hops: Ints
    """Per source and destination chip, the links on the route."""
    served: Ints
    """Per source chip and link, a bit mask of the destination chips whose route crosses the link."""


@cache
def _network(topology: str, chips: int) -> Network:
    rule = TOPOLOGIES[topology]
    routes = {(a, b): rule.route(a, b, chips) for a in range(chips) for b in range(chips)}
    links = tuple(sorted({link for route in routes.values() for link in route}))
    hops, served = np.zeros((chips, chips), np.int64), np.zeros((chips, len(links)), np.int64)
    for (a, b), route in routes.items():
        hops[a, b] = len(route)
        served[a, [links.index(link) for link in route]] |= 1 << b
    return Network(links, np.array([rule.width(*link) for link in links], np.int64), hops, served)


@dataclass(frozen=True)
class Fabric:
    """What an exchange's cost depends on in a target. Get one from `Target.fabric`."""

    tiles_per_chip: int
    chips: int
    topology: str
    sync_cycles: int
    port_bytes_per_cycle: float
    message_cycles: float
    link_bytes_per_cycle: float
    link_cycles: int
    hop_cycles: int

    @property
    def network(self) -> Network:
        """The links and routes."""
        return _network(self.topology, self.chips)

    def route(self, source: int, destination: int) -> tuple[tuple[int, int], ...]:
        """The links from one chip to another, in order."""
        return TOPOLOGIES[self.topology].route(source, destination, self.chips)

    def port_time(self, num_bytes: Any, messages: Any = 0) -> Any:
        """The time, not rounded, that one direction of a tile's port is busy."""
        time = num_bytes / self.port_bytes_per_cycle
        return np.maximum(time, messages * self.message_cycles) if self.message_cycles else time

    def latency(self, hops: Any) -> Any:
        """The cycles that an exchange waits if its longest route crosses `hops` links."""
        return (hops > 0) * (self.link_cycles + self.hop_cycles * (hops - 1))

    def cycles(self, num_bytes: Any, messages: Any = 0, link_time: Any = 0, hops: Any = 0) -> Any:
        """The cycles of an exchange, sync included: an int, or an array of them.

        `num_bytes` and `messages` are each the most through any port in one direction; they need not be
        those of the same port. `link_time` and `hops` are as `crossing` gives them.
        """
        time = self.port_time(num_bytes, messages)
        waiting = self.sync_cycles
        if self.chips > 1:
            time, waiting = np.maximum(time, link_time), waiting + self.latency(hops)
        cycles = waiting + np.ceil(time).astype(np.int64)
        return cycles if cycles.ndim else int(cycles)

    def link_time(self, loads: Ints) -> Any:
        """The time, not rounded, of the slowest link. The last axis of `loads` has the bytes on each link."""
        return (loads / (self.link_bytes_per_cycle * self.network.widths)).max(axis=-1, initial=0)

    def link_loads(
        self,
        source: ArrayLike,
        destinations: ArrayLike,
        num_bytes: ArrayLike,
        exchange: ArrayLike = 0,
        exchanges: int = 1,
    ) -> tuple[Ints, Ints]:
        """The bytes on each link of each exchange, and the most links that a transfer of each crosses.

        Message `i` takes `num_bytes[i]` from chip `source[i]` to every chip `c` for which `destinations[i]`
        has the bit `1 << c`. Each link on the way carries it once. To cost many exchanges in one call, let
        `exchange[i]` say which of `exchanges` it belongs to. Loads of messages that travel together add up.
        """
        network, chips = self.network, self.chips
        loads, hops = np.zeros((exchanges, len(network.links)), np.int64), np.zeros(exchanges, np.int64)
        if chips == 1:
            return loads, hops
        given = np.broadcast_arrays(source, destinations, num_bytes, exchange)
        source, destinations, num_bytes, exchange = (np.asarray(each, np.int64).reshape(-1) for each in given)
        # Many messages take the same way, so their bytes are added up before the links are looked at.
        # They often follow one another, which leaves far fewer to sort.
        key = (exchange * chips + source) << chips | destinations
        changes = np.flatnonzero(np.diff(key, prepend=-1))
        ways, way = np.unique(key[changes], return_inverse=True)
        carried = np.bincount(way, np.add.reduceat(num_bytes, changes), len(ways)).astype(np.int64)[:, None]
        (exchange, source), mask = np.divmod(ways >> chips, chips), ways[:, None] % (1 << chips)
        firsts = np.flatnonzero(np.diff(exchange, prepend=-1))
        farthest = (network.hops[source] * (mask >> np.arange(chips) & 1)).max(axis=1)
        loads[exchange[firsts]] = np.add.reduceat((network.served[source] & mask != 0) * carried, firsts)
        hops[exchange[firsts]] = np.maximum.reduceat(farthest, firsts)
        return loads, hops

    def crossing(self, source: ArrayLike, destinations: ArrayLike, num_bytes: ArrayLike) -> tuple[float, int]:
        """The `link_time` and `hops` of one exchange, whose messages are given as for `link_loads`."""
        loads, hops = self.link_loads(source, destinations, num_bytes)
        return float(self.link_time(loads[0])), int(hops[0])
