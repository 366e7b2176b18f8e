"""A free layout is reported as text that asks for the same layout again."""

import json
from pathlib import Path

import numpy as np
import pytest

from tilereduce.planner import Reduction, plan, plan_batch
from tilereduce.planner.settings.requests import problem_of

NORM = {"formula": "layer_norm", "inputs": "x=8x96:half gain=96:half bias=96:half"}


@pytest.mark.parametrize(
    "settings",
    [
        {"shape": "4x33x10", "axes": 1, "dtype": "half"},
        {"shape": "3x768", "axes": 0, "out_layout": "linear"},
        {"shape": "900x3", "axes": 0, "use_tiles": "5-11", "out_layout": "tile:9"},
        {"shape": "64x40", "axes": 1, "tiles": 4, "chips": 2},
        {"shape": "5x90", "axes": 1, "op": "softmax"},
        NORM,
        NORM | {"layout": "gain=free", "grain_size": 96},
        {"formula": "sum(x) + sum(y) + sum(z)", "inputs": "x=500 y=70 z=90"},
    ],
)
def test_the_column_gives_the_same_layout_and_cycles(settings):
    settings = {"tiles": 12, "layout": "free"} | settings
    (row,) = plan_batch([settings]).rows
    record = row.to_record()
    free, again = plan(**vars(row.problem)), plan(**vars(plan_batch([record]).rows[0].problem))
    assert "free" not in record["layout"]
    assert (again.cycles, again.input_mapping) == (row.cycles, free.input_mapping)


def test_the_table_shows_the_layout_and_the_flag_takes_it(cli):
    Path("a.csv").write_text("shape,axes\n64x24,0\n")
    (row,) = json.loads(cli("batch a.csv --tiles 8 --layout free --json")[1])
    assert row["layout"] in cli("batch a.csv --tiles 8 --layout free")[1]
    again = cli("plan --shape 64,24 --axes 0 --dtype float --tiles 8 --json --layout", row["layout"])[1]
    assert json.loads(again)["cycles"] == row["cycles"]


def test_blocks_and_linear_tiles_lie_as_documented():
    reduction, x = Reduction((4, 3), 0, dtype="float"), np.arange(12, dtype=np.float32).reshape(4, 3)
    found = plan(reduction, {"tiles": 4}, "blocks:2,3:panel=2:tiles=3,1")
    held = [[n for lo, hi in ranges for n in range(lo, hi)] for ranges in found.input_mapping]
    assert held == [[], [6, 7, 9, 10, 8, 11], [], [0, 1, 3, 4, 2, 5]]
    assert found.run(x).tolist() == x.sum(0).tolist()
    spread = plan(Reduction(64, 0, dtype="float"), {"tiles": 4}, "linear:tiles=3,0")
    assert spread.input_mapping == [[[32, 64]], [], [], [[0, 32]]]


@pytest.mark.parametrize(
    ("layout", "cause"),
    [
        ("blocks:4", "inputs and outputs"),
        ("blocks:0,1", "inputs and outputs"),
        ("blocks:1,1", "needs 24 tiles"),
        ("blocks:8,3:panel=0", "panel"),
        ("blocks:8,3:turned=maybe", "true or false"),
        ("blocks:4,3:tiles=1,1", "a tile of its own"),
        ("blocks:8,0", "an output layout that names tiles"),
        ("blocks:2,0", "neither fewer rows"),
        ("linear:tiles=3-4", "the last tile is 3"),
    ],
)
def test_bad_layouts(layout, cause):
    with pytest.raises(ValueError, match=cause):
        plan(**vars(problem_of({"shape": "8x3", "axes": 0, "tiles": 4, "layout": layout})))
