"""Plan files: saved, edited, counted again, and damaged."""

import copy
import json
import random
from pathlib import Path

import numpy as np
import pytest

from problems import Problem, random_problem, verify
from tilereduce.planner import Constraints, Linear, NoPlanError, Reduction, Target, check, load_plan, plan
from tilereduce.planner.api.decision_records import decisions_from_json, decisions_to_json
from tilereduce.planner.api.plan_migration import migrated_decisions
from tilereduce.planner.starts.fold import Fold
from tilereduce.planner.starts.halo import Halo
from tilereduce.planner.starts.in_place import InPlace
from tilereduce.planner.starts.phases import Phases
from tilereduce.planner.starts.raw import Raw
from tilereduce.planner.starts.words import Words

VERSION_1 = """{
  "format": "tilereduce-plan",
  "version": 1,
  "strategy": "best",
  "cycles": 1191,
  "problem": {"shape": [64, 40], "axes": [0], "op": "add", "dtype": "float", "out_dtype": "float",
              "partials_type": "float", "scale": null, "update": false},
  "target": {"tiles": 16, "workers": 6, "bytes_per_tile": 638976, "exchange_bytes_per_cycle": 4,
             "sync_cycles": 190, "launch_cycles": 11, "message_bytes": 8, "data_path_bits": 64,
             "interleaved": false, "clock_hz": 1330000000},
  "layout": "linear",
  "out_layout": "free",
  "constraints": {"max_stages": 4},
  "decisions": {
    "start": {"keep": 1, "settle": "anywhere", "lean": false, "rotate": false, "combine": false,
              "widen": false},
    "chains": [[
      {"factor": 4, "width": 10, "panel": 10, "keep": 1, "padded": false, "direct": false},
      {"factor": 4, "width": 3, "panel": 1, "keep": 1, "padded": false, "direct": false}
    ]],
    "splits": [],
    "rounds": 1,
    "block": null
  }
}
"""
SUM, SIXTEEN = Reduction((64, 40), 0, "add", "float", fast_math=True), Target(tiles=16, launch_cycles=11)
FIRST_RULES = SIXTEEN.replace(
    strict=False,
    calibrated=False,
    vertices={name: {"enabled": False} for name in ("binary", "unary", "broadcast")},
)
ODD = [
    None,
    True,
    False,
    -1,
    0,
    1,
    2,
    3,
    7,
    64,
    256,
    10**6,
    2**43,
    2**63,
    10**400,
    0.5,
    1e300,
    "",
    "x",
    "free",
]
ODD += ["half", "max", "replicated", "partials", "grid:8,20", "\ud800", [], {}, [[]], [1], [None], {"a": 1}]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "plan.json"


@pytest.fixture
def edited(path):
    """Writes the version 1 file with some keys changed; an object's other keys stay."""

    def write(**changes):
        document = json.loads(VERSION_1)
        for key, value in changes.items():
            document[key] = document[key] | value if isinstance(value, dict) and key in document else value
        path.write_text(json.dumps(document))
        return path

    return write


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_version_1_opens(path, encoding):
    path.write_text(VERSION_1, encoding, newline="\r\n")
    found = load_plan(path)
    assert found.target == FIRST_RULES
    verify(found, Problem(SUM, FIRST_RULES))
    assert [(s.reduction_factor, s.outputs_per_tile) for s in found.stages if s.exchange] == [(4, 10), (4, 3)]
    x = np.arange(2560, dtype=np.float32).reshape(64, 40)
    assert np.array_equal(found.run(x), x.sum(0))


SAVED = [
    line
    for version in (1, 2)
    for line in (Path(__file__).parent / f"plans_version_{version}.jsonl").read_text().splitlines()
]


@pytest.mark.parametrize("text", SAVED, ids=range(len(SAVED)))
def test_plans_that_earlier_releases_saved_open_and_are_hardly_dearer(path, text):
    path.write_text(text)
    found = load_plan(path)
    assert check(found.schedule()).cycles == found.cycles <= 1.02 * json.loads(text)["cycles"]
    assert (found.target.calibrated, found.reduction.fast_math) == (False, True)


@pytest.mark.parametrize("seed", range(15))
def test_a_saved_plan_comes_back_the_same(path, seed):
    found = random_problem(random.Random(seed), most=1500).plan()
    found.save(path)
    text, again = path.read_text(), load_plan(path)
    assert again.schedule().to_dict() == found.schedule().to_dict()
    again.save(path)
    assert path.read_text() == text


def test_a_large_plan_makes_a_small_file(path):
    found = plan(Reduction((301, 4099), 0, "add", "float"), layout=Linear(grain_size=4))
    found.save(path)
    assert path.stat().st_size < 3000
    assert (load_plan(path).cycles, load_plan(path).layout) == (found.cycles, "linear:grain_size=4")


