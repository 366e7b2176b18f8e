"""The choice among methods: the quickest passes that finish a job, for many jobs at once.

Each tool offers its methods for the jobs on which it may still win. What a method leaves is a job for the
next toolkit, which is chosen for in the same way. Choices are remembered, since most of those jobs recur.
"""

from collections.abc import Callable, Iterator
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...vertices.specs import Kind
from ..support.clock import check_clock
from ..support.tables import Ints, Mask, least_of_each
from . import columns, pairs, realign, runs
from .jobs import Jobs, Methods, Style, leaves
from .lower_bounds import quick_lower_bound, tool_lower_bound
from .specs import NEVER, per_word
from .toolkit import RUN_KINDS, Tool, Toolkit

SPLITS = 2
"""Only so many of a kernel's first methods may leave bands, folds or stacks."""
_REMEMBERED = 1 << 13  # jobs for each toolkit
_BYTE = 1 << 32  # what a lean kernel counts for a byte between its passes, as against a cycle

Offer = Callable[[Toolkit, Tool, Jobs, Mask, bool], Iterator[Methods]]


def choose(kit: Toolkit, jobs: Jobs, splits: int = SPLITS) -> Methods:
    """The method that begins the quickest way to finish each job, of which all are in their simplest form.

    Its `total` is `NEVER` if there is none.
    """
    known, keys = _known(kit, splits), _as_bytes(jobs.data)
    found = {key: known.get(key, b"") for key in keys}
    if new := [key for key, method in found.items() if not method]:
        chosen = best(kit, options(kit, Jobs(_from_bytes(new)), splits, finishing=True), len(new))
        found.update(zip(new, _as_bytes(chosen.data), strict=True))
        if len(known) > _REMEMBERED:
            known.clear()
        known.update(found)
    return Methods(_from_bytes([found[key] for key in keys]))


@lru_cache(maxsize=64)
def _known(kit: Toolkit, splits: int) -> dict[bytes, bytes]:
    return {}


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


def best(kit: Toolkit, methods: Methods, jobs: int, keep: int = 1) -> Methods:
    """For each of so many jobs, the method that begins the quickest way to at most `keep` rows."""
    cost = (
        np.where(may_stop(kit, methods, keep), methods.cycles, methods.total) if keep > 1 else methods.total
    )
    least = np.full(jobs, NEVER - 1)
    np.minimum.at(least, methods.job, cost)
    chosen = np.flatnonzero(cost == least[methods.job])
    chosen = chosen[least_of_each(methods.job[chosen], methods.left[chosen])]
    data = Methods.of(jobs, style=Style.IDLE, total=NEVER).data
    data[:, methods.job[chosen]] = methods[chosen].replace(total=cost[chosen]).data
    return Methods(data)


def is_done(kit: Toolkit, jobs: Jobs) -> Mask:
    """Which jobs, left by a pass, are results that can stay as they lie."""
    spec = kit.spec
    done: Mask = (jobs.r + jobs.extra == 1) & kit.settled
    if spec.dense:
        done &= jobs.a == 1
    elif not spec.scatter and spec.src.size < 4:
        done &= (jobs.at | jobs.sa | jobs.b * (jobs.a > 1)) % per_word(spec.src) == 0
    return done


def options(kit: Toolkit, jobs: Jobs, splits: int = SPLITS, finishing: bool = False) -> Methods:
    """The methods that may be the best for some number of rows to leave, or if `finishing` for one row.

    A method has its `total` only if it may begin the quickest way to finish.
    """
    check_clock()
    if kit.as_released and not finishing:  # a plan saved then has memory for one pass only
        splits = 0
    rows, width, to_beat = jobs.r + jobs.extra, jobs.a * jobs.b, np.full(len(jobs), NEVER)
    alone, neighbours = jobs.extra == 0, (jobs.b == 1) & (jobs.sr == 1)
    summed = (np.maximum(rows, width) <= kit.summed_runs) & ((jobs.at | jobs.sa) % kit.run_grain == 0)
    suits = {
        Suits.ONE_ROW: alone & (rows == 1),
        Suits.COLUMNS: alone & (rows > 1) & ~(neighbours & summed),
        Suits.RUNS: alone & neighbours & (rows > 1),
        Suits.ROWS: rows > 1,
        Suits.AWKWARD: np.ones(len(jobs), bool),
    }
    found = [Methods.of(0)]
    for stage in _stages(kit):
        offered, bounded = [], to_beat.min(initial=NEVER) < NEVER
        for offer, tool, several, which, last_resort in stage:
            able = suits[which] & (to_beat == NEVER) if last_resort else suits[which]
            if (several and finishing and not splits) or not able.any():
                continue
            if bounded:
                able = able & (tool_lower_bound(kit, tool, rows, width, several, finishing) < to_beat)
            for methods in offer(kit, tool, jobs, able, several) if able.any() else ():
                offered.append(methods.replace(tool=kit.tools.index(tool)))
                if not several and (offer is columns.methods or offer is runs.methods):
                    suits[Suits.AWKWARD][methods.job[methods.style != Style.CHAIN]] = False
        if offered:
            found.append(_with_totals(kit, jobs, Methods.concat(offered), to_beat, splits))
    return Methods.concat(found)


class Suits(Enum):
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
    last_resort: bool = False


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
    if not kit.as_released:
        second += [_Use(pairs.methods, tool, False, Suits.ROWS) for tool in kit.pairing]
        second += [_Use(realign.methods, tool, False, Suits.AWKWARD) for tool in kit.copying + kit.widening]
    quick = [[use for use in uses if use.tool.kind is not Kind.REGIONS] for uses in (first, second)]
    general = [
        [
            use._replace(last_resort=kit.outdone(use.tool) and not kit.spec.lean)
            for use in uses
            if use.tool.kind is Kind.REGIONS
        ]
        for uses in (first, reducing(kit.merging, True))
    ]
    return quick + general


def _with_totals(kit: Toolkit, jobs: Jobs, methods: Methods, to_beat: Ints, splits: int) -> Methods:
    """The methods with the totals of those that may improve on `to_beat`, which is updated."""
    total, following = np.full(len(methods), NEVER), dict[Toolkit, Mask]()
    for number in np.flatnonzero(np.bincount(methods.tool)).tolist():
        tool, these = kit.tools[number], methods.tool == number
        if splits or tool not in kit.merging:
            following[tool.then] = following.get(tool.then, False) | these
    for then, these in following.items():
        index = np.flatnonzero(these & (methods.cycles < to_beat[methods.job]))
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
        hopeful = ~done & (cycles + quick_lower_bound(then, some.left, left.a * left.b) < to_beat[job])
        if then is kit and kit.settled:  # an untidy row must not go round in circles
            hopeful &= (jobs.r + jobs.extra)[job] > 1
        if hopeful.any():
            after = cycles[hopeful] + choose(then, left[hopeful], max(splits - 1, 0)).total
            total[index[hopeful]] = np.minimum(after, NEVER)
            np.minimum.at(to_beat, job[hopeful], after)
    return methods.replace(total=total)
