"""A free layout on few tiles."""

from tilereduce.planner import Constraints, Reduction, Target, check, pareto_front


def test_blocks_that_need_more_tiles_than_may_work_are_passed_over():
    reduction = Reduction((2, 7, 8), 2, "add", "half", update=True)
    target = Target(tiles=3, chips=4, message_cycles=3)
    front = pareto_front(reduction, target, "free", constraints=Constraints(use_tiles=[1, 2, 4, 5, 7]))
    assert [check(one.schedule()).cycles for one in front] == [one.cycles for one in front] != []
