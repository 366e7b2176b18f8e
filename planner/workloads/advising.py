"""Finds what to change first in a workload, by counting and planning again with one thing changed.

A workload's total is a sum over jobs: problems that run alone, and groups that run together. Each different
job is dealt with once. Its saved decisions are counted again under each change, which is quick. Searches are
kept for the dearest jobs, and for the changes under which the decisions no longer hold.
"""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ...model.target import TARGET_FIELDS
from ..api.improvements import (
    FIELD_CHANGES,
    Effect,
    Improvement,
    Surroundings,
    improvements,
    objection_to,
)
from ..settings.by_name import ByName, by_name
from ..settings.requests import Request
from .advice import Advice, Saving
from .dearest import dearest_rows
from .rows import Row
from .running import Runner
from .tasks import PlanningTask, RecountingTask

_MOST_SEARCHED = 20
"""The jobs, and the problems, that count as the dearest."""
_PROMISING = 2
"""So many of the changes that only lower a cost are planned again: those that save most when counted."""


@dataclass(frozen=True, eq=False)
class _Job:
    """The `members` that run together, or a single one. The workload's `rows` have it `runs` times."""

    members: tuple[Row, ...]
    cycles: int
    runs: int
    rows: tuple[Row, ...]

    @cached_property
    def problems(self) -> tuple[Request, ...]:
        return tuple(row.problem for row in self.members if row.problem)

    @cached_property
    def surroundings(self) -> Surroundings:
        """Of the whole job: its members share a target and constraints, and compete for memory."""
        return replace(
            _surroundings(self.members[0]),
            peak_bytes=sum(row.peak_bytes or 0 for row in self.members),
            rounds=max(row.plan["rounds"] for row in self.members),
        )

    @cached_property
    def changes(self) -> list[Improvement]:
        """The changes to its target and to its constraints."""
        return [change for change in improvements(self.surroundings) if change.kind != "layout"]

    def changed(self, change: Improvement) -> tuple[Request, ...]:
        return tuple(replace(problem, **change.arguments) for problem in self.problems)


@dataclass
class _Trial:
    """One change to one job, and the fewest `cycles` that have been found with it so far."""

    job: _Job
    change: Improvement
    cycles: int | None = None
    planned_again: bool = False


def advice_for(rows: Sequence[Row], runner: Runner) -> Advice:
    """The dearest rows, and what each change of a layout, a constraint or a field of the target saves."""
    jobs = _jobs(rows)
    baseline = sum(row.total_cycles or 0 for row in rows)
    dearest = dearest_rows(rows)
    trials = _recounted(jobs, runner)
    _search(_worth_a_search(trials, jobs[:_MOST_SEARCHED]), runner)
    savings = []
    untried = _objections(jobs)
    for setting, same in _by_setting(trials).items():
        if lost := next((trial for trial in same if trial.cycles is None), None):
            untried[setting] = f"with {lost.change.name}, {lost.job.rows[0].name} has no plan"
        else:
            savings.append(_saving(same, baseline))
    layouts = _layout_savings(jobs, baseline, runner)
    savings += [saving for of_job in layouts.values() for saving in of_job]
    saved_by_layouts = sum(max(0, *(saving.saved for saving in of_job)) for of_job in layouts.values())
    return Advice(
        baseline=baseline,
        dearest=dearest,
        what_ifs=tuple(sorted(savings, key=lambda saving: saving.cycles)),
        with_all_layouts=baseline - saved_by_layouts,
        untried=untried,
        problems=len(dearest),
        searched=len({row.problem_key for _, tensor in _tensors(jobs)[:_MOST_SEARCHED] for row in tensor}),
        unplanned=sum(row.cycles is None for row in rows),
    )


