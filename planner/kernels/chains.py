"""Follows the chosen openings from work to its results, and adds the passes of each."""

import numpy as np

from ..support.tables import Mask
from .addresses import add_one_pass
from .choice import SPLITS, choose, is_done, may_stop
from .jobs import Jobs
from .openings import Openings, Style
from .pair_addresses import add_pairs
from .passes import Passes
from .specs import NEVER
from .toolkit import Toolkit
from .work import Work

# A kernel's estimate may be over its count, by a fraction and by some cycles. A limit must allow for that.
_SLACK_FRACTION = 16
_SLACK_CYCLES = 64


def add_kernels(passes: Passes, kit: Toolkit, work: Work, keep: int) -> None:
    """Adds the passes that take `work` to at most `keep` rows. A row that needs nothing stays where it is."""
    if not len(work):
        return
    work, jobs = work.simplest(kit)
    done = (jobs.depth == 1) & kit.settled
    under = min(passes.under + passes.under // _SLACK_FRACTION + _SLACK_CYCLES, NEVER)
    if kit.spec.lean:  # its totals count bytes too
        under = NEVER
    _add_openings(passes, kit, work, jobs, done, keep, SPLITS, under)


def finish(passes: Passes, kit: Toolkit, work: Work, splits: int = SPLITS) -> None:
    """Adds the passes that take what a pass has left to one row, which lies as the spec asks."""
    if len(work):
        work, jobs = work.simplest(kit)
        _add_openings(passes, kit, work, jobs, is_done(kit, jobs), 1, splits, NEVER)


def _add_openings(
    passes: Passes, kit: Toolkit, work: Work, jobs: Jobs, done: Mask, keep: int, splits: int, under: int
) -> None:
    """Adds the best opening of the work that is not `done`, and finishes what that leaves."""
    if done.any():
        passes.results.append(work[done])
        if done.all():
            return
        work = work[~done]
        jobs = jobs[~done]
    chosen = choose(kit, jobs, keep, splits, under)
    possible = chosen.total < NEVER
    if not possible.all():
        passes.impossible.append((kit.spec, work.tile[~possible]))
    stops = may_stop(kit, chosen, keep) | (chosen.gap > 0)

    following: dict[Toolkit, list[Work]] = {}
    batch = np.where(possible, chosen.tool * Style.COUNT + chosen.style, -1)
    for number in np.flatnonzero(np.bincount(batch[possible])).tolist():
        these = batch == number
        tool = kit.tools[number // Style.COUNT]
        openings = chosen[these]
        if number % Style.COUNT == Style.PAIRS:
            left = add_pairs(passes, kit, tool, work[these], jobs[these])
        else:
            left = add_one_pass(passes, kit, tool, work[these], openings)
        if (stop := stops[these]).any():
            passes.results.append(_with_gaps(left[stop], openings[stop]))
            left = left[~stop]
        following.setdefault(tool.then, []).append(left)
    for then, lefts in following.items():
        finish(passes, then, Work.concat(lefts), max(splits - 1, 0))


def _with_gaps(results: Work, openings: Openings) -> Work:
    """The results as they really lie. Those with gaps are a plane for each full worker, and a shorter one."""
    has_gaps = openings.gap > 0
    if not has_gaps.any():
        return results
    some = results[has_gaps]
    openings = openings[has_gaps]
    share = openings.planes_each * openings.columns_each
    workers, rest = divmod(some.a * some.b, share)
    full = some.replace(a=workers, b=share, sa=share + openings.gap)
    last = full.replace(a=1, b=rest, out=full.out + workers * share, at=full.at + workers * full.sa)
    return Work.concat([results[~has_gaps], full[workers > 0], last[rest > 0]])
