"""The choice among methods: the quickest passes that finish a job, for many jobs at once.

Each tool offers its methods for the jobs on which it may still win. What a method leaves is a job for the
next toolkit, which is chosen for in the same way, but only within the cycles that are left to beat. Choices
are remembered, since most jobs recur.
"""

from collections.abc import Callable, Iterator, Sequence
from enum import IntEnum, auto
from functools import lru_cache, reduce
from itertools import compress
from operator import or_
from typing import NamedTuple

import numpy as np

from ...vertices.counting import Count
from ...vertices.specs import Kind
from ..support.clock import check_clock
from ..support.tables import Ints, Mask, highest, ints, least_of_each
from . import columns, pairs, realign, runs
from .jobs import Jobs, Methods, Style, leaves
from .lower_bounds import finishing_lower_bound, quick_lower_bound, tool_lower_bound
from .specs import NEVER, per_word
from .toolkit import RUN_KINDS, Tool, Toolkit

SPLITS = 2
"""Only so many of a kernel's first methods may leave bands, folds or stacks."""
_REMEMBERED = 1 << 12  # jobs for each toolkit and number of rows
_WORTH_SORTING = 400  # jobs
_BYTE = 1 << 32  # what a lean kernel counts for a byte between its passes, as against a cycle

_UNTRIED = Methods.of(1, total=NEVER).data.tobytes()
_TOTAL, _CYCLES = Methods.fields["total"].index, Methods.fields["cycles"].index

Offer = Callable[[Toolkit, Tool, Jobs, Mask, bool], Iterator[Methods]]


def choose(kit: Toolkit, jobs: Jobs, keep: int = 1, splits: int = SPLITS, under: Count = NEVER) -> Methods:
    """The method that begins the quickest way to take each job to at most `keep` rows.

    The jobs are in their simplest form. A method's `total` is `NEVER` if no way is `under` so many cycles.
    """
    (chosen,), which = choose_for_each(kit, jobs, (keep,), splits, under)
    return chosen[which]


def choose_for_each(
    kit: Toolkit, jobs: Jobs, keeps: Sequence[int], splits: int, under: Count
) -> tuple[list[Methods], Ints]:
    """The same for each of `keeps`, with one method for all equal jobs; and which of those each job has."""
    (keys, which), memos = _distinct(jobs), [_known(kit, splits, keep) for keep in keeps]
    under = highest(which, under, len(keys))
    found = [_from_bytes([memo.get(key, _UNTRIED) for key in keys]) for memo in memos]
    new = reduce(or_, ((data[_TOTAL] == NEVER) & (data[_CYCLES] < under) for data in found))
    if len(index := new.nonzero()[0]):
        keys = list(compress(keys, new.tolist()))
        methods = _options(kit, Jobs(_from_bytes(keys)), splits, max(keeps) == 1, under[index])
        for keep, memo, data in zip(keeps, memos, found, strict=True):
            data[:, index] = chosen = _best(kit, methods, keep, under[index])
            if len(memo) > _REMEMBERED:
                memo.clear()
            memo.update(zip(keys, _as_bytes(chosen), strict=True))
    for data in found:  # what is remembered from a call with more time must not show
        data[_TOTAL, data[_TOTAL] >= under] = NEVER
    return [Methods(data) for data in found], which


@lru_cache(maxsize=64)
def _known(kit: Toolkit, splits: int, keep: int) -> dict[bytes, bytes]:
    """The method for each job so far. If it has none, `cycles` says under how many it was looked for."""
    return {}


def _distinct(jobs: Jobs) -> tuple[list[bytes], Ints]:
    """The different jobs as keys, and which of them each job is. Only many are quicker to sort."""
    if len(jobs) > _WORTH_SORTING:
        jobs, which = jobs.distinct()
        return _as_bytes(jobs.data), which
    numbers: dict[bytes, int] = {}
    which = ints([numbers.setdefault(key, len(numbers)) for key in _as_bytes(jobs.data)])
    return list(numbers), which


