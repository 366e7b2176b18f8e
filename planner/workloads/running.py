"""Runs each distinct task once: here, in processes, or on any executor."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Generator, Sequence
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, as_completed
from contextlib import ExitStack, closing, suppress
from multiprocessing.connection import Connection
from typing import Self

from tqdm import tqdm

from ...vertices.counting import whole
from ..support.files import FilePath
from ..support.limits import require_within
from .journal import Journal
from .tasks import FAILED, Outcome, Task, perform

_MAX_JOBS = 1024
_TASKS_WORTH_A_PROCESS = 8  # a new process spends about a second on imports


class Runner:
    """Remembers every outcome. Leaving its `with` block ends its processes at once, busy or not."""

    def __init__(
        self, jobs: int | None, executor: Executor | None, journal: FilePath | None, progress: bool
    ) -> None:
        if jobs is not None:
            require_within("jobs", whole("jobs", jobs, 1), _MAX_JOBS)
        self._jobs, self._executor, self._progress = jobs, executor, progress
        self._borrowed = executor is not None
        self._journal = None if journal is None else Journal(journal)
        self._outcomes = dict(self._journal.outcomes) if self._journal else {}
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def run(self, tasks: Sequence[Task], label: str) -> list[Outcome]:
        """The outcome of each task, in order."""
        distinct = {task.key: task for task in tasks}
        todo = [task for key, task in distinct.items() if key not in self._outcomes or task.schedule]
        hidden = not (self._progress and todo)
        bar = tqdm(
            desc=label,
            total=len(distinct),
            initial=len(distinct) - len(todo),
            unit="plan",
            disable=hidden,
            leave=False,
        )
        with bar, closing(self._finished(todo)) as finished:
            for task, outcome in finished:
                self._outcomes[task.key] = outcome
                if self._journal and outcome.get("status") != FAILED:
                    self._journal.add(task.key, outcome)
                bar.update()
        return [self._outcomes[task.key] for task in tasks]

    def _finished(self, tasks: list[Task]) -> Generator[tuple[Task, Outcome], None, None]:
        jobs = min(self._jobs or min(_cores(), len(tasks) // _TASKS_WORTH_A_PROCESS), len(tasks))
        if self._executor is None and jobs > 1:
            self._executor = self._start_processes(jobs)
        if self._executor is None:
            yield from ((task, perform(task)) for task in tasks)
            return
        futures = {}
        try:
            for task in tasks:
                futures[self._executor.submit(perform, task)] = task
            for future in as_completed(futures):
                yield futures[future], future.result()
        except BrokenExecutor:
            raise ChildProcessError(
                "a planning process died, perhaps for lack of memory; try fewer jobs"
            ) from None
        finally:
            for future in futures if self._borrowed else ():
                future.cancel()

    def _start_processes(self, jobs: int) -> Executor:
        context = multiprocessing.get_context("spawn")  # a fork is not safe once threads run
        theirs, ours = context.Pipe(duplex=False)
        self._cleanup.callback(theirs.close)
        pool = self._cleanup.enter_context(ProcessPoolExecutor(jobs, context, _follow_parent, (theirs,)))
        self._cleanup.callback(ours.close)
        return pool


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
