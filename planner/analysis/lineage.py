"""The reduction tree of one output, found by following it backwards through the schedule."""

from dataclasses import dataclass

import numpy as np

from ..layout.ranges import Ranges
from ..lowering.lower import to_schedule
from ..lowering.program import Program
from ..replay.jobs import lower, read_axes
from ..schedules.schedule import Schedule
from ..steps.tables import Compute, Exchange, Kind
from ..support.intervals import overlaps
from ..support.tables import Ints, expand, ints, least_of_each, total

MOST_ROWS = 3_000_000
"""Transfers, vertices and slices of a schedule that is traced; also values followed at one time."""


class TooLargeError(ValueError):
    """Tracing would take more than `MOST_ROWS` rows."""


@dataclass(frozen=True, eq=False)
class Level:
    """The tiles that have a part of the output after `stage`; 0 stands for the time before any exchange.

    Per tile, `values` counts what it starts from and `inputs` the input elements that stand behind those.
    Link `i` leads from tile `sources[i]` of the level before to `targets[i]` of this one, both as places.
    """

    stage: int
    tiles: Ints
    values: Ints
    inputs: Ints
    sources: Ints
    targets: Ints


@dataclass(frozen=True, eq=False)
class Tree:
    """The levels of the flat index `output`, from its inputs to one of the tiles (`copies`) where it ends."""

    output: int
    copies: int
    levels: tuple[Level, ...]


@dataclass(frozen=True, eq=False)
class _Values:
    """`count` elements each, read on the way to the value `parent` that arrives in the next exchange.

    Only entries for the input buffer, where tracing ends, stand for more than one element.
    """

    tile: Ints
    buffer: Ints
    at: Ints
    count: Ints
    parent: Ints


def tree_of(program: Program) -> Tree:
    """The tree of an output whose inputs lie on the most tiles. The reduction must have elements."""
    _require_few(_rows(program))
    return trace_output(to_schedule(program), _most_shared(program))


def trace_output(schedule: Schedule, output: int) -> Tree:
    """The tree of the copy of `output` that is written last. The identity, as padding, is left out."""
    ends = schedule.output[(schedule.output["lo"] <= output) & (output < schedule.output["hi"])]
    end = ends[[ends["buffer"].argmax()]]
    values = _Values(end["tile"], end["buffer"], end["at"] + output - end["lo"], ints([1]), ints([0]))
    stage = sum(isinstance(step, Exchange) for step in schedule.steps)
    arrivals: list[tuple[int, _Values]] = []
    for step in reversed(schedule.steps):
        if isinstance(step, Compute):
            values = _before_pass(step, values)
            continue
        if earlier := _before_exchange(step, values):
            arrivals.append((stage, values))
            values = earlier
        stage -= 1
    return Tree(output, len(np.unique(ends["tile"])), _levels([(0, values), *reversed(arrivals)]))


def _levels(arrivals: list[tuple[int, _Values]]) -> tuple[Level, ...]:
    levels, nothing = list[Level](), ints([])
    inputs, place, parent = nothing, nothing, nothing
    for stage, values in arrivals:
        inputs = total(parent, inputs, len(values.tile)) if levels else values.count * (values.buffer == 0)
        real = inputs > 0
        tiles = np.unique(values.tile[real])
        here = np.searchsorted(tiles, values.tile)
        sources, targets = np.unique(np.stack([place, here[parent]]), axis=1)
        place, parent, inputs = here[real], values.parent[real], inputs[real]
        counts = (total(place, each, len(tiles)) for each in (values.count[real], inputs))
        levels.append(Level(stage, tiles, next(counts), next(counts), sources, targets))
    return tuple(levels)


