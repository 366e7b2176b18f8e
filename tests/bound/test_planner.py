"""The bound against the planner, on odd targets. Each plan is a legal schedule, so none may be under it."""

import math
import random

from bound.odd_targets import odd_target
from hypothesis import given, settings, strategies as st

from problems import random_problem, random_reduction
from tilereduce.planner import Constraints, NoPlanError, Reduction, lower_bound, plan, plan_jointly
from tilereduce.planner.analysis.bound import joint_lower_bound
from tilereduce.planner.layout.posing import make_problem
from tilereduce.planner.problem.composite_ops import Composite

SEEDS = st.integers(0, 1 << 32).map(random.Random)


def quick(examples):
    return settings(max_examples=examples, deadline=None, derandomize=True, database=None)


def with_as_many_tiles(rng, tiles):
    chips = rng.choice([n for n in (1, 1, 1, 2, 4) if tiles % n == 0])
    return odd_target(rng, tiles // chips, chips)


def cycles_of(planning, *arguments):
    try:
        return planning(*arguments).cycles
    except NoPlanError:  # the target has lost a vertex that the problem needs
        return math.inf


@quick(30)
@given(SEEDS)
def test_no_plan_is_under_its_bound_or_that_of_a_free_layout(rng):
    case = random_problem(rng, 2000)
    target = with_as_many_tiles(rng, case.target.tiles)
    cycles = cycles_of(plan, case.reduction, target, case.layout, case.out_layout)
    assert lower_bound(case.reduction, target, case.layout, case.out_layout) <= cycles, (case, target)
    assert lower_bound(case.reduction, target, "free", case.out_layout) <= cycles, (case, target)


@quick(10)
@given(SEEDS)
def test_no_composite_is_under_its_bound(rng):
    shape = [rng.choice([1, 2, 3, 8, 33, 100]) for _ in range(2)]
    reduction = Reduction(shape, rng.randrange(2), rng.choice(list(Composite)), rng.choice(["half", "float"]))
    target = with_as_many_tiles(rng, rng.choice([1, 2, 4, 16]))
    cycles = cycles_of(plan, reduction, target)
    assert lower_bound(reduction, target, "free") <= cycles >= lower_bound(reduction, target), (
        reduction,
        target,
    )


@quick(6)
@given(SEEDS)
def test_no_joint_plan_is_under_its_bound(rng):
    reductions = [random_reduction(rng, 2000) for _ in range(rng.choice([2, 3]))]
    target, out_layout = (
        with_as_many_tiles(rng, rng.choice([2, 4, 16])),
        rng.choice(["free", "tile:0", "replicated"]),
    )
    problems = [make_problem(one, target, "linear", out_layout, Constraints()) for one in reductions]
    cycles = cycles_of(plan_jointly, reductions, target, "linear", out_layout)
    assert joint_lower_bound(problems) <= cycles, (reductions, target, out_layout)
