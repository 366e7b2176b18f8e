"""An exchange as sums per tile and link: enough to count its cycles and bytes without listing transfers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ...model.target import Target
from ...vertices.counting import Count
from ...vertices.dtypes import DType
from ..schedules.steps import TRANSFER, Table
from ..support.tables import Ints, classes, highest, ints, total

Touches = list[tuple[int, Ints]]
"""Buffers, each with one past its highest element that a step uses on every tile."""


def touches(tile: Ints, buffer: Count, end: Ints, tiles: int) -> Touches:
    """The extents of the buffers that these places are in."""
    if not np.ndim(buffer):
        return [(int(buffer), highest(tile, end, tiles))]
    used = np.bincount(buffer) > 0
    extents = highest((used.cumsum() - 1)[buffer] * tiles + tile, end, int(used.sum()) * tiles)
    return list(zip(np.flatnonzero(used).tolist(), extents.reshape(-1, tiles), strict=True))


def transfer_table(**columns: Count) -> Table:
    """Transfers with these columns."""
    table = np.empty(len(columns["count"]), TRANSFER)
    for name, values in columns.items():
        table[name] = values
    return table


def chip_masks(target: Target, message: Ints, receiver: Ints, messages: int) -> Ints:
    """Per message, a bit for each chip that has one of its receiving tiles."""
    masks = np.zeros(messages, np.int64)
    np.bitwise_or.at(masks, message, 1 << receiver // target.tiles)
    return masks


@dataclass(frozen=True, eq=False)
class Traffic:
    """Bytes and messages through each tile's port, bytes on each link, and the links of the longest route."""

    sent: Ints
    received: Ints
    messages_sent: Ints
    messages_received: Ints
    links: Ints
    hops: int

    @classmethod
    def of(
        cls,
        target: Target,
        sends: tuple[Ints, Count, Count],
        receives: tuple[Ints, Count, Count],
        crossing: Callable[[], tuple[Ints, Ints, Count]],
    ) -> "Traffic":
        """From the (tile, bytes, messages) of both ends, where a multicast is sent once.

        `crossing` gives the (tile, `chip_masks`, bytes) of what is sent. Only several chips need it.
        """
        sent, messages_sent = (total(sends[0], load, target.total_tiles) for load in sends[1:])
        received, messages_received = (total(receives[0], load, target.total_tiles) for load in receives[1:])
        links, hops = np.zeros((1, len(target.fabric.network.links)), np.int64), ints([0])
        if target.chips > 1 and len(sends[0]):
            tile, chips, size = crossing()
            links, hops = target.fabric.link_loads(tile // target.tiles, chips, size)
        return cls(sent, received, messages_sent, messages_received, links[0], int(hops[0]))

    @classmethod
    def listed(cls, table: Table, target: Target, buffers: Sequence[DType]) -> "Traffic":
        """The traffic of the transfers in `table`. Those of the same source range are one multicast."""
        size = table["count"] * ints([dtype.size for dtype in buffers])[table["src"]]
        first, message = classes(table["src_tile"], table["src"], table["src_at"], table["count"])
        sender = table["src_tile"][first]

        def crossing() -> tuple[Ints, Ints, Count]:
            return sender, chip_masks(target, message, table["dst_tile"], len(first)), size[first]

        return cls.of(target, (sender, size[first], 1), (table["dst_tile"], size, 1), crossing)

    @classmethod
    def of_single(cls, target: Target, sender: Ints, receiver: Ints, size: Count) -> "Traffic":
        """The traffic of transfers of `size` bytes, of which none is part of a multicast."""

        def crossing() -> tuple[Ints, Ints, Count]:
            return sender, 1 << receiver // target.tiles, size

        return cls.of(target, (sender, size, 1), (receiver, size, 1), crossing)

    def __sub__(self, other: "Traffic") -> "Traffic":
        """The traffic without a part of it that is to be counted in another way. The longest route stays."""
        return Traffic(
            self.sent - other.sent,
            self.received - other.received,
            self.messages_sent - other.messages_sent,
            self.messages_received - other.messages_received,
            self.links - other.links,
            self.hops,
        )

    def __add__(self, other: "Traffic") -> "Traffic":
        return Traffic(
            self.sent + other.sent,
            self.received + other.received,
            self.messages_sent + other.messages_sent,
            self.messages_received + other.messages_received,
            self.links + other.links,
            max(self.hops, other.hops),
        )

    def cycles(self, target: Target) -> int:
        """The cycles of an exchange with this traffic, its sync included."""
        most = max(self.sent.max(), self.received.max())
        messages = max(self.messages_sent.max(), self.messages_received.max())
        return int(target.fabric.cycles(most, messages, target.fabric.link_time(self.links), self.hops))


@dataclass(frozen=True, eq=False)
class ExchangeLoad:
    """An exchange. Its transfers are listed only on request, since there may be millions.

    `action` says in plain words what it is for. On the fullest tile, it brings together `factor` values of
    each of `width` outputs, and `held` values were there before it.
    """

    action: str
    factor: int
    width: int
    held: int
    traffic: Traffic
    sources: Touches
    destinations: Touches
    transfers: Callable[[], Table]
    closing: bool = False  # whether it only copies finished results
    bands_per_tile: int = 1  # the most tasks for the same outputs that share a tile
    parts: tuple["ExchangeLoad", ...] = ()  # the exchanges that were put together, if it is several

    @property
    def touches(self) -> Touches:
        """The buffers read and written."""
        return self.sources + self.destinations

    @property
    def reads(self) -> set[int]:
        """The buffers that it sends from."""
        return {buffer for buffer, _ in self.sources}

    @property
    def writes(self) -> set[int]:
        """The buffers that it fills."""
        return {buffer for buffer, _ in self.destinations}

    @property
    def fan_in(self) -> int:
        """The most values of one output that a tile gathers, in all its tasks."""
        return self.factor * self.bands_per_tile

    @property
    def sent(self) -> Ints:
        """Bytes that each tile sends."""
        return self.traffic.sent

    @property
    def received(self) -> Ints:
        """Bytes that each tile receives."""
        return self.traffic.received

    @property
    def messages(self) -> Ints:
        """Messages that each tile sends or receives, and so has code for."""
        return self.traffic.messages_sent + self.traffic.messages_received

    @property
    def tiles(self) -> int:
        """Tiles that receive."""
        return int(np.count_nonzero(self.received))

    @classmethod
    def listed(
        cls,
        table: Table,
        target: Target,
        buffers: Sequence[DType],
        action: str,
        factor: int = 1,
        width: int = 0,
    ) -> "ExchangeLoad":
        """The exchange of the transfers in `table`. Those of the same source range are one multicast."""
        traffic = Traffic.listed(table, target, buffers)
        sources, destinations = (
            touches(table[f"{end}_tile"], table[end], table[f"{end}_at"] + table["count"], target.total_tiles)
            for end in ("src", "dst")
        )
        held = int(traffic.sent.max()) // min(buffers[buffer].size for buffer, _ in sources)
        return cls(action, factor, width, held, traffic, sources, destinations, lambda: table)

    @staticmethod
    def together(loads: Sequence["ExchangeLoad"]) -> "ExchangeLoad":
        """Exchanges of different data, as one."""
        if len(loads) == 1:
            return loads[0]
        return ExchangeLoad(
            "; ".join(dict.fromkeys(load.action for load in loads if load.action)),
            factor=max(load.factor for load in loads),
            width=max(load.width for load in loads),
            held=max(load.held for load in loads),
            traffic=sum((load.traffic for load in loads[1:]), loads[0].traffic),
            sources=[touch for load in loads for touch in load.sources],
            destinations=[touch for load in loads for touch in load.destinations],
            transfers=lambda: np.concatenate([load.transfers() for load in loads]),
            closing=all(load.closing for load in loads),
            bands_per_tile=max(load.bands_per_tile for load in loads),
            parts=tuple(part for load in loads for part in load.parts or [load]),
        )
