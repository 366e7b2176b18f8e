"""The bound against a search of every schedule, on problems of a few inputs."""

import math
import random
from itertools import pairwise

import pytest
from bound.exhaustive import Exhaustive
from bound.odd_targets import odd_target

from tilereduce.planner import Reduction, lower_bound


def tiny_problem(rng, most=4):
    """A reduction, a target, both layouts, and the fewest cycles."""
    op, dtype = rng.choice(
        [
            ("add", "float"),
            ("add", "int"),
            ("log_add", "float"),
            ("mul", "float"),
            ("max", "float"),
            ("add", "half"),
        ]
    )
    outputs = 1 if dtype == "half" else rng.choice([1, 1, 2])
    depth = rng.randint(2, (most - (dtype == "half")) // outputs)
    tiles, chips = rng.choice([(1, 1), (2, 1), (2, 1), (1, 2), *[(3, 1), (1, 3)] * (outputs * depth < most)])
    target, rows_first = odd_target(rng, tiles, chips), rng.random() < 0.5
    if dtype == "half":  # the search does not know that a half keeps its place in a word
        target = target.replace(strict=False)
    reduction = Reduction((depth, outputs) if rows_first else (outputs, depth), 1 - rows_first, op, dtype)
    cuts = [0, *sorted(rng.randint(0, outputs * depth) for _ in range(tiles * chips - 1)), outputs * depth]
    spans = list(pairwise(cuts))
    held = [[n % outputs if rows_first else n // depth for n in range(lo, hi)] for lo, hi in spans]
    wanted, out_layout = [None] * outputs, "free"
    if rng.random() < 0.5:
        wanted = [rng.randrange(tiles * chips) for _ in wanted]
        out_layout = [
            [[n, n + 1] for n in range(outputs) if wanted[n] == tile] for tile in range(tiles * chips)
        ]
    layout = [[[lo, hi]] * (lo < hi) for lo, hi in spans]
    return reduction, target, layout, out_layout, Exhaustive(reduction, target, held, wanted).cycles()


@pytest.mark.parametrize("seed", range(4))
def test_no_schedule_beats_the_bound_and_the_best_is_mostly_near_it(seed):
    rng, gaps = random.Random(seed), []
    for _ in range(25):
        reduction, target, layout, out_layout, best = problem = tiny_problem(rng)
        bound = lower_bound(reduction, target, layout, out_layout)
        assert lower_bound(reduction, target, "free", out_layout) <= best, problem
        assert bound <= best, problem
        gaps += [best / bound] * (best < math.inf)
    assert sorted(gaps)[len(gaps) // 2] < 1.15
