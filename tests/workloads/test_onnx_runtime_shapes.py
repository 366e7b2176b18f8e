"""Shapes that ONNX's inference lacks or gets wrong, and sliding windows, against ONNX Runtime."""

import itertools

import numpy as np
import pytest

from onnx_models import model, onnx
from tilereduce.planner import read_workload

onnxruntime = pytest.importorskip("onnxruntime")


def model_of(body, opset, **arrays):
    """The arrays are constants. The body makes `t`, and the model ends with its maximum."""
    source = model(f"{body}  c = Cast <to = 1> (t)  y = ReduceMax (c)", opset, inputs="")
    source.graph.initializer.extend(onnx.numpy_helper.from_array(a, name) for name, a in arrays.items())
    source.graph.output.add(name="t")
    return source


def run(source):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(source.SerializeToString(), options).run(["t"], {})[0]


def shapes(source):
    return [item.error or item.reduction.shape for item in read_workload(source).items]


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


BYTES = {"b": ones(1, 3, 17, 8, dtype=np.uint8), "s": ones(), "z": ones(dtype=np.uint8)}


@pytest.mark.parametrize(
    ("pool", "opset"),
    [
        *[("AveragePool <{}> (x)", opset) for opset in (10, 17, 19, 22)],
        *[("MaxPool <{}> (x)", opset) for opset in (10, 17)],
        ("LpPool <{}> (x)", 18),
        ("com.microsoft.NhwcMaxPool <{}> (b)", 17),
        ("com.microsoft.QLinearAveragePool <{}> (b, s, z, s, z)", 17),
        ("com.microsoft.QLinearAveragePool <{}, channels_last = 1> (b, s, z, s, z)", 17),
    ],
)
def test_a_pool_that_rounds_up_has_no_window_that_starts_in_the_padding(pool, opset):
    paddings = ["pads = [1,1,1,1]", "pads = [0,0,0,1]", 'auto_pad = "VALID"', 'auto_pad = "SAME_UPPER"']
    for (width, stride), padding in itertools.product([(2, 2), (3, 2), (2, 3)], paddings):
        given = f"kernel_shape = [{width},{width}], strides = [{stride},{stride}], ceil_mode = 1, {padding}"
        source = model_of(f"t = {pool.format(given)}", opset, x=ones(1, 3, 17, 8), **BYTES)
        assert shapes(source)[-1] == run(source).shape, given


LSTM = 'DynamicQuantizeLSTM <hidden_size = 4, direction = "bidirectional"> '
LSTM += '(x, w, r, "", "", "", "", "", s, z, s, z)'
LSTM_INPUTS = {
    "x": ones(5, 3, 6),
    "w": ones(2, 6, 16, dtype=np.uint8),
    "r": ones(2, 4, 16, dtype=np.uint8),
    "s": ones(2),
    "z": ones(2, dtype=np.uint8),
}
MATRICES = {"x": ones(3, 6), "m": ones(6, 5), "b": ones(3, 6, dtype=np.uint8), "s": ones()}
MATRICES |= {"w": ones(6, 5, dtype=np.uint8), "i": ones(6, 6, dtype=np.int16)}
IMAGES = {"x": ones(2, 3, 8, 8), "w": ones(4, 3, 3, 3), "g": ones(2, 5, 6, 2)}


@pytest.mark.parametrize(
    ("outputs", "call", "arrays"),
    [
        ("t", LSTM, LSTM_INPUTS),
        ("a, h, t", LSTM, LSTM_INPUTS),
        ("t", "DynamicQuantizeMatMul (x, w, s)", MATRICES),
        ("t", "MatMulIntegerToFloat (b, w, s, s)", MATRICES),
        ("t", "MatMulInteger16 (i, i)", MATRICES),
        ("t", 'FusedGemm <activation = "Relu"> (x, m)', MATRICES),
        ("t", "Trilu (x)", MATRICES),
        ("t", "ExpandDims (x, k)", MATRICES | {"k": np.array(-2, np.int32)}),
        ("t", "GatherND (x, k)", MATRICES | {"k": ones(4, 1, dtype=np.int64)}),
        ("t", "Pad (x, k)", MATRICES | {"k": np.array([0, 1, 2, 3])}),
        ("t", "Range (a, b, a)", {"a": np.array(2), "b": np.array(9)}),
        ("t", "QuantizeLinear (s, s, z)", BYTES),
        ("t", "DequantizeLinear (b, s, z)", BYTES),
        ("t", 'FusedConv <activation = "Relu"> (x, w)', IMAGES),
        ("t", "GridSample (x, g)", IMAGES),
        (
            "t",
            "MatMulBnb4 <K = 16, N = 4, block_size = 16, quant_type = 1> (x, w, s)",
            {"x": ones(2, 3, 16), "w": ones(32, dtype=np.uint8), "s": ones(4)},
        ),
        (
            "t",
            "GatherBlockQuantized <bits = 4, block_size = 16> (w, k, s)",
            {"w": ones(9, 16, dtype=np.uint8), "k": ones(2, 3, dtype=np.int64), "s": ones(9, 2)},
        ),
    ],
    ids=lambda value: value.split()[0] if isinstance(value, str) else "",
)
def test_a_quantised_or_fused_operator_passes_its_shape_on(outputs, call, arrays):
    source = model_of(f"{outputs} = com.microsoft.{call}", 17, **arrays)
    assert shapes(source)[-1] == run(source).shape


@pytest.mark.parametrize("window", [-1, 1, 3, 20])
def test_grouped_attention_takes_its_softmax_over_the_window(window):
    """The values are the unit vectors, so each query's output is its weights."""
    call = f"GroupQueryAttention <num_heads = 1, kv_num_heads = 1, local_window_size = {window}>"
    source = model_of(
        f't, pk, pv = com.microsoft.{call} (q, q, v, "", "", last, total)',
        17,
        q=ones(1, 8, 8),
        v=np.eye(8, dtype=np.float32)[None],
        last=np.array([7], np.int32),
        total=np.array(8, np.int32),
    )
    assert shapes(source)[0] == (1, 1, 8, np.count_nonzero(run(source), axis=-1).max())


@pytest.mark.parametrize(
    "window",
    ["= 2, is_causal = 1", "= 2, right_window_size = 1", "= 1", "= 0, right_window_size = 0", "= 30", "= -1"],
)
def test_standard_attention_takes_its_softmax_over_the_window(window):
    from onnx.reference import ReferenceEvaluator

    units = np.eye(12, dtype=np.float32)[None, None]
    source = model_of(
        f't, pk, pv = Attention <left_window_size {window}> (q, q, v, "", old_keys, old_values)',
        25,
        q=ones(1, 1, 5, 12),
        v=units[:, :, 7:],
        old_keys=ones(1, 1, 7, 12),
        old_values=units[:, :, :7],
    )
    (weights,) = ReferenceEvaluator(source).run(["t"], {})
    assert shapes(source)[0] == (1, 1, 5, np.count_nonzero(weights, axis=-1).max())
