"""Traced and parsed formulas compute what NumPy does, and what they cannot do is refused by name."""

import json
import math
import pickle

import numpy as np
import pytest
from hypothesis import assume, given, settings, strategies as st

from tilereduce.planner import Formula, Input

INPUTS = {"x": Input((2, 3, 4), "half"), "g": Input(4, "float"), "c": Input((3, 1), "half")}
X = {"x": INPUTS["x"]}
RNG = np.random.default_rng(0)
DATA = {
    name: RNG.uniform(0.5, 2, given.shape) * RNG.choice([-1, 1], given.shape)
    for name, given in INPUTS.items()
}


def both_ways(expression):
    """The expression as a function and as text, with the inputs that it names."""
    names = [name for name in INPUTS if name in compile(expression, "", "eval").co_names]
    function = eval(f"lambda {', '.join(names)}: {expression}", {"np": np, "math": math})
    return function, {name: INPUTS[name] for name in names}


def assert_survives(formula):
    saved = json.loads(json.dumps(formula.to_dict(), allow_nan=False))
    reparsed = Formula(formula.text, formula.inputs, formula.outputs, formula.fast_math)
    assert {Formula.from_dict(saved), reparsed, pickle.loads(pickle.dumps(formula))} == {formula}


def assert_like_numpy(expression):
    function, inputs = both_ways(expression)
    data = {name: DATA[name] for name in inputs}
    traced = Formula(function, inputs)
    for formula in (traced, Formula(expression, inputs)):
        assert formula.result_shapes == {"out": np.shape(function(**data))}
        np.testing.assert_allclose(formula.evaluate(**data)["out"], function(**data), rtol=1e-7, atol=1e-7)
        assert_survives(formula)


@pytest.mark.parametrize(
    "expression",
    [
        *(f"x ** {exponent}" for exponent in (0, 1, 2, 3, 6, 13, -1, -2, -5)),
        *(f"abs(x) ** {exponent}" for exponent in (0.5, 1.5, 4.5, -0.5, -2.5)),
        *("x", "+x", "2 - x / np.sqrt(4) * 2**-1", "sum([x, g, c])", "x / len(x) / x.size * x.ndim"),
        *("np.clip(x, -1, g)", "x.clip(max=1)", "np.clip(x, 0, np.inf)", "np.maximum(-np.inf, x)"),
        *("x[..., None]", "x[:, None]", "x[None, ..., None, :]", "np.expand_dims(x, (0, -1))", "c.squeeze()"),
        *("x.reshape(6, -1)", "np.reshape(x, x.shape[:-1] + (2, x.shape[-1] // 2))", "x.flatten()"),
        *("x.var((0, -1), ddof=1)", "np.std(x)", "np.amax(x, axis=())", "x.mean(0, dtype=np.float64)"),
        *("np.linalg.norm(x)", "np.linalg.norm(x, 2, -1, True)", "np.logaddexp.reduce(x)"),
        *("x.argmax()", "np.argmin(x, keepdims=True)", "x.argmin(1).ravel()", "np.argmax(x * g, -1)"),
        *("np.float32(2) * x + np.array(3.0)", "np.float64(x).sum(1) ** 2", "x.astype(float)"),
    ],
)
def test_an_expression_is_numpys(expression):
    assert_like_numpy(expression)


def larger_expressions(smaller):
    unary = [
        "-({})",
        "abs({})",
        "np.square({})",
        "np.sqrt(1 + abs({}))",
        "np.log(2 + abs({}))",
        "({})[..., None]",
    ]
    unary += ["np.exp(-abs({}))", "np.reciprocal(1 + ({}) ** 2)", "(3 - {})", "({}).squeeze()"]
    binary = [
        "({} + {})",
        "({} - {})",
        "({} * {})",
        "({} / (1 + abs({})))",
        "np.maximum({}, {})",
        "np.minimum({}, {})",
    ]
    return st.one_of(
        st.builds(str.format, st.sampled_from(unary), smaller),
        st.builds(str.format, st.sampled_from(binary), smaller, smaller),
        st.builds(
            str.format,
            st.sampled_from(["np.{0}({1}, {2}, keepdims={3})", "({1}).{0}(axis={2}, keepdims={3})"]),
            st.sampled_from(["sum", "mean", "var", "std", "prod", "max", "min"]),
            smaller,
            st.sampled_from([None, 0, -1, 1, (0, -1), ()]),
            st.booleans(),
        ),
    )


