"""Searches of one problem share their work, and find what they would have found alone."""

from dataclasses import replace

import pytest

from tilereduce.planner import Constraints, Effort, Reduction, Target, check, pareto_front, plan, plan_jointly
from tilereduce.planner.api import searches
from tilereduce.planner.api.searches import problem_of
from tilereduce.planner.composites import search as composite_search, trials
from tilereduce.planner.composites.attempts import Attempts
from tilereduce.planner.kernels import model_tiles
from tilereduce.planner.lowering import reducing
from tilereduce.planner.lowering.progress import Progress
from tilereduce.planner.search.best import search_best
from tilereduce.planner.starts.cache import PrefixCache
from tilereduce.planner.starts.phases import Phases


def calls_of(monkeypatch, owner, name):
    calls, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: calls.append(given) or function(*given))
    return calls


def figures(found):
    return found.program.cycles, found.program.peak_bytes


def test_a_search_under_a_lower_ceiling_builds_less_and_finds_the_same(monkeypatch):
    problem = problem_of(
        Reduction((45, 248), 0, "add", "float"), Target(tiles=15), "linear", None, Constraints()
    )
    higher, lower, shared = replace(problem, ceiling=6700), replace(problem, ceiling=6600), {}
    search_best(PrefixCache(higher, shared=shared))
    stages = calls_of(monkeypatch, Progress, "advance")
    after_the_other = search_best(PrefixCache(lower, shared=shared))
    built = len(stages)
    assert figures(after_the_other) == figures(search_best(PrefixCache(lower)))
    assert after_the_other.program.peak_bytes <= 6600
    assert built < len(stages) - built


def test_a_composite_under_a_lower_ceiling_composes_less_and_finds_the_same(monkeypatch):
    softmax = Reduction((24, 200), 0, "softmax", "float")
    problem, attempts = problem_of(softmax, Target(tiles=12), "linear", None, Constraints()), Attempts()
    peak = composite_search.search_composite(problem, attempts=attempts).program.peak_bytes
    lower = replace(problem, ceiling=peak - 1)
    composed = calls_of(monkeypatch, trials, "compose")
    after_the_other = composite_search.search_composite(lower, attempts=attempts)
    count = len(composed)
    assert figures(after_the_other) == figures(composite_search.search_composite(lower))
    assert count < len(composed) - count


@pytest.mark.parametrize("layout", ["linear", "free"])
def test_the_plans_of_a_front_have_the_figures_of_their_schedules(layout):
    effort = Effort(sweeps=1, rounds=2, counting=20)
    front = pareto_front(
        Reduction((8, 16), 0, "add", "float"), Target(tiles=4), layout, "tile:0", effort=effort
    )
    assert len(front) > 1
    for found in front:
        checked = check(found.schedule())
        assert (checked.cycles, checked.peak_bytes) == (found.cycles, found.peak_bytes)


def test_equal_members_of_a_joint_plan_are_searched_once(monkeypatch):
    searched = calls_of(monkeypatch, searches, "search_best")
    joint = plan_jointly(
        [Reduction((16, width), 0, "add", "float") for width in (8, 12, 8, 8)], Target(tiles=8)
    )
    assert len(searched) == 2
    assert check(joint.schedule()).cycles == joint.cycles


def test_model_tiles_in_batches_take_the_cycles_that_they_take_at_once(monkeypatch):
    problem = Reduction((37, 530), 1, "add", "float"), Target(tiles=12)
    monkeypatch.setattr(reducing, "_FEW_BOXES", 0)  # so that no pass is remembered
    at_once = plan(*problem)
    monkeypatch.setattr(model_tiles, "_BATCH", 4)
    in_batches = plan(*problem)
    assert check(in_batches.schedule()).cycles == in_batches.cycles == at_once.cycles
    assert len(in_batches.schedule().buffers) > len(at_once.schedule().buffers)


def test_a_start_that_was_too_large_is_neither_kept_nor_built_again(monkeypatch):
    odd = Reduction((3, 200, 37), 1, "add", "half")
    problem, shared = problem_of(odd, Target(tiles=64), "linear", None, Constraints()), {}
    tight = replace(problem, ceiling=2200, effort=Effort(rounds=1))
    first = search_best(PrefixCache(tight, shared=shared))
    too_large = {(start, None) for start in shared[1, False].needs}
    assert too_large and not too_large & shared[1, False].prefixes.keys()
    built = calls_of(monkeypatch, PrefixCache, "_build")
    assert figures(search_best(PrefixCache(tight, shared=shared))) == figures(first)
    assert not too_large & {(start, block) for _, start, block, _ in built}


def test_no_start_is_built_whose_exchange_breaks_a_pin(monkeypatch):
    odd, target = Reduction((2, 96, 21), 1, "add", "half"), Target(tiles=32)
    built = calls_of(monkeypatch, Phases, "lowered")
    found = plan(odd, target, constraints=Constraints(pins=["1:factor=48"]))
    assert found.fan_ins[0] == 48
    assert {start.factor for start, *_ in built} == {48}
