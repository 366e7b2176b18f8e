"""Sweeps: their points, plots and executors, and going on after an interruption."""

import json
import re
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tilereduce.planner import Reduction, plan
from tilereduce.planner.workloads import sweeps
from tilereduce.planner.workloads.sweeps import plan_sweep

SMALL = "sweep --shape 64,8 --axes 0"


def test_each_point_is_what_plan_gives(cli):
    fields = "--tiles 4:16:x4 --exchange-bytes-per-cycle 2.5 --sync-cycles 0:100:100 --vary data-path=128"
    status, out, _ = cli(f"{SMALL} --shape 9x30 --dtype half {fields} --json")
    rows = json.loads(out)
    points = [(shape, tiles, sync) for shape in ([64, 8], [9, 30]) for tiles in (4, 16) for sync in (0, 100)]
    assert status == 0 and [(row["shape"], row["tiles"], row["sync_cycles"]) for row in rows] == points
    for row, (shape, tiles, sync) in zip(rows, points, strict=True):
        target = {"tiles": tiles, "sync_cycles": sync, "exchange_bytes_per_cycle": 2.5, "data_path_bits": 128}
        best = plan(Reduction(shape, 0, dtype="half"), target)
        assert (row["cycles"], row["lower_bound"]) == (best.cycles, best.lower_bound)
        assert (row["limited_by"], tuple(row["fan_ins"])) == (best.limited_by, best.fan_ins)
        assert row["limits_hit"] == sorted(best.limits_hit)


def test_a_list_gives_a_total_per_point():
    rows = [{"shape": (64, 8), "axes": 0, "count": 2, "tiles": 99}, {"shape": (8, 4096), "axes": 1}]
    small, large = plan_sweep({"tiles": [1, 8]}, rows, bytes_per_tile=65536).to_list()
    cycles = [plan(Reduction(row["shape"], row["axes"], dtype="float"), {"tiles": 8}).cycles for row in rows]
    assert (small["unplanned"], small["status"]) == (1, "no plan") and "row 2" in small["error"]
    assert (large["unplanned"], large["cycles"]) == (0, 2 * cycles[0] + cycles[1])


def test_table_plot_and_report(cli):
    pytest.importorskip("matplotlib")
    Path("$a^$<b>.toml").write_text("sync_cycles = 50")
    status, out, _ = cli(
        f"{SMALL} --tiles 2,4,8 --target mk1,$a^$<b>.toml --plot p.svg --report p.html --csv p.csv"
    )
    texts = {
        "".join(text.itertext())
        for text in ElementTree.parse("p.svg").iter("{http://www.w3.org/2000/svg}text")
    }
    assert status == 0 and out.count("64x8") == 6 and len(Path("p.csv").read_text().splitlines()) == 7
    assert {"tiles", "model cycles", "target mk1", "target $a^$<b>.toml"} <= texts
    assert "<svg" in (page := Path("p.html").read_text()) and "<b>" not in page


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("sweep", "a setting to vary"),
        ("sweep --tiles 4,8", "--shape"),
        (f"{SMALL} --tiles 4,0", "tiles must"),
        (f"{SMALL} --tiles 8:4", "does not rise"),
        (f"{SMALL} --sync-cycles 0:64:x2", "does not rise"),
        (f"{SMALL} --sync-cycles 0:99999999999", "over the limit"),
        (f"{SMALL} --sync-cycles 0:{10**30}", "over the limit"),
        (f"{SMALL} --vary tlies=4", "did you mean 'tiles'"),
        (f"{SMALL} --plot p.bmp", "plot"),
        ("sweep --shape 8 --axes 3", "axis 3"),
    ],
)
def test_bad_input(cli, line, cause):
    status, _, err = cli(line)
    assert status == 2 and cause in err and err.count("\n") == 1


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"{SMALL} --tiles 1:60000:1 --sync-cycles 0:1000:1", "60,060,000 points in the sweep are over"),
        (f"{SMALL} --vary max_stages=1:400 --vary grain_size=1:400", "160,000 points in the sweep are over"),
        ("sweep two.csv --tiles 1:60000", "120,000 rows in the sweep are over"),
        (f"{SMALL} --tiles 1:99999", "tiles.*65,?536"),
    ],
)
def test_a_huge_sweep_is_refused_before_its_values_are_checked(cli, monkeypatch, line, cause):
    Path("two.csv").write_text("shape,axes\n8,0\n9,0\n")
    checked, check = [], sweeps.check_setting
    monkeypatch.setattr(sweeps, "check_setting", lambda *given: checked.append(given) or check(*given))
    status, _, err = cli(line)
    assert status == 2 and re.search(cause, err) and len(checked) <= 2


def test_on_a_dask_cluster():
    distributed = pytest.importorskip("distributed")
    arguments = {"vary": {"tiles": [2, 4]}, "shape": (64, 8), "axes": 0}
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "n_workers": 1, "threads_per_worker": 1}
    with distributed.LocalCluster(**local) as cluster, distributed.Client(cluster) as client:
        there = plan_sweep(**arguments, executor=client)
    assert there == plan_sweep(**arguments) and all(point.cycles for point in there.points)


def test_an_interrupted_sweep_goes_on(cli, performed):
    line = f"{SMALL} --tiles 1:5 --csv out.csv"
    performed.append(None)
    status, _, err = cli(line)
    assert status == 130 and "out.csv.journal" in err and not Path("out.csv").exists()
    with open("out.csv.journal", "a") as journal:
        journal.write('["0.1.0", "cut sh')
    performed.clear()
    resumed = cli(line), Path("out.csv").read_text()
    assert [task.problems[0].target.tiles for task in performed] == [4, 5]
    assert not Path("out.csv.journal").exists() and resumed == (cli(line), Path("out.csv").read_text())


