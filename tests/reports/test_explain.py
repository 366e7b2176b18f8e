"""Explanations, held against plans that the tests make for themselves."""

import json
import pickle
import re
from dataclasses import replace

import pytest

from tilereduce.planner import Constraints, Reduction, Target, load_plan, plan
from tilereduce.planner.api import explaining, searches as api_searches
from tilereduce.planner.api.composite_planning import CompositeSearches
from tilereduce.planner.api.improvements import FIELD_CHANGES
from tilereduce.planner.composites import offers as composite_offers
from tilereduce.planner.lowering.decisions import Decisions
from tilereduce.planner.lowering.lower import build
from tilereduce.planner.lowering.stage_decision import StageDecision
from tilereduce.planner.reports.narration import stage_paragraphs
from tilereduce.planner.starts.raw import Raw

TITLES = ["What each stage does", "Runners-up", "Cycles above the lower bound", "What would help most"]
REDUCTION, TARGET = Reduction((48, 2), 0, dtype="float"), Target(tiles=48)


def planned(target=TARGET, **options):
    return plan(REDUCTION, target, "partials", **options)


def spent(found):
    return {part: sum(getattr(s, part) for s in found.stages) for part in ("sync", "exchange", "compute")}


def flowing(text):
    return " ".join(text.split())


def test_every_kind_of_plan_is_explained(each_plan):
    text = each_plan.explain()
    assert [title for title in TITLES if f"{title}\n=" in text] == TITLES[: 4 if each_plan.stages else 1]
    data = json.loads(json.dumps(each_plan.to_dict(explain=True)))["explanation"]
    assert data["text"] == text and all(flowing(stage["text"]) in flowing(text) for stage in data["stages"])
    assert len(data["stages"]) == len(each_plan.stages) or each_plan.rounds > 1
    assert "explanation" not in each_plan.to_dict()


def test_the_cycles_above_the_bound_add_up(each_plan):
    data = each_plan.to_dict(explain=True)["explanation"]
    assert sum(data["above_bound"].values()) == each_plan.cycles - each_plan.lower_bound
    if shares := re.search(
        r"Of the (\S+) cycles of compute, (\S+) run .*?, (\S+) start .*? and (\S+)", flowing(data["text"])
    ):
        whole, *parts = (int(number.replace(",", "")) for number in shares.groups())
        assert whole == sum(parts) == spent(each_plan)["compute"] and min(parts) >= 0


def test_kept_rows_explain_fan_ins_that_do_not_multiply_to_the_depth():
    found = plan(Reduction((64, 2), 0, dtype="float"), Target(tiles=64), "partials", strategy="gather")
    stages = StageDecision(32, 2, 2, keep=5), StageDecision(10, 2, 2)
    decisions = Decisions(Raw(), (stages,))
    found = replace(found, decisions=decisions, _program=build(found._program.problem, decisions))
    factor, left = found.fan_ins
    assert factor == 32 and left > 2
    (_, first), (_, second) = stage_paragraphs(found.summary)
    assert "The 64 inputs of an output go to 2 tiles, 32 to each" in first
    assert f"keeps {left // 2} partials apart, so 2 tiles leave {left} " in first
    assert f"The {left} partials of an output all meet on one tile" in second


def test_runners_up_are_real_plans_and_name_the_term_that_lost(searches):
    found = planned(TARGET.replace(sync_cycles=5000))
    by_name = {name: one for one in found.summary.explanation().runners_up for name in one.names}
    (more,) = (name for name in by_name if name.startswith("a stage more"))
    pinned = Constraints(pins=re.search(r"pin (.*)\)", more)[1])
    for name, options in {"binary-tree": {"strategy": "binary-tree"}, more: {"constraints": pinned}}.items():
        other, listed = planned(found.target, **options), by_name[name]
        assert (listed.cycles, listed.lost_on) == (other.cycles, "sync")
        assert sum(listed.differences.values()) == other.cycles - found.cycles
    assert "best" not in by_name


def test_a_stage_fewer_loses_on_exchange_where_syncs_are_all_but_free(searches):
    found = planned(TARGET.replace(sync_cycles=1, exchange_bytes_per_cycle=1 / 16))
    (fewer,) = (one for one in found.summary.explanation().runners_up if "a stage fewer" in str(one.names))
    assert fewer.lost_on == "exchange" and len(fewer.fan_ins) < len(found.fan_ins)


@pytest.mark.parametrize(
    ("field", "slow", "better"),
    [("sync_cycles", 9000, 4500), ("launch_cycles", 9000, 4500), ("exchange_bytes_per_cycle", 0.0625, 0.125)],
)
def test_the_field_that_helps_most_is_found_by_planning_again(field, slow, better, searches):
    found = planned(TARGET.replace(**{field: slow}))
    first = next(one for one in found.summary.explanation().what_ifs if one.kind == "target")
    assert first.change == f"{field} {slow} -> {better}"
    assert first.cycles == planned(TARGET.replace(**{field: better})).cycles < found.cycles
    assert f"Of the target's fields, {first.change} helps most" in flowing(found.explain())


