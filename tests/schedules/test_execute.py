"""Schedules run on data in the real types, against NumPy."""

from random import Random

import numpy as np
import pytest

from tilereduce.planner.replay import batches, execute
from tilereduce.planner.schedules import schedule_from_dict

from .samples import (
    NUMPY,
    checked,
    compute,
    document,
    exchange,
    joint,
    priced,
    random_schedule,
    region,
    two_tiles,
    vertex,
)

INF, NAN = np.inf, np.nan
REFERENCE = {
    "add": lambda x: x.sum(1),
    "square_add": lambda x: (x * x).sum(1),
    "log_add": lambda x: np.logaddexp.reduce(x, 1),
    "mul": lambda x: x.prod(1),
    "max": lambda x: x.max(1, initial=-INF),
    "min": lambda x: x.min(1, initial=INF),
    "logical_and": lambda x: x.all(1),
    "logical_or": lambda x: x.any(1),
}


def run(x, op="add", dtype="float", out=None, old=None, scale=None):
    """Reduces the list `x` with one vertex, and casts the result if `out` is given."""
    finish = {"op": op, "scale": scale, "update": old is not None}
    one = vertex("regions", regions=[region(("sum", 0), 1, ("in", 0, len(x)))], **finish)
    steps = [compute(one if len(x) else vertex("fill", dst=("sum", 0), op=op, outputs=1))]
    steps += [compute(vertex("cast", ("sum", 0), ("out", 0), outputs=1))] * bool(out)
    buffers = {"in": dtype, "sum": dtype, "out": out or dtype}
    output = [[0, "out" if out else "sum", 0, 0, 1]]
    values = document([len(x)], [0], buffers, steps, output, out_dtype=out or dtype, **finish)
    result = execute(schedule_from_dict(values), x, old)
    assert (result.shape, result.dtype) == ((), NUMPY[out or dtype])
    return result


@pytest.mark.parametrize("batch_elements", [1, 1 << 19])
def test_random_schedules_match_numpy(batch_elements, monkeypatch):
    monkeypatch.setattr(batches, "_BATCH_ELEMENTS", batch_elements)
    random, data = Random(batch_elements), np.random.default_rng(1)
    for _ in range(60):
        schedule = schedule_from_dict(random_schedule(random))
        problem = schedule.problem
        if problem.depth == 0 and problem.op in ("max", "min"):
            continue
        pool = {"bool": [0, 1, 1, 1], "unsigned": range(9)}.get(problem.dtype, range(-4, 5))
        x = data.choice([-1, 1, 1, 1, 2] if problem.op == "mul" else pool, problem.shape).astype(float)
        old = data.integers(-5, 5, problem.out_shape) if problem.update else None
        expected, logs = REFERENCE[problem.op](x), problem.op == "log_add"
        if problem.scale is not None:
            expected = expected + problem.scale if logs else expected * problem.scale
        if problem.dtype == "int":
            expected = np.trunc(expected)
        if problem.update:
            expected = np.logaddexp(old, expected) if logs else old + expected
        result = execute(schedule, x, old)
        assert (result.shape, result.dtype) == (problem.out_shape, NUMPY[problem.out_dtype])
        np.testing.assert_allclose(result, expected.astype(result.dtype), rtol=0, atol=0.02 * logs)


def test_a_vertex_accumulates_in_float_and_rounds_when_it_stores():
    assert run([2048, 1, 1], dtype="half") == 2050
    assert run([2048, 1], dtype="half") == 2048
    assert run([60000, 60000], dtype="half") == INF
    assert run([60000, 60000], dtype="half", scale=0.5) == 60000
    assert run([2**24, 1]) == 2**24


@pytest.mark.parametrize(("partials", "total"), [("float", 2050), ("half", 2048)])
def test_half_partials_lose_what_float_partials_keep(partials, total):
    values = two_tiles()
    values["problem"]["partials_type"] = values["buffers"]["part"] = values["buffers"]["both"] = partials
    values["steps"][2] = compute(vertex("strided", ("both", 0), ("sum", 0), outputs=4, partials=2, stride=4))
    x = np.array([2048, 1, 0, 1, 0, 0]).repeat(4).reshape(6, 4)
    assert execute(schedule_from_dict(values), x).tolist() == [total] * 4


