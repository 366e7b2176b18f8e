"""Plans against the counts of the reference material. `ALL_CASES=1` also runs the rows that plan slowly."""

import json
import os
import statistics

import pytest

from support import UNCALIBRATED, shared, shared_rows
from tilereduce.planner import Formula, Reduction, Target, plan

QUICK_ROWS = [0, 1, 2, 3, 4, 6, 7, 11, 13, 14]


@pytest.mark.parametrize("row", range(16) if os.environ.get("ALL_CASES") else QUICK_ROWS)
def test_the_hard_composites_are_matched(row):
    case = shared_rows("cases/hard_composites.csv")[row]
    reduction = Reduction(case["shape"], case["axes"], case["op"], case["dtype"], fast_math=True)
    found = plan(reduction, Target(tiles=int(case["tiles"]), chips=int(case["chips"]), **UNCALIBRATED))
    assert found.lower_bound <= found.cycles <= int(case["cycles"])


def test_the_reference_formulas_are_matched():
    ratios = []
    for case in map(json.loads, shared("cases/formulas.jsonl").read_text().splitlines()):
        problem = case["problem"]
        subject = Formula.from_dict(problem) if problem["op"] == "formula" else Reduction(**problem)
        found = plan(subject, Target(tiles=case["tiles"]))
        assert found.lower_bound <= found.cycles <= 1.1 * case["cycles"], case
        ratios.append(found.cycles / case["cycles"])
    assert statistics.geometric_mean(ratios) <= 1
