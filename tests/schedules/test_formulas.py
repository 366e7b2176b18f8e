"""Schedules of formulas and of argmax, and the vertices `vector` and `arg`."""

import json
from random import Random

import numpy as np
import pytest

from support import shared, shared_checker
from tilereduce.model import Target
from tilereduce.planner import Formula, Input, Reduction, plan
from tilereduce.planner.cli import main
from tilereduce.planner.replay import execute
from tilereduce.planner.replay.hard_data import formula_data
from tilereduce.planner.schedules import schedule_from_dict
from tilereduce.planner.support.errors import CheckError
from tilereduce.planner.support.files import read_json

from .formula_samples import arg, argmax, biased, dot_in_half, file_of, formula, node, sum_of_many
from .samples import changed, checked, compute, joint, mutated, priced, verdicts, vertex

FIRST, MERGE = "steps.0.vertices", "steps.2.vertices.0"


def refusal(values):
    """Our reason for refusing a schedule, which the other checker refuses too."""
    assert verdicts(values)[1] is None
    with pytest.raises(CheckError) as caught:
        checked(priced(values))
    return str(caught.value)


@pytest.mark.parametrize("name", ["argmax", "norm", "norm_grad"])
def test_the_shared_schedules_keep_their_counts(name):
    values = read_json(shared(f"cases/version_3/{name}.json"))
    assert checked(values) == checked(schedule_from_dict(values).to_dict()) == shared_checker().check(values)


@pytest.mark.parametrize("values", [argmax(), argmax("min"), biased()], ids=["argmax", "argmin", "biased"])
def test_both_checkers_agree_on_mutants(values):
    random = Random(1)
    assert checked(values) == shared_checker().check(values)
    for _ in range(40):
        ours, theirs = verdicts(mutant := mutated(values, random))
        assert ours == theirs, mutant


def centred(x, gain):
    return {"y": (x - x.mean(1, keepdims=True)) * gain, "top": x.argmax(1)}


@pytest.mark.parametrize(
    "problem",
    [
        Reduction((9, 6), 0, "argmin", "half"),
        Formula(centred, {"x": Input((3, 10), "half"), "gain": Input((10,), "float")}),
    ],
    ids=["argmin", "formula"],
)
def test_both_checkers_agree_on_a_plan_and_its_mutants(problem):
    values, random = plan(problem, Target(tiles=4)).schedule().to_dict(), Random(2)
    assert checked(values) == shared_checker().check(values)
    for _ in range(12):
        ours, theirs = verdicts(mutant := mutated(values, random))
        assert ours == theirs, mutant


def test_formulas_run_together_with_reductions():
    first, second = biased(), argmax()
    first["steps"].insert(1, {"kind": "exchange", "transfers": []})
    both = priced(joint(first, second))
    assert checked(both) == checked(schedule_from_dict(both).to_dict()) == shared_checker().check(both)


def test_execute_gives_each_result_in_its_shape_and_type():
    random, schedule = np.random.default_rng(0), schedule_from_dict(biased())
    x, bias = random.normal(size=(4, 8)).astype(np.float16), random.normal(size=8).astype(np.float16)
    for results in execute(schedule, x=x, bias=bias), execute(schedule, {"bias": bias, "x": x}):
        assert list(results) == ["y", "sums"]
        np.testing.assert_array_equal(results["y"], x + bias, strict=True)
        sums = (x + bias).astype(np.float32).sum(1, keepdims=True)
        np.testing.assert_allclose(results["sums"], sums, rtol=1e-6, strict=True)


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"x": np.ones((4, 8))}, "no array was given for the input 'bias'"),
        ({"x": np.ones((4, 8)), "bais": np.ones(8)}, "unknown input 'bais' .did you mean 'bias'"),
        ({"x": np.ones((4, 8)), "bias": np.ones(4)}, r"bias has shape \(4,\), but the formula needs \(8,\)"),
        ({"x": np.ones((4, 8)), "bias": np.full(8, 1e6)}, "which half cannot hold"),
    ],
)
def test_execute_names_a_wrong_input(arrays, cause):
    with pytest.raises(ValueError, match=cause):
        execute(schedule_from_dict(biased()), **arrays)


