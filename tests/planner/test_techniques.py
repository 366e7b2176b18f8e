"""Each way to save cycles is chosen where it pays, is named in the stage table, and survives a plan file."""

import pytest

from problems import Problem, verify
from support import UNCALIBRATED
from tilereduce.planner import Constraints, Reduction, Target, compare, load_plan


def chips(count, topology="ladder", tiles=8, **fields):
    return Target(tiles=tiles, chips=count, topology=topology, **fields)


def partials(depth, outputs, target, out_layout="free"):
    return Problem(Reduction((depth, outputs), 0, "add", "float"), target, "partials", out_layout)


def linear(shape, op, tiles, out_layout="free"):
    return Problem(Reduction(shape, 1, op, "half"), Target(tiles=tiles), "linear", out_layout)


CASES = {
    "fetch the ends of rows": linear((130, 44), "max", 16, "consumers"),
    "line them up": linear((2, 11, 91), "add", 12),
    "odd rows by phase, finish": Problem(
        Reduction((3, 17, 33), 1, "any", "bool"), Target(tiles=100, **UNCALIBRATED)
    ),
    "gather raw words": Problem(
        Reduction((6, 30, 71), 1, "log_add", "half"), Target(tiles=64), "grid:6,2,71"
    ),
    "gather folded partials": Problem(Reduction((3, 611, 3), 1, "any", "bool"), Target(tiles=12), "linear"),
    "deliver the round before": partials(4, 4000, Target(tiles=64), "tile:0"),
    "the others'": partials(2, 1000, Target(tiles=2), "replicated"),
    "finish where wanted": partials(16, 512, Target(tiles=16), "replicated"),
    "on each chip, reduce": partials(128, 512, chips(4, "ring", 32)),
    "finish on each chip": partials(64, 256, chips(4, "ring", 16), "replicated"),
    "round the ring": Problem(
        Reduction((8, 65536), 0, "add", "float"), chips(8, "ring", link_bytes_per_cycle=1), "split-k"
    ),
}


@pytest.mark.parametrize(("words", "problem"), CASES.items(), ids=CASES)
def test_a_technique_is_chosen_shown_and_saved(words, problem, tmp_path):
    found = problem.plan()
    assert any(words in stage.action for stage in found.stages)
    if problem.layout != "split-k":
        verify(found, problem)
    found.save(tmp_path / "plan.json")
    assert load_plan(tmp_path / "plan.json").to_dict() | {"limits_hit": []} == found.to_dict() | {
        "limits_hit": []
    }


def test_pooling_windows_are_finished_by_shifted_copies(tmp_path):
    problem = Problem(Reduction((40, 2, 56, 2), (1, 3), "max", "half"), Target(tiles=9), "linear")
    found = problem.plan()
    assert "shifted copies" in [one.phrase for stage in found.stages for one in stage.techniques]
    verify(found, problem)
    found.save(tmp_path / "plan.json")
    assert load_plan(tmp_path / "plan.json").decisions == found.decisions


def test_outputs_that_lie_on_one_chip_never_cross_a_link():
    found = Problem(Reduction((4, 4096), 1, "add", "float"), chips(4), "linear", "consumers").plan()
    transfers = [
        step["transfers"] for step in found.schedule().to_dict()["steps"] if step["kind"] == "exchange"
    ]
    assert transfers
    assert all(one[0] // 8 == one[3] // 8 for step in transfers for one in step)


def test_a_small_result_is_gathered_in_the_middle_of_a_ladder():
    found = partials(16, 1, chips(16, tiles=1)).plan()
    assert found.schedule().output["tile"][0] in range(6, 10)


def test_a_free_layout_keeps_each_output_on_one_chip():
    problem = Problem(Reduction((3000, 6), 0, "add", "float"), chips(4, tiles=10), "free")
    assert all(stage.exchange < problem.target.link_cycles for stage in problem.plan().stages)


def test_the_ring_is_compared_only_where_there_are_links():
    problem = partials(32, 64, chips(4, "ring"))
    plans = {one.strategy: one for one in compare(problem.reduction, problem.target, "partials")}
    verify(plans["chip-ring"], problem)
    assert plans["chip-ring"].fan_ins[-3:] == (2, 2, 2)
    assert plans["best"].cycles < plans["chip-ring"].cycles
    assert "chip-ring" not in [
        one.strategy for one in compare(problem.reduction, Target(tiles=32), "partials")
    ]


def test_a_cost_per_message_makes_fewer_and_longer_messages_win():
    def messages(found):
        return sum(len(step.transfers) for step in found.schedule().steps if hasattr(step, "transfers"))

    free, dear = (partials(64, 256, Target(tiles=64, message_cycles=n)).plan() for n in (0, 30))
    assert messages(dear) < messages(free) / 2


def test_a_fan_in_under_the_number_of_chips_is_met():
    problem, constraints = partials(16, 8, chips(8, tiles=2)), Constraints(max_fan_in=3)
    verify(problem.plan(constraints=constraints), problem, constraints)