def _writers(values: _Values, tile: Ints, buffer: Ints, at: Ints, size: Ints) -> tuple[Ints, Ints, Ints]:
    """Which values lie in these ranges, the last range that each lies in, and how far into it."""
    if not len(tile) or not len(values.tile):
        return ints([]), ints([]), ints([])
    buffers = max(buffer.max(), values.buffer.max()) + 1
    span = max((at + size).max(), values.at.max()) + 1
    begin = (tile * buffers + buffer) * span + at
    address = (values.tile * buffers + values.buffer) * span + values.at
    row, value = overlaps(begin, begin + size, address, address + 1)
    last = least_of_each(value, -row)  # a worker may fill a row with the identity, and then write over it
    return value[last], row[last], address[value[last]] - begin[row[last]]


def _before_exchange(step: Exchange, values: _Values) -> _Values | None:
    """Where the values were before the step, or `None` if it moves none of them."""
    moves = step.transfers
    found, row, into = _writers(values, moves["dst_tile"], moves["dst"], moves["dst_at"], moves["count"])
    if not len(found):
        return None
    tile, buffer, at = values.tile.copy(), values.buffer.copy(), values.at.copy()
    tile[found], buffer[found] = moves["src_tile"][row], moves["src"][row]
    at[found] = moves["src_at"][row] + into
    return _Values(tile, buffer, at, values.count, np.arange(len(tile)))


def _before_pass(step: Compute, values: _Values) -> _Values:
    """The values, with each one that the pass writes replaced by those that it reads for it."""
    lowered = lower(step)
    jobs = lowered.jobs
    found, row, into = _writers(values, jobs["tile"], jobs["dst"], jobs["dst_at"], jobs["outputs"])
    jobs, kept = jobs[row], np.setdiff1d(np.arange(len(values.tile)), found)

    # A run is `length` elements `stride` apart: one turn of a vertex's outer loop, or one slice of a region.
    (outer, leap), (rows, pitch), (_, across) = read_axes(jobs)
    block, turn = expand(outer * (jobs["kind"] != Kind.REGIONS) * (jobs["kind"] != Kind.FILL))
    first = (jobs["src_at"] + into * across)[block] + turn * leap[block]
    region, nth = expand(jobs["slices"])
    slices, width = lowered.slices[jobs["first_slice"][region] + nth], jobs["outputs"][region]
    owner, buffer, first, length, stride = np.hstack(
        [
            (found[block], jobs["src"][block], first, rows[block], pitch[block]),
            (found[region], slices["src"], slices["src_at"] + into[region], slices["count"] // width, width),
        ]
    )
    entries = np.where(buffer == 0, 1, length)
    _require_few(int(entries.sum()))
    run, nth = expand(entries)
    origin = np.append(kept, owner[run])
    return _Values(
        values.tile[origin],
        np.append(values.buffer[kept], buffer[run]),
        np.append(values.at[kept], first[run] + nth * stride[run]),
        np.append(values.count[kept], (length // entries)[run]),
        values.parent[origin],
    )


def _most_shared(program: Program) -> int:
    layout = program.problem.layout
    assert layout is not None
    held = layout.boxes.outputs.united()
    lo, hi = np.sort(held.lo), np.sort(held.hi)
    holders = np.searchsorted(lo, lo, "right") - np.searchsorted(hi, lo, "right")
    output = int(lo[holders.argmax()])
    chosen = Ranges.of(1, lo=output, hi=output + 1)
    return int((layout.numbering().backward(chosen) if layout.numbering else chosen).lo[0])


def _rows(program: Program) -> int:
    """About how many rows the schedule has. A transfer is a message at each end, unless it is a multicast."""
    rows = sum(int(move.messages.sum()) // 2 for move in program.moves)
    for calls in (one.calls for one in program.passes):
        sliced = (calls.kind == Kind.REGIONS) & (calls.stride != calls.outputs)
        rows += int((calls.repeat * np.where(sliced, calls.partials, 1)).sum())
    return rows


def _require_few(rows: int) -> None:
    if rows > MOST_ROWS:
        raise TooLargeError(f"it would take {rows:,} table rows to trace, over the limit of {MOST_ROWS:,}")
