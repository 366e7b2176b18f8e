"""Passes that do no arithmetic: padded copies, casts of a whole buffer, and fills."""

import numpy as np

from ...vertices.counting import Count, ceil_div, round_up
from ...vertices.dtypes import DType
from ..layout.ranges import Ranges
from ..steps.tables import OPS, Kind
from ..support.intervals import cut_every
from ..support.tables import Ints, starts, total
from .calls import Calls, assign_workers, call_cycles
from .specs import KernelSpec, per_word, reduce_costs

_GRAIN = 8  # elements: whole words and whole vectors of every type


def fills(
    spec: KernelSpec, dtype: DType, tile: Ints, dst: int, at: Count, count: Ints, worker: Count
) -> Calls:
    """Calls that write the operation's identity."""
    cycles = call_cycles(Kind.FILL, reduce_costs(spec.op, dtype, dtype, False, spec.tile), count)
    what = {"kind": Kind.FILL, "op": OPS.index(spec.op), "outputs": count, "cycles": cycles}
    return Calls.of(len(tile), tile=tile, worker=worker, dst=dst, dst_at=at, **what)


def shared_out(tile: Ints, lo: Ints, hi: Ints, workers: int) -> tuple[Ints, Ints, Ints]:
    """Cuts stretches of one buffer so that each tile's workers can share them: (parent, lo, hi) per piece."""
    share = round_up(ceil_div(total(tile, hi - lo, int(tile.max()) + 1), workers), _GRAIN)
    return cut_every(lo, hi, share[tile])


def copy_into_rows(
    spec: KernelSpec, runs: Ranges, dtype: DType, dst: int, row: Ints, lead: Count, length: Ints
) -> Calls:
    """A pass that casts each run to `dtype`, `lead` elements into a row of its own that starts at `row`.

    The rest of the row's `length` gets the identity. Rows start on words.
    """
    word, begin = per_word(dtype), row + lead
    end = begin + runs.size
    run, lo, hi = shared_out(runs.tile, begin, end, spec.tile.workers)
    costs = reduce_costs(spec.op, spec.src, dtype, False, spec.tile)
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
        cycles=call_cycles(Kind.CAST, costs, hi - lo),
    )
    # A word that is part padding is filled first, by the worker that then copies into it.
    first, last = np.flatnonzero(starts(run)), np.flatnonzero(np.roll(starts(run), -1))
    before = fills(spec, dtype, runs.tile, dst, row, round_up(begin, word) - row, first)
    after = fills(spec, dtype, runs.tile, dst, end // word * word, row + length - end // word * word, last)
    return assign_workers(
        Calls.concat([before[begin > row], after[end < row + length], casts]), spec.tile.workers
    )
