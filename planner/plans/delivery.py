"""The exchange that copies finished results to the tiles that want them."""

import numpy as np

from ...vertices.counting import round_up
from ...vertices.dtypes import DType
from ..kernels.passes import new_buffer
from ..kernels.recipes import per_word
from ..layout.ranges import Ranges
from ..layout.tables import classes, cut_at, offsets, overlaps, total
from ..schedules.schedule import Table
from .gathers import transfer_table
from .program import Move, touches


def deliver(
    results: Ranges, wanted: Ranges, dtype: DType, buffers: list[DType], tiles: int
) -> tuple[Move, Ranges]:
    """The move, and where it leaves the `wanted` outputs. Whole words travel, each sent once to all who want it."""
    word, dst = per_word(dtype), new_buffer(buffers, dtype)
    results = results[np.argsort(results.lo)].joined(in_memory=True)
    need, source = overlaps(wanted.lo, wanted.hi, results.lo, results.hi)
    parts, tile = results.narrowed(source, wanted.lo[need], wanted.hi[need]), wanted.tile[need]
    first, end = parts.at // word * word, round_up(parts.at + parts.size, word)
    at = offsets(tile, end - first)
    arrived = parts.replace(tile=tile, buffer=dst, at=at + parts.at - first)

    # Transfers are one multicast only if their source ranges are equal, so cut at every range's ends.
    line = classes(results.tile, results.buffer)[1][source] * (int(end.max()) + 1)
    cuts = np.union1d(line + first, line + end)
    begin, stop = np.searchsorted(cuts, line + first), np.searchsorted(cuts, line + end)
    wanted_by = np.cumsum(total(begin, 1, len(cuts)) - total(stop, 1, len(cuts)))[:-1]
    sender = np.zeros(len(cuts), np.int64)
    sender[begin] = parts.tile + 1
    sender = sender[np.maximum.accumulate(np.where(sender, np.arange(len(cuts)), 0))][:-1][wanted_by > 0] - 1
    sent = total(sender, np.diff(cuts)[wanted_by > 0] * dtype.size, tiles)

    def transfers() -> Table:
        part, lo, hi = cut_at(line + first, line + end, cuts)
        src_at = lo - line[part]
        return transfer_table(
            src_tile=parts.tile[part], src=parts.buffer[part], src_at=src_at,
            dst_tile=tile[part], dst=dst, dst_at=at[part] + src_at - first[part], count=hi - lo,
        )  # fmt: skip

    move = Move(
        "multicast the result" if wanted_by.max() > 1 else "copy the result",
        1,
        int(total(tile, parts.size, tiles).max()),
        int(sent.max()) // dtype.size,
        sent,
        total(tile, (end - first) * dtype.size, tiles),
        total(tile, stop - begin, tiles) + total(sender, 1, tiles),
        touches(parts.tile, parts.buffer, end, tiles) + touches(tile, dst, at + end - first, tiles),
        transfers,
        closing=True,
    )
    return move, arrived.joined(in_memory=True)
