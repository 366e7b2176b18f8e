"""Argmax and argmin, against NumPy and both checkers."""

import json
import random

import numpy as np
import pytest

from composites.cases import random_composite, verify
from problems import Problem, random_mapping
from support import SHARED, shared_checker
from tilereduce.planner import Constraints, Formula, NoPlanError, Reduction, Target, check, load_plan, plan
from tilereduce.planner.composites.decisions import CompositeDecisions
from tilereduce.planner.composites.indices.trees import Hosts, IndexStage, IndexTree, Scan
from tilereduce.planner.composites.lower import build_composite
from tilereduce.planner.layout.posing import make_problem
from tilereduce.planner.lowering.lower import to_schedule
from tilereduce.planner.lowering.unsuited import UnsuitedError


def samples(reduction):
    """Data with many ties, all below zero, with infinities, and with nothing but one infinity."""
    rng = np.random.default_rng(0)
    ties = rng.integers(-2, 2, reduction.shape)
    infinities = rng.choice([-np.inf, -1, 0, 1, np.inf], reduction.shape)
    flat = [np.full(reduction.shape, value) for value in (-np.inf, np.inf)]
    every = ties, rng.normal(-50, 3, reduction.shape), infinities, *flat
    return [np.asarray(x, np.float16 if reduction.dtype == "half" else np.float32) for x in every]


def planned(problem, **constraints):
    """The plan, after it has passed the checkers and agreed with NumPy."""
    reduction = problem.reduction
    found = plan(
        reduction, problem.target, problem.layout, problem.out_layout, "best", Constraints(**constraints)
    )
    verify(found, problem)
    for x in samples(reduction):
        result = found.run(x)
        assert result.dtype == np.int32
        assert np.array_equal(result, getattr(np, str(reduction.op))(x, reduction.axes[0]))
    return found


def argmax(shape, axis, dtype="half", layout="linear", out=None, **target):
    return Problem(Reduction(shape, axis, "argmax", dtype), Target(**target), layout, out)


def random_problem(rng):
    """A random composite's surroundings, for an index over one of its axes."""
    while True:
        problem = random_composite(rng)
        old = problem.reduction
        if old.shape and problem.layout != "partials":
            break
    axis, op = rng.randrange(len(old.shape)), rng.choice(["argmax", "argmin"])
    reduction = Reduction(old.shape, axis, op, old.dtype)
    out = problem.out_layout
    if isinstance(out, list):
        out = random_mapping(rng, reduction.outputs, problem.target.tiles, copies=True)
    target = problem.target
    if isinstance(problem.layout, str) and rng.random() < 0.4:
        target = Target(tiles=target.tiles, chips=rng.choice([2, 4]))
    return Problem(reduction, target, problem.layout, out)


@pytest.mark.parametrize("seed", range(40))
def test_random_indices(seed, tmp_path):
    found = planned(random_problem(random.Random(seed)))
    found.save(tmp_path / "plan.json")
    assert load_plan(tmp_path / "plan.json").cycles == found.cycles


@pytest.mark.parametrize("seed", range(60))
def test_any_tree_finds_the_index(seed):
    """The search takes few of the trees that a saved plan may hold."""
    rng = random.Random(seed)
    while (case := random_problem(rng)).layout == "free":
        pass
    problem = make_problem(case.reduction, case.target, case.layout, case.out_layout, Constraints())

    def scan(copies):
        return Scan(copies, cuts=rng.random() < 0.5, merges=rng.random() < 0.7)

    stages = [
        IndexStage(
            rng.randint(1, 9), rng.choice([0, 3]), rng.choice(list(Hosts)[:3]), scan(rng.random() < 0.5)
        )
        for _ in range(rng.randrange(3))
    ]
    hosts = Hosts.ANY if problem.destination.free else rng.choice([Hosts.ANY, Hosts.WANTED])
    stages.append(IndexStage(case.reduction.depth, 0, hosts, Scan(copies=rng.random() < 0.5)))
    start = rng.choice([None, scan(True)])
    while True:
        decisions = CompositeDecisions(method="as-written", indices=(IndexTree(start, tuple(stages)),))
        try:
            program = build_composite(problem, decisions, None)
            break
        except UnsuitedError as error:
            assert "more stages" in str(error)
            stages.pop()
    schedule = to_schedule(program)
    checked = check(schedule)
    assert (checked.cycles, checked.peak_bytes) == (program.cycles, program.peak_bytes)
    if SHARED.exists():
        assert shared_checker().check(schedule.to_dict()) == (program.cycles, program.peak_bytes)


