"""Every composite on every kind of layout, output layout and own vertex: each plan is replayed and run."""

import itertools
import random

import numpy as np
import pytest

from composites.cases import OPS, numpy_answer, verify
from problems import NUMPY, Problem, random_grid, random_mapping
from tilereduce.planner import NoPlanError, Reduction, Target

SHAPES = [((4, 64), (1,)), ((6, 40), (0,)), ((3, 33), (1,)), ((2, 5, 7), (0, 2)), ((8, 3, 6), (1,))]
LAYOUTS = ["linear", "grain", "free", "grid", "mapping", "partials", "split-k"]
OUT_LAYOUTS = [None, "free", "linear", "tile:1", "consumers", "replicated", "grid", "mapping"]
VERTICES = ["strided", "continuous", "single", "regions", "cast", "fill", "binary", "unary", "broadcast"]
CHANGES = [
    {"enabled": False},
    {"max_count": 3},
    {"max_count": 8},
    {"source_alignment": 64},
    {"destination_alignment": 32},
    {"destination_alignment": 32, "max_count": 8},
    {"cycles": lambda outputs, elements: 3 + elements / outputs},
]
OWN_VERTICES = [{name: change} for name in VERTICES for change in CHANGES] + [
    {"mine": {"like": name, "cycles": {"base": 1}} | change} for name in VERTICES for change in CHANGES[1:6]
]


def crossed(op, layout, out_layout, vertices, rng):
    """The problem with these four, of a random shape and type."""
    shape, axes = rng.choice(SHAPES)
    reduction = Reduction(shape, axes, op, rng.choice(["half", "half", "float"]))
    tiles = reduction.depth if layout in ("partials", "split-k") else 4
    tiles *= rng.choice([1, 2]) if layout == "split-k" else 1
    layouts = {
        "grain": "linear:grain_size=3:min_elements_per_tile=7",
        "grid": random_grid(rng, shape, tiles),
        "mapping": random_mapping(rng, reduction.elements, tiles),
    }
    out_layouts = {
        "grid": random_grid(rng, reduction.out_shape, tiles),
        "mapping": random_mapping(rng, reduction.outputs, tiles, copies=True),
    }
    target = Target(tiles=tiles, vertices=vertices)
    return Problem(reduction, target, layouts.get(layout, layout), out_layouts.get(out_layout, out_layout))


def crossings():
    """Every operation meets every layout, with the output layouts in turn; then come the own vertices."""
    for (n, op), (m, layout) in itertools.product(enumerate(OPS), enumerate(LAYOUTS)):
        yield op, layout, OUT_LAYOUTS[(n + m) % len(OUT_LAYOUTS)], {}
    for n, vertices in enumerate(OWN_VERTICES):
        yield OPS[n % len(OPS)], LAYOUTS[n % 5], OUT_LAYOUTS[n // len(OPS) % len(OUT_LAYOUTS)], vertices


def assert_right_or_refused(problem, rng):
    try:
        found = problem.plan()
    except NoPlanError:
        assert problem.target.vertices, "PopLibs' own vertices can compute every composite"
        return
    verify(found, problem)
    x = np.random.default_rng(rng.getrandbits(32)).normal(size=problem.reduction.shape)
    x = x.astype(NUMPY[str(problem.reduction.dtype)])
    np.testing.assert_allclose(found.run(x), numpy_answer(problem.reduction, x), rtol=0.01, atol=0.01)


@pytest.mark.parametrize(("seed", "case"), list(enumerate(crossings())))
def test_a_composite_is_legal_and_right_or_has_no_plan(seed, case):
    rng = random.Random(seed)
    assert_right_or_refused(crossed(*case, rng), rng)
