"""Guesses what a method takes, in a small part of the time that planning it would.

The recipe runs on steps that write nothing, and only add up about what the fullest tile would need.
Neither alignment nor shared passes are looked at.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ...vertices.counting import ceil_div, round_up
from ...vertices.dtypes import DType
from ...vertices.specs import Kind, VertexOp
from ..kernels.costing import kernel_costs
from ..kernels.jobs import Jobs
from ..kernels.specs import KernelSpec
from ..layout.problem import Problem
from .composer import Composer
from .decisions import Choices
from .elementwise import Workspace
from .lower import input_of
from .methods import Method
from .moves import Gather, with_whole_sets
from .reducers import SavedReducer
from .reductions import Aggregate, shared_by
from .tasks import vertex_cycles
from .timeline import Timeline
from .values import Statistic, Tensor, Value, holders

_LEVELS = (1, 2, 3)  # of exchanges in one reduction


def sketch(problem: Problem, method: Method) -> float:
    """About the method's cycles, without those that deliver its result. It may raise `UnsuitedError`."""
    target, x = problem.target, input_of(problem)
    space = _Tally(target, [x.dtype], Timeline(target))
    if method.moves_ends:
        x, _ = with_whole_sets(space, x, problem.reduction.depth)
        trips = 2 if problem.destination.name == "input" else 1
        space.cycles.extend(trips * load.traffic.cycles(target) for load in space.timeline.exchanges)
    steps = _Sketcher(problem, space, Choices(), SavedReducer(()))
    value = method.recipe(steps, x)
    space.cast(value, problem.reduction.out_dtype)
    return sum(space.cycles)


def _in_rows(x: Tensor) -> bool:
    """Whether the sets of its largest box are rows of memory."""
    return bool(x.boxes.b[np.argmax(x.boxes.width * x.boxes.depth)] == 1)


@dataclass(frozen=True, eq=False)
class _Tally(Workspace):
    """Notes the `cycles` of each element-wise step."""

    cycles: list[float] = field(default_factory=list)

    def add(
        self, kind: Kind, op: VertexOp | None, value: Tensor | Statistic, dtype: DType, rows: int = 1
    ) -> None:
        extents, workers = value.extents, self.target.workers
        size = int(np.bincount(extents.tile, extents.size).max())
        variant, rows = self.vertex(kind, op, value.dtype, dtype, size), ceil_div(rows, workers)
        length = ceil_div(size, workers * rows)
        slowest = (
            vertex_cycles(variant, length, rows)
            if kind is Kind.BROADCAST
            else rows * vertex_cycles(variant, length)
        )
        self.cycles.append(int(self.target.pass_cycles(slowest)))

    def cast(self, value: Tensor | Statistic, dtype: DType) -> None:
        if value.dtype is not dtype:
            self.add(Kind.CAST, None, value, dtype)

    def mapped(
        self, kind: Kind, op: VertexOp | None, operands: Sequence[Value], dtype: DType, constant: float = 0
    ) -> Value:
        self.add(kind, op, operands[0], dtype)
        return replace(operands[0], dtype=dtype)

    def updated(self, total: Statistic, op: VertexOp, term: Statistic, scale: float) -> Statistic:
        self.add(Kind.STRIDED, op, term, total.dtype)
        return total

    def matched(self, one: Statistic, other: Statistic) -> tuple[Statistic, Statistic]:
        return one, other


class _Sketcher(Composer):
    """Notes the cycles of all other steps."""

    space: _Tally

    def _kernel(self, aggregates: Sequence[Aggregate], src: DType, job: Jobs, keep: int = 1) -> int:
        target = shared_by(self.problem.target, len(aggregates))
        spec = KernelSpec.first(aggregates[-1].of((2,), (0,), src), target, src, scatter=True)
        return len(aggregates) * int(kernel_costs(spec, job, (min(keep, target.workers),))[0].cycles[0])

    def _reduced(self, x: Tensor, aggregates: Sequence[Aggregate], keep: int) -> list[Statistic]:
        boxes, held, grain = x.boxes, holders(x.boxes), self.space.grain(x.dtype)
        sizes = np.bincount(boxes.tile, boxes.width * boxes.depth)
        sets = int(held.size[held.tile == sizes.argmax()].sum())
        rows = ceil_div(int(sizes.max()), sets)
        across = Jobs.of(1, a=sets, r=rows, sa=round_up(rows, grain), sr=1)
        down = Jobs.of(1, r=rows, b=sets, sr=round_up(sets, grain))
        self.space.cycles.append(self._kernel(aggregates, x.dtype, across if _in_rows(x) else down, keep))
        return [Statistic(aggregate.dtype, held) for aggregate in aggregates]

    def _on_each_tile(self, x: Tensor, *aggregates: Aggregate) -> list[Statistic]:
        return self._reduced(x, aggregates, keep=1)

    def _across_tiles(self, x: Tensor, aggregates: Sequence[Aggregate], result: bool) -> list[Statistic]:
        target, tiles = self.problem.target, Gather(holders(x.boxes), everywhere=False).fan_in
        merges = [replace(one, op=one.op.later, dtype=DType.FLOAT) for one in aggregates]

        def tree(levels: int) -> float:
            fan_in = math.ceil(tiles ** (1 / levels))
            exchange = float(target.fabric.cycles(fan_in * len(merges) * DType.FLOAT.size))
            return levels * (exchange + self._kernel(merges, DType.FLOAT, Jobs.of(1, r=fan_in, sr=1)))

        self.space.cycles.append(min(tree(levels) for levels in _LEVELS if tiles >= 2**levels))
        return self._reduced(x, aggregates, keep=target.workers)

    def gather(self, *statistics: Statistic, result: bool = False) -> list[Tensor]:
        boxes = Gather(holders(self.layout.boxes), everywhere=not result).boxes
        numbers = int(np.bincount(boxes.tile, boxes.r * boxes.b).max()) * len(statistics)
        self.space.cycles.append(float(self.problem.target.fabric.cycles(numbers * DType.FLOAT.size)))
        return [Tensor(DType.FLOAT, boxes, boxes.at)] * len(statistics)

    def apply(self, op: VertexOp, x: Tensor, statistic: Statistic) -> Tensor:
        boxes = x.boxes
        self.space.cast(statistic, x.dtype)
        rows = np.bincount(boxes.tile, boxes.p * boxes.q * boxes.a).max()
        self.space.add(Kind.BROADCAST if _in_rows(x) else Kind.BINARY, op, x, x.dtype, int(rows))
        return x

    def constant(self, like: Statistic, number: float) -> Statistic:
        return like

    def counts(self, x: Tensor) -> Statistic:
        return Statistic(DType.FLOAT, holders(x.boxes))
