"""A building block follows a field of the target that bears on it, or refuses the target by name."""

import pytest
from ortools.sat.python.cp_model import CpModel

from tilereduce.model import (
    Target,
    balanced_reduction,
    best_balanced_chain,
    model_balanced_intertile_reduction,
    model_cast,
    model_exchange,
    model_fill,
    model_multistage_reduction,
    solve,
)
from tilereduce.planner import Reduction, plan

SLOW = {"cycles": {"base": 1000}}


def solved(block, target, *arguments, **keywords):
    m = CpModel()
    result = block(m, target, *arguments, **keywords)
    cycles = getattr(result, "total", result)
    m.minimize(cycles)
    return solve(m)[0].value(cycles)


BALANCED = [
    lambda target: balanced_reduction(target, 64, 8).total,
    lambda target: best_balanced_chain(target, 64, 8, 1)[1],
    lambda target: solved(model_balanced_intertile_reduction, target, 64, 8),
    lambda target: solved(model_multistage_reduction, target, 64, 8, 1),
]


@pytest.mark.parametrize("block", BALANCED)
@pytest.mark.parametrize("message_cycles", [3, 22.6, 400])
def test_a_stage_pays_for_its_messages_as_an_exchange_does(block, message_cycles):
    target = Target(message_cycles=message_cycles)
    compute = balanced_reduction(Target(), 64, 8).compute
    assert block(target) == target.fabric.cycles(num_bytes=64 * 4, messages=8) + compute


@pytest.mark.parametrize("block", BALANCED)
@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"chips": 2}, "has 2 chips"),
        ({"vertices": {"strided": SLOW}}, "own vertex 'strided'"),
        ({"vertices": {"strided": {"enabled": False}}}, "own vertex 'strided'"),
        ({"vertices": {"wide": {"like": "strided"}}}, "own vertex 'wide'"),
    ],
)
def test_a_stage_refuses_what_it_cannot_cost(block, fields, cause):
    with pytest.raises(ValueError, match=cause):
        block(Target(**fields))


@pytest.mark.parametrize("block", BALANCED)
def test_a_stage_keeps_poplibs_figure_where_a_field_has_no_bearing(block):
    other = Target(launch_cycles=11, calibrated=False, strict=False, vertices={"binary": SLOW})
    assert block(other) == block(Target())


@pytest.mark.parametrize(
    ("block", "arguments", "fields", "cause"),
    [
        (model_exchange, (64,), {"chips": 2}, "has 2 chips"),
        (model_exchange, (64,), {"message_cycles": 23}, "message_cycles 23"),
        (model_cast, (64, "half", "float"), {"vertices": {"cast": SLOW}}, "own vertex 'cast'"),
        (model_fill, (64, "half"), {"vertices": {"clear": {"like": "fill"}}}, "own vertex 'clear'"),
    ],
)
def test_a_ready_made_cost_refuses_what_it_cannot_cost(block, arguments, fields, cause):
    with pytest.raises(ValueError, match=cause):
        solved(block, Target(**fields), *arguments)


@pytest.mark.parametrize("messages", [0, 2, 7])
def test_an_exchange_pays_for_its_messages(messages):
    target = Target(message_cycles=22.6, sync_cycles=0)
    assert solved(model_exchange, target, 400, messages=messages) == target.fabric.cycles(400, messages)


def test_the_balanced_strategy_plans_on_targets_that_the_block_refuses():
    target = Target(tiles=4, chips=2, vertices={"strided": SLOW})
    found = plan(Reduction((8, 16), 0, dtype="float"), target, "partials", strategy="balanced")
    assert found.cycles > target.link_cycles
