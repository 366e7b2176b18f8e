"""Work that the trials of one composite share, or never do."""

from unittest.mock import patch

import numpy as np
import pytest

from tilereduce.planner import Constraints, Reduction, Target, check, plan
from tilereduce.planner.builder import aligning
from tilereduce.planner.builder.exchanges import ExchangeLoad
from tilereduce.planner.composites import reductions, trials, whole_sets
from tilereduce.planner.composites.arrangements import ARRANGEMENTS
from tilereduce.planner.composites.gathering import counted
from tilereduce.planner.composites.placements import Placement
from tilereduce.planner.composites.reducers import Searches
from tilereduce.planner.composites.tensors import as_runs
from tilereduce.planner.layout.posing import make_problem
from tilereduce.planner.lowering.unsuited import UnsuitedError


def test_an_arrangement_that_cannot_win_lists_no_transfers():
    few_columns = Reduction((512, 16), 0, "softmax", "half")
    with (
        patch.object(whole_sets, "_dealt_evenly", wraps=whole_sets._dealt_evenly) as outlined,
        patch.object(whole_sets, "_to_columns", wraps=whole_sets._to_columns) as listed,
    ):
        plan(few_columns, Target(tiles=64))
    assert outlined.called
    assert not listed.called


def test_a_reduction_is_not_lowered_again_after_its_search():
    with patch.object(reductions, "lowered", wraps=reductions.lowered) as lowered:
        found = plan(Reduction((1, 4096), 1, "softmax", "float"), Target(tiles=8, sync_cycles=0))
    assert found.decisions.reductions
    assert check(found.schedule()).cycles == found.cycles
    destinations = [call.args[0].destination.name for call in lowered.call_args_list]
    assert "consumers" not in destinations


def test_an_arrangement_that_loses_on_the_links_lists_no_transfers():
    slow_links = Target(tiles=16, chips=4, link_bytes_per_cycle=0.05)
    with (
        patch.object(whole_sets, "_dealt_evenly", wraps=whole_sets._dealt_evenly) as outlined,
        patch.object(whole_sets, "_to_columns", wraps=whole_sets._to_columns) as listed,
    ):
        plan(Reduction((4, 32, 16), 1, "softmax", "float"), slow_links)
    assert outlined.called
    assert not listed.called


@pytest.mark.parametrize("name", ARRANGEMENTS)
@pytest.mark.parametrize(("shape", "axis"), [((7, 50), 1), ((37, 9), 1), ((3, 11, 21), 1), ((40, 16), 0)])
@pytest.mark.parametrize("dtype", ["half", "float"])
def test_the_least_traffic_of_an_arrangement_is_within_its_listed_traffic(name, shape, axis, dtype):
    target = Target(tiles=3, chips=4)
    problem = make_problem(Reduction(shape, axis, "softmax", dtype), target, "linear", None, Constraints())
    placement = Placement(problem, None, ARRANGEMENTS[name])
    try:
        (moves,) = placement.moves.values()
    except UnsuitedError:
        assert axis < len(shape) - 1
        return
    given, (builder, inputs) = placement.given[placement.lead], placement.start
    (listed,) = (task.traffic for task in builder.tasks if isinstance(task, ExchangeLoad))
    least = moves.least_traffic(given, target)
    assert least.received.any()
    for load in ("sent", "received", "links", "hops"):
        assert np.all(getattr(least, load) <= getattr(listed, load))
    before, after = (as_runs(x).renumbered(()).runs for x in (given, inputs[placement.lead]))
    away = before.without(after)
    assert moves.leaving(given, 12).tolist() == np.bincount(away.tile, away.size, 12).tolist()


def test_halves_that_would_arrive_one_by_one_travel_as_floats():
    with patch.object(aligning, "copied", wraps=aligning.copied) as copied:
        found = plan(Reduction((600, 101), 0, "softmax", "half"), Target(tiles=128))
    assert check(found.schedule()).cycles == found.cycles
    assert max(np.bincount(call.args[1].tile).max() for call in copied.call_args_list) < 101


def test_columns_of_odd_width_that_lose_by_their_copies_list_no_transfers():
    with (
        patch.object(whole_sets, "_dealt_evenly", wraps=whole_sets._dealt_evenly) as outlined,
        patch.object(whole_sets, "_to_columns", wraps=whole_sets._to_columns) as listed,
    ):
        plan(Reduction((150, 333), 0, "layer_norm", "half"), Target(tiles=160))
    assert outlined.called
    assert not listed.called


def test_a_chip_that_has_as_much_of_every_set_writes_one_count_for_each_run():
    target = Target(tiles=5, chips=2)
    problem = make_problem(Reduction((32, 45), 0, "variance", "float"), target, "linear", None, Constraints())
    placement = Placement(problem, None)
    x = placement.given[placement.lead]
    builder, counts = counted(placement.start[0], x, team=target.tiles)
    assert len(counts.runs) == len(x.holders)
    assert set(builder.tasks[-1].strips.constant.view(np.float64)) == {16}


def test_a_recipe_with_too_many_exchanges_gets_no_tuning_that_keeps_them():
    with patch.object(trials, "compose", wraps=trials.compose) as composed:
        found = plan(
            Reduction((6, 200), 1, "softmax", "float"),
            Target(tiles=16),
            constraints=Constraints(max_stages=1),
        )
    decisions = [call.args[1] for call in composed.call_args_list]
    tuned = {one.method for one in decisions if one.choices.constant_vectors}
    assert found.decisions.method in tuned
    assert "two-rounds" in {one.method for one in decisions} - tuned


def test_a_sum_that_cannot_be_finished_twice_is_not_searched_again():
    with (
        patch.object(reductions, "finished_twice", wraps=reductions.finished_twice) as twice,
        patch.object(Searches, "result", autospec=True, side_effect=Searches.result) as searched,
    ):
        plan(Reduction((89, 384), 1, "layer_norm", "half"), Target(tiles=16))
    assert twice.called
    assert not any(call.kwargs["exactly"] for call in searched.call_args_list)
