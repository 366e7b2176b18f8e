"""The suite in the package, users' suites, and their export."""

import hashlib
import json

import numpy as np
import pytest

from tilereduce.planner import Grid, bench, read_suite

SMALL = {"shape": (8, 4), "axes": 0, "tiles": 8}


def test_the_problems_change_only_with_the_version():
    suite = read_suite()
    facts = [
        [one.name, one.family, one.reduction.to_dict(), one.layout, one.out_layout]
        + [getattr(one.target, name) for name in ("tiles", "bytes_per_tile", "chips", "message_cycles")]
        for one in suite.problems
    ]
    found = hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:12]
    assert (suite.version, len(facts), found) == (3, 281, "8107f6b72604")


def test_quick_is_a_part_with_every_family_and_all_names_are_safe():
    standard, quick = read_suite("standard"), read_suite("quick")
    assert quick.families == standard.families
    assert all(problem in standard.problems for problem in quick.problems)
    assert len(quick.problems) < len(standard.problems)
    names = [problem.name for problem in standard.problems]
    assert [problem.name for problem in read_suite([SMALL | {"name": n} for n in names]).problems] == names


def test_users_names_become_safe_and_unique_and_good_ones_stay():
    names = {"a b": "a-b-3", "a-b": "a-b", "A-B": "A-B-4", "a-b-2": "a-b-2", "../up": "up", "nul": "_nul"}
    names |= {"?": "problem", "größe": "größe", "x" * 300: "x" * 60}
    suite = read_suite([SMALL | {"name": name} for name in names])
    assert [problem.name for problem in suite.problems] == list(names.values())


def test_a_list_has_families_and_says_what_it_ignores(tmp_path):
    (path := tmp_path / "mine.csv").write_text("Family;shape;axes;max_stages\nMy rows;8x4;1;1\n;8x4;0;\n")
    suite = read_suite(path)
    assert (suite.name, suite.version, suite.families) == ("mine.csv", None, ["My rows", "other"])
    assert suite.notes == ("max_stages is ignored, since it is no part of a benchmark problem",)
    assert [problem.name for problem in suite.only("my-rows").problems] == ["row-2"]
    with pytest.raises(ValueError, match="unknown family 'rows'"):
        suite.only("rows")


@pytest.mark.parametrize(("row", "cause"), [("8x4,5,linear", "axis 5"), ("9999x4,0,partials", "9,999 tiles")])
def test_a_bad_row_is_refused_at_once(tmp_path, row, cause):
    (path := tmp_path / "mine.csv").write_text(f"shape,axes,layout\n8x4,0,linear\n{row}\n")
    with pytest.raises(ValueError, match=f"mine.csv: row 3.*{cause}"):
        read_suite(path)


def test_layouts_in_any_form_that_plan_takes():
    layouts = [Grid((2, 4)), [[range(16)], [range(16, 32)]], np.array([[[0, 32]]]), {3: [(0, 32)]}]
    result = bench([SMALL | {"layout": layout} for layout in layouts])
    assert result.planners[0].solved == len(layouts)


def test_export_replaces_only_its_own_files(tmp_path):
    suite = read_suite([SMALL | {"name": "a", "layout": "partials", "out_layout": "tile:1"}, SMALL])
    for _ in range(2):
        suite.export(tmp_path / "new")
    first, second = (json.loads(path.read_text()) for path in sorted((tmp_path / "new").iterdir()))
    assert first["input"] == [[[4 * tile, 4 * tile + 4]] for tile in range(8)]
    assert (first["wanted"], second["wanted"]) == ([[], [[0, 4]], *[[]] * 6], None)
    (schedule := tmp_path / "row-2.json").write_text('{"format":"tilereduce-schedule"}')
    with pytest.raises(ValueError, match="no exported problem"):
        suite.export(tmp_path)
    assert list(tmp_path.glob("*.json")) == [schedule]
