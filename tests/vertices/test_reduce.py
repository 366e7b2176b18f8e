import itertools

import numpy as np
import pytest

from support import shared_checker, shared_rows
from tilereduce.vertices import (
    DType,
    Estimate,
    Op,
    Tile,
    continuous_reduce,
    estimate,
    find_vertex,
    regions_reduce,
    single_reduce,
    strided_reduce,
)
from tilereduce.vertices.casts import cast_cycles
from tilereduce.vertices.dtypes import REDUCE_TYPES
from tilereduce.vertices.fills import fill_cycles
from tilereduce.vertices.reduce import ReduceCosts


def numbers(text):
    return [int(word) for word in text.split()]


def strided_case(row):
    sizes = {
        "outputs": int(row["num_outputs"]),
        "partials": int(row["num_partials"]),
        "stride": int(row["stride"]),
    }
    if row["specialisation"] == "strided_reduce_outer":
        sizes["outer"] = int(row["outer_strides"])
    return sizes, dict(
        zip(("numOutputs", "numPartials", "stride", "outerStrides"), sizes.values(), strict=False)
    )


def single_case(row):
    return {"partials": int(row["num_partials"])}, {"numPartials": int(row["num_partials"])}


def continuous_case(row):
    m, p = int(row["num_outputs"]), int(row["num_partials"])
    return {"outputs": m, "partials": p}, {"numOutputs": m, "numPartials": p}


def regions_case(row):
    lengths, out = iter(numbers(row["partial_sizes"])), numbers(row["out_sizes"])
    slices = [list(itertools.islice(lengths, count)) for count in numbers(row["num_partials"])]
    return {"regions": list(zip(out, slices, strict=True))}, {"out": out, "partials": slices}


@pytest.mark.parametrize(
    ("file", "function", "case"),
    [
        ("strided", strided_reduce, strided_case),
        ("single_input", single_reduce, single_case),
        ("continuous", continuous_reduce, continuous_case),
        ("regions", regions_reduce, regions_case),
    ],
)
def test_every_reference_row_directly_and_by_name(file, function, case):
    rows = shared_rows(f"reference/{file}.csv")
    assert rows
    for row in rows:
        tile = Tile(data_path_bits=int(row["data_path_bits"]), interleaved=row["interleaved"] == "1")
        op, src, dst, update = row["op"], row["partials_type"], row["out_type"], row["update"] == "1"
        sizes, fields = case(row)
        expected = Estimate(int(row["cycles"]), int(row["flops"]))
        assert function(op, src, dst, **sizes, update=update, tile=tile) == expected, row
        params = {"op": op, "partialsType": src, "outType": dst, "isUpdate": update}
        if file != "continuous":
            params["specialisation"] = row.get("specialisation", "scalar_output_single_input")
        name = "ContinuousReduce" if file == "continuous" else "Reduce"
        assert estimate(name, params, fields, tile) == expected, row


def test_exactly_the_reference_variants_exist():
    expected = {
        (row["op"], row["partials_type"], row["out_type"], row["update"] == "1", row["specialisation"])
        for row in shared_rows("reference/variants.csv")
    }
    assert set(find_vertex("Reduce").variants) == expected
    for op, src, dst, update in itertools.product(Op, REDUCE_TYPES, REDUCE_TYPES, (False, True)):
        for function, sizes, specialisation in (
            (strided_reduce, {"outputs": 4, "partials": 3, "stride": 4}, "strided_reduce"),
            (strided_reduce, {"outputs": 4, "partials": 3, "stride": 4, "outer": 2}, "strided_reduce_outer"),
            (single_reduce, {"partials": 3}, "scalar_output_single_input"),
            (regions_reduce, {"regions": [(2, [4])]}, "default"),
        ):
            if (op, src, dst, update, specialisation) in expected:
                assert function(op, src, dst, **sizes, update=update).cycles > 0
            else:
                with pytest.raises(ValueError, match="has no vertex from"):
                    function(op, src, dst, **sizes, update=update)


def test_literal_values():
    assert strided_reduce("add", "float", "float", outputs=4, partials=1, stride=40) == Estimate(38, 12)
    outer = strided_reduce("max", "half", "half", outputs=8, partials=5, stride=8, outer=3)
    assert outer == Estimate(16 + 2 * (3 + 8 + 3 * (3 + 4)), 3 * 8 * 39)
    assert single_reduce("add", "float", "float", partials=2) == Estimate(20, 1)
    assert continuous_reduce("add", "float", "float", outputs=57, partials=2) == Estimate(758, 57)
    assert regions_reduce("add", "float", "float", regions=[(1, [1]), (6, [6, 768])]) == Estimate(2107, 6)
    assert regions_reduce("all", "bool", "bool", regions=[(2, [4, 6])]) == Estimate(31 + 8 + 44 + 250, 0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: single_reduce("add", "float", "float", partials=0), "partials must be"),
        (lambda: continuous_reduce("add", "int", "int", outputs=1.5, partials=2), "outputs must be"),
        (lambda: regions_reduce("add", "int", "int", regions=[(2, [3])]), "not whole rows"),
        (lambda: single_reduce("max", "half", "float", partials=4), "it has half to half"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_casts_and_fills_agree_with_the_independent_checker():
    checker = shared_checker()
    for n, src in itertools.product(range(1, 130), REDUCE_TYPES):
        assert fill_cycles(src, n) == checker.fill_cycles(src, n)
        assert all(cast_cycles(src, dst, n) == checker.cast_cycles(src, dst, n) for dst in REDUCE_TYPES)


@pytest.mark.parametrize("tile", [Tile(), Tile(4, 256, True)])
@pytest.mark.parametrize("dtype", [DType.HALF, DType.FLOAT, DType.INT, DType.BOOL])
def test_formulas_take_arrays(dtype, tile):
    costs = ReduceCosts(Op.LOGICAL_OR if dtype is DType.BOOL else Op.ADD, dtype, dtype, tile=tile)
    for formula in (
        lambda n: fill_cycles(dtype, n, tile),
        lambda n: cast_cycles(dtype, DType.HALF, n, tile),
        lambda n: costs.strided(n, 5, n),
        lambda n: costs.continuous(3, n),
        lambda n: costs.region(n, 2, 7),
        costs.single,
    ):
        assert formula(np.arange(1, 100)).tolist() == [formula(n) for n in range(1, 100)]
