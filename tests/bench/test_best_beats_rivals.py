"""`best` never loses to a textbook collective."""

import pytest

from support import ROOT
from tilereduce.planner import bench

RIVALS = [f"{ROOT}/examples/rivals/textbook.py:{name}" for name in ("ring", "halving_doubling", "all_pairs")]
SIZES = [  # partials, outputs, type, tiles
    (2, 16384, "float", 2),
    (3, 1001, "half", 3),
    (8, 4096, "float", 8),
    (8, 32768, "float", 8),
    (4, 16384, "float", 64),
    (64, 64, "float", 1472),
]


@pytest.mark.parametrize("out_layout", ["tile:0", "free", "linear", "replicated"])
def test_reduce_and_reduce_scatter_and_all_reduce(out_layout):
    rows = [
        {
            "name": f"{dtype}-{depth}x{outputs}-on-{tiles}",
            "shape": (depth, outputs),
            "axes": 0,
            "dtype": dtype,
        }
        | {"tiles": tiles, "layout": "partials", "out_layout": out_layout}
        for depth, outputs, dtype, tiles in SIZES
    ]
    for result in bench(rows, RIVALS).problems:
        cycles = [attempt.cycles for attempt in result.attempts.values()]
        assert None not in cycles, result
        assert cycles[0] == min(cycles), result.problem.name
