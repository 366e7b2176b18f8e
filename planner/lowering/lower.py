"""From all of a plan's decisions to its program, and from a program to its schedule."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest

import numpy as np

from ..builder.builder import Builder
from ..builder.contents import Contents
from ..builder.exchanges import ExchangeLoad
from ..builder.program import Program
from ..formula.formula import Formula
from ..kernels.calls import Calls
from ..layout.problem import Destination, Problem
from ..layout.ranges import Ranges
from ..schedules.data import input_buffers
from ..schedules.schedule import Schedule
from ..schedules.steps import OUTPUT, RANGE, TRANSFER, Compute, Exchange, Table
from ..support.clock import check_clock
from ..support.intervals import overlaps
from ..support.tables import Ints
from .decisions import Decisions
from .empty import without_input
from .first_stage import with_block
from .progress import PlannedStage, Progress
from .stage_decision import StageDecision
from .start import Round
from .unsuited import UnsuitedError

_Level = Sequence[PlannedStage | None]
"""The stages that share an exchange: one for each group of outputs that is still open."""


def build(problem: Problem, decisions: Decisions, pools: Sequence[Ints] = ()) -> Program:
    """The program that `decisions` describe. Raises `UnsuitedError` if they do not suit the problem."""
    return lowered(problem, decisions, pools=pools).program


def lowered(
    problem: Problem, decisions: Decisions, builder: Builder | None = None, pools: Sequence[Ints] = ()
) -> Progress:
    """The whole reduction, closing copy included, written on `builder` or else on a new one.

    A given builder has no tasks yet, and has the buffers that the layout's boxes name. `pools` may give each
    stage's tiles.
    """
    if not problem.reduction.elements:
        return without_input(Progress.blank(problem, builder=builder))
    progress = Progress.blank(with_block(problem, decisions.block), decisions.pipelined, builder)
    for which in range(decisions.rounds):
        check_clock()
        progress, levels = _started(progress, decisions, which)
        for number, level in enumerate(levels):
            progress = progress.advance(level, pools[number] if number < len(pools) else None)
    return progress.delivered()


def before_last_stage(
    problem: Problem, decisions: Decisions, builder: Builder | None = None
) -> tuple[Progress, StageDecision] | None:
    """The reduction just before its last stage, and that stage.

    It is `None` unless the plan has one round, one group of outputs, and a stage.
    """
    if decisions.rounds > 1 or decisions.splits or not problem.reduction.elements:
        return None
    blank = Progress.blank(with_block(problem, decisions.block), decisions.pipelined, builder)
    progress, levels = _started(blank, decisions, 0)
    if not levels:
        return None
    for level in levels[:-1]:
        progress = progress.advance(level)
    return progress, decisions.chains[0][-1]


def _started(progress: Progress, decisions: Decisions, which: int) -> tuple[Progress, list[_Level]]:
    """The reduction after the start of round number `which`, and the stages that this round still needs."""
    started = decisions.start.begin(progress, Round(which, decisions.rounds, decisions.splits))
    chains: list[list[PlannedStage]] = []
    for group, matrix in enumerate(started.matrices):
        chain = decisions.chains[group] if matrix and group < len(decisions.chains) else ()
        if matrix and not chain:
            raise UnsuitedError(
                "some outputs have partials on several tiles, but the plan has no stage for them"
            )
        chains.append([(stage, number == len(chain)) for number, stage in enumerate(chain, 1)])
    return started, list(zip_longest(*chains))


def to_schedule(program: Program, kinds: list[bool] | None = None, cycles: int | None = None) -> Schedule:
    """Lists every transfer and vertex. In a joint plan, `kinds` tells which steps are exchanges."""
    problem, subject = program.problem, program.problem.subject
    steps: list[Exchange | Compute] = []
    contents = Contents(program)
    for n, step in enumerate(program.steps):
        if isinstance(step, ExchangeLoad):
            steps.append(Exchange(step.transfers(), ", ".join(contents.carried(step))))
        elif step:
            note = "; ".join(work.phrase for work in contents.computed(step))
            steps.append(replace(step.calls.to_compute(problem.reduction), note=note))
        elif kinds and kinds[n]:
            steps.append(Exchange(np.empty(0, TRANSFER)))
        else:
            steps.append(Calls.of(0).to_compute(problem.reduction))
    names = input_buffers(subject)
    names += [f"t{n}" for n in range(len(names), len(program.buffers))]
    buffers = dict(zip(names, program.buffers, strict=True))
    labels = {names[buffer]: label for buffer, label in contents.labels().items()}
    count = program.cycles if cycles is None else cycles
    inputs = []
    for layout in problem.layouts:
        assert layout is not None
        inputs.append(_table(RANGE, layout.ranges()))
    outputs = [_output(*pair) for pair in zip(program.flat_results(), problem.destinations, strict=True)]
    given: Table | dict[str, Table] = inputs[0]
    results: Table | dict[str, Table] = outputs[0]
    if isinstance(subject, Formula):
        given = dict(zip(subject.inputs, inputs, strict=True))
        results = dict(zip(subject.outputs, outputs, strict=True))
    return Schedule(problem.target, subject, count, buffers, given, tuple(steps), results, labels=labels)


def _output(results: Ranges, destination: Destination) -> Table:
    """The entries that say where one result lies."""
    results = results[np.lexsort((results.lo, results.tile))].joined(in_memory=True)
    if destination.ranges is not None:
        results = _in_order(results, destination.ranges)
    return _table(OUTPUT, results)


def _in_order(results: Ranges, asked: Ranges) -> Ranges:
    """The results cut and ordered as the output mapping lists them. What a tile lists twice, it gets once."""
    if asked.size.sum() != results.size.sum():
        return results
    i, j = overlaps(*asked.keyed(), *results.keyed())
    return results.narrowed(j, asked.lo[i], asked.hi[i])


def _table(dtype: np.dtype[np.void], ranges: Ranges) -> Table:
    table = np.empty(len(ranges), dtype)
    for name in dtype.names or ():
        table[name] = getattr(ranges, name)
    return table
