"""The memory of which opening was chosen for which job. Most jobs recur, within a search and between them.

Rows of both tables are kept as bytes, which are quick to hash and to join into a table again.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ..support.tables import Ints, ints
from .jobs import Jobs
from .openings import Openings
from .specs import NEVER
from .toolkit import Toolkit

_REMEMBERED = 1 << 12  # jobs in one memo, beyond which it starts afresh
_WORTH_SORTING = 400  # jobs, beyond which sorting finds the different ones sooner than hashing
_UNTRIED = Openings.of(1, total=NEVER).data.tobytes()


class Memo:
    """The best opening for each job so far.

    Where none was found, `total` is `NEVER`, and `cycles` says under how many one was looked for.
    """

    def __init__(self) -> None:
        self._known: dict[bytes, bytes] = {}

    def recall(self, keys: Sequence[bytes]) -> Openings:
        """The openings for the jobs with these keys, in a table that nothing else shares."""
        return Openings(_from_bytes([self._known.get(key, _UNTRIED) for key in keys]))

    def remember(self, keys: Sequence[bytes], openings: Openings) -> None:
        """Notes the openings for the jobs with these keys."""
        if len(self._known) > _REMEMBERED:
            self._known.clear()
        self._known.update(zip(keys, _as_bytes(openings.data), strict=True))


@lru_cache(maxsize=64)
def memo_for(kit: Toolkit, splits: int, keep: int) -> Memo:
    """The memo of the choices that were made with these arguments."""
    return Memo()


def distinct_keys(jobs: Jobs) -> tuple[list[bytes], Ints]:
    """The keys of the different jobs, and which of those each job is."""
    if len(jobs) > _WORTH_SORTING:
        jobs, which = jobs.distinct()
        return _as_bytes(jobs.data), which
    numbers: dict[bytes, int] = {}
    which = ints([numbers.setdefault(key, len(numbers)) for key in _as_bytes(jobs.data)])
    return list(numbers), which


def jobs_of(keys: Sequence[bytes]) -> Jobs:
    """The jobs that have these keys."""
    return Jobs(_from_bytes(keys))


def _as_bytes(data: Ints) -> list[bytes]:
    rows: list[bytes] = np.ascontiguousarray(data.T).view(f"V{8 * len(data)}").ravel().tolist()
    return rows


def _from_bytes(rows: Sequence[bytes]) -> Ints:
    return np.frombuffer(b"".join(rows), np.int64).reshape(len(rows), -1).T.copy()
