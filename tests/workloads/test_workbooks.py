"""Spreadsheets read as a person sees them."""

import re
from pathlib import Path
from zipfile import ZipFile

import pytest
from hypothesis import given, strategies as st

from tilereduce.planner import Reduction, read_workload

openpyxl = pytest.importorskip("openpyxl")

DATA = Path(__file__).parent / "data"
HEADER = ["name", "shape", "axes", "op", "dtype", "out_dtype"]


@pytest.fixture
def read(tmp_path):
    """Saves sheets of rows as an .xlsx file, and reads it. `edit` may change the first sheet before."""

    def saved_and_read(merged="", edit=lambda sheet: None, **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        for cells in merged.split():
            book.worksheets[0].merge_cells(cells)
        edit(book.worksheets[0])
        book.save(tmp_path / "a.xlsx")
        return read_workload(tmp_path / "a.xlsx")

    return saved_and_read


def rewritten(source, path, old, new):
    """Reads a copy of a zipped spreadsheet with a change in its XML."""
    with ZipFile(source) as book:
        parts = {name: book.read(name) for name in book.namelist()}
    assert any(old.encode() in part for part in parts.values())
    with ZipFile(path, "w") as book:
        for name, part in parts.items():
            book.writestr(name, part.replace(old.encode(), new.encode()))
    return read_workload(path)


def test_a_spreadsheet_reads_like_its_csv(read):
    rows = [
        ["Shapes"],
        [],
        [*HEADER, "count", "owner"],
        ["007", "4,96,8", "0,1", "max", "half", None, 3, "Zoë"],
    ]
    found = read(Read_me=[["hello"]], Shapes=rows, Empty=[])
    (item,) = found.items
    assert (item.name, item.row, item.count, item.extras) == ("007", 4, 3, {"owner": "Zoë"})
    assert item.reduction == Reduction((4, 96, 8), (0, 1), "max", "half")
    assert found.notes == ("sheet 'Read_me' has no column named shape, and is not read",)


def test_every_sheet_is_read_and_numbers_stay_numbers(read):
    header = ["shape", "axes", "scale", "update"]
    found = read(A=[header, [4096, 0, 1.125, True]], B=[header, [64512, 0]])
    assert [item.extras for item in found.items] == [{"sheet": "A"}, {"sheet": "B"}]
    assert found.items[0].reduction == Reduction(4096, 0, dtype="float", scale=1.125, update=True)
    assert found.notes == ("row 2: shape 64512 is one axis; for two, write 64x512",)


@pytest.mark.parametrize("suffix", ["xlsx", "xls", "ods"])
def test_merged_cells_formulas_and_hidden_sheets_as_libreoffice_saves_them(suffix):
    """The table starts at B2, with a header of two rows. Its last problem is two rows tall."""
    found = read_workload(DATA / f"merged.{suffix}")
    assert [(item.name, item.reduction, item.count) for item in found.items] == [
        ("a", Reduction((8, 64), 1, "max", "half"), 2),
        ("b", Reduction((8, 32), 0, "max", "half"), 1),
        ("c", Reduction((4, 4), 1, "add", "int"), 3),
    ]
    *doubts, hidden, remark, total = found.notes
    assert [note.endswith("count as empty: H5") for note in doubts] == ([True] if suffix == "xls" else [])
    assert (hidden, remark, total) == (
        "sheet 'Old' is hidden, and is not read",
        "left out as a remark: row 6",
        "left out as a total of other rows: row 9",
    )


def test_a_merged_heading_is_one_column(read):
    rows = [["shape", None, "axes"], ["8x8", None, 0], ["4x4", None, 1], [None, "2x2", 1], [64, 64, 0]]
    *good, bad = read("A1:B1 A2:B2", A=rows).items
    assert [item.reduction.shape for item in good] == [(8, 8), (4, 4), (2, 2)]
    assert bad.error == "row 5: the merged heading shape has 2 cells under it; put them into one"


def test_a_header_may_be_two_rows_tall(read):
    rows = [["shape", "axes", "about", None], [None, None, "owner", "team"], ["8x8", 0, "me", "us"]]
    (item,) = read("A1:A2 B1:B2 C1:D1", A=rows).items
    assert (item.reduction.shape, item.extras) == ((8, 8), {"owner": "me", "team": "us"})


@pytest.mark.parametrize(
    ("cell", "why"), [('="max"', "has a formula and no saved value"), ("#DIV/0!", "shows the error #DIV/0!")]
)
def test_a_cell_without_a_value_is_named(read, cell, why):
    rows = [HEADER, ["a", "8x8", 0, cell], ["b", "8x8", 1], ["mean", cell], [cell], ["Total", None, cell]]
    errors = [item.error for item in read("D2:D3", A=rows).items]
    places = ["row 2: cell D2", "row 3: cell D2", "row 4: cell B4", "row 5: cell A5"]
    assert [error.partition(";")[0] for error in errors] == [f"{place} {why}" for place in places]
    carried = read(A=[["shape", "axes", "owner"], ["8x8", 0, cell]])
    assert carried.items[0].error is None and "carried along as empty" in carried.notes[0]
    with pytest.raises(ValueError, match=f"row 1: cell C1 {why}"):
        read(A=[["shape", "axes", cell], ["8x8", 0, "max"]])


def test_a_zero_that_stands_in_for_a_formulas_value_is_none(read, tmp_path):
    read(A=[["shape", "axes"], ["8x8", "=2-1"]])
    with ZipFile(tmp_path / "a.xlsx") as book:
        empty = "<v />" if b"<v />" in book.read("xl/worksheets/sheet1.xml") else "<v></v>"
    (item,) = rewritten(tmp_path / "a.xlsx", tmp_path / "b.xlsx", empty, "<v>0</v>").items
    assert "cell B2 has a formula and no saved value" in item.error


def with_ods_rows(tmp_path, rows):
    """Reads the .ods file with `rows` above the table of each sheet."""
    with ZipFile(DATA / "merged.ods") as book:
        start = re.search("<table:table-column [^>]*><table:table-row ", book.read("content.xml").decode())[0]
    return rewritten(DATA / "merged.ods", tmp_path / "a.ods", start, start.replace("><", f">{rows}<"))


def test_a_formula_without_a_value_is_named_in_an_ods_file(tmp_path):
    header = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>' * 2
    rows = f"<table:table-row>{header.format('shape', 'axes')}</table:table-row>"
    rows += '<table:table-row><table:table-cell table:formula="of:=1"/></table:table-row>'
    assert "cell A2 has a formula and no saved value" in with_ods_rows(tmp_path, rows).items[0].error


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_is_left_out_with_a_note(read, state):
    def hide(sheet):
        sheet.sheet_state = state

    found = read(edit=hide, Old=[HEADER, ["old", "8", 0]], New=[HEADER, ["new", "8", 0]])
    assert [item.name for item in found.items] == ["new"]
    assert found.notes == ("sheet 'Old' is hidden, and is not read",)
    with pytest.raises(ValueError, match=r"no header row.*sheet 'Old' is hidden"):
        read(edit=hide, Old=[HEADER, ["old", "8", 0]], New=[["hello"]])


def test_hidden_rows_are_read_with_a_note(read):
    found = read(edit=lambda sheet: sheet.row_dimensions.group(2, hidden=True), A=[HEADER, ["a", "8", 0]])
    assert len(found.items) == 1 and "has hidden rows" in found.notes[0]


@pytest.mark.parametrize("cell", ["Z1048576", "XFD1048576", "XFD1000"])
def test_a_stray_cell_far_away_is_refused_before_the_sheet_is_loaded(read, monkeypatch, cell):
    monkeypatch.setattr("tilereduce.planner.workloads.workbooks.CalamineWorkbook", None)
    with pytest.raises(ValueError, match=f"sheet 'A' reaches to {cell}, over the limit"):
        read(edit=lambda sheet: sheet.__setitem__(cell, "x"), A=[HEADER, ["a", "8", 0]])


def test_a_stray_cell_is_refused_in_an_ods_file(tmp_path):
    rows = '<table:table-row table:number-rows-repeated="1000000"><table:table-cell/></table:table-row>'
    rows += '<table:table-row><table:table-cell table:number-columns-repeated="25"/>'
    rows += '<table:table-cell office:value-type="float" office:value="1"/></table:table-row>'
    with pytest.raises(ValueError, match=r"reaches to Z10000\d\d, over the limit"):
        with_ods_rows(tmp_path, rows)


def test_formatting_far_away_does_no_harm(read):
    def paint(sheet):
        sheet["XFD1048576"].number_format = "0.00"

    assert [item.name for item in read(edit=paint, A=[HEADER, ["a", "8", 0]]).items] == ["a"]


@given(st.sampled_from(["xlsx", "ods"]), st.data())
def test_damage_gives_rows_or_a_clear_error(tmp_path, suffix, data):
    content = bytearray((DATA / f"merged.{suffix}").read_bytes())
    content[data.draw(st.integers(0, len(content) - 1))] ^= 0xFF
    (path := tmp_path / f"a.{suffix}").write_bytes(content)
    try:
        assert read_workload(path).items[0].name == "a"
    except ValueError as error:
        assert str(error).startswith(f"{path}: ")
