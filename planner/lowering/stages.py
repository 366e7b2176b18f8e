"""Lowers one stage of one group of outputs: its exchange, its passes, and what those leave."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ...model.target import Target
from ...vertices.counting import round_up
from ...vertices.dtypes import DType
from ..builder.builder import Builder
from ..builder.exchanges import ExchangeLoad
from ..kernels.specs import per_double_word
from ..kernels.tiles import KernelOptions
from ..layout.boxes import Boxes
from ..layout.ranges import Ranges, Renumbering
from ..support.tables import Ints
from .gathers import Gathered, Storage, gather
from .partials import PartialMatrix, hold
from .pieces import PIECE_STRIDE, Pieces
from .reducing import reduce
from .stage_decision import StageDecision

Placer = Callable[[Ints, Ints], Ints]
"""Gives each task a tile, from its chip and its bytes."""


@dataclass(frozen=True, eq=False)
class Arrival:
    """What the exchange of a stage has brought to its tasks, which are still to reduce it."""

    pieces: Pieces
    stage: StageDecision
    last: bool
    gathered: Gathered


def gathered(
    pieces: Pieces, stage: StageDecision, last: bool, place: Placer, buffers: list[DType], target: Target
) -> Gathered:
    """The exchange of the stage on these pieces. The `last` one takes all rows."""
    matrix = pieces.matrix

    def tiles(piece: Ints, size: Ints) -> Ints:
        return place(pieces.chip[piece], size) if pieces.tile is None else pieces.tile[piece]

    got = gather(matrix, pieces.slots, _storage(pieces, stage, last), tiles, buffers, target)
    width = min(got.load.width, int((pieces.numbering.old + pieces.numbering.size).max()))
    load = replace(got.load, action=_action(matrix, stage, last, got.load, target), width=width)
    if matrix.lanes and matrix.folded:
        laps = matrix.lanes.laps
        load = replace(load, factor=load.factor * laps, width=matrix.lanes.period // laps)
    return replace(got, load=load)


def _storage(pieces: Pieces, stage: StageDecision, last: bool) -> Storage:
    """How the stage's tasks store their rows, with the decision's sizes rounded up to whole words."""
    matrix, slots = pieces.matrix, pieces.slots
    rows = matrix.depth if last else stage.factor
    grain = per_double_word(matrix.dtype) if stage.padded else matrix.word
    reads_own_row = stage.ending.local_rows > 0
    if matrix.down:  # its words run down the columns, so it arrives transposed
        return Storage(round_up(rows, matrix.word), 1, 1, grain, reads_own_row)
    widest = int(slots.end.max())
    panel = widest if stage.panel >= stage.width else min(round_up(stage.panel, matrix.word), widest)
    transposed = panel == 1 and widest > 1
    pitch = round_up(panel, grain) if stage.padded and not transposed else panel
    return Storage(rows, panel, pitch, grain, reads_own_row)


def reduced(builder: Builder, arrival: Arrival) -> tuple[Builder, Boxes, Ranges]:
    """Adds the kernels of a stage. Returns the partials, in the matrix's columns, and the results."""
    pieces, stage, got = arrival.pieces, arrival.stage, arrival.gathered
    matrix, numbering = pieces.matrix, pieces.numbering
    boxes = got.boxes.replace(out=got.piece * PIECE_STRIDE)
    if matrix.lanes and matrix.folded:
        if stage.padded and matrix.lanes.period % per_double_word(matrix.dtype):
            # Padding lies between the rows, so they are merged before their laps are.
            builder, boxes, _ = reduce(builder, matrix.spec.unfinished.in_one_piece, boxes, False)
        boxes = matrix.lanes.laps_as_rows(boxes)
        runs = matrix.lanes[pieces.slots.piece]
        numbering = Renumbering(runs.first, pieces.slots.piece * PIECE_STRIDE, runs.outputs)
    # Results that stay where they are made need not be whole words.
    spec = matrix.spec.scattered if stage.ending.direct else matrix.spec
    options = KernelOptions(stage.keep, extra=got.own)
    builder, partials, results = reduce(builder, spec, boxes, arrival.last, options)
    finished = matrix.as_sets(numbering.backward(results.runs())) if arrival.last else Ranges.of(0)
    return builder, _trimmed(partials, numbering), finished


def held(builder: Builder, matrix: PartialMatrix, partials: Boxes) -> tuple[Builder, PartialMatrix]:
    """The matrix of the partials that a stage leaves of `matrix`, after any pass that puts them on words."""
    if matrix.lanes and not matrix.folded:
        partials = matrix.lanes.by_output(partials)
    return hold(builder, matrix.spec.later, partials, matrix.numberings)


def _trimmed(boxes: Boxes, columns: Renumbering) -> Boxes:
    """Boxes of partials in the matrix's columns, without the padding that their tasks computed on."""
    piece, first = divmod(boxes.out, PIECE_STRIDE)
    size = np.clip(columns.size[piece] - first, 0, boxes.width)
    boxes = boxes.replace(out=columns.old[piece] + first)
    return boxes if (boxes.width == size).all() else boxes.columns_of(np.zeros_like(size), size)


def _action(
    matrix: PartialMatrix, stage: StageDecision, last: bool, load: ExchangeLoad, target: Target
) -> str:
    """The stage in plain words."""
    verb = "transpose" if stage.panel == 1 and stage.width > 1 and not matrix.down else "gather"
    if matrix.raw:
        what = "raw input"
    elif matrix.folded:
        what = "folded partials"
    elif matrix.lanes:
        what = "raw words"
    else:
        what = "partials"
    if stage.ending.local_rows:
        what = f"the others' {what}"
    if target.chips > 1:
        what += " across chips" if load.traffic.hops else " on each chip"
    return f"{verb} {what}, {stage.outcome(last)}"
