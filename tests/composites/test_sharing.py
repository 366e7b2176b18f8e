"""Work that the trials of one composite share, or never do."""

from unittest.mock import patch

from tilereduce.planner import Reduction, Target, check, plan
from tilereduce.planner.composites import reductions, whole_sets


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