@settings(max_examples=80, deadline=None, derandomize=True)
@given(st.recursive(st.sampled_from(list(INPUTS)), larger_expressions, max_leaves=6))
def test_a_random_expression_is_numpys(expression):
    function, inputs = both_ways(expression)
    try:
        expected = function(**{name: DATA[name] for name in inputs})
    except ValueError:
        for source in (function, expression):
            with pytest.raises(ValueError, match=r"axis|broadcast"):
                Formula(source, inputs)
        return
    except TypeError:
        assume(False)
    assume(np.isfinite(expected).all())
    try:
        assert_like_numpy(expression)
    except ValueError as error:  # NumPy lets axis 0 or -1 of a scalar pass.
        assume("rank 0" not in str(error))
        raise


@pytest.mark.parametrize(
    ("expression", "named"),
    [
        ("x > 0", "comparison"),
        ("np.where(x, x, 0)", "where"),
        ("x if x else 1", "condition"),
        ("x[0]", "slicing"),
        ("x[:, 1:]", "slicing"),
        ("x.T", "transpose"),
        ("np.float16(x).T", "transpose"),
        ("x.transpose()", "transpose"),
        ("x @ g", "matmul"),
        ("x // 2", "//"),
        ("np.tanh(x)", "tanh"),
        ("np.cumsum(x)", "cumsum"),
        ("x * [1, 2, 3, 4]", "array constant"),
        ("x * np.array([1.0])", "array"),
        ("np.asarray(x, np.float32) + x", "asarray"),
        ("np.exp(x, out=x)", "out="),
        ("x.sum(where=True)", "where="),
        ("x ** 0.3", "exponent"),
        ("x ** 1000", "exponent"),
        ("2 ** x", "exponent"),
        ("x + np.inf", "finite, not inf"),
        ("np.maximum(x, np.nan)", "finite, not nan"),
        ("x / 0", "number 0"),
        ("x * 1j", "1j"),
        ("x.argmax(0) + 1", "index"),
        ("x.argmax((0, 1))", "one axis"),
        ("x.astype('int32')", "int32"),
        ("x.sum(3)", "axis 3"),
        ("x.sum((0, -3))", "repeated"),
        ("np.max(x, g)", "maximum"),
        ("x.var(0, ddof=2)", "ddof"),
        ("x.reshape(5, -1)", "cannot reshape"),
        ("x.squeeze(0)", "size 1"),
        ("x + c.ravel()", "broadcast"),
        ("np.linalg.norm(x, 2, (0, 1))", "ord=2"),
        ("x.size", "24"),
    ],
)
def test_what_no_step_can_do_is_named(expression, named):
    function, inputs = both_ways(expression)
    for source in (function, expression):
        with pytest.raises(ValueError, match=named):
            Formula(source, inputs)


@pytest.mark.parametrize(
    ("source", "named"),
    [
        ("", "empty"),
        ("y = (x", "syntax error"),
        ("import os", "import os"),
        ("y = x\nz = y + w", "line 2: unknown input or variable 'w'"),
        ("open('file', 'w')", "open"),
        ("x.__class__", "__class__"),
        ("x + 9**9**9", "finite"),
        ("x + 1; y = x", "last statement"),
        ("x = x + 1", "name of an input"),
        ("eps = 1; y = x", "'eps' is 1"),
        pytest.param("x" + " " * 2_000_000, "limit", id="long"),
        pytest.param("-" * 100_000 + "x", "too deep", id="deep"),
        (lambda y: y, "parameters"),
        (lambda x: (x, x), "dict"),
        (lambda x: {"a b": x}, "identifier"),
        (lambda x: math.sqrt(x), "Python number"),
        (lambda x: sum(x), "iteration"),
        (lambda x: sum([x] * 40_000), "steps are over the limit"),
        (3, "function or text"),
    ],
)
def test_a_bad_source_is_refused(source, named):
    with pytest.raises(ValueError, match=named):
        Formula(source, X)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ((INPUTS,), "input g, c"),
        (({},), "inputs must be"),
        (({"x": ((4, 0), "half")},), "input x: shape"),
        (({"x": (4, "int")},), "half or float"),
        (({"x": (4, 8)},), "shape and a dtype"),
        (({"in": X["x"]},), "keyword"),
        (({f"x{n}": X["x"] for n in range(5000)},), "limit"),
        ((X, {"y": "half"}), "unknown result 'y'"),
        ((X, "int"), "half or float"),
        ((X, None, "yes"), "fast_math"),
    ],
)
def test_bad_arguments_are_refused(arguments, named):
    with pytest.raises(ValueError, match=named):
        Formula("x + 1", *arguments)


