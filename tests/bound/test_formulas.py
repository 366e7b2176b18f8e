"""The bound of a formula: what it charges for, and that no plan is under it."""

import math

from hypothesis import given, settings, strategies as st

from tilereduce.planner import Constraints, Formula, Input, Target, lower_bound, plan
from tilereduce.planner.analysis.bound import bound_parts
from tilereduce.planner.layout.posing import make_problem

TARGET = Target(tiles=4)
GAIN = Formula("x * gain", {"x": Input((8, 64), "float"), "gain": Input((64,), "float")})
TEXTS = [
    "x * a + b",
    "maximum(x, a) * b",
    "(x * a).sum(1) + b.max()",
    "y = x - x.mean(0) * a; z = (x * b).sum(0)",
    "a * b + x.sum()",
    "exp(x - (x * a).max(1, keepdims=True)) / b",
]


def parts(formula, layout, out_layout=None):
    return bound_parts(make_problem(formula, TARGET, layout, out_layout, Constraints()))


def test_a_gain_must_travel_unless_every_tile_has_it():
    on_one = parts(GAIN, {"gain": [[[0, 64]]]})
    assert (on_one.exchanges, on_one.exchange) == (1, 64 * 4 // TARGET.exchange_bytes_per_cycle)
    assert parts(GAIN, {"gain": [[[0, 64]]] * 4}).exchanges == 0


def test_a_result_follows_the_input_of_its_shape():
    formula = Formula("x.sum(0) * gain", GAIN.inputs)
    columns = [[[16 * tile, 16 * tile + 16]] for tile in range(4)]
    assert parts(formula, {"x": "grid:8,16", "gain": columns}).exchanges == 0
    assert parts(formula, {"x": "grid:8,16", "gain": columns[::-1]}).exchanges == 1


def test_the_inputs_on_one_tile_add_up():
    def bound(count):
        inputs = {f"x{n}": Input((256,), "float") for n in range(count)}
        formula = Formula(lambda **all_of: sum(one.sum() for one in all_of.values()), inputs)
        return lower_bound(formula, Target(tiles=256), [[[0, 256]]])

    assert bound(64) > 4 * bound(8)


@settings(max_examples=40)
@given(st.data())
def test_no_plan_is_under_the_bound(data):
    def pick(*options):
        return data.draw(st.sampled_from(options))

    rows, columns = pick(2, 5, 16), pick(3, 8, 100)
    shapes = {"x": (rows, columns), "a": (columns,), "b": pick((rows, columns), (rows, 1))}
    text = pick(*TEXTS)
    inputs = {name: Input(shape, pick("half", "float")) for name, shape in shapes.items()}
    layout = {name: pick("linear", "free", [[[0, math.prod(shape)]]] * 4) for name, shape in shapes.items()}
    formula = Formula(text, inputs, fast_math=pick(False, True))
    best = plan(formula, TARGET, layout, pick(None, "linear", "replicated", "tile:1"))
    assert 0 < best.lower_bound <= best.cycles
