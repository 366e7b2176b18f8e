"""Packs tasks into steps: side by side, so that they share syncs and passes, or in turn.

A *thread* is the tasks of one builder, on buffers of its own. Those buffers tell which task needs which.
Each task first goes into the earliest step in which its operands are ready, which gives the
fewest exchanges, and between them the fewest passes:

    thread 0   pass  pass  EXCHANGE  pass                      closing copy
    thread 1   pass        EXCHANGE  pass  EXCHANGE  pass      closing copy

A pass costs its slowest worker's cycles once for every worker, so a small task is nearly free beside a large
one, and dear alone. A sweep that has time to spare therefore moves on to the pass in which it adds least.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ...model.target import Target
from ..support.clock import check_clock
from .builder import Builder, InOrder
from .exchanges import ExchangeLoad, Traffic
from .program import Pass, Step
from .shared_passes import PassLoad, shared_pass, slowest_worker
from .sweeps import Sweep

Slot = list[Step | None]
"""What each thread does in one step."""


class _Time(NamedTuple):
    """A step: after so many exchanges, the pass of this number. The last of those exchanges has number 0."""

    exchanges: int
    number: int


@dataclass(eq=False)
class _Entry:
    """A task of a thread, its step, and the later entries that must wait for it."""

    task: Step | Sweep
    thread: int
    time: _Time
    followers: list["_Entry"] = field(default_factory=list)


def in_turn(threads: Sequence[Sequence[Step]]) -> list[Slot]:
    """The steps of one thread after those of another."""
    return [
        [step if other == number else None for other in range(len(threads))]
        for number, thread in enumerate(threads)
        for step in thread
    ]


def packed(builder: Builder) -> Builder:
    """The builder with its tasks in the fewest steps."""
    return replace(builder, tasks=tuple(step for (step,) in side_by_side([builder]) if step))


def sealed(builder: Builder) -> Builder:
    """The builder with its tasks packed, those since it was last sealed after all the others."""
    before = builder.tasks[0] if builder.tasks else None
    done = before.steps if isinstance(before, _Sealed) else ()
    new = packed(replace(builder, tasks=builder.tasks[1:] if done else builder.tasks)).steps
    return replace(builder, tasks=(_Sealed((*done, *new)),) if done or new else ())


class _Sealed(InOrder):
    """Steps with which later tasks share nothing."""


def side_by_side(threads: Sequence[Builder]) -> list[Slot]:
    """The fewest steps that do the tasks of all threads. Copies of finished results come last."""
    entries = [entry for number, thread in enumerate(threads) for entry in _earliest(thread, number)]
    last = max((entry.time.exchanges for entry in entries if not _closes(entry)), default=0)
    for entry in filter(_closes, entries):
        entry.time = _Time(last + 1, 0)
    steps: dict[_Time, list[_Entry]] = {time: [] for time in sorted({entry.time for entry in entries})}
    for entry in entries:
        steps[entry.time].append(entry)
    _delay_sweeps(steps, threads[0].target)
    return [_slot(together, threads) for together in steps.values() if together]


def _closes(entry: _Entry) -> bool:
    return isinstance(entry.task, ExchangeLoad) and entry.task.closing and not entry.followers


def _earliest(thread: Builder, number: int) -> list[_Entry]:
    """Each task after those that write what it reads, and after those that read what it overwrites."""
    writers: dict[int, list[_Entry]] = defaultdict(list)
    readers: dict[int, list[_Entry]] = defaultdict(list)
    entries: list[_Entry] = []
    for whole in thread.tasks:
        previous: list[_Entry] = []
        for task in whole.steps if isinstance(whole, InOrder) else [whole]:
            before = previous + [entry for buffer in task.reads for entry in writers[buffer]]
            before += [entry for buffer in task.writes for entry in readers[buffer]]
            entry = _Entry(task, number, _first_time(task, before))
            for earlier in before:
                earlier.followers.append(entry)
            for buffer in task.reads:
                readers[buffer].append(entry)
            for buffer in task.writes:
                writers[buffer].append(entry)
            entries.append(entry)
            previous = [entry]
    return entries


def _first_time(task: Step | Sweep, before: Sequence[_Entry]) -> _Time:
    ready = max((entry.time for entry in before), default=_Time(0, 0))
    if isinstance(task, ExchangeLoad):
        return _Time(ready.exchanges + 1, 0)
    return _Time(ready.exchanges, ready.number + 1)


def _delay_sweeps(steps: dict[_Time, list[_Entry]], target: Target) -> None:
    """Moves each sweep to the pass in which it adds least, and on a tie to the last, which saves memory."""
    sweeps = [entry for entries in steps.values() for entry in entries if isinstance(entry.task, Sweep)]
    loads = {
        entry: PassLoad.of(entry.task)
        for entries in (steps.values() if sweeps else ())
        for entry in entries
        if not isinstance(entry.task, ExchangeLoad)
    }

    def added(entry: _Entry, time: _Time) -> float:
        others = [loads[other] for other in steps[time]]
        with_it = slowest_worker([*others, loads[entry]], target.workers)
        launch = 0 if others else target.launch_cycles / target.workers
        return round(launch + with_it - slowest_worker(others, target.workers), 3)

    def passes_for(entry: _Entry) -> list[_Time]:
        """The passes that the entry may run in, from the last back to its own."""
        needed = min((follower.time for follower in entry.followers), default=None)
        later = [time for time in reversed(steps) if time.number and entry.time <= time]
        return [time for time in later if not needed or time < needed]

    def move(entry: _Entry, passes: Sequence[_Time]) -> None:
        steps[entry.time].remove(entry)
        entry.time = min(passes, key=lambda time: added(entry, time))
        steps[entry.time].append(entry)

    def cycles(passes: Iterable[_Time]) -> float:
        used = ([loads[entry] for entry in steps[time]] for time in passes if steps[time])
        return sum(target.pass_cycles(round(slowest_worker(one, target.workers))) for one in used)

    for entry in reversed(sweeps):
        move(entry, passes_for(entry))

    # Sweeps that have a pass to themselves each add little beside the others, but may gain by all leaving.
    for time, together in steps.items():
        if len(together) < 2 or not all(isinstance(entry.task, Sweep) for entry in together):
            continue
        ways_out = {entry: [one for one in passes_for(entry)[:-1] if steps[one]] for entry in together}
        if not all(ways_out.values()):
            continue
        touched = {time}.union(*ways_out.values())
        before = cycles(touched)
        for entry, passes in ways_out.items():
            move(entry, passes)
        if cycles(touched) >= before:
            for entry in ways_out:
                move(entry, [time])


def _slot(entries: Sequence[_Entry], threads: Sequence[Builder]) -> Slot:
    """One step for each thread that has tasks among the entries, which are all exchanges or all work."""
    check_clock()
    exchanges: dict[int, list[ExchangeLoad]] = defaultdict(list)
    work: dict[int, list[Pass | Sweep]] = defaultdict(list)
    for entry in entries:
        if isinstance(entry.task, ExchangeLoad):
            exchanges[entry.thread].append(entry.task)
        else:
            work[entry.thread].append(entry.task)
    steps: dict[int, Step] = {
        thread: _one_exchange(loads, threads[thread]) for thread, loads in exchanges.items()
    }
    steps |= zip(work, shared_pass(list(work.values()), threads[0].target), strict=True)
    return [steps.get(thread) for thread in range(len(threads))]


def _one_exchange(loads: Sequence[ExchangeLoad], thread: Builder) -> ExchangeLoad:
    """The loads as one. What several of them send of one buffer is a multicast, and is counted once."""
    load = ExchangeLoad.together(loads)
    if len(load.reads) < sum(len(one.reads) for one in loads):
        return replace(load, traffic=Traffic.listed(load.transfers(), thread.target, thread.buffers))
    return load
