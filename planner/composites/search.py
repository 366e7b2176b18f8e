"""The search for a composite's plan: over placements, methods and types, and then over the tunings.

Planning a reduction takes far longer than anything else here. So recipes are counted in the order of their
estimates, and not at all once an estimate is well over the best plan. Reductions that cost alike are searched
once, for all recipes.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import fields, replace

import numpy as np

from ..layout.problem import Problem
from ..lowering.decisions import Block
from ..nodes.graph import in_order
from ..nodes.kinds import Reduce
from ..search.incumbent import SearchResult
from ..support.clock import OutOfTime
from ..support.errors import NoPlanError, OutOfTimeError
from .attempts import Attempts
from .candidates import Candidate
from .choosing import proposals
from .decisions import Choices, CompositeDecisions
from .estimates import SHORT_VERTEX
from .offers import offers_for
from .placements import Placement, blocks_for
from .recipes import methods_named
from .reducers import Allowance, Searches
from .remedies import in_tapered_rounds, repaired
from .rounds import can_deal, has_many_statistics
from .trials import Trials
from .tunings import REWRITES

_SHORT_PASSES = 2  # that the tunings may still save
_EARLY_CHOICES = (
    ("channel_vector", "finish_first"),
    ("finish_first",),
    ("by_chip",),
    ("vector_vertex",),
    ("fetch_to_slots",),
    ("reduce_slots",),
    ("aligned_supersets",),
)
"""The choices that are tried on every recipe that is counted, each with those that go with it."""


def search_composite(
    problem: Problem,
    searches: Searches | None = None,
    methods: Sequence[str] | None = None,
    any_plan: bool = False,
    tuned: bool = True,
    one_by_one: bool = False,
    attempts: Attempts | None = None,
    even_spread: bool = True,
) -> SearchResult:
    """The quickest plan of the named `methods`, which default to those that the constraints allow.

    With `any_plan` it is the first that is found. Unless `tuned`, recipes keep their plain choices. With
    `one_by_one`, their nodes also share no step. Raises `OutOfTimeError` or `NoPlanError`; the latter has a
    `conflict` if no method suits the problem at all. Searches under several ceilings may share `attempts`.
    A caller that has the plan for `linear` can leave the `even_spread` out of a free layout's search.
    """
    methods = methods or methods_named(problem, problem.constraints.method)
    if not _result_fits(problem):
        raise NoPlanError("the result alone does not fit beside the input")
    trials = Trials(problem, searches or Searches(), attempts)
    search = _Search(trials, any_plan, tuned and not one_by_one)
    blocks = blocks_for(problem)
    choices = Choices(reduce_apart=one_by_one, one_by_one=one_by_one)
    complete = True
    try:
        # The even spread is searched by itself, just as `linear` would be, so `free` cannot lose to that.
        for some in (blocks[:-1], blocks[-1:] if even_spread else []):
            search.run(some, methods, choices)
    except (OutOfTime, OutOfTimeError):
        complete = False
    if best := trials.best:
        limits_hit = trials.limits_hit.union(*(one.limits_hit for one in best.reductions))
        complete = complete and all(one.complete for one in best.reductions)
        return SearchResult(best.decisions, best.program, complete, tuple(sorted(limits_hit)))
    if not complete:
        raise OutOfTimeError("no plan was found in time; raise the time limit")
    reasons = trials.unsuited | trials.broken
    why = "; ".join(f"method {name}: {reason}" for name, reason in reasons.items()) or "no tile may work"
    conflict = ("method",) if trials.unsuited and not trials.broken else ()
    raise NoPlanError(why, conflict, limits_hit=tuple(sorted(trials.limits_hit)))


class _Search:
    """Chooses which recipes and which tunings the `trials` count."""

    def __init__(self, trials: Trials, any_plan: bool, tuned: bool) -> None:
        self.trials = trials
        self.problem = trials.problem
        self.any_plan = any_plan
        self.tuned = tuned
        self._tunings = 0
        self._slack = 1 + self.problem.effort.recipe_slack / 100

    @property
    def limit(self) -> float:
        """The cycles beyond which an estimate, or a plan before its tunings, is not followed up."""
        if self.trials.best and self.any_plan:
            return -1
        if self.trials.best_of_run is None:
            return math.inf
        return self._with_slack(self.trials.best_of_run.program.cycles)

    def _with_slack(self, cycles: float) -> float:
        return self._slack * cycles + _SHORT_PASSES * int(self.problem.target.pass_cycles(SHORT_VERTEX))

    def run(self, blocks: Sequence[Block | None], methods: Sequence[str], choices: Choices) -> None:
        """Searches the layouts of these blocks. The plans of an earlier run cut nothing short."""
        if self.trials.best and self.any_plan:
            return
        self.trials.best_of_run = None
        untuned: list[tuple[Placement, Candidate]] = []
        first_proposed: dict[Placement, CompositeDecisions] = {}
        best_estimate = -1.0
        counted: dict[tuple[Placement, str], float] = {}  # the estimate of each method's first plan
        offers = list(offers_for(self.trials, blocks, methods, self.tuned))

        def limit() -> float:
            """The estimate of the best plan so far may have been too high as well."""
            return max(self.limit, self._slack * best_estimate)

        for proposal in proposals(offers, limit) if offers else ():
            if self.trials.best_of_run and len(untuned) >= self.problem.effort.recipes:
                self.trials.limits_hit.add("recipes")
                break
            placement, recipe, before = proposal.placement, proposal.recipe, self.trials.best_of_run
            name = recipe.method_name(placement.arrangement)
            # Recipes that differ only in their types are misjudged alike, so their estimates are compared.
            if proposal.estimate > self._slack * counted.get((placement, name), math.inf):
                continue
            decisions = CompositeDecisions(
                method=name,
                options=recipe.open_options,
                choices=self._first_choices(placement, choices),
                block=placement.block,
            )
            first_proposed.setdefault(placement, decisions)
            if proposal.rounds > 1 and can_deal(placement):
                decisions = replace(decisions, rounds=proposal.rounds)
            else:
                decisions = replace(decisions, pieces=proposal.rounds)
            if found := self._first_attempt(placement, decisions):
                found = self._with_early_choices(placement, found)
                untuned.append((placement, repaired(self.trials, placement, found, self.any_plan)))
                if not found.broken:
                    counted.setdefault((placement, name), proposal.estimate)
            if self.trials.best_of_run is not before and not self.any_plan:
                best_estimate = proposal.estimate
        if self.tuned:
            for placement, found in sorted(untuned, key=lambda pair: pair[1].rank):
                self._tune(placement, found)
        hopeless = {(placement, one.decisions.method) for placement, one in untuned if one.has_too_much_code}
        # An arrangement keeps a copy of what it moves, so it is less likely to fit.
        for placement in sorted(first_proposed, key=lambda one: one.arrangement is not None):
            decisions = first_proposed[placement]
            if not self.trials.best and self.trials.broken and (placement, decisions.method) not in hopeless:
                self._taper(placement, decisions)

    def _first_choices(self, placement: Placement, choices: Choices) -> Choices:
        """A search that may try no tuning makes those that nearly always pay."""
        if self.tuned and not self.problem.effort.tunings:
            return replace(choices, finish_first=True, vector_vertex=placement.makes_columns)
        return choices

    def _taper(self, placement: Placement, decisions: CompositeDecisions) -> None:
        """Tries tapered rounds, and tunes the best of them if it only just fails."""
        nearest = in_tapered_rounds(self.trials, placement, decisions, self.tuned)
        if nearest and nearest.broken and self.tuned and not nearest.is_far_too_large:
            self._tune(placement, nearest)

    def _first_attempt(self, placement: Placement, decisions: CompositeDecisions) -> Candidate | None:
        """Reductions that cannot follow one plan may still have a plan each.

        Statistics that are too large for pieces may still fit in rounds. Those of too many tiles to gather
        may still be gathered by chip.
        """
        found = self.trials.attempt(placement, decisions, Allowance())
        if found is None and decisions.pieces > 1 and has_many_statistics(placement):
            found = self.trials.attempt(
                placement, replace(decisions, rounds=decisions.pieces, pieces=1), Allowance()
            )
        if found is None and self.tuned and self.problem.target.chips > 1:
            by_chip = replace(decisions.choices, by_chip=True)
            found = self.trials.attempt(placement, replace(decisions, choices=by_chip), Allowance())
        if found is None and decisions.method in self.trials.unsuited:
            return self.trials.attempt(
                placement,
                replace(decisions, choices=replace(decisions.choices, reduce_apart=True)),
                Allowance(),
            )
        return found

    def _with_early_choices(self, placement: Placement, current: Candidate) -> Candidate:
        """Tries the choices without which a recipe may look far worse than it is."""
        for names in _EARLY_CHOICES if self.tuned and self.limit > 0 else ():
            if current.is_worth_trying(names[0]):
                current = self._with_choices(placement, current, current.met.intersection(names))
        return current

    def _with_choices(self, placement: Placement, current: Candidate, names: Iterable[str]) -> Candidate:
        """The candidate with these choices set, if that is better."""
        if self._tunings >= self.problem.effort.tunings and not current.broken:
            self.trials.limits_hit.add("tunings")
            return current
        self._tunings += 1
        choices = replace(current.decisions.choices, **dict.fromkeys(names, True))
        other = self.trials.attempt(
            placement, replace(current.decisions, choices=choices), current.allowance, current
        )
        return other if other and other.rank < current.rank else current

    def _tune(self, placement: Placement, current: Candidate) -> None:
        """Tries fewer pieces, and then one of the `Choices` at a time. It keeps each change that helps."""
        while current.decisions.pieces > 2 and not current.broken and current.program.cycles <= self.limit:
            fewer = replace(current.decisions, pieces=current.decisions.pieces * 7 // 8)
            other = self.trials.attempt(placement, fewer, current.allowance, current)
            if other is None or other.rank >= current.rank:
                break
            current = other
        for name in (field.name for field in fields(Choices)):
            if current.program.cycles > self.limit:
                return
            if not current.is_worth_trying(name) or any(name == names[0] for names in _EARLY_CHOICES):
                continue
            if name in REWRITES and not current.broken and _is_slow_to_tune(placement):
                self.trials.limits_hit.add("varied_boxes")
            else:
                current = self._with_choices(placement, current, [name])


def _is_slow_to_tune(placement: Placement) -> bool:
    """Whether the inputs have very many boxes, and each statistic is only one number."""
    boxes = sum(len(tensor.boxes) for tensor in placement.given.values())
    sizes = {node.size for node in in_order(placement.recipes) if isinstance(node, Reduce)}
    return boxes > placement.problem.effort.varied_boxes and sizes == {1}


def _result_fits(problem: Problem) -> bool:
    """Whether each tile has room for the results that must end where an input was."""
    needed = np.zeros_like(problem.room)
    for result, destination in zip(problem.graph.results, problem.destinations, strict=True):
        layout = problem.layouts[destination.like]
        if layout and destination.name == "input" and result not in problem.graph.inputs:
            needed = needed + layout.elements(problem.target.total_tiles) * result.dtype.size
    return bool((needed <= problem.room).all())
