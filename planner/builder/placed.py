"""A value in its place: which numbers lie where."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from ...vertices.dtypes import DType
from ..layout.boxes import Boxes
from ..layout.ranges import Numberings, Ranges
from ..support.tables import Ints


@dataclass(frozen=True, eq=False)
class Placed:
    """Numbers of one type, as boxes of a matrix that has a column for each set that is reduced together.

    Raw input has a row for each element of a set, partials have a row for each partial, and a finished
    result has a single row. Several tiles may hold the same box. `numberings` lead, one after another, from
    the sets to the columns. Without any, the two have the same numbers.
    """

    dtype: DType
    boxes: Boxes
    numberings: Numberings = ()

    @classmethod
    def of_runs(cls, dtype: DType, runs: Ranges, numberings: Numberings = ()) -> Self:
        """A value of a single row that lies in these runs of memory."""

        def boxes() -> Boxes:
            size = runs.size
            places = {"tile": runs.tile, "buffer": runs.buffer, "at": runs.at}
            return Boxes.of(len(runs), **places, out=runs.lo, b=size, sa=size, sr=size)

        value = cls(dtype, Boxes.later(len(runs), boxes), numberings)
        vars(value)["runs"] = runs
        return value

    @cached_property
    def runs(self) -> Ranges:
        """The runs of memory of a value of a single row, with their columns."""
        return self.boxes.runs()

    @cached_property
    def extents(self) -> Ranges:
        """The stretch of memory that each box spans. Each plane of a box must be one run."""
        boxes = self.boxes
        size = (boxes.p * boxes.q * boxes.a - 1) * boxes.sa + boxes.r * boxes.b
        return Ranges.of(len(boxes), tile=boxes.tile, hi=size, buffer=boxes.buffer, at=boxes.at)

    def in_boxes(self, boxes: Boxes, dtype: DType) -> Self:
        """A value whose numbers lie in other boxes of the same shapes."""
        return replace(self, dtype=dtype, boxes=boxes)

    def stored(self, dtype: DType, buffer: int, at: Ints) -> Self:
        """A value of the same form, with each of its `extents` in another place."""
        return self.in_boxes(self.boxes.replace(buffer=buffer, at=at), dtype)

    def renumbered(self, numberings: Numberings) -> "Placed":
        """A value of a single row, with its columns as these `numberings` give them."""
        own, shared = self.numberings, 0
        while shared < min(len(own), len(numberings)) and own[shared] is numberings[shared]:
            shared += 1
        runs = self.runs
        for numbering in reversed(own[shared:]):
            runs = numbering.backward(runs)
        for numbering in numberings[shared:]:
            runs = numbering.forward(runs)
        return Placed.of_runs(self.dtype, runs, numberings)

    def with_runs(self, more: Ranges) -> Self:
        """A value of a single row that also lies in `more`."""
        runs = Ranges(self.runs.data)  # listed now, so that no long chain of deferred tables can grow
        both = Ranges.later(len(runs) + len(more), lambda: Ranges.concat([runs, more]))
        return self.of_runs(self.dtype, both, self.numberings)

    def as_columns(self, sets: Ranges) -> Ranges:
        """The columns of those `sets` that the value has."""
        for numbering in self.numberings:
            sets = numbering.forward(sets)
        return sets

    def as_sets(self, columns: Ranges) -> Ranges:
        """The sets that `columns` stand for. Padding drops out."""
        for numbering in reversed(self.numberings):
            columns = numbering.backward(columns)
        return columns
