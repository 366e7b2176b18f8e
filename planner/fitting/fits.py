"""Fits a target to measurements. Rows that are problems are planned again as the target changes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...model.target import TARGET_FIELDS, Target
from ...vertices.counting import listed
from ...vertices.names import look_up
from ..problem.targets import TargetSpec, resolve_target
from ..settings.requests import Request, only_settings
from ..support.errors import NoPlanError
from ..support.files import FilePath
from ..support.wording import counted
from ..workloads.running import Runner
from .loads import TIMING_FIELDS, Loads, Predictor, Reals
from .observations import LoadsTask, Observation, read_observations
from .regression import Regression
from .results import Fit, FittedRow

MAX_ROUNDS = 8
"""How often the problems are planned again."""
_SETTLED = 0.002  # a new fit that moves no prediction by more than this share needs no new plans


@dataclass(frozen=True, eq=False)
class _Trial:
    """Values of the free fields, and the loads of the plans that were made for them."""

    values: dict[str, float]
    predictor: Predictor
    predicted: Reals


def fit_target(
    source: FilePath | Iterable[Mapping[str, Any]],
    free: str | Iterable[str],
    target: TargetSpec | None = None,
    *,
    jobs: int | None = 1,
    journal: FilePath | None = None,
    progress: bool = False,
    **settings: Any,
) -> Fit:
    """The target whose `free` fields best explain the measured `cycles` in `source`.

    `source` is a file like the lists of `plan_batch`, or its rows as mappings. Besides `cycles`, a row has a
    `schedule` file, or a problem and its strategy, or the `messages` and `bytes` of one exchange's busiest
    port. The other fields come from `target`, and `settings` stand in for the columns that a row lacks.

    >>> rows = [{"messages": n, "bytes": 4 * n, "cycles": 100 + 23 * n} for n in (1, 2, 4, 8)]
    >>> fit_target(rows, "sync_cycles,message_cycles").values
    {'sync_cycles': 100, 'message_cycles': 23}
    """
    names, settings = _free_fields(free), only_settings(settings)
    given = None if target is None else resolve_target(target)
    overrides = {name: value for name, value in settings.items() if name in TARGET_FIELDS}
    base = resolve_target(given or "mk2", **overrides)
    rows, notes = read_observations(source, names, given, settings)
    if len(rows) < len(names):
        raise ValueError(f"{len(names)} fields cannot be fitted to {counted(len(rows), 'row')}")
    base = _shared_target(base, [row.target for row in rows])
    start, measured = {name: getattr(base, name) for name in names}, np.array([row.cycles for row in rows])

    with Runner(jobs, journal=journal, progress=progress) as runner:
        trials = [_trial(rows, start, runner)]
        for _ in range(MAX_ROUNDS):
            last = trials[-1]
            values = Regression(last.predictor, measured, start).solve()
            if any(values == trial.values for trial in trials[1:]):
                break
            trials.append(_trial(rows, values, runner))
            if np.allclose(trials[-1].predicted, last.predictor.cycles(values, rounded=True), _SETTLED, 0):
                break
    # Plans can take turns without settling, so the best round counts, and not the last.
    best = min(trials[1:], key=lambda trial: np.abs(np.log(trial.predicted.clip(1) / measured)).sum())

    regression, fitted = Regression(best.predictor, measured, start), base.replace(**best.values)
    held_out = regression.held_out().tolist() if len(rows) > 1 else [None]
    columns = zip(rows, trials[0].predicted.tolist(), best.predicted.tolist(), held_out, strict=True)
    results = tuple(FittedRow(row.name, row.cycles, *map(_whole, cycles)) for row, *cycles in columns)
    return Fit(fitted, start, results, regression.uncertainty(best.values), notes)


def _whole(cycles: Any) -> Any:
    return None if cycles is None else int(cycles)


def _free_fields(free: str | Iterable[str]) -> tuple[str, ...]:
    words = free.split(",") if isinstance(free, str) else listed("free", free)
    names = [look_up("target field", word, TARGET_FIELDS, {}) for word in words if str(word).strip()]
    choices = f"choose from {', '.join(TIMING_FIELDS)}"
    if not names:
        raise ValueError(f"name at least one field to fit; {choices}")
    for name in names:
        if name not in TIMING_FIELDS:
            raise ValueError(
                f"{name} cannot be fitted, since it is neither a cost in cycles nor a rate; {choices}"
            )
    return tuple(dict.fromkeys(names))


def _shared_target(base: Target, targets: Sequence[Target]) -> Target:
    """The target of all rows, if they have one; or else `base` with the timing fields that they agree on."""
    distinct = set(targets)
    if len(distinct) == 1:
        return targets[0]
    agreed = [name for name in TIMING_FIELDS if len({getattr(target, name) for target in distinct}) == 1]
    return base.replace(**{name: getattr(targets[0], name) for name in agreed})


def _trial(rows: Sequence[Observation], values: dict[str, float], runner: Runner) -> _Trial:
    tasks = {
        row: LoadsTask(replace(row.subject, target=row.target.replace(**values)))
        for row in rows
        if isinstance(row.subject, Request)
    }
    planned = {}
    for row, outcome in zip(tasks, runner.run(list(tasks.values()), "fit"), strict=True):
        if "error" in outcome:
            raise (ValueError if outcome.get("bad_input") else NoPlanError)(f"{row.name}: {outcome['error']}")
        planned[row] = Loads(**outcome)
    loads = [row.subject if isinstance(row.subject, Loads) else planned[row] for row in rows]
    predictor = Predictor(loads, [row.target for row in rows])
    return _Trial(values, predictor, predictor.cycles(values, rounded=True))
