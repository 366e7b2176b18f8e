"""Buffers are named after their values, padding is marked, and one tile's program is its share of all."""

import functools
import json
import re

import numpy as np
import pytest

from tilereduce.planner import Constraints, Formula, Input, Reduction, Target, plan, plan_jointly
from tilereduce.planner.cli import main
from tilereduce.planner.emit import emit
from tilereduce.planner.schedules import load_schedule, schedule_from_dict

from .expansion import Listing, require_exact
from .samples import compute, exchange, gallery, legal, planned, vertex


@functools.cache
def softmax():
    usual = Constraints(method="two-rounds")
    return plan(Reduction((2, 90), 1, "softmax", "half"), Target(tiles=4), constraints=usual).schedule()


def test_names_survive_a_file(tmp_path):
    softmax().save(tmp_path / "s.json")
    text = emit(load_schedule(tmp_path / "s.json"))
    assert text == emit(softmax())
    assert {"maximum", "exponentials", "sum", "softmax"} <= set(Listing(text).buffers)
    assert "The step computes: exponentials = exp(shifted)" in text


def test_no_buffer_of_a_plan_is_left_with_a_number():
    for schedule in (softmax(), *planned()):
        assert not [name for name in Listing(emit(schedule)).buffers if re.fullmatch(r"(t|buffer)\d+", name)]


def test_a_poplar_program_names_its_variables():
    schedule = plan(Reduction((64, 8), 0, "max", "float"), Target(tiles=4)).schedule()
    assert '{"maximum", FLOAT}' in emit(schedule, "poplar")


def test_any_names_of_a_user_are_safe():
    names = ["tile", "src", "step", "T1", "input", "é", "in_x", "y_out", "padding", "count", "unary", "send"]
    lines = [f"{new} = abs({old})" for old, new in zip(["x", *names], names, strict=False)]
    formula = Formula("\n".join([*lines, "out = sum(send)"]), {"x": Input(24, "float")})
    schedule = plan(formula, Target(tiles=2)).schedule()
    text = emit(schedule)
    assert text.isascii()
    assert {"tile_", "src_", "step", "T1_", "input"} <= set(require_exact(text, schedule).buffers)


def test_labels_and_notes_from_a_file_stay_comments():
    values = softmax().to_dict()
    for label in values["buffer_labels"].values():
        label.update(name="step", holds="a\nraise SystemExit\r\0 \u2028«[1]»{tile}")
    values["steps"][0]["computes"] = "b\nraise SystemExit"
    schedule = schedule_from_dict(values)
    require_exact(emit(schedule), schedule)


@pytest.mark.parametrize(
    ("labels", "words"),
    [([], "labels must be an object"), ({"in": {"name": 1, "holds": ""}}, "labels, 'in', name must be text")],
)
def test_bad_labels_are_named(labels, words):
    with pytest.raises(ValueError, match=words):
        schedule_from_dict(json.loads(json.dumps(softmax().to_dict() | {"buffer_labels": labels})))


def test_padding_is_followed_through_sends_and_vertices():
    """Each tile has 3 halves, which travel as 4 and are summed as 4."""
    sends = exchange([0, "in", 0, 0, "both", 0, 4], [1, "in", 0, 0, "both", 4, 4])
    counts = {"outputs": 4, "partials": 2, "stride": 4}
    steps = [
        sends,
        compute(vertex("strided", op="add", src=["both", 0], dst=["sum", 0], **counts)),
        exchange([0, "sum", 0, 1, "copy", 0, 2], [0, "sum", 2, 1, "copy", 2, 2]),
    ]
    buffers = dict.fromkeys(["both", "sum", "copy"], "half")
    schedule = legal(
        Reduction((2, 3), 0, dtype="half"), buffers, [[[0, 3]], [[3, 6]]], steps, [[1, "copy", 0, 0, 3]]
    )
    assert re.findall(r"includes (\d+) element", emit(schedule)) == ["2", "1", "1"]
    marked = [line.strip() for line in emit(schedule, tile=1).splitlines() if line.endswith(" of padding")]
    assert marked == [
        "send(tile[1].input[0], tile[0].both[4], count=4)  # 1 of padding",
        "send(tile[0].sum[2], tile[1].copy[2], count=2)  # 1 of padding",
    ]


def test_an_identity_that_fills_holes_is_called_padding():
    found = plan(Reduction((31, 67), 0, "max", "half"), Target(tiles=16), strategy="two-stage")
    assert any("padding" in stage.carries for stage in found.stages)
    text = emit(found.schedule())
    assert re.search(r'\.fill\("max", dst=padding\[', text)
    assert re.search(r"The step carries: .*padding", text)
    assert "with padding" in text


def test_one_tiles_program_is_its_share_of_the_schedule():
    pair = [Reduction((12, 20), 0, dtype="float"), Reduction((7, 30), 1, "max", "half")]
    joint = plan_jointly(pair, Target(tiles=4)).schedule()
    for schedule in (softmax(), joint, gallery()[30], *planned()[:4]):
        for tile in {0, schedule.target.total_tiles - 1}:
            text = schedule.emit(tile=np.int64(tile))
            require_exact(text, schedule, tile)
            assert not re.search(r"^\s+for |T\d+\[", text, re.MULTILINE)


def test_a_tiles_buffers_have_their_own_sizes():
    layout = [[[0, 8]], [[8, 32]], []]
    schedule = plan(Reduction(32, 0, dtype="float"), Target(tiles=3), layout).schedule()
    declared = [Listing(schedule.emit(tile=tile)).buffers.get("input") for tile in range(3)]
    assert declared == [("float", 8), ("float", 24), None]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--tile", "4"], "there is no tile 4: the schedule's target has the tiles 0 to 3"),
        (["--tile", "-1"], "tile must be a whole number of at least 0, not -1"),
        (["--tile", "0", "--to", "poplar"], "one tile's is pseudocode"),
    ],
)
def test_a_bad_tile_is_bad_input(words, message, tmp_path, capsys):
    softmax().save(tmp_path / "s.json")
    assert main(["emit", str(tmp_path / "s.json"), *words]) == 2
    assert message in capsys.readouterr().err
