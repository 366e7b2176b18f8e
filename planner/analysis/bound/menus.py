"""Which vertices can take part in a problem, and the least time of a pass that uses only some of them.

Work is measured in *weight*. A value weighs as much as it has inputs, up to `Forest.weight`, and a vertex
*sheds* the difference between the weight that it reads and the weight that it writes. Where half inputs make
float partials, a partial weighs more than an input, since it takes longer to read.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ....model.target import Target
from ....vertices.dtypes import DType
from ....vertices.operations import Op
from ....vertices.specs import REDUCING, Kind, VertexOp
from ....vertices.table import VertexVariant
from ...problem.reduction import Reduction
from .prices import operands, price_of

Reals: TypeAlias = NDArray[np.float64]

IMPOSSIBLE = 1e18
"""The cycles of what no vertex can do. It is finite, so that it can be subtracted from."""
_SHALLOW = 8  # up to this depth, the bound is higher if every value weighs the same


def whole_up(amount: Any) -> Any:
    """Rounds up, but not a float that is over a whole number only by its own rounding."""
    return np.ceil(amount * (1 - 1e-12))


@dataclass(frozen=True, eq=False)
class Forest:
    """`outputs` trees of `depth` leaves each, and the vertices that they may be built from."""

    target: Target
    outputs: int
    depth: int
    dtype: DType
    out_dtype: DType
    partial_types: tuple[DType, ...]
    variants: tuple[VertexVariant, ...]
    first_ops: tuple[VertexOp | None, ...]
    """The operations that may read an input."""
    scales: bool = False
    needs: tuple[Callable[[VertexVariant], bool], ...] = ()
    """For each of these tests, every output's tree has a vertex that passes it."""

    @cached_property
    def duties(self) -> list["Menu"]:
        """The vertices that meet each of the `needs`."""
        return [self.menu(need) for need in self.needs]

    @cached_property
    def weight(self) -> int:
        """The weight of a partial: how many inputs can be read in the time that one takes."""
        rates = dict.fromkeys((self.dtype, *self.partial_types), IMPOSSIBLE)
        for variant in self.variants:
            if variant.kind in REDUCING:
                price = price_of(variant)
                rates[variant.src] = min(rates[variant.src], price.per_row / price.lanes)
        if self.dtype in self.partial_types or self.depth <= _SHALLOW or not rates[self.dtype]:
            return 1
        return int(np.clip(min(rates[each] for each in self.partial_types) // rates[self.dtype], 1, 4))

    @cached_property
    def partial_bytes(self) -> int:
        """The least size of a value that has several inputs and is not finished."""
        return min(each.size for each in self.partial_types)

    @cached_property
    def value_bytes(self) -> int:
        """The least size of any value that is not finished."""
        return min(self.dtype.size, self.partial_bytes)

    def reads_input(self, variant: VertexVariant) -> bool:
        """Whether the vertex can be the first to touch an input."""
        return variant.src is self.dtype and variant.op in self.first_ops

    def writes_result(self, variant: VertexVariant) -> bool:
        """Whether the vertex can be the last to touch an output."""
        return variant.dst is self.out_dtype

    def menu(
        self, *tests: Callable[[VertexVariant], bool], stack: int | None = None, run: int | None = None
    ) -> "Menu":
        """The vertices that pass all `tests`.

        No value has over `stack` inputs, and no more than `run` values of one output are neighbours.
        """
        chosen = [variant for variant in self.variants if all(test(variant) for test in tests)]
        return Menu(self, chosen, stack or self.depth, run or self.depth)


def can_scale(variant: VertexVariant) -> bool:
    """Whether the vertex can apply a scale."""
    return variant.op in variant.spec.scaling_ops


def can_merge(variant: VertexVariant) -> bool:
    """Whether the vertex can make one value of two."""
    return operands(variant) + variant.update > 1


def variants_among(
    target: Target, ops: Iterable[VertexOp], sources: Iterable[DType], destinations: Iterable[DType]
) -> list[VertexVariant]:
    """Every vertex of the target that reads one of `sources` and writes one of `destinations`, and casts."""
    wanted = {(op, src, dst) for op in (*ops, None) for src in sources for dst in destinations}
    table = target.vertex_table
    found = (
        table.variant(index, op, src, dst, update=update)
        for index, spec in enumerate(table.rows)
        if spec.kind is not Kind.FILL
        for op, src, dst in spec.signatures
        if (op, src, dst) in wanted
        for update in (False, True)
    )
    return [variant for variant in found if variant]


def forest_of(reduction: Reduction, target: Target) -> Forest:
    """The trees of a plain reduction."""
    op, dtype, partials = reduction.op, reduction.dtype, reduction.partials_type
    wide = (DType.HALF, DType.FLOAT) if partials is DType.HALF else (partials,)

    def useful(variant: VertexVariant) -> bool:
        if variant.kind in (Kind.UNARY, Kind.BROADCAST):
            return False
        if variant.kind is Kind.CAST:
            return True
        if variant.src in wide:
            return variant.dst in (*wide, reduction.out_dtype)
        # It reads inputs only. Unless it writes a partial, it has to finish an output at once.
        finishes = (
            variant.dst is reduction.out_dtype and operands(variant) + variant.update >= reduction.depth
        )
        return (variant.op is op or op is not Op.SQUARE_ADD) and (variant.dst in wide or finishes)

    variants = variants_among(target, {op, op.later}, {dtype, *wide}, {dtype, *wide, reduction.out_dtype})
    needs = {
        can_scale: reduction.scale is not None,
        can_merge: reduction.update,
        (lambda variant: variant.op is op): op is Op.SQUARE_ADD,
        (lambda variant: variant.dst is reduction.out_dtype): reduction.out_dtype is not dtype,
    }
    return Forest(
        *(target, reduction.outputs, reduction.depth, dtype, reduction.out_dtype, wide),
        variants=tuple(filter(useful, variants)),
        first_ops=(op, None),
        scales=needs[can_scale],
        needs=tuple(need for need, applies in needs.items() if applies),
    )


class Menu:
    """Lines under the cycles of a worker that runs any list of some vertices."""

    def __init__(self, forest: Forest, variants: list[VertexVariant], stack: int, run: int) -> None:
        self.target, weight = forest.target, forest.weight
        writing, shedding, deepening = [], [], []
        for variant in variants:
            price, extra = price_of(variant), variant.update
            writing.append((price.base + price.per_column, 0.0, price.base, price.per_column / price.lanes))
            read = weight if variant.src in forest.partial_types else 1
            rows = min(operands(variant), run if variant.kind in (Kind.CONTINUOUS, Kind.SINGLE) else stack)
            most = min(stack, read * rows + weight * extra) - weight  # that one value can shed
            if most <= 0:
                continue
            # A column whose values each shed s takes `column + slope × s`.
            slope = price.per_row / read
            column = price.per_column + slope * (weight * (1 - extra) - read)
            full = column + slope * most
            shedding.append((price.base + column, slope / price.lanes, price.base, full / most / price.lanes))
            if most < stack - weight:  # to shed more, one value needs several vertices, all but one updates
                deepening.append((0.0, (price.base + full) / most, price.base + column, slope))
            else:
                deepening.append((price.base + column, slope, 0.0, 0.0))
        self._writing, self._shedding, self._deepening = map(_Lines, (writing, shedding, deepening))
        self.least: float = self._pass(self._writing(1))
        """The cycles of the shortest pass."""
        self.rate = min((line[1] for line in shedding), default=0.0)
        """No worker sheds a unit of weight in fewer of its cycles."""

    def writing(self, values: Any) -> Any:
        """Tile cycles if one worker writes so many values."""
        return self._pass(self._writing(values))

    def shedding(self, weight: Any) -> Any:
        """Tile cycles if one worker sheds so much weight."""
        return self._pass(self.worker_cycles(weight))

    def worker_cycles(self, weight: Any) -> Any:
        """That worker's own cycles, not rounded."""
        return np.where(weight > 0, self._shedding(weight), self._writing(1))

    def deepening(self, weight: Any) -> Any:
        """Tile cycles if so much weight is shed into a single value."""
        return np.maximum(self._pass(self._deepening(weight)) * (weight > 0), self.least)

    def _pass(self, cycles: Any) -> Any:
        return self.target.pass_cycles(np.maximum(whole_up(cycles), 1))


class _Lines:
    """The least, over some vertices, of the higher of two lines (intercept, slope, intercept, slope)."""

    def __init__(self, lines: list[tuple[float, float, float, float]]) -> None:
        self.lines: list[tuple[float, float, float, float]] = []
        for a, b, c, d in sorted(lines):
            if not any(b >= f and c >= g and d >= h for _, f, g, h in self.lines):
                self.lines.append((a, b, c, d))

    def __call__(self, x: Any) -> Any:
        if not isinstance(x, np.ndarray):
            return min((max(a + b * x, c + d * x) for a, b, c, d in self.lines), default=IMPOSSIBLE)
        least = np.full(x.shape, IMPOSSIBLE)
        for a, b, c, d in self.lines:
            np.minimum(least, np.maximum(a + b * x, c + d * x), out=least)
        return least
