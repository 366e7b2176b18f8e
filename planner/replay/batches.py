"""Moves data through a program: transfers at once, and vertices in batches of one shape.

What the numbers are is left to the caller, so that checking and real arithmetic share every address.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ...vertices.dtypes import REDUCE_TYPES, DType
from ...vertices.specs import VertexOp
from ..schedules.steps import OPS, Kind, Table
from ..support.limits import require_within
from .arrays import Array, Ints, copy_runs, equal_rows, overlaps, ramps, starts_of, windows
from .jobs import PassJobs, handled, read_axes, reads_other
from .limits import MAX_HANDLED_ELEMENTS, MAX_HELD_ELEMENTS, MAX_REREAD_ELEMENTS
from .memory import held
from .program import PreparedSchedule, work

_BATCH_ELEMENTS = 1 << 19


@dataclass(frozen=True, eq=False)
class JobBatch:
    """Jobs of one step that differ only in their addresses, and do not overlap in what they write."""

    step: int
    jobs: Table
    kind: Kind
    op: VertexOp
    src: DType
    dst: DType
    scale: float | None
    update: bool
    sources: Ints
    axes: tuple[tuple[int, int], ...]
    places: Ints
    outputs: int
    others: Ints | None
    """The addresses of the second operand, if the jobs read one."""
    rows: int

    def read(self, memory: Array) -> Array:
        """What the jobs read, indexed by job, partial and output."""
        return windows(memory, *self.axes)[self.sources].reshape(len(self.jobs), -1, self.outputs)

    def read_other(self, memory: Array) -> Array:
        """The second operand, indexed by job and output. A broadcast's scalars repeat along its rows."""
        assert self.others is not None
        if self.kind is Kind.BINARY:
            return windows(memory, (self.outputs, 1))[self.others]
        return np.repeat(windows(memory, (self.rows, 1))[self.others], self.outputs // self.rows, axis=1)

    def old(self, memory: Array) -> Array:
        """What the destinations hold, indexed by job and output."""
        return windows(memory, (self.outputs, 1))[self.places]

    def write(self, memory: Array, values: Array | float) -> None:
        """Stores a value for each job and output."""
        windows(memory, (self.outputs, 1))[self.places] = values


@dataclass(frozen=True, eq=False)
class Copies:
    """The transfers of an exchange, as runs of the flat memory."""

    sources: Ints
    places: Ints
    counts: Ints


def memory_size(program: PreparedSchedule) -> int:
    """Elements of the flat memory. Raises `ValueError` if a run would take too much memory or time."""
    size = int(program.memory.elements.sum())
    require_within("elements in buffers", size, MAX_HELD_ELEMENTS)
    require_within("elements handled in all steps", sum(map(work, program.steps)), MAX_HANDLED_ELEMENTS)
    for index, step in enumerate(program.steps):
        if isinstance(step, PassJobs):
            most = int(handled(step.jobs).max(initial=0))
            require_within(f"elements read by a vertex of step {index}", most, max(size, MAX_REREAD_ELEMENTS))
    return size


def input_runs(program: PreparedSchedule) -> Copies:
    """Where each range of the flattened tensor lies in its tile's `in`."""
    ranges = held(program.schedule.input)
    tile, counts = ranges["tile"], ranges["hi"] - ranges["lo"]
    starts = starts_of(counts)
    places = program.memory.address(tile, np.zeros_like(tile), starts - starts[np.searchsorted(tile, tile)])
    return Copies(ranges["lo"], places, counts)


def place_input(program: PreparedSchedule, memory: Array, values: Array) -> None:
    """Lays the flattened tensor out in each tile's `in`."""
    runs = input_runs(program)
    copy_runs(values, runs.sources, memory, runs.places, runs.counts)


def output_places(program: PreparedSchedule) -> tuple[Ints, Ints]:
    """For every element of every entry of the output mapping: its address, and which result it is."""
    output = held(program.schedule.output)
    starts = program.memory.address(output["tile"], output["buffer"], output["at"])
    counts = output["hi"] - output["lo"]
    return ramps(starts, counts), ramps(output["lo"], counts)


def actions(program: PreparedSchedule) -> Iterator[Copies | JobBatch]:
    """All that the program does to its memory, in order."""
    address = program.memory.address
    for index, step in enumerate(program.steps):
        if isinstance(step, PassJobs):
            yield from _batches(program, index, step)
        else:
            sources = address(step["src_tile"], step["src"], step["src_at"])
            yield Copies(sources, address(step["dst_tile"], step["dst"], step["dst_at"]), step["count"])


def run(todo: Iterable[Copies | JobBatch], memories: Sequence[Array]) -> Iterator[JobBatch]:
    """Carries out each exchange on all of `memories`, and yields the batches for the caller to compute."""
    for action in todo:
        if isinstance(action, JobBatch):
            yield action
        else:
            for memory in memories:
                copy_runs(memory, action.sources, memory, action.places, action.counts)


def _waves(starts: Ints, counts: Ints) -> Ints:
    """A turn for each write, such that writes that overlap keep their order.

    A pass never reads a buffer that it writes, so nothing else depends on the order of its vertices.
    """
    order, joined = overlaps(starts, starts + counts)
    cluster = np.cumsum(~joined)
    waves = np.zeros(len(starts), np.int64)
    waves[order[np.lexsort((order, cluster))]] = np.arange(len(starts)) - np.searchsorted(cluster, cluster)
    return waves


def _batches(program: PreparedSchedule, index: int, step: PassJobs) -> Iterator[JobBatch]:
    jobs, slices, types, address = step.jobs, step.slices, program.types, program.memory.address
    sources = address(jobs["tile"], jobs["src"], jobs["src_at"])
    places = address(jobs["tile"], jobs["dst"], jobs["dst_at"])
    slice_starts = address(jobs["tile"][step.slice_job], slices["src"], slices["src_at"])
    others, paired = address(jobs["tile"], jobs["other"], jobs["other_at"]), reads_other(jobs)
    axes, sizes = read_axes(jobs), handled(jobs)
    scales = np.unique(jobs["scale"], return_inverse=True)[1]
    flavour = jobs["kind"], jobs["op"], types[jobs["src"]], types[jobs["dst"]], jobs["update"], scales
    shape = [*(column for axis in axes for column in axis), jobs["rows"], paired]
    for alike in equal_rows(_waves(places, jobs["outputs"]), *flavour, *shape):
        first = alike[0]
        job, at_once = jobs[first], max(1, _BATCH_ELEMENTS // int(sizes[first]))
        kind, outputs = Kind(job["kind"]), int(job["outputs"])
        for start in range(0, len(alike), at_once):
            rows = alike[start : start + at_once]
            if kind is Kind.REGIONS:
                listed = ramps(jobs["first_slice"][rows], jobs["slices"][rows])
                starts = ramps(slice_starts[listed], slices["count"][listed] // outputs, outputs)
                block: tuple[tuple[int, int], ...] = ((outputs, 1),)
            else:
                starts, block = sources[rows], tuple((int(n[first]), int(apart[first])) for n, apart in axes)
            yield JobBatch(
                step=index,
                jobs=jobs[rows],
                kind=kind,
                op=OPS[job["op"]],
                src=REDUCE_TYPES[types[job["src"]]],
                dst=REDUCE_TYPES[types[job["dst"]]],
                scale=None if np.isnan(job["scale"]) else float(job["scale"]),
                update=bool(job["update"]),
                sources=starts,
                axes=block,
                places=places[rows],
                outputs=outputs,
                others=others[rows] if paired[first] else None,
                rows=int(job["rows"]),
            )
