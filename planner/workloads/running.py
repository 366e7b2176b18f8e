"""Runs each distinct task once: here, in processes, or on any executor, with a bar and a journal.

A task is any object of the form of `Task`. Batches and sweeps have one kind, and the benchmark another.
"""

import json
import multiprocessing
import os
import pickle
import signal
import threading
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, as_completed
from contextlib import ExitStack, closing, suppress
from multiprocessing.connection import Connection
from typing import Any, Protocol, Self

from tqdm import tqdm

from ...vertices.counting import whole
from ..support.files import FilePath
from ..support.limits import require_within
from .journal import Journal, Outcome

FAILED = "failed"
"""The `status` in the outcome of a task whose process died. No such outcome is kept in the journal."""

_DIED = "its process died, perhaps for lack of memory"
_MAX_JOBS = 1024
_TASKS_WORTH_A_PROCESS = 8  # a new process spends about a second on imports


class Task(Protocol):
    """A piece of work. One that cannot be pickled, as with a lambda in it, stays in this process."""

    @property
    def key(self) -> str:
        """A `digest` of everything that the outcome depends on, besides the planner's own code."""

    def perform(self) -> Outcome:
        """Does the work. An exception ends the whole run, so a failure belongs in the outcome."""

    def is_final(self, outcome: Outcome) -> bool:
        """Whether a later run may use the outcome, and not try again."""


def perform(task: Task) -> Outcome:
    """The task's outcome, just as a journal would give it back."""
    return dict(json.loads(json.dumps(task.perform())))


class Runner:
    """Remembers every outcome. Leaving its `with` block ends its processes at once, busy or not.

    The work is done by `executor`, which may also be a Dask `Client`, or else by `jobs` processes (`None`:
    as many as pay). `isolated` uses another process even for one job, so that a task that crashes it
    fails alone.
    """

    def __init__(
        self,
        jobs: int | None = 1,
        executor: Any = None,
        journal: FilePath | None = None,
        progress: bool = False,
        isolated: bool = False,
    ) -> None:
        if jobs is not None:
            require_within("jobs", whole("jobs", jobs, 1), _MAX_JOBS)
        self._jobs, self._executor, self._progress = jobs, _as_executor(executor), progress
        self._isolated = isolated
        self._pool: Executor | None = None
        self._journal = None if journal is None else Journal(journal)
        self._outcomes = dict(self._journal.outcomes) if self._journal else {}
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._end_processes()
        if self._journal:
            self._journal.restore()

    def run(self, tasks: Sequence[Task], label: str) -> list[Outcome]:
        """The outcome of each task, in order. `label` stands before the bar."""
        distinct = {task.key: task for task in tasks}
        todo = [task for key, task in distinct.items() if key not in self._outcomes]
        bar = tqdm(
            desc=label,
            total=len(distinct),
            initial=len(distinct) - len(todo),
            unit="plan",
            disable=not (self._progress and todo),
            leave=False,
        )
        with bar, closing(self._finished(todo)) as finished:
            for task, outcome in finished:
                self._outcomes[task.key] = outcome
                if self._journal and outcome.get("status") != FAILED and task.is_final(outcome):
                    self._journal.add(task.key, outcome)
                bar.update()
        return [self._outcomes[task.key] for task in tasks]

    def _finished(self, tasks: list[Task]) -> Generator[tuple[Task, Outcome], None, None]:
        if self._executor is not None:
            try:
                yield from _on_executor(self._executor, tasks, cancel=True)
            except BrokenExecutor:
                raise ChildProcessError(f"the executor is broken: {_DIED}") from None
            return
        jobs = min(self._jobs or min(_cores(), len(tasks) // _TASKS_WORTH_A_PROCESS), len(tasks))
        away = {task.key: task for task in tasks if (jobs > 1 or self._isolated) and _can_be_sent(task)}
        yield from ((task, perform(task)) for task in tasks if task.key not in away)
        yield from self._in_processes(away, max(jobs, 1))

    def _in_processes(self, left: dict[str, Task], jobs: int) -> Iterator[tuple[Task, Outcome]]:
        """When a process dies, the tasks that may have been running are tried alone, to find the cause."""
        suspects = 0
        while left:
            tasks = [next(iter(left.values()))] if suspects else list(left.values())
            try:
                for task, outcome in _on_executor(self._processes(jobs), tasks):
                    yield left.pop(task.key), outcome
            except BrokenExecutor:
                self._end_processes()
                if not suspects:
                    suspects = jobs
                    continue
                yield left.pop(tasks[0].key), {"status": FAILED, "error": _DIED}
            suspects = max(suspects - 1, 0)

    def _processes(self, jobs: int) -> Executor:
        if self._pool is None:
            context = multiprocessing.get_context("spawn")  # a fork is not safe once threads run
            theirs, ours = context.Pipe(duplex=False)
            self._cleanup.callback(theirs.close)
            self._pool = ProcessPoolExecutor(jobs, context, _follow_parent, (theirs,))
            self._cleanup.enter_context(self._pool)
            self._cleanup.callback(ours.close)
            if any(trial.exception() for trial in [self._pool.submit(int) for _ in range(jobs)]):
                raise ChildProcessError('no process starts; a script needs `if __name__ == "__main__":`')
        return self._pool

    def _end_processes(self) -> None:
        self._pool = None
        self._cleanup.close()


def _on_executor(
    executor: Executor, tasks: Sequence[Task], cancel: bool = False
) -> Iterator[tuple[Task, Outcome]]:
    """`cancel` is for a borrowed executor, which should not go on working once the run has ended."""
    futures = {}
    try:
        for task in tasks:
            futures[executor.submit(perform, task)] = task
        for future in as_completed(futures):
            yield futures[future], future.result()
    finally:
        for future in futures if cancel else ():
            future.cancel()


def _as_executor(given: Any) -> Executor | None:
    executor = given.get_executor() if hasattr(given, "get_executor") else given
    if executor is None or isinstance(executor, Executor):
        return executor
    raise ValueError(
        "executor must be a concurrent.futures.Executor, such as ProcessPoolExecutor(4), "
        f"or a Dask Client, not {type(given).__name__}"
    )


def _can_be_sent(task: Task) -> bool:
    try:
        pickle.dumps(task)
    except (pickle.PicklingError, AttributeError, TypeError):
        return False
    return True


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _follow_parent(pipe: Connection) -> None:
    """Leaves Ctrl-C to the parent, and ends this process when the parent closes the pipe or dies."""

    def wait() -> None:
        with suppress(EOFError, OSError):
            pipe.recv_bytes()
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()
