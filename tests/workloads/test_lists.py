"""Lists of problems, as people save them."""

import argparse
import gzip
import json

import pytest
from hypothesis import given, strategies as st

from tilereduce.model import Target
from tilereduce.planner.cli.options import add_problem_arguments
from tilereduce.planner.problem.reduction import Reduction
from tilereduce.planner.settings.cells import guarded, real_cell, unguarded, whole_cell
from tilereduce.planner.settings.requests import SettingError, problem_of, setting_names
from tilereduce.planner.workloads.reading import read_workload
from tilereduce.planner.workloads.tables import csv_text

CSV = (
    'name,shape,axes,op,dtype,tiles,count,owner\nnorm,"4,96,8","0,1",mean,half,1216,3,Zoë\n007,64x8,-1,,,,,\n'
)
TOML = """
[[reduction]]
name = "norm"
shape = [4, 96, 8]
axes = [0, 1]
op = "mean"
dtype = "half"
tiles = 1216
count = 3
owner = "Zoë"

[[reduction]]
name = "007"
shape = "64x8"
axes = -1
owner = ""
"""
ROWS = [
    {"name": "norm", "shape": [4, 96, 8], "axes": "0,1", "Op": "mean", "dtype": "half", "tiles": 1216.0},
    {"name": "007", "shape": "64x8", "axes": -1, "op": None, "owner": ""},
]
ROWS[0] |= {"count": 3, "owner": "Zoë"}
SEMICOLONS = "Name;SHAPE;Axis;Operation;Type;Tiles;Count;owner\nnorm;4,96,8;0,1;Mean;FP16;1.216;3,0;Zoë\n"
SEMICOLONS += "007;64 × 8;−1\n"
FORMS = {
    "plain.csv": CSV.encode(),
    "bom.csv": CSV.encode("utf-8-sig"),
    "wide.txt": SEMICOLONS.replace(";", "\t").replace("\n", "\r\n").encode("utf-16"),
    "mac.csv": CSV.replace("\n", "\r").encode(),
    "semicolons.csv": SEMICOLONS.encode(),
    "bars.csv": SEMICOLONS.replace(";", " | ").encode(),
    "hint.csv": ("sep=;\n" + SEMICOLONS).encode(),
    "title.csv": ("Shape,,,\nof the encoder; v2\n\n" + CSV).encode(),
    "blanks.csv": CSV.replace("\n", ",,\n,,,,\n\n# a remark\n").encode(),
    "header_again.csv": CSV.replace("\n007", "\n" + CSV.splitlines()[0] + "\n007").encode(),
    "list.csv.gz": gzip.compress(CSV.encode()),
    "list.json": json.dumps(ROWS).encode("utf-16"),
    "wrapped.json": json.dumps({"problems": ROWS}).encode(),
    "list.jsonl": "\r\n\n# a remark\n".join(map(json.dumps, ROWS)).encode(),
    "lines.json": "\n".join(map(json.dumps, ROWS)).encode(),
    "array.ndjson": json.dumps(ROWS, indent=1).encode(),
    "units.csv": CSV.replace("\nnorm", "\n,[elements],,,,(n),-,\nnorm").encode(),
    "fenced.csv": f"```csv\n{CSV}```\n".encode(),
    "table.md": ("|" + SEMICOLONS.replace("\nnorm", "\n---;:-:\nnorm"))
    .replace("\n", "\n|")
    .replace(";", "|")
    .encode(),
    "old_header.csv": ("# name,shape,axes,op,dtype,tiles,count,scale\n" + CSV).encode(),
    "numpy_header.csv": CSV.replace("name", "# name").encode(),
    "two_tables.csv": CSV.replace("007,64x8,-1,,,,,", "\nowner,Axes,Shape,name\n,-1,64x8,007").encode(),
    "no_suffix": json.dumps(ROWS).encode(),
    "list.toml": TOML.encode("utf-8-sig"),
}


def read(tmp_path, content, name="list.csv"):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_workload(tmp_path / name)


@pytest.mark.parametrize("name", FORMS)
def test_every_form_reads_alike(tmp_path, name):
    items = read(tmp_path, FORMS[name], name).items
    assert [(i.name, i.reduction, problem_of(i.settings).target.tiles, i.count, i.extras) for i in items] == [
        ("norm", Reduction((4, 96, 8), (0, 1), "mean", "half"), 1216, 3, {"owner": "Zoë"}),
        ("007", Reduction((64, 8), 1, "add", "float"), 1472, 1, {"owner": ""}),
    ]


