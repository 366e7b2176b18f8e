"""With `whole`, groups of nodes become formulas. Each is run against ONNX Runtime on the same data."""

import json

import numpy as np
import pytest

from onnx_models import check_against_runtime, model, onnx
from tilereduce.planner import (
    Effort,
    Formula,
    Input,
    ModelTensor,
    NoPlanError,
    Reduction,
    formulas,
    load_plan,
    plan,
    plan_batch,
    read_workload,
)
from tilereduce.planner.importer import operators

TINY = {"tiles": 2}
INPUTS = "float[3,6,6] x, float[3,6,6] z, float[6] g, float[6] b, float[6,6] w, bool[3,1,6] keep"
CONSTANTS = """float two = {2}, float one = {1}, float zero = {0}, float half = {0.5}, float minus = {-1},
    float e = {0.001}, float n = {6}, float sixth = {0.16666667}, float low = {-1000}, float lowest = {-3e38},
    float nothing = {-inf}, float[6] causal = {0,0,0,-inf,-inf,-inf},
    int64[1] a = {-1}, int64[1] first = {0}, int64[3] full = {3,6,6}, int64[2] flat = {18,6}"""
CENTRED = "m = ReduceMean (x, a)  d = Sub (x, m)"
VARIANCE = f"{CENTRED}  q = Pow (d, two)  v = ReduceMean (q, a)"
ROOT = "p = Add (e, v)  r = Sqrt (p)"
AFFINE = "k = Mul (g, u)  y = Add (k, b)"
POWER = f"q = Mul (x, x)  v = ReduceMean (q, a)  {ROOT}"
EXPONENTIALS = "d = Sub (x, m)  p = Exp (d)  t = ReduceSum (p, a)"
SUMMED = f"m = ReduceMax (x, a)  {EXPONENTIALS}"
CLAMP_BY_TEST = "top = ReduceMax (x, a)  c = Less (top, low)  m = Where (c, low, top)"
CLAMP_BY_TENSOR = "top = ReduceMax <keepdims = 0> (x, a)  c = Max (b, top)  m = Unsqueeze (c, a)"
MOST_OVER_LEAST = "most = Max (r, one)  least = Min (r, one)  f = Div (most, least)"
ONE_PASS = "m = ReduceMean (x, a)  q = Mul (x, x)  s = ReduceMean (q, a)  mm = Mul (m, m)"


def small(body, inputs=INPUTS, opset=18):
    return model(body, opset, inputs, "", CONSTANTS)


def whole(source, **keywords):
    workload = read_workload(source, whole=True, **keywords)
    assert not any("could not be made" in note for note in workload.notes)
    return workload.items


def ops(items):
    return [item.description.get("op") or item.reduction.op for item in items]


LAYER_NORMS = {
    "operator": "y = LayerNormalization <epsilon = 0.001> (x, g, b)",
    "usual": f"{VARIANCE}  {ROOT}  u = Div (d, r)  {AFFINE}",
    "pools": f"""m = GlobalAveragePool (x)  d = Sub (x, m)  q = Mul (d, d)  v = GlobalAveragePool (q)  {ROOT}
        u = Div (d, r)  {AFFINE}""",
    "windows": f"""m = AveragePool <kernel_shape = [6]> (x)  d = Sub (x, m)  q = Mul (d, d)
        v = AveragePool <kernel_shape = [6]> (q)  {ROOT}  u = Div (d, r)  {AFFINE}""",
    "sums": f"""s = ReduceSum (x, a)  m = Div (s, n)  d = Sub (x, m)  t = ReduceSumSquare (d, a)
        v = Mul (sixth, t)  {ROOT}  u = Div (d, r)  {AFFINE}""",
    "powers": f"{VARIANCE}  p = Add (v, e)  r = Pow (p, half)  i = Pow (r, minus)  u = Mul (i, d)  {AFFINE}",
    "gain first": f"{VARIANCE}  {ROOT}  k = Mul (d, g)  u = Div (k, r)  y = Add (u, b)",
    "folded": f"""{VARIANCE}  {ROOT}  i = Reciprocal (r)  f = Mul (i, g)  u = Mul (x, f)  mf = Mul (m, f)
        s = Sub (b, mf)  y = Add (u, s)""",
    "one pass": f"{ONE_PASS}  v = Sub (s, mm)  {ROOT}  d = Sub (x, m)  u = Div (d, r)  {AFFINE}",
    "clamped": f"{ONE_PASS}  c = Sub (s, mm)  v = Relu (c)  {ROOT}  d = Sub (x, m)  u = Div (d, r)  {AFFINE}",
    "expanded": f"""s = ReduceMean <keepdims = 0> (x, a)  m = Unsqueeze (s, a)  size = Shape (x)
        wide = Expand (m, size)  negated = Neg (wide)  d = Add (negated, x)  l = ReduceL2 (d, a)
        q = Mul (l, l)  v = Div (q, n)  {ROOT}  rr = Expand (r, full)  u = Div (d, rr)  {AFFINE}""",
    "flattened": f"""rows = Reshape (x, flat)  m = ReduceMean (rows, a)  d = Sub (rows, m)  q = Mul (d, d)
        v = ReduceMean (q, a)  {ROOT}  f = Div (d, r)  u = Reshape (f, full)  {AFFINE}""",
}


