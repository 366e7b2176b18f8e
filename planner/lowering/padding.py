"""Where an output has fewer partials than its neighbours, the operation's identity takes their place.

One tile writes the identity in a pass before the exchange, which multicasts it into every hole.
"""

from dataclasses import dataclass, replace

import numpy as np

from ...vertices.counting import round_up
from ..builder.builder import Builder
from ..builder.exchanges import ExchangeLoad, transfer_table
from ..builder.program import Pass
from ..kernels.calls import Calls
from ..kernels.copies import fills
from ..kernels.specs import KernelSpec
from ..support.intervals import overlaps, subtract
from ..support.tables import Ints, expand, highest, least_of_each, unique
from .partials import PartialMatrix, Slots


@dataclass(frozen=True, eq=False)
class Holes:
    """Stretches of a buffer that need the identity. Their sizes are powers of two, so that few are sent."""

    tile: Ints
    buffer: int
    at: Ints
    size: Ints


def fill_holes(
    builder: Builder,
    load: ExchangeLoad,
    holes: Holes,
    spec: KernelSpec,
    early: bool,
) -> tuple[Builder, ExchangeLoad]:
    """The builder with a fill where each chip has time to spare, and `load` with its multicasts.

    Only if it may be `early` can the fill go into another pass than the last, which takes more memory.
    """
    builder, buffer = builder.with_buffer(spec.src)
    target, earlier, passes = builder.target, list(builder.tasks), list[Pass]()
    while earlier and isinstance(last := earlier[-1], Pass):
        passes, earlier = [last, *passes], earlier[:-1]
    passes = passes or [Pass(Calls.of(0), target)]
    chips, chip = np.unique(holes.tile // target.tiles, return_inverse=True)
    able = np.flatnonzero(load.sent + load.received)
    able, size = able[np.isin(able // target.tiles, chips)], highest(chip, holes.size, len(chips))
    slowest = np.array([one.slowest for one in passes])

    def option(n: int) -> tuple[int, int, Calls]:
        """The cycles of the passes if pass `n` takes the fills, and those fills."""
        work, others = passes[n].work, slowest.sum(axis=0) - slowest[n]
        tile = able[least_of_each(able // target.tiles, (others + work.min(axis=1))[able], load.sent[able])]
        fill, longer = fills(spec, spec.src, tile, buffer, 0, size, work[tile].argmin(axis=1)), slowest.copy()
        np.maximum.at(longer[n], fill.tile, work[fill.tile, fill.worker] + fill.cycles)
        return int(target.pass_cycles(longer).sum(axis=0).max()), n, fill

    tried = range(len(passes))[0 if early else -1 :]
    _, n, fill = min(map(option, reversed(tried)), key=lambda found: found[0])
    passes[n], tile = Pass(Calls.concat([passes[n].calls, fill]), target), unique(fill.tile)
    table = transfer_table(
        src_tile=tile[chip],
        src=buffer,
        src_at=0,
        dst_tile=holes.tile,
        dst=holes.buffer,
        dst_at=holes.at,
        count=holes.size,
    )
    identity = replace(ExchangeLoad.listed(table, target, builder.buffers, ""), held=0)
    return replace(builder, tasks=(*earlier, *passes)), ExchangeLoad.together([load, identity])


def holes_of(
    matrix: PartialMatrix, slots: Slots, tasks: Ints, piece: Ints, first_row: Ints, rows: Ints, panel: int
) -> tuple[Ints, Ints, Ints, Ints]:
    """The cells of `tasks` that no box has, as (task, row, column, size), each size a power of two."""
    if not len(tasks):
        return tasks, tasks, tasks, tasks
    boxes, word = matrix.boxes, matrix.word
    line = round_up(matrix.columns, word) + word
    which, slot = overlaps(piece[tasks], piece[tasks] + 1, slots.piece, slots.piece + 1)
    pair, row = expand(rows[tasks[which]])
    task, slot = tasks[which[pair]], slot[pair]
    origin, begin = (first_row[task] + row) * line, boxes.row * line + boxes.out
    wanted = origin + slots.lo[slot], origin + round_up(slots.hi[slot], word)
    hole, lo, hi = subtract(*wanted, begin, begin + round_up(boxes.width, word))
    if panel == 1:
        part, nth = expand(hi - lo)
        lo, size = lo[part] + nth, np.ones(len(part), np.int64)
    else:
        part, bit = np.nonzero((hi - lo)[:, None] >> np.arange(int((hi - lo).max()).bit_length()) & 1)
        lo, size = lo[part] + (hi - lo)[part] % (1 << bit), 1 << bit
    hole = hole[part]
    return task[hole], row[hole], lo - origin[hole] + (slots.at - slots.lo)[slot[hole]], size
