"""From a file to a schedule's arrays. This checks the form; replay checks the rules."""

import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ...model.target import TARGET_FIELDS, Target
from ...vertices.dtypes import REDUCE_TYPES, DType
from ...vertices.operations import Op
from ...vertices.specs import SCALING
from ...vertices.table import VertexTable
from ..formula.formula import Formula
from ..problem.composite_ops import Composite
from ..problem.reduction import Reduction
from ..support.errors import CheckError
from .columns import Ints, JsonValues
from .data import (
    FORMAT,
    JOINT_FORMAT,
    LINK_FIELDS,
    VERSION,
    BufferLabel,
    JointData,
    ScheduleData,
    input_buffers,
)
from .migration import migrated, require_known_to
from .steps import (
    OPS,
    OUTPUT,
    RANGE,
    REGION,
    SLICE,
    TRANSFER,
    Compute,
    Exchange,
    Kind,
    Table,
    blank_vertices,
)
from .writing import BUFFER_COLUMNS, KEYS, NOTE_KEYS

Buffers = Mapping[str, int]

_OPTIONAL_TARGET_FIELDS = ("clock_hz", "data_path_bits", "interleaved", "vertices")
_OPTIONAL_COUNTS = {
    Kind.STRIDED: {"outer": 1, "outer_stride": 0},
    Kind.SINGLE: {"outputs": 1},
    Kind.BROADCAST: {"rows": 1},
}
_PROBLEM_OPS = (*Op, *Composite)
_OPS = {op.value: place for place, op in enumerate(OPS)}
_TYPES = {dtype.value: place for place, dtype in enumerate(REDUCE_TYPES)}


def read_document(values: object) -> ScheduleData | JointData:
    """The single or joint schedule that a file's JSON value describes. Unknown keys are ignored."""
    root = JsonValues([values], lambda _: "the schedule")
    name, version = _format(root, FORMAT, JOINT_FORMAT)
    if name == FORMAT:
        return _schedule(root, _top(root, "cycles"), version)
    members, _ = _top(root, "schedules").flatten("member")
    schedules = []
    for index in range(len(members.values)):
        member = members.take([index]).named(root.where)
        try:
            if _format(member, FORMAT)[1] != version:
                raise ValueError(f"its version is not {version}, that of the joint schedule")
            schedules.append(_schedule(member, member.key("cycles", 0), version))
        except (ValueError, CheckError) as error:
            raise type(error)(f"member {index}: {error}") from None
    return JointData(int(_top(root, "cycles").ints()[0]), tuple(schedules))


def _top(root: JsonValues, key: str) -> JsonValues:
    return root.key(key).named(lambda _: key)


def _format(root: JsonValues, *formats: str) -> tuple[str, int]:
    name = _top(root, "format")
    if name.values[0] not in formats:
        name.refuse(lambda _: True, " or ".join(map(repr, formats)))
    version = _top(root, "version").ints()[0]
    if not 1 <= version <= VERSION:
        raise ValueError(f"the schedule has version {version}, and only versions 1 to {VERSION} can be read")
    return str(name.values[0]), int(version)


def _schedule(root: JsonValues, cycles: JsonValues, version: int) -> ScheduleData:
    root = JsonValues([migrated(root.values[0], version)], root.where)
    target, problem = _target(_top(root, "target")), _problem(_top(root, "problem"))
    types = _buffers(_top(root, "buffers"), input_buffers(problem))
    buffers = {name: place for place, name in enumerate(types)}
    steps = _top(root, "steps").flatten("step")[0].named("step {}".format)
    inputs, outputs = _top(root, "input"), _top(root, "output")
    input_mapping: Table | dict[str, Table]
    output_mapping: Table | dict[str, Table]
    if isinstance(problem, Formula):
        input_mapping = {name: _input(inputs.key(name)) for name in problem.inputs}
        output_mapping = {name: _output(outputs.key(name), buffers) for name in problem.outputs}
    else:
        input_mapping = _input(inputs)
        output_mapping = _output(outputs, buffers)
    schedule = ScheduleData(
        target,
        problem,
        int(cycles.ints()[0]),
        types,
        input_mapping,
        tuple(_step(steps.take([index]), buffers, target.vertex_table) for index in range(len(steps.values))),
        output_mapping,
        _flags(root, "any_scale")[0],
        _labels(root.key("buffer_labels", {}).named(lambda _: "buffer_labels"), buffers),
    )
    require_known_to(version, schedule)
    return schedule


