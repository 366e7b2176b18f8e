"""Without `fast_math`, a composite must be as accurate as float arithmetic."""

import itertools

import numpy as np
import pytest

from support import shared_checker
from tilereduce.planner import Reduction
from tilereduce.planner.replay.hard_data import hard_data
from tilereduce.planner.support.errors import CheckError

from .composite_samples import METHODS, composite
from .samples import checked, compute, document, priced, region, verdicts, version_3, vertex

CARELESS = [
    ("variance", {"one_pass": True}),
    ("variance", {"dtype": "half", "one_pass": True}),
    ("variance", {"dtype": "half", "half_mean": True}),
    ("layer_norm", {"dtype": "half", "half_mean": True}),
]


@pytest.mark.parametrize(("op", "how"), CARELESS)
def test_a_method_that_cancels_needs_fast_math(op, how):
    assert checked(composite(op, width=64, fast_math=True, **how))
    with pytest.raises(CheckError, match="almost flat data"):
        checked(composite(op, width=64, **how))


@pytest.mark.parametrize("fast_math", [False, True])
def test_methods_get_the_other_checkers_verdict(fast_math):
    types = [("float", "float"), ("half", "float"), ("half", "half")]
    methods = [
        (op, {"dtype": dtype, "work": work}) for op, (dtype, work) in itertools.product(METHODS, types)
    ]
    accepted = 0
    for op, how in methods + CARELESS:
        ours, theirs = verdicts(composite(op, width=64, fast_math=fast_math, **how))
        assert ours == theirs, (op, how)
        accepted += ours is not None
    assert 16 <= accepted < len(methods + CARELESS)


@pytest.mark.parametrize("fast_math", [False, True])
@pytest.mark.parametrize("op", METHODS)
def test_the_samples_are_of_the_other_checkers_kinds(op, fast_math):
    def kinds(samples):
        """The least and the greatest value of each set, to the nearest 50 unless the set is almost flat."""
        for x in samples:
            extremes = np.concatenate([x.min(1), x.max(1)])
            if len(np.unique(x)) > 2:
                extremes = np.sort(np.round(extremes / 50)) if x.std() < 100 else [np.inf]
            yield tuple(map(float, extremes))

    problem, paths = Reduction((3, 400), 1, op, "half", fast_math=fast_math), np.ones((3, 400))
    ours = (x for _, x in hard_data(problem, paths, everywhere=False))
    theirs = shared_checker().hard_arrays(op, paths, (1,), not fast_math, np.random.default_rng(1))
    assert sorted(kinds(ours)) == sorted(kinds(theirs))


def straying_abs_max(fast_math):
    """The greatest of each of two rows. The second row's also takes in an eighth of the first element."""
    width = 400
    first, second = ("size", 0, width), ("size", width, width)
    regions = [region(("out", 0), 1, first), region(("out", 1), 1, second, ("stray", 0, 1))]
    steps = [
        vertex("unary", ("in", 0), ("size", 0), op="abs", outputs=2 * width),
        vertex("broadcast", ("size", 0), ("stray", 0), op="mul", constant=0.125, outputs=1),
        vertex("regions", op="max", regions=regions),
    ]
    buffers = dict.fromkeys(["in", "size", "stray", "out"], "float")
    values = document(
        [2, width], [1], buffers, list(map(compute, steps)), [[0, "out", 0, 0, 2]], op="abs_max"
    )
    return priced(version_3(values, fast_math))


def test_an_element_that_strays_into_another_maximum_is_found():
    assert checked(straying_abs_max(fast_math=True))
    with pytest.raises(CheckError, match="stray into another set"):
        checked(straying_abs_max(fast_math=False))
    assert verdicts(straying_abs_max(fast_math=False)) == (None, None)
