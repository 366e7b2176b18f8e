"""A target's vertex table: PopLibs' rows, and the user's changes to them."""

import pickle

import numpy as np
import pytest

from support import UNCALIBRATED
from tilereduce import vertices
from tilereduce.model import Target
from tilereduce.planner.problem.targets import resolve_target, save_target
from tilereduce.vertices import DType, Op
from tilereduce.vertices.specs import ELEMENTWISE, Kind

HALF, FLOAT = DType.HALF, DType.FLOAT
CATALOGUE = {"mul": "multiply", "max": "maximum", "min": "minimum"}
CATALOGUE |= {"abs": "absolute", "exp": "exponent", "log": "logarithm"}
FILE = """
preset = "mk1"
[vertices.binary]
enabled = false
[vertices.wide_add]
like = "strided"
ops = ["add"]
types = [["half", "float"], ["float", "float"]]
source_alignment = 16
cycles = { base = 20, per_output = 1, per_element = 0.1 }
"""


@pytest.mark.parametrize(
    "target", [Target(**UNCALIBRATED), Target(data_path_bits=256, interleaved=True, **UNCALIBRATED)]
)
@pytest.mark.parametrize("kind", ELEMENTWISE)
def test_elementwise_rows_cost_what_the_catalogue_does(target, kind):
    sizes, tile = np.array([1, 2, 5, 8, 63, 1000]), target.tile
    for op, dtype, _ in target.vertex_table.rows[kind].signatures:
        (variant,), name = target.vertex_table.variants(kind, op, dtype, dtype), CATALOGUE.get(op, str(op))
        if kind is Kind.BROADCAST:
            each = [{"columns": n, "misaligned": n * dtype.size % 8 != 0} for n in sizes.tolist()]
            expected = [vertices.broadcast_outer(name, dtype, rows=18, tile=tile, **e).cycles for e in each]
            assert target.pass_cycles(variant.cycles(sizes, rows=3)).tolist() == expected
        elif kind is Kind.VECTOR:
            lengths = np.arange(variant.column, variant.max_outputs + 1, variant.column)
            for rows in (2, 4095):
                regions = [[(n, rows)] for n in lengths.tolist()]
                expected = [vertices.broadcast_inner_2d(name, dtype, r, tile=tile).cycles for r in regions]
                assert variant.cycles(lengths, rows=rows).tolist() == expected
        else:
            estimator = vertices.binary_2d if kind is Kind.BINARY else vertices.unary_2d
            assert variant.cycles(sizes).tolist() == [
                estimator(name, dtype, [n], tile=tile).cycles for n in sizes
            ]


def test_the_counts_of_vector_and_arg():
    table = Target().vertex_table
    (add,) = table.variants(Kind.VECTOR, Op.ADD, HALF, HALF)
    (mul,) = table.variants(Kind.VECTOR, Op.MUL, HALF, HALF)
    assert (add.column, add.max_outputs, add.min_rows, add.max_partials) == (8, 2048, 2, 4095)
    assert (mul.column, mul.max_outputs, mul.source_grain, mul.cycles(8, rows=3)) == (4, 2044, 4, 56)
    assert table.variants(Kind.VECTOR, Op.ADD, FLOAT, FLOAT) == ()
    (arg,) = table.variants(Kind.ARG, Op.MIN, FLOAT, FLOAT)
    assert (arg.cycles(1, 10), arg.cycles(1, 10, indexed=True), arg.max_partials) == (57, 54, 65535)


def test_vector_and_arg_can_be_changed_and_removed():
    changes = {"vector": {"enabled": False}, "arg": {"max_count": 9, "cycles": {"base": 5, "per_element": 1}}}
    table = Target(vertices=changes).vertex_table
    assert table.variants(Kind.VECTOR, Op.ADD, HALF, HALF) == ()
    (arg,) = table.variants(Kind.ARG, Op.MAX, HALF, FLOAT)
    assert (arg.max_partials, arg.cycles(1, 7)) == (9, 12)


def test_an_own_vertex_named_vector_keeps_its_meaning():
    table = Target(vertices={"vector": {"like": "strided"}}).vertex_table
    assert table.rows[table.names.index("vector")].kind is Kind.STRIDED
    assert [spec.kind for spec in table.rows] == [*Kind, Kind.STRIDED]
    assert table.variants(Kind.VECTOR, Op.ADD, HALF, HALF) == ()


