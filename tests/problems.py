"""Seeded random problems, and an independent account of what their plans must do."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from support import SHARED, shared_checker
from tilereduce.planner import Constraints, Grid, Reduction, Target, check, plan
from tilereduce.planner.layout.linear import linear_bounds

TYPES = {
    "add": "half float int",
    "square_add": "half float int",
    "log_add": "half float",
    "mul": "half float int",
    "max": "half float int unsigned",
    "min": "half float int unsigned",
    "logical_and": "bool",
    "logical_or": "bool",
}
NUMPY = {"half": np.float16, "float": np.float32, "int": np.int32, "unsigned": np.uint32, "bool": np.bool_}
SIZES = [1, 2, 2, 3, 4, 4, 5, 6, 8, 8, 12, 16, 17, 31, 64, 100, 257]


@dataclass
class Problem:
    reduction: Reduction
    target: Target
    layout: object = "linear"
    out_layout: object = "free"

    def plan(self, **more):
        return plan(self.reduction, self.target, self.layout, self.out_layout, **more)


def random_reduction(rng, most=6000):
    while True:
        shape = [rng.choice(SIZES) for _ in range(rng.choice([0, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5, 7]))]
        if math.prod(shape) > most:
            continue
        if shape and rng.random() < 0.02:
            shape[rng.randrange(len(shape))] = 0
        op = rng.choice(list(TYPES))
        dtype, more = rng.choice(TYPES[op].split()), {}
        if rng.random() < 0.2:
            more["out_dtype"] = rng.choice(list(NUMPY))
        if rng.random() < 0.15 and dtype in ("half", "float"):
            more["partials_type"] = rng.choice(["half", "float"])
        if op in ("add", "square_add", "log_add"):
            more |= {"scale": rng.choice([None, None, 0.5, 2.0]), "update": rng.random() < 0.25}
        try:
            return Reduction(shape, [a for a in range(len(shape)) if rng.random() < 0.55], op, dtype, **more)
        except ValueError:
            continue  # no vertex updates that output type


def random_mapping(rng, elements, tiles, copies=False):
    """Uneven, interleaved or shuffled, often with empty tiles, and cutting through words."""
    cuts = {0, elements, *(rng.randint(0, elements) for _ in range(rng.choice([1, 3, 10, 30])))}
    if rng.random() < 0.25:
        cuts = {elements, *range(0, elements, max(rng.choice([1, 2, 3, 4, 8]), elements // 100))}
    ranges, used, in_turn = list(itertools.pairwise(sorted(cuts))), rng.randint(1, tiles), rng.random() < 0.3
    if rng.random() < 0.5:
        rng.shuffle(ranges)
    mapping = [[] for _ in range(tiles)]
    for n, (lo, hi) in enumerate(ranges):
        tile = n % used if in_turn else rng.randrange(used)
        for owner in {tile, rng.randrange(tiles)} if copies and rng.random() < 0.3 else {tile}:
            mapping[owner].append([lo, hi])
    return mapping


def random_grid(rng, shape, tiles):
    def count(block):
        return math.prod(-(-size // part) for size, part in zip(shape, block, strict=True))

    block, rank = [max(1, size) for size in shape], len(shape)
    for axis in [rng.randrange(rank) for _ in range(6 if rank else 0)]:
        smaller = [*block[:axis], rng.randint(1, block[axis]), *block[axis + 1 :]]
        block = smaller if count(smaller) <= tiles else block
    order = rng.sample(range(rank), rank) if rng.random() < 0.5 else None
    return Grid(block, order, rng.sample(range(tiles), count(block)) if rng.random() < 0.5 else None)


def random_problem(rng, most=6000, linked=False):
    reduction, fields = random_reduction(rng, most), {}
    if rng.random() < 0.25:
        fields = {
            "workers": rng.choice([1, 2, 4, 6, 8]),
            "sync_cycles": rng.choice([0, 20, 190]),
            "launch_cycles": rng.choice([0, 11, 290]),
            "exchange_bytes_per_cycle": rng.choice([1, 2.5, 4, 16]),
        }
    target = Target.preset(
        "mk2", tiles=rng.choice([1, 2, 3, 4, 7, 16, 16, 64]), strict=rng.random() < 0.8, **fields
    )
    if linked:
        chips, topology = rng.choice([(2, "ladder"), (3, "ring"), (4, "ladder"), (4, "full"), (5, "ring")])
        links = {"link_cycles": rng.choice([0, 600]), "link_bytes_per_cycle": rng.choice([0.5, 22])}
        target = target.replace(tiles=rng.choice([1, 2, 4, 7]), chips=chips, topology=topology, **links)
        target = target.replace(message_cycles=rng.choice([0, 0, 20]))
    layout = rng.choice(["linear", "linear", "free", "grid", "mapping", "mapping", "partials"])
    if layout == "mapping":
        layout = random_mapping(rng, reduction.elements, target.total_tiles)
    elif layout == "grid" or (layout == "partials" and reduction.depth > target.total_tiles):
        layout = random_grid(rng, reduction.shape, target.total_tiles)
    tile = f"tile:{rng.randrange(target.total_tiles)}"
    out = rng.choice(["free", "free", "free", "linear", tile, "consumers", "replicated", "mapping"])
    if out == "mapping":
        out = random_mapping(rng, reduction.outputs, target.total_tiles, copies=True)
    return Problem(reduction, target, layout, out)


def random_constraints(rng, free_plan):
    """Constraints near what the unconstrained plan takes, so that they often bind."""
    tiles, temp = free_plan.target.total_tiles, free_plan.temp_bytes
    choices = {
        "max_stages": lambda: rng.randint(0, 3),
        "max_fan_in": lambda: rng.choice([2, 3, 4, 8, 16]),
        "max_temp_bytes": lambda: (
            int(temp * rng.uniform(0.3, 1))
            if rng.random() < 0.7
            else [int(temp * rng.choice([0.5, 1, 1, 3])) for _ in range(tiles)]
        ),
        "use_tiles": lambda: rng.sample(range(tiles), rng.randint(1, tiles)),
        "pins": lambda: {1: {rng.choice(["factor", "width"]): rng.choice([2, 4, 8])}},
    }
    return Constraints(
        **{name: choices[name]() for name in rng.sample(list(choices), rng.choice([1, 1, 2, 3]))}
    )


def elements_of(mapping, tiles):
    """Per tile, the flat indices that a mapping lists, in order."""
    listed = [[n for lo, hi in ranges for n in range(lo, hi)] for ranges in mapping]
    return listed + [[] for _ in range(tiles - len(listed))]


def linear(count, dtype, tiles):
    return [[pair] for pair in itertools.pairwise(linear_bounds(count, dtype, tiles).tolist())]


def expected_input(problem):
    """Per tile, its elements in memory order, worked out one by one. `None` if the planner chooses."""
    reduction, tiles, layout = problem.reduction, problem.target.total_tiles, problem.layout
    if isinstance(layout, list):
        return elements_of(layout, tiles)
    if layout == "linear" or not reduction.elements:
        return elements_of(linear(reduction.elements, reduction.dtype, tiles), tiles)
    if layout == "free":
        return None
    if layout == "partials":
        layout = Grid([1 if axis in reduction.axes else size for axis, size in enumerate(reduction.shape)])
    grid = Grid.parse(layout) if isinstance(layout, str) else layout
    flat, held = np.arange(reduction.elements).reshape(reduction.shape), [[] for _ in range(tiles)]
    corners = itertools.product(*(range(0, n, b) for n, b in zip(reduction.shape, grid.block, strict=True)))
    for number, corner in enumerate(corners):
        block = flat[(*(slice(c, c + b) for c, b in zip(corner, grid.block, strict=True)), ...)]
        held[grid.tiles[number] if grid.tiles else number] = (
            block.transpose(grid.order or range(block.ndim)).ravel().tolist()
        )
    return held


def expected_output(problem, held):
    """Per tile, the outputs that it must end with. `None` if they may be anywhere."""
    reduction, tiles, out = problem.reduction, problem.target.total_tiles, problem.out_layout
    if isinstance(out, list):
        return elements_of(out, tiles)
    if out == "linear":
        return elements_of(linear(reduction.outputs, reduction.out_dtype, tiles), tiles)
    if out.startswith("tile:"):
        return [list(range(reduction.outputs)) * (tile == int(out[5:])) for tile in range(tiles)]
    if out == "free" or not reduction.elements:
        return None
    if out == "replicated":
        return [list(range(reduction.outputs)) * bool(mine) for mine in held]
    kept = [1 if axis in reduction.axes else size for axis, size in enumerate(reduction.shape)]
    output = np.broadcast_to(np.arange(reduction.outputs).reshape(kept), reduction.shape).ravel()
    return [sorted(set(output[mine].tolist())) for mine in held]


def with_all_vertices(document):
    """The schedule on a target that switches no vertex off. The shared checker takes only PopLibs' table."""
    target = dict(document["target"])
    if all(keys == {"enabled": False} for keys in target.get("vertices", {}).values()):
        target.pop("vertices", None)
    return document | {"target": target}


