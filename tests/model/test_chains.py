import itertools
import math

import pytest
from hypothesis import given, settings, strategies as st
from ortools.sat.python import cp_model

from support import shared_rows
from tilereduce.model import (
    Target,
    balanced_reduction,
    best_balanced_chain,
    model_multistage_reduction,
    solve,
)

MK2 = Target()
targets = st.builds(
    Target,
    sync_cycles=st.sampled_from([0, 20, 190]),
    workers=st.sampled_from([1, 6]),
    interleaved=st.booleans(),
    message_cycles=st.sampled_from([0, 0, 22.6, 300]),
)
variants = st.sampled_from(
    [("float", None, "add"), ("half", "half", "add"), ("half", None, "log_add"), ("int", None, "max")]
)


def walk(target, inputs, factors, variant=()):
    """The inputs per tile and the total of each stage."""
    for factor in factors:
        stage = balanced_reduction(target, inputs, factor, *variant)
        yield inputs, stage.total
        inputs = stage.outputs_per_tile


def total(*arguments):
    return sum(cycles for _, cycles in walk(*arguments))


def every_chain(factor, stages):
    return [c for c in itertools.product(range(1, factor + 1), repeat=stages) if math.prod(c) >= factor]


def solver_optimum(target, *arguments):
    m = cp_model.CpModel()
    chain = model_multistage_reduction(m, target, *arguments)
    m.minimize(chain.total)
    solver, status = solve(m)
    assert status == cp_model.OPTIMAL
    return solver.value(chain.total)


def test_reference_chains():
    for row in shared_rows("cases/balanced_chain.csv"):
        sizes = [int(row[key]) for key in ("inputs_per_tile", "reduction_factor", "max_stages")]
        assert solver_optimum(MK2, *sizes) == best_balanced_chain(MK2, *sizes)[1] == int(row["cycles"])


def test_known_chains():
    assert best_balanced_chain(MK2, 4096, 1472, 1) == ((1472,), 22486)
    assert best_balanced_chain(MK2, 4096, 1472, 1000) == ((342, 6), 6896)
    assert best_balanced_chain(MK2, 4096, 1, 0) == ((), 0)
    assert solver_optimum(MK2, 4096, 1, 2) == 0


@settings(max_examples=40)
@given(targets, variants, st.integers(0, 3000), st.integers(1, 9), st.integers(1, 3))
def test_dynamic_program_equals_brute_force(target, variant, inputs, factor, stages):
    least = min(total(target, inputs, chain, variant) for chain in every_chain(factor, stages))
    assert best_balanced_chain(target, inputs, factor, stages, *variant)[1] == least


@settings(max_examples=40)
@given(targets, variants, st.integers(0, 20_000), st.integers(1, 1472), st.integers(1, 4))
def test_dynamic_program_equals_the_solver(target, variant, inputs, factor, stages):
    factors, cycles = best_balanced_chain(target, inputs, factor, stages, *variant)
    assert cycles == solver_optimum(target, inputs, factor, stages, *variant)
    assert cycles == total(target, inputs, factors, variant)
    assert len(factors) <= stages
    assert math.prod(factors) >= factor
    assert all(1 < step <= factor for step in factors)


def test_each_choice_of_factors_is_one_solution_with_idle_stages_anywhere(solutions):
    m = cp_model.CpModel()
    n, f = m.new_int_var(49, 50, "n"), m.new_int_var(1, 4, "f")
    chain = model_multistage_reduction(m, MK2, n, f, max_stages=3)
    watched = [stage.reduction_factor for stage in chain.stages]
    watched += [value for stage in chain.stages for value in (stage.inputs_per_tile, stage.total)]
    expected = [
        (
            inputs,
            factor,
            *steps,
            *itertools.chain(*walk(MK2, inputs, steps)),
            *[total(MK2, inputs, steps)] * 2,
        )
        for inputs in (49, 50)
        for factor in range(1, 5)
        for steps in every_chain(factor, 3)
    ]
    assert solutions(m, n, f, *watched, chain.total, chain.exchange + chain.compute + chain.sync) == expected


@pytest.mark.parametrize(
    ("sizes", "named"), [((-1, 4, 2), "inputs_per_tile"), ((8, 0, 2), "factor"), ((8, 4, 0), "max_stages")]
)
def test_bad_sizes_are_named(sizes, named):
    with pytest.raises(ValueError, match=named):
        best_balanced_chain(MK2, *sizes)
    with pytest.raises(ValueError, match=named):
        model_multistage_reduction(cp_model.CpModel(), MK2, *sizes)
