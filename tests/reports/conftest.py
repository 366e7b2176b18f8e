import functools
from dataclasses import replace

import numpy as np
import pytest

from tilereduce.planner import Constraints, Reduction, Target, compare, plan
from tilereduce.planner.api import explaining
from tilereduce.planner.lowering.lower import build


def small(
    shape, axes, op="add", dtype="float", tiles=16, target=None, strategy="best", finish=None, **options
):
    reduction = Reduction(shape, axes, op, dtype, **(finish or {}))
    return plan(reduction, Target(tiles=tiles, **(target or {})), strategy=strategy, **options)


def in_rounds(found, rounds):
    """The same decisions in that many rounds, as a tight limit on memory would make them."""
    decisions = replace(found.decisions, rounds=rounds)
    return replace(found, decisions=decisions, _program=build(found._program.problem, decisions))


def markup(at):
    return [at.depth]


markup.__name__ = '<img src=x onerror="alert(1)">&amp;</style>\n\ud800'

PLANS = {
    "chip": lambda: small((4, 3136, 8), 1, dtype="half", tiles=1472, strategy="two-stage"),
    "binary": lambda: small((150, 4), 0, tiles=150, layout="partials", strategy="binary-tree"),
    "ragged": lambda: small((31, 67), 0, "max", "half", strategy="two-stage"),
    "grid": lambda: small((6, 10, 6), 1, "mul", layout="grid:4,3,4", strategy="popops"),
    "closing copy": lambda: small((16, 64), 0, layout="partials", out_layout="replicated"),
    "update": lambda: small((40, 24), 0, finish={"update": True}, out_layout="linear"),
    "bool": lambda: small((900, 3), 0, "logical_or", "bool", strategy="conv"),
    "rounds": lambda: in_rounds(small((12, 320), 0, layout="partials", strategy="two-stage"), 20),
    "local rounds": lambda: in_rounds(small((64, 64), 0, strategy="single-stage"), 4),
    "four chips": lambda: small((24, 96), 0, tiles=6, target={"chips": 4}, out_layout="replicated"),
    "dear messages": lambda: small((16, 8), 0, layout="partials", target={"message_cycles": 50}),
    "free": lambda: small((200, 6), 0, layout="free"),
    "softmax": lambda: small((5, 90), 1, "softmax", "half", tiles=8),
    "variance": lambda: small((40, 6), 0, "variance", tiles=4, out_layout="replicated"),
    "one tile": lambda: small((40, 8), 0, tiles=1),
    "in place": lambda: small((1, 4), 0),
    "identity": lambda: small((0, 4), 0),
    "no outputs": lambda: small((4, 0), 0),
    "markup": lambda: small((8, 8), 0, layout="partials", strategy=markup),
}


@pytest.fixture(autouse=True)
def few_searches(request, monkeypatch):
    """Every page has an explanation. Only tests that ask for `searches` pay for all of it."""
    if "searches" not in request.fixturenames:
        monkeypatch.setattr(explaining, "_SEARCHES", 0)


@pytest.fixture
def searches():
    """Lets explanations plan as often as they usually do."""


@pytest.fixture(scope="session")
def plans():
    """Gives the plan of a name, made once."""
    return functools.cache(lambda name: PLANS[name]())


@pytest.fixture(params=PLANS)
def each_plan(request, plans):
    return plans(request.param)


@pytest.fixture
def port_cycles():
    """Gives each tile's own time in each step of a replay, without the sync and the links."""

    def cycles(counted):
        moving = np.maximum(counted.sent, counted.received) / counted.target.exchange_bytes_per_cycle
        messages = np.maximum(counted.messages_sent, counted.messages_received)
        return np.ceil(np.maximum(moving, messages * counted.target.message_cycles)).astype(int)

    return cycles


@pytest.fixture(scope="session")
def comparison():
    """Every strategy, of which some have no plan, with a warning about half partials."""
    reduction = Reduction((64, 96), 0, "add", "half", partials_type="half")
    return compare(reduction, Target(tiles=64), "partials", constraints=Constraints(max_fan_in=32))