def _labels(given: JsonValues, buffers: Buffers) -> dict[str, BufferLabel]:
    """The labels of the buffers that the schedule has. An edit may have taken others out."""
    (by_buffer,) = given.typed([dict], "an object")
    labelled = [name for name in buffers if name in by_buffer]
    labels = JsonValues([by_buffer[name] for name in labelled], lambda i: f"buffer_labels, {labelled[i]!r}")
    names, holds = (labels.key(key).typed([str], "text") for key in ("name", "holds"))
    return dict(zip(labelled, map(BufferLabel, names, holds), strict=True))


def _input(given: JsonValues) -> Table:
    ranges, tiles = given.flatten("tile")[0].flatten("range")
    return _table(RANGE, ranges, {}, tiles)


def _output(given: JsonValues, buffers: Buffers) -> Table:
    return _table(OUTPUT, given.flatten("entry")[0], buffers)


def _target(given: JsonValues) -> Target:
    optional = list(_OPTIONAL_TARGET_FIELDS)
    if given.key("chips", 1).values[0] == 1:
        optional += LINK_FIELDS
    names = [name for name in TARGET_FIELDS if name not in optional]
    names += [name for name in optional if name in given.values[0]]
    fields = {name: given.key(name).values[0] for name in names}
    try:
        return Target.from_dict(fields)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"target: {error}") from None


def _problem(given: JsonValues) -> Reduction | Formula:
    return _formula(given) if given.key("op").values[0] == "formula" else _reduction(given)


def _formula(given: JsonValues) -> Formula:
    given.key("scale", None).typed([type(None)], "null for a formula")
    if _flags(given, "update")[0]:
        raise ValueError("problem: a formula cannot update")
    try:
        return Formula.from_dict(given.values[0])
    except ValueError as error:
        raise ValueError(f"problem: {error}") from None


def _reduction(given: JsonValues) -> Reduction:
    fields: dict[str, Any] = {
        key: given.key(key).flatten("item")[0].ints().tolist() for key in ("shape", "axes")
    }
    names = {op.value: place for place, op in enumerate(_PROBLEM_OPS)}
    fields["op"] = op = _PROBLEM_OPS[given.key("op").places("operation", names)[0]]
    if isinstance(op, Composite):
        given.key("scale", None).typed([type(None)], f"null for {op}")
        if op.takes_epsilon:
            fields["epsilon"] = given.key("epsilon").typed([int, float], "a number")[0]
    types = ["dtype", "out_dtype"]
    if isinstance(op, Op):
        types.append("partials_type")
    for key in types:
        fields[key] = REDUCE_TYPES[given.key(key).places("type", _TYPES)[0]]
    scale = _numbers(given, "scale")[0]
    fields |= {key: _flags(given, key)[0] for key in ("update", "fast_math")}
    try:
        problem = Reduction(**fields, scale=None if np.isnan(scale) else scale)
    except ValueError as error:
        raise ValueError(f"problem: {error}") from None
    if list(problem.axes) != fields["axes"]:
        raise ValueError(f"problem, axes must be sorted and not negative, not {fields['axes']}")
    return problem


def _buffers(given: JsonValues, inputs: list[str]) -> dict[str, DType]:
    """The type of each buffer, with the `inputs` first."""
    for name in inputs:
        given.key(name)
    names = list(dict.fromkeys([*inputs, *given.values[0]]))
    types = JsonValues([given.values[0][name] for name in names], lambda i: f"buffers, {names[i]!r}")
    return {name: REDUCE_TYPES[i] for name, i in zip(names, types.places("type", _TYPES), strict=True)}


def _store(table: Table, keys: tuple[str, ...], rows: JsonValues, buffers: Buffers, at: Any = ...) -> None:
    """Reads lists with one item for each of `keys` into those columns of `table`."""
    rows.require_items(keys)
    for index, key in enumerate(keys):
        items = rows.item(index, keys)
        table[key][at] = items.places("buffer", buffers) if key in BUFFER_COLUMNS else items.ints()


def _table(dtype: np.dtype[np.void], rows: JsonValues, buffers: Buffers, owner: Ints | None = None) -> Table:
    """A table from lists. Its first column is `owner`, if that is given."""
    table, keys = np.zeros(len(rows.values), dtype), dtype.names or ()
    if owner is not None:
        table[keys[0]], keys = owner, keys[1:]
    _store(table, keys, rows, buffers)
    return table


def _numbers(objects: JsonValues, key: str) -> list[float]:
    """An optional key that holds a number, with NaN where it is absent."""
    numbers = objects.key(key, None)

    def bad(value: float | None) -> bool:
        return value is not None and not abs(value) <= sys.float_info.max

    if any(map(bad, numbers.typed([int, float, type(None)], "a number or null"))):
        numbers.refuse(bad, "a finite number")
    return [np.nan if value is None else float(value) for value in numbers.values]


