"""The builder's copies and moves, carried out on NumPy arrays in which each number names its column."""

import itertools
import random
from collections import defaultdict

import numpy as np
import pytest

from tilereduce.planner import Target
from tilereduce.planner.builder.aligning import assembled, paired
from tilereduce.planner.builder.builder import Builder
from tilereduce.planner.builder.exchanges import ExchangeLoad
from tilereduce.planner.builder.packing import packed
from tilereduce.planner.builder.placed import Placed
from tilereduce.planner.layout.ranges import Ranges
from tilereduce.vertices.dtypes import DType

TILES = 3
CASES = list(itertools.product([DType.HALF, DType.FLOAT], range(25)))


def random_runs(rng, columns, buffer):
    """Every column once, in runs on any tiles. They often cut through words, and may leave gaps."""
    cuts = sorted({0, columns, *(rng.randrange(columns) for _ in range(rng.randrange(5)))})
    used, rows = [0] * TILES, []
    for lo, hi in itertools.pairwise(cuts):
        tile = rng.randrange(TILES)
        at = used[tile] + rng.choice([0, 0, 1, 2])
        used[tile] = at + hi - lo
        rows.append((tile, lo, hi, at))
    tile, lo, hi, at = np.array(rows).T
    return Ranges.of(len(rows), tile=tile, lo=lo, hi=hi, at=at, buffer=buffer)


def elements(runs):
    """The tile, buffer, address and column of each element."""
    rows = zip(runs.tile, runs.buffer, runs.at, runs.lo, runs.hi, strict=True)
    return [(tile, buffer, at + n, lo + n) for tile, buffer, at, lo, hi in rows for n in range(hi - lo)]


def memory_after(builder, *inputs):
    """Runs the steps. A number starts as 1000 times its buffer plus its column."""
    memory, word = defaultdict(lambda: np.full(2000, -1)), 4 // builder.buffers[0].size
    for tile, buffer, at, column in itertools.chain(*map(elements, inputs)):
        memory[tile, buffer][at] = 1000 * buffer + column
    for step in packed(builder).steps:
        if isinstance(step, ExchangeLoad):
            for one in step.transfers():
                assert one["src_at"] % word == one["dst_at"] % word == one["count"] % word == 0
                sent = memory[one["src_tile"], one["src"]][one["src_at"] :][: one["count"]]
                memory[one["dst_tile"], one["dst"]][one["dst_at"] :][: one["count"]] = sent
            continue
        calls, writers = step.calls, {}
        for n in range(len(calls)):
            tile, offsets = calls.tile[n], np.arange(calls.outputs[n])
            for nth in range(calls.repeat[n]):
                read = calls.src_at[n] + nth * calls.src_step[n] + offsets
                written = calls.dst_at[n] + nth * calls.dst_step[n] + offsets
                memory[tile, calls.dst[n]][written] = memory[tile, calls.src[n]][read]
                for place in written // word:  # no two workers may write one word
                    assert writers.setdefault((tile, calls.dst[n], place), calls.worker[n]) == calls.worker[n]
    return memory


def holds(memory, runs, source):
    return all(
        memory[tile, buffer][at] == 1000 * source + column for tile, buffer, at, column in elements(runs)
    )


@pytest.mark.parametrize(("dtype", "seed"), CASES)
def test_columns_are_assembled_at_exactly_their_places(dtype, seed):
    rng = random.Random(seed)
    columns = rng.choice([3, 16, 41, 300])
    runs, places = random_runs(rng, columns, 0), random_runs(rng, columns, 0)
    builder = Builder(Target(tiles=TILES), (dtype,))
    builder, found = assembled(builder, Placed.of_runs(dtype, runs), places, "assemble")
    assert elements(found.replace(buffer=0)) == elements(places)
    assert holds(memory_after(builder, runs), found, source=0)


@pytest.mark.parametrize(("dtype", "seed"), CASES)
def test_paired_values_have_the_same_runs_alike_within_a_grain(dtype, seed):
    rng = random.Random(seed)
    columns, grain = rng.choice([3, 16, 41, 300]), 8 // dtype.size
    given = [random_runs(rng, columns, buffer) for buffer in (0, 1)]
    builder = Builder(Target(tiles=TILES), (dtype, dtype))
    builder, one, other = paired(builder, *(Placed.of_runs(dtype, runs) for runs in given), grain)
    for name in ("tile", "lo", "hi"):
        assert getattr(one.runs, name).tolist() == getattr(other.runs, name).tolist()
    assert not ((one.runs.at - other.runs.at) % grain).any()
    assert sorted(column for *_, column in elements(one.runs)) == list(range(columns))
    memory = memory_after(builder, *given)
    assert holds(memory, one.runs, source=0)
    assert holds(memory, other.runs, source=1)