@pytest.mark.parametrize(
    ("x", "options", "expected"),
    [
        ([2**31 - 1, 1], {"dtype": "int"}, -(2**31)),
        ([2**16, 3], {"dtype": "int", "op": "square_add"}, 9),
        ([2**16 + 1, 2**16], {"dtype": "int", "op": "mul"}, 2**16),
        ([2**31 - 1], {"dtype": "int", "scale": 2**31 - 1}, 1),
        ([2**24, 1], {"dtype": "int", "scale": -1}, -(2**24) - 1),
        ([-3, -4], {"dtype": "int", "scale": 0.5}, -3),
        ([3, 4], {"dtype": "int", "scale": 0.5, "old": -10}, -7),
        ([1] * 49, {"dtype": "int", "scale": 1 / 49}, 1),
        ([2**32 - 1, 5], {"dtype": "unsigned", "op": "max"}, 2**32 - 1),
        ([1000, 1000], {"op": "log_add"}, np.float32(1000 + np.log(2))),
        ([-1000, -INF], {"op": "log_add", "scale": 1}, -999),
        ([-INF, -INF], {"op": "log_add", "old": -INF}, -INF),
        ([INF, INF, -INF], {"op": "log_add"}, INF),
        ([1, NAN, INF], {"op": "log_add"}, NAN),
        ([1, NAN], {"op": "max"}, NAN),
        ([INF, -INF], {}, NAN),
        ([], {"op": "max", "dtype": "half"}, -INF),
        ([], {"op": "min"}, INF),
        ([], {"op": "max", "dtype": "int"}, -(2**31)),
        ([], {"op": "min", "dtype": "int"}, 2**31 - 1),
        ([], {"op": "max", "dtype": "unsigned"}, 0),
        ([], {"op": "min", "dtype": "unsigned"}, 2**32 - 1),
        ([], {"op": "logical_and", "dtype": "bool"}, True),
        ([], {"op": "logical_or", "dtype": "bool"}, False),
        ([], {"op": "mul"}, 1),
        ([], {"op": "log_add"}, -INF),
        ([-1.5, -1.25], {"out": "int"}, -2),
        ([0.25], {"out": "bool"}, True),
        ([256], {"dtype": "int", "out": "bool"}, True),
        ([-1], {"dtype": "int", "out": "unsigned"}, 2**32 - 1),
        ([2049], {"dtype": "int", "out": "half"}, 2048),
        ([False, True], {"dtype": "bool", "op": "logical_or", "out": "float"}, 1),
        ([10**20, 0], {}, np.float32(1e20)),
    ],
)
def test_edges_of_the_types(x, options, expected):
    np.testing.assert_array_equal(run(x, **options), expected)


def test_an_exchange_reads_before_it_writes_and_a_worker_keeps_its_order():
    def copy(src_at, dst_at, outputs):
        return vertex("cast", ("in", src_at), ("x", dst_at), outputs=outputs)

    steps = [
        compute(copy(0, 0, 3), copy(0, 2, 1), copy(1, 0, 2)),  # b c a
        exchange((0, "x", 2, 0, "x", 0, 1), (0, "x", 0, 0, "x", 1, 2)),
    ]
    values = priced(document([3], [], {"in": "int", "x": "int"}, steps, [[0, "x", 0, 0, 3]]))
    assert checked(values)[0] == values["cycles"]
    assert execute(schedule_from_dict(values), (7, 8, 9)).tolist() == [7, 8, 9]


def test_empty_results_and_results_that_never_move():
    nothing = schedule_from_dict(document([3, 0], [0], {"in": "int"}, [], []))
    assert execute(nothing, np.zeros((3, 0))).shape == (0,)
    ranges, output = [[[2, 4], [0, 2]]], [[0, "in", 0, 2, 4], [0, "in", 2, 0, 2]]
    still = schedule_from_dict(document([2, 1, 2], [1], {"in": "half"}, [], output, ranges))
    x = np.arange(4, dtype=">f2").reshape(2, 1, 2).T
    assert execute(still, x).tolist() == [[0, 2], [1, 3]]


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        ([1, 2.5], {"dtype": "int"}, r"2.5 at index \(1,\), which int cannot hold"),
        ([NAN], {"dtype": "int"}, "int cannot hold"),
        ([2**31], {"dtype": "int"}, "int cannot hold"),
        ([-1], {"dtype": "unsigned", "op": "max"}, "unsigned cannot hold"),
        ([2], {"dtype": "bool", "op": "logical_or"}, "bool cannot hold"),
        ([1e6], {"dtype": "half"}, "half cannot hold"),
        ([1j], {}, "real numbers"),
        (["1"], {}, "real numbers"),
        ([None], {}, "real numbers"),
        ([[1], [1, 2]], {}, "real numbers"),
        ([[1], [2]], {}, r"x has shape \(2, 1\), but the reduction needs \(2,\)"),
        (np.ma.array([1, 2], mask=[0, 1]), {}, "masked"),
        ([1], {"old": [1, 2]}, "old has shape"),
    ],
)
def test_bad_data(x, options, message):
    with pytest.raises(ValueError, match=message):
        run(x, **options)


def test_old_goes_with_update():
    values, x = two_tiles(), np.ones((6, 4))
    with pytest.raises(ValueError, match="does not update"):
        execute(schedule_from_dict(values), x, np.ones(4))
    with pytest.raises(ValueError, match="each member"):
        execute(schedule_from_dict(joint(values)), x)
    values["problem"]["update"] = True
    with pytest.raises(ValueError, match="old is required"):
        execute(schedule_from_dict(values), x)