def _jobs(rows: Sequence[Row]) -> list[_Job]:
    """The different jobs that take any cycles, the dearest first."""
    together: dict[tuple[str, int], list[Row]] = defaultdict(list)
    for place, row in enumerate(rows):
        if row.joint_group is not None:
            together["group", row.joint_group].append(row)
        elif row.total_cycles:
            together["row", place].append(row)
    jobs: dict[tuple[str, ...], _Job] = {}
    for group in together.values():
        first = group[0]
        if first.joint_group is None:
            job = _Job((first,), first.cycles or 0, first.item.count, (first,))
        else:
            members = tuple(row for row in group for _ in range(row.item.count))
            job = _Job(members, first.joint_cycles or 0, 1, tuple(group))
        key = tuple(row.problem_key for row in job.members)
        if equal := jobs.get(key):
            job = replace(equal, runs=equal.runs + job.runs, rows=equal.rows + job.rows)
        jobs[key] = job
    return sorted((job for job in jobs.values() if job.cycles), key=lambda job: -job.cycles * job.runs)


def _surroundings(row: Row) -> Surroundings:
    problem = row.problem
    assert problem is not None
    out_layout = problem.out_layout or row.plan["out_layout"]  # a formula's default depends on its results
    return Surroundings(
        problem.target,
        problem.constraints,
        problem.layout,
        out_layout,
        row.peak_bytes or 0,
        row.plan["rounds"],
        is_sharded=row.item.sharded or row.item.on_each_chip,
    )


def _objections(jobs: Sequence[_Job]) -> dict[str, str]:
    """The fields of the target that are changed for no job, each with the dearest job's reason."""
    tried = {change.setting for job in jobs for change in job.changes}
    left = [field for field in TARGET_FIELDS if jobs and field not in tried]
    return {field: objection_to(field, jobs[0].surroundings) or "" for field in left}


def _recounted(jobs: Sequence[_Job], runner: Runner) -> list[_Trial]:
    """Each change to each job, with the count of the job's own decisions where they still hold."""
    trials = [[_Trial(job, change) for change in job.changes] for job in jobs]
    countable = [[trial for trial in of_job if trial.change.effect is not Effect.MOVED] for of_job in trials]
    tasks = [
        RecountingTask(
            job.problems,
            tuple(row.decisions for row in job.members),
            job.cycles,
            tuple(trial.change.arguments for trial in of_job),
        )
        for job, of_job in zip(jobs, countable, strict=True)
    ]
    for of_job, outcome in zip(countable, runner.run(tasks, "counting again"), strict=True):
        for trial, cycles in zip(of_job, outcome.get("cycles", ()), strict=False):  # a failure has none
            trial.cycles = cycles
    return [trial for of_job in trials for trial in of_job]


def _by_setting(trials: Sequence[_Trial]) -> dict[str, list[_Trial]]:
    settings = defaultdict(list)
    for trial in trials:
        settings[trial.change.setting].append(trial)
    return settings


def _saved(trials: Sequence[_Trial]) -> int:
    return sum((one.job.cycles - one.cycles) * one.job.runs for one in trials if one.cycles is not None)


def _worth_a_search(trials: Sequence[_Trial], dearest: Sequence[_Job]) -> list[_Trial]:
    """The trials that have no count yet, and those of the dearest jobs where a search may gain most."""
    cheaper = _by_setting([trial for trial in trials if trial.change.effect is Effect.CHEAPER])
    promising = sorted(cheaper, key=lambda setting: -_saved(cheaper[setting]))[:_PROMISING]
    return [
        trial
        for trial in trials
        if trial.cycles is None
        or (
            trial.job in dearest
            and (trial.change.effect is Effect.FREER or trial.change.setting in promising)
        )
    ]


def _task(problems: tuple[Request, ...]) -> PlanningTask:
    return PlanningTask(problems, joint=len(problems) > 1, beside_popops=False)


def _planned_cycles(jobs: Sequence[tuple[Request, ...]], runner: Runner, label: str) -> list[int | None]:
    outcomes = runner.run([_task(problems) for problems in jobs], label)
    return [outcome.get("plan", outcome).get("cycles") for outcome in outcomes]


