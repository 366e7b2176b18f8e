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
from ..schedules.steps import Compute, Exchange, Kind
from ..support.tables import Ints, classes, ints, total
from .origins import Values, before_exchange, before_pass, require_few

_Step = Exchange | Compute | ExchangeLoad | Pass
"""A step of a schedule, or of a program."""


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


@dataclass(frozen=True, eq=False)
class _Reads:
    """What a step does for the output: `after[targets[i]]` is made from `before[sources[i]]`.

    `stage` is the number of an exchange, and `None` for a pass.
    """

    stage: int | None
    before: Values
    after: Values
    sources: Ints
    targets: Ints


def tree_of(program: Program) -> Tree:
    """The tree of an output of the first result whose inputs lie on the most tiles. There must be one."""
    require_few(_rows(program))
    problem = program.problem
    output = _most_shared(program)
    steps = [step for step in program.steps if step]
    results = program.flat_results()[0]
    tree = traced(steps, problem.reduction, results, output, len(problem.layouts), not problem.is_composite)
    if isinstance(problem.subject, Formula):
        name, shape = next(iter(problem.subject.result_shapes.items()))
        whole = name
    else:
        name, shape = "output", problem.subject.out_shape
        whole = "the only output"
    index = ", ".join(map(str, np.unravel_index(output, shape or (1,))))
    return replace(tree, name=f"{name} [{index}]" if math.prod(shape) > 1 else whole)


def traced(
    steps: Sequence[_Step], reduction: Reduction, results: Ranges, output: int, inputs: int, whole_runs: bool
) -> Tree:
    """The tree of the copy of `output` that is written last, back to the first `inputs` buffers.

    The identity, as padding, is left out. A composite reads a value more than once, so there a tile may have
    links to several others.
    """
    ends = results[(results.lo <= output) & (output < results.hi)]
    end = ends[ints([ends.buffer.argmax()])]
    values = Values.of(1, tile=end.tile, buffer=end.buffer, at=end.at + output - end.lo)
    stage = sum(isinstance(step, Exchange | ExchangeLoad) for step in steps)
    history: list[_Reads] = []
    for given in reversed(steps):
        step = _listed(given, values.tile, reduction)
        number = None
        if isinstance(step, Compute):
            found = before_pass(step, values, whole_runs)
        else:
            found = before_exchange(step, values)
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


def _levels(start: Values, history: Sequence[_Reads], input_buffers: int) -> tuple[Level, ...]:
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


def _level(stage: int, values: Values, inputs: Ints, depth: int) -> Level:
    """The tiles whose values have any `inputs` behind them, as yet without links."""
    real = inputs > 0
    tiles, place = np.unique(values.tile[real], return_inverse=True)
    counts = total(place, values.count[real], len(tiles))
    behind = total(place, inputs[real], len(tiles))
    return Level(stage, tiles, counts, np.minimum(behind, depth), ints([]), ints([]))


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
