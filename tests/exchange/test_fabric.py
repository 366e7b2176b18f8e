"""The planner's cost of an exchange, against counting by hand and against replay."""

import numpy as np
import pytest

from tilereduce.model import Target
from tilereduce.planner.replay import measure
from tilereduce.planner.schedules import schedule_from_dict

MACHINES = [("ladder", 1), ("ladder", 2), ("ladder", 16), ("ring", 2), ("ring", 5), ("ring", 6), ("full", 4)]


@pytest.mark.parametrize(
    ("topology", "ends", "path"),
    [
        ("ladder", (6, 1), [6, 7, 5, 3, 1]),
        ("ladder", (2, 6), [2, 4, 6]),
        ("ring", (6, 2), [6, 7, 0, 1, 2]),
        ("ring", (1, 6), [1, 0, 7, 6]),
        ("full", (1, 6), [1, 6]),
    ],
)
def test_routes(topology, ends, path):
    route = Target(chips=8, topology=topology).fabric.route(*ends)
    assert [route[0][0], *(to for _, to in route)] == path


def test_the_formula():
    fabric = Target(chips=4, message_cycles=23).fabric
    assert fabric.cycles(1001) == 190 + 251
    assert fabric.cycles(np.array([1001, 8]), np.array([2, 2])).tolist() == [190 + 251, 190 + 46]
    assert fabric.crossing([0, 0], [0b0010, 0b1010], [4400, 2200]) == (150, 2)  # the rung is twice as wide
    assert fabric.cycles(8, 1, 150, 2) == 190 + 600 + 213 + 150
    assert fabric.crossing([], [], []) == (0, 0)


@pytest.mark.parametrize(("topology", "chips"), MACHINES)
def test_random_multicasts_cost_what_replay_counts(topology, chips):
    """One tile a chip, so that ports are chips too. All exchanges are costed in one call."""
    target = Target(tiles=1, chips=chips, topology=topology, link_bytes_per_cycle=1.75, message_cycles=9.5)
    random, fabric, exchanges = np.random.default_rng(chips), target.fabric, 6
    source, step = random.integers(0, chips, 30), random.integers(0, exchanges, 30)
    mask, words = random.integers(1, 1 << chips, 30), random.integers(1, 40, 30)
    receives = mask[:, None] >> np.arange(chips) & 1
    transfers = [[] for _ in range(exchanges)]
    for n, chip in np.argwhere(receives).tolist():
        transfers[step[n]].append([int(source[n]), "a", 40 * n, chip, "b", 40 * n, int(words[n])])
    problem = {"shape": [0], "axes": [], "op": "add"} | dict.fromkeys(
        ["dtype", "out_dtype", "partials_type"], "int"
    )
    values = {"format": "tilereduce-schedule", "version": 3, "target": target.to_dict(), "problem": problem}
    values |= {"cycles": 0, "buffers": dict.fromkeys(["in", "a", "b"], "int"), "input": [], "output": []}
    measured = measure(
        schedule_from_dict(values | {"steps": [{"kind": "exchange", "transfers": t} for t in transfers]})
    )

    loads, hops = fabric.link_loads(source, mask, 4 * words, step, exchanges)
    assert fabric.network.links == measured.links
    assert (loads.tolist(), hops.tolist()) == (measured.link_bytes.tolist(), measured.hops.tolist())
    ports = np.hstack([receives, np.eye(chips, dtype=int)[source]])
    in_step = step == np.arange(exchanges)[:, None]
    busiest = ((in_step * 4 * words) @ ports).max(axis=1), (in_step @ ports).max(axis=1)
    assert (
        fabric.cycles(*busiest, fabric.link_time(loads), hops).tolist()
        == measured.tile_cycles.max(1).tolist()
    )
