"""Pages, fragments and tables as text; what they look like is in test_browser.py."""

import os
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from tilereduce.planner import NoPlan, Reduction, plan
from tilereduce.planner.analysis.activity import Activity
from tilereduce.planner.analysis.explanation import Explanation, RunnerUp, WhatIf
from tilereduce.planner.lowering.lower import build
from tilereduce.planner.replay import measure
from tilereduce.planner.reports.answer import answer_html
from tilereduce.planner.reports.html import report_page
from tilereduce.planner.reports.maps import load_section, memory_section, tile_map
from tilereduce.planner.reports.notebook import comparison_html
from tilereduce.planner.reports.page import html_table, page
from tilereduce.planner.reports.tables import table


def mapped(markup):
    """For each map by its title, the value of each square, from the outlines and their tooltips."""
    maps = {}
    for figure in markup.split("<figure")[1:]:
        columns, squares = int(re.search(r"--columns:(\d+)", figure)[1]), {}
        for outline, value in re.findall(r'd="([^"]+)"><title>(?:up to )?([\d,]+)', figure):
            for run in re.findall(r"M(\d+) (\d+)h(\d+)", outline):
                x, y, length = map(int, run)
                squares |= {y * columns + x + n: int(value.replace(",", "")) for n in range(length)}
        maps[re.search("<figcaption>([^<]+)", figure)[1]] = [squares[n] for n in range(len(squares))]
    return maps


def test_each_load_of_the_replay_is_in_a_map_or_in_a_line(each_plan, port_cycles):
    if not each_plan.stages:
        return
    counted, activity = measure(each_plan.schedule()), each_plan.summary.activity()
    load = load_section(activity, each_plan.target)
    memory = memory_section(activity, each_plan.target.bytes_per_tile)
    for section, title, values in [
        (load, "Compute", counted.tile_cycles[~counted.is_exchange].sum(axis=0)),
        (load, "Exchange", port_cycles(counted).sum(axis=0)),
        (memory, "The peak", counted.live_bytes.max(axis=0)),
    ]:
        drawn = mapped(section.body).get(title)
        if values.min() > 0.8 * values.max() or not values.any():
            assert drawn is None
        elif np.median(values) < 0.8 * values.max() and np.ptp(values) > 0.02 * each_plan.cycles:
            assert drawn
        assert drawn in (None, values.tolist())
        if values.any():
            assert re.search(f"{title} [a-z ]+: ([\\d,]+–)?{values.max():,} ", section.finding)


@pytest.mark.parametrize(
    ("peaks", "words", "is_drawn"),
    [
        ([100] * 40, "is even: 100 bytes.", False),
        ([85, 100] * 20, "is fairly even: 85–100 bytes.", False),
        ([100] * 39 + [7], "is even: 100 bytes, but 7 on 1 tile.", False),
        ([100] + [7] * 39, "is uneven: 7–100 bytes.", True),
    ],
)
def test_a_map_is_drawn_only_where_tiles_differ(peaks, words, is_drawn):
    section = memory_section(Activity((), np.array(peaks), np.zeros(40, int)), 1000)
    assert words in section.finding and bool(section.body) == is_drawn


def test_a_huge_chip_shares_squares():
    values = np.random.default_rng(0).integers(0, 10**6, 65_535)
    figure = tile_map("t", values, "byte", "memory")
    assert mapped(figure)["t"] == [block.max() for block in np.split(values, range(32, 65_535, 32))]
    assert len(figure) < 300_000


def test_the_advice_has_a_quicker_plan_and_the_best_change_of_each_kind(plans):
    found = plans("ragged")
    changes = [WhatIf("target", f"field{n} 1 -> 2", 100 + n, False) for n in range(5)]
    changes += [WhatIf("constraint", "dropping pins", 200, True), WhatIf("layout", "layout free", 500, True)]
    quicker = RunnerUp(("best",), 400, (), {}, None)
    explanation = Explanation((quicker,), None, tuple(changes), 400, (), ())
    markup = answer_html(replace(found.summary, explanation=lambda: explanation))
    assert re.findall(r"−([\d.]+%)</b><span>([^<]+) <", markup) == [
        (f"{1 - 400 / found.cycles:.1%}", "another plan, best,"),
        ("75.0%", "target: field0 1 → 2"),
        ("74.8%", "target: field1 1 → 2"),
        ("74.5%", "target: field2 1 → 2"),
        ("50.0%", "dropping pins"),
    ]
    assert "start from the best plan, of 400 cycles" in markup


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
    assert "first of 100 rounds" in text and "of 200 stages" in text and len(text) < 300_000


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
