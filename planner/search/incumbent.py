"""The best plan so far, and the check that every plan must pass to become it."""

from dataclasses import dataclass, replace

from ..builder.program import Program
from ..graph.domains import UNLIMITED
from ..layout.problem import Problem
from ..lowering.decisions import Decisions
from ..problem.effort import Cuts
from ..solver.counted import meets_constraints


@dataclass(frozen=True, eq=False)
class SearchResult:
    """A plan's decisions and its program.

    The search was `complete` unless time ran out. `estimate` is a strategy's own idea of the cycles.
    """

    decisions: Decisions
    program: Program
    complete: bool = True
    limits_hit: tuple[str, ...] = ()
    estimate: int | None = None

    def is_best_under(self, capacity: int) -> bool:
        """Whether it is also the result for tiles of this capacity: it fits, and they allow nothing new."""
        own = self.program.problem.capacity
        return capacity == own or self.program.peak_bytes <= capacity < own


class Incumbent:
    """The best plan so far that meets every constraint. With `any_plan`, the first one ends the search."""

    def __init__(self, problem: Problem, any_plan: bool = False, limit: int = UNLIMITED) -> None:
        self.problem = problem
        self.any_plan = any_plan
        self.found: SearchResult | None = None
        self.limit = limit  # the most cycles of a plan that is still looked for
        self._given_up = 0  # cycles above the limit that a better plan can have too, by `Effort.min_gain`
        self.cuts = Cuts()
        self.memory_pruned = False  # whether memory has ruled out something that looked better
        self.excess = UNLIMITED  # the fewest bytes by which a plan has not fitted

    @property
    def satisfied(self) -> bool:
        """Whether there is no need to look further."""
        return self.any_plan and self.found is not None

    @property
    def limits_hit(self) -> tuple[str, ...]:
        """The effort limits that may have hidden a better plan."""
        cuts = Cuts(self.cuts)
        if self._given_up:
            cuts.note("min_gain", self.limit + 1)
        return cuts.up_to(min(self.limit + self._given_up, UNLIMITED - 1))

    def offer(self, decisions: Decisions, program: Program) -> None:
        """Keeps the plan if it is legal and better."""
        if program.cycles > self.limit + self._given_up:
            return
        broken = violations(program)
        if "memory" in broken:
            self.memory_pruned = True
            self.excess = min(self.excess, int(program.excess.max()))
        if not broken:
            self.found = SearchResult(decisions, program)
            self._given_up = program.cycles * self.problem.effort.min_gain // 100
            self.limit = program.cycles - 1 - self._given_up

    def result(self, complete: bool) -> SearchResult | None:
        """The best plan, with how its search went."""
        return self.found and replace(self.found, complete=complete, limits_hit=self.limits_hit)


def violations(program: Program) -> dict[str, str]:
    """The constraints that a program breaks by its exact figures, each with a clause that says how."""
    problem, moves = program.problem, program.moves
    constraints = problem.constraints
    broken = {}
    if constraints.max_stages is not None and len(moves) > constraints.max_stages:
        broken["max_stages"] = f"it has {len(moves)} exchanges, over max_stages {constraints.max_stages}"
    fan_in = program.fan_in
    if constraints.max_fan_in and fan_in > constraints.max_fan_in:
        broken["max_fan_in"] = f"its fan-in is {fan_in}, over max_fan_in {constraints.max_fan_in}"
    for pin in constraints.pins:
        move = moves[pin.stage - 1] if pin.stage <= len(moves) else None
        if not move or pin.factor not in (None, move.factor) or pin.width not in (None, move.width):
            broken["pins"] = f"it does not keep the pin {pin}"
    if not program.fits:
        tile = int(program.excess.argmax())
        needs = program.temporary_bytes[:, tile].max()
        broken["memory"] = (
            f"it needs {needs:,} temporary bytes on tile {tile}, which has {problem.room[tile]:,}"
        )
    checked = {"max_stages", "max_fan_in", "pins", "max_temp_bytes", "use_tiles", "method"}
    others = constraints.given().keys() - checked
    if others and not broken and not meets_constraints(program):
        broken = dict.fromkeys(sorted(others), f"it does not meet the {' or '.join(sorted(others))}")
    return broken
