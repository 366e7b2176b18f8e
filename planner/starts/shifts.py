"""Finishes very short runs by merging a row with shifted copies of itself.

A vertex for runs pays for every output, but one for rows does not. So a row is copied once for each further
element of a run, and the results are left where the runs begin. With runs of two:

    row      a0 a1 b0 b1 c0 c1
    copy     a1 b0 b1 c0 c1
    merged   a  .  b  .  c
"""

import numpy as np

from ...vertices.counting import ceil_div, round_up
from ..builder.builder import Builder
from ..kernels.copies import copy_into_rows
from ..kernels.specs import KernelSpec, per_double_word
from ..kernels.tiles import KernelOptions
from ..layout.boxes import Boxes, dense
from ..layout.ranges import Ranges
from ..lowering.reducing import reduce
from ..lowering.unsuited import UnsuitedError
from ..support.limits import MAX_RANGES
from ..support.tables import expand, offsets

LONGEST_RUN = 4


def finish_by_shifts(builder: Builder, spec: KernelSpec, boxes: Boxes) -> tuple[Builder, Ranges]:
    """Adds the passes that finish dense boxes whose runs are equally long. Each result is a range."""
    run = int(boxes.r[0])
    if not 2 <= run <= LONGEST_RUN or (boxes.b > 1).any() or (boxes.r != run).any():
        raise UnsuitedError(f"shifts need runs of 2 to {LONGEST_RUN} elements")
    if spec.update or not spec.scatter:
        raise UnsuitedError("shifts need new results that stay where they are made")
    if boxes.width.sum() > MAX_RANGES:
        raise UnsuitedError(f"shifts need at most {MAX_RANGES:,} outputs")

    # Each element of a run gets a column of its own. A second reduced dimension is reduced first.
    shape = (1, 1, boxes.p, boxes.q, boxes.a * run)
    rows = dense(len(boxes), shape, tile=boxes.tile, buffer=boxes.buffer, at=boxes.at, out=boxes.out * run)
    if (boxes.q > 1).any():
        builder, rows, _ = reduce(builder, spec.unfinished.in_one_piece, rows, False)
        spec = spec.later
    builder, merged = _merge_with_copies(builder, spec, rows.runs(), run - 1)

    first = round_up(merged.lo, run)
    row, nth = expand(ceil_div(merged.hi - first, run))
    begin = first[row] + nth * run
    return builder, merged.narrowed(row, begin, begin + 1).replace(lo=begin // run, hi=begin // run + 1)


def _merge_with_copies(
    builder: Builder, spec: KernelSpec, rows: Ranges, copies: int
) -> tuple[Builder, Ranges]:
    """Adds the passes that merge each column of the rows with the `copies` columns after it."""
    builder, dst = builder.with_buffer(spec.src)
    width = rows.size - copies
    pitch = round_up(width, per_double_word(spec.src))
    at = offsets(rows.tile, pitch * copies)
    row, nth = expand(np.full(len(rows), copies))
    begin = rows.lo[row] + nth + 1
    shifted = rows.narrowed(row, begin, begin + width[row])
    copying = copy_into_rows(spec, shifted, spec.src, dst, at[row] + nth * pitch[row], 0, shifted.size)

    stacks = Boxes.of(len(rows), tile=rows.tile, buffer=dst, at=at, out=rows.lo, r=copies, b=width, sr=pitch)
    own = dense(len(rows), (1, 1, 1, 1, width), tile=rows.tile, buffer=rows.buffer, at=rows.at, out=rows.lo)
    builder = builder.with_passes([copying])
    builder, _, merged = reduce(builder, spec, stacks.tidied(), True, KernelOptions(extra=own))
    return builder, merged.runs()
