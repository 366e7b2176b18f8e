"""The estimate of element-wise work, against the catalogue's vertices."""

from hypothesis import given, strategies as st

from tilereduce.model import Target
from tilereduce.planner.items.elementwise import ElementwiseStep, elementwise_cycles
from tilereduce.planner.problem.reduction import Reduction
from tilereduce.vertices import broadcast_inner, broadcast_outer, unary

FOUR = Target(tiles=4)
ROWS = Reduction((96, 128), 1, dtype="float")  # 24 whole rows on each tile


def test_each_step_costs_what_its_vertex_does_on_one_tile():
    def cycles(*step, reduction=ROWS):
        return elementwise_cycles([ElementwiseStep(*step)], reduction, FOUR)

    subtract, multiply = (
        broadcast_outer(op, "float", rows=24, columns=128) for op in ("subtract", "multiply")
    )
    assert cycles("exp", "input") == unary("exponent", "float", 24 * 128).cycles
    assert cycles("log", "result") == unary("logarithm", "float", 32).cycles  # a tile takes 128 bytes or more
    assert cycles("subtract", "both") == subtract.cycles
    assert cycles("divide", "both") == unary("inverse", "float", 24).cycles + multiply.cycles
    columns = Reduction((960, 8), 0, dtype="half")
    assert (
        cycles("subtract", "both", reduction=columns)
        == broadcast_inner("subtract", "half", length=8, blocks=240).cycles
    )


def test_no_work_and_no_vertex():
    assert elementwise_cycles([], ROWS, FOUR) == 0
    assert (
        elementwise_cycles([ElementwiseStep("abs", "input")], Reduction((0, 4), 1, dtype="half"), FOUR) == 0
    )
    assert elementwise_cycles([ElementwiseStep("log", "result")], Reduction(8, 0, dtype="int"), FOUR) is None


@given(st.lists(st.tuples(st.integers(1, 40), st.booleans()), max_size=4), st.sampled_from(["half", "float"]))
def test_a_broadcast_is_no_faster_than_the_data_path(axes, dtype):
    reduction = Reduction(
        [size for size, _ in axes], [i for i, (_, gone) in enumerate(axes) if gone], dtype=dtype
    )
    cycles = elementwise_cycles([ElementwiseStep("subtract", "both")], reduction, FOUR)
    assert cycles >= reduction.elements * reduction.dtype.size / 8 / FOUR.tiles
