"""`--shard`: the axis of a symbolic size is found in every row of a model."""

import json

import pytest

from onnx_models import model, onnx
from tilereduce.planner import Formula, plan_batch, plan_sweep, read_workload
from tilereduce.planner.items.workload import Item, Workload
from tilereduce.planner.workloads.sharding import sharded

MACHINE = {"tiles": 4, "chips": 2}
BLOCK = model(
    """swapped = Transpose <perm = [1, 0, 2]> (x)
    hidden = ReduceMax <axes = [2]> (swapped)
    flat = Flatten <axis = 2> (x)
    tokens = ReduceMean <axes = [0]> (flat)
    weights = ReduceMax (w)
    y = ReduceMin <axes = [0]> (x)""",
    13,
    "float[batch, sequence, 4] x, float[4, 4] w",
)


def layouts(batch):
    return {row.name: (row.problem.layout, row.problem.out_layout) for row in batch.rows}


def test_the_axis_is_followed_although_all_sizes_are_equal():
    workload = read_workload(BLOCK, dims={"batch": 4, "seq": 4})
    batch = plan_batch(workload, shard="batch", **MACHINE)
    assert layouts(batch) == {
        "hidden": ("shard:1", "free"),
        "tokens": ("shard:0", "each-chip"),
        "weights": ("linear", "free"),
        "y": ("shard:0", "each-chip"),
    }
    assert [row.problem.target.chips for row in batch.rows] == [2, 2, 1, 2]
    assert "each chip works on a copy" in batch.notes[-1]
    by_sequence = layouts(plan_batch(workload, shard="seq", **MACHINE))
    assert (by_sequence["hidden"], by_sequence["y"]) == (("shard:0", "free"), ("shard:1", "free"))


@pytest.mark.parametrize("size", [1, 3])
def test_an_uneven_cut_of_a_merged_axis_keeps_sequences_whole(size):
    workload = read_workload(BLOCK, input_shapes={"x": (size, 6, 4)})
    assert layouts(plan_batch(workload, shard="batch", **MACHINE))["tokens"][0] == "shard:0:inner=6"


@pytest.mark.parametrize("whole", [False, True])
def test_a_data_parallel_model_costs_what_one_share_does(whole):
    body = "n = LayerNormalization (x, gain, gain)  y = Softmax (n)"
    source = model(body, inputs="float[batch, 6, 32] x, float[32] gain")
    share = plan_batch(read_workload(source, dims={"batch": 2}, whole=whole), tiles=4)
    batch = plan_batch(read_workload(source, dims={"batch": 4}, whole=whole), shard="batch", **MACHINE)
    assert batch.cycles == share.cycles > 0


@pytest.mark.parametrize("size", [1, 4])
def test_a_table_of_positions_is_on_each_chip_even_if_it_has_the_shape_of_one_sample(size):
    body = "placed = Add (places, x)  y = LayerNormalization (placed, gain)"
    source = model(body, inputs="float[batch, 4, 4] x, float[1, 4, 4] places, float[4] gain")
    (item,) = sharded(read_workload(source, dims={"batch": size}, whole=True), "batch").items
    by_tensor = {item.tensors[name].name: layout for name, layout in item.settings["layout"].named.items()}
    assert by_tensor == {"x": "shard:0", "places": "each-chip", "gain": "each-chip"}
    (row,) = plan_batch(
        read_workload(source, dims={"batch": size}, whole=True), shard="batch", **MACHINE
    ).rows
    assert row.plan["out_layout"] in ("input", "shard:0")


def test_a_size_at_the_end_of_its_table_is_followed_by_a_smaller_one():
    body = """size = Shape <end = 1> (x)  zero = Constant <value_ints = [0]> ()
        places = Slice (table, zero, size)
        placed = Add (x, places)  y = ReduceMax <axes = [1]> (placed)"""
    workload = read_workload(model(body, 17, "float[n, 4] x, float[8, 4] table"), dims={"n": 8})
    assert sharded(workload, "n").items[0].settings["layout"] == "shard:0"


def test_two_names_of_one_size_are_sharded_together():
    source = model("s = Add (x, z)  y = ReduceMax (s)", inputs="float[a, 4] x, float[b, 4] z")
    workload = read_workload(source, dims={"a": 4, "b": 4})
    assert "--shard a+b" in sharded(workload, "a").items[0].error
    assert sharded(workload, "a+b").items[0].settings["layout"] == "shard:0"


def formula_model(text, inputs, size):
    """A model of one formula, whose `inputs` are a function of the size `n`."""

    def read(changes):
        n = changes.get("other_dim", {}).get("n", size)
        formula = Formula(text.format(n=n), {name: (shape, "float") for name, shape in inputs(n).items()})
        return Workload((Item("f", {"formula": formula}, node=0),), (), True, read, {"n": n})

    return read({})


@pytest.mark.parametrize(
    ("text", "inputs", "layout", "out_layout"),
    [
        (
            "y = max(scores + mask, -1)",
            lambda n: {"scores": (2, n, n), "mask": (2, 1, n)},
            "scores=shard:1 mask=each-chip",
            None,
        ),
        (
            "y = sum(reshape(flat, (3, {n}, 4)) * x, (0, 1))",
            lambda n: {"flat": (3 * n, 4), "x": (3, n, 4)},
            "flat=shard:0:outer=3 x=shard:1",
            "y=each-chip",
        ),
    ],
)
def test_the_tensors_of_a_formula_are_cut_alike(text, inputs, layout, out_layout):
    (row,) = plan_batch(formula_model(text, inputs, 4), shard="n", **MACHINE).rows
    record = row.to_record()
    assert (record["status"], record["layout"], record["out_layout"]) == ("complete", layout, out_layout)


def test_a_sweep_shards_every_point_and_leaves_copies_on_one_chip():
    workload = read_workload(BLOCK, dims={"batch": 2, "sequence": 4})
    vary = {"shard": ["batch", "sequence"], "dim:batch": [4], "chips": [2]}
    for point in plan_sweep(vary, workload, tiles=4).points:
        resized = read_workload(BLOCK, dims={"batch": 4, "sequence": 4})
        alone = plan_batch(resized, shard=point.values["shard"], **MACHINE)
        assert [row.problem.target.chips for row in point.batch.rows] == [2, 2, 1, 2]
        assert (layouts(point.batch), point.cycles) == (layouts(alone), alone.cycles)


def test_the_result_can_be_read_as_a_list_again(cli):
    onnx.save(BLOCK, "block.onnx")
    _, first, _ = cli(
        "batch block.onnx --dim batch=3,sequence=4 --shard batch --tiles 4 --chips 2 --json --csv a.csv"
    )
    _, again, _ = cli("batch a.csv --json")
    assert [row["cycles"] for row in json.loads(again)] == [row["cycles"] for row in json.loads(first)]


@pytest.mark.parametrize(
    ("source", "keywords", "message"),
    [
        (BLOCK, {"shard": "hidden"}, "hidden.*batch.*sequence"),
        (BLOCK, {"shard": "batch"}, "--dim batch=SIZE"),
        (BLOCK, {"shard": "batch", "layout": "free"}, "does not go with --layout"),
        (model("y = ReduceMax (x)"), {"shard": "batch"}, "--layout shard:AXIS"),
        ([{"shape": 8, "axes": 0}], {"shard": "batch"}, "is for models"),
    ],
    ids=["unknown", "unbound", "layout", "fixed", "list"],
)
def test_bad_input_is_named(source, keywords, message):
    with pytest.raises(ValueError, match=message):
        plan_batch(source, **keywords)
