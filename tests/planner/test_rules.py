"""Users' own constraints on the planner's variables, and the planner inside a model of theirs."""

import itertools
import pickle

import pytest
from ortools.sat.python import cp_model

from problems import Problem, verify
from support import UNCALIBRATED
from tilereduce.planner import (
    Constraints,
    NoPlanError,
    Pin,
    Reduction,
    Target,
    load_plan,
    model_plan,
    plan_jointly,
)

SMALL = Problem(
    Reduction((12, 6), 0, "add", "float"), Target(tiles=12, sync_cycles=20, **UNCALIBRATED), "partials"
)


def exchanges(found):
    return [stage for stage in found.stages if stage.exchange]


def pinned(problem, *pins):
    try:
        return problem.plan(constraints=Constraints(pins=pins)).cycles
    except NoPlanError:
        return float("inf")


def equal_factors(model, variables):
    model.add(variables.stages[0].reduction_factor == variables.stages[1].reduction_factor)


def odd_first_factor(model, variables):
    model.add_modulo_equality(1, variables.stages[0].reduction_factor, 2)


def five_wide(model, variables):
    model.add(variables.stages[0].outputs_per_tile >= 5)


@pytest.mark.parametrize(
    ("rule", "pins"),
    [
        (equal_factors, [(Pin(1, n), Pin(2, n)) for n in range(2, 13)]),
        (odd_first_factor, [(Pin(1, n),) for n in range(3, 13, 2)]),
        (five_wide, [(Pin(1, width=n),) for n in (5, 6)]),
    ],
)
def test_a_rule_finds_the_best_of_all_the_pins_that_keep_it(rule, pins):
    found = SMALL.plan(constraints=Constraints(rule=rule))
    verify(found, SMALL)
    assert SMALL.plan().cycles < found.cycles == min(pinned(SMALL, *some) for some in pins)


def test_a_rule_holds_for_the_figures_that_the_plan_reports():
    problem = Problem(Reduction((3, 301, 13), 1, "add", "half"), Target(tiles=24), "linear", "linear")

    def few_tiles(model, variables):
        model.add(variables.stages[1].used == 1)
        model.add(variables.temp_bytes <= 900)
        for stage in variables.stages:
            model.add(stage.tiles <= 7)

    found = problem.plan(constraints=Constraints(rule=few_tiles))
    assert len(exchanges(found)) >= 2
    assert max(stage.tiles for stage in exchanges(found)) <= 7
    assert found.temp_bytes <= 900


def test_a_rule_far_from_the_best_plan_raises_the_limit_at_full_size():
    def pairs_first(model, variables):
        for stage in variables.stages[:3]:
            model.add(stage.reduction_factor == 2)

    found = Problem(Reduction((1472, 64), 0, "add", "float"), Target(), "partials").plan(
        constraints=Constraints(rule=pairs_first)
    )
    assert found.fan_ins[:3] == (2, 2, 2)


def test_a_plan_found_under_a_rule_saves_and_loads(tmp_path):
    found = SMALL.plan(constraints=Constraints(max_stages=3, rule=lambda *given: equal_factors(*given)))
    found.save(tmp_path / "plan.json")
    for again in (load_plan(tmp_path / "plan.json"), pickle.loads(pickle.dumps(found))):
        assert again.schedule().to_dict() == found.schedule().to_dict()


def test_a_rule_holds_for_each_member_of_a_joint_plan():
    members = [Reduction((12, 6), 0, op, "float") for op in ("add", "max")]
    free = plan_jointly(members, SMALL.target, "partials")
    three = Constraints(rule=lambda model, variables: model.add(variables.stages[2].used == 1))
    assert len(free.stages) < len(plan_jointly(members, SMALL.target, "partials", constraints=three).stages)


def test_a_rule_that_nothing_meets_is_named():
    with pytest.raises(NoPlanError, match="no plan meets the rule") as caught:
        SMALL.plan(
            constraints=Constraints(max_stages=5, rule=lambda model, plan: model.add(plan.cycles <= 5))
        )
    assert caught.value.conflict == ("rule",)


@pytest.mark.parametrize(
    ("rule", "cause"), [(3, "must be a function"), (lambda _, plan: plan.cycles <= 5, "model.add")]
)
def test_a_rule_that_is_none_is_bad_input(rule, cause):
    with pytest.raises(ValueError, match=cause):
        SMALL.plan(constraints=Constraints(rule=rule))


@pytest.fixture(scope="module")
def modelled():
    model = cp_model.CpModel()
    return model, model_plan(model, SMALL.reduction, SMALL.target, "partials", within=1.7)


def solved(modelled, objective, *constraints):
    """The plan in a solution of a copy of the model, whose variables must be the plan's figures."""
    model, variables, solver = modelled[0].clone(), modelled[1], cp_model.CpSolver()
    for constraint in constraints:
        model.add(constraint)
    model.minimize(objective)
    solver.parameters.num_workers = 1
    if solver.solve(model) != cp_model.OPTIMAL:
        return None
    found = variables.plan(solver)
    assert (solver.value(variables.cycles), solver.value(variables.temp_bytes)) == (
        found.cycles,
        found.temp_bytes,
    )
    for stage, real in itertools.zip_longest(variables.stages, exchanges(found)):
        for name, unused in {
            "inputs_per_tile": 0,
            "reduction_factor": 1,
            "outputs_per_tile": 0,
            "tiles": 0,
        }.items():
            assert solver.value(getattr(stage, name)) == getattr(real, name, unused)
        assert solver.value(stage.used) == (real is not None)
    return found


def test_the_model_agrees_with_trying_every_factor(modelled):
    variables, best = modelled[1], SMALL.plan().cycles
    assert solved(modelled, variables.cycles).cycles == best
    for factor in range(2, 13):
        found = solved(modelled, variables.cycles, variables.stages[0].reduction_factor == factor)
        cycles = pinned(SMALL, Pin(1, factor))
        assert (found and found.cycles) == (cycles if cycles <= 1.7 * best else None)


def test_the_model_trades_cycles_for_bytes(modelled):
    variables, best = modelled[1], SMALL.plan()
    found = solved(modelled, variables.cycles + 20 * variables.temp_bytes)
    verify(found, SMALL)
    assert found.temp_bytes < best.temp_bytes
    assert found.cycles == SMALL.plan(constraints=Constraints(max_temp_bytes=found.temp_bytes)).cycles


def test_a_plan_needs_a_solution(modelled):
    with pytest.raises(ValueError, match="no solution"):
        modelled[1].plan(cp_model.CpSolver())
    with pytest.raises(ValueError, match="within must be"):
        model_plan(cp_model.CpModel(), SMALL.reduction, within=0.5)
