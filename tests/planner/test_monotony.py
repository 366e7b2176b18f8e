"""A constraint, a pin or a strategy never finds a cheaper plan than the free search, and offers are true."""

import pytest

from problems import Problem, verify
from tilereduce.planner import Constraints, NoPlanError, Reduction, Target, compare, plan

LOOSE_AND_TIGHT = [
    (
        Problem(Reduction((1, 1500, 384), 2, "mean", "float"), Target(), "linear", "consumers"),
        {},
        {"pins": "1:factor=6"},
    ),
    (Problem(Reduction((24, 4, 242), 1, "all", "bool"), Target(tiles=12)), {}, {"max_temp_bytes": 3256}),
    (
        Problem(Reduction((100, 1000), 0, "mul", "half"), Target(tiles=64)),
        {"max_temp_bytes": 4648},
        {"max_temp_bytes": 3949},
    ),
    (
        Problem(Reduction((32, 512), 0, "add", "half"), Target(tiles=5), "grid:32,128"),
        {"pins": "1:width=4"},
        {"pins": "1:width=4", "max_temp_bytes": 2000},
    ),
]


def cycles(problem, **constraints):
    try:
        return problem.plan(constraints=Constraints(**constraints)).cycles
    except NoPlanError:
        return float("inf")


@pytest.mark.parametrize(("problem", "loose", "tight"), LOOSE_AND_TIGHT)
def test_a_tighter_constraint_gives_no_cheaper_plan(problem, loose, tight):
    assert problem.plan(constraints=Constraints(**loose)).cycles <= cycles(problem, **tight)


def test_a_free_result_is_no_dearer_than_a_placed_one():
    reduction = Reduction((32, 8), 0, "log_add", "half", update=True)
    target = Target(tiles=3, message_bytes=4, bytes_per_tile=291)
    assert cycles(Problem(reduction, target, "free", "free")) <= cycles(
        Problem(reduction, target, "free", "consumers")
    )


def test_a_pin_may_be_met_by_the_closing_copy():
    reduction, constraints = (
        Reduction((17, 32), None, "max", "half", "float"),
        Constraints(pins="2:width=1", max_fan_in=8),
    )
    best, *others = compare(reduction, Target(tiles=3), "linear", "tile:1", constraints=constraints)
    assert best.cycles <= min(other.cycles for other in others if other.cycles)


def test_a_pinned_width_may_give_a_tile_several_tasks():
    problem, constraints = LOOSE_AND_TIGHT[3][0], Constraints(pins="1:width=4")
    verify(problem.plan(constraints=constraints), problem, constraints)


def test_no_value_is_offered_that_another_constraint_rules_out():
    with pytest.raises(NoPlanError) as caught:
        plan(Reduction((2, 32), 0, dtype="float"), Target(tiles=8), "partials", constraints=Constraints(0, 1))
    assert (caught.value.conflict, caught.value.nearest) == (("max_stages",), {})


def test_a_free_layout_has_few_ranges_where_more_gain_little():
    found = plan(Reduction((40, 3136, 80), 1, dtype="half"), layout="free")
    assert sum(map(len, found.input_mapping)) <= 2_000_000


def test_a_wide_data_path_says_why_it_gains_little():
    narrow, wide = (plan(Reduction((64, 8), 0, dtype="half"), Target(data_path_bits=n)) for n in (128, 1024))
    assert not narrow.warnings
    assert "accumulators" in wide.warnings[0]


def test_a_time_limit_of_nothing_builds_nothing(monkeypatch):
    monkeypatch.setattr("tilereduce.planner.graph.starts.begin", lambda *_: pytest.fail("a start was built"))
    with pytest.raises(NoPlanError, match="in time"):
        plan(Reduction((64, 64), 0, dtype="float"), time_limit=0)