def test_tables_by_name_and_settings_for_all(tmp_path):
    text = 'dtype = "half"\n[defaults]\naxes = 0\n[a]\nshape = "8x2"\n'
    text += '[b]\nshape = "8x2"\ntype = "int"\nday = 2024-02-01'
    a, b = read(tmp_path, text, "list.toml").items
    assert (a.name, a.reduction) == ("a", Reduction((8, 2), 0, dtype="half"))
    assert (b.name, b.reduction.dtype, b.extras) == ("b", "int", {"day": "2024-02-01"})


def test_files_in_cells_lie_beside_the_list(tmp_path):
    (tmp_path / "Map.json").write_text("[[[0, 4]], [[4, 8]]]")
    (tmp_path / "chip.toml").write_text("tiles = 2")
    problem = problem_of(read(tmp_path, "shape,axes,layout,target\n8,0,Map.json,chip.toml").items[0].settings)
    assert (problem.layout, problem.target.tiles) == ([[[0, 4]], [[4, 8]]], 2)


@pytest.mark.parametrize(
    ("column", "value"),
    [
        *[("shape", value) for value in ("4,x", "1,024", "4.5", "-3", None, {"a": 1})],
        *[("axes", value) for value in ("2", "0,0", "0.1", None)],
        *[("op", "median"), ("op", "any"), ("dtype", "double"), ("out_dtype", "q"), ("partials_type", "int")],
        *[
            ("scale", "1,500"),
            ("scale", "big"),
            ("update", "perhaps"),
            ("time_limit", "-1"),
            ("time_limit", [1]),
        ],
        *[("tiles", value) for value in ("0", "1.5", "1.000", "1e99", True)],
        *[
            ("target", "mk9"),
            ("data_path_bits", "48"),
            ("max_stages", "-1"),
            ("use_tiles", "9-3"),
            ("pins", "x"),
        ],
    ],
)
def test_an_error_names_its_column(column, value):
    with pytest.raises(SettingError) as caught:
        problem_of({"shape": "8,4", "axes": "0", column: value})
    assert caught.value.setting == column


def test_damaged_rows_are_named_as_a_spreadsheet_counts_them(tmp_path):
    text = 'Title\n\nshape,axes,count\n4,8,1,1\n\n4x8,1,many\n4x8,1,2\n"4,8,1\n4x8,1,1\n'
    errors = [item.error for item in read(tmp_path, text).items]
    assert errors[0].startswith("row 4: a cell lies beyond the last column")
    assert errors[1:3] == ["row 6, column count: 'many' is not a whole number", None]
    assert errors[3].startswith("row 8: a quote opens in column shape")


