"""Kernels that may use only some of a tile's workers. `test_legality` draws such specs too."""

import numpy as np
import pytest

from support import UNCALIBRATED
from tilereduce.planner import Target
from tilereduce.planner.kernels.copies import copy_into_rows
from tilereduce.planner.kernels.lower_bounds import copy_lower_bound, kernel_lower_bound, merge_rate
from tilereduce.planner.layout.ranges import Ranges

from .one_tile import box_of, cycles_of, laid_out, run_checked, spec_of, tile_cycles

TARGET = Target(**UNCALIBRATED)


def test_the_workers_are_all_by_default_and_survive_every_change_of_the_spec():
    assert spec_of("add", "half") == spec_of("add", "half", workers=6) != spec_of("add", "half", workers=3)
    spec = spec_of("add", "half", workers=3)
    assert {one.workers for one in (spec.unfinished, spec.later, spec.in_one_piece, spec.scattered)} == {3}


@pytest.mark.parametrize("workers", [-1, 7])
def test_workers_that_the_tile_lacks_are_refused(workers):
    with pytest.raises(ValueError, match=f"cannot use {workers} of a tile's 6 workers"):
        spec_of("add", "half", workers=workers)


@pytest.mark.parametrize("workers", [1, 2, 3, 6])
def test_idle_workers_still_take_their_slots(workers):
    # A binary vertex takes 5 cycles to start, and 3 for each pair of floats.
    spec = spec_of("mul", "float", TARGET, workers=workers)
    expected = 11 + 6 * (5 + 3 * 60 // workers)
    assert cycles_of(spec, box_of(1, 2, 120)) == expected
    assert kernel_lower_bound(spec, 2, 120) == pytest.approx(expected)
    assert merge_rate(spec) == pytest.approx(merge_rate(spec_of("mul", "float", TARGET)) * 6 / workers)


@pytest.mark.parametrize("even", [False, True])
def test_several_boxes_share_just_those_workers(even):
    boxes = laid_out([box_of(1, 240, 1), box_of(3, 321, 1), box_of(1, 9, 12)])
    passes, _, _ = run_checked(spec_of("add", "float", workers=3), boxes, np.ones(3, bool), 2, even=even)
    assert set(passes[0].worker) == {0, 1, 2}


def test_copies_keep_to_those_workers():
    spec, run = spec_of("add", "float", TARGET, workers=2), Ranges.of(1, hi=960)
    calls = copy_into_rows(spec, run, spec.src, 1, np.array([0]), 0, np.array([960]))
    assert set(calls.worker) == {0, 1}
    assert copy_lower_bound(spec, 960) == tile_cycles(TARGET, [calls])


@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize("rows", [8, 24])
def test_the_bound_on_a_narrow_box_counts_its_chain_of_passes(width, rows):
    spec = spec_of("log_add", "float")
    cycles = cycles_of(spec, box_of(1, rows, width))
    assert 0.9 * cycles < kernel_lower_bound(spec, rows, width) <= cycles
