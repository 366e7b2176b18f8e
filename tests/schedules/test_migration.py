"""Files that earlier releases saved still open, and keep their counts.

Those in `released` whose names start with `2_` are from 0.2, as is the target file. The others are from 0.1.
"""

import json
from pathlib import Path

import numpy as np
import pytest

from support import shared_checker
from tilereduce.planner import Reduction, plan
from tilereduce.planner.problem.targets import resolve_target
from tilereduce.planner.replay import check, execute
from tilereduce.planner.schedules import load_schedule, schedule_from_dict
from tilereduce.planner.support.errors import CheckError

from .samples import changed, checked, two_tiles, verdicts, version_2, version_3

RELEASED = Path(__file__).parent / "released"
FILES = sorted(path.stem for path in RELEASED.glob("*.json"))


def saved(name):
    return json.loads((RELEASED / f"{name}.json").read_text())


@pytest.mark.parametrize("name", FILES)
def test_a_released_file_keeps_its_count_and_is_saved_as_version_3(name):
    schedule = load_schedule(RELEASED / f"{name}.json")
    assert check(schedule).cycles == saved(name)["cycles"]
    again = schedule.to_dict()
    for member in again.get("schedules", [again]):
        assert member["version"] == 3
        assert member["target"]["calibrated"] is False
        assert member["problem"]["fast_math"] is True
    assert check(schedule_from_dict(again)) == check(schedule)


@pytest.mark.parametrize("name", [name for name in FILES if name != "2_own_vertex"])
def test_the_other_checker_counts_the_same_before_and_after(name):
    again = load_schedule(RELEASED / f"{name}.json").to_dict()
    for member in again.get("schedules", [again]):
        member["target"].pop("vertices", None)  # that checker takes none, and these only switch some off
    assert shared_checker().check(again) == shared_checker().check(saved(name)) == checked(again)


@pytest.mark.parametrize("name", ["2_half_sum", "2_long_slices", "2_layer_norm"])
def test_version_2_has_its_own_rules_whatever_it_says(name):
    values = changed(saved(name), {"target.calibrated": True, "problem.fast_math": False})
    assert checked(values) == checked(saved(name))
    with pytest.raises(CheckError, match=r"cannot read half on this target|a slice of"):
        checked(values | {"version": 3})


def test_version_1_ignores_the_later_fields():
    values = two_tiles()
    values["target"] |= {"strict": True, "chips": 2, "message_cycles": 500, "topology": "star"}
    values["target"]["vertices"] = {"cast": {"enabled": False}}
    assert checked(values) == checked(two_tiles())


def test_version_1_keeps_scales_that_are_not_the_problems():
    scales = {f"steps.0.vertices.{n}.scale": 4 for n in (0, 1)}
    scales |= {f"steps.2.vertices.{n}.scale": 0.25 for n in (0, 1)}
    values = changed(two_tiles(), scales)
    assert checked(values) == checked(schedule_from_dict(values).to_dict()) == checked(two_tiles())
    with pytest.raises(CheckError, match="the problem has none"):
        checked(version_2(values))


def test_an_old_int_mean_keeps_its_int_partials():
    schedule = load_schedule(RELEASED / "2_int_mean.json")
    x = np.arange(24).reshape(6, 4) * 6
    assert schedule.problem.partials_type == "int"
    assert (execute(schedule, x) == x.mean(0)).all()


@pytest.mark.parametrize("name", ["2_layer_norm", "2_variance"])
def test_an_old_one_pass_plan_needs_fast_math(name):
    assert checked(version_3(saved(name), fast_math=True)) == checked(saved(name))
    with pytest.raises(CheckError, match=r"almost flat data .* only fast_math allows that"):
        checked(version_3(saved(name)))
    assert verdicts(version_3(saved(name))) == (None, None)


def test_a_released_target_file_opens():
    target = resolve_target(RELEASED / "target.toml")
    assert target == load_schedule(RELEASED / "2_own_vertex.json").target.replace(calibrated=True)
    schedule = plan(Reduction((2, 32), 1, dtype="float"), target, "grid:2,16").schedule()
    assert check(schedule).cycles == schedule.cycles
