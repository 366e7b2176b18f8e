"""The exchanges of a tree. Their traffic is added up by part, since there may be a transfer for each value.

Where sets are columns, an exchange either turns them into runs, with a transfer for each value, or moves
whole rows and leaves the turning to copies. The first is quicker, and the second needs far less code.
"""

from collections.abc import Sequence

import numpy as np

from ....vertices.counting import round_up
from ....vertices.dtypes import DType
from ...builder.builder import Builder
from ...builder.exchanges import ExchangeLoad, Traffic, touches, transfer_table
from ...builder.sweeps import NONE
from ...kernels.specs import per_word
from ...schedules.steps import Table
from ...support.tables import Ints, expand, offsets, total
from .bands import require_countable
from .parts import Parts, joined, lined_up


def gathered(
    builder: Builder, parts: Parts, tile: Ints, as_rows: bool, multicast: bool, action: str
) -> tuple[Builder, Parts, ExchangeLoad]:
    """The exchange that brings each part to its `tile`, the builder with its buffers, and what arrives.

    The values of a set arrive as a run, for which they must be floats, unless they travel `as_rows`. Only
    with `multicast` may a value go to several tiles.
    """
    dtype, target = builder.buffers[parts.buffer[0]], builder.target
    source, places = lined_up(parts, tile)
    factor = int(places.set_step.max())
    sets = places.outputs.united()
    width = int(total(sets.tile, sets.size, target.total_tiles).max())
    if as_rows:
        parts, places = _in_rows(parts, tile, per_word(dtype))
    else:
        parts = parts.of_sets(source, places.out, places.out + places.sets)

    builder, values = builder.with_buffer(dtype)
    buffers, indices = [(parts.buffer, values)], NONE
    if not parts.are_elements:
        builder, indices = builder.with_buffer(DType.INT)
        buffers.append((parts.indices, indices))
    places = places.replace(buffer=values, indices=indices)
    load = _load(builder, parts, places, buffers, multicast, (action, factor, width))
    return builder, places if as_rows else joined(places), load


def _in_rows(parts: Parts, tile: Ints, word: int) -> tuple[Parts, Parts]:
    """The parts, cut so that all rows of each start alike in their words, and places that keep those rows."""
    uneven = (parts.set_step != 1) & (word > 1)
    require_countable(np.where(uneven, parts.sets, 1).sum())
    part, nth = expand(np.where(uneven, parts.sets, 1))
    out = parts.out[part] + nth
    parts, tile = parts.of_sets(part, out, out + np.where(uneven, 1, parts.sets)[part]), tile[part]

    uneven = parts.value_step % word != 0
    require_countable(np.where(uneven, parts.count, 1).sum())
    part, nth = expand(np.where(uneven, parts.count, 1))
    parts, tile = parts.of_values(part, nth, nth + np.where(uneven, 1, parts.count)[part]), tile[part]

    lead = parts.at % word
    step = round_up(lead + parts.sets, word)
    at = offsets(tile, step * parts.count) + lead
    return parts, parts.replace(tile=tile, at=at, set_step=1, value_step=step)


def _load(
    builder: Builder,
    parts: Parts,
    places: Parts,
    buffers: Sequence[tuple[Ints, int]],
    multicast: bool,
    description: tuple[str, int, int],
) -> ExchangeLoad:
    """The exchange from the parts to their places, once for each pair of `buffers`."""
    target, dtype = builder.target, builder.buffers[parts.buffer[0]]
    word, tiles = per_word(dtype), target.total_tiles

    # A transfer takes as many values as are neighbours at both ends.
    values_join = (parts.value_step == 1) & (places.value_step == 1)
    length = np.where(values_join, parts.count, 1)
    sets_join = (parts.set_step == length) & (places.set_step == length)
    length = np.where(sets_join, length * parts.sets, length)
    per_set = np.where(values_join, 1, parts.count)
    messages = per_set * np.where(sets_join, 1, parts.sets)
    lead = parts.at % word
    count = round_up(lead + length, word)

    def transfers() -> Table:
        part, nth = expand(messages)
        nth_set, nth_value = divmod(nth, per_set[part])
        src_at, dst_at = (
            (side.at - lead)[part] + nth_set * side.set_step[part] + nth_value * side.value_step[part]
            for side in (parts, places)
        )
        ends = {
            "src_tile": parts.tile[part],
            "src_at": src_at,
            "dst_tile": places.tile[part],
            "dst_at": dst_at,
        }
        return np.concatenate(
            [transfer_table(**ends, src=src[part], dst=dst, count=count[part]) for src, dst in buffers]
        )

    if multicast or (length < word).any():  # two halves of one word are the same source range too
        require_countable(messages.sum())
        traffic = Traffic.listed(transfers(), target, builder.buffers)
    else:
        every = messages * len(buffers)
        size = every * count * dtype.size
        crossing = parts.tile, 1 << places.tile // target.tiles, size
        traffic = Traffic.of(target, (parts.tile, size, every), (places.tile, size, every), lambda: crossing)
    src_end, dst_end = (round_up(side.last + 1, word) for side in (parts, places))
    return ExchangeLoad(
        *description,
        held=int(total(parts.tile, parts.sets * parts.count, tiles).max()),
        traffic=traffic,
        sources=[touch for src, _ in buffers for touch in touches(parts.tile, src, src_end, tiles)],
        destinations=[touch for _, dst in buffers for touch in touches(places.tile, dst, dst_end, tiles)],
        transfers=transfers,
    )
