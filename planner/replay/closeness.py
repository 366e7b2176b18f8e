"""Runs a composite's schedule on hard data, rounding every value to its buffer's type.

A method can be exact on paper and useless in the real types, so its result must also be close on each sample
of `hard_data`.

A maximum that misses an element goes wrong only if the spike is that element. To find it, the schedule is
run backwards to count the paths from each input to the outputs: an element that is missed has fewer.
"""

from collections.abc import Sequence

import numpy as np

from ..schedules.steps import Kind
from .arrays import Array, copy_runs, ramps
from .batches import Copies, JobBatch, input_runs, memory_size, output_places, place_input, run
from .definitions import composite_of
from .hard_data import hard_data
from .probe import forbid_results
from .program import PreparedSchedule
from .values import NUMPY_TYPES, computed

_TOLERANCE = 0.02
_SPIKES_EVERYWHERE = 1 << 10
"""The spike is tried at every place of the reduced set if that takes no more batches than this in all."""
_SMALL_MEMORY = 1 << 14


def require_close(program: PreparedSchedule, todo: Sequence[Copies | JobBatch]) -> None:
    """Raises `CheckError` if a result is off by more than 2% of itself plus 2% of the largest result."""
    problem, size = program.schedule.problem, memory_size(program)
    places, results = output_places(program)
    limits = np.finfo(NUMPY_TYPES[problem.out_dtype])
    largest, step = float(limits.max), float(limits.smallest_subnormal)
    everywhere = size <= _SMALL_MEMORY and problem.depth * len(todo) <= _SPIKES_EVERYWHERE
    for name, data in hard_data(problem, _paths(program, todo), everywhere):
        x = np.asarray(data).astype(NUMPY_TYPES[problem.dtype]).astype(float)
        memory = np.full(size, np.nan)
        place_input(program, memory, x.ravel())
        for batch in run(todo, [memory]):
            batch.write(memory, computed(batch, memory, memory, batch.op).astype(NUMPY_TYPES[batch.dst]))
        expected = composite_of(problem, x).ravel().clip(-largest, largest)
        allowed = _TOLERANCE * (np.abs(expected) + np.abs(expected).max()) + step
        close = np.abs(memory[places].clip(-largest, largest) - expected[results]) <= allowed[results]
        forbid_results(program, ~close, f"is not close to NumPy's in the real types, on {name}")


def _paths(program: PreparedSchedule, todo: Sequence[Copies | JobBatch]) -> Array:
    """For each element of the input, the number of ways in which it reaches the outputs."""
    problem, size = program.schedule.problem, memory_size(program)
    paths, addresses = np.zeros(size), np.arange(size)
    places, results = output_places(program)
    paths[places] = 1 / np.bincount(results)[results]  # copies of a result count as one

    def pass_back(sources: Array, counts: Array) -> None:
        np.add.at(paths, sources.ravel(), np.broadcast_to(counts, sources.shape).ravel())

    for action in reversed(todo):
        if isinstance(action, Copies):
            written = ramps(action.places, action.counts)
            onwards, paths[written] = paths[written], 0
            pass_back(ramps(action.sources, action.counts), onwards)
            continue
        onwards = action.old(paths)
        if not action.update:
            action.write(paths, 0)
        if action.kind is not Kind.FILL:
            pass_back(action.read(addresses), onwards[:, None])
        if action.others is not None:
            pass_back(action.read_other(addresses), onwards)
    by_element, runs = np.zeros(problem.elements), input_runs(program)
    copy_runs(paths, runs.places, by_element, runs.sources, runs.counts)
    return by_element.reshape(problem.shape)
