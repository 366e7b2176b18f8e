"""The steps that recipes are written in. Each adds its work to the program, and returns the value it makes.

    def softmax(steps, x):
        e = steps.unary(EXP, steps.apply(SUBTRACT, x, steps.reduce(MAX, x)))
        return steps.apply(MUL, e, steps.inverse(steps.reduce(ADD, e)))

A recipe says nothing of tiles, workers or alignment, and so serves every layout and target.
"""

from dataclasses import replace
from functools import cached_property
from typing import Protocol

import numpy as np

from ...vertices.counting import round_up
from ...vertices.dtypes import DType
from ...vertices.operations import Op
from ...vertices.specs import ElementOp, Kind, VertexOp
from ..layout.problem import Problem
from ..layout.ranges import APART, Ranges
from ..lowering.decisions import Decisions, UnsuitedError
from ..lowering.program import Program
from ..support.intervals import cut_at
from ..support.tables import offsets, total
from .applying import applied, askew
from .decisions import Choices
from .elementwise import Workspace, bits
from .moves import Shares, delivered
from .reductions import ANYWHERE, CONSUMERS, Aggregate, across_tiles, on_each_tile, shared_by, spliced
from .tasks import Strips
from .values import Statistic, Tensor, Value, holders, whole_on_tiles


class Reducer(Protocol):
    """Plans the reductions that span tiles: by a search, or from a saved plan."""

    limit: float
    """The cycles beyond which a program is of no use."""

    def decide(self, problem: Problem, exchanges: int) -> Decisions | None:
        """The decisions for the next one, which follows so many exchanges. `None` asks for a sketch."""

    def build(self, problem: Problem, decisions: Decisions) -> Program:
        """The program of those decisions."""


class TooSlowError(UnsuitedError):
    """The program is already over the reducer's limit."""