def verify(found, problem, constraints=None):
    """Holds a plan against both checkers, the request and the constraints."""
    schedule = found.schedule()
    document, tiles = schedule.to_dict(), problem.target.total_tiles
    checked = check(schedule)
    assert (checked.cycles, checked.peak_bytes) == (found.cycles, found.peak_bytes)
    if SHARED.exists():
        assert shared_checker().check(with_all_vertices(document)) == (found.cycles, found.peak_bytes)
    assert found.lower_bound <= found.cycles == sum(s.sync + s.exchange + s.compute for s in found.stages)
    assert (document["problem"], document["target"]) == (
        problem.reduction.to_dict(),
        problem.target.to_dict(),
    )

    held, ends = elements_of(document["input"], tiles), [[] for _ in range(tiles)]
    assert expected_input(problem) in (None, held)
    for tile, _, _, lo, hi in document["output"]:
        ends[tile] += range(lo, hi)
    wanted = expected_output(problem, held)
    assert wanted in (None, ends)
    if constraints:
        _verify_constraints(found, schedule, document, constraints, held, wanted, problem.layout == "free")


def _verify_constraints(found, schedule, document, constraints, held, wanted, free):
    from tilereduce.planner.replay import measure

    exchanges = [stage for stage in found.stages if stage.exchange]
    assert len(exchanges) == sum(step["kind"] == "exchange" for step in document["steps"])
    assert constraints.max_stages is None or len(exchanges) <= constraints.max_stages
    assert all(stage.reduction_factor <= (constraints.max_fan_in or math.inf) for stage in found.stages)
    for pin in constraints.pins:
        stage = exchanges[pin.stage - 1]
        assert pin.factor in (None, stage.reduction_factor)
        assert pin.width in (None, stage.outputs_per_tile)
    measured = measure(schedule)
    if constraints.max_temp_bytes is not None:
        inputs = np.array([-(-len(mine) * found.reduction.dtype.size // 8) * 8 for mine in held])
        assert (measured.live_bytes - inputs <= constraints.max_temp_bytes).all()
    if constraints.use_tiles is not None:
        working = np.flatnonzero(
            (measured.sent + measured.received + measured.worker_cycles.sum(axis=2)).sum(axis=0)
        )
        given = {tile for tile, mine in enumerate(held) if mine and not free}
        given |= {tile for tile, mine in enumerate(wanted or []) if mine}
        assert set(working.tolist()) <= {*constraints.use_tiles, *given}


def numpy_result(reduction, x, old=None):
    """The result in double precision, or for integers and bools in their own type."""
    op, axes = str(reduction.op), reduction.axes
    x = x.astype(np.float64) if reduction.dtype.floating else x
    ufunc = {"log_add": np.logaddexp, "mul": np.multiply, "max": np.maximum, "min": np.minimum}.get(
        op, np.add
    )
    ufunc = getattr(np, op) if op.startswith("logical") else ufunc
    result = np.asarray(x * x if op == "square_add" else x)
    for axis in reversed(axes):
        result = ufunc.reduce(result, axis=axis, dtype=result.dtype)
    if reduction.scale is not None:
        result = result + reduction.scale if op == "log_add" else result * reduction.scale
    return result if old is None else ufunc(result, old)
