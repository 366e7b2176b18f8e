"""The cycles of many jobs, each on a tile of its own, for a search that has not built them."""

from collections.abc import Sequence

import numpy as np

from ...vertices.counting import Count
from ..support.tables import Column, Rows
from .choice import SPLITS, choose_for_each, may_stop
from .jobs import Jobs as Jobs
from .specs import NEVER, KernelSpec
from .toolkit import toolkit


class KernelCosts(Rows):
    """What the best kernel of a job takes and leaves."""

    cycles = Column()  # NEVER if no vertex can do it in time
    left = Column()  # rows
    between = Column()  # bytes that its first pass writes, if another follows


def kernel_costs(
    spec: KernelSpec, jobs: Jobs, keeps: Sequence[int] = (1,), under: Count = NEVER
) -> list[KernelCosts]:
    """For each of `keeps`, the costs of reducing the jobs to at most so many rows.

    `reduce_boxes` takes no more cycles than these. Ask for many jobs at once: that is far quicker. So
    is saying that a kernel is only of use `under` some number of cycles.
    """
    kit, found = toolkit(spec), []
    jobs = jobs.simplest(kit.modulus).replace(workers=kit.workers)
    busy = (jobs.r + jobs.extra > 1) | (not kit.settled)
    choices, which = choose_for_each(kit, jobs, keeps, SPLITS, under * busy)
    sizes = np.array([tool.variant.dst.size for tool in kit.tools] + [0])
    for keep, chosen in zip(keeps, choices, strict=True):
        left = np.where(may_stop(kit, chosen, keep), chosen.left, 1)[which]
        between = chosen.size * sizes[chosen.tool] * ((chosen.total > chosen.cycles) | (chosen.lines > 1))
        cycles, between = chosen.total[which] * busy, between[which] * busy
        found.append(KernelCosts.of(len(jobs), cycles=cycles, left=left, between=between))
    return found
