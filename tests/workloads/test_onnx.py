"""Finding the reductions of ONNX models."""

import json
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from onnx_models import found, model, onnx
from tilereduce.planner import Reduction
from tilereduce.planner.workloads.batches import plan_batch
from tilereduce.planner.workloads.reading import read_workload

RESNET = Path(onnx.__file__).parent / "backend/test/data/light/light_resnet50.onnx"
_QUANTISED = {("formula", (8, 128, 384), None): 18, ("formula", (8, 128, 1536), None): 6}


@pytest.mark.parametrize(
    ("opset", "body", "axes"),
    [
        (1, "y = ReduceSum <axes = [1]> (x)", (1,)),
        (11, "y = ReduceSum <axes = [-1, 0]> (x)", (0, 3)),
        (11, "y = ReduceSum (x)", (0, 1, 2, 3)),
        (13, "a = Constant <value = int64[2] {2, -3}> () y = ReduceSum (x, a)", (1, 2)),
        (13, "a = Constant <value_ints = [3]> () b = Identity (a) y = ReduceSum (x, b)", (3,)),
        (13, "a = Constant <value = int64[0] {}> () y = ReduceSum (x, a)", (0, 1, 2, 3)),
        (13, "a = Constant <value = int64[0] {}> () y = ReduceSum <noop_with_empty_axes = 1> (x, a)", ()),
        (18, "y = ReduceMean <noop_with_empty_axes = 1> (x)", ()),
        (17, "y = ReduceMean <axes = [2]> (x)", (2,)),
    ],
)
def test_axes_in_every_form(opset, body, axes):
    assert found(model(body, opset)) == [("add", (2, 6, 4, 5), axes)]


@pytest.mark.parametrize(
    ("opset", "body", "ops", "axes"),
    [
        (11, "y = Softmax (x)", "max add", (1, 2, 3)),
        (11, "y = LogSoftmax <axis = -2> (x)", "max add", (2, 3)),
        (13, "y = Softmax (x)", "max add", (3,)),
        (13, "y = Softmax <axis = 1> (x)", "max add", (1,)),
        (17, "y = LayerNormalization <axis = 2> (x, s)", "add square_add", (2, 3)),
        (6, "y = InstanceNormalization (x, s, b)", "add square_add", (2, 3)),
        (15, "y = BatchNormalization <training_mode = 1> (x, s, b, m, v)", "add square_add", (0, 2, 3)),
        (7, "y, p, q = BatchNormalization <spatial = 0> (x, s, b, m, v)", "add square_add", (0,)),
        (13, "y = MeanVarianceNormalization (x)", "add square_add", (0, 2, 3)),
        (23, "y = RMSNormalization (x, s)", "square_add", (3,)),
        (13, "y = LpNormalization <p = 1, axis = 1> (x)", "add", (1,)),
        (13, "y = com.microsoft.SkipLayerNormalization (x, x, s)", "add square_add", (3,)),
    ],
)
def test_operators_whose_results_go_to_consumers(opset, body, ops, axes):
    source = model(body, opset)
    assert found(source) == [(op, (2, 6, 4, 5), axes) for op in ops.split()]
    for item in read_workload(source).items:
        assert (item.settings["out_layout"], item.joint) == ("consumers", ops == "add square_add")


def test_groups_pools_and_attention():
    body = """n = GroupNormalization <num_groups = 3> (x, s, s)  a = GlobalAveragePool (n)
        m = GlobalMaxPool (x)  l = GlobalLpPool (x)  y = Attention (x, k, k)"""
    items = read_workload(model(body, 23, "float[2,6,4,5] x, float[6] s, float[2,6,9,5] k")).items
    assert [item.reduction for item in items] == [
        *(Reduction((2, 3, 2, 4, 5), (2, 3, 4), op, "float") for op in ("mean", "mean_square")),
        *(Reduction((2, 6, 4, 5), (2, 3), op, "float") for op in ("mean", "max", "square_add")),
        *(Reduction((2, 6, 4, 9), 3, op, "float") for op in ("max", "add")),
    ]


