"""With no effort limit named, a plan never gets cheaper when the planner is given less freedom.

The problems are random and seeded: small ones of every kind, and layers on a whole chip.
"""

import random
from dataclasses import replace

import pytest

from problems import Problem, random_constraints, random_problem
from support import UNCALIBRATED
from tilereduce.planner import NoPlanError, Reduction, Target


def small_problem(rng):
    return random_problem(rng, most=1500)


def whole_chip_problem(rng):
    shape = (rng.choice([1, 4, 8]), rng.randint(30, 1500), rng.choice([56, 197, 384, 768]))
    reduction = Reduction(
        shape, rng.choice([1, 2]), rng.choice(["add", "max"]), rng.choice(["half", "float"])
    )
    return Problem(reduction, Target(**rng.choice([{}, UNCALIBRATED])))


def without_a_vertex(rng, problem):
    vertex = rng.choice(["binary", "binary", "continuous", "single", "strided"])
    target = problem.target.replace(vertices={vertex: {"enabled": False}})
    return problem.plan(), replace(problem, target=target).plan


def with_a_constraint(rng, problem):
    free = problem.plan()
    constraints = random_constraints(rng, free)
    while problem.target.tiles > 64 and constraints.given().keys() - {"max_fan_in", "pins", "use_tiles"}:
        constraints = random_constraints(rng, free)  # to explain why there is no plan takes long there
    return free, lambda: problem.plan(constraints=constraints)


def with_a_named_layout(rng, problem):
    problem = replace(problem, out_layout="free")
    named = replace(problem, layout="linear") if problem.layout == "free" else problem
    return replace(problem, layout="free").plan(), named.plan


def with_a_named_output_layout(rng, problem):
    named = replace(problem, out_layout=rng.choice(["linear", "consumers", "tile:0"]))
    return replace(problem, out_layout="free").plan(), named.plan


def restricted_cycles(planner):
    try:
        return planner().cycles
    except NoPlanError:
        return float("inf")


@pytest.mark.parametrize(("draw", "count"), [(small_problem, 6), (whole_chip_problem, 2)])
@pytest.mark.parametrize(
    "restriction", [without_a_vertex, with_a_constraint, with_a_named_layout, with_a_named_output_layout]
)
def test_less_freedom_gives_no_cheaper_plan(restriction, draw, count):
    compared = 0
    for seed in range(count):
        rng = random.Random(f"{restriction.__name__} {seed}")
        problem = draw(rng)
        free, restricted = restriction(rng, problem)
        if not free.limits_hit:
            assert free.cycles <= restricted_cycles(restricted), problem
            compared += 1
    assert compared >= count / 2