@pytest.mark.parametrize("body", LAYER_NORMS.values(), ids=LAYER_NORMS)
def test_a_layer_norm_is_the_same_formula_however_it_is_spelt(body):
    (item,) = whole(source := small(body))
    (usual,) = whole(small(LAYER_NORMS["operator"]))
    assert item.reduction == usual.reduction
    assert item.description == {
        "shape": [3, 6, 6],
        "axes": [2],
        "op": "layer_norm",
        "dtype": "float",
        "epsilon": 0.001,
    }
    assert {name: tensor.name for name, tensor in item.tensors.items()} == {
        "x": "x",
        "gain": "g",
        "bias": "b",
        "y": "y",
    }
    check_against_runtime(source, [item])
    assert "the model has 1" in read_workload(source).notes[0]


def test_a_variance_that_cancels_as_written_gets_an_accurate_plan():
    (item,) = whole(small(LAYER_NORMS["one pass"]))
    x = 10_000 + np.random.default_rng(0).integers(4, size=(3, 6, 6))
    result = plan(item.reduction, TINY).run(x=x, gain=np.ones(6), bias=np.zeros(6))["y"]
    np.testing.assert_allclose(result, formulas.layer_norm(x, epsilon=0.001), atol=0.01)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (f"{SUMMED}  y = Div (p, t)", "softmax"),
        (f"top = ReduceMax (x, a)  m = Max (top, low)  {EXPONENTIALS}  y = Div (p, t)", "softmax"),
        (f"top = ReduceMax (x, a)  m = Clip (top, low)  {EXPONENTIALS}  y = Div (p, t)", "softmax"),
        (f"{CLAMP_BY_TEST}  {EXPONENTIALS}  y = Div (p, t)", "softmax"),
        (f"{CLAMP_BY_TENSOR}  {EXPONENTIALS}  y = Div (p, t)", "softmax"),
        ("s = ReduceSum (x, a)  c = Greater (s, one)  m = Where (c, one, s)  y = Mul (x, m)", "formula"),
        ("p = Exp (x)  t = ReduceSum (p, a)  i = Reciprocal (t)  y = Mul (p, i)", "softmax"),
        ("l = ReduceLogSumExp (x, a)  d = Sub (x, l)  y = Exp (d)", "softmax"),
        ("s = Mul (x, half)  c = Where (keep, s, lowest)  y = Softmax (c)", "softmax"),
        ("c = Where (keep, low, x)  y = Softmax <axis = 1> (c)", "softmax"),
        (f"{SUMMED}  l = Log (t)  y = Sub (d, l)", "log_softmax"),
        (f"{POWER}  i = Div (one, r)  u = Mul (x, i)  y = Mul (u, g)", "rms_norm"),
        (f"{POWER}  u = Mul (x, g)  y = Div (u, r)", "rms_norm"),
        (f"{VARIANCE}  {ROOT}  again = Sub (x, m)  u = Div (again, r)  y = Add (u, x)", "layer_norm"),
        (f"{ONE_PASS}  y = Sub (s, mm)", "variance"),
        ("q = Pow (x, two)  s = ReduceSum (q, a)  y = Sqrt (s)", "l2_norm"),
        ("q = Abs (x)  y = ReduceMax (q)", "abs_max"),
        ("y = ReduceL1 (x, first)", "abs_add"),
        ("s = Add (x, b)  y = ArgMax <axis = 2, keepdims = 0> (s)", "argmax"),
        ("y = ArgMin (x)", "argmin"),
        ("r = Relu (x)  s = ReduceSum (r, a)  y = Relu (s)", "add"),
        ("u = LayerNormalization (x, g)  y = Softmax (u)", "layer_norm softmax"),
        (
            "l = LogSoftmax (x)  p = Mul (l, z)  s = ReduceSum (p, a)  t = Neg (s)  y = ReduceMean (t)",
            "formula",
        ),
        ("p = Mul (x, z)  s = ReduceSum (p, a)  d = Sub (z, s)  y = Mul (x, d)", "formula"),
        ("y = LpNormalization (x)", "formula"),
        # What only resembles a composite is not named so, and keeps its own steps.
        (f"{VARIANCE.replace('(q, a)', '(q, first)')}  {ROOT}  y = Div (d, r)", "formula"),
        (f"{VARIANCE}  r = Sqrt (v)  p = Add (r, e)  y = Div (d, p)", "formula"),
        (f"{VARIANCE}  p = Max (v, e)  r = Sqrt (p)  y = Div (d, r)", "formula"),
        (f"{VARIANCE}  {ROOT}  y = Mul (r, d)", "formula"),
        (f"{POWER}  y = Div (z, r)", "formula"),
        (f"{VARIANCE}  {ROOT}  {MOST_OVER_LEAST}  s = Mul (r, f)  y = Div (d, s)", "formula"),
        ("c = Max (x, low)  p = Exp (c)  t = ReduceSum (p, a)  o = Exp (x)  y = Div (o, t)", "formula"),
        ("s = ReduceSum <keepdims = 0> (w, a)  y = Div (w, s)", "formula"),
        ("p = Exp (w)  t = ReduceSum <keepdims = 0> (p, a)  y = Div (p, t)", "formula"),
        ("m = ReduceMax (x, a)  y = Abs (m)", "formula"),
        # A maximum that lies outside the group is not found again inside it.
        (f"top = ReduceMax (x, a)  m = Floor (top)  {EXPONENTIALS}  y = Div (p, t)", "max formula"),
    ],
)
def test_a_group_is_named_by_what_it_computes(body, expected):
    items = whole(source := small(body))
    assert ops(items) == expected.split()
    check_against_runtime(source, items)
    maxima = [
        step for item in items for step in getattr(item.reduction, "steps", ()) if step.op == "reduce_max"
    ]
    assert len(maxima) + ops(items).count("max") <= 1


