"""Random composites, NumPy's answers, and an independent account of what a composite's plan must do."""

import math

import numpy as np

from problems import Problem, expected_input, expected_output, random_grid, random_mapping
from support import SHARED, shared_checker
from tilereduce.planner import Grid, Reduction, Target, check
from tilereduce.planner.composites.recipes import method_names
from tilereduce.planner.nodes.composites import graph_of
from tilereduce.planner.problem.composite_ops import Composite

OPS = [str(op) for op in Composite if not op.gives_indices]
SIZES = [1, 2, 3, 4, 4, 5, 6, 8, 8, 12, 16, 17, 33, 48, 64, 100, 257]


def methods(op):
    return method_names(graph_of(Reduction((4, 64), 1, op, "half")))


def numpy_answer(reduction, x):
    x, over, op = x.astype(np.float64), {"axis": reduction.axes, "keepdims": True}, str(reduction.op)
    if op.endswith("softmax"):
        logs = x - np.logaddexp.reduce(x, **over)
        return logs if op == "log_softmax" else np.exp(logs)
    answers = {
        "layer_norm": lambda: (x - x.mean(**over)) / np.sqrt(x.var(**over) + reduction.epsilon),
        "rms_norm": lambda: x / np.sqrt((x * x).mean(**over) + reduction.epsilon),
        "variance": lambda: x.var(reduction.axes),
        "l2_norm": lambda: np.sqrt((x * x).sum(reduction.axes)),
        "abs_add": lambda: np.abs(x).sum(reduction.axes),
        "abs_max": lambda: np.abs(x).max(reduction.axes),
    }
    return answers[op]()


def random_composite(rng, most=1200):
    while True:
        shape = [rng.choice(SIZES) for _ in range(rng.choice([0, 1, 2, 2, 2, 2, 3, 3, 3, 4, 4, 6]))]
        if math.prod(shape) <= most:
            break
    axes = [axis for axis in range(len(shape)) if rng.random() < (0.7 if axis == len(shape) - 1 else 0.4)]
    types = rng.choice(["half", "half", "float"]), rng.choice([None, None, None, "half", "float"])
    reduction = Reduction(shape, axes, rng.choice(OPS + OPS[:3]), *types)
    fields = {"tiles": rng.choice([1, 2, 3, 4, 7, 16]), "strict": rng.random() < 0.8}
    for name, values in {
        "workers": [1, 2, 3, 8],
        "sync_cycles": [0, 5000],
        "launch_cycles": [0, 290],
    }.items():
        if rng.random() < 0.15:
            fields[name] = rng.choice(values)
    target = Target(**fields)
    layout = rng.choice(["linear", "linear", "free", "grid", "mapping", "mapping", "partials"])
    if layout == "mapping":
        layout = random_mapping(rng, reduction.elements, target.tiles)
    elif layout == "grid" or (layout == "partials" and reduction.depth > target.tiles):
        layout = random_grid(rng, shape, target.tiles)
    out = rng.choice([None, None, None, "free", "linear", "tile:0", "consumers", "replicated", "mapping"])
    if out == "mapping":
        out = random_mapping(rng, reduction.outputs, target.tiles, copies=True)
    return Problem(reduction, target, layout, out)


def verify(found, problem):
    """Holds a plan against both checkers, and its mappings against the request."""
    schedule, tiles, out = found.schedule(), problem.target.total_tiles, problem.out_layout
    checked = check(schedule)
    assert (checked.cycles, checked.peak_bytes) == (found.cycles, found.peak_bytes)
    if SHARED.exists() and not problem.target.vertices:
        assert shared_checker().check(schedule.to_dict()) == (found.cycles, found.peak_bytes)
    assert found.lower_bound <= found.cycles == sum(stage.cycles for stage in found.stages)
    held, ends = [[] for _ in range(tiles)], [[] for _ in range(tiles)]
    for tile, lo, hi in schedule.input.tolist():
        held[tile] += range(lo, hi)
    for tile, _, _, lo, hi in schedule.output.tolist():
        ends[tile] += range(lo, hi)
    if problem.target.chips == 1 and not str(problem.layout).startswith(("split-k", "linear:")):
        assert expected_input(problem) in (None, held)
    if problem.reduction.keeps_shape and out in (None, "input", "consumers"):
        assert list(map(sorted, ends)) == list(map(sorted, held))
    elif isinstance(out, Grid):
        of_result = Reduction(problem.reduction.out_shape, (), dtype=problem.reduction.out_dtype)
        assert ends == expected_input(Problem(of_result, problem.target, out))
    elif out is not None:
        assert expected_output(problem, held) in (None, ends)
