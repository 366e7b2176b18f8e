"""How statistics reach their elements: as a vector of channels, after one gather, or chip by chip."""

import numpy as np
import pytest

from composites.cases import numpy_answer, verify
from problems import NUMPY, Problem
from support import UNCALIBRATED
from tilereduce.planner import Constraints, Formula, Input, Reduction, Target, check, plan
from tilereduce.planner.composites.decisions import Choices, CompositeDecisions
from tilereduce.planner.composites.lower import compose
from tilereduce.planner.composites.placements import Placement
from tilereduce.planner.composites.reducers import Allowance, Searches, SearchingReducer
from tilereduce.planner.layout.posing import make_problem
from tilereduce.planner.lowering.lower import to_schedule


def checked(reduction, target, masked=0, **constraints):
    """The plan, once it has passed the checkers and given NumPy's answer."""
    problem = Problem(reduction, target, "linear", None)
    found = problem.plan(constraints=Constraints(**constraints))
    verify(found, problem)
    x = np.random.default_rng(0).normal(size=reduction.shape)
    x += np.linspace(0, 3, x.size).reshape(x.shape)  # so that tiles and chips differ in their statistics
    x.flat[:masked] = -np.inf
    x = x.astype(NUMPY[str(reduction.dtype)])
    np.testing.assert_allclose(
        found.run(x), numpy_answer(reduction, x), rtol=0.02, atol=2e-5 if masked else 0.01
    )
    return found


@pytest.mark.parametrize(
    ("shape", "op", "dtype", "method"),
    [
        ((1, 150, 8, 2), "layer_norm", "half", "two-pass"),
        ((2, 61, 6, 3), "softmax", "half", "online"),
        ((2, 90, 5, 2), "rms_norm", "float", "squares"),
    ],
)
def test_short_runs_take_a_vector_of_channels(shape, op, dtype, method):
    found = checked(Reduction(shape, (1, 3), op, dtype), Target(tiles=3), method=method)
    assert found.decisions.choices.channel_vector


@pytest.mark.parametrize(
    ("shape", "op", "method", "masked"),
    [((1, 1024), "softmax", "online", 600), ((1, 1100), "layer_norm", "local-moments", 0)],
)
def test_statistics_by_chip_are_gathered_in_one_exchange(shape, op, method, masked):
    target = Target(tiles=8, chips=2, sync_cycles=20, **UNCALIBRATED)
    found = checked(Reduction(shape, 1, op, "half"), target, masked, method=method, max_fan_in=8)
    assert found.decisions.choices.by_chip
    assert sum("own statistics" in stage.action for stage in found.stages) == 1


@pytest.mark.parametrize(
    ("shape", "axes", "layout", "choice"),
    [((65, 16), 0, "linear", "by_chip"), ((2, 33, 2, 3), (1, 3), "grid:2,7,1,3", "channel_vector")],
)
def test_local_moments_of_uneven_parts(shape, axes, layout, choice):
    norm = Reduction(shape, axes, "layer_norm", "float")
    problem = make_problem(norm, Target(tiles=3, chips=4), layout, None, Constraints())
    decisions = CompositeDecisions(method="local-moments", choices=Choices(**{choice: True}))
    composed = compose(Placement(problem, None), decisions, SearchingReducer(Searches(), Allowance()))
    assert choice in composed.met
    assert check(to_schedule(composed.program)).cycles == composed.program.cycles


def test_both_moments_of_columns_share_a_gather_and_a_delivery():
    norm = Reduction((96, 256), 0, "layer_norm", "half", fast_math=True)
    found = checked(norm, Target(tiles=16, **UNCALIBRATED), method="one-pass")
    assert sum(bool(stage.exchange) for stage in found.stages) == 2


def test_a_gain_is_not_called_a_statistic():
    gained = Formula("x * gain", {"x": Input((64, 64), "float"), "gain": Input((64,), "float")})
    actions = [stage.action for stage in plan(gained, Target(tiles=4)).stages if stage.exchange]
    assert actions == ["multicast an operand"]


@pytest.mark.parametrize(
    ("shape", "op", "masked"),
    [((12, 768), "layer_norm", 0), ((3, 2502), "softmax", 99), ((7, 1001), "rms_norm", 0)],
)
def test_long_rows_of_halves_take_the_vector_vertex(shape, op, masked):
    reduction = Reduction(shape, 1, op, "half")
    found = checked(reduction, Target(tiles=2), masked)
    without = plan(reduction, Target(tiles=2, vertices={"vector": {"enabled": False}}))
    assert found.decisions.choices.row_vectors
    assert found.cycles < 0.95 * without.cycles


def test_odd_rows_that_start_askew_are_reduced_without_a_copy():
    norm = Reduction((2, 45, 49), (0, 2), "layer_norm", "half", fast_math=True)
    problem = make_problem(norm, Target(tiles=2), "linear", None, Constraints())

    def cycles(heads_apart):
        choices = Choices(aligned_supersets=True, heads_apart=heads_apart)
        decisions = CompositeDecisions(method="one-pass", choices=choices)
        program = compose(
            Placement(problem, None), decisions, SearchingReducer(Searches(), Allowance())
        ).program
        return check(to_schedule(program)).cycles

    assert cycles(heads_apart=True) < cycles(heads_apart=False)
