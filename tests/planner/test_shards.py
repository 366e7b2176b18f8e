"""The layouts `shard:AXIS` and `each-chip`, against NumPy's own way of splitting an axis."""

import json
import random
from itertools import pairwise

import numpy as np
import pytest

from support import SHARED, shared_checker
from tilereduce.planner import (
    Formula,
    Reduction,
    Target,
    check,
    compare,
    formulas,
    load_plan,
    lower_bound,
    plan,
)
from tilereduce.planner.benchmarking.problems import BenchProblem
from tilereduce.planner.layout.linear import linear_bounds
from tilereduce.vertices.dtypes import DType


def machine(chips, tiles=4):
    return Target(tiles=tiles, chips=chips, topology="ring")


def held(mapping, target):
    """The indices that each tile has, in order."""
    lists = [[index for lo, hi in ranges for index in range(lo, hi)] for ranges in mapping]
    return lists + [[]] * (target.total_tiles - len(lists))


def linear_on_chips(parts, dtype, target):
    tiles = []
    for part in parts:
        bounds = linear_bounds(part.size, DType(dtype), target.tiles)
        own = [part.ravel()[lo:hi].tolist() for lo, hi in pairwise(bounds)]
        tiles += own + [[]] * (target.tiles - len(own))
    return tiles


def split(shape, axis, dtype, target):
    indices = np.arange(np.prod(shape)).reshape(shape)
    return linear_on_chips(np.array_split(indices, target.chips, axis), dtype, target)


def copied(size, dtype, target):
    return linear_on_chips([np.arange(size)] * target.chips, dtype, target)


def require_legal(best, tmp_path):
    schedule = best.schedule()
    assert check(schedule).cycles == best.cycles >= best.lower_bound
    if (SHARED / "tools").exists():
        schedule.save(tmp_path / "schedule.json")
        assert shared_checker().check(json.loads((tmp_path / "schedule.json").read_text()))[0] == best.cycles
    best.save(tmp_path / "plan.json")
    again = load_plan(tmp_path / "plan.json")
    assert (again.cycles, again.layout, again.out_layout) == (best.cycles, best.layout, best.out_layout)


@pytest.mark.parametrize("seed", range(14))
def test_a_random_reduction_starts_and_ends_where_the_layouts_say(seed, tmp_path):
    rng = random.Random(seed)
    op = ["add", "max", "mean", "softmax", "layer_norm", "argmax", "variance"][seed % 7]
    shape = [rng.choice([1, 2, 3, 7, 12, 33]) for _ in range(rng.randint(1, 3))]
    axis, dtype = rng.randrange(-len(shape), len(shape)), rng.choice(["half", "float"])
    target = machine(rng.choice([1, 2, 3, 4, 5]), rng.choice([1, 3, 4]))
    reduction = Reduction(shape, rng.randrange(len(shape)), op, dtype)
    best = plan(reduction, target, f"shard:{axis}", "each-chip")
    assert held(best.input_mapping, target) == split(shape, axis, dtype, target)
    ends = [sorted(own) for own in held(best.output_mapping, target)]
    assert ends == copied(np.prod(reduction.out_shape, dtype=int), reduction.out_dtype, target)
    require_legal(best, tmp_path)


def test_a_merged_axis_is_cut_as_it_was_before_the_reshape():
    target = machine(4)
    best = plan(Reduction((3 * 6 * 5, 8), 1, dtype="float"), target, "shard:0:outer=3:inner=5")
    assert held(best.input_mapping, target) == split((3, 6, 5, 8), 1, "float", target)


def test_a_result_can_be_sharded():
    target = machine(3)
    best = plan(Reduction((3, 8, 50), 0, dtype="float"), target, "shard:0", "shard:-1")
    assert held(best.output_mapping, target) == split((8, 50), -1, "float", target)


def norm(rows):
    row = ((48,), "half")
    return Formula(formulas.layer_norm, {"x": ((rows, 5, 48), "half"), "gain": row, "bias": row})


@pytest.mark.parametrize("subject", [norm, lambda rows: Reduction((rows, 5, 48), -1, "softmax", "half")])
def test_a_data_parallel_norm_costs_what_one_share_does(subject, tmp_path):
    """The use of any link would show in the cycles, since its latency is more than they are."""
    best = plan(subject(8), machine(4).replace(link_cycles=100_000), "shard:0")
    assert best.cycles == plan(subject(2), machine(1)).cycles
    require_legal(best, tmp_path)


def test_an_all_reduce_is_no_worse_than_the_ring():
    problem = (Reduction((4, 512), 0, dtype="float"), machine(4), "shard:0", "each-chip")
    cycles = {each.strategy: each.cycles for each in compare(*problem)}
    assert lower_bound(*problem) <= cycles["best"] <= cycles["chip-ring"]


X, ROW, COLUMN = ((6, 8), "float"), ((8,), "float"), ((6,), "float")


@pytest.mark.parametrize(
    ("text", "inputs", "layout", "axes"),
    [
        ("sum(x * g, 1)", {"g": ROW, "x": X}, "shard:0", {"x": 0, "g": None}),
        ("sum(x * g, 1)", {"x": X, "g": ROW}, "shard:1", {"x": 1, "g": 0}),
        ("sum(x, 1) * w", {"x": X, "w": COLUMN}, "shard:0", {"x": 0, "w": 0}),
        ("sum(x, 1) * w", {"x": X, "w": ((1,), "float")}, "shard:-2", {"x": 0, "w": None}),
        ("sum(x * exp(expand_dims(w, 1)), 0)", {"x": X, "w": COLUMN}, "shard:0", {"x": 0, "w": 0}),
        ("sum(x * exp(expand_dims(w, 1)), 0)", {"x": X, "w": COLUMN}, "shard:-1", {"x": 1, "w": None}),
        ("sum(x * g, 0)", {"x": ((8, 8), "float"), "g": ROW}, "shard:0", {"x": 0, "g": None}),
        ("sum(x * x) + sum(g * g)", {"x": X, "g": ROW}, "shard:0", {"x": 0, "g": 0}),
        ("sum(x * g, 1)", {"x": X, "g": ROW}, {"x": "shard:1", "g": "each-chip"}, {"x": 1, "g": None}),
    ],
)
def test_one_shard_for_all_inputs_follows_the_axis_through_the_formula(text, inputs, layout, axes, tmp_path):
    target = machine(3, tiles=2)
    best = plan(Formula(text, inputs), target, layout, "each-chip")
    for name, axis in axes.items():
        shape = inputs[name][0]
        wanted = (
            copied(np.prod(shape), "float", target) if axis is None else split(shape, axis, "float", target)
        )
        assert held(best.input_mapping[name], target) == wanted
    require_legal(best, tmp_path)
    BenchProblem("a", "b", best.reduction, target, layout, "each-chip").verify(best.schedule())


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ("shard:2", "needs axis 2"),
        ("shard:-3", "needs axis -3"),
        ("shard:batch", "number of an axis"),
        ("shard:", "number of an axis"),
        ("shard:0:inner=4", "multiple of 4"),
        ("shard:0:inner=0", "inner"),
        ("shard:0:grain=2", "shard setting"),
        ("each-chip", "only the input of a formula"),
    ],
)
def test_a_bad_layout_is_named(layout, message):
    with pytest.raises(ValueError, match=message):
        plan(Reduction((6, 8), 0, dtype="float"), machine(2), layout)