@pytest.mark.parametrize("op", ["max", "min"])
def test_execute_finds_the_first_extreme(op):
    schedule = schedule_from_dict(argmax(op))
    for x in np.random.default_rng(0).integers(-3, 4, (30, 12)):
        found = execute(schedule, x)
        assert (found, found.dtype) == (getattr(x, f"arg{op}")(), np.int32)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({f"{FIRST}.0.rows": 1}, "at least 2 rows"),
        ({f"{FIRST}.0.rows": 4096}, "over its limit of 4095"),
        ({f"{FIRST}.0.outputs": 4}, "must be a multiple of 8, not 4"),
        ({f"{FIRST}.0.outputs": 2056}, "over its limit of 2048"),
        ({f"{FIRST}.0.outputs": 2048, f"{FIRST}.0.op": "mul"}, "over its limit of 2044"),
        ({f"{FIRST}.0.other": ["in.bias", 2]}, "not in whole 8 bytes"),
        ({f"{FIRST}.0.op": "subtract"}, "output 'y' entry 0 on tile 0: result 0 in 'added' differs"),
        ({f"{FIRST}.0.dst": ["in.bias", 8]}, "the input is read-only"),
        ({"input.bias": [[[0, 4]], [[0, 4]]]}, r"no tile holds the input 'bias' range [4, 8]"),
        ({"buffers": biased()["buffers"] | {"in.bias": "float"}}, "'in.bias' must have the problem's type"),
        ({"version": 2}, "version 2 has no formula"),
    ],
)
def test_a_broken_formula_schedule(changes, cause):
    assert cause in refusal(changed(biased(), changes))


def test_two_results_do_not_share_memory():
    nodes = [node("a", "abs", "x"), node("b", "abs", "x")]
    problem = formula({"x": ([2], "float")}, nodes, {"a": "float", "b": "float"})
    steps = [compute(*(vertex("unary", ("in.x", 0), ("t", at), op="abs", outputs=2) for at in (0, 2)))]
    output = {"a": [[0, "t", 0, 0, 2]], "b": [[0, "t", 2, 0, 2]]}
    values = file_of(problem, {"in.x": "float", "t": "float"}, {"x": [[[0, 2]]]}, steps, output)
    assert checked(values) == shared_checker().check(values)
    assert "overlaps output 'a'" in refusal(changed(values, {"output.b.0.2": 0}))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({f"{FIRST}.0.index": ["top", 0]}, "an index is int, but 'top' is float"),
        ({f"{MERGE}.other": ["best", 0]}, "an index is int, but 'best' is float"),
        ({f"{MERGE}.src": ["in", 0]}, "reads only float"),
        ({f"{MERGE}.first": 0}, "an arg vertex takes other or first, not both"),
        ({f"{MERGE}.index": ["where", 4]}, "both reads and writes 'where'"),
        ({f"{FIRST}.1.index": ["where", 0]}, "writes word 0 of 'where'"),
        ({f"{FIRST}.0.partials": 65536}, "16-bit"),
        ({f"{FIRST}.0.op": "add"}, "cannot do add"),
        ({"version": 2}, "version 2 has no argmax"),
    ],
)
def test_a_broken_arg_vertex(changes, cause):
    assert cause in refusal(changed(argmax(), changes))


def searched_in_runs(runs):
    """An argmax of 4,000 on one tile, from runs that each have a start, a length and a first index."""
    values = argmax()
    first_pass = [arg(("in", at), n, count, first=first) for n, (at, count, first) in enumerate(runs)]
    merge = arg(("best", 0), 0, len(runs), into=("top", "out"), other=["where", 0])
    steps = [compute(*first_pass), compute(merge)]
    return changed(values, {"problem.shape": [4000], "input": [[[0, 4000]], []], "steps": steps})


