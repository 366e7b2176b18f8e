"""Trace files, read as Perfetto reads them and held against the replay of the schedule."""

import gzip
import json
from collections import defaultdict

import numpy as np
import pytest

from tilereduce.planner import Reduction, Target, plan
from tilereduce.planner.cli import main
from tilereduce.planner.replay import measure
from tilereduce.planner.reports import trace
from tilereduce.planner.reports.trace import save_trace


def tracks_of(found, path):
    """The slices of each thread, by its name."""
    save_trace(found, path)
    events = json.loads(path.read_bytes())["traceEvents"]
    names = {(e["pid"], e["tid"]): e["args"]["name"] for e in events if e["name"] == "thread_name"}
    tracks = defaultdict(list)
    for event in events:
        if event["ph"] != "M":
            assert event["ph"] == "X"
            tracks[names[event["pid"], event["tid"]]].append(event)
    return tracks


def depths(track, nanoseconds):
    """Each slice's depth. Fails if two overlap and neither holds the other."""
    open_ends, last, found = [], 0, []
    for event in track:
        begin = nanoseconds(event["ts"] * 1000)
        end = begin + nanoseconds(event["dur"] * 1000)
        while open_ends and open_ends[-1] <= begin:
            open_ends.pop()
        assert last <= begin <= end and all(end <= outer for outer in open_ends)
        found.append(len(open_ends))
        open_ends, last = [*open_ends, end], begin
    return found


def test_tile_tracks_match_the_replay(each_plan, port_cycles, tmp_path):
    tracks, counted = tracks_of(each_plan, tmp_path / "t.json"), measure(each_plan.schedule())
    target, moving = each_plan.target, port_cycles(counted)
    sync, expected = target.sync_cycles, defaultdict(list)
    for step, tile in np.argwhere(counted.tile_cycles).tolist():
        start, cycles = counted.start[step, tile], counted.tile_cycles[step, tile]
        sent, received, hops = counted.sent[step, tile], counted.received[step, tile], counted.hops[step]
        if not counted.is_exchange[step]:
            expected[tile].append(("compute", start, cycles, None, None))
        elif sent or received:
            expected[tile].append(("sync", start, sync, None, None))
            begin = start + sync + (hops > 0) * (target.link_cycles + target.hop_cycles * (hops - 1))
            expected[tile].append(("exchange", begin, moving[step, tile], sent, received))
    keys = "start_cycle", "cycles", "bytes_sent", "bytes_received"
    assert expected == {
        int(name.split()[1]): [(event["cat"], *map(event["args"].get, keys)) for event in track]
        for name, track in tracks.items()
        if name.startswith("tile")
    }
    carried = {
        f"link {a} to {b}": n[n > 0].tolist()
        for (a, b), n in zip(counted.links, counted.link_bytes.T, strict=True)
    }
    assert carried == {name: [event["args"]["bytes"] for event in tracks[name]] for name in carried}
    stages = [event["args"]["cycles"] for event in tracks["stages"] if event["cat"] == "stage"]
    assert sum(stages) == counted.cycles and len(stages) == len(each_plan.stages)


@pytest.mark.parametrize("clock_hz", [1.33e9, 1.85e9, 7e5])
@pytest.mark.parametrize("nanoseconds", [int, round])
def test_slices_nest_and_follow_the_clock(clock_hz, nanoseconds, tmp_path):
    target = Target(tiles=99, clock_hz=clock_hz)
    found = plan(Reduction((99, 900), 0, dtype="float"), target, "partials", strategy="binary-tree")
    for name, track in tracks_of(found, tmp_path / "t.json").items():
        nested = [
            {"plan": 0, "stage": 1, "pass": 3}.get(event["cat"], 2) * (name == "stages") for event in track
        ]
        assert depths(track, nanoseconds) == nested
        for event in track:
            assert abs(event["ts"] - event["args"]["start_cycle"] / clock_hz * 1e6) < 0.00051
            assert abs(event["dur"] - event["args"]["cycles"] / clock_hz * 1e6) < 0.00101


def test_times_survive_truncation():
    assert any(int(n / 1000 * 1000) != n for n in range(2000))
    assert all(int(trace._microseconds(n) * 1000) == n for n in range(50_000))


def test_a_long_trace_keeps_whole_tracks_of_the_slowest_tiles(plans, tmp_path, monkeypatch):
    found, path = plans("binary"), tmp_path / "t.json"
    whole = tracks_of(found, path)
    monkeypatch.setattr(trace, "MOST_TILE_SLICES", 300)
    some = tracks_of(found, path)
    assert all(track == whole[name] for name, track in some.items())
    del some["stages"]
    assert 250 < sum(map(len, some.values())) <= 300
    assert f"{len(some)} of 150 working tiles" in path.read_text()
    ends = {e["args"]["start_cycle"] + e["args"]["cycles"] for track in some.values() for e in track}
    assert ends >= set(np.cumsum([stage.cycles for stage in found.stages]))


def test_the_command_writes_the_same_trace_plain_and_gzipped(tmp_path):
    for name in ("t.json", "t.json.gz"):
        assert not main(
            ["plan", "--shape", "64,8", "--axes", "0", "--tiles", "4", "--trace", str(tmp_path / name)]
        )
    plain = (tmp_path / "t.json").read_bytes()
    assert gzip.decompress((tmp_path / "t.json.gz").read_bytes()) == plain
    assert json.loads(plain)["otherData"]["problem"] == "add of float 64x8 over axis 0, on 4 tiles"