@pytest.mark.parametrize(
    ("body", "work"),
    [
        ("y = Softmax (x)", "subtract exp divide"),
        ("y = LogSoftmax (x)", "subtract exp log subtract"),
        ("y = LayerNormalization (x, s)", "subtract square subtract add sqrt divide multiply"),
        ("y = InstanceNormalization (x, s, b)", "subtract square subtract add sqrt divide multiply add"),
    ],
)
def test_a_node_has_a_whole_cost_that_the_total_leaves_out(body, work):
    batch = plan_batch(model(body), tiles=2)
    assert [step.op for row in batch.rows for step in row.item.elementwise] == work.split()
    assert all(
        row.node_cycles == batch.cycles + batch.elementwise_cycles > batch.cycles for row in batch.rows
    )
    with pytest.raises(ValueError, match="depend on each other"):
        plan_batch(model(body), joint=True)


def test_batch_normalisation_waits_for_training():
    source = model("y = BatchNormalization (x, s, b, m, v)")
    assert found(source) == [] and "--training" in read_workload(source).notes[0]
    assert len(found(source, training=True)) == 2


@pytest.mark.parametrize("opset", [9, 11, 12])
def test_shapes_that_the_graph_computes(opset):
    body = """s = Shape (x)  zero = Constant <value = int64 {0}> ()  b = Gather (s, zero)
        two = Constant <value = int64 {2}> ()  twice = Mul (b, two)  u = Unsqueeze <axes = [0]> (twice)
        rest = Constant <value = int64[1] {-1}> ()  to = Concat <axis = 0> (u, rest)  r = Reshape (x, to)
        y = ReduceMax <axes = [1]> (r)"""
    source = model(body, opset, "float[batch_size, ?] x")
    assert found(source, dims={"batch": 3, "x:1": 10}) == [("max", (6, 5), (1,))]
    assert "bind x:1 with --dim" in found(source, dims={"batch_size": 3})[0]
    with pytest.raises(ValueError, match=r"unknown dimension 'bacth_size' \(did you mean 'batch_size'"):
        read_workload(source, dims={"bacth_size": 3})


def test_branches_and_functions_are_searched():
    body = """h = local.Pool (x)  no = Constant <value = bool {0}> ()
        r = If (no) <then_branch = t () => (a) { a = ReduceMin (x) },
            else_branch = e () => (b) { b = Relu (h) }>
        y = If (c) <then_branch = t () => (d) { d = ReduceProd (r) },
            else_branch = e () => (f) { f = ReduceL2 (x) }>"""
    function = '<domain: "local", opset_import: ["" : 18]> Pool (i) => (o) { o = GlobalMaxPool (i) }'
    source = model(body, inputs="float[2,6,4] x, bool c", functions=function)
    assert found(source) == [
        ("max", (2, 6, 4), (2,)),
        "it lies in a branch that is never taken",
        ("mul", (2, 6, 1), (0, 1, 2)),
        ("square_add", (2, 6, 4), (0, 1, 2)),
    ]
    assert "inside If" in read_workload(source).notes[0]


def test_dtype_changes_floating_point_types_only():
    body = "a = ReduceSum (x) b = ReduceSum (d) c = ReduceSum (i) y = ReduceMax (t)"
    items = read_workload(
        model(body, 20, "float[4] x, bfloat16[4] d, int32[4] i, bool[4] t"), dtype="fp16"
    ).items
    assert [item.reduction.dtype for item in items] == ["half", "half", "int", "bool"]
    assert items[-1].reduction.op == "logical_or"


def test_nodes_without_a_plan_are_listed_and_not_fatal(cli):
    body = """a = ReduceSum (i)  b = ReduceSum (x, axes)  c = CumSum (x, axes)  o = local.Odd (x)
        d = Softmax (o)  e = ReduceSum (huge)  f = Softmax <axis = "last"> (x)
        g = local.ReduceSum (x)  h = ReduceSum ()  y = ReduceSum (x)"""
    onnx.save(
        model(body, inputs="float[4,8] x, int64[4] i, int64[1] axes, float[65536,65536] huge"), "m.onnx"
    )
    status, out, _ = cli("batch m.onnx --json")
    *failed, last = json.loads(out)
    causes = [
        "int64",
        "run time",
        "every partial",
        "not known",
        "unknown",
        "tiles",
        "axes must",
        "not known",
        "inputs or attributes",
    ]
    assert status == 0 and last["cycles"] > 0
    for row, name, cause in zip(failed, "abcodefgh", causes, strict=True):
        assert (row["name"], row["cycles"]) == (name, None) and cause in row["error"]
    assert "a: type int64 is not supported" in cli("batch m.onnx")[1]


