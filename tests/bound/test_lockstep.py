"""What a course pays for, and the bound against random plans."""

import random

import pytest
from composites.cases import random_composite
from formulas.random_cases import random_case

from tilereduce.planner import Constraints, Formula, Input, Reduction, Target, lower_bound, plan
from tilereduce.planner.analysis.bound import bound_parts
from tilereduce.planner.layout.posing import make_problem

ONE_TILE = Target(tiles=1)


def parts(subject, target, layout="linear", **constraints):
    return bound_parts(make_problem(subject, target, layout, None, Constraints(**constraints)))


def test_short_dependent_passes_pay_both_their_launches_and_their_work():
    formula = Formula("log(exp(exp(x)))", {"x": Input((120,), "float")})
    start = ONE_TILE.launch_cycles + 6 * 20
    assert lower_bound(formula, ONE_TILE) == 3 * start + 120 * (3 + 3 + 6) == plan(formula, ONE_TILE).cycles


def test_each_reduction_of_a_long_set_pays_its_own_exchange():
    formula = Formula("exp(x - (x - x.max()).sum())", {"x": Input((16_384,), "float")})
    assert parts(formula, Target(tiles=16)).exchanges == 2


def test_whole_sets_need_no_exchange_and_come_close():
    softmax, target = Reduction((48, 96), 1, "softmax", "float"), Target(tiles=4)
    assert parts(softmax, target, "grid:12,96").exchanges == 0
    assert plan(softmax, target, "grid:12,96").gap < 1.15


def test_a_tile_with_whole_sets_need_not_wait_for_the_merging_of_others():
    norm, target = Reduction((25, 16), 1, "rms_norm", "float"), Target(tiles=3, exchange_bytes_per_cycle=1)
    whole = lower_bound(norm, target, [[[0, 384]], [[384, 400]]])
    split = lower_bound(norm, target, [[[0, 384]], [[384, 392]], [[392, 400]]])
    assert split <= whole + target.sync_cycles + 4


def test_work_beside_the_course_adds_to_it():
    def bound(text):
        return lower_bound(Formula(text, {name: Input((600,), "float") for name in "xy"}), ONE_TILE)

    assert bound("exp(exp(x)) + exp(y)") == bound("exp(exp(x)) + y") + 600 * 3


def test_half_products_count_only_with_fast_math():
    def bound(fast_math):
        inputs = {name: Input((8, 1024), "half") for name in "xy"}
        return lower_bound(Formula("(x * y).sum(1)", inputs, fast_math=fast_math), ONE_TILE)

    assert bound(False) > 2 * bound(True)


def test_a_method_that_needs_fast_math_counts_once_it_is_named():
    variance = Reduction((8, 1024), 1, "variance", "float")
    named = plan(variance, ONE_TILE, constraints=Constraints(method="one-pass"))
    assert named.lower_bound <= named.cycles < lower_bound(variance, ONE_TILE)


@pytest.mark.parametrize("seed", range(12))
def test_no_random_plan_is_under_the_bound(seed):
    rng = random.Random(f"lockstep {seed}")
    case = random_composite(rng, 5000)
    for found in (plan(case.reduction, case.target, case.layout, case.out_layout), random_case(rng).plan()):
        assert found.lower_bound <= found.cycles
