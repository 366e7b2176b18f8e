import json

import pytest

from tilereduce.planner.cli import main
from tilereduce.vertices import FAMILIES, Tile, cast, regions_reduce, scaled_add_2d, unary_2d

NAMES = [vertex.qualified_name for family in FAMILIES.values() for vertex in family]


@pytest.fixture
def vertex(capsys):
    def run(line):
        assert main(["vertex", *line.split()]) == 0
        out = capsys.readouterr().out
        return json.loads(out) if "--json" in line else out

    return run


def test_list(vertex):
    assert [entry["vertex"] for entry in vertex("--json")] == NAMES
    assert set(NAMES) <= set(vertex("list").split())
    assert [entry["vertex"] for entry in vertex("list heap --json")] == [n for n in NAMES if "Heap" in n]


def test_every_vertex_is_described(vertex):
    for name in NAMES:
        data, text = vertex(f"describe {name} --json"), vertex(name)
        assert data["vertex"] == name
        assert {*data["params"], *data["fields"]} <= set(text.split())
        assert max(map(len, text.splitlines())) <= 120


def test_a_description_is_in_poplibs_words(vertex):
    data = vertex("describe UnaryOp1D --json")
    assert {"op": ["POPCOUNT"], "type": ["int", "unsigned_int"]} in data["variants"]
    assert data["cycles_of"] == "tile"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("evaluate UnaryOp2D op=sqrt type=half in=64,100", unary_2d("sqrt", "half", [64, 100])),
        ("popops::UnaryOp2D op=SQRT type=half in=[64]", unary_2d("sqrt", "half", [64])),
        ("UnaryOp2D op=sqrt type=half in=", unary_2d("sqrt", "half", [])),
        (
            "--workers 4 Cast1D fromType=float --interleaved toType=half numElems=999 --data-path-bits 128",
            cast("float", "half", 999, tile=Tile(4, 128, True)),
        ),
        (
            "XMinusaXPlusbY2D dataType=half memConstrained=true A=9 "
            "aLayout=ShortSpan,Span bLayout=ScaledPtr32,Span",
            scaled_add_2d(
                "half",
                [9],
                op="axplusby",
                constrained=True,
                a_layout=("ShortSpan", "Span"),
                b_layout=("ScaledPtr32", "Span"),
            ),
        ),
        (
            "Reduce op=add partialsType=half outType=float isUpdate=0 "
            "specialisation=default out=4,2 partials=8,16/4",
            regions_reduce("add", "half", "float", regions=[(4, [8, 16]), (2, [4])]),
        ),
    ],
)
def test_evaluate(vertex, line, expected):
    data = vertex(f"{line} --json")
    assert (data["cycles"], data["flops"]) == (expected.cycles, expected.flops)
    assert f": {expected.cycles} model cycles" in vertex(line)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("describe", "takes the name of one vertex"),
        ("describe Fil", "did you mean popops::Fill"),
        ("list zebra", "the families are"),
        ("Fill half", "expected KEY=VALUE"),
        ("Fill type=half out=1 out=2", "given twice"),
        ("Fill type=half n=1", "unknown param or field 'n'"),
        ("Fill type=half out=many", "out must be a whole number"),
        ("Fill type=half out=1 --workers 0", "workers must be"),
        ("Fill type=half out=1 --fast", "--fast"),
    ],
)
def test_bad_input_is_one_line_and_status_2(capsys, line, message):
    assert main(["vertex", *line.split()]) == 2
    out, err = capsys.readouterr()
    assert not out
    assert message in err
    assert err.count("\n") == 1
