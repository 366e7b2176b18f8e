"""What the sweeps say of the layouts, against a count of the elements one by one."""

import random
from collections import Counter
from itertools import groupby

import numpy as np
import pytest

from problems import expected_input, expected_output, random_problem
from tilereduce.planner import Constraints
from tilereduce.planner.analysis.bound.forests import forest_of
from tilereduce.planner.analysis.bound.holdings import Holdings, wants_of
from tilereduce.planner.layout.posing import make_problem
from tilereduce.vertices.specs import Kind


def output_of_each(reduction):
    kept = [1 if axis in reduction.axes else size for axis, size in enumerate(reduction.shape)]
    return np.broadcast_to(np.arange(reduction.outputs).reshape(kept), reduction.shape).ravel()


@pytest.mark.parametrize("seed", range(3))
def test_the_sweeps_agree_with_counting(seed):
    rng = random.Random(seed)
    for case in (random_problem(rng, 1500) for _ in range(60)):
        reduction, size = case.reduction, case.reduction.dtype.size
        if case.layout == "free" or not reduction.elements:
            continue
        problem = make_problem(reduction, case.target, case.layout, case.out_layout, Constraints())
        forest, inputs, output = (
            forest_of(reduction, case.target),
            expected_input(case),
            output_of_each(reduction),
        )
        held, memories = Holdings(forest, problem.layout.boxes), [output[mine].tolist() for mine in inputs]
        places = [(tile, out, at * size) for tile, outs in enumerate(memories) for at, out in enumerate(outs)]
        pairs = Counter((tile, out) for tile, out, _ in places)
        assert (held.pairs, held.stack) == (len(pairs), max(pairs.values()))
        assert held.elements.tolist() == [len(outs) for outs in memories]

        run = max(len(list(group)) for outs in memories for _, group in groupby(outs))
        in_step = Counter((tile, out, byte % 8) for tile, out, byte in places)
        assert held.rows_in_place[Kind.CONTINUOUS] >= run, case
        assert held.rows_in_place[Kind.STRIDED] >= max(in_step.values()), case
        by_place = Counter(byte % 4 for _, out, byte in places if out == 0)
        assert held.misplaced <= by_place.total() - max(by_place.values()), case

        if (wanted := expected_output(case, inputs)) is not None:
            wants, depth = wants_of(forest, problem.wanted, held), reduction.depth
            lacking = [[depth - pairs[tile, out] for out in outs] for tile, outs in enumerate(wanted)]
            assert wants.missing == max(map(np.count_nonzero, lacking))
            assert wants.missing_inputs == max(map(sum, lacking))
            assert wants.copies == sum(map(len, wanted)) - reduction.outputs
