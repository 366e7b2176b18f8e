"""Kernels for any boxes keep the machine's rules, give the right values, and cost what was promised."""

import numpy as np
from hypothesis import assume, given, settings, strategies as st

from tilereduce.planner import Target
from tilereduce.planner.kernels.costing import Jobs, kernel_costs
from tilereduce.planner.kernels.lower_bounds import kernel_lower_bound, least_pass, merge_rate
from tilereduce.planner.kernels.tiles import KernelOptions, reduce_boxes
from tilereduce.vertices.operations import TYPE_PAIRS

from .one_tile import box_of, laid_out, run_checked, spec_of, tile_cycles

OPS_AND_TYPES = sorted({(str(op), str(src)) for op, pairs in TYPE_PAIRS.items() for src, _ in pairs})
OWN_VERTICES = [
    {"binary": {"enabled": False}},
    {"strided": {"enabled": False}, "single": {"enabled": False}},
    {"wide": {"like": "strided", "source_alignment": 16, "cycles": {"base": 20, "per_element": 0.125}}},
    {"quick": {"like": "binary", "source_alignment": 16, "cycles": {"base": 2, "per_output": 0.25}}},
    {"continuous": {"cycles": {"base": 3, "per_output": 1, "per_element": 0.1}}},
    {"regions": {"cycles": lambda outputs, elements: 5 + elements**0.5}},
]


@st.composite
def specs(draw, **target):
    op, dtype = draw(st.sampled_from(OPS_AND_TYPES))
    options = {"out_dtype": draw(st.sampled_from([dtype, dtype, "half", "float", "int"]))}
    if dtype == "half" and draw(st.booleans()):
        options["partials_type"] = "half"
    if op.endswith("add"):
        options["scale"] = draw(st.sampled_from([None, 2]))
        options["update"] = options["out_dtype"] == dtype and draw(st.booleans())
    fields = {"strict": st.sampled_from([True, True, False]), "workers": st.sampled_from([6, 6, 1, 4, 8])}
    target = Target(tiles=2, **{name: draw(values) for name, values in (fields | target).items()})
    workers = draw(st.none() | st.integers(1, target.workers))
    return spec_of(op, dtype, target, draw(st.booleans()), workers, **options)


offsets, planes = st.integers(0, 7), st.sampled_from([1, 1, 2, 3, 8])
rows, columns = st.integers(1, 9) | st.integers(2, 70), st.integers(1, 8) | st.integers(1, 40)
simple = st.builds(
    box_of, planes, rows, columns, offsets, st.sampled_from([0, 0, 1, 3, 20]), st.sampled_from([0, 0, 1])
)
runs = st.builds(box_of, planes, st.integers(1, 400), st.just(1), offsets)
small = st.integers(1, 5)
deep = st.builds(box_of, small, small, small, offsets, p=st.integers(1, 2), q=st.integers(2, 4))
keeps = st.sampled_from([1, 1, 2, 3, 6, 32])


@settings(max_examples=200)
@given(
    specs(),
    st.lists(simple | runs | deep, min_size=1, max_size=3) | st.lists(runs, min_size=2, max_size=8),
    keeps,
    st.data(),
)
def test_the_checker_accepts_the_passes_of_any_boxes(spec, boxes, keep, data):
    flags = st.lists(st.booleans(), min_size=len(boxes), max_size=len(boxes))
    final, tiles = np.array(data.draw(flags)), np.array(data.draw(flags))
    options = data.draw(st.sampled_from([{}, {}, {"even": True}, {"lean": True}]))
    run_checked(spec, laid_out(boxes, tiles), final, keep, **options)


@settings(max_examples=60)
@given(specs(), simple, offsets, st.booleans())
def test_a_row_in_another_buffer_joins_its_box(spec, box, at, final):
    run_checked(spec, box, np.array([final]), extra=box.replace(buffer=1, at=at, r=1, sa=box.b))


@settings(max_examples=250)
@given(
    specs(
        data_path_bits=st.sampled_from([64, 64, 32, 256, 1024]),
        vertices=st.sampled_from([{}] * 6 + OWN_VERTICES),
    ),
    simple | runs,
    keeps,
)
def test_passes_cost_no_more_than_promised_and_no_less_than_the_bounds(spec, box, keep):
    final = keep == 1
    used = spec if final else spec.unfinished
    (costs,) = kernel_costs(used, Jobs.from_boxes(box), [keep])
    assume(costs.cycles[0] < 1 << 50)
    passes, partials, _ = reduce_boxes(spec, box, np.array([final]), [spec.src], KernelOptions(keep))
    cycles, left = (
        tile_cycles(spec.target, passes),
        1 if final else (partials.r * partials.width).sum() / box.width[0],
    )
    assert kernel_lower_bound(used, box.r, box.width, keep)[0] <= cycles <= costs.cycles[0]
    if box.r[0] > left:
        assert cycles >= max(least_pass(used), merge_rate(used) * (box.r[0] - left) * box.width[0]) - 1e-6
