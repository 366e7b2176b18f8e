"""Passes that do no arithmetic: padded copies, casts of a whole buffer, and fills."""

import numpy as np

from ...vertices.counting import Count, ceil_div, round_up
from ...vertices.dtypes import DType
from ...vertices.specs import Kind
from ..layout.ranges import Ranges
from ..steps.tables import OPS
from ..support.intervals import cut_every
from ..support.tables import Ints, starts, total
from .calls import Calls, assign_workers
from .specs import NEVER, KernelSpec, NoVertexError, per_word

_GRAIN = 8  # elements: whole words and whole vectors of every type


def fills(
    spec: KernelSpec, dtype: DType, tile: Ints, dst: int, at: Count, count: Ints, worker: Count
) -> Calls:
    """Calls that write the operation's identity."""
    what = {"kind": Kind.FILL, "op": OPS.index(spec.op), "outputs": count}
    return _priced(
        spec, Calls.of(len(tile), tile=tile, worker=worker, dst=dst, dst_at=at, **what), dtype, dtype
    )


def _priced(spec: KernelSpec, calls: Calls, src: DType, dst: DType) -> Calls:
    """Calls of one kind, each with the quickest vertex of that kind whose alignments it keeps to."""
    if not len(calls):
        return calls
    kind, cycles, row = Kind(calls.kind[0]), np.full(len(calls), NEVER), calls.spec
    for variant in spec.table.variants(kind, spec.op, src, dst):
        legal = (calls.src_at % variant.source_grain == 0) & (calls.dst_at % variant.destination_grain == 0)
        own = np.where(legal, variant.cycles(calls.outputs), NEVER)
        cycles, row = np.minimum(own, cycles), np.where(own < cycles, variant.index, row)
    if cycles.max() >= NEVER:
        raise NoVertexError(
            f"no plan: the target has no {kind.label} vertex from {src} to {dst} for this data"
        )
    return calls.replace(cycles=cycles, spec=row)


def shared_out(tile: Ints, lo: Ints, hi: Ints, workers: int) -> tuple[Ints, Ints, Ints]:
    """Cuts stretches of one buffer so that each tile's workers can share them: (parent, lo, hi) per piece."""
    share = round_up(ceil_div(total(tile, hi - lo, int(tile.max()) + 1), workers), _GRAIN)
    return cut_every(lo, hi, share[tile])


def copy_into_rows(
    spec: KernelSpec, runs: Ranges, dtype: DType, dst: int, row: Ints, lead: Count, length: Ints
) -> Calls:
    """A pass that casts each run to `dtype`, `lead` elements into a row of its own that starts at `row`.

    The rest of the row's `length` gets the identity. Rows start on words. A cast to another type may
    need runs and rows that start on 8 bytes.
    """
    word, begin = per_word(dtype), row + lead
    end = begin + runs.size
    run, lo, hi = shared_out(runs.tile, begin, end, spec.target.workers)
    casts = Calls.of(
        len(run),
        tile=runs.tile[run],
        worker=np.arange(len(run)),
        kind=Kind.CAST,
        src=runs.buffer[run],
        src_at=runs.at[run] + lo - begin[run],
        dst=dst,
        dst_at=lo,
        outputs=hi - lo,
    )
    # A word that is part padding is filled first, by the worker that then copies into it.
    first, last = np.flatnonzero(starts(run)), np.flatnonzero(np.roll(starts(run), -1))
    at = np.append(row, np.maximum(end // word * word, round_up(begin, word)))
    stop = np.append(round_up(begin, word), row + length)
    gap = np.concatenate([begin > row, end < row + length]) & (at < stop)
    padding = fills(
        spec, dtype, np.tile(runs.tile, 2)[gap], dst, at[gap], (stop - at)[gap], np.append(first, last)[gap]
    )
    return assign_workers(Calls.concat([padding, _priced(spec, casts, spec.src, dtype)]), spec.target.workers)
