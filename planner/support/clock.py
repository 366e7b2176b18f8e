"""The time limit of a search. Any long piece of work may look at the clock, and so unwind the search."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Real
from typing import cast

from .errors import OutOfTimeError

_DEADLINE: ContextVar[float | None] = ContextVar("deadline", default=None)


class OutOfTime(OutOfTimeError):
    """The time limit has passed. The search catches this, and returns the best plan so far."""


@contextmanager
def time_limited(seconds: float | None) -> Iterator[None]:
    """Inside the block, `check_clock` raises once `seconds` have passed. `None` lifts any limit."""
    if seconds is not None:
        if isinstance(seconds, bool) or not isinstance(seconds, Real) or not cast(float, seconds) >= 0:
            raise ValueError(f"the time limit must be a number of seconds, not {seconds!r}")
        import ortools.sat.python.cp_model  # noqa: F401  # loading the solver is not searching
    token = _DEADLINE.set(None if seconds is None else time.monotonic() + min(seconds, 1e9))
    try:
        yield
    finally:
        _DEADLINE.reset(token)


def seconds_left() -> float | None:
    """The time that is left, or `None` if there is no limit."""
    deadline = _DEADLINE.get()
    return None if deadline is None else max(0, deadline - time.monotonic())


def check_clock() -> None:
    """Raises `OutOfTime` once the limit has passed."""
    if seconds_left() == 0:
        raise OutOfTime("no plan was found in time; raise the time limit")
