"""Moves the work of a realigning pass into earlier passes, where some workers have time to spare."""

from collections.abc import Sequence

import numpy as np

from ...model.target import Target
from ...vertices.specs import Kind
from ..kernels.calls import Calls
from ..support.tables import offsets
from .program import Pass, stage_costs


def tucked(passes: Sequence[Calls], realigning: Calls, target: Target) -> list[Calls]:
    """The passes and then `realigning`, or the same work in fewer cycles.

    Its fills depend on nothing, and its casts of the input only on those fills.
    """
    passes = [calls for calls in passes if len(calls)]
    if (
        not len(realigning) or not passes or target.rules_version == 1
    ):  # old plans may have no memory to spare
        return [*passes, realigning]
    fills, of_input = realigning.kind == Kind.FILL, (realigning.kind == Kind.CAST) & (realigning.src == 0)
    filled = [_beside(passes[0], realigning[fills], target), *passes[1:]]
    options = [[*passes, realigning], [*filled, realigning[~fills]]]
    for n in range(int(fills.any()), min(len(passes), 3)) if of_input.any() else ():
        both = _beside(filled[n], realigning[of_input], target)
        options.append([*filled[:n], both, *filled[n + 1 :], realigning[~fills & ~of_input]])
    return min(
        options, key=lambda option: stage_costs(target, ([Pass(calls, target)] for calls in option))[0].cycles
    )


def _beside(calls: Calls, more: Calls, target: Target) -> Calls:
    """One pass in which each tile's least busy workers take `more` calls in turn."""
    idle_first = np.argsort(Pass(calls, target).work, axis=1, kind="stable")
    turn = offsets(more.tile, np.ones(len(more), np.int64)) % target.workers
    return Calls.concat([calls, more.replace(worker=idle_first[more.tile, turn])])
