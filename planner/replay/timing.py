"""Counts the cycles and the live bytes of every step on every tile."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from ...model.target import Target
from ..problem.targets import TargetSpec, resolve_target
from ..schedules.schedule import JointSchedule, Schedule
from ..schedules.steps import Exchange, Table
from ..support.errors import CheckError
from ..support.limits import require_within
from .arrays import Flags, Ints
from .jobs import PassJobs
from .limits import MAX_STEP_FIGURES
from .program import PreparedSchedule, prepare
from .traffic import Traffic
from .vertex_rules import VariantJobs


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
    """How long the tile is busy. In an exchange that is the sync, the links' latency, and the time for its
    own bytes and messages; a tile with a transfer between chips also waits for the slowest link.
    """
    start: Ints
    """The cycle at which the tile starts the step. It waits from one step's `end` to the next `start`."""
    end: Ints
    live_bytes: Ints
    """The input, the exchange code and the buffers that are live in the step."""
    messages_sent: Ints
    """A multicast counts once."""
    messages_received: Ints
    links: tuple[tuple[int, int], ...]
    """The chips at the start and the end of each link. One chip has none."""
    link_bytes: Ints
    """Indexed by step, then by link."""
    hops: Ints
    """For each step, the most links that one transfer crosses."""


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
    figures = len(first.steps) * target.total_tiles * (target.workers + 6)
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
    steps, tiles, workers = len(is_exchange), target.total_tiles, target.workers
    work, live = np.zeros((steps, tiles, workers), np.int64), np.zeros((steps + 1, tiles), np.int64)
    traffic = Traffic(target, steps)
    for program in programs:
        live += program.memory.live_bytes(steps + 1)
        for index, step in enumerate(program.steps):
            if isinstance(step, PassJobs):
                cycles = _job_cycles(step.jobs, program.variants[index])
                np.add.at(work[index], (step.jobs["tile"], step.jobs["worker"]), cycles)
            else:
                traffic.add(index, step, program)
    live += traffic.messages.sum(axis=(0, 1)) * target.message_bytes

    slowest = work.max(axis=2)
    busy = np.where(slowest > 0, target.launch_cycles + workers * slowest, 0)
    busy[is_exchange] = traffic.tile_cycles(is_exchange)
    start = _starts(is_exchange, busy)
    end = start + busy
    return Measured(
        target=target,
        cycles=int(end.max(initial=0)),
        peak_bytes=int(live.max()),
        peak_tile=int(live.max(axis=0).argmax()),
        is_exchange=is_exchange,
        sent=traffic.bytes[0],
        received=traffic.bytes[1],
        worker_cycles=work,
        tile_cycles=busy,
        start=start,
        end=end,
        live_bytes=live[1:],
        messages_sent=traffic.messages[0],
        messages_received=traffic.messages[1],
        links=traffic.links,
        link_bytes=traffic.link_bytes,
        hops=traffic.hops,
    )


def _starts(is_exchange: Flags, busy: Ints) -> Ints:
    """All tiles enter and leave an exchange together. In between, each keeps its own clock."""
    start, clock = np.zeros_like(busy), np.zeros(busy.shape[1], np.int64)
    for index, together in enumerate(is_exchange):
        start[index] = clock.max() if together else clock
        clock = start[index] + (busy[index].max() if together else busy[index])
    return start


def _job_cycles(jobs: Table, variants: Sequence[VariantJobs]) -> Ints:
    cycles = np.zeros(len(jobs), np.int64)
    opens_vertex = np.diff(jobs["vertex"], prepend=-1) != 0
    indexed = jobs["counts_up"] == 0
    for variant, rows in variants:
        run, partials, stride, outer, slices, runs = (
            jobs[name][rows] for name in ("run", "partials", "stride", "outer", "slices", "rows")
        )
        each = variant.cycles(run, partials, stride, outer, slices=slices, rows=runs, indexed=indexed[rows])
        cycles[rows] = variant.setup * opens_vertex[rows] + each
    return cycles
