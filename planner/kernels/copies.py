"""Passes that do no arithmetic: padded copies, casts of a whole buffer, and fills."""

import numpy as np

from ...vertices.counting import Count, ceil_div, round_up
from ...vertices.dtypes import DType
from ...vertices.specs import Kind
from ..layout.ranges import Ranges
from ..schedules.steps import OPS
from ..support.intervals import cut_every
from ..support.tables import Ints, total
from .calls import Calls, assign_workers
from .specs import NEVER, KernelSpec, NoVertexError, per_word

_GRAIN = 8  # elements: whole words and whole vectors of every type


def fills(
    spec: KernelSpec, dtype: DType, tile: Ints, dst: int, at: Count, count: Ints, worker: Count
) -> Calls:
    """Calls that write the operation's identity to `count` elements of the buffer `dst`, from `at` on."""
    op = OPS.index(spec.op)
    calls = Calls.of(len(tile), tile=tile, worker=worker, op=op, dst=dst, dst_at=at, outputs=count)
    return _with_quickest_vertex(spec, Kind.FILL, dtype, dtype, calls)


def _with_quickest_vertex(spec: KernelSpec, kind: Kind, src: DType, dst: DType, calls: Calls) -> Calls:
    """The calls, each with the quickest vertex of `kind` whose alignments and limit it keeps to."""
    if not len(calls):
        return calls
    cycles = np.full(len(calls), NEVER)
    row = np.zeros(len(calls), np.int64)
    for variant in spec.table.variants(kind, spec.op, src, dst):
        aligned = (calls.src_at % variant.source_grain == 0) & (calls.dst_at % variant.destination_grain == 0)
        legal = aligned & (calls.outputs <= variant.max_outputs)
        own = np.where(legal, variant.cycles(calls.outputs), NEVER)
        row = np.where(own < cycles, variant.index, row)
        cycles = np.minimum(own, cycles)
    if cycles.max() >= NEVER:
        raise NoVertexError(
            f"no plan: the target has no {kind.label} vertex from {src} to {dst} for this data"
        )
    return calls.replace(kind=kind, spec=row, cycles=cycles)


def shared_out(tile: Ints, lo: Ints, hi: Ints, workers: int) -> tuple[Ints, Ints, Ints]:
    """Cuts stretches of one buffer so that each tile's workers can share them: (parent, lo, hi) per piece."""
    on_tile = total(tile, hi - lo, int(tile.max()) + 1)
    share = round_up(ceil_div(on_tile, workers), _GRAIN)
    return cut_every(lo, hi, share[tile])


def copy_into_rows(
    spec: KernelSpec, runs: Ranges, dtype: DType, dst: int, row: Ints, lead: Count, length: Ints
) -> Calls:
    """A pass that casts each run to `dtype`, into a row of its own. The rest of the row gets the identity.

        row
        |<- lead ->|<---- the run ---->|          |
        |<--------------- length ---------------->|

    Rows start on words. A cast to another type may need runs and rows that start on 8 bytes.
    """
    begin = row + lead
    end = begin + runs.size
    run, lo, hi = shared_out(runs.tile, begin, end, spec.workers)

    # A word that is part padding is filled first, by the worker that then copies into it.
    word = per_word(dtype)
    front_end = round_up(begin, word)
    back_begin = np.maximum(end // word * word, front_end)
    first_piece = run.searchsorted(np.arange(len(runs)))
    last_piece = run.searchsorted(np.arange(len(runs)), "right") - 1
    at = np.append(row, back_begin)
    count = np.append(front_end, row + length) - at
    needed = np.append(begin > row, end < row + length) & (count > 0)
    piece = np.append(first_piece, last_piece)[needed]
    padding = fills(spec, dtype, np.tile(runs.tile, 2)[needed], dst, at[needed], count[needed], piece)

    casts = Calls.of(
        len(run),
        tile=runs.tile[run],
        worker=np.arange(len(run)),
        src=runs.buffer[run],
        src_at=(runs.at - begin)[run] + lo,
        dst=dst,
        dst_at=lo,
        outputs=hi - lo,
    )
    casts = _with_quickest_vertex(spec, Kind.CAST, spec.src, dtype, casts)
    return assign_workers(Calls.concat([padding, casts]), spec.workers)