@pytest.mark.parametrize(
    "problem",
    [
        argmax((5, 1, 3), 1, tiles=2),
        argmax((70_000,), 0, tiles=1, workers=1),
        argmax((1, 140_000), 1, tiles=2, workers=1),
        argmax((40, 30), 0, layout="grid:7,9", out="linear", tiles=24),
    ],
    ids=["depth 1", "a long set", "a long set on two tiles", "a grid of columns"],
)
def test_edges(problem):
    planned(problem)


def test_workers_share_a_set_and_tiles_merge_only_where_it_pays():
    # 6 workers read 683 floats each, and one merges their 6 winners.
    assert planned(argmax((8, 4096), 1, "float", tiles=8)).cycles == 2 * 93 + 6 * (27 + 3 * 683 + 24 + 3 * 6)
    # Each worker has a set of its own, so nothing is merged.
    assert planned(argmax((48, 512), 1, "float", tiles=8)).cycles == 93 + 6 * (27 + 3 * 512)


def test_many_tiles_take_a_deeper_tree():
    problem = argmax((47_104,), 0, "float", tiles=1472)
    deep, flat = (plan(problem.reduction, constraints=Constraints(max_stages=most)) for most in (None, 1))
    assert len(deep.decisions.indices[0].stages) > 1
    assert deep.cycles < flat.cycles


def test_an_input_on_one_tile_is_spread_out():
    (tree,) = planned(argmax((6000,), 0, "float", [[[0, 6000]]], tiles=16)).decisions.indices
    assert tree.start is None


def test_columns_turn_in_the_exchange_unless_its_code_does_not_fit():
    problem = argmax((64, 96), 0, "float", tiles=8)
    roomy, tight = planned(problem), planned(problem, max_temp_bytes=8000)
    assert "cast" not in json.dumps(roomy.schedule().to_dict())
    assert "cast" in json.dumps(tight.schedule().to_dict())
    assert roomy.cycles < tight.cycles


def test_the_last_stage_runs_where_the_result_is_wanted():
    found = planned(argmax((3, 2000), 1, out="replicated", tiles=8))
    assert [stage.hosts for stage in found.decisions.indices[0].stages] == [Hosts.WANTED]


def test_chips_merge_their_own_winners_first():
    found = planned(argmax((256, 64), 0, "float", tiles=16, chips=2, link_bytes_per_cycle=0.5))
    (tree,) = found.decisions.indices
    assert tree.stages[0].hosts is Hosts.ON_CHIP


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("most", [2, 3, 7])
def test_the_fan_in_is_held(axis, most):
    """It is counted here from the transfers: the runs that vertices read after an exchange are no longer."""
    found = planned(argmax((3, 1100) if axis else (330, 10), axis, tiles=32), max_fan_in=most)
    steps = found.schedule().to_dict()["steps"]
    first = next(number for number, step in enumerate(steps) if step["kind"] == "exchange")
    runs = [vertex.get("partials", 1) for step in steps[first:] for vertex in step.get("vertices", [])]
    assert 1 < max(runs) <= most


def test_other_constraints_are_held():
    problem = argmax((2, 4000), 1, layout="free", tiles=32)
    steps = planned(problem, use_tiles="4-11").schedule().to_dict()["steps"]
    assert {vertex["tile"] for step in steps for vertex in step.get("vertices", [])} <= set(range(4, 12))
    assert len(planned(problem, max_stages=0).stages) == 1
    pinned = planned(argmax((4096,), 0, tiles=32), pins="1:factor=4")
    assert pinned.stages[1].reduction_factor == 4
    with pytest.raises(NoPlanError, match="max_stages"):
        planned(argmax((4096,), 0, tiles=32), max_stages=0)


