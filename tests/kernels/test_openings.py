"""Each opening earns its place: a box that it alone does well, with cycles worked out from the estimators."""

import numpy as np
import pytest

from support import UNCALIBRATED
from tilereduce.planner import NoPlanError, Reduction, Target, check, plan
from tilereduce.planner.kernels.copies import copy_into_rows
from tilereduce.planner.kernels.costing import Jobs, kernel_costs
from tilereduce.planner.kernels.specs import NEVER, NoVertexError
from tilereduce.planner.kernels.tiles import KernelOptions, reduce_boxes
from tilereduce.planner.layout.ranges import Ranges
from tilereduce.vertices.specs import Kind

from .one_tile import box_of, cycles_of, laid_out, run_checked, spec_of, tile_cycles

ESTIMATED = Target(**UNCALIBRATED)
WITHOUT_BINARY = ESTIMATED.replace(strict=False, vertices={"binary": {"enabled": False}})
FINAL = np.array([True])


def passes(*slowest):
    """The cycles of passes on a Mk2, from their slowest workers'."""
    return sum(11 + 6 * cycles for cycles in slowest)


# (operation, type, box, the cycles of a known kernel)
KNOWN = {
    "pairs of bools": ("logical_or", "bool", (1, 8, 96), passes(5 + 80, 5 + 40, 5 + 20)),
    "pairs at any offset": ("mul", "float", (1, 4, 22, 1), passes(5 + 12, 5 + 6)),
    "an odd row waits": ("add", "float", (1, 3, 120), passes(5 + 30, 5 + 30)),
    "two halves make a half": ("add", "half", (1, 2, 240), passes(5 + 30)),
    "pairs after widening": ("mul", "half", (1, 2, 240), passes(24 + 41, 5 + 60, 24 + 12)),
    "pairs of grouped rows": ("mul", "float", (1, 64, 3), passes(29, 17, 11, 8, 8, 27, 8)),
    "odd rows abreast": ("max", "float", (1, 400, 3), passes(16 + 9 + 100, 16 + 9 + 2, 27, 8)),
    "stacks that the destination shifts": ("add", "half", (1, 16, 21), passes(2 * 16 + 4 * 16, 16 + 2 * 14)),
    "neighbours make a box aligned": ("add", "float", (1, 50, 11, 1, 1), passes(16 + 60)),
    "only the first run is aligned": ("max", "half", (24, 9, 1), passes(19 + 4 * 14)),
    "a head before the bands": ("add", "float", (1, 2001, 1, 1), passes(17 + 200, 17 + 3 + 2)),
}

# The same on a target that is not strict and merges with reduce vertices only.
KNOWN_WITHOUT_BINARY = {
    "few rows abreast": ("add", "half", (2, 4, 6), 370),
    "few odd rows abreast": ("max", "float", (1, 6, 317), 10744),
    "abreast twice": ("log_add", "half", (4, 8, 3), 2835),
    "abreast only to widen": ("log_add", "half", (1, 2, 2), 496),
    "abreast for even shares": ("log_add", "float", (1, 104, 146), 178366),
    "squared tail after wide rows": ("square_add", "half", (1, 53, 2), 406),
    "abreast to part of a vector": ("mul", "half", (1, 146, 3), 2938),
    "abreast to whole words": ("logical_or", "bool", (3, 16, 2), 4354),
    "bands by plane": ("add", "int", (4, 68, 2), 6238),
    "columns in part of a vector": ("mul", "float", (3, 2, 6), 821),
    "cheap last columns": ("square_add", "float", (1, 2, 27), 905),
    "band with a cheap remainder": ("add", "half", (8, 518, 1), 1780),
    "spread columns": ("max", "half", (4, 24, 64), 2645),
    "spread wide rows": ("add", "half", (8, 10, 6), 1102),
    "spread bands": ("log_add", "float", (2, 10, 8), 2542),
    "padding in wide rows": ("mul", "half", (1, 41, 1, 0, 1), 1414),
    "padding in strided wide rows": ("log_add", "half", (1, 44, 1, 0, 1), 1449),
    "padding in bands": ("log_add", "float", (1, 16, 13, 0, 1), 3532),
}


@pytest.mark.parametrize(("op", "dtype", "box", "cycles"), KNOWN.values(), ids=KNOWN)
def test_kernels_are_as_quick_as_known_ones(op, dtype, box, cycles):
    assert cycles_of(spec_of(op, dtype, ESTIMATED), box_of(*box)) <= cycles


@pytest.mark.parametrize(
    ("op", "dtype", "box", "cycles"), KNOWN_WITHOUT_BINARY.values(), ids=KNOWN_WITHOUT_BINARY
)
def test_kernels_without_binary_are_as_quick_as_known_ones(op, dtype, box, cycles):
    assert cycles_of(spec_of(op, dtype, WITHOUT_BINARY), box_of(*box)) <= cycles


def test_an_own_cast_keeps_to_its_destinations_alignment():
    own = {"like": "cast", "destination_alignment": 32, "cycles": {"base": 1}}
    best = plan(Reduction((5, 3), 0, "mul", "int"), ESTIMATED.replace(tiles=1, vertices={"own": own}))
    assert "own" in {name for counts in best.stages[0].vertices for name in counts}
    assert check(best.schedule()).cycles == best.cycles


