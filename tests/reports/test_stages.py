"""What the table of stages says of decisions, of exchanges and of the links between chips."""

import re
from dataclasses import replace

import pytest

from tilereduce.planner import Reduction, Target, plan
from tilereduce.planner.lowering.decisions import Decisions
from tilereduce.planner.lowering.lower import build
from tilereduce.planner.lowering.stage_decision import StageDecision
from tilereduce.planner.replay import measure
from tilereduce.planner.reports.links import links_section
from tilereduce.planner.reports.narration import stage_paragraphs
from tilereduce.planner.starts.fold import Fold
from tilereduce.planner.starts.halo import Halo
from tilereduce.planner.starts.in_place import InPlace


@pytest.mark.parametrize(
    ("fields", "term", "cause"),
    [
        ({"link_cycles": 0, "exchange_bytes_per_cycle": 0.25}, "ports", "busiest tile receives"),
        ({"link_cycles": 0, "message_cycles": 500}, "messages", "busiest tile sends or receives"),
        ({"link_cycles": 0, "link_bytes_per_cycle": 0.01}, "links", "since the link from chip"),
        ({"link_cycles": 5000}, "latency", "5,000 of latency over 1 link"),
    ],
)
def test_the_term_that_sets_an_exchanges_time_is_named(fields, term, cause):
    target = Target(tiles=4, chips=2, **fields)
    found = plan(Reduction((8, 8), 0, dtype="float"), target, "partials", "tile:0", "gather")
    assert found.to_dict()["stages"][0]["exchange_set_by"] == term
    assert ("exchange set by" in str(found)) == (term != "ports")
    assert cause in stage_paragraphs(found.summary)[0][1]


def test_the_links_loads_are_those_of_the_replay(plans):
    found = plans("four chips")
    counted, markup = measure(found.schedule()), links_section(found.summary.activity(), found.target).body
    cells = re.findall(r">chip (\d+) to chip (\d+)</div><[^>]*>([\d,]+) byte", markup)
    shown = {(int(a), int(b)): int(load.replace(",", "")) for a, b, load in cells}
    loads = zip(counted.links, counted.link_bytes.sum(axis=0).tolist(), strict=True)
    assert shown == {link: load for link, load in loads if load}
    assert any(shown.values()) and "on 4 chips of 6 tiles (ladder)" in str(found)


def test_decisions_stand_beside_their_stage_in_every_round():
    found = plan(Reduction((240, 6), 0, dtype="half"), Target(tiles=8), "grid:30,6", strategy="gather")
    chain = StageDecision(4, 6, 6, keep=2), StageDecision(8, 6, 6, keep=2, padded=True)
    decisions = Decisions(InPlace(lean=True), (chain,), rounds=2)
    found = replace(found, decisions=decisions, _program=build(found._program.problem, decisions))
    phrases = [
        [one.phrase for one in stage.techniques if one.phrase != "merge in pairs"] for stage in found.stages
    ]
    assert phrases == [["one pass"], *[["keep up to 2 rows"], ["pad rows"]] * 2]
    assert "(one pass" in found._repr_html_() and "decisions    2 rounds" in str(found)


@pytest.mark.parametrize(
    ("start", "stages", "phrase"),
    [
        (Fold(), [StageDecision(64, 3, 3)], "fold rows"),
        (Halo(), [], "halo"),
    ],
)
def test_a_start_is_named_in_the_first_stage(start, stages, phrase):
    reduction = Reduction((400, 3), 0 if stages else 1, dtype="float")
    found = plan(reduction, Target(tiles=7), strategy="gather")
    decisions = Decisions(start, (tuple(stages),) * bool(stages))
    found = replace(found, decisions=decisions, _program=build(found._program.problem, decisions))
    assert phrase in [one.phrase for one in found.stages[0].techniques]
    assert f"{phrase.capitalize()}: " in stage_paragraphs(found.summary)[0][1]


def test_pairs_and_own_vertices_are_named():
    found = plan(Reduction((8, 4096), 0, "logical_or", "bool"), Target(tiles=1))
    assert "reduce on each tile (merge in pairs" in found._repr_html_()
    target = Target(tiles=1, vertices={"wide": {"like": "strided", "cycles": {"base": 1}}})
    found = plan(Reduction((64, 16), 0, dtype="float"), target)
    assert "wide" in found.stages[0].vertices[0] and "(wide on " in stage_paragraphs(found.summary)[0][1]


def test_chips_that_share_nothing_say_so():
    found = plan(Reduction((4, 64), 1, dtype="float"), Target(tiles=2, chips=2), "grid:1,64")
    assert "Nothing crosses" in links_section(found.summary.activity(), found.target).finding
