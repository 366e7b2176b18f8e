"""What a `Plan` carries beside its figures: its mappings, its method and the limits that its search hit."""

import json
import pickle
from dataclasses import replace

import pytest

from tilereduce.planner import Constraints, NoPlan, Reduction, Target, plan
from tilereduce.planner.api.results import Comparison
from tilereduce.planner.reports.html import report_page
from tilereduce.planner.reports.trace import save_trace

TARGET = Target(tiles=12)


def elements(mapping):
    return [[n for lo, hi in ranges for n in range(lo, hi)] for ranges in mapping]


def test_mappings_are_those_of_the_schedule(each_plan):
    saved = each_plan.schedule().to_dict()
    assert elements(each_plan.input_mapping) == elements(saved["input"])
    ends = [[] for _ in saved["input"]]
    for tile, _, _, lo, hi in saved["output"]:
        ends[tile] += range(lo, hi)
    assert [sorted(tile) for tile in elements(each_plan.output_mapping)] == [sorted(tile) for tile in ends]


def test_a_free_result_is_listed_in_memory_order():
    found = plan(Reduction((4, 6, 6), 0, dtype="float"), TARGET, "grid:4,3,3:order=0,2,1")
    rows = found.schedule().to_dict()["output"]
    for tile, listed in enumerate(elements(found.output_mapping)):
        place = {
            n: (int(buffer[1:]), at + n - lo)
            for t, buffer, at, lo, hi in rows
            if t == tile
            for n in range(lo, hi)
        }
        assert listed == sorted(place, key=place.get)
    assert any(listed != sorted(listed) for listed in elements(found.output_mapping))


@pytest.mark.parametrize(
    ("layout", "out_layout"),
    [("linear", "replicated"), ("linear", "tile:3"), ("free", "free"), ("grid:5,4,70", "consumers")],
)
def test_mappings_can_be_passed_on(layout, out_layout):
    reduction = Reduction((10, 7, 70), 0, dtype="half")
    first = plan(reduction, TARGET, layout, out_layout, "single-stage")
    mappings = json.loads(json.dumps([first.input_mapping, first.output_mapping]))
    again = plan(reduction, TARGET, *mappings, "single-stage")
    assert [again.input_mapping, again.output_mapping] == mappings

    second = plan(Reduction((7, 70), 1, dtype="half"), TARGET, first.next_layout, strategy="single-stage")
    for kept, held in zip(elements(second.input_mapping), elements(first.output_mapping), strict=True):
        assert set(kept) <= set(held)
    if out_layout in ("free", "tile:3"):
        assert first.next_layout == first.output_mapping
    if out_layout == "replicated":
        assert max(map(len, elements(first.next_layout))) <= 192


def test_limits_and_method_show_everywhere_and_survive_a_pickle(plans):
    found = plan(
        Reduction((2, 90), 1, "softmax", "float"), TARGET, constraints=Constraints(method="two-rounds")
    )
    found = replace(found, limits_hit=("beam", "boxes"))
    found = pickle.loads(pickle.dumps(found))
    assert (found.to_dict()["limits_hit"], found.to_dict()["method"]) == (["beam", "boxes"], "two-rounds")
    for text in (str(found), found._repr_html_(), report_page(found), str(Comparison([found]))):
        assert "beam, boxes" in text and "two-rounds" in text
        assert "for the usual formulas" in text
    assert "limits hit" not in str(replace(found, limits_hit=())) and "method" not in str(plans("ragged"))


def test_a_comparison_tells_methods_apart(plans):
    found = plans("closing copy")
    rows = [replace(found, method="one"), replace(found, method="two"), NoPlan("best", "why", 1, method="3")]
    assert all(f"\n{name} " in str(Comparison(rows)) for name in ("one", "two", "3"))
    assert "<b>two</b>" in report_page(rows[1], rows)


def test_a_schedule_in_place_of_a_plan_is_told_what_to_pass(plans, tmp_path):
    found = plans("ragged")
    for call in (report_page, lambda it: report_page(found, [it]), lambda it: save_trace(it, tmp_path / "t")):
        with pytest.raises(ValueError, match=r"pass the Plan .* not a Schedule"):
            call(found.schedule())
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("dtype", "op", "scale", "warns"),
    [
        ("int", "add", 2.5, True),
        ("int", "mean", None, True),
        ("int", "add", -3, False),
        ("float", "add", 2.5, False),
    ],
)
def test_an_int_scaled_by_a_fraction_is_warned_of(dtype, op, scale, warns):
    found = plan(Reduction((8, 2), 0, op, dtype, partials_type=dtype, scale=scale), Target(tiles=1))
    assert ["truncate" in warning for warning in found.warnings] == [True] * warns


def test_a_composite_claims_no_error_bound_and_passes_on_its_methods_warning():
    found = plan(
        Reduction((2, 90), 1, "variance", "float"), TARGET, constraints=Constraints(method="one-pass")
    )
    assert found.precision.error_bound is None and found.precision.roundings > 2
    assert "the error depends on the data" in str(found) and "method one-pass" in found.warnings[0]


def test_the_heading_says_which_rules_hold():
    targets = {
        "strict alignment": Target(tiles=1, strict=True),
        "not strict": Target(tiles=1, strict=False),
        "strict alignment, not calibrated": Target(tiles=1, calibrated=False),
    }
    for words, target in targets.items():
        assert str(plan(Reduction((8, 2), 0, dtype="float"), target)).splitlines()[1].endswith(f"; {words}")


def cheap(outputs, elements):
    return 5 + elements / 16


def test_a_vertex_costed_by_a_function_can_be_shown_and_pickled():
    target = Target(tiles=2, vertices={"wide": {"like": "strided", "cycles": cheap}})
    found = plan(Reduction((64, 16), 0, dtype="float"), target)
    assert pickle.loads(pickle.dumps(found)).to_dict() == found.to_dict()
    assert "own vertices" in str(found) and "a Python function" in report_page(found)
    assert "Runners-up" in found.explain()


def test_a_pickle_leaves_the_bound_until_it_is_asked_for():
    found = plan(Reduction((64, 16), 0, dtype="float"), TARGET, "free")
    unasked = pickle.dumps(replace(found, _bound=lambda: pytest.fail("the bound was worked out")))
    assert pickle.loads(unasked).lower_bound == found.lower_bound
    assert pickle.loads(pickle.dumps(found)).lower_bound == found.lower_bound
