"""The textbook rivals of `examples/rivals` write legal schedules of the shape that their names promise."""

from itertools import pairwise

import pytest
from hypothesis import given, settings, strategies as st

from support import ROOT, shared_checker
from tilereduce.planner import BenchProblem, NoPlanError, Reduction, Target
from tilereduce.planner.support.plugins import load_function

RIVALS = {
    name: load_function(f"{ROOT}/examples/rivals/textbook.py:{name}")
    for name in ("ring", "halving_doubling", "all_pairs")
}
KINDS = [("add", "half"), ("add", "float"), ("mul", "int"), ("max", "half"), ("logical_or", "bool")]


def partials(depth, outputs, out_layout, dtype="float", op="add", out_dtype=None, **target):
    reduction = Reduction((depth, outputs), 0, op, dtype, out_dtype)
    return BenchProblem("p", "f", reduction, Target(**{"tiles": depth} | target), "partials", out_layout)


@st.composite
def problems(draw):
    depth, outputs = draw(st.integers(1, 13)), draw(st.integers(1, 9) | st.integers(10, 300))
    tiles, (op, dtype) = depth + draw(st.integers(0, 2)), draw(st.sampled_from(KINDS))
    cuts = sorted({0, outputs, *draw(st.lists(st.integers(0, outputs), max_size=5))})
    mapping = [[] for _ in range(tiles)]
    for pair in pairwise(cuts):
        mapping[draw(st.integers(0, tiles - 1))].append(list(pair))
    out_layout = draw(
        st.sampled_from(["free", "linear", "replicated", "tile:0", f"tile:{tiles - 1}", mapping])
    )
    out_dtype, workers = draw(st.sampled_from([None, None, "half", "float"])), draw(st.sampled_from([6, 1]))
    return partials(
        depth, outputs, out_layout, dtype, op, out_dtype, tiles=tiles, workers=workers, strict=True
    )


@settings(max_examples=30, deadline=None, derandomize=True)
@given(problems())
def test_every_schedule_solves_its_problem(problem):
    for rival in RIVALS.values():
        schedule = rival(problem)
        assert problem.verify(schedule).cycles == schedule.cycles


@pytest.mark.parametrize("name", RIVALS)
def test_the_independent_checker_agrees(name):
    for out_layout in ("replicated", "linear", "tile:0"):
        schedule = RIVALS[name](partials(7, 101, out_layout, "half", strict=True))
        assert shared_checker().check(schedule.to_dict())[0] == schedule.cycles


@pytest.mark.parametrize(("name", "exchanges"), [("ring", 14), ("halving_doubling", 6), ("all_pairs", 2)])
def test_an_all_reduce_has_the_textbooks_steps_and_traffic_and_uses_every_worker(name, exchanges):
    steps = RIVALS[name](partials(8, 960, "replicated")).to_dict()["steps"]
    transfers = [step["transfers"] for step in steps if step["kind"] == "exchange"]
    assert len(transfers) == exchanges
    assert sum(row[6] for rows in transfers for row in rows if row[3] == 0) == 2 * 960 * 7 // 8
    for step in steps:
        assert (
            step["kind"] == "exchange" or len({(v["tile"], v["worker"]) for v in step["vertices"]}) == 8 * 6
        )


def test_other_problems_are_declined():
    for problem in (partials(4, 4, "free", op="mean"), partials(4, 900, "free", bytes_per_tile=3700)):
        with pytest.raises(NoPlanError):
            RIVALS["ring"](problem)