def test_the_constraint_that_costs_most_is_named(searches):
    target = TARGET.replace(sync_cycles=0, exchange_bytes_per_cycle=1 / 16)
    found = planned(target, constraints=Constraints(max_stages=1, max_temp_bytes=10_000))
    saved = found.cycles - planned(target).cycles
    assert f"dropping max_stages helps most: it saves {saved:,} cycles" in flowing(found.explain())
    assert re.search("No gain was found from: [^.]*dropping max_temp_bytes", flowing(found.explain()))


def test_a_strategy_is_told_that_it_loses_and_keeps_its_stages_in_the_what_ifs():
    found = planned(strategy="binary-tree")
    assert f"not the quickest plan: best saves {found.cycles - planned().cycles:,}" in flowing(
        found.explain()
    )
    (sync,) = (one for one in found.summary.explanation().what_ifs if one.change.startswith("sync_cycles"))
    assert sync.cycles == found.cycles - spent(found)["sync"] // 2


def test_loaded_and_unpickled_plans_explain_alike(tmp_path):
    found = planned(strategy=lambda at: [2, 2, 12])
    found.save(tmp_path / "plan.json")
    text = found.explain()
    assert load_plan(tmp_path / "plan.json").explain() == pickle.loads(pickle.dumps(found)).explain() == text
    assert f"start from the best plan, which takes {planned().cycles:,} cycles" in flowing(text)


def test_a_large_problem_gets_fewer_searches_and_says_so(monkeypatch, searches):
    monkeypatch.setattr(explaining, "_USUAL_TILES", 1)
    found = planned()
    what_ifs = found.summary.explanation().what_ifs
    assert what_ifs and not any(one.planned_again for one in what_ifs)
    assert re.search("to save time: .*layout free", flowing(found.explain()))


@pytest.mark.parametrize(("op", "layout"), [("add", "linear"), ("add", "free"), ("softmax", "linear")])
def test_only_a_loaded_plan_is_searched_for_again(op, layout, monkeypatch, tmp_path):
    found = plan(Reduction((6, 400), 1, op, "float"), Target(tiles=16), layout)
    found.save(tmp_path / "plan.json")
    searched = []
    for owner, name in [(api_searches, "search_best"), (CompositeSearches, "by_method")]:
        search = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given, search=search: searched.append(1) or search(*given))
    text, fresh = found.explain(), len(searched)
    assert load_plan(tmp_path / "plan.json").explain() == text
    assert len(searched) - fresh == fresh + 1


@pytest.mark.parametrize("op", ["add", "layer_norm"])
def test_every_recount_is_that_of_the_saved_plan_on_the_other_target(op, tmp_path):
    target = Target(tiles=4, chips=4, message_cycles=8)
    found = plan(Reduction((40, 24), 0, op, "half"), target)
    found.save(tmp_path / "plan.json")
    cycles = {one.change.split()[0]: one.cycles for one in found.summary.explanation().what_ifs}
    assert {name for name, change in FIELD_CHANGES.items() if change.keeps_steps} <= cycles.keys()
    for name, count in cycles.items():
        better = FIELD_CHANGES[name].better(getattr(target, name))
        assert load_plan(tmp_path / "plan.json", **{name: better}).cycles == count


def test_a_method_that_is_far_behind_is_not_searched_on_a_cheaper_target(monkeypatch, searches):
    found = plan(Reduction((256, 24), 0, "layer_norm", "float"), Target(tiles=16))
    ruled_out, rule_out = set(), CompositeSearches.rule_out
    monkeypatch.setattr(
        CompositeSearches, "rule_out", lambda self, names: ruled_out.update(names) or rule_out(self, names)
    )
    explanation = found.summary.explanation()
    assert ruled_out and found.method not in ruled_out
    best = next(one for one in explanation.what_ifs if one.kind == "target" and one.planned_again)
    field = best.change.split()[0]
    cheaper = found.target.replace(**{field: FIELD_CHANGES[field].better(getattr(found.target, field))})
    assert best.cycles == plan(found.reduction, cheaper).cycles


@pytest.mark.parametrize("shape", [(6, 100), (8, 64)])
def test_a_free_layout_is_that_of_a_whole_search_without_a_second_even_spread(shape, monkeypatch, searches):
    softmax, target = Reduction(shape, 1, "softmax", "float"), Target(tiles=8)
    found, free = plan(softmax, target), plan(softmax, target, "free")
    blocks, settled = [], composite_offers.settled
    monkeypatch.setattr(
        composite_offers,
        "settled",
        lambda problem, block: blocks.append(block or problem.layout) or settled(problem, block),
    )
    (what_if,) = (one for one in found.summary.explanation().what_ifs if one.change == "layout free")
    assert what_if.cycles == free.cycles
    assert None not in blocks
