"""Plans every reduction of a workload."""

import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, islice, pairwise
from typing import Any

from ..items.elementwise import elementwise_cycles
from ..items.workload import Item, Workload
from ..problem.reduction import Reduction
from ..settings.blame import SettingError
from ..settings.element_types import notes_on_types
from ..settings.requests import Request, check_setting, only_settings, problem_of
from ..support.errors import NoPlanError
from ..support.files import FilePath, write_atomically
from ..support.limits import MAX_JOINT, require_within
from ..support.overwrites import claim_output, protecting_inputs
from .cuts import cut_to_fit
from .journal import Outcome
from .plan_folder import plan_paths
from .reading import read_workload
from .results import Batch
from .rows import Row
from .running import Runner
from .sharding import require_no_layout, sharded, with_plainest_shards
from .tasks import BAD_INPUT, NO_PLAN, BestAlone, PlanningTask


def plan_batch(
    workload: Any,
    *,
    shard: str | None = None,
    joint: bool = False,
    schedule: FilePath | None = None,
    jobs: int | None = 1,
    executor: Any = None,
    journal: FilePath | None = None,
    progress: bool = False,
    save_plans: FilePath | None = None,
    **settings: Any,
) -> Batch:
    """Plans a `Workload`, or anything that `read_workload` takes. Equal problems are planned once.

    `settings`, such as `target`, `tiles`, `layout` or `max_stages`, hold for each row that has none of its
    own. With `joint`, the rows of a list run together, and their joint `schedule` can be saved. The work is
    done by `executor`, or else by `jobs` processes (`None`: as many as pay). Finished plans are added to the
    file `journal`, and those already in it are not planned again. Each row's plan is saved in the folder
    `save_plans`. `shard` names a symbolic size of a model, which is then cut over the chips.

    >>> rows = [{"shape": (64, 8), "axes": 0, "count": 3}, {"shape": (64, 8), "axes": 5}]
    >>> [row.share for row in plan_batch(rows, tiles=4).rows]
    [1.0, None]
    """
    if schedule is not None and not joint:
        raise ValueError("--schedule saves a joint schedule, so it needs --joint")
    on_types = notes_on_types([only_settings(settings)])
    with protecting_inputs():
        if schedule is not None:
            claim_output("--schedule", schedule)
        settings = checked_settings(settings)
        if shard is not None:
            require_no_layout(settings)
        workload = read_workload(workload, dtype=settings.get("dtype"))
        workload = sharded(workload, shard).with_defaults(settings)
        with Runner(jobs, executor, journal, progress) as runner:
            (batch,) = plan_workloads([workload], runner, joint, schedule, save_plans)
    notes = batch.notes + on_types + _against_earlier_total(batch)
    return replace(batch, notes=tuple(dict.fromkeys(notes)))


def _against_earlier_total(batch: Batch) -> tuple[str, ...]:
    """A note if the list is an earlier result, and its total was another."""
    cells = [str(row.item.extras.get("total_cycles") or 0) for row in batch.rows]
    earlier = sum(int(cell) for cell in cells if cell.isascii() and cell.isdigit() and len(cell) < 30)
    if earlier in (0, batch.cycles):
        return ()
    return (
        f"the list's own total_cycles add up to {earlier:,}, not {batch.cycles:,}; "
        "its rows, the flags, a file that it names or the planner have changed since",
    )


def checked_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Settings for all rows, under their real names. A bad one is no row's fault, and raises."""
    given = only_settings(settings)
    return {name: check_setting(name, value) for name, value in given.items() if value is not None}