@pytest.mark.parametrize(
    ("size", "scaling", "expected"),
    [
        (10**9, "Mul (s, c)", "rms_norm"),
        (768, "Mul (s, half_c)", "rms_norm"),
        (4097, "Div (s, fewer)", "formula"),
    ],
)
def test_a_mean_is_known_by_its_factor_at_any_size(size, scaling, expected):
    constants = f"""float c = {{{1 / size}}}, float half_c = {{{float(np.float16(1 / size))}}},
        float fewer = {{{size - 1}}}, float e = {{0.001}}, int64[1] a = {{1}}"""
    body = f"s = ReduceSumSquare (x, a)  v = {scaling}  {ROOT}  y = Div (x, r)"
    assert ops(whole(model(body, 18, f"float[1000,{size}] x", "", constants))) == [expected]


def test_a_tiny_number_is_not_overlooked():
    body = f"{SUMMED}  tiny = Constant <value = float {{1e-20}}> ()  s = Add (t, tiny)  y = Div (p, s)"
    (item,) = whole(small(body))
    assert item.description["op"] == "formula" and "1e-20" in item.reduction.text


@pytest.mark.parametrize(
    ("opset", "body"),
    [
        (
            17,
            "y, m, i = LayerNormalization (x, row, row)  t = Tanh (m)  u = Tanh (i)",
        ),
        (18, "y = InstanceNormalization (x, c, d)"),
        (21, "y = GroupNormalization <num_groups = 2> (x, c, d)"),
        (15, "y, m, v = BatchNormalization <training_mode = 1> (x, c, d, d, c)  t = Tanh (m)  u = Tanh (v)"),
        (18, "y = MeanVarianceNormalization (x)"),
        (23, "y = RMSNormalization (x, row)"),
        (11, "y = Softmax (x)"),
        (18, "y = LpPool <kernel_shape = [2,5], strides = [2,5]> (x)"),
        (18, "y = LpNormalization <p = 1, axis = 1> (x)"),
        (18, "s = Abs (x)  y = ReduceLogSum (s)"),
        (18, "y = com.microsoft.SkipLayerNormalization (z, z, row, row, row)"),
        (18, 'y, "", "", t = com.microsoft.SkipSimplifiedLayerNormalization (z, z, row)  u = Tanh (t)'),
    ],
)
def test_an_operator_is_one_formula_with_all_its_outputs(opset, body):
    source = model(body, opset, "float[2,4,6,5] x, float[2,3,5] z, float[4] c, float[4] d, float[5] row")
    (item,) = whole(source)
    assert len(item.reduction.outputs) == 1 + body.count("Tanh")
    check_against_runtime(source, [item])


