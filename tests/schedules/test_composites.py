"""Replay of composites: exact on paper, close in the real types."""

from collections import Counter
from random import Random

import numpy as np
import pytest
from scipy import special

from tilereduce.planner import Reduction
from tilereduce.planner.replay import execute
from tilereduce.planner.schedules import schedule_from_dict
from tilereduce.planner.support.errors import CheckError

from .composite_samples import METHODS, composite
from .samples import NUMPY, changed, checked, mutated, priced, region, verdicts, vertex

EXPECTED = {
    "softmax": lambda x: special.softmax(x, 1),
    "log_softmax": lambda x: special.log_softmax(x, 1),
    "layer_norm": lambda x: (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5),
    "rms_norm": lambda x: x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-5),
    "variance": lambda x: x.var(1),
    "l2_norm": lambda x: np.linalg.norm(x, axis=1),
    "abs_add": lambda x: np.linalg.norm(x, 1, axis=1),
    "abs_max": lambda x: np.linalg.norm(x, np.inf, axis=1),
}


@pytest.mark.parametrize("dtype", ["half", "float"])
@pytest.mark.parametrize("op", METHODS)
def test_each_composite_is_accepted_saved_and_run(op, dtype):
    values = composite(op, dtype)
    assert checked(values)[0] == values["cycles"]
    schedule = schedule_from_dict(values)
    assert schedule.to_dict() == values
    x = np.random.default_rng(1).normal(3, 2, (2, 8)).astype(NUMPY[dtype])
    result = execute(schedule, x)
    assert result.dtype == x.dtype
    np.testing.assert_allclose(result, EXPECTED[op](x.astype(float)), rtol=2e-3, atol=1e-5)


def test_a_masked_softmax():
    x = np.random.default_rng(2).normal(size=(2, 8)).astype(np.float32)
    x[0, :4] = -np.inf
    result = execute(schedule_from_dict(composite("softmax")), x)
    np.testing.assert_allclose(result, special.softmax(x, 1), rtol=1e-5)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (lambda: composite("softmax", shift=False), "not close"),
        (lambda: composite("variance", "half", "half", one_pass=True), "off centre"),
        (lambda: composite("l2_norm", "half", "half"), "wide data"),
        (lambda: composite("abs_add", "float", "half"), "final value"),
        (lambda: changed(composite("rms_norm"), {"problem.epsilon": 2e-5}), "differs from NumPy's"),
        (lambda: changed(composite("softmax"), {"problem.op": "log_softmax"}), "differs from NumPy's"),
        (lambda: changed(composite("softmax"), {"version": 1}), "no such vertex"),
        (lambda: changed(composite("abs_add"), {"buffers.unused": "bool"}), "half and float"),
        (lambda: changed(composite("abs_add", "half"), {"buffers.b1": "int"}), "half and float"),
        (lambda: changed(composite("abs_add"), {"problem.op": "add"}), "only a composite"),
        (lambda: changed(composite("softmax"), {"steps.3.vertices.0.constant": 1}), "not both"),
        (lambda: changed(composite("softmax"), {"steps.3.vertices.0.rows": 0}), "rows must be positive"),
        (lambda: changed(composite("softmax"), {"steps.3.vertices.0.rows": 65536}), "16-bit"),
        (lambda: changed(composite("softmax"), {"steps.3.vertices.0.op": "divide"}), "cannot do divide"),
    ],
)
def test_careless_methods_are_refused(values, cause):
    with pytest.raises(CheckError, match=cause):
        checked(values())


@pytest.mark.parametrize(("op", "step"), [("softmax", 0), ("log_softmax", 0), ("abs_max", 1)])
@pytest.mark.parametrize(("width", "missed"), [(4, 2), (600, 1), (600, 598)])
def test_a_maximum_that_misses_one_element(op, step, width, missed):
    """Short rows get the spike in every place, and long ones where the fewest paths start."""
    values = composite(op, width=width)
    old = values["steps"][step]["vertices"][1]
    src, dst = old["src"][0], old["dst"][0]
    values["target"]["strict"] = False

    def leaving_out(count):
        slices = (src, width, missed), (src, width + missed + count, width - missed - count)
        regions = [region((dst, 0), 1, (src, 0, width)), region((dst, 1), 1, *slices)]
        return priced(
            changed(
                values, {f"steps.{step}.vertices.1": vertex("regions", tile=1, op="max", regions=regions)}
            )
        )

    checked(leaving_out(0))
    with pytest.raises(CheckError, match=r"maximum miss|differs from|wide data"):
        checked(leaving_out(1))


def test_mutants_get_the_other_checkers_verdict():
    random, outcomes = Random(3), Counter()
    for op in METHODS:
        values = composite(op, random.choice(["half", "float"]), fast_math=random.random() < 0.3)
        for _ in range(10):
            ours, theirs = verdicts(mutant := mutated(values, random))
            assert ours == theirs, mutant
            outcomes[ours is None] += 1
    assert min(outcomes[True], outcomes[False]) > 10


def test_the_reduction_of_a_composite():
    norm = Reduction((8, 128), -1, "LayerNorm", "half")
    assert (norm.op, norm.epsilon, norm.out_shape, norm.reduced_shape) == ("layer_norm", 1e-5, (8, 128), (8,))
    assert Reduction(**norm.to_dict()) == norm
    assert Reduction((8, 128), -1, "variance", "half").out_shape == (8,)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"dtype": "int"}, "cannot take int"),
        ({"out_dtype": "int"}, "half or float"),
        ({"scale": 2}, "cannot scale"),
        ({"update": True}, "cannot update"),
        ({"shape": (0, 4)}, "needs some input"),
        ({"epsilon": -1}, "negative"),
        ({"epsilon": float("nan")}, "finite"),
        ({"op": "softmax", "epsilon": 1e-5}, "no epsilon"),
        ({"op": "softmx"}, "did you mean 'softmax'"),
    ],
)
def test_bad_composites(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        Reduction(**{"shape": (2, 4), "axes": 1, "op": "rms_norm", "dtype": "float"} | arguments)
