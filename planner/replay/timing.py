"""Counts the cycles and the live bytes of every step on every tile."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from ...model.target import Target
from ...vertices.casts import cast_cycles
from ...vertices.dtypes import REDUCE_TYPES
from ...vertices.fills import fill_cycles
from ...vertices.reduce import ReduceCosts
from ...vertices.tile import Tile
from ..problem.targets import TargetSpec, resolve_target
from ..schedules.schedule import JointSchedule, Schedule
from ..steps.tables import OPS, Exchange, Kind, Table
from ..support.errors import CheckError
from ..support.limits import require_within
from .arrays import Flags, Ints, equal_rows, row_keys, sums
from .jobs import PassJobs
from .limits import MAX_STEP_FIGURES
from .program import PreparedSchedule, prepare


@dataclass(frozen=True, eq=False)
class Measured:
    """Model cycles and bytes. Arrays are indexed by step, then by tile, then by worker."""

    target: Target
    cycles: int
    peak_bytes: int
    peak_tile: int
    """The first tile that holds `peak_bytes`."""
    is_exchange: Flags
    """Whether each step is an exchange rather than a compute pass."""
    sent: Ints
    """Bytes; a multicast counts once."""
    received: Ints
    worker_cycles: Ints
    """The sum of a worker's vertex cycles."""
    tile_cycles: Ints
    """How long the tile is busy. In an exchange that is the sync, and the time for its own bytes."""
    start: Ints
    """The cycle at which the tile starts the step. It waits from one step's `end` to the next `start`."""
    end: Ints
    live_bytes: Ints
    """The input, the exchange code and the buffers that are live in the step."""


def measure(schedule: Schedule | JointSchedule, target: TargetSpec | None = None) -> Measured:
    """The figures of a schedule on its own target or another, without running it on data.

    Raises `CheckError` if a transfer or vertex is illegal. The result, the claimed cycles and the fit in
    memory are left to `check`.
    """
    return count(*prepare_members(schedule, target))


@contextmanager
def blaming(schedule: Schedule | JointSchedule, member: int) -> Iterator[None]:
    """Adds to a `CheckError` which member of a joint schedule raised it."""
    try:
        yield
    except CheckError as error:
        if isinstance(schedule, Schedule):
            raise
        raise CheckError(f"member {member}: {error}") from None


def prepare_members(
    schedule: Schedule | JointSchedule, target: TargetSpec | None
) -> tuple[list[PreparedSchedule], Target]:
    """The program of each member, and the target that they are counted on."""
    members = (schedule,) if isinstance(schedule, Schedule) else schedule.schedules
    first = members[0]
    target = first.target if target is None else resolve_target(target)
    figures = len(first.steps) * target.tiles * (target.workers + 6)
    require_within("figures for steps on tiles", figures, MAX_STEP_FIGURES)
    programs = []
    for index, member in enumerate(members):
        with blaming(schedule, index):
            if member.target != first.target:
                raise CheckError("its target differs from that of member 0")
            if list(map(type, member.steps)) != list(map(type, first.steps)):
                raise CheckError("its kinds of step differ from those of member 0")
            programs.append(prepare(member, target))
    return programs, target


def count(programs: Sequence[PreparedSchedule], target: Target) -> Measured:
    """The figures of programs that run together: their loads add up in each step."""
    is_exchange = np.array([isinstance(step, Exchange) for step in programs[0].schedule.steps], bool)
    steps, tiles, workers = len(is_exchange), target.tiles, target.workers
    sent, received = np.zeros((2, steps, tiles), np.int64)
    work, live = np.zeros((steps, tiles, workers), np.int64), np.zeros((steps + 1, tiles), np.int64)
    messages = np.zeros(tiles, np.int64)
    for program in programs:
        live += program.memory.live_bytes(steps + 1)
        for index, step in enumerate(program.steps):
            if isinstance(step, PassJobs):
                cycles = _job_cycles(step.jobs, program.types, target.tile)
                np.add.at(work[index], (step.jobs["tile"], step.jobs["worker"]), cycles)
                continue
            size, sends = step["count"] * program.sizes[step["src"]], _distinct_sources(step, program)
            sent[index] += sums(step["src_tile"][sends], size[sends], tiles)
            received[index] += sums(step["dst_tile"], size, tiles)
            messages += sums(step["src_tile"][sends], 1, tiles) + sums(step["dst_tile"], 1, tiles)
    live += messages * target.message_bytes

    slowest = work.max(axis=2)
    busy = np.where(slowest > 0, target.launch_cycles + workers * slowest, 0)
    moving = np.maximum(sent[is_exchange], received[is_exchange]) / target.exchange_bytes_per_cycle
    busy[is_exchange] = target.sync_cycles + np.ceil(moving).astype(np.int64)
    start = _starts(is_exchange, busy)
    end = start + busy
    total, peak, fullest = int(end.max(initial=0)), int(live.max()), int(live.max(axis=0).argmax())
    return Measured(
        target, total, peak, fullest, is_exchange, sent, received, work, busy, start, end, live[1:]
    )


def _starts(is_exchange: Flags, busy: Ints) -> Ints:
    """All tiles enter and leave an exchange together. In between, each keeps its own clock."""
    start, clock = np.zeros_like(busy), np.zeros(busy.shape[1], np.int64)
    for index, together in enumerate(is_exchange):
        start[index] = clock.max() if together else clock
        clock = start[index] + (busy[index].max() if together else busy[index])
    return start


def _distinct_sources(transfers: Table, program: PreparedSchedule) -> Ints:
    """One transfer of each multicast."""
    sources = program.memory.address(transfers["src_tile"], transfers["src"], transfers["src_at"])
    return np.unique(row_keys(sources, transfers["count"]), return_index=True)[1]


def _job_cycles(jobs: Table, types: Ints, tile: Tile) -> Ints:
    cycles = np.zeros(len(jobs), np.int64)
    opens_vertex = np.diff(jobs["vertex"], prepend=-1) != 0
    for rows in equal_rows(jobs["kind"], jobs["op"], types[jobs["src"]], types[jobs["dst"]], jobs["update"]):
        alike = jobs[rows]
        job, outputs, partials = alike[0], alike["outputs"], alike["partials"]
        src, dst = REDUCE_TYPES[types[job["src"]]], REDUCE_TYPES[types[job["dst"]]]
        costs = ReduceCosts(OPS[job["op"]], src, dst, bool(job["update"]), tile)
        match Kind(job["kind"]):
            case Kind.STRIDED:
                cycles[rows] = costs.strided(outputs, partials, alike["stride"], alike["outer"])
            case Kind.CONTINUOUS:
                cycles[rows] = costs.continuous(outputs, partials)
            case Kind.SINGLE:
                cycles[rows] = costs.single(partials)
            case Kind.REGIONS:
                setup = costs.regions_setup * opens_vertex[rows]
                cycles[rows] = setup + costs.region(outputs, alike["slices"], partials)
            case Kind.CAST:
                cycles[rows] = cast_cycles(src, dst, outputs, tile)
            case Kind.FILL:
                cycles[rows] = fill_cycles(dst, outputs, tile)
    return cycles
