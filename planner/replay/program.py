"""A schedule made ready to count or run: every rule that needs no data has been checked."""

from dataclasses import dataclass

import numpy as np

from ...model.target import Target
from ...vertices.counting import ceil_div
from ...vertices.tile import WORD_BYTES
from ..schedules.schedule import Schedule
from ..schedules.steps import Exchange, Table
from ..support.limits import require_within
from .arrays import Ints, overlaps
from .blame import BlamedRows, job_rows, output_rows, transfer_rows
from .jobs import PassJobs, handled
from .limits import MAX_COUNTED_ELEMENTS
from .memory import Memory, allocate, reads
from .rules import StepRules
from .vertex_rules import VariantJobs


@dataclass(frozen=True, eq=False)
class PreparedSchedule:
    """`steps` holds transfers or a pass. `types` and `sizes` are those of each buffer's elements."""

    schedule: Schedule
    steps: tuple[Table | PassJobs, ...]
    memory: Memory
    types: Ints
    sizes: Ints
    variants: dict[int, list[VariantJobs]]
    """For the number of each pass, its jobs by the vertex that runs them."""


def prepare(schedule: Schedule, target: Target) -> PreparedSchedule:
    """Raises `CheckError` for the first broken rule. Takes no memory for the tensor."""
    rules = StepRules(schedule, target)
    rules.mappings()
    steps: list[Table | PassJobs] = []
    variants = {}
    for index, given in enumerate(schedule.steps):
        if isinstance(given, Exchange):
            steps.append(rules.exchange(index, given.transfers))
        else:
            jobs, variants[index] = rules.compute(index, given)
            steps.append(jobs)
    memory = allocate(schedule, steps, target.total_tiles, rules.sizes)
    _outputs_apart(schedule, memory)
    for index, step in enumerate(steps):
        require_within(f"elements handled in step {index}", work(step), MAX_COUNTED_ELEMENTS)
        if isinstance(step, PassJobs):
            rows = job_rows(schedule, index, step.jobs)
            _reads_apart_from_writes(rows, step, memory)
            _one_worker_per_word(rows, memory, rules.sizes)
        else:
            places = memory.address(step["dst_tile"], step["dst"], step["dst_at"])
            rule = "its destination in {dst} overlaps that of transfer {other}"
            transfer_rows(schedule, index, step).forbid_overlap(places, step["count"], rule)
    return PreparedSchedule(schedule, tuple(steps), memory, rules.types, rules.sizes, variants)


def work(step: Table | PassJobs) -> int:
    """About how many elements a step handles."""
    return int((handled(step.jobs) if isinstance(step, PassJobs) else step["count"]).sum(dtype=float))


def _outputs_apart(schedule: Schedule, memory: Memory) -> None:
    """No two entries of the results, of one or of several, share memory."""
    all_places, all_counts = [], []
    for result in schedule.results:
        output = result.mapping
        counts = output["hi"] - output["lo"]
        places = np.full(len(output), -1)  # an empty range lies nowhere
        used = output[counts > 0]
        places[counts > 0] = memory.address(used["tile"], used["buffer"], used["at"])
        rows = output_rows(schedule, result)
        rows.forbid_overlap(places, counts, "it overlaps output entry {other} in {buffer}")
        all_places.append(places)
        all_counts.append(counts)
    starts = np.concatenate(all_places)
    order, joined = overlaps(starts, starts + np.concatenate(all_counts))
    owner = np.repeat(np.arange(len(all_places)), [len(places) for places in all_places])
    if joined.any():
        at = joined.argmax()
        entry, number = order[at], owner[order[at]]
        raise output_rows(schedule, schedule.results[number]).error(
            entry - np.searchsorted(owner, number),
            "it overlaps output {other!r} in {buffer}",
            other=schedule.results[owner[order[at - 1]]].name,
        )


def _reads_apart_from_writes(rows: BlamedRows, step: PassJobs, memory: Memory) -> None:
    tile, buffer, _ = reads(step)
    both = np.isin(memory.slot(step.jobs["tile"], step.jobs["dst"]), memory.slot(tile, buffer))
    rows.forbid(both, "one pass both reads and writes {dst}")


def _one_worker_per_word(rows: BlamedRows, memory: Memory, sizes: Ints) -> None:
    jobs = rows.table
    # A buffer has no more words than elements, so its words can be numbered from its base too.
    base, size = memory.address(jobs["tile"], jobs["dst"]), sizes[jobs["dst"]]
    starts = base + jobs["dst_at"] * size // WORD_BYTES
    ends = base + ceil_div((jobs["dst_at"] + jobs["outputs"]) * size, WORD_BYTES)
    order, joined = overlaps(starts, ends)
    workers = jobs["worker"][order]
    shared = joined & (workers != np.roll(workers, 1))
    if shared.any():
        at = shared.argmax()
        job, other = order[at], jobs[order[ends[order[:at]].argmax()]]
        rule = "worker {worker} writes word {word} of {dst}, and so does worker {rival} in vertex {other}"
        raise rows.error(
            job, rule, word=starts[job] - base[job], rival=other["worker"], other=other["vertex"]
        )
