"""Plans against the counts of the reference material. `ALL_CASES=1` also runs the rows that plan slowly."""

import json
import statistics

from support import shared
from tilereduce.planner import Formula, Reduction, Target, plan


def test_the_reference_formulas_are_matched():
    ratios = []
    for case in map(json.loads, shared("cases/formulas.jsonl").read_text().splitlines()):
        problem = case["problem"]
        subject = Formula.from_dict(problem) if problem["op"] == "formula" else Reduction(**problem)
        found = plan(subject, Target(tiles=case["tiles"]))
        assert found.lower_bound <= found.cycles <= 1.1 * case["cycles"], case
        ratios.append(found.cycles / case["cycles"])
    assert statistics.geometric_mean(ratios) <= 1
