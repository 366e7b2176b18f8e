import itertools
import math
import random

import pytest
from hypothesis import given, settings, strategies as st
from ortools.sat.python import cp_model

from tilereduce.model import call, model_ceil_div, model_product, model_split, solve
from tilereduce.vertices import strided_reduce

NOISE = random.Random(1).choices(range(1000), k=30_000)


def variable(m, values):
    return m.new_int_var_from_domain(cp_model.Domain.from_values(list(values)), "")


@pytest.mark.parametrize(
    "values", [range(-5, 200), range(8, 1200, 8), [0, *range(50, 120), *range(130, 200)], [3, 9, 27], [4]]
)
@pytest.mark.parametrize(
    "estimator",
    [
        lambda n: 7,
        lambda n: 5000 - 3 * n,
        lambda n: 90 if n < 9 else 20 + n // 6 + 5 * (n % 3),
        lambda n: n.bit_length(),
        lambda n: NOISE[n],
        lambda n: None if 60 < n < 70 or n == 4 else n // 2,
    ],
)
def test_one_variable_gives_the_estimate_and_nothing_else(solutions, values, estimator):
    m = cp_model.CpModel()
    n = variable(m, values)
    expected = [(k, estimator(k)) for k in values if k >= 0 and estimator(k) is not None]
    assert solutions(m, n, call(m, estimator, n)) == expected


def test_variables_constants_and_expressions_mix(solutions):
    def estimator(outputs, partials, stride, outer):
        return strided_reduce(
            "add", "half", "float", outputs=outputs, partials=partials, stride=stride, outer=outer
        )

    m = cp_model.CpModel()
    x, y = m.new_int_var(1, 6, "x"), m.new_int_var(1, 3, "y")
    expected = [(a, b, estimator(a, a + b, 2 * a + 1, 5).cycles) for a in range(1, 7) for b in range(1, 4)]
    assert solutions(m, x, y, call(m, estimator, x, x + y, 2 * x + 1, 5)) == expected


def test_a_wide_repeating_estimate_makes_a_small_model():
    def estimator(n):
        return 50 if n < 20 else 30 + 2 * math.ceil(n / 24) + 9 * (n % 4 > 0)

    m = cp_model.CpModel()
    n = m.new_int_var(0, 100_000, "n")
    m.add(call(m, estimator, n) <= 5000)
    m.maximize(n)
    assert len(m.proto.variables) < 150
    assert solve(m)[0].value(n) == max(k for k in range(100_001) if estimator(k) <= 5000)


def test_too_many_combinations_are_refused_before_any_is_evaluated():
    m = cp_model.CpModel()
    with pytest.raises(ValueError, match="copy has 4,000,000 combinations"):
        call(m, pytest.fail, m.new_int_var(1, 2000, ""), m.new_int_var(1, 2000, ""), name="copy")


def test_too_many_rows_are_refused():
    m = cp_model.CpModel()
    with pytest.raises(ValueError, match="30,000 rows"):
        call(m, NOISE.__getitem__, m.new_int_var(0, len(NOISE) - 1, ""))


@pytest.mark.parametrize("result", [2.5, -1, "3", 1 << 60])
def test_bad_results_name_the_sizes(result):
    m = cp_model.CpModel()
    with pytest.raises(ValueError, match=r"sizes \[3, 8\]"):
        call(m, lambda a, b: result, m.new_int_var(3, 4, ""), 8)


@settings(max_examples=30)
@given(st.integers(1, 500), st.integers(1, 600))
def test_split_offers_the_fewest_parts_for_each_largest_part(solutions, size, max_parts):
    fewest = {math.ceil(size / parts): parts for parts in range(max_parts, 0, -1)}
    m = cp_model.CpModel()
    assert solutions(m, *model_split(m, size, max_parts)) == sorted((p, n) for n, p in fewest.items())


def test_ceil_div(solutions):
    m = cp_model.CpModel()
    a, b = m.new_int_var(-2, 12, "a"), m.new_int_var(-1, 5, "b")
    expected = [(x, y, math.ceil(x / y)) for x in range(13) for y in range(1, 6)]
    assert solutions(m, a, b, model_ceil_div(m, a, b)) == expected


@pytest.mark.parametrize("at_most", [None, 20, 0])
@pytest.mark.parametrize("last", [range(3), range(2, 4)])
def test_product(solutions, at_most, last):
    m, ranges = cp_model.CpModel(), [range(1, 6), range(1, 6), last]
    factors = [variable(m, values) for values in ranges]
    rows = [(*row, 2 * math.prod(row)) for row in itertools.product(*ranges)]
    expected = [row for row in rows if at_most is None or row[-1] <= at_most]
    assert solutions(m, *factors, model_product(m, 2, *factors, at_most=at_most)) == expected
