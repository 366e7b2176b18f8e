"""A problem for each idea of the proof. Its bound falls under the figure given if that idea is taken out."""

import pytest

from support import UNCALIBRATED
from tilereduce.planner import Constraints, Reduction, Target, lower_bound
from tilereduce.planner.analysis.bound import bound_parts, bound_scope, joint_lower_bound, lower_bound_of
from tilereduce.planner.layout.posing import make_problem


def problem(shape, axes, op, dtype, layout="linear", out_layout=None, **fields):
    target = Target(**UNCALIBRATED | fields)
    return make_problem(Reduction(shape, axes, op, dtype), target, layout, out_layout, Constraints())


IDEAS = {
    "the last vertex writes the result's type": (problem((8, 128, 768), 2, "add", "half"), 600),
    "a float partial weighs two halves": (problem(4096, 0, "add", "half"), 740),
    "some vertex scales": (problem((1024, 768), 1, "mean", "float"), 740),
    "some vertex moves a value within its word": (problem(7, 0, "logical_or", "bool"), 350),
    "every output is squared": (problem((600, 1), 1, "square_add", "float", tiles=1), 3000),
    "runs in place are of neighbours": (problem((64, 7), 0, "add", "int", tiles=1), 950),
    "strided rows are whole columns apart": (problem((12, 269, 93), 1, "add", "float", tiles=256), 1580),
    "mixed words make no runs": (problem((23, 64), 0, "add", "half", "partials"), 480),
    "one pass makes whole outputs": (problem((7, 197), 1, "add", "float", tiles=1, launch_cycles=1000), 2300),
    "each doubling takes a time": (problem((8, 50257), 1, "log_add", "float"), 5700),
    "partials are read as floats": (problem((32, 1000), 1, "log_add", "half"), 2600),
    "a binary merges only two": (problem((7, 6, 17), 1, "logical_and", "bool", "free"), 213),
    "some tile gathers whole outputs": (problem((8, 128, 384), 1, "mean", "float"), 920),
    "only the roots work at the end": (problem((8, 1000), 0, "add", "float", "partials", "linear"), 1400),
    "delivery follows gathering": (problem((64, 4096), 0, "add", "float", "partials", "tile:0"), 6000),
    "every copy is received": (
        problem((8, 2048), 0, "add", "float", "partials", "replicated", tiles=8),
        6200,
    ),
    "messages take time": (
        problem((64, 256), 0, "add", "float", "partials", tiles=64, message_cycles=20),
        950,
    ),
    "a tile without a pair sends all": (
        problem((8, 4000), 1, "add", "float", tiles=32, exchange_bytes_per_cycle=0.25),
        1090,
    ),
    "inputs that are not merged travel": (problem((8, 64), 0, "max", "float", "grid:4,64", tiles=64), 470),
    "the fullest tile sends or merges": (
        problem((357, 634), 0, "mul", "int", "grid:72,634", tiles=64),
        60000,
    ),
    "reading in place is dear": (problem((3, 2782, 61), 1, "add", "int", tiles=256), 4400),
    "tiles of a free layout leave pairs": (problem((768, 3072), None, "add", "float", "free"), 1760),
    "a crossing has latency": (problem((32, 1024), 0, "add", "float", "partials", tiles=16, chips=2), 2500),
    "links carry bytes": (
        problem((4, 4096), 0, "add", "float", "partials", tiles=1, chips=4, link_bytes_per_cycle=0.1),
        40000,
    ),
    "a chip merges before it sends": (
        problem((64, 4096), 0, "add", "float", "partials", tiles=16, chips=4, link_bytes_per_cycle=2),
        7900,
    ),
    "a chip's links bring what it wants": (
        problem(
            (8, 4096),
            0,
            "add",
            "float",
            "partials",
            "tile:0",
            tiles=1,
            chips=8,
            topology="ring",
            link_bytes_per_cycle=0.1,
        ),
        80000,
    ),
    "a free layout crosses or uses one chip": (
        problem(1 << 20, 0, "add", "float", "free", tiles=64, chips=8),
        2400,
    ),
    "a composite's later steps wait": (problem((256, 768), 1, "l2_norm", "half"), 650),
    "a composite works on every input": (problem((64, 1000), 1, "log_softmax", "float", tiles=64), 5800),
}


