import functools
import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest
from hypothesis import given, settings, strategies as st

from support import shared, shared_rows
from tilereduce.vertices import FAMILIES, DType, Estimate, Tile, estimate, find_vertex, op_costs
from tilereduce.vertices.dtypes import parse_dtype
from tilereduce.vertices.entries import FieldKind
from tilereduce.vertices.pointers import LAYOUTS
from tilereduce.vertices.variants import poplibs_name

VERTICES = [vertex for family in FAMILIES.values() for vertex in family]


@functools.cache
def reference():
    files = sorted(shared("reference/catalogue").glob("*.jsonl"))
    return [json.loads(line) for file in files for line in file.read_text().splitlines()]


def test_every_reference_line():
    wrong = [
        line
        for line in reference()
        if estimate(line["vertex"], line["params"], line["fields"]) != Estimate(line["cycles"], line["flops"])
    ]
    assert reference()
    assert not wrong[:5]


def test_every_vertex_of_the_reference_has_an_estimator_and_no_other_does():
    ours = {vertex.qualified_name for vertex in VERTICES if vertex not in FAMILIES["reduce"]}
    assert ours == {line["vertex"] for line in reference()}


def test_exactly_the_registered_template_arguments_exist():
    seen = defaultdict(set)
    for line in reference():
        if "::" in line["vertex"]:
            params = (item for item in line["params"].items() if item[0] != "forceInterleaved")
            seen[line["vertex"]].add(tuple(params))
    for name, expected in seen.items():
        variants = find_vertex(name).variants
        ours = {tuple(zip(variants.columns, map(poplibs_name, row), strict=True)) for row in variants}
        assert ours == expected, name


def test_the_operation_tables():
    expected = defaultdict(dict)
    for row in shared_rows("reference/catalogue/op_costs.csv"):
        cell = int(row["cycles_per_loop"]), int(row["loop_unroll_factor"]), row["natural_vector_width"] == "1"
        expected[row["table"]][row["op"].lower(), parse_dtype(row["type"], DType)] = op_costs.Loop(*cell)
    for name in ("unary", "binary", "broadcast"):
        assert getattr(op_costs, name.upper()) == {False: expected[name], True: expected[f"{name}_in_place"]}


def test_the_size_of_the_catalogue():
    upstream = [vertex for vertex in VERTICES if vertex not in FAMILIES["reduce"]]
    namespaces = [vertex.namespace for vertex in upstream]
    assert [namespaces.count(name) for name in ("popops", "popfloat::experimental", "")] == [87, 17, 14]
    assert sum(len(set(vertex.variants)) for vertex in upstream if vertex.namespace) == 2498


def test_other_tiles():
    """Each line is a name, its params and fields in order, a tile, then cycles and flops.

    The results come from PopLibs' C++ estimators, compiled against a stand-in for Poplar's target.
    """
    names = set()
    for line in Path(__file__).with_name("other_tiles.jsonl").read_text().splitlines():
        name, params, fields, tile, *expected = json.loads(line)
        vertex = find_vertex(name)
        params = dict(zip(vertex.variants.columns, params, strict=True))
        fields = dict(zip(vertex.fields, fields, strict=True))
        assert estimate(name, params, fields, Tile(*tile)) == Estimate(*expected), line
        names.add(name)
    assert names == {v.name for v in VERTICES if v not in FAMILIES["reduce"] + FAMILIES["gfloat"]}


SIZE = st.integers(0, 9) | st.integers(0, 5000)
SIZES = st.lists(SIZE, max_size=5)
VALUES = {
    FieldKind.NUMBER: SIZE,
    FieldKind.LENGTH: SIZE,
    FieldKind.NUMBERS: SIZES,
    FieldKind.LENGTHS: SIZES,
    FieldKind.LISTS: st.lists(SIZES, max_size=2),
    FieldKind.FLAG: st.booleans(),
    FieldKind.LAYOUT: st.sampled_from(LAYOUTS),
    FieldKind.LAYOUTS: st.lists(st.sampled_from(LAYOUTS), min_size=2, max_size=2),
}
JUNK = st.sampled_from([None, -1, 2.5, "", "x", [], [[]], [-1], ["x"], {}, True])