def test_external_data_is_never_read(tmp_path, monkeypatch):
    source = model("h = MatMul (x, w)  s = Softmax (h)  y = ReduceSum (h, a)", inputs="float[2,6] x")
    arrays = {"w": np.ones((6, 3), np.float32), "a": np.array([1])}
    source.graph.initializer.extend(
        onnx.numpy_helper.from_array(array, name) for name, array in arrays.items()
    )
    monkeypatch.chdir(tmp_path)
    onnx.save(source, "m.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    with_weights = found("m.onnx")
    Path("weights").unlink()
    assert found("m.onnx") == with_weights
    assert with_weights[0] == ("max", (2, 3), (1,)) and "external file" in with_weights[2]


@pytest.mark.parametrize("content", [b"", b"version https://git-lfs", RESNET.read_bytes()[:999]], ids=len)
def test_a_damaged_model_is_bad_input(cli, content):
    Path("m.onnx").write_bytes(content)
    status, _, err = cli("batch m.onnx")
    assert status == 2 and err.startswith("tilereduce: m.onnx: not an ONNX model") and err.count("\n") == 1


def test_the_missing_extra_is_named(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert cli("batch m.onnx") == (
        2,
        "",
        "tilereduce: reading a model needs the extra 'onnx': pip install onnx onnx-ir onnx-shape-inference\n",
    )


def test_resnet_in_training(cli):
    status, out, _ = cli("batch --training --json --tiles 32", RESNET)
    rows = json.loads(out)
    norms = [row for row in rows if row["operator"] == "BatchNormalization"]
    assert status == 0 and [row["operator"] for row in rows if not row["cycles"]] == [
        "MaxPool"
    ]  # it overlaps
    assert (len(norms), len({tuple(row["shape"]) for row in norms})) == (2 * 53, 12)
    for mean, power in zip(norms[::2], norms[1::2], strict=True):
        assert mean["joint_group"] == power["joint_group"] is not None
        assert (
            mean["total_cycles"] + power["total_cycles"]
            == mean["joint_cycles"]
            <= mean["cycles"] + power["cycles"]
        )
        assert (
            mean["node_cycles"]
            == mean["joint_cycles"] + mean["elementwise_cycles"] + power["elementwise_cycles"]
        )


@pytest.mark.parametrize("optimised", [False, True], ids=["as published", "optimised by ONNX Runtime"])
@pytest.mark.parametrize(("file", "quantisers"), [("model", 0), ("model_quantized", 24)])
def test_minilm_from_hugging_face(tmp_path, file, quantisers, optimised):
    hub = pytest.importorskip("huggingface_hub")
    try:
        path = hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}.onnx")
    except Exception as error:
        pytest.skip(f"Xenova/all-MiniLM-L6-v2 cannot be downloaded ({type(error).__name__})")
    if optimised:
        runtime = pytest.importorskip("onnxruntime")
        options = runtime.SessionOptions()
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath = str(tmp_path / "m.onnx")
        runtime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        path = options.optimized_model_filepath
    dims = {"batch_size": 8, "sequence_length": 128}
    parts, whole = (read_workload(path, dims=dims, whole=whole) for whole in (False, True))
    assert len([item.reduction for item in parts.items]) == 2 * (19 + quantisers)
    assert parts.notes[-1].startswith("--whole") and parts.notes[-1].endswith(f"has {19 + quantisers}")
    described = (item.description for item in whole.items)
    assert Counter((cells["op"], tuple(cells["shape"]), cells.get("epsilon")) for cells in described) == {
        ("layer_norm", (8, 128, 384), 1e-12): 13,
        ("softmax", (8, 12, 128, 128), None): 6,
    } | {key: count for key, count in _QUANTISED.items() if quantisers}
    assert len({item.reduction for item in whole.items}) == 3 + 2 * bool(quantisers)
