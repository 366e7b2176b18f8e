"""Fitting a target to measured cycles."""

import json

import numpy as np
import pytest

from support import shared_rows
from tilereduce.model import Target
from tilereduce.planner import Reduction, plan
from tilereduce.planner.cli import main
from tilereduce.planner.fitting import fit_target
from tilereduce.planner.fitting.loads import TIMING_FIELDS, Predictor, loads_of
from tilereduce.planner.fitting.observations import read_observations
from tilereduce.planner.problem.targets import resolve_target
from tilereduce.planner.replay import measure
from tilereduce.planner.schedules import schedule_from_dict

PORT = "sync_cycles,message_cycles,exchange_bytes_per_cycle"
PROBLEMS = [
    {"shape": (16, 4), "axes": 1, "layout": "grid:1,4"},
    {"shape": (16, 64), "axes": 1, "layout": "linear"},
    {"shape": (16, 2), "axes": 0, "layout": "partials"},
    {"shape": (4, 16), "axes": 0, "layout": "partials"},
    {"shape": (16, 512), "axes": 0, "layout": "partials"},
    {"shape": (16, 4096), "axes": 0, "layout": "partials"},
    {"shape": (16, 8), "axes": 0, "layout": "partials", "strategy": "binary-tree"},
    {"shape": (16, 1024), "axes": 0, "layout": "partials", "strategy": "gather"},
]


def port_cycles(target, row):
    time = max(
        int(row["bytes"]) / target.exchange_bytes_per_cycle, int(row["messages"]) * target.message_cycles
    )
    return target.sync_cycles + time


def exchanges(target, noise=0.0):
    rows = [{"messages": n, "bytes": n * size} for n in (1, 4, 16, 64) for size in (8, 256, 4096)]
    factors = np.random.default_rng(0).lognormal(0, noise, len(rows))
    return [
        row | {"cycles": port_cycles(target, row) * float(f)} for row, f in zip(rows, factors, strict=True)
    ]


def test_a_known_target_from_noisy_whole_plans():
    true = Target(tiles=16, sync_cycles=420, launch_cycles=150, exchange_bytes_per_cycle=1.5)
    random, rows = np.random.default_rng(1), []
    for row in PROBLEMS:
        reduction = Reduction(row["shape"], row["axes"], dtype="float")
        cycles = plan(reduction, true, row["layout"], strategy=row.get("strategy", "best")).cycles
        rows += [row | {"cycles": cycles * random.normal(1, 0.02)} for _ in range(3)]
    fit = fit_target(rows, ["sync_cycles", "launch_cycles", "exchange_bytes_per_cycle"], tiles=16)
    assert fit.values == pytest.approx({name: getattr(true, name) for name in fit.values}, rel=0.08)
    assert fit.error < 0.03 and fit.held_out_error < 0.03 < fit.initial_error
    assert fit.warnings == []
    again = plan(Reduction((16, 512), 0, dtype="float"), fit.target, "partials")
    assert fit.rows[12].predicted == again.cycles


def relay(words, tile, **fields):
    """A schedule that copies `words` on tile 0 and sends them to `tile`."""
    copy = {"tile": 0, "worker": 0, "vertex": "cast", "src": ["in", 0], "dst": ["a", 0], "outputs": words}
    steps = [{"kind": "compute", "vertices": [copy]}]
    steps += [{"kind": "exchange", "transfers": [[0, "a", 0, tile, "b", 0, words]]}]
    return schedule_from_dict(
        {
            "format": "tilereduce-schedule",
            "version": 3,
            "target": Target(tiles=2, chips=6, **fields).to_dict(),
        }
        | {"problem": Reduction(words, (), dtype="float").to_dict(), "cycles": 0, "steps": steps}
        | {"buffers": dict.fromkeys(["in", "a", "b"], "float"), "input": [[[0, words]]]}
        | {"output": [[tile, "b", 0, 0, words]]}
    )


