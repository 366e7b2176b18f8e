"""A compute pass as PopLibs' vertices: their class names, edges and encoded fields.

The names, fields and limits are those of the reduce, cast, fill and binary codelets of popops (PopLibs,
Graphcore). What those would get wrong or lack is a `ValueError` that names it.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ....vertices.dtypes import DType
from ....vertices.operations import Op
from ....vertices.specs import CALIBRATIONS, SCALING
from ....vertices.table import VertexVariant, vertex_table
from ...schedules.data import ScheduleData
from ...schedules.steps import OPS, Compute, Kind, Table, spec_indices
from ...support.tables import Ints
from ..runs import Columns, alike, ordinals
from ..source import elements_read, elements_written
from .literals import TYPES, identity

_REDUCE = {
    Op.ADD: "Add",
    Op.SQUARE_ADD: "SquareAdd",
    Op.LOG_ADD: "LogAdd",
    Op.MUL: "Mul",
    Op.MAX: "Max",
    Op.MIN: "Min",
    Op.LOGICAL_AND: "And",
    Op.LOGICAL_OR: "Or",
}
_BINARY = {Op.MUL: "MULTIPLY", Op.MAX: "MAXIMUM", Op.MIN: "MINIMUM"}  # the others have their own names
_FIELD_LIMIT = 0xFFFF
_SLICE_LIMIT = CALIBRATIONS["regions"]["max_slice"]
_REGION_COLUMNS = (
    "tile",
    "vertex",
    "slice",
    "dst",
    "dst at",
    "dst count",
    "src",
    "src at",
    "src count",
    "region",
)


@dataclass(frozen=True)
class VertexBatch:
    """Vertices of one class on the same buffers, as the C++ struct `Batch` holds them."""

    variant: VertexVariant
    class_name: str
    """As the arguments of `templateVertex`."""
    buffers: tuple[int, int, int]
    scaled: bool
    value: float
    columns: Columns
    misaligned: int
    """Edges that do not start where the class declares that they do."""


def batches(step: Compute, chosen: Ints, schedule: ScheduleData) -> Iterator[VertexBatch]:
    """The rows `chosen` of a pass's vertices."""
    vertices, types = step.vertices.copy(), list(schedule.buffers.values())
    owner = step.regions["vertex"]
    vertices["dst"][owner] = step.regions["dst"]
    vertices["src"][owner[step.slices["region"]]] = step.slices["src"]
    kind = vertices["kind"]
    vertices["scale"][~np.isin(kind, SCALING)] = np.nan
    vertices["op"][kind == Kind.CAST] = vertices["other"][kind != Kind.BINARY] = 0
    vertices["src"][kind == Kind.FILL] = vertices["dst"][kind == Kind.FILL]
    wide = (kind == Kind.STRIDED) & (vertices["outer"] > 1)  # or a region of several outputs
    wide[owner[step.regions["outputs"] > 1]] = True
    keys = [vertices[key].view(np.int64) for key in ("op", "src", "other", "dst", "scale", "update")]
    for rows in alike(*(key[chosen] for key in (spec_indices(vertices), wide.astype(np.int64), *keys))):
        part, first = vertices[chosen[rows]], chosen[rows[0]]
        variant = _variant(part[:1], types, schedule)
        scale, its_wide = float(part["scale"][0]), bool(wide[first])
        if variant.kind is Kind.REGIONS:
            columns = _region_columns(step, chosen[rows])
        else:
            columns = _columns(part, variant, its_wide)
        scaled = not np.isnan(scale)
        value = scale if scaled else 0.0
        if variant.kind is Kind.FILL:
            value = identity(Op(OPS[part["op"][0]]), variant.dst, finite=_pads_finitely(schedule, variant))
        buffers = int(part["src"][0]), int(part["other"][0]), int(part["dst"][0])
        name = _class_name(variant, scaled, its_wide)
        yield VertexBatch(
            variant, name, buffers, scaled, value, columns, _misaligned(columns, variant, its_wide)
        )


def _pads_finitely(schedule: ScheduleData, fill: VertexVariant) -> bool:
    """Whether a fill writes a finite value where the identity is an infinity.

    On an IPU a float `max` or `min` starts from the infinity, and a finite pad would take its place in the
    result. A `log_add` of two infinite pads would be NaN. The fill of an empty set is the result itself.
    """
    problem = schedule.plain
    assert problem is not None
    return problem.depth > 0 and not (problem.op in (Op.MAX, Op.MIN) and fill.dst is DType.FLOAT)


def _variant(one: Table, types: list[DType], schedule: ScheduleData) -> VertexVariant:
    """PopLibs' own form of a vertex, whatever the schedule's target allows."""
    index, vertex = int(spec_indices(one)[0]), one[0]
    if index >= len(Kind):
        name = schedule.target.vertex_table.names[index]
        raise ValueError(f"{name!r} is the target's own vertex, and PopLibs has no code for it")
    op, src, dst, scale = (
        OPS[vertex["op"]],
        types[vertex["src"]],
        types[vertex["dst"]],
        float(vertex["scale"]),
    )
    scaled, update, label = not np.isnan(scale), bool(vertex["update"]), Kind(index).label
    table = vertex_table(schedule.target.tile, strict=True, calibrated=False)
    if table.variant(index, op, src, dst) is None:
        raise ValueError(f"PopLibs has no {label} vertex for {op} from {src} to {dst}")
    if (variant := table.variant(index, op, src, dst, scaled, update)) is None:
        raise ValueError(
            f"PopLibs' {label} vertex gets the scale or update of {op} wrong; plan for a strict target"
        )
    if scaled and not abs(scale) <= float(np.finfo(np.float32).max):
        raise ValueError(f"the scale {scale!r} overflows the float in which PopLibs' vertices take it")
    if (
        scaled
        and src is DType.INT
        and not (scale % 1 == 0 and float(np.float32(scale)) == scale and abs(scale) < 2**31)
    ):
        raise ValueError(
            f"PopLibs' vertices turn the scale of an int into a float and then an int, which changes "
            f"{scale!r}; use float partials"
        )
    return variant


