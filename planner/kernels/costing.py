"""The cycles of many jobs, each on a tile of its own, for a search that has not built them."""

from collections.abc import Sequence

import numpy as np

from ...vertices.counting import Count
from ..support.tables import Column, Ints, Rows
from .choice import SPLITS, choose_for_each, may_stop
from .jobs import Jobs as Jobs
from .openings import Openings
from .specs import NEVER, KernelSpec
from .toolkit import Toolkit, toolkit


class KernelCosts(Rows):
    """What the best kernel of a job takes and leaves."""

    cycles = Column()  # NEVER if no vertex can do it in time
    left = Column()  # rows
    between = Column()  # bytes that its first pass writes, unless those are just its results


def kernel_costs(
    spec: KernelSpec, jobs: Jobs, keeps: Sequence[int] = (1,), under: Count = NEVER
) -> list[KernelCosts]:
    """For each of `keeps`, the costs of reducing the jobs to at most so many rows.

    `reduce_boxes` takes no more cycles than these. Ask for many jobs at once: that is far quicker. So
    is saying that a kernel is only of use `under` some number of cycles.
    """
    kit = toolkit(spec)
    jobs = jobs.simplest(kit.modulus).replace(workers=kit.workers)
    has_work = (jobs.depth > 1) | (not kit.settled)
    choices, which = choose_for_each(kit, jobs, keeps, SPLITS, np.where(has_work, under, 0))
    return [
        KernelCosts.of(
            len(jobs),
            cycles=np.where(has_work, chosen.total[which], 0),
            left=np.where(may_stop(kit, chosen, keep), chosen.left, 1)[which],
            between=np.where(has_work, _bytes_between(kit, chosen)[which], 0),
        )
        for keep, chosen in zip(keeps, choices, strict=True)
    ]


def _bytes_between(kit: Toolkit, chosen: Openings) -> Ints:
    """The fewest bytes that each opening writes, if another pass follows or if it pads each segment."""
    element_bytes = np.array([tool.variant.dst.size for tool in kit.tools] + [0])  # a kit may be empty
    counts = (chosen.total > chosen.cycles) | (chosen.passes > 1) | (chosen.segments > 1)
    # An opening's size is rounded up for the next pass, but the padding at its end takes no memory.
    padding = np.array([max(tool.align, tool.dst_grain, tool.then.period) - 1 for tool in kit.tools] + [0])
    written = np.maximum(chosen.size - padding[chosen.tool], 0)
    return np.where(counts, written * element_bytes[chosen.tool], 0)
