"""The starts that regroup odd rows: their summed traffic, their bounds, and how few of them are built."""

import math
import random

import numpy as np
import pytest

from problems import random_mapping
from tilereduce.planner import Constraints, Effort, Reduction, Target
from tilereduce.planner.builder.exchanges import ExchangeLoad
from tilereduce.planner.graph.domains import UNLIMITED
from tilereduce.planner.graph.growth import explore
from tilereduce.planner.graph.lower_bounds import DOMINANCE_SLACK
from tilereduce.planner.graph.space import SearchSpace
from tilereduce.planner.layout.posing import make_problem
from tilereduce.planner.lowering.stage_decision import StageDecision
from tilereduce.planner.problem.effort import Cuts
from tilereduce.planner.search.best import search_best
from tilereduce.planner.starts.cache import PrefixCache
from tilereduce.planner.starts.lined_up import LinedUp
from tilereduce.planner.starts.phases import Phases
from tilereduce.planner.starts.registry import REGROUPINGS
from tilereduce.planner.starts.shortlist import Shortlist
from tilereduce.planner.starts.words import Words


def starts_of(shape, op, dtype, target, layout="linear", out_layout="free"):
    return PrefixCache(
        make_problem(Reduction(shape, 1, op, dtype), target, layout, out_layout, Constraints())
    )


@pytest.mark.parametrize("seed", range(40))
def test_summed_traffic_is_that_of_the_listed_transfers(seed):
    rng = random.Random(seed)
    op, dtype = rng.choice([("add", "half"), ("max", "half"), ("any", "bool")])
    shape = rng.choice([1, 2, 5]), rng.choice([9, 30, 77]), rng.choice([3, 7, 10, 21, 45])
    target = Target(tiles=48, chips=rng.choice([1, 2, 4]))
    layout = "linear" if seed % 4 else random_mapping(rng, math.prod(shape), target.total_tiles)
    starts = starts_of(shape, op, dtype, target, layout)
    factor, width = rng.choice([8, 25, 100]), rng.choice([2, 5, 8, 20])
    prefixes = [
        starts.get(Phases(factor, width)),
        starts.get(LinedUp(factor, width)),
        starts.get(Words()).then(StageDecision(factor, width, width, padded=True), last=False),
    ]
    for prefix in filter(None, prefixes):
        (summed,) = prefix.program.moves
        listed = ExchangeLoad.listed(summed.transfers(), target, prefix.program.buffers, "")
        for name, load in vars(listed.traffic).items():
            assert np.array_equal(getattr(summed.traffic, name), load), (prefix.decisions, name)


@pytest.mark.parametrize(
    ("planes", "chips", "out_layout"), [(2, 1, "tile:0"), (3, 2, "consumers"), (4, 4, "free")]
)
def test_no_plan_beats_the_closest_bound_of_its_regrouping(planes, chips, out_layout):
    starts = starts_of((planes, 61, 45), "add", "half", Target(tiles=12, chips=chips), "linear", out_layout)
    space = SearchSpace(starts.problem)
    shortlist = Shortlist(
        space,
        UNLIMITED,
        Cuts(),
        starts.plain,
        False,
        False,
        True,
        lambda start, _: starts.get(start),
        None,
        {},
    )
    offers = [offer for kind in REGROUPINGS for offer in kind.offers(shortlist) if offer.closer]
    assert any(offer.closer() > offer.bound for offer in offers) == (chips > 1)
    for offer in offers[::3]:
        for prefix in shortlist.built([offer]):
            assert offer.closer() <= explore(space, [prefix], UNLIMITED).shortest + DOMINANCE_SLACK, offer


@pytest.mark.parametrize("chips", [1, 4])
def test_few_regroupings_are_built(chips, monkeypatch):
    built = []
    for kind in (Phases, LinedUp):

        def noted(start, *given, lowered=kind.lowered):
            built.append(start)
            return lowered(start, *given)

        monkeypatch.setattr(kind, "lowered", noted)
    found = search_best(starts_of((4 * chips, 401, 91), "add", "half", Target(tiles=128, chips=chips)))
    assert found.decisions.start in built
    assert len(built) < Effort().regroupings  # each of the three lists of offers has so many
