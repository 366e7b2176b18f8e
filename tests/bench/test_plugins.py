"""The loader of `module:function` and `file.py:function`."""

import sys

import pytest

from tilereduce.planner.support.plugins import load_function


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    return tmp_path


def test_a_file_runs_once_and_imports_its_neighbours(folder, capsys):
    (home := folder / "my rules").mkdir()
    (home / "plugin_neighbour.py").write_text("SEVEN = 7")
    (home / "rule.v2.py").write_text(
        "from __future__ import annotations\n"
        "import dataclasses, plugin_neighbour\n"
        "print('loading')\n"
        "@dataclasses.dataclass\n"
        "class Rules:\n"
        "    size: int\n"
        "    def seven(): return plugin_neighbour.SEVEN\n"
    )
    function = load_function("my rules/rule.v2.py:Rules.seven")
    assert function() == 7
    assert load_function(f"{home}/rule.v2.py:Rules.seven") is function
    assert capsys.readouterr() == ("", "loading\n")


def test_files_of_one_name_stay_apart_and_hide_no_module(folder):
    for name in "ab":
        (folder / name).mkdir()
        (folder / name / "json.py").write_text(f"def which(): return {name!r}")
    assert [load_function(f"{name}/json.py:which")() for name in "ab"] == ["a", "b"]
    assert load_function("json:loads")("1") == 1


def test_a_module_is_found_in_the_current_folder(folder):
    (folder / "plugin_here.py").write_text("def one(): return 1")
    assert load_function("plugin_here:one")() == 1


@pytest.mark.parametrize(
    ("code", "spec", "message"),
    [
        ("", "p.py", "write module:function or file.py:function"),
        ("", "p.py:", "write module:function"),
        ("", "folder/p:f", "write module:function"),
        ("", "other.py:f", "there is no file other.py"),
        ("", "plugin_absent:f", "No module named 'plugin_absent'$"),
        ("", "p.py:f", "it has no function 'f'"),
        ("def ring(): pass", "p.py:rign", "rign.*ring"),
        ("f = 3", "p.py:f", "f is of type int, not a function"),
        ("def f(:", "p.py:f", r"SyntaxError.*p.py, line 1"),
        ("\n1 / 0", "p.py:f", r"ZeroDivisionError: division by zero \(p.py, line 2\)"),
        ("import sys; sys.exit(3)", "p.py:f", "SystemExit: 3"),
    ],
)
def test_errors_name_the_cause_every_time(folder, code, spec, message):
    (folder / "p.py").write_text(code)
    for _ in range(2):
        with pytest.raises(ValueError, match=message):
            load_function(spec)