def _class_name(variant: VertexVariant, scaled: bool, wide: bool) -> str:
    src, dst, op = TYPES[variant.src], TYPES[variant.dst], variant.op
    if variant.kind is Kind.CAST:
        return f'"popops::Cast1DSingleWorker", {src}, {dst}'
    if variant.kind is Kind.FILL:
        return f'"popops::Fill", {dst}'
    assert isinstance(op, Op)
    if variant.kind is Kind.BINARY:
        return f'"popops::BinaryOp2D", "popops::expr::BinaryOpType::{_BINARY.get(op, op.name)}", {src}'
    arguments = f'"popops::Reduce{_REDUCE[op]}", {src}, {dst}, {str(variant.update).lower()}'
    prefix = "Scaled" if scaled else ""
    if variant.kind is Kind.CONTINUOUS:
        return f'"popops::{prefix}ContinuousReduce", {arguments}'
    special = {
        Kind.STRIDED: "STRIDED_REDUCE_OUTER" if wide else "STRIDED_REDUCE",
        Kind.SINGLE: "SCALAR_OUTPUT_SINGLE_INPUT",
        Kind.REGIONS: "DEFAULT" if wide else "SCALAR_OUTPUT_REGIONS",
    }[variant.kind]
    return f'"popops::{prefix}Reduce", {arguments}, "popops::ReductionSpecialisation::{special}"'


def _columns(part: Table, variant: VertexVariant, outer: bool) -> Columns:
    columns = {"tile": part["tile"], "dst at": part["dst_at"], "dst count": elements_written(part)}
    if variant.kind is Kind.FILL:
        return columns
    columns |= {"src at": part["src_at"], "src count": elements_read(part)}
    if variant.kind is Kind.CAST:
        return columns | {"numElems": part["outputs"]}
    if variant.kind is Kind.BINARY:
        return columns | {"other at": part["other_at"]}
    fields = {"numPartials": part["partials"]}
    if variant.kind is Kind.CONTINUOUS:
        fields["numOutputsM1"] = part["outputs"] - 1
    elif variant.kind is Kind.STRIDED:
        stride, rows = part["stride"] // variant.column, part["partials"] - 1
        fields = {
            "columns - 1": part["outputs"] // variant.column - 1,
            "partials - 1": rows,
            "stride": stride,
        }
        if outer:
            jump = part["outer_stride"] // variant.column - stride * rows
            fields |= {"outer - 1": part["outer"] - 1, "jump from a block's last row": jump}
    _require_16_bits(fields, variant.kind, part["tile"])
    return columns | fields


def _region_columns(step: Compute, chosen: Ints) -> Columns:
    regions, tile = step.regions, step.vertices["tile"]
    slices = step.slices[np.isin(regions["vertex"], chosen)[step.slices["region"]]]
    region = regions[slices["region"]]
    vertex = region["vertex"]
    _require_16_bits({"numPartials": ordinals(slices["region"]) + 1}, Kind.REGIONS, tile[vertex])
    too_long = slices["count"] > _SLICE_LIMIT
    if too_long.any():
        bad = too_long.argmax()
        raise ValueError(
            f"a regions vertex on tile {tile[vertex[bad]]} reads a slice of {slices['count'][bad]:,} "
            f"elements, and PopLibs' field holds {_SLICE_LIMIT:,} at most; plan for a calibrated target"
        )
    values = (
        *(tile[vertex], ordinals(tile)[vertex], ordinals(vertex)),
        *(region["dst"], region["dst_at"], region["outputs"]),
        *(slices["src"], slices["src_at"], slices["count"], ordinals(regions["vertex"])[slices["region"]]),
    )
    return dict(zip(_REGION_COLUMNS, values, strict=True))


def _require_16_bits(fields: Columns, kind: Kind, tile: Ints) -> None:
    for name, values in fields.items():
        if len(bad := np.flatnonzero((values < 0) | (values > _FIELD_LIMIT))):
            raise ValueError(
                f"a {kind.label} vertex on tile {tile[bad[0]]} needs {values[bad[0]]:,} in PopLibs' field "
                f"{name!r}, which holds 0 to {_FIELD_LIMIT:,}"
            )


def _misaligned(columns: Columns, variant: VertexVariant, wide: bool) -> int:
    sources = [columns[key] % variant.source_grain for key in ("src at", "other at") if key in columns]
    if variant.kind is not Kind.REGIONS:
        return int(np.count_nonzero([*sources, columns["dst at"] % variant.destination_grain]))
    opens = (columns["slice"] == 0) | (np.diff(columns["region"], prepend=0) != 0)
    grain = variant.destination_grain if wide else variant.scalar_destination_grain
    return int(np.count_nonzero([*sources, opens * (columns["dst at"] % grain)]))
