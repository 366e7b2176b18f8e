"""Small models from text. Importing this skips the module of tests if onnx is not installed."""

import pytest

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
