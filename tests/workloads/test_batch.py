"""Planning lists: the rows, the totals, joint planning, and the three forms of output."""

import csv
import json
import re
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser
from pathlib import Path

import pytest

from support import shared_checker
from tilereduce.planner import Constraints, Reduction, plan, plan_jointly
from tilereduce.planner.api import searches
from tilereduce.planner.workloads import tasks
from tilereduce.planner.workloads.batches import plan_batch

LIST = """name,shape,axes,op,dtype,tiles,layout,max_stages,count,owner
norm,4x96x8,1,mean,half,,,,3,Ada
again,"4,96,8",-2,MEAN,fp16,16,Linear,,,Bo
partials,12x40,0,max,,12,partials,1,2,Cy
"""
NORM = Reduction((4, 96, 8), 1, "mean", "half")
NAMES = ["=1+1", "@SUM(A1)", "<script>alert(1)</script>", 'a "b", c\nd', "\x1b[2J", "007", "層 & <b>"]


class Counting(ThreadPoolExecutor):
    submitted = 0

    def submit(self, *arguments):
        self.submitted += 1
        return super().submit(*arguments)


def read_csv(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_rows_are_what_plan_gives(cli):
    Path("list.csv").write_text(LIST)
    status, out, err = cli("batch list.csv --tiles 16 --json --csv out.csv")
    partials = Reduction((12, 40), 0, "max", "float"), {"tiles": 12}, "partials"
    asked = [((NORM, {"tiles": 16}), None, 3), ((NORM, {"tiles": 16}), None, 1), (partials, 1, 2)]
    rows = json.loads(out)
    total = sum(row["cycles"] * row["count"] for row in rows)
    assert (status, err) == (0, "") and sorted(path.name for path in Path().iterdir()) == [
        "list.csv",
        "out.csv",
    ]
    for row, line, (problem, stages, count) in zip(rows, read_csv("out.csv"), asked, strict=True):
        best, popops = (
            plan(*problem, strategy=s, constraints=Constraints(stages)) for s in ("best", "popops")
        )
        for key in ("cycles", "lower_bound", "status", "strategy", "peak_bytes", "stages"):
            assert row[key] == json.loads(json.dumps(best.to_dict()))[key]
        assert row["gain"] == pytest.approx(popops.cycles / best.cycles, abs=1e-4)
        assert row["share"] == pytest.approx(best.cycles * count / total)
        assert (line["name"], line["owner"], int(line["cycles"])) == (row["name"], row["owner"], best.cycles)
    assert f"Total: {total:,} model cycles" in cli("batch list.csv --tiles 16")[1]


def test_the_table_tells_a_mean_from_a_sum(cli):
    Path("two.csv").write_text("name,shape,axes,op\na,8x4,0,mean\nb,8x4,0,add\n")
    _, out, _ = cli("batch two.csv --tiles 1")
    assert [line.split()[:2] for line in out.splitlines()[2:4]] == [["a", "mean"], ["b", "add"]]


def test_the_csv_reads_back_as_a_list(cli):
    Path("list.csv").write_text(LIST + "scalar,none,none,square_add\n")
    cli("batch list.csv --tiles 16 --csv once.csv")
    assert cli("batch once.csv --csv twice.csv")[0] == 0
    for once, twice in zip(read_csv("once.csv"), read_csv("twice.csv"), strict=True):
        assert once["cycles"] == twice["cycles"] == twice["input_cycles"] != ""


def test_equal_problems_are_planned_once():
    rows = [
        NORM,
        {"shape": "4x96x8", "axes": -2, "op": "mean", "dtype": "f16"},
        {**NORM.to_dict(), "tiles": 8},
    ]
    with Counting(1) as executor:
        assert not plan_batch(rows, tiles=16, executor=executor).unplanned
    assert executor.submitted == 2


def test_any_number_of_jobs_gives_the_same_rows():
    rows = [{"shape": (n, 7 * n), "axes": n % 2, "dtype": "half"} for n in range(5, 11)]
    assert plan_batch(rows, tiles=8, jobs=2).to_list() == plan_batch(rows, tiles=8).to_list()


@pytest.mark.parametrize(
    ("cells", "status", "error"),
    [
        ("8x8,5,,,,", 2, "row 3, column axes: axis 5"),
        ("8x8,0,diagonal,,,", 2, "row 3, column layout: unknown"),
        ("8x8,0,,tile:99,,", 2, "row 3, column out_layout: "),
        ("8x8,0,,,luck,", 2, "row 3, column strategy: "),
        ("8x8,0,,,,2-9", 2, "row 3, column use_tiles: "),
        ("4096x4096,0,,,,", 1, "row 3: the input needs"),
    ],
)
def test_a_bad_row_is_named_and_the_others_are_planned(cli, cells, status, error):
    Path("a.csv").write_text(f"shape,axes,layout,out_layout,strategy,use_tiles\n64x8,0\n{cells}\n64x8,0\n")
    code, out, err = cli("batch a.csv --tiles 4 --json")
    first, bad, last = json.loads(out)
    assert code == status and error in err
    assert bad["cycles"] is None and bad["error"].startswith(error)
    assert first["share"] == last["share"] == 0.5


def test_a_fault_in_the_planner_costs_one_row_and_is_not_remembered(monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.setattr(tasks, "_alone", lambda *_: 1 // 0)
        (row,) = plan_batch([NORM], tiles=4, journal=tmp_path / "j").rows
    assert row.status == "failed" and "ZeroDivisionError" in row.error
    assert plan_batch([NORM], tiles=4, journal=tmp_path / "j").cycles > 0


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--jobs 0", "jobs"),
        ("--dtype double", "double"),
        ("--op median", "median"),
        ("--strategy luck", "unknown strategy"),
        ("--layout diagonal", "unknown input layout"),
        ("--out-layout lost.json", "lost.json"),
        ("--dim batch=8", "for ONNX models"),
        ("--dim batch", "batch=8"),
        ("--csv list.csv", "overwrite the input"),
        ("--csv no/out.csv", "No such file"),
        ("--schedule s.json", "--joint"),
        ("--joint --schedule s.json", "one target"),
    ],
)
def test_bad_flags(cli, flags, cause):
    Path("list.csv").write_text(LIST)
    status, out, err = cli(f"batch list.csv --tiles 16 {flags}")
    assert (status, out) == (2, "") and cause in err and err.count("\n") == 1
    assert [path.name for path in Path().iterdir()] == ["list.csv"]


def test_a_joint_list_and_its_schedule(cli):
    Path("a.csv").write_text("shape,axes,op,count\n4x96x8,1,mean,1\n4x96x8,1,mean_square,2\n")
    status, out, _ = cli("batch a.csv --dtype half --tiles 16 --joint --schedule s.json --json")
    power = Reduction((4, 96, 8), 1, "mean_square", "half")
    joint, rows = plan_jointly([NORM, power, power], {"tiles": 16}), json.loads(out)
    assert status == 0 and [row["joint_cycles"] for row in rows] == [joint.cycles] * 2
    assert (
        sum(row["total_cycles"] for row in rows) == joint.cycles < rows[0]["cycles"] + 2 * rows[1]["cycles"]
    )
    assert shared_checker().check(json.loads(Path("s.json").read_text()))[0] == joint.cycles


def test_rows_that_do_not_fit_together_run_in_turn():
    batch = plan_batch([{"shape": (8, 200), "axes": 1, "count": 2}], tiles=2, bytes_per_tile=4096, joint=True)
    assert batch.cycles == batch.in_turn_cycles > 0 and "in turn" in batch.notes[0]


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data)


