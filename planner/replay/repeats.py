"""Counts the inputs that each result of a plain reduction has merged.

A right value does not always show that every input came exactly once, since a repeat can stand in for a
scale: a buffer that is added to itself is scaled by 2. If the value is right and no result has merged more
inputs than its set holds, then each came once.
"""

import numpy as np

from ..problem.reduction import Reduction
from ..schedules.steps import Kind
from .batches import actions, input_runs, memory_size, output_places, place_input, run
from .jobs import PassJobs
from .probe import forbid_results
from .program import PreparedSchedule


def forbid_repeats(program: PreparedSchedule, problem: Reduction) -> None:
    """Raises `CheckError` if a result has merged more inputs than its set holds."""
    if problem.scale is None and not _has_scale(program):
        return  # a repeat then changes the value, which the probe has seen
    (result,) = program.schedule.results
    too_many = problem.depth + 1  # counts stop here, so that they cannot overflow
    counts = np.zeros(memory_size(program), np.int32)
    place_input(input_runs(program), counts, [np.ones(problem.elements, np.int32)])
    for batch in run(actions(program), [counts]):
        if batch.kind is Kind.FILL:
            batch.write(counts, 0)
            continue
        merged = batch.read(counts).sum(axis=1, dtype=np.int64)
        if batch.others is not None:
            merged += batch.read_other(counts)
        if batch.update:
            merged += batch.old(counts)
        batch.write(counts, np.minimum(merged, too_many))
    places, _ = output_places(program, result)
    forbid_results(program, result, counts[places] == too_many, "takes in an input more than once")


def _has_scale(program: PreparedSchedule) -> bool:
    passes = (step for step in program.steps if isinstance(step, PassJobs))
    return any(np.isfinite(step.jobs["scale"]).any() for step in passes)
