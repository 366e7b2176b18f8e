"""One pass for several tasks, in which the workers that one task leaves idle take on the others."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeGuard

import numpy as np

from ...model.target import Target
from ..kernels.calls import Calls, workers_for
from ..support.tables import Ints, ints
from .division import Division
from .program import Pass, work_of
from .sweeps import Sweep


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
    sweeps = [task for task in tasks if _has_strips(task)]
    if not sweeps:
        return [Pass(Calls.concat(calls[task] for task in thread), target) for thread in threads]
    division = Division(sweeps, _work_of_all(fixed, target))
    return [_SweptPass({task: calls[task] for task in thread}, division, target) for thread in threads]


class _SweptPass(Pass):
    """The tasks of one thread, each with its `fixed` calls. Counting lists no calls of a sweep."""

    def __init__(self, fixed: Mapping[Pass | Sweep, Calls], division: Division, target: Target) -> None:
        self._fixed = fixed
        self._division = division
        self.target = target

    @cached_property
    def calls(self) -> Calls:
        return Calls.concat(self._parts(lambda sweep: self._division.calls[sweep]))

    @cached_property
    def work(self) -> Ints:
        swept = self._division.work(filter(_has_strips, self._fixed))
        return swept + _work_of_all(self._fixed.values(), self.target)

    def _outline(self) -> Iterator[Calls]:
        return self._parts(Sweep.uncut)

    def _parts(self, calls_of: Callable[[Sweep], Calls]) -> Iterator[Calls]:
        for task, fixed in self._fixed.items():
            if len(fixed):
                yield fixed
            if _has_strips(task):
                yield calls_of(task)


def _has_strips(task: Pass | Sweep) -> TypeGuard[Sweep]:
    return isinstance(task, Sweep) and len(task.strips) > 0


def _work_of_all(parts: Iterable[Calls], target: Target) -> Ints:
    idle = np.zeros((target.total_tiles, target.workers), np.int64)
    return sum((work_of(calls, target) for calls in parts if len(calls)), idle)


def _on_idle_workers(parts: Sequence[Calls], target: Target) -> list[Calls]:
    """The same calls with their workers renumbered, so that long work meets short work on each tile."""
    if sum(len(part) > 0 for part in parts) < 2:
        return list(parts)
    lengths = ints([len(part) for part in parts])
    every = Calls.concat(parts)
    bundle = every.worker + target.workers * np.arange(len(parts)).repeat(lengths)
    workers = np.split(workers_for(every.tile, bundle, every.cycles, target.workers), lengths.cumsum()[:-1])
    return [part.replace(worker=own) for part, own in zip(parts, workers, strict=True)]
