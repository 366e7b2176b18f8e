"""Steps that run in pieces, where sets are split and memory is short."""

import random
from dataclasses import replace

import pytest
from formulas import random_cases

from composites.cases import verify
from problems import Problem
from tilereduce.planner import (
    Constraints,
    Effort,
    Formula,
    Input,
    NoPlanError,
    Reduction,
    Target,
    check,
    formulas,
    load_plan,
    plan,
)
from tilereduce.planner.api.results import Plan
from tilereduce.planner.composites import trials
from tilereduce.planner.composites.decisions import Choices
from tilereduce.planner.composites.lower import build_composite, compose
from tilereduce.planner.composites.placements import Placement
from tilereduce.planner.composites.reducers import Allowance, Searches, SearchingReducer
from tilereduce.planner.lowering.lower import build
from tilereduce.planner.lowering.unsuited import UnsuitedError

TARGET = Target(tiles=2, bytes_per_tile=40_000)


@pytest.mark.parametrize(
    ("shape", "axes", "op", "dtype"),
    [
        ((1, 18_000), 1, "softmax", "half"),
        ((3, 2_999), 1, "log_softmax", "float"),
        ((3, 6_000), 1, "layer_norm", "half"),
        ((750, 12), 0, "layer_norm", "float"),
    ],
)
def test_input_and_result_may_fill_nine_tenths_of_memory(shape, axes, op, dtype, tmp_path):
    problem = Problem(Reduction(shape, axes, op, dtype), TARGET, "linear", None)
    found = problem.plan()
    verify(found, problem)
    found.save(tmp_path / "plan.json")
    assert load_plan(tmp_path / "plan.json").cycles == found.cycles
    assert found.decisions.pieces > 1


def test_rounds_shrink_the_statistics_of_split_columns(tmp_path):
    problem = Problem(Reduction((4, 4_498), 0, "rms_norm", "half"), TARGET, "linear", None)
    found = problem.plan()
    verify(found, problem)
    found.save(tmp_path / "plan.json")
    assert load_plan(tmp_path / "plan.json").cycles == found.cycles
    assert found.rounds > 1


@pytest.mark.parametrize(
    ("shape", "axis", "op", "dtype", "tiles"),
    [
        ((3, 1_499), 0, "rms_norm", "float", 1),  # whole columns, which cannot be dealt
        ((2, 18_000), 0, "rms_norm", "half", 4),  # a row on several tiles
    ],
)
def test_tapered_rounds_fit_very_short_columns(shape, axis, op, dtype, tiles, tmp_path):
    problem = Problem(Reduction(shape, axis, op, dtype), replace(TARGET, tiles=tiles), "linear", None)
    found = problem.plan()
    verify(found, problem)
    found.save(tmp_path / "plan.json")
    assert load_plan(tmp_path / "plan.json").cycles == found.cycles
    assert found.decisions.choices.tapered


def test_a_price_on_messages_saves_exchange_code():
    found = plan(Reduction((16, 2_048), 0, "softmax", "half"), Target(tiles=16), effort="draft")
    decisions = replace(found.decisions, method="two-rounds", options=(), choices=Choices())

    def code_bytes(price):
        reducer = SearchingReducer(Searches(), Allowance(message_price=price))
        return compose(Placement(found._program.problem, None), decisions, reducer).program.code_bytes.max()

    assert code_bytes(1024) < 0.75 * code_bytes(0)


def test_a_set_that_a_halo_repeats_is_summed_once_when_memory_is_short():
    problem = Problem(
        Reduction((33, 32), 1, "log_softmax", "float"), Target(tiles=2), [[[895, 1056]], [[0, 895]]], None
    )
    halo = problem.plan(constraints=Constraints(method="halo"))
    with pytest.raises(UnsuitedError, match="after a halo"):
        decisions = replace(halo.decisions, pieces=2, choices=Choices())
        build_composite(halo._program.problem, decisions, build)
    verify(problem.plan(constraints=Constraints(max_temp_bytes=halo.temp_bytes - 200)), problem)


def in_pieces(found, pieces):
    """The plan's recipe in so many pieces, or `None` if it has a step that needs a whole tensor."""
    decisions = replace(found.decisions, pieces=pieces, rounds=1, choices=Choices())
    placement = Placement(found._program.problem, decisions.block)
    try:
        program = compose(placement, decisions, SearchingReducer(Searches(), Allowance())).program
    except UnsuitedError:
        return None
    return Plan("best", "complete", lambda: found.lower_bound, decisions, program)


def test_random_formulas_are_right_in_pieces():
    checked = 0
    for seed in range(6):
        case = random_cases.random_case(random.Random(seed))
        if other := in_pieces(case.plan(), 2 + seed % 3):
            random_cases.verify(other, case)
            checked += 1
    assert checked >= 3


def test_the_clipping_of_many_tensors_fits_when_results_are_finished_in_turn():
    inputs = {f"g{n}": Input((2_000 + 8 * n,), "half") for n in range(6)}
    found = plan(Formula(formulas.clip_by_global_norm, inputs), TARGET)
    assert found.decisions.choices.results_in_turn and check(found.schedule()).cycles == found.cycles
    assert sum(stage.exchange > 0 for stage in found.stages) <= 2


def test_a_refusal_names_the_limit_on_rounds_that_hid_a_plan():
    softmax = Reduction((1, 18_000), 1, "softmax", "half")
    with pytest.raises(NoPlanError) as caught:
        plan(softmax, TARGET, effort=Effort(recipe_rounds=2, diagnosis=1))
    assert "recipe_rounds" in caught.value.limits_hit
    assert plan(softmax, TARGET).decisions.pieces > 2


def test_no_rounds_or_pieces_are_tried_where_the_exchange_code_alone_does_not_fit(monkeypatch):
    parts = []

    def counting(placement, decisions, reducer):
        parts.append(decisions.rounds * decisions.pieces)
        return compose(placement, decisions, reducer)

    monkeypatch.setattr(trials, "compose", counting)
    limits = Constraints(method="columns+squares", max_temp_bytes=2_000)
    with pytest.raises(NoPlanError):
        plan(
            Reduction((64, 128), 0, "rms_norm", "float"),
            Target(tiles=64),
            constraints=limits,
            effort="diagnosis=1",
        )
    assert len(set(parts)) == 1
