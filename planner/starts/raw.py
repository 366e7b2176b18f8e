"""The start in which the input travels as it is, row by row, and nothing is reduced before that."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ...vertices.counting import ceil_div, round_up
from ...vertices.dtypes import DType
from ..graph.arcs import States
from ..graph.lower_bounds import rest_bound
from ..graph.prefixes import Prefix
from ..graph.space import SearchSpace
from ..kernels.lower_bounds import least_pass
from ..kernels.specs import KernelSpec, per_double_word, per_word
from ..layout.boxes import Boxes
from ..lowering.decisions import Block
from ..lowering.first_stage import first_spec, must_widen, readable, widening_cycles
from ..lowering.partials import PartialMatrix, close_gaps, rows_on_words
from ..lowering.progress import Progress
from ..lowering.start import WHOLE, Round, Start
from ..lowering.unsuited import UnsuitedError
from .shortlist import Offer, Shortlist


@dataclass(frozen=True)
class Raw(Start):
    """The first stage gathers the input itself."""

    kind = "raw"
    reduces = False

    widen: bool = False
    """First cast half input to float, whose elements are whole words."""

    def lowered(self, progress: Progress, this: Round = WHOLE) -> Progress:
        problem = progress.problem
        assert problem.layout is not None
        boxes = this.share(progress, problem.layout.boxes)
        if not len(boxes):
            return replace(progress, matrices=())
        builder, spec, boxes = readable(progress, boxes, self.widen)
        return replace(progress, builder=builder, matrices=(_matrix(spec, boxes, problem.reduction.depth),))

    def techniques(self) -> Iterator[tuple[str, str]]:
        if self.widen:
            yield "cast to float first", "half input is converted before any vertex reduces it"


def _matrix(spec: KernelSpec, boxes: Boxes, depth: int) -> PartialMatrix:
    """Raw input as a matrix whose words lie along its rows, or else down its columns."""
    word = per_word(spec.src)
    close, numbering, columns = close_gaps(boxes, word)
    down = not rows_on_words(close, numbering, word).all()
    if down:
        if not _columns_on_words(boxes, word, depth):
            raise UnsuitedError(
                "raw input cannot travel, since the layout cuts through words; start in place"
            )
        close, numbering, columns = close_gaps(boxes, 1)
    return PartialMatrix(
        spec.src, close, (numbering,), spec=spec, depth=depth, columns=columns, raw=True, down=down
    )


def _columns_on_words(boxes: Boxes, word: int, depth: int) -> bool:
    """Whether every box is made of runs that begin on a word, and end on one or with the last row."""
    are_runs = (boxes.b == 1) & (boxes.sr == 1)
    one_run = boxes.p * boxes.q * boxes.a == 1
    begin = (boxes.at % word == 0) & (boxes.row % word == 0) & (one_run | (boxes.sa % word == 0))
    end = (boxes.r % word == 0) | ((boxes.q == 1) & (boxes.row + boxes.r == depth))
    return bool((are_runs & begin & end).all())


def select(shortlist: Shortlist) -> list[Prefix]:
    """Raw input that is cast first. Without a cast, it is one of the usual starts."""
    return shortlist.built(shortlist.offers(_widened))


def _widened(space: SearchSpace) -> Iterator[Offer]:
    problem, reduction = space.problem, space.problem.reduction
    if reduction.dtype is not DType.HALF or must_widen(problem):
        return
    padding = per_double_word(DType.HALF) - 1  # that the input's bytes may include
    elements = int(problem.input_bytes.max()) // DType.HALF.size - padding
    state = States.of(
        1,
        depth=reduction.depth,
        columns=max(1, reduction.outputs // space.rounds),
        held=elements * DType.FLOAT.size // space.rounds,
    )
    rest = rest_bound(space, first_spec(problem, widen=True), state)[0]
    if elements <= reduction.outputs:  # a tile's only row may stay where it is
        rest /= 2
    yield Offer(Raw(widen=True), float(widening_cycles(problem, elements, widen=True) * space.repeats + rest))


def spread_block(space: SearchSpace, limit: int) -> Block | None:
    """A free layout whose input is spread evenly and travels raw, if that may be within `limit`.

    Its point is that the exchange pads the rows. That only pays where a sync is cheaper than a copy.
    """
    problem, spec = space.problem, first_spec(space.problem)
    depth, outputs = problem.reduction.depth, problem.reduction.outputs
    if problem.target.chips > 1 or problem.target.sync_cycles > 2 * least_pass(spec):
        return None
    if rest_bound(space, spec, States.of(1, depth=depth, columns=outputs, want=1))[0] > limit:
        return None
    tiles_per_row = max(space.tiles // depth, 1)
    width = min(round_up(ceil_div(outputs, tiles_per_row), per_word(spec.src)), outputs)
    bands = space.tiles // ceil_div(outputs, width)
    return Block(rows=ceil_div(depth, bands), width=width, panel=width)