def _search(trials: Sequence[_Trial], runner: Runner) -> None:
    """Plans the trials again, and lets each keep its quicker plan."""
    found = _planned_cycles([trial.job.changed(trial.change) for trial in trials], runner, "planning again")
    for trial, cycles in zip(trials, found, strict=True):
        if cycles is not None:
            trial.cycles = cycles if trial.cycles is None else min(cycles, trial.cycles)
            trial.planned_again = True


def _saving(trials: Sequence[_Trial], baseline: int) -> Saving:
    """What the trials of one setting save together."""
    change, saved = trials[0].change, _saved(trials)
    name = change.name
    if any(trial.change.name != name for trial in trials):  # the rows have different targets
        name = f"{change.setting} {FIELD_CHANGES[change.setting].words}"
    planned_again = all(trial.planned_again for trial in trials)
    return Saving(change.kind, change.setting, name, baseline - saved, saved, planned_again)


def _tensors(jobs: Sequence[_Job]) -> list[tuple[_Job, list[Row]]]:
    """The rows of each job that must have one layout, the dearest first.

    They are the equal rows, and the reductions of a model's node, which read the same tensor.
    """
    tensors: dict[tuple[_Job, str], list[Row]] = defaultdict(list)
    for job in jobs:
        for row in job.rows:
            is_one_tensor = row.item.joint or len(job.members) == 1
            tensors[job, "" if is_one_tensor else row.problem_key].append(row)
    found = [(job, rows) for (job, _), rows in tensors.items()]
    return sorted(found, key=lambda pair: -sum(row.total_cycles or 0 for row in pair[1]))


def _layout_changes(jobs: Sequence[_Job]) -> Iterator[tuple[_Job, list[Row], Improvement]]:
    """A model's results stay where they are wanted, since moving them would only charge the next node."""
    for job, rows in _tensors(jobs)[:_MOST_SEARCHED]:
        for change in improvements(_surroundings(rows[0])):
            if change.setting == "layout" or (change.setting == "out_layout" and rows[0].item.node is None):
                yield job, rows, change


def _layout_savings(jobs: Sequence[_Job], baseline: int, runner: Runner) -> dict[_Job, list[Saving]]:
    """For each job, what the layouts save that the planner chooses when they are free.

    A job is planned with the layout's text, so each figure is what the user gets who passes that text on.
    """
    changes = list(_layout_changes(jobs))
    free = [
        _task((replace(rows[0].problem, **change.arguments),))
        for _, rows, change in changes
        if rows[0].problem
    ]
    offers = []
    for (job, rows, change), outcome in zip(changes, runner.run(free, "choosing layouts"), strict=True):
        if "plan" in outcome:
            text = outcome["chosen_layout"] if change.setting == "layout" else "free"
            offers.append((job, rows, change.setting, text))
    found = _planned_cycles([_with_layout(*offer) for offer in offers], runner, "trying layouts")
    savings = defaultdict(list)
    for (job, rows, setting, text), cycles in zip(offers, found, strict=True):
        if cycles is not None:
            saved = (job.cycles - cycles) * job.runs
            flag = f"--{setting.replace('_', '-')} {shlex.quote(text)}"
            names = tuple(row.name for row in rows)
            savings[job].append(Saving("layout", setting, flag, baseline - saved, saved, True, names, text))
    return savings


def _with_layout(job: _Job, rows: Sequence[Row], setting: str, text: str) -> tuple[Request, ...]:
    """The job's problems, where those of `rows` have the layout or the output layout `text`."""
    layout = by_name(text)
    arguments: dict[str, Any] = {setting: dict(layout.named) if isinstance(layout, ByName) else layout}
    keys = {row.problem_key for row in rows}
    return tuple(
        replace(problem, **arguments) if row.problem_key in keys else problem
        for row, problem in zip(job.members, job.problems, strict=True)
    )
