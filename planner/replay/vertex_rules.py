"""Holds each vertex of a pass to its row in the vertex table: operation, types, counts, alignment."""

from typing import TypeAlias

import numpy as np

from ...model.target import Target
from ...vertices.dtypes import REDUCE_TYPES, DType
from ...vertices.operations import Op
from ...vertices.specs import COLUMN_BYTES, COMPOSITES_ONLY
from ...vertices.table import VertexTable, VertexVariant
from ...vertices.tile import WORD_BYTES
from ..problem.reduction import Reduction, neutral_scale
from ..schedules.steps import OPS, Kind, reads_other
from .arrays import Ints, equal_rows, sums
from .blame import BlamedRows
from .jobs import PassJobs

VariantJobs: TypeAlias = tuple[VertexVariant, Ints]
"""A vertex for one operation and pair of types, and the jobs of a pass that it runs."""


def check_vertices(rows: BlamedRows, step: PassJobs, types: Ints, target: Target) -> list[VariantJobs]:
    """Raises `CheckError` for a job that no vertex of `target` can run. `types` are those of the buffers."""
    jobs = step.jobs
    if plain := rows.schedule.plain:
        _suit_a_plain_reduction(rows, plain)
    else:
        _suit_a_composite(rows, types)
    mixed = reads_other(jobs) & (jobs["kind"] != Kind.ARG) & (types[jobs["other"]] != types[jobs["src"]])
    rows.forbid(mixed, "its operands differ in type: {src} is {src_type}, {other} is {other_type}")
    flavour = jobs["spec"], jobs["kind"], jobs["op"], types[jobs["src"]], types[jobs["dst"]]
    groups = sorted(
        equal_rows(*flavour, jobs["update"], ~np.isnan(jobs["scale"])), key=lambda alike: alike[0]
    )
    variants = [(_variant(rows, int(alike[0]), types, target.vertex_table), alike) for alike in groups]

    def each(name: str) -> Ints:
        column = np.ones(len(jobs), np.int64)
        for variant, alike in variants:
            column[alike] = getattr(variant, name)
        return column

    _slice_lengths(rows, step, each("max_slice"))
    _vector_counts(rows, each("min_rows"), each("column"))
    _counts(rows, each("max_outputs"), each("max_partials"), each("column"))
    wide = sums(jobs["vertex"], jobs["outputs"] > 1, len(jobs))[jobs["vertex"]] > 0
    dst_grain = np.where(wide, each("destination_grain"), each("scalar_destination_grain"))
    _alignment(rows, step, types, each("source_grain"), dst_grain)
    return variants


def _suit_a_composite(rows: BlamedRows, types: Ints) -> None:
    """A composite may use any operation and scale. It computes in half and float, and only copies ints.

    An arg vertex alone makes ints and reads them, as the indices of its values.
    """
    jobs = rows.table
    is_int = types == REDUCE_TYPES.index(DType.INT)
    reads, writes = is_int[jobs["src"]], is_int[jobs["dst"]]
    copies = (jobs["kind"] == Kind.CAST) & reads & writes
    rule = f"it uses an int, but {rows.schedule.operation} works in half and float"
    rows.forbid((reads | writes) & ~copies, rule)
    is_arg = jobs["kind"] == Kind.ARG
    rows.forbid(is_arg & ~is_int[jobs["index"]], "an index is int, but {index} is {index_type}")
    indexed = is_arg & reads_other(jobs)
    rows.forbid(indexed & ~is_int[jobs["other"]], "an index is int, but {other} is {other_type}")
    not_float = types[jobs["src"]] != REDUCE_TYPES.index(DType.FLOAT)
    rows.forbid(indexed & not_float, "with indices in other it reads only float, but {src} is {src_type}")


def _suit_a_plain_reduction(rows: BlamedRows, problem: Reduction) -> None:
    """A plain reduction uses its own operation and scale."""
    jobs = rows.table
    kind, op, scale = jobs["kind"], jobs["op"], jobs["scale"]
    rows.forbid(np.isin(kind, COMPOSITES_ONLY), "only a composite may use a {kind} vertex")
    foreign = (kind != Kind.CAST) & (op != OPS.index(problem.op)) & (op != OPS.index(problem.op.later))
    rows.forbid(foreign, f"the operation is {{op}}, but the problem's is {problem.op}")
    if problem.op.scales and not rows.schedule.any_scale:
        neutral = neutral_scale(problem.op)
        allowed = [neutral, neutral if problem.scale is None else problem.scale]
        wanted = "the problem has none" if problem.scale is None else f"the problem's is {problem.scale}"
        rows.forbid(~np.isnan(scale) & ~np.isin(scale, allowed), f"the scale is {{scale}}, but {wanted}")


