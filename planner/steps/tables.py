"""The steps of a schedule as arrays: the transfers of an exchange, and the vertices of a compute pass."""

from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from ...vertices.operations import Op

Table = NDArray[np.void]


class Kind(IntEnum):
    """The vertices that a schedule may use. In a file each has its name in lower case."""

    STRIDED = 0
    CONTINUOUS = 1
    SINGLE = 2
    REGIONS = 3
    CAST = 4
    FILL = 5

    @property
    def label(self) -> str:
        """The name in a file."""
        return self.name.lower()


OPS = tuple(Op)
"""A vertex's `op` is a place in this tuple."""


def _columns(names: str) -> list[tuple[str, type]]:
    return [(name, np.int64) for name in names.split()]


RANGE = np.dtype(_columns("tile lo hi"))
TRANSFER = np.dtype(_columns("src_tile src src_at dst_tile dst dst_at count"))
OUTPUT = np.dtype(_columns("tile buffer at lo hi"))
VERTEX = np.dtype(
    [
        *_columns(
            "tile worker kind op src src_at dst dst_at outputs partials stride outer outer_stride update"
        ),
        ("scale", np.float64),  # NaN for no scale
    ]
)
REGION = np.dtype(_columns("vertex dst dst_at outputs"))
SLICE = np.dtype(_columns("region src src_at count"))


@dataclass(frozen=True, eq=False)
class Exchange:
    """Transfers that all read memory as it was before the step."""

    transfers: Table


@dataclass(frozen=True, eq=False)
class Compute:
    """One pass: each worker runs its vertices in the order of the table.

    Columns that a kind of vertex does not have mean nothing. A regions vertex has its places and sizes in
    `regions`, whose `vertex` is a row of `vertices`, and in `slices`, whose `region` is a row of `regions`.
    Both are sorted by that column.
    """

    vertices: Table
    regions: Table = field(default_factory=lambda: np.empty(0, REGION))
    slices: Table = field(default_factory=lambda: np.empty(0, SLICE))
