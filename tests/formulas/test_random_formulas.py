"""Random formulas on small targets, against NumPy and both checkers."""

import random

import numpy as np
import pytest
from formulas.random_cases import Case, random_case, verify
from hypothesis import given, settings, strategies

from tilereduce.planner import Constraints, NoPlanError, Target, load_plan

SEEDS = strategies.integers(0, 1 << 32)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(SEEDS)
def test_a_formula_has_a_legal_plan_that_computes_what_numpy_does(seed):
    case = random_case(random.Random(seed))
    verify(case.plan(), case)


@settings(max_examples=6, derandomize=True, deadline=None)
@given(SEEDS)
def test_a_saved_plan_comes_back_with_the_same_schedule(tmp_path_factory, seed):
    found = random_case(random.Random(seed)).plan()
    found.save(path := tmp_path_factory.mktemp("plans") / "plan.json")
    assert load_plan(path).schedule().to_dict() == found.schedule().to_dict()


@settings(max_examples=5, derandomize=True, deadline=None)
@given(SEEDS)
def test_a_plan_in_less_memory_is_still_right(seed):
    case = random_case(random.Random(seed))
    limit = case.plan().temp_bytes * 3 // 4
    try:
        found = case.plan(constraints=Constraints(max_temp_bytes=limit))
    except NoPlanError as error:
        assert "max_temp_bytes" in str(error)
    else:
        assert found.temp_bytes <= limit
        verify(found, case)


@pytest.mark.parametrize("out_layout", ["free", "tile:1"])
@pytest.mark.parametrize(
    "text",
    [
        "a = x * 1; b = x.reshape(-1)",
        "a = x * 2; b = x * 2; c = (x * 2).reshape(7, 5)",
        "a = x.sum(1); b = x.sum(1, keepdims=True)",
        "a = x.argmax(1); b = x.argmax(1)",
        "a = abs(x).reshape(5, 7, 1).max(2); b = abs(x)",
    ],
)
def test_equal_results_each_get_memory_of_their_own(text, out_layout):
    layout = {"x": "linear:min_elements_per_tile=1"}
    case = Case(
        text, {"x": ((5, 7), "half")}, Target(tiles=3), layout, {"a": out_layout, "b": out_layout}, False
    )
    verify(case.plan(), case)


def test_a_tensor_that_is_summed_twice_is_counted_as_its_schedule_is():
    target = Target(tiles=8, workers=1, launch_cycles=0, exchange_bytes_per_cycle=64, sync_cycles=0)
    case = Case("y = x.sum() + x.reshape(2, -1).sum()", {"x": ((1, 64), "float")}, target, {}, {}, False)
    verify(case.plan(), case)


def test_a_gain_that_is_also_the_bias_does_not_overflow_on_the_way():
    text = "y = x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-5) * g + g"
    case = Case(text, {"x": ((4, 64), "half"), "g": ((64,), "half")}, Target(tiles=1), {}, {}, False)
    x = np.ones((4, 64), np.float16)
    x[:, 0] = -2
    result = case.plan().run(x=x, g=np.full(64, 40_000, np.float16))["y"]
    np.testing.assert_allclose(result[:, 0], 40_000 * (1 - 2 / np.sqrt(67 / 64)), rtol=0.01)
