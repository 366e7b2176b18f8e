"""Counts the inputs that each result of a plain reduction has merged.

A right value does not always show that every input came exactly once, since a repeat can stand in for a
scale: a buffer that is added to itself is scaled by 2. If the value is right and no result has merged more
inputs than its set holds, then each came once.
"""

import numpy as np

from ..schedules.steps import Kind
from .batches import actions, memory_size, output_places, place_input, run
from .jobs import PassJobs
from .probe import forbid_results
from .program import PreparedSchedule


def forbid_repeats(program: PreparedSchedule) -> None:
    """Raises `CheckError` if a result has merged more inputs than its set holds."""
    if not _has_scale(program):
        return  # a repeat then changes the value, which the probe has seen
    problem = program.schedule.problem
    too_many = problem.depth + 1  # counts stop here, so that they cannot overflow
    counts = np.zeros(memory_size(program), np.int32)
    place_input(program, counts, np.ones(problem.elements, np.int32))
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
    places, _ = output_places(program)
    forbid_results(program, counts[places] == too_many, "takes in an input more than once")


def _has_scale(program: PreparedSchedule) -> bool:
    passes = (step for step in program.steps if isinstance(step, PassJobs))
    return program.schedule.problem.scale is not None or any(
        np.isfinite(step.jobs["scale"]).any() for step in passes
    )