class Composer:
    """Writes the program of one recipe. `met` collects the `Choices` that made a difference."""

    def __init__(self, problem: Problem, space: Workspace, choices: Choices, reducer: Reducer) -> None:
        assert problem.layout is not None
        self.problem, self.space, self.choices, self.reducer = problem, space, choices, reducer
        self.layout, self.reduction, self.depth = problem.layout, problem.reduction, problem.reduction.depth
        self.met: set[str] = set()
        self.decided: list[Decisions] = []
        self.sketched = 0
        """Reductions that were done on each tile alone, which is quicker than doing them."""

    @property
    def dtype(self) -> DType:
        """The type for element-wise work: half only if both the input and the result are."""
        return DType.FLOAT if DType.FLOAT in (self.reduction.dtype, self.reduction.out_dtype) else DType.HALF

    @cached_property
    def splits_sets(self) -> bool:
        """Whether the input layout has some set on several tiles."""
        return not whole_on_tiles(self.layout.boxes)

    def choose(self, name: str) -> bool:
        """The value of one of the `Choices`."""
        self.met.add(name)
        return bool(getattr(self.choices, name))

    def reduce(
        self, op: Op, x: Tensor, dtype: DType | None = None, scale: float | None = None, result: bool = False
    ) -> Statistic:
        """`op` of each set, for the tiles that hold the set, or else for those that want the `result`."""
        return self.reduce_together(x, Aggregate(op, dtype or x.dtype, scale), result=result)[0]

    def reduce_together(self, x: Tensor, *aggregates: Aggregate, result: bool = False) -> list[Statistic]:
        """Several reductions that cost alike. They share their exchanges, and divide the workers."""
        if whole_on_tiles(x.boxes):
            return on_each_tile(self.space, self.depth, x, aggregates, self.choose("lean"))
        target = shared_by(self.problem.target, len(aggregates))
        outer, destination = (
            replace(self.problem, target=target),
            self.problem.destination if result else CONSUMERS,
        )
        problems = [across_tiles(outer, x, aggregate, destination) for aggregate in aggregates]
        if (decisions := self.reducer.decide(problems[0], self.space.timeline.exchanges)) is None:
            self.sketched += 1
            return on_each_tile(self.space, self.depth, x, aggregates, lean=False)
        self.decided.append(decisions)
        programs = [self.reducer.build(problem, decisions) for problem in problems]
        if any(load.closing for load in programs[0].moves) and self.choose("finish_first"):
            programs = [self.reducer.build(replace(one, destination=ANYWHERE), decisions) for one in problems]
        return spliced(self.space, programs, x.boxes.buffer[:1])

    def reduce_on_tiles(
        self, op: Op, x: Tensor, dtype: DType | None = None, scale: float | None = None
    ) -> Statistic:
        """`op` of each tile's own part of each set."""
        aggregate = Aggregate(op, dtype or x.dtype, scale)
        return on_each_tile(self.space, self.depth, x, [aggregate], self.choose("lean"))[0]

    def gather(self, *statistics: Statistic, result: bool = False) -> list[Tensor]:
        """All tiles' own numbers of a set, in float, on each of those tiles, or for the `result` on one."""
        shares, target = Shares(holders(self.layout.boxes)), self.problem.target
        numbers = shares.numbers(not result) * len(statistics)
        if numbers.sum() // shares.shares.size.max() > self.problem.effort.transfers:
            raise UnsuitedError(f"it needs over {self.problem.effort.transfers:,} transfers")
        if (
            self.space.timeline.rough_cycles + target.fabric.cycles(4 * int(numbers.max()))
            > self.reducer.limit
        ):
            raise TooSlowError
        return shares.gathered(self.space, [self.cast(one, DType.FLOAT) for one in statistics], not result)

    def spread(self, *statistics: Statistic) -> list[Statistic]:
        """The statistics on all tiles that hold their sets. If they must travel, they do so together."""
        wanted = holders(self.layout.boxes)
        if not self.choices.finish_first or not self.decided or not len(wanted.without(statistics[0].places)):
            return list(statistics)
        arrived = delivered(self.space, [(one, wanted) for one in statistics], "multicast the statistics")
        return [Statistic(one.dtype, places) for one, places in zip(statistics, arrived, strict=True)]

    def apply(self, op: VertexOp, x: Tensor, statistic: Statistic) -> Tensor:
        """`op` of each element and the number of its set."""
        (statistic,) = self.spread(self.cast(statistic, x.dtype))
        if askew(self.space, x, pad_rows=True).any():
            self.met.add("pad_rows")
        return applied(self.space, op, x, statistic, self.choices.pad_rows)

    def unary(self, op: ElementOp, value: Value) -> Value:
        """`op` of each element."""
        return self.space.mapped(Kind.UNARY, op, [value], value.dtype)

    def binary(self, op: VertexOp, left: Value, right: Value) -> Value:
        """`op` of two values of one type: two statistics, or two tensors that are laid out alike."""
        if isinstance(left, Statistic):
            left, right = self.space.matched(left, right)
        return self.space.mapped(Kind.BINARY, op, [left, right], left.dtype)

    def cast(self, value: Value, dtype: DType, scale: float = 1) -> Value:
        """The value in another type. It is scaled before it is rounded."""
        if scale != 1:
            return self.space.mapped(Kind.STRIDED, Op.ADD, [value], dtype, scale)
        return value if value.dtype is dtype else self.space.mapped(Kind.CAST, None, [value], dtype)

    def constant(self, like: Statistic, number: float) -> Statistic:
        """`number` for each set, laid out as another statistic is. A fill can only write 0 or 1."""
        filled = self.space.mapped(Kind.FILL, Op.MUL if number == 1 else Op.ADD, [like], like.dtype)
        if number in (0, 1):
            return filled
        return self.space.mapped(Kind.BROADCAST, Op.ADD, [filled], like.dtype, number)

    def counts(self, x: Tensor) -> Statistic:
        """How many elements each tile has of each set."""
        space, (lo, hi) = self.space, x.boxes.outputs.keyed()
        box, lo, hi = cut_at(lo, hi, np.union1d(lo, hi))
        lo, first, run = np.unique(lo, return_index=True, return_inverse=True)
        runs = Ranges.of(len(lo), tile=lo // APART, lo=lo % APART, hi=hi[first] % APART)
        runs = runs.replace(at=offsets(runs.tile, round_up(runs.size, space.grain(DType.FLOAT))))
        zeros, dst = self.constant(Statistic(DType.FLOAT, runs), 0).places, space.new_buffer(DType.FLOAT)
        strips = Strips.of(
            len(runs), tile=runs.tile, length=runs.size, src=zeros.buffer, src_at=zeros.at,
            dst=dst, dst_at=runs.at, constant=bits(total(run, x.boxes.depth[box], len(runs))),
        )  # fmt: skip
        space.sweep(space.vertex(Kind.BROADCAST, Op.ADD, DType.FLOAT, DType.FLOAT, 1), strips)
        return Statistic(DType.FLOAT, runs.replace(buffer=dst))

    def plus(self, statistic: Statistic, number: float) -> Statistic:
        """The statistic with a number added."""
        if not number:
            return statistic
        if self.choose("constant_vectors"):
            return self.binary(Op.ADD, statistic, self.constant(statistic, number))
        return self.space.mapped(Kind.BROADCAST, Op.ADD, [statistic], statistic.dtype, number)

    def negative(self, value: Value) -> Value:
        """0 − value."""
        if isinstance(value, Statistic) and self.choose("constant_vectors"):
            return self.binary(ElementOp.SUBTRACT, self.constant(value, 0), value)
        return self.space.mapped(Kind.BROADCAST, Op.MUL, [value], value.dtype, -1)

    def inverse(self, statistic: Statistic) -> Statistic:
        """1 / statistic."""
        if self.choose("constant_vectors"):
            return self.binary(ElementOp.DIVIDE, self.constant(statistic, 1), statistic)
        return self.unary(ElementOp.INVERSE, statistic)
