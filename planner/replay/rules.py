"""The rules that one range, transfer or vertex can break by itself, and the mappings' cover."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...model.target import Target
from ...vertices.dtypes import REDUCE_TYPES, DType
from ...vertices.tile import WORD_BYTES
from ..formula.formula import Formula
from ..schedules.data import MappedTensor, input_buffers
from ..schedules.schedule import Schedule
from ..schedules.steps import Compute, Kind, Table
from ..support.errors import CheckError
from .arrays import Array, Flags, Ints, sums
from .blame import BlamedRows, input_rows, job_rows, output_rows, require_in_memory, role_of, transfer_rows
from .jobs import PassJobs, lower, other_counts, read_axes, with_index_jobs
from .vertex_rules import VariantJobs, check_vertices


@dataclass(frozen=True, eq=False)
class StepRules:
    """Holds the parts of one schedule to the machine's rules."""

    schedule: Schedule
    target: Target

    @cached_property
    def types(self) -> Ints:
        """Each buffer's type, as a place in `REDUCE_TYPES`."""
        return np.array([REDUCE_TYPES.index(dtype) for dtype in self.schedule.buffers.values()])

    @cached_property
    def sizes(self) -> Ints:
        """Bytes in an element of each buffer."""
        return np.array([dtype.size for dtype in self.schedule.buffers.values()])

    def _tiles(self, rows: BlamedRows, tiles: Ints, where: Flags | bool = True) -> None:
        missing = where & ((tiles < 0) | (tiles >= self.target.total_tiles))
        rows.forbid(
            missing, f"no tile {{missing}} on a target of {self.target.total_tiles} tiles", missing=tiles
        )

    def mappings(self) -> None:
        """Every element of every input and result is held, in its own type.

        A result may have copies, and so may an input of a formula.
        """
        schedule = self.schedule
        wanted = zip(input_buffers(schedule.problem), schedule.inputs, strict=True)
        buffers = iter(schedule.buffers.items())
        for name, given in wanted:
            if next(buffers, None) != (name, given.dtype):
                raise CheckError(f"buffer {name!r} must have the problem's type, {given.dtype}")
        for name, dtype in schedule.buffers.items():
            if not schedule.plain and dtype in (DType.UNSIGNED, DType.BOOL):
                raise CheckError(
                    f"buffer {name!r} is {dtype}, but {schedule.operation} works in half and float"
                )
        for given in schedule.inputs:
            self._cover(input_rows(schedule, given), "input", given, isinstance(schedule.problem, Formula))
        for result in schedule.results:
            rows, output = output_rows(schedule, result), result.mapping
            self._cover(rows, "output", result, copies=True)
            used = output["lo"] < output["hi"]
            wrong = self.types[output["buffer"]] != REDUCE_TYPES.index(result.dtype)
            rows.forbid(used & wrong, f"{{buffer}} is {{buffer_type}}, but the output type is {result.dtype}")
            require_in_memory(rows.forbid, "{buffer}", output["at"], output["hi"] - output["lo"], used)

    def _cover(self, rows: BlamedRows, role: str, tensor: MappedTensor, copies: bool) -> None:
        lo, hi, count = rows.table["lo"], rows.table["hi"], tensor.size
        outside = (lo < 0) | (lo > hi) | (hi > count)
        rows.forbid(outside, f"[{{lo}}, {{hi}}] is not a range of the {count} {role} elements")
        used = lo < hi
        self._tiles(rows, rows.table["tile"], used)
        order = np.flatnonzero(used)[np.argsort(lo[used], kind="stable")]
        starts, reached = np.append(lo[order], count), np.maximum.accumulate(np.append(0, hi[order]))
        if (starts > reached).any():
            gap = (starts > reached).argmax()
            missing = f"range [{reached[gap]}, {starts[gap]}]"
            raise CheckError(f"no tile holds the {role_of(role, tensor)} {missing}")
        if not copies and (starts < reached).any():
            raise rows.error(order[(starts < reached).argmax()], "element {lo} is held twice")

    def exchange(self, index: int, transfers: Table) -> Table:
        """Transfers move whole words between buffers of one type, and never into the input."""
        rows = transfer_rows(self.schedule, index, transfers)
        src, dst, count = transfers["src"], transfers["dst"], transfers["count"]
        rows.forbid(count <= 0, "count must be positive, not {count}")
        for end in ("src", "dst"):
            self._tiles(rows, transfers[f"{end}_tile"])
            require_in_memory(rows.forbid, f"{{{end}}}", transfers[f"{end}_at"], count)
        retyped = self.types[src] != self.types[dst]
        rows.forbid(retyped, "a transfer cannot change the type: {src} is {src_type}, {dst} is {dst_type}")
        rows.forbid(dst < len(self.schedule.inputs), "the input is read-only")
        split = (transfers["src_at"] | transfers["dst_at"] | count) * self.sizes[src] % WORD_BYTES != 0
        rows.forbid(split, "{count} {src_type} elements from offset {src_at} to {dst_at} are not whole words")
        return transfers

    def compute(self, index: int, step: Compute) -> tuple[PassJobs, list[VariantJobs]]:
        """Each vertex exists, for its operation, types, counts and alignment, on a worker that exists."""
        vertices = step.vertices
        bare = (vertices["kind"] == Kind.REGIONS) & (sums(step.regions["vertex"], 1, len(vertices)) == 0)
        if bare.any():
            vertex = bare.argmax()
            place = f"step {index}, vertex {vertex} (regions) on tile {vertices['tile'][vertex]}"
            raise CheckError(f"{place}: a regions vertex needs a region")
        lowered = lower(step)
        jobs = lowered.jobs
        rows = job_rows(self.schedule, index, jobs)
        self._tiles(rows, jobs["tile"])
        absent = (jobs["worker"] < 0) | (jobs["worker"] >= self.target.workers)
        rows.forbid(absent, f"no worker {{worker}} on a tile of {self.target.workers} workers")
        rows.forbid(jobs["run"] <= 0, "outputs must be positive, not {run}")
        rows.forbid(jobs["rows"] <= 0, "rows must be positive, not {rows}")
        rows.forbid(jobs["dst"] < len(self.schedule.inputs), "the input is read-only")
        require_in_memory(rows.forbid, "{dst}", jobs["dst_at"], jobs["outputs"])
        self._regions(rows, lowered)
        variants = check_vertices(rows, lowered, self.types, self.target)
        reach = 1 + np.sum([(length - 1.0) * stride for length, stride in read_axes(jobs)], axis=0)
        require_in_memory(rows.forbid, "{src}", jobs["src_at"], reach, jobs["kind"] != Kind.REGIONS)
        require_in_memory(rows.forbid, "{other}", jobs["other_at"], other_counts(jobs))
        require_in_memory(rows.forbid, "{index}", jobs["index_at"], np.ones(len(jobs)))
        return with_index_jobs(lowered), variants

    def _regions(self, rows: BlamedRows, lowered: PassJobs) -> None:
        jobs, slices, job = lowered.jobs, lowered.slices, lowered.slice_job
        rows.forbid((jobs["kind"] == Kind.REGIONS) & (jobs["slices"] == 0), "a region needs a slice to read")

        def forbid(broken: Flags, rule: str, **more: Array) -> None:
            if broken.any():
                i = broken.argmax()
                raise rows.error(job[i], rule, **{name: column[i] for name, column in more.items()})

        count = slices["count"]
        forbid(count <= 0, "a slice's count must be positive, not {count}", count=count)
        require_in_memory(forbid, "a slice's buffer", slices["src_at"], count)
        ragged = count % jobs["outputs"][job] != 0
        forbid(ragged, "a slice of {count} elements is not whole rows of {outputs} outputs", count=count)
        head = np.searchsorted(jobs["vertex"], jobs["vertex"][job])
        mixed = self.types[slices["src"]] != self.types[jobs["src"][head]]
        mixed |= self.types[jobs["dst"][job]] != self.types[jobs["dst"][head]]
        forbid(mixed, "a regions vertex reads one type and writes one type")
