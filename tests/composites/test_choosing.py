"""The solver's order of recipes, against adding up the estimates of every combination of options."""

import itertools
from collections import defaultdict

import pytest

from tilereduce.planner import Constraints, Reduction, Target, plan
from tilereduce.planner.composites.arrangements import MOVE_ENDS
from tilereduce.planner.composites.choosing import Offer, proposals
from tilereduce.planner.composites.estimates import Estimates
from tilereduce.planner.composites.placements import Placement
from tilereduce.planner.layout.posing import make_problem
from tilereduce.planner.nodes.graph import in_order
from tilereduce.planner.nodes.kinds import Either


def by_brute_force(placement):
    """The estimate of each recipe, by the options that it meets."""
    estimates = Estimates(placement)
    labels = {node.choice: node.labels for node in in_order(placement.recipes) if isinstance(node, Either)}
    found = {}
    for combination in itertools.product(*labels.values()):
        picked = dict(zip(labels, combination, strict=True))

        def args(node, picked=picked):
            return (
                [node.args[node.labels.index(picked[node.choice])]] if isinstance(node, Either) else node.args
            )

        nodes = in_order(placement.recipes, args)
        shared = defaultdict(int)
        for node in nodes:
            for step, cycles in estimates.of[node].shared.items():
                shared[step] = max(shared[step], cycles)
        own = sum(estimates.of[node].cycles for node in nodes)
        met = frozenset((node.choice, picked[node.choice]) for node in nodes if isinstance(node, Either))
        found[placement, met] = estimates.start_cycles + own + sum(shared.values())
    return found


@pytest.mark.parametrize("op", ["softmax", "layer_norm", "variance", "abs_max"])
@pytest.mark.parametrize("dtype", ["half", "float"])
def test_every_recipe_comes_once_and_in_rising_estimate(op, dtype):
    problem = make_problem(Reduction((6, 384), 1, op, dtype), Target(tiles=16), "linear", None, Constraints())
    placements = [Placement(problem, None, arrangement) for arrangement in (None, MOVE_ENDS)]
    found = list(proposals([Offer(placement, lambda node: node.labels) for placement in placements]))
    expected = by_brute_force(placements[0]) | by_brute_force(placements[1])
    assert [one.estimate for one in found] == sorted(expected.values())
    assert {(one.placement, frozenset(one.recipe.options.items())): one.estimate for one in found} == expected


def test_the_estimate_of_half_columns_counts_on_the_vector_vertex():
    problem = Reduction((300, 512), 0, "softmax", "half"), Target(tiles=128)
    named = plan(*problem, constraints=Constraints(method="columns+two-rounds"))
    assert plan(*problem).cycles <= named.cycles
