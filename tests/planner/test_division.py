"""The division of sweeps on one tile of each kind, against dividing every tile's work by itself."""

import numpy as np
import pytest

from tilereduce.planner import Target
from tilereduce.planner.builder.division import Division
from tilereduce.planner.builder.maps import quickest_vertex
from tilereduce.planner.builder.program import work_of
from tilereduce.planner.builder.sweeps import ElementStrips, Sweep
from tilereduce.vertices.dtypes import DType
from tilereduce.vertices.operations import Op
from tilereduce.vertices.specs import Kind

TARGET = Target(tiles=40)


def random_sweep(random, kind, count):
    length = random.choice([8, 200], count)
    strips = ElementStrips.of(
        count,
        tile=random.integers(0, TARGET.tiles, count),
        rows=random.choice([1, 6], count),
        length=length,
        src_step=random.choice([200, 208], count),
        dst_step=length,
        src_at=2000 * np.arange(count),
    )
    return Sweep(quickest_vertex(TARGET, kind, Op.ADD, DType.HALF, DType.HALF, 200), strips)


@pytest.mark.parametrize("count", [20, 50, 300])
def test_every_tile_gets_the_calls_that_it_would_get_alone(count):
    random = np.random.default_rng(count)
    sweeps = [random_sweep(random, kind, count) for kind in (Kind.BROADCAST, Kind.BINARY)]
    busy = np.zeros((TARGET.tiles, TARGET.workers), np.int64)
    busy[::3, 0] = 150
    division = Division(sweeps, busy)
    for sweep in sweeps:
        assert np.array_equal(division.work([sweep]), work_of(division.calls[sweep], TARGET))
    for tile in np.intersect1d(*(sweep.strips.tile for sweep in sweeps)):
        own = [Sweep(sweep.variant, sweep.strips[sweep.strips.tile == tile]) for sweep in sweeps]
        for calls, alone in zip(division.calls.values(), Division(own, busy).calls.values(), strict=True):
            assert np.array_equal(calls[calls.tile == tile].data, alone.data)