@pytest.mark.parametrize(
    ("node", "changes", "named"),
    [
        ({"op": "tanh"}, {}, "node y: unknown op"),
        ({"args": ["y"]}, {}, "earlier node"),
        ({"args": ["x", 1]}, {}, "list of 1"),
        ({"args": [math.inf]}, {}, "finite"),
        ({"args": ["i"]}, {}, "index"),
        ({"name": "x"}, {}, "has that name"),
        ({"name": "<b>"}, {}, "identifier"),
        ({"op": "reduce_add"}, {}, "no axes"),
        ({"op": "reshape", "shape": [5]}, {}, "cannot reshape"),
        ({"axes": [0]}, {}, "unknown key 'axes'"),
        ({}, {"outputs": {"x": "half"}}, "not the name of a node"),
        ({}, {"outputs": {"i": "half"}}, "index"),
        ({}, {"outputs": {}}, "outputs"),
        ({}, {"nodes": [3]}, "node 0"),
        ({}, {"index_shapes": {"i": [5]}}, "cannot reshape"),
        ({}, {"fastmath": True}, "fast_math"),
    ],
)
def test_a_bad_file_is_refused(node, changes, named):
    problem = Formula("i = argmax(x, 0); y = exp(x)", X).to_dict()
    problem["nodes"][1] |= node
    with pytest.raises(ValueError, match=named):
        Formula.from_dict(problem | changes)


def test_each_result_is_a_step_with_its_own_type():
    text = "t = x * c; y = t + g; again = y; same = x; i = argmax(y, 0); j = i; dead = exp(t)"
    formula = Formula(f"{text}; return t, y, again, same, i, j", INPUTS, {"same": "float"})
    assert [step.name for step in formula.steps] == ["t", "y", "i", "again", "same", "j"]
    assert list(map(str, formula.outputs.values())) == ["half", "float", "float", "float", "int", "int"]
    assert (formula.shapes["j"], formula.result_shapes["j"]) == ((1, 3, 4), (3, 4))
    assert list(Formula(text, INPUTS).outputs) == ["again", "same", "j", "dead"]
    assert_survives(formula)


@pytest.mark.parametrize("expression", ["np.float16(x * g) + 1", "(x * g).astype(x.dtype) + 1"])
def test_a_cast_to_half_is_a_step(expression):
    function, inputs = both_ways(expression)
    for source in (function, expression):
        assert [step.op for step in Formula(source, inputs).steps] == ["mul", "to_half", "add"]


def test_an_update_in_place_reaches_every_name_of_the_array():
    def updated(x):
        y = alias = x * 2
        y += 1
        return alias * y

    def through_a_view(x):
        flat = x.ravel()
        flat += 1
        return x

    np.testing.assert_allclose(Formula(updated, X).evaluate(x=DATA["x"])["out"], updated(DATA["x"]))
    with pytest.raises(ValueError, match="in-place"):
        Formula(through_a_view, X)


def test_a_sum_of_a_thousand_terms_parses():
    names = [f"x{n}" for n in range(1000)]
    formula = Formula(" + ".join(names), dict.fromkeys(names, Input((), "half")))
    assert formula.evaluate(**{name: n for n, name in enumerate(names)})["out"] == 999 * 500
    assert len(str(formula)) < 100


def test_an_index_must_fit_an_int():
    with pytest.raises(ValueError, match="along the axis of argmax"):
        Formula("argmax(x)", {"x": Input((2**16, 2**16), "half")})
