"""The rules that later versions of the format add for plain reductions."""

import json
from pathlib import Path

import numpy as np
import pytest

from tilereduce.model import Target
from tilereduce.planner import Reduction
from tilereduce.planner.emit import emit
from tilereduce.planner.replay import check, execute, measure
from tilereduce.planner.schedules import load_schedule, schedule_from_dict
from tilereduce.planner.support.errors import CheckError

from .samples import (
    changed,
    checked,
    compute,
    document,
    exchange,
    joint,
    priced,
    region,
    two_tiles,
    verdicts,
    version_2,
    version_3,
    vertex,
)

RELEASED = Path(__file__).parent / "released"


def test_a_released_file_would_break_the_strict_rules():
    with pytest.raises(CheckError, match=r"whole 8 bytes|word-aligned"):
        checked(version_2(json.loads((RELEASED / "odd_mean.json").read_text()), strict=True))


@pytest.mark.parametrize("name", ["odd_mean", "joint"])
def test_a_schedule_emits_itself(name):
    schedule = load_schedule(RELEASED / f"{name}.json")
    assert schedule.emit() == emit(schedule, "pseudo")
    with pytest.raises(ValueError, match="fortran"):
        schedule.emit("fortran")


def test_members_share_their_version():
    with pytest.raises(ValueError, match="member 1: its version"):
        checked(joint(two_tiles(), version_2(two_tiles())))


def one_pass(call, dtype="float", out=None, op="add", **target):
    buffers = {"in": dtype, "out": out or dtype}
    values = document(
        [32], [0], buffers, [compute(call)], [[0, "out", 0, 0, 1]], op=op, out_dtype=buffers["out"]
    )
    return schedule_from_dict(version_2(values, **target))


@pytest.mark.parametrize(
    ("kind", "types", "source", "destination"),
    [
        ("continuous", ("half", "half"), 4, 2),
        ("single", ("half", "half"), 4, 1),
        ("cast", ("half", "float"), 4, 2),
        ("cast", ("float", "half"), 2, 2),
        ("cast", ("half", "half"), 1, 1),
        ("binary", ("half", "half"), 4, 4),
        ("one output", ("half", "half"), 4, 2),
        ("two outputs", ("half", "half"), 4, 4),
    ],
)
def test_strict_alignment_in_elements(kind, types, source, destination):
    def legal(src, dst, strict):
        call = vertex(kind, ("in", src), ("out", dst), outputs=1, partials=2, other=["in", src])
        if "output" in kind:
            call = vertex("regions", regions=[region(("out", dst), 1 + ("two" in kind), ("in", src, 2))])
        try:
            return measure(one_pass(call, *types, strict=strict)).cycles > 0
        except CheckError:
            return False

    assert [at for at in (1, 2, 4) if legal(at, 0, True)] == [at for at in (1, 2, 4) if at % source == 0]
    assert [at for at in (1, 2, 4) if legal(0, at, True)] == [at for at in (1, 2, 4) if at % destination == 0]
    assert legal(1, 1, False)


def test_strict_regions_do_not_update_a_log_add():
    call = vertex("regions", op="log_add", regions=[region(("out", 0), 1, ("in", 0, 32))], update=True)
    assert measure(one_pass(call, op="log_add", strict=False)).cycles
    with pytest.raises(CheckError, match="cannot scale or update"):
        measure(one_pass(call, op="log_add", strict=True))


def merged(op, dtype):
    call = vertex("binary", ("in", 0), ("out", 0), op=op, other=["in", 8], outputs=8)
    values = document([2, 8], [0], {"in": dtype, "out": dtype}, [compute(call)], [[0, "out", 0, 0, 8]], op=op)
    return priced(version_2(values, strict=True))


