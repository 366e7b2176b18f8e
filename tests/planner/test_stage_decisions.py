"""A stage's site and ending: what can be written down, and what old plan files become."""

import json

import pytest

from problems import Problem, verify
from tilereduce.planner import Reduction, Target, load_plan
from tilereduce.planner.lowering.stage_decision import Ending, Site

PROBLEM = Problem(
    Reduction((8, 64), 0, "add", "float"), Target(tiles=4, chips=2, topology="ring"), "partials", "replicated"
)
FIRST = {"factor": 4, "width": 64}
LAST = {"factor": 2, "width": 16}


@pytest.fixture(scope="module")
def document(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "plan.json"
    PROBLEM.plan().save(path)
    return json.loads(path.read_text())


@pytest.fixture
def opened(document, tmp_path):
    def load(*chain, version=3):
        changes = {"version": version, "decisions": {"chains": [list(chain)]}}
        if version < 3:
            changes["target"] = {"tiles": 4, "chips": 2, "topology": "ring"}
        (tmp_path / "plan.json").write_text(json.dumps(document | changes))
        return load_plan(tmp_path / "plan.json")

    return load


@pytest.mark.parametrize(
    ("last", "words"),
    [
        ({}, "gather partials across chips, finish"),
        ({"ending": "direct"}, "gather partials across chips, finish in place"),
        ({"ending": "near"}, "gather partials across chips, finish where wanted"),
        ({"ending": "own_row"}, "gather the others' partials across chips, finish"),
        ({"ending": "direct_own_row"}, "gather the others' partials across chips, finish in place"),
        ({"site": "per_chip"}, "gather partials across chips, finish on each chip"),
        ({"site": "ring"}, "gather partials across chips, finish"),
        ({"spread": 1}, "gather partials across chips, finish"),
    ],
)
def test_each_choice_is_legal_shown_and_saved(opened, tmp_path, last, words):
    found = opened(FIRST | {"site": "on_chip"}, LAST | last)
    verify(found, PROBLEM)
    assert [stage.action for stage in found.stages if stage.exchange][1] == words
    found.save(tmp_path / "again.json")
    saved = json.loads((tmp_path / "again.json").read_text())["decisions"]["chains"][0][1]
    assert saved.items() >= last.items()
    assert load_plan(tmp_path / "again.json").decisions == found.decisions


@pytest.mark.parametrize(
    ("first", "last", "message"),
    [
        *(({"ending": name}, {}, f"only the last stage .* {name}") for name in ("direct", "near", "own_row")),
        *(({"site": name}, {}, f"only the last stage .* {name}") for name in ("ring", "per_chip")),
        ({}, {"site": "ring", "ending": "own_row"}, "ring cannot have the ending own_row"),
        ({}, {"site": "on_chip", "spread": 1}, "on_chip cannot have a spread"),
        ({}, {"site": "on_chip", "ending": "direct"}, "direct decides the chips"),
        ({}, {"spread": 1, "ending": "direct"}, "direct decides the chips"),
        ({}, {"panel": 1, "ending": "own_row"}, "needs whole rows"),
        ({}, {"ending": "diretc"}, "ending.*diretc"),
        ({}, {"site": ["ring"]}, "site"),
        ({}, {"direct": True}, "direct"),
    ],
)
def test_a_contradiction_is_refused(opened, first, last, message):
    with pytest.raises(ValueError, match=message):
        opened(FIRST | first, LAST | last)


@pytest.mark.parametrize(
    ("flags", "site", "ending"),
    [
        ("", Site.ACROSS, Ending.ANYWHERE),
        ("near", Site.ACROSS, Ending.NEAR),
        ("own_row", Site.ACROSS, Ending.OWN_ROW),
        ("direct on_chip", Site.ACROSS, Ending.DIRECT),
        ("direct own_row near", Site.ACROSS, Ending.DIRECT_OWN_ROW),
        ("per_chip", Site.PER_CHIP, Ending.ANYWHERE),
        ("ring own_row", Site.RING, Ending.ANYWHERE),
    ],
)
def test_the_flags_of_an_old_file_become_choices(opened, flags, site, ending):
    ignored_early = {"on_chip": True, "own_row": True, "direct": True}
    found = opened(FIRST | ignored_early, LAST | dict.fromkeys(flags.split(), True), version=2)
    choices = [(stage.site, stage.ending) for stage in found.decisions.chains[0]]
    assert choices == [(Site.ON_CHIP, Ending.ANYWHERE), (site, ending)]
    first = next(stage for stage in found.stages if stage.exchange)
    assert "no sends to oneself" not in [technique.phrase for technique in first.techniques]


def test_an_old_flag_that_is_no_truth_value_is_refused(opened):
    with pytest.raises(ValueError, match="near must be true or false"):
        opened(FIRST, LAST | {"near": "yes"}, version=2)
