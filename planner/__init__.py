"""Plans reductions: problem, layout, search, plan, schedule, replay.

Names load on first use, so that the command starts at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..model.target import Target
    from .analysis.stages import Stage
    from .api.joint import plan_jointly
    from .api.joint_results import JointPlan
    from .api.modelling import model_plan
    from .api.planning import (
        compare,
        load_plan,
        lower_bound,
        pareto_front,
        plan,
        plan_separately,
        stage_graph,
    )
    from .api.results import NoPlan, Plan
    from .layout.grids import Grid
    from .layout.problem import Linear
    from .problem.constraints import Constraints, Pin
    from .problem.effort import Effort
    from .problem.reduction import Reduction
    from .replay import check
    from .schedules import JointSchedule, Schedule, load_schedule
    from .strategies.base import FixedStages, Situation
    from .strategies.registry import STRATEGIES, register_strategy
    from .support.errors import CheckError, NoPlanError
    from .workloads.batches import plan_batch
    from .workloads.bench.problems import BenchProblem
    from .workloads.bench.result import BenchResult
    from .workloads.bench.suite import Suite, read_suite
    from .workloads.bench.trials import bench
    from .workloads.fitting import Fit, fit_target
    from .workloads.items import Item, Workload
    from .workloads.reading import read_workload
    from .workloads.results import Batch, Row
    from .workloads.sweeps import Point, Sweep, plan_sweep

_HOMES = {
    "..model.target": "Target",
    ".layout.grids": "Grid",
    ".layout.problem": "Linear",
    ".api.joint_results": "JointPlan",
    ".api.results": "NoPlan Plan",
    ".analysis.stages": "Stage",
    ".problem.constraints": "Constraints Pin",
    ".support.errors": "CheckError NoPlanError",
    ".problem.reduction": "Reduction",
    ".replay": "check",
    ".schedules": "JointSchedule Schedule load_schedule",
    ".api.planning": "compare load_plan lower_bound pareto_front plan plan_separately stage_graph",
    ".api.joint": "plan_jointly",
    ".strategies.base": "FixedStages Situation",
    ".strategies.registry": "STRATEGIES register_strategy",
    ".api.modelling": "model_plan",
    ".problem.effort": "Effort",
    ".workloads.batches": "plan_batch",
    ".workloads.bench.problems": "BenchProblem",
    ".workloads.bench.result": "BenchResult",
    ".workloads.bench.suite": "Suite read_suite",
    ".workloads.bench.trials": "bench",
    ".workloads.fitting": "Fit fit_target",
    ".workloads.items": "Item Workload",
    ".workloads.reading": "read_workload",
    ".workloads.results": "Batch Row",
    ".workloads.sweeps": "Point Sweep plan_sweep",
}

__all__ = [
    "STRATEGIES",
    "Batch",
    "BenchProblem",
    "BenchResult",
    "CheckError",
    "Constraints",
    "Effort",
    "Fit",
    "FixedStages",
    "Grid",
    "Item",
    "JointPlan",
    "JointSchedule",
    "Linear",
    "NoPlan",
    "NoPlanError",
    "Pin",
    "Plan",
    "Point",
    "Reduction",
    "Row",
    "Schedule",
    "Situation",
    "Stage",
    "Suite",
    "Sweep",
    "Target",
    "Workload",
    "bench",
    "check",
    "compare",
    "fit_target",
    "load_plan",
    "load_schedule",
    "lower_bound",
    "model_plan",
    "pareto_front",
    "plan",
    "plan_batch",
    "plan_jointly",
    "plan_separately",
    "plan_sweep",
    "read_suite",
    "read_workload",
    "register_strategy",
    "stage_graph",
]

if not TYPE_CHECKING:  # hidden from mypy, which would otherwise accept any name

    def __getattr__(name):
        for module, names in _HOMES.items():
            if name in names.split():
                return globals().setdefault(name, getattr(import_module(module, __name__), name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__})
