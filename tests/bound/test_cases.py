"""The bound against every schedule, and every count of one, in the reference material."""

import gzip
import json
import math

import pytest

from support import UNCALIBRATED, shared, shared_rows
from tilereduce.planner import Reduction, Target, load_schedule, lower_bound


def gaps(name, column="cycles", **fields):
    for row in shared_rows(f"cases/{name}.csv"):
        numbers = {key: int(row[key]) for key in ("tiles", "chips", "message_cycles") if key in row}
        target = Target(topology=row.get("topology", "ladder"), **numbers, **fields, **UNCALIBRATED)
        reduction = Reduction(row["shape"], row["axes"], row["op"], row.get("dtype", "half"))
        layout = "free" if column == "free_layout_cycles" else row.get("layout", "linear")
        bound = lower_bound(reduction, target, layout, row.get("out_layout"))
        assert lower_bound(reduction, target, "free") <= int(row[column]) >= bound, row
        yield int(row[column]) / max(bound, 1)


@pytest.mark.parametrize(("name", "most"), [("witnesses", 1.35), ("chips", 1.25), ("composites", 1.9)])
def test_strict_schedules_are_over_the_bound_and_not_far(name, most):
    found = list(gaps(name, strict=True))
    assert math.prod(found) ** (1 / len(found)) < most


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("yardstick", "cycles"),
        ("witnesses", "released_cycles"),
        ("poplibs_benchmarks", "move_first_cycles"),
        ("poplibs_benchmarks", "free_layout_cycles"),
    ],
)
def test_schedules_that_are_not_strict_are_over_the_bound(name, column):
    assert min(gaps(name, column, strict=False)) >= 1


def test_every_saved_schedule_is_over_the_bound_of_its_own_layouts():
    for path in [shared("cases/example_schedule.json"), *sorted(shared("cases/schedules").iterdir())]:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
            schedule = json.load(file)
        target = load_schedule(path).target
        wanted = [[] for _ in range(target.total_tiles)]
        for tile, _, _, lo, hi in schedule["output"]:
            wanted[tile].append([lo, hi])
        for layout, out_layout in ((schedule["input"], wanted), (schedule["input"], None), ("free", wanted)):
            bound = lower_bound(Reduction(**schedule["problem"]), target, layout, out_layout)
            assert 0 < bound <= schedule["cycles"], path.name
