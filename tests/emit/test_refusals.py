"""What PopLibs' vertices would get wrong or lack is refused by name, and still has pseudocode."""

import pytest

from support import shared
from tilereduce.model import Target
from tilereduce.planner import Reduction, plan, plan_jointly
from tilereduce.planner.emit import emit
from tilereduce.planner.schedules import load_schedule

from .expansion import require_exact
from .samples import compute, exchange, legal, vertex

PLACES = {"src": ["in", 0], "dst": ["out", 0]}


def one_vertex(reduction, made, **target):
    held, output = [[[0, reduction.elements]]], [[0, "out", 0, 0, reduction.outputs]]
    return legal(reduction, {"out": reduction.out_dtype}, held, [compute(made)], output, **target)


def scaled(dtype, scale):
    made = vertex("continuous", op="add", **PLACES, outputs=1, partials=8, scale=scale)
    return one_vertex(Reduction(8, 0, dtype=dtype, partials_type=dtype, scale=scale), made)


def log_add_regions(**finish):
    regions = [{"dst": ["out", 0], "outputs": 1, "partials": [["in", 0, 8]]}]
    made = vertex("regions", op="log_add", regions=regions, **finish)
    return one_vertex(Reduction(8, 0, "log_add", "float", **finish), made, strict=False)


def interleaved():
    made = vertex("strided", op="add", **PLACES, outputs=2, partials=3, stride=4, outer=2, outer_stride=2)
    return one_vertex(Reduction((6, 2), 0, dtype="float"), made)


def long_stride():
    made = vertex("strided", op="add", **PLACES, outputs=2, partials=1, stride=2 * 65536)
    return one_vertex(Reduction((1, 2), 0, dtype="float"), made)


def one_slice(length):
    regions = [{"dst": ["out", 0], "outputs": 1, "partials": [["in", 0, length]]}]
    return one_vertex(Reduction(length, 0, "mul", "half"), vertex("regions", op="mul", regions=regions))


def own_vertex():
    made = vertex("wide_add", like="continuous", op="add", **PLACES, outputs=1, partials=8)
    own = {"wide_add": {"like": "continuous", "cycles": {"base": 5}}}
    return one_vertex(Reduction(8, 0, dtype="float"), made, vertices=own)


def swap():
    """Two tiles swap their results, each into the place that it sends from."""
    sums = [vertex("single", tile, op="add", **PLACES, partials=4) for tile in (0, 1)]
    steps = [compute(*sums), exchange([0, "out", 0, 1, "out", 0, 1], [1, "out", 0, 0, "out", 0, 1])]
    output = [[1, "out", 0, 0, 1], [0, "out", 0, 1, 2]]
    return legal(Reduction((2, 4), 1, dtype="float"), {"out": "float"}, [[[0, 4]], [[4, 8]]], steps, output)


def joint():
    return plan_jointly([Reduction(8, 0, dtype="float")] * 2, Target(tiles=1)).schedule()


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: scaled("int", 0.5), "step 0 .* scale of an int .* changes 0.5"),
        (lambda: scaled("int", 2**24 + 1), "scale of an int .* changes 16777217"),
        (lambda: scaled("float", 1e39), r"the scale 1e\+39 overflows"),
        (lambda: log_add_regions(scale=2), "regions vertex gets the scale or update of log_add wrong"),
        (lambda: log_add_regions(update=True), "regions vertex gets the scale or update of log_add wrong"),
        (interleaved, "strided vertex on tile 0 needs -3 in .*jump"),
        (long_stride, "needs 65,536 in PopLibs' field 'stride'"),
        (lambda: one_slice(16_384), "a slice of 16,384 elements, .* holds 16,383 at most"),
        (own_vertex, "'wide_add' is the target's own vertex"),
        (swap, "step 1 .* tile 0 sends elements that the same exchange overwrites"),
        (joint, "joint schedule"),
        (lambda: load_schedule(shared("cases/schedules/softmax.json")), "softmax is a composite"),
    ],
)
def test_poplar_refuses(make, words):
    schedule = make()
    with pytest.raises(ValueError, match=words):
        emit(schedule, "poplar")
    require_exact(emit(schedule), schedule)


def test_a_calibrated_target_cuts_the_slices_that_are_too_long():
    product = Reduction(200_000, 0, "mul", "half")
    with pytest.raises(ValueError, match="plan for a calibrated target"):
        emit(plan(product, Target(tiles=1, calibrated=False)).schedule(), "poplar")
    for schedule in (plan(product, Target(tiles=1)).schedule(), one_slice(16_383)):
        assert "popops::ReduceMul" in emit(schedule, "poplar")


def test_an_unknown_back_end_is_refused_with_the_nearest():
    with pytest.raises(ValueError, match="did you mean 'poplar'"):
        emit(swap(), "poplr")
