"""Each strategy's stages, as plans."""

import pytest

from problems import Problem, verify
from tilereduce.model import best_balanced_chain
from tilereduce.planner import STRATEGIES, Constraints, NoPlan, NoPlanError, Reduction, Target, compare

PROBLEM = Problem(Reduction((200, 64), 0, "add", "float"), Target(tiles=256), "partials")


def factors(found):
    return [stage.reduction_factor for stage in found.stages]


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [
        ("single-stage", [200]),
        ("Two_Stage", [15, 14]),
        ("binary-tree", [2] * 8),
        ("gather", [200]),
        ("conv", [6, 6, 6]),
        ("popops", [17, 12]),
    ],
)
def test_a_strategy_has_its_own_stages(strategy, expected):
    found = PROBLEM.plan(strategy=strategy)
    verify(found, PROBLEM)
    assert factors(found) == expected
    assert (found.stages[0].tiles == 1) == (strategy == "gather")


def test_balanced_has_the_chain_models_factors_and_shows_its_estimate():
    chain, total = best_balanced_chain(
        PROBLEM.target, 64, 200, 4, input_type="float", partials_type="float", op="add"
    )
    found = PROBLEM.plan(strategy="balanced")
    assert factors(found)[:-1] == list(chain[:-1])
    assert found.estimate == total


def test_a_users_function_is_a_strategy():
    def tens(situation):
        assert (situation.depth, situation.outputs, situation.inputs_per_tile) == (200, 64, 64)
        return [(10, 8), 10, 10, 10]

    found = PROBLEM.plan(strategy=tens)
    verify(found, PROBLEM)
    assert (found.strategy, factors(found), found.stages[0].outputs_per_tile) == ("tens", [10, 10, 2], 8)


@pytest.mark.parametrize(
    ("answer", "cause"), [([2, 2], "leave 50 of the 200"), (7, "must return"), ([0], "factor")]
)
def test_a_users_strategy_that_does_not_finish_is_bad_input(answer, cause):
    with pytest.raises(ValueError, match=cause):
        PROBLEM.plan(strategy=lambda situation: answer)


def test_a_strategy_that_cannot_fit_is_shown_with_the_reason():
    target, constraints = PROBLEM.target.replace(bytes_per_tile=20_000), Constraints(max_stages=3)
    plans = {
        one.strategy: one for one in compare(PROBLEM.reduction, target, "partials", constraints=constraints)
    }
    assert tuple(plans) == STRATEGIES
    assert {name for name, one in plans.items() if isinstance(one, NoPlan)} == {"gather", "binary-tree"}
    assert "temporary bytes on tile" in plans["gather"].error
    assert "8 exchanges, over max_stages 3" in plans["binary-tree"].error
    assert plans["gather"].to_dict()["cycles"] is None
    with pytest.raises(NoPlanError, match="gather does not fit"):
        Problem(PROBLEM.reduction, target, "partials").plan(strategy="gather")
