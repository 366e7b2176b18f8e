"""Work: jobs in their places on the tiles, and what is asked of them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...vertices.tile import WORD_BYTES
from ..support.tables import Column, Mask, Rows, unique
from .jobs import Jobs
from .toolkit import Toolkit, toolkit


class Aim(NamedTuple):
    """What is to be done to some work: a toolkit, and the rows that it may leave."""

    kit: Toolkit
    keep: int

    @property
    def may_scatter(self) -> bool:
        """Whether the outputs of a box may be left in pieces, each of which ends in a word of its own."""
        spec = self.kit.spec
        return not spec.dense and (spec.scatter or spec.goal.size >= WORD_BYTES)


class Work(Rows):
    """Rows that are still to be reduced, or the results that have come of them."""

    tile = Column()
    box = Column()  # of which it is a part, counted on its tile
    out = Column()  # its first output, counted from the box's
    aim = Column()  # its place in the caller's list of aims
    lean = Column()  # whether it takes the kernel that leaves least between passes
    pass_index = Column()  # the pass in which it goes on
    workers = Column()  # that its kernel may use
    bundle = Column()  # its workers are numbered from this on, until the tile's real ones are assigned

    # Where it lies, as in `Jobs`.
    buffer = Column()
    at = Column()
    a = Column(1)
    r = Column(1)
    b = Column(1)
    sa = Column()
    sr = Column()

    # The number of further rows of the same outputs, and where those lie.
    extra = Column()
    extra_buffer = Column()
    extra_at = Column()
    extra_sa = Column()

    @property
    def are_runs(self) -> Mask:
        """Which work has each output's inputs next to one another, all in one buffer."""
        runs: Mask = (self.b == 1) & (self.sr == 1) & (self.extra == 0)
        return runs

    def simplest(self, kit: Toolkit) -> tuple["Work", Jobs]:
        """The same work in its simplest form, and its jobs."""
        drift = np.where(self.a > 1, self.sa - self.extra_sa, 0)
        unlike = (self.extra > 0) & (((self.at - self.extra_at) | drift) % kit.period > 0)
        shape = {name: getattr(self, name) for name in ("a", "r", "b", "sa", "sr", "at", "extra", "workers")}
        jobs = Jobs.of(len(self), **shape, unlike=unlike).simplest(kit.modulus)
        return self.replace(a=jobs.a, b=jobs.b, sa=jobs.sa, sr=jobs.sr), jobs


def by_aim(work: Work, aims: Sequence[Aim]) -> Iterator[tuple[Aim, Work]]:
    """The work in batches, each with its aim. The aim of lean work has a lean toolkit."""
    batch = 2 * work.aim + work.lean
    for number in unique(batch).tolist():
        aim, lean = divmod(number, 2)
        kit, keep = aims[aim]
        if lean:
            kit = toolkit(replace(kit.spec, lean=True))
        yield Aim(kit, keep), work[batch == number]
