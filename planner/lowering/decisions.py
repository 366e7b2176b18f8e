"""The decisions of a plan. Its program, its count and its schedule all follow from them."""

from dataclasses import dataclass, fields

from ...vertices.counting import whole
from ...vertices.names import unknown
from ..kernels.specs import NoVertexError
from .stage_decision import StageDecision

SETTLE = ("anywhere", "home", "nowhere")
MOST_ROUNDS = 256
_TAKES = {
    "halo": ("shift",),
    "phases": ("combine",),
    "words": ("keep",),
    "fold": ("keep", "settle"),
    "raw input": ("keep", "widen"),
}
"""The other fields that each unusual kind of start reads."""


class UnsuitedError(ValueError):
    """The decisions cannot be carried out on this layout, or on this share of its outputs."""


CANNOT_BUILD = (UnsuitedError, NoVertexError)
"""What a search passes over: other decisions may suit the layout, or need other vertices."""


def _require_flags(item: object, *names: str) -> None:
    for name in names:
        if not isinstance(getattr(item, name), bool):
            raise ValueError(f"{name} must be true or false, not {getattr(item, name)!r}")


def _require_counts(item: object, least: int, *names: str) -> None:
    for name in names:
        if whole(name, getattr(item, name), least) >= 1 << 44:
            raise ValueError(f"{name} is too large: {getattr(item, name)}")


@dataclass(frozen=True)
class Block:
    """A layout that the planner chose: `rows` inputs of `width` outputs on each tile, in panels.

    A `width` of 0 puts all the inputs of each output on a tile where the output must end. Outputs that fill
    no panel are stored row by row, or if `turned` one after another.
    """

    rows: int
    width: int
    panel: int
    turned: bool = False

    def __post_init__(self) -> None:
        _require_flags(self, "turned")
        _require_counts(self, 1, "rows", "panel")
        _require_counts(self, 0, "width")


@dataclass(frozen=True)
class Halo:
    """Raw input moves so that tiles have whole planes: all the inputs of some neighbouring outputs.

    Each tile takes `planes` of them in turn. With 0, it takes those that it wants if `wanted`, and else those
    that begin on it, from a multiple of `grain` on. It reads a `chunk` of planes where they lie if they
    are all there and aligned, and fetches any other chunk. With 0, it fetches only the two ends of its share.
    """

    planes: int = 0
    chunk: int = 0
    grain: int = 1
    wanted: bool = False

    def __post_init__(self) -> None:
        _require_counts(self, 0, "planes", "chunk")
        _require_counts(self, 1, "grain")
        _require_flags(self, "wanted")


@dataclass(frozen=True)
class Phases:
    """Raw rows that are no whole number of words travel in the words around them, `factor` rows of `width`
    outputs to a tile. It stacks those that start at the same place in a word, and reduces each stack."""

    factor: int
    width: int

    def __post_init__(self) -> None:
        _require_counts(self, 1, "factor", "width")


@dataclass(frozen=True)
class Start:
    """What happens to the input before the stages."""

    keep: int = 1
    """Rows that each box is reduced to. With 0, raw input travels."""
    settle: str = "anywhere"
    """Which outputs that lie whole on one tile are finished there: all, those wanted there, or none."""
    lean: bool = False
    """Use one pass for a box, and so no memory between passes."""
    rotate: bool = False
    """Join a tile's broken rows to its whole ones."""
    combine: bool = False
    """Go on until a tile has one partial of each output, however many boxes they came from."""
    widen: bool = False
    """First cast half input to float."""
    even: bool = False
    """Fill the workers in turn, and cut a run wherever one is full. `keep` is then the most rows left."""
    fold: bool = False
    """See a tile's rows, broken ones too, as fewer rows of whole 8-byte columns."""
    halo: Halo | None = None
    """Move the broken ends of rows first, and finish every output in the passes after that."""
    phases: Phases | None = None
    """Move rows of odd width first."""
    words: bool = False
    """Raw input travels in the words in which it lies. One stage reduces them, and more must follow."""
    shift: bool = False
    """After a halo, finish short runs by merging with shifted copies. The results are left a run apart."""

    def __post_init__(self) -> None:
        _require_counts(self, 0, "keep")
        _require_flags(self, "lean", "rotate", "combine", "widen", "even", "fold", "words", "shift")
        if self.words and self.keep:
            raise ValueError(f"words are raw input, so keep must be 0, not {self.keep}")
        if self.shift and not self.halo:
            raise ValueError("a start with a shift needs a halo")
        given = [field.name for field in fields(self) if getattr(self, field.name) != field.default]
        kind = next((name for name in _TAKES if name in given), None if self.keep else "raw input")
        for name in given if kind else ():
            if name != kind and name not in _TAKES[kind or ""]:
                raise ValueError(f"a start with {kind} cannot have {name}")
        if self.settle not in SETTLE:
            raise unknown("settle", self.settle, SETTLE)


@dataclass(frozen=True)
class Decisions:
    """`chains` has the steps of each group of outputs; `splits` has the depths that part the groups.

    With several `rounds`, each does all of that for its share of the outputs. If they are `pipelined`,
    each round's results are delivered during the first exchange of the next.
    """

    start: Start = Start()
    chains: tuple[tuple[StageDecision, ...], ...] = ()
    splits: tuple[int, ...] = ()
    rounds: int = 1
    block: Block | None = None
    pipelined: bool = False

    def __post_init__(self) -> None:
        _require_flags(self, "pipelined")
        if whole("rounds", self.rounds, 1) > MOST_ROUNDS:
            raise ValueError(f"{self.rounds} rounds are over the limit of {MOST_ROUNDS}")
        if [min(whole("a split", depth, 1), 1 << 44) for depth in self.splits] != sorted(set(self.splits)):
            raise ValueError(f"splits must be rising depths, not {list(self.splits)}")
        if any(len(chain) > 64 for chain in self.chains):
            raise ValueError("a group's stages are over the limit of 64")
        for chain in self.chains:
            for stage in chain[:-1]:
                stage.require_open_end()
