"""The choice among methods: the quickest passes that finish a job, for many jobs at once."""

from functools import lru_cache

import numpy as np

from ..steps.tables import Kind
from ..support.tables import Ints, least_of_each
from .candidates import one_row, several_rows
from .jobs import IDLE, Jobs, Methods, leaves
from .lower_bounds import pass_floor, two_pass_floor
from .specs import KernelSpec

__all__ = ["PASSES", "Jobs", "Methods", "best", "choose", "options"]

PASSES = 3
"""The most reducing passes in one kernel."""
NEVER = 1 << 60
_FEW = 64  # the methods of up to so many jobs are remembered


def options(spec: KernelSpec, jobs: Jobs, passes: int = PASSES, finishing: bool = False) -> Methods:
    """Every method for every job, or with `finishing` at least the quickest way to finish it.

    A method has its `total` if it may be the start of the quickest way to finish in at most `passes` passes.
    """
    if len(jobs) > _FEW:
        return _options(spec, jobs, passes, finishing)
    return _remembered(spec, jobs.data.tobytes(), passes, finishing)


def best(methods: Methods, keep: int = 1) -> Methods:
    """Per job, the quickest way to finish; or with `keep` > 1, the quickest pass that leaves no more rows."""
    cost = methods.total if keep == 1 else np.where(methods.left <= keep, methods.cycles, NEVER)
    chosen = least_of_each(methods.job, cost, methods.left)
    return methods[chosen].replace(total=cost[chosen])


def choose(spec: KernelSpec, jobs: Jobs, keep: int = 1, passes: int = PASSES) -> Methods:
    """The `best` method of each job. Equal jobs are costed once."""
    distinct, which = jobs.distinct()
    return best(options(spec, distinct, passes if keep == 1 else 1, keep == 1), keep)[which]


@lru_cache(maxsize=4096)
def _remembered(spec: KernelSpec, data: bytes, passes: int, finishing: bool) -> Methods:
    jobs = Jobs(np.frombuffer(data, np.int64).reshape(len(Jobs.fields), -1))
    return _options(spec, jobs, passes, finishing)


def _options(spec: KernelSpec, jobs: Jobs, passes: int, finishing: bool) -> Methods:
    whole = one_row(spec, jobs)
    whole = whole.replace(total=whole.cycles + _closing_cycles(spec, jobs, whole))
    to_beat, width = np.full(len(jobs), NEVER), jobs.a * jobs.b
    np.minimum.at(to_beat, whole.job, whole.total)
    beatable = (passes > 1) & (two_pass_floor(spec, jobs.r, width) < to_beat)
    index = np.flatnonzero(beatable | (not finishing))
    if not len(index):
        return whole
    several = several_rows(spec, jobs[index])
    job, total = index[several.job], np.full(len(several), NEVER)
    if (hopeful := beatable[job]).any():
        hopeful &= several.cycles + pass_floor(spec.later, several.left, width[job]) < to_beat[job]
    if hopeful.any():
        rest = leaves(jobs[job[hopeful]], several[hopeful])
        total[hopeful] = several.cycles[hopeful] + choose(spec.later, rest, 1, passes - 1).total
    return Methods.concat([whole, several.replace(job=job, total=total)])


def _closing_cycles(spec: KernelSpec, jobs: Jobs, whole: Methods) -> Ints:
    """The cast after each method that leaves one row, where no reduce vertex writes the output type."""
    cycles = np.zeros(len(whole), np.int64)
    uncast = (whole.kind != Kind.CAST) & (whole.kind != IDLE) & (spec.stored is not spec.goal)
    if uncast.any():
        cycles[uncast] = choose(spec.closing, leaves(jobs[whole.job[uncast]], whole[uncast]), 1, 1).total
    return cycles
