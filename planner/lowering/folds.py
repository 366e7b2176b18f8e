"""A start for rows of odd width: a tile sees its input as wider rows, each of whole 8-byte columns.

The wide rows begin where the tile's memory is aligned, even in the middle of a row. Each lane of them always
has the same output, so the lanes can be reduced at full speed. That leaves several partials of each output,
which the next exchange brings together. With rows of 3 floats:

    memory   b c a b c a     partials   b c a b c a
             b c a b c a
             b c

Partials smaller than a word cannot be parted by the exchange. Their lanes stay together, in the fewest
rows that are whole words, until a tile has gathered them, and it unfolds them.
"""

import math
from dataclasses import replace

import numpy as np

from ...vertices.counting import round_up
from ...vertices.dtypes import DType
from ..kernels.calls import Calls
from ..kernels.specs import KernelSpec, lanes, per_word
from ..kernels.tiles import KernelOptions, reduce_boxes
from ..layout.boxes import Boxes
from ..layout.problem import Problem
from ..support.intervals import cut_every
from .decisions import UnsuitedError
from .partials import PartialMatrix, hold
from .regrouping import held_ranges, planes_of


def folded(
    problem: Problem, spec: KernelSpec, keep: int, buffers: list[DType]
) -> tuple[list[Calls], PartialMatrix]:
    """The passes that reduce each fold to `keep` wide rows, and the matrix of those."""
    if (shape := planes_of(problem, 1)) is None:
        raise UnsuitedError("a fold needs neighbouring reduced axes, and a layout that is a list of ranges")
    (planes, rows, columns), grain, held = shape, lanes(spec.src), held_ranges(problem)
    held, fold = held.narrowed(*cut_every(held.lo, held.hi, rows * columns)), math.lcm(columns, grain)
    head = np.minimum(round_up(held.at, grain) - held.at, held.size)
    whole, rest = divmod(held.size - head, fold)
    more, tail = rest // grain * grain, rest % grain  # lanes that have one more row, and elements left over

    # For now, a box's outputs are numbered by the place of its first row in the tensor.
    parts = [
        (0, 1, head),
        (head, whole + 1, more),
        (head + more, whole, fold - more),
        (held.size - tail, 1, tail),
    ]
    boxes = Boxes.concat(
        Boxes.of(
            len(held),
            tile=held.tile,
            buffer=held.buffer,
            at=held.at + skip,
            out=held.lo + skip,
            r=r,
            b=b,
            sr=fold,
        )
        for skip, r, b in parts
    )
    boxes = boxes[boxes.r * boxes.b > 0].tidied()
    passes, partials, _ = reduce_boxes(
        spec.unfinished, boxes, np.zeros(len(boxes), bool), buffers, KernelOptions(keep)
    )
    partials, word = partials.by_row(), per_word(spec.partial)
    period = math.lcm(columns, word)
    plane, lane = partials.out // (rows * columns), partials.out % columns
    if word > 1:  # of the lanes that have this output, take one that is at the same place in a word
        lane = lane + columns * np.argmax(
            [(lane + n * columns - partials.at) % word == 0 for n in range(word)], axis=0
        )
    box, lo, hi = cut_every(lane, lane + partials.width, period)
    partials = partials[box].replace(out=(plane * period + lane)[box] - lo // period * period)
    partials = partials.columns_of(lo - lane[box], hi - lane[box])
    matrix, realigning = hold(spec.later, partials, (), buffers, flush=True)
    if period > columns:
        if matrix.numberings[0].size.sum() < planes * period:
            raise UnsuitedError("a fold of partials smaller than a word needs more rows")
        matrix = replace(matrix, fold=(period, columns), numberings=())
    return [*passes, realigning], matrix