def test_another_target_changes_the_count_and_not_the_decisions(edited):
    own, slow = load_plan(edited()), load_plan(edited(), sync_cycles=290)
    assert (slow.cycles, slow.decisions) == (own.cycles + 200, own.decisions)
    verify(
        load_plan(edited(), "mk1", tiles=8),
        Problem(SUM, Target.preset("mk1", tiles=8)),
    )


def test_stages_can_be_written_by_hand(edited):
    stages = [{"factor": 2, "width": 20}, {"factor": 2, "width": 8}, {"factor": 4, "width": 4}]
    found = load_plan(edited(cycles=1, remarks="by hand", decisions={"chains": [stages]}))
    verify(found, Problem(SUM, FIRST_RULES))
    assert [stage.reduction_factor for stage in found.stages if stage.exchange] == [2, 2, 4]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"constraints": {"max_stages": 1}}, "2 exchanges, over max_stages 1"),
        ({"target": {"bytes_per_tile": 700}}, "temporary bytes"),
        ({"target": {"bytes_per_tile": 100}}, "the input needs 10,240 bytes"),
    ],
)
def test_a_plan_that_no_longer_fits_is_no_plan(edited, changes, message):
    with pytest.raises(NoPlanError, match=message):
        load_plan(edited(**changes))


def test_a_misspelt_key_does_not_drop_the_constraints(path):
    path.write_text(VERSION_1.replace("constraints", "constraint"))
    with pytest.raises(ValueError, match="did you mean 'constraints'"):
        load_plan(path)


def huge(shape, *stages, **decisions):
    chain = [{"factor": factor, "width": width} for factor, width in stages]
    return {
        "problem": {"shape": shape},
        "target": {"tiles": 1472},
        "decisions": {"chains": [chain], **decisions},
    }


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": "tilereduce-schedule"}, "not a plan file"),
        ({"version": 4}, "version 4 is unknown"),
        ({"version": True}, "version True is unknown"),
        ({"layout": "grid:0,1"}, "at least 1"),
        ({"strategy": ["best"]}, "strategy must be a name"),
        ({"target": {"tile": 4}}, "did you mean 'tiles'"),
        ({"decisions": {"round": 2}}, "did you mean 'rounds'"),
        ({"decisions": {"rounds": 0}}, "decisions.rounds: expected `int` >= 1"),
        ({"decisions": {"start": {"lean": 1}}}, "decisions.start.lean: expected `bool`, got `int`"),
        ({"decisions": {"chains": [[{"factor": 4, "width": 4, "paded": True}]]}}, "did you mean 'padded'"),
        ({"version": 3, "decisions": {"start": {"kind": "hallo"}, "chains": []}}, "did you mean 'halo'"),
        ({"decisions": {"chains": []}}, "no stage for them"),
        (
            {"decisions": {"chains": [[{"width": 4}]]}},
            r"decisions.chains\[0\]\[0\]: object missing required field `factor`",
        ),
        ({"decisions": {"chains": [[{"factor": 4, "width": 4}]] * 2}}, "chains has 2 lists"),
        ({"decisions": {"splits": list(range(1, 10_000))}}, "groups are over the limit"),
        ({"decisions": {"rounds": 257}}, "rounds are over the limit"),
        (huge([1472, 100_000], (1472, 1)), "stage 1 has about .* transfers"),
        (huge([4, 20_000_000], (4, 1)), "stage 1 has about .* tasks"),
        (huge([4, 20_000_000], (2, 30_000), (2, 1)), "stage 2 has about .* tasks"),
        (huge([20_000_000, 4], (1, 4), (4, 4), start={"keep": 0}), "stage 1 has about .* tasks"),
        (huge([1472, 100_000], (1472, 1), rounds=256), "too many transfers"),
        (huge([64, 4096], *[(1, 64)] * 64, rounds=256), "16,384 exchanges are over the limit"),
    ],
)
def test_a_bad_edit_names_the_cause(edited, changes, message):
    with pytest.raises(ValueError, match=rf"plan\.json: .*{message}"):
        load_plan(edited(**changes))


@pytest.mark.parametrize(("key", "elements"), [("layout", 2560), ("out_layout", 40)])
def test_a_plan_file_opens_no_other_file(edited, tmp_path, key, elements):
    mapping = tmp_path / "mapping.json"
    mapping.write_text(json.dumps([[[0, elements]]]))
    with pytest.raises(ValueError, match=f"{key} must be a layout's name or the lists"):
        load_plan(edited(**{key: str(mapping)}))
    found = plan(SUM, SIXTEEN, **{key: mapping})
    found.save(tmp_path / "saved.json")
    mapping.unlink()
    assert load_plan(tmp_path / "saved.json").cycles == found.cycles


