"""The verbs plan, compare, pareto and score, as typed in a shell."""

import io
import itertools
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tilereduce.planner import STRATEGIES, Constraints, Linear, Reduction, Target, plan
from tilereduce.planner.api import planning
from tilereduce.planner.cli import main
from tilereduce.planner.search.incumbent import Incumbent
from tilereduce.planner.support import clock

SMALL = "--shape 64,40 --axes 0 --tiles 16"
KEYS = {"cycles", "lower_bound", "status", "strategy", "peak_bytes", "stages"}


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(capsys):
    def run(line, status=0):
        returned, (out, err) = main(shlex.split(line)), capsys.readouterr()
        assert returned == status, err
        if status:
            assert err.startswith("tilereduce: ")
            assert err.count("\n") == 1
        return SimpleNamespace(out=out, err=err)

    return run


@pytest.fixture
def data(run):
    return lambda line: json.loads(run(f"{line} --json").out)


def as_json(found):
    return json.loads(json.dumps(found.to_dict()))


def test_the_table_agrees_with_the_json(run, data):
    found, text = data(f"plan {SMALL}"), run(f"plan {SMALL}")
    assert found.keys() >= KEYS
    assert found["cycles"] == sum(s["sync"] + s["exchange"] + s["compute"] for s in found["stages"])
    assert all(s.keys() >= {"tiles", "inputs_per_tile", "reduction_factor"} for s in found["stages"])
    for phrase in (
        f"{found['cycles']:,} model cycles",
        "µs",
        "fan-in",
        f"{found['peak_bytes']:,} on",
        "complete",
    ):
        assert phrase in text.out
    assert text.err == ""


@pytest.mark.parametrize(
    ("flags", "fields", "arguments"),
    [
        ("--op MEAN --dtype fp16", {"op": "mean", "dtype": "half"}, {}),
        ("--out-dtype half --partials-type half", {"out_dtype": "half", "partials_type": "half"}, {}),
        ("--scale -1e-3 --update", {"scale": -0.001, "update": True}, {}),
        ("--scale -2 --update=true", {"scale": -2, "update": True}, {}),
        ("--update false", {}, {}),
        ("--operation SQUARE_ADD --type half", {"op": "square_add", "dtype": "half"}, {}),
        ("--dims=-1,0", {"axes": (0, 1)}, {}),
        ("--axes -1,0", {"axes": (0, 1)}, {}),
        ("--axes -1 0", {"axes": (0, 1)}, {}),
        ("--axes -1", {"axes": 1}, {}),
        ("--axes all", {"axes": None}, {}),
        ("--axes ''", {"axes": ()}, {}),
        ("--shape '' --axes ''", {"shape": (), "axes": ()}, {}),
        ("--shape 64x40", {}, {}),
        ("--shape '(64, 40)'", {}, {}),
        ("--shape '{64,40}'", {}, {}),
        ("--shape 64 40", {}, {}),  # what a shell makes of {64,40}
        ("--target MK1 --tiles-per-ipu 8", {}, {"target": Target.preset("mk1", tiles=8)}),
        ("--grain-size 40 --min-elements-per-tile 400", {}, {"layout": Linear(40, 400)}),
        ("--layout grid:8,20 --out-layout consumers", {}, {"layout": "grid:8,20", "out_layout": "consumers"}),
        ("--layout free --out-layout tile:5", {}, {"layout": "free", "out_layout": "tile:5"}),
        ("--strategy binary-tree", {}, {"strategy": "binary-tree"}),
        ("--max-fan-in 4 --max-stages 2", {}, {"constraints": Constraints(2, 4)}),
        ("--max-temp-bytes 3000", {}, {"constraints": Constraints(max_temp_bytes=3000)}),
        (
            "--layout free --use-tiles 0-2,9",
            {},
            {"layout": "free", "constraints": Constraints(use_tiles="0-2,9")},
        ),
        (
            "--pin 1:factor=2 --pin 2:width=8",
            {},
            {"constraints": Constraints(pins=["1:factor=2", "2:width=8"])},
        ),
        ("--time-limit 1000", {}, {}),
    ],
)
def test_flags_mean_what_the_arguments_do(data, flags, fields, arguments):
    reduction = Reduction(**{"shape": (64, 40), "axes": 0, "dtype": "float", **fields})
    assert data(f"plan {SMALL} {flags}") == as_json(
        plan(reduction, **{"target": Target(tiles=16), **arguments})
    )