def plan_workloads(
    workloads: Sequence[Workload],
    runner: Runner,
    joint: bool,
    schedule: FilePath | None = None,
    save_plans: FilePath | None = None,
) -> list[Batch]:
    """Plans the rows of all workloads alone, and then those that run together."""
    if joint and any(workload.is_model for workload in workloads):
        raise ValueError(
            "--joint is for lists of independent reductions, and a model's nodes depend on each other"
        )
    workloads = cut_to_fit(workloads, partial(_tried, runner=runner, keeps_plan=save_plans is not None))
    tables = [[_posed(item) for item in workload.items] for workload in workloads]
    for rows in tables:
        together = Counter[str | None]()
        for row in rows:
            if joint or row.item.group:
                together[None if joint else row.item.group] += row.item.count
        require_within("runs to plan jointly", max(together.values(), default=0), MAX_JOINT)
    tables = _planned_alone(tables, runner, save_plans)
    groups = [_groups(rows, joint, least=1 if schedule else 2) for rows in tables]
    if schedule is not None and len(groups[0]) != 1:
        raise ValueError(
            "a joint schedule needs rows that have a plan, and share one target and one set of constraints"
        )
    path = None if schedule is None else os.fspath(schedule)
    tasks = [
        _joint_task([rows[i] for i in group], path)
        for rows, each in zip(tables, groups, strict=True)
        for group in each
    ]
    outcomes = iter(runner.run(tasks, "planning jointly"))
    batches = []
    for workload, rows, each in zip(workloads, tables, groups, strict=True):
        found = [(group, next(outcomes)) for group in each]
        if schedule is not None and "error" in found[0][1]:
            raise NoPlanError(f"there is no joint schedule to save: {found[0][1]['error']}")
        batches.append(_totalled(rows, found, workload.notes))
    return batches


def _planned_alone(tables: list[list[Row]], runner: Runner, folder: FilePath | None) -> list[list[Row]]:
    rows = [row for each in tables for row in each]
    paths = [None] * len(rows) if folder is None else plan_paths(folder, [row.name for row in rows])
    outcomes = iter(runner.run(_tasks(rows, keeps_plan=folder is not None), "planning"))
    done = (
        _planned(row, next(outcomes), path) if row.problem else row
        for row, path in zip(rows, paths, strict=True)
    )
    return [list(islice(done, len(each))) for each in tables]


def _tasks(rows: Sequence[Row], keeps_plan: bool) -> list[PlanningTask]:
    """A task for each row that has a problem. A model's formula that has no plan is cut, not diagnosed."""
    return [
        PlanningTask((row.problem,), keeps_plan=keeps_plan, diagnoses=not row.item.description)
        for row in rows
        if row.problem
    ]


def _tried(items: Sequence[Item], runner: Runner, keeps_plan: bool) -> list[Row]:
    """The items' rows, with no file written. The runner remembers their plans."""
    rows = [_posed(item) for item in items]
    outcomes = iter(runner.run(_tasks(rows, keeps_plan), "planning formulas"))
    return [_planned(row, next(outcomes), None) if row.problem else row for row in rows]


def _failed(row: Row, status: str, message: str, setting: str | None) -> Row:
    if row.item.row is not None:
        column = f", column {setting}" if setting else ""
        message = f"row {row.item.row}{column}: {message}"
    return replace(row, status=status, error=message)


def _posed(item: Item) -> Row:
    if item.error is not None:
        return Row(item, status=BAD_INPUT if item.node is None else NO_PLAN, error=item.error)
    try:
        if item.sharded:
            item = with_plainest_shards(item)
        return Row(item, problem_of(item.settings))
    except SettingError as error:
        return _failed(Row(item), BAD_INPUT, str(error), error.setting)


def _planned(row: Row, outcome: Outcome, path: str | None) -> Row:
    if "error" in outcome:
        return _failed(row, outcome["status"], outcome["error"], outcome.get("setting"))
    if path is not None:
        write_atomically(path, outcome["file"])
    plan = outcome["plan"]
    return replace(
        row,
        status=plan["status"],
        plan=plan,
        fan_ins=tuple(outcome["fan_ins"]),
        plan_file=path,
        decisions=outcome["decisions"],
        chosen_layout=outcome.get("chosen_layout"),
        popops_cycles=outcome["popops_cycles"],
        elementwise_cycles=_estimate(row),
        total_cycles=plan["cycles"] * row.item.count,
    )


