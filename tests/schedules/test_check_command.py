import json
from pathlib import Path

import pytest

from tilereduce.model import Target
from tilereduce.planner import Reduction, lower_bound
from tilereduce.planner.cli import main

from .samples import changed, joint, priced, two_tiles, version_3

OLD_RULES = {"strict": False, "calibrated": False, "launch_cycles": 11}


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    files = {
        "good.json": version_3(two_tiles()),
        "joint.json": priced(joint(two_tiles(), two_tiles())),
        "illegal.json": changed(two_tiles(), {"steps.2.vertices.1.worker": 6}),
        "scaled.json": changed(two_tiles(), {"steps.3.vertices.0.scale": 2}),
        "dear.json": changed(two_tiles(), {"cycles": 5}),
        "malformed.json": changed(two_tiles(), {"steps": 3}),
    }
    for name, values in files.items():
        Path(name).write_text(json.dumps(values))
    Path("slow.toml").write_text("sync_cycles = 1190\nlaunch_cycles = 11")
    return lambda line: (main(["check", *line.split()]), *capsys.readouterr())


def test_a_good_file(command):
    status, out, err = command("good.json")
    line = "good.json: ok, 1,227 model cycles (0.923 us), 96 of 638,976 bytes on the fullest tile"
    problem = Reduction((6, 4), 0, dtype="half")
    bound = lower_bound(problem, Target(tiles=4, **OLD_RULES), [[[0, 12]], [[12, 24]]], "tile:0")
    assert (status, out, err) == (0, f"{line}; lower bound {bound:,}, gap {1227 / bound:.2f}x\n", "")


def test_a_flag_changes_one_field_and_leaves_the_others(command):
    report = json.loads(command("good.json --sync-cycles 1e3 --ipus 2 --tiles 1 --topology ring --json")[1])
    expected = Target(tiles=1, chips=2, topology="ring", sync_cycles=1000, **OLD_RULES)
    assert (report["cycles"], report["target"]) == (1227 + 810 + 600, expected.to_dict())


def test_another_target(command):
    status, out, _ = command("good.json --target slow.toml --tiles 2 --json")
    report = json.loads(out)
    assert (status, report["cycles"], report["claimed_cycles"], report["target"]["tiles"]) == (
        0,
        2227,
        1227,
        2,
    )
    assert "claims 1,227" in command("good.json --target slow.toml")[1]


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("illegal.json", 1, "illegal.json: step 2, vertex 1 (strided) on tile 0: no worker 6"),
        ("scaled.json", 1, "scaled.json: step 3, vertex 0 on tile 0: a cast vertex cannot scale"),
        ("dear.json", 1, "dear.json: the schedule claims 5 cycles"),
        ("good.json --tiles 1", 1, "good.json: input of tile 1: no tile 1"),
        ("malformed.json", 2, "malformed.json: steps must be a list"),
        ("absent.json", 2, "absent.json: No such file"),
        ("good.json --target mk3", 2, "unknown target 'mk3'"),
        ("good.json --tiles 0", 2, "tiles must be"),
    ],
)
def test_failures(command, line, status, message):
    found, out, err = command(line)
    assert (found, out, err.count("\n")) == (status, "", 1)
    assert err.startswith(f"tilereduce: {message}")


def test_every_file_is_checked_and_the_worst_status_returned(command):
    status, out, err = command("malformed.json illegal.json joint.json --json")
    reports = [(each["ok"], each["peak_bytes"], "error" in each) for each in json.loads(out)]
    assert (status, err.count("\n")) == (2, 2)
    assert reports == [(False, None, True), (False, None, True), (True, 192, False)]
