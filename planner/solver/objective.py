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
    """Among paths of equal cycles, prefer few stages, then few transfers and few tiles."""
    scale: Ints = np.log2(1 + arcs.tasks * (arcs.code_bytes + 1)).astype(np.int64)
    return ints(64 * np.minimum(arcs.exchanges, 2) + scale)


def share_tiles(model: "CpModel", problem: Problem, paths: Sequence[PathChoice]) -> None:
    """No tile has two tasks on a level. Stages that run where the result must end have no choice."""
    for level in range(1, _levels(paths)):
        tasks = [p.total(p.arcs.tasks, (p.arcs.level == level) & (p.arcs.direct == 0)) for p in paths]
        model.add(sum(tasks) <= len(problem.tiles))


def share_memory(model: "CpModel", problem: Problem, paths: Sequence[PathChoice]) -> None:
    """The exchange code of all stages, at both ends, and the data of any one stage fit on the chip."""
    room, levels = int(problem.room.sum()), _levels(paths)
    full = [(path, path.arcs, (path.arcs.tasks + 1) // 2) for path in paths]  # so many tasks are not ragged
    if (
        sum(int((tasks * (arcs.data_bytes + 2 * levels * arcs.code_bytes)).max()) for _, arcs, tasks in full)
        > room
    ):
        code = sum(path.total(tasks * arcs.code_bytes * (2 - arcs.direct)) for path, arcs, tasks in full)
        for level in range(levels):
            data = sum(path.total(tasks * arcs.data_bytes, arcs.level == level) for path, arcs, tasks in full)
            model.add(code + data <= room)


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

    def each(column: str, level: int, direct: int | None = None) -> list[Any]:
        return [
            p.total(
                getattr(p.arcs, column), (p.arcs.level == level) & (direct is None or p.arcs.direct == direct)
            )
            for p in paths
        ]

    def placed(column: str, level: int) -> list[Any]:
        in_place = sum(each(column, level, direct=1))
        return [in_place + apart for apart in each(column, level, direct=0)]

    steps = each("compute", 0)[: 1 if one_input else None]
    for level in range(1, _levels(paths)):
        sends = each("sending", level)
        sends = [sum(sends)] if level == 1 and not one_input else sends
        steps.append(slowest([p.total(sync * (p.arcs.level == level)) for p in paths]))
        steps += [slowest([*sends, *placed("receiving", level)]), slowest(placed("compute", level))]
    copies = [path.total(path.arcs.copying) for path in paths]
    steps.append(slowest([path.total(sync * (path.arcs.copying > 0)) for path in paths]))
    return sum(steps) + (slowest(copies) if one_input else sum(copies))


def _levels(paths: Sequence[PathChoice]) -> int:
    return 1 + max(int(path.arcs.level.max()) for path in paths)
