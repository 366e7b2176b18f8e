"""Plans change only on purpose. If one should, `refresh.py --write` records it."""

import pytest
from fingerprints.refresh import fingerprint, planners, recorded

QUICK = planners(quick=True)


@pytest.mark.parametrize("name", QUICK)
def test_a_plan_has_its_recorded_cycles_and_schedule(name):
    assert fingerprint(QUICK[name]) == recorded()[name]


def test_every_problem_has_a_fingerprint():
    assert set(recorded()) == set(planners(quick=False))
