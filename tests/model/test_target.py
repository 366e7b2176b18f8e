import subprocess
import sys

import numpy as np
import pytest

import tilereduce.model
from tilereduce.model import Target
from tilereduce.vertices import Tile


@pytest.mark.parametrize(
    ("name", "figures"),
    [("mk1", (1216, 262144, 1.6e9)), ("MK2", (1472, 638976, 1.33e9)), ("bow", (1472, 638976, 1.85e9))],
)
def test_presets(name, figures):
    target = Target.preset(name)
    assert (target.tiles, target.bytes_per_tile, target.clock_hz) == figures
    assert (target.workers, target.exchange_bytes_per_cycle, target.sync_cycles) == (6, 4, 190)


def test_overrides_reach_the_tile_and_the_clock():
    target = Target.preset("bow", workers=np.int64(4), data_path_bits=128, interleaved=1, clock_hz=2e9)
    assert target.tile == Tile(4, 128, True)
    assert type(target.workers) is int
    assert target.microseconds(3000) == pytest.approx(1.5)


def test_round_trip_through_a_dict():
    target = Target.preset("mk1", tiles=8, exchange_bytes_per_cycle=2.5)
    assert Target.from_dict(target.to_dict()) == target
    assert Target.from_dict({"preset": "mk1", "tiles": 8, "exchange_bytes_per_cycle": 2.5}) == target
    assert len({target, target.replace(), target.replace(tiles=9)}) == 2


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("tiles", 0),
        ("tiles", 2.5),
        ("tiles", 1 << 20),
        ("workers", True),
        ("sync_cycles", -1),
        ("data_path_bits", 96),
        ("exchange_bytes_per_cycle", float("nan")),
        ("clock_hz", "fast"),
        ("interleaved", "no"),
        ("tile_count", 4),
    ],
)
def test_bad_fields_are_named(field, value):
    with pytest.raises(ValueError, match=field):
        Target.preset("mk2", **{field: value})


def test_unknown_preset_lists_the_known():
    with pytest.raises(ValueError, match=r"mk3.*mk1, mk2, bow"):
        Target.preset("mk3")


def test_the_plain_names_work_without_ortools():
    script = (
        "import sys\n"
        "from tilereduce.model import Target, balanced_reduction, best_balanced_chain\n"
        "balanced_reduction(Target(), 8, 4), best_balanced_chain(Target(), 8, 4, 2)\n"
        "sys.exit('ortools' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_every_export_loads():
    for name in tilereduce.model.__all__:
        assert getattr(tilereduce.model, name) is not None
        assert name in dir(tilereduce.model)
    assert not hasattr(tilereduce.model, "no_such_name")
