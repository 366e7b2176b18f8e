"""Layouts that let one plan follow another."""

import numpy as np
import pytest

from tilereduce.planner import Grid, Reduction, Target, check, load_plan, plan


@pytest.mark.parametrize(
    "out_layout", ["grid:2,3:order=1,0:tiles=7,5,3,1", Grid((2, 3), (1, 0), (7, 5, 3, 1))]
)
def test_a_result_may_end_on_a_grid(out_layout, tmp_path):
    found = plan(Reduction((4, 9, 5), 1, dtype="float"), Target(tiles=8), out_layout=out_layout)
    held = {}
    for tile, _, _, lo, hi in found.schedule().to_dict()["output"]:
        held.setdefault(tile, []).extend(range(lo, hi))
    assert held == {7: [0, 5, 1, 6, 2, 7], 5: [3, 8, 4, 9], 3: [10, 15, 11, 16, 12, 17], 1: [13, 18, 14, 19]}
    found.save(tmp_path / "plan.json")
    assert load_plan(tmp_path / "plan.json").cycles == found.cycles


def test_a_grid_for_the_result_has_the_results_rank():
    with pytest.raises(ValueError, match=r"3 sizes, but shape \(4, 5\) has 2"):
        plan(Reduction((4, 9, 5), 1, dtype="float"), out_layout="grid:2,9,3")


@pytest.mark.parametrize(("shape", "axis"), [((3, 10, 12), 0), ((10, 3, 12), 1)])
def test_split_k_spreads_each_partial_over_its_share_of_the_tiles(shape, axis):
    found = plan(Reduction(shape, axis, dtype="float"), Target(tiles=13), "split-k")
    partial = np.indices(shape)[axis].ravel()
    held = [{int(partial[n]) for lo, hi in ranges for n in range(lo, hi)} for ranges in found.input_mapping]
    assert held == [{tile // 4} for tile in range(12)] + [set()]
    assert check(found.schedule()).cycles == found.cycles
    x = np.arange(360, dtype=np.float32).reshape(shape)
    np.testing.assert_array_equal(found.run(x), x.sum(axis))
