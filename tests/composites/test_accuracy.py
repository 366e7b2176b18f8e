"""Default plans are as good as float: `run` against float64, on data that breaks the quick methods."""

import functools

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from composites.cases import OPS, numpy_answer
from tilereduce.planner import Reduction, Target, plan

LARGEST_HALF = 65_504
LEVELS = st.floats(-LARGEST_HALF, LARGEST_HALF, width=16)
SHAPES = [((2, 768), 1, 1), ((3, 500), 1, 4), ((600, 5), 0, 4), ((40, 9), 1, 2)]


@functools.cache
def planned(op, shape, axis, tiles, **options):
    return plan(Reduction(shape, axis, op, "half", **options), Target(tiles=tiles))


@st.composite
def hard_halves(draw, shape):
    """A level, a few of its neighbours among the halves or some noise, and perhaps some far outliers."""
    rng, level = np.random.default_rng(draw(st.integers(0, 99))), np.float16(draw(LEVELS))
    step = float(np.spacing(np.abs(level) / 2)) * 2 * draw(st.sampled_from([1, 1, 3, 100]))
    share = draw(st.sampled_from([0.004, 0.05, 0.5, 1]))
    x = level + step * rng.integers(-2, 3, shape) * (rng.random(shape) < share)
    x = np.where(rng.random(shape) < draw(st.sampled_from([0, 0, 0.003])), draw(LEVELS), x)
    return np.clip(x, -LARGEST_HALF, LARGEST_HALF).astype(np.float16)


def assert_as_good_as_float(found, x):
    got, want = found.run(x).astype(float), numpy_answer(found.reduction, x)
    got, want = (np.clip(values, -LARGEST_HALF, LARGEST_HALF) for values in (got, want))
    # Halving may round an input under 0.0001 by the least half, which a norm divides by at most √epsilon.
    least = 2.0**-23 / np.sqrt(1e-5) if found.reduction.op == "layer_norm" else 2.0**-24
    np.testing.assert_allclose(got, want, rtol=0.01, atol=0.01 * np.abs(want).max() + least)


@pytest.mark.parametrize("op", OPS)
@settings(max_examples=60)
@given(data=st.data())
def test_a_default_half_plan_agrees_with_float64(op, data):
    shape, axis, tiles = data.draw(st.sampled_from(SHAPES))
    assert_as_good_as_float(planned(op, shape, axis, tiles), data.draw(hard_halves(shape)))


def test_a_nearly_white_image_has_the_right_norm():
    x = np.full((4096, 8), 255, np.float16)
    x[::100] = 254
    assert planned("layer_norm", x.shape, 0, 4).run(x).min() == pytest.approx(-9.94, abs=0.02)


@pytest.mark.parametrize(
    ("op", "values", "first"),
    [
        ("layer_norm", [200, 200.125] * 384, -0.9987),
        ("variance", [2024, 2025] * 384, 0.25),
        ("layer_norm", [-40_000] + [40_000] * 767, -27.7),
        ("variance", [-40_000] + [40_000] * 199_999, 32_000),
    ],
)
@pytest.mark.parametrize("tiles", [1, 12])
def test_flat_rows_and_far_outliers(op, values, first, tiles):
    x = np.array([values], np.float16)
    found = plan(Reduction(x.shape, 1, op, "half"), Target(tiles=tiles, bytes_per_tile=1 << 21))
    assert found.run(x).flat[0] == pytest.approx(first, rel=2e-3)


@pytest.mark.parametrize(("op", "epsilon"), [("layer_norm", 1e-12), ("layer_norm", 0), ("rms_norm", 0)])
def test_the_least_halves_with_hardly_any_epsilon(op, epsilon):
    x = np.zeros((1, 100_000), np.float16)
    x[0, 0] = 2.0**-24
    assert_as_good_as_float(planned(op, x.shape, 1, 4, epsilon=epsilon), x)


def test_many_exponentials_that_underflow_half_still_count():
    x = np.full(2_000_000, -17.5, np.float16)
    x[0] = 0
    assert planned("softmax", x.shape, 0, 64).run(x)[0] == pytest.approx(0.952, abs=1e-3)


@pytest.mark.parametrize("op", ["variance", "layer_norm"])
def test_a_long_constant_row_gives_no_negative_variance(op):
    found = planned(op, (4, 60_001), 1, 8)
    result = found.run(np.tile(np.float16([[40_032], [-65_504], [1999], [0.1]]), 60_001))
    assert np.isfinite(result).all()
    assert op != "variance" or (result >= 0).all()
