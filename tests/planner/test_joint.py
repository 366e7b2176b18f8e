"""Reductions that run together."""

import pytest
from hypothesis import given, settings, strategies as st

from problems import random_problem
from support import SHARED, shared_checker
from tilereduce.planner import Constraints, NoPlanError, Reduction, Target, check, plan, plan_jointly


def verify(joint):
    schedule = joint.schedule()
    checked = check(schedule)
    assert (checked.cycles, checked.peak_bytes) == (joint.cycles, joint.peak_bytes)
    if SHARED.exists():
        assert shared_checker().check(schedule.to_dict()) == (joint.cycles, joint.peak_bytes)
    assert tuple(member.problem for member in schedule.schedules) == joint.reductions
    assert joint.lower_bound <= joint.cycles


@pytest.mark.parametrize("out_layout", ["free", "consumers"])
def test_the_two_halves_of_a_normalisation_share_their_syncs(out_layout):
    halves = [Reduction((4, 3136, 8), 1, op, "half") for op in ("mean", "mean_square")]
    joint = plan_jointly(halves, out_layout=out_layout)
    verify(joint)
    assert joint.in_turn_cycles == sum(plan(half, out_layout=out_layout).cycles for half in halves)
    assert joint.cycles <= 0.85 * joint.in_turn_cycles


@settings(max_examples=30)
@given(st.randoms(use_true_random=True))
def test_any_reductions_run_together_and_no_slower_than_in_turn(rng):
    problems = [random_problem(rng, most=2000)]
    while len(problems) < 3:
        other = random_problem(rng, most=2000)
        problems += [other] * (other.target.tiles == problems[0].target.tiles)
    layouts, ends = [one.layout for one in problems], [one.out_layout for one in problems]
    joint = plan_jointly(
        [one.reduction for one in problems], problems[0].target, layouts=layouts, out_layouts=ends
    )
    verify(joint)
    assert joint.cycles <= joint.in_turn_cycles


def test_members_compete_for_memory():
    members, target = [Reduction((8, 800), 0, op, "float") for op in ("add", "max")], Target(tiles=8)
    roomy = plan_jointly(members, target, "partials")
    tight = plan_jointly(members, target, "partials", constraints=Constraints(max_temp_bytes=3700))
    verify(tight)
    assert tight.peak_bytes <= 2 * 3200 + 3700 < roomy.peak_bytes
    with pytest.raises(NoPlanError, match="together the inputs put 6,400 bytes"):
        plan_jointly(members, target.replace(bytes_per_tile=6000), "partials")


def test_members_may_send_raw_input_where_their_first_passes_would_add_up():
    members = [Reduction((rows, 4), 0, "add", "float") for rows in (64, 64, 32)]
    found = plan_jointly(members, Target(tiles=4))
    assert check(found.schedule()).cycles == found.cycles <= 833
