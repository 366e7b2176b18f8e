"""No verb writes over its own input, and `--save-plans` keeps every plan."""

import json
import os
from pathlib import Path

import pytest

from tilereduce.planner import load_plan

SUM = "--shape 8 --axes 0 --tiles 2"


@pytest.fixture
def files(cli):
    Path("map.json").write_text("[[[0, 4]], [[4, 8]]]")
    Path("chip.toml").write_text("tiles = 2")
    Path("list.csv").write_text("shape,axes,layout,target,count\n8,0,map.json,chip.toml,many\n")
    Path("mine.py").write_text("def factors(at):\n    return [at.depth]\n")
    Path("folder").mkdir()
    os.symlink("map.json", "soft")
    os.link("map.json", "hard")
    assert cli(f"plan {SUM} --save p.json --schedule s.json")[0] == 0
    return lambda: {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}


@pytest.mark.parametrize(
    "line",
    [
        *(f"plan {SUM} --layout map.json --save {name}" for name in ("soft", "hard", "folder/../map.json")),
        f"plan {SUM} --layout soft --save-layout map.json",
        f"plan {SUM} --strategy mine.py:factors --trace mine.py",
        f"compare {SUM} --target chip.toml --report chip.toml",
        "score p.json --schedule p.json",
        "batch list.csv --csv map.json",
        "batch list.csv --report chip.toml",
        "batch list.csv --resume hard",
        f"sweep {SUM} --target mk1,chip.toml --csv chip.toml",
        "bench --suite list.csv --csv list.csv",
    ],
)
def test_an_input_is_never_an_output(cli, files, line):
    before = files()
    status, out, err = cli(line)
    assert (status, out) == (2, "") and "would overwrite the input" in err and files() == before


def test_two_outputs_are_two_files_unless_they_are_a_device(cli):
    os.symlink("new.json", "link")
    assert "both name" in cli(f"plan {SUM} --save new.json --trace link")[2]
    assert "both name" in cli(f"sweep {SUM} --csv a.csv --report a.csv.journal")[2]
    assert cli(f"plan {SUM} --save {os.devnull} --trace {os.devnull}")[0] == 0


def test_a_saved_layout_is_the_next_plans_input(cli):
    assert cli("plan --shape 16,64 --axes 0 --tiles 4 --out-layout replicated --save-layout l.json")[0] == 0
    assert cli("plan --shape 64 --axes 0 --tiles 4 --layout l.json")[0] == 0


def test_emit_writes_what_the_verb_prints(cli):
    assert cli("plan --shape 16,64 --axes 0 --tiles 4 --schedule s.json --emit a.cpp")[0] == 0
    assert Path("a.cpp").read_text() == cli("emit s.json --to poplar")[1]


def test_every_plan_is_saved_under_a_safe_name_of_its_own(cli, performed):
    names = ["../../up", "same", "SAME", "same", "層", "x" * 999]
    rows = [{"name": name, "shape": [8 + n % 2, 64], "axes": 0} for n, name in enumerate(names)]
    Path("a.json").write_text(json.dumps([*rows, {"shape": 8, "axes": 3}]))
    for folder in ("new/plans", "again"):
        *good, bad = json.loads(cli(f"batch a.json --tiles 4 --json --resume j --save-plans {folder}")[1])
        assert [load_plan(row["plan_file"]).cycles for row in good] == [row["cycles"] for row in good]
        assert len({name.lower() for name in os.listdir(folder)}) == len(names) and "plan_file" not in bad
    assert len(performed) == 2
    assert "is a file" in cli("batch a.json --save-plans a.json")[2]
