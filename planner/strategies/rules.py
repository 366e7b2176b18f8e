"""Strategies by name. Each looks at the partials that the tiles hold, and names the stages."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...model.chains import best_balanced_chain
from ...model.target import Target
from ...vertices.counting import ceil_div, whole
from ...vertices.dtypes import DType
from ...vertices.names import look_up
from ..layout.ranges import Ranges
from ..problem.reduction import Reduction
from .conv import conv_depths
from .popops import popops_stages

_BALANCED_STAGES = 4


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
    """Each stage's factor, and its width if the strategy cares. The last stage takes whatever is left."""

    stages: tuple[tuple[int, int | None], ...]
    direct: bool | None = None  # whether the last stage runs where the result must end, if the strategy cares
    estimate: int | None = None  # the strategy's own idea of the cycles of these stages


@dataclass(frozen=True)
class Strategy:
    """A named rule. If it `moves_all`, even outputs that lie whole on one tile go through its stages."""

    name: str
    advise: Callable[[Situation], FixedStages]
    moves_all: bool = False


StrategyFunction = Callable[[Situation], Sequence[int | tuple[int, int]]]
"""A user's strategy: it returns each stage's factor, or its (factor, width)."""


def _factors(factors: Iterable[int]) -> FixedStages:
    return FixedStages(tuple((factor, None) for factor in factors) or ((1, None),))


def _popops(at: Situation) -> FixedStages:
    held, wanted, reduction = at.held, at.wanted, at.reduction
    mapping = wanted and (wanted.tile, wanted.lo, wanted.hi)
    op = reduction.op.later if at.computed else reduction.op
    stages = popops_stages(
        held.tile,
        held.lo,
        held.hi,
        at.outputs,
        at.dtype,
        at.computed,
        op,
        reduction.out_dtype,
        at.target,
        mapping=mapping or None,
    )
    return FixedStages(tuple((stage.fan_in, stage.width) for stage in stages), direct=stages[-1].direct)


def _conv(at: Situation) -> FixedStages:
    depths = [at.depth, *conv_depths(at.depth), 1]
    return _factors(map(ceil_div, depths, depths[1:]))


def _balanced(at: Situation) -> FixedStages:
    types: dict[str, Any] = {"input_type": at.dtype, "partials_type": at.dtype, "op": at.reduction.op.later}
    factors, total = best_balanced_chain(at.target, at.inputs_per_tile, at.depth, _BALANCED_STAGES, **types)
    stages, width = [], at.inputs_per_tile
    for factor in factors or (1,):
        stages.append((factor, width := ceil_div(width, factor)))
    return FixedStages(tuple(stages), estimate=total)


def _two_stage(at: Situation) -> FixedStages:
    first = math.isqrt(at.depth - 1) + 1
    return _factors(factor for factor in (first, ceil_div(at.depth, first)) if factor > 1)


BUILT_IN = {
    strategy.name: strategy
    for strategy in (
        Strategy("popops", _popops, moves_all=True),
        Strategy("conv", _conv),
        Strategy("balanced", _balanced),
        Strategy("single-stage", lambda at: _factors([at.depth])),
        Strategy("two-stage", _two_stage),
        Strategy("binary-tree", lambda at: _factors([2] * (at.depth - 1).bit_length())),
        Strategy("gather", lambda at: FixedStages(((at.depth, at.outputs),)), moves_all=True),
    )
}
STRATEGIES = ("best", *BUILT_IN)
"""The names that `plan` and `compare` know."""


def parse_strategy(value: str | StrategyFunction) -> Strategy | None:
    """The strategy with that name, or made from that function. `best` is no rule, and gives `None`."""
    if callable(value):
        name = getattr(value, "__name__", type(value).__name__)
        return Strategy(name, lambda at: _checked(name, value(at), at.depth))
    return BUILT_IN.get(
        look_up("strategy", value, STRATEGIES, {name.replace("-", "_"): name for name in STRATEGIES})
    )


def _checked(name: str, answer: Any, depth: int) -> FixedStages:
    if isinstance(answer, str) or not isinstance(answer, Iterable):
        raise ValueError(
            f"strategy {name} must return a list of factors or of (factor, width), not {answer!r}"
        )
    stages: list[tuple[int, int | None]] = []
    left = depth
    for stage in answer:
        factor, width = stage if isinstance(stage, tuple | list) and len(stage) == 2 else (stage, None)
        factor = min(whole(f"a factor of strategy {name}", factor, 1), left)
        stages.append(
            (factor, None if width is None else min(whole(f"a width of strategy {name}", width, 1), 1 << 40))
        )
        if (left := ceil_div(left, factor)) == 1 or len(stages) == 64:
            break
    if left > 1:
        raise ValueError(f"the factors of strategy {name} leave {left} of the {depth} partials of an output")
    return FixedStages(tuple(stages) or ((1, None),))