def test_the_residual_stream_is_shared_out_between_the_norms():
    layers = [
        f"""u{n} = LayerNormalization (s{n}, g, b)  h{n} = MatMul (u{n}, w)  k{n} = Add (h{n}, b)
        s{n + 1} = Add (s{n}, k{n})"""
        for n in range(4)
    ]
    items = whole(source := small(f"s0 = Tanh (x)  {' '.join(layers)}  y = Tanh (s4)"))
    assert [item.nodes for item in items] == [("u0",), *((f"k{n - 1}", f"s{n}", f"u{n}") for n in (1, 2, 3))]
    assert ops(items) == ["layer_norm"] * 4 and len({item.reduction for item in items[1:]}) == 1
    assert {name: items[2].tensors[name].name for name in items[2].reduction.outputs} == {
        "total": "s2",
        "y": "u2",
    }
    check_against_runtime(source, items, target=TINY)


def test_no_path_leaves_a_group_and_returns():
    items = whole(source := small(f"{CENTRED}  h = MatMul (d, w)  v = ReduceMax (h, a)  y = Div (d, v)"))
    assert [item.nodes for item in items] == [("m", "d"), ("v", "y")]
    check_against_runtime(source, items)


def test_what_a_branch_reads_is_a_result():
    body = f"""{VARIANCE}  {ROOT}  u = Div (d, r)
        y = If (c) <then_branch = t () => (i) {{ i = Softmax (d) }},
        else_branch = f () => (j) {{ j = Neg (u) }}>"""
    outer, inner = whole(small(body, "float[3,6,6] x, bool c"))
    assert {tensor.name for tensor in outer.tensors.values()} == {"x", "d", "u"}
    assert inner.tensors["x"].name == "d"


@pytest.mark.parametrize(
    ("before", "fill", "start"),
    [
        ("l = Log (x)", "zero", "c"),
        ("t = Log (x)  l = Transpose <perm = [0, 2, 1]> (t)", "zero", "c"),
        ("t = Div (x, z)  l, rest = Split <axis = 2, num_outputs = 2> (t)", "nothing", "c"),
        ("l = Where (keep, x, nothing)", "nothing", "x"),
        ("l = Max (x, nothing)", "low", "x"),
    ],
)
def test_a_mask_that_may_keep_out_a_nan_bounds_the_group(before, fill, start):
    body = f"{before}  c = Where (rows, l, {fill})  y = ReduceMax (c, first)"
    (item,) = whole(small(body, f"{INPUTS}, bool[6,1] rows"))
    assert item.tensors["x"].name == start


@pytest.mark.parametrize(
    "body",
    [
        "c = Where (keep, x, zero)  y = ReduceSum (c, a)",
        "s = Mul (x, minus)  c = Where (keep, s, low)  y = Softmax (c)",
        "c = Where (keep, x, lowest)  y = ReduceMax (c, first)",
        "l = Add (z, causal)  c = Where (keep, l, low)  y = ReduceMax (c, first)",
    ],
)
def test_a_mask_drops_the_infinities_of_an_input(body):
    (item,) = whole(source := small(body))
    keep = np.broadcast_to(np.arange(6) < 3, (3, 1, 6))
    x = np.where(keep, np.random.default_rng(0).normal(size=(3, 6, 6)), -np.inf).astype(np.float32)
    assert "c" in item.nodes
    check_against_runtime(source, [item], {"x": x, "keep": keep.copy()}, TINY)


def test_a_mask_on_a_matrix_product_takes_no_clamp():
    (item,) = whole(small("s = MatMul (x, w)  c = Where (keep, s, zero)  y = ReduceSum (c, a)"))
    assert [step.op for step in item.reduction.steps] == ["mul", "reduce_add"]


