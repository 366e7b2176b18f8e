"""A schedule's tables as statements of the pseudocode.

Rows that differ only in whole numbers share a `Statement`: a line with blanks, and a column for each blank.
Another vertex, operation or scale starts another statement, and mostly so does another buffer.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ...schedules.data import MappedTensor, ScheduleData
from ...schedules.steps import OPS, Compute, Kind, Table, reads_other, spec_indices
from ...support.tables import Ints
from ..runs import Columns, alike, ordinals
from ..source import input_offsets, turns
from .groups import grouped_nests
from .names import Names
from .nests import Nest, effort

# The whole-number arguments of each kind of vertex.
_COUNTS: dict[Kind, tuple[str, ...]] = {
    Kind.STRIDED: ("outputs", "partials", "stride", "outer", "outer_stride"),
    Kind.CONTINUOUS: ("outputs", "partials"),
    Kind.SINGLE: ("partials",),
    Kind.REGIONS: ("outputs", "count", "vertex", "region"),
    Kind.BROADCAST: ("outputs", "rows"),
    Kind.VECTOR: ("outputs", "rows"),
    Kind.ARG: ("partials",),
}
DEFAULTS = {"outer": 1, "outer_stride": 0, "rows": 1, "vertex": 0, "region": 0, "turn": 0}
"""Arguments that are left out where they have these values."""
_SHORT_SEND = 700  # the effort up to which no other way is tried
_MANY_SENDS = 20_000  # from which `fetch` is tried first, since loops for so many sends take long to find
_TOGETHER = 1.5  # times the effort that one table may take, to stand for several statements and their tables
_PLACES = ("sender", "src", "tile", "worker", "other", "dst", "index")  # the columns that are addresses


@dataclass(frozen=True)
class Wording:
    """How statements are written: with which names, and in which loops.

    `loops` gives the nests for some columns, of which it is told those that are addresses.
    """

    names: Names
    loops: Callable[[Columns, list[str]], list[Nest]] = grouped_nests


@dataclass(frozen=True)
class Statement:
    """A call of `function` with `arguments`, in which `{name}` is a blank, and the nests that fill those."""

    function: str
    arguments: tuple[str, ...]
    nests: list[Nest]
    remark: str = ""


def _statement(function: str, arguments: list[str], columns: Columns, wording: Wording) -> Statement:
    places = [name for name in _PLACES if name in columns]
    return Statement(function, tuple(arguments), wording.loops(columns, places))


def input_statements(schedule: ScheduleData, wording: Wording) -> Iterator[Statement]:
    """Where each input lies."""
    names = wording.names
    for number, given in enumerate(schedule.inputs):
        ranges = given.mapping
        tensor = names.inputs[number]
        buffer = names.buffers[number]
        columns = {"tile": ranges["tile"], "src": ranges["lo"], "dst": input_offsets(ranges)}
        columns["count"] = ranges["hi"] - ranges["lo"]
        arguments = [f"{tensor}[{{src}}]", f"tile[{{tile}}].{buffer}[{{dst}}]", "count={count}"]
        if len(ranges):
            yield _statement("starts_at", arguments, columns, wording)


def output_statements(schedule: ScheduleData, wording: Wording) -> Iterator[Statement]:
    """Where each result lies."""
    names = wording.names
    for result, tensor in zip(schedule.results, names.results, strict=True):
        for rows in alike(result.mapping["buffer"]):
            part = result.mapping[rows]
            buffer = names.buffers[part["buffer"][0]]
            columns = {
                "tile": part["tile"],
                "src": part["lo"],
                "dst": part["at"],
                "count": part["hi"] - part["lo"],
            }
            arguments = [f"{tensor}[{{src}}]", f"tile[{{tile}}].{buffer}[{{dst}}]", "count={count}"]
            yield _statement("ends_at", arguments, columns, wording)


def _apart_or_together(
    rows: Ints, buffers: list[Ints], write: Callable[[Ints], list[Statement]]
) -> list[Statement]:
    """Statements for each combination of buffers; or, where those need tables anyway, one for them all."""
    parts = alike(*(column[rows] for column in buffers))
    apart = [statement for part in parts for statement in write(rows[part])]
    if sum(any("«" in nest.text for nest in statement.nests) for statement in apart) < 2 or len(parts) < 2:
        return apart
    together = write(rows)
    return together if _effort(together) < _TOGETHER * _effort(apart) else apart


def _effort(statements: list[Statement]) -> float:
    return sum(effort(statement.nests) for statement in statements)


def _buffer(key: str, numbers: Ints, names: Names, columns: Columns) -> str:
    """The buffer's name; or if there are several, a choice among them by a column that this adds."""
    if not np.ptp(numbers):
        return names.buffers[int(numbers[0])]
    used, rank = np.unique(numbers, return_inverse=True)
    columns[f"{key}_buffer"] = rank
    return f"[{', '.join(names.buffers[number] for number in used)}][{{{key}_buffer}}]"