@pytest.mark.parametrize(
    ("op", "dtype", "numpy", "worker"),
    [
        ("add", "float", np.add, 17),
        ("mul", "int", np.multiply, 61),
        ("max", "unsigned", np.maximum, 69),
        ("min", "half", np.minimum, 13),
        ("logical_or", "bool", np.logical_or, 15),
    ],
)
def test_merging_with_binary(op, dtype, numpy, worker):
    values = merged(op, dtype)
    assert checked(values)[0] == 11 + 6 * worker
    x = np.random.default_rng(0).integers(0, 2 if dtype == "bool" else 9, (2, 8))
    assert (execute(schedule_from_dict(values), x) == numpy(*x)).all()
    with pytest.raises(CheckError, match="lost, repeated"):
        checked(changed(values, {"steps.0.vertices.0.other": ["in", 0]}))
    with pytest.raises(CheckError, match="no such vertex"):
        checked(values | {"version": 1})
    with pytest.raises(CheckError, match="no such vertex"):
        checked(values, Target.from_dict({"tiles": 4, "rules_version": 1}))


def test_a_half_sum_by_binary_needs_half_partials():
    values = merged("add", "half")
    values["problem"] |= {"partials_type": "float", "out_dtype": "float"}
    values["steps"].append(compute(vertex("cast", ("out", 0), ("wide", 0), outputs=8)))
    with pytest.raises(CheckError, match="final value"):
        checked(changed(values, {"buffers.wide": "float", "output.0.1": "wide"}))


@pytest.mark.parametrize("version", [1, 2])
def test_no_constant_fits_the_checkers_data(version):
    """The sum of two elements as the first times a constant, for data that a fixed seed would give."""
    first, second = np.random.default_rng(0).uniform(1, 2, 2).tolist()
    call = vertex("continuous", ("in", 0), ("out", 0), outputs=1, partials=1, scale=(first + second) / first)
    values = document([2], [0], {"in": "float", "out": "float"}, [compute(call)], [[0, "out", 0, 0, 1]])
    with pytest.raises(CheckError, match="differs from NumPy's" if version == 1 else "the problem has none"):
        checked(values if version == 1 else version_2(values))


def test_a_calibrated_binary_starts_later():
    values = merged("add", "float")
    ours, theirs = verdicts(version_3(values, calibrated=True))
    assert ours == theirs
    assert ours[0] == values["cycles"] + 6 * (29 - 5)


@pytest.mark.parametrize(("dtype", "legal"), [("float", True), ("half", False), ("int", False)])
def test_a_calibrated_single_reads_only_float(dtype, legal):
    steps = [compute(vertex("single", ("in", 0), ("out", 0), partials=8))]
    values = document([8], [0], {"in": dtype, "out": dtype}, steps, [[0, "out", 0, 0, 1]])
    assert checked(priced(version_3(values)))
    ours, theirs = verdicts(version_3(values, calibrated=True))
    assert ours == theirs
    assert (ours is not None) == legal


def test_a_calibrated_slice_has_14_bits():
    def summed(length, calibrated):
        call = vertex("regions", regions=[region(("out", 0), 1, ("in", 0, 8), ("in", 8, length))])
        buffers = {"in": "float", "out": "float"}
        values = document([8 + length], [0], buffers, [compute(call)], [[0, "out", 0, 0, 1]])
        return priced(version_3(values, calibrated=calibrated))

    assert checked(summed(16_383, calibrated=True))
    assert checked(summed(16_384, calibrated=False))
    with pytest.raises(CheckError, match="a slice of 16384 elements is over its limit of 16383"):
        summed(16_384, calibrated=True)


def int_mean(summed_as):
    """The mean of 64 ints, with float partials. The tile sums them in the type `summed_as`."""
    buffers = {"in": "int", "cast": summed_as, "mean": summed_as, "out": "int"}
    steps = [
        vertex("cast", ("in", 0), ("cast", 0), outputs=64),
        vertex("continuous", ("cast", 0), ("mean", 0), outputs=1, partials=64, scale=1 / 64),
        vertex("cast", ("mean", 0), ("out", 0), outputs=1),
    ]
    if summed_as == "int":  # the sum is final, and is then scaled
        steps[1] = vertex("continuous", ("cast", 0), ("mean", 0), outputs=1, partials=64)
        steps[2] = vertex("continuous", ("mean", 0), ("out", 0), outputs=1, partials=1, scale=1 / 64)
    problem = {"partials_type": "float", "scale": 1 / 64}
    values = document([64], [0], buffers, list(map(compute, steps)), [[0, "out", 0, 0, 1]], **problem)
    return priced(version_3(values, calibrated=True))