def test_an_absolute_value_is_not_overlooked_where_the_sum_of_a_long_row_is_positive():
    body = "l = ReduceLogSumExp (x, a)  m = Abs (l)  y = Sub (x, m)"
    assert ops(whole(small(body, "float[2,4096] x"))) == ["formula"]


def test_casts_leave_the_types_of_the_tensors_at_the_ends():
    body = f"x = Cast <to = 1> (h)  {POWER}  u = Div (x, r)  c = Cast <to = 10> (u)  y = Mul (g, c)"
    (item,) = whole(source := small(body, "float16[3,6,6] h, float16[6] g"))
    assert item.reduction.inputs == {"x": Input((3, 6, 6), "half"), "gain": Input(6, "half")}
    assert (item.description["op"], item.reduction.outputs) == ("rms_norm", {"y": "half"})
    check_against_runtime(source, [item], target=TINY, tolerance=5e-3)
    (row,) = plan_batch(read_workload(source, whole=True), dtype="float", **TINY).rows
    assert row.problem.reduction == whole(source, dtype="float")[0].reduction


def gradients(count, norm, total):
    """A model that clips `count` gradients by their norm."""
    inputs = ", ".join(f"float[{2 + n % 3},{4 + n % 5}] g{n}" for n in range(count))
    norms = " ".join(norm.format(n=n) for n in range(count))
    return inputs, f"{norms}  {total.format(all=', '.join(f'n{n}' for n in range(count)))}"


@pytest.mark.parametrize(
    ("norm", "total"),
    [
        (
            "l{n} = ReduceL2 <keepdims = 0> (g{n})  n{n} = Unsqueeze (l{n}, a)",
            "c = Concat <axis = 0> ({all})  y = ReduceL2 (c)",
        ),
        (
            "n{n} = ReduceL2 (g{n})",
            "c = Concat <axis = 0> ({all})  b = Abs (c)  q = Pow (b, two)  s = ReduceSum (q)  y = Sqrt (s)",
        ),
        ("q{n} = Mul (g{n}, g{n})  n{n} = ReduceSum <keepdims = 0> (q{n})", "s = Sum ({all})  y = Sqrt (s)"),
        ("n{n} = Reshape (g{n}, a)", "c = Concat <axis = 0> ({all})  y = ReduceL2 (c)"),
    ],
    ids=["stacked", "stacked, in pieces", "squares", "laid end to end"],
)
def test_the_norm_of_many_gradients_costs_what_the_library_s_does(norm, total):
    inputs, body = gradients(7, norm, total)
    (item,) = whole(source := small(body, inputs))
    check_against_runtime(source, [item])
    usual = Formula(formulas.global_norm, item.reduction.inputs)
    assert plan(item.reduction, TINY).cycles == plan(usual, TINY).cycles


def test_clipping_is_one_formula_apart_from_the_sums_that_make_the_gradients():
    inputs, body = gradients(
        3, "n{n} = ReduceL2 (g{n})", "c = Concat <axis = 0> ({all}, nb)  t = ReduceL2 (c)"
    )
    clipping = "p = Add (t, e)  f = Div (one, p)  k = Min (f, one)  y = Mul (gb, k)"
    clipping += "".join(f"  c{n} = Mul (g{n}, k)" for n in range(3))
    source = small(
        f"gb = ReduceSum (x, first)  nb = ReduceL2 (gb)  {body}  {clipping}", f"float[5,4] x, {inputs}"
    )
    bias, clip = items = whole(source)
    assert bias.reduction == Reduction((5, 4), 0, "add", "float") and len(clip.reduction.outputs) == 4
    check_against_runtime(source, items, target=TINY)


@pytest.mark.parametrize("is_whole", [False, True])
@pytest.mark.parametrize(
    ("body", "in_parts", "as_whole"),
    [
        ("SoftmaxCrossEntropyLoss (x, labels)", "max add add", "log_softmax add"),
        ('SoftmaxCrossEntropyLoss <reduction = "none"> (x, labels)', "max add", "log_softmax"),
        (
            "SoftmaxCrossEntropyLoss <ignore_index = -100> (x, labels)",
            "max add add add",
            "log_softmax formula",
        ),
        ("NegativeLogLikelihoodLoss (x, labels, weights)", "add add", "formula"),
        ('NegativeLogLikelihoodLoss <reduction = "sum"> (x, labels)', "add", "add"),
    ],
)
def test_a_loss_has_rows_and_a_note(body, in_parts, as_whole, is_whole):
    source = model(f"y = {body}", 18, "float[8,5,3] x, int64[8,3] labels, float[5] weights")
    workload = read_workload(source, whole=is_whole)
    assert ops(workload.items) == (as_whole if is_whole else in_parts).split()
    assert {(item.name, item.node, item.extras["operator"]) for item in workload.items} == {
        ("y", 0, source.graph.node[0].op_type)
    }
    assert any("picking each label's element is not counted" in note for note in workload.notes)


