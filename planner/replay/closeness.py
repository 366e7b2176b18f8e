"""Runs a composite's schedule on hard data, rounding every value to its buffer's type.

A method can be exact on paper and useless in the real types: a softmax without its maximum overflows, and a
variance from one pass cancels. So the result must also be close on data that is off centre, wide or spiked.

A maximum that misses an element goes wrong only if the spike is that element. To find it, the schedule is
run backwards to count the paths from each input to the outputs: an element that is missed has fewer.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from ..problem.composite_ops import Composite
from ..problem.reduction import Reduction
from ..steps.tables import Kind
from .arrays import Array, Flags, copy_runs, ramps
from .batches import Copies, JobBatch, input_runs, memory_size, output_places, place_input, run
from .definitions import composite_of
from .probe import forbid_results
from .program import PreparedSchedule
from .values import NUMPY_TYPES, computed

_TOLERANCE = 0.02
_CENTRE, _NARROW, _WIDE, _SPIKE = 20, 0.5, 300, 200
_SOFTMAXES = (Composite.SOFTMAX, Composite.LOG_SOFTMAX)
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
    for name, data in _hard_data(problem, None if everywhere else _paths(program, todo)):
        x = np.asarray(data).astype(NUMPY_TYPES[problem.dtype]).astype(float)
        memory = np.full(size, np.nan)
        place_input(program, memory, x.ravel())
        for batch in run(todo, [memory]):
            batch.write(memory, computed(batch, memory, memory, batch.op).astype(NUMPY_TYPES[batch.dst]))
        expected = composite_of(problem, x).ravel().clip(-largest, largest)
        allowed = _TOLERANCE * (np.abs(expected) + np.abs(expected).max()) + step
        close = np.abs(memory[places].clip(-largest, largest) - expected[results]) <= allowed[results]
        forbid_results(program, ~close, f"is not close to NumPy's in the real types, on {name}")


def _hard_data(problem: Reduction, paths: Array | None) -> Iterator[tuple[str, Array]]:
    """Each data set, with its name. Without `paths`, the spike takes every place in turn."""
    random = np.random.default_rng(0)
    noise = random.standard_normal(problem.elements).reshape(problem.shape)
    yield f"data that is off centre (mean {_CENTRE}, σ {_NARROW})", _CENTRE + _NARROW * noise
    yield f"wide data (σ {_WIDE})", _WIDE * noise
    if problem.op in _SOFTMAXES:
        yield "all zeros", np.zeros(problem.shape)
    reduced = [size if axis in problem.axes else 1 for axis, size in enumerate(problem.shape)]
    place = np.arange(problem.depth).reshape(reduced)
    spikes: list[Flags] = []
    if paths is None:
        spikes += [place == at for at in range(problem.depth)]
    else:
        fewest = paths == paths.min(problem.axes, keepdims=True)
        draw = np.where(fewest, noise, -np.inf)  # any one of those that tie
        spikes.append(draw == draw.max(problem.axes, keepdims=True))
    for spiked in spikes:
        for height in (_SPIKE, -_SPIKE) if problem.op is Composite.ABS_MAX else (_SPIKE,):
            yield f"data with a spike of {height} (does a maximum miss an element?)", noise + height * spiked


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
