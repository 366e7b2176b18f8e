"""The tree of an output, against NumPy's view of the input and against the schedule's transfers."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from support import shared
from tilereduce.planner import STRATEGIES, Formula, Input, Reduction, Schedule, Target, load_schedule, plan
from tilereduce.planner.analysis import lineage, origins
from tilereduce.planner.analysis.lineage import traced
from tilereduce.planner.layout.ranges import Ranges
from tilereduce.planner.reports.trees import tree_section
from tilereduce.planner.schedules.steps import Exchange


def trace_output(schedule, output):
    """The tree of an output of a reduction's schedule."""
    entries = schedule.results[0].mapping
    results = Ranges.of(
        len(entries), **{name: entries[name] for name in ("tile", "buffer", "at", "lo", "hi")}
    )
    return traced(
        schedule.steps, schedule.problem, results, output, 1, whole_runs=schedule.problem.composite is None
    )


def holders(schedule):
    """For each output, the tile of each of its inputs."""
    problem = schedule.problem
    tiles = np.empty(problem.elements, int)
    for tile, lo, hi in schedule.input.tolist():
        tiles[lo:hi] = tile
    last = range(-len(problem.axes), 0)
    return np.moveaxis(tiles.reshape(problem.shape), problem.axes, last).reshape(-1, problem.depth)


def assert_true_to(schedule, tree):
    tiles, counts = np.unique(holders(schedule)[tree.output], return_counts=True)
    assert (tree.levels[0].tiles.tolist(), tree.levels[0].inputs.tolist()) == (
        tiles.tolist(),
        counts.tolist(),
    )
    exchanges = [step.transfers for step in schedule.steps if isinstance(step, Exchange)]
    for before, level in zip(tree.levels, tree.levels[1:], strict=False):
        links = zip(before.tiles[level.sources].tolist(), level.tiles[level.targets].tolist(), strict=True)
        assert {(a, b) for a, b in links if a != b} <= set(
            exchanges[level.stage - 1][["src_tile", "dst_tile"]].tolist()
        )
        assert set(level.sources) == set(range(len(before.tiles)))
        assert level.inputs.sum() == schedule.problem.depth
    ends = {tile for tile, _, _, lo, hi in schedule.output.tolist() if lo <= tree.output < hi}
    (root,) = tree.levels[-1].tiles
    assert root in ends and tree.copies == len(ends)


def test_the_tree_is_of_a_most_spread_output(each_plan):
    if not each_plan.reduction.elements:
        assert "no elements" in tree_section(each_plan.summary).finding
        return
    schedule, tree = each_plan.schedule(), each_plan.summary.tree()
    if not each_plan.method:
        assert_true_to(schedule, tree)
    assert len(tree.levels[0].tiles) == max(len(set(row)) for row in holders(schedule))


@settings(max_examples=30)
@given(
    shape=st.lists(st.integers(1, 23), min_size=3, max_size=3),
    axes=st.sets(st.integers(0, 2), min_size=1),
    kind=st.sampled_from([("add", "half"), ("max", "half"), ("mul", "float"), ("add", "int")]),
    out_layout=st.sampled_from(["free", "linear", "consumers", "tile:3"]),
    strategy=st.sampled_from(STRATEGIES),
    share=st.floats(0, 1, exclude_max=True),
)
def test_any_output_can_be_traced(shape, axes, kind, out_layout, strategy, share):
    reduction = Reduction(shape, axes, *kind)
    schedule = plan(reduction, Target(tiles=11), out_layout=out_layout, strategy=strategy).schedule()
    assert_true_to(schedule, trace_output(schedule, int(share * reduction.outputs)))


def test_a_binary_tree_halves(plans):
    levels = plans("binary").summary.tree().levels
    assert [len(level.tiles) for level in levels] == [150, 75, 38, 19, 10, 5, 3, 2, 1]
    assert [level.stage for level in levels] == list(range(9))
    assert levels[2].values.sum() == 75 and set(levels[2].values) == {1, 2}