@pytest.mark.parametrize("idea", IDEAS)
def test_the_bound_knows_that(idea):
    case, least = IDEAS[idea]
    assert lower_bound_of(case) >= least


SHARED_LOADS = {
    "work": (problem((16, 4096), 1, "add", "float", "free", tiles=16), 8000),
    "work and latency": (problem((1, 65536), 1, "add", "float", tiles=4, chips=2), 17000),
    "delivery": (problem((64, 1024), 0, "add", "float", "partials", "tile:0"), 4550),
    "sending or merging": (problem((2, 4096), 0, "add", "float", "partials"), 16000),
}


@pytest.mark.parametrize("load", SHARED_LOADS)
def test_four_reductions_together_add_up_their(load):
    case, least = SHARED_LOADS[load]
    assert least <= joint_lower_bound([case] * 4) <= 4 * lower_bound_of(case)
    assert joint_lower_bound([case]) == lower_bound_of(case)


def pass_of(worker_cycles):
    return 11 + 6 * worker_cycles


@pytest.mark.parametrize(
    ("reduction", "tiles", "cycles"),
    [
        (Reduction(8, 0, "add", "float"), 1, pass_of(21)),  # one single
        (Reduction((2, 2), 0, "max", "float"), 1, pass_of(8)),  # one binary
        (Reduction((6, 1), 1, "add", "float"), 4, 0),
        (Reduction((3, 0), 1, "max", "half"), 4, pass_of(15)),  # fills
        (Reduction((3, 0), 1, "add", "float", update=True), 4, 0),
        (Reduction((0, 5), 1, "add", "float"), 4, 0),
        (Reduction(4096, 0, "add", "float", scale=0), 12, pass_of(24)),
        (Reduction(4096, 0, "square_add", "int", scale=0), 12, pass_of(24)),
        (Reduction(4096, 0, "add", "float", scale=0, update=True), 12, 0),
    ],
)
def test_problems_small_enough_to_work_out(reduction, tiles, cycles):
    assert lower_bound(reduction, Target(tiles=tiles, **UNCALIBRATED)) == cycles


def test_the_parts_are_those_of_the_best_schedule_where_that_is_plain():
    parts = bound_parts(problem((8, 1), 0, "add", "float", "partials"))
    assert (parts.exchanges, parts.sync, parts.exchange, parts.compute) == (1, 190, 7, pass_of(21))


def test_own_vertices_move_the_bound_both_ways():
    def bound(**vertices):
        return lower_bound_of(problem((2, 2), 0, "max", "float", tiles=1, vertices=vertices))

    assert bound(binary={"enabled": False}) == pass_of(27)  # strided
    assert bound(binary={"cycles": {"base": 3}}) == pass_of(3)
    assert bound(odd={"like": "regions", "cycles": lambda outputs, elements: 50}) == pass_of(1)
    nothing = {name: {"enabled": False} for name in ("binary", "strided", "continuous", "regions")}
    assert bound(**nothing) == 0


def test_a_cheap_fill_can_unmix_words():
    arguments = (23, 64), 0, "add", "half", "partials"
    cheap = problem(*arguments, vertices={"fill": {"cycles": {"base": 1}}})
    assert lower_bound_of(cheap) < lower_bound_of(problem(*arguments)) - 50


def test_idle_tiles_can_join_messages():
    """Two exchanges of 7 messages bring 64 floats to one tile, with no vertex between them."""
    case = problem((64, 1), 0, "add", "float", "partials", message_cycles=100, launch_cycles=10_000)
    assert lower_bound_of(case) <= 2 * (190 + 700) + 10_000 + 6 * (17 + 32)


def test_only_a_composites_bound_is_limited_to_formulas():
    assert "formula" in bound_scope(problem((4, 64), 1, "softmax", "float"))
    assert "No legal schedule" in bound_scope(problem((4, 64), 1, "add", "float"))


def test_one_deep_pair_does_not_make_a_tiles_shallow_pairs_cheap():
    """Each tile has a row of 4,096 floats, but tile 0 has the whole first column."""
    first = [[0, 4096], *([row * 4096, row * 4096 + 1] for row in range(1, 8))]
    rest = [[[row * 4096 + 1, (row + 1) * 4096]] for row in range(1, 8)]
    assert lower_bound_of(problem((8, 4096), 0, "add", "float", [first, *rest])) > 4300
