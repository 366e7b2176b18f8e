"""Formulas on the command line, in lists and in sweeps give the plans that `plan` gives."""

import csv
import json
import re

import pytest

from tilereduce.planner import Formula, Input, Linear, Reduction, Target, plan, plan_batch, read_workload
from tilereduce.planner.cli import main
from tilereduce.planner.formulas import softmax_grad

TEXT = "y = x * gain; s = sum(x, -1)"
INPUTS = {"x": Input((8, 32), "half"), "gain": Input((32,), "half")}
FLAGS = ["--formula", TEXT, "--input", "x=8x32:half", "--input", "gain=32:half", "--tiles", "4"]
ROW = {"formula": TEXT, "inputs": "x=8x32:half gain=32:half"}
FOUR = Target(tiles=4)


def printed(capsys, *words):
    assert main([*map(str, words), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def read(tmp_path, name, text):
    (path := tmp_path / name).write_text(text)
    return read_workload(path)


@pytest.mark.parametrize(
    ("words", "types", "layouts"),
    [
        ("", {}, {}),
        ("--layout x=grid:2,32 --layout free", {}, {"layout": {"x": "grid:2,32", "gain": "free"}}),
        ("--out-layout tile:1 --out-layout y=input", {}, {"out_layout": {"y": "input", "s": "tile:1"}}),
        ("--layout gain=free --grain-size 128", {}, {"layout": {"x": Linear(128), "gain": "free"}}),
        ("--out-dtype s=float --fast-math", {"out_dtypes": {"s": "float"}, "fast_math": True}, {}),
        ("--out-dtype y=half --out-dtype float", {"out_dtypes": {"s": "float"}}, {}),
    ],
)
def test_flags_give_the_plan_of_the_same_call(capsys, words, types, layouts):
    expected = plan(Formula(TEXT, INPUTS, **types), FOUR, **layouts).to_dict()
    found = printed(capsys, "plan", *FLAGS, *words.split())
    for key in ("problem", "cycles", "layout", "out_layout"):
        assert found[key] == expected[key]


def test_a_library_name_stands_for_its_function_and_dtype_fills_in():
    row = {"formula": "Softmax_Grad", "inputs": "y=4x8:float dy=(4, 8)", "dtype": "half"}
    inputs = {"y": Input((4, 8), "float"), "dy": Input((4, 8), "half")}
    assert read_workload([row]).items[0].reduction == Formula(softmax_grad, inputs)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([*FLAGS, "--shape", "8", "32"], "--shape: shape does not go with a formula"),
        ([*FLAGS, "--op", "max"], "--op: op does not go"),
        ([*FLAGS, "--dtype", "float"], "--dtype: .* x is half"),
        ([*FLAGS, "--input", "x=8"], "--input: x is given twice"),
        ([*FLAGS, "--input", "z=8:halve"], "--input: input z: "),
        ([*FLAGS, "--layout", "z=free"], "--layout: unknown input 'z'"),
        ([*FLAGS, "--out-dtype", "x=half"], "--out-dtype: unknown result 'x'"),
        (["--formula", "sum(x)"], "--input: a formula needs inputs"),
        (["--formula", "sum(x)", "--input", "8x32"], "--input: an input needs a name"),
        (["--formula", "layernorms", "--input", "x=8"], "--formula: unknown formula 'layernorms'"),
        (["--input", "x=8"], "--formula: inputs need a formula"),
        (["--shape", "8", "--axes", "0", "--layout", "x=free"], "--layout: .* needs a formula"),
        (["--shape", "8"], "required: --axes"),
    ],
)
def test_a_contradiction_is_refused_by_name(capsys, words, cause):
    assert main(["plan", *words]) == 2
    assert re.search(cause, capsys.readouterr().err)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", f'Title\n\nFormula,Inputs\n"{TEXT}","x = 8,32 : half, gain=32:half"\n'),
        ("a.tsv", f"inputs\tformula\tdtype\nx=8x32 gain=32\t{TEXT}\thalf\n"),
        ("a.json", json.dumps([ROW | {"inputs": ["x=8x32:half", "gain=32:half"]}])),
        ("a.json", json.dumps(ROW | {"inputs": {"x": [8, 32], "gain": 32}, "dtype": "half"})),
        (
            "a.toml",
            f'[a]\nformula="{TEXT}"\ninputs.x={{shape=[8, 32], dtype="half"}}\ninputs.gain="32:half"',
        ),
    ],
)
def test_every_kind_of_list_gives_the_formula(tmp_path, name, text):
    workload = read(tmp_path, name, text)
    assert ([item.reduction for item in workload.items], workload.notes) == ([Formula(TEXT, INPUTS)], ())


