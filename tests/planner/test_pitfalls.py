"""Kinds of input on which other reduction libraries have failed."""

import numpy as np
import pytest

from problems import NUMPY, TYPES, Problem, numpy_result, verify
from tilereduce.planner import Constraints, NoPlanError, Reduction, Target, plan
from tilereduce.planner.layout.posing import make_problem

SMALL = Target.preset("mk2", tiles=16)
LAYOUTS = ["linear", "free"]
PAIRS = [(op, dtype) for op, dtypes in TYPES.items() for dtype in dtypes.split()]


def planned(reduction, layout="linear", out_layout="free", target=SMALL):
    problem = Problem(reduction, target, layout, out_layout)
    found = problem.plan()
    verify(found, problem)
    return found


def sample(reduction, low=-4, high=5):
    """Small whole numbers, whose sums are exact in every type."""
    values = np.random.default_rng(1).integers(low, high, reduction.shape)
    return np.asarray(values).astype(NUMPY[reduction.dtype])


def assert_as_numpy(found, x, old=None):
    result = found.run(x, old)
    assert (result.shape, result.dtype) == (found.reduction.out_shape, NUMPY[found.reduction.out_dtype])
    np.testing.assert_allclose(result, numpy_result(found.reduction, x, old), rtol=1e-6)


def identity(op, dtype):
    if op not in ("max", "min"):
        return {"mul": 1, "log_add": -np.inf, "logical_and": True}.get(op, 0)
    if dtype in ("half", "float"):
        return -np.inf if op == "max" else np.inf
    return getattr(np.iinfo(NUMPY[dtype]), "min" if op == "max" else "max")


@pytest.mark.parametrize(("op", "dtype"), PAIRS)
def test_nothing_to_reduce_gives_the_identity(op, dtype):
    reduction = Reduction((3, 0), 1, op, dtype)
    assert planned(reduction).run(sample(reduction)).tolist() == [identity(op, dtype)] * 3


@pytest.mark.parametrize("op", ["add", "square_add", "log_add"])
@pytest.mark.parametrize("out_layout", ["free", "linear", "tile:3"])
def test_nothing_to_reduce_keeps_the_old_values(op, out_layout):
    reduction = Reduction((3, 0), 1, op, "half", scale=2, update=True)
    found = planned(reduction, out_layout=out_layout)
    assert found.run(sample(reduction), np.float16([1, -2, 3])).tolist() == [1, -2, 3]


def test_the_mean_of_nothing_is_refused():
    with pytest.raises(ValueError, match="mean of nothing"):
        Reduction((3, 0), 1, "mean", "float")


@pytest.mark.parametrize("layout", ["linear", "free", "partials", "grid:1,1", []])
@pytest.mark.parametrize("out_layout", ["free", "linear", "tile:1", "consumers", "replicated"])
def test_nothing_to_produce_costs_nothing(layout, out_layout):
    found = planned(Reduction((0, 5), 1, "add", "float"), layout, out_layout)
    assert (found.cycles, found.stages) == (0, ())
    assert found.run(np.zeros((0, 5), np.float32)).shape == (0,)
    assert "no elements" in str(found)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("shape", "axes"), [((6, 1), 1), ((6, 1), ()), ((5, 30), ())])
@pytest.mark.parametrize(
    "more",
    [{}, {"op": "square_add"}, {"scale": 0.5}, {"out_dtype": "half"}, {"op": "max", "out_dtype": "int"}],
    ids=str,
)
def test_nothing_to_combine_is_still_squared_scaled_and_converted(shape, axes, more, layout):
    reduction = Reduction(shape, axes, dtype="float", **more)
    assert_as_numpy(planned(reduction, layout), sample(reduction))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("shape", "axes"), [((), ()), ((), None), (161, 0), (161, ()), (1, 0)])
def test_rank_0_and_1(shape, axes, layout):
    reduction = Reduction(shape, axes, "square_add", "float")
    assert_as_numpy(planned(reduction, layout), sample(reduction, 2, 6))


def test_axes_count_from_the_end():
    x = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    assert planned(Reduction(x.shape, (-1, 0), "add", x.dtype)).run(x).tolist() == [60, 92, 124]


@pytest.mark.parametrize(
    ("axes", "message"),
    [
        ((1, 1), "axis 1 is repeated"),
        ((2, -1), "axis -1 is repeated"),
        (3, "axis 3 does not"),
        (-4, "axis -4 does not"),
    ],
)
def test_a_repeated_or_missing_axis_is_named(axes, message):
    with pytest.raises(ValueError, match=message):
        Reduction((2, 3, 4), axes, "add", "float")


@pytest.mark.parametrize("out_layout", ["free", "tile:0"])
@pytest.mark.parametrize(("shape", "axis"), [((101, 2), 0), ((101, 3), 0), ((101, 5), 0), ((4, 100), 1)])
@pytest.mark.parametrize(("op", "dtype"), [("add", "half"), ("logical_or", "bool")])
def test_outputs_smaller_than_a_word(op, dtype, shape, axis, out_layout):
    """The checkers refuse a word that two workers write."""
    reduction = Reduction(shape, axis, op, dtype)
    x = sample(reduction) if dtype == "half" else np.random.default_rng(3).random(shape) < 0.006
    assert_as_numpy(planned(reduction, out_layout=out_layout), x)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("shape", "axes"), [((1, 4, 4), 1), ((1, 4, 4), 2), ((1, 4, 4), None), ((37, 7), 0)])
