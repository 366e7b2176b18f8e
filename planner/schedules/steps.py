"""The steps of a schedule as arrays: the transfers of an exchange, and the vertices of a compute pass."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from ...vertices.operations import Op
from ...vertices.specs import ElementOp as ElementOp, Kind as Kind, VertexOp

Table = NDArray[np.void]

OPS: tuple[VertexOp, ...] = (*Op, *ElementOp)
"""A vertex's `op` is a place in this tuple."""


def _columns(names: str) -> list[tuple[str, type]]:
    return [(name, np.int64) for name in names.split()]


RANGE = np.dtype(_columns("tile lo hi"))
TRANSFER = np.dtype(_columns("src_tile src src_at dst_tile dst dst_at count"))
OUTPUT = np.dtype(_columns("tile buffer at lo hi"))
ARG_COLUMNS = ("index", "index_at", "first", "counts_up")
"""The columns that only an arg vertex has. If it `counts_up` from `first`, it does not read `other`."""
VERTEX = np.dtype(
    [
        *_columns(
            "tile worker kind op src src_at dst dst_at outputs partials stride outer outer_stride update"
        ),
        ("scale", np.float64),  # NaN for no scale
        *_columns("spec other other_at rows"),
        ("constant", np.float64),  # NaN for a broadcast whose scalars are in `other`
        *((name, np.int64) for name in ARG_COLUMNS),
    ]
)
REGION = np.dtype(_columns("vertex dst dst_at outputs"))
SLICE = np.dtype(_columns("region src src_at count"))


def blank_vertices(count: int) -> Table:
    """A table of vertices to fill in: no scale, no constant, and 1 for every count but `outputs`."""
    vertices = np.zeros(count, VERTEX)
    vertices["scale"] = vertices["constant"] = np.nan
    vertices["partials"] = vertices["outer"] = vertices["rows"] = 1
    return vertices


def spec_indices(vertices: Table) -> NDArray[np.int64]:
    """Each vertex's row in the vertex table of the schedule's target."""
    return np.where(vertices["spec"] > 0, vertices["spec"], vertices["kind"])


def reads_other(vertices: Table) -> NDArray[np.bool_]:
    """Which vertices read `other`: a second operand, a scalar for each row, a vector, or indices."""
    kind = vertices["kind"]
    scalars = (kind == Kind.BROADCAST) & np.isnan(vertices["constant"])
    indices = (kind == Kind.ARG) & (vertices["counts_up"] == 0)
    return np.asarray((kind == Kind.BINARY) | (kind == Kind.VECTOR) | scalars | indices)


@dataclass(frozen=True, eq=False)
class Exchange:
    """Transfers that all read memory as it was before the step. The `note` says what they carry."""

    transfers: Table
    note: str = ""


@dataclass(frozen=True, eq=False)
class Compute:
    """One pass: each worker runs its vertices in the order of the table.

    `kind` says how a vertex reads, and `spec` which row of the target's vertex table it is; 0 there stands
    for PopLibs' vertex of the kind. A broadcast and a vector read and write `rows` runs of `outputs`
    elements.

    Columns that a kind of vertex does not have mean nothing. A regions vertex has its places and sizes in
    `regions`, whose `vertex` is a row of `vertices`, and in `slices`, whose `region` is a row of `regions`.
    Both are sorted by that column. The `note` says what the pass computes.
    """

    vertices: Table
    regions: Table = field(default_factory=lambda: np.empty(0, REGION))
    slices: Table = field(default_factory=lambda: np.empty(0, SLICE))
    note: str = ""
