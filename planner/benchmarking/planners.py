"""Where a benchmark's schedules come from: a strategy, a function, or a folder of files.

Each kind has a `name`, a `fingerprint` that changes when its answer to a problem may have, and `solve`.
All three travel to other processes, so a function that was named on the command line is kept by its name.
"""

import copy
import os
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, TypeAlias

from ..api.planning import plan
from ..api.results import Plan
from ..problem.effort import DEFAULT_EFFORT, Effort
from ..schedules.schedule import Schedule
from ..strategies.base import FixedStages, Situation, StrategyFunction
from ..strategies.registry import parse_strategy, strategy_names
from ..support.digests import digest, file_digest, source_digest
from ..support.errors import CheckError, NoPlanError
from ..support.files import FilePath
from ..support.overwrites import note_input
from ..support.plugins import describe_error, load_function, names_function
from ..support.values import shown
from .problems import BenchProblem

BEST = "best"
PlannerFunction: TypeAlias = Callable[[BenchProblem], Any]
"""Returns a `Plan`, a `Schedule` or its dict, or raises `NoPlanError` for a problem that it cannot take."""
PlannerSpec: TypeAlias = str | PlannerFunction
StrategySpec: TypeAlias = str | StrategyFunction

_LIKE_A_STRATEGY = (
    "as a strategy's function does; give that with --strategy. "
    "--planner takes a function from a BenchProblem to a Plan, a Schedule or its dict"
)


class PlannerCrash(Exception):
    """A planner raised something other than `NoPlanError`, or tried to end the program."""


@dataclass(frozen=True)
class StrategyPlanner:
    """`plan` with a strategy."""

    name: str
    strategy: str | StrategyFunction
    """A built-in's name, `module:function`, `file.py:function`, or else the function itself: another
    process does not know what this one registered."""
    effort: Effort = DEFAULT_EFFORT

    def fingerprint(self, problem: BenchProblem) -> str:
        if isinstance(self.strategy, str) and not names_function(self.strategy):
            return digest(self.strategy, self.effort)
        return digest(source_digest(_loaded(self.strategy)), self.effort)

    def solve(self, problem: BenchProblem) -> tuple[Plan, float]:
        """The plan, and the seconds that it took."""
        arguments = problem.reduction, problem.target, problem.layout, problem.out_layout
        return _timed(lambda: plan(*arguments, self.strategy, effort=self.effort))


@dataclass(frozen=True)
class FunctionPlanner:
    """A user's function, or its `module:function` or `file.py:function`."""

    name: str
    function: PlannerSpec
    source: str
    """A digest of its file, so that a resumed run does not report the results of older code."""

    def fingerprint(self, problem: BenchProblem) -> str:
        return self.source

    def solve(self, problem: BenchProblem) -> tuple[Plan | Schedule, float]:
        """The function's answer to a copy of the problem, and the seconds that it took."""
        function, lent = _loaded(self.function), copy.deepcopy(replace(problem))
        answer, seconds = _timed(lambda: _asked(function, lent))
        untouched = replace(problem)
        for name in sorted({*vars(untouched), "input_mapping", "wanted"} & vars(lent).keys()):
            if vars(lent)[name] != getattr(untouched, name):
                raise CheckError(f"the planner changed the problem's {name}")
        if isinstance(answer, dict):
            answer = Schedule.from_dict(answer)
        if isinstance(answer, list | tuple | FixedStages):
            raise CheckError(f"the planner returned {shown(answer)}, {_LIKE_A_STRATEGY}")
        if not isinstance(answer, Plan | Schedule):
            raise CheckError(f"the planner returned {shown(answer)}, not a Plan, a Schedule or its dict")
        return answer, seconds


