"""What the solver may choose from: the placements of a composite, and the labels allowed on each."""

from collections.abc import Iterator, Sequence

from ..lowering.decisions import Block
from ..lowering.unsuited import CANNOT_BUILD
from ..nodes.kinds import Either
from ..problem.composite_ops import accuracy_lost
from ..support.clock import check_clock
from .arrangements import ARRANGEMENTS, arrangement_of
from .choosing import Offer
from .methods.method import MethodChoice
from .placements import Placement, settled
from .recipes import objections_of
from .trials import Trials


def offers_for(
    trials: Trials, blocks: Sequence[Block | None], methods: Sequence[str], tuned: bool
) -> Iterator[Offer]:
    """The placements that suit the methods. Inputs only move where that may win, or is asked for."""
    may_stay = not all(map(arrangement_of, methods))
    for block in blocks:
        as_given = Placement(settled(trials.problem, block), block)
        for arrangement in (None, *ARRANGEMENTS.values()):
            placement = as_given.arranged(arrangement)
            names = [name for name in methods if arrangement_of(name) is arrangement]
            if not names or (may_stay and not placement.may_win):
                continue
            if offer := _offer(trials, placement, names, tuned):
                yield offer


def _offer(trials: Trials, placement: Placement, methods: Sequence[str], tuned: bool) -> Offer | None:
    """The offer of those methods that suit the placement. For each other, the reason is noted."""
    check_clock()
    try:
        _ = placement.moves  # finding them tells whether the arrangement suits the inputs
    except CANNOT_BUILD as error:
        for name in methods:
            trials.unsuited.setdefault(name, str(error))
        return None
    objections = objections_of(placement.recipes)
    asked: set[str] = set()
    for name in methods:
        reason = next((objections[part] for part in name.split("+") if part in objections), None)
        if reason:
            trials.unsuited.setdefault(name, reason)
        else:
            asked.update(name.split("+"))

    def labels(node: Either) -> list[str]:
        """The labels that were asked for, or else all that may be used. Of equal ones, only the first."""
        allowed = list(node.labels)
        if isinstance(node.choice, MethodChoice):
            sound = [label for label in allowed if trials.problem.graph.fast_math or not accuracy_lost(label)]
            allowed = [label for label in allowed if label in asked] or sound
            if not placement.splits_sets and node.labels[0] in allowed:
                same = {method.name for method in node.choice.methods if method.for_split_sets}
                allowed = [label for label in allowed if label not in same]
        elif not tuned:
            allowed = allowed[:1]
        return allowed

    return Offer(placement, labels) if asked else None