def places(value):
    """Every (container, key) in a JSON value."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def damaged(rng, document):
    """The bytes of `document` after one slip of the hand or of the disk."""
    document, data = copy.deepcopy(document), json.dumps(document).encode()
    kind, at = rng.random(), rng.randrange(len(data))
    if kind < 0.1:
        return data[: rng.choice([0, at])]
    if kind < 0.2:
        return data[:at] + rng.choice([b"", b"9", b",", b"\xff", b"]", b"-"]) + data[at + 1 :]
    part = document["decisions"] if isinstance(document, dict) and kind < 0.6 else document
    container, key = rng.choice(list(places(part)))
    if rng.random() < 0.15:
        del container[key]
    else:
        alike = [value for value in ODD if type(value) is type(container[key])]
        container[key] = rng.choice(alike if rng.random() < 0.6 else ODD)
    return json.dumps(document).encode()


def fuzz(path, document, read, times, seed=0):
    """Each damaged file must give a legal plan, or one line that says what is wrong."""
    rng, opened, messages = random.Random(seed), 0, []
    for _ in range(times):
        path.write_bytes(damaged(rng, document))
        try:
            found = read(path)
        except (ValueError, NoPlanError) as error:
            messages.append(str(error))
        else:
            opened += 1
            assert check(found.schedule()).cycles == found.cycles
            str(found).encode()
    assert all(text.startswith((str(path), "the saved plan")) and "\n" not in text for text in messages)
    assert opened
    assert len(set(messages)) > 10


@pytest.mark.parametrize(
    "problem",
    [
        Problem(SUM, SIXTEEN),
        Problem(Reduction((9, 50, 3), 1, "mean", "half", update=True), SIXTEEN, "grid:9,7,3", "consumers"),
        Problem(Reduction((4000, 5), 0, "max", "int"), SIXTEEN, "free", [[[0, 3]], [[2, 5]]]),
    ],
    ids=["linear", "grid", "free"],
)
def test_damaged_plan_files(path, problem):
    problem.plan(constraints=Constraints(max_stages=3, use_tiles="0-11")).save(path)
    fuzz(path, json.loads(path.read_text()), load_plan, 100)


@pytest.mark.parametrize(("key", "shape"), [("layout", (8, 8)), ("out_layout", (2, 64))])
def test_damaged_mapping_files(path, key, shape):
    reduction, mapping = (
        Reduction(shape, 0, "add", "half"),
        [[[7, 64]], [], [[0, 2], [3, 7]], [[2, 3], [1, 1]]],
    )
    fuzz(path, mapping, lambda path: plan(reduction, Target(tiles=4), **{key: path}), 100)


@pytest.mark.parametrize(
    "data",
    [b"", b" \n", b"null", b"[" * 100_000, b"1" * 5000, b"NaN", b"\x1f\x8b\x08", b"\xff"],
    ids=lambda data: repr(data[:4]),
)
def test_files_that_are_no_json_of_ours(path, data):
    path.write_bytes(data)
    for read in (load_plan, lambda path: plan(SUM, SIXTEEN, path), lambda path: plan(SUM, path)):
        with pytest.raises(ValueError, match=r"plan\.json: \w"):
            read(path)


@pytest.mark.parametrize(
    "start",
    [
        {"halo": {}, "fold": True, "even": True},
        {"halo": {}, "phases": {"factor": 2, "width": 2}},
        {"fold": True, "rotate": True},
        {"keep": 0, "lean": True},
        {"words": True},
        {"keep": 0, "words": True, "widen": True},
        {"shift": True},
        {"kind": "halo", "keep": 2},
    ],
)
def test_a_start_with_a_technique_that_it_would_not_use_is_refused(edited, start):
    with pytest.raises(ValueError, match=r"unknown key of decisions.start|decisions.start cannot have"):
        load_plan(edited(decisions={"start": start}))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"keep": 2, "rotate": True, "fold": False, "halo": None}, InPlace(keep=2, rotate=True)),
        ({"widen": True}, InPlace()),
        ({"keep": 0, "widen": True}, Raw(widen=True)),
        ({"keep": 0, "words": True}, Words()),
        ({"keep": 2, "settle": "nowhere", "fold": True}, Fold(keep=2)),
        ({"halo": {"grain": 2}, "shift": True}, Halo(grain=2, shift=True)),
        ({"phases": {"factor": 3, "width": 5}, "combine": True}, Phases(3, 5, combine=True)),
    ],
)
def test_an_old_start_becomes_one_of_a_kind_and_is_written_so(old, new):
    (migrated,) = migrated_decisions({"reductions": [{"start": old}]})["reductions"]
    decisions = decisions_from_json(migrated)
    assert decisions.start == new
    written = json.loads(json.dumps(decisions_to_json(decisions)))
    assert (written["start"]["kind"], decisions_from_json(written)) == (new.kind, decisions)
