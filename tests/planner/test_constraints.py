"""Plans under constraints, and what is said when there is none."""

import itertools

import numpy as np
import pytest

from problems import Problem, verify
from tilereduce.planner import Constraints, FixedStages, NoPlanError, Pin, Reduction, Target, pareto_front
from tilereduce.planner.replay import measure

PARTIALS = Problem(Reduction((32, 96), 0, "add", "float"), Target(tiles=64), "partials")


def constrained(problem, **values):
    constraints = Constraints(**values)
    found = problem.plan(constraints=constraints)
    verify(found, problem, constraints)
    return found


def failure(problem, **values):
    with pytest.raises(NoPlanError) as caught:
        problem.plan(constraints=Constraints(**values))
    return caught.value


def test_pins_fix_one_stage_and_leave_the_rest_to_the_search():
    found = constrained(PARTIALS, pins=[Pin(1, factor=4), Pin(2, width=12)])
    assert (found.stages[0].reduction_factor, found.stages[1].outputs_per_tile) == (4, 12)
    assert found.cycles <= constrained(PARTIALS, pins=["1:factor=4,width=48", "2:width=12"]).cycles


def test_tiles_without_room_get_no_work():
    limits = [1000] * 40 + [0] * 24
    measured = measure(constrained(PARTIALS, max_temp_bytes=limits).schedule())
    assert measured.received[:, :40].any()
    assert not measured.received[:, 40:].any()


def test_a_free_layout_stays_on_the_tiles_allowed():
    problem = Problem(Reduction((500, 40), 0, "add", "half"), Target(tiles=64), "free")
    assert set(constrained(problem, use_tiles="10-13,40").schedule().input["tile"]) <= {10, 11, 12, 13, 40}


@pytest.mark.parametrize(
    ("shape", "dtype", "layout", "tiles"),
    [
        ((16, 144_000), "float", "partials", 16),
        ((16, 144_001), "float", "linear", 16),
        ((32, 144_000), "half", "linear", 16),
    ],
)
def test_a_tile_that_is_nine_tenths_full_works_in_rounds(shape, dtype, layout, tiles):
    problem = Problem(Reduction(shape, 0, "add", dtype), Target(tiles=tiles), layout)
    found = problem.plan()
    verify(found, problem)
    assert found.decisions.rounds > 1
    x = np.random.default_rng(0).integers(0, 9, shape)
    np.testing.assert_array_equal(found.run(x), x.sum(axis=0))


def test_the_conflict_is_a_smallest_set_and_the_nearest_values_are_the_nearest():
    error = failure(PARTIALS, max_stages=2, max_fan_in=5, max_temp_bytes=100_000, use_tiles="0-50")
    assert error.conflict == ("max_stages", "max_fan_in")
    assert error.nearest == {"max_stages": 3, "max_fan_in": 6}
    assert (
        str(error) == "no plan meets max_stages 2 and max_fan_in 5 together; "
        "there is one with max_stages 3, or max_fan_in 6"
    )


def test_the_least_temporary_memory_is_named():
    problem = Problem(Reduction((4, 8), 0, "add", "float"), Target(tiles=4), "partials")
    least = failure(problem, max_temp_bytes=8).nearest["max_temp_bytes"]
    assert constrained(problem, max_temp_bytes=least).temp_bytes == least
    assert failure(problem, max_temp_bytes=least - 1).conflict == ("max_temp_bytes",)


def test_the_targets_memory_is_named_when_nothing_else_is_to_blame():
    problem = Problem(
        Reduction((2, 250), 0, "add", "float"), Target(tiles=2, bytes_per_tile=1100), "partials"
    )
    error = failure(problem, max_fan_in=8)
    assert error.conflict == ("bytes_per_tile",)
    problem.target = problem.target.replace(bytes_per_tile=error.nearest["bytes_per_tile"])
    verify(problem.plan(), problem)


def test_a_pin_that_cannot_be_kept_gets_the_nearest_that_can():
    assert failure(PARTIALS, pins="1:factor=100").nearest == {"pins": (Pin(1, factor=32),)}


