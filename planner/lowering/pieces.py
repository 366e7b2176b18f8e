"""Cuts the columns of a partial matrix into the pieces of a stage, and says where each piece must go."""

from dataclasses import dataclass, replace

import numpy as np

from ...model.target import Target
from ...vertices.counting import round_up
from ..layout.ranges import Ranges, Renumbering
from ..support.intervals import cut_every, overlaps
from ..support.tables import Ints, highest, least_of_each, offsets, total
from .decisions import StageDecision, UnsuitedError
from .partials import PartialMatrix, Slots, stack_rows
from .placement import by_chip, chips_holding, home_chips

SPAN = 1 << 36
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


def pieces_of(matrix: PartialMatrix, stage: StageDecision, wanted: Ranges, target: Target) -> Pieces:
    """The pieces of the stage. `wanted` has the columns that each tile must end with, in whole words."""
    fabric, across = target.fabric, 1 if matrix.down else matrix.word
    width, end = round_up(stage.width, across), round_up(matrix.columns, across)
    if stage.direct:
        owners, piece = np.unique(wanted.tile, return_inverse=True)
        slots = Slots.of(len(piece), piece=piece, lo=wanted.lo, hi=wanted.hi, at=offsets(piece, wanted.size))
        return Pieces(matrix, slots, _numbering(slots, matrix), owners // target.tiles, owners)

    held = held_by_chips(matrix, target) if target.chips > 1 else Ranges.of(1, hi=end)
    whole = held if stage.on_chip else by_chip(wanted, fabric) if stage.per_chip else Ranges.of(1, hi=end)
    run, lo, hi = cut_every(0 * whole.lo, whole.size, width)
    slots = Slots.of(len(run), piece=np.arange(len(run)), lo=whole.lo[run] + lo, hi=whole.lo[run] + hi)
    chip, numbering = whole.tile[run], _numbering(slots, matrix)
    if target.chips > 1 and stage.on_chip:  # give each chip a stretch of columns of its own
        slots = slots.replace(lo=slots.lo + chip * end, hi=slots.hi + chip * end)
        matrix = _apart(matrix, held, end, target)
    elif target.chips > 1 and not stage.per_chip:
        chip = home_chips(fabric, chips_holding(held, slots.lo, slots.hi), stage.spread)
    return Pieces(
        matrix, slots, numbering, chip, _holders(matrix, slots, chip, target) if stage.own_row else None
    )


def held_by_chips(matrix: PartialMatrix, target: Target) -> Ranges:
    """The columns that each chip has partials of, in whole words."""
    held = matrix.boxes.outputs
    return by_chip(held.replace(hi=round_up(held.hi, 1 if matrix.down else matrix.word)), target.fabric)


def rows_on_chips(matrix: PartialMatrix, held: Ranges, target: Target) -> Ints | None:
    """Each box's row among those of its own chip, or `None` for raw input that a chip has no rectangle of."""
    boxes, chip = matrix.boxes, matrix.boxes.tile // target.tiles
    run = np.searchsorted(held.keyed()[0], boxes.outputs.replace(tile=chip).keyed()[0], "right") - 1
    if not matrix.raw:
        return stack_rows(*boxes.outputs.replace(tile=chip).keyed())
    row = boxes.row - boxes.row[least_of_each(run, boxes.row)][run]
    width = round_up(boxes.width, matrix.word)
    filled = (
        total(run, width * boxes.depth, len(held)) == highest(run, row + boxes.depth, len(held)) * held.size
    )
    return row if filled.all() and not matrix.down else None


def _apart(matrix: PartialMatrix, held: Ranges, stretch: int, target: Target) -> PartialMatrix:
    boxes, row = matrix.boxes, rows_on_chips(matrix, held, target)
    if row is None:
        raise UnsuitedError("raw input cannot stay on its chips, since they share rows; set keep to 1")
    boxes = boxes.replace(out=boxes.out + boxes.tile // target.tiles * stretch, row=row)
    return replace(matrix, boxes=boxes, depth=int((row + boxes.depth).max()), columns=target.chips * stretch)


def _numbering(slots: Slots, matrix: PartialMatrix) -> Renumbering:
    return Renumbering(
        slots.lo, slots.piece * SPAN + slots.at, np.minimum(slots.hi, matrix.columns) - slots.lo
    )


def _holders(matrix: PartialMatrix, slots: Slots, chip: Ints, target: Target) -> Ints:
    """For each piece a tile of its chip that holds partials of it. Neighbouring pieces get different ones."""
    boxes = matrix.boxes
    piece, box = overlaps(slots.lo, slots.lo + 1, boxes.out, boxes.out + boxes.width)
    abroad = boxes.tile[box] // target.tiles != chip[piece]
    turn = (boxes.row[box] - piece) % matrix.depth
    return boxes.tile[box[least_of_each(piece, abroad, turn)]]
