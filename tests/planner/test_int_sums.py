"""An int reduction wraps only if its true result does not fit its type."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from problems import Problem, verify
from tilereduce.planner import Reduction, Target, plan


@settings(max_examples=25)
@given(st.integers(-4_000_000, 4_000_000), st.sampled_from([7, 49, 777, 2048]), st.sampled_from([1, 5]))
def test_a_whole_mean_comes_out_exactly(value, count, tiles):
    found = plan(Reduction((count, 3), 0, "mean", "int"), Target(tiles=tiles))
    assert found.run(np.full((count, 3), value)).tolist() == [value] * 3


def test_any_other_mean_is_truncated():
    found = plan(Reduction((2, 1000), 1, "mean", "int"), Target(tiles=2))
    assert found.run([[10_000] * 999 + [9_999], [-3] * 999 + [0]]).tolist() == [9_999, -2]


@pytest.mark.parametrize(
    ("op", "count", "value", "out_dtype", "result"),
    [
        ("mean", 2048, 2_000_000, "int", 2_000_000),
        ("add", 4, 1_700_000_000, "float", 6.8e9),
        ("square_add", 4, 100_000, "float", 4e10),
        ("mean_square", 64, 40_000, "int", 1_600_000_000),
        ("mul", 4, 1000, "float", 1e12),
        ("mean", 512, 9_000_000, "float", 9e6),
    ],
)
def test_a_sum_that_passes_32_bits_on_its_way(op, count, value, out_dtype, result):
    problem = Problem(Reduction(count, 0, op, "int", out_dtype), Target(tiles=4))
    found = problem.plan()
    verify(found, problem)
    assert found.run(np.full(count, value)) == pytest.approx(result, rel=1e-6)
    assert (found.warnings, found.precision.roundings > 0) == ((), True)


def test_a_plain_int_sum_stays_exact():
    found = plan(Reduction(4, 0, "add", "int"), Target(tiles=1))
    assert found.run([2**30 + 1, -(2**30), 2**24 + 1, 1]) == 2**24 + 3


def test_a_mean_cannot_update_an_int_unless_it_may_wrap():
    with pytest.raises(ValueError, match="use a float result, or int partials"):
        Reduction(8, 0, "mean", "int", update=True)
    asked = Reduction(8, 0, "mean", "int", partials_type="int", update=True)
    assert plan(asked, Target(tiles=1)).run(np.arange(8) * 2, 10) == 17