def _estimate(row: Row) -> int | None:
    """The cycles of the element-wise work that the row's schedule leaves out, if that work is known."""
    steps = row.item.elementwise
    if steps and row.problem and isinstance(row.problem.reduction, Reduction):
        return elementwise_cycles(steps, row.problem.reduction, row.problem.target)
    return None if steps is None else 0


def _groups(rows: Sequence[Row], joint: bool, least: int) -> list[list[int]]:
    """The places of the rows that are to run together. They must share what a joint plan has one of."""
    groups = defaultdict(list)
    for place, row in enumerate(rows):
        item = row.item
        problem = row.problem
        if (
            not (problem and row.plan and item.count)
            or problem.strategy != "best"
            or not isinstance(problem.reduction, Reduction)
            or problem.reduction.composite
        ):
            continue
        if joint or item.joint or item.group:
            label = None if joint else (item.node, item.group)
            shared = problem.target, problem.constraints, problem.time_limit, problem.effort
            groups[label, shared].append(place)
    return [group for group in groups.values() if sum(rows[place].item.count for place in group) >= least]


def _joint_task(rows: Sequence[Row], schedule: str | None) -> PlanningTask:
    """The task with a member for each run of each row. It is told the plans that the rows have alone."""
    problems: list[Request] = []
    bests = {}
    for row in rows:
        assert row.problem and row.plan
        if row.status == "complete":
            bests[len(problems)] = BestAlone(row.decisions, row.plan["cycles"], tuple(row.plan["limits_hit"]))
        problems += [row.problem] * row.item.count
    return PlanningTask(tuple(problems), joint=True, schedule=schedule, bests=bests)


def _totalled(rows: list[Row], groups: Sequence[tuple[list[int], Outcome]], notes: tuple[str, ...]) -> Batch:
    bound = 0
    number = 0
    for group, outcome in groups:
        if "error" in outcome:
            notes += (f"the rows from {rows[group[0]].name} on run in turn, not jointly: {outcome['error']}",)
            continue
        if outcome["status"] == "stopped":
            notes += (f"time ran out while planning {rows[group[0]].name} and its group jointly",)
        bound += outcome["lower_bound"]
        number += 1
        parts = _apportion(outcome["cycles"], [rows[place].total_cycles or 0 for place in group])
        for place, part in zip(group, parts, strict=True):
            rows[place] = replace(
                rows[place],
                joint_group=number,
                joint_cycles=outcome["cycles"],
                joint_parts=outcome["parts"],
                total_cycles=part,
            )
    bound += sum((row.lower_bound or 0) * row.item.count for row in rows if row.joint_group is None)
    total = sum(row.total_cycles or 0 for row in rows)
    nodes = _node_cycles(rows)
    for place, row in enumerate(rows):
        if row.total_cycles is not None:
            share = row.total_cycles / (total or 1)
            rows[place] = replace(row, share=share, node_cycles=nodes.get(row.item.node))
    return Batch(tuple(rows), notes, bound)


def _apportion(whole: int, weights: Sequence[int]) -> list[int]:
    """Whole numbers in proportion to `weights` that add up to `whole`."""
    ends = list(accumulate(weights if any(weights) else [1] * len(weights), initial=0))
    return [hi * whole // ends[-1] - lo * whole // ends[-1] for lo, hi in pairwise(ends)]


def _node_cycles(rows: Sequence[Row]) -> dict[int | None, int]:
    """The whole cost of each node all of whose parts have one."""
    costs: dict[int | None, int] = defaultdict(int)
    incomplete = {row.item.node for row in rows if row.elementwise_cycles is None}
    for row in rows:
        if row.item.node not in incomplete:
            costs[row.item.node] += (row.total_cycles or 0) + (row.elementwise_cycles or 0)
    return costs
