import itertools
import math
import runpy

import pytest

from support import ROOT
from tilereduce.exchange import plain_exchange
from tilereduce.model import Target, balanced_reduction
from tilereduce.vertices import fill, multi_update_op, scaled_add

EXAMPLE = str(ROOT / "examples" / "embedding_update.py")


def cost(target, shape, splits):
    """The cycles, the temporary bytes and all the bytes of one way to split rows, columns and lookups."""
    rows, columns, lookups = (math.ceil(size / parts) for size, parts in zip(shape, splits, strict=True))
    received, block = 4 * lookups * (columns + 1), rows * columns
    hits = math.ceil(lookups * math.ceil(rows / 6) / shape[0])
    update = multi_update_op(
        "add", "float", region=columns, offsets=lookups, in_range=hits, scale_type="float"
    )
    cycles, temp = 190 + plain_exchange(received) + update.cycles, received
    stored = math.ceil(block / splits[2])
    if splits[2] > 1:
        cycles += 6 * fill("float", min(block, max(4, 2 * math.ceil(block / 12)))).cycles
        cycles += balanced_reduction(target, block, splits[2]).total + scaled_add("float", stored).cycles
        temp = 4 * block + max(received, 4 * stored * splits[2])
    return cycles, temp, temp + 4 * stored


def brute_force(target, shape, limit):
    """The cycles and temporary bytes of every split that fits."""
    fitting = {}
    for splits in itertools.product(*(range(1, min(size, target.tiles) + 1) for size in shape)):
        if math.prod(splits) <= target.tiles:
            cycles, temp, in_all = cost(target, shape, splits)
            if temp <= limit and in_all <= target.bytes_per_tile:
                fitting[splits] = cycles, temp
    return fitting


@pytest.mark.parametrize(
    ("tiles", "memory", "shape", "limit"),
    [
        (16, 638_976, (40, 12, 900), 100_000),
        (16, 638_976, (40, 12, 900), 4_800),
        (16, 638_976, (40, 12, 900), 1_000),
        (24, 638_976, (300, 7, 20), 10_000),
        (24, 638_976, (5, 3, 2_000), 10_000),
        (16, 5_000, (40, 12, 900), 100_000),
        (1, 638_976, (1, 1, 1), 8),
    ],
)
def test_agrees_with_brute_force(tiles, memory, shape, limit):
    target = Target(tiles=tiles, bytes_per_tile=memory)
    plan = runpy.run_path(EXAMPLE)["plan_update"](target, *shape, limit)
    fitting = brute_force(target, shape, limit)
    assert (plan is None) == (not fitting)
    if plan:
        splits = tuple(plan.splits[name] for name in ("rows", "columns", "lookups"))
        assert (sum(plan.cycles.values()), plan.temp_bytes) == fitting[splits]
        assert fitting[splits][0] == min(fitting.values())[0]


def test_runs_as_a_script(capsys):
    runpy.run_path(EXAMPLE, run_name="__main__")
    printed = capsys.readouterr().out
    assert printed.count("model cycles") == 2
    assert printed.count("no plan") == 1
