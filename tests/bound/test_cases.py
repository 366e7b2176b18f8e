"""The bound against every schedule, and every count of one, in the reference material."""

import gzip
import json
import math

import pytest

from support import UNCALIBRATED, shared, shared_rows
from tilereduce.planner import Formula, Reduction, Target, load_schedule, lower_bound


def gaps(name, column="cycles", **fields):
    for row in shared_rows(f"cases/{name}.csv"):
        numbers = {key: int(row[key]) for key in ("tiles", "chips", "message_cycles") if key in row}
        target = Target(topology=row.get("topology", "ladder"), **numbers, **fields, **UNCALIBRATED)
        reduction = Reduction(row["shape"], row["axes"], row["op"], row.get("dtype", "half"), fast_math=True)
        layout = "free" if column == "free_layout_cycles" else row.get("layout", "linear")
        bound = lower_bound(reduction, target, layout, row.get("out_layout"))
        assert lower_bound(reduction, target, "free") <= int(row[column]) >= bound, row
        yield int(row[column]) / max(bound, 1)


@pytest.mark.parametrize(
    ("name", "most"), [("witnesses", 1.35), ("chips", 1.25), ("composites", 1.75), ("hard_composites", 2.25)]
)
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


def subject_of(problem):
    return Formula.from_dict(problem) if problem["op"] == "formula" else Reduction(**problem)


def test_formulas_are_over_the_bound_and_not_far():
    found = []
    for line in shared("cases/formulas.jsonl").read_text().splitlines():
        case = json.loads(line)
        bound = lower_bound(subject_of(case["problem"]), Target(tiles=case["tiles"]))
        assert 0 < bound <= case["cycles"], (case["kind"], case["cycles"])
        found.append(case["cycles"] / bound)
    assert math.prod(found) ** (1 / len(found)) < 1.4


def by_name(function, tensors):
    if isinstance(tensors, dict):
        return {name: function(tensor) for name, tensor in tensors.items()}
    return function(tensors)


def test_every_saved_schedule_is_over_the_bound_of_its_own_layouts():
    folders = [sorted(shared(f"cases/{name}").iterdir()) for name in ("schedules", "version_3")]
    for path in [shared("cases/example_schedule.json"), *folders[0], *folders[1]]:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
            schedule = json.load(file)
        loaded = load_schedule(path)

        def mapping(output, tiles=loaded.target.total_tiles):
            return [[[lo, hi] for at, _, _, lo, hi in output if at == tile] for tile in range(tiles)]

        start = schedule["input"]
        wanted = by_name(mapping, schedule["output"])
        for layout, out_layout in (
            (start, wanted),
            (start, "free"),
            ("free", wanted),
        ):
            bound = lower_bound(loaded.problem, loaded.target, layout, out_layout)
            assert 0 < bound <= schedule["cycles"], path.name
