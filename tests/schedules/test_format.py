"""Schedules as files."""

import contextlib
import dataclasses
import json
from random import Random

import numpy as np
import pytest

from support import shared_checker
from tilereduce.planner.replay import check
from tilereduce.planner.schedules import JointSchedule, Kind, Schedule, load_schedule, schedule_from_dict
from tilereduce.planner.support.errors import CheckError

from .samples import (
    JUNK,
    changed,
    checked,
    damaged,
    joint,
    priced,
    random_schedule,
    slots,
    two_tiles,
    version_3,
)


def test_dicts_round_trip():
    random = Random(0)
    for _ in range(40):
        values = version_3(random_schedule(random))
        assert Schedule.from_dict(values).to_dict() == values


@pytest.mark.parametrize("name", ["s.json", "s.json.gz"])
@pytest.mark.parametrize("kind", [Schedule, JointSchedule])
def test_files_round_trip(tmp_path, name, kind):
    single = version_3(two_tiles())
    values = single if kind is Schedule else priced(joint(single, single))
    kind.from_dict(values).save(tmp_path / name)
    assert kind.load(tmp_path / name).to_dict() == load_schedule(tmp_path / name).to_dict() == values
    with pytest.raises(ValueError, match=f"{name}: this is a {kind.__name__}"):
        (JointSchedule if kind is Schedule else Schedule).load(tmp_path / name)
    assert shared_checker().main([str(tmp_path / name)]) == 0


def test_unknown_keys_are_ignored_and_some_are_optional():
    values = version_3(two_tiles())
    values["buffers"] = dict(reversed(values["buffers"].items()))
    for holder, _ in list(slots(values)):
        if isinstance(holder, dict) and holder is not values["buffers"]:
            holder["note"] = ["anything"]
    del values["target"]["clock_hz"], values["problem"]["scale"], values["problem"]["update"]
    del values["problem"]["fast_math"]
    assert Schedule.from_dict(values).to_dict() == version_3(two_tiles())


def test_columns_that_a_vertex_does_not_have_mean_nothing():
    schedule = Schedule.from_dict(version_3(two_tiles()))
    unused = {
        Kind.REGIONS: "src src_at dst dst_at outputs partials stride outer outer_stride",
        Kind.CAST: "op partials stride outer outer_stride scale update",
    }
    for step in schedule.steps[0], schedule.steps[3]:
        for kind, columns in unused.items():
            for column in columns.split():
                step.vertices[column][step.vertices["kind"] == kind] = -77
    schedule = dataclasses.replace(schedule, cycles=np.int64(schedule.cycles))
    assert json.loads(json.dumps(schedule.to_dict())) == version_3(two_tiles())
    assert check(schedule).cycles == schedule.cycles


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": "tilereduce-plan"}, "format must be 'tilereduce-schedule'"),
        ({"version": 4}, "version 4"),
        ({"problem.op": "argmax"}, "problem: the result of argmax is int, not half"),
        ({"steps.2.vertices.1.vertex": "vector"}, "step 2, vertex 1 has no key 'other'"),
        ({"steps.2.vertices.1.vertex": "arg"}, "step 2, vertex 1 has no key 'index'"),
        ({"cycles": "many"}, "cycles must be a whole number"),
        ({"target": {}}, "target has no key 'tiles'"),
        ({"target.tiles": 0}, "target: tiles must be"),
        ({"problem.axes": [-2]}, "axes must be sorted and not negative"),
        ({"problem.op": "sum"}, "problem, op: unknown operation 'sum'"),
        ({"buffers": {}}, "buffers has no key 'in'"),
        ({"buffers.sum": "double"}, "buffers, 'sum': unknown type 'double'"),
        ({"input.1.0": [12]}, "input, tile 1, range 0 must be [lo, hi]"),
        ({"output.0.2": 0.5}, "output, entry 0, at must be a whole number"),
        ({"steps.1.kind": "sync"}, "step 1, kind: unknown kind of step 'sync'"),
        ({"steps.1.transfers.1.4": "bath"}, "step 1, transfer 1, dst: unknown buffer 'bath' (did you mean"),
        ({"steps.1.transfers.1.6": 10**30}, "step 1, transfer 1, count must be"),
        ({"steps.1.transfers.1.0": True}, "step 1, transfer 1, src_tile must be"),
        ({"steps.2.vertices.1.vertex": "stride"}, "step 2, vertex 1, vertex: unknown vertex 'stride'"),
        ({"steps.2.vertices.1.scale": 10**400}, "step 2, vertex 1, scale must be a finite number"),
        ({"steps.3.vertices.0.vertex": "single"}, "step 3, vertex 0 has no key 'op'"),
        (
            {"steps.0.vertices.1.regions.0.partials.1.2": None},
            "step 0, vertex 1, regions, region 0, partials, slice 1",
        ),
    ],
)
def test_a_malformed_file_says_where(changes, message):
    values = changed(two_tiles(), changes)
    for document, prefix in (values, ""), (joint(two_tiles(), values), "member 1: "):
        with pytest.raises(ValueError, match=f"^{prefix}") as caught:
            schedule_from_dict(document)
        assert message in str(caught.value)


def test_version_3_must_say_whether_its_target_is_calibrated():
    values = version_3(two_tiles())
    del values["target"]["calibrated"]
    with pytest.raises(ValueError, match="target has no key 'calibrated'"):
        schedule_from_dict(values)


def test_a_joint_schedule_has_members():
    with pytest.raises(ValueError, match="at least one member"):
        schedule_from_dict(joint())


def test_mistyped_values_never_raise_anything_else():
    random, messages = Random(1), []
    for _ in range(900):
        values = random.choice([version_3(two_tiles()), joint(two_tiles(), cycles=1227)])
        holder, key = random.choice(list(slots(values)))
        if random.random() < 0.2:
            del holder[key]
        else:
            holder[key] = random.choice(JUNK)
        try:
            checked(values)
        except (ValueError, CheckError) as error:
            messages.append(str(error))
    assert len(messages) > 800
    assert all(message and "\n" not in message for message in messages)


@pytest.mark.parametrize("name", ["s.json", "s.json.gz"])
def test_damaged_files_are_named(tmp_path, name):
    random, path, refused = Random(2), tmp_path / name, 0
    Schedule.from_dict(two_tiles()).save(path)
    whole = path.read_bytes()
    for _ in range(200):
        path.write_bytes(damaged(whole, random))
        with contextlib.suppress(CheckError):
            try:
                schedule = load_schedule(path)
            except ValueError as error:
                assert str(error).startswith(f"{path}: ") and "\n" not in str(error)
                refused += 1
            else:
                assert check(schedule).cycles == 1227
    assert refused > 150
