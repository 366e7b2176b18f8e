"""Which steps of a formula are done in half, and that its results are then still as good as float."""

import numpy as np
import pytest

from support import SHARED, shared_checker
from tilereduce.planner import Constraints, Formula, Input, Target, check, plan, plan_separately
from tilereduce.vertices.specs import Kind

FOUR = Target(tiles=4)
ROWS, ROW = Input((8, 256), "half"), Input((256,), "half")
NORM = "x / sqrt(mean(x * x, -1, keepdims=True) + 1e-5)"
SHIFTED = "z = x - max(x, -1, keepdims=True); "


def planned(text, fast_math=False, target=FOUR, **inputs):
    found = plan(Formula(text, inputs, fast_math=fast_math), target)
    schedule = found.schedule()
    assert check(schedule).cycles == found.cycles
    assert not SHARED.exists() or shared_checker().check(schedule.to_dict())[0] == found.cycles
    return found


def types_of(found, kind):
    """The types that the vertices of this kind write, where they work on many elements."""
    schedule = found.schedule()
    types = list(schedule.buffers.values())
    tables = [step.vertices for step in schedule.steps if hasattr(step, "vertices")]
    vertices = np.concatenate(tables)
    large = vertices[(vertices["kind"] == kind) & (vertices["outputs"] > 8)]
    return {str(types[buffer]) for buffer in large["dst"]}


def test_a_gain_and_a_bias_on_a_norm_are_applied_in_half():
    found = planned(f"{NORM} * gain + bias", x=ROWS, gain=ROW, bias=ROW)
    assert types_of(found, Kind.BINARY) == {"half"}


def test_a_product_that_is_summed_is_in_float_unless_math_is_fast():
    text = "y * (dy - sum(dy * y, -1, keepdims=True))"
    assert types_of(planned(text, y=ROWS, dy=ROWS), Kind.BINARY) == {"float"}
    assert types_of(planned(text, True, y=ROWS, dy=ROWS), Kind.BINARY) == {"half"}


@pytest.mark.parametrize("text", ["x * x * x / 1000", "(x * y + 1) - x * y + y", "exp(x * y / 100)"])
def test_fast_math_leaves_in_float_what_would_overflow_cancel_or_be_magnified(text):
    inputs = {name: ROWS for name in "xy" if name in text.replace("exp", "")}
    found = planned(text, True, **inputs)
    assert "float" in types_of(found, Kind.BINARY) | types_of(found, Kind.UNARY)


def test_a_label_is_subtracted_from_a_softmax_in_float():
    found = planned(SHIFTED + "g = exp(z) / sum(exp(z), -1, keepdims=True) - p", x=ROWS, p=ROWS)
    x, p = np.zeros(ROWS.shape, np.float16), np.zeros(ROWS.shape, np.float16)
    x[:, 0], p[:, 0] = 15, 1
    expected = 1 / (1 + 255 * np.exp(-15.0)) - 1
    assert found.run(x=x, p=p)["g"][:, 0] == pytest.approx(expected, rel=0.01)


def test_a_confident_cross_entropy_keeps_its_small_loss():
    text = SHIFTED + "loss = log(sum(exp(z), -1)) - sum(z * p, -1)"
    found = plan(Formula(text, {"x": ROWS, "p": ROWS}, out_dtypes={"loss": "float"}), FOUR)
    x, p = np.zeros(ROWS.shape, np.float16), np.zeros(ROWS.shape, np.float16)
    x[:, 0], p[:, 0] = 18, 1  # exp(-18) underflows half
    assert "half" in types_of(found, Kind.UNARY)
    assert found.run(x=x, p=p)["loss"] == pytest.approx(255 * np.exp(-18.0), rel=0.1)


def test_a_log_sum_exp_can_use_the_online_method():
    formula = Formula(SHIFTED + "out = log(sum(exp(z), -1)) + max(x, -1)", {"x": Input((1, 4096), "float")})
    found = plan(formula, FOUR, constraints=Constraints(method="online"))
    x = np.random.default_rng(0).normal(50, 9, (1, 4096)).astype(np.float32)
    assert sum(stage.exchange > 0 for stage in found.stages) == 1
    assert found.run(x=x)["out"] == pytest.approx(np.logaddexp.reduce(x.astype(float), -1), rel=1e-6)


@pytest.mark.parametrize("shape", [(96, 64), (301, 12), (77, 30)])
def test_many_rows_take_a_vector_by_the_vector_vertex(shape):
    inputs = {"x": Input(shape, "half"), "gain": Input(shape[1:], "half")}
    found = planned("x * gain", target=Target(tiles=1), **inputs)
    without = plan(found.reduction, Target(tiles=1, vertices={"vector": {"enabled": False}}))
    assert found.cycles < without.cycles and types_of(found, Kind.VECTOR) == {"half"}


def test_the_sums_of_several_tensors_are_one_reduction():
    inputs = {name: Input((40 + n, 30), "float") for n, name in enumerate("abc")}
    found = planned("sqrt(sum(a * a) + sum(b * b) + sum(c * c))", **inputs)
    apart = plan_separately(found.reduction, FOUR)
    assert check(apart.schedule()).cycles == apart.cycles
    exchanges = [sum(stage.exchange > 0 for stage in one.stages) for one in (found, apart)]
    assert exchanges[0] == 1 and exchanges[1] >= 3


def test_a_gains_gradient_goes_straight_to_the_tiles_of_the_gain():
    inputs = {"x": Input((64, 64), "float"), "gain": Input((64,), "float")}
    formula = Formula("y = x * gain; dgain = sum(x, 0)", inputs)
    where_the_gain_is = plan(formula, Target(tiles=16), out_layout={"dgain": "linear"})
    assert plan(formula, Target(tiles=16)).cycles == where_the_gain_is.cycles


def test_an_index_has_numpys_shape_for_its_output_layout():
    found = plan(Formula("argmax(x * gain, 1)", {"x": ROWS, "gain": ROW}), FOUR, out_layout="grid:2")
    assert found.output_mapping["out"] == [[[lo, lo + 2]] for lo in range(0, 8, 2)]
