"""The choice among openings: the quickest passes that finish a job, for many jobs at once.

Each tool offers its openings for the jobs on which it may still win. What an opening leaves is a job for the
next toolkit, which is chosen for in the same way, but only within the cycles that are left to beat.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import compress
from operator import or_

import numpy as np

from ...vertices.counting import Count
from ...vertices.specs import Kind
from ...vertices.tile import WORD_BYTES
from ..support.clock import check_clock
from ..support.tables import Ints, Mask, highest, ints, least_of_each
from .jobs import Jobs
from .lower_bounds import finishing_lower_bound, quick_lower_bound, tool_lower_bound
from .memos import distinct_keys, jobs_of, memo_for
from .offers import Suits, suited_jobs, waves
from .openings import Openings, Style
from .specs import NEVER, per_word
from .toolkit import Toolkit

SPLITS = 2
"""Only so many of a kernel's first openings may split their job into bands, rows abreast or stacks."""
_LEAN_BYTE = 1 << 32  # what a lean kernel counts for a byte between its passes, as against a cycle
_MOST_LEAN_BYTES = 1 << 26  # so that the count stays under NEVER


def choose(kit: Toolkit, jobs: Jobs, keep: int = 1, splits: int = SPLITS, under: Count = NEVER) -> Openings:
    """The opening of the quickest kernel that takes each job to at most `keep` rows.

    The jobs are in their simplest form. `total` is `NEVER` where no kernel is `under` so many cycles.
    """
    (chosen,), which = choose_for_each(kit, jobs, (keep,), splits, under)
    return chosen[which]


def choose_for_each(
    kit: Toolkit, jobs: Jobs, keeps: Sequence[int], splits: int, under: Count
) -> tuple[list[Openings], Ints]:
    """For each of `keeps`, the openings that `choose` gives the different jobs; and which each job is."""
    keys, which = distinct_keys(jobs)
    under = highest(which, under, len(keys))
    memos = [memo_for(kit, splits, keep) for keep in keeps]
    found = [memo.recall(keys) for memo in memos]
    unknown = reduce(or_, ((known.total == NEVER) & (known.cycles < under) for known in found))
    if len(index := unknown.nonzero()[0]):
        keys = list(compress(keys, unknown.tolist()))
        candidates = _candidates(kit, jobs_of(keys), splits, max(keeps) == 1, under[index])
        for keep, memo, known in zip(keeps, memos, found, strict=True):
            best = _best(kit, candidates, keep, under[index])
            memo.remember(keys, best)
            known.data[:, index] = best.data
    for known in found:  # what is remembered from a call with a higher limit must not show
        known.total[known.total >= under] = NEVER
    return found, which


def may_stop(kit: Toolkit, openings: Openings, keep: int) -> Mask:
    """Which openings leave several rows of partials, but no more than `keep`."""
    leaves_partials = [tool.kind is not Kind.CAST and tool.then.settled for tool in kit.tools]
    leaves_partials.append(False)  # a kit may be empty
    stops: Mask = (openings.left > 1) & (openings.left <= keep) & np.array(leaves_partials)[openings.tool]
    return stops


def is_done(kit: Toolkit, jobs: Jobs) -> Mask:
    """Which jobs, left by a pass, are results that can stay as they lie."""
    spec = kit.spec
    done: Mask = (jobs.depth == 1) & kit.settled
    if spec.dense:
        done &= jobs.a == 1
    elif not spec.scatter and spec.src.size < WORD_BYTES:
        word = per_word(spec.src)
        done &= jobs.aligned_to(word) & ((jobs.a == 1) | (jobs.b % word == 0))
    return done


def _byte_price(kit: Toolkit) -> float:
    """The cycles that a kernel counts for each byte that it writes, other than one row of results."""
    return _LEAN_BYTE if kit.spec.lean else kit.spec.byte_price


def _best(kit: Toolkit, candidates: Openings, keep: int, under: Ints) -> Openings:
    """For each job, the opening of the quickest kernel to at most `keep` rows. Fewer rows break a tie."""
    cost = candidates.total
    if keep > 1:
        stopping = candidates.cycles
        if price := _byte_price(kit):
            left = np.minimum(candidates.size * kit.spec.partial.size, _MOST_LEAN_BYTES)
            stopping = stopping + ints(left * price)
        cost = np.where(may_stop(kit, candidates, keep), stopping, cost)
    in_time = (cost < under[candidates.job]).nonzero()[0]
    chosen = in_time[least_of_each(candidates.job[in_time], cost[in_time], candidates.left[in_time])]
    best = Openings.of(len(under), style=Style.NONE, cycles=under, total=NEVER)
    best.data[:, candidates.job[chosen]] = candidates.take(chosen, total=cost[chosen]).data
    return best


