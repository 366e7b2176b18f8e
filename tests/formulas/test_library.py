"""The library's formulas trace, their gradients are gradients, and the composites are among them."""

import inspect
from functools import partial

import numpy as np
import pytest

from tilereduce.planner import Formula, Input, Reduction, formulas
from tilereduce.planner.nodes import idioms, kinds
from tilereduce.planner.nodes.composites import graph_of
from tilereduce.vertices.dtypes import DType
from tilereduce.vertices.operations import Op
from tilereduce.vertices.specs import ElementOp


def arrays(*names):
    rng = np.random.default_rng(1)
    return {name: rng.normal(size=4 if name in ("gain", "bias") else (3, 4, 4)) for name in names}


def as_dict(results):
    return results if isinstance(results, dict) else {"out": results}


@pytest.mark.parametrize("name", formulas.library())
def test_a_formula_gives_what_its_function_does(name):
    function = formulas.library()[name]
    parameters = inspect.signature(function).parameters.values()
    data = arrays(*[one.name for one in parameters if one.kind is one.POSITIONAL_OR_KEYWORD] or "ab")
    formula = Formula(function, {key: Input(value.shape, "half") for key, value in data.items()})
    expected = as_dict(function(**data))
    assert formula.result_shapes == {key: value.shape for key, value in expected.items()}
    for key, value in formula.evaluate(**data).items():
        np.testing.assert_allclose(value, expected[key], atol=1e-12)


def slope(loss, data, name):
    """The gradient of the loss for one array, by central differences."""
    nudges = 1e-6 * np.eye(data[name].size).reshape(-1, *data[name].shape)
    rises = [loss(**data | {name: data[name] + d}) - loss(**data | {name: data[name] - d}) for d in nudges]
    return np.reshape(rises, data[name].shape) / 2e-6


@pytest.mark.parametrize("name", ["layer_norm", "rms_norm", "batch_norm"])
@pytest.mark.parametrize("names", [("x",), ("x", "gain", "bias")])
def test_a_norms_gradient_is_its_slope(name, names):
    data = arrays("dy", *names)
    dy = data.pop("dy")
    forward = formulas.library()[name]
    for key, gradient in formulas.library()[f"{name}_grad"](data["x"], dy, data.get("gain")).items():
        expected = slope(lambda **given: (forward(**given) * dy).sum(), data, key.removeprefix("d"))
        np.testing.assert_allclose(gradient, expected, atol=1e-6)


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
def test_a_softmaxs_gradient_is_its_slope(name):
    x, dy = arrays("x", "dy").values()
    forward = formulas.library()[name]
    expected = slope(lambda x: (forward(x) * dy).sum(), {"x": x}, "x")
    np.testing.assert_allclose(formulas.library()[f"{name}_grad"](forward(x), dy), expected, atol=1e-6)


def test_cross_entropy_and_its_gradient():
    x = arrays("x")["x"]
    labels = np.broadcast_to(np.eye(4)[2], x.shape)
    np.testing.assert_allclose(formulas.logsumexp(x), np.logaddexp.reduce(x, -1))
    np.testing.assert_allclose(formulas.cross_entropy(x, labels), formulas.logsumexp(x) - x[..., 2])
    expected = slope(lambda x: formulas.cross_entropy(x, labels).sum(), {"x": x}, "x")
    np.testing.assert_allclose(formulas.cross_entropy_grad(x, labels), expected, atol=1e-6)


def test_a_thousand_tensors_are_clipped():
    data = {f"g{n}": np.full(2, 3.0) for n in range(1000)}
    formula = Formula(
        partial(formulas.clip_by_global_norm, max_norm=5), dict.fromkeys(data, Input(2, "half"))
    )
    assert np.linalg.norm(list(formula.evaluate(**data).values())) == pytest.approx(5)


IDIOMS = {
    "softmax": lambda x, axes, _: idioms.softmax(x, axes),
    "log_softmax": lambda x, axes, _: idioms.log_softmax(x, axes),
    "layer_norm": lambda x, axes, epsilon: idioms.normalised(idioms.centred(x, axes), axes, epsilon),
    "rms_norm": idioms.normalised,
    "variance": lambda x, axes, _: idioms.mean_square(idioms.centred(x, axes), axes),
    "l2_norm": lambda x, axes, _: kinds.unary(ElementOp.SQRT, kinds.reduce(Op.SQUARE_ADD, x, axes)),
    "abs_add": lambda x, axes, _: kinds.reduce(Op.ADD, kinds.unary(ElementOp.ABS, x), axes),
    "abs_max": lambda x, axes, _: kinds.reduce(Op.MAX, kinds.unary(ElementOp.ABS, x), axes),
    "argmax": lambda x, axes, _: kinds.Arg(Op.MAX, (x,), axes),
    "argmin": lambda x, axes, _: kinds.Arg(Op.MIN, (x,), axes),
}


@pytest.mark.parametrize("op", IDIOMS)
def test_a_composite_has_the_form_that_the_methods_recognise(op):
    cases = [((), ()), ((1,), 0), ((7,), 0), ((4, 1), 1), ((1, 49), 1), ((4, 6), ()), ((4, 6), None)]
    cases += [((3, 5, 7), (0, 2)), ((3, 5, 7), 1), ((2**10, 2**31), 1)]
    for shape, axes in cases:
        if op.startswith("arg") and not isinstance(axes, int):
            continue
        for dtype in ("half", "float"):
            for epsilon in (0, 1e-5, 1) if op in ("layer_norm", "rms_norm") else (None,):
                reduction = Reduction(shape, axes, op, dtype, epsilon=epsilon)
                x = kinds.cast(kinds.Input("x", shape, reduction.dtype), DType.FLOAT)
                expected = kinds.cast(IDIOMS[op](x, reduction.axes, epsilon), reduction.out_dtype)
                assert graph_of(reduction).results[0] is expected, reduction
