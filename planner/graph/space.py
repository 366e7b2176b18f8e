"""What one stage graph may hold: the tiles, memory and stages that are open to it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ..layout.problem import Problem
from ..strategies.base import FixedStages
from ..support.tables import Ints
from .domains import UNLIMITED, PlanDomains


@dataclass(frozen=True, eq=False)
class SearchSpace:
    """The plans of `problem` that take `rounds` rounds and keep to `domains`.

    `margin` multiplies the estimates of memory. `tile_share` is the number of tiles that a stage may use,
    where it shares the chip. With `fixed`, the paths from each prefix follow the entry with that prefix's
    number.
    """

    problem: Problem
    domains: PlanDomains = field(default_factory=PlanDomains)
    rounds: int = 1
    margin: float = 1
    tile_share: int = UNLIMITED
    fixed: Sequence[FixedStages] = ()
    every_state: bool = False  # whether to keep states that others outdo, since a user may rule those out

    @cached_property
    def tiles(self) -> int:
        """Tiles that one stage may use."""
        return min(self.tile_share, len(self.problem.tiles))

    @cached_property
    def room(self) -> Ints:
        """The free bytes of the tiles that may work, the most first."""
        return np.sort(self.problem.room[self.problem.tiles])[::-1].clip(max=self.domains.most_temp_bytes)

    @cached_property
    def room_at_end(self) -> int:
        """The free bytes of the tile that wants the most outputs, if that is known."""
        wanted = self.problem.wanted
        if wanted is None:
            return int(self.room[0])
        wants = np.bincount(wanted.tile, wanted.size)
        room = int(self.problem.room[np.flatnonzero(wants == wants.max())].min())
        return min(room, self.domains.most_temp_bytes)

    @cached_property
    def tile_counts(self) -> list[int]:
        """Numbers of tiles to size the pieces for. Where memory is short, fewer tiles may be better."""
        counts = {self.tiles, *(stage.most_tiles for stage in self.domains.stages)}
        if self.problem.constraints.max_temp_bytes is not None or self.margin > 1:
            counts |= {self.tiles // 2, self.tiles // 4, self.tiles // 16}
            drops = np.flatnonzero(self.room[1:] < 0.9 * self.room[:-1]) + 1
            counts |= set(drops[:: len(drops) // 4 + 1].tolist())
        return sorted(count for count in counts if 0 < count <= self.tiles)

    @cached_property
    def most_levels(self) -> int:
        """Reducing exchanges in one round."""
        return self.domains.most_stages // self.rounds

    @cached_property
    def fewest_levels(self) -> int:
        """Reducing exchanges that the constraints call for. The last one named may be a closing copy."""
        stages = self.domains.fewest_stages
        may_copy = not self.problem.destination.free and self.domains.stage(stages).factor.ends[0] <= 1
        return max(0, stages - may_copy)

    @cached_property
    def fan_in(self) -> int:
        """The largest factor of any stage."""
        return max((stage.factor.most for stage in self.domains.stages), default=UNLIMITED)