def _as_bytes(data: Ints) -> list[bytes]:
    rows: list[bytes] = np.ascontiguousarray(data.T).view(f"V{8 * len(data)}").ravel().tolist()
    return rows


def _from_bytes(rows: list[bytes]) -> Ints:
    return np.frombuffer(b"".join(rows), np.int64).reshape(len(rows), -1).T.copy()


def may_stop(kit: Toolkit, methods: Methods, keep: int) -> Mask:
    """Which methods leave several rows of partials, but no more than `keep`."""
    merges = np.array([tool.kind is not Kind.CAST and tool.then.settled for tool in kit.tools] + [False])
    stops: Mask = (methods.left > 1) & (methods.left <= keep) & merges[methods.tool]
    return stops


def _best(kit: Toolkit, methods: Methods, keep: int, under: Ints) -> Ints:
    """For each job, the columns of the method that begins the quickest way to at most `keep` rows."""
    cost = (
        np.where(may_stop(kit, methods, keep), methods.cycles, methods.total) if keep > 1 else methods.total
    )
    some = (cost < under[methods.job]).nonzero()[0]
    chosen = some[least_of_each(methods.job[some], cost[some], methods.left[some])]
    data, job = Methods.of(len(under), style=Style.IDLE, cycles=under, total=NEVER).data, methods.job[chosen]
    data[:, job] = methods.data.take(chosen, 1)
    data[_TOTAL, job] = cost[chosen]
    return data


def is_done(kit: Toolkit, jobs: Jobs) -> Mask:
    """Which jobs, left by a pass, are results that can stay as they lie."""
    spec = kit.spec
    done: Mask = (jobs.r + jobs.extra == 1) & kit.settled
    if spec.dense:
        done &= jobs.a == 1
    elif not spec.scatter and spec.src.size < 4:
        done &= (jobs.at | jobs.sa | jobs.b * (jobs.a > 1)) % per_word(spec.src) == 0
    return done


def _options(kit: Toolkit, jobs: Jobs, splits: int, finishing: bool, under: Ints) -> Methods:
    """The methods that may be the best for some number of rows to leave, or if `finishing` for one row.

    A method has its `total` only if it may begin the quickest way to finish, `under` so many cycles.
    """
    check_clock()
    rows, width, to_beat = jobs.r + jobs.extra, jobs.a * jobs.b, under.copy()
    alone, neighbours = jobs.extra == 0, (jobs.b == 1) & (jobs.sr == 1)
    summed = (np.maximum(rows, width) <= kit.summed_runs) & ((jobs.at | jobs.sa) % kit.run_grain == 0)
    suits = {
        Suits.ONE_ROW: alone & (rows == 1),
        Suits.COLUMNS: alone & (rows > 1) & ~(neighbours & summed),
        Suits.RUNS: alone & neighbours & (rows > 1),
        Suits.ROWS: rows > 1,
        Suits.AWKWARD: np.ones(len(jobs), bool),
    }
    found, some = [], {which: np.count_nonzero(these) for which, these in suits.items()}
    for number, stage in enumerate(_stages(kit)):
        offered, bounded = [], number and np.count_nonzero(to_beat < NEVER)
        for offer, tool, several, which in stage:
            able = suits[which]
            if (several and finishing and not splits) or not some[which]:
                continue
            if bounded:
                able = able & (tool_lower_bound(kit, tool, rows, width, several, finishing) < to_beat)
            for methods in offer(kit, tool, jobs, able, several) if np.count_nonzero(able) else ():
                offered.append(methods)
                if not several and (offer is columns.methods or offer is runs.methods):
                    suits[Suits.AWKWARD][methods.job[methods.style != Style.CHAIN]] = False
                    some[Suits.AWKWARD] = np.count_nonzero(suits[Suits.AWKWARD])
        if offered:
            found.append(_with_totals(kit, jobs, Methods.concat(offered), to_beat, splits))
    return Methods.concat(found)