def test_whole_rows_hold_no_estimate_and_can_be_read_again(cli):
    body = "u = LayerNormalization (x, g, g)  s = Softmax (u)  y = ReduceSum (s)"
    onnx.save(model(body, 18, "float16[4,32] x, float16[32] g"), "m.onnx")
    rows = json.loads(cli("batch m.onnx --whole --tiles 2 --json --save-plans plans --csv out.csv")[1])
    assert [(row["op"], row["shape"], row["dtype"]) for row in rows] == [
        (op, [4, 32], "half") for op in ("layer_norm", "softmax", "add")
    ]
    assert rows[1]["cycles"] == plan(Reduction((4, 32), 1, "softmax", "half"), TINY).cycles
    for row in rows:
        assert row["cycles"] == row["node_cycles"] == load_plan(row["plan_file"]).cycles
    again = json.loads(cli("batch out.csv --json")[1])
    assert [row["cycles"] for row in again] == [row["cycles"] for row in rows]
    assert "estimate" not in cli("batch m.onnx --whole --tiles 2")[1]


def test_a_layout_of_the_data_leaves_the_gain_alone():
    (row,) = plan_batch(
        read_workload(small(LAYER_NORMS["usual"]), whole=True), layout="grid:1,6,6", tiles=3
    ).rows
    assert row.cycles == plan(row.item.reduction, {"tiles": 3}, layout={"x": "grid:1,6,6"}).cycles


def test_a_group_norm_whose_gain_is_folded_into_its_statistics():
    body = """axes = Constant <value_ints = [2, 3]> ()  m = ReduceMean (x, axes)  d = Sub (x, m)
        q = Mul (d, d)  v = ReduceMean (q, axes)  p = Add (v, e)  r = Sqrt (p)  f = Div (g, r)
        mf = Mul (m, f)  s = Sub (b, mf)  u = Mul (x, f)  y = Add (u, s)"""
    items = whole(source := small(body, "float[2,2,3,5] x, float[2,3,1] g, float[2,3,1] b"))
    assert ops(items) == ["layer_norm"]
    check_against_runtime(source, items)


@pytest.mark.parametrize(("maker", "inputs"), [("Identity (ones)", 2), ("Expand (one, size)", 1)])
def test_only_a_gain_that_the_exporter_made_up_is_left_out(maker, inputs):
    constants = "float[3] ones = {1, 1, 1}, float one = {1}, int64[1] size = {3}"
    (item,) = whole(model(f"g = {maker}  y = LayerNormalization (x, g)", 18, "float[2,3] x", "", constants))
    assert len(item.reduction.inputs) == inputs


def test_a_norm_hands_its_statistics_to_its_gradient():
    forward = f"{VARIANCE}  {ROOT}  i = Reciprocal (r)  u = Mul (d, i)  k = Mul (u, g)  dy = MatMul (k, w)"
    backward = """again = Sub (x, m)  ii = Mul (i, i)  pr = Mul (dy, again)  t = ReduceMean (pr, a)
        f = Mul (t, ii)  along = Mul (again, f)  y = Sub (dy, along)"""
    norm, gradient = items = whole(source := small(f"{forward}  {backward}"))
    assert ops(items) == ["layer_norm", "formula"] and "again" in gradient.nodes
    assert {norm.tensors[name].name for name in norm.reduction.outputs} == {"m", "i", "k"}
    check_against_runtime(source, items)


def test_an_operator_without_a_row_is_opened_into_its_function_body(monkeypatch):
    monkeypatch.delitem(operators._OPERATORS, "LayerNormalization")
    (item,) = whole(small(LAYER_NORMS["operator"]))
    assert (item.description["op"], item.nodes) == ("layer_norm", ("y",))
    assert item.reduction.text.count("sum(") == 2 and "square(x" not in item.reduction.text
    x = np.random.default_rng(0).normal(size=(3, 6, 6))
    result = item.reduction.evaluate(x=x, gain=np.ones(6), bias=np.zeros(6))["y"]
    np.testing.assert_allclose(result, formulas.layer_norm(x, epsilon=0.001))


