"""The cycles of many jobs, each on a tile of its own, for a search that has not built them."""

from collections.abc import Sequence

import numpy as np

from ..support.tables import Column, Rows
from .choice import SPLITS, best, may_stop, options
from .jobs import Jobs as Jobs
from .specs import KernelSpec
from .toolkit import toolkit


class KernelCosts(Rows):
    """What the best kernel of a job takes and leaves."""

    cycles = Column()  # NEVER if no vertex can do it
    left = Column()  # rows
    between = Column()  # bytes that its first pass writes, if another follows


def kernel_costs(spec: KernelSpec, jobs: Jobs, keeps: Sequence[int] = (1,)) -> list[KernelCosts]:
    """For each of `keeps`, the costs of reducing the jobs to at most so many rows.

    `reduce_boxes` takes no more cycles than these. Ask for many jobs at once: that is far quicker.
    """
    kit, found = toolkit(spec), []
    distinct, which = jobs.simplest(kit.modulus).replace(workers=kit.workers).distinct()
    methods, idle = (
        options(kit, distinct, SPLITS, max(keeps) == 1),
        (distinct.r + distinct.extra == 1) & kit.settled,
    )
    sizes = np.array([tool.variant.dst.size for tool in kit.tools] + [0])
    for keep in keeps:
        chosen = best(kit, methods, len(distinct), keep)
        stops, goes_on = may_stop(kit, chosen, keep), (chosen.total > chosen.cycles) | (chosen.lines > 1)
        between = chosen.size * sizes[chosen.tool] * (goes_on & ~idle)
        costs = KernelCosts.of(
            len(idle), cycles=chosen.total * ~idle, left=np.where(stops, chosen.left, 1), between=between
        )
        found.append(costs[which])
    return found
