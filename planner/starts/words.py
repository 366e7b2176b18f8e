"""The start for half and bool input that cuts through words: the words travel as they lie, in any layout.

Words can be reduced lane by lane if each lane has the same output in all of them. So the raw input is seen as
a matrix with one word of columns for each kind of word. A word that two stretches of input share is sent for
each, and the lanes that belong to the other are dropped once they are reduced. With halves of outputs a to d:

    tile 0   |a b|c d|a b|c a|b c|        columns   a b c d | b c d a | c - | - a
                        ^ ends here       row 0     a b c d | b c     | c a | c a
                                          row 1     a b     |         |     |

The first stage reduces that matrix like any other. Its partials are then sorted by output again.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...vertices.counting import round_up
from ..kernels.specs import KernelSpec, per_word
from ..layout.boxes import Boxes, dense
from ..lowering.first_stage import readable
from ..lowering.lanes import Lanes
from ..lowering.partials import PartialMatrix, close_gaps, stack_rows
from ..lowering.progress import Progress
from ..lowering.start import WHOLE, Round, Start
from ..lowering.unsuited import UnsuitedError
from ..support.intervals import clusters, cut_every
from ..support.limits import MAX_RANGES
from ..support.tables import Column, Ints, Rows, classes, expand, offsets, starts, total


@dataclass(frozen=True)
class Words(Start):
    """The first stage gathers words, and counts its sizes in their matrix. Another stage must follow it."""

    kind = "words"
    reduces = False

    def lowered(self, progress: Progress, this: Round = WHOLE) -> Progress:
        assert progress.problem.layout is not None
        boxes = this.share(progress, progress.problem.layout.boxes)
        if not len(boxes):
            return replace(progress, matrices=())
        builder, spec, boxes = readable(progress, boxes)
        return replace(progress, builder=builder, matrices=(_matrix(spec, boxes),))

    def techniques(self) -> Iterator[tuple[str, str]]:
        yield "raw words", "words travel as they lie, and those whose lanes have the same outputs are stacked"


class _Stretches(Rows):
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

    def part(self, lo: Ints, hi: Ints) -> "_Stretches":
        """What each has from the address `lo` to `hi`, if anything."""
        return self.replace(at=lo, size=hi - lo, skip=(self.skip + lo - self.at) % self.outputs)[hi > lo]

    def cut_at_words(self, word: int) -> tuple["_Stretches", "_Stretches"]:
        """The whole words of each, and the parts of words that come before and after those."""
        end = self.at + self.size
        first_word = np.minimum(round_up(self.at, word), end)
        last_word_end = np.maximum(end // word * word, first_word)
        edges = _Stretches.concat([self.part(self.at, first_word), self.part(last_word_end, end)])
        return self.part(first_word, last_word_end), edges


def _matrix(spec: KernelSpec, boxes: Boxes) -> PartialMatrix:
    """The words of raw `boxes` as a matrix: first the columns of whole words, then those of shared ones."""
    word = per_word(spec.src)
    middles, edges = _stretches(boxes).cut_at_words(word)
    whole, whole_lanes = _whole_words(middles, word)
    shared, shared_lanes = _shared_words(edges, word)

    taken = int(whole_lanes.size.sum())
    words = Boxes.concat([whole, shared.replace(out=shared.out + taken)])
    every_lane = Lanes.concat([whole_lanes, shared_lanes.replace(column=shared_lanes.column + taken)])
    words, used, columns = close_gaps(words, word)  # a short stretch has only some words of its period
    depth = int(words.row.max()) + 1
    return PartialMatrix(
        spec.src, words, spec=spec, depth=depth, columns=columns, lanes=every_lane.renumbered(used)
    )


def depths_of_runs(boxes: Boxes, word: int) -> Ints | None:
    """The rows in each word of the matrix's columns, without building it. `None` unless the boxes are runs.

    An output has one word of columns for its whole words, and one for each kind of word that it shares.
    """
    held = _stretches(boxes)
    if held.outputs.max() > 1:
        return None
    middles, edges = held.cut_at_words(word)
    shared, _ = _shared_words(edges, word)
    whole_words = total(middles.first, middles.size // word, int(held.first.max()) + 1)
    depths = np.append(whole_words, np.bincount(shared.out // word))
    return depths[depths > 0]


def _stretches(boxes: Boxes) -> _Stretches:
    """The boxes as few stretches. Each goes round a run of outputs that no row of any box reaches out of."""
    _require_few(int((boxes.p * boxes.q * boxes.a).sum()))
    boxes = boxes.simplified()
    box, nth = expand(boxes.a)
    at = boxes.at[box] + nth * boxes.sa[box]
    planes = boxes.take(box, at=at, out=boxes.out[box] + nth * boxes.b[box], a=1)
    run, first, end = clusters(planes.out, planes.out + planes.b)
    first, outputs = first[run], (end - first)[run]

    # The rows of a plane are one stretch if each has all the outputs, and they follow one another in memory.
    rows_each = np.where((planes.b == outputs) & (planes.sr == planes.b), planes.r, 1)
    _require_few(int((planes.r // rows_each).sum()))
    plane, row = expand(planes.r // rows_each)
    held = _Stretches.of(
        len(plane),
        tile=planes.tile[plane],
        buffer=planes.buffer[plane],
        at=planes.at[plane] + row * planes.sr[plane],
        size=(rows_each * planes.b)[plane],
        first=first[plane],
        outputs=outputs[plane],
        skip=(planes.out - first)[plane],
    )

    # A stretch is joined to the one before it if it carries on from there, in memory and in outputs.
    held = held[np.lexsort((held.at, held.buffer, held.tile))]
    new = starts(held.tile, held.buffer, held.first, (held.at - held.skip) % held.outputs)
    new[1:] |= held.at[1:] != (held.at + held.size)[:-1]
    return held[new].replace(size=np.add.reduceat(held.size, np.flatnonzero(new)))


def _whole_words(held: _Stretches, word: int) -> tuple[Boxes, Lanes]:
    """Stretches of whole words as rows of a matrix, and the outputs that its columns stand for.

    The words of a stretch repeat after a period. If a word and a run of outputs have a common factor, there
    are several periods that have no word in common, and `offset` tells them apart.
    """
    if not len(held):
        return Boxes.of(0), Lanes.of(0)
    size = np.lcm(held.outputs, word)
    offset = held.skip % np.gcd(held.outputs, word)
    one, period = classes(held.first, offset)
    periods = Lanes.of(
        len(one),
        column=np.cumsum(size[one]) - size[one],
        size=size[one],
        first=held.first[one],
        outputs=held.outputs[one],
        skip=offset[one],
    )

    # A stretch begins at the word of its period that begins with the same output.
    laps = np.argmax([(held.skip - offset + lap * held.outputs) % word == 0 for lap in range(word)], axis=0)
    begin = held.skip - offset + laps * held.outputs
    _require_few(int((held.size // size).sum()))
    stretch, lo, hi = cut_every(begin, begin + held.size, size)
    out = periods.column[period[stretch]] + lo % size[stretch]
    rows = dense(
        len(stretch),
        (1, 1, 1, 1, hi - lo),
        tile=held.tile[stretch],
        buffer=held.buffer[stretch],
        at=(held.at - begin)[stretch] + lo,
        out=out,
        row=stack_rows(out, out + hi - lo),
    )
    return rows, periods


def _shared_words(held: _Stretches, word: int) -> tuple[Boxes, Lanes]:
    """The same for stretches that are part of a word. Those that are alike share a word of columns."""
    if not len(held):
        return Boxes.of(0), Lanes.of(0)
    lead = held.at % word
    one, kind = classes(held.first, held.skip, lead, held.size)
    words = dense(
        len(held),
        (1, 1, 1, 1, word),
        tile=held.tile,
        buffer=held.buffer,
        at=held.at - lead,
        out=kind * word,
        row=offsets(kind, np.ones_like(kind)),
    )
    own = Lanes.of(
        len(one),
        column=np.arange(len(one)) * word + lead[one],
        size=held.size[one],
        first=held.first[one],
        outputs=held.outputs[one],
        skip=held.skip[one],
    )
    return words, own


def _require_few(stretches: int) -> None:
    if stretches > MAX_RANGES:
        raise UnsuitedError(f"the raw words are {stretches:,} stretches, and the limit is {MAX_RANGES:,}")
