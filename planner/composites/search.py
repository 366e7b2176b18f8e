"""The search for a composite's plan: over placements, methods and types, and then over the tunings.

Planning a reduction takes far longer than anything else here. So recipes are counted in the order of their
estimates, and not at all once an estimate is well over the best plan. Reductions that cost alike are searched
once, for all recipes.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields, replace

import numpy as np

from ...vertices.dtypes import DType
from ..layout.problem import Problem
from ..lowering.decisions import Block
from ..lowering.unsuited import CANNOT_BUILD
from ..nodes.graph import in_order
from ..nodes.kinds import Either, Reduce
from ..problem.composite_ops import accuracy_lost
from ..search.incumbent import SearchResult
from ..support.clock import OutOfTime, check_clock
from ..support.errors import NoPlanError, OutOfTimeError
from .arrangements import ARRANGEMENTS, arrangement_of
from .attempts import Attempts
from .candidates import Candidate
from .choosing import Offer, proposals
from .decisions import Choices, CompositeDecisions
from .estimates import SHORT_VERTEX
from .lower import compose
from .methods.method import MethodChoice
from .placements import Placement, blocks_for, settled
from .recipes import methods_named, objections_of
from .reducers import Allowance, Searches, SearchingReducer
from .rounds import can_deal, has_many_statistics, is_sliced
from .tunings import REWRITES

_SHORT_PASSES = 2  # that the tunings may still save
_TAPERED_ROUNDS = (6, 9, 13, 19, 28, 42, 64, 96, 144)
_SLOW_PROGRESS = 0.7  # of the excess: twice as many rounds should leave about half of it, or less
_MESSAGE_PRICE = 1024  # cycles
_MUCH_CODE = 0.25  # of the memory beside inputs and results
_GREAT_CHOICES = (
    ("channel_vector", "finish_first"),
    ("finish_first",),
    ("by_chip",),
    ("vector_vertex",),
    ("fetch_to_slots",),
    ("reduce_slots",),
    ("aligned_supersets",),
)
"""Those that are tried on every recipe that is counted. Each is followed by those that go with it."""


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
    search = _Search(problem, searches or Searches(), any_plan, tuned and not one_by_one, attempts)
    blocks = blocks_for(problem)
    choices = Choices(reduce_apart=one_by_one, one_by_one=one_by_one)
    complete = True
    try:
        # The even spread is searched by itself, just as `linear` would be, so `free` cannot lose to that.
        for some in (blocks[:-1], blocks[-1:] if even_spread else []):
            search.run(some, methods, choices)
    except (OutOfTime, OutOfTimeError):
        complete = False
    if best := search.best:
        limits_hit = search.limits_hit.union(*(one.limits_hit for one in best.reductions))
        complete = complete and all(one.complete for one in best.reductions)
        return SearchResult(best.decisions, best.program, complete, tuple(sorted(limits_hit)))
    if not complete:
        raise OutOfTimeError("no plan was found in time; raise the time limit")
    reasons = search.unsuited | search.broken
    why = "; ".join(f"method {name}: {reason}" for name, reason in reasons.items()) or "no tile may work"
    raise NoPlanError(why, ("method",) if search.unsuited and not search.broken else ())


class _Search:
    """Keeps the `best` plan so far, and for methods without one the reason."""

    def __init__(
        self, problem: Problem, searches: Searches, any_plan: bool, tuned: bool, attempts: Attempts | None
    ) -> None:
        self.attempts = attempts
        self.problem = problem
        self.searches = searches
        self.any_plan = any_plan
        self.tuned = tuned
        self.best: Candidate | None = None
        self._best_of_run: Candidate | None = None
        self.unsuited: dict[str, str] = {}
        self.broken: dict[str, str] = {}
        self.limits_hit: set[str] = set()
        self._tunings = 0
        self._slack = 1 + problem.effort.recipe_slack / 100

    @property
    def limit(self) -> float:
        """The cycles beyond which an estimate, or a plan before its tunings, is not followed up."""
        if self.best and self.any_plan:
            return -1
        if self._best_of_run is None:
            return math.inf
        return self._with_slack(self._best_of_run.program.cycles)

    def _with_slack(self, cycles: float) -> float:
        return self._slack * cycles + _SHORT_PASSES * int(self.problem.target.pass_cycles(SHORT_VERTEX))

    def run(self, blocks: Sequence[Block | None], methods: Sequence[str], choices: Choices) -> None:
        """Searches the layouts of these blocks. The plans of an earlier run cut nothing short."""
        if self.best and self.any_plan:
            return
        self._best_of_run = None
        untuned: list[tuple[Placement, Candidate]] = []
        first_proposed: dict[Placement, CompositeDecisions] = {}
        best_estimate = -1.0
        counted: dict[tuple[Placement, str], float] = {}  # the estimate of each method's first plan
        offers = list(self._offers(blocks, methods))

        def limit() -> float:
            """The estimate of the best plan so far may have been too high as well."""
            return max(self.limit, self._slack * best_estimate)

        for proposal in proposals(offers, limit) if offers else ():
            if self._best_of_run and len(untuned) >= self.problem.effort.recipes:
                self.limits_hit.add("recipes")
                break
            placement, recipe, before = proposal.placement, proposal.recipe, self._best_of_run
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
                found = self._with_great_choices(placement, found)
                untuned.append((placement, self._repaired(placement, found)))
                if not found.broken:
                    counted.setdefault((placement, name), proposal.estimate)
            if self._best_of_run is not before and not self.any_plan:
                best_estimate = proposal.estimate
        if self.tuned:
            for placement, found in sorted(untuned, key=lambda pair: pair[1].rank):
                self._tune(placement, found)
        # An arrangement keeps a copy of what it moves, so it is less likely to fit.
        for placement in sorted(first_proposed, key=lambda one: one.arrangement is not None):
            if self.best is None and self.broken:
                self._taper(placement, first_proposed[placement])

    def _first_choices(self, placement: Placement, choices: Choices) -> Choices:
        """A search that may try no tuning makes those that nearly always pay."""
        if self.tuned and not self.problem.effort.tunings:
            return replace(choices, finish_first=True, vector_vertex=placement.makes_columns)
        return choices

    def _taper(self, placement: Placement, decisions: CompositeDecisions) -> None:
        """The last resort: tapered rounds, and if their exchange code is too much, fewer messages too."""
        choices = replace(decisions.choices, tapered=True, finish_first=self.tuned)
        nearest = self._in_more_rounds(placement, replace(decisions, choices=choices), Allowance())
        if nearest and nearest.broken and nearest.reductions and nearest.code_share > _MUCH_CODE:
            # A reduction's own search then also sends its result to the tiles, in few messages.
            sparing = replace(decisions, choices=replace(choices, finish_first=False))
            other = self._in_more_rounds(placement, sparing, Allowance(message_price=_MESSAGE_PRICE))
            nearest = _better(other, nearest)
        if nearest and nearest.broken and self.tuned and not nearest.is_far_too_large:
            self._tune(placement, nearest)

    def _in_more_rounds(
        self, placement: Placement, decisions: CompositeDecisions, allowance: Allowance
    ) -> Candidate | None:
        """The best of more and more rounds, which are tried for as long as they free much memory."""
        tried: list[Candidate] = []
        for rounds in _TAPERED_ROUNDS:
            if rounds > self.problem.effort.recipe_rounds:
                if tried:
                    self.limits_hit.add("recipe_rounds")
                break
            found = self._attempt(placement, replace(decisions, rounds=rounds), allowance)
            if found is None:  # the reductions of smaller rounds may fit
                continue
            is_slow = len(tried) > 1 and found.excess > _SLOW_PROGRESS * tried[-2].excess
            tried.append(found)
            if is_slow or found.code_share > 1 or set(found.broken) != {"memory"}:
                break
        return min(tried, key=lambda one: one.rank, default=None)

    def _offers(self, blocks: Sequence[Block | None], methods: Sequence[str]) -> Iterator[Offer]:
        """The placements that suit the methods. Inputs only move where that may win, or is asked for."""
        may_stay = not all(map(arrangement_of, methods))
        for block in blocks:
            as_given = Placement(settled(self.problem, block), block)
            for arrangement in (None, *ARRANGEMENTS.values()):
                placement = as_given.arranged(arrangement)
                names = [name for name in methods if arrangement_of(name) is arrangement]
                if names and (not may_stay or placement.may_win) and (offer := self._offer(placement, names)):
                    yield offer

    def _offer(self, placement: Placement, methods: Sequence[str]) -> Offer | None:
        check_clock()
        try:
            placement.moves  # noqa: B018
        except CANNOT_BUILD as error:
            for name in methods:
                self.unsuited.setdefault(name, str(error))
            return None
        objections, asked = objections_of(placement.recipes), set[str]()
        for name in methods:
            reason = next((objections[part] for part in name.split("+") if part in objections), None)
            if reason:
                self.unsuited.setdefault(name, reason)
            else:
                asked.update(name.split("+"))

        def labels(node: Either) -> list[str]:
            """Those that were asked for, or else all that may be used. Of equal options, only the first."""
            allowed = list(node.labels)
            if isinstance(node.choice, MethodChoice):
                sound = [
                    label for label in allowed if self.problem.graph.fast_math or not accuracy_lost(label)
                ]
                allowed = [label for label in allowed if label in asked] or sound
                if not placement.splits_sets and node.labels[0] in allowed:
                    same = {method.name for method in node.choice.methods if method.for_split_sets}
                    allowed = [label for label in allowed if label not in same]
            elif not self.tuned:
                allowed = allowed[:1]
            return allowed

        return Offer(placement, labels) if asked else None

    def _first_attempt(self, placement: Placement, decisions: CompositeDecisions) -> Candidate | None:
        """Reductions that cannot follow one plan may still have a plan each.

        Statistics that are too large for pieces may still fit in rounds. Those of too many tiles to gather
        may still be gathered by chip.
        """
        found = self._attempt(placement, decisions, Allowance())
        if found is None and decisions.pieces > 1 and has_many_statistics(placement):
            found = self._attempt(
                placement, replace(decisions, rounds=decisions.pieces, pieces=1), Allowance()
            )
        if found is None and self.tuned and self.problem.target.chips > 1:
            by_chip = replace(decisions.choices, by_chip=True)
            found = self._attempt(placement, replace(decisions, choices=by_chip), Allowance())
        if found is None and decisions.method in self.unsuited:
            return self._attempt(
                placement,
                replace(decisions, choices=replace(decisions.choices, reduce_apart=True)),
                Allowance(),
            )
        return found

    def _with_great_choices(self, placement: Placement, current: Candidate) -> Candidate:
        """Tries the choices without which a recipe may look far worse than it is."""
        for names in _GREAT_CHOICES if self.tuned and self.limit > 0 else ():
            if current.is_worth_trying(names[0]):
                current = self._with_choices(placement, current, current.met.intersection(names))
        return current

    def _with_choices(self, placement: Placement, current: Candidate, names: Iterable[str]) -> Candidate:
        """The candidate with these choices set, if that is better."""
        if self._tunings >= self.problem.effort.tunings and not current.broken:
            self.limits_hit.add("tunings")
            return current
        self._tunings += 1
        choices = replace(current.decisions.choices, **dict.fromkeys(names, True))
        other = self._attempt(
            placement, replace(current.decisions, choices=choices), current.allowance, current
        )
        return other if other and other.rank < current.rank else current

    def _tune(self, placement: Placement, current: Candidate) -> None:
        """Tries fewer pieces, and then one of the `Choices` at a time. It keeps each change that helps."""
        while current.decisions.pieces > 2 and not current.broken and current.program.cycles <= self.limit:
            fewer = replace(current.decisions, pieces=current.decisions.pieces * 7 // 8)
            other = self._attempt(placement, fewer, current.allowance, current)
            if other is None or other.rank >= current.rank:
                break
            current = other
        for name in (field.name for field in fields(Choices)):
            if current.program.cycles > self.limit:
                return
            if not current.is_worth_trying(name) or any(name == names[0] for names in _GREAT_CHOICES):
                continue
            if name in REWRITES and not current.broken and _is_slow_to_tune(placement):
                self.limits_hit.add("varied_boxes")
            else:
                current = self._with_choices(placement, current, [name])

    def _repaired(self, placement: Placement, current: Candidate) -> Candidate:
        """The candidate after its remedies. Slices repeat every exchange, so they are tried last.

        But pieces keep a statistic of every set. Slices come first if a float for each does not fit, or if
        any plan will do, and they come alone if a half does not fit.
        """
        sets = placement.outline[placement.lead].holders
        if _may_slice(placement, current) and (self.any_plan or not current.has_room_for(sets, DType.FLOAT)):
            sliced = self._sliced(placement, current)
            if sliced and not (sliced.broken and current.has_room_for(sets, DType.HALF)):
                return sliced
            return self._with_remedies(placement, current)
        current = self._with_remedies(placement, current)
        if _may_slice(placement, current):
            return self._sliced(placement, current) or current
        return current

    def _sliced(self, placement: Placement, current: Candidate) -> Candidate | None:
        sliced = self._attempt(placement, current.in_slices, Allowance())
        return sliced and self._with_remedies(placement, sliced)

    def _with_remedies(self, placement: Placement, current: Candidate) -> Candidate:
        """Takes the best remedy until the constraints are met, or none comes nearer to that."""
        while current.broken:
            if current.parts_needed > self.problem.effort.recipe_rounds:
                self.limits_hit.add("recipe_rounds")
            nearby = (self._attempt(placement, *remedy) for remedy in current.remedies())
            nearest = min(filter(None, nearby), key=lambda one: one.rank, default=current)
            if nearest.distance >= current.distance:
                break
            current = nearest
        return current

    def _attempt(
        self,
        placement: Placement,
        decisions: CompositeDecisions,
        allowance: Allowance,
        rival: Candidate | None = None,
    ) -> Candidate | None:
        """The candidate of these decisions, unless its cycles already show that it loses to the `rival`."""
        check_clock()
        key = decisions, repr(allowance)
        found = self.attempts.recall(key, placement.problem) if self.attempts else None
        found = found or self._composed(placement, decisions, allowance)
        if found is None:
            return None
        if self.attempts:
            self.attempts.keep(key, found)
        if rival and not rival.broken and found.program.cycles >= rival.program.cycles:
            return None
        if found.broken:
            self.broken[decisions.method] = ", and ".join(found.broken.values())
        else:
            self._best_of_run = _better(self._best_of_run, found)
            self.best = _better(self.best, found)
        return found

    def _composed(
        self, placement: Placement, decisions: CompositeDecisions, allowance: Allowance
    ) -> Candidate | None:
        """The candidate of these decisions. If there is none, the reason is noted."""
        reducer, name = SearchingReducer(self.searches, allowance), decisions.method
        try:
            composed = compose(placement, decisions, reducer)
        except CANNOT_BUILD as error:
            self.unsuited.setdefault(name, str(error))
            return None
        except NoPlanError as error:
            if isinstance(error, OutOfTimeError):
                raise
            self.broken.setdefault(name, "a reduction in it has no plan that meets the constraints")
            return None
        decisions = replace(decisions, reductions=tuple(reducer.decided), indices=tuple(reducer.indices))
        program = composed.program
        return Candidate(
            decisions,
            program,
            allowance,
            reducer.results,
            frozenset(reducer.written),
            composed.met,
            is_sliced=is_sliced(placement, decisions),
        )


def _may_slice(placement: Placement, current: Candidate) -> bool:
    is_too_large = "memory" in current.broken and current.decisions.rounds == 1
    return is_too_large and bool(current.reductions) and has_many_statistics(placement)


def _is_slow_to_tune(placement: Placement) -> bool:
    """Whether the inputs have very many boxes, and each statistic is only one number."""
    boxes = sum(len(tensor.boxes) for tensor in placement.given.values())
    sizes = {node.size for node in in_order(placement.recipes) if isinstance(node, Reduce)}
    return boxes > placement.problem.effort.varied_boxes and sizes == {1}


def _better(one: Candidate | None, other: Candidate) -> Candidate:
    return one if one and one.rank <= other.rank else other


def _result_fits(problem: Problem) -> bool:
    """Whether each tile has room for the results that must end where an input was."""
    needed = np.zeros_like(problem.room)
    for result, destination in zip(problem.graph.results, problem.destinations, strict=True):
        layout = problem.layouts[destination.like]
        if layout and destination.name == "input" and result not in problem.graph.inputs:
            needed = needed + layout.elements(problem.target.total_tiles) * result.dtype.size
    return bool((needed <= problem.room).all())