def exchange_statements(transfers: Table, schedule: ScheduleData, wording: Wording) -> list[Statement]:
    """Who sends what to whom. Raw input is named by its place in the tensor, if that is shorter."""

    def write(rows: Ints) -> list[Statement]:
        part = transfers if len(rows) == len(transfers) else transfers[rows]

        def as_sends() -> list[Statement]:
            return [sends(part, wording)]

        def as_fetches() -> list[Statement]:
            return _fetch_statements(part, schedule, wording)

        first, second = (as_sends, as_fetches) if len(part) < _MANY_SENDS else (as_fetches, as_sends)
        found = first()
        if found and _effort(found) <= _SHORT_SEND:
            return found
        return min(filter(None, [found, second()]), key=_effort)

    return _apart_or_together(np.arange(len(transfers)), [transfers["src"], transfers["dst"]], write)


def sends(transfers: Table, wording: Wording) -> Statement:
    """The transfers as calls of `send`."""
    columns = _transfer_columns(transfers)
    ends = []
    for key, tile in (("src", "sender"), ("dst", "tile")):
        buffer = _buffer(key, transfers[key], wording.names, columns)
        ends.append(f"tile[{{{tile}}}].{buffer if buffer.isidentifier() else f'of({buffer})'}[{{{key}}}]")
    return _statement("send", [*ends, "count={count}"], columns, wording)


def _fetch_statements(transfers: Table, schedule: ScheduleData, wording: Wording) -> list[Statement]:
    """The transfers as calls of `fetch`, as far as they can be. There are none unless all send one input."""
    source = int(transfers["src"][0])
    names = wording.names
    if source >= len(schedule.inputs) or np.ptp(transfers["src"]) or np.ptp(transfers["dst"]):
        return []
    if _has_copies(schedule.inputs[source]):  # a place in the tensor would not name the sender
        return []
    fetched, left = _fetches(transfers, schedule.inputs[source].mapping)
    if not len(fetched["tile"]):
        return []
    destination = f"tile[{{tile}}].{names.buffers[transfers['dst'][0]]}[{{dst}}]"
    arguments = [f"{names.inputs[source]}[{{src}}]", destination, "count={count}"]
    fetch = _statement("fetch", arguments, fetched, wording)
    return [fetch, sends(left, wording)] if len(left) else [fetch]


def _has_copies(given: MappedTensor) -> bool:
    return bool((given.mapping["hi"] - given.mapping["lo"]).sum() > given.size)


def _transfer_columns(transfers: Table) -> Columns:
    keys = {"sender": "src_tile", "src": "src_at", "tile": "dst_tile", "dst": "dst_at", "count": "count"}
    return {name: np.ascontiguousarray(transfers[key]) for name, key in keys.items()}


