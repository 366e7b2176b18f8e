import math

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from ortools.sat.python import cp_model

from support import shared_rows
from tilereduce.exchange import plain_exchange
from tilereduce.model import Target, balanced_reduction, model_balanced_intertile_reduction, solve
from tilereduce.vertices.operations import TYPE_PAIRS

MK2 = Target()
FIGURES = ("exchange", "compute", "cycles", "sync", "total", "outputs_per_tile")

targets = st.builds(
    Target,
    workers=st.sampled_from([1, 4, 6]),
    data_path_bits=st.sampled_from([32, 64, 128, 512]),
    interleaved=st.booleans(),
    exchange_bytes_per_cycle=st.sampled_from([4, 8, 2.7, 0.25]),
    sync_cycles=st.sampled_from([0, 190]),
    message_cycles=st.sampled_from([0, 0, 22.6]),
)
variants = st.sampled_from(
    [
        {"input_type": dst, "partials_type": src, "op": op, "update": update}
        for op, pairs in TYPE_PAIRS.items()
        for src, dst in pairs
        for update in (False, True)
    ]
)


def figures(stage):
    return tuple(getattr(stage, name) for name in FIGURES)


def reference_cases():
    for row in shared_rows("reference/balanced.csv"):
        fields = ("workers", "data_path_bits", "exchange_bytes_per_cycle", "interleaved")
        target = Target(**{field: int(row[field]) for field in fields})
        sizes = int(row["inputs_per_tile"]), int(row["reduction_factor"])
        variant = row["input_type"], row["partials_type"], row["op"], row["update"] == "1"
        yield target, sizes, variant, tuple(int(row[name]) for name in FIGURES[:3])


def test_reference_vectors():
    for target, sizes, variant, expected in reference_cases():
        assert figures(balanced_reduction(target, *sizes, *variant))[:3] == expected


def test_reference_vectors_through_the_solver():
    cases = list(reference_cases())
    for start in range(0, len(cases), 50):
        m, stages, batch = cp_model.CpModel(), [], cases[start : start + 50]
        for target, sizes, variant, _ in batch:
            n, f = m.new_int_var(0, 200_000, "n"), m.new_int_var(1, 1472, "f")
            m.add(n == sizes[0])
            m.add(f == sizes[1])
            stages.append(model_balanced_intertile_reduction(m, target, n, f, *variant))
        m.maximize(sum(stage.cycles for stage in stages))
        solver, status = solve(m)
        assert status == cp_model.OPTIMAL
        assert [tuple(map(solver.value, figures(s)[:3])) for s in stages] == [case[-1] for case in batch]


@pytest.mark.parametrize(
    ("sizes", "variant", "expected"),
    [
        ((4096, 64), {}, (4096, 2760, 6856, 190, 7046, 64)),
        ((1, 7), {"input_type": "bool", "op": "all"}, (2, 180, 182, 190, 372, 1)),
        ((96, 4), {"input_type": "fp16"}, (48, 264, 312, 190, 502, 24)),
        ((np.int64(96), 1), {}, (0, 0, 0, 0, 0, 96)),
        ((0, 5), {}, (0, 96, 96, 190, 286, 0)),
    ],
)
def test_known_values_plainly_and_as_constants(solutions, sizes, variant, expected):
    assert figures(balanced_reduction(MK2, *sizes, **variant)) == expected
    m = cp_model.CpModel()
    assert solutions(m, *figures(model_balanced_intertile_reduction(m, MK2, *sizes, **variant))) == [expected]


@settings(max_examples=40)
@given(
    targets,
    variants,
    st.sets(st.integers(0, 70) | st.integers(0, 1 << 31), min_size=1, max_size=6),
    st.sets(st.integers(1, 9) | st.integers(1, 1472), min_size=1, max_size=4),
)
def test_each_assignment_has_exactly_one_solution(solutions, target, variant, inputs, factors):
    m = cp_model.CpModel()
    n = m.new_int_var_from_domain(cp_model.Domain.from_values([-3, *inputs]), "n")
    f = m.new_int_var_from_domain(cp_model.Domain.from_values([-1, 0, *factors]), "f")
    stage = model_balanced_intertile_reduction(m, target, n, f, **variant)
    expected = [
        (a, b, *figures(balanced_reduction(target, a, b, **variant))) for a in inputs for b in factors
    ]
    assert solutions(m, n, f, *figures(stage)) == sorted(expected)


@pytest.mark.parametrize("best", [min, max])
def test_optimum_equals_brute_force(best):
    m = cp_model.CpModel()
    n, f = m.new_int_var(900, 1000, "n"), m.new_int_var(2, 64, "f")
    stage = model_balanced_intertile_reduction(m, MK2, n, f, "half", "half")
    (m.minimize if best is min else m.maximize)(stage.total)
    totals = [
        balanced_reduction(MK2, a, b, "half", "half").total for a in range(900, 1001) for b in range(2, 65)
    ]
    assert solve(m)[0].value(stage.total) == best(totals)


def test_sizes_may_be_expressions(solutions):
    m = cp_model.CpModel()
    x, y = m.new_int_var(0, 3, "x"), m.new_bool_var("y")
    stage = model_balanced_intertile_reduction(m, MK2, 100 - 7 * x + y, 3 * ~y + 1, name="grads")
    expected = [
        (a, b, balanced_reduction(MK2, 100 - 7 * a + b, 4 - 3 * b).total) for a in range(4) for b in range(2)
    ]
    assert solutions(m, x, y, stage.total) == expected
    assert stage.total.name == "grads.total"


@pytest.mark.parametrize(
    "estimator",
    [
        lambda size: 3 * size + 50,
        lambda size: 50 + size // 8,
        lambda size: max(90, math.ceil(size / 3)),
        lambda size: 7 if size == 400 else size,
        lambda size: plain_exchange(size, 8),
        lambda size: 5,
    ],
)
def test_exchange_estimator_of_the_caller(solutions, estimator):
    m = cp_model.CpModel()
    f = m.new_int_var(1, 30, "f")
    stage = model_balanced_intertile_reduction(m, MK2, 100, f, exchange=estimator)
    expected = [(1, 0)] + [(k, estimator(4 * k * math.ceil(100 / k))) for k in range(2, 31)]
    assert solutions(m, f, stage.exchange) == expected


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ((-1, 2), "inputs_per_tile"),
        ((1 << 50, 2), "inputs_per_tile.*limit"),
        ((8, 0), "reduction_factor"),
        ((8, 2.5), "reduction_factor"),
        ((8, 2, "double"), "double"),
        ((8, 2, "int", "float"), "float to int"),
        ((8, 2, "bool", None, "add"), "bool"),
        ((8, 2, "float", None, "median"), "median"),
    ],
)
def test_bad_arguments_are_named(arguments, named):
    with pytest.raises(ValueError, match=named):
        balanced_reduction(MK2, *arguments)
    with pytest.raises(ValueError, match=named):
        model_balanced_intertile_reduction(cp_model.CpModel(), MK2, *arguments)


def test_bad_variables_are_named():
    m = cp_model.CpModel()
    wide = m.new_int_var(1, 1 << 40, "wide")
    for sizes, named in [
        ((8, m.new_int_var(-5, 0, "f")), "reduction_factor"),
        ((0.5 * wide, 2), "whole coefficients"),
        ((wide, wide), "limit"),
    ]:
        with pytest.raises(ValueError, match=named):
            model_balanced_intertile_reduction(m, MK2, *sizes)
