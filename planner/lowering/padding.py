"""Where an output has fewer partials than its neighbours, the operation's identity takes their place.

One tile writes the identity in a pass before the exchange, which multicasts it into every hole.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...model.target import Target
from ...vertices.counting import round_up
from ..builder.builder import Builder
from ..builder.exchanges import ExchangeLoad, transfer_table
from ..builder.program import Pass
from ..kernels.calls import Calls
from ..kernels.copies import fills
from ..kernels.specs import KernelSpec
from ..schedules.steps import Table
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
    builder: Builder, load: ExchangeLoad, holes: Holes, spec: KernelSpec, tiles: Ints
) -> tuple[Builder, ExchangeLoad]:
    """The builder with a fill where each chip has time to spare, and `load` with its multicasts.

    The fill goes to a tile of the exchange, or to another of the `tiles` if only that has the time.
    If bytes have a price, the fill goes into the last pass, since an earlier one takes more memory, and onto
    the tile that receives least.
    """
    builder, buffer = builder.with_buffer(spec.src)
    target = builder.target
    earlier = list(builder.tasks)
    passes: list[Pass] = []  # those since the last exchange
    while earlier and isinstance(last := earlier[-1], Pass):
        passes.insert(0, last)
        earlier.pop()
    passes = passes or [Pass(Calls.of(0), target)]
    # On each chip with holes, one tile writes as much as the largest needs.
    chips, chip = np.unique(holes.tile // target.tiles, return_inverse=True)
    size = highest(chip, holes.size, len(chips))
    involved = np.flatnonzero(load.sent + load.received)
    slowest = np.array([one.slowest for one in passes])

    def option(n: int, able: Ints) -> tuple[int, int, Calls]:
        """The cycles of the passes if pass `n` takes the fills on tiles that are `able`, and those fills."""
        able = able[np.isin(able // target.tiles, chips)]
        work = passes[n].work
        busy = slowest.sum(axis=0) - slowest[n] + work.min(axis=1)  # with the idlest worker in this pass
        burden = load.received if spec.byte_price else busy
        tile = able[least_of_each(able // target.tiles, burden[able], load.sent[able])]
        fill = fills(spec, spec.src, tile, buffer, 0, size, work[tile].argmin(axis=1))
        longer = slowest.copy()
        np.maximum.at(longer[n], fill.tile, work[fill.tile, fill.worker] + fill.cycles)
        return int(target.pass_cycles(longer).sum(axis=0).max()), n, fill

    tried = range(len(passes) - 1 if spec.byte_price else 0, len(passes))
    cycles, n, fill = min((option(n, involved) for n in reversed(tried)), key=lambda found: found[0])
    if cycles > target.pass_cycles(slowest).sum(axis=0).max() and not spec.byte_price:
        elsewhere = option(len(passes) - 1, unique(involved, tiles))
        if elsewhere[0] < cycles:
            _, n, fill = elsewhere
    passes[n] = Pass(Calls.concat([passes[n].calls, fill]), target)
    transfers = partial(_multicasts, holes, unique(fill.tile), buffer, target)
    identity = ExchangeLoad.listed(transfers(), target, builder.buffers, "")
    identity = replace(identity, held=0, transfers=transfers)  # the holes take less memory than their table
    return replace(builder, tasks=(*earlier, *passes)), ExchangeLoad.together([load, identity])


def _multicasts(holes: Holes, senders: Ints, buffer: int, target: Target) -> Table:
    """The transfers from `buffer` into the holes. `senders` has a tile for each chip with holes, in order."""
    sender = np.searchsorted(senders // target.tiles, holes.tile // target.tiles)
    return transfer_table(
        src_tile=senders[sender],
        src=buffer,
        src_at=0,
        dst_tile=holes.tile,
        dst=holes.buffer,
        dst_at=holes.at,
        count=holes.size,
    )


def holes_of(
    matrix: PartialMatrix, slots: Slots, tasks: Ints, piece: Ints, first_row: Ints, rows: Ints, panel: int
) -> tuple[Ints, Ints, Ints, Ints]:
    """The cells of `tasks` that no box has, as (task, row, column, size), each size a power of two."""
    if not len(tasks):
        return tasks, tasks, tasks, tasks
    boxes, word = matrix.boxes, matrix.word
    # List every row of every slot of those tasks.
    which, slot = overlaps(piece[tasks], piece[tasks] + 1, slots.piece, slots.piece + 1)
    pair, row = expand(rows[tasks[which]])
    task = tasks[which[pair]]
    slot = slot[pair]
    # With the matrix's rows laid end to end, the holes are what the boxes leave of those intervals.
    row_length = round_up(matrix.columns, word) + word
    origin = (first_row[task] + row) * row_length
    box_start = boxes.row * row_length + boxes.out
    hole, lo, hi = subtract(
        origin + slots.lo[slot],
        origin + round_up(slots.hi[slot], word),
        box_start,
        box_start + round_up(boxes.width, word),
    )
    part, skip, size = _single_cells(hi - lo) if panel == 1 else _powers_of_two(hi - lo)
    hole = hole[part]
    column = lo[part] + skip - origin[hole] + (slots.at - slots.lo)[slot[hole]]
    return task[hole], row[hole], column, size


def _single_cells(lengths: Ints) -> tuple[Ints, Ints, Ints]:
    """Cuts holes into cells, which lie apart once transposed. Returns each part's hole, offset and size."""
    hole, offset = expand(lengths)
    return hole, offset, np.ones_like(hole)


def _powers_of_two(lengths: Ints) -> tuple[Ints, Ints, Ints]:
    """Cuts holes by the bits of their lengths, as 6 into 2 and 4. Returns what `_single_cells` does."""
    bits = np.arange(int(lengths.max()).bit_length())
    hole, bit = np.nonzero(lengths[:, None] >> bits & 1)
    size = 1 << bit
    return hole, lengths[hole] % size, size