def test_a_run_inside_one_word_is_padded_by_one_fill():
    spec, run = spec_of("logical_or", "bool"), Ranges.of(1, hi=2)
    calls = copy_into_rows(spec, run, spec.src, 1, np.array([0]), 1, np.array([4]))
    assert calls.kind.tolist() == [Kind.FILL, Kind.CAST]
    assert calls.outputs.tolist() == [4, 2]


@pytest.mark.parametrize("box", [(1, 70_001, 1), (70_001, 3, 1), (1, 70_001, 4), (1, 2, 300_000)])
@pytest.mark.parametrize("op", ["square_add", "max"])
def test_counts_over_sixteen_bits_on_one_worker(op, box):
    spec = spec_of(op, "half", Target(workers=1))
    for calls in reduce_boxes(spec, box_of(*box), FINAL, [spec.src])[0]:
        limited = calls[calls.kind <= Kind.SINGLE]
        assert (limited.partials < 1 << 16).all()
        assert (limited.outputs < np.where(limited.kind == Kind.STRIDED, 4 << 16, 1 << 16)).all()


def test_runs_are_cut_wherever_a_worker_is_full():
    spec, boxes = (
        spec_of("add", "float", ESTIMATED),
        [box_of(1, 240, 1), box_of(7, 320, 1), box_of(1, 160, 1)],
    )
    assert cycles_of(spec, *boxes) <= passes(260, 8)
    assert cycles_of(spec, *boxes, keep=2, even=True) <= passes(260)


def test_with_even_filling_cut_runs_are_left_for_the_exchange():
    spec = spec_of("add", "float", ESTIMATED)
    calls, partials, results = run_checked(spec, box_of(8, 320, 1), FINAL, 2, even=True)
    assert len(calls) == 1
    assert set(partials.r) == {2}
    assert results.width.sum() == 8 - len(partials) > 0


def test_pairs_may_leave_a_group_of_rows_for_the_exchange():
    spec, box = spec_of("logical_and", "bool"), box_of(1, 64, 3)
    calls, partials, _ = run_checked(spec, box, ~FINAL, 8)
    assert partials.r.tolist() == [8]
    assert {kind for one in calls for kind in one.kind} == {Kind.BINARY}


def test_a_row_elsewhere_costs_no_copy():
    spec, box = spec_of("add", "float", ESTIMATED), box_of(1, 2, 120)
    calls, _, _ = run_checked(spec, box, FINAL, extra=box.replace(buffer=1, r=1))
    (costs,) = kernel_costs(spec, Jobs.from_boxes(box, extra=1))
    assert tile_cycles(spec.target, calls) == costs.cycles[0] == cycles_of(spec, box_of(1, 3, 120))


def test_one_regions_vertex_serves_a_workers_boxes():
    spec, boxes = spec_of("square_add", "int"), laid_out([box_of(1, 2, 2)] * 24)
    (calls,), _, _ = run_checked(spec, boxes, np.ones(24, bool))
    assert calls.vertex_counts(spec.table) == {"regions": 6}


def test_a_lean_kernel_needs_nothing_between_its_passes():
    spec, box = spec_of("logical_or", "bool"), box_of(1, 64, 48)
    assert len(reduce_boxes(spec, box, FINAL, [spec.src])[0]) == 6
    assert len(reduce_boxes(spec, box, FINAL, [spec.src], KernelOptions(lean=True))[0]) == 1


@pytest.mark.parametrize(("per_element", "name"), [(0.125, "wide"), (4, "strided")])
def test_an_own_vertex_is_used_where_it_is_quicker(per_element, name):
    wide = {"like": "strided", "source_alignment": 16, "cycles": {"base": 20, "per_element": per_element}}
    best = plan(Reduction((40, 96), 0, "add", "float"), Target(tiles=1, vertices={"wide": wide}))
    assert [set(counts) for counts in best.stages[0].vertices] == [{name}]
    assert check(best.schedule()).cycles == best.cycles


@pytest.mark.parametrize(
    "removed", ["strided", "continuous", "single", "regions", "binary", "strided regions"]
)
@pytest.mark.parametrize("shape", [(3, 11, 5), (5, 51, 1)])
def test_a_removed_vertex_is_never_used(removed, shape):
    target = Target(tiles=1, vertices={name: {"enabled": False} for name in removed.split()})
    best = plan(Reduction(shape, 1, "add", "half"), target)
    assert check(best.schedule()).cycles == best.cycles
    assert not {name for stage in best.stages for counts in stage.vertices for name in counts} & set(
        removed.split()
    )


def test_a_job_that_no_vertex_can_do():
    target = Target(vertices={"regions": {"enabled": False}, "binary": {"enabled": False}})
    spec, box = spec_of("mul", "int", target), box_of(1, 5, 4)
    assert kernel_costs(spec, Jobs.from_boxes(box))[0].cycles[0] == NEVER
    with pytest.raises(NoVertexError, match="no vertex that can do mul from int to int") as raised:
        reduce_boxes(spec, box, FINAL, [spec.src])
    assert isinstance(raised.value, NoPlanError)


def test_the_estimate_of_pairs_allows_for_each_vertex_rounding_its_own_cost_up():
    quick = {"like": "binary", "source_alignment": 16, "cycles": {"base": 2, "per_output": 0.25}}
    spec, box = spec_of("logical_and", "bool", Target(workers=1, vertices={"quick": quick})), box_of(2, 2, 1)
    assert cycles_of(spec, box) <= kernel_costs(spec, Jobs.from_boxes(box))[0].cycles[0]
