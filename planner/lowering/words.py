"""A start for half and bool input that cuts through words: the words travel as they lie, in any layout.

Words can be reduced lane by lane if each lane has the same output in all of them. So the raw input is seen as
a matrix with one word of columns for each kind of word. A word that two stretches of input share is sent for
each, and the lanes that belong to the other are dropped once they are reduced. With halves of outputs a to d:

    tile 0   |a b|c d|a b|c a|b c|        columns   a b c d | b c d a | c - | - a
                        ^ ends here       row 0     a b c d | b c     | c a | c a
                                          row 1     a b     |         |     |

The first stage reduces that matrix like any other. Its partials are then sorted by output again.
"""

import numpy as np

from ...vertices.counting import round_up
from ..kernels.specs import KernelSpec, per_word
from ..layout.boxes import Boxes
from ..support.intervals import clusters, cut_every, overlaps
from ..support.limits import MAX_RANGES
from ..support.tables import Column, Ints, Rows, classes, expand, offsets, starts
from .decisions import UnsuitedError
from .partials import Lanes, PartialMatrix, packed, stack_rows


class Stretches(Rows):
    """`size` neighbours in memory, whose outputs go round and round the `outputs` from `first` on.

    The one at `at` has the output `first + skip`.
    """

    tile = Column()
    buffer = Column()
    at = Column()
    size = Column()
    first = Column()
    outputs = Column()
    skip = Column()

    def part(self, lo: Ints, hi: Ints) -> "Stretches":
        """What each has from the address `lo` to `hi`, if anything."""
        return self.replace(at=lo, size=hi - lo, skip=(self.skip + lo - self.at) % self.outputs)[hi > lo]


def hold_words(spec: KernelSpec, boxes: Boxes) -> PartialMatrix:
    """The words of raw `boxes` as a matrix, whose `lanes` say which output each column has."""
    word, held = per_word(spec.src), _stretches(boxes)
    end = held.at + held.size
    head = np.minimum(round_up(held.at, word), end)
    tail = np.maximum(end // word * word, head)
    whole, cycles = _whole_words(held.part(head, tail), word)
    columns = int(cycles.size.sum())
    shared, ends = _shared_words(Stretches.concat([held.part(held.at, head), held.part(tail, end)]), word)
    boxes = Boxes.concat([whole, shared.replace(out=shared.out + columns)])
    lanes = Lanes.concat([cycles, ends.replace(column=ends.column + columns)])
    boxes, used, columns = packed(boxes, word)  # a short stretch has only some words of its cycle
    n, run = overlaps(lanes.column, lanes.column + lanes.size, used.old, used.old + used.size)
    lanes, old = lanes[n], used.old[run]
    lo, hi = np.maximum(lanes.column, old), np.minimum(lanes.column + lanes.size, old + used.size[run])
    lanes = lanes.replace(column=lo - old + used.new[run], size=hi - lo, skip=lanes.skip + lo - lanes.column)
    return PartialMatrix(
        spec.src, boxes, spec=spec, depth=int(boxes.row.max()) + 1, columns=columns, lanes=lanes
    )


def _stretches(boxes: Boxes) -> Stretches:
    """The boxes as few stretches. Each goes round a run of outputs that no row of any box reaches out of."""
    _require_few(int((boxes.p * boxes.q * boxes.a).sum()))
    boxes = boxes.simplified()
    box, plane = expand(boxes.a)
    lo, b, r, sr = boxes.out[box] + plane * boxes.b[box], boxes.b[box], boxes.r[box], boxes.sr[box]
    member, first, end = clusters(lo, lo + b)
    first, outputs = first[member], (end - first)[member]
    rows = np.where((b == outputs) & (sr == b), r, 1)  # that follow one another in memory
    _require_few(int((r // rows).sum()))
    n, row = expand(r // rows)
    held = Stretches.of(
        len(n), tile=boxes.tile[box[n]], buffer=boxes.buffer[box[n]], size=(rows * b)[n],
        at=(boxes.at[box] + plane * boxes.sa[box])[n] + row * sr[n],
        first=first[n], outputs=outputs[n], skip=(lo - first)[n],
    )  # fmt: skip
    held = held[np.lexsort((held.at, held.buffer, held.tile))]
    new = starts(held.tile, held.buffer, held.first, (held.at - held.skip) % held.outputs)
    new[1:] |= held.at[1:] != (held.at + held.size)[:-1]
    return held[new].replace(size=np.add.reduceat(held.size, np.flatnonzero(new)))


def _whole_words(held: Stretches, word: int) -> tuple[Boxes, Lanes]:
    """Stretches of whole words as rows of a matrix, and what its columns hold.

    Such words repeat in a cycle. If a word and a run of outputs have a common factor, there are several.
    """
    if not len(held):
        return Boxes.of(0), Lanes.of(0)
    period, phase = np.lcm(held.outputs, word), held.skip % np.gcd(held.outputs, word)
    one, cycle = classes(held.first, phase)
    cycles = Lanes.of(len(one), size=period[one], first=held.first[one], outputs=held.outputs[one])
    cycles = cycles.replace(column=np.cumsum(cycles.size) - cycles.size, skip=phase[one])
    laps = np.argmax([(held.skip - phase + n * held.outputs) % word == 0 for n in range(word)], axis=0)
    begin = held.skip - phase + laps * held.outputs
    _require_few(int((held.size // period).sum()))
    n, lo, hi = cut_every(begin, begin + held.size, period)
    out, size = cycles.column[cycle[n]] + lo % period[n], hi - lo
    rows = Boxes.of(
        len(n), tile=held.tile[n], buffer=held.buffer[n], at=(held.at - begin)[n] + lo, out=out,
        row=stack_rows(out, out + size), b=size, sa=size, sr=size,
    )  # fmt: skip
    return rows, cycles


def _shared_words(held: Stretches, word: int) -> tuple[Boxes, Lanes]:
    """The same for stretches that are part of a word. Those that are alike have a word of columns."""
    if not len(held):
        return Boxes.of(0), Lanes.of(0)
    lead = held.at % word
    one, kind = classes(held.first, held.skip, lead, held.size)
    words = Boxes.of(
        len(held), tile=held.tile, buffer=held.buffer, at=held.at - lead, b=word, sa=word, sr=word
    )
    ends = Lanes.of(
        len(one), column=np.arange(len(one)) * word + lead[one], size=held.size[one],
        first=held.first[one], outputs=held.outputs[one], skip=held.skip[one],
    )  # fmt: skip
    return words.replace(out=kind * word, row=offsets(kind, np.ones_like(kind))), ends


def _require_few(stretches: int) -> None:
    if stretches > MAX_RANGES:
        raise UnsuitedError(f"the raw words are {stretches:,} stretches, and the limit is {MAX_RANGES:,}")
