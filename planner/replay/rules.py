"""The rules that one range, transfer or vertex can break by itself, and the mappings' cover."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...model.target import Target
from ...vertices.dtypes import REDUCE_TYPES
from ...vertices.operations import TYPE_PAIRS, Op
from ...vertices.tile import WORD_BYTES
from ..schedules.schedule import Schedule
from ..steps.tables import OPS, Compute, Kind, Table
from ..support.errors import CheckError
from .arrays import Array, Flags, Ints, overlaps, sums
from .jobs import PassJobs, lower, read_axes
from .limits import MAX_BUFFER_ELEMENTS

COLUMN_BYTES = 8
_MAX_COUNT = 0xFFFF
_FAST_OPS = (Op.ADD, Op.SQUARE_ADD, Op.LOG_ADD, Op.MAX, Op.MIN)
_KIND_OPS = {Kind.STRIDED: _FAST_OPS, Kind.CONTINUOUS: _FAST_OPS, Kind.SINGLE: (Op.ADD, Op.SQUARE_ADD)}
_HAS_OP = np.array([[op in _KIND_OPS.get(kind, OPS) for op in OPS] for kind in Kind])
_HAS_TYPES = np.array([[[(a, b) in TYPE_PAIRS[op] for b in REDUCE_TYPES] for a in REDUCE_TYPES] for op in Op])
_SCALES = np.array([op.scales for op in Op])
_FLOATING = np.array([dtype.floating for dtype in REDUCE_TYPES])


@dataclass(frozen=True, eq=False)
class BlamedRows:
    """A table whose rows can be blamed. `place` and each rule are templates over a row's columns."""

    schedule: Schedule
    table: Table
    place: str

    def forbid(self, broken: Flags, rule: str, **more: Array) -> None:
        """Raises `CheckError` for the first row where `broken` holds."""
        if broken.any():
            row = int(broken.argmax())
            raise self.error(row, rule, **{name: column[row] for name, column in more.items()})

    def error(self, row: int, rule: str, **more: object) -> CheckError:
        """The error for one row."""
        values = dict(zip(self.table.dtype.names or (), self.table[row].item(), strict=True))
        buffers = list(self.schedule.buffers.items())
        for key in values.keys() & {"src", "dst", "buffer"}:
            name, values[f"{key}_type"] = buffers[values[key]]
            values[key] = repr(name)
        if "kind" in values:
            values |= {"kind": Kind(values["kind"]).label, "op": OPS[values["op"]]}
        return CheckError(f"{self.place}: {rule}".format(row=row, **values, **more))

    def forbid_overlap(self, starts: Ints, counts: Ints, rule: str) -> None:
        """Raises `CheckError` for a row whose run overlaps another's, which the rule may call `other`."""
        order, joined = overlaps(starts, starts + counts)
        if joined.any():
            at = int(joined.argmax())
            first, second = sorted(order[at - 1 : at + 1].tolist())
            raise self.error(second, rule, other=first)


def transfer_rows(schedule: Schedule, index: int, transfers: Table) -> BlamedRows:
    """The transfers of step `index`."""
    return BlamedRows(
        schedule, transfers, f"step {index}, transfer {{row}} from tile {{src_tile}} to tile {{dst_tile}}"
    )


def job_rows(schedule: Schedule, index: int, jobs: Table) -> BlamedRows:
    """The jobs of step `index`."""
    return BlamedRows(schedule, jobs, f"step {index}, vertex {{vertex}} ({{kind}}) on tile {{tile}}")