def _variant(rows: BlamedRows, row: int, types: Ints, table: VertexTable) -> VertexVariant:
    """The vertex that runs one job. The table may be another target's, so the row is found by its name."""
    job = rows.table[row]
    name = rows.schedule.target.vertex_table.names[job["spec"]]
    index = table.names.index(name) if name in table.names else None
    if index is None or not table.rows[index].signatures or table.rows[index].kind != job["kind"]:
        raise rows.error(row, "the target has no such vertex")
    spec, op = table.rows[index], OPS[job["op"]]
    src, dst = REDUCE_TYPES[types[job["src"]]], REDUCE_TYPES[types[job["dst"]]]
    scales, updates = not np.isnan(job["scale"]), bool(job["update"])
    if variant := table.variant(index, op, src, dst, scales, updates):
        return variant
    if spec.kind is not Kind.CAST and all(op is not known for known, _, _ in spec.signatures):
        raise rows.error(row, "a {kind} vertex cannot do {op}")
    if table.variant(index, op, src, dst):
        subject = "on this target its {op}" if isinstance(op, Op) and op.scales else "{op}"
        raise rows.error(row, subject + " cannot scale or update")
    if spec.kind is Kind.FILL:
        raise rows.error(row, "a {kind} vertex cannot write {dst_type}")
    if all(src is not known for _, known, _ in spec.signatures):
        raise rows.error(row, "a {kind} vertex cannot read {src_type} on this target")
    subject = "it" if spec.kind is Kind.CAST else "{op}"
    raise rows.error(row, subject + " has no vertex from {src_type} to {dst_type}")


def _slice_lengths(rows: BlamedRows, step: PassJobs, max_slice: Ints) -> None:
    longest = np.zeros(len(step.jobs), np.int64)
    np.maximum.at(longest, step.slice_job, step.slices["count"])
    rule = "a slice of {longest} elements is over its limit of {most}"
    rows.forbid(longest > max_slice, rule, longest=longest, most=max_slice)


def _vector_counts(rows: BlamedRows, min_rows: Ints, column: Ints) -> None:
    jobs = rows.table
    rows.forbid(jobs["rows"] < min_rows, "it needs at least {least} rows, not {rows}", least=min_rows)
    ragged = (jobs["kind"] == Kind.VECTOR) & (jobs["run"] % column != 0)
    rows.forbid(ragged, "for {op}, outputs must be a multiple of {multiple}, not {run}", multiple=column)


def _counts(rows: BlamedRows, max_outputs: Ints, max_partials: Ints, column: Ints) -> None:
    jobs = rows.table
    rows.forbid(jobs["partials"] <= 0, "partials must be positive, not {partials}")
    for name, key, most in [
        ("partials", "partials", max_partials),
        ("rows", "rows", max_partials),
        ("outputs", "run", max_outputs),
    ]:
        over, counts_to = jobs[key] > most, most // column if key == "run" else most
        rows.forbid(over & (counts_to == 0xFFFF), f"{{{key}}} {name} do not fit a 16-bit count")
        rows.forbid(over, f"{{{key}}} {name} are over its limit of {{most}}", most=most)
    strided = jobs["kind"] == Kind.STRIDED
    rows.forbid(strided & (jobs["stride"] <= 0), "stride must be positive, not {stride}")
    rows.forbid(jobs["outer"] <= 0, "outer must be positive, not {outer}")
    rows.forbid(jobs["outer_stride"] < 0, "outer_stride cannot be negative: {outer_stride}")
    rows.forbid((jobs["outer"] > 1) & (jobs["op"] == OPS.index(Op.LOG_ADD)), "log_add has no outer loop")
    for key in ("outputs", "stride", "outer_stride"):
        rule = f"{key}, {{{key}}} {{src_type}} elements, is not in whole {COLUMN_BYTES} bytes"
        rows.forbid(jobs[key] % column != 0, rule)


def _alignment(rows: BlamedRows, step: PassJobs, types: Ints, src_grain: Ints, dst_grain: Ints) -> None:
    jobs, slices, sizes = step.jobs, step.slices, np.array([dtype.size for dtype in REDUCE_TYPES])[types]
    offset = jobs["src_at"].copy()  # of each job's source, or of one of its sources that is misaligned
    astray = slices["src_at"] % src_grain[step.slice_job] != 0
    offset[step.slice_job[astray]] = slices["src_at"][astray]
    astray = np.isin(jobs["kind"], (Kind.BINARY, Kind.VECTOR)) & (jobs["other_at"] % src_grain != 0)
    offset[astray] = jobs["other_at"][astray]
    rule = "the source offset, {offset} {src_type} elements, is not in whole {size} bytes"
    rows.forbid(offset % src_grain != 0, rule, offset=offset, size=src_grain * sizes[jobs["src"]])
    split, size = jobs["dst_at"] % dst_grain != 0, dst_grain * sizes[jobs["dst"]]
    rows.forbid(split & (size == WORD_BYTES), "the destination offset {dst_at} in {dst} is not word-aligned")
    rows.forbid(split, "the destination offset {dst_at} in {dst} is not in whole {size} bytes", size=size)
