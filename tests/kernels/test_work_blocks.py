"""Sharing element-wise work among workers, against every way to cut it."""

from itertools import combinations_with_replacement, groupby, pairwise

import numpy as np
from hypothesis import given, settings, strategies as st

from tilereduce.planner.kernels.work_blocks import WorkBlocks, share

BLOCK = st.tuples(*(st.integers(lo, hi) for lo, hi in ((1, 3), (1, 3), (0, 20), (0, 10), (1, 12))))


def cycles_of(blocks, units):
    """Of a worker with these (block, row, column): a vertex for each broken row and run of whole rows."""
    cycles = 0
    for block, mine in groupby(units, lambda unit: unit[0]):
        _, columns, setup, per_row, per_unit = blocks[block]
        lengths = [len(list(row)) for _, row in groupby(mine, lambda unit: unit[1])]
        vertices = sum(length < columns for length in lengths) + (columns in lengths)
        cycles += vertices * setup + len(lengths) * per_row + sum(lengths) * per_unit
    return cycles


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(BLOCK, min_size=1, max_size=3), st.lists(st.integers(0, 60), min_size=1, max_size=4))
def test_no_cuts_in_order_give_a_quicker_pass(blocks, busy):
    units = [(n, *divmod(k, block[1])) for n, block in enumerate(blocks) for k in range(block[0] * block[1])]
    columns = np.array(blocks * 2).T  # the same work on two tiles
    work = WorkBlocks(np.repeat([0, 1], len(blocks)), *columns[:2], *columns[2:].astype(float))
    shares = [[[] for _ in busy] for _ in range(2)]
    for block, worker, lo, hi in zip(*share(work, np.array([busy, busy])), strict=True):
        tile, n = divmod(block, len(blocks))
        shares[tile][worker] += [(n, *divmod(k, blocks[n][1])) for k in range(lo, hi)]

    def slowest(parts):
        return max(before + cycles_of(blocks, part) for before, part in zip(busy, parts, strict=True))

    every = combinations_with_replacement(range(len(units) + 1), len(busy) - 1)
    best = min(slowest([units[lo:hi] for lo, hi in pairwise([0, *cuts, len(units)])]) for cuts in every)
    for parts in shares:
        assert [unit for part in parts for unit in part] == units
        assert slowest(parts) <= best + max(block[2] for block in blocks)  # a vertex's start may be wasted
