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
from ..support.intervals import clusters, cut_at, overlaps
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
    target, dtype = builder.target, x.dtype
    word, tiles = per_word(dtype), target.total_tiles
    runs, wanted = _from_nearest(x.runs[np.argsort(x.runs.lo)].joined(in_memory=True), wanted, target)

    # Think of the words of all runs as laid end to end. Each wanted range is then one stretch of that line,
    # from `begin` to `end`, and arrives as it lies there.
    lead = runs.at % word
    edges = np.append(0, np.cumsum(round_up(lead + runs.size, word)))
    on_line = runs.replace(tile=0, buffer=dst, at=edges[:-1] + lead)
    first, after = _meeting(on_line, wanted)
    begin = on_line.narrowed(first, wanted.lo, wanted.hi).at // word * word
    last = on_line.narrowed(after - 1, wanted.lo, wanted.hi)
    end = round_up(last.at + last.size, word)
    base = offsets(wanted.tile, end - begin)
    gapless = on_line.joined(in_memory=True)

    def arrived() -> Ranges:
        """There may be millions of these, and most exchanges are only counted."""
        want, run = overlaps(wanted.lo, wanted.hi, gapless.lo, gapless.hi)
        parts = gapless.narrowed(run, wanted.lo[want], wanted.hi[want])
        lo, at = parts.lo % APART, parts.at + (base - begin)[want]
        return parts.replace(tile=wanted.tile[want], lo=lo, hi=lo + parts.size, at=at)

    words = runs.replace(lo=edges[:-1], hi=edges[1:], at=runs.at - lead)
    pieces, sends, message = _messages(words, begin, end)
    first_piece, after_piece = pieces.lo.searchsorted(begin), pieces.lo.searchsorted(end)
    sent = pieces.tile[sends], pieces.size[sends] * dtype.size

    def crossing() -> tuple[Ints, Ints, Ints]:
        on_tiles = Ranges.of(len(wanted), tile=wanted.tile, lo=first_piece, hi=after_piece)
        on_chips = on_tiles.replace(tile=wanted.tile // target.tiles * target.tiles).united()
        which, nth = expand(on_chips.size)
        masks = chip_masks(target, message[on_chips.lo[which] + nth], on_chips.tile[which], len(sends))
        return sent[0], masks, sent[1]

    receives = wanted.tile, (end - begin) * dtype.size, after_piece - first_piece
    traffic = Traffic.of(target, (*sent, 1), receives, crossing)

    def transfers() -> Table:
        want, nth = expand(after_piece - first_piece)
        piece = first_piece[want] + nth
        return transfer_table(
            src_tile=pieces.tile[piece],
            src=pieces.buffer[piece],
            src_at=pieces.at[piece],
            dst_tile=wanted.tile[want],
            dst=dst,
            dst_at=(base - begin)[want] + pieces.lo[piece],
            count=pieces.size[piece],
        )

    multicast = traffic.messages_received.sum() > len(sends)
    load = ExchangeLoad(
        action=action or ("multicast the result" if multicast else "copy the result"),
        factor=1,
        width=int(total(wanted.tile, wanted.size, tiles).max()),
        held=int(traffic.sent.max()) // dtype.size,
        traffic=traffic,
        sources=touches(pieces.tile, pieces.buffer, pieces.at + pieces.size, tiles),
        destinations=touches(wanted.tile, dst, base + end - begin, tiles),
        transfers=transfers,
        closing=action is None,
    )
    first, after = _meeting(gapless, wanted)
    return builder.then(load), Ranges.later(int((after - first).sum()), arrived)


def _meeting(runs: Ranges, wanted: Ranges) -> tuple[Ints, Ints]:
    """The first of the sorted, separate `runs` that each wanted range meets, and one past the last."""
    return runs.hi.searchsorted(wanted.lo, "right"), runs.lo.searchsorted(wanted.hi)


def _messages(words: Ranges, begin: Ints, end: Ints) -> tuple[Ranges, Ints, Ints]:
    """Cuts what the stretches from `begin` to `end` have of `words` into the pieces that travel.

    Transfers are one multicast only if their source ranges are equal. So any two pieces have the same memory,
    or none in common. They come with the first piece of each message, and the message of each piece.
    """
    _, lo, hi = clusters(begin, end, touching=True)
    _, lo, hi = cut_at(lo, hi, unique(begin, end, words.lo))
    parts = words.narrowed(words.hi.searchsorted(lo, "right"), lo, hi)

    # Two runs may share a word of memory, which then becomes a piece of its own.
    memory = classes(parts.tile, parts.buffer)[1] * int((parts.at + parts.size).max() + 1) + parts.at
    part, lo, hi = cut_at(memory, memory + parts.size, unique(memory, memory + parts.size))
    to_line = (parts.lo - memory)[part]
    return parts.narrowed(part, lo + to_line, hi + to_line), *classes(lo)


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