def test_a_file_removes_and_adds_vertices(tmp_path):
    (tmp_path / "t.toml").write_text(FILE)
    target = resolve_target(tmp_path / "t.toml")
    table = target.vertex_table
    assert table.variants(Kind.BINARY, Op.ADD, FLOAT, FLOAT) == ()
    usual, wide = table.variants(Kind.STRIDED, Op.ADD, HALF, FLOAT, update=True)
    assert (usual.source_grain, wide.source_grain, wide.column, wide.destination_grain) == (4, 8, 4, 1)
    assert wide.cycles(np.array([4, 4]), np.array([15, 16]), 4).tolist() == [30, 31]
    assert len(table.variants(Kind.STRIDED, Op.ADD, HALF, HALF)) == 1
    assert pickle.loads(pickle.dumps(target)).vertex_table is table
    assert len({target, Target.from_dict(target.to_dict()), target.replace(tiles=1216)}) == 1
    for name in ("saved.toml", "saved.json"):
        save_target(target, tmp_path / name, "a comment\nof two lines")
        assert resolve_target(tmp_path / name) == target


@pytest.mark.parametrize("strict", [True, False])
def test_a_change_keeps_the_other_keys(strict):
    target = Target(strict=strict, vertices={"cast": {"destination_alignment": 16}})
    (cast,) = target.vertex_table.variants(Kind.CAST, None, HALF, FLOAT)
    assert (cast.source_grain, cast.destination_grain) == (4 if strict else 1, 4)
    assert cast.cycles(100) == vertices.cast_single_worker("half", "float", 100).cycles


def test_a_function_works_but_cannot_be_saved():
    target = Target(vertices={"binary": {"cycles": lambda outputs, elements: max(10, elements / 3)}})
    (binary,) = target.vertex_table.variants(Kind.BINARY, Op.MAX, HALF, HALF)
    assert (binary.cycles(np.array([1, 50])).tolist(), binary.cycles(51)) == ([10, 34], 34)
    with pytest.raises(ValueError, match=r"cannot be saved.*'binary'"):
        target.to_dict()
    broken = Target(vertices={"fill": {"cycles": lambda outputs, elements: None}})
    with pytest.raises(ValueError, match="gave None"):
        broken.vertex_table.variants(Kind.FILL, Op.ADD, HALF, HALF)[0].cycles(4)


def test_a_saved_rules_version_1_switches_the_elementwise_vertices_off():
    own = {"pairs": {"like": "binary"}, "fill": {"max_count": 9}}
    old = Target.from_dict({"rules_version": 1, "vertices": own})
    assert all(
        old.vertex_table.variants(kind, Op.ADD, FLOAT, FLOAT) == () for kind in (Kind.BINARY, Kind.BROADCAST)
    )
    assert old.to_dict()["vertices"]["fill"] == own["fill"]
    assert Target.from_dict({"rules_version": 2}) == Target()
    with pytest.raises(ValueError, match="must be 1 or 2"):
        Target.from_dict({"rules_version": 3})


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"binray": {"enabled": False}}, "did you mean 'binary'"),
        ({"binary": {"enable": False}}, "did you mean 'enabled'"),
        ({"binary": False}, "must be a table"),
        ({"binary": {"enabled": "no"}}, "true or false"),
        ({"binary": {"like": "cast"}}, "a name of its own"),
        ({"binary": {"cycles": "__import__('os')"}}, "table of the numbers"),
        ({"binary": {"cycles": {"base": -1}}}, "cycles.base"),
        ({"binary": {"cycles": {"per_row": 1}}}, "per_row"),
        ({"binary": {"cycles": lambda: 1}}, "two arguments"),
        ({"binary": {"ops": ["log_add"]}}, "needs cycles"),
        ({"binary": {"ops": []}}, "is empty"),
        ({"binary": {"types": [["half", "float"]]}}, "half to float"),
        ({"strided": {"ops": ["exp"]}}, "cannot do exp"),
        ({"strided": {"source_alignment": 12}}, "power of two"),
        ({"single": {"scales": True}}, "cannot scale"),
        ({"<b>": {"like": "fill"}}, "a name is"),
        ([1], "vertices must be a table"),
    ],
)
def test_bad_changes_are_named(changes, cause):
    with pytest.raises(ValueError, match=cause):
        Target(vertices=changes)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"chips": 3}, "multiple of 2"),
        ({"chips": 18}, "limit of 16"),
        ({"chips": 16, "tiles": 8192}, "tiles × chips"),
        ({"topology": "mesh"}, "unknown topology"),
        ({"message_cycles": -1}, "message_cycles"),
        ({"link_bytes_per_cycle": 0}, "link_bytes_per_cycle"),
        ({"strict": "false"}, "true or false"),
    ],
)
def test_bad_machines_are_named(fields, cause):
    with pytest.raises(ValueError, match=cause):
        Target(**fields)