@pytest.mark.parametrize("dtype", ["half", "float", "int"])
def test_padding_stays_out_of_a_negative_maximum(dtype, shape, axes, layout):
    reduction = Reduction(shape, axes, "max", dtype)
    assert_as_numpy(planned(reduction, layout), sample(reduction, -90, -1))


@pytest.mark.parametrize(("op", "axes"), [("min", (0, 2)), ("mul", (1, 3))])
def test_padding_stays_out_of_a_minimum_and_a_product(op, axes):
    reduction = Reduction((1000, 256, 1, 2), axes, op, "float")
    x = sample(reduction, 1, 9000) if op == "min" else 2 * sample(reduction, 0, 2) - 1
    assert_as_numpy(plan(reduction, Target(tiles=64)), x)


@pytest.mark.parametrize(
    ("shape", "op", "value", "expected"),
    [((1, 4096), "add", 1, [4096]), ((2, 10000), "mean", 32752, [32752] * 2)],
)
def test_half_is_accumulated_in_float_unless_asked_and_then_with_a_warning(shape, op, value, expected):
    found = plan(Reduction(shape, 1, op, "half"))
    assert found.run(np.full(shape, value, np.float16)).tolist() == expected
    assert found.warnings == ()
    risky = plan(Reduction(shape, 1, op, "half", partials_type="half"))
    assert "half partials can lose the result" in risky.warnings[0]
    assert risky.precision.error_bound > found.precision.error_bound


@pytest.mark.parametrize("partials", ["half", "float"])
@pytest.mark.parametrize("op", ["add", "square_add", "mean"])
def test_the_error_is_within_the_reported_bound(op, partials):
    reduction = Reduction((700, 6), 0, op, "half", "float", partials)
    found, x = plan(reduction, SMALL), np.random.default_rng(0).uniform(0.5, 2, (700, 6)).astype(np.float16)
    error = np.abs(found.run(x) / numpy_result(reduction, x) - 1).max()
    assert error <= found.precision.error_bound < (0.01 if partials == "half" else 1e-4)


def test_no_exchange_that_saves_nothing():
    reduction, target = Reduction((4, 16), 0, "add", "float"), Target(tiles=4)
    for layout in ("free", "grid:4,4"):
        assert not any(stage.exchange for stage in planned(reduction, layout, target=target).stages)
    for layout in ("linear", "partials"):
        found = planned(reduction, layout, target=target)
        assert sum(stage.exchange > 0 for stage in found.stages) == 1
        assert len({tile for tile, *_ in found.schedule().to_dict()["output"]}) > 1


def test_a_long_axis_with_few_outputs_is_split_over_tiles():
    reduction = Reduction((32, 1, 8192), 2, "add", "float")
    found = plan(reduction, layout="free")
    assert found.stages[0].tiles > 32
    assert found.stages[0].inputs_per_tile < 8192
    assert (
        found.cycles < plan(reduction, layout="grid:1,1,8192", constraints=Constraints(max_stages=0)).cycles
    )


def test_the_planner_works_on_boxes_and_not_on_elements():
    for length in (100_000, 10_000_000):
        reduction = Reduction((2, length), 1, "add", "half")
        assert len(make_problem(reduction, Target(), "linear", "free", Constraints()).layout.boxes) <= 1473
        vertices = [
            count for stage in plan(reduction).stages for kinds in stage.vertices for count in kinds.values()
        ]
        assert sum(vertices) < 1472 * 6 * 4


@pytest.mark.parametrize("layout", ["linear", "free", "partials"])
def test_input_larger_than_the_chip(layout):
    with pytest.raises(NoPlanError, match=r"2,147,483,648 bytes.* 940,572,672.* 3,361 tiles") as caught:
        plan(Reduction((2, 1, 16384, 16384), 0, "add", "float"), layout=layout)
    assert caught.value.nearest == {"tiles": 3361}


def test_a_layout_that_cannot_hold_the_input_names_one_that_can():
    reduction = Reduction((4, 512, 768), 0, "add", "half")
    with pytest.raises(NoPlanError, match=r"786,432 bytes on tile 0.*layout linear would fit"):
        plan(reduction, layout="partials")
    assert plan(reduction, layout="linear").peak_bytes <= 638_976


@pytest.mark.parametrize("op", ["topk", "median", "cumsum"])
def test_other_operations_are_refused_by_name(op):
    with pytest.raises(ValueError, match=f"'{op}'.*add, square_add, log_add, mul, max, min, logical_and"):
        Reduction((4, 4), 0, op, "float")


def test_an_input_that_fills_nine_tenths_of_each_tile():
    reduction, target = Reduction((32, 450), 0, "add", "float"), Target(tiles=4, bytes_per_tile=16_000)
    tight, roomy = planned(reduction, target=target), plan(reduction, Target(tiles=4))
    assert tight.peak_bytes <= 16_000 < roomy.peak_bytes
    assert tight.cycles > roomy.cycles
    assert_as_numpy(tight, sample(reduction))


def test_a_result_larger_than_what_the_input_leaves_names_the_memory():
    reduction, target = Reduction((2, 90), 0, "add", "float"), Target(tiles=2, bytes_per_tile=400)
    with pytest.raises(NoPlanError, match="bytes_per_tile 400") as caught:
        plan(reduction, target, "partials")
    assert plan(reduction, target.replace(**caught.value.nearest), "partials").peak_bytes > 400
