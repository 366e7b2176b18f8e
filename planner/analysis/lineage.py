"""The reduction tree of one output, found by following it backwards through the schedule."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..builder.exchanges import ExchangeLoad
from ..builder.program import Pass, Program
from ..formula.formula import Formula
from ..layout.layouts import flat_indices
from ..layout.ranges import Ranges
from ..problem.reduction import Reduction
from ..schedules.schedule import Schedule
from ..schedules.steps import Compute, Exchange, Kind, Table
from ..support.intervals import overlaps
from ..support.tables import Column, Ints, Rows, classes, expand, ints, least_of_each, total

MOST_ROWS = 3_000_000
"""Transfers, vertices and slices of a schedule that is traced; also values followed at one time."""

_Step = Exchange | Compute | ExchangeLoad | Pass
"""A step of a schedule, or of a program."""


class TooLargeError(ValueError):
    """Tracing would take more than `MOST_ROWS` rows."""


@dataclass(frozen=True, eq=False)
class Level:
    """The tiles that have a part of the output after `stage`; 0 stands for the time before any exchange.

    Per tile, `values` counts what it starts from and `inputs` the input elements that stand behind those.
    A composite reads values more than once, so after level 0 its `inputs` are only an upper limit.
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
    name: str = "the output"


class _Values(Rows):
    """Values that the output is made of, with `count` elements each.

    Only entries for the input buffer, where tracing ends, stand for more than one element.
    """

    tile = Column()
    buffer = Column()
    at = Column()
    count = Column(1)


@dataclass(frozen=True, eq=False)
class _Reads:
    """What a step does for the output: `after[targets[i]]` is made from `before[sources[i]]`.

    `stage` is the number of an exchange, and `None` for a pass.
    """

    stage: int | None
    before: _Values
    after: _Values
    sources: Ints
    targets: Ints


def tree_of(program: Program) -> Tree:
    """The tree of an output of the first result whose inputs lie on the most tiles. There must be one."""
    _require_few(_rows(program))
    problem = program.problem
    output = _most_shared(program)
    steps = [step for step in program.steps if step]
    results = program.flat_results()[0]
    tree = _traced(steps, problem.reduction, results, output, len(problem.layouts), not problem.is_composite)
    if isinstance(problem.subject, Formula):
        name, shape = next(iter(problem.subject.result_shapes.items()))
        whole = name
    else:
        name, shape = "output", problem.subject.out_shape
        whole = "the only output"
    index = ", ".join(map(str, np.unravel_index(output, shape or (1,))))
    return replace(tree, name=f"{name} [{index}]" if math.prod(shape) > 1 else whole)


def trace_output(schedule: Schedule, output: int) -> Tree:
    """The tree of an output of a reduction's schedule."""
    assert isinstance(schedule.problem, Reduction)
    entries = schedule.results[0].mapping
    columns = {name: entries[name] for name in ("tile", "buffer", "at", "lo", "hi")}
    results = Ranges.of(len(entries), **columns)
    whole_runs = schedule.problem.composite is None
    return _traced(schedule.steps, schedule.problem, results, output, 1, whole_runs)


def _traced(
    steps: Sequence[_Step], reduction: Reduction, results: Ranges, output: int, inputs: int, whole_runs: bool
) -> Tree:
    """The tree of the copy of `output` that is written last, back to the first `inputs` buffers.

    The identity, as padding, is left out. A composite reads a value more than once, so there a tile may have
    links to several others.
    """
    ends = results[(results.lo <= output) & (output < results.hi)]
    end = ends[ints([ends.buffer.argmax()])]
    values = _Values.of(1, tile=end.tile, buffer=end.buffer, at=end.at + output - end.lo)
    stage = sum(isinstance(step, Exchange | ExchangeLoad) for step in steps)
    history: list[_Reads] = []
    for given in reversed(steps):
        step = _listed(given, values.tile, reduction)
        number = None
        if isinstance(step, Compute):
            found = _before_pass(step, values, whole_runs)
        else:
            found = _before_exchange(step, values)
            number = stage
            stage -= 1
        if found is not None:
            read, targets = found
            earlier, sources = read.distinct()
            history.append(_Reads(number, earlier, values, sources, targets))
            values = earlier
    return Tree(output, len(np.unique(ends.tile)), _levels(values, history[::-1], inputs))