def test_names_stay_text(cli):
    rows = [{"name": name, "shape": 64, "axes": 0, name: name} for name in NAMES]
    Path("<u>.json").write_text(json.dumps([*rows, {"shape": "<b>", "axes": 0, "lone": "\ud800", "n": -5}]))
    out = cli("batch <u>.json --tiles 2 --csv out.csv --report out.html")[1]
    lines, page = read_csv("out.csv"), Page(Path("out.html").read_text(encoding="utf-8"))
    assert [line["name"] for line in lines[:-1]] == ["'=1+1", "'@SUM(A1)", *NAMES[2:]]
    assert (lines[0]["'=1+1"], lines[-1]["n"]) == ("'=1+1", "-5")
    assert not page.tags & {"script", "b", "u"} and {NAMES[2], NAMES[-1]} <= set(page.texts)
    assert "\x1b" not in out and "007" in out
    assert [row["name"] for row in json.loads(cli("batch <u>.json --tiles 2 --json")[1])[:-1]] == NAMES


def test_progress_goes_to_stderr(cli):
    Path("list.csv").write_text(LIST)
    _, out, err = cli("batch list.csv --tiles 16 --json --progress")
    assert "0/2" in err and len(json.loads(out)) == 3


def test_a_result_keeps_its_flags_and_groups_when_it_is_read_back(cli):
    Path("map.json").write_text("[[[0, 256]], [[256, 512]]]")
    Path("a.csv").write_text("shape,axes,op,layout\n64x8,0,add,map.json\n64x8,0,max\n")
    flags = "--joint --target mk1 --tiles 4 --sync-cycles 50 --use-tiles 0-2 --max-stages 2"
    first = cli(f"batch a.csv {flags} --csv once.csv")
    again = cli("batch once.csv --csv twice.csv")
    assert again[::2] == (0, "") and re.search("Total.*", first[1])[0] in again[1]
    assert [row["joint_group"] for row in read_csv("twice.csv")] == ["1", "1"]
    assert "own total_cycles add up to" in cli("batch once.csv --launch-cycles 99")[2]


@pytest.mark.parametrize("layout", ["linear", "free"])
def test_a_joint_plan_does_not_search_again_for_its_members(layout, monkeypatch):
    members = [Reduction((96, 40), 0, dtype="half"), Reduction((12, 200), 1, "max", "half")]
    expected = plan_jointly([members[0], *members], {"tiles": 16}, layout)
    searched, search_best = [], searches.search_best
    monkeypatch.setattr(searches, "search_best", lambda starts: searched.append(1) or search_best(starts))
    rows = [{"shape": (96, 40), "axes": 0, "count": 2}, {"shape": (12, 200), "axes": 1, "op": "max"}]
    batch = plan_batch(rows, dtype="half", tiles=16, layout=layout, joint=True)
    assert batch.cycles == expected.cycles and len(searched) == len(members)
