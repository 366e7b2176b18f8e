"""A repeated input cannot stand in for a scale."""

import math

import pytest

from tilereduce.planner.support.errors import CheckError

from .samples import checked, compute, document, exchange, priced, region, verdicts, version_3, vertex


def total(dst="part", **fields):
    return vertex("continuous", ("in", 0), (dst, 0), outputs=1, partials=8, **fields)


def reduced(*slices, **fields):
    return compute(vertex("regions", regions=[region(("out", 0), 1, *slices)], **fields))


ALL, PART = ("in", 0, 8), ("part", 0, 1)
DOUBLED = vertex("binary", ("part", 0), ("out", 0), other=["part", 0], outputs=1)
# The operation, the problem's scale, and steps that give the right value.
REPEATS = {
    "added to itself": ("add", 2, [compute(total()), compute(DOUBLED)]),
    "read twice": ("add", 2, [reduced(ALL, ALL)]),
    "updated twice": ("add", 2, [compute(total("out"), total("out", update=True))]),
    "sent twice": (
        "add",
        2,
        [
            compute(total()),
            exchange((0, "part", 0, 0, "both", 0, 1), (0, "part", 0, 0, "both", 1, 1)),
            reduced(("both", 0, 2)),
        ],
    ),
    "scaled twice": ("add", 0.5, [compute(total(scale=0.5)), reduced(PART, PART, scale=0.5)]),
    "cancelled": (
        "add",
        -1,
        [compute(total(scale=-1), total("both")), reduced(PART, PART, ("both", 0, 1))],
    ),
    "squares": ("square_add", 3, [reduced(ALL, ALL, ALL, op="square_add")]),
    "logarithms": ("log_add", math.log(2), [reduced(ALL, ALL, op="log_add")]),
    "hidden by a scale of 0": ("add", 0, [reduced(ALL, ALL, scale=0)]),
}


def schedule(op, scale, steps):
    buffers = dict.fromkeys(["in", "part", "both", "out"], "float")
    return document([8], [0], buffers, steps, [[0, "out", 0, 0, 1]], op=op, scale=scale)


@pytest.mark.parametrize("name", REPEATS)
def test_a_repeat_is_refused_though_the_value_is_right(name):
    values = priced(version_3(schedule(*REPEATS[name])))
    with pytest.raises(CheckError, match="result 0 in 'out' takes in an input more than once"):
        checked(values)
    assert verdicts(values) == (None, None)


def test_the_free_scales_of_version_1_cannot_undo_a_repeat():
    with pytest.raises(CheckError, match="more than once"):
        checked(priced(schedule("add", None, [reduced(ALL, ALL, scale=0.5)])))


def test_a_scale_of_0_may_leave_inputs_out():
    values = priced(version_3(schedule("add", 0, [reduced(("in", 0, 2), scale=0)])))
    assert checked(values)[0] == values["cycles"]
