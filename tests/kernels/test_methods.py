"""Kernels: the best cycles for blocks of each kind, and the passes that stand behind a choice."""

import numpy as np
import pytest
from hypothesis import given, problems
from hypothesis import strategies as st

from support import shared_checker
from tilereduce.model import Target
from tilereduce.planner import Reduction, plan
from tilereduce.planner.kernels.lower_bounds import pass_floor
from tilereduce.planner.kernels.methods import Jobs, choose
from tilereduce.planner.kernels.specs import KernelSpec
from tilereduce.planner.kernels.tiles import reduce_boxes
from tilereduce.planner.layout.boxes import Boxes

# (operation, type, block, cycles): a finished result on one tile.
BEST = {
    "fold of few rows": ("add", "half", (2, 4, 6), 370),
    "fold of few odd rows": ("max", "float", (1, 6, 317), 10744),
    "fold of a fold": ("log_add", "half", (4, 8, 3), 2835),
    "fold that only widens": ("log_add", "half", (1, 2, 2), 496),
    "fold for even shares": ("log_add", "float", (1, 104, 146), 178366),
    "squared tail of a fold": ("square_add", "half", (1, 53, 2), 406),
    "fold to part of a vector": ("mul", "half", (1, 146, 3), 2938),
    "fold to whole words": ("logical_or", "bool", (3, 16, 2), 4354),
    "bands by index": ("add", "int", (4, 68, 2), 6238),
    "columns in part of a vector": ("mul", "float", (3, 2, 6), 821),
    "cheap last columns": ("square_add", "float", (1, 2, 27), 905),
    "band with a cheap remainder": ("add", "half", (8, 518, 1), 1780),
    "spread columns": ("max", "half", (4, 24, 64), 2645),
    "spread fold": ("add", "half", (8, 10, 6), 1102),
    "spread bands": ("log_add", "float", (2, 10, 8), 2542),
}


def recipe_of(op, dtype, target=None, scatter=True, **options):
    reduction = Reduction((2, 2), 1, op, dtype, **options)
    return KernelSpec.first(reduction, target or Target.preset(), reduction.dtype, scatter)


def box_of(a, r, b, at=0, padding=0):
    return Boxes.of(1, at=at, a=a, r=r, b=b, sa=r * (b + padding), sr=b + padding)


def chosen(spec, box, keep=1):
    return choose(spec, Jobs.from_boxes(box, spec.src, spec.tile.workers), keep)


@pytest.mark.parametrize(("op", "dtype", "block", "cycles"), BEST.values(), ids=BEST)
def test_best_cycles(op, dtype, block, cycles):
    assert chosen(recipe_of(op, dtype), box_of(*block)).total[0] == cycles


@pytest.mark.parametrize(("op", "dtype", "block", "cycles"), BEST.values(), ids=BEST)
def test_the_checker_accepts_the_best_kernels(op, dtype, block, cycles):
    best = plan(Reduction(block, 1, op, dtype), Target.preset(tiles=1))
    assert shared_checker().check(best.schedule().to_dict())[0] <= cycles


@pytest.mark.parametrize(("op", "dtype", "block"), [case[:3] for case in BEST.values()], ids=BEST)
def test_the_best_kernels_compute_the_result(op, dtype, block):
    numpy_type = {"half": np.float16, "float": np.float32, "int": np.int32, "bool": np.bool_}[dtype]
    values = {"mul": [1] * 30 + [-1, 2], "logical_or": [0] * 15 + [1]}.get(op, [0, 1, 2, 3])
    x = np.random.default_rng(0).choice(values, block).astype(numpy_type)
    ufunc = {"mul": np.multiply, "log_add": np.logaddexp, "max": np.maximum, "logical_or": np.maximum}
    expected = ufunc.get(op, np.add).reduce(x.astype(float) ** (1 + (op == "square_add")), axis=1)
    best = plan(Reduction(block, 1, op, dtype), Target.preset(tiles=1))
    np.testing.assert_allclose(best.run(x).astype(float), expected, rtol=1e-3 * (op == "log_add"))


@pytest.mark.parametrize(
    ("op", "dtype", "rows", "columns", "cycles"),
    [("mul", "half", 41, 1, 1414), ("log_add", "half", 44, 1, 1449), ("log_add", "float", 16, 13, 3532)],
)
def test_padding_is_computed_on_where_that_is_quicker(op, dtype, rows, columns, cycles):
    assert chosen(recipe_of(op, dtype), box_of(1, rows, columns, padding=1)).total[0] == cycles


@st.composite
def recipes(draw):
    pairs = [(op, dtype) for op in ("add", "square_add", "mul", "max") for dtype in ("half", "float", "int")]
    op, dtype = draw(st.sampled_from([*pairs, ("log_add", "half"), ("log_add", "float"), ("any", "bool")]))
    options = {"out_dtype": draw(st.sampled_from([dtype, dtype, "float", "int"]))}
    if dtype == "half" and draw(st.booleans()):
        options["partials_type"] = "half"
    if op.endswith("add") and options["out_dtype"] == dtype:
        options["update"] = draw(st.booleans())
    target = Target.preset(workers=draw(st.sampled_from([6, 6, 6, 1, 4, 8])))
    return recipe_of(op, dtype, target, draw(st.booleans()), **options)


boxes = st.builds(
    box_of,
    st.sampled_from([1, 1, 1, 2, 3, 5, 8, 13]),
    st.integers(2, 12) | st.integers(2, 700),
    st.integers(1, 8) | st.integers(1, 130),
    st.sampled_from([0, 0, 0, 1, 2, 3]),
    st.sampled_from([0, 0, 0, 1, 3]),
)


def tile_cycles(spec, passes):
    slowest = (np.bincount(calls.worker, calls.cycles).max() for calls in passes)
    return sum(spec.launch + spec.tile.workers * cycles for cycles in slowest)


@problems(max_examples=400)
@given(recipes(), boxes, st.sampled_from([0, 0, 1, 1, 2, 3, 6, 32]))
def test_a_choice_costs_what_its_passes_do_and_no_less_than_the_floor(spec, box, keep):
    """A `keep` of 0 finishes the result."""
    final, keep = keep == 0, max(keep, 1)
    passes, partials, results = reduce_boxes(spec, box, np.array([final]), [spec.src], keep)
    spec = spec if final else spec.unfinished
    cycles = chosen(spec, box, keep).total[0]
    assert cycles == tile_cycles(spec, passes)
    assert cycles >= pass_floor(spec, box.r, box.width, keep)[0] - 1e-6
    left = results if final else partials
    assert left.width.sum() == box.width[0]
    assert left.r.max() <= keep
    assert max(calls.worker.max() for calls in passes) < spec.tile.workers
