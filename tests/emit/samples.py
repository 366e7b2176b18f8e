"""Schedules to emit: small ones that cover every vertex, and the planner's own."""

import functools
import itertools
import json
import random

import numpy as np

from problems import random_problem
from tilereduce.model import Target
from tilereduce.planner import NoPlanError, Reduction
from tilereduce.planner.replay import check, measure
from tilereduce.planner.schedules import schedule_from_dict
from tilereduce.vertices.operations import TYPE_PAIRS

DEPTH, WIDTH = 24, 16
TYPES = ["half", "float", "int", "unsigned", "bool"]
SUMS = ("add", "square_add")


def vertex(kind, tile=0, worker=0, **fields):
    return {"tile": tile, "worker": worker, "vertex": kind, **fields}


def compute(*vertices):
    return {"kind": "compute", "vertices": list(vertices)}


def exchange(*transfers):
    return {"kind": "exchange", "transfers": list(transfers)}


def legal(reduction, buffers, held, steps, output, **target):
    """The schedule of these parts, which must pass the check."""
    target = Target(**{"tiles": len(held), "strict": True, "calibrated": False, **target})
    values = {"format": "tilereduce-schedule", "version": 3, "target": target.to_dict(), "cycles": 0}
    values |= {"problem": reduction.to_dict(), "buffers": {"in": str(reduction.dtype), **buffers}}
    values = json.loads(json.dumps(values | {"input": held, "steps": steps, "output": output}))
    schedule = schedule_from_dict(values | {"cycles": measure(schedule_from_dict(values)).cycles})
    check(schedule)
    return schedule


def every_vertex(op, src, dst, scale, update):
    """Shape (tiles, DEPTH, WIDTH) over axis 1, where each tile reduces its block with another vertex."""
    block, finish = (
        np.arange(DEPTH * WIDTH).reshape(DEPTH, WIDTH),
        {"op": op, "scale": scale, "update": update},
    )
    places, quick = {"src": ["in", 0], "dst": ["out", 0]}, op in (*SUMS, "log_add", "max", "min")
    plain, every = scale is None and not update, range(WIDTH)

    def region(buffer, at, outputs, *slices):
        return {"dst": [buffer, at], "outputs": outputs, "partials": [["in", *each] for each in slices]}

    ways = []  # the order of a tile's input, its vertices in each pass, and how far apart its results lie
    if quick and src.floating:
        ways.append(
            (block, [[vertex("strided", **places, **finish, outputs=WIDTH, partials=DEPTH, stride=WIDTH)]], 1)
        )
    if quick and src.floating and op != "log_add":
        counts = {"outputs": 8, "partials": 6, "stride": 8, "outer": 4, "outer_stride": 96}
        halves = [
            vertex("strided", 0, w, src=["in", 48 * w], dst=["out", 8 * w], **finish, **counts)
            for w in (0, 1)
        ]
        ways.append((block.reshape(4, 6, 2, 8).swapaxes(1, 2), [halves], 1))
    if quick:
        ways.append((block.T, [[vertex("continuous", **places, **finish, outputs=WIDTH, partials=DEPTH)]], 1))
    if op in SUMS and plain:
        singles = [
            vertex("single", op=op, src=["in", DEPTH * o], dst=["out", o], partials=DEPTH) for o in every
        ]
        ways.append((block.T, [singles], 1))
    if op != "log_add" or plain:
        wide = [region("out", 0, 8, (0, 16), (16, 176)), region("out", 8, 8, (192, 192))]
        ways.append(
            (block.reshape(DEPTH, 2, 8).swapaxes(0, 1), [[vertex("regions", regions=wide, **finish)]], 1)
        )
        scalar = [region("out", 4 * o, 1, (DEPTH * o, 8), (DEPTH * o + 8, 16)) for o in every]
        pair = [vertex("regions", regions=part, **finish) for part in (scalar[:5], scalar[5:])]
        ways.append((block.T, [pair], 4))
    if op not in ("square_add", "log_add") and plain and src is dst:
        row = {"op": op, "outputs": WIDTH}
        most = vertex("regions", op=op, regions=[region("most", 0, WIDTH, (WIDTH, (DEPTH - 1) * WIDTH))])
        first = [most, vertex("fill", dst=["none", 0], **row)]
        second = [vertex("binary", src=["most", 0], other=["in", 0], dst=["all", 0], **row)]
        ways.append(
            (
                block,
                [first, second, [vertex("binary", src=["all", 0], other=["none", 0], dst=["out", 0], **row)]],
                1,
            )
        )
    if op == "log_add" and plain:
        rows = region("out", 0, WIDTH, (0, DEPTH * WIDTH))
        rows["partials"].append(["none", 0, WIDTH])
        ways.append(
            (
                block,
                [
                    [vertex("fill", op=op, dst=["none", 0], outputs=WIDTH)],
                    [vertex("regions", op=op, regions=[rows])],
                ],
                1,
            )
        )

    held, passes, output = [], [[], [], []], []
    for tile, (order, vertices, apart) in enumerate(ways):
        flat = order.ravel() + tile * block.size
        held.append(
            [
                [int(run[0]), int(run[-1]) + 1]
                for run in np.split(flat, np.flatnonzero(np.diff(flat) != 1) + 1)
            ]
        )
        for step, its in zip(passes, vertices, strict=False):
            step += [each | {"tile": tile} for each in its]
        output += [[tile, "out", apart * o, tile * WIDTH + o, tile * WIDTH + o + 1] for o in every]
    reduction = Reduction(
        (len(ways), DEPTH, WIDTH), 1, op, src, dst, dst if src == "half" else src, scale, update
    )
    buffers = {"out": dst, "most": src, "none": src, "all": src}
    return legal(reduction, buffers, held, [compute(*step) for step in passes if step], output)


def one_cast(src, dst):
    reduction = Reduction((11, 1), 1, "logical_or" if src == "bool" else "max", src, dst)
    cast = vertex("cast", src=["in", 0], dst=["out", 4], outputs=11)
    return legal(reduction, {"out": dst}, [[[0, 11]]], [compute(cast)], [[0, "out", 4, 0, 11]])


@functools.cache
def gallery():
    """Every vertex that plain reductions may use, with every operation and pair of types."""
    found = [one_cast(src, dst) for src in TYPES for dst in TYPES]
    for op, pairs in TYPE_PAIRS.items():
        for (src, dst), scaled, update in itertools.product(pairs, *[[False, True][: 1 + op.scales]] * 2):
            found.append(
                every_vertex(str(op), src, dst, (0.25 if src.floating else -3) if scaled else None, update)
            )
    return found


@functools.cache
def planned(count=14, seed=15):
    """The schedules of random small problems."""
    rng, found = random.Random(seed), []
    while len(found) < count:
        try:
            found.append(random_problem(rng, most=3000).plan().schedule())
        except NoPlanError:
            continue
    return found
