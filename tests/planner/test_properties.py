"""What holds for every problem."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given, settings, strategies as st

from problems import NUMPY, numpy_result, random_constraints, random_problem, verify
from tilereduce.planner import Constraints, NoPlanError, Plan, compare, load_plan

randoms = st.randoms(use_true_random=True)


def cycles_or_infinity(problem, constraints):
    try:
        return problem.plan(constraints=constraints).cycles
    except NoPlanError:
        return float("inf")


def loosened(rng, constraints, tiles):
    values = constraints.given()
    name = rng.choice(list(values))
    if name == "pins" or rng.random() < 0.3:
        del values[name]
    elif name == "use_tiles":
        values[name] = [*values[name], *rng.sample(range(tiles), rng.randint(1, tiles))]
    else:
        values[name] = np.asarray(np.add(values[name], 1) * rng.choice([1, 2])).tolist()
    return Constraints(**values)


@pytest.mark.parametrize("linked", [False, True])
@settings(max_examples=70)
@given(randoms)
def test_every_schedule_is_legal_right_and_the_one_asked_for(linked, rng):
    problem = random_problem(rng, linked=linked)
    verify(problem.plan(), problem)


@settings(max_examples=25)
@given(randoms)
def test_no_strategy_beats_best_and_nothing_beats_the_bound(rng):
    problem = random_problem(rng, most=3000, linked=rng.random() < 0.3)
    best, *others = compare(problem.reduction, problem.target, problem.layout, problem.out_layout)
    for other in others:
        assert isinstance(other, Plan), other.error
        verify(other, problem)
        assert best.lower_bound <= best.cycles <= other.cycles


@settings(max_examples=25)
@given(randoms)
def test_constraints_hold_and_loosening_one_never_costs(rng):
    problem = random_problem(rng, most=1500)
    free = problem.plan()
    constraints = random_constraints(rng, free)
    try:
        found = problem.plan(constraints=constraints)
    except NoPlanError as error:
        assert error.nearest.keys() <= set(error.conflict) <= constraints.given().keys()
        for name, value in error.nearest.items():
            nearest = Constraints(**constraints.given() | {name: value})
            verify(problem.plan(constraints=nearest), problem, nearest)
        return
    verify(found, problem, constraints)
    looser = loosened(rng, constraints, problem.target.tiles)
    assert free.cycles <= cycles_or_infinity(problem, looser) <= found.cycles


@settings(max_examples=80)
@given(randoms)
def test_run_gives_numpys_result_within_the_error_bound(rng):
    problem = random_problem(rng)
    reduction, data = problem.reduction, np.random.default_rng(rng.getrandbits(32))
    exact_scale = reduction.dtype.floating or reduction.scale != 0.5
    assume(reduction.elements and reduction.out_dtype is reduction.dtype and exact_scale)
    dtype = NUMPY[reduction.dtype]
    if reduction.dtype.floating:
        x = np.exp(data.uniform(-1, 1, reduction.shape) / max(1, reduction.depth * (reduction.op == "mul")))
    else:
        x = data.integers(0, 2 if dtype is np.bool_ else 5, reduction.shape)
    x, old = np.asarray(x).astype(dtype), np.ones(reduction.out_shape, dtype) if reduction.update else None
    found, expected = problem.plan(), numpy_result(reduction, x, old)
    result = found.run(x, old)
    assert (result.dtype, result.shape) == (dtype, reduction.out_shape)
    if reduction.dtype.floating:
        size = np.maximum(np.abs(expected), 3 if reduction.op == "log_add" else 0)
        assert (np.abs(result - expected) <= found.precision.error_bound * size).all()
    else:
        np.testing.assert_array_equal(result, np.asarray(expected).astype(np.int64).astype(dtype))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("plans")


@settings(max_examples=30)
@given(rng=randoms)
def test_a_saved_plan_comes_back_whole_and_counts_on_another_target(rng, folder):
    problem = random_problem(rng)
    found = problem.plan()
    found.save(folder / "plan.json")
    again = load_plan(folder / "plan.json")
    assert again.to_dict() == found.to_dict()
    assert again.schedule().to_dict() == found.schedule().to_dict()
    assert pickle.loads(pickle.dumps(found)).to_dict() == found.to_dict()
    other = problem.target.replace(sync_cycles=500, workers=3)
    verify(load_plan(folder / "plan.json", other), replace(problem, target=other))