def test_loads_count_what_replay_counts():
    schedules = [relay(100, 11), relay(7, 1), relay(900, 2, sync_cycles=5)]
    schedules += [
        plan(Reduction((50, 9), 0, "mean", "half"), Target(tiles=7), out_layout="linear").schedule()
    ]
    predictor = Predictor([loads_of(measure(s)) for s in schedules], [s.target for s in schedules])
    for fields in ({}, dict(zip(TIMING_FIELDS, [33, 700, 41.5, 90, 17, 2.3, 0.7], strict=True))):
        expected = [measure(s, s.target.replace(**fields)).cycles for s in schedules]
        assert predictor.cycles(fields, rounded=True).tolist() == expected


def test_link_fields_from_schedule_files_and_what_they_leave_open(tmp_path):
    true, lines = {"link_cycles": 900, "hop_cycles": 70, "link_bytes_per_cycle": 1.25}, ["Cycles;Schedule"]
    for words, tile in [(10, 1), (10, 2), (10, 4), (10, 11), (2000, 4), (500, 8)]:
        relay(words, tile).save(tmp_path / f"{words}-{tile}.json")
        lines.append(f"{measure(relay(words, tile, **true)).cycles};{words}-{tile}.json")
    (tmp_path / "times.csv").write_text("\n".join(lines))
    fit = fit_target(tmp_path / "times.csv", list(true))
    assert fit.values == pytest.approx(true, rel=0.01)
    assert (fit.target.chips, fit.warnings) == (6, [])
    fit = fit_target(
        tmp_path / "times.csv", [*true, "sync_cycles", "launch_cycles"]
    )  # one of each in every row
    assert fit.uncertainty.confounded == (("sync_cycles", "launch_cycles"),)
    assert "cannot tell sync_cycles and launch_cycles apart" in fit.warnings[0]


def test_an_outlier_does_not_pull_the_fit_and_an_unused_field_stays():
    rows = exchanges(Target(sync_cycles=300, message_cycles=20, exchange_bytes_per_cycle=32))
    rows[5]["cycles"] *= 10
    fit = fit_target(rows, f"{PORT},launch_cycles")
    assert list(fit.values.values()) == pytest.approx([300, 20, 32, 93], rel=0.04)
    assert fit.uncertainty.unused == ("launch_cycles",)


def test_a_held_out_row_is_unseen():
    rows = [{"messages": 1, "bytes": 4, "cycles": 191}, {"messages": 100, "bytes": 400, "cycles": 400}]
    fit = fit_target(rows, "sync_cycles")
    assert [row.held_out for row in fit.rows] == [301, 290]


@pytest.mark.parametrize("chip", ["wormhole", "blackhole"])
@pytest.mark.parametrize("pattern", ["gathers", "scatters"])
def test_unseen_rows_of_real_measurements(chip, pattern):
    rows = shared_rows(f"measured/{chip}_{pattern}.csv")
    fit = fit_target(rows[::2], PORT)
    assert (
        np.median([abs(port_cycles(fit.target, row) / int(row["cycles"]) - 1) for row in rows[1::2]]) < 0.07
    )


def test_a_row_of_totals_is_left_out_with_a_note():
    rows = [
        {"messages": 1, "bytes": 4, "cycles": 301},
        {"name": "Total", "messages": 1, "bytes": 4, "cycles": 9},
    ]
    fit = fit_target(rows, "sync_cycles")
    assert (fit.values, fit.held_out_error, len(fit.notes)) == ({"sync_cycles": 300}, None, 1)


def observed(tmp_path, text):
    (tmp_path / "m.csv").write_text(text, encoding="utf-8")
    rows, notes = read_observations(tmp_path / "m.csv", (), None, {})
    return [row.cycles for row in rows], notes


@pytest.mark.parametrize(
    "last",
    [
        *("Total;3;96;1,000", "TOTAL:;;;1000", "Subtotal;3;96;999", "Sum;3;96;1000", ";3;96;1000"),
        *("Average;1.5;48;500", "Max;2;64;700", "Exchanges total;3;96;1000", "# 3;96;1000", "Source: a lab"),
    ],
)
def test_a_row_that_sums_up_is_left_out_wherever_it_stands(tmp_path, last):
    text = f"name;messages;bytes;cycles\na;1;32;300\nb;2;64;700\n{last}\nsum;4;8;450\n"
    assert observed(tmp_path, text)[0] == [300, 700, 450]


