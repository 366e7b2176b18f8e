"""Follows values backwards through one step of a schedule, to the values that they are made from."""

import numpy as np

from ..schedules.steps import Compute, Exchange, Kind, Table
from ..support.intervals import overlaps
from ..support.tables import Column, Ints, Rows, expand, ints, least_of_each

MOST_ROWS = 3_000_000
"""Transfers, vertices and slices of a schedule that is traced; also values followed at one time."""


class TooLargeError(ValueError):
    """Tracing would take more than `MOST_ROWS` rows."""


class Values(Rows):
    """Values that the output is made of, with `count` elements each.

    Only entries for the input buffer, where tracing ends, stand for more than one element.
    """

    tile = Column()
    buffer = Column()
    at = Column()
    count = Column(1)


def _writers(values: Values, tile: Ints, buffer: Ints, at: Ints, size: Ints) -> tuple[Ints, Ints, Ints]:
    """Which values lie in these ranges, the last range that each lies in, and how far into it."""
    some = np.flatnonzero(size)
    if not len(some) or not len(values):
        return ints([]), ints([]), ints([])
    buffers = max(buffer.max(), values.buffer.max()) + 1
    span = max((at + size).max(), values.at.max()) + 1
    begin = ((tile * buffers + buffer) * span + at)[some]
    address = (values.tile * buffers + values.buffer) * span + values.at
    row, value = overlaps(begin, begin + size[some], address, address + 1)
    last = least_of_each(value, -row)  # a worker may fill a row with the identity, and then write over it
    return value[last], some[row[last]], address[value[last]] - begin[row[last]]


def before_exchange(step: Exchange, values: Values) -> tuple[Values, Ints] | None:
    """Where the values were before the step, and the index of each; or `None` if it moves none of them."""
    moves = step.transfers
    found, row, into = _writers(values, moves["dst_tile"], moves["dst"], moves["dst_at"], moves["count"])
    if not len(found):
        return None
    tile, buffer, at = values.tile.copy(), values.buffer.copy(), values.at.copy()
    tile[found], buffer[found] = moves["src_tile"][row], moves["src"][row]
    at[found] = moves["src_at"][row] + into
    return values.replace(tile=tile, buffer=buffer, at=at), np.arange(len(values))


def before_pass(step: Compute, values: Values, whole_runs: bool) -> tuple[Values, Ints] | None:
    """The values that the pass leaves alone or reads, and the index of the value that each becomes.

    The result is `None` if the pass writes none of the values. With `whole_runs`, a run of the input is one
    entry. That is right if no input is read twice.
    """
    vertices, regions = _without_arg(step.vertices), step.regions
    kind = vertices["kind"]
    size = np.select(
        [kind == Kind.REGIONS, kind == Kind.SINGLE, np.isin(kind, (Kind.BROADCAST, Kind.VECTOR))],
        [0, 1, vertices["outputs"] * vertices["rows"]],
        vertices["outputs"],
    )
    dst, dst_at = (np.append(vertices[name], regions[name]) for name in ("dst", "dst_at"))
    tile = np.append(vertices["tile"], vertices["tile"][regions["vertex"]])
    found, row, into = _writers(values, tile, dst, dst_at, np.append(size, regions["outputs"]))
    if not len(found):
        return None
    plain = row < len(vertices)
    owner, buffer, first, length, stride = np.hstack(
        [
            _vertex_reads(vertices[row[plain]], found[plain], into[plain]),
            _region_reads(step, row[~plain] - len(vertices), found[~plain], into[~plain]),
        ]
    )
    entries = np.where((buffer == 0) & whole_runs, 1, length)
    require_few(int(entries.sum()))
    run, nth = expand(entries)
    read = values[owner[run]].replace(
        buffer=buffer[run], at=first[run] + nth * stride[run], count=(length // entries)[run]
    )
    kept = np.delete(np.arange(len(values)), found)
    return Values.concat([values[kept], read]), np.append(kept, owner[run])


def _without_arg(vertices: Table) -> Table:
    """The vertices with each arg vertex as two that reduce its run, to the extreme and to its index."""
    is_arg = vertices["kind"] == Kind.ARG
    vertices = vertices.copy()
    vertices["kind"][is_arg] = Kind.SINGLE
    indices = vertices[is_arg]
    indices["dst"] = indices["index"]
    indices["dst_at"] = indices["index_at"]
    return np.concatenate([vertices, indices])


def _vertex_reads(vertices: Table, owner: Ints, into: Ints) -> Ints:
    """What each vertex reads for its output `into`: rows of owner, buffer, first element, length, stride."""
    kind, ones = vertices["kind"], np.ones(len(vertices), np.int64)
    strided, in_runs = kind == Kind.STRIDED, np.isin(kind, (Kind.CONTINUOUS, Kind.SINGLE))
    length = np.where(strided | in_runs, vertices["partials"], 1)
    first = vertices["src_at"] + into * np.where(in_runs, length, 1)
    reads = np.stack([owner, vertices["src"], first, length, np.where(strided, vertices["stride"], 1)])
    which, turn = expand(np.where(strided, vertices["outer"], kind != Kind.FILL))
    reads = reads[:, which]
    reads[2] += turn * vertices["outer_stride"][which]

    scalars = (kind == Kind.BROADCAST) & np.isnan(vertices["constant"])
    row, column = np.divmod(into, np.maximum(vertices["outputs"], 1))
    other_at = vertices["other_at"] + np.select([scalars, kind == Kind.VECTOR], [row, column], into)
    others = np.stack([owner, vertices["other"], other_at, ones, ones])
    return np.hstack([reads, others[:, scalars | np.isin(kind, (Kind.BINARY, Kind.VECTOR))]])


def _region_reads(step: Compute, region: Ints, owner: Ints, into: Ints) -> Ints:
    """The same for regions, with a run in each of their slices."""
    begin, end = (np.searchsorted(step.slices["region"], region, side) for side in ("left", "right"))
    which, nth = expand(end - begin)
    slices, width = step.slices[begin[which] + nth], step.regions["outputs"][region[which]]
    first = slices["src_at"] + into[which]
    return np.stack([owner[which], slices["src"], first, slices["count"] // width, width])


def require_few(rows: int) -> None:
    """Raises `TooLargeError` for more than `MOST_ROWS` rows."""
    if rows > MOST_ROWS:
        raise TooLargeError(f"it would take {rows:,} table rows to trace, over the limit of {MOST_ROWS:,}")
