"""What a kernel has to do to its elements, and on which machine."""

from dataclasses import dataclass, field, replace
from functools import cached_property

from ...model.target import Target
from ...vertices.dtypes import DType
from ...vertices.operations import TYPE_PAIRS, Op
from ...vertices.specs import COLUMN_BYTES
from ...vertices.table import VertexTable
from ...vertices.tile import WORD_BYTES
from ..problem.reduction import Reduction
from ..support.errors import NoPlanError

NEVER = 1 << 60
"""The cycles of what no vertex can do."""


class NoVertexError(NoPlanError):
    """The target has no vertices that can do some work."""


def per_word(dtype: DType) -> int:
    """Elements in a word."""
    return WORD_BYTES // dtype.size


def per_double_word(dtype: DType) -> int:
    """The elements in 8 bytes, which a worker reads at once. Every buffer starts on 8 bytes."""
    return COLUMN_BYTES // dtype.size


@dataclass(frozen=True)
class KernelSpec:
    """Apply `op` to `src` elements, and leave partials, or with `out` the finished result.

    Results start on a word, so that they can travel. With `scatter`, finished ones may lie anywhere, in
    any number of pieces. With `dense`, they are one piece. A `lean` kernel takes the least memory, and only
    then the fewest cycles. One with a `byte_price` counts so many cycles for each byte between its passes.

    Kernels run on the first `workers` of a tile's workers; 0 stands for all. The others still take their
    turns, so a pass costs the target's `pass_cycles` of its slowest worker in any case.
    """

    op: Op
    src: DType
    partial: DType
    target: Target = field(compare=False, repr=False)
    out: DType | None = None
    scale: float | None = None
    update: bool = False
    scatter: bool = False
    dense: bool = False
    lean: bool = False
    byte_price: float = 0
    workers: int = 0
    # Of the target, only these two tell specs apart, so that targets with equal tiles share their kernels.
    table: VertexTable = field(init=False, repr=False)
    launch: int = field(init=False)

    def __post_init__(self) -> None:
        if not 0 <= self.workers <= self.target.workers:
            raise ValueError(f"a kernel cannot use {self.workers} of a tile's {self.target.workers} workers")
        object.__setattr__(self, "workers", self.workers or self.target.workers)
        object.__setattr__(self, "table", self.target.vertex_table)
        object.__setattr__(self, "launch", self.target.launch_cycles)

    @classmethod
    def first(
        cls, reduction: Reduction, target: Target, src: DType, scatter: bool, workers: int | None = None
    ) -> "KernelSpec":
        """The spec that finishes `reduction` from raw input of type `src`. Float may stand in for half."""
        exists = (src, reduction.partials_type) in TYPE_PAIRS[reduction.op]
        partial = reduction.partials_type if exists else src
        return cls(
            reduction.op,
            src,
            partial,
            target,
            out=reduction.out_dtype,
            scale=reduction.scale,
            update=reduction.update,
            scatter=scatter,
            workers=workers or 0,
        )

    @cached_property
    def unfinished(self) -> "KernelSpec":
        """The same spec, leaving partials."""
        return KernelSpec(
            self.op,
            self.src,
            self.partial,
            self.target,
            lean=self.lean,
            byte_price=self.byte_price,
            workers=self.workers,
        )

    @cached_property
    def in_one_piece(self) -> "KernelSpec":
        """The same spec, with `dense` results."""
        return replace(self, dense=True)

    @cached_property
    def scattered(self) -> "KernelSpec":
        """The same spec, with results that may `scatter`."""
        return replace(self, scatter=True)

    @cached_property
    def later(self) -> "KernelSpec":
        """The same spec for the partials that a pass has made."""
        return replace(self, op=self.op.later, src=self.partial)

    @property
    def goal(self) -> DType:
        """The type in which the kernel leaves its outputs."""
        return self.out or self.partial

    @property
    def plain(self) -> bool:
        """Whether a single row needs no arithmetic."""
        return self.op is not Op.SQUARE_ADD and self.scale is None and not self.update

    def no_vertex(self) -> NoVertexError:
        """The error for a job that costs `NEVER`."""
        asked = {"scale": self.scale is not None, "update": self.update}
        also = " and ".join(name for name, wanted in asked.items() if wanted)
        return NoVertexError(
            f"no plan: the target has no vertex that can do {self.op} from {self.src} to {self.goal}"
            f"{' with ' + also if also else ''} on the data as it lies"
        )
