"""A workload's explanation, held against batches that are planned with the changes that it names."""

import json
import shlex
from pathlib import Path

import pytest

from tilereduce.model.target import TARGET_FIELDS
from tilereduce.planner import Reduction, Target, load_plan, plan, plan_batch, read_workload
from tilereduce.planner.api.improvements import FIELD_CHANGES, FIELDS_LEFT_ALONE
from tilereduce.planner.workloads import advising
from tilereduce.planner.workloads.tasks import PlanningTask

ROWS = [
    {"name": "a", "shape": "9x130", "axes": 1, "count": 3},
    {"name": "dot", "formula": "sum(x * y, 0)", "inputs": "x=40x6 y=40x6"},
    {"name": "b", "shape": (9, 130), "axes": -1, "count": 2},
    {"name": "sum", "shape": "32x20", "axes": 0, "joint_group": "g"},
    {"name": "max", "shape": "32x20", "axes": 0, "op": "max", "joint_group": "g"},
    {"name": "bad", "shape": "8", "axes": 3},
]
SETTINGS = {"tiles": 4, "sync_cycles": 2000}


@pytest.fixture(scope="module")
def batch():
    return plan_batch(ROWS, **SETTINGS)


@pytest.fixture(scope="module")
def advice(batch):
    return batch.explanation()


def what_if(advice, setting):
    return next(one for one in advice.what_ifs if one.setting == setting)


def test_equal_rows_are_dear_together(batch, advice):
    first = advice.dearest[0]
    assert (first.rows, first.runs, first.cycles) == (("a", "b"), 5, 5 * batch.rows[0].cycles)
    assert sum(one.cycles for one in advice.dearest) == advice.baseline == sum(batch.parts.values())
    assert "leave out 1 row without a plan" in str(advice)


def test_every_field_of_the_target_is_ranked_or_has_a_reason(advice):
    tried = [one.setting for one in advice.what_ifs if one.kind == "target"]
    assert (
        sorted([*tried, *advice.untried])
        == sorted([*FIELD_CHANGES, *FIELDS_LEFT_ALONE])
        == sorted(TARGET_FIELDS)
    )
    assert tried[0] == "sync_cycles" and "workers" in advice.untried
    assert [one.saved for one in advice.what_ifs] == sorted(
        (one.saved for one in advice.what_ifs), reverse=True
    )


@pytest.mark.parametrize(("field", "value"), [("sync_cycles", 1000), ("tiles", 8), ("chips", 2)])
def test_a_figure_is_the_total_of_the_changed_batch(advice, field, value):
    assert what_if(advice, field).cycles == plan_batch(ROWS, **SETTINGS | {field: value}).cycles


def test_a_layout_saves_what_it_says(advice):
    layouts = [one for one in advice.what_ifs if one.setting == "layout" and one.saved > 0]
    assert {("a", "b"), ("dot",)} <= {one.rows for one in layouts}
    for one in layouts:
        rows = [row | {"layout": one.value} if row["name"] in one.rows else row for row in ROWS]
        assert plan_batch(rows, **SETTINGS).cycles == one.cycles
        assert shlex.split(one.change) == ["--layout", one.value]


def test_cheap_rows_are_only_counted_again(monkeypatch, tmp_path, performed):
    monkeypatch.setattr(advising, "_MOST_SEARCHED", 0)
    batch = plan_batch(ROWS[:3], tiles=4, save_plans=tmp_path)
    performed.clear()
    launch = what_if(batch.explanation(), "launch_cycles")
    saved = [load_plan(row.plan_file, launch_cycles=46).cycles * row.item.count for row in batch.rows]
    assert (launch.cycles, launch.planned_again) == (sum(saved), False)
    searched = [task.problems[0].target.total_tiles for task in performed if isinstance(task, PlanningTask)]
    assert searched == [8] * 4  # twice the tiles and twice the chips, for each of two problems


def test_links_constraints_and_different_targets():
    rows = [
        {"shape": "8x6", "axes": 0, "chips": 2, "layout": "shard:0", "out_layout": "each-chip"},
        {"shape": "4x600", "axes": 0, "layout": "partials", "max_fan_in": 2, "sync_cycles": 400},
    ]
    batch = plan_batch(rows, tiles=4)
    advice = batch.explanation()
    assert what_if(advice, "link_cycles").saved == 300
    assert what_if(advice, "sync_cycles").change == "sync_cycles halved"
    free = plan_batch([rows[0], rows[1] | {"max_fan_in": None}], tiles=4)
    assert what_if(advice, "max_fan_in").cycles == free.cycles < batch.cycles
    assert [one.rows for one in advice.what_ifs if one.kind == "layout"] == [(batch.rows[1].name,)]


def test_one_plan_gets_no_advice_that_only_blind_spots_favour():
    found = plan(Reduction((4, 32), 0, "softmax", "half"), Target(tiles=2, chips=2), "shard:0")
    changes = " ".join(one.change for one in found.summary.explanation().what_ifs)
    assert "link_cycles" in changes and "workers" not in changes and " layout free" not in f" {changes}"


def test_the_command_explains_in_every_form_and_resumes(cli, performed):
    Path("a.csv").write_text("name,shape,axes\n<i>x,9x130,1\n")
    line = "batch a.csv --tiles 4 --explain --resume journal"
    status, out, _ = cli(f"{line} --report page.html")
    performed.clear()
    data = json.loads(cli(f"{line} --json")[1])
    assert status == 0 and not performed
    assert data["explanation"]["text"] in out and data["rows"][0]["cycles"] == data["explanation"]["baseline"]
    page = Path("page.html").read_text()
    assert "sync_cycles 190 -&gt; 95" in page and "--layout blocks:" in page and "<i>x" not in page


def test_a_workload_without_a_plan_has_nothing_to_change():
    assert "nothing to change" in plan_batch(ROWS[-1:]).explain()


def test_a_model_keeps_its_results_in_place_and_its_shards():
    parser = pytest.importorskip("onnx.parser")
    model = parser.parse_model("""
        <ir_version: 9, opset_import: ["" : 18]>
        g (float[batch, 130] x, float[130] gain) => (y) { y = LayerNormalization (x, gain) }""")
    workload = read_workload(model, dims={"batch": 6})
    (layout,) = (one for one in plan_batch(workload, tiles=4).explanation().what_ifs if one.kind == "layout")
    assert (
        len(layout.rows) == 2 and layout.cycles == plan_batch(workload, tiles=4, layout=layout.value).cycles
    )
    sharded = plan_batch(workload, tiles=1, chips=2, shard="batch").explanation()
    assert "chips" in sharded.untried and {one.kind for one in sharded.what_ifs} == {"target"}