def test_a_measurement_that_happens_to_be_a_sum_stays(tmp_path):
    assert observed(tmp_path, "messages,bytes,cycles\n1,4,200\n2,8,400\n3,12,600") == ([200, 400, 600], ())


@pytest.mark.parametrize(
    ("cell", "other", "cycles"),
    [
        *[(cell, "4;300", 1731) for cell in ("1,731", "1 731", "1\u202f731", "1'731", "1_731", "1,731.0")],
        ("1.731,5", "4;300", 1731.5),
        ("1,31,072", "4;300", 131072),
        ("1.731", "4;300,5", 1731),
        ("1.731", "2.048;300", 1731),
        ("268.125", "4;1.234.567", 268125),
        ("268.125", "4;300.5", 268.125),
        ("268,125", "4;300,5", 268.125),
        ("268,125", "2,048;300", 268125),
    ],
)
def test_cycles_are_read_by_the_lists_own_decimal_sign(tmp_path, cell, other, cycles):
    found, notes = observed(tmp_path, f"messages;bytes;cycles\n1;4;{cell}\n1;{other}\n")
    assert (found[0], notes) == (cycles, ())


def test_an_assumed_decimal_sign_is_pointed_out(tmp_path):
    cycles, (note,) = observed(tmp_path, "messages;bytes;cycles\n1;4;268,125\n1;4;300,500\n")
    assert cycles == [268125, 300500] and "'268,125' are read as 268125" in note


def test_the_command(tmp_path, capsys):
    rows = exchanges(Target(sync_cycles=300, message_cycles=20, exchange_bytes_per_cycle=32), noise=0.02)
    rows[0]["name"] = "<script>"
    (tmp_path / "m.json").write_text(json.dumps(rows))
    saved, report = tmp_path / "t.toml", tmp_path / "r.html"
    words = ["fit", str(tmp_path / "m.json"), "--free", PORT, "--target", "mk1", "--tiles", "64"]
    assert main([*words, "--json", "--save", str(saved), "--report", str(report)]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert resolve_target(saved) == Target.from_dict(printed["target"])
    assert (printed["target"]["tiles"], printed["target"]["bytes_per_tile"]) == (64, 262144)
    assert printed["error"] <= printed["held_out_error"] < 0.04
    assert report.read_text().count('<circle class="compute"') == len(rows)
    assert "<script>" not in report.read_text()
    assert main([*words, "--save", words[1]]) == 2


@pytest.mark.parametrize(
    ("row", "free", "cause"),
    [
        ({}, "tiles", "tiles cannot be fitted"),
        ({}, "sync", "unknown target field"),
        ({}, "", "at least one field"),
        ({}, PORT, "3 fields cannot be fitted to 1 row"),
        ({"cycles": 0}, "sync_cycles", "row 1: cycles must be a positive number"),
        ({"cycles": None}, "sync_cycles", "row 1: cycles must be"),
        ({"cycles": "fast"}, "sync_cycles", "not a number"),
        ({"cycles": "1.731"}, "sync_cycles", "could be 1731"),
        ({"bytes": None}, "sync_cycles", "bytes is missing"),
        ({"bytes": -4}, "sync_cycles", "column bytes"),
        ({"shape": 4, "axes": 0}, "sync_cycles", "give one of"),
        ({"sync_cycles": 3}, "sync_cycles", "to be fitted"),
        ({"bytes": None, "messages": None, "schedule": "absent.json"}, "sync_cycles", "absent.json"),
    ],
)
def test_bad_input_is_named(row, free, cause):
    with pytest.raises(ValueError, match=cause):
        fit_target([{"messages": 1, "bytes": 4, "cycles": 200} | row], free)