@settings(max_examples=600)
@given(
    st.sampled_from(VERTICES), st.integers(1, 12), st.sampled_from([32, 64, 512]), st.booleans(), st.data()
)
def test_any_input_gives_two_ints_or_a_one_line_error(vertex, workers, bits, spoil, data):
    row = data.draw(st.sampled_from(vertex.variants.rows))
    params = {
        name: data.draw(st.sampled_from(cell))
        for name, cell in zip(vertex.variants.columns, row, strict=True)
    }
    fields = {name: data.draw(VALUES[field.kind]) for name, field in vertex.fields.items()}
    if spoil and (params or fields):
        name = data.draw(st.sampled_from([*params, *fields]))
        (params if name in params else fields)[name] = data.draw(JUNK)
    try:
        result = estimate(vertex.name, params, fields, Tile(workers, bits))
    except ValueError as error:
        assert "\n" not in str(error)
    else:
        assert type(result.cycles) is type(result.flops) is int
        assert min(result.cycles, result.flops) >= 0


def test_names_and_values_may_be_spelled_freely():
    exact = estimate("popops::UnaryOp1D", {"op": "EXPONENT", "type": "half"}, {"in": 100})
    assert estimate("unaryop1d", {"type": "FP16", "op": "exp"}, {"in": 100}) == exact


def test_force_interleaved_overrides_the_tile():
    call = functools.partial(estimate, "BinaryOp1DInPlace", fields={"in1Out": 1200})
    params = {"op": "ADD", "type": "float"}
    assert call(params | {"forceInterleaved": True}) == call(params, tile=Tile(interleaved=True))
    assert call(params | {"forceInterleaved": False}, tile=Tile(interleaved=True)) == call(params)
    assert call(params).cycles - call(params, tile=Tile(interleaved=True)).cycles == 600


HALF = {"type": "half"}
STRIDED = {
    "op": "ADD",
    "partialsType": "int",
    "outType": "int",
    "isUpdate": False,
    "specialisation": "STRIDED_REDUCE",
}


@pytest.mark.parametrize(
    ("vertex", "params", "fields", "message"),
    [
        ("Csat1D", {}, {}, "did you mean popops::Cast1D"),
        (
            "UnaryOp1D",
            {"op": "SQRT", "type": "bool"},
            {"in": 1},
            "no type 'bool'; choose from half, float, int$",
        ),
        ("UnaryOp1DInPlace", {"op": "IS_NAN", **HALF}, {"inOut": 1}, "no op 'IS_NAN'.* absolute, asin"),
        ("Cast1D", {"fromType": "longlong", "toType": "int"}, {"numElems": 1}, "no fromType 'longlong'"),
        ("Fill", {}, {"out": 1}, "needs the param type"),
        ("Fill", HALF, {}, "needs the field out"),
        ("Fill", HALF, {"out": 1, "in": 1}, "unknown field 'in'"),
        ("Fill", HALF, {"out": -1}, "out must be a whole number"),
        ("Fill", ["half"], {"out": 1}, "must map names to values"),
        ("Fill2d", HALF, {"out": 4}, "out must be a list"),
        ("CircOffset", {}, {"in": 1}, "has no fields"),
        ("HeapSortVertex", HALF, {"out": 0}, "at least 1"),
        ("MultiSlice", HALF, {"regionSize": 4, "offsets": 0}, "at least 1"),
        ("BroadcastVectorInner2D", {"op": "ADD", **HALF}, {"workList": [1, 4, 4]}, "workList must hold"),
        ("Reduce", STRIDED, {"numPartials": 4}, "are numOutputs, numPartials, stride$"),
    ],
)
def test_what_upstream_lacks_is_an_error(vertex, params, fields, message):
    with pytest.raises(ValueError, match=message):
        estimate(vertex, params, fields)


def test_importing_needs_no_numpy():
    code = "import sys, tilereduce.vertices; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
