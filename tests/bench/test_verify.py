"""A schedule counts only if it solves the problem that was asked."""

from dataclasses import replace

import numpy as np
import pytest

from tilereduce.planner import BenchProblem, CheckError, Reduction, Schedule, Target, check, plan

MAPPING = [[[0, 16], [32, 48]], [[16, 32]], [], [[48, 96]]]
ASKED = BenchProblem("p", "f", Reduction((12, 8), 0, dtype="float"), Target(tiles=4), MAPPING, "tile:2")


def solved(problem, **changes):
    problem = replace(problem, **changes)
    return plan(problem.reduction, problem.target, problem.layout, problem.out_layout).schedule()


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"target": Target(tiles=4, sync_cycles=0)}, "target has sync_cycles 0, not 190"),
        ({"target": Target(tiles=5)}, "target has tiles 5, not 4"),
        ({"target": Target(tiles=4, strict=not Target().strict)}, "target has strict"),
        ({"target": Target(tiles=4, calibrated=False)}, "calibrated False"),
        ({"reduction": Reduction((12, 8), 0, "max", "float")}, "problem has op max, not add"),
        ({"reduction": Reduction((12, 8), 0, dtype="float", partials_type="half")}, "partials_type half"),
        ({"layout": [[[32, 48], [0, 16]], *MAPPING[1:]]}, r"tile 0 has \[\[32, 48\], \[0, 16\]\], not"),
        ({"layout": [*MAPPING[:2], MAPPING[3]]}, r"tile 2 has \[\[48, 96\]\], not \[\]"),
        ({"layout": "free"}, "input mapping is another"),
        ({"out_layout": "tile:3"}, r"tile 2 lacks the results \[0, 8\]"),
        ({"out_layout": [[[7, 8]], [], [[0, 7]]]}, r"tile 2 lacks the results \[7, 8\]"),
    ],
)
def test_a_legal_schedule_of_another_problem_is_refused(changes, reason):
    schedule = solved(ASKED, **changes)
    check(schedule)
    with pytest.raises(CheckError, match=reason):
        ASKED.verify(schedule)


def test_the_schedule_is_replayed():
    honest = solved(ASKED)
    assert ASKED.verify(honest) == check(honest)
    with pytest.raises(CheckError, match="claims"):
        ASKED.verify(replace(honest, cycles=honest.cycles - 1))
    with pytest.raises(CheckError):
        ASKED.verify(replace(honest, steps=honest.steps[1:]))


def test_what_changes_nothing_is_allowed():
    document = solved(ASKED, out_layout=[[[0, 8]], [], [[0, 8]]]).to_dict()
    document["input"][3] = [[48, 50], [50, 96]]
    document["target"]["link_cycles"] += 1  # there is one chip
    assert ASKED.verify(Schedule.from_dict(document)).cycles == document["cycles"]


@pytest.mark.parametrize("out_layout", ["consumers", "replicated"])
def test_with_a_free_layout_the_result_follows_the_input_that_was_chosen(out_layout):
    free = replace(ASKED, layout="free", out_layout=out_layout)
    for layout in ("free", MAPPING, free.input_mapping):
        free.verify(solved(free, layout=layout))
    assert not free.wanted[3]
    with pytest.raises(CheckError, match="tile 3 lacks"):
        free.verify(solved(free, layout=MAPPING, out_layout=free.wanted))


def test_a_softmax_is_wanted_where_its_input_lay():
    softmax = Reduction((12, 8), 1, "softmax", "float")
    for out_layout in ("input", "consumers"):
        assert replace(ASKED, reduction=softmax, out_layout=out_layout).wanted == MAPPING
    everywhere = replace(ASKED, reduction=softmax, layout="grid:12,4", out_layout="replicated")
    assert everywhere.wanted == [[[0, 96]], [[0, 96]], [], []]


def test_the_mappings_are_in_the_order_of_the_flattened_tensors():
    reduction = Reduction((4, 2, 4), 1, dtype="float")
    problem = BenchProblem("p", "f", reduction, Target(tiles=9), "grid:2,1,2:order=2,1,0", "consumers")
    index, results = np.arange(32).reshape(4, 2, 4), np.arange(16).reshape(4, 4)

    def listed(mapping):
        return [[n for lo, hi in ranges for n in range(lo, hi)] for ranges in mapping]

    corners = [(slice(a, a + 2), b, slice(c, c + 2)) for a in (0, 2) for b in (0, 1) for c in (0, 2)]
    assert listed(problem.input_mapping) == [*(index[at].T.ravel().tolist() for at in corners), []]
    assert listed(problem.wanted) == [*(results[at[::2]].ravel().tolist() for at in corners), []]
    problem.verify(solved(problem))
    problem.verify(solved(problem, layout=problem.input_mapping, out_layout=problem.wanted))