def test_an_int_mean_with_float_partials_does_not_wrap():
    values = int_mean("float")
    assert verdicts(values) == (checked(values), checked(values))
    assert execute(schedule_from_dict(values), np.full(64, 2_000_000_000)) == 2_000_000_000
    assert verdicts(int_mean("int")) == (None, None)


def test_links_ports_and_latency():
    """One tile a chip. Tile 0 multicasts 400 bytes to 1, 3 and 5: a rung, then two rails."""
    sends = exchange(*[(0, "in", 0, tile, "out", 0, 100) for tile in (1, 3, 5)])
    values = document([100], [], {"in": "float", "out": "float"}, [sends], [[5, "out", 0, 0, 100]])
    links = {"tiles": 1, "chips": 6, "link_bytes_per_cycle": 0.5}
    measured = measure(schedule_from_dict(version_2(values, **links)))
    carried = {link: size for link, size in zip(measured.links, measured.link_bytes[0], strict=True) if size}
    assert carried == {(0, 1): 400, (1, 3): 400, (3, 5): 400}
    assert measured.cycles == 190 + 600 + 2 * 213 + 800
    assert measure(schedule_from_dict(version_2(values, **links, message_cycles=900.5))).cycles == 1216 + 901
    assert measure(schedule_from_dict(version_2(values, **links, topology="full"))).cycles == 190 + 600 + 800


WIDE = {"like": "strided", "ops": ["add"], "source_alignment": 16, "cycles": {"base": 20, "per_element": 0.3}}


def test_own_vertices_are_saved_checked_and_counted():
    call = vertex("wide", ("in", 0), ("out", 0), outputs=2, partials=16, stride=2, like="strided")
    values = document([16, 2], [0], {"in": "float", "out": "float"}, [compute(call)], [[0, "out", 0, 0, 2]])
    values = version_2(values, vertices={"wide": WIDE}) | {"cycles": 11 + 6 * 30}
    schedule = schedule_from_dict(values)
    assert check(schedule).cycles == 191
    assert schedule.to_dict()["steps"] == values["steps"]
    assert schedule_from_dict(schedule.to_dict()).target == schedule.target
    other = {
        "a_first": {"like": "fill"},
        "wide": WIDE | {"cycles": lambda outputs, elements: outputs * elements},
    }
    assert check(schedule, Target(tiles=4, vertices=other)).cycles == 93 + 6 * 64
    with pytest.raises(CheckError, match=r"\(wide\).*no such vertex"):
        check(schedule, "mk2")
    with pytest.raises(CheckError, match="whole 16 bytes"):
        checked(changed(values, {"steps.0.vertices.0.src": ["in", 2]}))
    with pytest.raises(CheckError, match="over its limit of 8"):
        checked(changed(values, {"target.vertices.wide.max_count": 8}))


@pytest.mark.parametrize(("op", "scale"), [("max", 1.0), ("add", 1), ("log_add", 0.0), ("softmax", 1.0)])
def test_a_scale_that_changes_nothing_is_none(op, scale):
    assert Reduction(4, 0, op, "half", scale=scale) == Reduction(4, 0, op, "half")
    assert Reduction(4, 0, "log_add", "half", scale=1).scale == 1


@pytest.mark.parametrize("text", ["3 136x8", "3,136x8", "3,136;8", "8 3,136", "1 024", "3\u202f136"])
def test_a_shape_that_may_mark_thousands_is_ambiguous(text):
    with pytest.raises(ValueError, match="ambiguous"):
        Reduction(text, 0, dtype="float")


@pytest.mark.parametrize("text", ["64,512", "64 512", "64 x 512", "(64, 512,)", "64×512", "[64; 512]"])
def test_a_shape_with_one_kind_of_separator(text):
    assert Reduction(text, 0, dtype="float").shape == (64, 512)
