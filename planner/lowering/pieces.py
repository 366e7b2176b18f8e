"""Cuts the columns of a partial matrix into the pieces of a stage, and says where each piece must go."""

from dataclasses import dataclass, replace

import numpy as np

from ...model.target import Target
from ...vertices.counting import round_up
from ..layout.problem import Problem
from ..layout.ranges import Ranges, Renumbering
from ..support.intervals import cut_every, overlaps
from ..support.tables import Ints, highest, least_of_each, offsets, total
from .partials import PartialMatrix, Slots, stack_rows
from .placement import by_chip, chips_holding, home_chips
from .stage_decision import Site, StageDecision
from .unsuited import UnsuitedError

PIECE_STRIDE = 1 << 36
"""More columns than a piece can have. A task's outputs are numbered from its piece times this."""


@dataclass(frozen=True, eq=False)
class Pieces:
    """The `slots` of `matrix` that make up each piece, and its `chip`, or even its `tile`.

    `numbering` leads from the columns of the stage's own matrix to the outputs of the tasks.
    """

    matrix: PartialMatrix
    slots: Slots
    numbering: Renumbering
    chip: Ints
    tile: Ints | None = None


def pieces_of(matrix: PartialMatrix, stage: StageDecision, wanted: Ranges, problem: Problem) -> Pieces:
    """The pieces of the stage. `wanted` has the columns that each tile must end with, in whole words."""
    target = problem.target
    if stage.ending.direct:
        return _as_wanted(matrix, wanted, target)
    width = round_up(stage.width, _column_grain(matrix))
    if stage.site is Site.PER_CHIP:
        pieces = _cut(matrix, by_chip(wanted, target.fabric), width)
    elif target.chips == 1:
        pieces = _cut(matrix, Ranges.of(1, hi=_padded_columns(matrix)), width)
    elif stage.site is Site.ON_CHIP:
        pieces = _on_each_chip(matrix, width, target)
    else:
        pieces = _across_chips(matrix, width, stage.spread, target)
    if stage.ending.local_rows:
        tile = _tiles_with_a_row(pieces, target)
        return replace(pieces, tile=_one_each(tile, problem.tiles) if target.chips == 1 else tile)
    return pieces


def _column_grain(matrix: PartialMatrix) -> int:
    """Pieces begin and end on multiples of this, since only whole words travel."""
    return 1 if matrix.down else matrix.word


def _padded_columns(matrix: PartialMatrix) -> int:
    return int(round_up(matrix.columns, _column_grain(matrix)))


def _as_wanted(matrix: PartialMatrix, wanted: Ranges, target: Target) -> Pieces:
    """A piece for each tile that wants results, of all the columns that it wants."""
    tiles, piece = np.unique(wanted.tile, return_inverse=True)
    slots = Slots.of(len(piece), piece=piece, lo=wanted.lo, hi=wanted.hi, at=offsets(piece, wanted.size))
    return Pieces(matrix, slots, _numbering(slots, matrix), tiles // target.tiles, tiles)


def _cut(matrix: PartialMatrix, columns: Ranges, width: int) -> Pieces:
    """Each chip's `columns`, as `by_chip` lists them, in pieces of `width` for that chip."""
    run, lo, hi = cut_every(np.zeros_like(columns.lo), columns.size, width)
    slots = Slots.of(len(run), piece=np.arange(len(run)), lo=columns.lo[run] + lo, hi=columns.lo[run] + hi)
    return Pieces(matrix, slots, _numbering(slots, matrix), columns.tile[run])


def _across_chips(matrix: PartialMatrix, width: int, spread: int, target: Target) -> Pieces:
    """The whole matrix in pieces, each for one of the chips that hold its partials."""
    pieces = _cut(matrix, Ranges.of(1, hi=_padded_columns(matrix)), width)
    holders = chips_holding(held_by_chips(matrix, target), pieces.slots.lo, pieces.slots.hi)
    return replace(pieces, chip=home_chips(target.fabric, holders, spread))


def _on_each_chip(matrix: PartialMatrix, width: int, target: Target) -> Pieces:
    """Each chip's own partials in pieces. They are set side by side, so that no task has two chips' rows:

    chip 0   a a a a     ->     a a a a b b b b
    chip 1   b b b b
    """
    columns = held_by_chips(matrix, target)
    row = rows_on_chips(matrix, columns, target)
    if row is None:
        raise UnsuitedError("raw input cannot stay on its chips, since they share rows; start in place")
    pieces = _cut(matrix, columns, width)
    stretch = _padded_columns(matrix)
    boxes = matrix.boxes.replace(out=matrix.boxes.out + matrix.boxes.tile // target.tiles * stretch, row=row)
    apart = replace(matrix, boxes=boxes, depth=int((row + boxes.depth).max()), columns=target.chips * stretch)
    shift = pieces.chip * stretch
    slots = pieces.slots.replace(lo=pieces.slots.lo + shift, hi=pieces.slots.hi + shift)
    return replace(pieces, matrix=apart, slots=slots)


def held_by_chips(matrix: PartialMatrix, target: Target) -> Ranges:
    """The columns that each chip has partials of, in whole words."""
    columns = matrix.boxes.outputs
    return by_chip(columns.replace(hi=round_up(columns.hi, _column_grain(matrix))), target.fabric)


def shares_outputs(matrix: PartialMatrix, target: Target) -> bool:
    """Whether some column has partials on several chips."""
    columns = held_by_chips(matrix, target)
    return bool(columns.without_repeats().size.sum() < columns.size.sum())


def rows_on_chips(matrix: PartialMatrix, columns: Ranges, target: Target) -> Ints | None:
    """Each box's row among those of its own chip. `columns` comes from `held_by_chips`.

    Raw input keeps the order of its rows. So it gets `None` unless each chip holds whole rectangles of it.
    """
    boxes = matrix.boxes
    lo, hi = boxes.outputs.replace(tile=boxes.tile // target.tiles).keyed()
    if not matrix.raw:
        return stack_rows(lo, hi)
    if matrix.down:
        return None
    run = np.searchsorted(columns.keyed()[0], lo, "right") - 1
    row = boxes.row - boxes.row[least_of_each(run, boxes.row)][run]
    cells = total(run, round_up(boxes.width, matrix.word) * boxes.depth, len(columns))
    rectangles = highest(run, row + boxes.depth, len(columns)) * columns.size
    return row if (cells == rectangles).all() else None


def _numbering(slots: Slots, matrix: PartialMatrix) -> Renumbering:
    return Renumbering(
        slots.lo, slots.piece * PIECE_STRIDE + slots.at, np.minimum(slots.hi, matrix.columns) - slots.lo
    )


def _tiles_with_a_row(pieces: Pieces, target: Target) -> Ints:
    """For each piece, a tile that holds a row of it, on its chip if there is one. The rows take turns."""
    matrix, slots, boxes = pieces.matrix, pieces.slots, pieces.matrix.boxes
    piece, box = overlaps(slots.lo, slots.lo + 1, boxes.out, boxes.out + boxes.width)
    abroad = boxes.tile[box] // target.tiles != pieces.chip[piece]
    turn = (boxes.row[box] - piece) % matrix.depth
    return boxes.tile[box[least_of_each(piece, abroad, turn)]]


def _one_each(tile: Ints, pool: Ints) -> Ints:
    """The pieces' tiles, with a tile's further pieces moved to idle ones of `pool`, while those last."""
    further = np.flatnonzero(offsets(tile, np.ones_like(tile)))
    idle = np.setdiff1d(pool, tile)[: len(further)]
    moved = tile.copy()
    moved[further[: len(idle)]] = idle
    return moved
