"""The cycles of the chosen paths, and what sharing a chip asks of them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..graph.arcs import Arcs
from ..layout.problem import Problem
from ..support.tables import Ints, ints
from .variables import PathChoice

if TYPE_CHECKING:
    from ortools.sat.python.cp_model import CpModel

TIES = 1 << 12
"""A cycle outweighs all the tie-breakers of a path."""


def tie_breaker(arcs: Arcs) -> Ints:
    """Each arc's penalty among paths of equal cycles: for stages first, then for transfers and tiles."""
    scale: Ints = np.log2(1 + arcs.tasks * (arcs.code_bytes + 1)).astype(np.int64)
    return ints(64 * np.minimum(arcs.exchanges, 2) + scale)


def share_tiles(model: "CpModel", problem: Problem, paths: Sequence[PathChoice]) -> None:
    """No tile has two tasks on a level. Direct stages have no choice of tiles, and are left out."""
    for level in range(1, _levels(paths)):
        tasks = [
            path.total(path.arcs.tasks, (path.arcs.level == level) & ~path.arcs.direct) for path in paths
        ]
        model.add(sum(tasks) <= len(problem.tiles))


def share_memory(model: "CpModel", problem: Problem, paths: Sequence[PathChoice]) -> None:
    """The exchange code of all stages, at both ends, and the data of any one stage fit on the machine."""
    room = int(problem.room.sum())
    levels = _levels(paths)
    data = [_full_tasks(path.arcs) * path.arcs.data_bytes for path in paths]
    received = [_full_tasks(path.arcs) * path.arcs.code_bytes for path in paths]
    worst = sum(int((own + 2 * levels * code).max()) for own, code in zip(data, received, strict=True))
    if worst <= room:
        return
    # A direct stage multicasts, so that its senders need far less code than its receivers.
    all_code = sum(
        path.total(code * np.where(path.arcs.direct, 1, 2))
        for path, code in zip(paths, received, strict=True)
    )
    for level in range(levels):
        on_level = sum(
            path.total(own, path.arcs.level == level) for path, own in zip(paths, data, strict=True)
        )
        model.add(all_code + on_level <= room)


def _full_tasks(arcs: Arcs) -> Ints:
    """The tasks of each arc that are taken to be of full size: half of them."""
    return (arcs.tasks + 1) // 2


def side_by_side(model: "CpModel", problem: Problem, paths: Sequence[PathChoice], one_input: bool) -> Any:
    """The cycles of paths that share their syncs: a step takes as long as its slowest part.

    Parts that are on the same tiles add up. Paths of `one_input` pay for their start once.
    """
    sync = problem.target.sync_cycles
    most = sum(int(path.arcs.cycles.max()) for path in paths) + sync

    def slowest(parts: Sequence[Any]) -> Any:
        step = model.new_int_var(0, most, "")
        for part in parts:
            model.add(step >= part)
        return step

    starts = _on_level(paths, "compute", 0)
    steps = starts[:1] if one_input else starts
    for level in range(1, _levels(paths)):
        steps.append(slowest([path.total(np.where(path.arcs.level == level, sync, 0)) for path in paths]))
        sending = _on_level(paths, "sending", level)
        if level == 1 and not one_input:  # the inputs of several reductions lie on the same tiles
            sending = [sum(sending)]
        steps.append(slowest([*sending, *_on_receivers(paths, "receiving", level)]))
        steps.append(slowest(_on_receivers(paths, "compute", level)))
    steps.append(slowest([path.total(np.where(path.arcs.copying > 0, sync, 0)) for path in paths]))
    copies = [path.total(path.arcs.copying) for path in paths]
    return sum(steps) + (slowest(copies) if one_input else sum(copies))


def _on_level(paths: Sequence[PathChoice], column: str, level: int) -> list[Any]:
    """For each path, that column of its arc on the level."""
    return [path.total(getattr(path.arcs, column), path.arcs.level == level) for path in paths]


def _on_receivers(paths: Sequence[PathChoice], column: str, level: int) -> list[Any]:
    """For each path, that column on the tiles of its stage. Those may run every direct stage as well."""
    direct, placed = [], []
    for path in paths:
        values = np.where(path.arcs.level == level, getattr(path.arcs, column), 0)
        direct.append(path.total(values, path.arcs.direct))
        placed.append(path.total(values, ~path.arcs.direct))
    all_direct = sum(direct)
    return [all_direct + own for own in placed]


def _levels(paths: Sequence[PathChoice]) -> int:
    return 1 + max(int(path.arcs.level.max()) for path in paths)
