"""The start for half and bool input that cuts through words: the words travel as they lie, in any layout.

Words can be reduced lane by lane if each lane has the same output in all of them. So the raw input is seen as
a matrix with one word of columns for each kind of word. A word that two stretches of input share is sent for
each, and the lanes that belong to the other are dropped once they are reduced. With halves of outputs a to d:

    tile 0   |a b|c d|a b|c a|b c|        columns   a b c d | b c d a | c - | - a
                        ^ ends here       row 0     a b c d | b c     | c a | c a
                                          row 1     a b     |         |     |

The first stage reduces that matrix like any other. Its partials are then sorted by output again.
"""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from ...vertices.counting import Count, ceil_div, round_up
from ..graph.arcs import States
from ..graph.chips import Crossing
from ..graph.lower_bounds import depth_bound, rest_bound
from ..graph.space import SearchSpace
from ..kernels.lower_bounds import fill_lower_bound, kernel_lower_bound
from ..kernels.specs import KernelSpec, per_double_word, per_word
from ..layout.boxes import Boxes, dense
from ..layout.ranges import Ranges
from ..lowering.first_stage import first_spec, readable
from ..lowering.lanes import Lanes
from ..lowering.partials import PartialMatrix, close_gaps, stack_rows
from ..lowering.pieces import pieces_of
from ..lowering.progress import Progress
from ..lowering.stage_decision import StageDecision
from ..lowering.start import WHOLE, Round, Start
from ..lowering.unsuited import UnsuitedError
from ..support.intervals import clusters, cut_every, highest_over, overlaps
from ..support.limits import MAX_RANGES
from ..support.tables import Column, Ints, Rows, classes, expand, ints, offsets, starts
from .shortlist import Offer, Shortlist, best_few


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


