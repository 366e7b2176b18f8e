"""Finishes very short runs by merging a row with shifted copies of itself.

A vertex for runs pays for every output, but one for rows does not. So a row is copied once for each further
element of a run, and the results are left where the runs begin. With runs of two:

    row      a0 a1 b0 b1 c0 c1
    copy     a1 b0 b1 c0 c1
    merged   a  .  b  .  c
"""

import numpy as np

from ...vertices.counting import round_up
from ...vertices.dtypes import DType
from ..kernels.calls import Calls, new_buffer
from ..kernels.copies import copy_into_rows
from ..kernels.specs import KernelSpec, lanes
from ..kernels.tiles import KernelOptions, reduce_boxes
from ..layout.boxes import Boxes, dense
from ..layout.ranges import Ranges
from ..support.limits import MAX_RANGES
from ..support.tables import expand, offsets
from .decisions import UnsuitedError

LONGEST_RUN = 4


def finished_by_shifts(spec: KernelSpec, boxes: Boxes, buffers: list[DType]) -> tuple[list[Calls], Ranges]:
    """The passes that finish dense boxes, whose runs are equally long, and their results: a range each."""
    run = int(boxes.r[0])
    if spec.update or not spec.scatter or run > LONGEST_RUN or (boxes.b > 1).any() or (boxes.r != run).any():
        raise UnsuitedError(
            f"shifts need runs of at most {LONGEST_RUN}, and new results that stay where they are"
        )
    if run < 2 or boxes.width.sum() > MAX_RANGES:
        raise UnsuitedError(f"shifts need runs of at least 2, and at most {MAX_RANGES:,} outputs")
    shape, passes = (1, 1, boxes.p, boxes.q, boxes.a * run), list[Calls]()
    rows = dense(len(boxes), shape, tile=boxes.tile, buffer=boxes.buffer, at=boxes.at, out=boxes.out * run)
    if (boxes.q > 1).any():
        passes, rows, _ = reduce_boxes(spec.unfinished.in_one_piece, rows, np.zeros(len(rows), bool), buffers)
        spec = spec.later

    runs, dst = rows.runs(), new_buffer(buffers, spec.src)
    width = runs.size - run + 1
    pitch = round_up(width, lanes(spec.src))
    at, (row, shift) = offsets(runs.tile, pitch * (run - 1)), expand(np.full(len(runs), run - 1))
    copies = runs.narrowed(row, runs.lo[row] + shift + 1, (runs.lo + width)[row] + shift + 1)
    passes.append(copy_into_rows(spec, copies, spec.src, dst, at[row] + shift * pitch[row], 0, copies.size))
    stacks = Boxes.of(len(runs), tile=runs.tile, buffer=dst, at=at, out=runs.lo, r=run - 1, b=width, sr=pitch)
    own = dense(len(runs), (1, 1, 1, 1, width), tile=runs.tile, buffer=runs.buffer, at=runs.at, out=runs.lo)
    more, _, results = reduce_boxes(
        spec, stacks.tidied(), np.ones(len(runs), bool), buffers, KernelOptions(extra=own)
    )

    merged = results.runs()
    first = round_up(merged.lo, run)
    n, step = expand(-((first - merged.hi) // run))
    lo = first[n] + step * run
    return passes + more, merged.narrowed(n, lo, lo + 1).replace(lo=lo // run, hi=lo // run + 1)
