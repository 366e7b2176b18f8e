"""The decisions of a plan. Its program, its count and its schedule all follow from them."""

from dataclasses import dataclass

from ..support.values import shown
from .stage_decision import StageDecision
from .start import Positive, Start, ZeroOrMore

MOST_ROUNDS = 256
MOST_STAGES = 64


@dataclass(frozen=True)
class Block:
    """A layout that the planner chose: `rows` inputs of `width` outputs on each tile, in panels.

    A `width` of 0 puts all the inputs of each output on a tile where the output must end. Outputs that fill
    no panel are stored row by row, or if `turned` one after another.
    """

    rows: Positive
    width: ZeroOrMore
    panel: Positive
    turned: bool = False


@dataclass(frozen=True)
class Decisions:
    """`chains` has the stages of each group of outputs; `splits` has the depths that part the groups.

    With several `rounds`, each does all of that for its share of the outputs. If they are `pipelined`,
    each round's results are delivered during the first exchange of the next.
    """

    start: Start
    chains: tuple[tuple[StageDecision, ...], ...] = ()
    splits: tuple[Positive, ...] = ()
    rounds: Positive = 1
    block: Block | None = None
    pipelined: bool = False

    def __post_init__(self) -> None:
        if self.rounds > MOST_ROUNDS:
            raise ValueError(f"{self.rounds} rounds are over the limit of {MOST_ROUNDS}")
        if list(self.splits) != sorted(set(self.splits)):
            raise ValueError(f"splits must be rising depths, not {shown(self.splits)}")
        for chain in self.chains:
            if len(chain) > MOST_STAGES:
                raise ValueError(f"a group's stages are over the limit of {MOST_STAGES}")
            for stage in chain[:-1]:
                stage.require_open_end()
