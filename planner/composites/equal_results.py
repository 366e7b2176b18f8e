"""Gives each result of a formula memory of its own.

Equal expressions are computed once, and a reshape moves nothing, so two results may come out as one value.
A schedule's results must not overlap, and so the later one is copied.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ...vertices.counting import round_up
from ...vertices.specs import COLUMN_BYTES
from ..builder.aligning import copied
from ..builder.builder import Builder
from ..builder.placed import Placed
from ..layout.ranges import Ranges
from ..support.tables import offsets


def kept_apart(builder: Builder, results: Sequence[Placed]) -> tuple[Builder, list[Placed]]:
    """The results, with a copy in place of each that shares memory with an earlier one."""
    if len(results) == 1:
        return builder, list(results)
    taken: dict[int, list[Ranges]] = defaultdict(list)
    apart = []
    for result in results:
        memory = _memory_by_buffer(result.runs)
        if any(len(used.within(earlier)) for buffer, used in memory.items() for earlier in taken[buffer]):
            builder, result = _copy(builder, result)
        else:
            for buffer, used in memory.items():
                taken[buffer].append(used)
        apart.append(result)
    return builder, apart


def _memory_by_buffer(runs: Ranges) -> dict[int, Ranges]:
    """For each buffer, the ranges of it that the runs fill on each tile."""
    memory = runs.replace(lo=runs.at, hi=runs.at + runs.size)
    return {buffer: memory[memory.buffer == buffer] for buffer in np.unique(runs.buffer).tolist()}


def _copy(builder: Builder, result: Placed) -> tuple[Builder, Placed]:
    runs = result.runs
    at = offsets(runs.tile, round_up(runs.size, COLUMN_BYTES // result.dtype.size))
    builder, copies = copied(builder, runs, result.dtype, at)
    return builder, Placed.of_runs(result.dtype, copies, result.numberings)
