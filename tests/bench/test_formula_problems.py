"""A formula as a benchmark problem: its file, and what counts as solving it."""

import json
from pathlib import Path

import pytest

from tilereduce.planner import CheckError, Schedule, bench, plan, read_suite

ROW = {"formula": "y = x * gain; s = sum(x, 1)", "inputs": "x=2x16 gain=16", "tiles": 4, "name": "f"}
ROW |= {"layout": "x=grid:1,8 gain=grid:16", "out_layout": "s=consumers"}
RING = f"{Path(__file__).parents[2] / 'examples/rivals/textbook.py'}:ring"


def problem(**changes):
    return read_suite([ROW | changes]).problems[0]


def solved(asked):
    return plan(asked.reduction, asked.target, asked.layout, asked.out_layout)


def test_the_file_has_mappings_by_name():
    saved = json.loads(json.dumps(problem().to_dict()))
    quarters = [[[8 * tile, 8 * tile + 8]] for tile in range(4)]
    assert saved["input"] == {"x": quarters, "gain": [[[0, 16]], [], [], []]}
    assert saved["wanted"] == {"y": quarters, "s": [[[0, 1]], [[0, 1]], [[1, 2]], [[1, 2]]]}
    assert (saved["version"], saved["out_layout"]) == (3, {"s": "consumers"})


@pytest.mark.parametrize(
    "changes", [{}, {"layout": "x=free"}, {"layout": "free", "out_layout": "replicated"}]
)
def test_best_solves_it_with_its_names_in_any_order(changes):
    best = solved(asked := problem(**changes))
    saved = json.loads(json.dumps(best.schedule().to_dict(), sort_keys=True))
    assert asked.verify(Schedule.from_dict(saved)).cycles == best.cycles
    assert set(asked.input_mapping) == {"x", "gain"}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"formula": "y = x + gain; s = sum(x, 1)"}, "problem has nodes .*add"),
        ({"out_dtype": "s=half"}, "problem has outputs"),
        ({"fast_math": True}, "problem has fast_math"),
        ({"layout": "x=grid:1,8 gain=grid:4"}, "gain: the schedule's input mapping is another"),
        ({"out_layout": "s=tile:0"}, "s: the schedule's output is elsewhere"),
    ],
)
def test_the_schedule_of_another_problem_is_refused(changes, cause):
    with pytest.raises(CheckError, match=cause):
        problem().verify(solved(problem(**changes)).schedule())


def test_a_rival_that_knows_no_formulas_fails_and_the_outputs_name_the_formula():
    result = bench([ROW], [RING])
    assert [score.solved for score in result.planners] == [1, 0]
    assert "not a formula" in str(result)
    assert "x=2x16:float gain=16:float" in result.to_csv()
    assert "s=consumers" in result.to_html()
