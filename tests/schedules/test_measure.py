"""Cycles and bytes of hand-built schedules, against figures worked out by hand."""

import numpy as np
import pytest

from tilereduce.model import Target
from tilereduce.planner.replay import measure
from tilereduce.planner.replay.arrays import row_keys
from tilereduce.planner.schedules import schedule_from_dict
from tilereduce.planner.support.errors import CheckError
from tilereduce.vertices import Tile, strided_reduce

from .samples import TARGET, checked, compute, document, exchange, joint, priced, region, two_tiles, vertex

IN, OUT = ("in", 0), ("out", 0)


def one_vertex(shape, axes, outputs, one):
    return document(shape, axes, {"in": "float", "out": "float"}, [compute(one)], [[0, "out", 0, 0, outputs]])


@pytest.mark.parametrize(
    ("values", "worker_cycles", "peak"),
    [
        (one_vertex([5, 4], [0], 4, vertex("strided", IN, OUT, outputs=4, partials=5, stride=4)), 46, 96),
        (one_vertex([3, 5], [1], 3, vertex("continuous", IN, OUT, outputs=3, partials=5)), 61, 80),
        (one_vertex([9], [0], 1, vertex("single", IN, OUT, partials=9)), 22, 48),
        (one_vertex([2, 4], [0], 4, vertex("regions", regions=[region(OUT, 4, ("in", 0, 8))])), 100, 48),
        (one_vertex([4], [], 4, vertex("cast", IN, OUT, outputs=4)), 27, 32),
        (one_vertex([0, 5], [0], 5, vertex("fill", dst=OUT, outputs=5)), 26, 24),
    ],
    ids=["strided", "continuous", "single", "regions", "cast", "fill"],
)
def test_each_kind_of_vertex(values, worker_cycles, peak):
    cycles = 11 + 6 * worker_cycles
    assert checked(values | {"cycles": cycles}) == (cycles, peak)


def test_every_figure_of_a_small_schedule():
    measured = measure(schedule_from_dict(two_tiles()))
    assert measured.is_exchange.tolist() == [False, True, False, False]
    assert measured.sent[1].tolist() == [16, 16, 0, 0]
    assert measured.received[1].tolist() == [32, 0, 0, 0]
    assert measured.worker_cycles[2, 0].tolist() == [28, 28, 0, 0, 0, 0]
    assert measured.tile_cycles[:, :3].T.tolist() == [[197, 198, 179, 179], [671, 194, 0, 0], [0, 190, 0, 0]]
    assert measured.start[:, :2].T.tolist() == [[0, 671, 869, 1048], [0, 671, 869, 869]]
    assert (measured.end == measured.start + measured.tile_cycles).all()
    assert measured.live_bytes[:, :2].T.tolist() == [[64, 96, 96, 72], [48, 48, 32, 32]]
    assert (measured.cycles, measured.peak_bytes, measured.peak_tile) == (1227, 96, 0)


def copies(*steps):
    return document([8], [], {"in": "float", "x": "float"}, list(steps), [[0, "in", 0, 0, 8]])


def test_only_the_very_same_range_is_a_multicast():
    step = exchange((0, "in", 0, 1, "x", 0, 4), (0, "in", 0, 2, "x", 4, 4), (0, "in", 0, 0, "x", 0, 3))
    measured = measure(schedule_from_dict(copies(step)))
    assert measured.sent[0].tolist() == [28, 0, 0, 0]
    assert measured.received[0].tolist() == [12, 16, 16, 0]
    assert measured.live_bytes[0].tolist() == [32 + 16 + 3 * 8, 16 + 8, 32 + 8, 0]


def test_passes_in_a_row_need_no_sync():
    def fill(tile, outputs):
        return compute(vertex("fill", dst=("x", 0), tile=tile, outputs=outputs))

    assert checked(priced(copies(fill(0, 100), fill(1, 2))))[0] == 11 + 6 * 73
    assert checked(priced(copies(fill(0, 100), exchange(), fill(1, 2))))[0] == 11 + 6 * 73 + 190 + 11 + 6 * 24


def test_empty_schedules():
    assert checked(copies()) == (0, 32)
    assert checked(document([3, 0], [0], {"in": "int"}, [], [], input=[])) == (0, 0)
    assert checked(document([0, 0], [0], {"in": "int"}, [compute(), exchange()], [], cycles=190)) == (190, 0)
    assert measure(schedule_from_dict(copies())).live_bytes.shape == (0, 4)
    with pytest.raises(CheckError, match=r"^tile 0: 32 bytes"):
        checked(copies(), Target(bytes_per_tile=31))


def test_joint_members_share_syncs_and_launches():
    alone, together = (measure(schedule_from_dict(v)) for v in (two_tiles(), joint(two_tiles(), two_tiles())))
    assert together.cycles == 2 * alone.cycles - 190 - 3 * 11
    assert (together.live_bytes == 2 * alone.live_bytes).all()


@pytest.mark.parametrize("tile", [Tile(6, 128), Tile(6, 32), Tile(4, 64, True)])
def test_another_target_is_counted_afresh(tile):
    counts = {"outputs": 16, "partials": 50, "stride": 16}
    values = priced(one_vertex([50, 16], [0], 16, vertex("strided", IN, OUT, **counts)))
    target = Target(**TARGET).replace(**vars(tile))
    cycles = 11 + tile.workers * strided_reduce("add", "float", "float", tile=tile, **counts).cycles
    assert checked(values, target)[0] == cycles != values["cycles"]


def test_another_target_must_have_the_tiles_and_workers():
    with pytest.raises(CheckError, match="no tile 1"):
        checked(two_tiles(), Target(tiles=1))
    with pytest.raises(CheckError, match="no worker 1"):
        checked(two_tiles(), {"preset": "mk1", "workers": 1})


def test_row_keys_survive_columns_too_wide_to_pack():
    columns = np.random.default_rng(0).integers(0, 3, (4, 200)) << 40
    ranks = np.unique(columns, axis=1, return_inverse=True)[1].ravel()
    assert (np.unique(row_keys(*columns), return_inverse=True)[1] == ranks).all()