def test_a_free_layout_on_too_few_tiles_is_told_how_many_would_do():
    problem = Problem(Reduction((1000,), 0, "add", "float"), Target(tiles=8, bytes_per_tile=1600), "free")
    assert failure(problem, use_tiles=[5]).nearest == {"use_tiles": (0, 1, 5)}


def test_scattered_boxes_of_one_tile_need_no_exchange():
    mapping = [[[12, 24], [0, 5], [7, 12], [5, 7]], [[24, 48]]]
    problem = Problem(Reduction((2, 8, 3), 1, "add", "half"), Target(tiles=2), mapping)
    assert not any(stage.exchange for stage in constrained(problem, max_stages=0).stages)


def test_the_pareto_front_trades_cycles_for_bytes():
    problem = Problem(Reduction((8, 240), 0, "add", "float"), Target(tiles=8), "partials")
    front = pareto_front(problem.reduction, problem.target, problem.layout)
    assert len(front) >= 3
    assert front[0].cycles == problem.plan().cycles
    for quicker, smaller in itertools.pairwise(front):
        assert quicker.cycles < smaller.cycles
        assert quicker.peak_bytes > smaller.peak_bytes
        verify(smaller, problem)


def test_a_last_stage_is_repeated_where_that_saves_an_exchange():
    problem = Problem(Reduction((8, 4), 0, "add", "float"), Target(tiles=8), "partials", "replicated")
    (stage,) = constrained(problem).stages
    assert (stage.tiles, stage.reduction_factor, stage.exchange) == (8, 8, 32)


def test_raw_input_moves_first_where_that_is_cheaper():
    problem = Problem(Reduction((64, 64), 1, "mul", "float"), Target(tiles=64), [[[0, 4096]]])
    assert "raw input" in constrained(problem).stages[0].action


def test_several_tasks_on_a_tile_do_not_get_round_the_fan_in():
    mapping = [[[0, 256]], [[256, 512]], [[512, 768]], [[768, 1024]], [], [], [], []]
    problem = Problem(Reduction((1024,), 0, "log_add", "float"), Target(tiles=8), mapping)
    assert constrained(problem, max_fan_in=2).fan_ins == (2, 2)
    with pytest.raises(NoPlanError, match="max_fan_in"):  # 512 pairs on 8 tiles are 128 values on each
        problem.plan(
            constraints=Constraints(max_fan_in=2), strategy=lambda _: FixedStages([2] * 10, start="raw")
        )


def test_a_pin_on_a_later_stage_may_follow_a_stage_that_takes_all_rows():
    layout = [[[0, 69]], [[69, 135]], [[135, 200]]] + [[]] * 5
    problem = Problem(Reduction((100, 2), 1, "mul", "half"), Target(tiles=8), layout)
    loose, tight = (constrained(problem, pins=["2:width=8"], max_fan_in=most) for most in (None, 20))
    assert loose.cycles <= tight.cycles


def test_an_update_may_follow_a_stage_that_takes_all_rows():
    target = Target(workers=16, exchange_bytes_per_cycle=1, bytes_per_tile=911)
    reduction = Reduction((64, 31), 0, "add", "float", update=True)
    problem = Problem(reduction, target, "grid:17,1:order=0,1", "linear")
    assert constrained(problem).cycles <= constrained(problem, max_fan_in=20).cycles


def test_a_free_layout_puts_a_block_on_the_tile_that_wants_the_result():
    problem = Problem(Reduction((64, 16), 1, "log_add", "float"), Target(tiles=100), "free", "tile:62")
    assert constrained(problem).cycles <= constrained(problem, use_tiles=range(32, 64)).cycles


def test_a_limit_on_memory_that_a_plan_meets_does_not_move_its_task_to_the_tile_of_the_input():
    problem = Problem(Reduction((4,), 0, "add", "half"), Target(tiles=4, workers=1), "linear")
    pinned = {"pins": [Pin(1, factor=4)], "max_stages": 1}
    roomy = constrained(problem, **pinned)
    assert constrained(problem, **pinned, max_temp_bytes=roomy.temp_bytes).cycles == roomy.cycles
    assert failure(problem, **pinned, max_temp_bytes=22).nearest["max_temp_bytes"] == roomy.temp_bytes == 24