def test_a_named_journal_serves_only_equal_problems(cli, performed):
    for flags, planned in (
        ("--tiles 2,4", 2),
        ("--tiles 4,8", 3),
        ("--tiles 4 --op max", 4),
        ("--tiles 2,4,8", 4),
    ):
        assert cli(f"{SMALL} --resume j {flags}")[0] == 0
        assert len(performed) == planned


def test_another_file_is_not_taken_for_a_journal(cli):
    Path("notes").write_text("mine")
    assert cli(f"{SMALL} --resume notes")[0] == 2 and Path("notes").read_text() == "mine"


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("stop", ["SIGINT", "SIGKILL"])
def test_a_signal_loses_no_finished_row_and_leaves_no_process(tmp_path, stop):
    journal = tmp_path / "j"
    script = "import sys; from tilereduce.planner.cli import main; sys.exit(main())"
    line = [sys.executable, "-c", script, *f"{SMALL} --tiles 2:400 --jobs 2 --resume".split(), journal]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not (journal.exists() and journal.read_text().count("\n") > 3):
            time.sleep(0.02)
        process.send_signal(getattr(signal, stop))
        err = process.communicate(timeout=60)[1]  # the pipe stays open while any worker lives
    assert process.returncode == (130 if stop == "SIGINT" else -9) and "Traceback" not in err
    assert all(json.loads(line)[2]["plan"]["cycles"] for line in journal.read_text().splitlines()[1:4])


def test_points_are_set_against_a_baseline_and_the_gain_names_its_own(cli):
    line = f"{SMALL} --shape 16,8 --tiles 4 --chips 1,2"
    one, two, other, _ = json.loads(cli(f"{line} --json")[1])
    assert [point["is_baseline"] for point in (one, two, other)] == [True, False, True]
    assert two["cycles_vs_baseline"] == pytest.approx(two["cycles"] / one["cycles"] - 1, abs=1e-4)
    assert two["gain"] == pytest.approx(two["popops_cycles"] / two["cycles"], abs=1e-4)
    out = cli(line)[1]
    assert "gain over popops" in out and f"+{two['cycles_vs_baseline']:.1%}" in out
    assert "shape 64x8: No point is quicker than the baseline (chips 1)" in out


def test_a_point_that_leaves_rows_out_is_neither_the_baseline_nor_the_quickest(cli):
    Path("a.csv").write_text("shape,axes\n64x8,0\n8x4096,1\n")
    line = "sweep a.csv --tiles 1,4,8 --bytes-per-tile 65536"
    points = json.loads(cli(f"{line} --json")[1])
    assert points[0]["cycles"] < points[2]["cycles"] and "The quickest is tiles 8" in cli(line)[1]
    assert (points[0]["cycles_vs_baseline"], points[1]["is_baseline"]) == (None, True)


def test_a_quicker_clock_wins_with_equal_cycles(cli):
    out = cli(f"{SMALL} --tiles 4 --target mk2,bow")[1]
    assert "time vs baseline" in out and "The quickest is target bow" in out


def test_several_workloads_each_have_their_points_and_rows(cli):
    Path("a.csv").write_text("name,shape,axes\nx,64x8,0\ny,9x30,1\n")
    Path("b.json").write_text('[{"shape": [40, 3], "axes": 0}]')
    points = json.loads(cli("sweep a.csv b.json --tiles 2,4 --json")[1])
    assert [(p["workload"], p["is_baseline"]) for p in points[1:3]] == [("a.csv", False), ("b.json", True)]
    for point in points:
        assert point["rows"] == json.loads(cli("batch --json --tiles", point["tiles"], point["workload"])[1])
    named = plan_sweep({"tiles": [2]}, {"old": "a.csv", "new": [Reduction((40, 3), 0, dtype="float")]})
    assert [(p.values["workload"], p.cycles) for p in named.points] == [
        ("old", points[0]["cycles"]),
        ("new", points[2]["cycles"]),
    ]
    assert "given twice" in cli("sweep a.csv a.csv --tiles 2")[2]


def test_a_size_passes_over_the_workloads_that_lack_it(cli):
    parser = pytest.importorskip("onnx.parser")
    for name, size in (("a", "batch"), ("b", "tokens")):
        text = (
            f'<ir_version: 9, opset_import: ["" : 18]> g (float[{size}, 16] x) => (y) {{ y = ReduceMax (x) }}'
        )
        Path(f"{name}.onnx").write_bytes(parser.parse_model(text).SerializeToString())
    Path("c.csv").write_text("shape,axes\n5x16,0\n")
    line = "sweep a.onnx b.onnx c.csv --tiles 2 --training --dim batch=2,3 --dim tokens=4"
    status, out, err = cli(f"{line} --json")
    assert [point["rows"][0]["shape"][0] for point in json.loads(out)] == [2, 3, 4, 4, 5, 5]
    assert status == 0 and "b.onnx is planned without dim:batch" in err
    assert "no workload takes dim:typo" in cli(f"{line} --dim typo=1")[2]


def test_the_page_says_so_if_no_point_has_a_plan(cli):
    assert cli("sweep --shape 4096,4096 --axes 0 --tiles 1,2 --report none.html")[0] == 1
    page = Path("none.html").read_text(encoding="utf-8")
    assert "No point has a plan." in page and "<svg" not in page and "Install matplotlib" not in page
