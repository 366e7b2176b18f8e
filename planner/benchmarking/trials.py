"""Runs every planner on every problem. A trial that goes wrong has a reason, and the others go on."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from ..api.planning import lower_bound, plan
from ..api.results import Plan
from ..problem.effort import DEFAULT_EFFORT, EffortSpec, effort_of
from ..problem.reduction import Reduction
from ..support.digests import digest
from ..support.errors import CheckError, NoPlanError
from ..support.files import FilePath
from ..support.plugins import describe_error
from ..workloads.journal import Outcome
from ..workloads.running import Runner
from .planners import BEST, Planner, PlannerCrash, PlannerSpec, StrategySpec, planners_of
from .problems import BenchProblem
from .result import BenchResult
from .scores import Attempt, ProblemResult
from .suite import read_suite

_LONGEST_REASON = 400


def bench(
    suite: Any = "standard",
    planners: PlannerSpec | Iterable[PlannerSpec] | Mapping[str, PlannerSpec] = (),
    schedules: FilePath | Iterable[FilePath] = (),
    *,
    strategies: StrategySpec | Iterable[StrategySpec] = (),
    effort: EffortSpec = DEFAULT_EFFORT,
    export: FilePath | None = None,
    jobs: int | None = 1,
    executor: Any = None,
    journal: FilePath | None = None,
    progress: bool = False,
    isolated: bool = False,
) -> BenchResult:
    """Scores `planners`, and the folders `schedules`, against `best` on a `Suite` or what `read_suite` takes.

    A planner is a strategy's name (`all` for each), `module:function`, `file.py:function`, or a function
    from a `BenchProblem` to a `Plan`, a `Schedule` or its dict; a dict of planners gives them names.
    `strategies` are further rivals, each in a form that `plan` takes as its `strategy`. Every schedule is
    replayed and held against its problem. `effort` is that of `best` and of the strategies. `export` is a
    folder for the problems' files.
    `jobs`, `executor`, `journal` and `progress` are those of `plan_batch`. `isolated` runs even one job in
    another process, so that a planner that kills its process fails alone.

    >>> result = bench([{"shape": (16, 64), "axes": 0, "tiles": 16}], ["gather", lambda problem: {}])
    >>> [(score.name, score.solved) for score in result.planners]
    [('best', 1), ('gather', 1), ('<lambda>', 0)]
    """
    problems = read_suite(suite)
    rivals = planners_of(
        [planners] if isinstance(planners, str) or callable(planners) else planners,
        [schedules] if isinstance(schedules, str | os.PathLike) else schedules,
        [strategies] if isinstance(strategies, str) or callable(strategies) else strategies,
        effort_of(effort),
    )
    if export is not None:
        problems.export(export)
    trials = [Trial(problem, planner) for problem in problems.problems for planner in rivals]
    with Runner(jobs, executor, journal, progress, isolated) as runner:
        outcomes = iter(runner.run(trials, "benchmarking"))
    results = []
    for problem in problems.problems:
        found = {planner.name: next(outcomes) for planner in rivals}
        attempts = {name: Attempt.from_outcome(outcome) for name, outcome in found.items()}
        results.append(ProblemResult(problem, found[BEST].get("lower_bound"), attempts))
    return BenchResult(problems, tuple(results))


@dataclass(frozen=True, eq=False)
class Trial:
    """One planner on one problem: a task for the `Runner`. Only figures outlive it, never the schedule."""

    problem: BenchProblem
    planner: Planner

    @cached_property
    def key(self) -> str:
        """The same text for the same trial, in any process."""
        return digest("bench", self.problem, self.planner.name, self.planner.fingerprint(self.problem))

    def is_final(self, outcome: Outcome) -> bool:
        """A resumed run repeats what failed, since the cause may be gone."""
        return "error" not in outcome

    def perform(self) -> Outcome:
        """The fields of an `Attempt`; for `best`, also the problem's `lower_bound`."""
        _load_planner()
        problem = self.problem
        outcome: Outcome = {}
        try:
            answer, outcome["seconds"] = self.planner.solve(problem)
            if isinstance(answer, Plan):
                outcome["limits_hit"] = list(answer.limits_hit)
                if self.planner.name == BEST:
                    outcome["lower_bound"] = answer.lower_bound
                answer = answer.schedule()
            checked = problem.verify(answer)
            outcome |= {"cycles": checked.cycles, "peak_bytes": checked.peak_bytes}
        except (NoPlanError, CheckError, PlannerCrash, ValueError) as error:
            outcome["error"] = str(error)[:_LONGEST_REASON] or "the planner has no plan"
            if self.planner.name == BEST and isinstance(error, NoPlanError):
                asked = problem.reduction, problem.target, problem.layout, problem.out_layout
                outcome["lower_bound"] = lower_bound(*asked)
        except Exception as error:  # such as a lack of memory, or a Schedule whose arrays are malformed
            outcome["error"] = f"the schedule cannot be replayed: {describe_error(error)}"[:_LONGEST_REASON]
        return outcome


@cache
def _load_planner() -> None:
    """Plans once in each process, so that no trial's time includes the import of the solver."""
    plan(Reduction((4, 4), 0, dtype="float"), layout="partials")
