"""The choice among methods: the quickest passes that finish a job, for many jobs at once.

Each tool offers its methods for the jobs on which it may still win. What a method leaves is a job for the
next toolkit, which is chosen for in the same way. Choices are remembered, since most of those jobs recur.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache

import numpy as np

from ...vertices.specs import Kind
from ..support.clock import check_clock
from ..support.tables import Ints, Mask, least_of_each
from . import columns, pairs, realign, runs
from .jobs import Jobs, Methods, Style, leaves
from .lower_bounds import lower_bound, tool_lower_bound
from .specs import NEVER, per_word
from .toolkit import RUN_KINDS, Tool, Toolkit

SPLITS = 2
"""The most passes of a kernel that leave bands, folds or stacks."""
_REMEMBERED = 1 << 13  # jobs for each toolkit
_BYTE = 1 << 32  # what a lean kernel counts for a byte between its passes, as against a cycle

Offer = Callable[[Toolkit, Tool, Jobs, Mask, bool], Iterator[Methods]]


def choose(kit: Toolkit, jobs: Jobs, splits: int = SPLITS) -> Methods:
    """The method that begins the quickest way to finish each job, of which all are in their simplest form.

    Its `total` is `NEVER` if there is none.
    """
    known = _known(kit, splits)
    if len(known) > _REMEMBERED:
        known.clear()
    keys = _as_bytes(jobs.data)
    if new := list(dict.fromkeys(key for key in keys if key not in known)):
        unseen = Jobs(_from_bytes(new))
        chosen = best(kit, options(kit, unseen, splits, finishing=True), len(unseen))
        found = dict(zip(new, _as_bytes(chosen.data), strict=True))
        rows = [found.get(key) or known.get(key, b"") for key in keys]
        known |= found
        if all(rows):
            return Methods(_from_bytes(rows))
        return choose(kit, jobs, splits)
    return Methods(_from_bytes([known[key] for key in keys]))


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
        methods.total if keep == 1 else np.where(may_stop(kit, methods, keep), methods.cycles, methods.total)
    )
    chosen = least_of_each(methods.job, cost, methods.left)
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
    rows, width, to_beat = jobs.r + jobs.extra, jobs.a * jobs.b, np.full(len(jobs), NEVER)
    alone, neighbours = jobs.extra == 0, (jobs.b == 1) & (jobs.sr == 1)
    found = [Methods.of(0)]
    for stage in _stages(kit):
        offered = []
        for tool, several in stage:
            offer: Offer = columns.methods
            able = alone & (
                rows > 1
                if several or tool not in kit.closing
                else rows == 1
                if tool not in kit.ending
                else True
            )
            if tool in kit.pairing:
                offer, able = pairs.methods, rows > 1
            elif tool in kit.copying + kit.widening:
                offer, able = realign.methods, rows > 0
            elif several and finishing and not splits:
                continue
            if tool.kind in RUN_KINDS:
                if tool.kind is Kind.CONTINUOUS and (single_row := able & ~neighbours & (rows == 1)).any():
                    offered += [(tool, one) for one in offer(kit, tool, jobs, single_row, several)]
                offer, able = runs.methods, able & neighbours
            if len(found) > 1 and able.any():
                more = 1 if several and finishing else 0
                able &= tool_lower_bound(kit, tool, rows, width, more, finishing) < to_beat
            if able.any():
                offered += [(tool, one) for one in offer(kit, tool, jobs, able, several)]
        if offered:
            methods = Methods.concat(one.replace(tool=kit.tools.index(tool)) for tool, one in offered)
            found.append(_with_totals(kit, jobs, methods, to_beat, splits))
    return Methods.concat(found)


@lru_cache(maxsize=512)
def _stages(kit: Toolkit) -> list[list[tuple[Tool, bool]]]:
    """Tools in the order in which they are tried, each with whether it is to leave several rows.

    Those that usually win come first, so that their totals spare the later ones most of their work.
    """
    one = [(tool, False) for tool in dict.fromkeys(kit.closing + kit.ending)]
    several = [(tool, True) for tool in kit.merging]
    pairing, copying = (
        [(tool, False) for tool in tools if not kit.as_released]
        for tools in (kit.pairing, kit.widening + kit.copying)
    )

    def general(uses: list[tuple[Tool, bool]], wanted: bool) -> list[tuple[Tool, bool]]:
        return [use for use in uses if (use[0].kind is Kind.REGIONS) == wanted]

    return [
        general(one, False),
        pairing + general(several, False),
        copying,
        general(one, True),
        general(several, True),
    ]


def _with_totals(kit: Toolkit, jobs: Jobs, methods: Methods, to_beat: Ints, splits: int) -> Methods:
    """The methods with the totals of those that may improve on `to_beat`, which is updated."""
    total, job = np.full(len(methods), NEVER), methods.job
    rest = leaves(jobs[job], methods)
    several = (methods.left > 1) & np.array([tool in kit.merging for tool in kit.tools])[methods.tool]
    cycles, following = methods.cycles, dict[Toolkit, Mask]()
    for number in np.flatnonzero(np.bincount(methods.tool)).tolist():
        then = kit.tools[number].then
        following[then] = following.get(then, False) | (methods.tool == number)
    for then, these in following.items():
        left = rest.simplest(then.period)
        done = these & (is_done(then, left) | (methods.gap > 0))
        total[done] = cycles[done]
        np.minimum.at(to_beat, job[done], cycles[done])
        these = these & ~done & (cycles < to_beat[job]) & (splits > 0 or ~several)
        if then is kit:  # an untidy row must not go round in circles
            these &= (methods.left > 1) | (jobs.r[job] + jobs.extra[job] > 1) | (not kit.settled)
        index = np.flatnonzero(these)
        if len(index):
            bound = lower_bound(then, methods.left[index], (left.a * left.b)[index], 1) * (
                methods.left[index] > 1
            )
            index = index[cycles[index] + bound < to_beat[job[index]]]
        for fewer in (0, 1):
            if len(some := index[several[index] == fewer]):
                between = methods.size[some] * (then.spec.src.size * _BYTE * kit.spec.lean)
                after = choose(then, left[some], splits - fewer).total
                total[some] = np.minimum(cycles[some] + after + np.minimum(between, NEVER), NEVER)
                np.minimum.at(to_beat, job[some], total[some])
    return methods.replace(total=total)
