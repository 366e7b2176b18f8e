"""Types, functions and shapes, as exporters and ONNX Runtime really write them."""

import json

import numpy as np
import pytest

from onnx_models import found, model, onnx
from tilereduce.planner import Reduction, plan, plan_sweep, read_workload

SHAPE = (2, 6, 4, 5)


@pytest.mark.parametrize(
    ("body", "types"),
    [
        ("LayerNormalization (x, s)", "half float"),
        ("LayerNormalization <stash_type = 10> (x, s)", "half half"),
        ("RMSNormalization (x, s)", "half float"),
        ("InstanceNormalization (x, s, s)", "half float"),
        ("BatchNormalization <training_mode = 1> (x, s, s, s, s)", "half float"),
        ("MeanVarianceNormalization (x)", "half float"),
        ("ReduceL2 (x)", "half float"),
        ("Attention <softmax_precision = 1> (x, x, x)", "float float"),
        ("ReduceMean (x)", "half half"),
    ],
)
def test_statistics_do_not_overflow(body, types):
    reduction = read_workload(model(f"y = {body}", 23, "float16[2,6,4,5] x")).items[-1].reduction
    assert f"{reduction.dtype} {reduction.out_dtype}" == types
    if types == "half float":
        assert np.isfinite(plan(reduction, {"tiles": 2}).run(np.full(SHAPE, 300, np.float16))).all()


def test_a_function_keeps_its_own_opset_and_its_defaults():
    functions = """
        <domain: "local", opset_import: ["" : 11]> Old (i) => (o) { o = Softmax (i) }
        <domain: "local", opset_import: ["" : 14]> Top <ax: ints = [1]> (i) => (o) {
            o = ReduceMax <axes: ints = @ax> (i) }
        <domain: "local", opset_import: ["" : 17, "local" : 1]> Both (i) => (o) {
            t = local.Old (i)  o = local.Top (t) }"""
    source = model("a = local.Both (x)  y = local.Top <ax = [2]> (a)", functions=functions)
    assert found(source) == [
        ("max", SHAPE, (1, 2, 3)),
        ("add", SHAPE, (1, 2, 3)),
        ("max", SHAPE, (1,)),
        ("max", (2, 1, 4, 5), (2,)),
    ]


@pytest.mark.parametrize(
    ("opset", "body", "expected"),
    [
        (18, "MaxPool <kernel_shape = [2,5], strides = [2,1]> (x)", [("max", (2, 6, 2, 2, 5), (3, 4))]),
        (18, "AveragePool <kernel_shape = [4,1]> (x)", [("add", SHAPE, (2,))]),
        (18, "MaxPool <kernel_shape = [1,1], strides = [2,2]> (x)", []),
        (18, "MaxPool <kernel_shape = [2,2], strides = [2,2]> (x)", "leave elements out"),
        (18, 'MaxPool <kernel_shape = [4,5], auto_pad = "SAME_UPPER"> (x)', "padded"),
        (18, "MaxPool <kernel_shape = [2,5]> (x)", "overlap"),
        (18, 'Einsum <equation = "a...c -> ..."> (x)', [("add", SHAPE, (0, 3))]),
        (18, 'Einsum <equation = "abcd->dcba"> (x)', []),
        (18, 'Einsum <equation = "abcc"> (x)', "diagonal"),
        (18, "DynamicQuantizeLinear (x)", [(op, SHAPE, (0, 1, 2, 3)) for op in ("min", "max")]),
        (18, 'ai.onnx.ml.Normalizer <norm = "L2"> (x)', [("square_add", SHAPE, (3,))]),
        (18, "TopK (x, k)", "sorts"),
        (18, "CumSum (x, k)", "every partial"),
        (18, 'ScatterND <reduction = "add"> (x, k, x)', "run time"),
        (11, "Softmax <axis = 4> (x)", "axis 4 does not exist"),
        (6, "BatchNormalization (x, s, s, s, s)", [(op, SHAPE, (0, 2, 3)) for op in ("add", "square_add")]),
        (6, "BatchNormalization <is_test = 1> (x, s, s, s, s)", []),
        (
            18,
            "com.microsoft.GroupNorm <groups = 5> (x, s, s)",
            [(op, (*SHAPE, 1), (1, 2, 4)) for op in ("add", "square_add")],
        ),
    ],
)
def test_an_operators_fate(opset, body, expected):
    rows = found(model(f"y = {body}", opset))
    assert expected in rows[0] if isinstance(expected, str) else rows == expected