def test_mappings_and_limits_come_from_files(data):
    start, end, limits = [[[1001, 2560]], [], [[0, 1001]]], {"1": [[0, 40]]}, [3000, 30000] * 8
    for name, value in {"in.json": start, "out.json": end, "room.json": limits}.items():
        Path(name).write_text(json.dumps(value))
    constraints = Constraints(max_temp_bytes=limits)
    expected = plan(Reduction((64, 40), 0, "add", "float"), Target(tiles=16), start, end, "best", constraints)
    for room in ("room.json", ",".join(map(str, limits))):
        found = data(f"plan {SMALL} --layout in.json --out-layout out.json --max-temp-bytes {room}")
        assert found == as_json(expected)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("chip.toml", 'preset = "mk1"\ntiles = 8\nbytes_per_tile = 1e5\n'),
        ("chip.json", '{"preset": "mk1", "tiles": 8, "bytes_per_tile": 100000}'),
    ],
)
def test_a_custom_target(run, data, name, text):
    Path(name).write_text(text)
    line = f"plan --shape 64,40 --axes 0 --target {name}"
    assert data(line)["target"] == Target.preset("mk1", tiles=8, bytes_per_tile=100_000).to_dict()
    assert data(f"{line} --tiles 4")["target"]["tiles"] == 4
    Path(name).write_text(text.replace("bytes_per_tile", "byte_per_tile"))
    assert (
        f"{name}: unknown target field 'byte_per_tile' (did you mean 'bytes_per_tile'?)" in run(line, 2).err
    )


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--shape 4,a", "'4,a'"),
        ("--shape -4,8", "negative size -4"),
        ("--axes 2", "axis 2 does not exist"),
        ("--dtype double", "'double'"),
        ("--op median", "'median'"),
        ("--target mk3", "'mk3'"),
        ("--target 'two\nlines.toml'", "two lines.toml does not exist"),
        ("--tiles 0", "tiles must be"),
        ("--tiles many", "--tiles"),
        ("--update maybe", "'maybe'"),
        ("--layout none.json", "none.json does not exist"),
        ("--layout partials", "needs 64 tiles"),
        ("--layout free --grain-size 4", "--grain-size"),
        ("--out-layout tile:16", "0 to 15"),
        ("--max-temp-bytes 4k", "'4k'"),
        ("--use-tiles 0-16", "tile 16"),
        ("--pin 8", "a pin looks like"),
        ("--time-limit -1", "time limit"),
        ("--colour", "--colour"),
    ],
)
@pytest.mark.parametrize("verb", ["plan", "compare", "pareto"])
def test_bad_input_is_one_line_and_status_2(run, verb, flags, cause):
    result = run(f"{verb} {SMALL} {flags}", 2)
    assert cause in result.err
    assert result.out == ""


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "VERB"),
        ("plna", "'plna'"),
        ("plan --axes 0", "--shape"),
        (f"plan {SMALL} --strategy popop", "did you mean 'popops'"),
        ("score none.json", "none.json: No such file"),
    ],
)
def test_other_bad_command_lines(run, line, cause):
    assert cause in run(line, 2).err


@pytest.mark.parametrize("line", ["--help", "--version", "plan -h", "compare -h", "pareto -h", "score -h"])
def test_help_and_version(capsys, line):
    with pytest.raises(SystemExit, match="0"):
        main(line.split())
    assert "tilereduce " in capsys.readouterr().out


@pytest.mark.parametrize("verb", ["plan", "compare", "pareto"])
def test_no_plan_is_status_1(run, verb):
    error = run(f"{verb} {SMALL} --max-stages 1 --max-fan-in 4", 1).err
    assert "max_stages" in error
    assert "max_fan_in" in error
    assert "3,361 tiles" in run(f"{verb} --shape 2,1,16384,16384 --axes 0", 1).err


def test_a_warning_goes_to_stderr(run):
    result = run(f"plan {SMALL} --dtype half --partials-type half --json")
    assert result.err == f"tilereduce: warning: {json.loads(result.out)['warnings'][0]}\n"


def test_compare_lists_every_strategy_with_or_without_a_plan(run, data):
    rows = data(f"compare {SMALL} --max-fan-in 4 --report page.html")
    assert [row["strategy"] for row in rows] == list(STRATEGIES)
    assert all(row.keys() >= KEYS and (row["cycles"] is None) == ("error" in row) for row in rows)
    assert rows[0]["cycles"] == min(row["cycles"] for row in rows if row["cycles"])
    assert any("max_fan_in" in row.get("error", "") for row in rows)
    for text in (run(f"compare {SMALL}").out, Path("page.html").read_text()):
        assert all(name in text for name in STRATEGIES)


def test_pareto_trades_cycles_for_bytes(run, data):
    line = "pareto --shape 8,16 --axes 0 --tiles 2"
    front = data(line)
    assert len(front) > 1
    assert all(
        a["cycles"] < b["cycles"] and a["peak_bytes"] > b["peak_bytes"] for a, b in itertools.pairwise(front)
    )
    assert f"{front[-1]['cycles']:,}" in run(line).out


