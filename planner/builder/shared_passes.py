"""One pass for several tasks, in which the workers that one task leaves idle take on the others."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ...model.target import Target
from ..kernels.calls import Calls, workers_for
from ..support.tables import ints
from .program import Pass
from .sweeps import Sweep, swept

_COUNTED = ("tile", "worker", "cycles")
"""The columns of its calls from which the cycles of a pass follow."""


@dataclass(frozen=True)
class PassLoad:
    """A task's worker cycles on the tile where it has most. That is enough to choose a pass for it."""

    total: float
    longest: float
    """The longest piece that one worker must take."""
    idlest: float
    """The least that any worker must take."""
    divisible: bool
    """Whether it may be cut between the workers in any way."""

    @classmethod
    def of(cls, task: Pass | Sweep) -> "PassLoad":
        """The load of a task."""
        if isinstance(task, Sweep):
            blocks = task.blocks
            least_piece = (blocks.setup + blocks.per_row + blocks.per_unit).max(initial=0)
            tile = np.concatenate([blocks.tile, task.fixed.tile])
            cycles = np.concatenate([blocks.cycles, task.fixed.cycles])
            return cls(float(np.bincount(tile, cycles).max()), float(least_piece), 0, True)
        fullest = task.work[np.lexsort((task.work.sum(axis=1), task.slowest))[-1]]
        return cls(float(fullest.sum()), float(fullest.max()), float(fullest.min()), False)


def slowest_worker(loads: Sequence[PassLoad], workers: int) -> float:
    """About the cycles of the slowest worker in a pass with these loads."""
    if not loads:
        return 0
    divisible = [load for load in loads if load.divisible]
    after_the_others = sum(load.idlest for load in loads) + max(
        (load.longest for load in divisible), default=0
    )
    # The largest sweep is cut between all workers, and each cut starts another vertex.
    cuts = 0.0
    if divisible:
        largest = max(divisible, key=lambda load: load.total)
        cuts = (workers - 1) * largest.longest if largest.total > largest.longest else 0
    evenly = (sum(load.total for load in loads) + cuts) / workers
    return max(*(load.longest for load in loads), after_the_others, evenly)


def shared_pass(threads: Sequence[Sequence[Pass | Sweep]], target: Target) -> list[Pass]:
    """Each thread's part of the pass that runs all these tasks.

    What a task has given to one worker stays together. Sweeps fill the time that this leaves on each worker.
    """
    tasks = [task for thread in threads for task in thread]
    if len(tasks) == 1 and isinstance(tasks[0], Pass):
        return [tasks[0]]
    fixed = _on_idle_workers([task.calls if isinstance(task, Pass) else task.fixed for task in tasks], target)
    calls = dict(zip(tasks, fixed, strict=True))
    cut: dict[Pass | Sweep, Calls] = {}
    if sweeps := [task for task in tasks if isinstance(task, Sweep) and len(task.strips)]:
        busy = Pass(Calls.concat(fixed), target).work
        cut.update(zip(sweeps, swept(sweeps, busy), strict=True))

    def pass_of(thread: Sequence[Pass | Sweep]) -> Pass:
        parts = [own[task] for task in thread for own in (calls, cut) if task in own]
        if not cut.keys() & set(thread):
            return Pass(Calls.concat(parts), target)

        def uncut() -> Iterator[Calls]:
            for task in thread:
                if len(calls[task]):
                    yield calls[task]
                if isinstance(task, Sweep) and task in cut:
                    yield task.uncut()

        known = {name: np.concatenate([getattr(part, name) for part in parts]) for name in _COUNTED}
        return Pass(Calls.deferred(lambda: Calls.concat(parts), **known), target, uncut)

    return [pass_of(thread) for thread in threads]


def _on_idle_workers(parts: Sequence[Calls], target: Target) -> list[Calls]:
    """The same calls with their workers renumbered, so that long work meets short work on each tile."""
    if sum(len(part) > 0 for part in parts) < 2:
        return list(parts)
    lengths = ints([len(part) for part in parts])
    every = Calls.concat(parts)
    bundle = every.worker + target.workers * np.arange(len(parts)).repeat(lengths)
    workers = np.split(workers_for(every.tile, bundle, every.cycles, target.workers), lengths.cumsum()[:-1])
    return [part.replace(worker=own) for part, own in zip(parts, workers, strict=True)]
