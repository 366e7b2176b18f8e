"""The flags of plan, compare and score that choose strategies, explain, and name targets."""

import json

import pytest

from tilereduce.planner.cli import main

PROBLEM = ["--shape", "8,4", "--axes", "0", "--layout", "partials", "--tiles", "8"]


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command in a folder that has strategies in mine.py, and gives its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(
        "def pairs(at):\n    return [2, 4]\n\ndef broken(at):\n    return 1 / 0\n"
    )
    return lambda *words: (main(words), *capsys.readouterr())


def test_compare_takes_strategies_and_outlives_one_that_fails(run):
    specs = ["mine.py:broken", "conv", "mine.py:pairs"]
    status, out, _ = run("compare", *PROBLEM, *(f"--strategy={spec}" for spec in specs), "--json")
    broken, _, pairs = rows = json.loads(out)
    assert status == 0 and [row["strategy"] for row in rows] == specs
    assert "ZeroDivisionError" in broken["error"]
    assert [stage["reduction_factor"] for stage in pairs["stages"]] == [2, 4]


def test_plan_and_score_explain_alike(run):
    _, text, _ = run("plan", *PROBLEM, "--strategy", "mine.py:pairs", "--explain", "--save", "plan.json")
    _, out, _ = run("score", "plan.json", "--explain", "--json")
    assert text.endswith(json.loads(out)["explanation"]["text"] + "\n") and "not the quickest" in text


def test_score_takes_every_field_of_a_target(run):
    before = json.loads(run("plan", *PROBLEM, "--strategy", "mine.py:pairs", "--save", "p.json", "--json")[1])
    after = json.loads(run("score", "p.json", "--sync-cycles", "1190", "--json")[1])
    assert after["cycles"] == before["cycles"] + 2 * 1000
    assert after["target"] == before["target"] | {"sync_cycles": 1190}


@pytest.mark.parametrize("verb", ["plan", "compare"])
def test_a_report_never_replaces_an_input(run, tmp_path, verb):
    source = (tmp_path / "mine.py").read_text()
    status, _, error = run(verb, *PROBLEM, "--strategy", "mine.py:pairs", "--report", "mine.py")
    assert status == 2 and "--report" in error and (tmp_path / "mine.py").read_text() == source
