"""What the stage search may do in a problem, and what it knows of the data that travels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..kernels.specs import KernelSpec, per_word
from ..layout.problem import Problem
from ..lowering.partials import PartialMatrix
from ..support.tables import Ints

UNLIMITED = 1 << 50
MOST_STAGES = 24
"""Reducing exchanges in one round."""
MOST_TRANSFERS = 4_000_000
"""A stage may cut its data finer than it must only while it stays under this many transfers."""

Script = tuple[tuple[int, int | None], ...]
"""A strategy's stages: each one's factor, and its width unless the search may choose that."""


@dataclass(frozen=True)
class PartialFormat:
    """The kind of data that a stage gathers. It lies in runs of at most `run_rows` by `run_width`."""

    spec: KernelSpec
    down: bool = False
    run_rows: int = 1
    run_width: int = UNLIMITED

    @classmethod
    def of(cls, matrix: PartialMatrix) -> "PartialFormat":
        """The form of a matrix."""
        if not matrix.raw:
            return cls(matrix.spec)
        return cls(matrix.spec, matrix.down, int(matrix.boxes.r.max()), int(matrix.boxes.b.max()))

    @property
    def raw(self) -> bool:
        """Whether it is the input itself."""
        return self.run_width < UNLIMITED

    @property
    def across(self) -> int:
        """Widths are multiples of this."""
        return 1 if self.down else per_word(self.spec.src)

    @property
    def along(self) -> int:
        """Factors are multiples of this."""
        return per_word(self.spec.src) if self.down else 1


@dataclass(frozen=True, eq=False)
class SearchSpace:
    """One search's view of a problem.

    `margin` multiplies the estimates of memory. `budget` is the number of tiles that a stage may use.
    `direct` says where the last stage must run, if that is not for the search to choose.
    """

    problem: Problem
    rounds: int = 1
    margin: float = 1
    budget: int = UNLIMITED
    script: Script | None = None
    direct: bool | None = None

    @cached_property
    def tiles(self) -> int:
        """Tiles that one stage may use."""
        return min(self.budget, len(self.problem.tiles))

    @cached_property
    def room(self) -> Ints:
        """The free bytes of the tiles that may work, the most first."""
        return np.sort(self.problem.room[self.problem.tiles])[::-1]

    @cached_property
    def room_at_end(self) -> int:
        """The free bytes of the tile that wants the most outputs, if that is known."""
        wanted = self.problem.wanted
        if wanted is None:
            return int(self.room[0])
        wants = np.bincount(wanted.tile, wanted.size)
        return int(self.problem.room[np.flatnonzero(wants == wants.max())].min())

    @cached_property
    def budgets(self) -> list[int]:
        """Numbers of tiles to size the pieces for: where memory is limited, fewer tiles may be better."""
        counts = {self.tiles}
        if self.problem.constraints.max_temp_bytes is not None or self.margin > 1:
            counts |= {self.tiles // 2, self.tiles // 4, self.tiles // 16}
            drops = np.flatnonzero(self.room[1:] < 0.9 * self.room[:-1]) + 1
            counts |= set(drops[:: len(drops) // 4 + 1].tolist())
        return sorted(count for count in counts if 0 < count <= self.tiles)

    @cached_property
    def max_stages(self) -> int:
        """Exchanges in all."""
        limit = self.problem.constraints.max_stages
        return UNLIMITED if limit is None else limit

    @cached_property
    def levels(self) -> int:
        """Reducing exchanges in one round."""
        return min(MOST_STAGES if self.script is None else len(self.script), self.max_stages // self.rounds)

    @cached_property
    def fewest_levels(self) -> int:
        """Reducing exchanges that the script or the pins call for."""
        if self.script is not None:
            return len(self.script)
        return max((pin.stage for pin in self.problem.constraints.pins), default=0)

    @cached_property
    def fan_in(self) -> int:
        """The largest factor."""
        return self.problem.constraints.max_fan_in or UNLIMITED

    def fixed(self, level: int) -> tuple[int | None, int | None]:
        """The factor and the width of stage number `level`, where the script or a pin has set them."""
        if self.script is not None:
            return self.script[level - 1]
        return next(
            ((p.factor, p.width) for p in self.problem.constraints.pins if p.stage == level), (None, None)
        )
