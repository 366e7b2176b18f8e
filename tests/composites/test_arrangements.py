"""Inputs that are rearranged before a recipe runs, and rows that are widened to aligned places."""

import json
import random
from dataclasses import replace

import numpy as np
import pytest

from composites.cases import methods, numpy_answer, random_composite, verify
from problems import Problem
from tilereduce.planner import Constraints, Effort, NoPlanError, Reduction, Target, load_plan, plan


def checked(problem, method=None):
    found = problem.plan(constraints=Constraints(method=method))
    verify(found, problem)
    assert_right_values(found, problem.reduction)
    return found


def assert_right_values(found, reduction):
    x = np.random.default_rng(0).normal(size=reduction.shape).astype(np.float16)
    np.testing.assert_allclose(found.run(x), numpy_answer(reduction, x), rtol=0.02, atol=0.02)


def exchanges(found):
    return sum(bool(stage.exchange) for stage in found.stages)


@pytest.mark.parametrize(
    ("reduction", "tiles"),
    [
        (Reduction((700, 3), 1, "softmax", "half"), 7),
        (Reduction((512, 2), 1, "rms_norm", "float"), 4),
        (Reduction((1, 10, 640), 1, "softmax", "half"), 11),
    ],
)
def test_short_pieces_of_sets_are_quicker_as_whole_columns(reduction, tiles):
    problem = Problem(reduction, Target(tiles=tiles), "linear", None)
    found = checked(problem)
    assert found.method.startswith("columns+")
    assert exchanges(found) <= 2
    assert found.cycles < problem.plan(constraints=Constraints(method=methods(reduction.op)[0])).cycles


def test_a_halo_needs_no_exchange_of_results():
    problem = Problem(Reduction((90, 48), 1, "softmax", "float"), Target(tiles=4), "linear", None)
    found = checked(problem)
    assert (found.method, exchanges(found)) == ("halo+two-rounds", 1)
    assert found.cycles < checked(problem, "move-ends").cycles


@pytest.mark.parametrize("arrangement", ["halo", "columns"])
@pytest.mark.parametrize("seed", range(8))
def test_an_arrangement_is_right_in_any_layout(seed, arrangement, tmp_path):
    problem = random_composite(random.Random(seed), most=400)
    if arrangement == "halo":
        last = replace(problem.reduction, axes=range(len(problem.reduction.shape))[-1:])
        problem = replace(problem, reduction=last, layout="linear", out_layout=None)
    found = checked(problem, arrangement)
    found.save(tmp_path / "plan.json")
    assert load_plan(tmp_path / "plan.json").schedule().to_dict() == found.schedule().to_dict()


def test_an_arrangement_keeps_to_the_limit_on_transfers():
    short_rows, target, effort = (
        Reduction((512, 2), 1, "softmax", "float"),
        Target(tiles=4),
        Effort(transfers=999),
    )
    assert plan(short_rows, target, effort=effort).method == "two-rounds"
    with pytest.raises(NoPlanError, match="999 transfers"):
        plan(short_rows, target, effort=effort, constraints=Constraints(method="columns"))


@pytest.mark.parametrize(
    ("choice", "pad_rows", "reduction"),
    [
        ("aligned_supersets", False, Reduction((9, 201), 1, "rms_norm", "float")),
        ("over_padding", True, Reduction((96, 25), 1, "softmax", "float")),
    ],
)
def test_widened_rows_save_cycles(choice, pad_rows, reduction, tmp_path):
    problem = Problem(reduction, Target(tiles=2), "linear", None)
    path = tmp_path / "plan.json"
    problem.plan(constraints=Constraints(method=methods(reduction.op)[0])).save(path)
    document = json.loads(path.read_text())

    def plan_with(chosen):
        document["decisions"]["choices"] |= {choice: chosen, "pad_rows": pad_rows}
        path.write_text(json.dumps(document))
        return load_plan(path)

    widened = plan_with(True)
    verify(widened, problem)
    assert_right_values(widened, reduction)
    assert widened.cycles < plan_with(False).cycles


@pytest.mark.parametrize(
    ("choice", "method", "reduction", "tiles"),
    [
        ("reduce_slots", "two-rounds", Reduction((16, 77), 1, "softmax", "half"), 1),
        ("fetch_to_slots", "halo", Reduction((32, 49), 1, "softmax", "half"), 5),
        ("fetch_to_slots", "halo", Reduction((32, 50), 1, "log_softmax", "half"), 5),
    ],
)
def test_odd_rows_are_reduced_with_the_padding_of_their_slots(choice, method, reduction, tiles):
    found = checked(Problem(reduction, Target(tiles=tiles), "linear", None), method)
    assert getattr(found.decisions.choices, choice)
    far_below_zero = np.random.default_rng(1).normal(-50, size=reduction.shape).astype(np.float16)
    np.testing.assert_allclose(found.run(far_below_zero), numpy_answer(reduction, far_below_zero), atol=0.02)
