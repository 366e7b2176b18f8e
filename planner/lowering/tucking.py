"""Moves the work of a realigning pass into earlier passes, where some workers have time to spare."""

from collections.abc import Sequence

import numpy as np

from ...model.target import Target
from ...vertices.specs import Kind
from ..kernels.calls import Calls
from ..support.tables import Ints, offsets
from .program import Pass

_Move = tuple[Ints, int]
"""Some calls of the realigning pass, and the number of the pass that takes them."""


def tucked(passes: Sequence[Calls], realigning: Calls, target: Target) -> list[Calls]:
    """The passes and then `realigning`, or the same work in fewer cycles.

    Its fills depend on nothing, and its casts of the input only on those fills. Plans under the first rules
    may have no memory to spare for that.
    """
    passes = [calls for calls in passes if len(calls)]
    if not len(realigning) or not passes or target.rules_version == 1:
        return [*passes, realigning]
    fills = np.flatnonzero(realigning.kind == Kind.FILL)
    of_input = np.flatnonzero((realigning.kind == Kind.CAST) & (realigning.src == 0))
    later = range(int(len(fills) > 0), min(len(passes), 3)) if len(of_input) else ()
    options: list[list[_Move]] = [[], [(fills, 0)], *([(fills, 0), (of_input, n)] for n in later)]
    work = np.array([Pass(calls, target).work for calls in [*passes, realigning]])
    _, turn, worker = min((_moved(work, realigning, moves, target) for moves in options), key=lambda x: x[0])
    taken = (realigning.take(turn == n, worker=worker[turn == n]) for n in range(len(work)))
    return [Calls.concat(parts) for parts in zip([*passes, Calls.of(0)], taken, strict=True)]


def _moved(work: Ints, calls: Calls, moves: list[_Move], target: Target) -> tuple[int, Ints, Ints]:
    """The cycles if the least busy workers take those calls in turn, and each call's pass and worker.

    `work` has the cycles by pass, tile and worker before that.
    """
    work, turn, worker = work.copy(), np.full(len(calls), len(work) - 1), calls.worker.copy()
    for rows, n in moves:
        tile, cycles = calls.tile[rows], calls.cycles[rows]
        np.subtract.at(work[-1], (tile, worker[rows]), cycles)
        idle_first = np.argsort(work[n], axis=1, kind="stable")
        turn[rows], worker[rows] = n, idle_first[tile, offsets(tile, np.ones_like(tile)) % target.workers]
        np.add.at(work[n], (tile, worker[rows]), cycles)
    return int(target.pass_cycles(work.max(axis=2)).sum(axis=0).max()), turn, worker