@pytest.mark.parametrize("name", ["schedule.json", "schedule.json.gz"])
def test_a_schedule_passes_the_check(data, name):
    found = data(f"plan {SMALL} --schedule {name} --trace trace.json --report page.html")
    checked = data(f"check {name}")
    assert (checked["cycles"], checked["peak_bytes"]) == (found["cycles"], found["peak_bytes"])
    assert json.loads(Path("trace.json").read_text())["traceEvents"]
    assert f"{found['cycles']:,}" in Path("page.html").read_text()


def test_a_saved_plan_is_scored_again(run, data):
    found = data(f"plan {SMALL} --max-stages 1 --save plan.json")
    assert data("score plan.json") == found
    Path("slow.toml").write_text("tiles = 16\nsync_cycles = 1190")
    assert data("score plan.json --target slow.toml")["cycles"] == found["cycles"] + 1000
    fewer = data("score plan.json --tiles 8 --schedule fewer.json")
    assert (fewer["target"]["tiles"], fewer["cycles"]) == (8, data("check fewer.json")["cycles"])
    Path("tiny.toml").write_text("tiles = 16\nbytes_per_tile = 64")
    assert "the input needs" in run("score plan.json --target tiny.toml", 1).err

    document = json.loads(Path("plan.json").read_text())
    document["decisions"]["chains"][0].insert(0, {"factor": 2, "width": 20})
    Path("plan.json").write_text(json.dumps(document))
    assert "over max_stages 1" in run("score plan.json", 1).err
    Path("plan.json").write_text(json.dumps(document | {"constraints": {}}))
    edited = data("score plan.json --schedule edited.json")
    assert found["cycles"] < edited["cycles"] == data("check edited.json")["cycles"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("plan --save none/plan.json", "none/plan.json: No such file"),
        ("plan --schedule .", "Is a directory"),
        ("plan --trace file/trace.json", "Not a directory"),
        ("plan --report ''", "must be a path"),
        ("plan --save same.json --schedule ./same.json", "--save and --schedule both name"),
        ("compare --report none/page.html", "No such file"),
    ],
)
def test_an_unwritable_file_is_reported_before_the_search(run, monkeypatch, line, cause):
    Path("file").touch()
    monkeypatch.setattr(planning, "Planning", lambda *_: pytest.fail("the search began"))
    assert cause in run(f"{line} {SMALL}", 2).err
    assert os.listdir() == ["file"]


def test_when_time_runs_out(run, data, monkeypatch):
    line, best = f"plan {SMALL} --time-limit 1000", data(f"plan {SMALL}")
    now, offer = [0.0], Incumbent.offer

    def offer_slowly(incumbent, *plan):
        offer(incumbent, *plan)
        now[0] = float("inf") if incumbent.found else 0.0

    monkeypatch.setattr(clock, "time", SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr(Incumbent, "offer", offer_slowly)
    stopped = data(f"{line} --schedule stopped.json")
    assert stopped["status"] == "stopped"
    assert best["cycles"] <= stopped["cycles"] == data("check stopped.json")["cycles"]
    assert "no plan was found in time" in run(line, 1).err


def test_an_interrupt_is_one_line(run, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Incumbent, "offer", interrupt)
    assert "interrupted" in run(f"plan {SMALL} --save plan.json", 130).err
    assert not os.listdir()


def test_a_terminal_without_unicode(monkeypatch):
    monkeypatch.setattr(sys, "stdout", terminal := io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert main(["plan", "--formula", "d = α - 1; y = sum(d * d)", "--input", "α=8", "--tiles", "1"]) == 0
    printed = terminal.buffer.getvalue().decode()
    assert " us" in printed and "\\u03b1 - 1" in printed and "?" not in printed


def test_the_same_input_gives_the_same_bytes(run):
    line = "plan --shape 37,11,9 --axes 0,2 --dtype half --tiles 16 --out-layout consumers"
    line += " --json --save plan.json --schedule schedule.json.gz --trace trace.json --report page.html"

    def files():
        return {path.name: path.read_bytes() for path in Path().iterdir()}

    first = run(line).out, files()
    assert (run(line).out, files()) == first
    script = "import sys; from tilereduce.planner.cli import main; sys.exit(main())"
    for seed in "1":
        environment = os.environ | {"PYTHONHASHSEED": seed, "PYTHONIOENCODING": "ascii"}
        out = subprocess.check_output(
            [sys.executable, "-c", script, *line.split()], env=environment, text=True
        )
        assert (out, files()) == first
