"""PopLibs' fixed rules: the linear mapping, the convolution library's depths, and popops' stages."""

from dataclasses import astuple
from itertools import groupby

import numpy as np
import pytest
from hypothesis import given, strategies as st

from support import shared_rows
from tilereduce.model.target import Target
from tilereduce.planner.layout.linear import even_split, linear_bounds
from tilereduce.planner.strategies.conv import conv_depths
from tilereduce.planner.strategies.popops import popops_stages
from tilereduce.vertices import DType, Op


def test_linear_mapping_reproduces_the_reference():
    for row in shared_rows("reference/linear_mapping.csv"):
        counts = np.diff(
            linear_bounds(int(row["num_elements"]), DType(row["type"]), int(row["tiles"]))
        ).tolist()

        def runs(values):
            return " ".join(f"{size}x{len(list(same))}" for size, same in groupby(values))

        assert len(counts) == int(row["tiles_used"]), row
        assert runs(sorted(counts, reverse=True)) == row["histogram"], row
        assert sum(j * count for j, count in enumerate(counts, 1)) == int(row["checksum"]), row
        assert row["counts"] in ("", runs(counts)), row


def test_linear_mapping_literals():
    assert linear_bounds(0, DType.HALF, 4).tolist() == [0]
    assert linear_bounds(127, DType.HALF, 4).tolist() == [0, 64, 127]
    assert linear_bounds(255, DType.BOOL, 4).tolist() == [0, 255]


def test_the_largest_tensor_on_the_most_tiles_does_not_overflow():
    n = 2**44 - 1
    assert linear_bounds(n, DType.INT, 65536).tolist() == [j * n // 65536 for j in range(65537)]


@given(st.integers(1, 5000), st.integers(1, 9), st.integers(1, 70), st.integers(1, 200))
def test_even_split_covers_everything_in_whole_grains(n, grain, parts, least):
    bounds = even_split(n, grain, parts, least)
    grains = -(-np.diff(bounds) // grain)
    assert (bounds[0], bounds[-1]) == (0, n) and len(grains) <= parts
    assert not (bounds[:-1] % grain).any()
    assert grains.min() >= max(1, grains.max() - 1)
    assert len(grains) == 1 or grains.min() * grain >= least


def test_conv_depths_reproduce_the_reference():
    for row in shared_rows("reference/conv_stages.csv"):
        assert conv_depths(int(row["depth"])) == tuple(map(int, row["intermediate_depths"].split())), row


def test_conv_depths_literals():
    assert [conv_depths(d) for d in (1, 15, 16, 124, 125)] == [(), (), (4,), (11,), (25, 5)]


def blocks_of(blocks, depth, width):
    tile = np.arange(blocks * depth)
    return tile, tile // depth * width, (tile // depth + 1) * width


def test_popops_stages_reproduce_the_reference():
    for row in shared_rows("reference/popops_stages.csv"):
        blocks, depth, width, tiles = (int(row[key]) for key in ("blocks", "depth", "block_width", "tiles"))
        n, dtype, mapping = blocks * width, DType(row["type"]), None
        if row["output"] != "new":
            bounds = linear_bounds(n, dtype, tiles if row["output"] == "linear" else 1)
            mapping = np.arange(len(bounds) - 1), bounds[:-1], bounds[1:]
        target = Target(tiles=tiles, sync_cycles=int(row["sync"]))
        held = blocks_of(blocks, depth, width)
        stages = popops_stages(*held, n, dtype, False, Op(row["op"]), dtype, target, mapping=mapping)
        columns = [" ".join(map(str, column)) for column in zip(*map(astuple, stages), strict=True)]
        expected = [row[key] for key in ("stage_types", "fan_ins", "widths", "tiles_used", "tile_inputs")]
        assert columns[:5] == expected, row


def add_stages(held, outputs, dtype=DType.FLOAT, tiles=1472, **mapped):
    stages = popops_stages(*held, outputs, dtype, False, Op.ADD, dtype, Target(tiles=tiles), **mapped)
    return [astuple(stage) for stage in stages]


def test_popops_literals():
    assert add_stages(blocks_of(1, 1344, 39), 39, DType.INT) == [
        ("int", 64, 2, 819, 64, False),
        ("int", 42, 5, 8, 210, False),
    ]
    assert add_stages(blocks_of(1, 64, 1), 1, DType.HALF) == [("float", 64, 1, 1, 64, False)]
    assert add_stages(blocks_of(0, 1, 1), 0) == []


@pytest.mark.parametrize(("most", "last"), [(32, (32, 128, 64, True)), (4096, (8, 512, 16, False))])
def test_the_final_stage_runs_on_a_mapping_that_is_spread_well(most, last):
    assert add_stages(blocks_of(1, 2, 4096), 4096, most_mapped=most) == [("float", 2, *last)]


@given(st.data())
def test_entries_that_meet_on_a_tile_count_as_one_run(data):
    runs = data.draw(st.lists(st.tuples(st.integers(0, 12), st.integers(13, 30)), min_size=1, max_size=4))
    lo, hi = np.repeat([(0, 30), *runs], 90, axis=0).T
    tile = np.arange(len(lo))
    middle = np.random.default_rng(len(runs)).integers(lo, hi + 1)
    cut = np.tile(tile, 2), np.concatenate((middle, lo)), np.concatenate((hi, middle))
    assert add_stages(cut, 30) == add_stages((tile, lo, hi), 30)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 40), st.integers(0, 40)), max_size=20))
def test_overlapping_entries_count_as_depth(entries):
    tile, lo, hi = np.array([(0, 0, 40), *((t, min(ends), max(ends)) for t, *ends in entries)]).T
    depths = sum((np.arange(40) >= a) & (np.arange(40) < b) for a, b in zip(lo, hi, strict=True))
    inputs = depths.reshape(4, 10).sum(axis=1).max()
    assert add_stages((tile, lo, hi), 40, tiles=4) == [("float", depths.max(), 10, 4, inputs, False)]
