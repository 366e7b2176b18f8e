"""Decisions far from what the search would choose, so that every path of the lowering is run."""

import math
import random
from dataclasses import replace

import pytest

from problems import Problem, random_mapping, random_problem, verify
from tilereduce.planner import Constraints, Plan, Reduction, Target, lower_bound
from tilereduce.planner.builder.builder import Builder
from tilereduce.planner.layout.posing import make_problem
from tilereduce.planner.lowering.decisions import Decisions
from tilereduce.planner.lowering.lower import build, lowered
from tilereduce.planner.lowering.stage_decision import Ending, Site, StageDecision
from tilereduce.planner.lowering.unsuited import UnsuitedError
from tilereduce.planner.starts.fold import Fold
from tilereduce.planner.starts.halo import Halo
from tilereduce.planner.starts.in_place import InPlace
from tilereduce.planner.starts.lined_up import LinedUp
from tilereduce.planner.starts.phases import Phases
from tilereduce.planner.starts.raw import Raw
from tilereduce.planner.starts.words import Words


def random_stage(rng, last):
    factor, width, panel, keep = (
        rng.choice(values) for values in ([2, 3, 4, 30], [1, 2, 3, 8, 100], [1, 2, 4, 1000], [1, 1, 2, 6])
    )
    site = rng.choice([Site.ACROSS, Site.ON_CHIP, *(Site if last else ())])
    ending = rng.choice(list(Ending)) if last and not site.last_only else Ending.ANYWHERE
    site = Site.ACROSS if ending.direct else site
    spread = rng.choice([0, 1, 2]) if site is Site.ACROSS and not ending.direct else 0
    panel = width if ending.local_rows else panel
    return StageDecision(factor, width, panel, keep, rng.random() < 0.5, site, spread, ending)


def random_chain(rng, length):
    return tuple(random_stage(rng, last=number == length - 1) for number in range(length))


def random_decisions(rng):
    flags = [rng.random() < chance for chance in (0.2, 0.5, 0.2, 0.15, 0.3)]
    keep, settle = rng.choice([1, 1, 2, 6, 32]), rng.choice(["anywhere", "home", "nowhere"])
    start = rng.choice([InPlace(keep, settle, *flags[:3], flags[4])] * 4 + [Raw(widen=flags[3]), Fold(keep)])
    splits = rng.choice([(), (), (), (2,), (1, 4)])
    chains = tuple(random_chain(rng, rng.randint(1, 3)) for _ in range(len(splits) + 1))
    return Decisions(start, chains, splits, rng.choice([1, 1, 2, 3]), pipelined=rng.random() < 0.4)


def assert_same_in_another_buffer(problem, decisions, program):
    layout = replace(problem.layout, boxes=problem.layout.boxes.replace(buffer=1))
    builder = Builder(problem.target, (problem.reduction.dtype,) * 2)
    moved = lowered(replace(problem, layout=layout), decisions, builder).program
    assert moved.cycles == program.cycles
    assert all(0 not in step.reads for step in moved.steps)


def verify_first_that_suits(problem, draw):
    resolved = make_problem(
        problem.reduction, problem.target, problem.layout, problem.out_layout, Constraints()
    )
    bound = lower_bound(problem.reduction, problem.target, problem.layout, problem.out_layout)
    for _ in range(50):
        try:
            program = build(resolved, decisions := draw())
        except UnsuitedError:
            continue
        assert_same_in_another_buffer(resolved, decisions, program)
        return verify(Plan("random", "complete", lambda: bound, decisions, program), problem)
    pytest.fail("no decisions suited the problem")


@pytest.mark.parametrize("seed", range(160))
def test_no_program_of_random_decisions_is_illegal_or_beats_the_bound(seed):
    rng = random.Random(seed)
    problem = random_problem(rng, most=3000, linked=seed % 2)
    problem.layout = "linear" if problem.layout == "free" else problem.layout
    verify_first_that_suits(problem, lambda: random_decisions(rng))


@pytest.mark.parametrize("seed", range(60))
def test_nor_are_the_raw_words_of_any_layout(seed):
    rng = random.Random(seed)
    problem = random_problem(rng, most=2000, linked=seed % 3 == 0)
    while problem.layout == "free" or problem.reduction.dtype.size == 4 or not problem.reduction.elements:
        problem = random_problem(rng, most=2000, linked=seed % 3 == 0)

    def draw():
        chain = random_chain(rng, rng.randint(2, 3))
        return Decisions(Words(), (chain,), rounds=rng.choice([1, 1, 2]))

    verify_first_that_suits(problem, draw)


