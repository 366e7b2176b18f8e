"""Small models from text. Importing this skips the module of tests if onnx is not installed."""

import numpy as np
import pytest

from tilereduce.planner import Formula, plan
from tilereduce.planner.workloads.reading import read_workload

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnx.parser")


def model(body, opset=18, inputs="float[2,6,4,5] x", functions="", declared=""):
    imports = f'"" : {opset}, "local" : 1, "com.microsoft" : 1, "ai.onnx.ml" : 1'
    graph = f"g ({inputs}) => (y) {f'<{declared}>' if declared else ''} {{ {body} }}"
    return onnx.parser.parse_model(f"<ir_version: 9, opset_import: [{imports}]> {graph} {functions}")


def found(source, **keywords):
    items = read_workload(source, **keywords).items
    return [item.error or (item.reduction.op, item.reduction.shape, item.reduction.axes) for item in items]


def tensors_by_runtime(source, names, feeds):
    """The values that ONNX Runtime gives to a model's tensors. Inputs without a feed are random."""
    runtime = pytest.importorskip("onnxruntime")
    random = np.random.default_rng(1)
    values = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in source.graph.initializer}
    feeds = dict(feeds)
    for info in source.graph.input:
        kind = info.type.tensor_type
        if info.name not in feeds:
            data = random.normal(size=[dim.dim_value for dim in kind.shape.dim])
            dtype = onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type)
            feeds[info.name] = np.asarray(data > -0.8 if dtype.kind in "bi" else data).astype(dtype)
    values |= feeds
    wanted = [name for name in dict.fromkeys(names) if name not in values]
    if not wanted:
        return values
    opened = onnx.ModelProto()
    opened.CopyFrom(source)
    del opened.graph.output[:]
    opened.graph.output.extend(onnx.ValueInfoProto(name=name) for name in wanted)
    options = runtime.SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = runtime.InferenceSession(opened.SerializeToString(), options)
    return values | dict(zip(wanted, session.run(wanted, feeds), strict=True))


def check_against_runtime(source, items, feeds=(), target=None, tolerance=1e-4):
    """Runs each row on the tensors that ONNX Runtime computes: by its plan for `target`, or else by NumPy."""
    names = [tensor.name for item in items for tensor in item.tensors.values()]
    values = tensors_by_runtime(source, names, feeds)
    plans = {}
    for item in items:
        problem = item.reduction
        if target and problem not in plans:
            plans[problem] = plan(problem, target)
        if isinstance(problem, Formula):
            arrays = {
                name: item.tensors[name].as_input(values[item.tensors[name].name], given.shape)
                for name, given in problem.inputs.items()
            }
            results = plans[problem].run(**arrays) if target else problem.evaluate(**arrays)
        else:
            x = item.tensors["x"].as_input(values[item.tensors["x"].name], problem.shape)
            results = {"out": (plans.get(problem) or plan(problem, {"tiles": 1})).run(x)}
        for name, result in results.items():
            expected = values[item.tensors[name].name]
            if result.size == expected.size:
                result = result.reshape(expected.shape)
            result = np.broadcast_to(result, expected.shape)
            np.testing.assert_allclose(result, expected, rtol=tolerance, atol=tolerance, err_msg=item.name)