def test_outer_loops_and_regions_are_followed():
    """Tile 0 sums 2 × 2 rows with one strided vertex, and a region joins that to the raw row of tile 1."""
    vertex = {"tile": 0, "worker": 0, "op": "add"}
    strided = {"vertex": "strided", "src": ["in", 0], "dst": ["part", 0], "outputs": 2, "partials": 2}
    region = {"dst": ["out", 0], "outputs": 2, "partials": [["part", 0, 2], ["got", 0, 2]]}
    schedule = Schedule.from_dict(
        {
            "format": "tilereduce-schedule",
            "version": 1,
            "target": Target(tiles=2).to_dict(),
            "problem": Reduction((5, 2), 0, dtype="float").to_dict(),
            "cycles": 0,
            "buffers": dict.fromkeys(["in", "part", "got", "out"], "float"),
            "input": [[[0, 8]], [[8, 10]]],
            "steps": [
                {
                    "kind": "compute",
                    "vertices": [vertex | strided | {"stride": 2, "outer": 2, "outer_stride": 4}],
                },
                {"kind": "exchange", "transfers": [[1, "in", 0, 0, "got", 0, 2]]},
                {"kind": "compute", "vertices": [vertex | {"vertex": "regions", "regions": [region]}]},
            ],
            "output": [[0, "out", 0, 0, 2]],
        }
    )
    first, last = trace_output(schedule, 1).levels
    assert (first.inputs.tolist(), last.values.tolist(), last.inputs.tolist()) == ([4, 1], [2], [5])


@pytest.mark.parametrize(
    "name",
    ["binary", "binary_fold", "even", "fold", "halo", "no_self_send", "phases", "pipelined", "two_chip_sum"],
)
def test_schedules_of_every_technique_are_followed(name):
    (path,) = shared("cases/schedules").glob(f"{name}.json*")
    schedule = load_schedule(path)
    for output in {0, schedule.problem.outputs // 2, schedule.problem.outputs - 1}:
        assert_true_to(schedule, trace_output(schedule, output))


@pytest.mark.parametrize("name", ["softmax", "layer_norm"])
def test_an_output_of_a_composite_comes_from_its_whole_row_once(name):
    schedule = load_schedule(shared(f"cases/schedules/{name}.json"))
    rows = holders(schedule)
    for output in range(0, schedule.problem.outputs, 5):
        first = trace_output(schedule, output).levels[0]
        tiles, counts = np.unique(rows[output // schedule.problem.depth], return_counts=True)
        assert (first.tiles.tolist(), first.values.tolist()) == (tiles.tolist(), counts.tolist())


def test_a_schedule_over_the_limit_is_not_built(plans, monkeypatch):
    found = replace(plans("binary"))  # a copy, which has no tree yet
    monkeypatch.setattr(origins, "MOST_ROWS", 100)
    monkeypatch.setattr(lineage, "_listed", lambda *_: pytest.fail("a step was listed"))
    section = tree_section(found.summary)
    assert "not drawn" in section.finding and "over the limit of 100" in section.finding and not section.body


def test_a_plan_without_an_exchange_is_not_traced(plans):
    summary = replace(plans("one tile").summary, tree=lambda: pytest.fail("the tree was traced"))
    assert "no value leaves its tile" in tree_section(summary).finding


def test_a_row_that_each_value_reads_is_followed_once(monkeypatch):
    """Each of 200 values that are sent depends on all 200 inputs of its row, through their mean."""
    formula = Formula("out = sum(x - mean(x, 1, keepdims=True))", {"x": Input((2, 200), "float")})
    found = plan(formula, Target(tiles=2), {"x": "grid:1,200"}, strategy="gather")
    monkeypatch.setattr(origins, "MOST_ROWS", 2000)
    assert found.summary.tree().levels[0].inputs.tolist() == [200, 200]