def test_an_attention_takes_its_mask_into_its_softmax():
    (item,) = whole(model("y = Attention (x, x, x, keep)", 23, "float[2,3,4,5] x, bool[4,4] keep"))
    assert item.description["op"] == "softmax" and item.reduction.inputs["x"].shape == (2, 3, 4, 4)
    assert item.tensors == {"mask": ModelTensor("keep", (0, -np.inf))}


@pytest.mark.parametrize(
    ("opset", "body", "expected"),
    [
        (13, "ArgMax <axis = -1> (x)", Reduction((3, 4, 5), 2, "argmax", "float")),
        (13, "ArgMin <keepdims = 0> (x)", Reduction((3, 4, 5), 0, "argmin", "float")),
        (11, "Hardmax (x)", Reduction((3, 20), 1, "argmax", "float")),
    ],
)
@pytest.mark.parametrize("is_whole", [False, True])
def test_an_index_has_a_row(opset, body, expected, is_whole):
    (item,) = read_workload(source := model(f"y = {body}", opset, "float[3,4,5] x"), whole=is_whole).items
    assert item.reduction == expected
    if "Arg" in body:
        check_against_runtime(source, [item])


def test_a_node_that_no_formula_can_hold_is_named():
    workload = read_workload(model("y = LayerNormalization (x, unknown)"), whole=True)
    assert ops(workload.items) == ["add", "square_add"] and "could not be made a formula" in workload.notes[0]


def test_a_group_that_is_too_large_is_cut_and_says_so():
    inputs = "float[4,64] x, float[4,64] z, float[4,64] w"
    workload = read_workload(model("s = Add (x, z)  t = Add (s, w)  y = Softmax (t)", 18, inputs), whole=True)
    batch = plan_batch(workload, tiles=1, bytes_per_tile=3800)
    assert not batch.unplanned and len(batch.rows) > 1 and "y is too large" in batch.notes[-1]
    assert batch.rows[0].name == f"y (part 1 of {len(batch.rows)})"
    values = dict(
        zip(("x", "residual", "residual2"), np.random.default_rng(0).normal(size=(3, 4, 64)), strict=True)
    )
    expected = formulas.softmax(sum(values.values()))
    for row in batch.rows:
        part = row.problem.reduction
        values |= plan(part, row.problem.target).run(**{name: values[name] for name in part.inputs})
    np.testing.assert_allclose(values["y"], expected, rtol=1e-4)
    (row,) = plan_batch(workload, tiles=1, bytes_per_tile=900).rows
    assert (row.name, row.status) == ("y", "no plan")


def test_a_formula_that_will_be_cut_is_not_diagnosed():
    formula = Formula("y = x + sum(x)", {"x": Input(64, "float")})
    with pytest.raises(NoPlanError, match=r"^no plan meets bytes_per_tile 400$"):
        plan(formula, {"tiles": 1, "bytes_per_tile": 400}, effort=Effort(diagnosis=1))


def test_every_group_of_minilm_runs_to_what_onnx_runtime_computes():
    hub = pytest.importorskip("huggingface_hub")
    try:
        path = hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    except Exception as error:
        pytest.skip(f"Xenova/all-MiniLM-L6-v2 cannot be downloaded ({type(error).__name__})")
    items = whole(path, dims={"batch_size": 2, "sequence_length": 6})
    tokens = np.arange(2000, 2012).reshape(2, 6)
    feeds = {
        "input_ids": tokens,
        "attention_mask": (tokens < 2010).astype(np.int64),
        "token_type_ids": tokens * 0,
    }
    assert len(items) == 19
    check_against_runtime(onnx.load(path), items, feeds, TINY)


def test_no_group_spans_the_forward_and_the_backward_pass():
    source = small("s = LogSoftmax (x)  p = Exp (s)  t = ReduceSum (z, a)  q = Mul (p, t)  y = Sub (z, q)")
    assert len(whole(source)) == 1
    for node in source.graph.node[1:]:
        node.metadata_props.add(key="tilereduce.phase", value="backward")
    assert ops(whole(source)) == ["log_softmax", "formula"]
    check_against_runtime(source, whole(source))
