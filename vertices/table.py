"""The vertices of one target, with its rules and the user's changes resolved, and what each call costs.

Ask the table what can do a job, and it gives the variants that can, with their alignments and cycles:

>>> table = vertex_table(Tile(), strict=True, calibrated=True)
>>> (variant,) = table.variants(Kind.STRIDED, Op.ADD, DType.HALF, DType.FLOAT)
>>> variant.source_grain, variant.cycles(outputs=8, partials=10, stride=8)
(4, 60)
>>> table.variants(Kind.STRIDED, Op.MUL, DType.HALF, DType.FLOAT)
()
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from numbers import Real
from typing import Any

from .broadcasts import scalar_trip
from .casts import cast_cycles
from .changes import VertexChange
from .counting import Count, ceil_div, round_up
from .dtypes import DType
from .elementwise import rough_loop
from .fills import fill_cycles
from .op_costs import BINARY, UNARY
from .operations import Op
from .reduce import ReduceCosts
from .specs import (
    CALIBRATIONS,
    COLUMN_BYTES,
    ONE_OUTPUT,
    POPLIBS,
    REDUCING,
    WITH_ROWS,
    Kind,
    Lengths,
    LinearCycles,
    VertexOp,
    VertexSpec,
    relaxed,
)
from .tile import Tile
from .vector_broadcasts import pipelined_inner_2d

_CATALOGUE_NAMES = {
    "mul": "multiply",
    "max": "maximum",
    "min": "minimum",
    "abs": "absolute",
    "exp": "exponent",
    "log": "logarithm",
}
_OPERANDS = {Kind.FILL: 0, Kind.BINARY: 2}
_MAX_CYCLES = 1 << 48
# One worker of popnn's ReduceMaxClassGather, which counts the indices, or of ReduceMaxClassSparse.
_ARG_START, _ARG_SAVED_BY_INDICES, _ARG_PER_ELEMENT = 27, 3, 3


@dataclass(frozen=True, eq=False)
class VertexVariant:
    """A row of the table for one operation and one pair of types. Grains and limits count elements."""

    spec: VertexSpec
    index: int
    """The row's place in the table, which a schedule keeps in its `spec` column."""
    op: VertexOp | None
    src: DType
    dst: DType
    update: bool
    tile: Tile
    source_grain: int
    """Each source's offset is a multiple of this; a broadcast's scalars may be anywhere."""
    destination_grain: int
    scalar_destination_grain: int
    """The same in a regions vertex whose every region has one output."""
    column: int
    """Outputs and strides are multiples of this. It is 1 unless the vertex is strided, or a vector."""
    max_outputs: int
    max_partials: int
    """Also the most rows of a broadcast or a vector."""
    max_slice: int
    """The most elements in one slice of a regions vertex."""

    @cached_property
    def kind(self) -> Kind:
        """How it reads."""
        return self.spec.kind

    @cached_property
    def min_rows(self) -> int:
        """The fewest rows of a broadcast or a vector."""
        return self.spec.min_rows

    @cached_property
    def costs(self) -> ReduceCosts:
        """PopLibs' estimators for a reduce vertex. They apply only if `spec.cycles` is `None`."""
        assert isinstance(self.op, Op)
        return ReduceCosts(self.op, self.src, self.dst, self.update, self.tile)

    @cached_property
    def setup(self) -> int:
        """What a regions vertex pays once, on top of `cycles` for each region. For other kinds, 0."""
        rule = self.spec.cycles
        if self.kind is not Kind.REGIONS or callable(rule):
            return 0
        return self.costs.regions_setup if rule is None else math.ceil(rule.base)

    def rows_per_slice(self, outputs: Count, rows: Count) -> Count:
        """How many of so many neighbouring rows go into each slice of a regions vertex.

        If they are too long for one, every slice must still start aligned. It is 0 where none can.
        """
        import numpy as np

        group = self.source_grain // np.gcd(outputs, self.source_grain)
        most = self.max_slice // np.maximum(outputs, 1)
        return np.where(rows <= most, rows, most // group * group)

    def cycles(
        self,
        outputs: Count,
        partials: Count = 1,
        stride: Count = 1,
        outer: Count = 1,
        *,
        slices: Count = 1,
        rows: Count = 1,
        indexed: Count = False,
    ) -> Count:
        """Worker cycles of one vertex, or of one region with `partials` rows in `slices` slices.

        The counts are those of a schedule, as ints or NumPy arrays. Leave out those that the kind lacks.
        An arg vertex is `indexed` if it reads its indices from `other`.
        """
        kind = self.spec.kind
        if self.spec.cycles is not None:
            written = outputs * rows
            return self._own_cycles(written, written * partials * outer * _OPERANDS.get(kind, 1))
        if kind is Kind.ARG:
            return _ARG_START - _ARG_SAVED_BY_INDICES * indexed + _ARG_PER_ELEMENT * partials
        return self.spec.extra_start_cycles + self._estimate(outputs, partials, stride, outer, slices, rows)

    def _estimate(
        self, outputs: Count, partials: Count, stride: Count, outer: Count, slices: Count, rows: Count
    ) -> Count:
        """What PopLibs' estimator gives."""
        match self.spec.kind:
            case Kind.STRIDED:
                return self.costs.strided(outputs, partials, stride, outer)
            case Kind.CONTINUOUS:
                return self.costs.continuous(outputs, partials)
            case Kind.SINGLE:
                return self.costs.single(partials)
            case Kind.REGIONS:
                return self.costs.region(outputs, slices, partials)
            case Kind.CAST:
                return cast_cycles(self.src, self.dst, outputs, self.tile)
            case Kind.FILL:
                return fill_cycles(self.dst, outputs, self.tile)
        return self._elementwise_cycles(outputs, rows)

    def _elementwise_cycles(self, outputs: Count, rows: Count) -> Count:
        """One region of BinaryOp2D, UnaryOp2D or BroadcastVectorInner2D.

        A broadcast is one worker's rows of BroadcastVectorOuterByRow1D.
        """
        op, dtype = _CATALOGUE_NAMES.get(str(self.op), str(self.op)), self.src
        if self.kind is Kind.BINARY:
            width, cycles = BINARY[False][op, dtype].trip(dtype, 2, self.tile)
            return 5 + cycles * ceil_div(outputs, width)
        if self.kind is Kind.UNARY:
            width, cycles = UNARY[False][op, dtype].trip(dtype, 4, self.tile)
            return 20 + cycles * ceil_div(outputs, width)
        if self.kind is Kind.VECTOR:
            return pipelined_inner_2d(op, outputs, rows, self.tile)
        misaligned = (rows > 1) & (outputs * dtype.size % COLUMN_BYTES != 0)
        loop = rough_loop(outputs, *scalar_trip(op, dtype, False, self.tile))
        return 15 + rows * (7 + 18 * misaligned + loop)

    def _own_cycles(self, outputs: Count, elements: Count) -> Count:
        """The user's cost, rounded up, and at least one cycle."""
        import numpy as np  # the estimators are usable without it

        rule = self.spec.cycles
        if isinstance(rule, LinearCycles):
            base = 0 if self.kind is Kind.REGIONS else rule.base
            cycles = base + float(rule.per_output) * outputs + float(rule.per_element) * elements
        else:
            cycles = np.vectorize(self._called, otypes=[float])(*self._possible(outputs, elements))
        # 0.1 × 30 is just over 3 in floats, and must not be rounded up to 4.
        rounded = np.clip(np.ceil(cycles * (1 - 1e-15)), 1, _MAX_CYCLES).astype(np.int64)
        return rounded if rounded.ndim else int(rounded)

    def _possible(self, outputs: Count, elements: Count) -> tuple[Count, Count]:
        """The nearest counts that a vertex can have.

        Searches cost whole tables at once, in which some entries are empty or too long and are never used.
        A user's function must not see those.
        """
        import numpy as np

        rows = np.maximum(elements // np.maximum(outputs, 1), 1)
        most = self.max_outputs * (self.max_partials if self.kind in WITH_ROWS else 1)
        outputs = np.clip(round_up(outputs, self.column), self.column, most)
        if self.kind in (*REDUCING, Kind.ARG):
            return outputs, outputs * (
                rows if self.kind is Kind.STRIDED else np.minimum(rows, self.max_partials)
            )
        return outputs, outputs * _OPERANDS.get(self.kind, 1)

    @cached_property
    def _called(self) -> Callable[[int, int], float]:
        """The user's function, called with plain ints so that it need not understand arrays."""

        @lru_cache(maxsize=1 << 16)
        def call(outputs: int, elements: int) -> float:
            assert callable(self.spec.cycles)
            cycles: Any = self.spec.cycles(int(outputs), int(elements))
            if not (isinstance(cycles, Real) and 0 <= float(cycles) < math.inf):
                raise ValueError(
                    f"vertex {self.spec.name!r}: cycles({outputs}, {elements}) gave {cycles!r}, "
                    "not a number of cycles"
                )
            return float(cycles)

        return call


@dataclass(frozen=True, eq=False)
class VertexTable:
    """PopLibs' vertices in the order of `Kind`, removed ones included, and then the target's own."""

    rows: tuple[VertexSpec, ...]
    tile: Tile
    _found: dict[object, tuple[VertexVariant, ...]] = field(default_factory=dict, repr=False)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The name of each row."""
        return tuple(spec.name for spec in self.rows)

    def variants(
        self,
        kind: Kind | None,
        op: VertexOp | None,
        src: DType,
        dst: DType,
        scale: bool = False,
        update: bool = False,
    ) -> tuple[VertexVariant, ...]:
        """The vertices of `kind` (`None` for any) that do `op` from `src` to `dst`.

        With `scale` or `update`, only those that can. A cast does not look at `op`, nor a fill at `src`.
        """
        key = kind, op, src, dst, scale, update
        if key not in self._found:
            rows = (index for index, spec in enumerate(self.rows) if kind is None or spec.kind == kind)
            found = (self.variant(index, op, src, dst, scale, update) for index in rows)
            self._found[key] = tuple(variant for variant in found if variant)
        return self._found[key]

    def variant(
        self,
        index: int,
        op: VertexOp | None,
        src: DType,
        dst: DType,
        scale: bool = False,
        update: bool = False,
    ) -> VertexVariant | None:
        """The same for one row, or `None` if it cannot."""
        spec = self.rows[index]
        if spec.kind is Kind.CAST:
            op = None
        if spec.kind is Kind.FILL:
            src = dst
        if (op, src, dst) not in spec.signatures or ((scale or update) and op not in spec.scaling_ops):
            return None
        if (key := (index, op, src, dst, update)) not in self._found:  # one object, for the caches' sake
            self._found[key] = (self._made(*key),)
        return self._found[key][0]

    def _made(self, index: int, op: VertexOp | None, src: DType, dst: DType, update: bool) -> VertexVariant:
        spec = self.rows[index]
        bytes_ = dict(spec.alignment_by_types).get((src, dst), spec.alignment)
        lengths = _lengths(spec, op, src)
        return VertexVariant(
            spec,
            index,
            op,
            src,
            dst,
            update,
            self.tile,
            source_grain=ceil_div(bytes_.source, src.size),
            destination_grain=ceil_div(bytes_.destination, dst.size),
            scalar_destination_grain=ceil_div(bytes_.scalar_destination or bytes_.destination, dst.size),
            column=lengths.multiple,
            max_outputs=lengths.most,
            max_partials=spec.max_count,
            max_slice=spec.max_slice,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return VertexTable, (self.rows, self.tile)  # without the variants that it remembers


def _lengths(spec: VertexSpec, op: VertexOp | None, src: DType) -> Lengths:
    """The `outputs` that a row takes for one operation and source type."""
    if spec.kind in ONE_OUTPUT:
        return Lengths(most=1)
    if spec.kind is Kind.STRIDED:
        column = COLUMN_BYTES // src.size
        return Lengths(column, min(spec.max_count * column, spec.max_slice))
    loop = next((lengths for its_op, lengths in spec.lengths_by_op if its_op is op), Lengths())
    most = min(loop.most, spec.max_count, spec.max_slice)
    return Lengths(loop.multiple, most - most % loop.multiple)


@lru_cache(maxsize=256)
def vertex_table(
    tile: Tile,
    strict: bool,
    calibrated: bool,
    changes: tuple[VertexChange, ...] = (),
) -> VertexTable:
    """The table of a target. Equal arguments give the same object, so a table is a cheap key for caches."""
    built_in = {spec.name: spec if strict else relaxed(spec) for spec in POPLIBS}
    if calibrated:
        built_in |= {name: replace(built_in[name], **fields) for name, fields in CALIBRATIONS.items()}
    rows = dict(built_in)
    own = []
    for change in changes:
        changed = change.applied_to(built_in[change.like])
        if change.like == change.name:
            rows[change.name] = changed
            continue
        own.append(changed)
        if change.name in rows:  # PopLibs' vertex gives up its name, and so it can no longer be used
            rows[change.name] = replace(rows[change.name], name=f"PopLibs' {change.name}", signatures=())
    return VertexTable((*rows.values(), *own), tile)
