"""Random formulas on small targets, against NumPy and both checkers."""

import random

from formulas.random_cases import random_case, verify
from hypothesis import given, settings, strategies

from tilereduce.planner import Constraints, NoPlanError, load_plan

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