def _fetches(transfers: Table, ranges: Table) -> tuple[Columns, Table]:
    """Transfers from within one range of the input, joined across the ends of ranges; and the others."""
    at = input_offsets(ranges)
    size = ranges["hi"] - ranges["lo"]
    pitch = int(max((at + size).max(initial=0), transfers["src_at"].max())) + 1
    place = transfers["src_tile"] * pitch + transfers["src_at"]
    held = np.searchsorted(ranges["tile"] * pitch + at, place, "right") - 1
    inside = transfers["src_at"] - at[held]
    within = (ranges["tile"][held] == transfers["src_tile"]) & (inside + transfers["count"] <= size[held])
    order = np.flatnonzero(within)[np.lexsort((transfers["dst_at"][within], transfers["dst_tile"][within]))]
    tile, dst, count = (transfers[key][order] for key in ("dst_tile", "dst_at", "count"))
    src = (ranges["lo"][held] + inside)[order]
    goes_on = (np.diff(tile) == 0) & (np.diff(dst) == count[:-1]) & (np.diff(src) == count[:-1])
    first = np.flatnonzero(np.append(True, ~(goes_on & (inside[order][1:] == 0))))[: len(order)]
    joined = {
        "src": src[first],
        "tile": tile[first],
        "dst": dst[first],
        "count": np.add.reduceat(count, first),
    }
    return joined, transfers[~within]


def call_statements(calls: Columns, wording: Wording) -> Iterator[Statement]:
    """The vertices in these rows of `calls_of`."""
    names = wording.names
    kind = calls["kind"]
    scale = calls["scale"].view(float)
    constant = calls["constant"].view(float)
    used = {
        "src": kind != Kind.FILL,
        "other": calls["reads_other"] != 0,
        "dst": np.ones(len(kind), bool),
        "index": kind == Kind.ARG,
    }
    buffers = [np.where(used[key], calls[key], -1) for key in used]

    def write(rows: Ints) -> list[Statement]:
        first = rows[0]
        columns = {key: calls[key][rows] for key in ("tile", "worker")}
        arguments = [f'"{OPS[calls["op"][first]]}"'] if kind[first] != Kind.CAST else []
        for key in (key for key in used if used[key][first]):
            arguments.append(f"{key}={_buffer(key, calls[key][rows], names, columns)}[{{{key}}}]")
            columns[key] = calls[f"{key}_at"][rows]
        counts = _COUNTS.get(Kind(kind[first]), ("outputs",))
        if calls["counts_up"][first]:
            counts = (*counts, "first")
        for key in (*counts, "turn"):
            arguments.append(f"{key}={{{key}}}")
            columns[key] = calls[key][rows]
        numbers = {"scale": float(scale[first]), "constant": float(constant[first])}
        arguments += [f"{key}={number!r}" for key, number in numbers.items() if not np.isnan(number)]
        if calls["update"][first]:
            arguments.append("update=True")
        function = f"tile[{{tile}}].worker[{{worker}}].{names.vertices[calls['spec'][first]]}"
        return [_statement(function, arguments, columns, wording)]

    keys = (calls[key] for key in ("spec", "scale", "constant", "update", "counts_up"))
    for rows in alike(np.where(kind == Kind.CAST, 0, calls["op"]), *keys):
        yield from _apart_or_together(rows, buffers, write)


def calls_of(step: Compute, schedule: ScheduleData) -> Columns:
    """A row for each vertex, but for each slice of a regions vertex. Floats are given by their bits.

    `row` is the vertex's row in the step.
    """
    turn = turns(step, list(schedule.buffers.values()), whole_words=False)
    vertices = step.vertices
    regions = step.regions
    slices = step.slices
    listed = vertices["kind"] == Kind.REGIONS
    owner = regions["vertex"][slices["region"]]
    row = np.append(np.flatnonzero(~listed), owner)
    calls = {key: vertices[key][row].view(np.int64) for key in vertices.dtype.names or ()}
    calls["constant"][calls["kind"] != Kind.BROADCAST] = np.array(np.nan).view(np.int64)
    calls |= {"spec": spec_indices(vertices)[row], "turn": turn[row], "row": row}
    calls["reads_other"] = reads_other(vertices)[row].astype(np.int64)

    worker = vertices["tile"] * (vertices["worker"].max(initial=0) + 1) + vertices["worker"]
    of_slices = {key: slices[key] for key in ("src", "src_at", "count")}
    of_slices |= {key: regions[key][slices["region"]] for key in ("dst", "dst_at", "outputs")}
    of_slices["vertex"] = ordinals(np.where(listed, worker, -1))[owner]
    of_slices["region"] = ordinals(regions["vertex"])[slices["region"]]
    for key, column in of_slices.items():
        calls.setdefault(key, np.zeros_like(row))[len(row) - len(owner) :] = column  # slices come last
    return calls
