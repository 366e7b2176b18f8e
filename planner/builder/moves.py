"""Exchanges that bring values to other tiles. Only whole words travel, so a run comes with its neighbours.

`fetch` puts runs at places that the caller has chosen, and lists every transfer. `deliver` chooses the
places itself, and adds up the traffic without a list, since many tiles may want the same. For places that
recur at even steps, see `strided`.
"""

import numpy as np

from ...model.target import Target
from ...vertices.counting import round_up
from ..kernels.specs import per_word
from ..layout.ranges import APART, Ranges
from ..schedules.steps import Table
from ..support.intervals import cut_at, overlaps
from ..support.tables import Ints, classes, expand, offsets, total, unique
from .builder import Builder
from .exchanges import ExchangeLoad, Traffic, chip_masks, touches, transfer_table
from .placed import Placed


def fetch(
    builder: Builder, x: Placed, places: Ranges, action: str, factor: int = 1, width: int = 0
) -> tuple[Builder, Ranges]:
    """Adds the exchange that copies columns of `x` to `places` in a new buffer, and returns those places.

    Each column must have the same place in its word at both ends, and runs must not share the words that they
    arrive in. `action`, `factor` and `width` describe the exchange, as in an `ExchangeLoad`.
    """
    places = places.replace(buffer=0)

    def exchange(builder: Builder) -> tuple[Builder, Ranges]:
        builder, inbox = builder.with_buffer(x.dtype)
        into = places.replace(buffer=inbox)
        table = transfers_to(x, into)
        load = ExchangeLoad.listed(table, builder.target, builder.buffers, action, factor, width)
        return builder.then(load), into

    return builder.once(lambda: ("fetch", x.runs.data.tobytes(), places.data.tobytes()), exchange)


def transfers_to(x: Placed, places: Ranges) -> Table:
    """The transfers that bring columns of `x` to their `places`, in the words around them."""
    word = per_word(x.dtype)
    place, run = overlaps(places.lo, places.hi, x.runs.lo, x.runs.hi)
    sent = x.runs.narrowed(run, places.lo[place], places.hi[place])
    into = places.narrowed(place, sent.lo, sent.hi)
    lead = sent.at % word
    return transfer_table(
        src_tile=sent.tile,
        src=sent.buffer,
        src_at=sent.at - lead,
        dst_tile=into.tile,
        dst=into.buffer,
        dst_at=into.at - lead,
        count=round_up(lead + sent.size, word),
    )


def deliver(builder: Builder, x: Placed, wanted: Ranges, action: str | None = None) -> tuple[Builder, Ranges]:
    """Adds the exchange that copies the `wanted` columns of `x` to their tiles, and returns their places.

    Each word is sent once. Without an `action`, it is the copy of the result that closes a program.
    """
    builder, dst = builder.with_buffer(x.dtype)
    target, dtype, results = builder.target, x.dtype, x.runs
    word, tiles = per_word(dtype), target.total_tiles
    results, wanted = _from_nearest(results[np.argsort(results.lo)].joined(in_memory=True), wanted, target)

    # Many tiles may want the same range, so each different one, an order, is made up only once.
    first_wanted, order_of = classes(wanted.lo, wanted.hi)
    orders = wanted[first_wanted]
    order, source = overlaps(orders.lo, orders.hi, results.lo, results.hi)
    parts = results.narrowed(source, orders.lo[order], orders.hi[order])
    first, end = parts.at // word * word, round_up(parts.at + parts.size, word)
    at, size = offsets(order, end - first), total(order, end - first, len(orders))[order_of]
    base = offsets(wanted.tile, size)

    def for_each_tile(of_order: Ints) -> tuple[Ints, Ints]:
        """Pairs every wanted range with the items of its order, which are sorted by order."""
        counts = np.bincount(of_order, minlength=len(orders))
        want, nth = expand(counts[order_of])
        return want, (np.cumsum(counts) - counts)[order_of[want]] + nth

    laid_out = parts.replace(tile=order, buffer=dst, at=at + parts.at - first).joined(in_memory=True)
    pieces = int(np.bincount(laid_out.tile, minlength=len(orders))[order_of].sum())

    def arrived() -> Ranges:
        """There may be millions of these, and most exchanges are only counted."""
        want, item = for_each_tile(laid_out.tile)
        runs = laid_out.replace(lo=laid_out.lo % APART, hi=laid_out.lo % APART + laid_out.size)
        return runs.take(item, tile=wanted.tile[want], at=laid_out.at[item] + base[want])

    # Transfers are one multicast only if their source ranges are equal, so cut at the ends of all parts.
    line = classes(results.tile, results.buffer)[1][source] * (int(end.max()) + 1)
    part, lo, hi = cut_at(line + first, line + end, unique(line + first, line + end))
    _, sends, message = np.unique(lo, return_index=True, return_inverse=True)
    sender, count = parts.tile[part], hi - lo

    def crossing() -> tuple[Ints, Ints, Ints]:
        masks = np.zeros(len(sends), np.int64)
        np.bitwise_or.at(masks, message, chip_masks(target, order_of, wanted.tile, len(orders))[order[part]])
        return sender[sends], masks, count[sends] * dtype.size

    receives = wanted.tile, size * dtype.size, np.bincount(order[part])[order_of]
    traffic = Traffic.of(target, (sender[sends], count[sends] * dtype.size, 1), receives, crossing)

    def transfers() -> Table:
        want, piece = for_each_tile(order[part])
        src_at, shift = lo - line[part], (at - first)[part]
        return transfer_table(
            src_tile=sender[piece], src=parts.buffer[part][piece], src_at=src_at[piece], count=count[piece],
            dst_tile=wanted.tile[want], dst=dst, dst_at=base[want] + (src_at + shift)[piece],
        )  # fmt: skip

    multicast = traffic.messages_received.sum() > len(sends)
    load = ExchangeLoad(
        action=action or ("multicast the result" if multicast else "copy the result"),
        factor=1,
        width=int(total(wanted.tile, wanted.size, tiles).max()),
        held=int(traffic.sent.max()) // dtype.size,
        traffic=traffic,
        sources=touches(parts.tile, parts.buffer, end, tiles),
        destinations=touches(wanted.tile, dst, base + size, tiles),
        transfers=transfers,
        closing=action is None,
    )
    return builder.then(load), Ranges.later(pieces, arrived)


def _from_nearest(results: Ranges, wanted: Ranges, target: Target) -> tuple[Ranges, Ranges]:
    """Numbers the outputs so that each wanted one has a single source: on its own chip, if there is one.

    An output that stays on chip c gets (c + 1) × `APART` added, at both ends.
    """
    single = results.without_repeats()
    if single.size.sum() == results.size.sum():
        return results, wanted

    def on_chip(ranges: Ranges) -> Ranges:
        shift = (ranges.tile // target.tiles + 1) * APART
        return ranges.replace(lo=ranges.lo + shift, hi=ranges.hi + shift)

    local = on_chip(results).without_repeats()
    near = on_chip(wanted).within_any(local)
    far = wanted.without(near.replace(lo=near.lo % APART, hi=near.lo % APART + near.size))
    return Ranges.concat([single, local]), Ranges.concat([far, near])
