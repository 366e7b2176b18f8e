"""Every method, run in the real types, against NumPy in float64."""

import json

import numpy as np
import pytest

from composites.cases import OPS, methods, numpy_answer
from tilereduce.planner import Reduction, Target, load_plan, plan
from tilereduce.planner.problem.composite_ops import accuracy_lost

THREE = Target(tiles=3)
TYPES = {"half": np.float16, "float": np.float32}


@pytest.fixture
def planned(tmp_path):
    """A method's plan in which every reduction takes one exchange. Loading that is quicker than a search."""

    def load(reduction, method, layout="linear:min_elements_per_tile=1"):
        count = {"two-rounds": 2, "two-pass": 2, "online": 0, "local-moments": 0}.get(method, 1)
        stages = {"chains": [[{"factor": 99, "width": 999, "ending": "direct"}]]}
        document = {
            "format": "tilereduce-plan",
            "version": 3,
            "problem": reduction.to_dict() | {"fast_math": bool(accuracy_lost(method))},
            "target": THREE.to_dict(),
            "layout": layout,
            "decisions": {"method": method, "reductions": [stages] * count * ("+" not in method)},
        }
        (path := tmp_path / "plan.json").write_text(json.dumps(document))
        return load_plan(path)

    return load


def samples(shape):
    rng = np.random.default_rng(0)
    noise = rng.normal(size=shape)
    spikes = 200 * (noise == noise.max(axis=-1, keepdims=True))
    yield from {"normal": noise, "off centre": 20 + noise / 2, "wide": 200 * noise}.items()
    yield from {"spiked": noise + spikes, "spiked down": noise - spikes}.items()
    yield from ((f"flat at {level}", 0 * noise + level) for level in (0, 21.7, -333))


def assert_close(found, x, name="", floor=0.0):
    """Half keeps three digits. Float keeps seven, of which off-centre data costs two."""
    reduction = found.reduction
    x, kind = x.astype(TYPES[reduction.dtype]), TYPES[reduction.out_dtype]
    got, want = found.run(x), numpy_answer(reduction, x)
    share = 0.01 if kind is np.float16 or reduction.fast_math else 1e-4
    largest, finite = float(np.finfo(kind).max), np.abs(want[np.isfinite(want)]).max()
    assert (got.dtype, got.shape) == (kind, want.shape)
    got, want = (np.clip(values.astype(float), -largest, largest) for values in (got, want))
    np.testing.assert_allclose(got, want, share, share * finite + 1e-7 + floor, err_msg=name)


@pytest.mark.parametrize(
    ("op", "method", "dtype"),
    [(op, method, "half") for op in OPS for method in methods(op)]
    + [(op, methods(op)[0], "float") for op in OPS],
)
def test_a_method_is_right_on_hard_data(op, method, dtype, planned):
    found = planned(Reduction((4, 70), 1, op, dtype), method)
    for name, x in samples((4, 70)):
        floor, level = 0, abs(x).max()
        if name.startswith("flat"):  # the answer is 0, so the last bits of a float mean are all that is left
            squares = level**2 * (1e-6 if "one-pass" in method else 1e-12)
            floor = {"variance": squares, "layer_norm": (dtype == "float") * level * 1e-4}.get(op, 0)
        assert_close(found, x, name, floor)


@pytest.mark.parametrize("depth", [1, 2, 3])
@pytest.mark.parametrize("op", ["softmax", "layer_norm", "rms_norm", "variance"])
def test_short_rows_in_half(op, depth):
    found = plan(Reduction((60, depth), 1, op, "half"), THREE, f"grid:20,{depth}")
    for name, x in samples((60, depth)):
        assert_close(found, x, name, floor=0.02 * (name.startswith("flat") and op == "layer_norm"))


@pytest.mark.parametrize(
    ("op", "dtype"), [("softmax", "half"), ("softmax", "float"), ("log_softmax", "half")]
)
@pytest.mark.parametrize("method", methods("softmax"))
def test_masked_entries_get_no_weight(method, op, dtype, planned):
    found = planned(Reduction((3, 48), 1, op, dtype), method, "grid:3,16")
    x = np.random.default_rng(1).normal(size=(3, 48))
    x[0, :16] = x[1, 1:] = x[2, ::2] = -np.inf  # one tile's whole part, all but one, and every other one
    assert_close(found, x)
    assert (found.run(x.astype(TYPES[dtype]))[np.isinf(x)] == (0 if op == "softmax" else -np.inf)).all()


@pytest.mark.parametrize(("op", "method"), [("layer_norm", "one-pass"), ("rms_norm", "squares")])
def test_an_epsilon_whose_inverse_root_overflows_half(op, method, planned):
    found = planned(Reduction((2, 64), 1, op, "half", epsilon=1e-12), method)
    tiny = np.random.default_rng(2).integers(-60, 60, (2, 64)) * 2.0**-23
    assert_close(found, 0 * tiny)
    assert_close(found, tiny)


def test_one_pass_never_gives_a_negative_variance(planned):
    found = planned(Reduction((200, 37), 1, "variance", "half", "float"), "one-pass")
    levels = np.random.default_rng(3).uniform(10, 1000, (200, 1))
    assert (found.run(np.tile(levels, 37).astype(np.float16)) >= 0).all()


def test_a_half_softmax_whose_sum_overflows_half(planned):
    assert_close(planned(Reduction(70_000, 0, "log_softmax", "half"), "two-rounds"), np.zeros(70_000))


@pytest.mark.parametrize("op", ["softmax", "layer_norm", "rms_norm"])
def test_a_float_result_has_the_digits_of_float(op, planned):
    found = planned(Reduction((4, 70), 1, op, "half", "float"), methods(op)[0])
    x = np.random.default_rng(4).normal(size=(4, 70)).astype(np.float16)
    np.testing.assert_allclose(found.run(x), numpy_answer(found.reduction, x), 1e-5, 1e-6)
