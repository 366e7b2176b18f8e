"""What a plan decides about one argmax or argmin."""

from dataclasses import dataclass
from enum import StrEnum

from ...lowering.decisions import MOST_STAGES
from ...lowering.start import Positive, ZeroOrMore
from ...support.limits import MAX_ELEMENTS


class Hosts(StrEnum):
    """The tiles that gather in a stage. On a single chip, the first three are the same."""

    ANY = "any"
    """All tiles share the work."""
    NEAR = "near"
    """Each band goes to the chip that has its start."""
    ON_CHIP = "on_chip"
    """Bands end where chips do, so nothing crosses a link."""
    WANTED = "wanted"
    """Each tile that wants an index gathers all that is left of its set."""


@dataclass(frozen=True)
class Scan:
    """How each tile searches what it holds."""

    copies: bool = False
    """First copy the values of each set next to each other, one by one."""
    cuts: bool = False
    """Let several workers share a run, so that all have the same amount."""
    merges: bool = True
    """End with a pass that merges the winners of runs that follow one another."""


@dataclass(frozen=True)
class IndexStage:
    """An exchange, and the scan after it.

    The exchange brings together a *band* of each set: `factor` elements if none has been scanned yet, and
    otherwise the winners of `factor` tiles. A tile takes `width` bands, or more if there are too few tiles.
    """

    factor: Positive
    width: ZeroOrMore = 0
    hosts: Hosts = Hosts.ANY
    scan: Scan = Scan()


@dataclass(frozen=True)
class IndexTree:
    """The scan of the elements where they lie, unless they travel as they are, and the stages after it."""

    start: Scan | None
    stages: tuple[IndexStage, ...] = ()

    def __post_init__(self) -> None:
        if len(self.stages) > MOST_STAGES:
            raise ValueError(f"the stages of an index are over the limit of {MOST_STAGES}")
        if any(max(stage.factor, stage.width) >= MAX_ELEMENTS for stage in self.stages):
            raise ValueError("a factor or a width in the stages of an index is too large")
