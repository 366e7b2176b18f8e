"""What each planner did on each problem, and the scores that this adds up to."""

import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any, Self

from .planners import BEST
from .problems import BenchProblem


def ratio(cycles: int | None, other: int | None) -> float | None:
    """One count over another, if both are known. A schedule without steps counts as one cycle."""
    return None if cycles is None or other is None else max(cycles, 1) / max(other, 1)


@dataclass(frozen=True)
class Attempt:
    """One planner on one problem: the replayed `cycles` of its schedule, or else an `error`."""

    cycles: int | None = None
    peak_bytes: int | None = None
    seconds: float | None = None
    """The wall clock of planning alone. A folder of schedules has none."""
    limits_hit: tuple[str, ...] = ()
    error: str | None = None

    @classmethod
    def from_outcome(cls, outcome: Mapping[str, Any]) -> Self:
        """From the JSON data of a trial."""
        values = {field.name: outcome[field.name] for field in fields(cls) if field.name in outcome}
        values["limits_hit"] = tuple(outcome.get("limits_hit", ()))
        return cls(**values)


@dataclass(frozen=True)
class ProblemResult:
    """A problem, its lower bound, and each planner's attempt by its name."""

    problem: BenchProblem
    lower_bound: int | None
    attempts: Mapping[str, Attempt]

    def over_best(self, planner: str) -> float | None:
        """The planner's cycles over those of `best`."""
        return ratio(self.attempts[planner].cycles, self.attempts[BEST].cycles)

    def gap(self, planner: str) -> float | None:
        """The planner's cycles over the lower bound."""
        return ratio(self.attempts[planner].cycles, self.lower_bound)

    def verdict(self, planner: str) -> str:
        """`win`, `tie` or `loss` against `best`, or `failed`. To solve what `best` does not is a win."""
        cycles, best = self.attempts[planner].cycles, self.attempts[BEST].cycles
        if cycles is None:
            return "failed"
        return "win" if best is None or cycles < best else "tie" if cycles == best else "loss"

    def figures(self, planner: str) -> dict[str, Any]:
        """Everything about one attempt, as JSON data."""
        attempt = self.attempts[planner]
        compared = {"over_best": self.over_best(planner), "gap": self.gap(planner)}
        own = asdict(attempt) | {"limits_hit": list(attempt.limits_hit)}
        return {"verdict": self.verdict(planner), "cycles": attempt.cycles} | compared | own


@dataclass(frozen=True)
class Score:
    """One planner over some problems. Every ratio is over the problems that it solved, or `None`."""

    name: str
    solved: int
    failed: int
    wins: int
    ties: int
    losses: int
    geomean: float | None
    """The geometric mean of its cycles over those of `best`: under 1 is better than `best`."""
    worst: float | None
    gap: float | None
    """The geometric mean of its cycles over the lower bound."""
    worst_gap: float | None
    median_seconds: float | None
    max_seconds: float | None


def overall(results: Sequence[ProblemResult]) -> list[Score]:
    """Each planner's score."""
    return [_score(planner, results) for planner in (results[0].attempts if results else ())]


def by_family(results: Sequence[ProblemResult]) -> dict[str, list[Score]]:
    """Each planner's score on the problems of each family."""
    families = defaultdict(list)
    for result in results:
        families[result.problem.family].append(result)
    return {family: overall(some) for family, some in families.items()}


def _score(planner: str, results: Sequence[ProblemResult]) -> Score:
    verdicts = [result.verdict(planner) for result in results]
    solved = [result for result in results if result.attempts[planner].cycles is not None]
    seconds = [time for result in solved if (time := result.attempts[planner].seconds) is not None]
    return Score(
        planner,
        len(solved),
        verdicts.count("failed"),
        verdicts.count("win"),
        verdicts.count("tie"),
        verdicts.count("loss"),
        *_mean_and_worst([result.over_best(planner) for result in solved]),
        *_mean_and_worst([result.gap(planner) for result in solved]),
        statistics.median(seconds) if seconds else None,
        max(seconds, default=None),
    )


def _mean_and_worst(ratios: Sequence[float | None]) -> tuple[float | None, float | None]:
    known = [value for value in ratios if value is not None]
    return (statistics.geometric_mean(known), max(known)) if known else (None, None)