def test_a_misspelt_column_is_pointed_out(tmp_path):
    notes = read(tmp_path, "shape,axes,dtpye,layer\n8,0,half,x").notes
    assert notes == ("column 'dtpye' is only carried along; did you mean 'dtype'?",)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", "", "empty"),
        ("a.csv", "size,axes\n8,0", "column named shape"),
        ("a.csv", "shape,axes\n", "no rows"),
        ("a.csv", "shape,axes,Axes\n8,0,0", "two columns for axes"),
        ("a.csv", "shape,axes\n" + "8,0\n" * 100_001, "limit of 100,000"),
        ("a.json", '[{"shape": 8', "not valid JSON"),
        ("a.jsonl", '{"shape": 8}\n{"shape" 9}', "not valid JSON.*line 2"),
        ("a.jsonl", "\n", "empty"),
        ("a.csv", "name,shape\nTotal,", "no rows; left out"),
        ("a.json", "null", "expected a list"),
        ("a.toml", "[[x]\n", "not valid TOML"),
        ("a.xlsx", "PK", "not a spreadsheet"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_one_line_that_names_it(tmp_path, name, text, cause):
    with pytest.raises(ValueError, match=f"{name}: .*{cause}"):
        read(tmp_path, text, name)


@given(st.sampled_from(["plain.csv", "semicolons.csv", "wrapped.json", "list.toml"]), st.data())
def test_damage_gives_rows_or_a_clear_error(tmp_path, name, data):
    content = FORMS[name]
    start = data.draw(st.integers(0, len(content)))
    patch = data.draw(st.sampled_from([b"", b'"', b"\0", b",", b"[]", b"{}", b"\n", b"-", b"e9", b"\xff"]))
    content = content[:start] + patch + content[start + data.draw(st.sampled_from([0, 1, 4, 999])) :]
    try:
        assert all(isinstance(item.reduction, Reduction) for item in read(tmp_path, content, name).items)
    except ValueError as error:
        assert len(str(error).splitlines()) == 1


@given(st.integers(0, 10**12))
def test_numbers_read_however_they_are_grouped(n):
    forms = [f"{n}", f"{n:,}", f"{n}.0", f"{n:_}", f"{n:,}".replace(",", "\u202f"), f"{n:.15E}"]
    assert [whole_cell(form) for form in forms] == [n] * len(forms)
    assert real_cell(f"{n},25") == real_cell(f"{n:,}.25") == n + 0.25


@pytest.mark.parametrize("word", ["März", "Søren", "café €", "64 × 8", "à"])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16"])
def test_a_short_file_is_decoded_right(tmp_path, word, encoding):
    assert read(tmp_path, f"name,shape,axes\r\n{word},8,0\r\n".encode(encoding)).items[0].name == word


@pytest.mark.parametrize(
    "name", ["block1.norm", "a.b.c", "name", "count", "target", "layout", "shape", "type", "target.norm"]
)
def test_no_table_vanishes_whatever_its_name(tmp_path, name):
    text = f'[loss]\nshape = "8"\naxes = 0\n[{name}]\nshape = "4x4"\naxes = 1'
    assert [(i.name, i.reduction.shape) for i in read(tmp_path, text, "a.toml").items] == [
        ("loss", (8,)),
        (name, (4, 4)),
    ]


def test_nested_tables_inherit(tmp_path):
    text = """[target]\ntiles = 4\n[about]\nauthor = "me"\n[block]\naxes = 0\ndtype = "half"
        [block.pool]\nshape = "8x2"\n[block.pool.again]\naxes = 1\n[[block.more]]\nshape = 9"""
    found = read(tmp_path, text, "a.toml")
    assert [(item.name, str(item.reduction)) for item in found.items] == [
        ("block.pool", "add of half 8x2 over axis 0"),
        ("block.pool.again", "add of half 8x2 over axis 1"),
        ("row 3", "add of half 9 over axis 0"),
    ]
    assert problem_of(found.items[1].settings).target.tiles == 4 and "'about'" in found.notes[0]


def test_a_row_that_would_be_lost_is_pointed_out(tmp_path):
    with pytest.raises(ValueError, match="'a' stands twice"):
        read(tmp_path, '{"a": {"shape": 8}, "a": {"shape": 9}}', "a.json")
    inside = read(tmp_path, '[{"shape": 8, "axes": 0, "then": {"shape": 9}}]', "a.json")
    assert "'then' lies inside a row" in inside.notes[0]


def test_every_flag_of_plan_is_a_column(tmp_path):
    parser = argparse.ArgumentParser()
    add_problem_arguments(parser)
    flags = [action.option_strings[0] for action in parser._actions if action.dest not in ("help", "json")]
    assert [flag for flag in flags if setting_names([flag]) == [None]] == []
    header = "shape;axes;op;eps;ipus;topology;strict;message cycles;grain size;max temp bytes;tiles"
    (item,) = read(tmp_path, header + "\n8x8;1;RMS norm;1E-06;3;Ring;no;2,5;4;[99,98,97];1").items
    asked = problem_of(item.settings)
    assert asked.target == Target(tiles=1, chips=3, topology="ring", strict=False, message_cycles=2.5)
    assert (asked.reduction.epsilon, asked.out_layout, asked.layout) == (1e-6, "input", "linear:grain_size=4")
    assert asked.constraints.max_temp_bytes == (99, 98, 97)


def test_epsilon_for_all_rows_reaches_only_the_norms():
    rows = read_workload([{"shape": 8, "axes": 0, "op": op} for op in ("add", "softmax", "layer_norm")])
    assert [item.reduction.epsilon for item in rows.with_defaults({"epsilon": 0.5}).items] == [
        None,
        None,
        0.5,
    ]


@pytest.mark.parametrize("column", ["dim", "Dims", "axis", "reduce_dims", "Reduction axes"])
def test_the_axes_may_go_by_another_name(tmp_path, column):
    (item,) = read(tmp_path, f"shape,{column}\n8x64,1").items
    assert item.reduction.axes == (1,)


@pytest.mark.parametrize("column", ["axes", "axis", "dims"])
def test_dim_is_carried_along_beside_a_better_name(tmp_path, column):
    (item,) = read(tmp_path, f"shape,dim,{column}\n8x64,64,1").items
    assert (item.reduction.axes, item.extras) == ((1,), {"dim": "64"})


TWO_ROWS = "name,shape,axes,op,count\na,8x64,1,max,2\n{}\nb,8x32,0,add,3\n"


@pytest.mark.parametrize(
    ("line", "noted"),
    [
        *[
            (line, False)
            for line in ("# skip, for now", "#", "// not, yet", '"# a, b",,', ",# aside", "=====")
        ],
        *[(line, True) for line in ("# old,8x64,1", "#old,8x64,1,max,2,more", "Decoder,,,,", "Note: a, b")],
    ],
)
def test_a_remark_is_no_row(tmp_path, line, noted):
    found = read(tmp_path, TWO_ROWS.format(line))
    assert [(item.name, item.error) for item in found.items] == [("a", None), ("b", None)]
    assert found.notes == (("left out as a remark: row 3",) if noted else ())


@pytest.mark.parametrize(
    "line",
    [
        *("Total,,,,5", "TOTAL:,,1,,5", "Grand total,-,-,-,5", ",Total,,,5", ",,,Subtotal,5", "Summe,,,,5"),
        *("Encoder Total,,,,5", "Total (2 rows),,,,5", "Sum,,,,5", "Average,,,,2.5", ",,,,5"),
    ],
)
def test_a_total_is_left_out_with_a_note(tmp_path, line):
    found = read(tmp_path, TWO_ROWS.format("") + line + "\nc,8,0\n")
    assert [(item.name, item.error) for item in found.items] == [("a", None), ("b", None), ("c", None)]
    assert found.notes == ("left out as a total of other rows: row 5",)


def test_a_total_is_left_out_of_any_format(tmp_path):
    found = read(tmp_path, json.dumps([*ROWS, {"name": "Total", "count": 4}]), "a.json")
    assert (len(found.items), found.notes) == (2, ("left out as a total of other rows: row 3",))


@pytest.mark.parametrize(
    "line",
    [
        "total,8x8,1",
        "total,96,0",
        "#3,8x8,1",
        "#REF!,8x8,1",
        "shape,8,0",
        "mean,,1,,2",
        ",,,sum,5",
        ",,,,4",
        ",8x8",
    ],
)
def test_a_row_that_only_resembles_a_total_or_a_remark_stays(tmp_path, line):
    found = read(tmp_path, TWO_ROWS.format("") + line)
    assert (len(found.items), found.notes) == (3, ())


@pytest.mark.parametrize("line", ['# skip,"for now', 'c,8,0,add,"1'])
def test_an_open_quote_never_swallows_rows_in_silence(tmp_path, line):
    assert "swallows the rows below" in read(tmp_path, TWO_ROWS.format(line)).items[1].error


@pytest.mark.parametrize(
    "name", ["=1+1", "+a", "-a", "-", "@a", "'=1", "''=1", "'a", "'-5", "-5", "# a", "//a"]
)
def test_a_result_gives_its_text_back(tmp_path, name):
    text = csv_text([{"name": name, "shape": "8", "axes": 0, f"{name} x": name}])
    (item,) = read(tmp_path, text).items
    assert (item.name, item.extras) == (name, {f"{name} x": name})


@given(st.text("'=+-@#/`\t\r 5a"))
def test_the_guard_comes_off_any_text(text):
    assert unguarded(guarded(text)) == text


def test_groups_that_look_alike_are_one(tmp_path):
    found = read(tmp_path, "shape,axes,joint_group\n8,0,caf\u00e9\n9,0,cafe\u0301")
    assert [item.group for item in found.items] == ["café", "café"]
