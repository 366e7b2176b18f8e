"""Our checker against the independent one: the same verdict, cycles and peak bytes."""

import contextlib
from collections import Counter
from random import Random

import pytest

from support import shared, shared_checker
from tilereduce.planner.replay import check
from tilereduce.planner.schedules import load_schedule
from tilereduce.planner.support.errors import CheckError

from .samples import checked, compute, document, exchange, joint, mutated, priced, random_schedule, vertex


def verdicts(values):
    """What both checkers say, once the schedule claims the cycles that the other one counts."""
    other = shared_checker()
    theirs = ours = None
    with contextlib.suppress(other.Illegal, LookupError, TypeError, ValueError):
        values = values | {"cycles": other.run(values)[0]}
        theirs = other.check(values)
    with contextlib.suppress(CheckError, ValueError):
        ours = checked(priced(values) if theirs is None else values)
    return ours, theirs


def test_the_shared_example():
    result = check(load_schedule(shared("cases/example_schedule.json")))
    assert (result.cycles, result.peak_bytes) == (712, 288)


@pytest.mark.parametrize("seed", range(4))
def test_legal_schedules_and_their_mutants(seed):
    random, outcomes = Random(seed), Counter()
    for _ in range(30):
        values = random_schedule(random)
        assert checked(values) == shared_checker().check(values)
        for _ in range(8):
            mutant = mutated(values, random)
            ours, theirs = verdicts(mutant)
            assert ours == theirs, mutant
            outcomes[ours is None] += 1
    assert min(outcomes[True], outcomes[False]) > 30


def test_joint_schedules():
    random, accepted = Random(5), 0
    for _ in range(40):
        members = [random_schedule(random) for _ in range(random.randint(1, 3))]
        for member in members:
            member["target"] = members[0]["target"]
            steps = member["steps"]
            if len(steps) == 3 or steps[3]["kind"] == "exchange":
                steps.insert(3, compute())
            if len(steps) == 4 and random.random() < 0.9:
                steps.append(exchange())
        ours, theirs = verdicts(joint(*members))
        assert ours == theirs
        accepted += ours is not None
    assert 20 < accepted < 40


def test_chains_of_casts_and_copies():
    """Which values are final depends on every type on the way."""
    random, outcomes = Random(6), Counter()
    for _ in range(150):
        dtype, wide, *chain = random.choices(["half", "float"], k=2) + random.choices(
            ["half", "float", "int"], [5, 5, 1], k=4
        )
        names, reduce_at = ["in", "a", "b", "c", "d"], random.randrange(4)
        steps = [
            vertex("cast", (names[i], 0), (names[i + 1], 0), outputs=4)
            if i != reduce_at
            else vertex("continuous", (names[i], 0), (names[i + 1], 0), outputs=2, partials=2)
            for i in range(4)
        ]
        buffers = dict(zip(names, [dtype, *chain], strict=True))
        problem = {"partials_type": wide, "out_dtype": chain[-1]}
        values = document([2, 2], [1], buffers, [*map(compute, steps)], [[0, "d", 0, 0, 2]], **problem)
        ours, theirs = verdicts(values)
        assert ours == theirs, values
        outcomes[ours is None] += 1
    assert min(outcomes[True], outcomes[False]) > 30
