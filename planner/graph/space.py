"""What one stage graph may hold: the tiles, memory and stages that are open to it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ...vertices.counting import Count, ceil_div
from ..layout.problem import Problem
from ..strategies.base import FixedStages
from ..support.tables import Ints, unique
from .domains import UNLIMITED, PlanDomains

WIDTH_GRAINS = np.array([1, 2, 3, 4, 6, 8, 12, 24, 48])
"""A width is a round number if it is rounded up to one of these, which suit vectors and workers."""
_MUCH_LESS_ROOM = 0.9  # times the room of the next roomier tile


@dataclass(frozen=True, eq=False)
class SearchSpace:
    """The plans of `problem` that take `rounds` rounds and keep to `domains`."""

    problem: Problem
    domains: PlanDomains = field(default_factory=PlanDomains)
    rounds: int = 1
    repeats: float = 1  # the rounds, less the part by which the later ones are smaller than the first
    pipelined: bool = False
    hasty: bool = False  # whether one good plan is all that is wanted
    only_ring: bool = False  # whether a ring is the only way to cross links
    margin: float = 1  # it multiplies the estimates of memory
    tile_share: int = UNLIMITED  # the tiles that a stage may use, where it shares the machine
    fixed: Sequence[FixedStages] = ()  # if there are any, the paths from prefix n follow entry n
    every_state: bool = False  # whether to keep states that others outdo, since a user may rule those out
    short_of_memory: bool = False  # whether memory has ruled out a plan, and so may rule out those states too

    @cached_property
    def most_wanted(self) -> int:
        """The most results that one tile wants. It is 0 if they may end anywhere."""
        wanted = self.problem.wanted
        return 0 if wanted is None else wanted.most_on_a_tile()

    @cached_property
    def tiles(self) -> int:
        """The tiles that one stage may use. In a pipeline, those that want results are busy receiving."""
        busy = self.wanting if self.pipelined else 0
        return min(self.tile_share, len(self.problem.tiles) - busy)

    @cached_property
    def wanting(self) -> int:
        """The number of tiles that want some of the result, or 0 if that is not known."""
        return 0 if self.problem.wanted is None else len(unique(self.problem.wanted.tile))

    @cached_property
    def all_want_all(self) -> bool:
        """Whether every tile that wants some of the result wants the whole."""
        wanted, outputs = self.problem.wanted, self.problem.reduction.outputs
        return wanted is not None and bool(wanted.size.sum() == self.wanting * outputs)

    @cached_property
    def may_end_near(self) -> bool:
        """Whether the tiles that want the result could finish a piece of it each, as in `Ending.NEAR`."""
        return self.all_want_all and self.wanting <= self.problem.reduction.outputs and not self.pipelined

    @cached_property
    def chip_tiles(self) -> int:
        """The tiles that one stage may use on one chip."""
        most = int(np.bincount(self.problem.tiles // self.problem.target.tiles).max())
        return max(1, most * self.tiles // len(self.problem.tiles))

    def most_pieces(self, bands: Count, chips: int, tiles: Count) -> Count:
        """The most pieces of so many `bands` that fit on `chips` chips of `tiles` tiles each.

        A piece is on one chip. Only a free layout's may have more bands than a chip has tiles.
        """
        return np.where(bands <= tiles, chips * (tiles // bands), chips // ceil_div(bands, tiles))

    @cached_property
    def room(self) -> Ints:
        """The free bytes of the tiles that may work, the most first."""
        return np.sort(self.problem.room[self.problem.tiles])[::-1].clip(max=self.domains.most_temp_bytes)

    @cached_property
    def room_at_end(self) -> int:
        """The free bytes of the tile that wants the most outputs, or of the roomiest if that is not known."""
        wanted = self.problem.wanted
        if wanted is None:
            return int(self.room[0])
        wants = np.bincount(wanted.tile, wanted.size)
        room = int(self.problem.room[np.flatnonzero(wants == wants.max())].min())
        return min(room, self.domains.most_temp_bytes)

    @cached_property
    def tile_counts(self) -> list[int]:
        """The numbers of a chip's tiles that widths are worked out for: all, and fewer where that may pay."""
        tiles = self.chip_tiles
        counts = {tiles, *(stage.most_tiles for stage in self.domains.stages)}
        # Fewer pieces are fewer messages, which may cost cycles, and whose code takes memory.
        if self.problem.target.message_cycles or self.short_of_memory:
            counts |= {tiles >> halvings for halvings in range(tiles.bit_length())}
        if self.pipelined:  # tiles that are sending input have less time to send results
            counts.add(tiles - int(np.count_nonzero(self.problem.input_bytes)))
        if self.short_of_memory:  # use only the roomier tiles, up to a few of the steps in their room
            steps = np.flatnonzero(self.room[1:] < _MUCH_LESS_ROOM * self.room[:-1]) + 1
            counts |= set(steps[:: len(steps) // 4 + 1].tolist())
        return sorted(count for count in counts if 0 < count <= tiles)

    @cached_property
    def most_levels(self) -> int:
        """The most reducing exchanges that the constraints allow in one round."""
        return self.domains.most_stages // self.rounds

    @cached_property
    def fewest_levels(self) -> int:
        """The reducing exchanges that the constraints call for. The last one named may be a closing copy."""
        stages = self.domains.fewest_stages
        if not self.problem.destination.free and self.domains.stage(stages).factor.least <= 1:
            stages = max(0, stages - 1)
        return int(ceil_div(stages, self.rounds)) if self.pipelined else stages

    @cached_property
    def fan_in(self) -> int:
        """The largest factor that the constraints allow in any stage."""
        return max((stage.factor.most for stage in self.domains.stages), default=UNLIMITED)
