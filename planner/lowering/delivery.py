"""The exchange that copies finished results to the tiles that want them."""

import numpy as np

from ...model.target import Target
from ...vertices.counting import round_up
from ...vertices.dtypes import DType
from ..kernels.calls import new_buffer
from ..kernels.specs import per_word
from ..layout.ranges import APART, Ranges
from ..schedules.steps import Table
from ..support.intervals import cut_at, overlaps
from ..support.tables import Ints, classes, expand, offsets, total, unique
from .loads import ExchangeLoad, Traffic, chip_masks, touches, transfer_table


def deliver(
    results: Ranges, wanted: Ranges, dtype: DType, buffers: list[DType], target: Target
) -> tuple[ExchangeLoad, Ranges]:
    """The exchange, and where it leaves the `wanted` outputs. Whole words travel, and each is sent once."""
    word, dst, tiles = per_word(dtype), new_buffer(buffers, dtype), target.total_tiles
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
    want, item = for_each_tile(laid_out.tile)
    arrived = laid_out[item].replace(tile=wanted.tile[want], at=laid_out.at[item] + base[want])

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

    move = ExchangeLoad(
        action="multicast the result" if traffic.messages_received.sum() > len(sends) else "copy the result",
        factor=1,
        width=int(total(wanted.tile, wanted.size, tiles).max()),
        held=int(traffic.sent.max()) // dtype.size,
        traffic=traffic,
        touches=touches(parts.tile, parts.buffer, end, tiles) + touches(wanted.tile, dst, base + size, tiles),
        transfers=transfers,
        closing=True,
    )
    return move, arrived.replace(lo=arrived.lo % APART, hi=arrived.lo % APART + arrived.size)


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
