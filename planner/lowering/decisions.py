"""The decisions of a plan. Its program, its count and its schedule all follow from them."""

from dataclasses import dataclass

from ...vertices.counting import whole
from ...vertices.names import unknown

SETTLE = ("anywhere", "home", "nowhere")
MOST_ROUNDS = 256


class UnsuitedError(ValueError):
    """The decisions cannot be carried out on this layout, or on this share of its outputs."""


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
class Start:
    """What happens before the first exchange."""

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

    def __post_init__(self) -> None:
        _require_counts(self, 0, "keep")
        _require_flags(self, "lean", "rotate", "combine", "widen")
        if self.settle not in SETTLE:
            raise unknown("settle", self.settle, SETTLE)


@dataclass(frozen=True)
class StageDecision:
    """One exchange and the passes after it: a tile gathers `factor` partials of `width` outputs.

    It stores them in panels of `panel` outputs (1 transposes them), whose rows may be `padded` to whole
    columns of the strided vertex, and reduces them to `keep` rows. The last step takes whatever is left. It
    may be `direct`: run where the result must end.
    """

    factor: int
    width: int
    panel: int
    keep: int = 1
    padded: bool = False
    direct: bool = False

    def __post_init__(self) -> None:
        _require_counts(self, 1, "factor", "width", "panel", "keep")
        _require_flags(self, "padded", "direct")


@dataclass(frozen=True)
class Decisions:
    """`chains` has the steps of each group of outputs; `splits` has the depths that part the groups.

    With several `rounds`, each does all of that for its share of the outputs.
    """

    start: Start = Start()
    chains: tuple[tuple[StageDecision, ...], ...] = ()
    splits: tuple[int, ...] = ()
    rounds: int = 1
    block: Block | None = None

    def __post_init__(self) -> None:
        if whole("rounds", self.rounds, 1) > MOST_ROUNDS:
            raise ValueError(f"{self.rounds} rounds are over the limit of {MOST_ROUNDS}")
        if [min(whole("a split", depth, 1), 1 << 44) for depth in self.splits] != sorted(set(self.splits)):
            raise ValueError(f"splits must be rising depths, not {list(self.splits)}")
        if any(len(chain) > 64 for chain in self.chains):
            raise ValueError("a group's stages are over the limit of 64")
