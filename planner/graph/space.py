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
    repeats: float = 1  # as in a `Prefix`
    pipelined: bool = False
    hasty: bool = False  # whether one good plan is all that is wanted
    only_ring: bool = False  # whether a ring is the only way to cross links
    margin: float = 1
    tile_share: int = UNLIMITED
    fixed: Sequence[FixedStages] = ()
    every_state: bool = False  # whether to keep states that others outdo, since a user may rule those out
    short_of_memory: bool = False  # whether memory has ruled out a plan, and so may rule out those states too

    @cached_property
    def tiles(self) -> int:
        """Tiles that one stage may use."""
        return min(self.tile_share, len(self.problem.tiles) - self.wanting * self.pipelined)

    @cached_property
    def wanting(self) -> int:
        """Tiles that want some of the result, if that is known."""
        return 0 if self.problem.wanted is None else len(unique(self.problem.wanted.tile))

    @cached_property
    def all_want_all(self) -> bool:
        """Whether every tile that wants some of the result wants the whole."""
        wanted, outputs = self.problem.wanted, self.problem.reduction.outputs
        return wanted is not None and bool(wanted.size.sum() == self.wanting * outputs)

    @cached_property
    def may_stay_near(self) -> bool:
        """Whether those are few, so that it pays for them to finish a piece each."""
        return self.all_want_all and self.wanting <= self.problem.effort.keeping_tiles and not self.pipelined

    @cached_property
    def chip_tiles(self) -> int:
        """Tiles that one stage may use on one chip."""
        target = self.problem.target
        most = int(np.bincount(self.problem.tiles // target.tiles).max())
        return max(1, most * self.tiles // len(self.problem.tiles))

    def most_pieces(self, bands: Count, chips: int, tiles: Count) -> Count:
        """The pieces of so many bands that fit on `tiles` of each of `chips`. A piece is on one chip, unless
        it has more bands than that has tiles, as only a free layout's may."""
        return np.where(bands <= tiles, chips * (tiles // bands), chips // ceil_div(bands, tiles))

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
        """Numbers of a chip's tiles to size the pieces for. Where memory is short, fewer may be better."""
        tiles = self.chip_tiles
        counts = {tiles, *(stage.most_tiles for stage in self.domains.stages)}
        if self.problem.target.message_cycles:  # fewer pieces are fewer messages
            counts |= {tiles >> halvings for halvings in range(tiles.bit_length())}
        if self.pipelined:  # tiles that are sending input have less time to send results
            counts.add(tiles - int(np.count_nonzero(self.problem.input_bytes)))
        if self.short_of_memory:
            counts |= {tiles // 2, tiles // 4, tiles // 16}
            drops = np.flatnonzero(self.room[1:] < 0.9 * self.room[:-1]) + 1
            counts |= set(drops[:: len(drops) // 4 + 1].tolist())
        return sorted(count for count in counts if 0 < count <= tiles)

    @cached_property
    def most_levels(self) -> int:
        """Reducing exchanges in one round."""
        return self.domains.most_stages // self.rounds

    @cached_property
    def fewest_levels(self) -> int:
        """Reducing exchanges that the constraints call for. The last one named may be a closing copy."""
        stages = self.domains.fewest_stages
        may_copy = not self.problem.destination.free and self.domains.stage(stages).factor.ends[0] <= 1
        return int(ceil_div(max(0, stages - may_copy), self.rounds if self.pipelined else 1))

    @cached_property
    def fan_in(self) -> int:
        """The largest factor of any stage."""
        return max((stage.factor.most for stage in self.domains.stages), default=UNLIMITED)