def test_indices_in_a_formula():
    def picks(x, bias):
        return np.argmax(x + bias, axis=1), np.argmin(x, axis=0), np.max(x, axis=1)

    inputs = {"x": {"shape": [12, 50], "dtype": "half"}, "bias": {"shape": [50], "dtype": "half"}}
    nodes = [
        {"name": "biased", "op": "add", "args": ["x", "bias"]},
        {"name": "best", "op": "argmax", "args": ["biased"], "axes": [1]},
        {"name": "worst", "op": "argmin", "args": ["x"], "axes": [0]},
        {"name": "top", "op": "reduce_max", "args": ["x"], "axes": [1]},
    ]
    outputs = {"best": "int", "worst": "int", "top": "half"}
    formula = Formula.from_dict({"op": "formula", "inputs": inputs, "nodes": nodes, "outputs": outputs})
    found = plan(formula, Target(tiles=8))
    rng = np.random.default_rng(0)
    data = {name: rng.integers(-4, 4, one.shape).astype(np.float16) for name, one in formula.inputs.items()}
    for result, expected in zip(found.run(**data).values(), picks(**data), strict=True):
        assert np.array_equal(result.ravel(), expected)
    assert found.lower_bound <= found.cycles == check(found.schedule()).cycles
    if SHARED.exists():
        assert shared_checker().check(found.schedule().to_dict()) == (found.cycles, found.peak_bytes)


def test_the_bound_knows_that_only_arg_finds_an_index():
    found = planned(argmax((48, 512), 1, tiles=8))
    assert 0.9 * found.cycles < found.lower_bound <= found.cycles


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (((4, 5), (0, 1), "argmax", "half"), "exactly one axis, not 2"),
        (((4, 5), (), "argmin", "half"), "exactly one axis, not 0"),
        (((4, 5), 1, "argmax", "int"), "cannot take int"),
        (((4, 5), 1, "argmax", "half", "float"), "is int, not float"),
        (((4, 0), 1, "argmax", "half"), "needs some input"),
    ],
)
def test_bad_requests(arguments, message):
    with pytest.raises(ValueError, match=message):
        Reduction(*arguments)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda trees: trees.clear(), "fewer trees"),
        (lambda trees: trees.append(trees[0]), "more trees"),
        (lambda trees: trees[0]["stages"].clear(), "end before"),
        (lambda trees: trees[0]["stages"][0].update(factor=0), "factor"),
        (lambda trees: trees[0]["stages"][0].update(hosts="wanted"), "no tile wants"),
    ],
)
def test_edited_plans_are_refused(edit, message, tmp_path):
    path = tmp_path / "plan.json"
    plan(Reduction((4096,), 0, "argmax", "half"), Target(tiles=8)).save(path)
    document = json.loads(path.read_text())
    edit(document["decisions"]["indices"])
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match=message):
        load_plan(path)


@pytest.mark.parametrize("axes", [(1,), (1, 2)])
@pytest.mark.parametrize("layout", ["grid:3,2,3", "linear", "free"])
def test_an_index_counts_in_the_reshaped_order(layout, axes):
    """Sums over `axes` decide how the layout is cut, and a grid then has an order of rows of its own."""
    nodes = [
        {"name": "sum", "op": "reduce_add", "args": ["x"], "axes": list(axes)},
        {"name": "top", "op": "reduce_max", "args": ["x"], "axes": list(axes)},
        {"name": "flat", "op": "reshape", "args": ["x"], "shape": [3, 24]},
        {"name": "best", "op": "argmax", "args": ["flat"], "axes": [1]},
    ]
    inputs = {"x": {"shape": [3, 4, 6], "dtype": "float"}}
    outputs = {"sum": "float", "top": "float", "best": "int"}
    formula = Formula.from_dict({"op": "formula", "inputs": inputs, "nodes": nodes, "outputs": outputs})
    found = plan(formula, Target(tiles=4), layout)
    for seed in range(8):
        x = np.random.default_rng(seed).integers(0, 9, (3, 4, 6)).astype(np.float32)
        assert np.array_equal(found.run(x=x)["best"].ravel(), x.reshape(3, 24).argmax(axis=1))
    assert found.lower_bound <= found.cycles == check(found.schedule()).cycles


def test_short_sets_run_in_rounds_where_memory_is_tight():
    """The extremes that come with the indices take as much room again."""
    found = planned(argmax((1200, 4), 1, tiles=2), max_stages=0, max_temp_bytes=3600)
    assert found.decisions.rounds > 1