@pytest.mark.parametrize("seed", range(80))
def test_nor_is_any_halo_fold_or_cut_into_phases(seed):
    rng = random.Random(seed)
    op, dtype = rng.choice(
        [("add", "half"), ("max", "half"), ("log_add", "half"), ("add", "float"), ("any", "bool")]
    )
    shape = rng.choice([1, 3, 11]), rng.choice([2, 5, 13, 36]), rng.choice([1, 1, 3, 6, 21])
    more = {"scale": 0.5, "update": rng.random() < 0.5} if "add" in op and rng.random() < 0.5 else {}
    target = Target(tiles=rng.choice([16, 40]), strict=rng.random() < 0.8)
    elements = math.prod(shape)
    share = -(-max(elements // target.tiles + 1, rng.choice([1, 50])) // 4) * 4
    layout = [[[lo, min(lo + share, elements)]] for lo in range(0, elements, share)]
    out_layout = rng.choice(["free", "consumers", "linear", "tile:1"])

    def draw():
        halo = Halo(
            rng.choice([0, 0, 1, 3]), rng.choice([0, 1, 2]), rng.choice([1, 2, 4]), rng.random() < 0.5
        )
        phases = Phases(rng.choice([2, 7, 100]), rng.choice([1, 5, 100]))
        start = halo if rng.random() < 0.5 else replace(phases, combine=rng.random() < 0.5)
        start = Fold(rng.choice([1, 2])) if rng.random() < 0.25 else start
        return Decisions(start, (random_chain(rng, 1),))

    verify_first_that_suits(Problem(Reduction(shape, 1, op, dtype, **more), target, layout, out_layout), draw)


@pytest.mark.parametrize("seed", range(40))
def test_nor_are_phases_of_a_layout_that_cuts_through_words(seed):
    rng = random.Random(seed)
    op, dtype = rng.choice([("add", "half"), ("max", "half"), ("any", "bool"), ("all", "bool")])
    shape, target = (rng.choice([1, 3]), rng.choice([2, 5, 13]), rng.choice([3, 4, 6, 21])), Target(tiles=40)
    layout = random_mapping(rng, math.prod(shape), target.tiles)

    def draw():
        phases = Phases(rng.choice([2, 7, 100]), rng.choice([1, 5, 100]))
        return Decisions(replace(phases, combine=rng.random() < 0.5), (random_chain(rng, 1),))

    out_layout = rng.choice(["free", "linear", "tile:1"])
    verify_first_that_suits(Problem(Reduction(shape, 1, op, dtype), target, layout, out_layout), draw)


@pytest.mark.parametrize("seed", range(30))
def test_nor_are_rows_that_are_lined_up_or_paired(seed):
    rng = random.Random(seed)
    op = rng.choice(["add", "square_add", "max", "log_add"])
    more = {"scale": 0.5, "update": rng.random() < 0.5} if "add" in op else {}
    shape = rng.choice([1, 3, 20]), rng.choice([2, 5, 12]), rng.choice([3, 5, 21])
    reduction, target = Reduction(shape, 1, op, "half", **more), Target(tiles=rng.choice([4, 16]))

    def draw():
        factor = rng.choice([1, 2, 3, 100])
        paired = Phases(factor, rng.choice([2, 100]), combine=True, paired=True)
        start = paired if seed % 3 == 0 else LinedUp(factor, rng.choice([1, 8, 30, 1000]))
        return Decisions(start, (random_chain(rng, 1),))

    out_layout = rng.choice(["free", "consumers", "linear", "tile:1"])
    verify_first_that_suits(Problem(reduction, target, "linear", out_layout), draw)


@pytest.mark.parametrize("seed", range(40))
def test_nor_is_any_halo_of_pooling_windows(seed):
    rng = random.Random(seed)
    op, dtype = rng.choice(
        [("max", "half"), ("mean", "half"), ("square_add", "half"), ("mul", "float"), ("any", "bool")]
    )
    shift = seed % 4 > 0
    shape = rng.choice([3, 7]), rng.choice([1, 2, 3]), rng.choice([5, 12]), rng.choice([2, 3, 4])
    shape += (1 if shift else 3,)
    target, elements = Target(tiles=16, strict=rng.random() < 0.8), math.prod(shape)
    share = elements // 64 * 4 + 4
    layout = [[[lo, min(lo + share, elements)]] for lo in range(0, elements, share)]
    problem = Problem(Reduction(shape, (1, 3), op, dtype), target, layout, rng.choice(["free", "linear"]))

    def draw():
        halo = Halo(rng.choice([0, 1]), rng.choice([0, 1]), rng.choice([1, 2]), rng.random() < 0.5)
        return Decisions(replace(halo, shift=shift))

    verify_first_that_suits(problem, draw)
