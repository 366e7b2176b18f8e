"""Drafts, efforts as text, the bound on request, and the first plan under a time limit."""

import json
import pickle

import pytest
from ortools.sat.python.cp_model import CpModel

from tilereduce.planner import (
    Constraints,
    Effort,
    Reduction,
    Target,
    bench,
    check,
    load_plan,
    model_plan,
    plan,
    plan_batch,
    plan_jointly,
    plan_separately,
    plan_sweep,
    stage_graph,
)
from tilereduce.planner.api import searches
from tilereduce.planner.cli import main
from tilereduce.planner.composites import trials
from tilereduce.planner.problem.effort import effort_of
from tilereduce.planner.support.clock import OutOfTime

CHIP = Target(tiles=16)
SUM = Reduction((64, 48), 0, "add", "float")
NORM = Reduction((4, 512), 1, "layer_norm", "half")
ROW = {"shape": (64, 48), "axes": 0, "tiles": 16}


@pytest.mark.parametrize("reduction", [SUM, NORM])
def test_a_draft_is_legal_near_the_best_and_says_what_it_left_out(reduction):
    draft, best = plan(reduction, CHIP, effort=Effort.draft()), plan(reduction, CHIP)
    assert best.cycles <= draft.cycles == check(draft.schedule()).cycles < 1.2 * best.cycles
    assert "sweeps" in draft.limits_hit
    assert "sweeps" not in best.limits_hit


def test_min_gain_gives_up_no_more_than_it_says():
    best, near = plan(SUM, CHIP), plan(SUM, CHIP, effort=Effort(min_gain=20))
    assert 0.8 * near.cycles <= best.cycles <= near.cycles
    assert "min_gain" in near.limits_hit


@pytest.mark.parametrize("effort", [Effort(), Effort.draft(), Effort(beam=7, tunings=0)])
def test_an_effort_reads_back_from_its_text(effort):
    assert effort_of(str(effort)) == effort_of(effort.to_dict()) == effort


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("daft", "draft"),
        ("", "effort"),
        ("bean=3", "beam"),
        ("beam=0", "beam"),
        (3, "int"),
    ],
)
def test_a_bad_effort_is_refused(spec, cause):
    with pytest.raises(ValueError, match=cause):
        plan(SUM, CHIP, effort=spec)


def test_every_function_that_plans_takes_an_effort():
    assert "sweeps" in plan_separately(NORM, CHIP, effort="draft").limits_hit
    assert "sweeps" in plan_jointly([SUM, SUM], CHIP, effort="draft").limits_hit
    assert "sweeps" in model_plan(CpModel(), SUM, CHIP, within=1, effort="draft").limits_hit
    assert stage_graph(SUM, CHIP, effort="draft").number_of_edges() > 0
    assert "sweeps" in json.dumps(bench([ROW], effort="draft").to_dict())


def test_effort_is_a_column_and_a_setting_and_tells_journal_entries_apart(tmp_path):
    rows = [ROW, ROW | {"effort": "default"}]
    journal = tmp_path / "journal"
    assert ["sweeps" in row.limits_hit for row in plan_batch(rows, journal=journal).rows] == [False, False]
    drafts = plan_batch(rows, journal=journal, effort=Effort.draft()).rows
    assert ["sweeps" in row.limits_hit for row in drafts] == [True, False]
    assert [row.to_record()["effort"] for row in drafts] == ["draft", "default"]
    sweep = plan_sweep({"effort": ["draft", "default"]}, **ROW)
    assert ["sweeps" in point.batch.rows[0].limits_hit for point in sweep.points] == [True, False]


@pytest.mark.parametrize("verb", ["plan", "compare", "pareto", "sweep"])
def test_the_flag(verb, capsys):
    assert not main([verb, "--shape", "16,8", "--axes", "0", "--tiles", "4", "--effort", "draft", "--json"])
    assert "sweeps" in capsys.readouterr().out


def test_a_plan_keeps_its_effort_in_a_file_and_in_a_pickle(tmp_path):
    draft = plan(SUM, CHIP, effort="draft")
    draft.save(tmp_path / "plan.json")
    for again in (load_plan(tmp_path / "plan.json"), pickle.loads(pickle.dumps(draft))):
        assert again._program.problem.effort == Effort.draft()


def test_the_bound_is_worked_out_once_and_only_when_asked_for(monkeypatch):
    asked = []
    monkeypatch.setattr(searches, "lower_bound_of", lambda problem: asked.append(problem) or 7)
    found = plan(SUM, CHIP, layout="free")
    assert not asked
    assert found.lower_bound == pickle.loads(pickle.dumps(found)).lower_bound == 7
    assert [problem.layout for problem in asked] == [None]


def test_a_composite_has_a_plan_when_time_runs_out_in_its_first_recipe(monkeypatch):
    compose = trials.compose

    def only_drafts_are_in_time(placement, *others):
        if placement.problem.effort == Effort():
            raise OutOfTime("no plan was found in time")
        return compose(placement, *others)

    monkeypatch.setattr(trials, "compose", only_drafts_are_in_time)
    found = plan(NORM, CHIP, time_limit=100)
    assert (found.status, found.cycles) == ("stopped", check(found.schedule()).cycles)


def test_a_rule_is_met_though_the_beam_keeps_no_path_that_meets_it():
    def rule(model, variables):
        first, second = variables.stages[:2]
        model.add(first.reduction_factor == second.reduction_factor + 7)
        model.add(second.reduction_factor >= 3)

    reduction, effort = Reduction((128, 64), 0, "add", "float"), Effort(beam=2, first_beam=2)
    found = plan(reduction, Target(tiles=128), "partials", constraints=Constraints(rule=rule), effort=effort)
    assert found.fan_ins[0] == found.fan_ins[1] + 7
    assert found.rounds == 1


@pytest.mark.parametrize(("shape", "dtype", "tiles"), [((57, 128), "half", 18), ((56, 128), "float", 12)])
def test_a_draft_of_a_softmax_over_short_columns_is_near_the_best(shape, dtype, tiles):
    problem = Reduction(shape, 0, "softmax", dtype), Target(tiles=tiles)
    assert plan(*problem, effort="draft").cycles <= 1.08 * plan(*problem).cycles
