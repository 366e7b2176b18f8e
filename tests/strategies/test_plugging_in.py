"""Strategies of users' own: by name, from a package, from a file, and made of a plan's own fan-ins."""

import json

import pytest

from problems import Problem, verify
from tilereduce.planner import FixedStages, NoPlan, Reduction, Target, compare, register_strategy
from tilereduce.planner.cli import main
from tilereduce.planner.strategies import registry

SUM = Problem(Reduction((48, 16), 0, "add", "float"), Target(tiles=48), "partials")
SOURCE = "def sixes(situation):\n    return [6, 6, 6]\n"


@pytest.fixture(autouse=True)
def empty_registry(monkeypatch):
    monkeypatch.setattr(registry, "_REGISTERED", {})


def test_a_registered_strategy_is_planned_by_name_and_compared():
    register_strategy("by-sixes", lambda situation: [6, 6, 6])
    assert SUM.plan(strategy="By_Sixes").fan_ins == (6, 6, 2)
    assert compare(SUM.reduction, SUM.target, "partials")[-1].strategy == "by-sixes"


@pytest.mark.parametrize(
    ("name", "function", "cause"),
    [("Two_Stage", len, "built in"), ("a:b", len, "letters"), ("a", 3, "function")],
)
def test_a_bad_registration_is_refused(name, function, cause):
    with pytest.raises(ValueError, match=cause):
        register_strategy(name, function)


def test_an_installed_package_offers_strategies_through_an_entry_point(tmp_path, monkeypatch):
    (tmp_path / "offered.py").write_text(SOURCE)
    (info := tmp_path / "offered-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: offered\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(
        "[tilereduce.strategies]\nsixes = offered:sixes\nbroken = offered:none\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    plans = {one.strategy: one for one in compare(SUM.reduction, SUM.target, "partials")}
    assert plans["sixes"].fan_ins == (6, 6, 2)
    assert "cannot be loaded" in plans["broken"].error


def test_the_command_takes_a_function_in_a_file(tmp_path, capsys):
    (tmp_path / "mine.py").write_text(SOURCE)
    line = (
        f"plan --shape 48,16 --axes 0 --tiles 48 --layout partials --json --strategy {tmp_path}/mine.py:sixes"
    )
    assert main(line.split()) == 0
    assert [stage["reduction_factor"] for stage in json.loads(capsys.readouterr().out)["stages"]] == [6, 6, 2]


@pytest.mark.parametrize(
    ("body", "words"),
    [("problem.layout", ["'layout' (mine.py, line 2)", "bench --planner"]), ("1 / 0", ["ZeroDivisionError"])],
)
def test_the_command_says_in_one_line_how_a_function_failed(body, words, tmp_path, capsys):
    (tmp_path / "mine.py").write_text(f"def mine(problem):\n    return {body}\n")
    line = "plan --shape 8,4 --axes 0 --tiles 4 --layout grid:2,4 --strategy"
    assert main([*line.split(), f"{tmp_path}/mine.py:mine"]) == 2
    (error,) = capsys.readouterr().err.splitlines()
    assert all(word in error for word in ["mine.py:mine failed", *words])


@pytest.mark.parametrize("failing", [lambda situation: 1 / 0, lambda situation: [2], lambda situation: "no"])
def test_one_strategy_that_fails_does_not_end_a_comparison(failing):
    failed, best = compare(SUM.reduction, SUM.target, "partials", strategies=[failing, "best"])
    assert isinstance(failed, NoPlan)
    assert best.cycles


@pytest.mark.parametrize(
    "problem",
    [
        Problem(Reduction((4, 3136, 8), 1, "add", "half"), Target()),
        Problem(Reduction((64, 8), 0, "log_add", "float"), Target(tiles=64), "partials", "replicated"),
        Problem(Reduction((120, 36), 1, "max", "half"), Target(tiles=16), "linear", "consumers"),
        Problem(Reduction((4, 4000), 0, "add", "float"), Target(tiles=64), "partials", "tile:0"),
    ],
)
def test_a_plans_own_fan_ins_give_that_plan_and_the_strategy_is_asked_once(problem):
    best, depths = problem.plan(), []

    def own(situation):
        depths.append(situation.depth)
        return [stage.reduction_factor for stage in best.stages]

    again = problem.plan(strategy=own)
    assert (again.cycles, again.fan_ins, len(depths)) == (best.cycles, best.fan_ins, 1)


def test_a_strategy_may_choose_the_start_and_generic_ones_do():
    problem = Problem(
        Reduction((64, 64), 1, "log_add", "float"), Target(tiles=64), [[[0, 2080]], [[2080, 4096]]]
    )
    raw, reduced = (
        problem.plan(strategy=lambda _, start=start: FixedStages([64], start)) for start in ("raw", "reduced")
    )
    verify(raw, problem)
    assert "raw input" in raw.stages[0].action
    assert reduced.stages[0].action.startswith("reduce")
    assert problem.plan(strategy="single-stage").cycles <= raw.cycles < reduced.cycles
    assert problem.plan(strategy="conv").stages[0].action.startswith("reduce")