def _candidates(kit: Toolkit, jobs: Jobs, splits: int, finishing: bool, under: Ints) -> Openings:
    """The openings that may be the best for some number of rows to leave, or if `finishing` for one row.

    An opening has its `total` only if it may begin the quickest kernel to one row, `under` so many cycles.
    """
    check_clock()
    to_beat = under.copy()
    suited = suited_jobs(kit, jobs)
    found = []
    for number, wave in enumerate(waves(kit)):
        # The first wave is cheap, and shows which jobs are awkward, so it is not pruned.
        prunes = number > 0 and np.count_nonzero(to_beat < NEVER) > 0
        offered = []
        for offer in wave:
            able = suited[offer.suits]
            if (offer.splits and finishing and not splits) or not np.count_nonzero(able):
                continue
            if prunes:
                least = tool_lower_bound(kit, offer.tool, jobs.depth, jobs.outputs, offer.splits, finishing)
                able = able & (least < to_beat)
                if not np.count_nonzero(able):
                    continue
            for openings in offer.openings(kit, offer.tool, jobs, able, offer.splits):
                offered.append(openings)
                if offer.is_one_pass:
                    suited[Suits.AWKWARD][openings.job[openings.style != Style.CHAIN]] = False
        if offered:
            found.append(_with_totals(kit, jobs, Openings.concat(offered), to_beat, splits))
    return Openings.concat(found)


def _with_totals(kit: Toolkit, jobs: Jobs, openings: Openings, to_beat: Ints, splits: int) -> Openings:
    """The openings with the totals of those that may improve on their job's `to_beat`, which is lowered."""
    total = np.full(len(openings), NEVER)
    for then, these in _by_next_toolkit(kit, openings, splits).items():
        least = openings.cycles
        if openings.left.max() > 1:
            least = least + quick_lower_bound(then, openings.left, jobs.outputs[openings.job])
        if len(index := (these & (least < to_beat[openings.job])).nonzero()[0]):
            total[index] = _totals(kit, then, jobs, openings[index], to_beat, splits)
    return openings.replace(total=total)


def _by_next_toolkit(kit: Toolkit, openings: Openings, splits: int) -> dict[Toolkit, Mask]:
    """Masks of the openings that may go on, by the toolkit that takes what they leave."""
    masks: dict[Toolkit, Mask] = {}
    for number in np.bincount(openings.tool).nonzero()[0].tolist():
        tool = kit.tools[number]
        if splits or tool not in kit.merging:
            masks[tool.then] = masks.get(tool.then, False) | (openings.tool == number)
    return masks


def _totals(kit: Toolkit, then: Toolkit, jobs: Jobs, openings: Openings, to_beat: Ints, splits: int) -> Ints:
    """The cycles of each opening and of `then`'s best kernel after it, or `NEVER`. It lowers `to_beat`."""
    job = openings.job
    left = openings.leaves(jobs[job]).simplest(then.modulus)
    done = is_done(then, left) | (openings.gap > 0)
    cycles = openings.cycles
    if price := _byte_price(kit):
        written = np.minimum(openings.size * then.spec.src.size, _MOST_LEAN_BYTES)
        cycles = cycles + np.where(~done | (openings.passes > 1), ints(written * price), 0)
    total = np.where(done, cycles, NEVER)
    np.minimum.at(to_beat, job, total)
    if done.all():
        return total

    hopeful = ~done & (cycles + finishing_lower_bound(then, openings.left, left.outputs) < to_beat[job])
    if then is kit and kit.settled:  # an untidy row must not go round in circles
        hopeful &= jobs.depth[job] > 1
    if hopeful.any():
        cycles = cycles[hopeful]
        limit = to_beat[job[hopeful]]
        under = np.where(limit < NEVER, limit - cycles, NEVER)
        (rest,), which = choose_for_each(then, left[hopeful], (1,), max(splits - 1, 0), under)
        after = rest.total[which]
        total[hopeful] = np.where(after < under, cycles + after, NEVER)
        np.minimum.at(to_beat, job, total)
    return total
