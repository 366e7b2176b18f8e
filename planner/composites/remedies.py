"""Brings a candidate within the constraints, and above all within memory.

A `Candidate` proposes its own remedies: fewer exchanges or less memory for its reductions, and more rounds or
pieces. Slices of columns come after those. Tapered rounds are the last resort, where no recipe has a plan.
"""

from dataclasses import replace

from ...vertices.dtypes import DType
from .candidates import Candidate
from .decisions import CompositeDecisions
from .placements import Placement
from .reducers import Allowance
from .rounds import has_many_statistics
from .trials import Trials, better

_TAPERED_ROUNDS = (6, 9, 13, 19, 28, 42, 64, 96, 144)
_SLOW_PROGRESS = 0.7  # of the excess: twice as many rounds should leave about half of it, or less
_MESSAGE_PRICE = 1024  # cycles
_MUCH_CODE = 0.25  # of the memory beside inputs and results


def repaired(trials: Trials, placement: Placement, current: Candidate, any_plan: bool) -> Candidate:
    """The candidate after its remedies. Slices repeat every exchange, so they are tried last.

    But pieces keep a statistic of every set. Slices come first if a float for each does not fit, or if
    any plan will do, and they come alone if a half does not fit.
    """
    sets = placement.outline[placement.lead].holders
    if _may_slice(placement, current) and (any_plan or not current.has_room_for(sets, DType.FLOAT)):
        sliced = _sliced(trials, placement, current)
        if sliced and not (sliced.broken and current.has_room_for(sets, DType.HALF)):
            return sliced
        return _with_remedies(trials, placement, current)
    current = _with_remedies(trials, placement, current)
    if _may_slice(placement, current):
        return _sliced(trials, placement, current) or current
    return current


def _sliced(trials: Trials, placement: Placement, current: Candidate) -> Candidate | None:
    sliced = trials.attempt(placement, current.in_slices, Allowance())
    return sliced and _with_remedies(trials, placement, sliced)


def _with_remedies(trials: Trials, placement: Placement, current: Candidate) -> Candidate:
    """Takes the best remedy until the constraints are met, or none comes nearer to that."""
    while current.broken:
        if current.parts_needed > trials.problem.effort.recipe_rounds:
            trials.limits_hit.add("recipe_rounds")
        nearby = (trials.attempt(placement, *remedy) for remedy in current.remedies())
        nearest = min(filter(None, nearby), key=lambda one: one.rank, default=current)
        if nearest.distance >= current.distance:
            break
        current = nearest
    return current


def _may_slice(placement: Placement, current: Candidate) -> bool:
    is_too_large = "memory" in current.broken and current.decisions.rounds == 1
    return is_too_large and bool(current.reductions) and has_many_statistics(placement)


def in_tapered_rounds(
    trials: Trials, placement: Placement, decisions: CompositeDecisions, tuned: bool
) -> Candidate | None:
    """The best candidate in tapered rounds. If their exchange code is too much, messages get a price."""
    choices = replace(decisions.choices, tapered=True, finish_first=tuned)
    nearest = _in_more_rounds(trials, placement, replace(decisions, choices=choices), Allowance())
    if nearest and nearest.broken and nearest.reductions and nearest.code_share > _MUCH_CODE:
        # A reduction's own search then also sends its result to the tiles, in few messages.
        sparing = replace(decisions, choices=replace(choices, finish_first=False))
        other = _in_more_rounds(trials, placement, sparing, Allowance(message_price=_MESSAGE_PRICE))
        nearest = better(other, nearest)
    return nearest


def _in_more_rounds(
    trials: Trials, placement: Placement, decisions: CompositeDecisions, allowance: Allowance
) -> Candidate | None:
    """The best of more and more rounds, which are tried for as long as they free much memory."""
    tried: list[Candidate] = []
    for rounds in _TAPERED_ROUNDS:
        if rounds > trials.problem.effort.recipe_rounds:
            if tried:
                trials.limits_hit.add("recipe_rounds")
            break
        found = trials.attempt(placement, replace(decisions, rounds=rounds), allowance)
        if found is None:  # the reductions of smaller rounds may fit
            continue
        is_slow = len(tried) > 1 and found.excess > _SLOW_PROGRESS * tried[-2].excess
        tried.append(found)
        if is_slow or found.code_share > 1 or set(found.broken) != {"memory"}:
            break
    return min(tried, key=lambda one: one.rank, default=None)
