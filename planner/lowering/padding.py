"""Where an output has fewer partials than its neighbours, the operation's identity takes their place.

One tile writes the identity in the pass before the exchange, which multicasts it into every hole.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...model.target import Target
from ...vertices.counting import round_up
from ...vertices.dtypes import DType
from ..kernels.calls import Calls, new_buffer
from ..kernels.copies import fills
from ..kernels.specs import KernelSpec
from ..support.intervals import overlaps, subtract
from ..support.tables import Ints, expand, highest, least_of_each
from .loads import ExchangeLoad, transfer_table
from .partials import PartialMatrix, Slots
from .program import Pass


@dataclass(frozen=True, eq=False)
class Holes:
    """Stretches of a buffer that need the identity. Their sizes are powers of two, so that few are sent."""

    tile: Ints
    buffer: int
    at: Ints
    size: Ints


def fill_holes(
    steps: Sequence[ExchangeLoad | Pass],
    load: ExchangeLoad,
    holes: Holes,
    spec: KernelSpec,
    target: Target,
    buffers: list[DType],
) -> tuple[list[ExchangeLoad | Pass], ExchangeLoad]:
    """The earlier `steps` with a fill on the least busy tile of each chip, and `load` with its multicasts."""
    earlier, buffer = list(steps), new_buffer(buffers, spec.src)
    last = earlier.pop() if earlier and isinstance(earlier[-1], Pass) else Pass(Calls.of(0), target)
    assert isinstance(last, Pass)
    busy = np.zeros(target.total_tiles, np.int64)
    for step in earlier:
        busy = busy + step.work.max(axis=1) if isinstance(step, Pass) else 0 * busy
    chips, chip = np.unique(holes.tile // target.tiles, return_inverse=True)
    able = np.flatnonzero(load.sent + load.received)
    able = able[np.isin(able // target.tiles, chips)]
    tile = able[least_of_each(able // target.tiles, (busy + last.work.min(axis=1))[able], load.sent[able])]
    fill = fills(
        spec, spec.src, tile, buffer, 0, highest(chip, holes.size, len(chips)), last.work[tile].argmin(axis=1)
    )
    table = transfer_table(
        src_tile=tile[chip],
        src=buffer,
        src_at=0,
        dst_tile=holes.tile,
        dst=holes.buffer,
        dst_at=holes.at,
        count=holes.size,
    )
    identity = replace(ExchangeLoad.listed(table, target, buffers, ""), held=0)
    return [*earlier, Pass(Calls.concat([last.calls, fill]), target)], ExchangeLoad.together([load, identity])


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
