"""The decisions of a composite's plan. Its program, its count and its schedule all follow from them."""

from dataclasses import dataclass, field, fields

from ...vertices.counting import whole
from ..lowering.decisions import MOST_ROUNDS, Decisions
from ..lowering.start import Start
from ..starts.in_place import InPlace
from ..support.values import shown
from .indices.trees import IndexTree


@dataclass(frozen=True)
class Choices:
    """The ways in which one recipe can be lowered. The search tries those that a recipe meets, in order."""

    finish_first: bool = False
    """Finish the arithmetic on statistics where they were reduced, and only then copy them to other tiles."""
    finish_twice: bool = False
    """Where a reduction is wanted in float and in half, run its last vertices for each, and spare a cast."""
    channel_vector: bool = False
    """Where a set is many short runs, repeat its number for a whole run, and apply all as one vector."""
    by_chip: bool = False
    """Where a method has each tile find its own statistics, let each chip do so instead."""
    vector_vertex: bool = False
    """Apply a vector to many rows of halves with the `vector` vertex, where it can take them."""
    separate_updates: bool = False
    """Add to statistics with element-wise vertices, which take more passes than an update but less time for
    each set."""
    constant_vectors: bool = False
    """Write a constant to memory in an earlier pass, so that the quick binary vertex can read it."""
    late_scale: bool = False
    """Divide a sum of squares by the size of its set only in the cast that ends its root's inverse."""
    aligned_supersets: bool = False
    """Start a broadcast at the aligned place before each row, so that rows need no aligned copy."""
    reduce_slots: bool = False
    """Do so into aligned slots, and fill their padding so that a reduction can take many whole slots."""
    fetch_to_slots: bool = False
    """Let the exchange of a halo put every row in such a slot, a tile's own rows too."""
    pad_rows: bool = False
    """Start by copying every set that is a row to an aligned place of its own."""
    over_padding: bool = False
    """Let a broadcast run on over the padding of aligned rows, so that one vertex takes many."""
    heads_apart: bool = False
    """Copy only the rows before a box's first aligned row, and reduce the others where they lie."""
    row_vectors: bool = False
    """Repeat the number of each long row of halves, so that the `vector` vertex can apply it."""
    reduce_apart: bool = False
    """Plan like reductions one by one, each for all of a tile's workers."""
    lean: bool = False
    """Reduce a tile's own sets in one pass, and so with no memory between passes."""
    results_in_turn: bool = False
    """Finish each result before starting on the next, so that their temporaries are not live together."""
    tapered: bool = False
    """Make each round smaller than the last, since early ones can use the memory of results yet to come."""
    one_by_one: bool = False
    """Run each node by itself, sharing no sync and no pass. That is a baseline, which no search chooses."""

    def __post_init__(self) -> None:
        for choice in fields(self):
            if not isinstance(value := getattr(self, choice.name), bool):
                raise ValueError(f"{choice.name} must be true or false, not {shown(value)}")


@dataclass(frozen=True, kw_only=True)
class CompositeDecisions(Decisions):
    """A `method`, its `choices`, and the decisions of each of its `reductions` that spans tiles, in order.

    `options` has the label of each choice in its recipe that the method's name leaves open, such as a type.
    It has no stages of its own. With several `rounds`, each runs the recipe for a share of every tile's sets.
    """

    start: Start = field(default_factory=InPlace)
    method: str
    options: tuple[str, ...] = ()
    choices: Choices = Choices()
    reductions: tuple[Decisions, ...] = ()
    pieces: int = 1
    """The pieces in which the steps on large tensors run. Unlike rounds, they may cut through sets."""
    indices: tuple[IndexTree, ...] = ()
    """The tree of each argmax and argmin, in order."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.method, str):
            raise ValueError(f"method must be a name, not {shown(self.method)}")
        if whole("pieces", self.pieces, 1) > MOST_ROUNDS:
            raise ValueError(f"{self.pieces} pieces are over the limit of {MOST_ROUNDS}")
        if self.pieces > 1 and self.rounds > 1:
            raise ValueError("a plan has rounds or pieces, and not both")
