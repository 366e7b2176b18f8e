"""From a schedule's arrays to its file."""

import json
import math
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...vertices.specs import SCALING
from ..support.files import FilePath, collector_paused, write_atomically
from .data import FORMAT, JOINT_FORMAT, VERSION, JointData, ScheduleData
from .steps import OPS, Compute, Exchange, Kind, Table, spec_indices

Names = NDArray[np.object_]

# The keys that each kind of vertex has in a file, after `tile`, `worker` and `vertex`.
KEYS = {
    Kind.STRIDED: ("op", "src", "dst", "outputs", "partials", "stride"),
    Kind.CONTINUOUS: ("op", "src", "dst", "outputs", "partials"),
    Kind.SINGLE: ("op", "src", "dst", "partials"),
    Kind.REGIONS: ("op", "regions"),
    Kind.CAST: ("src", "dst", "outputs"),
    Kind.FILL: ("op", "dst", "outputs"),
    Kind.BINARY: ("op", "src", "other", "dst", "outputs"),
    Kind.UNARY: ("op", "src", "dst", "outputs"),
    Kind.BROADCAST: ("op", "src", "dst", "outputs"),
    Kind.VECTOR: ("op", "src", "other", "dst", "outputs", "rows"),
    Kind.ARG: ("op", "src", "dst", "index", "partials"),
}
NOTE_KEYS = {Exchange: "carries", Compute: "computes"}
BUFFER_COLUMNS = ("src", "other", "dst", "index", "buffer")


def save_document(values: dict[str, Any], path: FilePath) -> None:
    """Writes what `document` made."""
    write_atomically(path, json.dumps(values, separators=(",", ":"), check_circular=False) + "\n")


def document(schedule: ScheduleData | JointData) -> dict[str, Any]:
    """The JSON value of a schedule."""
    if isinstance(schedule, JointData):
        members = [document(member) for member in schedule.schedules]
        head = {"format": JOINT_FORMAT, "version": VERSION, "cycles": int(schedule.cycles)}
        return head | {"schedules": members}
    names = np.array(list(schedule.buffers), dtype=object)
    tiles = schedule.target.total_tiles
    labels = {name: asdict(label) for name, label in schedule.labels.items()}
    with collector_paused():
        return {
            "format": FORMAT,
            "version": VERSION,
            "target": schedule.target.to_dict(),
            "problem": schedule.problem.to_dict(),
            "cycles": int(schedule.cycles),
            "buffers": {name: str(dtype) for name, dtype in schedule.buffers.items()},
            **({"buffer_labels": labels} if labels else {}),
            "input": _by_name(schedule.input, lambda ranges: _input(ranges, tiles)),
            "steps": [_step(step, names, schedule.target.vertex_table.names) for step in schedule.steps],
            "output": _by_name(schedule.output, lambda entries: _rows(entries, names)),
            **({"any_scale": True} if schedule.any_scale else {}),
        }


def _by_name(mappings: Table | dict[str, Table], write: Callable[[Table], object]) -> object:
    """A reduction has one mapping, and a formula an object with one for each name."""
    if isinstance(mappings, dict):
        return {name: write(mapping) for name, mapping in mappings.items()}
    return write(mappings)


def _rows(table: Table, names: Names) -> list[list[Any]]:
    keys = table.dtype.names or ()
    columns = [(names[table[key]] if key in BUFFER_COLUMNS else table[key]).tolist() for key in keys]
    return list(map(list, zip(*columns, strict=True)))


def _input(ranges: Table, count: int) -> list[list[list[int]]]:
    tiles: list[list[list[int]]] = [[] for _ in range(ranges["tile"].max(initial=count - 1) + 1)]
    for tile, lo, hi in ranges.tolist():
        tiles[tile].append([lo, hi])
    return tiles


def _step(step: Exchange | Compute, names: Names, vertex_names: tuple[str, ...]) -> dict[str, Any]:
    note = {NOTE_KEYS[type(step)]: step.note} if step.note else {}
    if isinstance(step, Exchange):
        return {"kind": "exchange", **note, "transfers": _rows(step.transfers, names)}
    keys = step.vertices.dtype.names or ()
    rows = zip(step.vertices.tolist(), spec_indices(step.vertices).tolist(), strict=True)
    vertices = [_vertex(dict(zip(keys, row, strict=True)), names, vertex_names[spec]) for row, spec in rows]
    slices: list[list[Any]] = [[] for _ in range(len(step.regions))]
    for region, *place in _rows(step.slices, names):
        slices[region].append(place)
    for (vertex, dst, at, outputs), partials in zip(_rows(step.regions, names), slices, strict=True):
        vertices[vertex]["regions"].append({"dst": [dst, at], "outputs": outputs, "partials": partials})
    return {"kind": "compute", **note, "vertices": vertices}


def _vertex(row: dict[str, Any], names: Names, name: str) -> dict[str, Any]:
    kind = Kind(row["kind"])
    vertex = {"tile": row["tile"], "worker": row["worker"], "vertex": name}
    if name != kind.label:
        vertex["like"] = kind.label  # for other readers; ours takes it from the target
    for key in KEYS[kind]:
        if key in BUFFER_COLUMNS:
            vertex[key] = [names[row[key]], row[f"{key}_at"]]
        elif key == "op":
            vertex[key] = OPS[row[key]].value
        else:
            vertex[key] = [] if key == "regions" else row[key]
    if kind is Kind.STRIDED and (row["outer"], row["outer_stride"]) != (1, 0):
        vertex |= {"outer": row["outer"], "outer_stride": row["outer_stride"]}
    if kind is Kind.BROADCAST:
        vertex |= {} if row["rows"] == 1 else {"rows": row["rows"]}
        if math.isnan(row["constant"]):
            vertex["other"] = [names[row["other"]], row["other_at"]]
        else:
            vertex["constant"] = row["constant"]
    if kind is Kind.ARG and row["counts_up"]:
        vertex["first"] = row["first"]
    elif kind is Kind.ARG:
        vertex["other"] = [names[row["other"]], row["other_at"]]
    if kind in SCALING and not math.isnan(row["scale"]):
        vertex["scale"] = row["scale"]
    if kind in SCALING and row["update"]:
        vertex["update"] = True
    return vertex
