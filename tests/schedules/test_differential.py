"""Our checker against the independent one: the same verdict, cycles and peak bytes."""

from collections import Counter
from random import Random

import pytest

from support import shared, shared_checker
from tilereduce.planner.replay import check
from tilereduce.planner.schedules import load_schedule
from tilereduce.planner.support.files import read_json

from .samples import (
    checked,
    compute,
    document,
    exchange,
    joint,
    mutated,
    on_random_chips,
    random_schedule,
    verdicts,
    version_3,
    vertex,
)


def test_the_shared_example():
    result = check(load_schedule(shared("cases/example_schedule.json")))
    assert (result.cycles, result.peak_bytes) == (712, 288)


def test_the_shared_layer_norm_and_its_mutants():
    random, values = Random(7), read_json(shared("cases/version_3/layer_norm_half.json"))
    assert checked(values) == shared_checker().check(values)
    for _ in range(30):
        ours, theirs = verdicts(mutant := mutated(values, random))
        assert ours == theirs, mutant


def test_the_shared_schedules_and_their_mutants():
    random = Random(4)
    for path in sorted(shared("cases/schedules").iterdir()):
        values = read_json(path)
        assert checked(values) == shared_checker().check(values) == checked(load_schedule(path).to_dict())
        for _ in range(5 * (path.stat().st_size < 1500 or path.suffix == ".json")):
            ours, theirs = verdicts(mutant := mutated(values, random))
            assert ours == theirs, mutant


@pytest.mark.parametrize("version", [1, 2, 3])
def test_legal_schedules_and_their_mutants(version):
    random, outcomes = Random(version), Counter()
    for _ in range(30 * version):
        values = random_schedule(random)
        if version == 1:
            assert checked(values) == shared_checker().check(values)
        for _ in range(5):
            variant = values if version == 1 else on_random_chips(values, random)
            if version == 3:
                variant = version_3(variant, calibrated=random.random() < 0.7)
            mutant = mutated(variant, random)
            ours, theirs = verdicts(mutant)
            assert ours == theirs, mutant
            outcomes[ours is None] += 1
    assert min(outcomes[True], outcomes[False]) > 30


def test_joint_schedules():
    random, accepted = Random(5), 0
    for _ in range(40):
        members = [random_schedule(random) for _ in range(random.randint(1, 3))]
        if random.random() < 0.5:
            members = [on_random_chips(member, random) for member in members]
            members[0]["target"]["strict"] = False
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