def _matrix(spec: KernelSpec, boxes: Boxes) -> PartialMatrix:
    """The words of raw `boxes` as a matrix: first the columns of whole words, then those of shared ones."""
    word, held = per_word(spec.src), _stretches(boxes)
    end = held.at + held.size
    first_word = np.minimum(round_up(held.at, word), end)
    last_word_end = np.maximum(end // word * word, first_word)
    whole, whole_lanes = _whole_words(held.part(first_word, last_word_end), word)
    edges = _Stretches.concat([held.part(held.at, first_word), held.part(last_word_end, end)])
    shared, shared_lanes = _shared_words(edges, word)

    taken = int(whole_lanes.size.sum())
    words = Boxes.concat([whole, shared.replace(out=shared.out + taken)])
    every_lane = Lanes.concat([whole_lanes, shared_lanes.replace(column=shared_lanes.column + taken)])
    words, used, columns = close_gaps(words, word)  # a short stretch has only some words of its period
    depth = int(words.row.max()) + 1
    return PartialMatrix(
        spec.src, words, spec=spec, depth=depth, columns=columns, lanes=every_lane.renumbered(used)
    )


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


def offers(shortlist: Shortlist) -> Iterator[Offer]:
    """Raw words with each of their most promising first stages, for input that cannot travel row by row."""
    if shortlist.raw_travels:
        return
    most = shortlist.space.problem.effort.regroupings
    for prefix in shortlist.built(shortlist.offers(_offers)):
        yield from best_few(shortlist.offers(_first_stages, prefix.matrix), most, "regroupings")


def _offers(space: SearchSpace) -> Iterator[Offer]:
    problem, reduction = space.problem, space.problem.reduction
    assert problem.layout is not None
    word, boxes = per_word(first_spec(problem).src), problem.layout.boxes
    if space.rounds > 1 or word == 1 or reduction.depth <= 2 * word:
        return
    rows = reduction.depth // word
    factor = np.unique(np.minimum(2 << np.arange(reduction.depth.bit_length()), rows))
    width = np.maximum(ceil_div(reduction.elements, space.tiles) // factor, word)
    # Of a run, every word becomes a box. That pays only where the runs are too short for a vertex each.
    most_words = max(problem.effort.word_run * len(boxes), problem.effort.few_words)
    long_runs = boxes.b.max() == 1 and reduction.elements > most_words * word
    port_bytes, after_exchange = _bounds(space, factor, width, rows)
    bound = float((problem.target.fabric.cycles(port_bytes) + after_exchange).min())
    yield Offer(Words(), bound, cut_off="word_run" if long_runs else None)


def _first_stages(space: SearchSpace, matrix: PartialMatrix) -> list[Offer]:
    """First stages for a matrix of words."""
    word, boxes = matrix.word, matrix.boxes
    narrowest = max(ceil_div(matrix.columns, space.tiles), word)
    transfers = max(space.problem.effort.word_transfers, len(boxes))
    narrowest_allowed = max(narrowest, int(boxes.b.sum()) // transfers)
    allowed = _widths(matrix, narrowest_allowed)

    depths = highest_over(
        boxes.out // word, (boxes.out + boxes.b) // word, boxes.row + 1, matrix.columns // word
    )
    sizes = [
        (factor, width)
        for width in sorted(allowed | _widths(matrix, narrowest), reverse=True)
        for factor in _factors(space, np.maximum.reduceat(depths, np.arange(0, len(depths), width // word)))
    ]
    if not sizes:
        return []
    factors, widths = ints(sizes).T
    port_bytes, other_cycles = _bounds(space, factors, widths, matrix.depth)
    other_cycles += _filling(matrix, widths)
    fabric = space.problem.target.fabric
    crossing = cache(partial(_crossing, space, matrix))

    def with_links(n: int) -> float:
        return float(fabric.cycles(port_bytes[n], 0, *crossing(int(widths[n]))) + other_cycles[n])

    bounds = (fabric.cycles(port_bytes) + other_cycles).tolist()
    return [
        Offer(
            Words(),
            bounds[n],
            stage=StageDecision(factor, width, width, padded=True),
            cut_off=None if width in allowed else "word_transfers",
            closer=partial(with_links, n),
        )
        for n, (factor, width) in enumerate(sizes)
    ]


def _filling(matrix: PartialMatrix, widths: Ints) -> Ints:
    """For each width, a bound on the pass that writes the identity, if a row covers only part of a piece."""
    boxes, length = matrix.boxes, round_up(matrix.columns, matrix.word)
    begin = boxes.row * (length + 1) + boxes.out
    _, lo, hi = clusters(begin, begin + boxes.b, touching=True)
    ends = np.append(lo, hi) % (length + 1)
    has_holes = np.gcd.reduce(ends[ends < length]) % widths > 0
    return np.where(has_holes, fill_lower_bound(matrix.spec), 0)


def _crossing(space: SearchSpace, matrix: PartialMatrix, width: int) -> Crossing:
    """The least use of the links by a first stage of this `width`."""
    target = space.problem.target
    if target.chips == 1:
        return Crossing()
    pieces = pieces_of(matrix, StageDecision(matrix.depth, width, width), Ranges.of(0), space.problem)
    boxes = matrix.boxes[matrix.boxes.b > matrix.word]  # a single word may be part of a multicast
    first, kind = classes(boxes.tile // target.tiles, boxes.out, boxes.b)
    lo, hi, slots = boxes.out[first], (boxes.out + boxes.b)[first], pieces.slots
    box, slot = overlaps(lo, hi, slots.lo, slots.hi)
    if not len(box):
        return Crossing()
    columns = np.minimum(hi[box], slots.hi[slot]) - np.maximum(lo[box], slots.lo[slot])
    size = columns * np.bincount(kind)[box] * matrix.dtype.size
    sender = boxes.tile[first[box]] // target.tiles
    return Crossing(*target.fabric.crossing(sender, 1 << pieces.chip[slots.piece[slot]], size))


def _widths(matrix: PartialMatrix, narrowest: int) -> set[int]:
    """Widths from `narrowest` on: the least, a whole period, and the powers of two between them."""
    assert matrix.lanes is not None
    word, aligned, period = matrix.word, per_double_word(matrix.dtype), matrix.lanes.period
    powers = (aligned << n for n in range(period.bit_length()))
    ends = {round_up(narrowest, word), round_up(narrowest, aligned), round_up(max(narrowest, period), word)}
    return ends | {width for width in powers if narrowest < width < period}


def _factors(space: SearchSpace, depths: Ints) -> list[int]:
    """For pieces so deep: the least factor that makes no more tasks than there are tiles, and round ones."""
    deepest = int(depths.max())

    def tiles_suffice(factor: int) -> bool:
        return bool(ceil_div(depths, factor).sum() <= space.tiles)

    least = max(2, 1 + bisect_left(range(1, deepest), True, key=tiles_suffice))
    factors = {least, *(min(1 << n, deepest) for n in range(deepest.bit_length() + 1))}
    return [factor for factor in sorted(factors) if least <= factor <= space.fan_in]


def _bounds(space: SearchSpace, factor: Ints, width: Ints, depth: Count) -> tuple[Ints, NDArray[np.float64]]:
    """Bounds on the bytes through a port in the first exchange, and on the cycles after it.

    The first tasks take `factor` of `depth` rows of words, `width` columns wide.
    """
    problem, spec = space.problem, first_spec(space.problem)
    most_bytes = np.maximum(problem.input_bytes.max(), factor * width * spec.src.size)
    first = kernel_lower_bound(spec.unfinished, factor, width)
    deepest = ceil_div(depth * per_word(spec.src), factor)
    left = States.of(
        len(factor),
        level=1,
        depth=deepest,
        columns=problem.reduction.outputs,
        held=width * spec.partial.size,
        want=space.most_wanted,
        rows_spared=np.maximum(deepest - ceil_div(problem.reduction.depth, factor), 0),
    )
    rest = np.maximum(
        rest_bound(space, spec.later, left), depth_bound(space, spec.later, left.depth, left.columns)
    )
    return most_bytes, np.asarray(first + rest, np.float64)
