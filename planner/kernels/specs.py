"""What a kernel has to do to its elements, and which vertices the machine allows for it."""

from dataclasses import dataclass, replace
from functools import cache, cached_property

from ...model.target import Target
from ...vertices.dtypes import DType
from ...vertices.operations import TYPE_PAIRS, Op
from ...vertices.reduce import ReduceCosts
from ...vertices.tile import WORD_BYTES, Tile
from ..problem.reduction import Reduction

COLUMN_BYTES = 8
"""The strided vertex reads whole, aligned columns of this size."""
MOST_COUNT = 65_535
"""Counts in the strided, continuous and single vertices have 16 bits."""
QUICK_OPS = (Op.ADD, Op.SQUARE_ADD, Op.LOG_ADD, Op.MAX, Op.MIN)
"""The operations that have other vertices than the slow regions vertex."""

reduce_costs = cache(ReduceCosts)


def per_word(dtype: DType) -> int:
    """Elements in a word."""
    return WORD_BYTES // dtype.size


def lanes(dtype: DType) -> int:
    """Elements in a strided vertex's column."""
    return COLUMN_BYTES // dtype.size


@dataclass(frozen=True)
class KernelSpec:
    """Apply `op` to `src` elements, and leave partials, or with `out` the finished result.

    `scatter` lets each worker put its share of a finished result in words of its own.
    """

    op: Op
    src: DType
    partial: DType
    tile: Tile
    launch: int
    out: DType | None = None
    scale: float | None = None
    update: bool = False
    scatter: bool = False

    @classmethod
    def first(cls, reduction: Reduction, target: Target, src: DType, scatter: bool) -> "KernelSpec":
        """The spec that finishes `reduction` from raw input of type `src`. Float may stand in for half."""
        exists = (src, reduction.partials_type) in TYPE_PAIRS[reduction.op]
        partial = reduction.partials_type if exists else src
        finish = reduction.out_dtype, reduction.scale, reduction.update, scatter
        return cls(reduction.op, src, partial, target.tile, target.launch_cycles, *finish)

    @cached_property
    def unfinished(self) -> "KernelSpec":
        """The same, leaving partials."""
        return KernelSpec(self.op, self.src, self.partial, self.tile, self.launch)

    @cached_property
    def later(self) -> "KernelSpec":
        """The same for partials."""
        return replace(self, op=self.op.later, src=self.partial)

    @cached_property
    def stored(self) -> DType:
        """The type that the last reduce vertex writes."""
        return self.out if self.out and (self.src, self.out) in TYPE_PAIRS[self.op] else self.partial

    @property
    def goal(self) -> DType:
        """The type in which the kernel leaves its outputs."""
        return self.out or self.partial

    @cached_property
    def closing(self) -> "KernelSpec":
        """The cast that is still to do where no reduce vertex writes `out`."""
        return replace(self.later, scale=None, update=False)

    @property
    def plain(self) -> bool:
        """Whether a single row needs no arithmetic."""
        return self.op is not Op.SQUARE_ADD and self.scale is None and not self.update

    @property
    def has_strided(self) -> bool:
        """Whether the strided vertex can do it."""
        return self.op in QUICK_OPS and self.src.floating

    @property
    def has_single(self) -> bool:
        """Whether the single-input vertex can do it."""
        return self.op.accumulates and self.scale is None and not self.update

    @cached_property
    def costs(self) -> ReduceCosts:
        """The estimators of the last reduce vertex."""
        return reduce_costs(self.op, self.src, self.stored, self.update, self.tile)
