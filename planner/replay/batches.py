"""Moves data through a program: transfers at once, and vertices in batches of one shape.

What the numbers are is left to the caller, so that checking and real arithmetic share every address.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...vertices.dtypes import REDUCE_TYPES, DType
from ...vertices.specs import VertexOp
from ..schedules.data import MappedTensor
from ..schedules.steps import OPS, Kind, Table, reads_other
from ..support.limits import require_within
from .arrays import Array, Ints, blocks, equal_rows, overlaps, ramps, starts_of, windows
from .jobs import PassJobs, handled, read_axes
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
    writes_index: bool
    """Whether these are the jobs of arg vertices that write the index, and not the value."""

    def read(self, memory: Array) -> Array:
        """What the jobs read, indexed by job, partial and output."""
        return windows(memory, *self.axes)[self.sources].reshape(len(self.jobs), -1, self.outputs)

    def read_other(self, memory: Array) -> Array:
        """The second operand, by job and output. Scalars repeat along rows, and a vector down them."""
        assert self.others is not None
        run = self.outputs // self.rows
        if self.kind is Kind.BROADCAST:
            return np.repeat(windows(memory, (self.rows, 1))[self.others], run, axis=1)
        return windows(memory, (self.rows, 0), (run, 1))[self.others].reshape(len(self.jobs), -1)

    def read_indices(self, memory: Array) -> Array:
        """The indices that arg jobs have for their values, by job and partial."""
        partials = int(self.jobs["partials"][0])
        if self.others is None:
            return np.asarray(self.jobs["first"][:, None] + np.arange(partials))
        return windows(memory, (partials, 1))[self.others]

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

    @cached_property
    def _by_length(self) -> list[tuple[int, Ints, Ints]]:
        """Each length of run, with the sources and the places of those runs."""
        alike = equal_rows(self.counts)
        return [(int(self.counts[rows[0]]), self.sources[rows], self.places[rows]) for rows in alike]

    def copy(self, source: Array, target: Array) -> None:
        """Copies the runs between memories of one type. All are read before any is written."""
        moving = [blocks(source, length)[sources] for length, sources, _ in self._by_length]
        for (length, _, places), values in zip(self._by_length, moving, strict=True):
            blocks(target, length)[places] = values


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
    """Where each range of the inputs lies in memory. The flattened inputs are laid end to end."""
    sources, places, counts = [], [], []
    before = 0
    for buffer, given in enumerate(program.schedule.inputs):
        ranges = held(given.mapping)
        tile, sizes = ranges["tile"], ranges["hi"] - ranges["lo"]
        starts = starts_of(sizes)
        offsets = starts - starts[np.searchsorted(tile, tile)]
        sources.append(before + ranges["lo"])
        places.append(program.memory.address(tile, np.full_like(tile, buffer), offsets))
        counts.append(sizes)
        before += given.size
    return Copies(np.concatenate(sources), np.concatenate(places), np.concatenate(counts))


def place_input(runs: Copies, memory: Array, inputs: Sequence[Array]) -> None:
    """Lays the inputs out in the tiles' buffers, by their `input_runs`."""
    values = inputs[0].ravel() if len(inputs) == 1 else np.concatenate(inputs, axis=None)
    runs.copy(np.ascontiguousarray(values, memory.dtype), memory)


def output_places(program: PreparedSchedule, result: MappedTensor) -> tuple[Ints, Ints]:
    """For every element of every entry of a result's mapping: its address, and which element it is."""
    output = held(result.mapping)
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
                action.copy(memory, memory)


def _waves(starts: Ints, counts: Ints, vertex: Ints) -> Ints:
    """A turn for each write, such that writes that overlap keep the order of their vertices.

    A pass never reads a buffer that it writes, so nothing else depends on the order of its vertices.
    """
    order, joined = overlaps(starts, starts + counts)
    cluster = np.cumsum(~joined)
    waves = np.zeros(len(starts), np.int64)
    place_in_cluster = np.arange(len(starts)) - np.searchsorted(cluster, cluster)
    waves[order[np.lexsort((order, vertex[order], cluster))]] = place_in_cluster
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
    for alike in equal_rows(_waves(places, jobs["outputs"], jobs["vertex"]), *flavour, *shape):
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
                writes_index=bool(job["writes_index"]),
            )
