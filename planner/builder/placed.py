"""A value in its place: which numbers lie where."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

from ...vertices.dtypes import DType
from ..layout.boxes import Boxes
from ..layout.ranges import Ranges, Renumbering


@dataclass(frozen=True, eq=False)
class Placed:
    """Numbers of one type, as boxes of a matrix that has a column for each set that is reduced together.

    Raw input has a row for each element of a set, partials have a row for each partial, and a finished
    result has a single row. Several tiles may hold the same box. `numberings` lead, one after another, from
    the sets to the columns. Without any, the two have the same numbers.
    """

    dtype: DType
    boxes: Boxes
    numberings: tuple[Renumbering, ...] = ()

    @classmethod
    def of_runs(cls, dtype: DType, runs: Ranges, numberings: tuple[Renumbering, ...] = ()) -> Self:
        """A value of a single row that lies in these runs of memory."""

        def boxes() -> Boxes:
            size = runs.size
            places = {"tile": runs.tile, "buffer": runs.buffer, "at": runs.at}
            return Boxes.of(len(runs), **places, out=runs.lo, b=size, sa=size, sr=size)

        value = cls(dtype, Boxes.deferred(boxes, tile=runs.tile), numberings)
        vars(value)["runs"] = runs
        return value

    @cached_property
    def runs(self) -> Ranges:
        """The runs of memory of a value of a single row, with their columns."""
        return self.boxes.runs()

    def with_runs(self, more: Ranges) -> Self:
        """A value of a single row that also lies in `more`."""
        return self.of_runs(self.dtype, Ranges.concat([self.runs, more]), self.numberings)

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