def _flags(objects: JsonValues, key: str) -> list[bool]:
    """An optional key that holds a truth value, with false where it is absent."""
    return list(map(bool, objects.key(key, None).typed([bool, int, type(None)], "true or false")))


def _step(step: JsonValues, buffers: Buffers, known: VertexTable) -> Exchange | Compute:
    def listed(key: str, noun: str) -> JsonValues:
        return step.key(key).flatten(noun)[0].named(lambda i: f"{step.where(0)}, {noun} {i}")

    def note(kind: type) -> str:
        return str(step.key(NOTE_KEYS[kind], "").typed([str], "text")[0])

    if step.key("kind").places("kind of step", {"exchange": 0, "compute": 1})[0] == 0:
        return Exchange(_table(TRANSFER, listed("transfers", "transfer"), buffers), note(Exchange))
    return replace(_compute(listed("vertices", "vertex"), buffers, known), note=note(Compute))


def _compute(given: JsonValues, buffers: Buffers, known: VertexTable) -> Compute:
    table = blank_vertices(len(given.values))
    names = given.key("vertex")
    table["spec"] = names.places("vertex", {name: row for row, name in enumerate(known.names)})
    table["kind"] = np.array([spec.kind for spec in known.rows])[table["spec"]]
    table["tile"], table["worker"] = given.key("tile").ints(), given.key("worker").ints()
    table["scale"], table["update"] = _numbers(given, "scale"), _flags(given, "update")
    for kind in map(Kind, np.unique(table["kind"])):
        rows = np.flatnonzero(table["kind"] == kind)
        vertices = given.take(rows.tolist())
        for key in KEYS[kind]:
            if key in BUFFER_COLUMNS:
                _store(table, (key, f"{key}_at"), vertices.key(key), buffers, rows)
            elif key == "op":
                table[key][rows] = vertices.key(key).places("operation", _OPS)
            elif key != "regions":
                table[key][rows] = vertices.key(key).ints()
        for key, default in _OPTIONAL_COUNTS.get(kind, {}).items():
            table[key][rows] = vertices.key(key, default).ints()
        if kind is Kind.BROADCAST:
            table["constant"][rows] = _numbers(vertices, "constant")
            _store_other(table, given, buffers, rows[np.isnan(table["constant"][rows])])
        if kind is Kind.ARG:
            table["counts_up"][rows] = ["first" in vertex for vertex in vertices.values]
            table["first"][rows] = vertices.key("first", 0).ints()
            _store_other(table, given, buffers, rows[table["counts_up"][rows] == 0])
    _refuse_extras(table, given)

    rows = np.flatnonzero(table["kind"] == Kind.REGIONS)
    listed, owner = given.take(rows.tolist()).key("regions").flatten("region")
    regions = np.zeros(len(owner), REGION)
    regions["vertex"], regions["outputs"] = rows[owner], listed.key("outputs").ints()
    _store(regions, ("dst", "dst_at"), listed.key("dst"), buffers)
    slices, region = listed.key("partials").flatten("slice")
    return Compute(table, regions, _table(SLICE, slices, buffers, region))


def _store_other(table: Table, given: JsonValues, buffers: Buffers, rows: Ints) -> None:
    _store(table, ("other", "other_at"), given.take(rows.tolist()).key("other"), buffers, rows)


def _refuse_extras(table: Table, given: JsonValues) -> None:
    """The rules that only a file can break: in arrays, these columns of these kinds mean nothing."""
    finishes = (table["update"] != 0) | ~np.isnan(table["scale"])
    both = ~np.isnan(table["constant"]) | (table["counts_up"] != 0)
    both[both] = ["other" in given.values[row] for row in np.flatnonzero(both).tolist()]
    rules = {
        "takes other or constant, not both": both & (table["kind"] == Kind.BROADCAST),
        "takes other or first, not both": both & (table["kind"] == Kind.ARG),
        "cannot scale or update": finishes & ~np.isin(table["kind"], SCALING),
        "has exactly one output": (table["kind"] == Kind.SINGLE) & (table["outputs"] != 1),
    }
    for rule, broken in rules.items():
        if broken.any():
            i = int(broken.argmax())
            kind = Kind(table["kind"][i]).label
            article = "an" if kind == "arg" else "a"
            raise CheckError(f"{given.where(i)} on tile {table['tile'][i]}: {article} {kind} vertex {rule}")
