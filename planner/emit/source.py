"""The facts about a schedule that more than one back end needs."""

from collections.abc import Sequence

import numpy as np

from ...model.target import Target
from ...vertices.dtypes import DType
from ...vertices.specs import ONE_OUTPUT, WITH_ROWS
from ...vertices.tile import WORD_BYTES
from ..schedules.data import JointData, ScheduleData
from ..schedules.steps import Compute, Exchange, Kind, Table, reads_other
from ..support.tables import Ints, offsets
from ..support.wording import counted


def members(schedule: ScheduleData | JointData) -> Sequence[ScheduleData]:
    """The reductions of a schedule: one, unless it is joint."""
    return schedule.schedules if isinstance(schedule, JointData) else [schedule]


def input_offsets(ranges: Table) -> Ints:
    """Where each range of the input starts in its tile's buffer."""
    return offsets(ranges["tile"], ranges["hi"] - ranges["lo"])


def output_entries(schedule: ScheduleData) -> Table:
    """The entries of all results."""
    return np.concatenate([result.mapping for result in schedule.results])


def elements_read(vertices: Table) -> Ints:
    """How far each vertex reads from `src_at` on, gaps included. It is 0 for regions and fills."""
    kind, outputs, partials = vertices["kind"], vertices["outputs"], vertices["partials"]
    span = outputs + vertices["stride"] * (partials - 1) + vertices["outer_stride"] * (vertices["outer"] - 1)
    reads = {Kind.STRIDED: span, Kind.CONTINUOUS: outputs * partials}
    reads |= dict.fromkeys(ONE_OUTPUT, partials)
    reads |= dict.fromkeys((Kind.REGIONS, Kind.FILL), 0 * outputs)
    return np.select([kind == each for each in reads], list(reads.values()), elements_written(vertices))


def elements_written(vertices: Table) -> Ints:
    """How many elements each vertex writes from `dst_at` on. It is 0 for regions."""
    kind, outputs = vertices["kind"], vertices["outputs"]
    kinds = [np.isin(kind, WITH_ROWS), np.isin(kind, ONE_OUTPUT), kind == Kind.REGIONS]
    return np.select(kinds, [outputs * vertices["rows"], 1, 0], outputs)


def writes(step: Compute) -> tuple[Ints, Ints, Ints, Ints]:
    """The vertex, buffer, start and end of everything that a pass writes, in the order of the vertices."""
    vertices, regions = step.vertices, step.regions
    plain = np.flatnonzero(vertices["kind"] != Kind.REGIONS)
    args = np.flatnonzero(vertices["kind"] == Kind.ARG)
    vertex = np.concatenate([plain, regions["vertex"], args])
    buffer = np.concatenate([vertices["dst"][plain], regions["dst"], vertices["index"][args]])
    at = np.concatenate([vertices["dst_at"][plain], regions["dst_at"], vertices["index_at"][args]])
    end = at + np.concatenate([elements_written(vertices)[plain], regions["outputs"], np.ones_like(args)])
    order = np.argsort(vertex, kind="stable")
    return vertex[order], buffer[order], at[order], end[order]


def step_touches(step: Exchange | Compute) -> list[tuple[Ints, Ints, Ints]]:
    """The tile, buffer and end of everything that a step reads or writes."""
    if isinstance(step, Exchange):
        moves = step.transfers
        return [(moves[f"{e}_tile"], moves[e], moves[f"{e}_at"] + moves["count"]) for e in ("src", "dst")]
    vertices, slices, tile = step.vertices, step.slices, step.vertices["tile"]
    others = np.select(
        [~reads_other(vertices), vertices["kind"] == Kind.BROADCAST, vertices["kind"] == Kind.ARG],
        [0, vertices["rows"], vertices["partials"]],
        vertices["outputs"],
    )
    vertex, buffer, _, end = writes(step)
    touches = [
        (tile[vertex], buffer, end),
        (tile[step.regions["vertex"][slices["region"]]], slices["src"], slices["src_at"] + slices["count"]),
    ]
    for key, count in (("src", elements_read(vertices)), ("other", others)):
        touches.append(
            (tile[count > 0], vertices[key][count > 0], (vertices[f"{key}_at"] + count)[count > 0])
        )
    return touches


def buffer_sizes(schedule: ScheduleData) -> Ints:
    """By buffer and tile, the elements up to the highest that the schedule uses."""
    output = output_entries(schedule)
    touches = [touch for step in schedule.steps for touch in step_touches(step)]
    for number, given in enumerate(schedule.inputs):
        ranges = given.mapping
        ends = input_offsets(ranges) + ranges["hi"] - ranges["lo"]
        touches.append((ranges["tile"], np.full(len(ranges), number), ends))
    touches.append((output["tile"], output["buffer"], output["at"] + output["hi"] - output["lo"]))
    sizes = np.zeros((len(schedule.buffers), schedule.target.total_tiles), np.int64)
    for tile, buffer, end in touches:
        np.maximum.at(sizes.ravel(), buffer * sizes.shape[1] + tile, np.ascontiguousarray(end))
    return sizes


def turns(step: Compute, types: Sequence[DType], whole_words: bool) -> Ints:
    """For each vertex, 0, or one more than the turn of the last earlier vertex that writes where it does.

    Vertices of one turn may run in any order. With `whole_words` they may also run at the same time, since
    then no two of them write into the same word.
    """
    vertex, buffer, lo, hi = writes(step)
    grain = np.array([WORD_BYTES // dtype.size if whole_words else 1 for dtype in types])[buffer]
    lo, hi = lo // grain, -(-hi // grain)
    base = (step.vertices["tile"][vertex] * len(types) + buffer) * int(hi.max(initial=0))
    lo, hi = lo + base, hi + base
    order = np.argsort(lo, kind="stable")
    meets = lo[order][1:] < np.maximum.accumulate(hi[order])[:-1]
    turn = np.zeros(len(step.vertices), np.int64)
    clashing = np.union1d(order[1:][meets], order[:-1][meets])
    written: dict[int, int] = {}  # the least turn that may write there next
    for group in np.split(clashing, np.flatnonzero(np.diff(vertex[clashing])) + 1) if len(clashing) else ():
        places = [place for write in group for place in range(lo[write], hi[write])]
        turn[vertex[group[0]]] = mine = max((written.get(place, 0) for place in places), default=0)
        written.update(dict.fromkeys(places, mine + 1))
    return turn


def machine(target: Target) -> str:
    """The target in a few words."""
    chips = f"{target.chips} chips ({target.topology}) of " if target.chips > 1 else ""
    return f"{chips}{counted(target.tiles, 'tile')} with {target.workers} workers"
