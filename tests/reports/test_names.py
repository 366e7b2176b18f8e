"""Passes and exchanges say which of the formula's values they compute and carry."""

import json
import re
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from tilereduce.planner import Constraints, Formula, Input, Reduction, Target, formulas, plan
from tilereduce.planner.replay import measure
from tilereduce.planner.reports.narration import stage_paragraphs
from tilereduce.planner.reports.steps import few_passes
from tilereduce.planner.reports.trace import save_trace

NORM = """
mu = mean(x, -1, keepdims=True)
d = x - mu
v = mean(d * d, -1, keepdims=True)
y = d / sqrt(v + 0.01)
"""


def phrases(found):
    return [phrase for stage in found.stages for one in stage.passes for phrase in one.computes]


def values_by_phrases(found, inputs, axes):
    """Evaluates what the passes say, in their order, with NumPy."""
    known = {name: getattr(np, name) for name in ("exp", "log", "sqrt", "abs", "maximum", "minimum")}
    known |= {"half": lambda x: x, "rsqrt": lambda x: x**-0.5}
    known |= {name: partial(getattr(np, name), axis=axes, keepdims=True) for name in ("sum", "mean", "max")}
    values = dict(inputs)
    for name, _, expression in (phrase.partition(" = ") for phrase in phrases(found)):
        if expression:
            code = expression.translate(str.maketrans({"−": "-", "×": "*", "²": "**2"}))
            code = re.sub(r"(\w+)\(", r"call['\1'](", code)  # a value may have a function's name
            values[name] = eval(code, {"call": known}, values)
    return values


def test_passes_take_the_cycles_of_the_slowest_tile(each_plan):
    counted = measure(each_plan.schedule())
    busy = iter(counted.tile_cycles)
    for stage in each_plan.stages:
        if stage.exchange:
            next(busy)
            assert stage.carries
        by_tile = np.array([next(busy) for _ in stage.passes])
        cycles = [one.cycles for one in stage.passes]
        assert sum(cycles) == stage.compute
        assert not cycles or cycles in by_tile.T.tolist()
        assert all(one.computes for one in stage.passes)


def test_a_plain_reduction_names_its_partials_and_its_result(plans):
    found = plans("closing copy")
    assert phrases(found)[-1] == "sum"
    assert {phrase for stage in plans("chip").stages for phrase in stage.carries} >= {"partials of sum"}
    assert found.stages[0].carries == ("x",)


@pytest.mark.parametrize("method", ["two-pass", "one-pass", "local-moments"])
def test_the_users_names_survive_every_method(method):
    formula = Formula(NORM, {"x": Input((2, 96), "float")}, fast_math=True)
    found = plan(formula, Target(tiles=8), constraints=Constraints(method=method))
    named = {phrase.partition(" = ")[0] for phrase in phrases(found) if " = " in phrase}
    assert named >= {"mu", "d", "v", "y"}


@pytest.mark.parametrize(
    ("op", "dtype", "method", "names"),
    [
        ("layer_norm", "half", "two-pass", {"centred", "variance", "inverse_deviation"}),
        ("softmax", "half", "two-rounds", {"maximum", "shifted", "exponentials", "sum"}),
        ("rms_norm", "float", "squares", {"mean_square", "inverse_rms"}),
    ],
)
def test_what_the_passes_say_computes_the_result(op, dtype, method, names):
    found = plan(Reduction((2, 1024), 1, op, dtype), Target(tiles=4), constraints=Constraints(method=method))
    x = np.random.default_rng(0).normal(3, 2, (2, 1024))
    values = values_by_phrases(found, {"x": x}, 1)
    assert values[op] == pytest.approx(formulas.library()[op](x), rel=1e-4, abs=1e-6)
    assert names <= set(values)


def test_a_traced_function_has_its_results_and_words_for_its_operations():
    rows = Input((8, 32), "float")
    formula = Formula(formulas.layer_norm_grad, {"x": rows, "dy": rows})
    inputs = dict(zip(["x", "dy"], np.random.default_rng(1).normal(size=(2, 8, 32)), strict=True))
    values = values_by_phrases(plan(formula, Target(tiles=2)), inputs, 1)
    assert values["dx"] == pytest.approx(formula.evaluate(**inputs)["dx"], rel=1e-4, abs=1e-6)
    assert values["mean_of_dy"] == pytest.approx(inputs["dy"].mean(1, keepdims=True))
    assert values["variance"] == pytest.approx(inputs["x"].var(1, keepdims=True))


def test_a_word_gives_way_to_a_users_name():
    formula = Formula("maximum = x + 1\ny = maximum - max(maximum)", {"x": Input(64, "float")})
    assert "maximum_of_maximum = max(maximum)" in phrases(plan(formula, Target(tiles=2)))


def test_every_report_has_the_names(plans, tmp_path):
    found = plans("variance")
    save_trace(found, tmp_path / "trace.json")
    trace = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    reports = [
        str(found),
        json.dumps(found.to_dict(), ensure_ascii=False),
        " ".join(paragraph for _, paragraph in stage_paragraphs(found.summary)),
        " ".join(event["name"] for event in trace if event.get("cat") == "compute"),
    ]
    assert all("mean = mean(x)" in report for report in reports)


def test_too_many_passes_are_added_up(plans):
    stage = plans("softmax").stages[0]
    passes = [replace(stage.passes[0], computes=(f"v{n % 40}",), cycles=n) for n in range(200)]
    shown = few_passes(replace(stage, passes=tuple(passes)))
    assert len(shown) == 25
    assert sum(one.cycles for one in shown) == sum(range(200))
    assert [one.computes for one in shown[-2:]] == [("v39 (5 passes)",), ("all the rest (80 passes)",)]