def output_rows(schedule: Schedule) -> BlamedRows:
    """The entries of the output mapping."""
    return BlamedRows(schedule, schedule.output, "output entry {row} on tile {tile}")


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
        missing = where & ((tiles < 0) | (tiles >= self.target.tiles))
        rows.forbid(missing, f"no tile {{missing}} on a target of {self.target.tiles} tiles", missing=tiles)

    def mappings(self) -> None:
        """The input holds each element once, and the output each result at least once, in its own type."""
        schedule, problem = self.schedule, self.schedule.problem
        if next(iter(schedule.buffers.items()), None) != ("in", problem.dtype):
            raise CheckError(f"buffer 'in' must have the problem's type, {problem.dtype}")
        self._cover(BlamedRows(schedule, schedule.input, "input of tile {tile}"), "input", problem.elements)
        rows, output = output_rows(schedule), schedule.output
        self._cover(rows, "output", problem.outputs)
        used = output["lo"] < output["hi"]
        wrong = self.types[output["buffer"]] != REDUCE_TYPES.index(problem.out_dtype)
        rows.forbid(
            used & wrong, f"{{buffer}} is {{buffer_type}}, but the output type is {problem.out_dtype}"
        )
        _in_memory(rows.forbid, "{buffer}", output["at"], output["hi"] - output["lo"], used)

    def _cover(self, rows: BlamedRows, what: str, count: int) -> None:
        lo, hi = rows.table["lo"], rows.table["hi"]
        outside = (lo < 0) | (lo > hi) | (hi > count)
        rows.forbid(outside, f"[{{lo}}, {{hi}}] is not a range of the {count} {what} elements")
        used = lo < hi
        self._tiles(rows, rows.table["tile"], used)
        order = np.flatnonzero(used)[np.argsort(lo[used], kind="stable")]
        starts, reached = np.append(lo[order], count), np.maximum.accumulate(np.append(0, hi[order]))
        for gap in np.flatnonzero(starts > reached)[:1]:
            raise CheckError(f"no tile holds the {what} range [{reached[gap]}, {starts[gap]}]")
        if what == "input":
            for twice in np.flatnonzero(starts < reached)[:1]:
                raise rows.error(order[twice], "element {lo} is held twice")

    def exchange(self, index: int, transfers: Table) -> Table:
        """Transfers move whole words between buffers of one type, and never into the input."""
        rows = transfer_rows(self.schedule, index, transfers)
        src, dst, count = transfers["src"], transfers["dst"], transfers["count"]
        rows.forbid(count <= 0, "count must be positive, not {count}")
        for end in ("src", "dst"):
            self._tiles(rows, transfers[f"{end}_tile"])
            _in_memory(rows.forbid, f"{{{end}}}", transfers[f"{end}_at"], count)
        retyped = self.types[src] != self.types[dst]
        rows.forbid(retyped, "a transfer cannot change the type: {src} is {src_type}, {dst} is {dst_type}")
        rows.forbid(dst == 0, "the input is read-only")
        split = (transfers["src_at"] | transfers["dst_at"] | count) * self.sizes[src] % WORD_BYTES != 0
        rows.forbid(split, "{count} {src_type} elements from offset {src_at} to {dst_at} are not whole words")
        return transfers

    def compute(self, index: int, step: Compute) -> PassJobs:
        """Each vertex exists, for its operation, types, counts and alignment, on a worker that exists."""
        vertices = step.vertices
        bare = (vertices["kind"] == Kind.REGIONS) & (sums(step.regions["vertex"], 1, len(vertices)) == 0)
        for vertex in np.flatnonzero(bare)[:1]:
            place = f"step {index}, vertex {vertex} (regions) on tile {vertices['tile'][vertex]}"
            raise CheckError(f"{place}: a regions vertex needs a region")
        lowered = lower(step)
        jobs = lowered.jobs
        rows = job_rows(self.schedule, index, jobs)
        self._tiles(rows, jobs["tile"])
        absent = (jobs["worker"] < 0) | (jobs["worker"] >= self.target.workers)
        rows.forbid(absent, f"no worker {{worker}} on a tile of {self.target.workers} workers")
        rows.forbid(jobs["outputs"] <= 0, "outputs must be positive, not {outputs}")
        rows.forbid(jobs["dst"] == 0, "the input is read-only")
        _in_memory(rows.forbid, "{dst}", jobs["dst_at"], jobs["outputs"])
        self._regions(rows, lowered)
        self._operations(rows)
        self._counts(rows)
        self._strided(rows)
        reach = 1 + np.sum([(length - 1.0) * stride for length, stride in read_axes(jobs)], axis=0)
        _in_memory(rows.forbid, "{src}", jobs["src_at"], reach, jobs["kind"] != Kind.REGIONS)
        return lowered

    def _regions(self, rows: BlamedRows, lowered: PassJobs) -> None:
        jobs, slices, job = lowered.jobs, lowered.slices, lowered.slice_job
        rows.forbid((jobs["kind"] == Kind.REGIONS) & (jobs["slices"] == 0), "a region needs a slice to read")

        def forbid(broken: Flags, rule: str, **more: Array) -> None:
            for i in np.flatnonzero(broken)[:1]:
                raise rows.error(job[i], rule, **{name: column[i] for name, column in more.items()})

        count = slices["count"]
        forbid(count <= 0, "a slice's count must be positive, not {count}", count=count)
        _in_memory(forbid, "a slice's buffer", slices["src_at"], count)
        ragged = count % jobs["outputs"][job] != 0
        forbid(ragged, "a slice of {count} elements is not whole rows of {outputs} outputs", count=count)
        head = np.searchsorted(jobs["vertex"], jobs["vertex"][job])
        mixed = self.types[slices["src"]] != self.types[jobs["src"][head]]
        mixed |= self.types[jobs["dst"][job]] != self.types[jobs["dst"][head]]
        forbid(mixed, "a regions vertex reads one type and writes one type")

    def _operations(self, rows: BlamedRows) -> None:
        jobs, wanted = rows.table, self.schedule.problem.op
        kind, op = jobs["kind"], jobs["op"]
        foreign = (kind != Kind.CAST) & (op != OPS.index(wanted)) & (op != OPS.index(wanted.later))
        rows.forbid(foreign, f"the operation is {{op}}, but the problem's is {wanted}")
        rows.forbid(~_HAS_OP[kind, op], "a {kind} vertex cannot do {op}")
        finishes = (jobs["update"] != 0) | ~np.isnan(jobs["scale"])
        rows.forbid(finishes & ~_SCALES[op], "{op} cannot scale or update")
        typed = _HAS_TYPES[op, self.types[jobs["src"]], self.types[jobs["dst"]]]
        reduces = (kind != Kind.CAST) & (kind != Kind.FILL)
        rows.forbid(reduces & ~typed, "{op} has no vertex from {src_type} to {dst_type}")

    def _counts(self, rows: BlamedRows) -> None:
        jobs = rows.table
        counted = jobs["kind"] <= Kind.SINGLE
        rows.forbid(counted & (jobs["partials"] <= 0), "partials must be positive, not {partials}")
        rows.forbid(
            counted & (jobs["partials"] > _MAX_COUNT), "{partials} partials do not fit a 16-bit count"
        )
        lanes = np.where(jobs["kind"] == Kind.STRIDED, COLUMN_BYTES // self.sizes[jobs["src"]], 1)
        too_many = counted & (jobs["outputs"] // lanes > _MAX_COUNT)
        rows.forbid(too_many, "{outputs} outputs do not fit a 16-bit count")

    def _strided(self, rows: BlamedRows) -> None:
        jobs = rows.table
        strided = jobs["kind"] == Kind.STRIDED
        rows.forbid(strided & ~_FLOATING[self.types[jobs["src"]]], "a strided vertex cannot read {src_type}")
        rows.forbid(strided & (jobs["stride"] <= 0), "stride must be positive, not {stride}")
        rows.forbid(jobs["outer"] <= 0, "outer must be positive, not {outer}")
        rows.forbid(jobs["outer_stride"] < 0, "outer_stride cannot be negative: {outer_stride}")
        rows.forbid((jobs["outer"] > 1) & (jobs["op"] == OPS.index(Op.LOG_ADD)), "log_add has no outer loop")
        for key in ("src_at", "outputs", "stride", "outer_stride"):
            split = strided & (jobs[key] * self.sizes[jobs["src"]] % COLUMN_BYTES != 0)
            what = "the source offset" if key == "src_at" else key
            rows.forbid(split, f"{what}, {{{key}}} {{src_type}} elements, is not in whole 8 bytes")
        split = strided & (jobs["dst_at"] * self.sizes[jobs["dst"]] % WORD_BYTES != 0)
        rows.forbid(split, "the destination offset {dst_at} in {dst} is not word-aligned")


def _in_memory(
    forbid: Callable[..., None], buffer: str, at: Ints, count: Array, where: Flags | bool = True
) -> None:
    forbid(where & (at < 0), f"the offset {{offset}} in {buffer} is negative", offset=at)
    beyond = where & (count > MAX_BUFFER_ELEMENTS - at)
    forbid(beyond, f"it reaches further into {buffer} than any tile's memory goes")
