"""Runs the schedule of a composite or a formula on hard data, rounding every value to its buffer's type.

A method can be exact on paper and useless in the real types, so its result must also be close on each sample
of `hard_data`.

A maximum that misses an element goes wrong only if the spike is that element. To find it, the schedule is
run backwards to count the paths from each input to the outputs: an element that is missed has fewer.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from ...vertices.dtypes import DType
from ..formula.formula import Formula
from ..schedules.steps import Kind
from .arrays import Array, Flags, ramps
from .batches import Copies, JobBatch, input_runs, memory_size, output_places, place_input, run
from .definitions import float_results, results_of, search_behind, shaken_results
from .hard_data import Samples, formula_data, hard_data
from .probe import forbid_results
from .program import PreparedSchedule
from .values import NUMPY_TYPES, computed

_TOLERANCE = 0.02
_FLOAT_TOLERANCE = 0.002
"""An element of a formula's result is judged only if float arithmetic gets this close to it."""
_SPIKES_EVERYWHERE = 1 << 10
"""The spike is tried at every place of the reduced set if that takes no more batches than this in all."""
_SMALL_MEMORY = 1 << 14


def require_close(program: PreparedSchedule, todo: Sequence[Copies | JobBatch]) -> None:
    """Raises `CheckError` if an element is off by more than 2% of itself plus 2% of its result's largest."""
    schedule, size, runs = program.schedule, memory_size(program), input_runs(program)
    problem = schedule.problem
    outputs = [output_places(program, result) for result in schedule.results]
    samples = _samples(program, todo)
    memory = np.empty(size)  # one for all samples, since fresh pages take longer to get than to fill
    for words, data in samples:
        inputs = [
            np.asarray(x).astype(NUMPY_TYPES[given.dtype]).astype(float)
            for x, given in zip(data, schedule.inputs, strict=True)
        ]
        memory.fill(np.nan)
        place_input(runs, memory, inputs)
        for batch in run(todo, [memory]):
            batch.write(memory, computed(batch, memory, memory, batch.op).astype(NUMPY_TYPES[batch.dst]))
        for number, expected in enumerate(results_of(problem, inputs)):
            result, (places, elements) = schedule.results[number], outputs[number]
            found = memory[places]
            if _are_all_close(found, expected, result.dtype, elements):
                continue
            wrong = ~_close(found, expected, result.dtype, _TOLERANCE, elements)
            if wrong.any() and isinstance(problem, Formula):
                wrong &= _judged(problem, inputs, number, expected)[elements]
            forbid_results(program, result, wrong, f"is not close to NumPy's in the real types, on {words}")


def _samples(program: PreparedSchedule, todo: Sequence[Copies | JobBatch]) -> Iterator[Samples]:
    problem, paths = program.schedule.problem, _paths(program, todo)
    if isinstance(problem, Formula):
        return formula_data(problem, paths)
    everywhere = memory_size(program) <= _SMALL_MEMORY and problem.depth * len(todo) <= _SPIKES_EVERYWHERE
    return ((words, [x]) for words, x in hard_data(problem, paths[0], everywhere))


def _are_all_close(found: Array, expected: Array, dtype: DType, elements: Array) -> bool:
    """A quick test that implies `_close` for every value: all are within the least that any is allowed."""
    if dtype is DType.INT:
        return False
    largest = np.maximum(expected.max(initial=0), -expected.min(initial=0))
    if not largest <= np.finfo(NUMPY_TYPES[dtype]).max:
        return False
    errors = expected[elements]
    errors -= found
    return bool(np.abs(errors, out=errors).max(initial=0) <= _TOLERANCE * largest)


def _close(
    found: Array, expected: Array, dtype: DType, tolerance: float, elements: Array | slice = slice(None)
) -> Flags:
    """Which of the values `found` are close to these `elements` of the result. Indices must be equal."""
    if dtype is DType.INT:
        return np.asarray(found == expected[elements])
    limits = np.finfo(NUMPY_TYPES[dtype])
    largest, step = float(limits.max), float(limits.smallest_subnormal)
    clipped = expected.clip(-largest, largest)
    sizes = np.abs(clipped)
    allowed = tolerance * (sizes + sizes.max(initial=0, where=np.isfinite(expected))) + step
    return np.asarray(np.abs(found.clip(-largest, largest) - clipped[elements]) <= allowed[elements])


def _judged(formula: Formula, inputs: Sequence[Array], number: int, expected: Array) -> Flags:
    """The elements of a result that the formula's own steps get right in float, however they round."""
    name, dtype = list(formula.outputs.items())[number]
    if dtype is DType.INT:  # rounding may reorder computed values
        return np.full(len(expected), search_behind(formula, name).input is not None)
    judged: Flags = np.isfinite(expected)
    for results in (float_results(formula, inputs), *shaken_results(formula, inputs)):
        judged &= _close(results[number].astype(float), expected, dtype, _FLOAT_TOLERANCE)
    return judged


def _paths(program: PreparedSchedule, todo: Sequence[Copies | JobBatch]) -> list[Array]:
    """For each element of each input, the number of ways in which it reaches the outputs."""
    schedule, size = program.schedule, memory_size(program)
    paths, addresses = np.zeros(size), np.arange(size, dtype=np.int32)
    for result in schedule.results:
        places, elements = output_places(program, result)
        paths[places] = 1 / np.bincount(elements)[elements]  # copies of a result count as one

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
        if action.others is not None and action.kind is not Kind.ARG:
            pass_back(action.read_other(addresses), onwards)
    runs = input_runs(program)
    by_element = np.bincount(ramps(runs.sources, runs.counts), paths[ramps(runs.places, runs.counts)])
    ends = np.cumsum([given.size for given in schedule.inputs])
    parts = zip(np.split(by_element, ends[:-1]), schedule.inputs, strict=True)
    return [part.reshape(given.shape) for part, given in parts]