def test_empty_axes_of_a_mean_variance_normalisation_are_all():
    source = model("y = MeanVarianceNormalization (x)")
    source.graph.node[0].attribute.add(name="axes", type=onnx.AttributeProto.INTS)
    assert found(source)[0] == ("add", SHAPE, (0, 1, 2, 3))


@pytest.mark.parametrize(
    "body",
    [
        "h = com.microsoft.SkipLayerNormalization (x, x, s)",
        "h = SimplifiedLayerNormalization (x, s)",
        "h = LayerNormalization (x, s)",
        "h = GroupNormalization <num_groups = 2> (x, s, s)",
        "h = com.microsoft.FastGelu (x)",
        "q = com.microsoft.QLinearAdd (u, f, z, u, f, z, f, z)  h = DequantizeLinear (q, f)",
        "h = com.microsoft.DynamicQuantizeMatMul (x, w, f)",
    ],
)
def test_shapes_pass_through_onnx_runtimes_operators(body):
    inputs = "float[N,16,64] x, float[64] s, uint8[N,16,64] u, float f, uint8 z, int8[64,64] w"
    source = model(
        f"{body}  y = ReduceMax (h)", 18 if "Group" in body else 11, inputs, "", "float[1,16,64] h"
    )
    assert found(source, dims={"N": 8})[-1] == ("max", (8, 16, 64), (0, 1, 2))


def test_a_declared_shape_that_may_be_stale_gets_a_note():
    source = model("h = local.Odd (x)  y = ReduceMax (h)", 18, "float[N,64] x", "", "float[1,64] h")
    assert "h is 1x64 only because the file says so" in read_workload(source, dims={"N": 8}).notes[0]
    assert found(source, dims={"N": 8}, tensor_shapes={"h": "8x64"})[1] == ("max", (8, 64), (0, 1))


def test_a_fixed_batch_size_can_be_changed():
    body = "r = Reshape (x, to)  a = ReduceMax (r)  odd = Reshape (x, other)  y = ReduceMin (odd)"
    source = model(
        body, 18, "float[1,4,6] x", "", "int64[2] to = {1, 24}, int64[2] other = {6, 4}, float[1,24] r"
    )
    first, second = found(source, input_shapes={"x": (8, 4, 6)})
    assert (
        first == ("max", (8, 24), (0, 1)) and "8x4x6 cannot become 6x4, so give --tensor-shape odd=" in second
    )
    for shapes, cause in (({"z": 8}, "unknown input 'z'"), ({"x": 8}, "has 3 axes")):
        with pytest.raises(ValueError, match=cause):
            read_workload(source, input_shapes=shapes)


def test_a_shape_that_depends_on_the_data_is_asked_for(cli):
    body = "kept = Compress <axis = 0> (x, c)  s = Shape (kept)  r = ConstantOfShape (s)  y = ReduceMax (r)"
    onnx.save(model(body, 18, "float[9,4] x, bool[9] c"), "m.onnx")
    status, out, err = cli("batch m.onnx")
    assert status == 0 and "1 node was left out" in out and "--tensor-shape kept=SHAPE" in out
    assert "warning: NOTHING in m.onnx could be planned" in err
    assert json.loads(cli("batch m.onnx --tiles 2 --json --tensor-shape kept=5,4")[1])[0]["shape"] == [5, 4]


def test_sizes_are_settings_of_a_sweep(cli):
    onnx.save(source := model("y = ReduceMax <axes = [1]> (x)", 17, "float[batch,seq] x"), "m.onnx")
    rows = json.loads(cli("sweep m.onnx --dim batch=1,8,seq=64 --tiles 2 --json")[1])
    wanted = [plan(Reduction((n, 64), 1, "max", "float"), {"tiles": 2}).cycles for n in (1, 8)]
    assert [(row["dim:batch"], row["cycles"]) for row in rows] == list(zip((1, 8), wanted, strict=True))
    sweep = plan_sweep({"input_shape:x": ["1x64", (8, 64)]}, source, tiles=2)
    assert [point.cycles for point in sweep.points] == wanted
