from .analysis.stages import Stage as Stage, StagePass as StagePass
from .api.joint import plan_jointly as plan_jointly
from .api.joint_results import JointPlan as JointPlan
from .api.modelling import model_plan as model_plan
from .api.planning import (
    compare as compare,
    load_plan as load_plan,
    lower_bound as lower_bound,
    pareto_front as pareto_front,
    plan as plan,
    plan_separately as plan_separately,
    stage_graph as stage_graph,
)
from .api.results import NoPlan as NoPlan, Plan as Plan
from .benchmarking.problems import BenchProblem as BenchProblem
from .benchmarking.result import BenchResult as BenchResult
from .benchmarking.suite import Suite as Suite, read_suite as read_suite
from .benchmarking.trials import bench as bench
from .fitting import Fit as Fit, fit_target as fit_target
from .formula.formula import Formula as Formula, Input as Input
from .items.model_tensors import ModelTensor as ModelTensor
from .items.workload import Item as Item, Workload as Workload
from .layout.grids import Grid as Grid
from .layout.linear import Linear as Linear
from .problem.constraints import Constraints as Constraints, Pin as Pin
from .problem.effort import Effort as Effort
from .problem.reduction import Reduction as Reduction
from .problem.targets import Target as Target
from .replay import check as check
from .schedules import JointSchedule as JointSchedule, Schedule as Schedule, load_schedule as load_schedule
from .strategies.base import FixedStages as FixedStages, Situation as Situation
from .strategies.registry import STRATEGIES as STRATEGIES, register_strategy as register_strategy
from .support.errors import CheckError as CheckError, NoPlanError as NoPlanError
from .workloads.advice import Advice as Advice
from .workloads.batches import plan_batch as plan_batch
from .workloads.points import Point as Point, Sweep as Sweep
from .workloads.reading import read_workload as read_workload
from .workloads.results import Batch as Batch
from .workloads.rows import Row as Row
from .workloads.sweeps import plan_sweep as plan_sweep