def _listed(step: _Step, tiles: Ints, reduction: Reduction) -> Exchange | Compute:
    """The step as a schedule has it. Of a program's step, only what writes on these tiles is kept."""
    if isinstance(step, ExchangeLoad):
        transfers = step.transfers()
        return Exchange(transfers[np.isin(transfers["dst_tile"], tiles)])
    if isinstance(step, Pass):
        return step.calls[np.isin(step.calls.tile, tiles)].to_compute(reduction)
    return step


def _levels(start: _Values, history: Sequence[_Reads], input_buffers: int) -> tuple[Level, ...]:
    """Goes forwards again, to find how many inputs stand behind each value. Padding has none."""
    inputs = start.count * (start.buffer < input_buffers)
    depth = int(inputs.sum())
    levels = [_level(0, start, inputs, depth)]
    for reads in history:
        inputs = np.minimum(total(reads.targets, inputs[reads.sources], len(reads.after)), depth)
        if reads.stage is None:
            continue
        level = _level(reads.stage, reads.after, inputs, depth)
        real = inputs[reads.targets] > 0
        sources = np.searchsorted(levels[-1].tiles, reads.before.tile[reads.sources[real]])
        targets = np.searchsorted(level.tiles, reads.after.tile[reads.targets[real]])
        links = classes(sources, targets)[0]
        levels.append(replace(level, sources=sources[links], targets=targets[links]))
    return tuple(levels)


def _level(stage: int, values: _Values, inputs: Ints, depth: int) -> Level:
    """The tiles whose values have any `inputs` behind them, as yet without links."""
    real = inputs > 0
    tiles, place = np.unique(values.tile[real], return_inverse=True)
    counts = total(place, values.count[real], len(tiles))
    behind = total(place, inputs[real], len(tiles))
    return Level(stage, tiles, counts, np.minimum(behind, depth), ints([]), ints([]))


def _writers(values: _Values, tile: Ints, buffer: Ints, at: Ints, size: Ints) -> tuple[Ints, Ints, Ints]:
    """Which values lie in these ranges, the last range that each lies in, and how far into it."""
    some = np.flatnonzero(size)
    if not len(some) or not len(values):
        return ints([]), ints([]), ints([])
    buffers = max(buffer.max(), values.buffer.max()) + 1
    span = max((at + size).max(), values.at.max()) + 1
    begin = ((tile * buffers + buffer) * span + at)[some]
    address = (values.tile * buffers + values.buffer) * span + values.at
    row, value = overlaps(begin, begin + size[some], address, address + 1)
    last = least_of_each(value, -row)  # a worker may fill a row with the identity, and then write over it
    return value[last], some[row[last]], address[value[last]] - begin[row[last]]


def _before_exchange(step: Exchange, values: _Values) -> tuple[_Values, Ints] | None:
    """Where the values were before the step, and the index of each; or `None` if it moves none of them."""
    moves = step.transfers
    found, row, into = _writers(values, moves["dst_tile"], moves["dst"], moves["dst_at"], moves["count"])
    if not len(found):
        return None
    tile, buffer, at = values.tile.copy(), values.buffer.copy(), values.at.copy()
    tile[found], buffer[found] = moves["src_tile"][row], moves["src"][row]
    at[found] = moves["src_at"][row] + into
    return values.replace(tile=tile, buffer=buffer, at=at), np.arange(len(values))


