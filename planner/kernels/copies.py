"""Passes that do no arithmetic: padded copies, casts of a whole buffer, and fills."""

import numpy as np

from ...vertices.counting import Count, ceil_div, round_up
from ...vertices.dtypes import DType
from ...vertices.specs import Kind
from ..layout.ranges import Ranges
from ..schedules.steps import OPS
from ..support.intervals import cut_every
from ..support.tables import Ints, starts, total
from .calls import Calls, workers_for
from .specs import NEVER, KernelSpec, NoVertexError, per_word

_GRAIN = 8  # elements: whole words and whole vectors of every type


def fills(
    spec: KernelSpec, dtype: DType, tile: Ints, dst: int, at: Count, count: Ints, worker: Count
) -> Calls:
    """Calls that write the operation's identity."""
    cycles, vertex = _priced(spec, Kind.FILL, dtype, dtype, 0, at, count)
    what = {"kind": Kind.FILL, "spec": vertex, "op": OPS.index(spec.op), "outputs": count, "cycles": cycles}
    return Calls.of(len(tile), tile=tile, worker=worker, dst=dst, dst_at=at, **what)


def _priced(
    spec: KernelSpec, kind: Kind, src: DType, dst: DType, src_at: Count, dst_at: Count, outputs: Ints
) -> tuple[Ints, Ints]:
    """For each call, the cycles and the row of the quickest vertex of `kind` whose alignments it keeps to."""
    cycles, row = np.full(len(outputs), NEVER), np.zeros_like(outputs)
    for variant in spec.table.variants(kind, spec.op, src, dst) if len(outputs) else ():
        legal = (src_at % variant.source_grain == 0) & (dst_at % variant.destination_grain == 0)
        legal &= outputs <= variant.max_outputs
        own = np.where(legal, variant.cycles(outputs), NEVER)
        cycles, row = np.minimum(own, cycles), np.where(own < cycles, variant.index, row)
    if cycles.max(initial=0) >= NEVER:
        raise NoVertexError(
            f"no plan: the target has no {kind.label} vertex from {src} to {dst} for this data"
        )
    return cycles, row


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
    run, lo, hi = shared_out(runs.tile, begin, end, spec.workers)
    # A word that is part padding is filled first, by the worker that then copies into it.
    first = np.flatnonzero(starts(run))
    bundle, at = (
        np.append(first, np.append(first[1:], len(run)) - 1),
        np.append(row, np.maximum(end // word * word, round_up(begin, word))),
    )
    stop = np.append(round_up(begin, word), row + length)
    gap = np.concatenate([begin > row, end < row + length]) & (at < stop)
    padding = fills(spec, dtype, np.tile(runs.tile, 2)[gap], dst, at[gap], (stop - at)[gap], bundle[gap])
    tile, src_at = runs.tile[run], (runs.at - begin)[run] + lo
    cycles, vertex = _priced(spec, Kind.CAST, spec.src, dtype, src_at, lo, hi - lo)
    worker = workers_for(
        np.append(padding.tile, tile),
        np.append(padding.worker, np.arange(len(run))),
        np.append(padding.cycles, cycles),
        spec.workers,
    )
    casts = Calls.of(
        len(run), tile=tile, worker=worker[len(padding) :], kind=Kind.CAST, spec=vertex, src=runs.buffer[run],
        src_at=src_at, dst=dst, dst_at=lo, outputs=hi - lo, cycles=cycles,
    )  # fmt: skip
    return Calls.concat([padding.replace(worker=worker[: len(padding)]), casts])
