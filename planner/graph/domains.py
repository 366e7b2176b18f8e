"""The values that the constraints leave for each stage. The graph prunes with them."""

from dataclasses import dataclass

import numpy as np

from ..support.tables import Ints, Mask, ints

UNLIMITED = 1 << 50


@dataclass(frozen=True)
class Domain:
    """A set of whole numbers, as CP-SAT writes it: the least and the greatest of each run, in turn.

    >>> even_or_large = Domain((2, 2, 4, 4, 10, 20))
    >>> even_or_large.nearest(np.array([1, 3, 12, 99])).tolist()
    [2, 4, 12, 20]
    """

    ends: tuple[int, ...] = (0, UNLIMITED)

    @property
    def least(self) -> int:
        """The least value."""
        return self.ends[0]

    @property
    def most(self) -> int:
        """The greatest value."""
        return self.ends[-1]

    def nearest(self, values: Ints) -> Ints:
        """For each value the least member that is no smaller, or else the greatest."""
        lo, hi = ints(self.ends[::2]), ints(self.ends[1::2])
        run = np.minimum(np.searchsorted(hi, values), len(hi) - 1)
        return ints(np.minimum(np.maximum(values, lo[run]), hi[run]))

    def has(self, values: Ints) -> Mask:
        """A mask of the values that are members."""
        return np.ones(len(values), bool) if self == ANY else np.equal(self.nearest(values), values)

    def members(self, most: int) -> Ints:
        """All members, or none if there are more than `most`."""
        runs = [range(lo, hi + 1) for lo, hi in zip(self.ends[::2], self.ends[1::2], strict=True)]
        if sum(map(len, runs)) > most:
            return ints([])
        return ints([value for run in runs for value in run])


ANY = Domain()


@dataclass(frozen=True)
class StageDomains:
    """The values that the constraints leave for one stage with an exchange."""

    factor: Domain = ANY
    width: Domain = ANY
    most_tiles: int = UNLIMITED


@dataclass(frozen=True)
class PlanDomains:
    """The values that the constraints leave for a plan. Stages beyond those in `stages` are free."""

    fewest_stages: int = 0
    most_stages: int = UNLIMITED
    most_temp_bytes: int = UNLIMITED
    stages: tuple[StageDomains, ...] = ()

    @property
    def narrowest(self) -> int:
        """The tightest limit on the width of any stage that may be used."""
        return min((stage.width.most for stage in self.stages if stage.width.most), default=UNLIMITED)

    def stage(self, number: int) -> StageDomains:
        """Stage `number`, counted from 1. Number 0, the work before any exchange, is free."""
        return self.stages[number - 1] if 0 < number <= len(self.stages) else StageDomains()
