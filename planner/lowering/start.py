"""What every kind of start can do. The kinds themselves are in the package `starts`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar

from msgspec import Meta

from ..builder.builder import Builder
from ..kernels.specs import NEVER, per_double_word
from ..layout.boxes import Boxes, deal
from ..support.limits import MAX_ELEMENTS
from .progress import Progress
from .unsuited import UnsuitedError

# Types for the counts in a record. The reader of plan files refuses a value that is out of their range.
Positive = Annotated[int, Meta(ge=1, lt=MAX_ELEMENTS)]
ZeroOrMore = Annotated[int, Meta(ge=0, lt=MAX_ELEMENTS)]

_ROUND_GRAIN = 8  # outputs, which are whole 8-byte columns in every type


@dataclass(frozen=True)
class Round:
    """The part of a plan that a start begins: round `number` of so many `rounds`."""

    number: int = 0
    rounds: int = 1
    splits: tuple[int, ...] = ()
    """The depths that part its outputs into groups."""
    under: int = NEVER
    """The start is only of use under so many cycles. A dearer one may raise `NoVertexError`."""

    def share(self, progress: Progress, boxes: Boxes) -> Boxes:
        """The parts of the boxes that this round reduces. Pipelined rounds are as equal as may be."""
        problem = progress.problem
        assert problem.layout is not None
        grain = per_double_word(problem.reduction.dtype) if progress.pipelined else _ROUND_GRAIN
        return deal(boxes, self.rounds, self.number, int(problem.layout.boxes.width.max()), grain)

    def cycles_left(self, progress: Progress, builder: Builder) -> int:
        """What is left of `under` once the start has written its first steps on `builder`."""
        return self.under - replace(progress, builder=builder).program.cycles


WHOLE = Round()
"""The only round of a plan with one group."""


class Start(ABC):
    """What happens to the input before the stages. Each kind is a frozen dataclass of the fields it reads."""

    kind: ClassVar[str]
    """Its name in a plan file."""
    reduces: ClassVar[bool] = True
    """Whether it runs kernels. If not, the first stage gathers raw input."""
    exchanges: ClassVar[int] = 0
    """The exchanges that it has of its own."""
    allows_holes: ClassVar[bool] = False
    """Whether some outputs may have fewer inputs than others. Most kinds move whole rectangles."""

    def begin(self, progress: Progress, this: Round = WHOLE) -> Progress:
        """What `lowered` returns, after the checks that all kinds share."""
        if progress.problem.has_holes and not self.allows_holes:
            raise UnsuitedError(f"the start {self.kind} needs sets of one size; start in place")
        return self.lowered(progress, this)

    @abstractmethod
    def lowered(self, progress: Progress, this: Round = WHOLE) -> Progress:
        """`progress` after the start of `this` round, with a matrix for each group that has open outputs.

        Raises `UnsuitedError` or `NoVertexError` if the start cannot be carried out.
        """

    @abstractmethod
    def techniques(self) -> Iterator[tuple[str, str]]:
        """For each thing that it does, a phrase for the table of stages, and the meaning of that."""
