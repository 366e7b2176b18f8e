"""Against the onnx package itself: no operator passes in silence, and its node tests run to their outputs."""

import importlib
import pkgutil
import re

import numpy as np
import pytest

from onnx_models import model, onnx
from tilereduce.planner import plan, read_workload
from tilereduce.planner.importer import operators, other_operators

MODULES = ("reduce", "global", "averagepool", "einsum", "dynamicq", "softmax", "logsoftmax", "normalization")
TINY = {"tiles": 2}
STEPS = {"abs": np.abs, "sqrt": np.sqrt, "log": np.log}
# From the operators' definitions: those whose result depends on whole runs of an input.
REDUCING = """Reduce Pool Norm Softmax Attention Arg Hardmax Loss Cum TopK LRN Einsum DynamicQuantize Det DFT
    STFT Col2Im RoiAlign Unique Multinomial NonMaxSuppression TreeEnsemble SVM Linear.*r$ Gradient"""


def test_every_operator_is_planned_known_not_to_reduce_or_listed():
    for schema in onnx.defs.get_all_schemas():
        node = onnx.helper.make_node(schema.name, ["x"], ["y"], domain=schema.domain)
        source = model("y = Identity (x)")
        source.graph.node[0].CopyFrom(node)
        workload, kind = read_workload(source), f"{schema.domain}.{schema.name}".lstrip(".")
        silent = not workload.items and not any(schema.name in note for note in workload.notes)
        assert silent == (kind in other_operators._NO_REDUCTION), kind
        if re.search("|".join(REDUCING.split()), schema.name) and not schema.name.startswith(
            ("Random", "String")
        ):
            assert not silent, kind
    assert not operators._OPERATORS.keys() & (other_operators._NO_REDUCTION | other_operators._PRODUCTS)


def node_tests():
    """Importing a module of cases makes them; importing them all takes long."""
    package = importlib.import_module("onnx.backend.test.case.node")
    with np.errstate(all="ignore"):
        for module in pkgutil.iter_modules(package.__path__):
            if module.name.startswith(MODULES) or module.name.endswith(MODULES):
                importlib.import_module(f"{package.__name__}.{module.name}")
    cases = [case for case in package._NodeTestCases if "expanded" not in case.name]
    return [case for case in cases if case.model.graph.node[0].op_type in operators._OPERATORS]


def as_stored(case):
    """The case's model, with its axes as a constant."""
    source = onnx.ModelProto()
    source.CopyFrom(case.model)
    for info, value in list(zip(source.graph.input, case.data_sets[0][0], strict=True))[1:]:
        if value.dtype == np.int64:
            source.graph.initializer.append(onnx.numpy_helper.from_array(value, info.name))
    return source


def result_of(item, x):
    before, after = ([STEPS[op] for op, on in item.elementwise if on == side] for side in ("input", "result"))
    x = x.reshape(item.reduction.shape).astype(
        np.float32 if x.dtype.name in ("float64", "bfloat16") else x.dtype
    )
    result = plan(item.reduction, TINY).run(before[0](x) if before else x)
    return after[0](result) if after else result


def normalised(kind, items, x, parameters):
    """The node's output from the rows' results, with the element-wise work done here."""
    shape, axes = items[0].reduction.shape, items[0].reduction.axes
    view = x.reshape(shape)

    def run(item, values):
        return np.expand_dims(plan(item.reduction, TINY).run(values), axes)

    if "Softmax" in kind:
        shifted = view - run(items[0], view)
        logs = shifted - np.log(run(items[1], np.exp(shifted)))
        return np.exp(logs) if kind == "Softmax" else logs
    if kind == "LpNormalization":
        return np.nan_to_num(view / np.expand_dims(result_of(items[0], x), axes))
    mean = run(items[0], view) if len(items) == 2 else 0
    variance, epsilon = run(items[-1], view) - mean**2, parameters.pop()
    if kind == "MeanVarianceNormalization":
        return (view - mean) / (np.sqrt(variance) + epsilon)
    y = ((view - mean) / np.sqrt(variance + epsilon)).reshape(x.shape)
    trailing = () if kind in ("LayerNormalization", "RMSNormalization") else (1,) * (x.ndim - 2)
    gain, bias, *_ = [each.reshape(each.shape + trailing) for each in parameters] + [1, 0][len(parameters) :]
    return y * gain + bias


@pytest.mark.parametrize("case", node_tests(), ids=lambda case: case.name)
def test_a_node_test_runs_to_its_expected_output(case):
    ((x, *others), (expected, *more)), (node,) = case.data_sets[0], case.model.graph.node
    items = read_workload(as_stored(case), dtype=None if x.dtype == np.float16 else "float").items
    kind, given = node.op_type, {each.name: each.f for each in node.attribute}
    if not items or items[0].error:
        assert kind in ("AveragePool", "Einsum", "BatchNormalization") or re.search(
            "type|p = ", items[0].error
        )
        return
    with np.errstate(all="ignore"):
        if kind == "DynamicQuantizeLinear":
            least, most = (plan(item.reduction, TINY).run(x) for item in items)
            result, expected = (max(most, 0) - min(least, 0)) / 255 or 1, more[0]
        elif "Softmax" in kind or "Normalization" in kind:
            result = normalised(kind, items, x, [*others[:2], given.get("epsilon", 1e-5 if others else 1e-9)])
        else:
            result = result_of(items[0], x)
    np.testing.assert_allclose(np.reshape(result, expected.shape), expected, rtol=5e-3, atol=1e-3)
