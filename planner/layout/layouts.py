"""An input layout in the form that the planner uses, and the layouts that are made from ranges or blocks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...vertices.counting import Count, ceil_div, round_up
from ...vertices.specs import COLUMN_BYTES
from ..problem.reduction import Reduction
from ..support.intervals import cut_every
from ..support.tables import Ints, expand, offsets, total
from .boxes import Boxes, cut, dense, levels, merged
from .ranges import Ranges, Renumbering


@dataclass(frozen=True, eq=False)
class Layout:
    """Where the input starts.

    `boxes` tile the reduction's matrix. A layout may number the outputs in its own way, to make each tile's
    consecutive; `numbering` then leads from the result's order to its own. That and `ranges` can be as long
    as the tensor, so they are made only when needed.
    """

    name: str
    spec: object  # what a plan file stores
    boxes: Boxes
    ranges: Callable[[], Ranges]
    rotate: Callable[[], Boxes] | None = None
    numbering: Callable[[], Renumbering] | None = None
    choice: object = None  # if the planner chose the layout, what prints as the text that asks for it

    @cached_property
    def upright(self) -> Boxes:
        """The boxes for work on the tiles."""
        return merged(self.boxes) if self.rotate and len(self.boxes) else self.boxes

    @cached_property
    def rotated(self) -> Boxes:
        """The same with broken rows joined to whole ones, or `upright` itself if that helps nowhere."""
        if self.rotate is None or not len(self.boxes):
            return self.upright
        if self.upright.outputs.united().size.sum() == self.upright.width.sum():  # no output is in two boxes
            return self.upright
        boxes = merged(self.rotate().replace(buffer=self.boxes.buffer[0]))
        return boxes if boxes.width.sum() < self.upright.width.sum() else self.upright

    def in_buffer(self, buffer: Count) -> "Layout":
        """The same layout in another buffer, or with each of its boxes in the one given for it."""
        if np.all(self.boxes.buffer == buffer):
            return self
        return replace(self, boxes=self.boxes.replace(buffer=buffer))

    def in_whole_words(self, word: int) -> bool:
        """Whether it is a list of ranges in which every word of memory is a word of the flattened tensor."""
        if self.rotate is None:
            return False
        ranges = self.ranges().joined()
        return not ((ranges.lo % word).any() or (offsets(ranges.tile, ranges.size) % word).any())

    def elements(self, tiles: int) -> Ints:
        """Input elements on each tile."""
        return total(self.boxes.tile, self.boxes.width * self.boxes.depth, tiles)


def from_ranges(name: str, spec: object, reduction: Reduction, ranges: Ranges) -> Layout:
    """The layout in which each tile has its `ranges` end to end."""
    boxes = cut(reduction, ranges) if len(ranges) else Boxes.of(0)
    return Layout(name, spec, boxes, lambda: ranges, lambda: cut(reduction, ranges, rotate=True))


def flat_indices(index: Ints, shape: Sequence[int], axes: Sequence[int]) -> Ints:
    """Where in a tensor of `shape` the elements lie that `index` counts along `axes`, other axes being 0."""
    flat = np.zeros_like(index)
    stride = 1
    for axis in reversed(range(len(shape))):
        if axis in axes:
            index, along = divmod(index, shape[axis])
            flat += along * stride
        stride *= shape[axis]
    return flat


def from_blocks(
    name: str, reduction: Reduction, outputs: Ranges, row: Ints, rows: Ints, panel: int, turned: bool
) -> Layout:
    """The layout in which each of `outputs` has `rows` rows from `row` on, in panels of `panel` columns.

    Columns that fill no panel make a narrower one, or if `turned` one each.
    """
    panels, rest = divmod(outputs.size, panel)
    at, count = offsets(outputs.tile, outputs.size * rows), len(outputs)
    done = panels * panel
    whole = dense(count, (1, 1, panels, rows, panel), tile=outputs.tile, at=at, out=outputs.lo, row=row)
    last = dense(
        count,
        (1, 1, rest, rows, 1) if turned else (1, 1, 1, rows, rest),
        tile=outputs.tile,
        at=at + done * rows,
        out=outputs.lo + done,
        row=row,
    )
    boxes = Boxes.concat([whole[panels > 0], last[rest > 0]])
    boxes = boxes[np.lexsort((boxes.at, boxes.tile))]
    return Layout(name, "free", boxes, lambda: _element_ranges(reduction, boxes))


def regular_blocks(
    reduction: Reduction, tiles: Ints, rows: int, width: int, panel: int, turned: bool
) -> Layout:
    """The layout that cuts the matrix into blocks of `rows` by `width`, one on each of `tiles`."""
    depth, outputs = reduction.depth, reduction.sets
    bands, pieces = ceil_div(depth, rows), ceil_div(outputs, width)
    piece, band = divmod(np.arange(bands * pieces), bands)
    hi = np.minimum(piece * width + width, outputs)
    blocks = Ranges.of(len(piece), tile=tiles[: len(piece)], lo=piece * width, hi=hi)
    order = "" if width == 1 else ", row by row" if panel >= width else f", in panels {panel} wide"
    name = f"free: each tile has {rows} inputs of {width} output{'s' * (width > 1)}{order}"
    return from_blocks(
        name, reduction, blocks, band * rows, np.minimum(rows, depth - band * rows), panel, turned
    )


def split_partials(name: str, reduction: Reduction, tiles: int) -> Layout:
    """The layout that gives each partial an equal share of the tiles, and spreads it evenly over them."""
    share, outputs = tiles // reduction.depth, reduction.sets
    # The tiles that hold the same outputs can then divide them evenly, on whole columns.
    width = round_up(ceil_div(outputs, share), COLUMN_BYTES // reduction.dtype.size * reduction.depth)
    pieces = ceil_div(outputs, width)
    row, piece = divmod(np.arange(reduction.depth * pieces), pieces)
    hi = np.minimum(piece * width + width, outputs)
    held = Ranges.of(len(row), tile=row * share + piece, lo=piece * width, hi=hi)
    return replace(from_blocks(name, reduction, held, row, np.ones_like(row), width, False), spec=name)


def innermost_run(reduction: Reduction) -> tuple[int, int]:
    """How many rows and columns of the matrix lie next to each other in the tensor. One of the two is 1."""
    *_, rows, columns = levels(reduction.shape, [n in reduction.axes for n in range(len(reduction.shape))])
    return (rows, 1) if columns == 1 else (1, columns)


def _element_ranges(reduction: Reduction, boxes: Boxes) -> Ranges:
    """The ranges of dense, simple boxes that keep the reduction's own order of rows and outputs."""
    kept = [axis for axis in range(len(reduction.shape)) if axis not in reduction.axes]
    run_rows, run_columns = innermost_run(reduction)
    parts = []
    sizes = np.cumsum(boxes.width * boxes.depth)
    for batch in np.split(np.arange(len(boxes)), np.flatnonzero(np.diff(sizes >> 20)) + 1):
        # Memory is a series of lines: the rows of each plane, or whole planes where those are one column.
        some = boxes[batch]
        box, nth = expand(some.a * np.where(some.b == 1, 1, some.r))
        upright, b, r = some.b[box] == 1, some.b[box], some.r[box]
        row = some.row[box] + np.where(upright, 0, nth % r)
        column = some.out[box] + np.where(upright, nth, nth // r * b)
        first = np.where(upright, row, column)
        line, lo, hi = cut_every(
            first, first + np.where(upright, r, b), np.where(upright, run_rows, run_columns)
        )
        flat = flat_indices(np.where(upright[line], lo, row[line]), reduction.shape, reduction.axes)
        flat += flat_indices(np.where(upright[line], column[line], lo), reduction.shape, kept)
        parts.append(Ranges.of(len(flat), tile=some.tile[box[line]], lo=flat, hi=flat + hi - lo).joined())
    return Ranges.concat(parts).joined()
