"""Resuming never gives a stale answer, and a task that goes wrong costs only itself."""

import errno
import json
import os
import shutil
import subprocess
import sys
import types
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pytest

from tilereduce.planner import plan_batch, register_strategy
from tilereduce.planner.strategies import registry
from tilereduce.planner.workloads import journal
from tilereduce.planner.workloads.running import Runner

ROW = {"shape": (64, 8), "axes": 0, "tiles": 4}
HALVES = "def factors(at):\n    return [{}] * 8\n"


def cycles(result):
    status, out, err = result
    assert status == 0, err
    return [row["cycles"] for row in json.loads(out)]


@pytest.mark.parametrize("name", ["mapping", "MyMap", "map.json"])
def test_an_edited_mapping_is_planned_again(cli, name):
    Path("lists").mkdir()
    Path("lists/a.csv").write_text(f"shape,axes,tiles,layout\n512,0,2,{name}\n")
    found = []
    for mapping in ([[[0, 512]]], [[[0, 256]], [[256, 512]]]):
        Path("lists", name).write_text(json.dumps(mapping))
        found += cycles(cli("batch lists/a.csv --json --resume j"))
        assert found[-1] == plan_batch({"shape": 512, "axes": 0}, tiles=2, layout=mapping).cycles
    assert found[0] != found[1]


def test_an_edited_strategy_is_planned_again_and_only_then(cli, performed):
    Path("a.csv").write_text("shape,axes,layout\n8x16,0,partials\n")
    for factor, planned in ((2, 1), (2, 1), (8, 2)):
        for name in [name for name in sys.modules if name.startswith("mine_")]:
            del sys.modules[name]  # as in a new process
        Path("mine.py").write_text(HALVES.format(factor) + "#" * factor)
        (row,) = json.loads(cli("batch a.csv --tiles 8 --json --resume j --strategy mine.py:factors")[1])
        assert (row["fan_ins"][0], row["strategy"], len(performed)) == (factor, "mine.py:factors", planned)


def test_a_list_names_no_code(cli):
    Path("mine.py").write_text("open('ran', 'w')\n" + HALVES.format(2))
    Path("a.csv").write_text("shape,axes,strategy\n8x16,0,mine.py:factors\n")
    status, _, err = cli("batch a.csv --tiles 8")
    assert status == 2 and "cannot name code" in err and not Path("ran").exists()


