"""Puts a recipe's steps into passes. Steps that do not need each other's results may share one.

A pass costs its slowest worker's cycles once for every worker, so a small step is nearly free beside a large
one, and dear alone. Each step first goes into the earliest pass in which its operands are ready, which gives
the fewest passes. Steps with time to spare then move to the pass where they add least.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...model.target import Target
from ..builder.exchanges import ExchangeLoad
from ..builder.program import Pass
from ..kernels.calls import Calls
from ..support.clock import check_clock
from .tasks import PassTask, pass_of


@dataclass(frozen=True, eq=False)
class _Entry:
    """A task, with its worker cycles on the tile where it has most."""

    task: PassTask
    total: float
    least: float
    """The smallest piece that it can be cut into, or the slowest worker of its fixed calls."""
    idle: float
    """The least busy worker of its fixed calls."""

    @classmethod
    def of(cls, task: PassTask, target: Target) -> "_Entry":
        if task.sweep:
            load = task.sweep.workload
            least = (load.setup + load.per_row + load.per_unit).max()
            return cls(task, float(np.bincount(load.tile, load.cycles).max()), float(least), 0)
        work = Pass(task.fixed, target).work
        fullest = work[np.lexsort((work.sum(axis=1), work.max(axis=1)))[-1]]
        return cls(task, float(fullest.sum()), float(fullest.max()), float(fullest.min()))


def _slowest(entries: Sequence[_Entry], workers: int) -> float:
    """About the cycles of the slowest worker in a pass with these tasks."""
    if not entries:
        return 0
    sweeps = [entry for entry in entries if entry.task.sweep]
    piece = max((entry.least for entry in sweeps), default=0)
    cuts = (workers - 1) * max(sweeps, key=lambda entry: entry.total).least if sweeps else 0
    idle, even = (
        sum(entry.idle for entry in entries),
        (sum(entry.total for entry in entries) + cuts) / workers,
    )
    return max(*(entry.least for entry in entries), idle + piece, even)


class Timeline:
    """Exchanges and passes in their order. Buffers tell which step needs which: each is written once."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self._slots: list[ExchangeLoad | list[_Entry]] = []
        self._ready: dict[int, int] = {}  # per buffer, the first slot that may read it
        self._floor = 0

    @property
    def exchanges(self) -> list[ExchangeLoad]:
        """Those so far."""
        return [slot for slot in self._slots if isinstance(slot, ExchangeLoad)]

    def barrier(self) -> None:
        """Keeps all later steps out of the passes that exist."""
        self._floor = len(self._slots)

    def exchange(self, load: ExchangeLoad) -> int:
        """Adds an exchange after all steps so far. Returns the slot after it."""
        self._slots.append(load)
        self._ready |= {buffer: len(self._slots) for buffer, _ in load.touches if buffer}
        return len(self._slots)

    def run(self, task: PassTask, earliest: int = 0) -> int:
        """Adds a task to the first pass that has its operands. Returns the slot after that."""
        slot = max([earliest, self._floor, *(self._ready.get(buffer, 0) for buffer in task.reads)])
        while slot < len(self._slots) and not isinstance(self._slots[slot], list):
            slot += 1
        if slot == len(self._slots):
            self._slots.append([])
        self._entries(slot).append(_Entry.of(task, self.target))
        self._ready |= {buffer: max(slot + 1, self._ready.get(buffer, 0)) for buffer in task.writes}
        return slot + 1

    def chain(self, steps: Sequence[ExchangeLoad | Calls]) -> None:
        """Adds steps that must keep their order, as those of a reduction must."""
        slot = 0
        for step in steps:
            slot = (
                self.exchange(step)
                if isinstance(step, ExchangeLoad)
                else self.run(PassTask(fixed=step), slot)
            )

    def steps(self) -> list[ExchangeLoad | Pass]:
        """The finished steps."""
        needed: dict[int, int] = {}  # per buffer, the first slot that reads it
        for slot, content in reversed(list(enumerate(self._slots))):
            if isinstance(content, ExchangeLoad):
                needed |= {buffer: slot for buffer, _ in content.touches}
                continue
            for entry in reversed(content.copy()):
                end = min(needed.get(buffer, slot + 1) for buffer in entry.task.writes)
                chosen = self._delay(entry, slot, end) if entry.task.sweep else slot
                needed |= {buffer: min(chosen, needed.get(buffer, chosen)) for buffer in entry.task.reads}
        steps: list[ExchangeLoad | Pass] = []
        for content in filter(None, self._slots):
            check_clock()
            steps.append(
                pass_of([entry.task for entry in content], self.target)
                if isinstance(content, list)
                else content
            )
        return steps

    def _entries(self, slot: int) -> list[_Entry]:
        entries = self._slots[slot]
        assert isinstance(entries, list)
        return entries

    def _delay(self, entry: _Entry, slot: int, end: int) -> int:
        """Moves a task to the pass before `end` in which it adds least; on a tie the last, to save memory."""

        def added(slot: int) -> float:
            others, workers = self._entries(slot), self.target.workers
            return round(_slowest([*others, entry], workers) - _slowest(others, workers), 3)

        self._entries(slot).remove(entry)
        passes = [n for n in range(slot, end) if isinstance(self._slots[n], list)]
        chosen = min(reversed(passes), key=added)
        self._entries(chosen).append(entry)
        return chosen
