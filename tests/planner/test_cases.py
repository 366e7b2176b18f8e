"""Cycle counts to match or beat."""

import statistics

import pytest

from problems import Problem, verify
from support import UNCALIBRATED, shared_rows
from tilereduce.planner import Reduction, Target, check, plan


def problem_of(row, strict=False):
    reduction = Reduction(row["shape"], row["axes"], row["op"], row["dtype"])
    fields = {name: int(row[name]) for name in ("tiles", "chips", "message_cycles") if name in row}
    target = Target(**fields, topology=row.get("topology", "ladder"), strict=strict, **UNCALIBRATED)
    return Problem(reduction, target, row["layout"], row.get("out_layout", "free"))


@pytest.mark.parametrize("name", ["witnesses", "chips"])
def test_no_known_strict_schedule_is_better(name):
    for row in shared_rows(f"cases/{name}.csv"):
        problem = problem_of(row, strict=True)
        best = problem.plan()
        assert best.cycles <= int(row["cycles"]), row
        checked = check(best.schedule())
        assert (checked.cycles, checked.peak_bytes) == (best.cycles, best.peak_bytes), row


def test_no_row_of_the_yardstick_is_better_and_the_bound_is_near():
    gaps = []
    for row in shared_rows("cases/yardstick.csv"):
        best = problem_of(row).plan()
        assert best.lower_bound <= best.cycles <= int(row["cycles"]), row
        checked = check(best.schedule())
        assert (checked.cycles, checked.peak_bytes) == (best.cycles, best.peak_bytes), row
        gaps.append(best.gap)
    assert statistics.geometric_mean(gaps) <= 1.5


def test_poplibs_benchmarks_beat_moving_the_data_first():
    ratios = []
    for row in shared_rows("cases/poplibs_benchmarks.csv"):
        problem = problem_of(row)
        best = problem.plan()
        verify(best, problem)
        assert best.cycles <= int(row["move_first_cycles"]), row
        ratios.append(best.cycles / int(row["free_layout_cycles"]))
    assert statistics.geometric_mean(ratios) <= 1.5


@pytest.mark.parametrize(
    ("shape", "op", "dtype", "tiles", "layout", "out_layout", "most"),
    [
        ("1,1472,1", "add", "float", 1472, "partials", "free", 917),
        ("1,1472,64", "add", "float", 1472, "partials", "replicated", 1199),  # an all-reduce
        ("1,14,904", "add", "int", 16, "partials", "free", 2767),  # the exchange transposes
        ("1,56,49", "add", "half", 64, "partials", "free", 682),  # narrow rows stay unpadded, and fold
        ("368,400,1", "log_add", "float", 1472, "linear", "free", 3154),  # one column is padded to two
        ("1,1600,2", "mul", "float", 16, "linear", "free", 3005),  # whole rows on one worker
        ("8,80,5", "min", "float", 64, "free", "free", 424),  # a run is folded
        ("12,2287,5", "max", "half", 1472, "free", "free", 869),  # an even factor
        ("8,867,16", "mul", "int", 4, "free", "free", 170_482),  # panels for four workers
        ("2,818,5", "max", "half", 4, "free", "free", 1228),  # a narrow last piece
        ("3,1125,8", "mul", "half", 1472, "free", "free", 2721),  # slow vertices: many stages look alike
        ("1,1245,12", "log_add", "half", 1472, "partials", "free", 3264),
    ],
)
def test_known_schedules_are_matched(shape, op, dtype, tiles, layout, out_layout, most):
    problem = Problem(
        Reduction(shape, 1, op, dtype), Target(tiles=tiles, strict=False, **UNCALIBRATED), layout, out_layout
    )
    best = problem.plan()
    assert best.cycles <= most
    verify(best, problem)


@pytest.mark.parametrize(("shape", "axes"), [("2,10000000", 1), ("64,300,40", 1), ("1000,24", 0)])
def test_a_free_layout_is_no_dearer_than_the_linear_one(shape, axes):
    reduction = Reduction(shape, axes, "add", "half")
    assert Problem(reduction, Target(), "free").plan().cycles <= Problem(reduction, Target()).plan().cycles


@pytest.mark.parametrize(
    ("reduction", "tiles", "out_layout", "released"),
    [
        # Some tiles have a box of four elements, whose own quickest kernel would take a second pass.
        (Reduction((1, 1024, 768), 2, "mean", "float"), 1472, "consumers", 874),
        # The identity is best written in the first pass, not the last.
        (Reduction((1, 256, 64, 64), (2, 3), "mean", "float"), 1472, "consumers", 1095),
        # Both ways to cut the boxes are equally quick, but only one gains from leaving two rows.
        (Reduction((4, 6272, 8), 1, "add", "half"), 1200, "free", 1086),
    ],
)
def test_under_the_old_alignment_plans_are_no_dearer_than_the_first_release(
    reduction, tiles, out_layout, released
):
    found = plan(reduction, Target(tiles=tiles, strict=False, **UNCALIBRATED), "linear", out_layout)
    assert check(found.schedule()).cycles == found.cycles <= released