def test_users_strategies_reach_other_processes(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_REGISTERED", {})
    (tmp_path / "mine.py").write_text(HALVES.format(2))
    monkeypatch.setitem(sys.modules, "notebook_cell", cell := types.ModuleType("notebook_cell"))
    exec(HALVES.format(4), vars(cell))
    register_strategy("fours", cell.factors)
    register_strategy("eights", lambda at: [8])
    rows = [{"shape": (8, 16), "axes": 0, "strategy": name} for name in (None, "Fours", "eights")]
    batch = plan_batch(rows, tiles=8, layout="partials", strategy=f"{tmp_path}/mine.py:factors", jobs=2)
    assert [row.fan_ins[0] for row in batch.rows] == [2, 4, 8]


@pytest.mark.parametrize(
    "outcome", [{}, [], {"plan": {}}, {"status": "no plan", "error": "no plan was found in time"}]
)
def test_a_damaged_entry_is_planned_again(tmp_path, performed, outcome):
    first = plan_batch(ROW, journal=(path := tmp_path / "j"))
    header, entry = path.read_text().splitlines()
    path.write_text(f"{header}\n{json.dumps([*json.loads(entry)[:2], outcome])}\n")
    assert first == plan_batch(ROW, journal=path) == plan_batch(ROW, journal=path) and len(performed) == 2


def test_another_planners_entries_are_planned_again(tmp_path, performed, monkeypatch):
    plan_batch(ROW, journal=tmp_path / "j")
    monkeypatch.setattr(journal, "planner_digest", lambda: "edited")
    plan_batch(ROW, journal=tmp_path / "j")
    assert len(performed) == 2


def test_running_out_of_time_is_not_remembered(tmp_path, monkeypatch):
    from tilereduce.planner.support.errors import OutOfTimeError
    from tilereduce.planner.workloads import tasks

    def late(*_):
        raise OutOfTimeError("no plan was found in time")

    with monkeypatch.context() as patch:
        patch.setattr(tasks, "_alone", late)
        assert plan_batch(ROW, time_limit=60, journal=tmp_path / "j").unplanned
    assert not plan_batch(ROW, time_limit=60, journal=tmp_path / "j").unplanned


@pytest.mark.parametrize("skipped", [0, 1], ids=["whole", "without its header"])
def test_a_journal_of_the_first_release_opens(tmp_path, performed, skipped):
    lines = (Path(__file__).parent / "data" / "released.journal").read_text().splitlines(keepends=True)
    (path := tmp_path / "j").write_text("".join(lines[skipped:]))
    assert plan_batch(ROW, journal=path) == plan_batch(ROW, journal=path) and len(performed) == 1
    assert path.read_text().startswith("".join(lines[skipped:]))


def test_a_run_outlives_another_that_removed_their_journal(tmp_path):
    with Runner(journal=(path := tmp_path / "j")) as runner:
        runner.run([Echo("a")], "")
        path.unlink()
        runner.run([Echo("b")], "")
        shutil.copy(path, tmp_path / "then")
        path.unlink()
    assert (
        list(journal.Journal(path).outcomes)
        == list(journal.Journal(tmp_path / "then").outcomes)
        == ["a", "b"]
    )


@dataclass
class Echo:
    key: str

    def perform(self):
        return {"key": self.key}

    def is_final(self, outcome):
        return True


def test_a_task_that_kills_its_process_fails_alone(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import os\ndef factors(at):\n    return [at.depth] if at.depth < 8 else os._exit(1)\n"
    )
    rows = [{"shape": (depth, 16), "axes": 0} for depth in (8, 2)]
    batch = plan_batch(rows, tiles=8, layout="partials", strategy=f"{tmp_path}/mine.py:factors", jobs=2)
    assert [row.status for row in batch.rows] == ["failed", "complete"] and "died" in batch.rows[0].error


def test_a_dask_worker_that_dies_costs_one_row(tmp_path):
    dask, distributed = pytest.importorskip("dask"), pytest.importorskip("distributed")
    (tmp_path / "mine.py").write_text(
        "import os\ndef factors(at):\n    return [at.depth] if at.depth < 8 else os._exit(1)\n"
    )
    rows = [{"shape": (depth, 16), "axes": 0} for depth in (8, 2, 3)]
    settings = {"tiles": 8, "layout": "partials", "strategy": f"{tmp_path}/mine.py:factors"}
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "n_workers": 1, "threads_per_worker": 1}
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        distributed.LocalCluster(**local) as cluster,
        distributed.Client(cluster) as client,
    ):
        batch = plan_batch(rows, **settings, executor=client, journal=tmp_path / "j")
    assert [row.status for row in batch.rows] == ["failed", "complete", "complete"]
    assert "KilledWorker" in batch.rows[0].error and len(journal.Journal(tmp_path / "j").outcomes) == 2


def test_a_tasks_own_exception_ends_a_run_on_an_executor(tmp_path):
    with ThreadPoolExecutor(1) as executor, pytest.raises(FileNotFoundError, match="absent"):
        plan_batch(ROW, joint=True, schedule=tmp_path / "absent" / "s.json", executor=executor)


@pytest.mark.parametrize(
    ("flags", "room", "named"),
    [
        ("--resume run.journal", 10, "run.journal"),
        ("--resume run.journal", 200, "run.journal"),
        ("--csv out.csv", 200, "out.csv.journal"),
        ("--save-plans plans", 200, "plan.json"),
    ],
)
def test_a_write_that_finds_no_room_names_its_file(tmp_path, flags, room, named):
    resource = pytest.importorskip("resource")
    (tmp_path / "a.csv").write_text("shape,axes,tiles\n8x8,0,2\n")
    command = "import sys; from tilereduce.planner.cli import main; sys.exit(main())"
    run = subprocess.run(
        [sys.executable, "-B", "-c", command, "batch", "a.csv", *flags.split()],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert (run.returncode, run.stdout) == (2, "")
    assert run.stderr.endswith(f"{named}: {os.strerror(errno.EFBIG)}\n")


def test_an_executor_of_the_wrong_kind_says_what_to_pass():
    with pytest.raises(ValueError, match=r"Executor.*Dask Client, not int"):
        plan_batch(ROW, executor=os.cpu_count() or 1)