class Suits(IntEnum):
    """The jobs on which a method is tried."""

    ONE_ROW = auto()
    COLUMNS = auto()
    RUNS = auto()
    ROWS = auto()
    """All with several rows."""
    AWKWARD = auto()
    """Those that no vertex so far has read in one pass, an output at a time or in whole columns."""


class _Use(NamedTuple):
    offer: Offer
    tool: Tool
    several: bool
    """Whether it is to leave bands, folds or stacks."""
    jobs: Suits


@lru_cache(maxsize=512)
def _stages(kit: Toolkit) -> list[list[_Use]]:
    """The uses of the tools. Those that usually win come first, so that their totals prune the rest."""

    def reducing(tools: list[Tool], several: bool) -> list[_Use]:
        return [
            _Use(runs.methods, tool, several, Suits.RUNS)
            if tool.kind in RUN_KINDS
            else _Use(columns.methods, tool, several, Suits.COLUMNS)
            for tool in tools
        ]

    first = [
        _Use(columns.methods, tool, False, Suits.ONE_ROW)
        for tool in kit.closing
        if tool.kind is not Kind.SINGLE
    ]
    first += [
        _Use(runs.methods, tool, False, Suits.ONE_ROW) for tool in kit.closing if tool.kind is Kind.SINGLE
    ]
    first += reducing(kit.ending, False)
    second = reducing([tool for tool in kit.merging if not kit.outdone(tool)], True)
    second += [_Use(pairs.methods, tool, False, Suits.ROWS) for tool in kit.pairing]
    second += [_Use(realign.methods, tool, False, Suits.AWKWARD) for tool in kit.copying + kit.widening]
    quick = [[use for use in uses if use.tool.kind is not Kind.REGIONS] for uses in (first, second)]
    general = first, reducing(kit.merging, True)
    every = quick + [[use for use in uses if use.tool.kind is Kind.REGIONS] for uses in general]
    return every[:1] + list(filter(None, every[1:]))


def _with_totals(kit: Toolkit, jobs: Jobs, methods: Methods, to_beat: Ints, splits: int) -> Methods:
    """The methods with the totals of those that may improve on `to_beat`, which is updated."""
    total, following = np.full(len(methods), NEVER), dict[Toolkit, Mask]()
    for number in np.bincount(methods.tool).nonzero()[0].tolist():
        tool, these = kit.tools[number], methods.tool == number
        if splits or tool not in kit.merging:
            following[tool.then] = following.get(tool.then, False) | these
    for then, these in following.items():
        least = methods.cycles
        if methods.left.max() > 1:
            least = least + quick_lower_bound(then, methods.left, (jobs.a * jobs.b)[methods.job])
        if not len(index := (these & (least < to_beat[methods.job])).nonzero()[0]):
            continue
        some = methods[index]
        job, cycles, left = some.job, some.cycles, leaves(jobs[some.job], some).simplest(then.modulus)
        done = is_done(then, left) | (some.gap > 0)
        if kit.spec.lean:
            between = ~done | ((some.style == Style.PAIRS) & (some.lines > 1))
            cycles = cycles + np.minimum(some.size * then.spec.src.size, 1 << 26) * _BYTE * between
        total[index[done]] = cycles[done]
        np.minimum.at(to_beat, job[done], cycles[done])
        if done.all():
            continue
        hopeful = ~done & (cycles + finishing_lower_bound(then, some.left, left.a * left.b) < to_beat[job])
        if then is kit and kit.settled:  # an untidy row must not go round in circles
            hopeful &= (jobs.r + jobs.extra)[job] > 1
        if hopeful.any():
            job, cycles = job[hopeful], cycles[hopeful]
            under = to_beat[job] - cycles * (to_beat[job] < NEVER)
            (rest,), which = choose_for_each(then, left[hopeful], (1,), max(splits - 1, 0), under)
            after = np.where(rest.total[which] < under, cycles + rest.total[which], NEVER)
            total[index[hopeful]] = after
            np.minimum.at(to_beat, job, after)
    return methods.replace(total=total)