@dataclass(frozen=True)
class FolderPlanner:
    """Schedules that were made elsewhere, as NAME.json or NAME.json.gz."""

    name: str
    folder: Path

    def files(self, problem: BenchProblem) -> list[Path]:
        """The files that answer the problem; there should be one."""
        paths = (self.folder / f"{problem.name}{suffix}" for suffix in (".json", ".json.gz"))
        return [path for path in paths if path.is_file()]

    def fingerprint(self, problem: BenchProblem) -> str:
        for path in (files := self.files(problem)):
            note_input(path)
        return " ".join(file_digest(path) if os.access(path, os.R_OK) else "" for path in files)

    def solve(self, problem: BenchProblem) -> tuple[Schedule, None]:
        """The schedule in the file. How long it took to plan is not known."""
        if not (files := self.files(problem)):
            raise NoPlanError("its schedule is missing from the folder")
        if len(files) > 1:
            raise ValueError(f"there are two schedules, {files[0].name} and {files[1].name}; remove one")
        try:
            return Schedule.load(files[0]), None
        except (ValueError, CheckError) as error:  # the folder's absolute path says nothing
            raise type(error)(str(error).replace(str(files[0]), files[0].name)) from None


Planner: TypeAlias = StrategyPlanner | FunctionPlanner | FolderPlanner


def planners_of(
    specs: Iterable[PlannerSpec] | Mapping[str, PlannerSpec],
    folders: Iterable[FilePath],
    strategies: Iterable[StrategySpec],
    effort: Effort = DEFAULT_EFFORT,
) -> list[Planner]:
    """`best`, and then the others, each once and under a name of its own. Raises `ValueError` at once for
    a planner or a folder that does not exist, so that a slip of the hand costs no run."""
    if isinstance(specs, Mapping):
        found = [replace(_planner(spec), name=str(name)) for name, spec in specs.items()]
    else:
        found = [_planner(one) for spec in specs for one in (strategy_names() if spec == "all" else [spec])]
    planners: list[Planner] = []
    seen: list[Planner] = []
    for planner in (StrategyPlanner(BEST, BEST), *found, *map(_strategy, strategies), *map(_folder, folders)):
        if planner not in seen:
            seen.append(planner)
            name, number = planner.name, 1
            while any(name == other.name for other in planners):
                number += 1
                name = f"{planner.name} ({number})"
            planners.append(replace(planner, name=name))
    return [replace(one, effort=effort) if isinstance(one, StrategyPlanner) else one for one in planners]


def _planner(spec: PlannerSpec) -> Planner:
    if callable(spec):
        return FunctionPlanner(getattr(spec, "__name__", type(spec).__name__), spec, source_digest(spec))
    if not isinstance(spec, str):
        raise ValueError(f"a planner must be a name or a function, not {shown(spec)}")
    if names_function(spec):
        return FunctionPlanner(spec, _from_any_folder(spec), source_digest(load_function(spec)))
    return _strategy(spec)


def _strategy(spec: StrategySpec) -> StrategyPlanner:
    if (strategy := parse_strategy(spec)) is None:
        return StrategyPlanner(BEST, BEST)
    if isinstance(spec, str) and names_function(spec):
        return StrategyPlanner(spec, _from_any_folder(spec))
    return StrategyPlanner(strategy.name, strategy.function or strategy.name)


def _from_any_folder(spec: str) -> str:
    """The function's name with the absolute path of its file, if it names one."""
    source, _, name = spec.strip().rpartition(":")
    return f"{os.path.abspath(source)}:{name}" if source.endswith(".py") else spec


def _folder(path: FilePath) -> FolderPlanner:
    if not os.path.isdir(path):
        raise ValueError(f"there is no folder of schedules {os.fspath(path)}")
    return FolderPlanner(os.fspath(path), Path(path).resolve())


def _loaded(function: str | Callable[..., Any]) -> Callable[..., Any]:
    return load_function(function) if isinstance(function, str) else function


def _asked(function: PlannerFunction, problem: BenchProblem) -> Any:
    """The function's answer. One that takes the problem for a strategy's `Situation` is told so."""
    try:
        return function(problem)
    except AttributeError as error:
        if error.obj is problem and error.name in {field.name for field in fields(Situation)}:
            raise PlannerCrash(f"the planner asked for {error.name!r}, {_LIKE_A_STRATEGY}") from None
        raise


def _timed(call: Callable[[], Any]) -> tuple[Any, float]:
    """By the wall clock, since a planner may use other threads or programs."""
    start = time.perf_counter()
    try:
        return call(), time.perf_counter() - start
    except (NoPlanError, PlannerCrash, KeyboardInterrupt):
        raise
    except BaseException as error:
        raise PlannerCrash(f"the planner raised {describe_error(error)}") from None
