"""The steps that recipes are written in. Each adds its work to the program, and returns the value it makes.

    def softmax(steps, x):
        e = steps.unary(EXP, steps.apply(SUBTRACT, x, steps.reduce(MAX, x)))
        return steps.apply(MUL, e, steps.inverse(steps.reduce(ADD, e)))

A recipe says nothing of tiles, workers or alignment, and so serves every layout and target.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from ...vertices.counting import round_up
from ...vertices.dtypes import DType
from ...vertices.operations import Op
from ...vertices.specs import ElementOp, Kind, VertexOp
from ..builder.program import Program
from ..layout.problem import Problem
from ..layout.ranges import APART, Ranges
from ..lowering.decisions import Decisions
from ..lowering.unsuited import UnsuitedError
from ..support.intervals import cut_at
from ..support.tables import offsets, total
from .applying import applied, askew
from .decisions import Choices
from .elementwise import Workspace, bits
from .moves import Gather, delivered
from .reducers import Reducer
from .reductions import ANYWHERE, CONSUMERS, Aggregate, across_tiles, on_each_tile, shared_by, spliced
from .tasks import ElementStrips
from .values import Statistic, Tensor, Value, holders, whole_on_tiles


class Composer:
    """Writes the program of one recipe. `met` collects the `Choices` that made a difference."""

    def __init__(self, problem: Problem, space: Workspace, choices: Choices, reducer: Reducer) -> None:
        assert problem.layout is not None
        self.problem, self.space, self.choices, self.reducer = problem, space, choices, reducer
        self.layout, self.reduction, self.depth = problem.layout, problem.reduction, problem.reduction.depth
        self.met: set[str] = set()
        self.decided: list[Decisions] = []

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
        """`op` of each set, for the tiles that hold the set, or else for those that want the `result`.

        It has the type of `x`, or `dtype`. Unless it is the result, float may stand in for half.
        """
        return self.reduce_together(x, Aggregate(op, dtype or x.dtype, scale), result=result)[0]

    def reduce_together(self, x: Tensor, *aggregates: Aggregate, result: bool = False) -> list[Statistic]:
        """Several reductions that cost alike. They share their exchanges, and divide the workers.

        All follow the plan of the last, so that should be the one that leaves the least freedom.
        """
        if whole_on_tiles(x.boxes):
            return self._on_each_tile(x, *aggregates)
        return self._across_tiles(x, aggregates, result)

    def reduce_in_both_types(self, op: Op, x: Tensor, scale: float) -> tuple[Statistic, Statistic]:
        """`op` of each set in float, and the same rounded to half."""
        if whole_on_tiles(x.boxes) or not self.choose("finish_twice"):
            exact = self.reduce(op, x, DType.FLOAT, scale)
            return exact, self.cast(exact, DType.HALF)
        aggregates = (Aggregate(op, dtype, scale) for dtype in (DType.FLOAT, DType.HALF))
        problems = [across_tiles(self.problem, x, aggregate, CONSUMERS) for aggregate in aggregates]
        decisions = self.reducer.decide(problems[-1], len(self.space.timeline.exchanges))
        self.decided.append(decisions)
        programs = [self.reducer.build(problem, decisions) for problem in problems]
        exact, rounded = spliced(self.space, programs, x.boxes.buffer[:1])
        return exact, rounded

    def _across_tiles(self, x: Tensor, aggregates: Sequence[Aggregate], result: bool) -> list[Statistic]:
        outer = replace(self.problem, target=shared_by(self.problem.target, len(aggregates)))
        destination = self.problem.destination if result else CONSUMERS
        problems = [across_tiles(outer, x, aggregate, destination) for aggregate in aggregates]
        decisions = self.reducer.decide(problems[-1], len(self.space.timeline.exchanges))
        self.decided.append(decisions)
        programs = [self.reducer.build(problem, decisions) for problem in problems]
        if not result and _too_scattered(x, programs[0]):
            problems = [
                across_tiles(outer, x, replace(one, dtype=DType.FLOAT), CONSUMERS) for one in aggregates
            ]
            programs = [self.reducer.build(problem, decisions) for problem in problems]
        if any(load.closing for load in programs[0].moves) and self.choose("finish_first"):
            programs = [self.reducer.build(replace(one, destination=ANYWHERE), decisions) for one in problems]
        return spliced(self.space, programs, x.boxes.buffer[:1])

    def reduce_on_tiles(
        self, op: Op, x: Tensor, dtype: DType | None = None, scale: float | None = None
    ) -> Statistic:
        """`op` of each tile's own part of each set."""
        return self._on_each_tile(x, Aggregate(op, dtype or x.dtype, scale))[0]

    def _on_each_tile(self, x: Tensor, *aggregates: Aggregate) -> list[Statistic]:
        return on_each_tile(self.space, self.depth, x, aggregates, self.choose("lean"), self.reducer.known)

    def gather(self, *statistics: Statistic, result: bool = False) -> list[Tensor]:
        """All tiles' own numbers of a set, in float, on each of those tiles, or for the `result` on one."""
        gather = Gather(holders(self.layout.boxes), everywhere=not result)
        if gather.transfers * len(statistics) > (most := self.problem.effort.transfers):
            raise UnsuitedError(f"its exchange needs over {most:,} transfers")
        return gather.tensors(self.space, [self.cast(one, DType.FLOAT) for one in statistics])

    def spread(self, dtype: DType, *statistics: Statistic) -> list[Statistic]:
        """The statistics as `dtype`, on all tiles that hold their sets. They travel together, if at all."""
        places = statistics[0].places
        if self.choices.finish_first and self.decided and len(holders(self.layout.boxes).without(places)):
            if not (places.size % 2).any():  # halves then fill whole words, and so arrive without gaps
                statistics = tuple(self.cast(one, dtype) for one in statistics)
            orders = [(one, holders(self.layout.boxes)) for one in statistics]
            arrived = delivered(self.space, orders, "multicast the statistics")
            statistics = tuple(map(Statistic, (one.dtype for one in statistics), arrived))
        return [self.cast(one, dtype) for one in statistics]

    def apply(self, op: VertexOp, x: Tensor, statistic: Statistic) -> Tensor:
        """`op` of each element and the number of its set."""
        (statistic,) = self.spread(x.dtype, statistic)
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
        if scale == 1:
            return value if value.dtype is dtype else self.space.mapped(Kind.CAST, None, [value], dtype)
        if self._can_scale(Op.ADD, value.dtype, dtype):
            return self.space.mapped(Kind.STRIDED, Op.ADD, [value], dtype, scale)
        return self.cast(self.times(self.cast(value, DType.FLOAT), scale), dtype)

    def accumulate(self, total: Statistic, op: Op, term: Statistic, scale: float) -> Statistic:
        """`total` plus `scale` times the term, or with `square_add` its square. It may overwrite `total`."""
        if self._can_scale(op, term.dtype, total.dtype) and not self.choose("separate_updates"):
            return self.space.updated(total, op, term, scale)
        term = self.cast(term, DType.FLOAT)
        if op is Op.SQUARE_ADD:
            term = self.unary(ElementOp.SQUARE, term)
        join = Op.ADD if scale > 0 else ElementOp.SUBTRACT
        term = self.cast(term, DType.FLOAT, abs(scale))
        return self.cast(self.binary(join, self.cast(total, DType.FLOAT), term), total.dtype)

    def _can_scale(self, op: Op, src: DType, dst: DType) -> bool:
        """Whether a strided vertex on a single row can scale, convert and update in one step."""
        return bool(self.problem.target.vertex_table.variants(Kind.STRIDED, op, src, dst, scale=True))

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
        strips = ElementStrips.of(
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

    def times(self, value: Value, number: float) -> Value:
        """The value multiplied by a number."""
        return self.space.mapped(Kind.BROADCAST, Op.MUL, [value], value.dtype, number)

    def negative(self, value: Value) -> Value:
        """0 − value."""
        if isinstance(value, Statistic) and self.choose("constant_vectors"):
            return self.binary(ElementOp.SUBTRACT, self.constant(value, 0), value)
        return self.times(value, -1)

    def inverse(self, statistic: Statistic) -> Statistic:
        """1 / statistic."""
        if self.choose("constant_vectors"):
            return self.binary(ElementOp.DIVIDE, self.constant(statistic, 1), statistic)
        return self.unary(ElementOp.INVERSE, statistic)


def _too_scattered(x: Tensor, program: Program) -> bool:
    """Whether half results arrive in so many pieces that the vector which columns need would be slow to make.

    Floats fill their words, and so arrive as one piece.
    """
    pieces = np.bincount(program.results.tile).max()
    half = program.problem.reduction.out_dtype is DType.HALF
    return bool(half and (x.boxes.b > 1).any() and pieces > 2 * program.problem.target.workers)
