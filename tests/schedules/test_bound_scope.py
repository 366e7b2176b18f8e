"""Wherever a composite's lower bound is shown, so is its scope. A plain reduction's needs none."""

from pathlib import Path

import pytest

from tilereduce.planner import Formula, Input, Reduction, Target, plan, plan_jointly
from tilereduce.planner.cli import main

PROBLEM = "--shape 2,16 --axes 1 --dtype float --tiles 2 --op"


@pytest.mark.parametrize("op", ["add", "softmax"])
@pytest.mark.parametrize(
    "line",
    [
        "check one.json",
        "check one.json --json",
        "check joint.json",
        "check joint.json --json",
        "plan {problem}",
        "plan {problem} --json",
        "compare {problem}",
        "batch list.csv --tiles 2",
        "sweep {problem} --sync-cycles 100,200",
    ],
)
def test_a_verb_gives_the_scope_of_a_composites_bound(tmp_path, monkeypatch, capsys, op, line):
    monkeypatch.chdir(tmp_path)
    reduction, target = Reduction((2, 16), 1, op, "float"), Target(tiles=2)
    plan(reduction, target).schedule().save("one.json")
    if "joint" in line:
        plan_jointly([Reduction(8, 0, dtype="float"), reduction], target).schedule().save("joint.json")
    Path("list.csv").write_text(f"shape,axes,op,dtype\n2x16,1,{op},float\n")
    assert main(line.format(problem=f"{PROBLEM} {op}").split()) == 0
    assert ("usual formula" in capsys.readouterr().out) == (op == "softmax")


def test_check_gives_the_scope_of_a_formulas_bound(tmp_path, capsys):
    formula = Formula("y = sum(x * x, 1)", {"x": Input((2, 16), "float")})
    plan(formula, Target(tiles=2)).schedule().save(tmp_path / "one.json")
    assert main(["check", str(tmp_path / "one.json")]) == 0
    assert "for the formula's steps" in capsys.readouterr().out


@pytest.mark.parametrize("op", ["add", "softmax"])
def test_a_joint_plan_gives_its_scope(op):
    members = [Reduction(8, 0, dtype="float"), Reduction((2, 16), 1, op, "float")]
    scope = plan_jointly(members, Target(tiles=2)).to_dict()["bound_scope"]
    assert ("usual formula" in scope) == (op == "softmax")
