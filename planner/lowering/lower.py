"""From all of a plan's decisions to its program, and from a program to its schedule."""

from collections.abc import Sequence

import numpy as np

from ..builder.exchanges import ExchangeLoad
from ..builder.program import Program
from ..kernels.calls import Calls
from ..layout.problem import Problem
from ..layout.ranges import Ranges
from ..schedules.schedule import Schedule
from ..schedules.steps import OUTPUT, RANGE, TRANSFER, Compute, Exchange, Table
from ..support.clock import check_clock
from ..support.intervals import overlaps
from ..support.tables import Ints
from .decisions import Decisions, UnsuitedError
from .first_stage import begin, with_block, without_input
from .progress import Progress


def build(
    problem: Problem,
    decisions: Decisions,
    pools: Sequence[Ints] = (),
) -> Program:
    """The program that `decisions` describe. Raises `UnsuitedError` if they do not suit the problem.

    `pools` may give each stage's tiles.
    """
    if not problem.reduction.elements:
        return without_input(problem).program
    problem = with_block(problem, decisions.block)
    progress = Progress.blank(problem, decisions.pipelined)
    for which in range(decisions.rounds):
        check_clock()
        started = begin(progress, decisions.start, decisions.splits, decisions.rounds, which)
        if started is None:
            raise UnsuitedError("raw input cannot travel, since the layout cuts through words; set keep to 1")
        progress = started
        chains = [
            () if matrix is None else decisions.chains[n] if n < len(decisions.chains) else ()
            for n, matrix in enumerate(progress.matrices)
        ]
        if any(matrix and not chain for matrix, chain in zip(progress.matrices, chains, strict=True)):
            raise UnsuitedError(
                "some outputs have partials on several tiles, but the plan has no stage for them"
            )
        for level in range(max(map(len, chains), default=0)):
            steps = [
                (chain[level], level == len(chain) - 1) if level < len(chain) else None for chain in chains
            ]
            progress = progress.advance(steps, pools[level] if level < len(pools) else None)
    return progress.delivered().program


def to_schedule(program: Program, kinds: list[bool] | None = None, cycles: int | None = None) -> Schedule:
    """Lists every transfer and vertex. In a joint plan, `kinds` tells which steps are exchanges."""
    problem, layout = program.problem, program.problem.layout
    assert layout is not None
    steps: list[Exchange | Compute] = []
    for n, step in enumerate(program.steps):
        if isinstance(step, ExchangeLoad):
            steps.append(Exchange(step.transfers()))
        elif step is None and kinds and kinds[n]:
            steps.append(Exchange(np.empty(0, TRANSFER)))
        else:
            steps.append((step.calls if step else Calls.of(0)).to_compute(problem.reduction))
    results = layout.numbering().backward(program.results) if layout.numbering else program.results
    results = results[np.lexsort((results.lo, results.tile))].joined(in_memory=True)
    if problem.destination.ranges is not None:
        results = _in_order(results, problem.destination.ranges)
    names = {"in" if n == 0 else f"t{n}": dtype for n, dtype in enumerate(program.buffers)}
    count = program.cycles if cycles is None else cycles
    inputs, outputs = _table(RANGE, layout.ranges()), _table(OUTPUT, results)
    return Schedule(problem.target, problem.reduction, count, names, inputs, tuple(steps), outputs)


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