def _before_pass(step: Compute, values: _Values, whole_runs: bool) -> tuple[_Values, Ints] | None:
    """The values that the pass leaves alone or reads, and the index of the value that each becomes.

    The result is `None` if the pass writes none of the values. With `whole_runs`, a run of the input is one
    entry. That is right if no input is read twice.
    """
    vertices, regions = _without_arg(step.vertices), step.regions
    kind = vertices["kind"]
    size = np.select(
        [kind == Kind.REGIONS, kind == Kind.SINGLE, np.isin(kind, (Kind.BROADCAST, Kind.VECTOR))],
        [0, 1, vertices["outputs"] * vertices["rows"]],
        vertices["outputs"],
    )
    dst, dst_at = (np.append(vertices[name], regions[name]) for name in ("dst", "dst_at"))
    tile = np.append(vertices["tile"], vertices["tile"][regions["vertex"]])
    found, row, into = _writers(values, tile, dst, dst_at, np.append(size, regions["outputs"]))
    if not len(found):
        return None
    plain = row < len(vertices)
    owner, buffer, first, length, stride = np.hstack(
        [
            _vertex_reads(vertices[row[plain]], found[plain], into[plain]),
            _region_reads(step, row[~plain] - len(vertices), found[~plain], into[~plain]),
        ]
    )
    entries = np.where((buffer == 0) & whole_runs, 1, length)
    _require_few(int(entries.sum()))
    run, nth = expand(entries)
    read = values[owner[run]].replace(
        buffer=buffer[run], at=first[run] + nth * stride[run], count=(length // entries)[run]
    )
    kept = np.delete(np.arange(len(values)), found)
    return _Values.concat([values[kept], read]), np.append(kept, owner[run])


def _without_arg(vertices: Table) -> Table:
    """The vertices with each arg vertex as two that reduce its run, to the extreme and to its index."""
    is_arg = vertices["kind"] == Kind.ARG
    vertices = vertices.copy()
    vertices["kind"][is_arg] = Kind.SINGLE
    indices = vertices[is_arg]
    indices["dst"] = indices["index"]
    indices["dst_at"] = indices["index_at"]
    return np.concatenate([vertices, indices])


def _vertex_reads(vertices: Table, owner: Ints, into: Ints) -> Ints:
    """What each vertex reads for its output `into`: rows of owner, buffer, first element, length, stride."""
    kind, ones = vertices["kind"], np.ones(len(vertices), np.int64)
    strided, in_runs = kind == Kind.STRIDED, np.isin(kind, (Kind.CONTINUOUS, Kind.SINGLE))
    length = np.where(strided | in_runs, vertices["partials"], 1)
    first = vertices["src_at"] + into * np.where(in_runs, length, 1)
    reads = np.stack([owner, vertices["src"], first, length, np.where(strided, vertices["stride"], 1)])
    which, turn = expand(np.where(strided, vertices["outer"], kind != Kind.FILL))
    reads = reads[:, which]
    reads[2] += turn * vertices["outer_stride"][which]

    scalars = (kind == Kind.BROADCAST) & np.isnan(vertices["constant"])
    row, column = np.divmod(into, np.maximum(vertices["outputs"], 1))
    other_at = vertices["other_at"] + np.select([scalars, kind == Kind.VECTOR], [row, column], into)
    others = np.stack([owner, vertices["other"], other_at, ones, ones])
    return np.hstack([reads, others[:, scalars | np.isin(kind, (Kind.BINARY, Kind.VECTOR))]])


def _region_reads(step: Compute, region: Ints, owner: Ints, into: Ints) -> Ints:
    """The same for regions, with a run in each of their slices."""
    begin, end = (np.searchsorted(step.slices["region"], region, side) for side in ("left", "right"))
    which, nth = expand(end - begin)
    slices, width = step.slices[begin[which] + nth], step.regions["outputs"][region[which]]
    first = slices["src_at"] + into[which]
    return np.stack([owner[which], slices["src"], first, slices["count"] // width, width])


def _most_shared(program: Program) -> int:
    layout = program.problem.layout
    assert layout is not None
    held = layout.boxes.outputs.united()
    lo, hi = np.sort(held.lo), np.sort(held.hi)
    holders = np.searchsorted(lo, lo, "right") - np.searchsorted(hi, lo, "right")
    output = int(lo[holders.argmax()])
    chosen = Ranges.of(1, lo=output, hi=output + 1)
    index = (layout.numbering().backward(chosen) if layout.numbering else chosen).lo[:1]
    problem = program.problem
    reduction = problem.reduction
    size = problem.graph.results[0].size if problem.is_composite else reduction.sets
    if size not in (reduction.sets, reduction.elements):  # the result is not laid out by these sets
        return 0
    if size == reduction.elements:  # the first element of that set
        kept = [axis for axis in range(len(reduction.shape)) if axis not in reduction.axes]
        index = flat_indices(index, reduction.shape, kept)
    return int(index[0])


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
