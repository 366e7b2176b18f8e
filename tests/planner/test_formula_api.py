"""Every function of the API takes a formula."""

import json
import pickle

import numpy as np
import pytest
from ortools.sat.python import cp_model

from tilereduce.planner import (
    Constraints,
    Formula,
    Input,
    NoPlanError,
    Reduction,
    Target,
    check,
    compare,
    load_plan,
    model_plan,
    pareto_front,
    plan,
    plan_jointly,
    plan_separately,
    stage_graph,
)
from tilereduce.planner.reports.html import report_page

TARGET = Target(tiles=4)
ROWS, ROW = Input((8, 64), "float"), Input((64,), "float")


def norm(x, residual, gain):
    total = x + residual
    centred = total - total.mean(-1, keepdims=True)
    return {"y": centred / np.sqrt((centred * centred).mean(-1, keepdims=True) + 1e-5) * gain, "total": total}


NORM = Formula(norm, {"x": ROWS, "residual": ROWS, "gain": ROW})


def arrays_for(formula):
    rng = np.random.default_rng(0)
    return {name: rng.normal(size=one.shape).astype(np.float32) for name, one in formula.inputs.items()}


def assert_right(results, expected):
    assert list(results) == list(expected)
    for name, value in expected.items():
        np.testing.assert_allclose(results[name], value, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("target", [TARGET, Target(tiles=2, chips=2)])
def test_a_plan_runs_on_arrays_by_name(target):
    best, arrays = plan(NORM, target, {"x": "grid:2,64"}), arrays_for(NORM)
    assert best.reduction == NORM
    assert best.layout == "grid:2,64 for x, linear for residual and gain"
    assert best.lower_bound <= best.cycles == check(best.schedule()).cycles
    assert json.loads(json.dumps(best.to_dict()))["problem"] == NORM.to_dict()
    assert_right(best.run(**arrays), norm(**arrays))


def test_an_input_may_have_the_name_of_any_parameter():
    names = ["x", "old", "self", "schedule", "arrays", "named"]
    formula = Formula(" + ".join(names), dict.fromkeys(names, ROW))
    arrays = arrays_for(formula)
    assert_right(plan(formula, TARGET).run(**arrays), {"out": sum(arrays.values())})


def test_the_mappings_are_by_name_and_pose_the_problem_again():
    best = plan(NORM, TARGET, out_layout={"y": "replicated"})
    assert list(best.input_mapping) == ["x", "residual", "gain"]
    sizes = {
        name: sum(hi - lo for tile in mapping["y"] for lo, hi in tile)
        for name, mapping in (("copies", best.output_mapping), ("next", best.next_layout))
    }
    assert sizes == {"copies": 4 * 512, "next": 512}
    again = plan(NORM, TARGET, best.input_mapping, best.output_mapping)
    assert (again.input_mapping, again.output_mapping) == (best.input_mapping, best.output_mapping)


@pytest.mark.parametrize("layout", ["linear", "free", {"x": "grid:8,16", "residual": "free"}])
def test_a_saved_or_pickled_plan_is_the_same_plan(layout, tmp_path):
    best = plan(NORM, TARGET, layout, {"total": "tile:1"})
    best.save(tmp_path / "plan.json")
    for other in (load_plan(tmp_path / "plan.json"), pickle.loads(pickle.dumps(best))):
        assert other.to_dict() == best.to_dict()
        assert other.input_mapping == best.input_mapping


def test_a_plan_file_names_no_other_file(tmp_path):
    plan(NORM, TARGET).save(path := tmp_path / "plan.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"layout": {"x": "other.json"}}))
    with pytest.raises(ValueError, match="must be a layout's name"):
        load_plan(path)


def test_comparisons_and_baselines():
    best = plan(NORM, TARGET, {"x": "grid:8,16", "residual": "grid:8,16"})
    arguments = NORM, TARGET, {"x": "grid:8,16", "residual": "grid:8,16"}
    rows = compare(*arguments)
    assert len({row.method for row in rows}) == len(rows) > 1
    assert rows[0].cycles <= best.cycles
    assert [row.strategy for row in compare(*arguments, strategies=["best", "popops"])] == ["best", "popops"]
    separate, arrays = plan_separately(*arguments), arrays_for(NORM)
    assert separate.cycles > best.cycles
    assert_right(separate.run(**arrays), norm(**arrays))


def test_the_front_trades_cycles_for_bytes():
    front = pareto_front(NORM, TARGET)
    assert [one.cycles for one in front] == sorted({one.cycles for one in front})
    assert [one.peak_bytes for one in front] == sorted({one.peak_bytes for one in front}, reverse=True)


def test_a_conflict_names_a_value_that_works():
    with pytest.raises(NoPlanError) as caught:
        plan(NORM, TARGET, constraints=Constraints(max_stages=0))
    assert caught.value.conflict == ("max_stages",)
    assert plan(NORM, TARGET, constraints=Constraints(**caught.value.nearest)).cycles


def test_a_joint_plan_runs_formulas_beside_reductions():
    joint, arrays = plan_jointly([NORM, Reduction((8, 64), 0, "add", "float")], TARGET), arrays_for(NORM)
    assert joint.reductions[0] == NORM
    assert joint.lower_bound <= joint.cycles == check(joint.schedule()).cycles < joint.in_turn_cycles
    results, sums = joint.run(arrays, arrays["x"])
    assert_right(results, norm(**arrays))
    np.testing.assert_allclose(sums, arrays["x"].sum(0), atol=1e-5)
    with pytest.raises(ValueError, match="each of 2 members"):
        joint.run(arrays)


def test_what_takes_only_plain_reductions_says_so():
    with pytest.raises(ValueError, match="stage_graph takes plain reductions, and this is a formula"):
        stage_graph(NORM, TARGET)
    with pytest.raises(ValueError, match="model_plan takes plain reductions, and this is a formula"):
        model_plan(cp_model.CpModel(), NORM, TARGET)


def test_the_report_traces_an_element_back_to_all_its_inputs():
    page = report_page(plan(NORM, TARGET))
    assert "y [0, 0], from its 129 inputs" in page  # a row of x and of the residual, and one gain
    assert "Method " in page


def test_the_report_traces_an_index():
    formula = Formula("best = argmax(x * gain, 1)", {"x": ROWS, "gain": ROW})
    best, arrays = plan(formula, TARGET, {"x": "grid:8,16"}), arrays_for(formula)
    assert best.run(**arrays)["best"].tolist() == (arrays["x"] * arrays["gain"]).argmax(1).tolist()
    assert "argmax" in str(best)
    assert "best [0], from its 128 inputs" in report_page(best)


def test_many_inputs_do_not_flood_the_page():
    inputs = {f"gradient_{n}": Input((8 + n,), "float") for n in range(120)}
    formula = Formula(lambda **all_of: np.sqrt(sum((one * one).sum() for one in all_of.values())), inputs)
    best = plan(formula, TARGET, {"gradient_3": "free"})
    assert max(map(len, str(best).splitlines()[:2])) < 250
    page = report_page(best)
    answer = page.partition('id="timeline"')[0]  # below it, each pass names its values
    assert answer.count("gradient_") < 60 and len(page) < 100_000
