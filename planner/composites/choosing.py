"""Chooses a placement, the methods, the types and the rounds of a composite together, with CP-SAT.

These interact: a method decides which nodes there are, the placement what each costs, and the types both that
and how much memory they take. Nodes that several options share are paid for once. The model is small,
because all nodes that the same options need have one variable between them.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...vertices.counting import ceil_div
from ..lowering.unsuited import CANNOT_BUILD
from ..nodes.graph import in_order
from ..nodes.kinds import Either, Node
from ..support.clock import check_clock
from .estimates import Estimates
from .placements import Placement
from .recipes import Recipe, recipe_with

if TYPE_CHECKING:
    from ortools.sat.python.cp_model import CpModel, IntVar, LinearExprT

_HOPELESS = 1 << 36
"""The cycles of what seems not to fit, or to have no vertex. It is tried only if nothing else has a plan."""
_PASSES_IN_A_ROUND = 6

Option = tuple[Either, str] | None
"""One way through an `Either`. `None` stands for the results themselves."""


@dataclass(frozen=True)
class Offer:
    """A placement, and the labels that each `Either` in its recipes may take."""

    placement: Placement
    labels: Callable[[Either], Sequence[str]]


@dataclass(frozen=True)
class Proposal:
    """A recipe on a placement, the fewest rounds or pieces in which it may fit, and its estimated cycles."""

    placement: Placement
    recipe: Recipe
    rounds: int = 1
    estimate: int = 0


def proposals(offers: Sequence[Offer], limit: Callable[[], float] = lambda: math.inf) -> Iterator[Proposal]:
    """Every recipe of every offer, from the lowest estimate up to the `limit`, which may change on the way.

    The moves of an arrangement are slow to list. So they are first given their least cycles, and are listed
    only once the solver has chosen them in spite of those.
    """
    if len(offers) == 1 and (only := _only_recipe(offers[0])):
        yield Proposal(offers[0].placement, only)
        return
    from ortools.sat.python import cp_model

    from ...model.solving import solve

    model = cp_model.CpModel()
    parts = [_OfferModel(model, offer) for offer in offers]
    model.add_exactly_one(part.taken for part in parts)
    model.minimize(sum(part.cycles for part in parts))
    unlisted = [part for part in parts if part.placement.moves]
    while True:
        check_clock()
        solver, status = solve(model, brief=True, cp_model_presolve=False)
        if status != cp_model.OPTIMAL or solver.objective_value > limit():
            return
        part = next(part for part in parts if solver.value(part.taken))
        if part in unlisted:
            unlisted.remove(part)
            part.price_moves()
            continue
        picked = {choice: label for (choice, label), pick in part.picks.items() if solver.value(pick)}
        recipe = recipe_with(part.placement.recipes, lambda node, picked=picked: picked[node.choice])  # type: ignore[misc]
        rounds = 1 + solver.value(part.more_rounds)
        yield Proposal(part.placement, recipe, rounds, round(solver.objective_value))
        model.add_bool_or([~part.taken, *(~part.picks[option] for option in recipe.options.items())])


def _only_recipe(offer: Offer) -> Recipe | None:
    choices = [node for node in in_order(offer.placement.recipes) if isinstance(node, Either)]
    if any(len(offer.labels(node)) != 1 for node in choices):
        return None
    return recipe_with(offer.placement.recipes, lambda node: offer.labels(node)[0])


class _OfferModel:
    """The variables of one offer. If it is `taken`, `picks` has one label for each choice."""

    def __init__(self, model: "CpModel", offer: Offer) -> None:
        self.placement = offer.placement
        self.taken = model.new_bool_var("")
        self.picks: dict[tuple[Hashable, str], IntVar] = {}
        self.more_rounds = model.new_int_var(0, self.placement.problem.effort.recipe_rounds - 1, "")
        self._model = model
        self._labels = offer.labels
        self._estimates = Estimates(offer.placement)
        self._followed: dict[Option, IntVar] = {None: self.taken}

        self._start = model.new_int_var(0, _HOPELESS, "")
        model.add(self._start >= self._estimates.least_start_cycles * self.taken)

        target = self.placement.problem.target
        costs: list[LinearExprT] = [
            self._start,
            _PASSES_IN_A_ROUND * target.launch_cycles * self.more_rounds,
        ]
        sharers: dict[tuple[Hashable, int], list[IntVar]] = defaultdict(list)
        for needed, nodes in self._groups():
            estimates = [self._estimates.of[node] for node in nodes]
            cycles = sum(estimate.cycles for estimate in estimates)
            rounds = self._least_rounds(max(estimate.live_bytes for estimate in estimates))
            if rounds and rounds > 1:
                model.add(self.more_rounds >= rounds - 1).only_enforce_if(needed)
            costs.append((min(cycles, _HOPELESS) if rounds else _HOPELESS) * needed)
            for estimate in estimates:
                for step in estimate.shared.items():
                    sharers[step].append(needed)
        self.cycles = sum([*costs, *self._shared_cycles(sharers)])

    def price_moves(self) -> None:
        """Raises the cycles of the start from the least to those of its listed moves."""
        try:
            cycles = self._estimates.start_cycles
        except CANNOT_BUILD:
            cycles = _HOPELESS
        self._model.add(self._start >= cycles * self.taken)

    def _groups(self) -> list[tuple["IntVar", list[Node]]]:
        """The nodes that the same options need, with a variable that is true if one of those is followed."""
        recipes = self.placement.recipes
        needed_by: dict[Node, set[Option]] = defaultdict(set, {result: {None} for result in recipes})
        groups: dict[frozenset[Option], tuple[IntVar, list[Node]]] = {}
        for node in reversed(in_order(recipes)):
            if not needed_by[node]:
                continue
            options = frozenset([None] if None in needed_by[node] else needed_by[node])
            if options not in groups:
                groups[options] = self._any_of(options), []
            needed, nodes = groups[options]
            nodes.append(node)
            if isinstance(node, Either):
                for label in self._labels(node):
                    self._follow(node, label, needed)
                    needed_by[node.args[node.labels.index(label)]].add((node, label))
                picks = [self.picks[node.choice, label] for label in self._labels(node)]
                self._model.add(sum(picks) == 1).only_enforce_if(needed)
            else:
                for arg in node.args:
                    needed_by[arg] |= options
        return list(groups.values())

    def _any_of(self, options: frozenset[Option]) -> "IntVar":
        # A set has no steady order, and the solver's answer on a tie depends on the order of its constraints.
        followed = sorted((self._followed[option] for option in options), key=lambda variable: variable.index)
        if len(followed) == 1:
            return followed[0]
        needed = self._model.new_bool_var("")
        for variable in followed:
            self._model.add_implication(variable, needed)
        return needed

    def _follow(self, node: Either, label: str, needed: "IntVar") -> None:
        if (node.choice, label) not in self.picks:
            self.picks[node.choice, label] = self._model.new_bool_var("")
        self._followed[node, label] = followed = self._model.new_bool_var("")
        self._model.add_bool_or([~needed, ~self.picks[node.choice, label], followed])

    def _shared_cycles(self, sharers: dict[tuple[Hashable, int], list["IntVar"]]) -> list["IntVar"]:
        """For each shared step, the most cycles that any node which is needed has for it."""
        steps: dict[Hashable, IntVar] = {}
        for (step, cycles), groups in sharers.items():
            if step not in steps:
                steps[step] = self._model.new_int_var(0, _HOPELESS, "")
            for needed in groups:
                self._model.add(steps[step] >= min(cycles, _HOPELESS) * needed)
        return list(steps.values())

    def _least_rounds(self, live_bytes: int) -> int | None:
        """In the last round, the results of all others are live beside its own share of these bytes."""
        problem = self.placement.problem
        room = int(problem.room[problem.input_bytes.argmax()])
        if live_bytes <= room:
            return 1
        kept = self._estimates.result_bytes
        if room <= kept:
            return None
        rounds = int(ceil_div(live_bytes - kept, room - kept))
        return rounds if rounds <= problem.effort.recipe_rounds else None