def test_runs_of_an_argmax_may_repeat_elements():
    values = priced(searched_in_runs([(0, 3000, 0), (5, 10, 5), (2000, 2000, 2000), (1, 1, 1)]))
    assert checked(values) == shared_checker().check(values)


@pytest.mark.parametrize(
    ("runs", "cause"),
    [
        ([(0, 3998, 0), (3999, 1, 3999), (3998, 1, 3998)], "in order"),
        ([(0, 3000, 0), (3001, 999, 3001)], "in order"),
        ([(0, 3999, 0)], "in order"),
        ([(0, 4000, 0), (7, 1, 8)], "not under their own index"),
    ],
)
def test_a_wrong_index_is_found_even_where_data_does_not_show_it(runs, cause):
    assert cause in refusal(searched_in_runs(runs))


def test_version_2_and_plain_reductions_have_neither_vertex():
    spare = {"buffers": argmax()["buffers"] | {"spare": "half"}}
    vector = vertex("vector", ("in", 0), ("spare", 0), other=["in", 0], outputs=8, rows=2)
    for call in (vector, arg(("in", 0), 0, 3, first=0)):
        values = changed(argmax(), spare | {"steps": [compute(call)], "output": [[0, "spare", 0, 0, 1]]})
        values["problem"] |= {"op": "abs_max", "out_dtype": "half"}
        assert f"version 2 has no {call['vertex']} vertex" in refusal(values | {"version": 2})
        values["problem"] |= {"op": "max", "partials_type": "half"}
        assert "only a composite may use" in refusal(values)


def test_a_product_in_half_needs_fast_math_or_a_node_that_allows_it():
    assert "is not close" in refusal(dot_in_half())
    for values in dot_in_half(fast_math=True), dot_in_half(allowed=True):
        assert checked(values) == shared_checker().check(values)


def test_a_formula_that_is_never_finite_cannot_be_checked():
    nodes = [node("less", "subtract", "x", 5), node("y", "log", "less")]
    problem = formula({"x": ([2], "float")}, nodes, {"y": "float"})
    values = file_of(problem, {"in.x": "float"}, {"x": [[[0, 2]]]}, [], {"y": [[0, "in.x", 0, 0, 2]]})
    assert "cannot be checked" in refusal(values)


def test_many_inputs_get_few_samples_and_each_is_still_checked_exactly():
    values = sum_of_many(300)
    problem = schedule_from_dict(values).problem
    assert sum(1 for _ in formula_data(problem, [np.ones(2)] * 300)) < 130
    assert checked(values)[0] == values["cycles"]
    del values["steps"][0]["vertices"][0]["regions"][0]["partials"][123]
    with pytest.raises(CheckError, match="differs from NumPy's"):
        checked(priced(values))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"input": {"x": []}}, "input has no key 'bias'"),
        ({"output": []}, "output must be an object"),
        ({"buffers": {"in.x": "half"}}, "buffers has no key 'in.bias'"),
        ({"problem": {"op": "formula"}}, "problem: .*inputs"),
        ({"problem.nodes.0.op": "tanh"}, "problem: .*tanh"),
    ],
)
def test_a_malformed_formula_file_says_where(changes, cause):
    with pytest.raises(ValueError, match=cause):
        schedule_from_dict(changed(biased(), changes))


def test_the_verb_checks_formulas_and_indices(tmp_path, capsys):
    for values in biased(), argmax():
        (tmp_path / "s.json").write_text(json.dumps(values))
        assert main(["check", str(tmp_path / "s.json"), "--json"]) == 0
        report = json.loads(capsys.readouterr().out)
        assert report["lower_bound"] <= report["cycles"] == values["cycles"]
