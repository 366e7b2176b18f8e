"""`bench` and its command: rivals of each kind, their failures, the scores and the outputs."""

import csv
import json
import math
import sys

import pytest

from tilereduce.planner import (
    STRATEGIES,
    BenchResult,
    NoPlanError,
    Reduction,
    Target,
    bench,
    plan,
    read_suite,
    register_strategy,
)
from tilereduce.planner.benchmarking.profiles import profile
from tilereduce.planner.benchmarking.scores import Attempt, ProblemResult
from tilereduce.planner.cli import main

LIST = """name,family,shape,axes,tiles,layout,out_layout
a,x,8x16,0,8,partials,tile:1
b,y,8x64,1,4,free,consumers
"""
ONE = [{"shape": (8, 16), "axes": 0, "tiles": 8, "layout": "partials"}]
RIVALS = """
import os
from tilereduce.planner import plan

def honest(problem):
    print("thinking")
    os.write(1, b"aloud")
    with open("calls", "a") as file:
        file.write(problem.name)
    return plan(problem.reduction, problem.target, problem.layout, problem.out_layout)

def dies(problem):
    return os._exit(1) if problem.name == "a" else honest(problem)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "list.csv").write_text(LIST)
    (tmp_path / "rivals.py").write_text(RIVALS)
    return tmp_path


def honest(problem):
    return plan(problem.reduction, problem.target, problem.input_mapping, problem.wanted or "free")


def changes_the_mapping(problem):
    problem.input_mapping.reverse()
    return honest(problem)


def changes_the_target(problem):
    object.__setattr__(problem.target, "sync_cycles", 0)
    return honest(problem)


def declines(problem):
    raise NoPlanError("too hard")


def test_each_failure_has_its_reason_and_harms_no_other_planner():
    failing = {
        "changed the problem's input_mapping": changes_the_mapping,
        "changed the problem's target": changes_the_target,
        "ZeroDivisionError: division by zero (test_bench.py, line": lambda problem: 1 / 0,
        "SystemExit: 3": lambda problem: sys.exit(3),
        "too hard": declines,
        "returned None, not a Plan": lambda problem: None,
        "has no key 'format'": lambda problem: {},
        "claims 1 cycles": lambda problem: honest(problem).schedule().to_dict() | {"cycles": 1},
        "input mapping is another": lambda problem: plan(problem.reduction, problem.target, "free"),
    }
    passing = {
        "plan": honest,
        "schedule": lambda problem: honest(problem).schedule(),
        "dict": lambda problem: honest(problem).schedule().to_dict(),
    }
    [result] = bench(ONE, failing | passing).problems
    for reason in failing:
        assert reason in result.attempts[reason].error
        assert result.attempts[reason].cycles is None
    expected = honest(result.problem).cycles
    assert [result.attempts[name].cycles for name in passing] == [expected] * 3


@pytest.mark.parametrize("strategy", [lambda at: [at.depth], lambda at: [2, 4]])
def test_a_strategys_function_is_told_from_a_planners(strategy):
    [result] = bench(ONE, {"misplaced": strategy}, strategies=strategy).problems
    assert "give that with --strategy" in result.attempts["misplaced"].error
    asked = result.problem.reduction, result.problem.target, result.problem.layout
    assert result.attempts["<lambda>"].cycles == plan(*asked, strategy=strategy).cycles


def test_the_command_scores_a_strategy_in_a_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "list.csv").write_text(LIST)
    (tmp_path / "mine.py").write_text("def at_once(at):\n    return [at.depth]\n")
    assert main(["bench", "--suite", "list.csv", "--strategy", "mine.py:at_once", "--json"]) == 0
    scores = json.loads(capsys.readouterr().out)["planners"]
    assert [(score["name"], score["solved"]) for score in scores] == [("best", 2), ("mine.py:at_once", 2)]


def test_planners_have_names_of_their_own():
    result = bench(ONE, ["best", "Single_Stage", "single-stage", lambda _: None, lambda _: None, declines])
    names = ["best", "single-stage", "<lambda>", "<lambda> (2)", "declines"]
    assert [score.name for score in result.planners] == names


def test_all_includes_a_registered_strategy(monkeypatch):
    monkeypatch.setattr("tilereduce.planner.strategies.registry._REGISTERED", {})
    register_strategy("at-once", lambda situation: [situation.depth])
    [result] = bench(ONE, "all").problems
    assert set(result.attempts) >= {*STRATEGIES, "at-once"}
    assert result.attempts["at-once"].cycles == result.attempts["single-stage"].cycles > 0


def test_scores_and_the_profile_by_hand():
    suite = read_suite([ONE[0] | {"family": family} for family in "xxxyy"])
    pairs = [(100, 50), (100, 100), (100, 800), (100, None), (None, 200)]
    results = tuple(
        ProblemResult(problem, 25, {"best": Attempt(best), "rival": Attempt(rival, seconds=n)})
        for n, (problem, (best, rival)) in enumerate(zip(suite.problems, pairs, strict=True))
    )
    rival = BenchResult(suite, results).to_dict()["planners"][1]
    families = rival.pop("families")
    assert rival == pytest.approx(
        {"name": "rival", "solved": 4, "failed": 1, "wins": 2, "ties": 1, "losses": 1}
        | {"geomean": 4 ** (1 / 3), "worst": 8, "gap": math.prod([2, 4, 32, 8]) ** (1 / 4), "worst_gap": 32}
        | {"median_seconds": 1.5, "max_seconds": 4}
    )
    assert [(one["solved"], one["geomean"] is None) for one in families.values()] == [(3, False), (1, True)]
    assert profile(results, "rival") == [(1, 0.6), (8, 0.8)]
    assert profile(results, "best") == [(1, 0.6), (2, 0.8)]


def test_schedules_for_exported_problems_are_scored(folder, capsys):
    assert main(["bench", "--suite", "list.csv", "--export", "asked"]) == 0
    for name in ("whole", "poor"):
        (folder / name).mkdir()
    for name, saved in (("a", "a.json"), ("b", "b.json.gz")):
        asked = json.loads((folder / "asked" / f"{name}.json").read_text())
        arguments = Reduction(**asked["problem"]), Target(**asked["target"]), asked["input"], asked["wanted"]
        plan(*arguments).schedule().save(folder / "whole" / saved)
    (folder / "poor" / "a.json").write_text("{")
    capsys.readouterr()
    assert (
        main(["bench", "--suite", "list.csv", "--schedules", "whole", "--schedules", "poor", "--json"]) == 0
    )
    printed = json.loads(capsys.readouterr().out)
    assert [(one["name"], one["solved"]) for one in printed["planners"]] == [
        ("best", 2),
        ("whole", 2),
        ("poor", 0),
    ]
    errors = [problem["results"]["poor"]["error"] for problem in printed["problems"]]
    assert errors[0].startswith("a.json: not valid JSON") and "missing" in errors[1]
    assert main(["bench", "--suite", "list.csv", "--schedules", "whole", "--csv", "whole/a.json"]) == 2


def test_a_rival_that_prints_or_kills_its_process_spoils_nothing(capfd):
    assert main(["bench", "--suite", "list.csv", "--planner", "rivals.py:dies", "--json"]) == 0
    printed = json.loads(capfd.readouterr().out)
    assert [(one["solved"], one["ties"]) for one in printed["planners"]] == [(2, 2), (1, 1)]
    assert "died" in printed["problems"][0]["results"]["rivals.py:dies"]["error"]


def test_a_resumed_run_repeats_only_what_has_changed(folder):
    def run():
        result = bench("list.csv", "rivals.py:honest", "saved", journal="journal")
        return [score.solved for score in result.planners], (folder / "calls").read_text()

    (folder / "saved").mkdir()
    honest(read_suite("list.csv").problems[0]).schedule().save("saved/a.json")
    assert run() == run() == ([2, 2, 1], "ab")
    (folder / "saved" / "a.json").write_text("{}")
    (folder / "rivals.py").write_text(RIVALS + "# edited")
    assert run() == ([2, 2, 0], "abab")


def test_a_journal_does_not_take_one_closure_for_another():
    def following(strategy):
        return lambda one: plan(one.reduction, one.target, one.layout, strategy=strategy)

    closures = [following("best"), following("binary-tree")]
    assert [bench(ONE, rival, journal="journal").planners[1].ties for rival in closures] == [1, 0]


def test_users_text_stays_text():
    def rude(problem):
        raise NoPlanError("=<script>\x1b[2J")

    result = bench([ONE[0] | {"family": "=<script>"}, *ONE], {"@<script>": rude})
    assert "<script" not in result.to_html() and "\x1b" not in str(result)
    row = list(csv.DictReader(result.to_csv().splitlines()))[1]
    assert (row["family"], row["planner"], row["error"][:2]) == ("'=<script>", "'@<script>", "'=")


def test_the_command_prints_tables_and_writes_files(folder, capsys):
    assert (
        main(["bench", "--suite", "list.csv", "--family", "x", "--csv", "r.csv", "--report", "r.html"]) == 0
    )
    assert "Suite list.csv: 1 problem" in capsys.readouterr().out
    rows = list(csv.DictReader((folder / "r.csv").read_text().splitlines()))
    assert [(row["name"], row["planner"]) for row in rows] == [("a", "best"), ("a", "popops")]
    assert (
        int(rows[0]["cycles"])
        == plan(Reduction((8, 16), 0, dtype="float"), Target(8), "partials", "tile:1").cycles
    )
    assert "Performance profile" in (folder / "r.html").read_text()
    assert not list(folder.glob("*.journal"))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--suite quik", "did you mean 'quick'"),
        ("--planner popop", "did you mean 'popops'"),
        ("--planner absent.py:f", "there is no file absent.py"),
        ("--schedules absent", "no folder of schedules absent"),
        ("--suite list.csv --csv list.csv", "would overwrite"),
        ("--planner rivals.py:honest --report rivals.py", "would overwrite"),
        ("--export list.csv", "needs a folder"),
    ],
)
def test_bad_input_is_refused_before_the_run(words, message, capsys):
    assert main(["bench", "--suite", "quick", *words.split()]) == 2
    assert message in capsys.readouterr().err
