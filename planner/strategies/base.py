"""What a strategy is: a rule that looks at the partials on the tiles, and names the stages."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...model.target import Target
from ...vertices.dtypes import DType
from ..layout.ranges import Ranges
from ..problem.reduction import Reduction


@dataclass(frozen=True)
class Situation:
    """What a strategy is shown: `outputs` outputs have up to `depth` partials of `dtype` each, and a tile
    holds partials of up to `inputs_per_tile` outputs."""

    reduction: Reduction
    target: Target
    depth: int
    outputs: int
    inputs_per_tile: int
    dtype: DType
    held: Ranges = field(repr=False, compare=False)
    wanted: Ranges | None = field(repr=False, compare=False)
    computed: bool = field(repr=False)


@dataclass(frozen=True)
class FixedStages:
    """Each stage's factor, with its width or `None`. The last stage takes whatever is left.

    `start` is `reduced` if the tiles must first reduce what they hold, `raw` if the input must travel as it
    is, and `None` to let the planner choose. `direct` says whether the last stage runs where the result must
    end, if the strategy cares. `estimate` is the strategy's own idea of the cycles of these stages.
    """

    stages: Sequence[Any]
    start: str | None = None
    direct: bool | None = None
    estimate: int | None = None

    @classmethod
    def of(cls, factors: Iterable[int]) -> "FixedStages":
        """Stages of these factors and any width. With no factor, one stage only moves the data."""
        return cls(tuple((factor, None) for factor in factors) or ((1, None),))


StrategyFunction = Callable[[Situation], Sequence[int | tuple[int, int]] | FixedStages]
"""A user's strategy: it returns each stage's factor, or its (factor, width), or those in a `FixedStages`."""


@dataclass(frozen=True)
class Strategy:
    """A named rule.

    A built-in one is asked for each start that the planner has, or if it `reduces_first` only for those in
    which the tiles reduce what they hold. If it `moves_all`, even outputs that lie whole on one tile go
    through its stages. A `ring` leaves the stages on each chip to the search, and then passes the
    partials round the chips. A user's `function` is asked once.
    """

    name: str
    advise: Callable[[Situation], FixedStages | None]  # `None` if it has no stages for that start
    reduces_first: bool = False
    moves_all: bool = False
    ring: bool = False
    function: StrategyFunction | None = None
