"""A delivery's sums and places, against carrying out its transfers one by one."""

import numpy as np
import pytest

from tilereduce.planner import Target
from tilereduce.planner.builder.builder import Builder
from tilereduce.planner.builder.exchanges import Traffic
from tilereduce.planner.builder.moves import deliver
from tilereduce.planner.builder.placed import Placed
from tilereduce.planner.layout.ranges import Ranges
from tilereduce.planner.support.tables import offsets
from tilereduce.vertices.dtypes import DType

TARGET = Target(tiles=2, chips=4)
COLUMNS = 40


def random_runs(random, copies):
    """All columns so many times over. Neighbours in memory often share a word."""
    cuts = [np.union1d(random.integers(0, COLUMNS, 10), [0, COLUMNS]) for _ in range(copies)]
    lo, hi = np.concatenate([own[:-1] for own in cuts]), np.concatenate([own[1:] for own in cuts])
    tile = random.integers(0, TARGET.total_tiles, len(lo))
    return Ranges.of(
        len(lo), tile=tile, lo=lo, hi=hi, at=offsets(tile, hi - lo + random.integers(0, 2, len(lo)))
    )


def columns_by_place(runs):
    return {(tile, at + n): lo + n for tile, lo, hi, _, at in runs.data.T.tolist() for n in range(hi - lo)}


@pytest.mark.parametrize("dtype", [DType.BOOL, DType.HALF, DType.FLOAT])
@pytest.mark.parametrize("copies", [1, 2])
def test_a_delivery_counts_its_transfers_and_they_bring_what_is_wanted(dtype, copies):
    random = np.random.default_rng(copies)
    for _ in range(20):
        runs = random_runs(random, copies)
        wanted = random_runs(random, 3)[random.permutation(6) * 2].united()
        builder, arrived = deliver(Builder(TARGET, (dtype,)), Placed.of_runs(dtype, runs), wanted)
        (load,) = builder.steps
        for name, listed in vars(Traffic.listed(load.transfers(), TARGET, builder.buffers)).items():
            assert np.array_equal(getattr(load.traffic, name), listed)
        held = columns_by_place(runs)
        inboxes = {
            (one["dst_tile"], one["dst_at"] + n): held.get((one["src_tile"], one["src_at"] + n))
            for one in load.transfers()
            for n in range(one["count"])
        }
        assert columns_by_place(arrived).items() <= inboxes.items()
        assert len(arrived) == len(arrived.lo)
        assert np.array_equal(arrived.united().data, wanted.data)
