"""What a method of a composite is."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from ..problem.reduction import Reduction
from .composer import Composer
from .values import Statistic, Tensor

MOVE_ENDS = "move-ends"


def _no_remark(reduction: Reduction) -> str | None:
    return None


@dataclass(frozen=True)
class Method:
    """A named recipe. It takes the input and returns the result, in any type and on any tiles."""

    name: str
    recipe: Callable[[Composer, Tensor], Tensor | Statistic]
    objection: Callable[[Reduction], str | None] = _no_remark
    """Why it would get this reduction wrong, if it would."""
    moves_ends: bool = False
    """Whether each split set first goes whole to one tile."""

    def after_moving_ends(self) -> "Method":
        """The same recipe on whole sets."""
        return replace(self, name=f"{MOVE_ENDS}+{self.name}", moves_ends=True)