def test_a_lone_formula_column_beside_a_shape_is_only_carried(tmp_path):
    workload = read(tmp_path, "a.csv", "shape,axes,formula\n8x4,0,the sum of x\n")
    assert workload.items[0].reduction == Reduction((8, 4), 0, dtype="float")
    assert workload.items[0].extras == {"formula": "the sum of x"}
    assert "needs both" in workload.notes[0]


def test_defaults_pass_over_the_rows_that_they_do_not_suit():
    rows = [ROW, {"shape": (8, 32), "axes": 0}]
    batch = plan_batch(rows, tiles=4, op="max", dtype="float", layout="free x=grid:2,32", joint=True)
    assert [row.cycles for row in batch.rows] == [
        plan(Formula(TEXT, INPUTS), FOUR, {"x": "grid:2,32", "gain": "free"}).cycles,
        plan(Reduction((8, 32), 0, "max", "float"), FOUR, "free").cycles,
    ]
    assert "column op: op does not go" in plan_batch([ROW], op="max").rows[0].error


def test_a_result_reads_back_and_its_formulas_stay_text(tmp_path, capsys):
    (tmp_path / "x.json").write_text("[[[0, 200]], [[200, 256]]]")
    rows = [ROW | {"layout": "x=x.json", "out_dtype": "s=float"}, {"formula": "-x", "inputs": "x=64"}]
    (path := tmp_path / "a.json").write_text(json.dumps([*rows, {"shape": 64, "axes": 0}]))
    result, plans = tmp_path / "result.csv", tmp_path / "plans"
    first = printed(capsys, "batch", path, "--tiles", 4, "--csv", result, "--save-plans", plans)
    assert [row["formula"] for row in csv.DictReader(result.read_text().splitlines())] == [TEXT, "'-x", ""]
    again = printed(capsys, "batch", result)
    assert [(row["problem"], row["cycles"]) for row in again] == [(r["problem"], r["cycles"]) for r in first]
    assert printed(capsys, "score", first[0]["plan_file"])["cycles"] == first[0]["cycles"]


def test_a_traced_formula_has_cells_that_give_it_again():
    def shares(x, gain):
        total = x + gain
        return {"y": total / total.mean(-1, keepdims=True), "total": total}

    formula = Formula(shares, INPUTS, out_dtypes={"y": "float"})
    (row,) = plan_batch([formula], tiles=4).rows
    (again,) = plan_batch([row.to_record()]).rows
    assert again.problem.reduction.outputs == formula.outputs
    assert again.cycles == row.cycles == plan(formula, FOUR).cycles


def test_a_journal_knows_a_formula_again_and_tells_it_from_another(tmp_path):
    journal = tmp_path / "journal"
    for rows in ([ROW], [Formula(TEXT, INPUTS)], [ROW, ROW | {"formula": TEXT.replace("*", "+")}]):
        plan_batch(rows, tiles=4, journal=journal)
    assert len(journal.read_text().splitlines()) == 1 + 2


def test_a_sweep_varies_formulas_and_inputs(capsys):
    texts, sizes = ["m = max(x, 0); y = x - m", "-sum(x, 0)"], [(8, 16), (8, 32)]
    words = ["--vary", f"formula={texts[0]}", "--vary", f"formula={texts[1]}"]
    points = printed(capsys, "sweep", *words, "--vary", "inputs=x=8,16;x=8x32", "--tiles", 4)
    formulas = [Formula(text, {"x": Input(size, "float")}) for text in texts for size in sizes]
    assert [point["cycles"] for point in points] == [plan(formula, FOUR).cycles for formula in formulas]


def test_the_saved_layout_of_a_single_result_suits_an_input_of_any_name(tmp_path, capsys):
    saved, words = tmp_path / "y.json", ["--formula", "y = 2 * x", "--input", "x=64", "--tiles", 4]
    printed(capsys, "plan", *words, "--out-layout", "tile:1", "--save-layout", saved)
    expected = plan(Formula("y = 2 * x", {"x": Input((64,), "float")}), FOUR, [[], [[0, 64]]])
    assert printed(capsys, "plan", *words, "--layout", f"x={saved}")["cycles"] == expected.cycles


def test_a_sweep_takes_a_file_or_a_formula(tmp_path, capsys):
    (path := tmp_path / "a.json").write_text(json.dumps(ROW))
    assert main(["sweep", str(path), *FLAGS]) == 2
    assert "one or the other" in capsys.readouterr().err
