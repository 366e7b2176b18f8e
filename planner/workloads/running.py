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
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor, as_completed
from contextlib import ExitStack, closing, suppress
from itertools import islice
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
_NOT_RECEIVED: Outcome = {"status": "not received"}
_MAX_JOBS = 1024
_TASKS_WORTH_A_PROCESS = 8  # a new process spends about a second on imports


class Task(Protocol):
    """A piece of work. One that cannot be sent, as with a lambda in it, is done in this process."""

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
        self._jobs = jobs
        self._executor = _as_executor(executor)
        self._progress = progress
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
            yield from _on_executor(self._executor, tasks)
            return
        jobs = min(self._jobs or min(_cores(), len(tasks) // _TASKS_WORTH_A_PROCESS), len(tasks))
        away = {task.key: sent for task in tasks if (jobs > 1 or self._isolated) and (sent := _packed(task))}
        here = {task.key: task for task in tasks}
        for key, outcome in self._in_processes(away, max(jobs, 1)):
            if outcome != _NOT_RECEIVED:
                yield here.pop(key), outcome
        yield from ((task, perform(task)) for task in here.values())

    def _in_processes(self, left: dict[str, bytes], jobs: int) -> Iterator[tuple[str, Outcome]]:
        """When a process dies, the tasks that may have been running are tried alone, to find the cause."""
        suspects = 0
        while left:
            keys = list(islice(left, 1 if suspects else None))
            try:
                futures = {self._processes(jobs).submit(_perform_packed, left[key]): key for key in keys}
                for future in as_completed(futures):
                    yield futures[future], future.result()
                    del left[futures[future]]
            except BrokenExecutor:
                self._end_processes()
                if not suspects:
                    suspects = jobs
                    continue
                del left[keys[0]]
                yield keys[0], {"status": FAILED, "error": _DIED}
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


def _on_executor(executor: Executor, tasks: Sequence[Task]) -> Iterator[tuple[Task, Outcome]]:
    """A worker that dies takes its whole queue with it. So each task that is lost is tried again alone."""
    lost = []
    for task, outcome in _submitted(executor, tasks, attempt=1):
        if outcome.get("lost"):
            lost.append(task)
        else:
            yield task, outcome
    for task in lost:
        yield from _submitted(executor, [task], attempt=2)


def _submitted(executor: Executor, tasks: Sequence[Task], attempt: int) -> Iterator[tuple[Task, Outcome]]:
    futures = {}
    try:
        for task in tasks:
            futures[executor.submit(_outcome_or_error, task, attempt)] = task
        for future in as_completed(futures):
            yield futures[future], _received(future)
    except BrokenExecutor:
        raise ChildProcessError(f"the executor is broken: {_DIED}") from None
    finally:
        for future in futures:  # it is the caller's, and should not go on working for a run that has ended
            future.cancel()


def _outcome_or_error(task: Task, attempt: int) -> Outcome | Exception:
    """Returns the task's own exception, so that whatever the future raises is the executor's.

    `attempt` makes a second call differ from the first, whose failure Dask would remember.
    """
    try:
        return perform(task)
    except Exception as error:
        return error


def _received(future: Future[Outcome | Exception]) -> Outcome:
    """What a finished future holds. Executors share no exception for a lost task, so any counts as that."""
    try:
        answer = future.result()
    except BrokenExecutor:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".removesuffix(": ")
        return {"status": FAILED, "lost": True, "error": f"the executor lost the task ({cause})"}
    if isinstance(answer, Exception):
        raise answer
    return answer


def _as_executor(given: Any) -> Executor | None:
    executor = given.get_executor() if hasattr(given, "get_executor") else given
    if executor is None or isinstance(executor, Executor):
        return executor
    raise ValueError(
        "executor must be a concurrent.futures.Executor, such as ProcessPoolExecutor(4), "
        f"or a Dask Client, not {type(given).__name__}"
    )


def _packed(task: Task) -> bytes | None:
    try:
        return pickle.dumps(task)
    except (pickle.PicklingError, AttributeError, TypeError):
        return None


def _perform_packed(data: bytes) -> Outcome:
    try:
        task = pickle.loads(data)
    except (ImportError, AttributeError):  # it names a function that only the parent has, as in a notebook
        return _NOT_RECEIVED
    return perform(task)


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
