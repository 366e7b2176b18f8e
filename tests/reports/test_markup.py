"""Pages, fragments and tables as text; what they look like is in test_browser.py."""

import os
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from tilereduce.planner import NoPlan, Reduction, plan
from tilereduce.planner.lowering.lower import build
from tilereduce.planner.replay import measure
from tilereduce.planner.reports.html import report_page
from tilereduce.planner.reports.maps import load_maps, memory_maps, tile_map
from tilereduce.planner.reports.notebook import comparison_html
from tilereduce.planner.reports.page import html_table, page
from tilereduce.planner.reports.text import table


def mapped(markup):
    """For each map, the value that its tooltips give each tile."""
    maps = []
    for figure in markup.split("<figure")[1:]:
        maps.append([])
        for lo, hi, value in re.findall(r"<title>tiles? (\d+)(?:–(\d+))?: (?:up to )?([\d,]+)", figure):
            assert int(lo) == len(maps[-1])
            maps[-1] += [int(value.replace(",", ""))] * (int(hi or lo) - int(lo) + 1)
    return maps


def test_maps_match_the_replay(each_plan, port_cycles):
    counted, activity = measure(each_plan.schedule()), each_plan.summary.activity()
    computing = counted.tile_cycles[~counted.is_exchange]
    loads = [computing.sum(axis=0).tolist(), port_cycles(counted).sum(axis=0).tolist()]
    assert mapped(load_maps(activity, each_plan.target))[:2] == loads * bool(each_plan.stages)
    if each_plan.stages:
        peak, temporary = mapped(memory_maps(activity, each_plan.target.bytes_per_tile))
        assert peak == counted.live_bytes.max(axis=0).tolist()
        assert max(temporary) == each_plan.temp_bytes


def test_a_huge_chip_shares_squares():
    values = np.random.default_rng(0).integers(0, 10**6, 65_535)
    figure = tile_map("t", values, "byte", "memory")
    assert mapped(figure) == [
        [block.max() for block in np.split(values, range(32, 65_535, 32)) for _ in block]
    ]
    assert len(figure) < 300_000


def test_a_legend_has_the_range_and_the_tiles_of_each_shade():
    figure = tile_map("t", np.array([0, 0, 1, 20, 21, 1000, 801]), "cycle", "compute")
    assert re.findall(r'<i class="(\w+)"></i>([^<]+)', figure) == [
        ("s0", "none (2 tiles)"),
        ("s1", "1–21 cycles (3 tiles)"),
        ("s5", "801–1,000 cycles (2 tiles)"),
    ]


def test_a_hundred_rounds_on_a_whole_chip_stay_small():
    found = plan(Reduction((1472, 800), 0, dtype="float"), layout="partials", strategy="two-stage")
    decisions = replace(found.decisions, rounds=100)
    found = replace(found, decisions=decisions, _program=build(found._program.problem, decisions))
    text = report_page(found, [found])
    assert "in 100 rounds" in text and "All 200 stages" in text and len(text) < 1_000_000


def test_the_same_command_writes_the_same_bytes(tmp_path):
    command = [sys.executable, "-c", "from tilereduce.planner.cli import main; main()", "plan"]
    command += ["--shape", "24,4", "--axes", "0", "--tiles", "3", "--strategy", "conv"]
    for seed in "12":
        files = ["--report", f"{seed}.html", "--trace", f"{seed}.json"]
        subprocess.run(
            [*command, *files], cwd=tmp_path, env=os.environ | {"PYTHONHASHSEED": seed}, check=True
        )
    for suffix in ("html", "json"):
        assert (tmp_path / f"1.{suffix}").read_bytes() == (tmp_path / f"2.{suffix}").read_bytes()
    assert (tmp_path / "1.html").read_text(encoding="utf-8").count('"name"><b>conv</b>') == 1


def test_fragments_build_no_schedule(comparison, monkeypatch):
    monkeypatch.setattr(type(comparison[0]), "schedule", lambda _: pytest.fail("the schedule was built"))
    for markup in (comparison._repr_html_(), comparison[0]._repr_html_()):
        assert markup.startswith("<div") and "<body" not in markup
        assert markup.count("half partials can lose the result") == 1


def test_comparisons_without_a_plan():
    assert "No strategies" in comparison_html([])
    markup = comparison_html([NoPlan("gather", "strategy gather does not fit: <b>", 70)])
    assert ">does not fit: &lt;b&gt;<" in markup and "lower bound, 70 cycles" in markup


@pytest.mark.parametrize(
    ("name", "why"), [("in place", "is already in place"), ("no outputs", "has no elements")]
)
def test_a_plan_without_stages_says_why(plans, name, why):
    for text in (str(plans(name)), plans(name)._repr_html_()):
        assert why in text and "limited by" not in text


def test_tables_set_numbers_flush_right_and_keep_text_text():
    header, rows = ["<a>", "n"], [["x&y\n", 1200], ["z", None]]
    assert table(header, rows).splitlines() == ["<a>       n", "----  -----", "x&y   1,200", "z         -"]
    assert table(["a", "n"], [["one two", 1]], widest=3).splitlines()[2:] == ["one  1", "two"]
    markup = page("<t>", html_table(header, rows))
    assert '<td>x&amp;y </td><td class="number">1,200</td>' in markup
    assert "<a>" not in markup and "<t>" not in markup
