"""Random composites on small targets, against both checkers."""

import json
import pickle
import random

import pytest

from composites.cases import random_composite, verify
from problems import random_constraints
from tilereduce.planner import compare, load_plan


@pytest.mark.parametrize("seed", range(4))
def test_every_method_has_a_legal_plan_or_a_reason(seed):
    problem = random_composite(random.Random(seed))
    rows, best = (
        compare(problem.reduction, problem.target, problem.layout, problem.out_layout),
        problem.plan(),
    )
    assert rows[0].cycles <= best.cycles <= 1.02 * rows[0].cycles  # a guess may rule out a near tie
    for row in rows:
        if row.cycles is None:
            assert row.method not in ("two-rounds", "two-pass", "squares", "abs"), row.error
        else:
            verify(row, problem)


@pytest.mark.parametrize("seed", range(100, 106))
def test_a_saved_plan_comes_back_and_any_choices_are_legal(seed, tmp_path):
    rng, path = random.Random(seed), tmp_path / "plan.json"
    problem = random_composite(rng)
    found = problem.plan()
    found.save(path)
    for again in (load_plan(path), pickle.loads(pickle.dumps(found))):
        assert (again.method, again.schedule().to_dict()) == (found.method, found.schedule().to_dict())
    document = json.loads(path.read_text())
    decisions = document["decisions"]
    decisions["choices"] = {name: rng.random() < 0.6 for name in decisions["choices"]}
    decisions["rounds"] = 1 if decisions["reductions"] else rng.choice([1, 3])
    path.write_text(json.dumps(document))
    try:
        edited = load_plan(path)
    except ValueError as error:  # a reduction's stages, or rounds, may not suit the other choices
        assert decisions["reductions"] or "rounds" in str(error)
    else:
        verify(edited, problem)


@pytest.mark.parametrize("seed", range(202, 204))
def test_constraints_hold_over_the_whole_schedule(seed):
    rng = random.Random(seed)
    problem = random_composite(rng, most=500)
    limits = random_constraints(rng, problem.plan())
    for row in compare(problem.reduction, problem.target, problem.layout, problem.out_layout, None, limits)[
        :1
    ]:
        if row.cycles is not None:
            verify(row, problem)
            exchanges = [stage for stage in row.stages if stage.exchange]
            assert limits.max_stages is None or len(exchanges) <= limits.max_stages
            assert all(stage.reduction_factor <= (limits.max_fan_in or 1 << 30) for stage in exchanges)
            assert not isinstance(limits.max_temp_bytes, int) or row.temp_bytes <= limits.max_temp_bytes
